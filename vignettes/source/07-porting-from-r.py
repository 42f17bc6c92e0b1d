# %% [markdown]
# # Porting from R
#
# If you move an R script to formulacv, do you get the same numbers? A good test is a script whose answers
# are well known. This page redoes the exercises in the resampling and shrinkage labs (chapters 5 and 6)
# of *An Introduction to Statistical Learning* by Gareth James, Daniela Witten, Trevor Hastie and Robert
# Tibshirani, second edition. The examples and seeds are theirs; read the book for the statistics.
#
# Three habits cover most of a port:
#
# | In R | In formulacv |
# |---|---|
# | `y ~ poly(x, 2)` | the same formula, in quotes |
# | `set.seed(1)` before a call | `seed=1` in the call |
# | `set.seed(1)` before several calls | `rng = RRandom(1)`, then `seed=rng` in each |
#
# ## A validation set
#
# Train on half of the cars, and test a line, a quadratic and a cubic on the others.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from formulacv import (
    RRandom,
    boot,
    cv_glmnet,
    cv_lm,
    glmnet,
    holdout,
    kfold,
    lm,
    load_data,
    pcr,
    plsr,
    regsubsets,
)

auto = load_data("auto")
economy = "mpg ~ poly(horsepower, d)"
halves = cv_lm(economy, auto, grid={"d": [1, 2, 3]}, folds=holdout(train=196), seed=1)
print(halves.table[["cv_mse"]].round(2))

# %% [markdown]
# ```r
# auto <- read.csv("data/auto.csv")
# set.seed(1)
# train <- sample(392, 196)
# round(sapply(1:3, function(d) {
#   fit <- lm(mpg ~ poly(horsepower, d), auto[train, ])
#   mean((auto$mpg[-train] - predict(fit, auto[-train, ]))^2)
# }), 2)
# #> [1] 23.27 18.72 18.79
# ```
#
# Both give 23.27, 18.72 and 18.79.
#
# ## Leave-one-out and ten folds
#
# `cv.glm` draws its folds in its own way, which `draw="cv.glm"` follows. It also draws them again at each
# call, so a loop over degrees tests each one on different folds. To match that, pass one stream through
# the loop. In new work use `grid`, which gives every candidate the same folds and so a fairer comparison.

# %%
loo = cv_lm(economy, auto, grid={"d": range(1, 11)}, folds="loo").table["cv_mse"]

rng, tenfold = RRandom(17), []
for d in range(1, 11):
    cv = cv_lm(f"mpg ~ poly(horsepower, {d})", auto, folds=kfold(10, draw="cv.glm"), seed=rng)
    tenfold.append(cv.table["cv_mse"].item())
print(pd.DataFrame({"leave-one-out": loo, "10-fold": tenfold}).T.round(2))

# %% [markdown]
# ```r
# library(boot)
# cv_error <- function(d, K) cv.glm(auto, glm(mpg ~ poly(horsepower, d), data = auto), K = K)$delta[1]
# round(sapply(1:10, cv_error, K = 392), 2)
# set.seed(17)
# round(sapply(1:10, cv_error, K = 10), 2)
# #>  [1] 24.23 19.25 19.33 19.42 19.03 18.98 18.83 18.96 19.07 19.49
# #>  [1] 24.27 19.27 19.35 19.29 19.03 18.90 19.12 19.15 18.87 20.96
# ```
#
# ## The bootstrap
#
# `boot` draws the resamples that R's `boot` draws. Given a fit, it needs no statistic.

# %%
line = lm("mpg ~ horsepower", auto)
resampled = boot(line, R=1000, seed=1)
print(pd.DataFrame({"estimate": line.coef(), "usual SE": line.se(), "bootstrap SE": resampled.se()}).round(4))

# %% [markdown]
# ```r
# set.seed(1)
# resampled <- boot(auto, \(data, i) coef(lm(mpg ~ horsepower, data[i, ])), R = 1000)
# round(apply(resampled$t, 2, sd), 4)
# #> [1] 0.8439 0.0074
# ```
#
# The bootstrap's standard errors are the larger, because the usual ones assume that the line is the true
# model and that the errors have one variance.
#
# ## Best subsets
#
# Now the baseball salaries. `regsubsets` finds the best model of each size. With `folds` it also repeats
# the search in each fold, which in R takes a double loop.

# %% figure="subsets" alt="CV error, adjusted R squared, Cp and BIC against the size of the best subset"
hitters = load_data("hitters").dropna()
subsets = regsubsets("Salary ~ .", hitters, nvmax=19, folds=10, seed=1)
print(", ".join(f"{name} picks {subsets.best(name)}" for name in ["adj_r2", "cp", "bic", "cv_mse"]))
print(subsets.coef(6).to_frame("estimate").T.round(3))
subsets.plot()
plt.show()

# %% [markdown]
# ```r
# hitters <- na.omit(read.csv("data/hitters.csv"))
# subsets <- leaps::regsubsets(Salary ~ ., hitters, nvmax = 19)
# with(summary(subsets), c(adj_r2 = which.max(adjr2), cp = which.min(cp), bic = which.min(bic)))
# round(coef(subsets, 6), 3)
# set.seed(1)
# fold <- sample(rep(1:10, length = 263))
# x <- model.matrix(Salary ~ ., hitters)
# squares <- sapply(1:10, function(k) {
#   found <- leaps::regsubsets(Salary ~ ., hitters[fold != k, ], nvmax = 19)
#   sapply(coef(found, 1:19), \(b) sum((hitters$Salary - x[, names(b)] %*% b)[fold == k]^2))
# })
# c(cv_mse = which.min(rowSums(squares)))
# #> adj_r2     cp    bic
# #>     11     10      6
# #> (Intercept)       AtBat        Hits       Walks        CRBI   DivisionW     PutOuts
# #>      91.512      -1.869       7.604       3.698       0.643    -122.952       0.264
# #> cv_mse
# #>     10
# ```
#
# One column differs on purpose. Our BIC is that of `lm`, so that it can be set beside any other model's.
# The one in leaps differs from it by a constant, and picks the same size.
#
# ## Ridge and the lasso
#
# Train on half of the players, choose lambda by cross-validation, and test on the rest. No `model.matrix`
# is needed. `positions` is R's `sample`, counting from 0. Keep the rows in the order drawn, as R's
# indexing does, because folds are dealt by position. The grid of lambdas and ridge's tight `thresh` are
# the book's.

# %%
rows = RRandom(1).positions(263, 131)
train, test = hitters.iloc[rows], hitters.drop(hitters.index[rows])
grid = 10 ** np.linspace(10, -2, 100)

results = {}
for name, alpha, thresh in [("ridge", 0, 1e-12), ("lasso", 1, 1e-7)]:
    best = cv_glmnet("Salary ~ .", train, alpha=alpha, seed=1).lambda_min
    path = glmnet("Salary ~ .", train, alpha=alpha, lambda_=grid, thresh=thresh)
    results[name] = {"lambda": best, "test_mse": ((test["Salary"] - path.predict(test, s=best)) ** 2).mean()}
print(pd.DataFrame(results).T.round(2))

# %% [markdown]
# ```r
# suppressMessages(library(glmnet))
# x <- model.matrix(Salary ~ ., hitters)[, -1]
# y <- hitters$Salary
# set.seed(1)
# train <- sample(263, 131)
# shrunk <- function(alpha, thresh) {
#   set.seed(1)
#   best <- cv.glmnet(x[train, ], y[train], alpha = alpha)$lambda.min
#   path <- glmnet(x[train, ], y[train], alpha = alpha, lambda = 10^seq(10, -2, length = 100),
#                  control = list(thresh = thresh))
#   c(lambda = best, test_mse = mean((y[-train] - predict(path, x[-train, ], s = best))^2))
# }
# round(rbind(ridge = shrunk(0, 1e-12), lasso = shrunk(1, 1e-7)), 2)
# #>       lambda test_mse
# #> ridge 326.08 139856.6
# #> lasso   9.29 143673.6
# ```
#
# ## Principal components and partial least squares
#
# The lab ends with five principal components, and one component of partial least squares, on the same split.
# Leave out `ncomp` to have it chosen by cross-validation, on our usual folds and not on those of pls.

# %%
fits = {
    "pcr": pcr("Salary ~ .", train, ncomp=5, scale=True),
    "plsr": plsr("Salary ~ .", train, ncomp=1, scale=True),
}
errors = {name: ((test["Salary"] - fit.predict(test)) ** 2).mean() for name, fit in fits.items()}
print(pd.DataFrame(errors, ["test_mse"]).round(1))

# %% [markdown]
# ```r
# suppressMessages(library(pls))
# error <- function(method, ncomp) {
#   fit <- method(Salary ~ ., data = hitters[train, ], scale = TRUE)
#   mean((y[-train] - predict(fit, x[-train, ], ncomp = ncomp))^2)
# }
# round(c(pcr = error(pcr, 5), plsr = error(plsr, 1)), 1)
# #>      pcr     plsr
# #> 142811.8 151995.3
# ```
#
# ## What to conclude
#
# With the same formula and the same seed, Python and R agree on every digit above. If yours do
# not, check three things first: that the rows are in the same order, that nothing else drew from R's
# stream between `set.seed` and the call, and that the script does not date from before R changed
# `sample`. For such a script, use `RRandom(1, sample_kind="Rounding")`.
#
# Agreeing with R does not make a number precise. Ridge beats the lasso above on one split of a small
# sample, and [one split is noisy](03-one-split-is-noisy.md).
