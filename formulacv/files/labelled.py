"""Stata, SPSS and SAS files, whose numbers may carry labels or stand for dates. They are read as by haven."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from formulacv.compat import as_text
from formulacv.errors import ArgumentError, listed, suggest, warn

# The `labels` option: whether to make factors of the labelled columns, or of which.
Labels = bool | list[str]
# For each column that has them, the label of each code.
ValueLabels = Mapping[str, Mapping[Any, str]]

# The display formats that mark a date or a date-time: its origin, the seconds in its unit, and its zone.
# Years, quarters, months and times of day stay numbers.
_Calendar = dict[str, tuple[str, float, str | None]]
_STATA: _Calendar = {"%-?t[cC]": ("1960-01-01", 0.001, "UTC"), "%-?t?d": ("1960-01-01", 86400, None)}
_SPSS: _Calendar = {"DATETIME|YMDHMS": ("1582-10-14", 1, "UTC"), "[AEJS]?DATE": ("1582-10-14", 1, None)}
_SAS: _Calendar = {
    "DATETIME|DATEAMPM|(IS|[BE])8601D[TZ]": ("1960-01-01", 1, "UTC"),
    "DATE|WEEKDATE|DDMMYY|MMDDYY|YYMMDD|(IS|[BE])8601DA": ("1960-01-01", 86400, None),
}
# How a table of Stata's labels stores the missing codes .a to .z.
_MISSING_CODES = {2147483622 + i: f".{letter}" for i, letter in enumerate("abcdefghijklmnopqrstuvwxyz")}
# Before Stata 14, whose format is 118, text is in Windows-1252. pandas reads it as Latin-1, which has
# control characters in place of the euro sign, dashes and curly quotes.
_FIRST_UNICODE_FORMAT = 118
_WINDOWS_1252 = {code: bytes([code]).decode("cp1252", "replace") for code in range(0x80, 0xA0)}


def read_stata(file: Path, *, labels: Labels = False) -> pd.DataFrame:
    """Read a .dta file. pandas does that several times faster than pyreadstat."""
    plain = {"convert_dates": False, "convert_categoricals": False, "preserve_dtypes": False}
    with pd.read_stata(file, iterator=True, **plain) as reader:
        frame = reader.read()
        tables = reader.value_labels()
        formats = dict(zip(frame, reader._fmtlist, strict=True))
        known = {name: tables[key] for name, key in zip(frame, reader._lbllist, strict=True) if key in tables}
        is_old = reader._format_version < _FIRST_UNICODE_FORMAT
    if is_old:
        for name in frame.select_dtypes(exclude="number"):
            frame[name] = frame[name].map(
                {text: text.translate(_WINDOWS_1252) for text in frame[name].unique()}
            )
        for name, table in known.items():
            known[name] = {code: text.translate(_WINDOWS_1252) for code, text in table.items()}
    chosen = chosen_labels(known, labels)
    # A missing code that has a label, such as .a for "refused", becomes a level.
    tagged = [name for name in chosen if _MISSING_CODES.keys() & chosen[name]]
    if tagged:
        numbers = {text: code for code, text in _MISSING_CODES.items()}
        for name, column in pd.read_stata(file, columns=tagged, convert_missing=True, **plain).items():
            codes = column[frame[name].isna()].map(str).map(numbers)
            frame[name] = frame[name].fillna(codes[codes.isin(chosen[name])])
    return _decoded(frame, formats, _STATA, chosen)


def read_spss(file: Path, *, labels: Labels = False, encoding: str | None = None) -> pd.DataFrame:
    from pyreadstat import read_sav

    frame, about = read_sav(file, encoding=encoding, disable_datetime_conversion=True)
    chosen = chosen_labels(about.variable_value_labels, labels)
    return _decoded(frame, about.original_variable_types, _SPSS, chosen)


def read_sas(file: Path, *, encoding: str | None = None) -> pd.DataFrame:
    from pyreadstat import read_sas7bdat, read_xport

    read = read_xport if file.suffix.lower() == ".xpt" else read_sas7bdat
    frame, about = read(file, encoding=encoding, disable_datetime_conversion=True)
    return _decoded(frame, about.original_variable_types, _SAS, {})


def _decoded(
    frame: pd.DataFrame, formats: Mapping[str, str | None], calendar: _Calendar, labels: ValueLabels
) -> pd.DataFrame:
    """The frame with empty text missing, numbers in a date's format as dates, and `labels` as factors."""
    for name, column in frame.items():
        if not pd.api.types.is_numeric_dtype(column):
            frame[name] = as_text(column.mask(column == ""))
            continue
        kinds = [kind for kind in calendar if re.match(kind, formats[name] or "")]
        if kinds:
            origin, unit, zone = calendar[kinds[0]]
            frame[name] = as_times(column.to_numpy() * float(unit), origin).tz_localize(zone)
    return with_labels(frame, labels)


def as_times(seconds: np.ndarray, origin: str = "1970-01-01") -> pd.DatetimeIndex:
    """Seconds since `origin` as date-times."""
    # Whole seconds are converted apart, since a float cannot hold centuries of microseconds.
    fraction, whole = np.modf(np.where(np.isfinite(seconds), seconds, np.nan))
    return pd.DatetimeIndex(
        np.datetime64(origin) + whole.astype("timedelta64[s]") + np.round(fraction * 1e6).astype("m8[us]")
    )


def chosen_labels(known: ValueLabels, labels: Labels) -> ValueLabels:
    """The value labels of the columns that the user wants as factors."""
    if isinstance(labels, bool):
        return known if labels else {}
    stray = [name for name in labels if name not in known]
    if stray:
        raise ArgumentError(
            f"labels names {stray[0]!r}, which has no value labels.{suggest(stray[0], known)}"
        )
    return {name: known[name] for name in labels}


def with_labels(frame: pd.DataFrame, labels: ValueLabels) -> pd.DataFrame:
    """Make factors as haven's as_factor does: levels in the order of the codes, and one for each label."""
    for name, known in labels.items():
        codes = sorted({*known, *frame[name].dropna().unique()})
        label_of = {
            code: known.get(code, code if isinstance(code, str) else f"{code:.15g}") for code in codes
        }
        frame[name] = pd.Categorical(frame[name].map(label_of), list(dict.fromkeys(label_of.values())))
        if len(codes) > len(known):
            warn(
                f"column {name!r} was read as a factor, but only some values have labels: "
                f"{listed(known.values())}. To keep its numbers, give labels a list of the other columns."
            )
    return frame
