# %% [markdown]
# # Does the finding survive?
#
# How much does a year of school add to a wage? The estimate depends on the controls, and a paper shows only a
# few of the sets that its author tried. Here we fit them all, and ask which ones the data can rule out.
#
# The data has five levels of education. We give each its usual number of years.
#
# ## Every subset of the controls
#
# `mvsw` stands for every subset of its terms. The last two are the kind of job and whether it has health
# insurance.

# %%
from formulacv import best_of, compare, cv_lm, load_data, stack

wage = load_data("wage")
wage["school"] = 8 + 2 * wage["education"].astype(str).str[0].astype(int)
controls = "poly(age, 2), maritl, race, year, health"
cv = cv_lm(f"logwage ~ school + mvsw({controls}, jobclass, health_ins)", wage)
effects = cv.effects("school", vcov="HC1")
print(effects.groupby("in_set")["estimate"].agg(["size", "min", "max"]).round(4))

# %% [markdown]
# ```r
# wage <- read.csv("data/wage.csv")
# wage$school <- 8 + 2 * as.integer(substr(wage$education, 1, 1))
# round(coef(lm(logwage ~ school, wage))[["school"]], 4)
# #> [1] 0.0684
# ```
#
# That is the estimate with no controls, which is the largest of all. The models in the confidence set are
# those that predict about as well as the best, and they agree closely on a smaller return.

# %% figure="curve" alt="The models that control for health insurance give the smallest estimates"
cv.plot_effects("school", vcov="HC1")

# %% [markdown]
# ## The best predictor is not the best estimate
#
# The lower panel shows what moves the estimate. Every model on the left has `health_ins`, and so does every
# model in the set. But schooling leads to the better jobs that come with insurance. It is a *mediator*: it
# predicts wages well, and controlling for it hides a part of the return. No test of prediction can see that,
# so we leave out both controls that describe the job.

# %%
formula = f"logwage ~ school + mvsw({controls})"
cv = cv_lm(formula, wage)
print(cv.effects("school", vcov="HC1").groupby("in_set")["estimate"].agg(["size", "min", "max"]).round(4))

# %% [markdown]
# ## Why pick one?
#
# An average gives each model a weight by its BIC. Its standard error allows for the doubt about which
# model is right, and `inclusion` says how much weight each term has.

# %%
average = cv.average("bic")
print(average.tidy().loc[["school"], ["estimate", "std_error"]].round(4))
print(average.inclusion.round(2))

# %% [markdown]
# ```r
# terms <- c("poly(age, 2)", "maritl", "race", "year", "health")
# subsets <- unlist(lapply(0:5, \(k) combn(terms, k, simplify = FALSE)), recursive = FALSE)
# fits <- lapply(subsets, \(controls) lm(reformulate(c("school", controls), "logwage"), wage))
# weights <- exp(-(sapply(fits, BIC) - min(sapply(fits, BIC))) / 2)
# round(weighted.mean(sapply(fits, \(fit) coef(fit)[["school"]]), weights), 4)
# #> [1] 0.0606
# ```
#
# Does averaging also predict better than choosing? `stack` and `best_of` do each again in every fold.

# %%
rivals = [best_of(formula, by="bic"), stack(formula, by="bic"), stack(formula, by="mallows")]
print(compare(rivals, wage).table[["cv_mse", "cv_se"]].round(4))

# %% [markdown]
# With so many rows, the choice is nearly certain, and the three hardly differ. Averaging gains most when the
# sample is small and many controls each matter a little.
