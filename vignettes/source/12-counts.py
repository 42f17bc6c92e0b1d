# %% [markdown]
# # Choosing a model for counts
#
# Do people see a doctor less often when they must pay more of the bill? The RAND Health Insurance Experiment
# assigned families to plans with different rates of coinsurance, and counted each person's visits in a year.
# The usual first model for a count is the Poisson. Is it good enough, and would another change the answer?
#
# ## Start with the Poisson
#
# `lncoins` is the log of one plus the percentage that the patient pays. The other terms are a plan with a
# deductible, a physical limitation, and an index of chronic disease.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

from formulacv import avg_slopes, compare, dispersiontest, glm, glm_nb, hurdle, load_data, zeroinfl

visits = load_data("visits")
formula = "mdvis ~ lncoins + idp + physlm + disea"
poisson = glm(formula, visits, family="poisson")
print(dispersiontest(poisson).round(2))

# %% [markdown]
# ```r
# visits <- read.csv("data/visits.csv")
# formula <- mdvis ~ lncoins + idp + physlm + disea
# test <- AER::dispersiontest(glm(formula, poisson, visits))
# round(unname(c(test$statistic, test$estimate)), 2)
# #> [1] 18.74  6.33
# ```
#
# A Poisson's variance equals its mean. Here it is 6.33 times the mean.
#
# ## Put the candidates in one table
#
# There are two usual explanations. People may differ in ways that we do not see, which the negative binomial
# allows for. Or the first visit may be a decision of its own, which gives more zeros than the other counts
# suggest. A zero-inflated model adds people who never go, and a hurdle model gives the zeros their own
# equation.
#
# The log score is minus the mean log probability that a model gave to counts that it had not seen.
# Lower is better.

# %%
fits = {
    "Poisson": poisson,
    "inflated Poisson": zeroinfl(formula, visits),
    "negative binomial": glm_nb(formula, visits),
    "negbin hurdle": hurdle(formula, visits, dist="negbin"),
}
cv = compare(fits, folds=5, type_measure=["log_score", "mse"])
print(cv.table[["df", "aic", "cv_log_score", "cv_gap", "cv_gap_se", "cv_mse"]].round(3))

# %% [markdown]
# ```r
# fits <- list(glm(formula, poisson, visits), pscl::zeroinfl(formula, visits),
#              MASS::glm.nb(formula, visits), pscl::hurdle(formula, visits, dist = "negbin"))
# round(sapply(fits, AIC))
# #> [1] 125568 110200  86963  86585
# ```
#
# AIC and the log score agree. Extra zeros alone take the score from 3.111 to 2.730, but the negative
# binomial reaches 2.154 with half as many coefficients. A hurdle on top gains only 0.009 more, though that is
# many times its standard error. The squared error hardly moves, because it judges only the mean.
#
# ## See where each one fails
#
# A model's probabilities, averaged over the rows, should match how often each count occurs.

# %% figure="shares" alt="The share of people with each number of visits, and each model's prediction of it"
counts = np.arange(11)
mean, theta = fits["negative binomial"].fitted().to_numpy()[:, None], fits["negative binomial"].theta
chances = {
    "Poisson": stats.poisson.pmf(counts, poisson.fitted().to_numpy()[:, None]),
    "inflated Poisson": fits["inflated Poisson"].predict(type="prob", at=counts),
    "negative binomial": stats.nbinom.pmf(counts, theta, theta / (theta + mean)),
    "negbin hurdle": fits["negbin hurdle"].predict(type="prob", at=counts),
}
_, ax = plt.subplots(figsize=(7, 4))
ax.bar(counts, [(visits["mdvis"] == count).mean() for count in counts], color="0.85", label="observed")
for (name, table), marker in zip(chances.items(), "os^x"):
    ax.plot(counts, table.mean(axis=0), marker=marker, label=name)
ax.set(xlabel="Visits in a year", ylabel="Share of people", xticks=counts)
ax.legend(frameon=False)
plt.show()

# %% [markdown]
# The Poisson expects far too few zeros. Inflating it mends the zeros, but then it has too few people with
# one visit and too many with four. Both negative binomial models follow the whole shape.
#
# ## Does the choice change the answer?
#
# The models' coefficients are on different scales, but their average slopes are all in visits a year.

# %%
slopes = {}
for name, fit in fits.items():
    plain, robust = (avg_slopes(one, "lncoins").iloc[0] for one in (fit, fit.robust("HC0")))
    slopes[name] = {"slope": plain["estimate"], "se": plain["std_error"], "robust_se": robust["std_error"]}
print(pd.DataFrame(slopes).T.round(4))

# %% [markdown]
# ```r
# slope <- marginaleffects::avg_slopes(fits[[1]], variables = "lncoins", vcov = "HC0")
# round(c(slope$estimate, slope$std.error), 4)
# #> [1] -0.2059  0.0166
# ```
#
# Every model says that a unit more of `lncoins` means about a fifth of a visit less. What differs is the
# standard error. The Poisson's own is 0.0064, which is less than half of its robust one, 0.0166. The robust
# errors are all close.
#
# The same people appear in several years, and this excerpt does not say which rows are whose. With an id, you
# would pass it to `robust(cluster=)` and to `kfold(group=)`, and expect larger standard errors.
#
# ## What to conclude
#
# If you want an effect on the mean, the Poisson with robust standard errors will do. If you want a
# probability, such as that of no visit or of very many, the distribution matters. Choose it by the log score,
# since the squared error cannot see the difference.
