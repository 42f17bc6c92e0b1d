"""Conversions between dates, which count in days, and date-times, which count in seconds."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import tzinfo

import numpy as np
import pandas as pd

from formulacv.errors import DataError, FormulaError
from formulacv.formula.values import Factor, Floats, Times, Value, clock, numbers, seconds

DAY = 86400


def is_time(value: object) -> bool:
    """Whether a value is dates or date-times."""
    return isinstance(value, Times) or (isinstance(value, np.ndarray) and value.dtype.kind == "M")


def dated(like: object, values: Floats) -> Value:
    """Numbers in the unit of `like`, as dates or date-times if `like` is."""
    if isinstance(like, Times):
        return replace(like, values=values)
    return (values * (DAY * 1e6)).round().astype("M8[us]") if is_time(like) else values


def as_times(x: Value, zone: tzinfo | None = None) -> Times:
    """Dates, date-times or ISO text as date-times. Those without a zone of their own are read in `zone`."""
    if isinstance(x, Factor):
        each = [_instant(level, zone) for level in x.levels]
        return Times(np.array([*each, np.nan])[x.codes], zone)
    if not is_time(x):
        raise FormulaError("dates or date-times are needed here; convert the column with pd.to_datetime.")
    if isinstance(x, Times) and (x.zone is not None or zone is None):
        return x if zone is None else replace(x, zone=zone)
    return Times(seconds(_localized(clock(x), zone)), zone)


def as_type_of(like: Value, x: Value) -> Value:
    """Dates, date-times or text, in the unit and zone of `like`."""
    if isinstance(like, Times):
        return as_times(x, like.zone)
    return x if isinstance(x, np.ndarray) else clock(as_times(x)).tz_localize(None).to_numpy()


def in_one_unit(*values: Value) -> Sequence[Value]:
    """Values that meet in one operation. Beside a date-time, a date is its midnight in that zone."""
    times = [value for value in values if isinstance(value, Times)]
    if not times:
        return values
    zone = next((value.zone for value in times if value.zone is not None), None)
    for value in times:
        if len(value) > 1 and value.zone is None and not same_clock(replace(value, zone=zone)):
            raise DataError(
                "one of these has a time zone and one has none; give it one with .dt.tz_localize."
            )
    return [as_times(value, zone) if is_time(value) else _in_seconds(value) for value in values]


def same_clock(times: Times) -> bool:
    """Whether the zone's clock is UTC's at these times, so that having the zone changes nothing."""
    return clock(times).tz_localize(None).equals(clock(Times(times.values)))


def _in_seconds(value: Value) -> Value:
    return numbers(value) * DAY if isinstance(value, np.ndarray) and value.dtype.kind == "m" else value


def _instant(text: str, zone: tzinfo | None) -> float:
    try:
        moment = pd.to_datetime([text.strip()], format="ISO8601")
    except ValueError:
        raise FormulaError(f"{text!r} is not a date such as 2020-01-31, or 2020-01-31 09:30.") from None
    return seconds(moment if moment.tz else _localized(moment, zone))[0]


def _localized(moments: pd.DatetimeIndex, zone: tzinfo | None) -> pd.DatetimeIndex:
    # A time that the clocks show twice is taken as the first of the two.
    return moments.tz_localize(zone, ambiguous=np.ones(len(moments), bool), nonexistent="shift_forward")
