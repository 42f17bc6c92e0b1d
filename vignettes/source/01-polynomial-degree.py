# %% [markdown]
# # Choosing a polynomial degree
#
# Life expectancy rises with income, steeply at first and then hardly at all. How many powers of income
# does it take to draw that curve? Each new power improves the fit, so the fit cannot tell us. We can
# charge for each coefficient, as AIC and BIC do, or we can predict rows that the model has not seen.
# `cv_lm` does both, in one table.
#
# ## The Preston curve
#
# The data are 142 countries in 2007. `grid` gives the values of `d`, and each one is a candidate.

# %%
import matplotlib.pyplot as plt
import pandas as pd

from formulacv import cv_lm, holdout, kfold, load_data

countries = load_data("gapminder").query("year == 2007")
preston = "lifeExp ~ poly(gdpPercap, d)"
degrees = {"d": range(1, 9)}

cv = cv_lm(preston, countries, grid=degrees, folds=10, seed=1)
print(cv)

# %% [markdown]
# In R the same columns take a loop. `seed=1` draws the folds of `set.seed(1)`, so the digits agree.
#
# ```r
# countries <- subset(read.csv("data/gapminder.csv"), year == 2007)
# set.seed(1)
# fold <- sample(rep(1:10, length = nrow(countries)))
# t(sapply(5:7, function(d) {
#   f <- lifeExp ~ poly(gdpPercap, d)
#   errors <- unlist(lapply(1:10, function(k) {
#     test <- countries[fold == k, ]
#     test$lifeExp - predict(lm(f, countries[fold != k, ]), test)
#   }))
#   c(d = d, AIC = AIC(lm(f, countries)), BIC = BIC(lm(f, countries)), cv_mse = mean(errors^2))
# }))
# #>      d      AIC      BIC   cv_mse
# #> [1,] 5 968.6967 989.3875 51.83372
# #> [2,] 6 968.3233 991.9699 51.58966
# #> [3,] 7 970.1622 996.7646 51.57311
# ```
#
# Training error falls all the way down the table. BIC stops at degree 5, AIC at 6 and cross-validation at
# 7. They disagree less than it seems: those three have CV errors of 51.83, 51.59 and 51.57, each
# with a standard error above 6. The right-hand panel adds a warning: these curves have dips and humps
# that no theory of health would predict.

# %% figure="preston" alt="Training and CV error by degree, and the curves of degrees 4 and 7 over the data"
fig, (left, right) = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
cv.plot(left).set_xlabel("Degree")
cv.plot_fit(ax=right).set(xlabel="GDP per head, dollars", ylabel="Life expectancy, years")
plt.show()

# %% [markdown]
# ## Does the kind of cross-validation matter?
#
# Only `folds` changes. A holdout trains on half of the rows and tests on the others; leave-one-out tests
# each row on a fit to all the rest.

# %%
schemes = {"holdout": holdout(train=0.5), "10-fold": 10, "leave-one-out": "loo"}
errors = pd.DataFrame(
    {name: cv_lm(preston, countries, grid=degrees, folds=f).table["cv_mse"] for name, f in schemes.items()}
)
print(errors.round(2))

# %% [markdown]
# Leave-one-out, in R:
#
# ```r
# library(boot)
# loo <- function(d) cv.glm(countries, glm(lifeExp ~ poly(gdpPercap, d), data = countries))$delta[1]
# round(sapply(1:8, loo), 2)
# #> [1] 80.03 63.66 59.22 55.57 51.70 51.12 51.15 51.57
# ```
#
# Ten folds and leave-one-out agree closely. The holdout's errors are rougher, and would change with
# another seed: see [One split is noisy](03-one-split-is-noisy.md).
#
# ## Fold by fold
#
# `by_fold` has the errors behind each mean. Training error hardly moves from fold to fold, because the
# training sets share most of their rows. Test error, on 14 or 15 countries, moves a great deal. That
# spread is where `cv_se` comes from.

# %%
folds = cv.by_fold.query("model == 'd=5'").set_index("fold")
print(folds[["n_train", "n_test", "train_mse", "test_mse"]].round(1))

# %% [markdown]
# ## A flat bottom
#
# Fuel economy against horsepower, in the Auto data, shows the usual shape more plainly: one large gain,
# then a long flat stretch.

# %% figure="auto" alt="Six criteria by degree for the Auto data, each with its pick marked"
auto = load_data("auto")
economy = "mpg ~ poly(horsepower, d)"
cv = cv_lm(economy, auto, grid={"d": range(1, 11)}, seed=17)
print(cv)
plt.setp(cv.plot_criteria(), xlabel="Degree")
plt.show()

# %% [markdown]
# Cross-validation picks degree 7, with an error of 19.13 against 19.24 for the quadratic. Is that lead an
# accident of these folds? Draw them 100 times, and count the wins.

# %%
again = cv_lm(economy, auto, grid={"d": range(1, 11)}, folds=kfold(10, repeats=100), seed=17)
shown = again.table[["cv_mse", "cv_gap", "cv_gap_se", "win_rate"]].join(again.confidence_set())
print(shown.loc[["d=1", "d=2", "d=5", "d=7"]].round(2))

# %% [markdown]
# It is no accident of the folds: degree 7 has a win rate of 0.94. But new folds are not new cars. Its
# lead over the quadratic, `cv_gap`, is 0.38 with a standard error of 0.61. The quadratic is in the
# *confidence set* of models that could be the best, and the straight line is not.
# [How sure is the winner?](08-how-sure-is-the-winner.md) explains the set.
#
# The printout also names the pick of the *one-SE rule*, which is the simplest model within one `cv_se` of
# the best. That is a rule of thumb for leaning towards simplicity, and not a test.
#
# ## What to conclude
#
# Read the whole curve, not only its minimum. Where the bottom is flat, take the simple end of it, as BIC
# and the one-SE rule tend to do. And remember that a table ranks only the models that you put in it. For
# the Preston curve, one logarithm does as well as seven powers:

# %%
rivals = {"degree 7": "lifeExp ~ poly(gdpPercap, 7)", "logarithm": "lifeExp ~ log(gdpPercap)"}
print(cv_lm(rivals, countries))
