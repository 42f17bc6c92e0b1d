"""Forecasts of several periods, which must never see the responses that they are scored on."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import TimeSeriesSplit
from sklearn.tree import DecisionTreeRegressor

from conftest import assert_close, no_shortcuts, read_recorded
from formulacv import (
    FormulaCVError,
    Holdback,
    best_of,
    compare,
    cv_glm,
    cv_glmnet,
    cv_lm,
    dynlm,
    estimator,
    glmnet,
    lasso,
    lm,
    load_data,
    pcr,
    regsubsets,
    rolling,
    split,
    stack,
    stepwise,
    validate,
)
from formulacv.extend import as_fit

R = read_recorded("lags")
MACRO, GRUNFELD = load_data("macro"), load_data("grunfeld")
PANEL = ["firm", "year"]
AR = "unemp ~ L(unemp, 1:2) + L(infl)"
LAST = rolling(initial=190, horizon=11)


def by_hand(fit, data, test, **options):
    """Predict one period at a time, writing each prediction into the data."""
    data, name = data.copy(), fit.formula.split(" ~ ")[0]
    time = data.index if isinstance(data.index, pd.PeriodIndex) else data["year"]
    for period in sorted(set(time[test])):
        data.loc[time == period, name] = fit.predict(data, **options)[time == period]
    return data.loc[test, name]


@pytest.mark.parametrize(("name", "horizon"), [("one", 1), ("eight", 8)])
def test_lag_order_by_criteria_and_forecasts(name, horizon):
    data, folds = MACRO.sample(frac=1, random_state=0), rolling(initial=100, horizon=horizon)
    cv = cv_lm("unemp ~ L(unemp, 1:p)", data, grid={"p": range(1, 5)}, folds=folds)
    assert_close(
        cv.table[["aic", "bic", "cv_mse"]].T, [R["orders"][key] for key in ("aic", "bic", name)], 1e-7
    )
    assert ("8 periods ahead" in str(cv)) == (horizon == 8) and "taken as known" not in str(cv)


def test_predict_goes_on_from_the_end_of_the_data():
    fit, future = dynlm("unemp ~ L(unemp, 1:3)", MACRO), pd.period_range("2009Q4", periods=6, freq="Q")
    assert_close(fit.predict(pd.DataFrame(index=future)), R["future"], 1e-7)
    assert_close(fit.predict(pd.DataFrame({"unemp": np.nan}, future[::-1])), R["future"][::-1], 1e-7)
    assert_close(
        fit.predict(pd.DataFrame(index=future[:1]), interval="prediction")["fit"], R["future"][0], 1e-7
    )
    assert fit.predict(pd.DataFrame(index=future[1:])).isna().all()
    with pytest.raises(FormulaCVError, match="build on earlier"):
        fit.predict(pd.DataFrame(index=future), interval="prediction")


def test_predict_uses_the_responses_that_it_is_given():
    formula = "d(log(realgdp)) ~ L(d(log(realgdp)), 1:2) + trend() + season()"
    whole, part = dynlm(formula, MACRO, end="2007Q3"), dynlm(formula, MACRO.head(195))
    assert_close(part.predict(MACRO.tail(8)), whole.predict(MACRO).tail(8))
    # Rows that the fit's data has are not looked up there.
    blind = MACRO.tail(8)[[]]
    assert_close(part.predict(blind), whole.predict(blind))
    assert not np.allclose(part.predict(blind), part.predict(MACRO.tail(8)))


@pytest.mark.parametrize(
    "formula",
    [
        AR,
        "unemp ~ log(L(unemp)) + L(unemp, 2):infl + offset(L(unemp, 3)) + season() + trend()",
        "unemp ~ L(d(unemp), 1:2) + poly(L(unemp), 2) + f(tbilrate, 0)",
        "unemp ~ ns(L(unemp), 3) + L(unemp > 6, 2) + L(scale(infl))",
    ],
)
@pytest.mark.parametrize("gap", [0, 2])
def test_forecasts_are_those_made_one_period_at_a_time(formula, gap):
    folds = rolling(initial=180, horizon=7, gap=gap, window=150)
    cv = cv_lm(formula, MACRO, folds=folds, weights="pop")
    used, expected = lm(formula, MACRO).fitted().index, []
    for end in range(180, len(used) - gap, 7):
        train = np.flatnonzero(MACRO.index.isin(used[end - 150 : end]))
        fit = cv.entries[0].on(cv.errors.sample.part(train - (len(MACRO) - len(used)))).estimate()
        expected += list(by_hand(as_fit(fit), MACRO, MACRO.index.isin(used[end : end + gap + 7]))[gap:])
    assert_close(cv.predictions().iloc[:, 0], expected, 1e-7)
    with no_shortcuts():
        assert_close(cv.table, cv_lm(formula, MACRO, folds=folds, weights="pop").table, 1e-7)
    other = cv_lm(formula, MACRO, folds=folds, weights="pop", type_measure=["mae", "mse"])
    assert_close(other.table["cv_mse"], cv.table["cv_mse"], 1e-7)


CANDIDATES = {
    "lm": AR,
    "logs": "log(unemp) ~ L(log(unemp), 1:2)",
    "lasso": lasso(AR),
    "tree": estimator(AR, DecisionTreeRegressor(max_depth=3, random_state=0)),
    "linear": estimator(AR, LinearRegression()),
    "pcr": pcr(AR),
    "by bic": lasso(AR, s="bic"),
    "stepwise": stepwise(AR),
    "best": best_of("unemp ~ L(unemp, 1:p)", grid={"p": [1, 2]}),
    "subsets": regsubsets(AR, MACRO),
}


def test_no_candidate_sees_the_test_window():
    spoilt = MACRO.assign(unemp=MACRO["unemp"] + 50 * (np.arange(203) >= 192))
    cv, other = (compare(CANDIDATES, data, folds=LAST) for data in (MACRO, spoilt))
    assert_close(cv.predictions(), other.predictions(), 1e-7)
    assert_close(cv.predictions()["linear"], cv.predictions()["lm"], 1e-7)
    assert "Other regressors are taken as known" in str(cv)
    # A model of logs builds on its forecasts of logs, and only the result is smeared.
    logs = dynlm(CANDIDATES["logs"], MACRO.head(192))
    expected = np.exp(logs.predict(MACRO.tail(11)[[]])) * np.exp(logs.residuals()).mean()
    assert_close(cv.predictions()["logs"], expected, 1e-7)


def test_each_member_of_a_stack_builds_on_its_own_forecasts():
    members = {"logs": CANDIDATES["logs"], "levels": "unemp ~ L(unemp) + L(infl, 4)"}
    cv = compare({**members, "both": stack(members)}, MACRO, folds=rolling(initial=188, horizon=11))
    trained = compare(stack(members), MACRO.head(192), folds=rolling(horizon=11))
    weights = trained.fit().weights
    assert weights.min() > 0
    assert_close(cv.predictions()["both"], cv.predictions()[list(members)] @ weights, 1e-7)
    assert_close(trained.predict(MACRO.tail(11).drop(columns="unemp")), cv.predictions()["both"], 1e-7)


def test_each_point_of_a_path_builds_on_its_own_forecasts():
    future, lambdas = np.arange(203) >= 192, [0.5, 0.1, 0.01]
    net, found = glmnet(AR, MACRO.head(192), lambda_=lambdas), regsubsets(AR, MACRO.head(192))

    def errors(paths):
        return [((path - MACRO["unemp"][future]) ** 2).mean() for path in paths]

    at_lambdas = errors(by_hand(net, MACRO, future, s=s) for s in lambdas)
    at_sizes = errors(by_hand(found, MACRO, future, size=size) for size in (1, 2, 3))
    assert_close(errors(net.predict(MACRO[future][["infl"]], s) for s in lambdas), at_lambdas)
    for context in (no_shortcuts(), np.errstate()):
        with context:
            assert_close(cv_glmnet(AR, MACRO, lambda_=lambdas, folds=LAST).cvm, at_lambdas, 1e-7)
            assert_close(regsubsets(AR, MACRO, folds=LAST).table["cv_mse"], at_sizes, 1e-7)


def test_parts_in_order_of_time_are_forecast():
    data = MACRO.assign(t=range(203))
    explore, held = split(data, 0.9, time="t")
    assert held.index[0] == explore.index[-1] + 1
    fit = lm(AR, explore)
    expected = ((fit.predict(held[["infl"]]) - held["unemp"]) ** 2).mean()
    for model in (fit, AR):
        assert_close(Holdback(data, 0.1, time="time()").evaluate(model).mse, expected)
    found = validate([AR], data, fractions=(0.8, 0.1, 0.1), time="t")
    test = data.loc[found.part.index[found.part == "test"]]
    assert_close(found.test_mse, ((found.predict(test[["infl"]]) - test["unemp"]) ** 2).mean())
    assert "in order of time" in str(found)


def test_new_rows_are_forecast_as_far_ahead_as_the_folds_were():
    cv, new = cv_lm(AR, MACRO.head(195), folds=rolling(horizon=4)), MACRO.tail(8)
    paths = [by_hand(cv.fit(), MACRO, MACRO.index.isin(part.index)) for part in (new[:4], new[4:])]
    assert_close(cv.test(new)["test_mse"], ((pd.concat(paths) - new["unemp"]) ** 2).mean())


def test_other_ordered_splits():
    expected = cv_lm(AR, MACRO, folds=rolling(initial=185, horizon=8)).table["cv_mse"]
    assert_close(cv_lm(AR, MACRO, folds=TimeSeriesSplit(2, test_size=8)).table["cv_mse"], expected)
    # The folds roll by years, and the lags go by quarters.
    yearly = cv_lm(AR, MACRO.head(200), folds=rolling("year", initial=48))
    assert_close(
        yearly.predictions(), cv_lm(AR, MACRO.head(200), folds=rolling(initial=190, horizon=4)).predictions()
    )


def test_a_panel():
    formula, test = "invest ~ L(invest) + value + firm", GRUNFELD["year"] > 1950
    cv = cv_lm(
        formula, GRUNFELD.sample(frac=1, random_state=0), index=PANEL, folds=rolling(initial=15, horizon=4)
    )
    expected = by_hand(lm(formula, GRUNFELD[~test], index=PANEL), GRUNFELD, test)
    assert_close(cv.predictions().iloc[:, 0].sort_index(), expected)


def test_gaps_and_new_units_do_not_let_the_test_window_in():
    # One firm lacks a regressor in 1952, one lacks the year, and one starts then.
    data = GRUNFELD.drop(index=[37, *range(40, 57)])
    data = data.assign(value=data["value"].mask(data.index == 17))
    spoilt = data.assign(invest=data["invest"] + 1000 * (data["year"] > 1950))
    options = {"index": PANEL, "folds": rolling(initial=15, horizon=4)}
    cv, other = (cv_lm("invest ~ L(invest) + value", one, **options) for one in (data, spoilt))
    assert_close(cv.predictions(), other.predictions())
    assert "take the last value or the mean: 3." in str(cv)
    with no_shortcuts():
        assert str(cv_lm("invest ~ L(invest) + value", data, **options)) == str(cv)


def test_counts():
    data = MACRO.assign(n=MACRO["unemp"].round())
    cv = cv_glm("n ~ log(L(n))", data, family="poisson", folds=rolling(initial=191, horizon=11))
    fit = cv.fit().update(data=data.head(192))
    assert_close(cv.predictions().iloc[:, 0], fit.predict(data.tail(11)[[]], type="response"), 1e-7)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("d(unemp) ~ L(unemp) + L(d(unemp))", {}),
        ("d(unemp) ~ L(unemp, 4) + L(d(unemp))", {"horizon": 4}),
        ("log(realgdp / pop) ~ L(log(realgdp / pop)) + log(pop)", {"horizon": 4}),
        ("f(unemp, 4) ~ L(unemp, 0:1)", {"gap": 3}),
        ("unemp ~ L(unemp) + ave(unemp, quarter)", {"horizon": 4}),
    ],
)
def test_uses_of_the_response_that_are_known_in_time(formula, options):
    assert np.isfinite(cv_lm(formula, MACRO, folds=rolling(initial=190, **options)).table["cv_mse"]).all()


@pytest.mark.parametrize(
    ("formula", "horizon", "options", "message"),
    [
        ("unemp ~ f(unemp)", 1, {}, "or a later one"),
        ("unemp ~ d(unemp)", 1, {}, "or a later one"),
        ("log(unemp) ~ I(unemp > 5)", 1, {}, "or a later one"),
        ("d(unemp) ~ L(unemp)", 4, {}, "not known 4 periods ahead"),
        ("log(realgdp / pop) ~ L(realgdp) + pop", 4, {}, "not known 4 periods ahead"),
        ("f(unemp, 4) ~ unemp", 1, {}, "gap=3"),
        ("unemp ~ shifted", 4, {}, r"shifted by 2.*L\(unemp, 2\)"),
        ("log(unemp) ~ log(shifted)", 4, {}, "shifted by 2"),
        (AR, 4, {"type_measure": "log_score"}, "density"),
        ("I(infl > 3) ~ L(infl > 3)", 4, {"family": "binomial"}, "0 and 1"),
    ],
)
def test_any_other_look_ahead_is_refused(formula, horizon, options, message):
    data = MACRO.assign(shifted=MACRO["unemp"].shift(2))
    with pytest.raises(FormulaCVError, match=message):
        compare(formula, data, folds=rolling(horizon=horizon), **options)


@pytest.mark.parametrize("response", ["invest", "invest > 50"])
def test_a_shifted_column_is_found_in_a_panel(response):
    # Firms come and go, so totals by year do not match; and a response of 0 and 1 matches anywhere by value.
    stay = (GRUNFELD["year"] - 1935 - GRUNFELD["firm"].cat.codes).between(0, 10)
    data = GRUNFELD[stay] if response == "invest" else GRUNFELD
    data = data.assign(y=data.eval(response) * 1.0)
    data = data.assign(last=data.groupby("firm", observed=True)["y"].shift(1))
    with pytest.raises(FormulaCVError, match="last is the response shifted by 1"):
        cv_lm("y ~ last + value", data, folds=rolling("year", horizon=3))
    assert len(cv_lm("y ~ I(value > 500) + capital", data, folds=rolling("year", horizon=3)).table) == 1


def test_a_shifted_column_is_fine_within_its_lag():
    data, folds = MACRO.assign(shifted=MACRO["unemp"].shift(2)), rolling(horizon=2)
    assert_close(*cv_lm(["unemp ~ shifted", "unemp ~ L(unemp, 2)"], data, folds=folds).table["cv_mse"])
