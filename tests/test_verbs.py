"""The verbs that every fit shares: `update` with any argument, `augment`, `plot`, and errors of predictions."""

import numpy as np
import pandas as pd
import pytest
from conftest import assert_close
from matplotlib.figure import Figure
from sklearn.linear_model import Ridge

import formulacv as fcv
from formulacv import FormulaCVError, feols, fepois, glm, glmnet, lm
from formulacv.extend.trials import simulated
from formulacv.r import lm_robust

DATA = simulated(3)
NEW = DATA.iloc[::40].assign(x=lambda rows: rows["x"] + 0.5)

pytestmark = pytest.mark.filterwarnings("ignore:the solution at tau")


@pytest.mark.parametrize(
    ("function", "formula", "first", "changes"),
    [
        (lm, "y ~ x + g", {}, {"offset": "exposure"}),
        (lm, "y ~ x + g", {"offset": "exposure"}, {"offset": None}),
        (lm, "y ~ x + g", {}, {"contrasts": {"g": "contr.sum"}}),
        (glm, "event ~ x", {"family": "binomial"}, {"link": "probit"}),
        (glm, "count ~ x", {"family": "poisson"}, {"family": "quasipoisson"}),
        (feols, "y ~ x | firm", {}, {"cluster": "year"}),
        (fcv.plm, "y ~ x", {"index": ["firm", "year"]}, {"model": "random"}),
        (fcv.tobit, "censored ~ x", {}, {"dist": "logistic"}),
        (fcv.hurdle, "count ~ x", {}, {"dist": "negbin"}),
        (fcv.polr, "grade ~ x", {}, {"method": "probit"}),
        (fcv.rq, "y ~ x", {}, {"tau": 0.8}),
        (fcv.rq, "y ~ x", {"tau": [0.2, 0.7]}, {"subset": "firm > 4"}),
        (glmnet, "y ~ x + w + g", {}, {"alpha": 0.5}),
        (fcv.cv_glmnet, "y ~ x + w + g", {"seed": 1}, {"seed": 2, "nfolds": 4}),
        (fcv.rlasso, "y ~ x + w + g", {}, {"post": False}),
        (fcv.pcr, "y ~ x + w + g", {}, {"scale": True}),
        (fcv.regsubsets, "y ~ x + w + g", {}, {"nvmax": 2}),
        (fcv.dml, "y ~ dose", {"controls": "x + w + g"}, {"controls": "x + w + z"}),
        (lm_robust, "y ~ x", {}, {"se_type": "HC0"}),
    ],
)
def test_update_takes_any_argument_of_the_call(function, formula, first, changes):
    fit = function(formula, DATA, **first)
    updated = fit.update(**changes)
    fresh = function(formula, DATA, **first | changes)
    pd.testing.assert_frame_equal(updated.tidy(), fresh.tidy())
    assert not updated.tidy().equals(fit.tidy())


def test_update_of_a_fit_to_a_matrix():
    x = DATA[["x", "w", "z"]].to_numpy()
    assert_close(glmnet(x, DATA["y"]).update(alpha=0.3).coef(), glmnet(x, DATA["y"], alpha=0.3).coef())


@pytest.mark.parametrize(
    "candidate",
    [
        lambda terms: fcv.estimator(f"y ~ {terms}", Ridge()),
        lambda terms: fcv.lasso(f"y ~ {terms}"),
    ],
)
def test_update_of_a_comparisons_fit(candidate):
    fit = fcv.compare({"a": candidate("x + w")}, DATA).fit("a")
    fresh = fcv.compare({"a": candidate("x + w + g")}, DATA).fit("a")
    assert_close(fit.update(". ~ . + g").fitted(), fresh.fitted())


def test_update_of_a_stack_to_other_data():
    candidates = {"a": fcv.stack(["y ~ x", "y ~ w + g"])}
    fewer = DATA[DATA["firm"] > 9]
    fit = fcv.compare(candidates, DATA).fit("a")
    assert_close(fit.update(data=fewer).fitted(), fcv.compare(candidates, fewer).fit("a").fitted())


def test_update_refuses_an_argument_that_the_model_lacks():
    with pytest.raises(FormulaCVError, match="Did you mean 'weights'"):
        lm("y ~ x", DATA).update(weight="weight")


def test_a_new_covariance_in_update_replaces_the_robust_one():
    fit = feols("y ~ x | firm", DATA).robust("HC1")
    assert_close(fit.update(cluster="year").se(), feols("y ~ x | firm", DATA, cluster="year").se())


@pytest.mark.parametrize(
    "fit",
    [
        lambda: lm("y ~ x + g", DATA),
        lambda: feols("y ~ x | firm", DATA),
        lambda: fcv.ivreg("y ~ dose + x | z + x", DATA),
        lambda: fcv.rq("y ~ x", DATA),
        lambda: fcv.rlasso("y ~ x + w + g", DATA),
        lambda: fcv.cv_glmnet("y ~ x + w + g", DATA),
    ],
)
def test_augment_adds_predictions_and_residuals_to_new_rows(fit):
    fit = fit()
    augmented = fit.augment(newdata=NEW)
    pd.testing.assert_frame_equal(augmented[NEW.columns], NEW)
    assert_close(augmented[".fitted"], fit.predict(NEW))
    assert_close(augmented[".resid"], NEW["y"] - fit.predict(NEW))
    assert ".resid" not in fit.augment(newdata=NEW.drop(columns="y"))


def test_augment_of_several_quantiles_stacks_them():
    fits = fcv.rq("y ~ x", DATA, tau=[0.25, 0.75])
    augmented = fits.augment(NEW)
    assert_close(augmented.loc[augmented[".tau"] == 0.75, ".fitted"], fits[1].predict(NEW))


def test_the_common_plot_shows_residuals_and_responses_against_fitted_values():
    fit = fcv.tobit("censored ~ x", DATA)
    left, right = fit.plot(Figure().subplots(1, 2))
    assert_close(left.lines[0].get_xydata(), np.column_stack([fit.fitted(), fit.residuals()]))
    assert_close(right.lines[0].get_ydata(), DATA["censored"], atol=1e-12)


def test_several_quantiles_plot_each_coefficient_against_tau():
    fits = fcv.rq("y ~ x", DATA, tau=[0.25, 0.5, 0.75])
    axes = fits.plot(Figure().subplots(1, 2))
    assert_close(axes[1].lines[0].get_ydata(), fits.coef().loc["x"])


@pytest.mark.parametrize("weights", [None, "weight"])
@pytest.mark.parametrize("effects", [["firm"], ["firm", "year"]])
def test_se_fit_with_fixed_effects_is_that_of_the_dummies(effects, weights):
    absorbed = feols(f"y ~ x + w | {' + '.join(effects)}", DATA, weights=weights, vcov="iid")
    dummies = lm(f"y ~ x + w + {' + '.join(f'factor({name})' for name in effects)}", DATA, weights=weights)
    options = {"se_fit": True, "interval": "confidence"}
    assert_close(absorbed.predict(NEW, **options), dummies.predict(NEW, **options), 1e-6)


def test_se_fit_of_fepois_is_that_of_the_dummies():
    absorbed = fepois("count ~ x | year", DATA, vcov="iid")
    dummies = glm("count ~ x + factor(year)", DATA, family="poisson")
    ours = absorbed.predict(NEW, type="response", se_fit=True)["se_fit"]
    theirs = dummies.predict(NEW, type="response", se_fit=True)["se_fit"]
    # fixest's covariance has a factor for small samples, and glm's has none.
    assert_close(ours, theirs * absorbed.se()["x"] / dummies.se()["x"], 1e-5)


def test_se_fit_is_refused_where_clusters_leave_the_effects_no_variance():
    with pytest.raises(FormulaCVError, match="effects"):
        feols("y ~ x | firm", DATA, cluster="firm").predict(NEW, se_fit=True)


@pytest.mark.parametrize(
    ("fit", "type"),
    [
        (lambda rows: fcv.hurdle("count ~ x | w", rows), "response"),
        (lambda rows: fcv.zeroinfl("count ~ x | w", rows), "response"),
        (lambda rows: fcv.tobit("censored ~ x", rows), "response"),
        (lambda rows: fcv.polr("grade ~ x", rows), "probs"),
        (lambda rows: fcv.multinom("grade ~ x", rows), "probs"),
    ],
)
def test_se_fit_is_near_the_spread_of_predictions_over_resamples(fit, type):
    draws = [fit(DATA.sample(frac=1, replace=True, random_state=seed)) for seed in range(150)]
    spread = np.std([draw.predict(NEW, type=type) for draw in draws], axis=0)
    found = fit(DATA).robust("HC0").predict(NEW, type=type, se_fit=True, interval="confidence")
    assert_close(found["se_fit"], spread, 0.25)
    if type == "probs":
        assert found["lwr"].min(axis=None) > 0 and found["upr"].max(axis=None) < 1
