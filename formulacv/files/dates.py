"""Dates and times that are written as text."""

import re

import pandas as pd

from formulacv.errors import DataError, warn
from formulacv.files.layout import option

_MONTH = "(?i:(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6})"
_DAY = (
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d"
    rf"|\d\d?[- ]?{_MONTH}[- ]?(?:\d\d){{1,2}}|{_MONTH} \d\d?,? \d{{4}})"
)
_CLOCK = r"(?:T|,? +)(\d\d?:\d\d.*|\d\d? ?[AaPp][Mm])"
DATE = f"{_DAY}(?:{_CLOCK})?"


def parsed(values: pd.Series, date_format: str) -> pd.Series:
    """The values as dates, each with or without a time of day. Those that do not fit are missing."""
    dates = _parsed(values, date_format)
    if dates.hasnans:
        rest = values[dates.isna()]
        day = re.sub("[T, ]+%[HI][^dmbBYy]*$", "", date_format)
        days = _parsed(rest.str.replace(_CLOCK, "", regex=True), day)
        clocks = rest[days.notna()].str.replace(f"^.*?(?:{_CLOCK})?$", r"1970-01-01 \1", regex=True)
        # pandas 2 would drop a zone that it does not know, such as EST.
        unknown = clocks.str.replace(r"(?i)UTC|GMT|Z|[AP]\.?M", "", regex=True).str.contains("[A-Z]")
        times = _parsed(clocks.str.strip().mask(unknown, "?"), "mixed") - pd.Timestamp(0, tz="UTC")
        dates = dates.dt.as_unit("us").fillna((days + times).dt.as_unit("us"))
    zoned = values.str.contains(r":\d\d(?:\.\d+)? ?(?:Z|UTC|GMT|[-+]\d\d:?(?:\d\d)?)$").any()
    return dates if zoned else dates.dt.tz_localize(None)


def _parsed(values: pd.Series, date_format: str) -> pd.Series:
    places, distinct = values.factorize()
    dates = pd.to_datetime(distinct.to_numpy(), format=date_format, errors="coerce", utc=True, cache=False)
    return pd.Series(dates[places], values.index)


def as_dates(values: pd.Series, name: str, formats: list[str]) -> pd.Series:
    """The values as dates, in the one of the `formats` that fits them all."""
    readings = [parsed(values, date_format) for date_format in formats]
    best = max(readings, key=pd.Series.count)
    if best.hasnans:
        stray = values[best.isna()].iloc[0]
        raise DataError(
            f"column {name!r} holds dates, but {stray!r} does not fit their format. Correct it in the file, "
            f"pass date_format (--date-format) or, if it means missing, {option('na', stray)}. "
            f"To keep them as text, pass {option('col_types', {name: 'text'})}."
        )
    if any(not other.hasnans and not other.equals(best) for other in readings):
        raise DataError(
            f"column {name!r} holds dates such as {values.iloc[0]!r}, where the day or the month could come "
            f"first. Pass {' or '.join(option('date_format', date_format) for date_format in formats)}. "
            f"If columns differ, give each its own, as in {option('col_types', {name: formats[0]})}."
        )
    return best


def found_dates(values: pd.Series, name: str) -> pd.Series | None:
    """The values as dates in the format that they show, or None if they only resemble dates."""
    sample = next(value for value in values if re.fullmatch(DATE, value))
    day = re.sub(_CLOCK, "", sample)
    if re.fullmatch(r"\d\d\.\d\d\.\d\d", day) and day == sample:  # Product codes look the same.
        if not parsed(values, "%d.%m.%y").hasnans:
            warn(
                f"column {name!r} holds codes such as {sample!r}, and was read as text. If they are dates, "
                f"pass {option('date_format', '%d.%m.%y')}; if not, {option('col_types', {name: 'text'})}."
            )
        return None
    shape = re.sub(r"\d{4}", "%Y", re.sub(_MONTH, "%b", day))
    shape = re.sub(r"\d\d?", "{}", shape if "%Y" in shape else f"{shape[:-2]}%y")
    if "%b" in shape:
        values = values.str.replace(_MONTH, r"\1", regex=True)
        formats = [shape.format("%d")]
    elif shape.startswith("%Y"):
        formats = ["ISO8601"]
    else:
        formats = [shape.format("%d", "%m"), shape.format("%m", "%d")]
    days = values.head(200).str.replace(_CLOCK, "", regex=True)
    fits = {date_format: _parsed(days, date_format).notna().mean() for date_format in formats}
    best = [date_format for date_format in fits if fits[date_format] == max(0.5, *fits.values())]
    if best and "%y" in shape:
        choices = " or ".join(option("date_format", date_format) for date_format in best)
        raise DataError(
            f"column {name!r} holds dates with a two-digit year, such as {sample!r}. Give their format, "
            f"as in {choices}; 69 to 99 then mean the 1900s. To keep them as text, pass "
            f"{option('col_types', {name: 'text'})}."
        )
    return as_dates(values, name, best) if best else None
