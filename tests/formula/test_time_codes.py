"""Times that are coded as digits, and holidays in weekday data."""

import numpy as np
import pandas as pd
import pytest

from conftest import assert_close
from formulacv import cv_lm, dynlm, lm, rolling

CODES = {
    "202012": ("M", lambda p: p.year * 100 + p.month),
    "text": ("M", lambda p: p.strftime("%Y%m")),
    "categories": ("M", lambda p: pd.Categorical(p.year * 100 + p.month)),
    "2020.12": ("M", lambda p: p.year + p.month / 100),
    "2020.12, single": ("M", lambda p: (p.year + p.month / 100).astype("float32")),
    "20201231": ("M", lambda p: p.strftime("%Y%m%d").astype(int)),
    "20204": ("Q", lambda p: p.year * 10 + p.quarter),
    "202004": ("Q", lambda p: p.year * 100 + p.quarter),
    "2020.4": ("Q", lambda p: p.year + p.quarter / 10),
    "the quarter's last month": ("Q", lambda p: p.year * 100 + p.month),
}


def series(n):
    return pd.DataFrame({"y": np.random.default_rng(1).normal(size=n).cumsum()})


def lags_found(times):
    return lm("y ~ L(y)", series(len(times)).assign(t=times), index="t").nobs


@pytest.mark.parametrize("name", CODES)
def test_codes_are_the_periods_that_they_name(name):
    frequency, code = CODES[name]
    periods = pd.period_range("2000-07", periods=62, freq=frequency).delete(20)
    data = series(61).assign(period=periods, code=code(periods))
    formula = "y ~ L(y) + trend() + season()"
    ours, theirs = (lm(formula, data.head(58), index=index) for index in ("code", "period"))
    assert_close(ours.coef(), theirs.coef())
    assert_close(ours.predict(data.tail(3).drop(columns="y")), theirs.predict(data.tail(3).drop(columns="y")))
    errors = [
        cv_lm("y ~ L(y)", data, folds=rolling(time, horizon=2)).table["cv_mse"] for time in ("code", "period")
    ]
    assert_close(*errors)


@pytest.mark.parametrize(
    "times",
    [
        [20201, 20202, 20211, 20212, 20221, 20222],
        [202051, 202052, 202053, 202101, 202102, 202103],
        [201950, 201951, 201952, 202001, 202002, 202003],
        [20201229, 20201230, 20201231, 20210101, 20210102, 20210103],
        [2020364, 2020365, 2020366, 2021001, 2021002, 2021003],
        # These are plain numbers: Stata's days, a counter, and years with their fractions.
        [20201, 20202, 20203, 20204, 20205, 20206],
        [200098, 200099, 200100, 200101, 200102, 200103],
        [2020.25, 2020.5, 2020.75, 2021, 2021.25, 2021.5],
    ],
)
def test_each_follows_the_one_before(times):
    assert lags_found(times) == 5


@pytest.mark.parametrize("name", ["202012", "text", "2020.12", "20201231", "20204", "202004", "2020.4"])
def test_start_and_end_may_be_codes(name):
    frequency, code = CODES[name]
    data = series(40).assign(code=code(pd.period_range("2000-07", periods=40, freq=frequency)))
    start, end = (float(data.code[at]) for at in (5, 30))
    assert dynlm("y ~ L(y)", data, index="code", start=start, end=end).fitted().index.tolist() == [
        *range(5, 31)
    ]


def test_up_to_four_weekdays_are_holidays():
    days = pd.bdate_range("2001-01-02", periods=60)
    assert lags_found(days.delete([3, 20, 21, 22, 23])) == 54
    assert lags_found(days.delete([20, 21, 22, 23, 24])) == 53
    assert lags_found(days.delete([3]).strftime("%Y%m%d").astype(int)) == 58
    # With weekends, every day is a period.
    assert lags_found(pd.date_range("2001-01-02", periods=60).delete([2])) == 57


def test_a_day_that_one_unit_lacks_is_missing():
    days = pd.bdate_range("2001-01-02", periods=21).delete(5)
    data = series(40).assign(day=[*days, *days], firm=np.repeat([1, 2], 20)).drop(index=10)
    assert lm("y ~ L(y)", data, index=["firm", "day"]).nobs == 36


def test_a_forecast_reaches_over_a_holiday():
    data = series(30).set_axis(pd.bdate_range(end="2020-12-24", periods=30))
    fit = lm("y ~ L(y)", data)
    assert_close(
        fit.predict(pd.DataFrame(index=pd.to_datetime(["2020-12-28"]))), [fit.coef() @ [1, data.y.iloc[-1]]]
    )
