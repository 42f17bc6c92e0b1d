import datetime

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from statsmodels.tsa.ar_model import AutoReg

from conftest import assert_close
from formulacv import (
    VAR,
    FormulaCVError,
    arima,
    auto_arima,
    best_of,
    compare,
    dynlm,
    forecaster,
    load_data,
    rolling,
    validate,
)

MACRO = load_data("macro")
# Training ends in 1999Q4, 2001Q2 and so on, and two quarters are skipped before each test of six.
FOLDS = rolling(initial="1999Q4", horizon=6, gap=2)
ENDS = range(164, 201, 6)


def autoregression(y):
    return AutoReg(y, 2).fit()


def looped(forecasts_from):
    """The forecasts for FOLDS, from a function of the training rows that gives the next eight."""
    return np.concatenate(
        [np.asarray(forecasts_from(MACRO.iloc[:end]))[2 : min(8, 203 - end)] for end in ENDS]
    )


def summed(fit, train):
    return train["unemp"].iloc[-1] + fit.forecast(8)["fit"].cumsum()


def with_known_rate(train):
    fit = arima("unemp ~ tbilrate", train, order=(1, 1, 0))
    return fit.forecast(newdata=MACRO.iloc[len(train) : len(train) + 8])["fit"]


LOOPS = {
    "arima(unemp ~ 1, order = c(2, 0, 1))": lambda d: arima(d["unemp"], (2, 0, 1)).forecast(8)["fit"],
    "arima(unemp ~ tbilrate, order = c(1, 1, 0))": with_known_rate,
    "auto.arima(unemp ~ 1, seasonal = FALSE)": lambda d: auto_arima(d["unemp"], seasonal=False).forecast(8)[
        "fit"
    ],
    "VAR(unemp ~ infl, p = 3, type = 'both')": lambda d: VAR(d[["unemp", "infl"]], 3, "both").forecast(8)[
        "fit"
    ],
}


@pytest.mark.parametrize("call", LOOPS)
def test_a_comparison_equals_a_loop_of_cold_fits(call):
    assert_close(compare(call, MACRO, folds=FOLDS).predictions().iloc[:, 0], looped(LOOPS[call]), 1e-7)


def test_an_outside_autoregression_forecasts_as_ours_does():
    outside = compare(forecaster("unemp ~ 1", autoregression), MACRO, folds=FOLDS)
    ours = compare("unemp ~ L(unemp, 1:2)", MACRO, folds=FOLDS)
    assert_close(outside.predictions(), ours.predictions())
    assert_close(outside.table["train_mse"], ours.table["train_mse"])
    assert list(outside.table.index) == ["autoregression(unemp ~ 1)"]


DIFFERENCES = {
    "d(unemp) ~ L(d(unemp))": lambda d: summed(dynlm("d(unemp) ~ L(d(unemp))", d), d),
    "4 * d(unemp) + 1 ~ L(d(unemp))": lambda d: summed(dynlm("d(unemp) ~ L(d(unemp))", d), d),
    "d(unemp) ~ L(unemp) + L(d(unemp))": lambda d: dynlm("unemp ~ L(unemp, 1:2)", d).forecast(8)["fit"],
    "d(unemp, 4) ~ 0 + offset(0 * infl)": lambda d: np.tile(d["unemp"].iloc[-4:], 2),
    "d(d(unemp)) ~ 0 + offset(0 * infl)": lambda d: (
        d["unemp"].iloc[-1] + d["unemp"].diff().iloc[-1] * np.arange(1, 9)
    ),
    "VAR(d(unemp) ~ infl)": lambda d: summed(VAR("d(unemp) ~ infl", d), d),
    "arima(d(unemp) ~ 0, order = c(1, 0, 0))": lambda d: arima(d["unemp"], (1, 1, 0)).forecast(8)["fit"],
}


@pytest.mark.parametrize("call", DIFFERENCES)
def test_forecasts_of_differences_are_summed_back(call):
    cv = compare([call, "unemp ~ 1"], MACRO, folds=FOLDS)
    assert_close(cv.predictions().iloc[:, 0], looped(DIFFERENCES[call]), 1e-6)
    assert "summed back" in str(cv)


def test_a_growth_rate_meets_logs_in_logs_and_levels_in_levels():
    def in_logs(train):
        fit = dynlm("d(log(realgdp)) ~ L(d(log(realgdp)))", train)
        return np.log(train["realgdp"].iloc[-1]) + fit.forecast(8)["fit"].cumsum(), fit.residuals()

    growth = "400 * d(log(realgdp)) ~ L(d(log(realgdp)))"
    logs = compare([growth, "log(realgdp) ~ 1"], MACRO, folds=FOLDS)
    assert_close(logs.predictions().iloc[:, 0], looped(lambda d: in_logs(d)[0]))
    levels = compare([growth, "realgdp ~ 1"], MACRO, folds=FOLDS)
    smeared = looped(lambda d: np.exp(in_logs(d)[0]) * np.exp(in_logs(d)[1]).mean())
    assert_close(levels.predictions().iloc[:, 0], smeared)
    assert levels.fit(growth).formula.startswith("400 * d(")


EVERY_KIND = [
    "arima(unemp ~ 1, order = c(1, 1, 1))",
    "arima(log(unemp) ~ 1, order = c(2, 0, 0))",
    "VAR(unemp ~ tbilrate, lag.max = 3)",
    "VAR(d(unemp) ~ d(tbilrate))",
    "d(log(unemp)) ~ L(d(log(unemp)))",
    forecaster("unemp ~ 1", autoregression),
    forecaster("d(unemp) ~ 1", autoregression),
]


def test_no_model_sees_a_test_period_or_the_gap():
    changed = MACRO.copy()
    changed.iloc[164:, 2:] *= 1.5
    before, after = (
        compare(EVERY_KIND, data, folds=FOLDS).predictions().iloc[:6] for data in (MACRO, changed)
    )
    assert_close(before, after)
    assert "taken as known" not in str(compare(EVERY_KIND, MACRO, folds=FOLDS))


def test_new_rows_are_forecast_a_window_at_a_time():
    calls = ["arima(unemp ~ 1, order = c(1, 1, 0))", "VAR(unemp ~ tbilrate, p = 2)", "d(unemp) ~ 1"]
    cv = compare(
        [*calls, forecaster("unemp ~ 1", autoregression)], MACRO.iloc[:191], folds=rolling(horizon=6)
    )
    y = MACRO["unemp"].to_numpy()
    slope = cv.fit(calls[0]).coef()["ar1"]
    drift = cv.fit(calls[2]).coef().iloc[0]
    coefficients = cv.fit(calls[1]).coef().to_numpy()
    errors = []
    for end in (191, 197):
        path = list(MACRO[["unemp", "tbilrate"]].to_numpy()[end - 2 : end])
        for _ in range(6):
            path.append(coefficients @ np.r_[path[-1], path[-2], 1])
        steps = np.arange(1, 7)
        forecasts = [
            y[end - 1] + (y[end - 1] - y[end - 2]) * (slope**steps).cumsum(),
            np.array(path)[2:, 0],
            y[end - 1] + drift * steps,
            autoregression(y[2:end]).forecast(6),
        ]
        errors.append(y[end : end + 6] - forecasts)
    assert_close(cv.test(MACRO.iloc[191:])["test_mse"], (np.hstack(errors) ** 2).mean(axis=1))


def test_a_validation_forecasts_the_whole_later_part():
    found = validate(["arima(unemp ~ 1, order = c(2, 0, 0))"], MACRO, time="time()")
    ahead = arima(MACRO["unemp"].iloc[:101], (2, 0, 0)).forecast(50)["fit"]
    assert_close(found.table["validation_mse"], ((MACRO["unemp"] - ahead) ** 2).mean(), 1e-7)


def test_the_log_score_is_that_of_the_forecasts_own_distribution():
    cv = compare("arima(unemp ~ 1, order = c(2, 0, 0))", MACRO, folds=FOLDS, type_measure="log_score")
    ahead = arima(MACRO["unemp"].iloc[:164], (2, 0, 0)).forecast(8).iloc[2:]
    z = (MACRO["unemp"].iloc[166:172] - ahead["fit"]) / ahead["se_fit"]
    assert_close(cv.losses().iloc[:6, 0], np.log(ahead["se_fit"]) + (np.log(2 * np.pi) + z**2) / 2)


def test_criteria_pick_only_among_likelihoods_of_the_same_data():
    grid = {"p": [1, 2], "k": [1]}
    same = compare("arima(unemp ~ 1, order = c(p, k, 0))", MACRO, grid=grid, folds=FOLDS)
    assert_close(same.table["bic"].iloc[1], arima(MACRO["unemp"], (2, 1, 0)).glance()["bic"])
    assert same.best("bic") == "p=1, k=1"
    for candidates in (
        ["arima(unemp ~ 1, order = c(1, 1, 0))", "unemp ~ L(unemp)"],
        ["auto_arima(log(unemp) ~ 1, d = 1, max.q = 0)", "unemp ~ L(unemp)"],
        ["d(unemp) ~ 1", "unemp ~ L(unemp)"],
    ):
        with pytest.raises(FormulaCVError, match="order of differencing"):
            compare(candidates, MACRO, folds=FOLDS).best("aic")
        with pytest.raises(FormulaCVError, match="order of differencing"):
            compare(best_of(candidates, by="aic"), MACRO, folds=FOLDS)


def test_a_vars_row_is_that_of_its_first_equation():
    cv = compare(
        {"VAR": "VAR(unemp ~ infl, p = 2)", "ADL": "unemp ~ L(unemp, 1:2) + L(infl, 1:2)"}, MACRO, folds=FOLDS
    )
    columns = ["df", "adj_r2", "aic", "bic", "train_mse"]
    assert_close(cv.table[columns].iloc[0], cv.table[columns].iloc[1])
    assert_close(cv.fit("VAR").log_lik, VAR("unemp ~ infl", MACRO, p=2).log_lik)
    assert "taken as known in the test periods: infl, by ADL." in str(cv)


def test_the_errors_by_horizon_are_the_rows_losses():
    cv = compare(["unemp ~ L(unemp)", "unemp ~ 1"], MACRO, folds=FOLDS, type_measure="rmse")
    ahead = np.arange(37) % 6 + 3
    assert list(cv.by_horizon.columns) == list(range(3, 9))
    assert_close(cv.by_horizon, np.sqrt(cv.losses().groupby(ahead).mean().T))
    assert_close(cv.plot_horizons(Figure().subplots()).lines[1].get_ydata(), cv.by_horizon.iloc[1])
    with pytest.raises(FormulaCVError, match="rolling"):
        compare("unemp ~ 1", MACRO).by_horizon  # noqa: B018


@pytest.mark.parametrize(
    "initial",
    [
        "1999Q4",
        "1999",
        (1999, 4),
        "1999-12",
        pd.Period("1999Q4"),
        datetime.date(1999, 12, 31),
        pd.Timestamp("1999-10-01"),
    ],
)
@pytest.mark.parametrize("time", [None, "period", "date", "code"])
def test_initial_may_be_a_date(initial, time):
    data = MACRO.assign(
        period=MACRO.index, date=MACRO.index.to_timestamp(), code=10 * MACRO["year"] + MACRO["quarter"]
    )
    cv = compare("unemp ~ 1", data, folds=rolling(time, initial=initial, horizon=50))
    assert cv.by_fold["n_train"].tolist() == [164]


def test_a_whole_number_is_a_count_and_its_text_a_time():
    data = pd.DataFrame({"y": MACRO["unemp"].to_numpy(), "t": np.arange(203) + 50})
    sizes = [
        compare("y ~ 1", data, folds=rolling("t", initial=at, horizon=200)).folds.n_test
        for at in (100, "100")
    ]
    assert sizes == [103, 152]
    with pytest.raises(FormulaCVError, match="initial='1999'"):
        compare("unemp ~ 1", MACRO, folds=rolling(initial=1999))
    with pytest.raises(FormulaCVError, match="before the first"):
        compare("unemp ~ 1", MACRO, folds=rolling(initial="1940"))


@pytest.mark.parametrize("candidate", EVERY_KIND)
def test_random_folds_are_refused(candidate):
    with pytest.raises(FormulaCVError, match="rolling"):
        compare([candidate, "unemp ~ 1"], MACRO, folds=5)


def test_a_failure_in_one_window_is_named():
    def fragile(y):
        return autoregression(y if len(y) != 170 else y.iloc[:1])

    with pytest.raises(FormulaCVError, match="trained up to 2001Q2: the forecaster raised"):
        compare(forecaster("unemp ~ 1", fragile), MACRO, folds=FOLDS)
    with pytest.raises(FormulaCVError, match="trained up to 1960Q1: the series is too short"):
        compare("arima(unemp ~ 1, order = c(3, 0, 3))", MACRO, folds=rolling(initial=5))
    with pytest.raises(FormulaCVError, match="no forecast"):
        compare(forecaster("unemp ~ 1", np.mean), MACRO, folds=FOLDS)
