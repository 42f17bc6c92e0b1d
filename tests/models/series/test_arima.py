import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.signal import lfilter

from conftest import assert_close, inner, read_recorded
from formulacv import FormulaCVError, arima, auto_arima, load_data, lrtest, r
from formulacv.solvers.arima.orders import Orders
from formulacv.solvers.arima.process import Process

R = read_recorded("forecasters")
MACRO = load_data("macro")
UNEMP = MACRO["unemp"]
HOLED = UNEMP.mask(np.isin(np.arange(203), [2, 5, 6, 50, 100, 189]))
SPENDING = np.log(MACRO["realcons"])

CALLS = {
    "arma": lambda: arima(UNEMP, (2, 0, 1)),
    "regressor": lambda: arima(UNEMP, (1, 1, 1), xreg=MACRO["tbilrate"]),
    "seasonal": lambda: arima(UNEMP, (2, 1, 0), (0, 0, 1)),
    "twice": lambda: arima(SPENDING, order=(0, 2, 1)),
    "gaps": lambda: arima(HOLED, (2, 0, 0)),
    "gaps_differenced": lambda: arima(HOLED, (1, 0, 1), {"order": (1, 1, 0), "period": 4}),
    "conditional": lambda: arima(UNEMP, (1, 1, 1), method="CSS", n_cond=4),
    "held": lambda: arima(UNEMP, (2, 0, 0), fixed=[None, -0.7, None], method="ML"),
    "no_mean": lambda: arima("realint ~ 0", MACRO, order=(1, 0, 1)),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_fit_and_its_forecasts_are_rs(name):
    fit = CALLS[name]()
    theirs = R["arimas"][name]
    assert_close(fit.coef(), theirs["coef"], 1e-4, 1e-4)
    # R's Hessian comes from coarse differences. A test below has an exact one.
    assert_close(fit.se().dropna(), theirs["se"], 5e-3)
    assert_close(
        [fit.sigma2, fit.log_lik, r.BIC(fit)], [theirs[key] for key in ("sigma2", "log_lik", "bic")], 1e-5
    )
    assert fit.nobs == theirs["nobs"]
    assert_close(fit.residuals().iloc[-8:], theirs["residuals"], 0, 1e-4)
    ahead = fit.predict(n_ahead=3, newxreg=[1, 2, 3] if name == "regressor" else None)
    assert_close(ahead, np.c_[theirs["pred"], theirs["pred_se"]], 1e-4, 1e-4)


def test_the_printout_is_rs():
    assert str(arima(UNEMP, (1, 1, 1))).split("\n")[4:] == R["printed"]


@pytest.mark.parametrize("seed", range(12))
def test_the_filter_has_statsmodels_likelihood(seed):
    from statsmodels.tsa.statespace.sarimax import SARIMAX

    stream = np.random.default_rng(seed)
    p, q = stream.integers(0, 3, 2)
    d, P, D, Q = stream.integers(0, 2, 4)
    coefficients = stream.uniform(-0.45, 0.45, p + q + P + Q)
    y = stream.normal(size=70).cumsum()
    if seed % 2:
        y[stream.integers(1, 69, 8)] = np.nan
    predicted, variances, _ = Process.of(Orders(p, d, q, P, D, Q, 4), coefficients).through(y)
    counted = np.isfinite(variances + y)
    ours = -(np.log(2 * np.pi * variances) + (y - predicted) ** 2 / variances)[counted] / 2
    model = SARIMAX(y, order=(p, d, q), seasonal_order=(P, D, Q, 4), use_exact_diffuse=True, tolerance=0)
    assert counted.sum() == np.isfinite(y).sum() - d - 4 * D
    assert_close(ours, model.loglikeobs([*coefficients, 1])[counted], 1e-7)


def test_the_errors_are_those_of_statsmodels_exact_hessian():
    from statsmodels.tsa.statespace.sarimax import SARIMAX

    fit = arima("unemp ~ tbilrate", MACRO, order=(2, 1, 1))
    model = SARIMAX(UNEMP, MACRO["tbilrate"], order=(2, 1, 1), simple_differencing=True, tolerance=0)
    theirs = model.filter([*np.roll(fit.coef(), 1), fit.sigma2], cov_type="approx")
    assert_close(fit.log_lik, theirs.llf)
    assert_close(np.roll(fit.se(), 1), theirs.bse[:-1], 1e-4)


def test_differencing_first_equals_the_diffuse_filter():
    fit = arima("unemp ~ tbilrate", MACRO, order=(1, 1, 1), seasonal=(1, 1, 0))
    estimate = inner(fit)
    assert_close(estimate.log_densities(estimate.sample, slice(None)).sum(), fit.log_lik)


def test_a_missing_row_is_a_missing_value():
    absent = arima("unemp ~ 1", HOLED.dropna().to_frame().iloc[::-1], order=(1, 1, 1))
    assert_close(absent.coef(), arima(HOLED, (1, 1, 1)).coef())


def test_a_level_far_from_zero_changes_nothing():
    for order in [(2, 0, 0), (1, 1, 1)]:
        far = arima(HOLED + 1e6, order)
        assert_close(far.coef().iloc[:2], arima(HOLED, order).coef().iloc[:2], 1e-5)


def test_a_conditional_start_that_is_not_stationary_does_not_stop_the_fit():
    # R stops here, with "non-stationary AR part from CSS".
    fit = arima(MACRO["pop"], (1, 0, 0))
    assert 0.99 < fit.coef()["ar1"] < 1
    assert_close(fit.log_lik, arima(MACRO["pop"], (1, 0, 0), method="ML").log_lik, 1e-7)


def test_the_moving_average_is_invertible():
    y = lfilter([1, 2.5], [1], np.random.default_rng(1).normal(size=400))
    from_outside = arima(y, (0, 0, 1), init=[2.5, None], method="ML").coef()
    assert 0 < from_outside["ma1"] < 1
    assert_close(from_outside, arima(y, (0, 0, 1)).coef(), 1e-5)


def test_rs_predict_starts_after_the_end_of_the_data_and_forecast_after_the_last_value():
    fit = arima(UNEMP.mask(np.arange(203) > 200), (1, 1, 0))
    assert fit.forecast(1).index[0] == UNEMP.index[201]
    assert_close(fit.predict(2), fit.forecast(4)[["fit", "se_fit"]].iloc[2:])


def test_a_fit_to_a_series_can_be_updated_and_tested():
    small = arima(UNEMP.to_numpy(), (1, 1, 0), xreg=MACRO[["tbilrate", "infl"]].to_numpy())
    large = small.update(order=(2, 1, 0))
    assert list(large.coef().index) == ["ar1", "ar2", "xreg1", "xreg2"]
    assert_close(lrtest(small, large)["statistic"], 2 * (large.log_lik - small.log_lik))
    with pytest.raises(FormulaCVError, match="different data"):
        lrtest(small, small.update(order=(2, 0, 0)))


def test_the_forecast_packages_arima_has_a_drift_and_wider_limits():
    fit = r.Arima(SPENDING, (1, 1, 0), include_constant=True)
    assert_close(fit.coef(), R["drifting"]["coef"], 1e-3)
    assert_close(r.forecast(fit, 3, level=[80, 95])["upr_95"], R["drifting"]["upper"], 1e-5)


def test_the_diagnostic_plots_tests_lose_the_fitted_df():
    fit = arima(UNEMP, (2, 0, 1))
    lags, p_values = fit.plot(Figure().subplots(3), lags=10)[2].lines[0].get_data()
    assert list(lags) == list(range(4, 11))
    assert_close(p_values[-1], r.Box_test(fit.residuals(), 10, "Ljung-Box", fitdf=3)["p_value"])


SEARCHES = {
    "default": lambda: auto_arima(UNEMP),
    "drift": lambda: auto_arima(SPENDING, seasonal=False),
    "full": lambda: auto_arima(
        "tbilrate ~ 1", MACRO, stepwise=False, approximation=False, seasonal=False, ic="bic"
    ),
    "stationary": lambda: auto_arima(MACRO["infl"], stationary=True, seasonal=False),
    "seasons": lambda: auto_arima(MACRO["realint"].iloc[:120] + np.tile([6, 0, -4, -2], 30)),
}


@pytest.mark.parametrize("name", SEARCHES)
def test_a_search_chooses_as_r_does(name):
    fit = SEARCHES[name]()
    theirs = R["searches"][name]
    assert list(fit.order) == theirs["order"] and list(fit.coef().index) == theirs["names"]
    assert_close(fit.glance()["aicc"], theirs["aicc"], 0, 0.01)
    assert_close(fit.forecast(3, level=0.9)["upr"], theirs["upper"], 1e-3)


def test_a_search_lists_what_it_tried_and_keeps_to_its_limits():
    fit = auto_arima(UNEMP, d=0, max_p=1, max_q=2, seasonal=False, stepwise=False, approximation=False)
    assert len(fit.path.table) == 2 * 3 * 2
    assert_close(fit.path.table["aicc"].min(), fit.glance()["aicc"])
    assert len(auto_arima(UNEMP, nmodels=7).path.table) == 7


def test_a_trend_among_the_regressors_takes_the_place_of_a_drift():
    fit = auto_arima("log(realcons) ~ time()", MACRO, d=1, seasonal=False)
    assert "drift" not in fit.coef() and "time()" in fit.coef()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: arima(np.ones(30), (1, 0, 0)), "is constant"),
        (lambda: arima(np.arange(30), (1, 2, 0)), "constant after differencing"),
        (lambda: auto_arima(np.ones(30)), "is constant"),
        (lambda: arima([1, 2, 4], (1, 0, 0)), "too short"),
        (lambda: arima([1, 2, 4], (0, 0, 0), (0, 1, 0), period=12), "too short"),
        (lambda: arima(UNEMP.to_numpy(), (1, 0, 0), (1, 0, 0)), "needs a period"),
        (lambda: arima(UNEMP, (1, 0)), "three whole numbers"),
        (lambda: arima(UNEMP, (400, 0, 0)), "limit is 350"),
        (lambda: arima(UNEMP, (1, 0, 0), fixed=[1.5, None]), "stationary"),
        (lambda: arima(UNEMP, (1, 0, 0), fixed=[0.5]), "an entry for each"),
        (lambda: arima(HOLED, (1, 0, 0), method="CSS"), "missing periods"),
        (lambda: arima(UNEMP, (1, 0, 0), xreg=UNEMP.shift(1, "Q")), "different times"),
        (lambda: arima("unemp ~ L(unemp)", MACRO), "go in order="),
        (lambda: arima("unemp ~ infl + I(2 * infl)", MACRO), "other regressors explain"),
        (lambda: arima("invest ~ 1", load_data("grunfeld"), index=["firm", "year"]), "one series"),
        (
            lambda: arima(pd.Series([1.0, 3, 2, 5, 4], pd.Index([1, 2, 3, 4, 10**7], name="time"))),
            "nearly all",
        ),
        (
            lambda: arima(UNEMP, (1, 0, 0)).predict(pd.DataFrame(index=UNEMP.index + 203), se_fit=True),
            "forecast",
        ),
    ],
)
def test_what_cannot_be_fitted_is_refused_with_its_cause(call, words):
    with pytest.raises(FormulaCVError, match=words):
        call()
