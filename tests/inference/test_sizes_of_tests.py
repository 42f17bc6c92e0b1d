"""A test that would reject true nulls too often gives a valid p-value or none, and says why."""

import pickle
from importlib import import_module

import numpy as np
import pandas as pd
import pytest

from conftest import PROJECT, assert_close, inner
from formulacv import r


def panel(units, periods, seed=1):
    rng = np.random.default_rng(seed)
    n = units * periods
    data = pd.DataFrame({"firm": np.arange(n) // periods, "year": np.arange(n) % periods})
    data = data.assign(**{name: rng.normal(size=n) for name in "xzy"})
    return data.assign(count=rng.poisson(3, n), size=rng.normal(size=units)[data["firm"]])


def absorbed(data, regressors="x"):
    return r.feols(f"y ~ {regressors} | firm", data)


def dummies(data, regressors="x"):
    return r.lm(f"y ~ {regressors} + factor(firm)", data)


SHORT = panel(100, 2)
LONG = panel(10, 120)
# Each is invalid on a short panel and valid on a long one. Beside it is what its note should recommend.
NEED_PERIODS = [
    (lambda data: r.bgtest(absorbed(data)), "pwartest"),
    (lambda data: r.bgtest(dummies(data), type="F"), "pwartest"),
    (lambda data: r.bgtest(absorbed(data), 3, "z"), "pwartest"),
    (lambda data: r.pbgtest(r.plm("y ~ x", data), 1), "pwartest"),
    (lambda data: r.pbgtest(r.plm("y ~ x + firm", data, model="pooling"), 1), "pwartest"),
    (lambda data: r.bptest(absorbed(data)), "clustered"),
    (lambda data: r.bptest(dummies(data), studentize=False), "clustered"),
    (lambda data: r.bptest(absorbed(data), "~ size + I(size^2)"), "clustered"),
    (lambda data: r.pcdtest(r.plm("y ~ x", data), "lm"), "test='cd'"),
    (lambda data: r.pcdtest(r.plm("y ~ x", data, model="pooling"), "sclm"), "test='cd'"),
    (lambda data: r.coxtest(absorbed(data), absorbed(data, "z")), "encomptest"),
    (
        lambda data: r.dispersiontest(
            r.glm("count ~ factor(firm)", data.eval("count = count + 1"), family="poisson"), None, "two.sided"
        ),
        "robust",
    ),
]


@pytest.mark.parametrize(("test", "remedy"), NEED_PERIODS)
def test_a_short_panel_keeps_the_statistic_and_loses_the_p_value(test, remedy):
    short = test(SHORT)
    assert np.isfinite(short["statistic"]).all() and np.isnan(short["p_value"]).all()
    for shown in (short, short.round(2), r.summary(short), pickle.loads(pickle.dumps(short))):
        assert "No p-value" in str(shown) and remedy in " ".join(str(shown).split())
    long = test(LONG)
    assert np.isfinite(long["p_value"]).all() and "No p-value" not in str(long)


@pytest.mark.parametrize("data", [panel(50, 6), LONG])
def test_cd_has_no_p_value_with_time_effects_however_they_are_written(data):
    fits = [r.plm("y ~ x", data, effect=effect) for effect in ("time", "twoways")]
    fits += [r.plm("y ~ x + year", data, model=model) for model in ("within", "pooling", "random", "fd")]
    for fit in fits:
        assert np.isnan(r.pcdtest(fit)["p_value"])
    assert np.isfinite(r.pcdtest(r.plm("y ~ x", data))["p_value"])


def test_a_rival_with_its_own_effects_overfits_the_j_test():
    data = panel(40, 5)
    found = r.jtest(r.lm("y ~ x", data), absorbed(data, "z"))
    assert found["statistic"].iloc[0] > 4 and np.isnan(found["p_value"].iloc[0])


def test_the_likelihood_ratio_of_a_short_panel_has_the_p_value_of_f():
    small = absorbed(SHORT)
    for fits in [(small, absorbed(SHORT, "x + z")), (r.lm("y ~ x", SHORT), dummies(SHORT))]:
        assert_close(r.lrtest(*fits)["p_value"], r.anova(*fits)["Pr(>F)"].iloc[1], 1e-7)


def test_the_likelihood_ratio_counts_a_levels_trials_and_counts_and_not_only_its_rows():
    cells = panel(40, 2).eval("many = 200 + count")
    for response, family in [("cbind(many, 300 + year)", "binomial"), ("many", "poisson")]:
        assert np.isfinite(r.lrtest(r.glm(f"{response} ~ factor(firm)", cells, family=family))["p_value"])
    assert np.isnan(r.lrtest(r.tobit("y ~ x + factor(firm)", cells, left=-2), "x")["p_value"])


def test_a_quantile_regression_is_tested_by_wald_and_not_by_its_likelihood():
    fit = r.rq("y ~ x + z", SHORT)
    assert np.isnan(r.lrtest(fit, "z")["p_value"])
    assert_close(r.Anova(fit).loc["z", "p_value"], r.waldtest(fit, "z", test="Chisq")["p_value"])


def test_split_tests_count_only_the_levels_that_each_part_has():
    from scipy.stats import f

    data = panel(30, 6)
    early, late = absorbed(data[:60]), absorbed(data[60:])
    expected = f.sf(inner(late).dispersion / inner(early).dispersion, late.df_residual, early.df_residual)
    for fit in (absorbed(data), dummies(data)):
        assert_close(r.gqtest(fit, 60)["p_value"], expected, 1e-7)
    whole, middle = absorbed(data), absorbed(data[45:135])
    df = whole.df_residual - middle.df_residual
    expected = f.sf(
        (whole.deviance - middle.deviance) / df / inner(middle).dispersion, df, middle.df_residual
    )
    assert_close(r.raintest(whole)["p_value"], expected, 1e-7)


def test_tests_of_breaks_need_rows_of_each_level_on_both_sides():
    data = panel(60, 5)
    assert np.isnan(r.sctest(absorbed(data), "supF")["p_value"])
    assert np.isnan(r.sctest(r.Fstats(absorbed(data), order_by="year"))["p_value"])
    assert np.isnan(r.sctest(absorbed(data), "Chow", order_by="year", vcov="HC1")["p_value"])
    assert np.isfinite(r.sctest(absorbed(data), "Chow", order_by="year")["p_value"])
    assert np.isfinite(r.sctest(absorbed(LONG), "supF", order_by="year")["p_value"])


def test_the_ols_cusum_needs_a_constant_among_the_columns():
    assert np.isnan(r.sctest(r.lm("y ~ 0 + x", LONG), "OLS-CUSUM")["p_value"])
    assert np.isfinite(r.sctest(r.lm("y ~ 0 + factor(year %% 2)", LONG), "OLS-CUSUM")["p_value"])


@pytest.mark.parametrize(
    "test",
    [
        lambda seed: r.pwartest(r.plm("y ~ x", panel(150, 6, seed).query("firm < 50 or year < 3"))),
        lambda seed: r.pwartest(r.plm("y ~ x", panel(3, 40, seed))),
        lambda seed: r.phtest("I(y + size) ~ x + z + count", panel(6, 20, seed), method="aux"),
        lambda seed: r.bptest(absorbed(panel(60, 3, seed)), "~ x + z"),
        lambda seed: r.dwtest(absorbed(panel(50, 3, seed)), alternative="two.sided"),
    ],
)
def test_the_recommended_tests_hold_their_size(test):
    p_values = np.array([test(seed)["p_value"] for seed in range(120)])
    assert np.isfinite(p_values).all() and 0 < np.mean(p_values < 0.05) < 0.11


def test_the_benchmark_counts_rejections_and_withheld_p_values(monkeypatch):
    monkeypatch.syspath_prepend(PROJECT / "benchmarks")
    size = import_module("size")
    monkeypatch.setattr(size, "ROUNDS", (3,))
    cells = size.measure("^feols$", "^(bgtest|pwartest)$")
    assert cells["test"].unique().tolist() == ["bgtest"]
    assert cells["withheld"].tolist() == [3, 3, 0, 0]
    assert size.by_test(cells).splitlines()[-1].endswith("| feols |")
