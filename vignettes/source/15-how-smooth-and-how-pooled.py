# %% [markdown]
# # How smooth, and how pooled?
#
# A polynomial makes you choose its degree, and fixed effects make you choose between ignoring groups and
# trusting each one fully. Smooths and random effects leave both choices to the data. Do they predict better?
#
# ## How smooth?
#
# Wages rise quickly with age, level off, and then fall. `s(age)` is a spline with a penalty on its wiggles,
# and `gam` chooses the penalty. Its effective df say how much flexibility is left.

# %%
import matplotlib.pyplot as plt

from formulacv import cv_lm, gam, kfold, lmer, load_data

wage = load_data("wage")
smooth = gam("wage ~ s(age) + education", wage, method="REML")
print(smooth.smooth_tests()[["edf", "ref_df"]].round(3))

# %% [markdown]
# ```r
# wage <- read.csv("data/wage.csv")
# smooth <- mgcv::gam(wage ~ s(age) + education, data = wage, method = "REML")
# round(unname(summary(smooth)$s.table[, 1:2]), 3)
# #> [1] 4.965 6.047
# ```

# %% figure="smooth" alt="The effect of age on wages rises until the forties, is flat, and falls after sixty"
smooth.plot()

# %% [markdown]
# The band is wide among the oldest workers, because there are few of them.
#
# A formula with a smooth can stand beside any other. Its knots and its penalty are learned again in each
# fold, so it gets no credit for having been tuned.

# %%
curves = ["age", "poly(age, 2)", "poly(age, 4)", "poly(age, 10)", "s(age)"]
cv = cv_lm({curve: f"wage ~ {curve} + education" for curve in curves}, wage)
print(cv.table[["df", "aic", "cv_mse", "cv_gap", "cv_gap_se"]].round(1))

# %% [markdown]
# ```r
# round(AIC(mgcv::gam(wage ~ s(age) + education, data = wage)), 1)
# #> [1] 29897.3
# ```
#
# A straight line is clearly worse. The smooth does about as well as the best polynomial, and nobody had to
# search for its degree.
#
# ## How pooled?
#
# Countries differ in life expectancy, even at the same income. Suppose that we had seen each one in only
# three years. `(1 | country)` gives each country an intercept, and estimates how much those vary.

# %%
countries = load_data("gapminder").query("year in (1957, 1982, 2007)")
common = "lifeExp ~ log(gdpPercap) + year"
mixed = lmer(f"{common} + (1 | country)", countries)
print(mixed.variances()[["grp", "sdcor"]].round(3))

# %% [markdown]
# ```r
# countries <- subset(read.csv("data/gapminder.csv"), year %in% c(1957, 1982, 2007))
# mixed <- lme4::lmer(lifeExp ~ log(gdpPercap) + year + (1 | country), countries)
# round(as.data.frame(lme4::VarCorr(mixed))$sdcor, 3)
# #> [1] 5.407 4.846
# ```
#
# The countries' intercepts vary about as much as the errors do. Three noisy rows then say only so much about
# a country, and its effect is pulled towards zero. The figure sets each effect against the country's own mean
# residual.

# %% figure="shrinkage" alt="Each country's random effect is a fixed share of its mean residual"
residuals = countries["lifeExp"] - mixed.predict(re_form="NA")
own = residuals.groupby(countries["country"], observed=True).mean()
effects = mixed.ranef()["country"]["(Intercept)"]
_, ax = plt.subplots(figsize=(5.5, 4))
ax.axline((0, 0), slope=1, color="grey", linestyle=":", label="No pooling")
ax.axhline(0, color="grey", linestyle="--", linewidth=0.8, label="Full pooling")
ax.plot(own[effects.index], effects, "o", markersize=3, label="Partial pooling")
ax.set(xlabel="The country's mean residual, in years", ylabel="Its random effect")
ax.legend(frameon=False)

# %% [markdown]
# Does that pull help to predict a known country in another year?

# %%
rivals = {"pooled": common, "partly pooled": f"{common} + (1 | country)", "fixed": f"{common} | country"}
columns = ["df", "train_mse", "cv_mse", "cv_gap", "cv_gap_se"]
print(cv_lm(rivals, countries).table[columns].round(1))

# %% [markdown]
# ```r
# set.seed(1)
# fold <- sample(rep(1:10, length = nrow(countries)))
# errors <- lapply(1:10, function(k) {
#   fit <- update(mixed, data = countries[fold != k, ])
#   countries$lifeExp[fold == k] - predict(fit, countries[fold == k, ], allow.new.levels = TRUE)
# })
# round(mean(unlist(errors)^2), 1)
# #> [1] 34.9
# ```
#
# Fixed effects fit the training rows best, and partial pooling predicts best, although its lead over them is
# within the noise. Both are far ahead of ignoring the countries.
#
# For a country that we have never seen, the answer changes. Folds of whole countries ask that question.

# %%
print(cv_lm(rivals, countries, folds=kfold(10, group="country")).table[columns].round(1))

# %% [markdown]
# No model knows a new country's intercept. The pooled one now wins, because it lets income stand in for all
# the ways in which richer countries differ. That makes it the best forecast for a new country, and a poor
# estimate of what more income would do within one. The table ranks predictions, and not causal claims.
