import gzip
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from formulacv.errors import ArgumentError, DataError, FormulaCVError, FormulaCVWarning
from formulacv.files.read import read_data

FROM_R = Path(__file__).parent / "r" / "files"
CLEAN = pd.DataFrame(
    {
        "city": ["São Paulo", "None", "Lima", "null", "Oslo"],
        "day": pd.to_datetime(["2020-01-02", "2020-02-03", "2020-03-04", "2021-04-05", "2021-05-06"]),
        "gdp": [1234.5, -0.25, np.nan, 7.0, 22345.125],
        "pop": [1200, 35, 7, 1234567, 50],
    }
)
CSV = CLEAN.to_csv(index=False, lineterminator="\n")
SEMI = CSV.replace(",", ";")
LINES = CSV.splitlines(keepends=True)


def dated(spelling):
    return CLEAN.to_csv(index=False, date_format=spelling)


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="d.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_data(tmp_path / name, **options)

    return write_and_read


@pytest.fixture
def workbook(tmp_path):
    def save(merge=None, **sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        if merge:
            sheet.merge_cells(merge)
        book.save(tmp_path / "d.xlsx")
        return tmp_path / "d.xlsx"

    return save


SAME = {
    "clean": CSV,
    "semicolons": SEMI,
    "tabs": CSV.replace(",", "\t"),
    "bars": CSV.replace(",", "|"),
    "byte-order mark": "\ufeff" + CSV,
    "windows": CSV.replace("\n", "\r\n"),
    "old mac": CSV.replace("\n", "\r"),
    "blank rows": "\n,,,\n" + CSV.replace("\n", "\n\n , ,,\n  \n"),
    "late blank rows": CSV + "\n" * 200 + ",,,,,,\n",
    "spaces": CSV.replace(",", " , "),
    "trailing separators": CSV.replace("\n", ",,\n"),
    "trailing separators below the header": LINES[0] + "".join(LINES[1:]).replace("\n", ",\n"),
    "empty first column": "".join("," + line for line in LINES),
    "quotes": CLEAN.to_csv(index=False, quoting=1),
    "pandas index": CLEAN.to_csv(),
    "NA": CLEAN.to_csv(index=False, na_rep="NA"),
    "combining accent": CSV.replace("ã", "a\u0303"),
    "typeset minus": CSV.replace("-0.25", "−0.25"),
    "stata dates": dated("%d%b%Y"),
    "month names": dated("%B %d, %Y"),
    "slashes": dated("%Y/%m/%d"),
}


@pytest.mark.parametrize("kind", SAME)
def test_ordinary_variants_give_the_clean_table(read, kind):
    assert_frame_equal(read(SAME[kind]), CLEAN)


GROUPED = SEMI.replace("1234567", "1,234,567").replace("1234.5", "1,234.5")
MENDED = {
    "decimal comma": (SEMI.replace(".", ","), {"decimal": ","}),
    "thousands": (GROUPED, {"thousands": ","}),
    "german": (GROUPED.translate(str.maketrans(",.", ".,")), {"decimal": ",", "thousands": "."}),
    "title": ("Cities of the world\n\n" + CSV, {"skip": 2}),
    "padded title": ("Cities;;;\n" + SEMI, {"skip": 1}),
    "title with commas": ("Cities, 2020\n" + CSV, {"skip": 1}),
    "title as wide as the table": ("Cities, towns, output, people\n" + CSV, {"skip": 1}),
    "windows encoding": (CSV.encode("cp1252"), {"encoding": "cp1252"}),
    "utf-16": (CSV.encode("utf-16"), {"encoding": "utf-16"}),
    "question mark": (CLEAN.to_csv(index=False, na_rep="?"), {"na": "?"}),
    "dot": (CLEAN.to_csv(index=False, na_rep="."), {"na": "."}),
    "total": (CSV + "Total,,23586.375,1235859\n", {"nrows": 5}),
    "unlabelled total": (CSV + "\n,,23586.375,1235859\n", {"nrows": 5}),
    "note": (CSV + "\nFigures are provisional\n", {"nrows": 5}),
    "padded note": (CSV + "Figures are provisional,,,\n", {"nrows": 5}),
    "day first": (dated("%d/%m/%Y"), {"date_format": "%d/%m/%Y"}),
    "month first": (dated("%m/%d/%Y"), {"date_format": "%m/%d/%Y"}),
    "short year by name": (dated("%d-%b-%y"), {"date_format": "%d-%b-%y"}),
    "short year": (dated("%m/%d/%y"), {"date_format": "%m/%d/%y"}),
}


@pytest.mark.parametrize("kind", MENDED)
def test_the_option_that_the_message_names_gives_the_clean_table(read, kind):
    content, options = MENDED[kind]
    with pytest.raises(DataError) as caught:
        read(content)
    for name, value in options.items():
        assert f"{name}={value!r} (--{name.replace('_', '-')} " in str(caught.value)
    assert_frame_equal(read(content, **options), CLEAN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("a,b\n", "no rows"),
        ("a,b, a\n1,2,3\n", "more than one column is named 'a'"),
        ("a,,c\n1,2,3\n", "column 2 has values but no name"),
        ("a,b\n1,2,3\n4,5,6\n", "line 2 has 3 fields but the header has 2"),
        ("a,b\n" + "1,2\n" * 200 + "1,2,5\n", "line 202 has 3 fields"),
        ("a,b,c\n" + "1,2,3\n" * 200 + "1,2\n1,2,3\n", "line 202 has 2 fields.*fill=True"),
        ("a,b,c\n" + "x,2,3\n" * 200 + '"x,y",2\n', "line 202 has 2 fields"),
        ("x\n1,5\n2,5\n", "decimal comma"),
        ('a,b\n1,"x\n2,y\n3,"z\n4,w\n', "line 2 opens a quote"),
        ('a,b\n1,x\n2,y\n3,"z\n4,w\n', "line 4 opens a quote"),
        ("".join(LINES[1:]), "where the header should be"),
        ("3,10\n4,12\n5,19\n", "where the header should be"),
        (CSV + CSV, "header comes again"),
        ("y,x\nkg,cm\n1,2\n3,4\n5,6\n", "line 2 holds text"),
        ("g,y\na,1\n?,2\n", "column 'g' holds '\\?'"),
        (CSV.replace("2020-03-04", "2020-02-30"), "'2020-02-30' does not fit"),
        (CSV.encode("utf-16-le", "ignore").replace(b"\xe3", b"a"), "utf-16"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\n1,1\n2,<5\n3,2\n", "column 'y' looks like numbers.*'<5'"),
        ("x,y\n1,$1\n2,$5\n", r"column 'y' looks like numbers.*'\$1'"),
        ("x,g\n1,Male\n2,male\n", "'Male', 'male'"),
        ("x,iso\n1,US\n2,NA\n", "two-letter codes"),
    ],
)
def test_a_doubtful_column_is_kept_as_text_with_a_warning(read, content, message):
    with pytest.warns(FormulaCVWarning, match=message):
        assert read(content).dtypes.iloc[1] == "str"


def test_na_adds_marks_unless_its_list_is_complete(read):
    content = "g,y,z\nNA,NA,-99\nb,?,2\n"
    assert read(content, na=["?", -99]).isna().sum().tolist() == [1, 2, 1]
    assert read(content, na=["", "?"]).isna().sum().tolist() == [0, 2, 0]
    assert read("g,y\n?,1\nb,2\n", na="NA").g.tolist() == ["?", "b"]


def test_options_keep_what_only_looks_wrong(read):
    assert len(read(CSV + "Total,,1,2\n", nrows=6)) == 6
    assert read("a,b\n1,2\n3\n4,5\n", fill=True).b.isna().tolist() == [False, True, False]


def test_tables_that_only_resemble_broken_ones_are_read(read):
    assert list(read("country,1990,2000\nPeru,1.5,2\nChad,3,4\n")) == ["country", "1990", "2000"]
    assert read("id,y\n12abc34,1\n10abc20,2\n").shape == (2, 2)
    assert read("first name\nAnn Lee\nBo\n").shape == (2, 1)
    assert read("y\n1\nNA\n3\n").shape == (3, 1)
    assert read("a,b\n1,2\nNA,NA\n3,4\n").shape == (3, 2)
    assert read("sex,y\nTotal,3\nMen,1\nWomen,2\nTotal,4\n").shape == (4, 2)
    assert read('a,b\n"two\nlines",1\n\n,\nx,2\n').a.tolist() == ["two\nlines", "x"]


def test_one_day_past_the_twelfth_settles_the_order(read):
    for content in ["d\n01/02/2020\n13/02/2020\n", "d\n02/01/2020\n02/13/2020\n", "d\n1.2.2020\n13.2.2020\n"]:
        assert read(content).d.tolist() == [pd.Timestamp("2020-02-01"), pd.Timestamp("2020-02-13")]


def test_logicals_are_read_as_r_reads_them(read):
    frame = read("a,b,sex\nTRUE,T,F\nNA,F,F\nFALSE,T,F\n")
    assert frame.dtypes.astype(str).tolist() == ["boolean", "bool", "str"]
    assert frame.a.tolist() == [True, pd.NA, False]


def test_a_stray_value_far_down_leaves_the_text_as_typed(read):
    with pytest.warns(FormulaCVWarning, match="'X1'"):
        frame = read("code,y\n" + "007,1\n008,2\n" * 200_000 + "X1,3\n")
    assert set(frame.code) == {"007", "008", "X1"}


def test_every_digit_survives(read):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(
        rng.normal(size=(500, 2)) * 10.0 ** rng.integers(-30, 30, (500, 2)), columns=["a", "b"]
    )
    assert_frame_equal(read(frame.to_csv(index=False)), frame, check_exact=True)
    assert_frame_equal(read(frame.to_csv(sep=";", decimal=","), decimal=","), frame, check_exact=True)
    padded = frame.to_csv(index=False).replace("\n", "\xa0\n")
    assert_frame_equal(read(padded), frame, check_exact=True)


def test_the_extension_may_be_in_capitals_or_compressed(read, tmp_path):
    assert_frame_equal(read(gzip.compress(CSV.encode()), "D.CSV.GZ"), CLEAN)
    assert read((FROM_R / "panel.rds").read_bytes(), "D.RDS").shape == (3, 10)
    CLEAN.to_excel(tmp_path / "d.xlsx", index=False)
    assert_frame_equal(read((tmp_path / "d.xlsx").read_bytes(), "E.XLSX"), CLEAN)


@pytest.mark.parametrize("name", ["named.csv", "named2.csv", "named.txt", "named.tsv", "one.RData"])
def test_row_names_from_r_become_the_index(name):
    expected = pd.DataFrame({"y": [1.5, 2.5, None], "g": ["a", "b", None]}, ["first", "second", "third"])
    assert_frame_equal(read_data(FROM_R / name, decimal="," if "2" in name else None), expected)


def test_row_numbers_from_r_are_not_a_column():
    expected = pd.DataFrame({"y": [1.5, None, 3], "x": [1, None, 2]})
    assert_frame_equal(read_data(FROM_R / "numbered.csv"), expected)


def test_each_type_of_r_keeps_its_values():
    expected = {
        "y": [0.1 + 0.2, None, -2.5],
        "count": [1, None, 3],
        "whole": [1, 2, 3],
        "flag": pd.array([True, None, False]),
        "city": ["São Paulo", None, "NA"],
        "size": pd.Categorical(["small", None, "large"], ["small", "medium", "large"]),
        "grade": pd.Categorical(["b", "a", "b"], ["b", "a"], ordered=True),
        "day": pd.to_datetime(["1960-02-29", None, "2024-01-02"]),
        "time": pd.to_datetime(["2020-01-01 12:30:00", None, "1999-12-31 23:59:59"]),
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


def test_sheets_are_chosen_only_where_there_is_no_doubt(workbook):
    rows = [["x", "y"], [1, 2.5], [3, 4.5]]
    assert read_data(workbook(notes=[["About the data"]], data=rows)).y.tolist() == [2.5, 4.5]
    path = workbook(old=rows, new=rows[:2])
    assert len(read_data(path, table="new")) == 1
    with pytest.raises(DataError, match="'old', 'new'"):
        read_data(path)
    with pytest.raises(ArgumentError, match="got 'newer'"):
        read_data(path, table="newer")


def test_a_sheet_gives_the_values_that_it_shows(workbook):
    path = workbook(data=[["Title"], [], ["g", "y"], ["a", 1.5], [None, "2,5"], ["b", 3]], merge="A4:A5")
    with pytest.raises(DataError, match="skip=2"):
        read_data(path)
    assert read_data(path, skip=2, decimal=",").to_dict("list") == {"g": list("aab"), "y": [1.5, 2.5, 3]}
    with pytest.raises(DataError, match="B2 has no saved value"):
        read_data(workbook(data=[["x", "y"], [1, "=A2*2"]]))


def test_stata_labels_become_unordered_factors_and_its_missing_codes_missing(tmp_path):
    path = tmp_path / "d.dta"
    frame = pd.DataFrame({"size": [2, 1, 2], "age": np.int8([30, 77, 41]), "city": ["a", "", "b"]})
    frame["day"] = CLEAN.day
    labels = {"size": {1: "small", 2: "large"}, "age": {99: "refused"}}
    frame.to_stata(
        path, write_index=False, value_labels=labels, convert_dates={"day": "td"}, time_stamp=CLEAN.day[0]
    )
    path.write_bytes(path.read_bytes().replace(b"\x01\0\0\0\x4d", b"\x01\0\0\0\x66"))  # 77 becomes .a
    expected = frame.assign(
        size=pd.Categorical(["large", "small", "large"], ["small", "large"]),
        age=[30, None, 41],
        city=["a", None, "b"],
        day=frame.day.dt.as_unit("s"),
    )
    assert_frame_equal(read_data(path), expected)
    frame.to_stata(path, write_index=False, value_labels={"age": {77: "refused"}})
    with pytest.warns(FormulaCVWarning, match="only some values have labels"):
        assert read_data(path).age.tolist() == ["30", "refused", "41"]


def test_parquet_keeps_levels_dates_and_a_named_index(tmp_path):
    frame = CLEAN.assign(size=pd.Categorical(list("babab"), ["b", "a"]))
    frame.assign(day=frame.day.dt.date).set_index("city").to_parquet(tmp_path / "d.parquet")
    assert_frame_equal(read_data(tmp_path / "d.parquet"), frame.assign(day=frame.day.dt.as_unit("ms")))
    frame.to_parquet(tmp_path / "d.parquet")
    assert_frame_equal(read_data(tmp_path / "d.parquet"), frame)


@pytest.mark.parametrize("name", ["d.xlsx", "d.dta", "d.parquet", "d.rds", "d.RData", "d.csv.gz", "d.xls"])
def test_a_damaged_or_unknown_file_gets_our_error(read, name):
    with pytest.raises(DataError, match=name):
        read(CSV, name)


@pytest.mark.parametrize(
    "options",
    [
        {"sep": ";;"},
        {"skip": -1},
        {"nrows": 0},
        {"encoding": "ansii"},
        {"table": "a"},
        {"thousands": ",", "decimal": ","},
    ],
)
def test_a_bad_or_idle_option_is_named(read, options):
    with pytest.raises(ArgumentError, match=next(iter(options))):
        read(CSV, **options)


def test_a_missing_file_or_reader_is_explained(read, tmp_path, monkeypatch):
    read(CSV, "cities.csv")
    with pytest.raises(DataError, match=r"Did you mean 'cities\.csv'"):
        read_data(tmp_path / "citys.csv")
    monkeypatch.setattr("formulacv.files.read.find_spec", lambda name: None)
    with pytest.raises(DataError, match=r"needs rdata.*pip install rdata"):
        read_data(FROM_R / "panel.rds")


@pytest.mark.filterwarnings("ignore::formulacv.errors.FormulaCVWarning")
@given(st.lists(st.sampled_from([*',,;\t\n\n\n" .-a1', "NA", "2020-01-01", "1/2/2020", "TRUE"]), max_size=40))
def test_any_text_gives_a_table_or_a_message_of_our_own(tmp_path_factory, pieces):
    path = tmp_path_factory.mktemp("any") / "d.csv"
    path.write_text("a,b\n" + "".join(pieces))
    try:
        assert len(read_data(path))
    except FormulaCVError as error:
        assert error.__cause__ is None
