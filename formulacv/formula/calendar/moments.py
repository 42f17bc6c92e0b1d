"""A time that the user names in an argument, such as "1962Q1" or (1962, 1), placed on a timeline."""

from datetime import date
from numbers import Real
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulacv.errors import ArgumentError
from formulacv.formula.calendar.timeline import Timeline

Moment: TypeAlias = str | date | pd.Period | np.datetime64 | tuple[int, ...] | list[int]


def time_bound(name: str, given: Moment | float, timeline: Timeline, *, last: bool) -> float | str:
    """The first value of R's `time` that an argument takes in, or the `last`. A date comes as text."""
    _, times, frequency = timeline.calendar
    is_dated = times.dtype.kind == "M"
    time = timeline.time_meant(_as_number(given) if not is_dated else given)
    try:
        if isinstance(time, tuple | list) and not is_dated:
            year, season = time if len(time) == 2 else (*time, 1)
            time = year + (season - 1) / frequency
        elif not isinstance(time, Real) or is_dated:
            span = pd.Period(str(time))
            moment = span.end_time.floor("s") if last else span.start_time
            if is_dated:
                are_days = (times == times.astype("M8[D]")).all()
                return str(moment.date() if are_days else moment)
            # A period counts from its start, and it is taken if any of it lies within the bound.
            per_year = max(frequency, 1)
            time = np.floor((moment.year + (moment.month - 1) / 12) * per_year + 1e-6) / per_year
        # Fractions of a year, such as 1990.083, are matched as R matches them, with a little room.
        is_exact = frequency < 1 or frequency in (1, 2, 4)
        room = 0 if is_exact else (0.1 if last else -0.1) / frequency
        return round(float(time) + room, 3 + int(np.log10(max(frequency, 1))))
    except (TypeError, ValueError):
        raise ArgumentError(
            f"{name} must be a time such as '1962Q1', (1962, 1), '1962' or '1962-03-31'; got {given!r}."
        ) from None


def within_bound(name: str, given: Moment | float, timeline: Timeline, *, last: bool) -> NDArray[np.bool_]:
    """Marks the rows from the time that the argument `name` gives, or up to it if it is the `last`."""
    edge = time_bound(name, given, timeline, last=last)
    bound = np.datetime64(edge) if isinstance(edge, str) else edge
    times = timeline.by_row(timeline.calendar.time)
    return times <= bound if last else times >= bound


def _as_number(given: Moment | float) -> Moment | float:
    """Text such as "120" or "202012" is the number that the index has. Four digits are a whole year."""
    if not (isinstance(given, str) and given.replace(".", "", 1).isdecimal()):
        return given
    is_year = given.isdecimal() and 1700 <= int(given) < 2200
    return given if is_year else float(given)
