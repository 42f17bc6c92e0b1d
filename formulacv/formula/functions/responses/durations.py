"""`Surv`, which writes a time that may be censored."""

from functools import partial

import numpy as np

from formulacv.errors import DataError, FormulaError, listed
from formulacv.formula.functions.registry import Frozen, alike, define, scalar, word
from formulacv.formula.values import Factor, Floats, Matrix, Value, numbers, side_by_side

# R's codes for what is known of an event: that it came after the time, at it, before it, or between two.
LATER = 0
EVENT = 1
EARLIER = 2
WITHIN = 3
# The columns of a time that may be censored on the left or in an interval. Otherwise there are two.
INTERVAL_COLUMNS = ("time1", "time2", "status")

_TYPES = ("right", "left", "interval", "interval2")


@define("Surv")
def censored_time(
    time: Value,
    time2: Value | None = None,
    event: Value | None = None,
    type: Value | None = None,
    origin: Value | float = 0,
) -> Frozen:
    """The survival package's response. How the events are coded is settled once, on all the rows."""
    given = [value for value in (time2, event) if value is not None]
    kind = word("type", ("counting" if len(given) == 2 else "right") if type is None else type)
    if kind not in _TYPES:
        raise FormulaError(
            f"the type must be one of {listed(_TYPES)}, and not {kind!r}. For an event between two times, "
            "write Surv(from, to, type = 'interval2'). Late entry is not supported."
        )
    start = scalar("origin", origin)
    if kind == "right" and not given:
        return Frozen(partial(_uncensored, start), time)
    if len(given) != 1 + (kind == "interval"):
        needed = {"interval": "two times and an event", "interval2": "two times"}.get(kind)
        raise FormulaError(f"the type {kind!r} takes {needed or 'a time and an event'}.")
    if kind in ("interval", "interval2"):
        return Frozen(partial(_coded_intervals if kind == "interval" else _intervals, start), time, *given)
    codes = _status(given[0])
    censored_code = int(np.max(codes, initial=0, where=~np.isnan(codes)) == 2)
    return Frozen(partial(_one_sided, kind, start, censored_code), time, *given)


def _columns(*values: Value) -> list[Floats]:
    return list(np.broadcast_arrays(*alike(*map(numbers, values))))


def _status(event: Value) -> Floats:
    if isinstance(event, Factor):
        example = event.levels[-1] if event.levels else "died"
        raise DataError(f"the event is text or a factor. Say which level it is, as in status == {example!r}.")
    return numbers(event)


def _check_codes(status: Floats, allowed: range, advice: str) -> None:
    if not (np.isin(status, allowed) | np.isnan(status)).all():
        found = [f"{code:g}" for code in np.unique(status[~np.isnan(status)])]
        raise DataError(f"the event has the values {listed(found, 6)}. {advice}")


def _uncensored(origin: float, time: Value) -> Matrix:
    return _one_sided("right", origin, 0, time, np.ones(1))


def _one_sided(kind: str, origin: float, censored_code: int, time: Value, event: Value) -> Matrix:
    times, status = _columns(time, _status(event))
    advice = "Code it as 0 and 1, or 1 and 2, with the larger for an event; or write it as in status == 2."
    _check_codes(status, range(censored_code, censored_code + 2), advice)
    times = times - origin
    status = status - censored_code
    if kind == "right":
        return Matrix(("time", "status"), (times, status), side_by_side)
    return Matrix(INTERVAL_COLUMNS, (times, times, np.where(status == 0, EARLIER, status)), side_by_side)


def _coded_intervals(origin: float, time: Value, time2: Value, event: Value) -> Matrix:
    first, second, status = _columns(time, time2, _status(event))
    advice = "Code it as 0 if right-censored, 1 for an event, 2 if left-censored and 3 for an interval."
    _check_codes(status, range(4), advice)
    second = np.where(status == WITHIN, second, first)
    if backwards := np.count_nonzero(second < first):
        raise DataError(f"{backwards:,} of the intervals end before they start. Mend or drop those rows.")
    status = np.where((status == WITHIN) & (first == second), EVENT, status)
    return Matrix(INTERVAL_COLUMNS, (first - origin, second - origin, status), side_by_side)


def _intervals(origin: float, time: Value, time2: Value) -> Matrix:
    """An end that is missing or infinite is open."""
    lower, upper = _columns(time, time2)
    has_lower = np.isfinite(lower)
    has_upper = np.isfinite(upper)
    status = np.select([has_lower & has_upper, has_lower, has_upper], [WITHIN, LATER, EARLIER], np.nan)
    return _coded_intervals(origin, np.where(has_lower, lower, upper), upper, status)
