"""Users' files as data frames: the clean file's table, or a message that names the cause and the fix."""

import csv
import io
import os
import re
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, DataError, FormulaCVError, check_count, listed, suggest, warn
from formulacv.files.columns import NUMBER, option
from formulacv.files.text import check_names, parse, read_text, with_row_names


def read_data(
    path: str | os.PathLike[str],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    skip: int | None = None,
    nrows: int | None = None,
    fill: bool = False,
    encoding: str | None = None,
    na: str | Iterable[str] | None = None,
    date_format: str | None = None,
    table: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Stata, Parquet, .rds or .RData file, chosen by its extension.

    Where a file could mean two tables, the error names the option that settles it:

    - `sep`, `decimal`, `thousands`: the marks between fields and within numbers.
    - `skip`: the lines above the header. `nrows`: the rows of data, if totals or notes follow.
    - `fill`: read the fields that a short line lacks as missing.
    - `encoding`: such as "cp1252" or "utf-16"; the default is UTF-8.
    - `na`: more text that means missing, besides "NA" and empty cells. A value or list that has "" or "NA"
      is taken as complete, so ``na=""`` keeps "NA" as text.
    - `date_format`: such as "%d/%m/%Y".
    - `table`: the sheet of a workbook, or the data frame in an .RData file.

    R: ``read.csv``, ``readxl::read_excel``, ``haven::read_dta``, ``readRDS``, ``load``.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "prices.csv")
    ...     _ = path.write_text("good;price\\ntea;1,5\\nrice;?\\n")
    ...     read_data(path, decimal=",", na="?")
       good  price
    0   tea    1.5
    1  rice    NaN
    """
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"path must be the name of a file; got a {type(path).__name__}.")
    file = Path(path).expanduser()
    if not os.path.isfile(file):
        nearby = os.listdir(file.parent) if os.path.isdir(file.parent) else []
        raise DataError(f"no file {str(path)!r}.{suggest(file.name, set(nearby) - {file.name})}")
    options = _checked(
        sep=sep, decimal=decimal, thousands=thousands, skip=skip, nrows=nrows, fill=fill or None,
        encoding=encoding, na=na, date_format=date_format, table=table,
    )  # fmt: skip
    reader, package, allowed = _FORMATS.get(file.suffix.lower(), _TEXT)
    if idle := [name for name in options if name not in allowed.split()]:
        raise ArgumentError(f"{idle[0]} does nothing for {file.name}; leave it out.")
    if package and not find_spec(package):
        raise DataError(
            f"reading {file.name} needs {package}, from the files extra. Run: pip install {package}"
        )
    try:
        frame = reader(file, **options)
    except FormulaCVError as error:
        raise type(error)(f"{file.name}: {error}") from None
    except (Warning, MemoryError):
        raise
    except UnicodeError:
        raise DataError(
            f"{file.name}: the text is not in the encoding {encoding or 'UTF-8'}. For a file from Windows "
            f"pass {option('encoding', 'cp1252')}, or for Unicode text {option('encoding', 'utf-16')}."
        ) from None
    except Exception as error:  # Each library has its own errors for a damaged file.
        raise DataError(f"{file.name} cannot be read as its extension says: {error}") from error
    if frame.empty:
        raise DataError(f"{file.name} has no rows of data.")
    return frame


def _checked(**given: Any) -> dict[str, Any]:
    """The options that were given, each in the form that the readers take."""
    options = {name: value for name, value in given.items() if value is not None}
    for name, value in options.items():
        if name in ("skip", "nrows"):
            options[name] = check_count(name, value, least=int(name == "nrows"))
        elif name == "na":
            several = isinstance(value, Iterable) and not isinstance(value, str)
            options[name] = [str(item).strip() for item in (value if several else [value])]
        elif name == "sep" and value in ("tab", r"\t"):
            options[name] = "\t"
        elif name in ("sep", "decimal", "thousands") and not (isinstance(value, str) and len(value) == 1):
            raise ArgumentError(f"{name} must be one character; got {value!r}.")
    if options.get("thousands") == ".":
        options.setdefault("decimal", ",")
    if options.get("thousands") == options.get("decimal", "."):
        raise ArgumentError(f"thousands and decimal must differ; both are {options['thousands']!r}.")
    return options


def _choose(kind: str, names: list[str], table: str | None) -> str:
    if not names:
        raise DataError(f"it holds no {kind} with data.")
    if table is None and len(names) > 1:
        raise DataError(
            f"it holds the {kind}s {listed(names)}. Choose one, as in {option('table', names[0])}."
        )
    if table is not None and table not in names:
        raise ArgumentError(f"table must be one of the {kind}s {listed(names)}; got {table!r}.")
    return table or names[0]


def _read_excel(file: Path, *, table: str | None = None, **options: Any) -> pd.DataFrame:
    """A sheet is read as the CSV of its cells, so that both get the same checks and types."""
    from openpyxl import load_workbook

    with warnings.catch_warnings(action="ignore"):  # About styles and extensions, not values.
        book = load_workbook(file)
        names = [sheet.title for sheet in book.worksheets]
        if table is None:  # Pass over hidden and empty sheets, and notes beside a table of numbers.
            names = [n for n in names if book[n].sheet_state == "visible" and any(map(any, book[n].values))]
            names = [n for n in names if any(map(_has_number, book[n].rows))] or names
        sheet = book[_choose("sheet", names, table)]
        formulas = [cell.coordinate for row in sheet.rows for cell in row if cell.data_type == "f"]
        if formulas:
            sheet = load_workbook(file, data_only=True)[sheet.title]
    for place in formulas:
        if sheet[place].value is None and sheet[place].data_type == "n":
            raise DataError(f"the formula in {place} has no saved value. Open and save the file in Excel.")
    rows = [list(row) for row in sheet.values]
    for merged in sheet.merged_cells:  # A label merged down several rows belongs to each of them.
        for row in rows[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
    point, text = options.get("decimal", "."), io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [repr(cell).replace(".", point) if isinstance(cell, float) else cell for cell in row] for row in rows
    )
    return parse(lambda: io.StringIO(text.getvalue()), sep=",", **options)


def _has_number(cells: Iterable[Any]) -> bool:
    return any(cell.data_type == "f" or re.match(NUMBER + "(,|$)", str(cell.value)) for cell in cells)


def _read_stata(file: Path) -> pd.DataFrame:
    frame = pd.read_stata(file, order_categoricals=False, preserve_dtypes=False)
    for name in frame.select_dtypes("str"):
        frame[name] = frame[name].mask(frame[name] == "")
    for name in frame.select_dtypes("category"):
        levels = frame[name].cat.categories
        labels = [level for level in levels if isinstance(level, str)]
        if not labels:  # Only missing codes have labels.
            frame[name] = frame[name].astype(float)
        elif len(labels) < len(levels):
            shown = [level if isinstance(level, str) else f"{level:.15g}" for level in levels]
            frame[name] = frame[name].cat.rename_categories(shown)
            warn(f"column {name!r} was read as a factor, but only some values have labels: {listed(labels)}.")
    return frame


def _read_parquet(file: Path) -> pd.DataFrame:
    frame = pd.read_parquet(file, engine="pyarrow", to_pandas_kwargs={"date_as_object": False})
    return frame.reset_index([name for name in frame.index.names if name and name not in frame] or [])


def _read_r(file: Path, *, table: str | None = None, encoding: str | None = None) -> pd.DataFrame:
    from rdata.conversion import convert
    from rdata.parser import parse_file

    with warnings.catch_warnings(action="ignore"):  # About classes, such as tibble, that add nothing here.
        warnings.filterwarnings("error", "Exception while decoding")
        saved = parse_file(file)
        value = partial(
            convert, constructor_dict=_R_CLASSES, default_encoding=encoding or saved.extra.encoding or "utf-8"
        )
        # An .RData file is a chain of named objects. Functions and fits among them stay unconverted.
        objects, link = {}, saved.object
        while link.tag is not None:
            objects[str(value(link.tag))], link = link.value
        frames = {
            name: item
            for name, item in (objects or {file.stem: link}).items()
            if item.info.type.name == "VEC" and item.info.object
            if "data.frame" in value(item.attributes)["class"]
        }
        try:
            return value(frames[_choose("data frame", list(frames), table)])
        except UserWarning:
            raise UnicodeError from None


def _r_frame(columns: dict[str, Any], attributes: dict[str, Any]) -> pd.DataFrame:
    check_names(map(str, attributes["names"]))
    frame = pd.DataFrame({str(name): _r_column(str(name), column) for name, column in columns.items()})
    labels = attributes["row.names"]
    return frame if np.ma.is_masked(labels) else with_row_names(frame, labels)


def _r_column(name: str, values: Any) -> Any:
    if np.ma.is_masked(values):
        return pd.Series(values, dtype="boolean" if values.dtype == bool else float)
    if isinstance(values, pd.Categorical | pd.Index):
        return values
    if isinstance(values, list | dict | pd.DataFrame) or np.size(values) != len(values):
        raise DataError(f"column {name!r} is a list or a matrix. Split it into plain columns in R.")
    values = np.ravel(values)  # scale() leaves a matrix of one column.
    return pd.Series(values, dtype={"i": "int64", "U": "str", "O": "str"}.get(values.dtype.kind))


def _r_factor(codes: Any, attributes: dict[str, Any]) -> pd.Categorical:
    levels = pd.Index(attributes["levels"], dtype="str").fillna("NA")  # addNA() makes NA a level.
    return pd.Categorical.from_codes(np.ma.filled(codes, 0) - 1, levels, "ordered" in attributes["class"])


def _r_time(numbers: Any, attributes: dict[str, Any]) -> pd.DatetimeIndex:
    seconds: np.ndarray = np.ma.filled(np.ma.asarray(numbers, float), np.nan) * (
        86400 if "Date" in attributes["class"] else 1
    )
    return pd.DatetimeIndex(np.round(seconds * 1e6).astype("datetime64[us]"))


def _r_integer64(bits: np.ndarray, attributes: dict[str, Any]) -> np.ndarray:
    """data.table's large integers are stored in the bits of doubles."""
    return np.ma.masked_equal(bits.view(np.int64), np.iinfo(np.int64).min)


def _refuse(file: Path) -> pd.DataFrame:
    raise DataError(
        f"{file.suffix} files are not read. Save it as .csv or .xlsx, or unpack it if it is an archive."
    )


_R_CLASSES: dict[Any, Any] = {
    "data.frame": _r_frame,
    "factor": _r_factor,
    "Date": _r_time,
    "POSIXct": _r_time,
    "integer64": _r_integer64,
}

# By extension: the reader, the optional package that it needs, and the options that it takes.
_Format = tuple[Callable[..., pd.DataFrame], str | None, str]
_TEXT: _Format = (read_text, None, "sep decimal thousands skip nrows fill encoding na date_format")
_FORMATS: dict[str, _Format] = {
    **dict.fromkeys(
        [".xlsx", ".xlsm"], (_read_excel, "openpyxl", "table decimal thousands skip nrows na date_format")
    ),
    **dict.fromkeys([".parquet", ".pq"], (_read_parquet, "pyarrow", "")),
    **dict.fromkeys([".rdata", ".rda"], (_read_r, "rdata", "table encoding")),
    ".rds": (_read_r, "rdata", "encoding"),
    ".dta": (_read_stata, None, ""),
    **dict.fromkeys(
        [".xls", ".xlsb", ".ods", ".sav", ".sas7bdat", ".json", ".feather", ".zip"], (_refuse, None, "")
    ),
}
