# %% [markdown]
# # A staggered event study
#
# States adopt a policy in different years, and you want its effect on jobs. This page ports the usual fixest
# script, from the file to the plot. The data is simulated, by `vignettes/data/staggered.R`, so the true
# effect is known: it grows with each year since adoption.
#
# ## The file
#
# A state that never adopts has no year of adoption. A missing value would drop its rows, and those are the
# controls, so give it a year beyond the data.

# %%
import pandas as pd

from formulacv.r import coeftable, etable, feols, iplot, summary, wald

panel = pd.read_csv("vignettes/data/staggered.csv")
panel["adopted"] = panel["adopted"].fillna(10000)
panel["treated"] = (panel["year"] >= panel["adopted"]).astype(int)
truth = panel.loc[panel["treated"] == 1, "effect"].mean()
print(f"True average effect on the treated: {truth:.3f}")

# %% [markdown]
# ## Two estimates
#
# The usual regression has one dummy for treatment. Sun and Abraham's has an effect for each cohort of
# adopters in each year, which `agg="att"` averages over the treated rows.

# %%
usual = feols("log_jobs ~ treated | state + year", panel, cluster="state")
study = feols("log_jobs ~ sunab(adopted, year) | state + year", panel, cluster="state")
both = pd.concat([coeftable(usual), coeftable(summary(study, agg="att"))])
print(both.iloc[:, :2].round(3))

# %% [markdown]
# ```r
# library(fixest)
# panel <- read.csv("vignettes/data/staggered.csv")
# panel$adopted[is.na(panel$adopted)] <- 10000
# panel$treated <- as.integer(panel$year >= panel$adopted)
# usual <- feols(log_jobs ~ treated | state + year, panel, cluster = ~ state)
# study <- feols(log_jobs ~ sunab(adopted, year) | state + year, panel, cluster = ~ state)
# round(rbind(coeftable(usual), coeftable(summary(study, agg = "att")))[, 1:2], 3)
# #>         Estimate Std. Error
# #> treated    0.037      0.005
# #> ATT        0.075      0.003
# ```
#
# The usual estimate is far too small. It uses early adopters as controls for later ones while their own
# effect is still growing, and so subtracts that growth.
#
# ## The plot
#
# The fit's own coefficients are the averages for each year since adoption. The year before adoption is the
# reference.

# %% figure="study" alt="Estimates lie near zero before adoption, and then rise along the true effect."
ax = iplot(study, xlab="Years since adoption", ylab="Effect on log jobs, with 95% interval")
adopters = panel[panel["adopted"] < 10000]
true_path = adopters.groupby(adopters["year"] - adopters["adopted"])["effect"].mean()
ax.plot(true_path.index, true_path, color="grey", linestyle=":", label="True effect")
ax.legend()

# %% [markdown]
# If the cohorts were on different trends, the effects before adoption would not be zero. `wald` tests all
# the coefficients whose names match a pattern.

# %%
print(wald(study, "year::-").round(3))

# %% [markdown]
# ## The table
#
# Earlier cohorts have been treated for longer, so their average effects are larger.

# %%
print(etable(usual, summary(study, agg="att"), summary(study, agg="cohort"), fitstat="n"))

# %% [markdown]
# [Event studies](../docs/event-studies.md) has the other options of `sunab` and `i()`.
