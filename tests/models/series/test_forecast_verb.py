import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.signal import lfilter

from conftest import assert_close
from formulacv import FormulaCVError, FormulaCVWarning, arima, dynlm, lm, load_data, r

MACRO = load_data("macro")
COUNT = 30


def coded(times, spelling):
    return pd.Index(times.strftime(spelling).astype(int))


MONTHS = pd.period_range("2019-08", periods=COUNT, freq="M")
DAYS = pd.date_range("2019-12-05", periods=COUNT)
TIMES = {
    "quarters": pd.period_range("1990Q2", periods=COUNT, freq="Q"),
    "month starts": MONTHS.to_timestamp(),
    "month ends": pd.date_range("2019-08-31", periods=COUNT, freq="ME"),
    "mid quarters": pd.date_range("2000-02-01", periods=COUNT, freq="3MS") + pd.Timedelta("14D"),
    "last weekdays of months": pd.date_range("2019-08-01", periods=COUNT, freq="BME"),
    "first weekdays of months": pd.date_range("2019-08-01", periods=COUNT, freq="BMS"),
    "weeks": pd.date_range("2020-01-06", periods=COUNT, freq="7D"),
    "weekdays": pd.bdate_range("2020-01-06", periods=COUNT),
    "days across a change of the clocks": pd.date_range("2020-03-02", periods=COUNT, tz="Europe/London"),
    "hours": pd.date_range("2020-01-01", periods=COUNT, freq="6h"),
    "dates as objects": pd.Index(DAYS.date),
    "five-yearly": pd.Index(np.arange(COUNT) * 5 + 1850),
    "fractions": pd.Index(1990 + np.arange(COUNT) / 4),
    "coded months": coded(MONTHS, "%Y%m"),
    "months after a point": coded(MONTHS, "%Y%m") / 100,
    "coded quarters": coded(pd.period_range("1990Q2", periods=COUNT, freq="Q"), "%Y%q"),
    "coded days": coded(DAYS, "%Y%m%d"),
    "coded weeks": pd.Index([*range(201925, 201953), 202001, 202002]),
    "text": MONTHS.astype(str),
}


@pytest.mark.parametrize("name", TIMES)
def test_a_forecast_has_the_coming_times_as_the_data_spells_them(name):
    data = pd.DataFrame({"t": TIMES[name], "y": MACRO["unemp"].to_numpy()[:COUNT]})
    numbered = data.assign(t=range(COUNT))
    for model in (
        lambda d: dynlm("y ~ L(y)", d, index="t"),
        lambda d: arima("y ~ 1", d, order=(1, 0, 0), index="t"),
    ):
        ahead = model(data.iloc[:-5]).forecast(5)
        assert list(ahead.index) == list(TIMES[name][-5:])
        assert_close(ahead, model(numbered.iloc[:-5]).forecast(5))


def test_an_autoregressions_errors_come_from_its_impulse_response():
    fit = dynlm("unemp ~ L(unemp, c(1, 4)) + L(d(unemp)) + trend()", MACRO, end=(2000, 4))
    _, first, fourth, change, _ = fit.coef()
    weights = lfilter([1], [1, -first - change, change, 0, -fourth], np.eye(12)[0])
    ahead = fit.forecast(12, level=0.9)
    assert str(ahead.index[0]) == "2001Q1"
    assert_close(ahead["se_fit"], r.sigma(fit) * np.sqrt((weights**2).cumsum()), 1e-7)
    assert_close(ahead["upr"] - ahead["fit"], 1.6448536 * ahead["se_fit"], 1e-7)
    assert_close(ahead["fit"], fit.predict(pd.DataFrame(index=ahead.index)))


def test_the_limits_cover_as_they_say():
    stream = np.random.default_rng(1)
    covered = []
    for _ in range(150):
        y = lfilter([1, 0.4], [1, -1.5, 0.5], stream.normal(size=206))
        ahead = arima(y[:200], (1, 1, 1)).forecast(6, level=0.8)
        covered.append((ahead["lwr"] < y[200:]) & (y[200:] < ahead["upr"]))
    assert 0.72 < np.mean(covered) < 0.86


def test_a_regressors_future_is_needed_only_where_its_lag_runs_out():
    fit = dynlm("unemp ~ L(unemp) + L(tbilrate, 2)", MACRO)
    assert_close(fit.forecast(3, {"tbilrate": [1.0]}).iloc[:2], fit.forecast(2))
    with pytest.raises(FormulaCVError, match=r"future of 'tbilrate'.*VAR"):
        fit.forecast(3)
    with pytest.raises(FormulaCVError, match="missing for the forecast of 2010Q3"):
        fit.forecast(4, {"tbilrate": [1.0]})
    with pytest.warns(FormulaCVWarning, match=r"future of 'tbilrate'.*VAR"):
        assert fit.predict(pd.DataFrame(index=MACRO.index[-3:] + 3)).isna().tolist() == [False, False, True]


def test_newdata_never_shows_a_forecast_its_response_and_must_be_for_the_right_periods():
    fit = dynlm("unemp ~ L(unemp) + tbilrate", MACRO.iloc[:-4])
    later = MACRO.iloc[-4:]
    assert_close(
        fit.forecast(newdata=later), fit.forecast(newdata={"tbilrate": later["tbilrate"].to_numpy()})
    )
    with pytest.raises(FormulaCVError, match="row 1 of newdata is for 2009Q1"):
        fit.forecast(newdata=later.iloc[1:])
    with pytest.raises(FormulaCVError, match="no regressors"):
        dynlm("unemp ~ L(unemp)", MACRO.iloc[:-4]).forecast(newdata=later)


def test_rs_forecast_takes_percents_and_regressors_and_a_plain_lm():
    fit = arima(MACRO["unemp"], (1, 1, 0), xreg=MACRO["tbilrate"].to_numpy())
    assert_close(r.forecast(fit, xreg=[1, 2], level=90), fit.forecast(2, {"xreg": [1, 2]}, level=0.9))
    plain = lm("mpg ~ weight", load_data("auto"))
    assert_close(
        r.forecast(plain, {"weight": [3000]}), plain.predict({"weight": [3000]}, interval="prediction")
    )


def test_the_fan_chart_opens_from_the_last_value():
    ahead = pickle.loads(pickle.dumps(arima(MACRO["unemp"], (2, 0, 0)).forecast(6)))
    ax = ahead.plot(Figure().subplots())
    assert_close(ax.lines[1].get_ydata(), [MACRO["unemp"].iloc[-1], *ahead["fit"]])
    assert len(ax.collections) == 3
    assert type(ahead.iloc[:2]) is pd.DataFrame
