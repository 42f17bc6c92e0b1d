"""The storage type never changes the answer, and random frames raise nothing but our errors."""

import contextlib
import datetime
import decimal
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from conftest import assert_close, inner
from formulacv import FormulaCVError, anova, cv_glm, cv_lm, glm, lm, model_matrix
from formulacv.formula import table

rng = np.random.default_rng(5)
N = 40
PLAIN = pd.DataFrame(
    {
        "y": rng.normal(size=N),
        "x": np.where(np.arange(N) == 3, np.nan, rng.integers(0, 800, N) / 8),
        "k": np.where(np.arange(N) == 5, np.nan, rng.integers(1, 4, N)),
        "g": pd.Series(rng.choice(["no", "Yes", "maybe"], N)).mask(np.arange(N) == 7),
        "l": pd.Series(rng.random(N) < 0.5, dtype="boolean").mask(np.arange(N) == 9),
        "t": pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 999, N), "D")).mask(
            np.arange(N) == 11
        ),
    }
)
FORMULA = "y ~ log(x + 1) + factor(k) + g * l + t + I(t > '2021-01-01') + I(g == 'no' & k > 1)"


def objects(column, convert):
    return pd.Series([None if pd.isna(value) else convert(value) for value in column], dtype=object)


STORED = {
    "nullable": PLAIN.convert_dtypes(),
    "arrow": PLAIN.convert_dtypes(dtype_backend="pyarrow"),
    "arrow dictionary": PLAIN.assign(
        g=PLAIN["g"].astype(pd.ArrowDtype(pa.dictionary(pa.int32(), pa.string())))
    ),
    "arrow dates": PLAIN.assign(t=PLAIN["t"].astype(pd.ArrowDtype(pa.date32()))),
    "arrow decimals": PLAIN.assign(x=PLAIN["x"].astype(pd.ArrowDtype(pa.decimal128(9, 3)))),
    "arrow table": pa.Table.from_pandas(PLAIN),
    "object": PLAIN.astype(object),
    "python objects": PLAIN.assign(
        x=objects(PLAIN["x"], decimal.Decimal),
        k=objects(PLAIN["k"], int),
        t=objects(PLAIN["t"], datetime.datetime.date),
    ),
    "float32": PLAIN.astype({"x": "float32", "k": "Float32"}),
    "sparse": PLAIN.astype({"x": pd.SparseDtype(float)}),
    "categories": PLAIN.astype(
        {"k": "category", "g": pd.CategoricalDtype(["maybe", "unused", "no", "Yes"])}
    ).assign(k=PLAIN["k"]),
    "periods": PLAIN.assign(t=PLAIN["t"].dt.to_period("D")),
    "polars": pl.from_pandas(PLAIN),
    "polars categorical": pl.from_pandas(PLAIN).cast({"g": pl.Categorical, "t": pl.Date, "k": pl.UInt8}),
    "polars enum": pl.from_pandas(PLAIN).cast({"g": pl.Enum(["maybe", "no", "Yes"])}),
    "dict": {name: column.tolist() for name, column in PLAIN.items()},
    "repeated labels": PLAIN.set_axis(["a", "b"] * (N // 2)),
    "index levels": PLAIN.set_index(["g", "k"]),
}


@pytest.mark.parametrize("kind", STORED)
def test_storage_does_not_change_the_answer(kind):
    expected, fit = lm(FORMULA, PLAIN), lm(FORMULA, STORED[kind])
    assert list(fit.coef().index) == list(expected.coef().index)
    assert_close(fit.coef(), expected.coef())
    assert_close(expected.predict(STORED[kind]), expected.predict(PLAIN))
    assert_close(
        cv_lm(FORMULA, STORED[kind], folds=3).table, cv_lm(FORMULA, PLAIN, folds=3).table, atol=1e-12
    )
    assert fit.nobs == N - 5


@pytest.mark.parametrize(
    "name", ["class", "a b", "a`b", "2020", "TRUE", "log", "é", "a\\b", "x.1", "(Intercept)", "np", "T"]
)
def test_any_column_name(name):
    data = PLAIN[["y", "x"]].rename(columns={"x": name})
    fit = lm("y ~ .", data)
    assert_close(fit.coef(), lm("y ~ x", PLAIN).coef())
    assert_close(lm(f"y ~ {fit.coef().index[1]}", data).coef(), fit.coef())
    assert_close(fit.update(". ~ .").predict(data), fit.predict(data))


def test_columns_that_are_not_named_by_text():
    assert list(lm("`0` ~ .", pd.DataFrame(PLAIN[["y", "x"]].to_numpy())).coef().index) == [
        "(Intercept)",
        "`1`",
    ]


def test_an_arrow_dictionary_is_sorted_like_text():
    table = pa.table({"g": pa.array(["manual", "auto"]).dictionary_encode()})
    assert list(model_matrix("~ g", table)) == ["(Intercept)", "gmanual"]


def test_round_codes_are_one_level_as_integers_and_floats():
    data = pd.DataFrame({"y": [1.0, 2, 4, 8], "k": [100_000, 200_000] * 2})
    assert_close(lm("y ~ factor(k)", data).predict({"k": [2e5, None]}), [5, np.nan])
    assert lm("y ~ 1", data.astype({"k": "category"}), subset="k != 100000").nobs == 2


def test_a_float32_equals_the_decimal_that_it_stands_for():
    assert lm("x ~ 1", {"x": np.float32([3.92, 1, 5])}, subset="x <= 3.92").nobs == 2


def test_mixed_objects_that_are_all_numbers():
    column = pd.Series([1, 2.5, decimal.Decimal(3), pd.NaT, True], dtype=object)
    assert model_matrix("~ 0 + x", {"x": column})["x"].tolist() == [1, 2.5, 3, 1]


def test_zoned_times_are_seconds_however_stored():
    data = pd.DataFrame({"t": pd.to_datetime(["1970-01-02 12:00", None]).tz_localize("Asia/Tokyo")})
    polars = pl.from_pandas(data)
    for stored in (data, data.astype(object), polars, pa.table(data), {"t": polars["t"]}):
        assert model_matrix("~ 0 + t + I(t == '1970-01-02 12:00')", stored).values.tolist() == [[97200, 0, 1]]


IDS = [10**17 + step for step in (1, 2, 3)] * 4
LONG = {
    "nullable": pd.array([None, *IDS], "Int64"),
    "unsigned": pd.array([None, *IDS], "UInt64"),
    "arrow": pd.array([None, *IDS], "int64[pyarrow]"),
    "arrow array": pa.array([None, *IDS]),
    "list": [None, *IDS],
    "decimals": [None, *map(decimal.Decimal, IDS)],
    "polars": pl.Series([None, *IDS]),
    "polars wide": pl.Series([None, *IDS], dtype=pl.Int128),
}


@pytest.mark.parametrize("kind", [*LONG, "polars frame", "arrow table"])
def test_long_ids_stay_exact(kind):
    short = pd.DataFrame({"y": PLAIN["y"][:13], "id": [None, *[1, 2, 3] * 4]})
    data = {"y": short["y"].to_numpy(), "id": LONG.get(kind, LONG["list"])}
    data = {"polars frame": pl.DataFrame, "arrow table": pa.table}.get(kind, dict)(data)
    for right in [
        "factor(id)",
        "I(id == @2) + I(id > @2)",
        "I(id %in% c(@1, @3))",
        "I(id == '@2') + I(id == max(id, na.rm = TRUE))",
        "interaction(id, y > 0)",
        "ave(y^2, id)",
        "I(id %% 10) + I((id - @0)^2)",
        "factor(ifelse(y > 0, id, @1)) + factor(pmin(id, @2))",
        "factor(id, levels = c(@3, @1, @2))",
        "factor(as.numeric(as.character(-id)))",
    ]:
        fit = lm("y ~ " + right.replace("@", str(10**16)), data)
        assert_close(fit.fitted(), lm("y ~ " + right.replace("@", ""), short).fitted())
    ours, plain = (lm("y ~ 1", one, subset="!is.na(id)").robust(cluster="id") for one in (data, short))
    assert_close(ours.se(), plain.se())
    assert_close(lm("y ~ factor(id)", data).predict({"id": IDS[1:2]}), [short["y"][2::3].mean()])


def test_only_the_columns_in_use_are_converted(monkeypatch):
    seen = []
    convert = table.from_narwhals
    monkeypatch.setattr(table, "from_narwhals", lambda column: seen.append(column.name) or convert(column))
    data = pl.from_pandas(PLAIN)
    fit = pickle.loads(pickle.dumps(lm("y ~ x", data)))
    assert set(seen) == {"x", "y"}
    data[0, "y"] = 99
    assert_close(fit.update(". ~ . + g").coef(), lm("y ~ x + g", PLAIN).coef())
    assert list(table.Table(data).whole()) == list(PLAIN)


def test_the_bins_of_pandas_are_unordered():
    data = PLAIN.assign(bin=pd.cut(PLAIN["x"], [-1, 30, 60, 100]))
    assert_close(lm("y ~ bin", data).coef(), lm("y ~ cut(x, c(-1, 30, 60, 100))", data).coef())


def test_a_wide_frame_of_mixed_types():
    wide = (
        pd.DataFrame(rng.normal(size=(N, 60)))
        .add_prefix("v")
        .astype({"v30": "float32"})
        .assign(g=PLAIN["g"].fillna("no"))
    )
    assert_close(model_matrix("~ . - g", wide).iloc[:, 1:], wide.iloc[:, :-1])


def test_levels_sort_as_in_r():
    levels = ["_x", "<5", ">5", "10", "5+", "9", "a", "A", "a b", "a-c", "ab", "b", "B", "é", "Z"]
    assert [name[1:] for name in model_matrix("~ 0 + g", {"g": levels[::-1]})] == levels


def test_a_few_codes_stored_as_text_are_a_factor():
    assert list(model_matrix("~ k", {"k": ["4", "6", "8"] * 3})) == ["(Intercept)", "k6", "k8"]


def test_missing_weights_drop_their_rows():
    fit = lm("y ~ 1", PLAIN, weights="k", subset="x > 0")
    assert "(2 observations deleted" in str(fit.summary())


numbers = st.one_of(
    st.integers(-3, 3), st.floats(-9, 9), st.sampled_from([np.nan, np.inf, 1e300, 1e-300, 0.0])
)
labels = st.sampled_from(["a", "b", "", "1", None])
dates = st.dates(datetime.date(2000, 1, 1), datetime.date(2030, 1, 1))
mixed = st.one_of(numbers, st.text(max_size=2))
cells = st.sampled_from(
    [st.integers(0, 1), st.floats(0.5, 9), numbers, st.booleans(), labels, st.none(), dates, mixed]
)
RIGHTS = [
    "x",
    "x * z",
    "poly(x, 2)",
    "factor(x) + z",
    "ns(x, 2)",
    "log(x) + cut(z, 2)",
    "0 + scale(x):z",
    "1",
    "offset(x)",
]


@st.composite
def frames(draw):
    n = draw(st.integers(0, 9))
    usually_numbers = st.one_of(st.just(st.floats(0, 1)), st.just(st.integers(0, 1)), cells)
    return pd.DataFrame(
        {name: draw(st.lists(draw(usually_numbers), min_size=n, max_size=n)) for name in "yxzw"}
    )


@pytest.mark.filterwarnings("ignore::formulacv.FormulaCVWarning")
@settings(max_examples=150)
@example(pd.DataFrame({"y": [0, 1, 0, 1], "x": 0, "z": 0, "w": [0, 1, 1, 1e-309]}), "x", "w", "binomial")
@example(pd.DataFrame({"y": 0, "x": 0, "z": 0, "w": [0, 1e-309]}), "x", "w", "binomial")
@given(
    frames(),
    st.sampled_from(RIGHTS),
    st.sampled_from([None, None, "w"]),
    st.sampled_from(["binomial", "poisson", "Gamma"]),
)
def test_random_frames_raise_only_our_errors(data, right, weights, family):
    before, formula = data.copy(), f"y ~ {right}"
    for fitter, options in [(lm, {}), (glm, {"family": family})]:
        with contextlib.suppress(FormulaCVError):
            fit = fitter(formula, data, weights=weights, **options)
            assert np.isfinite(fit.fitted()).all()
            for use in [fit.summary, fit.augment, fit.confint, fit.robust, lambda f=fit: anova(f)]:
                with contextlib.suppress(FormulaCVError):
                    use()
            assert len(fit.predict(data, interval="confidence")) == len(data)
    for folds, family_used in [(2, "gaussian"), ("loo", "gaussian"), ("z", "gaussian"), (2, family)]:
        with contextlib.suppress(FormulaCVError):
            cv = cv_glm([formula, "y ~ 1"], data, folds=folds, weights=weights, family=family_used)
            assert str(cv)
            assert len(cv.by_fold) == 2 * len(cv.folds)
    pd.testing.assert_frame_equal(data, before)


@pytest.mark.parametrize("other", [1, np.float32(0.1), True, "text", pd.NA])
@pytest.mark.parametrize("width", [4, 12])
def test_columns_read_as_arrays_give_what_they_give_as_series(other, width, monkeypatch):
    values = np.random.default_rng(width).normal(size=(N, width + 1))
    values[3, 1] = np.nan
    data = pd.DataFrame(values).add_prefix("x").assign(count=np.arange(N) % 3 * 10**5, other=other)
    formula = "x0 ~ count + factor(count) + x1:count + " + " + ".join(data.columns[1:-2])
    fit = lm(formula, data)
    expected = fit.coef(), fit.predict(data)
    data.iloc[:, 2] *= 2
    assert fit.update(". ~ .").coef().equals(expected[0])
    data.iloc[:, 2] /= 2
    with pytest.raises(FormulaCVError, match="x2 is infinite in 1 of the rows"):
        lm(formula, data.assign(x2=data["x2"].mask(data.index == 5, np.inf)))
    monkeypatch.setattr("formulacv.formula.table.stored_numbers", lambda frame, place: None)
    plain = lm(formula, data)
    assert plain.coef().equals(expected[0]) and plain.predict(data).equals(expected[1])


def test_long_ids_stay_apart_among_other_columns():
    data = pd.DataFrame(rng.normal(size=(N, 4)), columns=list("yabc")).assign(id=2**60 + np.arange(N) % 2)
    assert inner(lm("y ~ a + b + c + id + factor(id)", data)).names[-1] == f"factor(id){2**60 + 1}"


def test_one_formula_follows_each_frames_own_types():
    data = pd.DataFrame({"y": rng.normal(size=N), "x": np.arange(N) % 3})
    inner(lm("y ~ x", data)).names.clear()
    assert lm("y ~ x", data).coef().index.tolist() == ["(Intercept)", "x"]
    assert lm("y ~ x", data.astype({"x": "category"})).coef().index.tolist() == ["(Intercept)", "x1", "x2"]


def test_a_fit_does_not_hide_the_function_of_its_name():
    formula = "y ~ poly(x, 2) + shift"
    shift = np.arange(N)
    expected = cv_lm(formula, PLAIN.assign(shift=shift)).table
    poly = lm("y ~ x", PLAIN)
    assert cv_lm([poly, formula], PLAIN).table["cv_mse"].iloc[1] == pytest.approx(expected["cv_mse"].item())


def test_a_wide_frame_may_hold_big_endian_columns():
    data = pd.DataFrame(np.random.default_rng(1).integers(0, 99, (40, 10))).add_prefix("x").assign(note="a")
    swapped = data.assign(x1=data["x1"].to_numpy(">i4"), x2=data["x2"].to_numpy(">f4"))
    formula = "x0 ~ " + " + ".join(data.columns[1:-1])
    assert_close(lm(formula, swapped).coef(), lm(formula, data).coef())
