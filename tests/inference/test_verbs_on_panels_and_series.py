"""The panel, instrument and time-series fits in the functions that were first written for `lm`."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest

from conftest import assert_close, inner, no_shortcuts, read_recorded
from formulacv import FormulaCVError, boot, dynlm, feols, fepois, glm, ivreg, lm, load_data, plm, r
from formulacv.solvers.group_sums import sums_by

R = read_recorded("ports")
INDEX, FORMULA = ["firm", "year"], "invest ~ value + capital"
DATA = load_data("grunfeld").assign(z=lambda d: d["value"] ** 0.5 + np.arange(1, 221) % 7)
FITS = {
    "within": plm(FORMULA, DATA, index=INDEX),
    "random": plm(FORMULA, DATA, index=INDEX, model="random"),
    "staged": plm(f"{FORMULA} | z + capital", DATA, index=INDEX),
    "ivreg": ivreg(f"{FORMULA} | z + capital", DATA),
    "feols": feols(f"{FORMULA} | firm", DATA),
}
TEST = ["statistic", "p_value"]


@pytest.mark.parametrize("name", FITS)
def test_general_functions_have_the_defaults_of_r(name):
    fit, theirs = FITS[name], R["general"][name]
    assert_close(r.linearHypothesis(fit, ["value = 0.1", "capital = 0.3"])[TEST], theirs["hypothesis"], 1e-7)
    assert_close(r.coeftest(fit)["p_value"], theirs["p"], 1e-6)
    assert_close(r.confint(fit), theirs["confint"], 1e-7)
    assert_close(np.square(r.model_matrix(fit)).sum(), theirs["squares"], 1e-7)


def test_clusters_keep_their_df():
    fit = FITS["within"].robust()
    assert_close(r.linearHypothesis(fit, "capital")["p_value"], fit.tidy().loc["capital", "p_value"])
    assert_close(r.confint(fit), fit.confint())


def test_covariances_and_tests_as_fixest_and_plm_spell_them():
    fit = FITS["feols"]
    assert_close([r.vcovCL(fit, "~ year"), r.vcovCL(fit, "~ year + firm")], R["vcovCL"], 1e-7)
    errors = [r.se(fit, "hetero"), r.se(fit, "~ year"), r.se(fit, cluster="~ year")]
    assert_close([*errors, r.se(r.summary(fit, se="cluster"))], R["se"], 1e-7)
    assert_close(r.vcov(r.summary(fit.robust(), vcov="iid")), fit.vcov())
    assert_close(r.confint(fit, cluster="year"), fit.robust(cluster="year").confint())
    tests = [one(FORMULA, data=DATA, index=INDEX)[TEST] for one in (r.phtest, r.pFtest, r.plmtest)]
    assert_close(tests, R["tests"], 1e-6)


def test_anova():
    small = ivreg("invest ~ value | z", DATA)
    assert_close(r.anova(small, FITS["ivreg"]).iloc[1], R["anova"], 1e-7)
    assert_close(r.waldtest(small, FITS["ivreg"])[TEST], R["waldtest"], 1e-7)
    pooled, dummies = lm(FORMULA, DATA), lm(f"{FORMULA} + firm", DATA)
    for name in ["feols", "within"]:
        assert_close(r.anova(pooled, FITS[name]).iloc[1], r.anova(pooled, dummies).iloc[1], 1e-8)
        assert_close(r.hatvalues(FITS[name]), dummies.hatvalues(), 1e-8)
    counts = DATA.assign(k=DATA["invest"] // 1 + 1)
    absorbed = r.anova(fepois("k ~ 1 | firm", counts), fepois("k ~ z | firm", counts))
    plain = r.anova(glm("k ~ firm + z", counts, family="poisson"))
    assert_close(absorbed["LR stat."].iloc[1], plain.loc["z", "Deviance"], 1e-6)
    for fits in [(FITS["feols"],), (pooled, FITS["random"])]:
        with pytest.raises(FormulaCVError, match=r"use (formulacv.r.Anova|waldtest)"):
            r.anova(*fits)


def test_boot_equals_that_of_the_dummies():
    def replicates(fit, **options):
        return boot(fit, R=8, **options).replicates[["value", "capital"]]

    def by_hand(rows):
        return lm(f"{FORMULA} + firm", rows).coef()[["value", "capital"]]

    expected = boot(DATA, by_hand, R=8, cluster="firm").replicates
    assert_close(replicates(FITS["within"]), expected, 1e-8)
    assert_close(replicates(feols(f"{FORMULA} | firm", DATA, cluster="firm")), expected, 1e-8)
    staged = boot(DATA, lambda rows: FITS["ivreg"].update(data=rows).coef(), R=8)
    assert_close(boot(FITS["ivreg"], R=8).replicates, staged.replicates, 1e-8)


def test_a_resample_without_the_baseline_has_no_contrasts():
    data = DATA.assign(kind=np.where(np.arange(220) == 5, "a", np.where(DATA["year"] % 2, "b", "c")))
    with pytest.warns(match="lost a factor level"):
        absorbed, dummies = (
            boot(fit, R=8, cluster=np.arange(220)).replicates[["kindb", "kindc", "value"]]
            for fit in (feols("invest ~ kind + value | firm", data), lm("invest ~ kind + value + firm", data))
        )
    assert dummies["kindb"].isna().any()
    pd.testing.assert_frame_equal(absorbed, dummies)


def test_a_between_model_refuses_groups_that_split_its_rows():
    fit = plm(FORMULA, DATA, index=INDEX, model="between")
    calls = [
        lambda: fit.robust(cluster="year"),
        lambda: fit.robust("DK"),
        lambda: r.vcovHC(fit, cluster="time"),
    ]
    for call in calls:
        with pytest.raises(FormulaCVError, match="one row for each firm"):
            call()
    by_time = plm(FORMULA, DATA, index=INDEX, model="between", effect="time")
    for one in fit, by_time:
        assert_close(one.robust().se(), one.robust("HC1").se())


def test_dynlm_with_instruments():
    macro = load_data("macro")
    fit = dynlm("unemp ~ infl | L(infl) + lag(unemp, -2)", macro.iloc[::-1], start=(1970, 1))
    shifted = macro.assign(a=macro["infl"].shift(), b=macro["unemp"].shift(2)).loc["1970Q1":]
    plain = ivreg("unemp ~ infl | a + b", shifted)
    assert_close(fit.residuals(), plain.residuals(), 1e-8)
    assert_close(r.NeweyWest(pickle.loads(pickle.dumps(fit.update()))), r.NeweyWest(plain), 1e-8)
    assert "Start = 1970(1)" in repr(fit) and "dynlm(" in str(fit.summary())


def test_an_option_given_by_position_is_explained():
    with pytest.raises(FormulaCVError, match="'formula', 'data' by position"):
        ivreg("invest ~ value", "~ z", data=DATA)


@pytest.mark.parametrize(
    "order", [np.sort, np.copy, lambda ids: np.resize([3, 0, 8, 1, 2, 7, 6, 5, 4], len(ids))]
)
def test_sums_by_group_in_chunks(order):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(150_000, 4)), columns=list("yxow"))
    groups = order(rng.integers(0, 9, len(data)))
    fit = lm("y ~ x + offset(o)", data, weights="exp(w)")
    scores = inner(fit).scores()
    expected = pd.DataFrame(scores).groupby(groups).sum()
    for sums in (
        sums_by(groups, scores),
        inner(fit).score_sums(groups),
        inner(fit).working.cluster_products(groups, np.ones(2))[0],
    ):
        assert_close(sums, expected, 1e-8)


def test_units_cost_no_digits():
    rng = np.random.default_rng(3)
    data = pd.DataFrame(rng.normal(size=(60, 6)), columns=list("yabcde"))
    data = data.assign(g=np.arange(60) % 4, h=np.arange(60) % 5)

    def errors(unit):
        scaled = data.assign(b=data["b"] * unit, d=data["d"] / unit)
        with pytest.warns(match="negative eigenvalues"):
            fit = feols("y ~ a + b + c + d + e | g", scaled, cluster="g + h")
        fixed = np.diag(r.vcovCL(fit, "~ g + h", fix=True)) ** 0.5
        return np.array([fit.se(), fixed, r.estfun(fit).std() ** -1]) * [1, unit, 1, 1 / unit, 1]

    # The repair depends on the units, but tends to a limit as they part.
    with warnings.catch_warnings(action="ignore"):
        assert_close(errors(1e12), errors(1e5), 1e-6)


def test_the_sample_ties_with_itself_in_the_wild_bootstrap():
    for seed in range(6):
        data = DATA.assign(g=np.random.default_rng(seed).integers(0, 3, 220))
        found = r.wild_bootstrap(feols(f"{FORMULA} | firm + year", data.iloc[7:]), "value", cluster="g")
        assert found[["conf_low", "conf_high"]].tolist() == [-np.inf, np.inf]


@pytest.mark.parametrize("method", [r.dml, r.rlasso_effects])
def test_effects_take_one_grouping(method):
    with pytest.raises(FormulaCVError, match="one grouping"):
        method("invest ~ value", DATA, controls="capital + z", cluster=INDEX)


@pytest.mark.parametrize("measure", ["mse", "mae"])
def test_leaving_one_out_of_absorbed_effects(measure):
    # One firm has a single row, and one row has no weight.
    data = DATA[DATA["year"] < 1940].iloc[4:].assign(w=lambda d: np.append(1 + np.arange(50) % 3, 0))
    formulas = ["invest ~ value | firm", "invest ~ value + offset(z) | firm + year"]
    quick = r.cv_lm(formulas, data, folds="loo", weights="w", type_measure=measure)
    with no_shortcuts():
        plain = r.cv_lm(formulas, data, folds="loo", weights="w", type_measure=measure)
        expected = plain.losses()
    assert_close(quick.table, plain.table, 1e-7)
    assert_close(quick.losses(), expected, 1e-7)
    assert str(quick) == str(plain)


@pytest.mark.parametrize("type", ["DK", "NW"])
def test_the_panel_covariances_of_fixest(type):
    for effects, theirs in zip(["firm", "firm + year"], R["serial"][type]):
        fit = feols(f"{FORMULA} | {effects}", DATA.drop(DATA.index[[2, 49]]), index=INDEX, vcov=type)
        assert_close(fit.tidy(), theirs, 1e-6)
    with pytest.raises(FormulaCVError, match="need index="):
        r.se(FITS["feols"], type)


def test_white_errors_of_plm_count_rows_as_groups():
    assert_close(r.vcovHC(FITS["within"], method="white1", type="sss"), R["white"], 1e-8)


def test_a_bare_matrix_is_not_used_for_a_first_stage():
    fit = FITS["ivreg"]
    for matrix in r.sandwich(fit), r.sandwich(fit).to_numpy():
        shown = r.summary(fit, vcov=matrix)
        assert_close(shown.coefficients["Std. Error"], fit.robust("HC0").se(), 1e-8)
        assert_close(shown.diagnostics["statistic"].head(2), R["given"], 1e-8)
        assert "plain covariance" in str(shown)
