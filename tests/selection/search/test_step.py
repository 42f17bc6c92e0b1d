import json
import pickle

import numpy as np
import pandas as pd
import pytest

from conftest import RECORDED, inner
from formulacv import FormulaCVError, FormulaCVWarning, RRandom, glm, lm, load_data, step
from formulacv.selection.search.moves import GlmMoves

CASES = json.loads((RECORDED / "search.json").read_text())["step"]
AUTO = load_data("auto")


def draw(seed, n=90):
    """The numbers that tests/recorded/search.R draws."""
    rng = RRandom(seed)
    d = pd.DataFrame({"a": rng.rnorm(n), "b": rng.rnorm(n), "c": rng.rnorm(n), "x": rng.runif(n)})
    d["f"], d["g"] = rng.sample(list("pqr"), n, True), rng.sample(list("uv"), n, True)
    d["ab"], d["w"] = d.a + d.b, rng.sample(4, n, True)
    eta = 0.4 * d.a - 0.3 * d.b + 0.3 * d.a * d.c + 0.5 * (d.f == "q") + 0.4 * d.b * (d.g == "v") + d.x**2
    d["y"] = eta + rng.rnorm(n)
    d["event"] = 1.0 * (rng.runif(n) < 1 / (1 + np.exp(0.5 - eta)))
    return d.assign(count=np.floor(np.exp(0.8 + 0.5 * d.y)), size=np.exp(0.4 * d.y))


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['seed']}-{case['family']}")
def test_takes_the_steps_that_r_takes(case):
    data, family, weights = draw(case["seed"]), case["family"], case.get("weights")
    if family == "lm":
        fit = lm(case["formula"], data, weights=weights)
    else:
        fit = glm(case["formula"], data, weights=weights, family=family)
    found = step(
        fit, **{name: case[name] for name in case.keys() & {"scope", "direction", "k", "steps", "scale"}}
    )
    # R leaves out of its record a last step that turned out no better, though it keeps that model.
    taken = found.anova[: len(case["step"])]
    assert taken["step"].tolist() == case["step"]
    assert taken["resid_df"].tolist() == case["resid_df"]
    np.testing.assert_allclose(taken["aic"], case["aic"], rtol=1e-7)
    assert list(found.coef().index) == case["names"]
    assert found.deviance == pytest.approx(case["deviance"], rel=1e-8)


def plain_search(start, terms, data):
    """Both directions among main effects, refitting every model."""

    def aic(chosen):
        return lm(f"y ~ {' + '.join(['1', *chosen])}", data).glance()["aic"]

    chosen = set(start)
    while aic(best := min((chosen ^ {term} for term in terms), key=aic)) < aic(chosen) - 1e-6:
        chosen = best
    return chosen


@pytest.mark.parametrize(("family", "y"), [("binomial", "event"), ("poisson", "count")])
def test_no_bound_exceeds_the_deviance_of_its_refit(family, y):
    terms, data = ["a", "b", "f", "poly(x, 2)", "c", "g"], draw(5, n=300)

    def fitted(blocks):
        chosen = " + ".join(terms[at - 1] for at in sorted(blocks) if at)
        return glm(f"{y} ~ {chosen} + offset(x)", data, family=family, weights="w")

    full, base = fitted(range(7)), {0, 1, 2, 3}
    moves = GlmMoves(inner(full).problem, inner(full).family, penalty=2)
    here = moves.around(inner(full).linear.design, sorted(base), [])[0]
    for changes in ([1, 2, 3], [4, 5, 6]):
        bounds = moves._bounds(inner(full).linear.design, sorted(base), changes, here)
        assert any(np.isfinite(bound.deviance) for bound in bounds)
        for at, bound in zip(changes, bounds):
            assert bound.deviance <= fitted(base ^ {at}).deviance + 1e-7


def test_powers_of_years_are_judged_as_lm_fits_them():
    rng = RRandom(4)
    year = rng.runif(200, 1980, 2020)
    data = pd.DataFrame({"year": year, "z": rng.rnorm(200), "far": 1e9 + rng.rnorm(200)})
    data["y"] = np.cos((year - 2000) / 3) + (data["far"] - 1e9) + rng.rnorm(200, sd=0.3)
    terms = ["poly(year, 8, raw = TRUE)", "z", "far"]
    for start in ([], terms):
        found = step(lm(f"y ~ {' + '.join(['1', *start])}", data), f"~ {' + '.join(terms)}")
        assert set(inner(found).terms.labels) == plain_search(start, terms, data) >= {terms[0], "far"}


def test_a_scope_wider_than_the_rows_never_saturates():
    rng = RRandom(1)
    data = pd.DataFrame(rng.rnorm(12 * 451).reshape(12, -1)).add_prefix("x").rename(columns={"x0": "y"})
    found = step(lm("y ~ 1", data), "~ " + " + ".join(data.columns[1:]), direction="forward")
    assert found.df_residual >= 1
    assert found.anova["step"][1] == f"+ {data.corr()['y'][1:].abs().idxmax()}"
    with pytest.raises(FormulaCVError, match="as many coefficients as rows"):
        step(lm("y ~ .", data))


def test_exact_fits_keep_only_what_they_need():
    data = draw(1).assign(exact=lambda d: 2 * d.a - d.c, flat=3.0)
    assert step(lm("exact ~ a + b + c + x + f", data)).formula == "exact ~ a + c"
    assert step(lm("flat ~ a + b", data)).formula == "flat ~ 1"


def test_the_sample_stays_fixed():
    data = AUTO.assign(gappy=AUTO["acceleration"].mask(AUTO.index < 30))
    found = step(lm("mpg ~ weight + year + gappy", data), k=20)
    assert (found.formula, found.nobs) == ("mpg ~ weight + year", 362)
    with pytest.raises(FormulaCVError, match="gappy in 30"):
        step(lm("mpg ~ weight", data), "~ . + gappy")


def test_the_scope_sees_the_callers_variables_and_the_fits_subset():
    extra = AUTO["year"].to_numpy()  # noqa: F841
    found = step(lm("mpg ~ weight", AUTO, subset="origin == 1"), "~ . + extra")
    np.testing.assert_allclose(found.coef(), lm("mpg ~ weight + year", AUTO, subset="origin == 1").coef())


def test_the_result_is_a_fit_with_a_path(capsys):
    found = step(lm("mpg ~ poly(weight, 2) + year + cylinders", AUTO), trace=True)
    assert "- cylinders" in capsys.readouterr().out
    copy = pickle.loads(pickle.dumps(found))
    pd.testing.assert_frame_equal(copy.robust().anova, found.anova)
    pd.testing.assert_series_equal(copy.predict(AUTO[:3]), lm(found.formula, AUTO).predict(AUTO[:3]))
    assert "Coefficients" in str(found.summary()) and r"\toprule" in found.path.to_latex()
    assert found.path.plot().get_xlabel() == "AIC"
    assert step(found).anova["step"].tolist() == [""]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scope": "~ year"}, "'weight', which the upper scope lacks"),
        ({"scope": {"lower": "~ year"}}, "'year', which the starting model lacks"),
        ({"scope": {"uper": "~ year"}}, "Did you mean 'upper'"),
        ({"scope": ["year"]}, "scope must be a formula"),
        ({"scope": "~ . + yeer"}, "Did you mean 'year'"),
        ({"direction": "up"}, "direction must be"),
        ({"k": -1}, "k must be"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(FormulaCVError, match=message):
        step(lm("mpg ~ weight", AUTO), **options)


def test_searches_that_cannot_work_say_so():
    with pytest.raises(FormulaCVError, match="no AIC"):
        step(glm("mpg ~ weight", AUTO, family="quasipoisson"))
    with pytest.raises(FormulaCVError, match="needs a fit"):
        step("mpg ~ weight")
    with pytest.warns(FormulaCVWarning, match="nothing to add"):
        step(lm("mpg ~ 1", AUTO), "mpg ~ .", direction="forward")


def test_a_full_fit_or_its_formula_is_a_scope():
    data = load_data("auto").drop(columns="name")
    null, full = lm("mpg ~ 1", data), lm("mpg ~ .", data)
    expected = step(null, "~ " + " + ".join(data.columns[1:])).formula
    assert step(null, full).formula == step(null, full.formula).formula == expected != "mpg ~ 1"
