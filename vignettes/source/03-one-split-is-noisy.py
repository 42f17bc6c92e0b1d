# %% [markdown]
# # One split is noisy
#
# The simplest out-of-sample test fits on half of the rows and predicts the other half. How often does it
# choose the right model? To find out we need to know the right model, so we simulate 240 rows from
#
# $$y = 0.8x + 0.4x^2 + e,$$
#
# with $x$ and $e$ standard normal, and ask which polynomial of degree 1 to 6 predicts best.
#
# ## One sample, five splits

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from formulacv import RRandom, cv_lm, holdout, kfold


def sample(rng):
    x = rng.rnorm(240)
    return pd.DataFrame({"x": x, "y": 0.8 * x + 0.4 * x**2 + rng.rnorm(240)})


def polynomials(data, folds, seed):
    return cv_lm("y ~ poly(x, d)", data, grid={"d": range(1, 7)}, folds=folds, seed=seed)


data = sample(RRandom(1))
errors = pd.DataFrame({f"seed {s}": polynomials(data, holdout(0.5), s).table["cv_mse"] for s in range(2, 7)})
print(errors.T.round(3).assign(pick=errors.idxmin()))

# %% [markdown]
# ```r
# set.seed(1)
# x <- rnorm(240)
# data <- data.frame(x, y = 0.8 * x + 0.4 * x^2 + rnorm(240))
# set.seed(2)
# train <- sample(240, 120)
# test_mse <- function(d) mean((data$y - predict(lm(y ~ poly(x, d), data[train, ]), data))[-train]^2)
# round(sapply(1:6, test_mse), 3)
# #> [1] 1.228 1.072 1.068 1.105 1.240 1.535
# ```
#
# The data are the same in every row of that table. Only the split differs, and it moves the errors by
# more than the gaps between the leading models. The huge errors come when the most extreme $x$ falls in
# the test half, and a high degree has to extrapolate to it.
#
# ## How often is each rule right?
#
# Draw 400 fresh samples, and let each rule choose a degree in each. One call to `cv_lm` gives the
# ten-fold pick and the information criteria together.

# %%
rng, picks = RRandom(1), []
for _ in range(400):
    fresh = sample(rng)
    once, tenfold = polynomials(fresh, holdout(0.5), rng), polynomials(fresh, 10, rng)
    rules = {"10-fold": "cv_mse", "10-fold, one SE": "1se", "AIC": "aic", "AICc": "aicc", "BIC": "bic"}
    picks.append({"one holdout": once.best()} | {name: tenfold.best(rule) for name, rule in rules.items()})

shares = pd.DataFrame(picks).apply(lambda pick: pick.value_counts(normalize=True))
shares = shares.reindex(errors.index).fillna(0).T
print((100 * shares).round().rename_axis("% of samples"))
print(f"The simulation error of a share is at most {50 / np.sqrt(len(picks)):.1f} points.")

# %% [markdown]
# A single holdout finds the quadratic in 55% of the samples, little better than the toss of a coin. Ten
# folds raise that to 67%. AIC and AICc, which estimate the same prediction error without splitting at
# all, reach 76% and 79%. All four err by keeping too many terms, and more data would not cure that,
# because a useless term always has some chance of paying its small charge. BIC charges more, and is right
# in 99%. The one-SE rule, which prefers the simpler model in any close contest, does as well.
#
# ## The score is noisy too
#
# Suppose that you knew the degree, and only wanted to report an out-of-sample R². Go back to the first
# sample, and split it 1000 times. For comparison, draw ten folds 1000 times.

# %% figure="r-squared" alt="R squared over many splits: wide for one holdout, narrow for ten folds"
halves = cv_lm("y ~ poly(x, 2)", data, folds=holdout(0.5, repeats=1000), seed=2).by_fold
tenths = cv_lm("y ~ poly(x, 2)", data, folds=kfold(10, repeats=1000), seed=2).by_fold
r2 = pd.DataFrame(
    {
        "one holdout": halves["test_r2"].to_numpy(),
        "10-fold": 1 - tenths.groupby("repeat")["test_mse"].mean().to_numpy() / data["y"].var(ddof=0),
    }
)
print(r2.describe(percentiles=[0.05, 0.5, 0.95]).loc["min":].T.round(2))

fig, axes = plt.subplots(2, sharex=True, figsize=(6.4, 3.8), layout="constrained")
for ax, name in zip(axes, r2):
    ax.hist(r2[name], bins=np.arange(0.2, 0.65, 0.005), color="0.45")
    ax.set_title(name.capitalize(), loc="left", fontsize="medium")
    ax.set_ylabel("Splits")
axes[1].set_xlabel("Out-of-sample R² of the quadratic")
plt.show()

# %% [markdown]
# ```r
# set.seed(2)
# r2 <- replicate(1000, {
#   train <- sample(240, 120)
#   test <- data[-train, ]
#   errors <- test$y - predict(lm(y ~ poly(x, 2), data[train, ]), test)
#   1 - sum(errors^2) / sum((test$y - mean(test$y))^2)
# })
# round(quantile(r2, c(0.05, 0.5, 0.95), names = FALSE), 2)
# #> [1] 0.37 0.48 0.55
# ```
#
# With the same data and the same model, nine holdouts in ten give an R² between 0.37 and 0.55. An author
# free to choose the seed could report 0.59. Ten folds test every row, and leave almost nothing to the
# seed.
#
# ## What to conclude
#
# On a few hundred rows, do not choose or score a model by one split. Use k-fold cross-validation, and
# repeat it if the choice is close.
#
# Two cautions. A narrow histogram means that the *seed* no longer matters; another sample of 240 rows
# would still give another R². And this contest suits BIC and the one-SE rule, because the truth is small,
# strong and on the list. When it has many weak terms they can leave too much out, as BIC does in
# [Ridge and lasso](04-ridge-and-lasso.md).
