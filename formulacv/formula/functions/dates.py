"""Functions of dates and date-times."""

from collections.abc import Callable, Iterable
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from formulacv.errors import FormulaError, check_choice
from formulacv.formula.functions.registry import Frozen, alike, define, scalar, word
from formulacv.formula.times import DAY, as_times, as_type_of, dated, in_one_unit, is_time
from formulacv.formula.values import Factor, Floats, Times, Value, clock, numbers, take, text

SECONDS = {"secs": 1, "mins": 60, "hours": 3600, "days": DAY, "weeks": 7 * DAY}


def _zone(tz: Value | str) -> ZoneInfo | None:
    name = word("tz", tz)
    try:
        return ZoneInfo(name) if name else None
    except (KeyError, ValueError, OSError):
        raise FormulaError(f"{name!r} is not a time zone such as 'UTC' or 'America/Chicago'.") from None


def _parsed(x: Value, format: Value | None) -> Value:
    """Text as dates by a format such as "%d/%m/%Y". Without one, it is left to be read as ISO."""
    if format is None or not isinstance(x, Factor):
        return x
    try:
        moments = pd.to_datetime([*x.levels, None], format=word("format", format), errors="coerce")
    except ValueError as error:
        raise FormulaError(f"this format cannot be read: {error}") from None
    if moments.tz:
        raise FormulaError("a format cannot read time zones; convert the column with pd.to_datetime.")
    return moments.to_numpy()[x.codes]


@define("as.Date")
def as_date(x: Value, format: Value | None = None, *, tz: Value | str = "UTC") -> Value:
    """As in R, a date-time gives its date in UTC unless `tz` says otherwise."""
    x = _parsed(x, format)
    if isinstance(x, Factor | Times):
        zoned = getattr(x, "zone", None) is not None
        x = as_type_of(np.empty(0, "M8[D]"), as_times(x, _zone(tz)) if zoned else x)
    return np.floor(numbers(x)).astype("M8[D]")


@define("as.POSIXct")
def as_date_time(x: Value, tz: Value | str = "", format: Value | None = None) -> Times:
    if isinstance(x, Factor):
        return as_times(_parsed(x, format), _zone(tz))
    return as_times(x, _zone(tz)) if isinstance(x, Times) else Times(_seconds(x), _zone(tz))


def _seconds(x: Value) -> Floats:
    return as_times(x).values if is_time(x) else numbers(x)


@define("difftime")
def difftime(time1: Value, time2: Value, *, units: Value | str = "auto") -> Frozen:
    """By default R picks the unit by the smallest difference. It is then frozen."""
    unit = check_choice("units", word("units", units), ["auto", *SECONDS])
    if unit == "auto":
        least = np.fmin.reduce(np.abs(_difference(1, time1, time2)), initial=np.inf)
        unit = next((name for name in ["days", "hours", "mins"] if SECONDS[name] <= least < np.inf), "secs")
    return Frozen(partial(_difference, SECONDS[unit]), time1, time2)


def _difference(unit: int, *sides: Value) -> Floats:
    later, earlier = in_one_unit(*(x if is_time(x) else as_times(x) for x in alike(*sides)))
    return (as_times(later).values - as_times(earlier).values) / unit


def shifted(operation: np.ufunc, x: Value, y: Value) -> Value | Frozen:
    """A sum or difference with a date on at least one side."""
    if operation is np.subtract and is_time(x) and is_time(y) and Times in (type(x), type(y)):
        return difftime(x, y)
    x, y = in_one_unit(*alike(x, y))
    like = None if is_time(x) and is_time(y) else x if is_time(x) or operation is np.subtract else y
    return dated(like, operation(numbers(x), numbers(y)))


def _as_text(x: Value, spell: Callable[[pd.DatetimeIndex], Iterable[str]]) -> Factor:
    times = as_times(x)
    codes, distinct = pd.factorize(times.values)
    return take(text([*spell(clock(dated(times, distinct))), None]), codes)  # type: ignore[return-value]


@define("format", "strftime")
def formatted(x: Value, format: Value | None = None) -> Factor:
    if not is_time(x):
        raise FormulaError("only dates can be formatted here; for numbers, write as.character(round(x, 1)).")
    usual = "%Y-%m-%d %H:%M:%S" if isinstance(x, Times) else "%Y-%m-%d"
    return _as_text(x, lambda moments: moments.strftime(usual if format is None else word("format", format)))


def _named(names: Callable[[pd.DatetimeIndex], Iterable[str]]) -> Callable[..., Factor]:
    return lambda x, abbreviate=False: _as_text(
        x,
        lambda moments: [name[: 3 if scalar("abbreviate", abbreviate) else None] for name in names(moments)],
    )


define("months")(_named(pd.DatetimeIndex.month_name))
define("weekdays")(_named(pd.DatetimeIndex.day_name))
define("quarters")(_named(lambda moments: [f"Q{quarter}" for quarter in moments.quarter]))
