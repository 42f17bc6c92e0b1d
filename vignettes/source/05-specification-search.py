# %% [markdown]
# # Specification search and holdback samples
#
# You tried many specifications and kept the best. How good is it really? Its own statistics cannot say,
# because it was chosen for having good ones. An honest answer needs rows that had no part in the choice,
# or a way to repeat the choice on other rows.
#
# ## Train, validate, test
#
# With plenty of rows, deal them into three parts. `validate` fits each candidate on the first and chooses
# on the second. It then refits the winner on both, and scores the winner alone on the third.

# %%
import warnings

import matplotlib.pyplot as plt
import pandas as pd

from formulacv import Holdback, RRandom, boot, compare, kfold, lm, load_data, step, stepwise, validate

wage = load_data("wage")
candidates = {
    "age only": "logwage ~ poly(age, 2)",
    "education": "logwage ~ poly(age, 2) + education",
    "controls": "logwage ~ poly(age, 2) + education + maritl + health + jobclass",
    "interactions": "logwage ~ (poly(age, 2) + health + jobclass) * education + maritl",
}
print(validate(candidates, wage, fractions=(0.5, 0.25, 0.25), seed=1))

# %% [markdown]
# ```r
# wage <- read.csv("data/wage.csv")
# set.seed(1)
# part <- split(sample(3000), rep(c("train", "validation", "test"), c(1500, 750, 750)))
# f <- logwage ~ (poly(age, 2) + health + jobclass) * education + maritl
# mse <- function(fit, rows) mean((wage$logwage[rows] - predict(fit, wage[rows, ]))^2)
# c(validation = mse(lm(f, wage[part$train, ]), part$validation),
#   test = mse(lm(f, wage[-part$test, ]), part$test))
# #> validation       test
# #> 0.07810396 0.08652700
# ```
#
# The interactions win by a hair, though AIC and BIC would stop at the controls. The number to report is
# the test MSE, 0.0865, and not the winning 0.0781. After a search of only four models, the gap between
# those two is mostly the luck of the split. After a long search it would not be.
#
# ## A holdback wears out
#
# When the search is by hand, set some rows aside first. `Holdback` gives you `explore` to work on, and
# `evaluate` scores a model on the rest. It keeps a record of every look, in `looks`.

# %%
held = Holdback(load_data("auto"), 0.25, seed=1)
final = lm("mpg ~ log(weight) + year", held.explore)  # after as much exploring as you like
print(held.evaluate(final))

# %% [markdown]
# From the second look on it warns, and here is why. Take an outcome of pure noise with variance 1, and 50
# useless regressors. Fit on 50 rows and hold back 50. Try each regressor in turn, and keep it if the
# holdback error falls. No model ever *trains* on a held-back row. We know each model's true MSE, which is
# 1 plus the sum of its squared coefficients, and we average over 40 such searches.


# %% figure="holdback" alt="With each look the holdback error falls, while the true error rises"
def wear_out(rng):
    names = [f"x{j + 1}" for j in range(50)]
    noise = pd.DataFrame(rng.rnorm(100 * 51).reshape(51, 100).T, columns=["y", *names])
    held = Holdback(noise, 0.5, seed=rng)
    kept, least = "y ~ 1", float("inf")
    for term in ["1", *names]:
        if (error := held.evaluate(f"{kept} + {term}").mse) < least:
            kept, least = f"{kept} + {term}", error
            truth = 1 + (lm(kept, held.explore).coef() ** 2).sum()
        yield least, truth


rng = RRandom(1)
with warnings.catch_warnings(action="ignore", category=UserWarning):  # we have been warned
    runs = [pd.DataFrame(wear_out(rng), range(1, 52), ["Holdback MSE", "True MSE"]) for _ in range(40)]
mean = (sum(runs) / len(runs)).rename_axis("Looks at the holdback")
print(mean.loc[[1, 11, 51]].round(2))

ax = mean.plot(style=["-", "--"], ylabel="Mean over 40 searches", figsize=(6.4, 3.8))
ax.legend(frameon=False)
plt.show()

# %% [markdown]
# At the first look the holdback is right, up to simulation error. By the last it reports 0.77, which is
# better than any model can be, while the true error has *risen* to 1.29. Choosing on a sample is a way of
# fitting to it.
#
# ## Cross-validate the search, not its winner
#
# With only 263 baseball players we cannot spare a test set. But a search that is written down can be
# repeated inside each training fold, which is *nested* cross-validation. `stepwise` does so for R's
# `step`, and `best_of` for any list of formulas.

# %%
hitters = load_data("hitters").dropna()
searches = {"all 19": "Salary ~ .", "stepwise": stepwise("Salary ~ .")}
nested = compare(searches, hitters, folds=kfold(10, repeats=10), seed=1)
print(nested)

# %% [markdown]
# ```r
# hitters <- na.omit(read.csv("data/hitters.csv"))
# search <- function(rows) step(lm(Salary ~ ., rows), trace = 0)
# winner <- formula(search(hitters))
# cv_mse <- function(fitter, fold) mean(unlist(lapply(1:10, function(k) {
#   (hitters$Salary - predict(fitter(hitters[fold != k, ]), hitters))[fold == k]^2
# })))
# set.seed(1)
# folds <- replicate(10, sample(rep(1:10, length = 263)))
# round(c(cv_naive = mean(apply(folds, 2, cv_mse, fitter = \(rows) lm(winner, rows))),
#         cv_mse = mean(apply(folds, 2, cv_mse, fitter = search))))
# #> cv_naive   cv_mse
# #>   108028   115110
# ```
#
# `cv_naive` cross-validates the winning formula as if it had been the only one tried. It says that
# pruning cuts the error from 119631 to 108028. The nested figure is 115110, so more than half of that
# gain was an artefact of the search.
#
# ## Bootstrap the search too
#
# The winner's standard errors also ignore the search. `boot` takes any statistic, so give it the whole
# procedure, and count a dropped variable as a coefficient of zero.

# %%
columns = lm("Salary ~ .", hitters).coef().index


def searched(rows):
    return step(lm("Salary ~ .", rows)).coef().reindex(columns, fill_value=0)


winner, resampled = step(lm("Salary ~ .", hitters)), boot(hitters, searched, R=200, seed=1)
table = {
    "estimate": winner.coef(),
    "printed SE": winner.se(),
    "bootstrap SE, formula fixed": boot(winner, R=200, seed=1).se(),
    "bootstrap SE, with search": resampled.se(),
    "share kept": (resampled.replicates != 0).mean(),
}
print(pd.DataFrame(table).loc[winner.coef().index[1:]].round(2))

# %% [markdown]
# ```r
# columns <- names(coef(lm(Salary ~ ., hitters)))
# searched <- function(data, i) {
#   b <- coef(search(data[i, ]))
#   replace(setNames(numeric(20), columns), names(b), b)
# }
# set.seed(1)
# resampled <- boot::boot(hitters, searched, R = 200)
# round(setNames(apply(resampled$t, 2, sd), columns)[c("AtBat", "Hits", "CAtBat", "CRuns", "CRBI")], 2)
# #>  AtBat   Hits CAtBat  CRuns   CRBI
# #>   0.87   3.26   0.20   0.88   0.75
# ```
#
# The career totals can stand in for one another, and the search keeps now one and now another. For `CRBI`
# the winner prints a standard error of 0.21; with the search counted it is 0.75. Take that as a measure
# of instability, not as exact inference: the bootstrap is only rough for an estimator that jumps.
#
# ## What to conclude
#
# Whatever looked at the outcome is part of the model. If you can write the search down, cross-validate
# and bootstrap all of it. If you cannot, hold some rows back, and look at them once.
