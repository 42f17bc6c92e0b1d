"""Correlograms, unit roots, Granger's test and the textbook's lags, against tests/recorded/series_tools.R."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from conftest import assert_close, read_recorded
from formulacv import FormulaCVError, FormulaCVWarning, dynlm, lm, load_data, waldtest
from formulacv.r import acf, grangertest, jarque_bera_test, kpss_test, pacf, pp_test, vcovHC

R = read_recorded("series_tools")
macro = load_data("macro")
unemp = macro["unemp"]


def test_autocorrelations_are_rs():
    holed = unemp.mask(np.isin(np.arange(len(unemp)), [4, 5, 89]))
    ours = {
        "acf": acf(unemp, plot=False),
        "pacf": pacf(unemp, plot=False),
        "short": acf(unemp.head(6), 20, plot=False),
        "covariance": acf(unemp, 4, "cov", False, demean=False),
        "holed": acf(holed, 8, plot=False, na_action="na.pass"),
        "holed_pacf": pacf(holed.astype("Float64"), 8, False, "na.pass"),
    }
    for name, theirs in R["correlations"].items():
        assert_close(ours[name], theirs)


def test_a_correlogram_is_plain_numbers_by_lag():
    found = pickle.loads(pickle.dumps(acf(unemp.diff(), 3, plot=False)))
    assert found[0] == 1
    assert found.n_used == len(unemp) - 1
    assert found.lag.tolist() == [0, 1, 2, 3]
    assert (2 * found).tolist() == (2 * found.acf).tolist()
    assert pacf(unemp.diff(), 3, plot=False)[1] == pytest.approx(found[1])


def test_a_correlogram_is_drawn_between_its_bands():
    white, moving = Figure().subplots(2)
    found = acf(unemp, 3, ax=white, main="Unemployment")
    assert white.get_title() == "Unemployment"
    assert_close(white.lines[1].get_ydata(), [1.959964 / np.sqrt(203)] * 2, 1e-6)
    found.plot(0.9, "ma", ax=moving)
    assert_close(moving.lines[1].get_ydata()[1], 1.644854 * np.sqrt((1 + 2 * found[1] ** 2) / 203), 1e-6)


@pytest.mark.filterwarnings("ignore:the statistic is past")
@pytest.mark.parametrize("r", R["roots"], ids=lambda r: f"{r['name']} {r['n']} {r['lshort']}")
def test_the_tests_of_one_series_are_rs(r):
    x = macro[r["name"]].head(r["n"])
    assert_close(kpss_test(x, lshort=r["lshort"]), r["level"], 1e-8)
    assert_close(kpss_test(x, "Trend", r["lshort"]), r["trend"], 1e-8)
    assert_close(pp_test(x, lshort=r["lshort"]), r["alpha"], 1e-7)
    assert_close(pp_test(x, "explosive", "Z(t_alpha)", r["lshort"]), r["t_alpha"], 1e-7)
    assert_close(jarque_bera_test(x), r["normal"], 1e-8, 1e-15)


def test_a_p_value_past_its_table_is_called_a_bound():
    with pytest.warns(FormulaCVWarning, match="smaller than 0.01"):
        kpss_test(macro["realgdp"])
    with pytest.warns(FormulaCVWarning, match="a bound"):
        pp_test(macro["infl"])


def test_grangers_test_is_rs_in_each_form():
    shown = ["statistic", "p_value"]
    plain = R["granger"]["plain"]
    shuffled = macro.sample(frac=1, random_state=1)
    assert_close(grangertest("infl ~ log(m1)", shuffled, order=3)[shown], plain)
    assert_close(grangertest(np.log(macro["m1"]).tolist(), macro["infl"].tolist(), 3)[shown], plain)
    assert_close(grangertest(np.column_stack([np.log(macro["m1"]), macro["infl"]]), order=3)[shown], plain)
    assert_close(grangertest(unemp, macro["tbilrate"].diff().dropna(), 2)[shown], R["granger"]["series"])
    robust = grangertest("infl ~ unemp", data=macro, order=2, vcov=vcovHC, test="Chisq")
    assert_close(robust[shown], R["granger"]["robust"])


def test_grangers_lags_stay_within_a_panels_units():
    grunfeld = load_data("grunfeld")
    index = ["firm", "year"]
    fit = lm("invest ~ L(invest) + L(value)", grunfeld, index=index)
    assert_close(grangertest("invest ~ value", grunfeld, index=index), waldtest(fit, "L(value)"))


def test_several_lags_can_be_differenced():
    fit = dynlm("unemp ~ d(L(tbilrate, 1:2), 4)", macro)
    assert_close(fit.coef(), R["lagged"]["nested"])
    assert fit.coef().index[1:].tolist() == ["d(L(tbilrate, 1:2), 4)1", "d(L(tbilrate, 1:2), 4)2"]
    future = pd.DataFrame(index=pd.period_range("2009Q4", periods=3, freq="Q"))
    inside = dynlm("unemp ~ d(L(unemp, 1:2))", macro).predict(future)
    assert_close(inside, dynlm("unemp ~ L(d(unemp), 1:2)", macro).predict(future))


@pytest.mark.parametrize("values", ["fitted(first)", "first$fitted.values", "first.fitted()"])
def test_an_earlier_fits_values_are_matched_by_time(values):
    formula = f"tbilrate ~ {values} + L({values}, 2)"
    first = dynlm("unemp ~ L(unemp)", macro)
    assert_close(dynlm(formula, macro).coef(), R["lagged"]["stage"])
    # Here the row labels say nothing of the times.
    plain = macro.assign(when=macro.index).reset_index(drop=True)
    first = dynlm("unemp ~ L(unemp)", plain, index="when")  # noqa: F841
    backwards = plain[::-1].reset_index(drop=True)
    assert_close(dynlm(formula, backwards, index="when").coef(), R["lagged"]["stage"])


@pytest.mark.parametrize("function", [acf, pacf, kpss_test, pp_test, jarque_bera_test])
@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([2.0] * 30, "constant"),
        ([1.0], "too short"),
        ([], "too short"),
        ([1, 2, np.nan, 4, 3, 7, 5], "missing"),
        (macro, "one series"),
        ("unemp", "one series"),
    ],
)
def test_a_series_that_cannot_be_used_is_refused(function, x, message):
    with pytest.raises(FormulaCVError, match=message):
        function(x)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kpss_test(range(30), "Trend"), "straight line"),
        (lambda: pp_test(range(30)), "exactly"),
        (lambda: kpss_test([1, 3, 2, 5], lshort=False), "too few"),
        (lambda: grangertest("infl ~ unemp + m1", macro), "one series on each side"),
        (lambda: grangertest("infl ~ unemp", macro.head(7), order=2), "too few"),
        (lambda: grangertest("infl ~ one", macro.assign(one=1)), "constant"),
        (lambda: grangertest([1, 2, 3], [1, 2]), "differ in length"),
        (lambda: pacf(unemp, plot=False).plot(ci_type="ma"), "only for autocorrelations"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(FormulaCVError, match=message):
        call()
