"""Tests that rest on few clusters, few periods or a short panel give a valid p-value or none."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import formulacv as fcv
from conftest import assert_close
from formulacv import r


def panel(units, periods, seed=1):
    stream = np.random.default_rng(seed)
    firm, year = np.divmod(np.arange(units * periods), periods)
    data = pd.DataFrame(stream.normal(size=(len(firm), 5)), columns=["y", "x", "w", "z", "v"])
    treated = 1.0 * ((firm == 0) & (year >= periods / 2))
    return data.assign(firm=firm, year=year, treated=treated, count=stream.poisson(2, len(firm)))


DATA = panel(30, 8)
# Only one firm is treated.
FIT = fcv.lm("y ~ x + treated", DATA).robust(cluster="firm")
P_VALUES = {
    "linear_hypothesis": lambda term: fcv.linear_hypothesis(FIT, term)["p_value"],
    "waldtest": lambda term: fcv.waldtest(FIT, term)["p_value"],
    "Anova": lambda term: r.Anova(FIT).loc[term, "p_value"],
    "avg_slopes": lambda term: fcv.avg_slopes(FIT, term)["p_value"].item(),
    "avg_comparisons": lambda term: fcv.avg_comparisons(FIT, term)["p_value"].item(),
    "coeftest": lambda term: r.coeftest(FIT, df=100)["p_value"][term],
}


@pytest.mark.parametrize("verb", P_VALUES)
def test_a_coefficient_that_one_cluster_informs_has_no_p_value(verb):
    assert np.isnan(P_VALUES[verb]("treated"))
    assert 0 < P_VALUES[verb]("x") < 1


@pytest.mark.filterwarnings("ignore::formulacv.errors.FormulaCVWarning")
def test_nor_has_an_effect_from_dml():
    data = DATA.assign(dose=DATA["v"] * np.where(DATA["firm"] == 0, 1, 0.01))
    fit = fcv.dml("y ~ x + dose", data, controls="w + z", learner=fcv.lm, cluster="firm")
    assert fit.tidy()["p_value"].isna().tolist() == [False, True]
    assert fit.confint(joint=True)["conf_low"].isna().tolist() == [False, True]


def test_driscoll_kraay_gives_a_z_model_one_df_less_than_its_periods():
    fit = fcv.glm("count ~ x + w", panel(60, 6), family="poisson").robust("DK", order_by="year")
    row = fit.tidy().loc["x"]
    expected = 2 * stats.t.sf(abs(row["statistic"]), 5)
    assert_close(row["p_value"], expected)
    assert_close(
        fit.confint().loc["x", "conf_high"], row["estimate"] + stats.t.isf(0.025, 5) * row["std_error"]
    )
    for test in fcv.linear_hypothesis(fit, "x"), fcv.waldtest(fit, "x"), r.linearHypothesis(fit, "x"):
        assert_close(test["p_value"], expected)
    assert_close(r.Anova(fit).loc["x", "p_value"], expected)
    assert_close(r.coeftest(fit)["p_value"]["x"], expected)
    margin = fcv.avg_slopes(fit, "x").iloc[0]
    assert_close(margin["p_value"], 2 * stats.t.sf(abs(margin["statistic"]), 5))
    assert "Pr(>|t|)" in str(fit.summary())


def test_driscoll_kraay_gives_no_p_value_below_six_periods():
    fit = fcv.feols("y ~ x | firm", panel(60, 5), index=["firm", "year"], vcov="DK")
    assert fit.se()["x"] > 0
    assert fit.tidy()["p_value"].isna().all()
    assert fit.confint().isna().all(axis=None)
    assert np.isnan(fcv.linear_hypothesis(fit, "x")["p_value"])
    assert fcv.avg_slopes(fit)["p_value"].isna().all()
    assert "at least 6 periods" in str(fit.summary())


def test_sargan_s_p_value_allows_for_the_effects_of_two_periods():
    data = panel(200, 2).eval("x = x + z + v")
    fit = fcv.feols("y ~ w | firm | x ~ z + v", data)
    sargan = fit.diagnostics().loc["Sargan"]
    assert_close(sargan["p_value"], stats.chi2.sf(sargan["statistic"] * fit.df_residual / fit.nobs, 1))


@pytest.mark.parametrize("margin", [fcv.avg_predictions, fcv.avg_slopes, fcv.avg_comparisons])
def test_a_frame_in_second_place_is_newdata(margin):
    fit = fcv.glm("count ~ x * w", DATA, family="poisson")
    rows = DATA[["x", "w"]].head(5)
    pd.testing.assert_frame_equal(margin(fit, rows), margin(fit, newdata=rows))
    with pytest.raises(fcv.FormulaCVError, match="leave out newdata="):
        margin(fit, rows, newdata=rows)
