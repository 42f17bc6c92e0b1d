# %% [markdown]
# # How sure is the winner?
#
# A table always stars one model. With another sample the star might well sit on another. This page asks
# which models could really be the best, and how large the winner's error could really be.
#
# ## The models that cannot be told apart

# %% figure="set" alt="CV error by degree for the Auto data, with the confidence set shaded"
import matplotlib.pyplot as plt
import pandas as pd

from formulacv import compare, cv_glm, cv_lm, load_data, stack

auto = load_data("auto")
cv = cv_lm("mpg ~ poly(horsepower, d)", auto, grid={"d": range(1, 11)}, seed=17)
print(cv)
cv.plot().set_xlabel("Degree")
plt.show()

# %% [markdown]
# Degree 7 has the star. The column `cv_gap` is each model's distance from it, and `cv_gap_se` is the
# standard error of that distance. It is much smaller than `cv_se`, because a car that is hard for one
# model is hard for them all, and that part of the noise cancels.
#
# Ten models make many pairs, and some pair will differ by chance. The *model confidence set* allows for
# that. It drops the clearest loser again and again, until the rest cannot be told apart.

# %%
print(cv.confidence_set(level=0.9).round(2).T)

# %% [markdown]
# Only the straight line is out. The data say that the curve bends, and they do not say that it needs seven
# powers. You may choose among the rest on other grounds, and the usual one is simplicity.
#
# ## An interval for the error
#
# It is tempting to report `cv_mse` plus or minus a multiple of `cv_se`. That interval is too often wrong:
# the folds share their training rows, so they are not the independent trials that `cv_se` takes them for.
# `confint` measures how far cross-validation misses, by running it inside itself.

# %%
naive = {end: cv.table["cv_mse"] + z * cv.table["cv_se"] for end, z in [("from", -1.645), ("to", 1.645)]}
both = pd.concat({"nested": cv.confint(level=0.9), "from cv_se": pd.DataFrame(naive)}, axis=1)
print(both.loc[["d=1", "d=2", "d=7"]].round(1))

# %% [markdown]
# For the quadratic, the nested interval is the wider one, and it leans upward, as an interval for a mean of
# squares should. The [manual](../docs/sureness.md#how-often-they-are-right) shows how often each kind covers.
#
# The intervals of the line and the quadratic overlap, although the set has ruled the line out. Intervals
# answer "how large is the error?", and only the set answers "which is better?".
#
# ## A binary outcome
#
# Which workers lack health insurance? For a logit, compare by deviance. It uses the whole probability,
# where the error rate uses only which side of one half it falls on.

# %%
workers = load_data("wage")
models = {
    "schooling": "health_ins ~ education + poly(age, 2)",
    "wage": "health_ins ~ log(wage)",
    "both": "health_ins ~ education + poly(age, 2) + log(wage)",
    "all": "health_ins ~ education + poly(age, 2) + log(wage) + jobclass + maritl + race + health",
}
logits = cv_glm(models, workers, family="binomial", type_measure="deviance")
print(logits)

# %% [markdown]
# The wage alone, with 2 coefficients, cannot be told from the model with 17. To see what either is worth
# as a classifier, look at its out-of-fold predictions. The confusion table has the truth in its rows.

# %%
print(logits.confusion("all", threshold=0.5))

# %% [markdown]
# ```r
# workers <- read.csv("data/wage.csv", stringsAsFactors = TRUE)
# f <- health_ins ~ education + poly(age, 2) + log(wage) + jobclass + maritl + race + health
# set.seed(1)
# fold <- sample(rep(1:10, length = 3000))
# p <- numeric(3000)
# for (k in 1:10)
#   p[fold == k] <- predict(glm(f, binomial, workers[fold != k, ]), workers[fold == k, ], type = "response")
# table(workers$health_ins, p > 0.5)
# #>
# #>          FALSE TRUE
# #>   1. Yes  1922  161
# #>   2. No    604  313
# ```
#
# At this threshold the model finds 313 of the uninsured and misses 604. The ROC curve shows every
# threshold at once. The calibration plot shows whether a probability means what it says: of the workers who
# are given one chance in three, a third should be uninsured.

# %% figure="classes" alt="ROC and calibration curves of three logits for health insurance"
fig, (left, right) = plt.subplots(1, 2, figsize=(9, 4.2), layout="constrained")
logits.plot_roc(["schooling", "wage", "all"], left)
logits.plot_calibration(["schooling", "wage", "all"], right)
plt.show()

# %% [markdown]
# All three follow the diagonal on the right, so their probabilities can be trusted. The weakest model
# simply keeps its own close to the average.
#
# ## Average, if you cannot choose
#
# If you only need predictions, you need not choose at all. `stack` averages the models, with weights that
# it finds by cross-validation inside each training fold.

# %%
rivals = {"weight": "mpg ~ poly(weight, 2)", "power and year": "mpg ~ poly(horsepower, 2) + year"}
averaged = compare({**rivals, "stack": stack(rivals)}, auto)
print(averaged.table[["cv_mse", "cv_gap", "cv_gap_se"]].round(2))
print(averaged.fit("stack").weights.round(2).to_frame())

# %% [markdown]
# The average beats both of its members, because they make different mistakes.
#
# ## What to conclude
#
# Report the set, and not only the star. Report `confint` if the size of the error matters. A large set is
# a finding too: it says that these data cannot settle the choice.
