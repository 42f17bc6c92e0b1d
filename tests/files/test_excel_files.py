import warnings
from datetime import date, datetime
from zipfile import ZipFile

import openpyxl
import pandas as pd
import pytest
import xlwt

from conftest import RECORDED
from formulacv import read_data
from formulacv.errors import ArgumentError, DataError, FormulaCVWarning

pytestmark = pytest.mark.filterwarnings("error")


def rewritten(path, old, new):
    """The workbook with a piece of its XML replaced, as another program would have saved it."""
    with ZipFile(path) as archive:
        parts = {
            name: archive.read(name).replace(b"<v></v>", b"<v/>").replace(b"<v />", b"<v/>")
            for name in archive.namelist()
        }
    assert any(old in content for content in parts.values())
    with ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content.replace(old, new))
    return path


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


def test_only_a_formula_that_was_worked_out_has_a_value(workbook):
    rows = [["x", "y"], [1, 2], [3, 4], ["=A2*2", "=A2*2"]]
    with pytest.raises(DataError, match="A4 has no saved value"):
        read_data(workbook(data=rows))
    assert len(read_data(workbook(data=rows), nrows=2)) == 2
    assert read_data(rewritten(workbook(data=rows), b"<v/>", b"<v>2</v>")).y.tolist() == [2, 4, 2]
    assert len(read_data(rewritten(workbook(data=rows), b"><f>", b' t="str"><f>'))) == 2
    zeros = rewritten(workbook(data=rows), b"<v/>", b"<v>0</v>")
    with pytest.raises(DataError, match="A4 has no saved value"):
        read_data(zeros)
    assert read_data(rewritten(zeros, b'fullCalcOnLoad="1"', b"")).y.tolist() == [2, 4, 0]


def test_an_error_cell_is_not_silently_missing(workbook):
    path = workbook(data=[["x", "y"], [1, 2], ["#N/A", "#DIV/0!"], [3, 4], [5, 6]])
    with pytest.warns(FormulaCVWarning, match="#DIV/0!"):
        assert read_data(path).y[1] == "#DIV/0!"
    assert read_data(path, na="#DIV/0!").count().tolist() == [3, 3]


def test_text_cells_that_numbers_would_merge_stay_text(workbook):
    rows = [["zip", "section", "y", "01"], ["01", "1.1", "2.5", 1], ["1", "1.10", 3, 2]]
    expected = {"zip": ["01", "1"], "section": ["1.1", "1.10"], "y": [2.5, 3], "01": [1, 2]}
    assert read_data(workbook(data=rows)).to_dict("list") == expected
    assert read_data(workbook(data=rows), col_types={"zip": "numeric"}).zip.tolist() == [1, 1]


def test_date_format_is_for_text_and_not_for_date_cells(workbook):
    rows = [
        ["cell", "text"],
        [date(2020, 1, 2), "2020-02-01"],
        [datetime(2020, 1, 3, 12), "2020-03-01 12:00"],
    ]
    frame = read_data(workbook(data=rows), date_format="%Y-%d-%m")
    assert frame.cell.tolist() == frame.text.tolist() == [pd.Timestamp(row[0]) for row in rows[1:]]


def test_an_old_sheet_property_and_a_far_empty_cell_change_nothing(workbook):
    path = rewritten(workbook(data=[["x", "y"], [1, 2]]), b"<sheetPr>", b'<sheetPr synchVertical="1">')
    far = b'<row r="1048576"><c r="XFD1048576" s="0"/></row></sheetData>'
    assert read_data(rewritten(path, b"</sheetData>", far)).to_dict("list") == {"x": [1], "y": [2]}


def test_the_old_format_is_read(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for place, cell in enumerate(["y", 1.5, 2]):
        sheet.write(place, 1, cell)
    sheet.write(0, 0, "g")
    sheet.write_merge(1, 2, 0, 0, "a")
    book.save(tmp_path / "d.xls")
    assert read_data(tmp_path / "d.xls").to_dict("list") == {"g": ["a", "a"], "y": [1.5, 2]}


def test_reading_leaves_the_warnings_of_other_threads_alone(workbook, monkeypatch):
    paths = [workbook(data=[["d", "y"], ["13/01/2020", 2]]), RECORDED / "files/coded.rds"]
    for path in paths:
        read_data(path)  # Libraries add filters of their own when they are first imported.
    ignored = []
    monkeypatch.setattr(
        warnings, "simplefilter", lambda action, category=Warning, *_, **__: ignored.append(category)
    )
    for path in paths:
        read_data(path)
    assert Warning not in ignored
