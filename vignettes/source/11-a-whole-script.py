# %% [markdown]
# # A whole applied script
#
# An applied script does much more than fit a model. It reads a Stata file, asks for robust standard errors,
# tests the specification, works out marginal effects and prints a table. This page ports such a script line
# by line. Its questions are what education pays, and who has health insurance, among men in the Mid-Atlantic
# states. The file is a Stata copy of the [Wage data](../data/README.md), and both scripts run from the
# project's root.
#
# ## Read, fit and correct the standard errors
#
# One import gives R's names. After it, a port is mostly a matter of putting formulas in quotes.

# %%
import matplotlib.pyplot as plt
import pandas as pd

from formulacv.r import *

men = read_data("vignettes/data/wages.dta", labels=True)
short = lm("log(wage) ~ educ", men)
long = update(short, ". ~ . + age + I(age^2) + job + year")
print(coeftest(long, vcov=vcovHC, type="HC1"))
print(round(summary(long).r_squared, 4))

# %% [markdown]
# ```r
# suppressMessages({library(haven); library(lmtest); library(sandwich); library(car)})
# men <- as_factor(read_dta("vignettes/data/wages.dta"))
# short <- lm(log(wage) ~ educ, men)
# long <- update(short, . ~ . + age + I(age^2) + job + year)
# round(coeftest(long, vcov = vcovHC, type = "HC1")["educCollege Grad", 1:3], 4)
# round(summary(long)$r.squared, 4)
# #>   Estimate Std. Error    t value
# #>     0.3387     0.0201    16.8210
# #> [1] 0.3064
# ```
#
# ## Test the specification
#
# Is the errors' variance constant, does the curve need more powers, and does education matter at all? Each
# test is a Series, so several of them stack into a table.

# %%
tests = {
    "Breusch-Pagan": bptest(long),
    "RESET": resettest(long, vcov=vcovHC),
    "Education": linearHypothesis(long, matchCoefs(long, "educ"), vcov=vcovHC),
}
print(pd.DataFrame(tests).T[["statistic", "df", "p_value"]])
print(deltaMethod(long, "-age / (2 * I(age^2))", vcov=vcovHC).round(2))

# %% [markdown]
# ```r
# round(c(
#   bptest(long)$statistic,
#   resettest(long, vcov = vcovHC)$statistic,
#   F = linearHypothesis(long, matchCoefs(long, "educ"), vcov = vcovHC)$F[2]
# ), 2)
# peak <- deltaMethod(long, "-b6 / (2 * b7)", vcov = vcovHC, parameterNames = paste0("b", 1:9))
# round(c(peak$Estimate, peak$SE), 2)
# #>     BP  RESET      F
# #>  21.55   0.63 164.65
# #> [1] 49.56  0.73
# ```
#
# The variance is not constant, so the robust errors are needed. RESET finds nothing wrong with the curve,
# which peaks at an age of 49.56.
#
# ## Allow for few clusters
#
# The trend in wages is measured across only seven survey years, and the men of one year share its shocks. So
# the errors should be clustered by year. With so few clusters the usual test rejects too often, and
# CR2 and the wild bootstrap are the remedies.

# %%
by_year = {"Clustered": long.robust(cluster="year"), "CR2": long.robust("CR2", cluster="year")}
trend = {name: fit.tidy(conf_int=True).loc["year"] for name, fit in by_year.items()}
trend["Wild bootstrap"] = wild_bootstrap(long, "year = 0", cluster="year")
print(pd.DataFrame(trend).T[["estimate", "conf_low", "conf_high", "p_value"]])

# %% [markdown]
# ```r
# cr2 <- estimatr::lm_robust(formula(long), men, clusters = year)
# round(c(cr2$conf.low["year"], cr2$conf.high["year"], cr2$p.value["year"]), 4)
# #>   year   year   year
# #> 0.0030 0.0206 0.0243
# ```
#
# The choice matters. The p-value goes from 0.0014 to 0.0243 with CR2, and to 0.0625 with the bootstrap,
# whose interval takes in zero. Seven years say little about a trend, however many men there are in each.
#
# ## Turn a probit into probabilities
#
# A probit's coefficients are not effects on a probability, and age has two of them. `avg_slopes` gives one
# effect for each variable or level.

# %% figure="insurance" alt="The chance of being insured, by age and kind of job"
probit = glm("insured ~ educ + age + I(age^2) + job + year", men, family="binomial(link = 'probit')")
print(avg_slopes(probit, ["age", "job"]).iloc[:, :4])

ax = avg_predictions(probit, {"age": range(20, 66)}, by="job").plot()
ax.set(xlabel="Age", ylabel="Chance of being insured")
plt.show()

# %% [markdown]
# ```r
# probit <- glm(insured ~ educ + age + I(age^2) + job + year, binomial(link = "probit"), men)
# slopes <- marginaleffects::avg_slopes(probit, variables = c("age", "job"))
# round(cbind(slopes$estimate, slopes$std.error), 4)
# #>        [,1]   [,2]
# #> [1,] 0.0055 0.0007
# #> [2,] 0.0797 0.0171
# ```
#
# On average, a year of age adds 0.0055 to the chance of being insured, and an information job adds 0.08.
# The plot shows what the average hides: the gain from age is steep for the young, and gone by the fifties.
#
# ## Print the table
#
# In R, robust errors go to stargazer in a list of their own. `stargazer(se=...)` works here too, but it is
# simpler to let each fit carry its covariance, which the table then names.

# %%
table = regression_table(
    [short.robust("HC1"), long.robust("HC1"), probit],
    keep=["Grad", "Advanced", "job"],
    labels=["High school", "College", "Advanced degree", "Information job"],
    rows={"Age and year": ["No", "Yes", "Yes"]},
    stats=["nobs", "r2"],
)
print(table)

# %% [markdown]
# ```r
# se <- list(sqrt(diag(vcovHC(short, "HC1"))), sqrt(diag(vcovHC(long, "HC1"))), NULL)
# table <- capture.output(stargazer::stargazer(short, long, probit, type = "text", se = se))
# writeLines(table[grep("Advanced", table) + 0:1])
# #> educAdvanced Degree         0.560***                  0.501***           0.838***
# #>                              (0.023)                   (0.023)           (0.108)
# ```
#
# For the paper, write `table.to_latex("wages.tex", caption="Wages and insurance")`.
# [Tables for a paper](../docs/tables.md) covers the layout, and `etable`, `modelsummary` and `texreg`. The
# [phrase book](../docs/phrasebook.md) lists the other names that port, by R package.
