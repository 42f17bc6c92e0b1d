"""`cut`, for numbers and for dates."""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from formulacv.errors import DataError, FormulaError, LimitError, listed
from formulacv.formula.functions.dates import SECONDS
from formulacv.formula.functions.factors import named_levels
from formulacv.formula.functions.registry import Frozen, Seen, define, finite, scalar, whole, word
from formulacv.formula.times import as_times, as_type_of, dated, is_time
from formulacv.formula.values import Factor, Floats, Times, Value, clock, labelled, level_labels, numbers

MAX_PERIODS = 1_000_000


@define("cut")
def cut(
    x: Value,
    breaks: Value,
    labels: Value | None = None,
    include_lowest: Value | bool = False,
    right: Value | None = None,
    dig_lab: Value | int = 3,
    ordered_result: Value | bool = False,
    *,
    start_on_monday: Value | bool = True,
    seen: Seen,
) -> Frozen:
    """Numbers are closed on the right by default, and dates on the left."""
    closed = not is_time(x) if right is None else bool(scalar("right", right))
    lowest = bool(scalar("include.lowest", include_lowest))
    ranked = bool(scalar("ordered", ordered_result))
    as_codes = labels is not None and not isinstance(labels, Factor) and len(labels) == 1
    if is_time(x) and isinstance(breaks, Factor) and len(breaks) == 1:
        if lowest or (labels is not None and not as_codes):
            raise FormulaError("labels and include.lowest need the breaks as dates, not as a period.")
        first = _first_period(
            seen(x), word("breaks", breaks), bool(scalar("start.on.monday", start_on_monday))
        )
        return Frozen(_Periods(*first, closed, ranked, as_codes), x)
    learned = len(breaks) == 1 or any(breaks is value for value in seen.learned)
    as_dates = is_time(x) and (is_time(breaks) or isinstance(breaks, Factor))
    edges = np.sort(numbers(as_type_of(x, breaks) if as_dates else breaks))
    known = finite(seen(x)) if learned else edges
    if len(edges) == 1:
        edges = _equal_widths(known.min(), known.max(), whole("a number of breaks", breaks, 2))
    if learned and seen.relearning:
        edges = np.unique(edges)
    if len(edges) < 2 or not (edges[1:] > edges[:-1]).all():
        raise DataError(f"the breaks must be distinct numbers; they are {listed(edges.tolist())}.")
    if is_time(x) and (labels is None or as_codes):
        starts = edges[:-1]
        if len(breaks) == 1:
            # Equal bins are named by their first dates, and not by breaks that fall at odd times.
            firsts = np.sort(known)[np.searchsorted(np.sort(known), starts, "right" if closed else "left")]
            starts = np.where(firsts < edges[1:], firsts, starts)
        names = tuple(level_labels(dated(x, starts)))
    elif labels is None or as_codes:
        names = interval_names(edges, closed, lowest, whole("dig.lab", dig_lab, 1, 22))
    elif len(labels) != len(edges) - 1:
        raise FormulaError(f"there are {len(edges) - 1} intervals but {len(labels)} labels.")
    else:
        names = named_levels(labels, len(labels))
    # Learned breaks that cover the training values must cover any others too.
    open_ends = learned and edges[0] <= known.min(), learned and edges[-1] >= known.max()
    lowest |= learned and seen.relearning
    return Frozen(_Bins(edges, names, closed, lowest, open_ends, ranked, as_codes), x)


@dataclass(frozen=True, eq=False)
class _Bins:
    """What `cut` learned, as a function from numbers to their bins."""

    edges: Floats
    names: tuple[str, ...]
    right: bool
    include_lowest: bool
    open_ends: tuple[bool, bool]
    ordered: bool
    as_codes: bool

    def __call__(self, x: Value) -> Value:
        values = numbers(x)
        last = len(self.names) - 1
        codes = np.searchsorted(self.edges, values, "left" if self.right else "right") - 1
        codes[codes > last] = -1
        if self.include_lowest:
            codes[values == self.edges[0]] = 0
            codes[values == self.edges[-1]] = last
        if self.open_ends[0]:
            codes[values < self.edges[0]] = 0
        if self.open_ends[1]:
            codes[values > self.edges[-1]] = last
        if self.as_codes:
            return np.where(codes < 0, np.nan, codes + 1.0)
        return labelled(codes, self.names, self.ordered)


def _equal_widths(low: float, high: float, count: int) -> Floats:
    margin = (high - low or abs(low) or 1) / 1000
    edges = (
        np.linspace(low, high, count + 1)
        if high > low
        else np.linspace(low - margin, high + margin, count + 1)
    )
    edges[[0, -1]] = low - margin, high + margin
    return edges


def interval_names(edges: Floats, right: bool, include_lowest: bool, digits: int) -> tuple[str, ...]:
    """R's labels for the bins between `edges`, such as (1,2], with enough digits to tell them apart."""
    # R pads Inf to the width of -Inf, if both are there.
    infinity = " Inf" if edges[0] == -np.inf else "Inf"
    for precision in range(digits, max(digits, 12) + 1):
        ends = [
            f"{edge + 0:.{precision}g}".replace("-inf", "-Inf").replace("inf", infinity) for edge in edges
        ]
        if len(set(ends)) == len(ends):
            break
    else:
        return tuple(f"Range_{at}" for at in range(1, len(edges)))
    names = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(ends)]
    if include_lowest:
        at = 0 if right else -1
        names[at] = f"[{names[at][1:-1]}]"
    return tuple(names)


# For each period, NumPy's unit for its start. Those without a length in `SECONDS` follow the calendar.
_PERIODS = {"sec": "s", "min": "m", "hour": "h", "day": "D", "week": "D", "DSTday": "D"}
_PERIODS |= {"month": "M", "quarter": "M", "year": "Y"}


@dataclass(frozen=True, eq=False)
class _Periods:
    """Bins of `step` calendar units (or seconds, if `unit` is None), numbered from the one at `start`."""

    start: float
    step: int
    unit: str | None
    right: bool
    ordered: bool
    as_codes: bool

    def __call__(self, x: Value) -> Value:
        times = as_times(x)
        # Half a microsecond earlier, a time on a boundary is in the period before.
        places = Times(times.values - 6e-7, times.zone) if self.right else times
        counts = places.values if self.unit is None else _counted(places, self.unit)
        codes = (counts - self.start) // self.step
        if self.as_codes:
            return codes + 1
        first, last = (int(extreme.reduce(codes, initial=0)) for extreme in (np.fmin, np.fmax))
        if last - first >= MAX_PERIODS:
            raise LimitError(f"these times span more than {MAX_PERIODS:,} periods; cut them by a longer one.")
        starts: Any = self.start + self.step * np.arange(first, last + 1)
        names = level_labels(starts.astype(f"M8[{self.unit}]") if self.unit else Times(starts, times.zone))
        return labelled(np.nan_to_num(codes - first, nan=-1).astype(np.intp), names, self.ordered)


def _counted(times: Times, unit: str) -> Floats:
    """The whole days, months or years since 1970, by the local calendar."""
    counts = clock(times).tz_localize(None).to_numpy().astype(f"M8[{unit}]").astype(float)
    return np.where(np.isnan(times.values), np.nan, counts)


def _first_period(x: Value, period: str, monday: bool) -> tuple[float, int, str | None]:
    """The start, step and unit of the periods that text such as "2 months" names."""
    written = re.fullmatch(rf"(?:([1-9]\d{{0,5}}) )?({'|'.join(_PERIODS)})s?", period)
    if not written:
        raise FormulaError(
            f"{period!r} is not a period such as 'year' or '2 weeks'. Use {listed(_PERIODS, 9)}."
        )
    count = int(written[1] or 1)
    name = written[2]
    times = as_times(x)
    start = _counted(Times(finite(times).min(keepdims=True), times.zone), _PERIODS[name])
    if name == "quarter":
        return start[0] - start[0] % 3, 3 * count, "M"
    if f"{name}s" not in SECONDS:
        return start[0], count, _PERIODS[name]
    # 1970 began on a Thursday.
    start -= (start + 4 - monday) % 7 * (name == "week")
    return (
        as_times(start.astype(f"M8[{_PERIODS[name]}]"), times.zone).values[0],
        count * SECONDS[f"{name}s"],
        None,
    )
