import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from conftest import PROJECT, RECORDED
from formulacv.cli import main
from formulacv.compat import TEXT
from formulacv.errors import ArgumentError, DataError, FormulaCVError, FormulaCVWarning
from formulacv.files.read import read_data

FROM_R = RECORDED / "files"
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
    "printed NA": CLEAN.to_csv(index=False, na_rep="<NA>"),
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
    "world": (CSV + "World,,1,2\n", {"totals": "drop"}),
    "total at the top": (LINES[0] + "All,,1,2\n" + "".join(LINES[1:]), {"totals": "drop"}),
    "total in the middle": (CSV.replace("Lima", "World,,1,2\nLima"), {"totals": "drop"}),
    "sum of one column": (LINES[0] + "All cities,,,1235859\n" + "".join(LINES[1:]), {"totals": "drop"}),
    "subtotal": (CSV.replace("Lima", "South Total,,1234.25,1235\nLima"), {"totals": "drop"}),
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
        ("g,y\na,1\n#REF!,2\n", "spreadsheet error '#REF!'"),
        ("d\n2020-01-02 10:00 XYZ\n", "does not fit"),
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
        (
            "x,name\n1,audi 100 ls\n2,audi 100ls\n" + "".join(f"3,fiat {i // 2}\n" for i in range(20)),
            "'audi 100 ls', 'audi 100ls'",
        ),
        ("x,code\n1,01.11.10\n2,01.11.20\n", "If they are dates, pass date_format"),
    ],
)
def test_a_doubtful_column_is_kept_as_text_with_a_warning(read, content, message):
    with pytest.warns(FormulaCVWarning, match=message):
        assert read(content).dtypes.iloc[1] == TEXT


@pytest.mark.filterwarnings("error")
def test_names_that_seldom_recur_are_not_checked_for_spelling():
    names = read_data(PROJECT / "data" / "auto.csv")["name"]
    assert {"audi 100 ls", "audi 100ls"} <= set(names)


@pytest.mark.parametrize("pair", [("Male", "male"), ("US", "U.S."), ("Москва", "москва")])
def test_one_label_typed_two_ways_needs_an_answer(read, pair):
    content = "g,y\n" + "".join(f"{label},1\n" for label in [*pair, "other", "other"])
    with pytest.raises(DataError, match="look like one label"):
        read(content)
    assert read(content, col_types={"g": "text"}).g.nunique() == 3
    assert read("g,y\n" + "dose 1.5,1\ndose 15,2\n" * 2).g.nunique() == 2


def test_na_adds_marks_unless_its_list_is_complete(read):
    content = "g,y,z\nNA,NA,-99\nb,?,2\n"
    assert read(content, na=["?", -99]).isna().sum().tolist() == [1, 2, 1]
    assert read(content, na=["", "?"]).isna().sum().tolist() == [0, 2, 0]
    assert read("g,y\n?,1\nb,2\n", na="NA").g.tolist() == ["?", "b"]


def test_options_keep_what_only_looks_wrong(read):
    assert len(read(CSV + "Total,,1,2\n", totals="keep")) == 6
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
    assert frame.dtypes.tolist() == ["boolean", "bool", TEXT]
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
    expected = pd.DataFrame({"y": [1.5, 2.5, None], "g": ["a", "b", np.nan]}, ["first", "second", "third"])
    assert_frame_equal(read_data(FROM_R / name, decimal="," if "2" in name else None), expected)


def test_row_names_that_reshape_makes_stay_apart(read):
    assert read('"","y"\n"1.1",5\n"1.10",6\n').y.to_dict() == {"1.1": 5, "1.10": 6}


def test_row_numbers_from_r_are_not_a_column():
    expected = pd.DataFrame({"y": [1.5, None, 3], "x": [1, None, 2]})
    assert_frame_equal(read_data(FROM_R / "numbered.csv"), expected)


@pytest.mark.parametrize("name", ["quoted.txt", "quoted.csv"])
def test_quotes_that_r_escapes_are_kept(name):
    assert read_data(FROM_R / name).text.tolist() == ['a 5" nail', 'say "no"', "C:\\temp", '"', "a b"]


@pytest.mark.parametrize("texts", [["C:\\a\\", "D:\\b\\"], ['{"a": "\\"b\\""}', "x"], ['a\\"b', "c"]])
def test_a_backslash_is_just_text_where_quotes_are_doubled(read, texts):
    frame = pd.DataFrame({"a": texts, "b": texts[::-1]})
    assert_frame_equal(read(frame.to_csv(index=False, quoting=1)), frame)


@pytest.mark.parametrize("top", [True, False])
def test_a_sum_of_the_other_rows_is_a_total_whatever_its_label(read, top):
    rows = [f'place {i},2007,{i},"{i + 1},500"\n' for i in range(1, 6)]
    rows.insert(0 if top else 5, 'Earth,2007,15,"22,500"\n')
    content = "place,year,a,b\n" + "".join(rows)
    with pytest.raises(DataError, match=r"'Earth'.*looks like a total"):
        read(content, thousands=",")
    assert read(content, thousands=",", totals="drop").a.to_dict() == dict(enumerate(range(1, 6)))
    assert len(read(content, thousands=",", totals="keep")) == 6


def test_a_sum_by_chance_is_not_a_total(read):
    assert len(read("a,b,c\n2,2,5\n1,0,1\n0,1,7\n1,0,2\n0,1,3\n0,0,4\n")) == 6
    assert len(read("a,b\n10,2\n1,3\n2,1\n3,7\n4,2\n")) == 5


def test_stopping_above_a_note_does_not_hide_a_total(read):
    with pytest.raises(DataError, match="'World'"):
        read("year,place,y\n2007,a,1\n2007,b,2\n2007,World,9\nSource: a survey,,\n", nrows=3)


@pytest.mark.parametrize("label", ["Total SA", "All Saints", "World Bank"])
def test_a_name_that_resembles_a_total_is_data(read, label):
    assert len(read(f"name,y\n{label},9\na,1\nb,2\n")) == 3


def test_a_total_may_be_named_beside_its_code(read):
    assert read("code,name,y\nWLD,World,9\nPER,Peru,1\nTCD,Chad,2\n", totals="drop").y.tolist() == [1, 2]


@pytest.mark.parametrize("quote", ["", '"', " "])
def test_na_among_codes_needs_an_answer(read, quote):
    content = "g,y\n" + "".join(f"{quote}{code}{quote},1\n" for code in ["NA", "EU", "EU27", ""])
    with pytest.raises(DataError, match="'NA' among codes such as 'EU'"):
        read(content)
    assert read(content, na="").g.count() == read(content, na="NA").g.count() + 1 == 3


@pytest.mark.parametrize("cells", ['"EU" NA "US"', "EU  US", "M NA F", "YES NA NO", "east NA west"])
def test_a_gap_that_cannot_be_a_code_is_missing(read, cells):
    content = "g,y\n" + "".join(f"{cell},1\n" for cell in cells.split(" "))
    assert read(content).g.isna().tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("first", "dtype"), [(2**53, "Int64"), (-(2**62), "Int64"), (10**19, TEXT), (10**24, TEXT)]
)
@pytest.mark.parametrize("gap", ["", "NA", " ."])
def test_long_ids_keep_every_digit(read, first, dtype, gap):
    ids = read(f"id,y\n{first},1\n{gap},2\n{first + 1},3\n", na=".").id
    assert ids.dtype == dtype
    assert [int(value) for value in ids.dropna()] == [first, first + 1]


@pytest.mark.parametrize(
    ("cells", "date_format", "expected"),
    [
        ("1/13/2020 1:30 PM|1/2/2020 12:30 am", None, "2020-01-13 13:30|2020-01-02 00:30"),
        ("1/13/2020 1 PM|1/2/2020 12 AM", None, "2020-01-13 13:00|2020-01-02"),
        ("13.1.2020|1.2.2020 13:30:05.5", None, "2020-01-13|2020-02-01 13:30:05.5"),
        ("2020-01-13|2020-01-02 1:30 PM", None, "2020-01-13|2020-01-02 13:30"),
        ("1 May 2020|2 Sept 2020 10:00", None, "2020-05-01|2020-09-02 10:00"),
        ("2020-01-01T00:00:00+01:00|2020-07-01T00:00:00+02:00", None, "2019-12-31 23:00Z|2020-06-30 22:00Z"),
        ("1/2/2020|2/2/2020 1:30 PM", "%d/%m/%Y", "2020-02-01|2020-02-02 13:30"),
        ("1/2/2020|2/2/2020 13:30", "%d/%m/%Y %H:%M", "2020-02-01|2020-02-02 13:30"),
        ("2020-01-02|2020-01-03", "%Y-%d-%m", "2020-02-01|2020-03-01"),
        ("01022020|13022020", "%d%m%Y", "2020-02-01|2020-02-13"),
        ("2020.01|2020.10", "%Y.%m", "2020-01-01|2020-10-01"),
        ("Jan 2020|Feb 2020", "%b %Y", "2020-01-01|2020-02-01"),
        ("01.11.10|01.11.20", "%d.%m.%y", "2010-11-01|2020-11-01"),
    ],
)
def test_dates_and_times_keep_their_meaning(read, cells, date_format, expected):
    frame = read("d,y\n" + "".join(f"{cell},112020\n" for cell in cells.split("|")), date_format=date_format)
    assert frame.d.tolist() == [pd.Timestamp(value) for value in expected.split("|")]
    assert frame.y.dtype == "int64"


def test_each_date_column_has_its_own_format(read):
    content = "a,b,c,d\n01/02/2020,2020-02-01,1 Feb 2020,2/1/20\n01/02/2020,2020-02-01,1 Feb 2020,2/1/20\n"
    frame = read(content, date_format="%d/%m/%Y", col_types={"d": "%m/%d/%y"})
    assert (frame == pd.Timestamp("2020-02-01")).all(axis=None)


def test_a_date_format_is_never_ignored(read):
    with pytest.raises(DataError, match="no column has dates in the date_format"):
        read(CSV, date_format="%d/%m/%Y")
    with pytest.raises(DataError, match="'1/13/2020' does not fit"):
        read("d\n1/2/2020\n1/13/2020\n", date_format="%d/%m/%Y")


@pytest.mark.parametrize(
    "codes", [["01.11.10", "01.13.49"], ["1234-56-78", "2345-67-89"], ["40/50/60", "30/40/50"]]
)
def test_codes_that_resemble_dates_are_text(read, codes):
    assert read("code\n" + "\n".join(codes)).code.tolist() == codes


def test_col_types_settle_what_a_column_is(read):
    content = "zip,g,flag,big\n01,NA,T,1\n1,EU,F,100000000000000000000\n,US,T,3\n"
    frame = read(content, na="", col_types={"zip": "text", "flag": "text", "big": "numeric"})
    expected = {"zip": ["01", "1", np.nan], "g": ["NA", "EU", "US"], "flag": list("TFT"), "big": [1, 1e20, 3]}
    assert_frame_equal(frame, pd.DataFrame(expected))
    with pytest.raises(DataError, match="'g' should be numeric, but holds 'EU'"):
        read(content, col_types={"g": "numeric"})


def test_naming_a_type_does_not_hide_a_code(read):
    with pytest.raises(DataError, match="'NA' among codes"):
        read("g,y\nNA,1\nEU,2\n", col_types={"g": "text"})


def test_the_command_takes_the_options(tmp_path, capsys):
    rows = "".join(f"{'0' * (i % 2)}1,{i % 7}\n" for i in range(20))
    (tmp_path / "d.csv").write_text(f"g,y\nTotal,57\n{rows}")
    assert main([str(tmp_path / "d.csv"), "y ~ factor(g)", "--col-types", "g=text", "--totals", "drop"]) == 0
    assert main([str(FROM_R / "survey.sav"), "day ~ 1", "--col-types", "g"]) == 2
    assert "COLUMN=TYPE" in capsys.readouterr().err


@pytest.mark.parametrize(
    "name",
    ["d.xlsx", "d.dta", "d.parquet", "d.rds", "d.RData", "d.csv.gz", "d.xls", "d.sav", "d.sas7bdat", "d.ods"],
)
@pytest.mark.filterwarnings("ignore::UserWarning:rdata")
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
        {"labels": True},
        {"totals": "sum"},
        {"date_format": "dd/mm/yyyy"},
        {"date_format": "%Q"},
        {"date_format": "%d/%m/%Y %H:%M %p"},
        {"col_types": "text"},
        {"col_types": {"pop": "txt"}},
        {"col_types": {"popp": "text"}},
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
