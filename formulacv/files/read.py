"""Users' files as data frames: the clean file's table, or a message that names the cause and the fix."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd

from formulacv.errors import (
    ArgumentError,
    DataError,
    FormulaCVError,
    check_choice,
    check_count,
    checked,
    suggest,
)
from formulacv.files.excel import read_excel
from formulacv.files.labelled import read_sas, read_spss, read_stata
from formulacv.files.layout import option
from formulacv.files.parquet import read_parquet
from formulacv.files.rfiles import read_r
from formulacv.files.text import read_text


@checked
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
    col_types: Mapping[str, str] | None = None,
    totals: str | None = None,
    labels: bool | str | Iterable[str] = False,
    table: str | None = None,
) -> pd.DataFrame:
    """Read a text, Excel, Stata, SPSS, SAS, Parquet or R file, chosen by its extension, or a Parquet folder.

    Where a file could mean two tables, the error names the option that settles it:

    - `sep`, `decimal`, `thousands`: the marks between fields and within numbers.
    - `skip`: the lines above the header. `nrows`: the rows of data, if notes follow.
    - `fill`: read the fields that a short line lacks as missing.
    - `encoding`: such as "cp1252" or "utf-16"; the default is UTF-8.
    - `na`: more text that means missing, besides "NA" and empty cells. A value or list that has "" or "NA"
      is taken as complete, so ``na=""`` keeps "NA" as text.
    - `date_format`: such as "%d/%m/%Y".
    - `col_types`: the types of some columns, as in ``{"zip": "text"}``. Each is "text", "numeric" or a
      date format.
    - `totals`: "drop" or "keep" the rows that look like totals.
    - `labels`: make factors of the columns that have value labels, or of those that it names. By default
      they keep their codes.
    - `table`: the sheet of a workbook, or the data frame in an .RData file.

    R: ``read.csv``, ``readxl::read_excel``, ``haven::read_dta``, ``haven::as_factor``, ``readRDS``, ``load``.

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
    extension = "." + file.name.lower().rpartition(".")[2] if "." in file.name else ""
    if os.path.isdir(file):
        if not any(any(file.glob(part)) for part in ("*.parquet", "*.pq", "*=*/")):
            raise DataError(f"{str(path)!r} is a folder, and holds no Parquet files. Name one file.")
        extension = ".parquet"
    elif not os.path.isfile(file):
        nearby = os.listdir(file.parent) if os.path.isdir(file.parent) else []
        raise DataError(f"no file {str(path)!r}.{suggest(file.name, set(nearby) - {file.name})}")
    options = _reader_options(
        sep=sep, decimal=decimal, thousands=thousands, skip=skip, nrows=nrows, fill=fill or None,
        encoding=encoding, na=na, date_format=date_format, col_types=col_types, totals=totals,
        labels=None if labels is False else labels, table=table,
    )  # fmt: skip
    reader, package, allowed = next((_FORMATS[key] for key in _FORMATS if extension in key.split()), _TEXT)
    idle = [name for name in options if name not in allowed.split()]
    if idle:
        raise ArgumentError(f"{idle[0]} does nothing for {file.name}; leave it out.")
    if package and not find_spec(package.replace("-", "_")):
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


def _reader_options(**given: Any) -> dict[str, Any]:
    """The options that were given, each in the form that the readers take."""
    options = {name: value for name, value in given.items() if value is not None}
    for name, value in options.items():
        if name in ("skip", "nrows"):
            options[name] = check_count(name, value, least=int(name == "nrows"))
        elif name == "na":
            several = isinstance(value, Iterable) and not isinstance(value, str)
            options[name] = [str(item).strip() for item in (value if several else [value])]
        elif name == "labels" and not isinstance(value, bool):
            options[name] = list(value) if pd.api.types.is_list_like(value) else [value]
        elif name == "totals":
            check_choice(name, value, ["drop", "keep"])
        elif name == "date_format":
            _check_date_format(name, value)
        elif name == "col_types":
            if not isinstance(value, Mapping):
                raise ArgumentError(f"col_types must be a dict such as {{'zip': 'text'}}; got {value!r}.")
            for kind in value.values():
                if kind not in ("text", "numeric"):
                    _check_date_format("each of col_types", kind, "'text', 'numeric' or ")
        elif name == "sep" and value in ("tab", r"\t"):
            options[name] = "\t"
        elif name in ("sep", "decimal", "thousands") and not (isinstance(value, str) and len(value) == 1):
            raise ArgumentError(f"{name} must be one character; got {value!r}.")
    if options.get("thousands") == ".":
        options.setdefault("decimal", ",")
    if options.get("thousands") == options.get("decimal", "."):
        raise ArgumentError(f"thousands and decimal must differ; both are {options['thousands']!r}.")
    return options


def _check_date_format(name: str, value: object, others: str = "") -> None:
    if "%H" in str(value) and "%p" in str(value):
        raise ArgumentError(f"{name} needs %I for the hour beside %p, since %H ignores AM and PM.")
    with suppress(ValueError, re.error):
        if isinstance(value, str) and ("%" in value or value == "ISO8601"):
            pd.to_datetime(["0"], format=value, errors="coerce")
            return
    raise ArgumentError(f"{name} must be {others}a date format such as '%d/%m/%Y'; got {value!r}.")


def _refuse(file: Path) -> pd.DataFrame:
    raise DataError(
        f"{file.suffix} files are not read. Save it as .csv or .xlsx, or unpack it if it is an archive."
    )


# By extension: the reader, the optional package that it needs, and the options that it takes.
_Format = tuple[Callable[..., pd.DataFrame], str | None, str]
_CELLS = "decimal thousands skip nrows na date_format col_types totals"
_TEXT: _Format = (read_text, None, f"sep fill encoding {_CELLS}")
_FORMATS: dict[str, _Format] = {
    ".xlsx .xlsm .xls": (read_excel, "python-calamine", f"table {_CELLS}"),
    ".parquet .pq": (read_parquet, "pyarrow", ""),
    ".rdata .rda": (read_r, "rdata", "table encoding labels"),
    ".rds": (read_r, "rdata", "encoding labels"),
    ".dta": (read_stata, None, "labels"),
    ".sav .zsav": (read_spss, "pyreadstat", "encoding labels"),
    ".sas7bdat .xpt": (read_sas, "pyreadstat", "encoding"),
    ".xlsb .ods .json .feather .zip": (_refuse, None, ""),
}
