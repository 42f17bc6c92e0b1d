"""A sheet is read as the CSV of its cells, so that both get the same checks and types."""

import csv
import io
import re
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

import pandas as pd

from formulacv.errors import DataError
from formulacv.files.columns import NUMBER
from formulacv.files.layout import choose_table
from formulacv.files.text import parse

if TYPE_CHECKING:
    from python_calamine import CalamineSheet


def read_excel(file: Path, *, table: str | None = None, **options: Any) -> pd.DataFrame:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum, load_workbook

    with file.open("rb") as content, load_workbook(content) as book:
        found = [about for about in book.sheets_metadata if about.typ == SheetTypeEnum.WorkSheet]
        if table is None:
            found = [about for about in found if about.visible == SheetVisibleEnum.Visible]
        else:
            choose_table("sheet", [about.name for about in found], table)
        names = [table] if table else [about.name for about in found]
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=True) for name in names}
    unsaved = {name: _unsaved_formulas(file, name) for name in names}
    # Pass over empty sheets, and notes beside a table of numbers.
    names = [name for name in names if sheets[name].start or unsaved[name]]
    names = [name for name in names if unsaved[name] or _has_number(sheets[name])] or names
    name = choose_table("sheet", names, table)

    rows: list[list[Any]] = sheets[name].to_python(skip_empty_area=False, preserve_errors=True)
    for (top, left), (bottom, _) in sheets[name].merged_cell_ranges:
        for row in rows[top + 1 : bottom + 1]:  # A label merged down several rows belongs to each of them.
            row[left : left + 1] = rows[top][left : left + 1]
    skip = options.get("skip", 0)
    nrows = options.get("nrows")
    filled = [place for place in range(skip, len(rows)) if rows[place].count("") < len(rows[place])]
    end = filled[nrows] + 1 if nrows and nrows < len(filled) else float("inf")
    for cell in unsaved[name]:
        if skip < int(re.sub(r"\D", "", cell) or end) <= end:
            raise DataError(f"the formula in {cell} has no saved value. Open and save the file in Excel.")

    body = [rows[place] for place in filled[1:][:nrows]]
    kinds = map(_cell_type, zip(*body, strict=True))
    cell_types = {place: kind for place, kind in enumerate(kinds) if kind}
    point = options.get("decimal", ".")
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [repr(cell).removesuffix(".0").replace(".", point) if type(cell) is float else cell for cell in row]
        for row in rows
    )
    return parse(lambda: io.StringIO(text.getvalue()), sep=",", cell_types=cell_types, **options)


def _has_number(sheet: "CalamineSheet") -> bool:
    return any(re.match(NUMBER + "(,|$)", str(cell)) for row in sheet.iter_rows() for cell in row)


def _cell_type(cells: tuple[object, ...]) -> str | None:
    """What a column's cells say of it that their text does not: that they are dates, or codes such as 01."""
    texts = {cell.strip() for cell in cells if type(cell) is str}
    numbers = [text for text in texts if re.fullmatch(NUMBER, text)]
    if any(re.fullmatch(r"0\d+", text) for text in numbers) or len(set(map(float, numbers))) < len(numbers):
        return "text"
    return (
        "ISO8601"
        if 2 * sum(isinstance(cell, date) for cell in cells) > len(cells) - cells.count("")
        else None
    )


def _unsaved_formulas(file: Path, name: str) -> list[str]:
    """The cells whose formula has never been worked out. calamine gives them as empty."""
    if not is_zipfile(file):
        return []
    with ZipFile(file) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return []
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        sheet = next(item for item in book.iterfind(".//{*}sheet") if item.get("name") == name)
        link = next(value for key, value in sheet.items() if key.endswith("}id"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = next(item.attrib["Target"] for item in links if item.get("Id") == link)
        content = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    if not re.search(rb"[<:]f[ >]", content):
        return []
    unsaved = []
    zeros = []
    saved = False
    for _, cell in ElementTree.iterparse(io.BytesIO(content)):
        if cell.tag.endswith("}c") and cell.find("{*}f") is not None:
            value = cell.findtext("{*}v")
            place = cell.get("r", "a cell")
            if value is None or (not value and cell.get("t") != "str"):
                unsaved.append(place)
            elif value == "0":
                zeros.append(place)
            else:
                saved = True
        elif cell.tag.endswith("}row"):
            cell.clear()
    # XlsxWriter saves 0 for every formula, and asks Excel to work them out on opening.
    pending = not saved and book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
    return unsaved + zeros * pending
