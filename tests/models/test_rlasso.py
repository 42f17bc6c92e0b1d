"""The plug-in lasso, and the effects that follow from it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from conftest import assert_close, read_recorded
from formulacv import (
    FormulaCVError,
    compare,
    linear_hypothesis,
    lm,
    load_data,
    model_matrix,
    regression_table,
    rlasso,
    rlasso_effects,
    vif,
)
from formulacv.r import coeftest, vcovHC

R = read_recorded("causal")
HITTERS, AUTO = load_data("hitters").dropna(), load_data("auto")
THREE = "log(Salary) ~ Hits + Years + Division"


def numbers(fit):
    return fit.tidy()[["estimate", "std_error"]]


def sparse(n, p, seed=1):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.standard_normal((n, p))).add_prefix("x")
    d = x["x0"] + x["x1"] + rng.standard_normal(n)
    return x.assign(d=d, y=d / 2 + x["x0"] - x["x2"] + rng.standard_normal(n))


@pytest.mark.parametrize(("name", "post"), [("post", True), ("plain", False)])
def test_the_fit_follows_hdms_rules(name, post):
    fit = rlasso("log(Salary) ~ .", HITTERS, post=post)
    assert_close(fit.coef(), R[name]["coef"], 1e-6)
    assert_close([fit.lambda0, *fit.loadings], [R[name]["lambda0"], *R[name]["loadings"]], 1e-6)
    assert_close(fit.predict(HITTERS), model_matrix("Salary ~ .", HITTERS) @ fit.coef())


def test_more_columns_than_rows():
    assert_close(rlasso("log(Salary) ~ .^3", HITTERS).coef(), R["wide"], 1e-6)


@pytest.mark.parametrize("intercept", ["1", "0"])
def test_the_post_lasso_is_least_squares_on_its_columns(intercept):
    options = {"weights": "Years %% 4", "subset": "AtBat > 150"}
    fit = rlasso(
        f"Salary ~ {intercept} + . - League - Division - NewLeague + offset(Hits)", HITTERS, **options
    )
    plain = lm(f"Salary ~ {intercept} + {' + '.join(fit.selected)} + offset(Hits)", HITTERS, **options)
    assert_close(fit.coef()[plain.coef().index], plain.coef())
    assert_close(fit.glance()[["aic", "nobs"]], plain.glance()[["aic", "nobs"]])


def test_units_and_shifts_change_nothing():
    data = sparse(100, 30)
    fit, moved = rlasso("y ~ .", data), rlasso("y ~ .", data.assign(y=data.y / 1e9, x0=data.x0 * 1e9 + 1e14))
    assert fit.selected == moved.selected
    assert_close(moved.fitted() * 1e9, fit.fitted(), 1e-6)


def test_odd_columns_and_responses():
    data = sparse(80, 8).assign(same=0.3, copy=lambda d: d.x2)
    assert {"same", "copy"}.isdisjoint(rlasso("y ~ .", data).selected)
    assert rlasso("I(2 * x1 - x3) ~ . + x1 + x3", data).selected == ["x1", "x3"]
    assert rlasso("same ~ .", data).selected == rlasso("x7 ~ x6", data).selected == []
    assert_close(rlasso("y ~ 1", data).coef(), data.y.mean())


def test_a_candidate_selects_again_in_each_fold():
    ids = np.arange(len(HITTERS)) % 3
    cv = compare([rlasso("Salary ~ ."), rlasso("Salary ~ .", HITTERS)], HITTERS, folds=ids)
    fits = [rlasso("Salary ~ .", HITTERS[ids != k]) for k in range(3)]
    predicted = pd.concat(fit.predict(HITTERS[ids == k]) for k, fit in enumerate(fits))
    assert_close(cv.table["cv_mse"], [((HITTERS["Salary"] - predicted) ** 2).mean()] * 2)


@pytest.mark.parametrize(("name", "method"), [("double", "double selection"), ("partial", "partialling out")])
def test_several_effects(name, method):
    fit = rlasso_effects(THREE, HITTERS, controls=".", method=method)
    assert_close(numbers(fit), R[name], 1e-7)
    assert_close(fit.tidy()["p_value"], 2 * stats.norm.sf(abs(fit.coef() / fit.se())))
    assert_close(
        numbers(rlasso_effects("log(Salary) ~ Years", HITTERS, controls="."))[:1], R["double"][1:2], 1e-7
    )


def test_clusters_enter_the_penalty_and_the_errors():
    controls, make = (
        "(cylinders + displacement + horsepower + acceleration + origin)^2",
        AUTO["name"].str.split(" ").str[0],
    )
    fit = rlasso_effects("mpg ~ weight", AUTO, controls=controls, cluster="make")
    assert_close(numbers(fit), [R["clustered"]], 1e-7)
    assert_close(fit.tidy()["p_value"], 2 * stats.t.sf(abs(fit.coef() / fit.se()), make.nunique() - 1))


def test_weights():
    data = sparse(200, 20).assign(w=np.arange(200) % 4)
    fit = rlasso_effects("y ~ d", data, controls=".", weights="w")
    plain = lm(f"y ~ d + {' + '.join(fit.selected['d'])}", data, weights="w").robust("HC0")
    factor = np.sqrt(150 / (150 - len(fit.selected["d"]) - 1))
    assert_close(numbers(fit), [[plain.coef()["d"], plain.se()["d"] * factor]])
    fewer = rlasso_effects("y ~ d", data, controls=". - w", weights="7 * w", subset="w > 0")
    assert_close(numbers(fewer), numbers(fit))


def test_joint_intervals_have_the_normal_probability():
    fit = rlasso_effects(THREE, HITTERS, controls=".")
    reach = fit.confint(joint=True, level=0.9)["conf_high"] - fit.coef()
    normal = stats.multivariate_normal(cov=fit.vcov() / np.outer(reach, reach), seed=1)
    assert_close(normal.cdf(np.ones(3), lower_limit=-np.ones(3)), 0.9, 3e-3)
    assert fit.confint(joint=True).equals(fit.confint(joint=True))


def test_the_toolbox_takes_the_result():
    fit = pickle.loads(pickle.dumps(rlasso_effects(THREE, HITTERS, controls=".")))
    gap, v = fit.coef()["Hits"] - fit.coef()["Years"], fit.vcov().to_numpy()
    assert_close(
        linear_hypothesis(fit, "Hits = Years")["statistic"], gap**2 / (v[0, 0] + v[1, 1] - 2 * v[0, 1])
    )
    assert_close(coeftest(fit), fit.tidy())
    assert_close(vcovHC(fit, type="HC0"), fit.vcov())
    assert f"({fit.se()['Years']:.3f})" in str(regression_table([fit, rlasso("log(Salary) ~ .", HITTERS)]))
    assert_close(
        numbers(fit.update(subset="Years > 2")),
        numbers(rlasso_effects(THREE, HITTERS[HITTERS.Years > 2], controls=".")),
    )
    assert "double selection" in str(fit)
    with pytest.raises(FormulaCVError, match="no VIFs"):
        vif(fit)


def test_an_exact_effect_has_no_error():
    assert_close(
        numbers(rlasso_effects("twice ~ d", sparse(50, 4).eval("twice = 2 * d"), controls="1")),
        [[2, 0]],
        atol=1e-12,
    )


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ d", {"controls": "x1 + d"}, "treatment d is also among the controls"),
        ("y ~ d", {"controls": "x1 + exp(y)"}, "outcome y is also among"),
        ("y ~ I(x1 - 2 * x3)", {"controls": "x1 + x2 + x3"}, "perfectly"),
        ("y ~ d + I(2 * d)", {}, "and treatments predict"),
        ("y ~ I(0 * d)", {}, "is 0 in every row"),
        ("y ~ 1", {}, "names no treatment"),
        ("y ~ d - 1", {}, "intercept"),
        ("y ~ d + offset(x1)", {}, "offset"),
        ("y ~ d", {"controls": "y ~ x1"}, "only the right side"),
        ("y ~ d", {"controls": np.ones((3, 3))}, "list of columns"),
        ("y ~ d", {"method": "double"}, "double selection"),
        ("y ~ d", {"cluster": "I(0 * d)"}, "only one group"),
        ("y ~ d", {"c": 0}, "above 0"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(FormulaCVError, match=message):
        rlasso_effects(formula, sparse(60, 6), **{"controls": ".", **options})
