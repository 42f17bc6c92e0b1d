# %% [markdown]
# # Panels, time and logs
#
# Cross-validation imitates a prediction, and random folds imitate just one kind: a row like those that we
# have, from the same units and the same years. What if the rows are a panel, and you care about a new
# country, or about the future?
#
# ## The folds are the question
#
# Gapminder follows countries through twelve periods, at five-year steps. Here are four models of life
# expectancy, each with income and a time trend.

# %%
import matplotlib.pyplot as plt
import pandas as pd

from formulacv import cv_lm, kfold, lm, load_data, rolling

panel = load_data("gapminder")
models = {
    "pooled": "lifeExp ~ log(gdpPercap) + year",
    "continent trends": "lifeExp ~ log(gdpPercap) + year * continent",
    "country effects": "lifeExp ~ log(gdpPercap) + year + country",
    "country trends": "lifeExp ~ log(gdpPercap) + year * country",
}
print(cv_lm(models, panel, folds=10))

# %% [markdown]
# Every column prefers a trend for each country. But a randomly chosen test row nearly always has its own
# country's neighbouring years in the training set, so this is a test of filling gaps.
#
# `kfold(group=)` holds out whole countries. `rolling` trains on the past and tests on the future. Here it
# trains on six periods or more, and tests on the next or, with `gap=3`, on the fourth after them.

# %% figure="folds" alt="CV error of four panel models under four kinds of folds; the best model changes"
questions = {
    "a missing year": 10,
    "a new country": kfold(10, group="country"),
    "5 years ahead": rolling("year", initial=6),
    "20 years ahead": rolling("year", initial=6, gap=3),
}
answers = {name: cv_lm(models, panel, folds=folds) for name, folds in questions.items()}
print(pd.DataFrame({name: cv.table["cv_mse"] for name, cv in answers.items()}).round(1))

fig, axes = plt.subplots(1, 4, sharex=True, sharey=True, figsize=(9, 2.6), layout="constrained")
for ax, (name, cv) in zip(axes, answers.items()):
    shades = cv.confidence_set()["in_set"].map({True: "C0", False: "0.8"})
    ax.barh(cv.table.index, cv.table["cv_mse"], color=shades, height=0.6)
    ax.set(title=name.capitalize(), xlabel="CV MSE")
axes[0].invert_yaxis()
plt.show()

# %% [markdown]
# The last column, in R:
#
# ```r
# panel <- read.csv("data/gapminder.csv")
# ahead <- function(f) mean(sapply(c(1977, 1982, 1987), function(last) {
#   test <- subset(panel, year == last + 20)
#   mean((test$lifeExp - predict(lm(f, subset(panel, year <= last)), test))^2)
# }))
# round(c(continent = ahead(lifeExp ~ log(gdpPercap) + year * continent),
#         country = ahead(lifeExp ~ log(gdpPercap) + year * country)), 1)
# #> continent   country
# #>      39.6      48.5
# ```
#
# Country trends fill a gap with an error of 5.6, and are still the best five years ahead. For a new
# country their error is 78.2, far worse than the pooled model's 47.9, and twenty years ahead they have
# lost their lead. Blue marks the confidence set, which for each question holds just one model.
#
# A new country has no fixed effect, and R's `predict` stops there with an error. `cv_lm` gives it the
# average effect of the training rows, and says so under its table.
#
# ## Clustered standard errors
#
# Dependent rows make random folds too optimistic, and the usual standard errors too small. `robust`
# returns the same fit with a sandwich covariance.

# %%
fit = lm(models["pooled"], panel)
errors = {
    "estimate": fit.coef(),
    "usual SE": fit.se(),
    "HC1": fit.robust("HC1").se(),
    "by country": fit.robust(cluster="country").se(),
    "by country and year": fit.robust(cluster=["country", "year"]).se(),
}
print(pd.DataFrame(errors).drop("(Intercept)").round(4))

# %% [markdown]
# ```r
# library(sandwich)
# fit <- lm(lifeExp ~ log(gdpPercap) + year, panel)
# covariances <- list(HC1 = vcovHC(fit, "HC1"), country = vcovCL(fit, ~ country),
#                     both = vcovCL(fit, ~ country + year))
# round(sapply(covariances, \(v) sqrt(diag(v)))[-1, ], 4)
# #>                   HC1 country   both
# #> log(gdpPercap) 0.1421  0.3743 0.3748
# #> year           0.0113  0.0188 0.0196
# ```
#
# Allowing for heteroskedasticity changes little. Clustering by country more than doubles the standard
# error of income, from 0.1381 to 0.3743: a country's twelve rows are far from independent.
#
# ## Logs against levels
#
# Grunfeld's panel has the investment of 11 firms over 20 years. Should we model investment or its
# logarithm? R will print an AIC for each, but the two are densities of different things, and the
# comparison would change if we measured in other units. `cv_lm` puts both on the scale of `invest`.

# %%
grunfeld = load_data("grunfeld")
forms = {
    "levels": "invest ~ value + capital + firm",
    "logs": "log(invest) ~ log(value) + log(capital) + firm",
}
print(f"AIC of the log model on its own scale: {lm(forms['logs'], grunfeld).glance()['aic']:.2f}")
print(cv_lm(forms, grunfeld, folds=rolling("year", initial=10)))

# %% [markdown]
# It makes two corrections. The likelihood gains the Jacobian of the logarithm. And since the exponential
# of a predicted log falls short of the mean, each prediction is multiplied by the mean of the
# exponentiated training residuals, which is Duan's *smearing*. By hand:
#
# ```r
# grunfeld <- read.csv("data/grunfeld.csv")
# f <- log(invest) ~ log(value) + log(capital) + firm
# errors <- sapply(1945:1954, function(now) {
#   fit <- lm(f, subset(grunfeld, year < now))
#   test <- subset(grunfeld, year == now)
#   test$invest - exp(predict(fit, test)) * mean(exp(resid(fit)))
# })
# aic <- AIC(lm(f, grunfeld))
# round(c(own_scale = aic, AIC = aic + 2 * sum(log(grunfeld$invest)), cv_mse = mean(errors^2)), 2)
# #> own_scale       AIC    cv_mse
# #>    121.80   1842.61   4561.16
# ```
#
# The raw AICs, 121.80 against 2362.85, mean nothing side by side. Corrected, the log model's is 1842.61,
# and it still wins easily. Yet it forecasts no better: its CV error is 4561 against 4352, a gap well
# within the noise. There is no contradiction. AIC scores the whole distribution, and the log model knows
# that small firms make small errors. Squared error scores only the mean, in dollars, where the largest
# firms decide.
#
# ## What to conclude
#
# Say what you want to predict, and for whom, before you choose a model. Then make the folds look like
# that task, and measure the error in the units that you care about. No criterion can make those choices
# for you.
