"""The tests read their arguments as R does, and treat offsets, weights and likelihoods rightly."""

import pickle

import numpy as np
import pandas as pd
import pytest

from conftest import assert_close, read_recorded
from formulacv import FormulaCVError, FormulaCVWarning, r

R = read_recorded("panel_tests")
DATA = r.load_data("grunfeld").assign(count=lambda data: data["invest"] // 20)
FORMULA = "invest ~ value + capital"
INDEX = ["firm", "year"]
FIT = r.lm(FORMULA, DATA)
POOLED = r.plm(FORMULA, DATA.astype({"firm": str}), index=INDEX, model="pooling")

POSITIONS = {
    "cube": lambda: r.resettest(FIT, 3),
    "skipping": lambda: r.resettest(FIT, [2, 4]),
    "regressor": lambda: r.resettest(FIT, [2, 3], "regressor"),
    "bp": lambda: r.bptest(FIT, "~ value", False, DATA),
    "gq": lambda: r.gqtest(FIT, 0.4, 10, "less", "~ value", DATA),
    "bg": lambda: r.bgtest(FIT, 2, "~ value", "F", DATA),
    "dw": lambda: r.dwtest(FIT, DATA["value"], "two.sided"),
    "rain": lambda: r.raintest(FIT, 0.4, "~ value", 0.4, DATA),
    "harvey": lambda: r.harvtest(FORMULA, "~ value", DATA),
    "plm": lambda: r.plmtest(POOLED, "time", "bp"),
    "cd": lambda: r.pcdtest(POOLED, "lm"),
    "cd_formula": lambda: r.pcdtest(FORMULA, DATA, INDEX, "within", "lm"),
    "pbg": lambda: r.pbgtest(POOLED, 2, "F"),
}


@pytest.mark.parametrize("name", R["positions"])
def test_a_position_means_what_it_does_in_r(name):
    assert_close(POSITIONS[name](), R["positions"][name], 1e-6, 1e-14)


def test_two_terms_of_order_by_are_not_added():
    with pytest.warns(FormulaCVWarning, match="last term"):
        assert_close(r.dwtest(FIT, "~ value + capital"), R["last_term"], 1e-6)
    assert_close(r.dwtest(FIT, "~ I(value + capital)"), r.dwtest(FIT, DATA["value"] + DATA["capital"]))


FITTERS = {
    "lm": lambda formula: r.lm(formula, DATA),
    "weighted": lambda formula: r.lm(formula, DATA, weights="year - 1930"),
    "feols": lambda formula: r.feols(formula, DATA),
    "absorbed": lambda formula: r.feols(f"{formula} | firm", DATA),
    "plm": lambda formula: r.plm(formula, DATA, index=INDEX, model="pooling"),
}


@pytest.mark.parametrize("name", FITTERS)
def test_an_offset_is_taken_off_the_response(name):
    offset, less = (
        [FITTERS[name](pattern.format(regressor)) for regressor in ("value", "log(value)")]
        for pattern in ("invest ~ {} + offset(capital / 3)", "I(invest - capital / 3) ~ {}")
    )
    for test in (r.resettest, r.bptest, r.bgtest, r.dwtest, r.gqtest, r.raintest, r.harvtest):
        assert_close(test(offset[0]), test(less[0]), 1e-6)
    for type in ("Chow", "supF", "Rec-CUSUM", "OLS-CUSUM"):
        assert_close(r.sctest(offset[0], type), r.sctest(less[0], type), 1e-6)
    for test in (r.jtest, r.coxtest, r.encomptest):
        assert_close(test(*offset), test(*less), 1e-6)


def test_ncvtest_has_the_offset_in_the_fitted_values_of_every_model():
    lm, plm = (r.ncvTest(FITTERS[name]("invest ~ value + offset(capital)")) for name in ("lm", "plm"))
    assert_close(plm, lm)


def poisson(formula, **options):
    return r.glm(formula, DATA, family="poisson", **options)


@pytest.mark.filterwarnings("ignore:.*whole", "ignore:.*integer")
@pytest.mark.parametrize("trafo", [None, 2])
def test_a_rate_weighted_by_its_exposure_is_tested_as_its_counts(trafo):
    rates = poisson("I(count / value) ~ capital", weights="value")
    counts = poisson("count ~ capital + offset(log(value))")
    assert_close(r.dispersiontest(rates, trafo), r.dispersiontest(counts, trafo), 1e-6)


def test_equal_weights_do_not_change_the_dispersion():
    doubled = poisson("count ~ value", weights=np.full(len(DATA), 2))
    assert_close(r.dispersiontest(doubled), r.dispersiontest(poisson("count ~ value")), 1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: r.dispersiontest(poisson("count ~ value", weights="year - 1930")),
            "what these weights mean",
        ),
        (
            lambda: r.lrtest(r.tobit("invest ~ value", DATA, right=500), r.tobit(FORMULA, DATA, right=200)),
            "different data",
        ),
        (
            lambda: r.anova(r.tobit("invest ~ value", DATA, left=20), r.tobit(FORMULA, DATA, left=10)),
            "different data",
        ),
        (lambda: r.lrtest(r.lm("invest ~ value", DATA), r.tobit(FORMULA, DATA, right=200)), "different data"),
        (lambda: r.lrtest(r.lm("count ~ 1", DATA), poisson("count ~ value + capital")), "different data"),
        (
            lambda: r.lrtest(r.rq("invest ~ value", DATA, tau=0.7), r.rq(FORMULA, DATA, tau=0.2)),
            "different data",
        ),
        (lambda: r.lrtest(r.lm("invest ~ value", DATA.eval("invest = 2 * invest")), FIT), "different values"),
        (lambda: r.plmtest(POOLED, DATA), "effect must be"),
        (lambda: r.plmtest(POOLED, data=DATA), "only with a formula"),
        (lambda: r.plmtest(FORMULA, DATA, "time"), "too many arguments"),
        (lambda: r.pcdtest(POOLED, model="within"), "only with a formula"),
        (lambda: r.pcdtest(FORMULA, DATA, INDEX, effect="twoways"), "needs a model"),
        (lambda: r.pbgtest(POOLED, effect="time"), "only with a formula"),
        (lambda: r.bptest(FIT, None, DATA), "True or False"),
        (lambda: r.dwtest(FIT, "~ value - capital"), "one term"),
        (lambda: r.coef(FIT, False), "too many arguments"),
    ],
)
def test_what_would_mislead_is_refused(call, message):
    with pytest.raises(FormulaCVError, match=message):
        call()


def test_the_summary_of_a_test_is_the_test():
    rival = r.lm("invest ~ log(value)", DATA)
    tests = [
        r.bptest(FIT),
        r.bptest(FIT).round(2),
        r.ur_df(DATA["invest"]),
        r.jtest(FIT, rival),
        r.anova(FIT),
    ]
    tests += [r.Anova(FIT), r.coeftest(FIT), r.waldtest(FIT, "value", "capital"), r.outlierTest(FIT)]
    for test in [*tests, r.avg_slopes(FIT)]:
        assert r.summary(test) is test
    assert "mean" in r.summary(DATA["invest"])


def test_coeftest_has_the_intervals_of_its_own_covariance_and_df():
    test = pickle.loads(pickle.dumps(r.coeftest(FIT, r.vcovHC(FIT), df=10)))
    assert_close(r.tidy(test, conf_int=True, conf_level=0.9)[["conf_low", "conf_high"]], R["intervals"])
    assert_close(r.confint(test, level=0.9), R["intervals"])
    collinear = r.lm("invest ~ value + I(2 * value) + capital", DATA)
    assert_close(r.tidy(r.coeftest(collinear), True), FIT.tidy(conf_int=True), 1e-7)


@pytest.mark.parametrize(
    "fit",
    [
        r.ivreg("invest ~ value | capital + year", DATA),
        r.feols("invest ~ 1 | firm | value ~ capital", DATA),
        r.plm("invest ~ value | capital", DATA, index=INDEX),
    ],
)
def test_a_summary_can_leave_out_the_diagnostics(fit):
    whole, short = (str(r.summary(fit, diagnostics=flag)).splitlines() for flag in (True, False))
    tests = ("Diagnostic tests", "  ", *fit.diagnostics().index)
    assert not any(line.startswith(("Diagnostic", "Sargan", "Wu")) for line in short)
    assert all(line in short or line.startswith(tests) for line in whole if line)


def test_vif_of_many_columns_is_the_diagonal_of_the_inverse_correlations():
    rng = np.random.default_rng(1)
    x = pd.DataFrame(rng.normal(size=(600, 300)) + rng.normal(size=(600, 1))).add_prefix("x")
    fit = r.lm("y ~ .", x.assign(y=rng.normal(size=600)))
    assert_close(r.vif(fit)["gvif"], np.diag(np.linalg.inv(x.corr())), 1e-8)


@pytest.mark.parametrize("test", [r.waldtest, r.lrtest])
def test_data_goes_with_a_formula_and_is_refused_beside_a_fit(test):
    assert_close(test(FORMULA, "capital", data=DATA), test(FIT, "capital"), 1e-12)
    with pytest.raises(FormulaCVError, match="a fit has its own rows"):
        test(FIT, "capital", data=DATA.head(50))


@pytest.mark.parametrize(
    "call",
    [
        lambda: r.Anova(FIT, white_adjust="hc0", vcov="HC3"),
        lambda: r.linearHypothesis(FIT, "value = 0", white_adjust=True, vcov=r.vcov(FIT)),
        lambda: r.linearHypothesis(FIT, "value = 0", vcov="HC1", vcov_="HC3"),
    ],
)
def test_two_covariances_are_refused(call):
    with pytest.raises(FormulaCVError, match="more than one covariance"):
        call()
