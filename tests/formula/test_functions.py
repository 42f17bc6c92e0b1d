"""Dates, text, groups and contrasts in formulas, against what tests/recorded/functions.R recorded from R."""

import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from conftest import assert_close, inner, read_recorded
from formulacv import FormulaCVError, FormulaCVWarning, cv_lm, glm, lm, model_matrix
from formulacv.contrasts import with_contrasts
from formulacv.formula.functions.summaries import means
from formulacv.formula.table import Table

R = read_recorded("functions")
DATA = pd.DataFrame(R["data"]).assign(
    y=R["probe"],
    d=lambda data: pd.to_datetime(data["day"], unit="D"),
    u=lambda data: pd.to_datetime(data["stamp"], unit="s"),
    t=lambda data: data["u"].dt.tz_localize("UTC").dt.tz_convert("America/Chicago"),
    later=lambda data: data["t"] + pd.to_timedelta(data["k"], "h"),
)
STORED = DATA.assign(
    g=with_contrasts(
        DATA["g"].astype(pd.CategoricalDtype(["east 2", "north", "South", "west.1"])), "contr.sum"
    )
)
SUM = np.vstack([np.eye(3), -np.ones(3)])
CONTRASTS = [
    {"g": "contr.sum", "factor( k )": "contr.helmert"},
    {"g": pd.DataFrame({"u": [1, -1, 0, 0], "v": [0, 1, 2, 3]}), "I(x>5)": "contr.SAS"},
    {"g": SUM},
    {"g": [[-1, -1, -1], [1, -1, -1], [0, 2, -1], [0, 0, 3]]},
]


def cases(group):
    return pytest.mark.parametrize("case", R[group], ids=lambda case: case["right"])


def assert_as_in_r(case, data, **options):
    matrix = model_matrix(f"~ {case['right']}", data, **options)
    assert list(matrix.columns) == case["names"]
    assert_close(np.array(R["probe"])[matrix.index] @ matrix, case["sums"], rtol=1e-11, atol=1e-9)


@cases("written")
@pytest.mark.filterwarnings("ignore:.* is undefined in")
def test_names_and_values_are_rs_and_are_frozen(case):
    assert_as_in_r(case, DATA)
    fit = pickle.loads(pickle.dumps(lm(f"y ~ {case['right']}", DATA)))
    for rows in (fit.fitted().index[-2:], fit.fitted().index[7:8]):
        assert_close(fit.predict(DATA.loc[rows]), fit.fitted()[rows], rtol=1e-6)


@pytest.mark.parametrize(("case", "contrasts"), list(zip(R["coded"], CONTRASTS)))
def test_the_contrasts_argument(case, contrasts):
    assert_as_in_r(case, DATA, contrasts=contrasts)


@cases("stored")
def test_stored_contrasts_outlive_pandas(case):
    merged = pd.concat([STORED[:9], STORED[9:]]).merge(pd.DataFrame({"cell": range(5)}), how="left")
    assert_as_in_r(case, pickle.loads(pickle.dumps(merged.query("x > 0").copy())))


def test_stored_contrasts_go_with_a_level():
    with pytest.warns(FormulaCVWarning, match="contrasts stored with g are dropped"):
        assert lm("x ~ g", STORED, subset="g != 'north'").coef().to_dict() == pytest.approx(R["dropped"])
    fewer = STORED.query("g != 'north'").assign(g=lambda data: data["g"].cat.remove_unused_categories())
    assert list(lm("x ~ g", fewer).coef().index) == list(R["dropped"])


def test_contrasts_are_kept_by_updates_predictions_and_folds():
    table = Table(DATA).with_contrasts({"g": SUM})
    fit = lm("y ~ g + x", table)
    assert_close(fit.coef(), lm("y ~ C(g, sum) + x", DATA).coef())
    assert_close(fit.predict(DATA[:1]), fit.fitted()[:1])
    assert list(fit.update(". ~ . - g").update(". ~ g", data=DATA).coef().index)[1:] == ["g1", "g2", "g3"]
    design = inner(fit).sample.part(np.flatnonzero(DATA["g"] != "north")).design(inner(fit).terms)
    assert_close(design.factors[0].coding[:-1], SUM[[0, 2, 3]])


@pytest.mark.parametrize(
    ("contrasts", "message"),
    [
        ({"x": "contr.sum"}, "'x', which is not a factor"),
        ({"k": "contr.sum"}, "'k', which is not a factor"),
        ({"g": "contr.summ"}, "Did you mean 'contr.sum'"),
        ({"g": SUM[:3]}, "a row for each level"),
        ({"g": pd.DataFrame(SUM, ["north", "east 2", "South", "west.1"])}, "in this order"),
        ("contr.sum", "must be a dict"),
    ],
)
def test_wrong_contrasts(contrasts, message):
    with pytest.raises(FormulaCVError, match=message):
        model_matrix("~ x + g + factor(k)", DATA, contrasts=contrasts)


def test_the_unit_and_zone_of_times_are_frozen():
    midnight, noon = pd.to_datetime(["2021-11-05 00:00", "2021-11-05 12:00"])
    u = DATA["u"]  # noqa: F841

    def shifted(times):
        return times + pd.Timedelta(days=1)

    expected = lm("y ~ stamp", DATA).predict({"stamp": [midnight.timestamp()]})
    for fit in (lm("y ~ u", DATA), lm("y ~ u", DATA[["y"]]), lm("y ~ shifted(u)", DATA)):
        for new in (midnight, "2021-11-05", midnight.tz_localize("UTC")):
            assert_close(fit.predict({"u": [new]}), expected)
    assert_close(lm("y ~ d", DATA).predict({"d": [noon]}), lm("y ~ day", DATA).predict({"day": [18936.5]}))
    fit = lm("y ~ t + I(format(t, '%H') > '11')", DATA)
    for new in (DATA["t"].dt.tz_convert("Asia/Tokyo"), DATA["t"].dt.tz_localize(None), DATA["t"].astype(str)):
        assert_close(fit.predict({"t": new[:9]}), fit.fitted()[:9])
    with pytest.raises(FormulaCVError, match="no time zone in the fit"):
        lm("y ~ u", DATA).predict({"u": DATA["t"]})


def test_a_date_beside_times_is_midnight_in_their_zone():
    start = pd.Timestamp("2021-11-05")  # noqa: F841
    matrix = model_matrix("~ I(t >= start) + I(t >= as.Date('2021-11-05')) + I(t >= '2021-11-05')", DATA)
    assert ((DATA["t"] >= "2021-11-05") == matrix.iloc[:, 1:].T).all(axis=None)


def test_an_hour_that_comes_twice_is_two_levels():
    hours = pd.date_range("2021-11-07 06:00", periods=2, freq="h", tz="UTC").tz_convert("America/Chicago")
    names = model_matrix("~ 0 + factor(t)", {"t": hours}).columns.str.removeprefix("factor(t)")
    assert list(names) == ["2021-11-07 01:00:00", "2021-11-07 01:00:00 CST"]


def test_a_new_period_is_a_new_level():
    for day in ("2019-12-31", "2023-01-01"):
        with pytest.raises(FormulaCVError, match=f"never saw: '{day[:4]}-01-01'"):
            lm("y ~ cut(d, 'year')", DATA).predict({"d": [day]})


@pytest.mark.parametrize("right", ["ave(y, h)", "ave(y, h, FUN = max)", "as.numeric(reorder(g, y))"])
def test_a_held_out_response_does_not_reach_its_prediction(right):
    folds = np.arange(len(DATA)) % 2
    changed = DATA.assign(y=DATA["y"].where(folds == 0, -9 * DATA["y"]))
    a, b = (cv_lm(f"y ~ {right}", data, folds=folds).predictions()[folds == 1] for data in (DATA, changed))
    assert_close(a, b)


def test_the_callers_summary():
    def middle(values):
        return values.median()

    assert_close(*(model_matrix(f"~ ave(x, g, FUN = {name})", DATA) for name in ("middle", "median")))


def test_means_are_rounded_exactly():
    rng = np.random.default_rng(1)
    for _ in range(200):
        x = np.round(rng.normal(rng.choice([0, 3, 1e6]), 1, rng.integers(3, 30)), 1)
        groups = np.arange(len(x)) % 3
        exact = [float(sum(map(Fraction, one)) / len(one)) for one in (x, *(x[at::3] for at in range(3)))]
        assert [*means(x), *means(x, groups, 3)] == exact


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("I(g != 1)", "never equal it: 'east 2'"),
        ("I(factor(g) %in% c(1, 2))", "never equal"),
        ("I(g == TRUE)", "never equal"),
        ("I(g > 1)", "this is text"),
        ("I(t - u)", "one has none"),
        ("I(d > 'May')", "not a date"),
        ("cut(d, 'decade')", "not a period"),
        ("cut(d, 'sec')", "more than 1,000,000 periods"),
        ("format(x)", "only dates"),
        ("months(x)", "dates or date-times are needed"),
        ("as.POSIXct(d, 'Mars')", "not a time zone"),
        ("grepl('(', g)", "pattern cannot be read"),
        ("ave(x, g, FUN = cumsum)", "FUN must be one of"),
        ("ave(x, g, FUN = function(v) v - 1)", "Define it in Python"),
    ],
)
def test_refusals(right, message):
    with pytest.raises(FormulaCVError, match=message):
        lm(f"y ~ {right}", DATA)


def test_rows_are_not_paired_by_guess():
    s = DATA.sort_values("x")
    t = s.reset_index(drop=True)
    z = t["x"]  # noqa: F841
    for formula, data in [("s$y ~ t$x", None), ("t$y ~ s$x", None), ("y ~ z", s), ("y ~ s$x", t)]:
        with pytest.raises(FormulaCVError, match="by label or by position"):
            lm(formula, data)


@pytest.mark.parametrize(
    "values",
    [
        *["first.fitted()", "fitted(first)", "first$fitted", "first[['fitted.values']]", "alias()"],
        *["first.predict(DATA)", "predict(first)", "predict(first, newdata = DATA, type = 'response')"],
        *["I(y - first.residuals())", "I(y - resid(fits$first))", "I(y - first$residuals)"],
    ],
)
def test_an_earlier_fits_values_are_never_cross_validated(values):
    first = glm("y ~ x + g", DATA)
    alias, fits = first.fitted, {"first": first}  # noqa: F841
    fit = lm(f"y ~ {values}", DATA)
    assert_close(fit.fitted(), first.fitted())
    assert inner(fit.update(". ~ . + k")).sample.frame.table.of_fits
    with pytest.raises(FormulaCVError, match="saw every row"):
        cv_lm(f"y ~ {values}", DATA)
    with pytest.raises(FormulaCVError, match="only for the earlier fit's rows"):
        fit.predict(DATA)
