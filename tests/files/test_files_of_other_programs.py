"""Files as the World Bank, polars, old versions of Stata and R's workspaces have them."""

from datetime import date

import pandas as pd
import polars as pl
import pytest

from conftest import RECORDED
from formulacv import FormulaCVError, read_data


def written(folder, text):
    (folder / "data.csv").write_text(text)
    return folder / "data.csv"


@pytest.mark.parametrize("years", [["2016"], ["2016", "2015"], ["2020", "2000", "2010"]])
def test_years_in_a_header(tmp_path, years):
    frame = pd.DataFrame({"country": ["Chile", "France", "India"]} | dict.fromkeys(years, (1.5, 2, 30)))
    frame.to_csv(tmp_path / "wide.csv", index=False)
    frame.rename(columns={year: int(year) for year in years}).to_excel(tmp_path / "wide.xlsx", index=False)
    for name in "wide.csv", "wide.xlsx":
        pd.testing.assert_frame_equal(read_data(tmp_path / name), frame)


@pytest.mark.parametrize("text", ["Ann,2016\nBob,1990\nCy,2001\n", "a,2016\nb,35\na,4100\n"])
def test_a_row_of_data_with_a_year_is_no_header(tmp_path, text):
    with pytest.raises(FormulaCVError, match="skip=0"):
        read_data(written(tmp_path, text))
    assert list(read_data(written(tmp_path, text), skip=0))[1] == "2016"


@pytest.mark.parametrize(
    "key", [[1, 1, 2, None], ["a b", "a b", "c/d", "01"], [date(2020, 1, k) for k in (1, 1, 2, 3)]]
)
def test_partitions_from_polars(tmp_path, key):
    frame = pl.DataFrame({"y": [1.0, 2, 3, 4], "key": key})
    (folder := tmp_path / "run=3").mkdir()
    frame.write_parquet(folder / "whole.parquet")
    whole = read_data(folder / "whole.parquet")
    assert list(whole) == ["y", "key"]
    frame.write_parquet(folder / "parts", partition_by="key")
    pd.testing.assert_frame_equal(read_data(folder / "parts").sort_values("y", ignore_index=True), whole)
    (folder / "whole.parquet").unlink()
    assert read_data(tmp_path)["run"].tolist() == [3] * 4


@pytest.mark.parametrize("version", [114, 117])
def test_old_stata_text_is_windows_1252(tmp_path, version):
    path = tmp_path / "old.dta"
    frame = pd.DataFrame({"text": ["AAAA", ""], "band": pd.Categorical(["AAAA", "é"])})
    frame.to_stata(path, version=version, write_index=False)
    path.write_bytes(path.read_bytes().replace(b"AAAA", "€5–9".encode("cp1252")))
    found = read_data(path, labels=True)
    assert found["text"].dropna().tolist() == ["€5–9"] and found["band"].tolist() == ["€5–9", "é"]


def test_a_data_frame_among_other_objects():
    found = read_data(RECORDED / "files" / "workspace.RData")
    assert found.to_dict("list") == {"heavy": [0, 1, 1, 0, 1], "size": [1, 2, 3, 4, 2]}


BANK = pd.DataFrame(
    {
        "name": ["Aruba", "Arab World", "Chile", "High income", "South Asia (IDA & IBRD)", "World", "Zambia"],
        "code": ["ABW", "ARB", "CHL", "HIC", "TSA", "WLD", "ZMB"],
        "gdp": [3.5, 1, 4, 1, 5, 9, 2],
    }
)


@pytest.mark.parametrize("columns", [["name", "code"], ["name"], ["code"]])
@pytest.mark.parametrize("years", [1, 2])
def test_the_world_bank_s_groups_are_totals(tmp_path, columns, years):
    path = written(tmp_path, pd.concat([BANK] * years)[[*columns, "gdp"]].to_csv(index=False))
    with pytest.raises(FormulaCVError, match=f"like {4 * years - 1} more"):
        read_data(path)
    assert read_data(path, totals="drop")["gdp"].tolist() == [3.5, 4, 2] * years
    assert len(read_data(path, totals="keep")) == 7 * years


def test_regions_of_your_own_are_kept(tmp_path):
    path = written(tmp_path, "region,sales\nNorth America,1\nSouth Asia,5\nEurope,3\nWorld,9\n")
    assert read_data(path, totals="drop")["sales"].tolist() == [1, 5, 3]
