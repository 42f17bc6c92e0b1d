"""R's ways of calling the forecasting functions, and the series that they are given."""

import pickle

import pandas as pd
import pytest
from matplotlib.figure import Figure

from conftest import assert_close
from formulacv import (
    VAR,
    FormulaCVError,
    FormulaCVWarning,
    arima,
    auto_arima,
    compare,
    cv_lm,
    dynlm,
    lm,
    load_data,
    r,
    rolling,
)

MACRO = load_data("macro")
Y = MACRO["unemp"]
PAIR = MACRO[["unemp", "infl"]]
AR = (1, 0, 0)
LABELS = {
    "periods": Y.index,
    "text": Y.index.astype(str),
    "dates as objects": pd.Index(Y.index.to_timestamp().date),
    "years": pd.RangeIndex(1800, 1800 + len(Y), name="year"),
}


def test_predict_forecasts_as_far_as_in_r():
    fit = arima(Y, AR)
    assert r.predict(fit).equals(fit.predict(n_ahead=1))
    assert r.predict(fit, n_ahead=2, se_fit=True).equals(fit.predict(n_ahead=2))
    assert r.predict(fit, se_fit=False).equals(r.predict(fit)["pred"])
    assert len(r.predict(VAR(PAIR), ci=0.9)["infl"]) == 10
    assert len(r.predict(lm("unemp ~ infl", MACRO))) == len(MACRO)


def test_future_regressors_by_position():
    fit = arima(Y, AR, None, MACRO["infl"])
    assert_close(r.predict(fit, 2, [1, 2])["pred"], fit.forecast(2, {"infl": [1, 2]})["fit"])


def test_a_systems_forecasts_print_plot_and_pickle():
    found = pickle.loads(pickle.dumps(r.predict(VAR(PAIR))))
    assert repr(found).startswith("unemp\n")
    assert [ax.get_ylabel() for ax in r.plot(found, Figure().subplots(2))] == ["unemp", "infl"]
    assert VAR(PAIR).forecast(response="infl").plot(Figure().subplots()).get_ylabel() == "infl"


def test_the_function_forecast_starts_after_missing_values():
    fit = arima(Y.mask(Y.index >= "2009Q2"), AR)
    assert r.forecast(fit, 1)["fit"].equals(fit.forecast(3)["fit"].iloc[2:])


def test_lm_and_a_comparisons_fit_forecast():
    formula = "unemp ~ L(unemp, 1:2)"
    expected = dynlm(formula, MACRO).forecast(4)
    assert_close(lm(formula, MACRO[::-1]).forecast(4), expected)
    assert_close(cv_lm(formula, MACRO, folds=rolling(horizon=20)).fit().forecast(4), expected)


def test_the_function_forecast_gives_a_static_regression_its_prediction_limits():
    fit = lm("unemp ~ trend() + season()", MACRO)
    found = r.forecast(fit, h=3, level=80)
    expected = fit.predict(pd.DataFrame(index=found.index), interval="prediction", level=0.8)
    assert_close(found[["fit", "lwr", "upr"]], expected)


def test_weights_leave_forecasts_without_limits():
    with pytest.warns(FormulaCVWarning, match="weights of the coming periods"):
        found = lm("unemp ~ L(unemp)", MACRO, weights="pop").forecast(2)
    assert found.isna().all().tolist() == [False, True, True, True]


@pytest.mark.parametrize("kind", LABELS)
def test_a_series_goes_by_the_times_in_its_labels(kind):
    backwards = PAIR.set_axis(LABELS[kind])[::-1]
    series = backwards["unemp"]
    assert_close(arima(series, AR).forecast(2).to_numpy(), arima(Y, AR).forecast(2).to_numpy())
    with_regressor = arima(series, AR, xreg=backwards["infl"][::-1])
    assert_close(with_regressor.coef(), arima("unemp ~ infl", MACRO, order=AR).coef())
    assert_close(VAR(backwards).coef(), VAR(PAIR).coef())
    assert_close(r.grangertest(backwards), r.grangertest(PAIR))
    shuffled = series.sample(frac=1, random_state=1)
    for test in (r.Box_test, r.ur_df, r.pp_test, r.kpss_test, lambda x: r.acf(x, plot=False)):
        assert_close(test(shuffled), test(Y.to_numpy()))


def test_plain_row_numbers_are_not_times():
    """Sorting a frame by its dates leaves its row numbers in any order."""
    sorted_rows = Y.set_axis(range(len(Y), 0, -1))
    assert_close(arima(sorted_rows, AR).forecast(1)["fit"].item(), arima(Y, AR).forecast(1)["fit"].item())


def test_coded_quarters_give_the_seasons():
    fit = arima(Y.set_axis(MACRO["year"] * 10 + MACRO["quarter"]), AR, AR)
    assert fit.forecast(2).index.tolist() == [20094, 20101]


def test_a_test_of_a_series_warns_of_skipped_periods():
    with pytest.warns(FormulaCVWarning, match="skip some periods"):
        r.Box_test(Y.drop(Y.index[50:60]))


def test_uneven_times_go_by_the_rows():
    uneven = Y.set_axis(pd.Index(MACRO["pop"], name="t"))
    assert r.Box_test(uneven).equals(r.Box_test(Y))
    assert_close(arima(uneven, AR).coef(), arima(Y, AR).coef())


def test_the_column_of_times_is_not_a_series():
    frame = PAIR.reset_index(drop=True).assign(date=Y.index.to_timestamp())[::-1]
    assert_close(VAR(frame, 2, index="date").coef(), VAR(PAIR, 2).coef())
    assert_close(arima(frame[["date", "unemp"]], AR, index="date").coef(), arima(Y, AR).coef())
    with pytest.raises(FormulaCVError, match="Pass index='date'"):
        VAR(frame)


def test_arguments_of_r_that_change_nothing():
    expected = arima(Y, AR).coef()
    assert_close(arima(x=Y, order=AR, kappa=1e8, optim_control={"maxit": 1000}).coef(), expected)
    assert_close(r.Arima(y=Y, order=AR, lambda_=None, biasadj=False).coef(), expected)
    assert auto_arima(y=Y, seasonal=False, test="kpss", parallel=True).order == (2, 1, 0)
    assert r.Box_test(Y, 4, "Lj").equals(r.Box_test(Y, 4, "Ljung-Box"))


def test_two_differences_have_no_constant():
    assert r.Arima(Y, (0, 2, 1), include_constant=True).coef().index.tolist() == ["ma1"]
    assert r.Arima(Y, (0, 1, 1), include_constant=True).coef().index.tolist() == ["ma1", "drift"]


def test_seasonal_differences():
    seasonal = Y + 5 * (MACRO["quarter"] == 1)
    assert [r.nsdiffs(Y), r.nsdiffs(seasonal), r.nsdiffs(seasonal.to_numpy(), m=4)] == [0, 1, 1]


def test_checkresiduals_tests_two_years_less_the_coefficients():
    fit = r.Arima(Y, (2, 0, 1))
    assert r.checkresiduals(fit, plot=False).equals(r.Box_test(fit.residuals(), 8, "Ljung-Box", 3))


def test_the_model_matrix_of_a_system_has_its_lags():
    fit = VAR(PAIR, 2)
    assert_close((r.model_matrix(fit) @ fit.coef().loc["unemp"]).to_numpy(), fit.fitted().to_numpy())


@pytest.mark.parametrize(
    "candidate",
    [
        "arima(d(unemp) ~ L(unemp), order = c(1, 0, 0))",
        "VAR(unemp ~ L(unemp, 3))",
        "VAR(d(unemp) ~ infl + d(tbilrate), p = 2)",
        "d(unemp) ~ L(unemp) + d(L(unemp))",
    ],
)
def test_no_value_in_the_gap_is_seen(candidate):
    changed = MACRO.copy()
    changed.loc["2008Q3":"2008Q4", ["unemp", "infl", "tbilrate"]] += 3
    folds = rolling(initial="2008Q2", gap=2, horizon=3)
    found = [compare([candidate, "unemp ~ 1"], data, folds=folds).by_horizon for data in (MACRO, changed)]
    assert_close(*found)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: arima("unemp ~ 1", MACRO, AR), "give the orders by name"),
        (lambda: arima(Y, AR, AR, seasonal=AR), "Give each once"),
        (lambda: arima(order=AR), "or else one series"),
        (lambda: arima(Y, AR, optim_control={"maxit": 2}), "until it has converged"),
        (lambda: r.Arima(Y, AR, lambda_=0), "np.log"),
        (lambda: auto_arima(Y, test="adf"), "give d="),
        (lambda: r.causality(VAR(PAIR), boot=True), "robust"),
        (lambda: r.ndiffs(PAIR), "one series of numbers"),
        (lambda: r.nsdiffs(Y.to_numpy()), "Pass m="),
        (lambda: r.checkresiduals(VAR(PAIR)), "for an ARIMA fit"),
        (lambda: r.predict(arima(Y, AR, xreg=MACRO["infl"])), "Give it in newxreg="),
        (lambda: r.predict(lm("unemp ~ infl", MACRO), MACRO, True), "options by name"),
        (lambda: lm("unemp ~ infl", MACRO).forecast(2, [1, 2]), "names each regressor"),
        (lambda: lm("d(unemp) ~ L(unemp)", MACRO).forecast(2), r"such as L\(d\(unemp\)\)"),
        (lambda: VAR("unemp ~ infl", PAIR.reset_index(drop=True)), r"^this needs.*rename_axis\('time'\)"),
        (lambda: VAR(PAIR[:2], 2), "2 lags use up all 2 periods"),
        (lambda: compare("VAR(unemp ~ infl)", PAIR, folds=rolling(initial="1959Q4")), "trained up to 1959Q4"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(FormulaCVError, match=message):
        call()
