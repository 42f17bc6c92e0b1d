# %% [markdown]
# # Panels and instruments
#
# A regression's slope answers a causal question only if nothing else moves with the regressor. Fixed effects
# remove what stays the same within a unit or a period. Instruments keep only the part of a regressor that
# has an outside cause. What does each do to an estimate, and how can you check it?
#
# ## Fixed effects
#
# Richer countries live longer. But does life expectancy rise when a country grows richer? Gapminder follows
# countries over time, so we can absorb an effect for each country, and then one for each year.

# %%
import matplotlib.pyplot as plt
import pandas as pd

from formulacv import cv_lm, feols, ivreg, kfold, lm, load_data, pftest, phtest, plm

panel = load_data("gapminder")
models = {
    "pooled": "lifeExp ~ log(gdpPercap)",
    "country": "lifeExp ~ log(gdpPercap) | country",
    "year": "lifeExp ~ log(gdpPercap) | year",
    "both": "lifeExp ~ log(gdpPercap) | country + year",
}
fits = {name: feols(formula, panel, cluster="country") for name, formula in models.items()}
slopes = pd.DataFrame({name: fit.tidy().loc["log(gdpPercap)"] for name, fit in fits.items()})
print(slopes.loc[["estimate", "std_error"]].round(3))
print(fits["both"])

# %% [markdown]
# ```r
# library(fixest)
# panel <- read.csv("data/gapminder.csv")
# both <- feols(lifeExp ~ log(gdpPercap) | country + year, panel, cluster = ~ country)
# round(coeftable(both)[, 1:2], 3)
# #>   Estimate Std. Error
# #>      1.450      0.679
# ```
#
# Country effects alone do not lower the slope, because income and health both rose nearly everywhere over
# these years. Once year effects take out that common rise, the slope falls from 9.769 to 1.450. The
# *within* R² says that income explains little of what the effects leave.
#
# ## Do the effects help out of sample?
#
# The same formulas go into `cv_lm`. Random folds ask about a missing year of a known country, and folds of
# whole countries ask about a new one.

# %%
questions = {"a missing year": 10, "a new country": kfold(10, group="country")}
errors = {name: cv_lm(models, panel, folds=folds).table["cv_mse"] for name, folds in questions.items()}
print(pd.DataFrame(errors).round(1))

# %% [markdown]
# For a known country, the two sets of effects cut the error from 58.1 to 12.8. A new country has no
# effect of its own, and gets the average. There the same model is the worst of the four, at 105.8: its
# small slope is the better causal estimate, but income was also standing in for everything else that the
# country's effect now holds. A model that is good for one question can be poor for another.
#
# ## An event study
#
# HIV spread through southern Africa from the late eighties. `i(year, south, ref = 1987)` compares seven
# countries there with the rest of Africa in each year, relative to the gap between them in 1987.

# %% figure="event" alt="Life expectancy in the south against the rest of Africa, by year, with intervals"
africa = panel[panel["continent"] == "Africa"]
southern = ["Botswana", "Lesotho", "Namibia", "South Africa", "Swaziland", "Zambia", "Zimbabwe"]
africa = africa.assign(south=africa["country"].isin(southern))
study = feols("lifeExp ~ i(year, south, ref = 1987) | country + year", africa, cluster="country")
print(study.tidy().tail(4)[["estimate", "std_error"]].round(2))
study.iplot()
plt.show()

# %% [markdown]
# ```r
# southern <- c("Botswana", "Lesotho", "Namibia", "South Africa", "Swaziland", "Zambia", "Zimbabwe")
# africa <- transform(subset(panel, continent == "Africa"), south = as.numeric(country %in% southern))
# study <- feols(lifeExp ~ i(year, south, ref = 1987) | country + year, africa, cluster = ~ country)
# round(tail(coeftable(study), 4)[, 1:2], 2)
# #>                  Estimate Std. Error
# #> year::1992:south    -0.67       1.05
# #> year::1997:south    -7.68       2.21
# #> year::2002:south   -15.53       1.93
# #> year::2007:south   -16.92       1.72
# ```
#
# By 2007 the south had lost about seventeen years against the rest. The years before the reference
# check the design. If the two groups were on parallel paths until then, those coefficients should be
# near zero, and here they are.
#
# ## Fixed or random effects?
#
# Random effects use the differences between units as well as the changes within them. That is more precise,
# but it is right only if the effects are unrelated to the regressors. Grunfeld's firms are the classic case.

# %%
grunfeld = load_data("grunfeld")
kinds = ["pooling", "between", "within", "random"]
firms = {
    kind: plm("invest ~ value + capital", grunfeld, index=["firm", "year"], model=kind) for kind in kinds
}
print(pd.DataFrame({kind: fit.coef()[["value", "capital"]] for kind, fit in firms.items()}).round(4))
tests = {"F": pftest(firms["within"], firms["pooling"]), "Hausman": phtest(firms["within"], firms["random"])}
print(pd.DataFrame(tests).loc[["statistic", "p_value"]].round(3))

# %% [markdown]
# ```r
# grunfeld <- read.csv("data/grunfeld.csv")
# fit <- \(kind) plm::plm(invest ~ value + capital, grunfeld, index = c("firm", "year"), model = kind)
# hausman <- plm::phtest(fit("within"), fit("random"))
# round(c(plm::pFtest(fit("within"), fit("pooling"))$statistic, hausman$statistic, hausman$p.value), 3)
# #>      F  chisq
# #> 49.207  3.968  0.138
# ```
#
# The F test leaves no doubt that the firms differ. Hausman's test compares the within and random slopes.
# Its p-value of 0.138 gives no reason to reject random effects, and the two sets of slopes are nearly the
# same. With few firms the test has little power, so the within model remains the safer choice.
#
# ## Instruments
#
# If households smooth their consumption, it should not respond to a change in income that they could
# foresee. Least squares cannot test that, since news moves both at once. So we keep only the part of income
# growth that can be predicted from two or more quarters before, by using lags as instruments.

# %%
macro = load_data("macro")
spending = "d(log(realcons)) ~ d(log(realdpi))"
staged = ivreg(spending + " | L(d(log(realcons)), 2:4)", macro)
print(lm(spending, macro).coef().round(3))
print(staged.summary())

# %% [markdown]
# ```r
# macro <- read.csv("data/macro.csv")
# growth <- embed(diff(log(macro$realcons)), 5)
# income <- diff(log(macro$realdpi))[-(1:4)]
# staged <- AER::ivreg(growth[, 1] ~ income | growth[, 3:5])
# round(unname(c(coef(staged)[2], summary(staged, diagnostics = TRUE)$diagnostics[, "statistic"])), 3)
# #> [1]  0.810  3.761  5.267 10.800
# ```
#
# The slope rises from 0.341 to 0.81, which suggests that spending does follow predictable income. But
# read the diagnostics before believing it. The first stage's F is 3.761, so the instruments are weak, and
# the usual t test is unreliable. Sargan's test also rejects: past consumption predicts its own growth by
# some route other than income, as it would if people form habits. A negative R² is no fault here, since
# two-stage least squares does not try to fit the response.
#
# ## What to conclude
#
# Fixed effects and instruments each remove bias by throwing variation away. Look at what is left: the
# within R², the years before an event, and the first stage's F. And keep the causal question apart from
# the predictive one, since they can favour different models.
