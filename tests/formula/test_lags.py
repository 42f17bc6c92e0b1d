"""Lags, the index that orders them, and dynlm."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from conftest import RECORDED, assert_close, read_recorded
from formulacv import (
    FormulaCVError,
    FormulaCVWarning,
    compare,
    cv_lm,
    cycle,
    dynlm,
    glm,
    glmnet,
    lm,
    load_data,
    model_matrix,
    read_data,
    regsubsets,
    rolling,
    step,
    time,
)
from formulacv.cli import main

R = read_recorded("lags")
MACRO, GRUNFELD = load_data("macro"), load_data("grunfeld")
SHUFFLED = MACRO.sample(frac=1, random_state=0)
HOLES = GRUNFELD[np.arange(1, 221) % 13 != 0].sample(frac=1, random_state=0)
PANEL = ["firm", "year"]


def assert_as_in_r(fit, name):
    assert_close(fit.coef(), R[name]["coef"], 1e-8)
    assert_close(fit.se(), R[name]["se"], 1e-8)
    assert fit.nobs == R[name]["nobs"]


def test_distributed_lags():
    fit = dynlm("d(log(realcons)) ~ L(d(log(realdpi)), 0:2) + L(unemp) + d(tbilrate, 4)", SHUFFLED)
    assert_as_in_r(fit, "distributed")
    assert list(fit.coef().index[[1, 3, 4]]) == [
        "L(d(log(realdpi)), 0:2)0",
        "L(d(log(realdpi)), 0:2)2",
        "L(unemp)",
    ]
    assert fit.residuals().index.is_monotonic_increasing
    assert_close(fit.robust("HAC", lag=3).se(), fit.update(data=MACRO).robust("HAC", lag=3).se())


@pytest.mark.parametrize(
    ("start", "end"),
    [("1962Q2", "1990Q3"), ((1962, 2), [1990, 3]), (1962.25, 1990.5), (pd.Period("1962Q2"), "1990-09-30")],
)
def test_lags_reach_before_the_start(start, end):
    fit = dynlm("unemp ~ L(unemp, 1:2) + trend(MACRO) + season(MACRO)", SHUFFLED, start=start, end=end)
    assert_as_in_r(fit, "seasonal")
    assert fit.coef().index[-1] == "season(MACRO)Q4"
    text = str(fit.summary())
    assert text.startswith(
        '\nTime series regression with "ts" data:\nStart = 1962(2), End = 1990(3)\n\nCall:\ndynlm('
    )
    assert "missingness" not in text
    assert fit.update(". ~ . + infl").nobs == fit.nobs


def test_in_dynlm_lag_is_the_one_of_base_r():
    fit = dynlm("diff(unemp, differences = 2) ~ lag(unemp, -1) + time(MACRO)", MACRO)
    assert_as_in_r(fit, "second")
    assert fit.coef().index[1] == "lag(unemp, -1)"
    assert_as_in_r(compare([fit]).fit().update(), "second")
    assert_as_in_r(lm("diff(unemp, differences = 2) ~ lag(unemp) + time()", MACRO), "second")


@pytest.mark.parametrize(
    ("name", "right"),
    [
        ("fixest", "l(log(value), 0:2) + f(capital) + d(value, 2) + l(invest)"),
        ("plm", "lag(value, 1:2) + lead(capital) + diff(log(value))"),
    ],
)
def test_panel_lags_stop_at_gaps(name, right):
    for fit in (
        lm(f"invest ~ {right}", HOLES, index=PANEL),
        lm(f"invest ~ {right}", HOLES, index="~ firm + year"),
        lm(f"invest ~ {right}", HOLES.set_index(PANEL)),
    ):
        assert_as_in_r(fit, name)
        assert list(fit.coef().index[-len(fit.coef()) + 1 :]) == R[name]["names"][1:]


@given(
    st.sets(st.tuples(st.integers(0, 30), st.integers(0, 9)), min_size=2), st.integers(-3, 3), st.randoms()
)
def test_a_lag_is_the_same_units_value_that_many_periods_back(cells, k, random):
    cells = sorted(cells | {(-1, 0), (-1, 1), (-1, 2), (-1, 3)})
    random.shuffle(cells)
    data = pd.DataFrame(cells, columns=["unit", "t"]).assign(x=np.arange(len(cells), dtype=float))
    row = {cell: at for at, cell in enumerate(cells)}
    expected = {at: row[unit, t - k] for at, (unit, t) in enumerate(cells) if (unit, t - k) in row}
    assert model_matrix("~ L(x, k) - 1", data, index=["unit", "t"]).iloc[:, 0].to_dict() == expected


MONTHS = pd.period_range("1999-11", periods=30, freq="M")
QUARTERS = pd.period_range("1999Q3", periods=30, freq="Q")
TIMES = {
    "five-yearly": np.arange(1900, 2050, 5),
    "rounded fractions": (1990 + np.arange(30) / 12).round(3),
    "periods": MONTHS,
    "month starts": MONTHS.to_timestamp(),
    "month ends": MONTHS.to_timestamp(how="end").normalize(),
    "last weekdays": pd.date_range("2000-01-01", periods=30, freq="BME"),
    "quarter starts": QUARTERS.to_timestamp(),
    "years": pd.date_range("1990-07-01", periods=30, freq="12MS"),
    "weeks": pd.date_range("2020-01-06", periods=30, freq="7D"),
    "four weeks": pd.date_range("2020-01-06", periods=30, freq="28D"),
    "days": pd.date_range("2020-01-06", periods=30),
    "days as the clocks change": pd.date_range("2020-03-01", periods=30, tz="America/Chicago"),
    "hours as the clocks change": pd.date_range("2020-11-01", periods=30, freq="h", tz="America/Chicago"),
    "minutes": pd.period_range("2020-01-01", periods=30, freq="min"),
    "date objects": MONTHS.to_timestamp().date,
    "quarters as text": QUARTERS.strftime("%Y Q%q"),
    "months as text": MONTHS.strftime("%b %Y"),
    "dates as text": MONTHS.strftime("%Y-%m-01"),
    "years as a factor": pd.Categorical(np.arange(1990, 2020).astype(str)),
    "ordered waves": pd.Categorical.from_codes(range(30), [f"w{at}" for at in range(30)], ordered=True),
}


@pytest.mark.parametrize("kind", TIMES)
def test_a_period_that_every_row_lacks_is_a_gap(kind):
    data = pd.DataFrame({"t": TIMES[kind], "x": np.arange(30.0), "y": np.arange(30.0) ** 2})
    old = data.head(27).drop(index=9).sample(frac=1, random_state=0)
    lags = model_matrix("~ L(x) - 1", old, index="t").iloc[:, 0]
    assert lags.to_dict() == {at: at - 1 for at in range(1, 27) if at not in (9, 10)}
    assert_close(lm("x ~ L(x)", old, index="t").predict(data.tail(3)[["t"]]), [27, 28, 29])


def test_lags_of_factors_and_of_learned_terms():
    data = MACRO.assign(high=np.where(MACRO["infl"] > 4, "yes", "no"))
    by_hand = data.assign(was=data["high"].shift(1), u=data["unemp"].shift(1))
    fit, plain = lm("infl ~ L(high) + ns(L(unemp), 3)", data), lm("infl ~ was + ns(u, 3)", by_hand)
    assert_close(fit.coef(), plain.coef())
    assert_close(fit.predict(data.tail(3)), plain.fitted().tail(3))
    assert_close(*(compare([one]).table["cv_mse"] for one in (fit, plain)))


def test_every_model_takes_an_index():
    by_hand = GRUNFELD.assign(v=GRUNFELD.groupby("firm", observed=True)["value"].shift(1))
    for model in (glm, glmnet, regsubsets):
        ours = model("invest ~ L(value) + capital", GRUNFELD, index=PANEL)
        assert_close(ours.coef(), model("invest ~ v + capital", by_hand).coef())
    fit = lm("invest ~ L(value) + L(capital) + year", GRUNFELD, index=PANEL, subset="year > 1940")
    assert fit.nobs == 14 * 11
    assert "L(value)" in step(fit).formula
    assert_close(compare([fit], GRUNFELD).table["aic"], fit.glance()["aic"])
    assert_close(pickle.loads(pickle.dumps(fit)).predict(GRUNFELD.tail(2)), fit.fitted().tail(2))


def test_the_callers_own_function_wins():
    def d(x):
        return x**2

    fit = lm("unemp ~ d(infl)", MACRO)
    assert_close(fit.coef(), lm("unemp ~ I(infl^2)", MACRO).coef())
    assert_close(fit.predict({"infl": [2]}), fit.coef() @ [1, 4])


def test_only_an_undefined_value_is_warned_of():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        lm("unemp ~ L(log(cpi), 1:2) + I(d(cpi)^2)", MACRO)
    with pytest.warns(FormulaCVWarning, match=r"sqrt\(infl\) is undefined"):
        lm("unemp ~ L(sqrt(infl))", MACRO)


@pytest.mark.parametrize(
    ("table", "start", "first", "trend"),
    [
        ("monthly", "1990(12)", 1990 + 10 / 12, 1 / 12),
        ("weekly", "1990(51)", 1990 + 49 / 52, 1 / 52),
        ("five_yearly", "1905", 1900, 5),
        ("quarters", "1990(4)", 1990.5, 1 / 4),
        ("month_ends", "1990(2)", 1990, 1 / 12),
        ("counted", "2", 1, 1),
    ],
)
def test_series_that_r_saved(table, start, first, trend):
    series = read_data(RECORDED / "files/lags.RData", table=table)
    fit = dynlm("y ~ L(x) + trend(series)", series)
    assert_close(
        fit.coef(), dynlm("unemp ~ L(infl) + I(trend(scale = FALSE) * trend)", MACRO.head(24)).coef()
    )
    assert f"Start = {start}," in repr(fit)
    assert_close(time(series).iloc[[0, -1]], [first, first + 23 * trend])
    if trend < 1:
        assert cycle(series["x"]).iloc[1] == int(start[5:-1])
        assert dynlm("y ~ L(x)", series, start=(1990, cycle(series).iloc[0] + 3)).nobs == 21


def test_start_and_end_on_days():
    data = MACRO.set_axis(pd.date_range("2020-01-01", periods=len(MACRO)))
    fit = dynlm(
        "unemp ~ L(unemp)", data, start="2020-02", end=pd.Timestamp("2020-03-05"), subset="infl > -99"
    )
    assert fit.nobs == 34 and '"zoo" data:\nStart = 2020-02-01, End = 2020-03-05' in repr(fit)


def test_the_callers_series_are_matched_by_time():
    y, x = MACRO["unemp"].head(200), MACRO["infl"].tail(200)
    expected = dynlm("unemp ~ L(infl)", MACRO, start="1960Q1", end="2008Q4").coef()
    assert_close(dynlm("y ~ L(x)").coef(), expected)
    assert_close(dynlm("unemp ~ L(x)", y).coef(), expected)
    x = x.to_timestamp()
    with pytest.raises(FormulaCVError, match="kind of index"):
        dynlm("y ~ L(x)")


def test_the_time_may_be_the_first_level():
    numbered = GRUNFELD.assign(firm=GRUNFELD["firm"].cat.codes).set_index(["year", "firm"])
    assert_close(
        lm("invest ~ L(value)", numbered).coef(), lm("invest ~ L(value)", GRUNFELD, index=PANEL).coef()
    )


def test_a_week_off_is_a_gap_and_dynlm_says_so():
    data = MACRO.set_axis(pd.bdate_range("2020-01-01", periods=208).delete(range(50, 55)))
    with pytest.warns(FormulaCVWarning, match="skip 5 periods"):
        assert dynlm("unemp ~ L(unemp)", data).nobs == 201


def test_the_command(capsys):
    assert (
        main(["grunfeld", "invest ~ L(invest)", "--index", "firm,year", "--horizon", "3", "--initial", "9"])
        == 0
    )
    folds = rolling("year", initial=9, horizon=3)
    assert capsys.readouterr().out == f"{cv_lm(['invest ~ L(invest)'], GRUNFELD, index=PANEL, folds=folds)}\n"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lm("invest ~ L(value)", GRUNFELD), r"index=.*shift"),
        (lambda: dynlm("invest ~ value", GRUNFELD), "index="),
        (
            lambda: lm("invest ~ value", GRUNFELD, index="year"),
            r"1935 in more than one row.*\['firm', 'year'\]",
        ),
        (lambda: lm("invest ~ value", GRUNFELD.iloc[[0, 1, 2, 1]], index=PANEL), "1936.*General Motors"),
        (lambda: cv_lm("invest ~ L(value)", GRUNFELD, folds=rolling("year")), "name the unit"),
        (lambda: lm("invest ~ L(value)", GRUNFELD, index=["firm", "yaer"]), "Did you mean 'year'"),
        (lambda: lm("invest ~ L(value)", GRUNFELD, index=GRUNFELD["year"]), "must name"),
        (lambda: lm("unemp ~ L(infl)", MACRO, index="realgdp"), "not evenly spaced"),
        (lambda: lm("y ~ L(y)", {"y": [1, 2, 4], "t": ["a", "b", "c"]}, index="t"), "not numbers or dates"),
        (lambda: lm("unemp ~ L(infl, 0.5)", MACRO), "whole numbers"),
        (lambda: lm("unemp ~ L(infl, 1:99999)", MACRO), "at most"),
        (lambda: lm("unemp ~ L(infl, 300)", MACRO), "no row is complete"),
        (lambda: lm("unemp ~ d(infl, 0)", MACRO), "1 or more"),
        (lambda: lm("unemp ~ lag(infl, -1)", MACRO), "past in dynlm"),
        (lambda: lm("unemp ~ L(unemp, 0:1)", MACRO), "response itself"),
        (lambda: lm("unemp ~ L(factor(quarter), 1:2)", MACRO), "a term for each"),
        (lambda: lm("invest ~ season()", GRUNFELD, index=PANEL), "no seasons"),
        (lambda: dynlm("unemp ~ infl", MACRO, start=2020), r"1959\(1\) to 2009\(3\)"),
        (lambda: dynlm("unemp ~ infl", MACRO, end="soon"), "end must be a time"),
        (lambda: dynlm("unemp ~ L(infl)", MACRO).predict({"infl": [1]}), "newdata needs an index"),
        (lambda: lm("invest ~ L(value)", GRUNFELD, index=PANEL).predict({"year": [1955]}), "firm and year"),
        (
            lambda: lm("y ~ L(y)", {"y": [1, 3, 4], "t": [0, 5, 10]}, index="t").predict({"t": [11]}),
            "between",
        ),
        (lambda: lm("unemp ~ L(infl)", MACRO.set_index(["year", "quarter"])), "index="),
        (lambda: lm("unemp ~ d(infl)", MACRO).predict(MACRO[["unemp"]]), "no column 'infl'"),
        (lambda: lm("unemp ~ L(infl)", MACRO).plot_fit(), "lags or trends"),
        (lambda: cv_lm("invest ~ value", GRUNFELD, folds=rolling()), "rolling needs a time"),
        (lambda: time(GRUNFELD), "periods or dates"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(FormulaCVError, match=message):
        call()


def test_lags_are_refused_on_dask():
    dd = pytest.importorskip("dask.dataframe")
    data = dd.from_pandas(MACRO.to_timestamp(), npartitions=2)
    for model in (lm, dynlm):
        with pytest.raises(FormulaCVError, match="partitions"):
            model("unemp ~ L(infl)", data)
