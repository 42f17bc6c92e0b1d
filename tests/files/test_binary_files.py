"""Files from R, Stata, SPSS and SAS, and Parquet. R wrote them, in tests/recorded/files.R."""

import json
import shutil
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal, assert_index_equal

from conftest import RECORDED
from formulacv import lm, read_data
from formulacv.errors import ArgumentError, DataError, FormulaCVWarning

pytestmark = pytest.mark.filterwarnings("error")
FROM_R = RECORDED / "files"
R = json.loads(FROM_R.with_suffix(".json").read_text(encoding="utf-8"))
R["survey.zsav"] = R["survey.rds"] = R["survey.sav"]


def listed(column):
    return [None if pd.isna(value) else value for value in column]


@pytest.mark.parametrize("name", [name for name in R if name.startswith("survey")])
def test_codes_dates_and_missing_values_are_havens(name):
    frame = read_data(FROM_R / name)
    assert list(frame) == list(R[name])
    for key, expected in R[name].items():
        column = frame[key]
        if expected["class"] == "Date":
            column = (column - pd.Timestamp(0)) / pd.Timedelta(days=1)
        elif expected["class"] == "POSIXct":
            column = (column - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
        assert listed(column) == expected["values"], key


@pytest.mark.parametrize("name", ["survey.dta", "survey.sav", "survey.rds"])
def test_labels_give_havens_factors(name):
    with pytest.warns(FormulaCVWarning, match="'age'.*only some values have labels"):
        frame = read_data(FROM_R / name, labels=True)
    factors = {key: column for key, column in R[name].items() if column["levels"]}
    assert list(frame.select_dtypes("category")) == list(factors)
    for key, expected in factors.items():
        assert listed(frame[key]) == expected["labels"]
        assert list(frame[key].cat.categories) == expected["levels"]
    assert list(read_data(FROM_R / name, labels=["educ"]).select_dtypes("category")) == ["educ"]
    with pytest.raises(ArgumentError, match="Did you mean 'educ'"):
        read_data(FROM_R / name, labels="edcu")


def test_empty_text_from_stata_is_missing(tmp_path):
    pd.DataFrame({"city": ["a", ""]}).to_stata(tmp_path / "d.dta", write_index=False)
    assert listed(read_data(tmp_path / "d.dta").city) == ["a", None]


def test_a_grouped_tibble_keeps_its_zones_and_long_ids():
    frame = read_data(FROM_R / "coded.rds")
    assert str(frame.stamp.dt.tz) == "America/New_York"
    assert frame.stamp.dt.hour.iloc[[0, -1]].tolist() == [0, 1]
    assert frame.local[1].tz_localize(None) == pd.Timestamp.fromtimestamp(86400)
    assert listed(frame.id[:3]) == [None, 123456789012345679, 123456789012345680]


def test_stored_contrasts_give_rs_coefficients_even_after_a_merge():
    frame = read_data(FROM_R / "coded.rds").merge(pd.DataFrame({"wave": [1, 2], "z": [0, 1]}))
    assert lm("y ~ g + h + k + m", frame).coef().to_dict() == pytest.approx(R["coded"])


def test_a_workspace_may_be_named_just_rdata(tmp_path):
    assert read_data(shutil.copy(FROM_R / "one.RData", tmp_path / ".RData")).shape == (3, 2)


QUARTERS = pd.period_range("1999Q4", periods=3, freq="Q")
MONTHS = pd.period_range("1959-12", periods=3, freq="M")
YEARS = pd.period_range("1871", periods=3, freq="Y")
DAYS = pd.to_datetime(["2020-01-30", "2020-01-31", "2020-02-04"]).as_unit("us")
TIMES = {
    **dict.fromkeys(["quarterly", "zoo_quarters", "xts_quarters"], QUARTERS),
    **dict.fromkeys(["monthly", "zoo_months"], MONTHS),
    **dict.fromkeys(["yearly", "zoo_years"], YEARS),
    **dict.fromkeys(["zoo_days", "xts_days"], DAYS),
    "weekly": pd.Index([2000 + week / 52 for week in range(3)], name="time"),
}


@pytest.mark.parametrize("name", TIMES)
def test_a_time_series_has_its_times_as_the_index(name):
    frame = read_data(FROM_R / "series.RData", table=name)
    assert_index_equal(frame.index, TIMES[name])
    values = {key: listed(column) for key, column in frame.items()}
    assert values in ({name: [1, 2, 3]}, {"a": [1, 2, None], "b": [4, 5, 6]})


def test_each_type_of_r_keeps_its_values():
    expected = {
        "y": [0.1 + 0.2, None, -2.5],
        "count": [1, None, 3],
        "whole": [1, 2, 3],
        "flag": pd.array([True, None, False]),
        "city": ["São Paulo", float("nan"), "NA"],
        "size": pd.Categorical(["small", None, "large"], ["small", "medium", "large"]),
        "grade": pd.Categorical(["b", "a", "b"], ["b", "a"], ordered=True),
        "day": pd.to_datetime(["1960-02-29", None, "2024-01-02"]).as_unit("us"),
        "time": pd.to_datetime(["2020-01-01 12:30:00", None, "1999-12-31 23:59:59"], utc=True).as_unit("us"),
        "scaled": [-1.0, 0.0, 1.0],
    }
    assert_frame_equal(read_data(FROM_R / "panel.rds"), pd.DataFrame(expected), check_exact=True)
    expected = {"x": [1.0, 2.0], "big": [5e9, None]}
    assert_frame_equal(read_data(FROM_R / "two.RData", table="tibble"), pd.DataFrame(expected))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("two.RData", "'named', 'tibble'.*table="),
        ("vector.rds", "no data frame"),
        ("twice.rds", "named 'x'"),
        ("matrix.rds", "'m' is a list or a matrix"),
    ],
)
def test_r_files_without_one_plain_table_are_refused(name, message):
    with pytest.raises(DataError, match=message):
        read_data(FROM_R / name)


def test_parquet_keeps_levels_dates_and_a_named_index(tmp_path):
    frame = pd.DataFrame({"city": ["Lima", "Oslo"], "day": pd.to_datetime(["2020-01-02", "2021-05-06"])})
    frame["size"] = pd.Categorical(["a", "b"], ["b", "a"])
    frame.assign(day=frame.day.dt.date).set_index("city").to_parquet(tmp_path / "d.parquet")
    assert_frame_equal(read_data(tmp_path / "d.parquet"), frame.assign(day=frame.day.dt.as_unit("ms")))
    frame.to_parquet(tmp_path / "d.parquet")
    assert_frame_equal(read_data(tmp_path / "d.parquet"), frame)


def test_parquet_keeps_long_ids_logicals_and_decimals(tmp_path):
    columns = {"id": [2**60 + 1, None], "n": [1, None], "flag": [True, None], "price": [Decimal("1.5"), None]}
    pq.write_table(pa.table(columns), tmp_path / "d.parquet")
    frame = read_data(tmp_path / "d.parquet")
    assert frame.dtypes.astype(str).tolist() == ["Int64", "float64", "boolean", "float64"]
    assert {key: listed(column) for key, column in frame.items()} == columns


def test_a_parquet_folder_gives_its_parts_in_order(tmp_path):
    with pytest.raises(DataError, match="holds no Parquet files"):
        read_data(tmp_path)
    (tmp_path / "_SUCCESS").touch()
    for part in range(12):
        pd.DataFrame({"y": [part]} | ({"z": [0.5]} if part > 9 else {})).to_parquet(
            tmp_path / f"part.{part}.parquet"
        )
    assert_frame_equal(read_data(tmp_path), pd.DataFrame({"y": range(12), "z": [None] * 10 + [0.5] * 2}))


def test_the_keys_of_a_partitioned_folder_are_columns(tmp_path):
    frame = pd.DataFrame({"y": [1.5, 2.5, 3.5], "year": [999, 2000, 2000], "g": ["a", "a", "b c"]})
    frame.to_parquet(tmp_path / "panel", partition_cols=["year", "g"])
    assert_frame_equal(read_data(tmp_path / "panel"), frame.astype({"year": "int32"}))
