# %% [markdown]
# # A treatment effect with many controls
#
# You want the effect of one variable, and have too many possible controls to include them all. It is natural
# to let the lasso choose, and then to report the regression on what it chose. This page shows that the
# interval from that regression can be badly wrong, and what to do instead.
#
# ## A world where the answer is known
#
# There are 300 rows and 60 controls. The treatment `d` has an effect of 0.5. The first three controls have
# a strong effect on the treatment, and a weak effect of their own on the outcome.

# %%
import matplotlib.pyplot as plt
import pandas as pd

from formulacv import RRandom, dml, lasso, lm, load_data, regression_table, rlasso, rlasso_effects


def draw(rng):
    x = pd.DataFrame(rng.rnorm(300 * 60).reshape(60, 300).T, columns=range(1, 61)).add_prefix("x")
    common = x["x1"] + x["x2"] + x["x3"]
    d = common + rng.rnorm(300)
    return x.assign(d=d, y=0.5 * d + 0.2 * common + x["x4"] + rng.rnorm(300))


data = draw(RRandom(2))
chosen = rlasso("y ~ .", data).selected
print(chosen)

# %% [markdown]
# `rlasso` is a lasso whose penalty is set by theory, just high enough to keep noise out. It has dropped
# controls that matter. Once `d` is in the model they add little to the prediction of `y`, because `d` stands
# in for them. That is harmless in a forecast, but it credits `d` with their effect.
#
# ## Select twice
#
# *Double selection* runs one lasso for the outcome and another for the treatment, and keeps every control
# that either one chooses. A control is then left out only if it matters little to both.


# %%
def naive(data):
    return lm("y ~ d + " + " + ".join(rlasso("y ~ .", data).selected), data).robust()


double = rlasso_effects("y ~ d", data, controls=".")
print(double.selected["d"])
print(regression_table({"Naive": naive(data), "Double selection": double}, keep="^d$", stats=["nobs"]))

# %% [markdown]
# The naive estimate is too high, and its small standard error hides that. In R, hdm's `rlassoEffect` does
# the selecting. The estimate itself is plain least squares on the controls that were chosen.
#
# ```r
# set.seed(2)
# x <- matrix(rnorm(300 * 60), 300)
# common <- rowSums(x[, 1:3])
# d <- common + rnorm(300)
# y <- 0.5 * d + 0.2 * common + x[, 4] + rnorm(300)
# round(coef(lm(y ~ d + x[, 1:4]))[["d"]], 3)
# #> [1] 0.432
# ```
#
# *Double machine learning* has the same idea, and works with any model. It predicts the outcome and the
# treatment from the controls, each row by a fit to other rows. Then it regresses what is left of the one on
# what is left of the other.

# %%
print(dml("y ~ d", data, controls=".", learner=[lm, lasso, rlasso]))

# %% [markdown]
# The estimate is only as good as those predictions, so their errors are shown beside it. Given a list,
# `dml` uses the best learner for each variable.
#
# ## How often is each interval right?
#
# A 95% interval should hold the true effect in 95% of samples. Here are 100 samples.

# %%
methods = {
    "naive post-lasso": naive,
    "double selection": lambda data: rlasso_effects("y ~ d", data, controls="."),
    "dml with rlasso": lambda data: dml("y ~ d", data, controls=".", learner=rlasso, folds=3),
}
rng = RRandom(1)
samples = [draw(rng) for _ in range(100)]
results = {
    name: pd.DataFrame([method(data).tidy(conf_int=True).loc["d"] for data in samples])
    for name, method in methods.items()
}
for one in results.values():
    one["covers"] = (one["conf_low"] < 0.5) & (one["conf_high"] > 0.5)
means = {name: one[["estimate", "std_error", "covers"]].mean() for name, one in results.items()}
print(pd.DataFrame(means).T.round(2))

# %% figure="intervals" alt="Three methods' intervals in 100 samples; most naive ones miss the true effect"
fig, axes = plt.subplots(1, 3, figsize=(9, 3.6), sharey=True, layout="constrained")
for ax, (name, one) in zip(axes, results.items()):
    one = one.sort_values("estimate")
    colours = one["covers"].map({True: "0.7", False: "C3"})
    ax.vlines(range(1, 101), one["conf_low"], one["conf_high"], colors=colours, linewidth=1)
    ax.axhline(0.5, color="black", linewidth=1)
    ax.set(title=name, xlabel="Samples, by estimate")
axes[0].set_ylabel("95% interval; red if it misses")
plt.show()

# %% [markdown]
# The naive intervals are short and in the wrong place. The other two are wider, because only the part of `d`
# that the controls do not explain can tell its effect from theirs.
#
# ## On real data
#
# Do workers in information jobs earn more than similar workers in industry? We do not know how age,
# schooling and the rest combine, so we offer all their interactions. The *interactive model*, `"irm"`, also
# lets the gap differ from worker to worker, and estimates its average. It needs each worker's chance of
# having such a job, which here comes from a logit.

# %%
workers = load_data("wage")
main = "poly(age, 2) + education + maritl + race + year"
controls, learners = f"({main})^2", {"outcome": rlasso, "treatment": f"jobclass ~ {main}"}
fits = {
    "No controls": lm("logwage ~ jobclass", workers).robust(),
    "Double selection": rlasso_effects("logwage ~ jobclass", workers, controls=controls),
    "Interactive": dml("logwage ~ jobclass", workers, controls=controls, learner=learners, model="irm"),
}
print(regression_table(fits, keep="jobclass", stats=["nobs"]))

# %% [markdown]
# Most of the raw gap comes from who holds these jobs, and the two methods agree on what is left.
#
# ## What to conclude
#
# Never report the usual standard error after a search has chosen the controls. Use `rlasso_effects` if a few
# of many terms are likely to matter, and `dml` for any other learner. Neither can allow for a variable that
# was not measured, and neither can tell you that a control is itself a consequence of the treatment. The
# [manual](../docs/causal.md) has instruments, clusters and several treatments.
