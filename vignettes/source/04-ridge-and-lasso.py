# %% [markdown]
# # Ridge and lasso
#
# With many predictors, least squares is unbiased but noisy. Ridge and the lasso accept some bias to
# remove some noise, by charging for the size of the coefficients: ridge for their squares, the lasso for
# their absolute values. When does that pay, and which of the two should you use?
#
# ## What lambda does
#
# Take 300 rows and 100 predictors, each with a weak coefficient of 0.1, and noise of variance 1.
# `cv_glmnet` fits a path of penalties, lambda, and cross-validates it. `alpha=0` is ridge, and `alpha=1`,
# the default, is the lasso.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeRegressor

from formulacv import RRandom, compare, cv_glmnet, estimator, kfold, lasso, lm, load_data, ridge


def sample(rng, beta):
    x = pd.DataFrame(rng.rnorm(300 * 100).reshape(100, 300).T, columns=[f"x{j}" for j in range(1, 101)])
    return x.assign(y=x @ beta + rng.rnorm(300))


weak = np.full(100, 0.1)
data = sample(RRandom(1), weak)
cv_ridge = cv_glmnet("y ~ .", data, alpha=0, seed=2)
cv_lasso = cv_glmnet("y ~ .", data, alpha=1, seed=2)
print(cv_ridge)

# %% [markdown]
# ```r
# suppressMessages(library(glmnet))
# set.seed(1)
# x <- matrix(rnorm(300 * 100), 300)
# y <- drop(x %*% rep(0.1, 100)) + rnorm(300)
# set.seed(2)
# cv <- cv.glmnet(x, y, alpha = 0)
# with(cv, data.frame(lambda, cvm, cvsd)[index, ]) |> print(row.names = FALSE)
# #>     lambda      cvm       cvsd
# #>  0.4784509 1.223654 0.07478611
# #>  1.2130474 1.294385 0.08870954
# ```
#
# `lambda.min` has the least CV error, and `lambda.1se` is the largest penalty within one standard error
# of it. Ridge keeps all 100 predictors, but at `lambda.min` it spends only 69.93 degrees of freedom on
# them. The other rows are the penalties that AIC, AICc and BIC pick, with no folds at all. Any of these
# names works as `s`, as in `cv_ridge.coef("aicc")`.

# %% figure="paths" alt="Coefficient paths and CV error against log lambda, for ridge and for the lasso"
fig, axes = plt.subplots(2, 2, sharey="col", figsize=(11, 7), layout="constrained")
for (left, right), cv, name in zip(axes, [cv_ridge, cv_lasso], ["Ridge", "Lasso"]):
    cv.glmnet_fit.plot(left).set_title(name, loc="left")
    left.get_legend().remove()
    cv.plot(right)
plt.show()

# %% [markdown]
# The panels on the left have a line for each coefficient, with the ten largest picked out. As lambda grows,
# ridge shrinks all the coefficients together, while the lasso sets them to zero one after another. A
# small lambda is least squares, a large one is the mean, and the best lies between.
#
# ## Four models in one table
#
# The lowest point of a CV curve is a little too good, since it was chosen for being lowest. `compare`
# avoids that: `ridge` and `lasso` choose their lambda again inside each training fold. `estimator` brings
# in any scikit-learn model, here a small tree, which has no likelihood and so no AIC.


# %%
def contest(formula):
    tree = DecisionTreeRegressor(max_depth=3, min_samples_leaf=7, random_state=0)
    return {
        "OLS": formula,
        "ridge": ridge(formula),
        "lasso": lasso(formula),
        "tree": estimator(formula, tree),
    }


print(compare({"mean": "y ~ 1"} | contest("y ~ ."), data, seed=2))

# %% [markdown]
# OLS fits best and ridge predicts best. The tree is worse than the mean, since a few splits cannot add up
# a hundred small effects. BIC would keep no predictor at all, though every one of them is real.
#
# Ridge won because this world suits it. Put the same signal into four coefficients of 0.5, and try both
# worlds on 20 fresh samples. The predictors are independent with variance 1, so a fit's true MSE is 1
# plus the sum of its coefficients' squared errors.


# %%
def true_mse(rng, beta):
    data = sample(rng, beta)
    fits = {"OLS": lm("y ~ .", data).coef()}
    for name, alpha in [("ridge", 0), ("lasso", 1)]:
        fits[name] = cv_glmnet("y ~ .", data, alpha=alpha, seed=rng).coef("lambda.min")
    return {name: 1 + ((b - np.r_[0, beta]) ** 2).sum() for name, b in fits.items()}


rng = RRandom(1)
worlds = {"100 weak effects": weak, "4 strong effects": np.r_[np.full(4, 0.5), np.zeros(96)]}
runs = {name: pd.DataFrame([true_mse(rng, beta) for _ in range(20)]) for name, beta in worlds.items()}
print(pd.DataFrame({name: run.mean() for name, run in runs.items()}).T.round(2))
for name, run in runs.items():
    print(f"With {name}, ridge beats the lasso in {sum(run['ridge'] < run['lasso'])} of 20 samples.")

# %% [markdown]
# Each penalty wins in its own world, every time, and neither does worse on average than OLS.
#
# ## Baseball salaries, with controls
#
# The Hitters data has the salaries and records of baseball players, and many of its columns are nearly
# collinear. Suppose that experience and league must stay in the model, whatever the lasso thinks. A
# `penalty_factor` of 0 exempts them.

# %%
hitters = load_data("hitters")
plain = cv_glmnet("Salary ~ .", hitters, seed=1)
controlled = cv_glmnet("Salary ~ .", hitters, penalty_factor={"Years": 0, "League": 0}, seed=1)
both = pd.DataFrame(
    {"all penalised": plain.coef("lambda.1se"), "with controls": controlled.coef("lambda.1se")}
)
print(both[both.any(axis=1)].round(3))

# %% [markdown]
# ```r
# hitters <- na.omit(read.csv("data/hitters.csv"))
# x <- model.matrix(Salary ~ ., hitters)[, -1]
# set.seed(1)
# b <- coef(cv.glmnet(x, hitters$Salary, penalty.factor = !colnames(x) %in% c("Years", "LeagueN")))[, 1]
# round(b[b != 0], 3)
# #> (Intercept)        Hits       Walks       Years      CHmRun       CRuns        CRBI     LeagueN
# #>     -53.966       2.104       2.083      21.494       0.392       0.033       0.136      38.045
# #>   DivisionW     PutOuts
# #>     -52.289       0.155
# ```
#
# The first column gives `Years` a zero, but that does not mean that experience is unpaid. The career
# totals `CRuns` and `CRBI` were standing in for it, and they shrink once it is in. Do not read a
# control's coefficient as causal, either: it picks up whatever was shrunk out of the variables that are
# correlated with it.
#
# Does the penalty improve the predictions here? Run the same contest, on five draws of the folds.

# %%
print(compare(contest("Salary ~ ."), hitters, folds=kfold(10, repeats=5), seed=1))

# %% [markdown]
# It does not. The four errors differ by a small fraction of one standard error, and the winner changes
# with the folds.
#
# ## What to conclude
#
# Shrinkage pays when there are few rows for each coefficient: ridge if the effects are many and small,
# the lasso if they are few and large. You will seldom know which, so put both in the table, and keep OLS
# there too. On Hitters, the lasso buys a shorter model and no better forecast.
