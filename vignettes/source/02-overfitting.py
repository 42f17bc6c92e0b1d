# %% [markdown]
# # Overfitting
#
# Why does a model do worse on new data than on the data that it was fitted to? Because least squares fits
# the noise along with the signal, and the noise does not come again. Three simulations show it. They draw
# from `RRandom`, which is R's random stream, so you can repeat each of them in R.
#
# ## Significance from nothing
#
# Draw an outcome and 100 regressors on 20 rows, all independent. Try the regressors one at a time, and
# keep those that are significant at the 5% level. Then draw a second sample and test them again.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from formulacv import RRandom, bias_variance, cv_lm, lm


def normals(rng, rows, names):
    """Independent columns, filled one after another as in R's matrix(rnorm(...), rows)."""
    return pd.DataFrame(rng.rnorm(rows * len(names)).reshape(-1, rows).T, columns=names)


def p_values(data, names):
    return pd.Series({x: lm(f"y ~ {x}", data).tidy().loc[x, "p_value"] for x in names}, dtype=float)


def discoveries(rng):
    names = [f"x{j + 1}" for j in range(100)]
    first, second = normals(rng, 20, ["y", *names]), normals(rng, 20, ["y", *names])
    found = p_values(first, names).loc[lambda p: p < 0.05]
    return pd.DataFrame({"p, first sample": found, "p, second sample": p_values(second, found.index)})


print(discoveries(RRandom(1)).round(3))

# %% [markdown]
# ```r
# set.seed(1)
# first <- matrix(rnorm(20 * 101), 20)
# second <- matrix(rnorm(20 * 101), 20)
# p_values <- function(m) apply(m[, -1], 2, \(x) coef(summary(lm(m[, 1] ~ x)))["x", 4])
# p <- rbind(first = p_values(first), second = p_values(second))
# colnames(p) <- paste0("x", 1:100)
# round(p[, p["first", ] < 0.05], 3)
# #>          x16   x26   x55
# #> first  0.002 0.046 0.020
# #> second 0.119 0.462 0.921
# ```
#
# One study proves little, so run 50 of them.

# %%
rng = RRandom(1)
counts = pd.DataFrame([(discoveries(rng) < 0.05).sum() for _ in range(50)])
print("Significant in the first sample: {:.1f} a study. In both samples: {:.2f}.".format(*counts.mean()))

# %% [markdown]
# The average study finds 5.0 effects, and 0.28 of them survive. The test is doing what it promises, which
# is to pass one useless regressor in twenty. The mistake is to report the winners without the search.
#
# ## In and out of sample
#
# Now give the outcome real causes: ten predictors with coefficients that fall in equal steps from 0.9 to
# 0, on 300 rows, with noise of variance 4. Add them in that order, so that model k has the first k.

# %%
names = [f"x{j}" for j in range(1, 11)]
models = {k: "y ~ " + " + ".join(names[:k]) for k in range(1, 11)}


def sample(rng):
    x = normals(rng, 300, names)
    return x.assign(y=x @ np.linspace(0.9, 0, 10) + rng.rnorm(300, sd=2))


rng = RRandom(1)
print(cv_lm(models, sample(rng), seed=rng))

# %% [markdown]
# A stream passed as `seed` advances, as R's does, so the folds are drawn just after the data.
#
# ```r
# set.seed(1)
# x <- matrix(rnorm(300 * 10), 300)
# y <- drop(x %*% seq(0.9, 0, by = -0.1)) + rnorm(300, sd = 2)
# fold <- sample(rep(1:10, length = 300))
# sapply(7:10, function(k) {
#   d <- data.frame(y, x[, 1:k])
#   fitted <- unsplit(lapply(1:10, \(j) predict(lm(y ~ ., d[fold != j, ]), d[fold == j, ])), fold)
#   c(train_mse = mean(resid(lm(y ~ ., d))^2), cv_mse = mean((y - fitted)^2))
# })
# #>               [,1]     [,2]     [,3]     [,4]
# #> train_mse 4.652626 4.618271 4.506700 4.482671
# #> cv_mse    4.861801 4.882302 4.810277 4.805224
# ```
#
# In this sample cross-validation keeps all ten, the useless one included. But the last few steps are
# small beside the noise, so average them over 300 samples.

# %% figure="in-and-out" alt="Mean training and CV error, which part as predictors are added"
tables = [cv_lm(models, sample(rng), seed=rng).table[["train_mse", "cv_mse"]] for _ in range(300)]
mean = sum(tables) / len(tables)
print(mean.loc[6:].rename_axis("predictors").round(3))

ax = mean.plot(style=["s--", "o-"], ms=4, color=["0.5", "C0"], xticks=mean.index, figsize=(6.4, 3.8))
ax.axhline(4, color="black", linestyle=":", linewidth=1)
ax.legend(["Training", "Cross-validated", "Noise variance"], frameon=False)
ax.set(xlabel="Predictors in the model", ylabel="Mean MSE over 300 samples")
plt.show()

# %% [markdown]
# Training error keeps falling, and ends at 3.891. That is below the noise variance, which no model can
# beat on new data. Cross-validated error stops falling at eight predictors. The ninth has a real effect,
# of 0.1, but estimating it costs a little more than knowing it would gain.
#
# ## Bias and variance
#
# That trade has a formula: expected test error is squared bias, plus variance, plus noise. When the truth
# is known, `bias_variance` measures each part by refitting on many simulated samples. Here polynomials
# chase a sine wave through 50 points.

# %% figure="bias-variance" alt="Bias falls and variance rises with the degree of the polynomial"
points = {"x": np.linspace(0, 3, 50)}
parts = bias_variance("y ~ poly(x, d)", points, truth="sin(2 * x)", sd=0.5, grid={"d": range(1, 11)}, R=1000)
print(parts.table.set_index("d")[["bias2", "variance", "noise", "test_mse", "train_mse"]].round(4))
parts.plot().set_xlabel("Degree")
plt.show()

# %% [markdown]
# For the cubic, in R:
#
# ```r
# set.seed(1)
# x <- seq(0, 3, length = 50)
# fits <- replicate(1000, fitted(lm(rnorm(50, sin(2 * x), 0.5) ~ poly(x, 3))))
# round(c(bias2 = mean((rowMeans(fits) - sin(2 * x))^2), variance = mean((fits - rowMeans(fits))^2)), 4)
# #>    bias2 variance
# #>   0.0040   0.0194
# ```
#
# By degree 3 the bias has nearly gone. Each further coefficient adds the same variance, namely the noise
# variance over the number of rows, and takes that much *off* the training error.
#
# ## What to conclude
#
# Training error errs in the model's favour, and by more for each coefficient that you fit or try. With
# many rows for each coefficient and no search, as in the second example, the damage is slight. With few
# rows and a wide search, as in the first, it is the whole result.
# [Specification search](05-specification-search.md) shows how to measure it.
