"""Lags, leads and differences, as dynlm, fixest and plm spell them; and trends and seasons."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import comb
from typing import Any

import numpy as np
from numpy.typing import NDArray

from formulacv.errors import FormulaError
from formulacv.formula.calendar.timeline import Timeline
from formulacv.formula.functions.registry import Frozen, Seen, define, scalar, whole
from formulacv.formula.values import (
    EVERY_ROW,
    Factor,
    Floats,
    Matrix,
    Typed,
    Value,
    numbers,
    side_by_side,
    take,
)

# These ignore their first argument, which in R is the series whose times they read.
CLOCKS = frozenset(["trend", "season", "time", "cycle"])
# These are common names, so the caller's own function of such a name is used instead of ours.
TIMED = CLOCKS | {"L", "l", "lag", "f", "lead", "d", "diff"}

MAX_LAGS = 10_000
_SEASONS = {
    4: ("Q1", "Q2", "Q3", "Q4"),
    12: ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
}


@dataclass(frozen=True)
class Shift:
    """A column for each of `lags`: the value that many periods earlier, or its difference of some `order`."""

    lags: tuple[int, ...]
    order: int = 0
    # A lead's columns are named by the periods ahead.
    sign: int = 1

    @cached_property
    def reads(self) -> list[int]:
        """How many periods back each value that it needs is."""
        times = range(self.order + 1) if self.order else [1]
        return list(dict.fromkeys(k * time for k in self.lags for time in times))

    def __call__(self, values: Sequence[Value]) -> Value:
        """From the variable at each of `reads`."""
        at = dict(zip(self.reads, values))
        if len(self.lags) == 1 and not self.order:
            return at[self.lags[0]]
        if self.order and len(self.lags) == 1 and isinstance(values[0], Matrix):
            return self._differenced_columns(values[0].suffixes, at)
        if not self.order and isinstance(values[0], Factor | Matrix):
            raise FormulaError("several lags at once need one column of numbers; write a term for each lag.")
        columns = tuple([self._difference(k, at) for k in self.lags] if self.order else map(numbers, values))
        if len(columns) == 1:
            return columns[0]
        return Matrix(tuple([str(self.sign * k) for k in self.lags]), columns, side_by_side)

    def _differenced_columns(self, suffixes: tuple[str, ...], at: dict[int, Any]) -> Matrix:
        """The difference of each column of a variable such as ``L(x, 1:2)``."""
        matrices = {k: matrix.at(EVERY_ROW) for k, matrix in at.items()}
        columns = ({k: matrix[:, j] for k, matrix in matrices.items()} for j in range(len(suffixes)))
        return Matrix(suffixes, tuple([self._difference(self.lags[0], one) for one in columns]), side_by_side)

    def _difference(self, k: int, at: dict[int, Value]) -> Floats:
        terms = ((-1) ** j * comb(self.order, j) * numbers(at[j * k]) for j in range(1, self.order + 1))
        return sum(terms, numbers(at[0]))


@dataclass(frozen=True)
class Clock:
    """A function of each row's time."""

    function: Callable[[Timeline], Value]

    def __call__(self, timeline: Timeline) -> Value:
        return self.function(timeline)


def moved(value: Value, rows: NDArray[np.intp]) -> Value:
    """The value at `rows`, and missing where a row is -1."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "iuf":
        found = value.take(rows).astype(float, copy=False) if len(value) else np.empty(len(rows))
        found[rows < 0] = np.nan
        return found
    return blanked(take(value, rows), rows < 0)


def blanked(value: Value, gaps: NDArray[np.bool_]) -> Value:
    """The value, made missing in the rows that `gaps` marks."""
    if isinstance(value, Factor):
        return replace(value, codes=np.where(gaps, -1, value.codes))
    if isinstance(value, Matrix):
        return replace(value, inputs=tuple(np.where(gaps, np.nan, column) for column in value.inputs))
    if isinstance(value, Typed):
        return replace(value, values=np.where(gaps, np.nan, value.values))
    return np.where(gaps, np.array("NaT", value.dtype) if value.dtype.kind in "Mm" else np.nan, value)


def _shift(x: Value, k: Value | int, sign: int = 1, order: int = 0) -> Frozen:
    lags = [k] if isinstance(k, int) else numbers(k)[: MAX_LAGS + 1].tolist()
    if not 0 < len(lags) <= MAX_LAGS or not all(abs(lag) < 2**31 and lag % 1 == 0 for lag in lags):
        raise FormulaError(
            f"the lags must be whole numbers, such as 1 or 1:4, and at most {MAX_LAGS:,} of them."
        )
    if len(set(lags)) < len(lags):
        raise FormulaError("a lag is given twice. The variable comes first, and then its lags.")
    if order and min(lags) < 1:
        raise FormulaError("a difference needs a lag of 1 or more.")
    return Frozen(Shift(tuple(sign * int(lag) for lag in lags), order, sign), x)


@define("L")
def lagged(x: Value, k: Value | int = 1) -> Frozen:
    return _shift(x, k)


@define("l")
def fixest_lag(x: Value, k: Value | int = 1, *, lag: Value | None = None) -> Frozen:
    return _shift(x, k if lag is None else lag)


@define("f", "lead")
def lead(x: Value, k: Value | int = 1, *, lead: Value | None = None, n: Value | None = None) -> Frozen:
    return _shift(x, next((given for given in (lead, n) if given is not None), k), -1)


@define("lag")
def lag(x: Value, k: Value | int = 1, *, n: Value | None = None, seen: Seen) -> Frozen:
    """plm's and dplyr's go back in time. R's own, which dynlm uses, goes forward on a single series."""
    k = k if n is None else n
    series = seen.timeline is not None and seen.timeline.units is None
    if series and seen.package == "stats":
        return _shift(x, k, -1)
    if series and not isinstance(k, int) and (numbers(k) < 0).any():
        raise FormulaError(
            "a negative lag() is the past in dynlm, but the future in plm. Write L(x, 1) for the past, or "
            "f(x, 1) for the future."
        )
    return _shift(x, k)


@define("d", "diff")
def difference(
    x: Value, lag: Value | int = 1, differences: Value | int = 1, *, k: Value | None = None
) -> Frozen:
    return _shift(x, lag if k is None else k, order=whole("differences", differences, most=20))


@define("trend")
def trend(x: Value | None = None, scale: Value | bool = True) -> Frozen:
    return Frozen(Clock(_years_on if scalar("scale", scale) else _periods_on))


def _periods_on(timeline: Timeline) -> Floats:
    """Counted from 1 at the start of the fit's data."""
    periods = timeline.by_row(timeline.calendar.period + 1.0)
    return periods - np.nanmin(periods[: timeline.original]) + 1


def _years_on(timeline: Timeline) -> Floats:
    return _periods_on(timeline) / timeline.calendar.frequency


def time_of(timeline: Timeline) -> np.ndarray:
    """Each row's time as R's `time` gives it: in years and their fractions, or as a date."""
    return timeline.by_row(timeline.calendar.time)


def cycle_of(timeline: Timeline) -> Floats:
    """Each row's season within its year, from 1."""
    _, times, frequency = timeline.calendar
    if frequency < 2 or frequency % 1:
        raise FormulaError(
            "the times have no seasons. They need to be quarters, months or fractions of a year; for days, "
            "write weekdays(time()) or months(time())."
        )
    return timeline.by_row(np.floor(times * frequency + 0.25) % frequency + 1)


def _season_of(timeline: Timeline) -> Factor:
    codes = np.nan_to_num(cycle_of(timeline)).astype(np.int32) - 1
    count = int(timeline.calendar.frequency)
    return Factor(codes, _SEASONS.get(count) or tuple(str(at + 1) for at in range(count)))


@define("time")
def time(x: Value | None = None) -> Frozen:
    return Frozen(Clock(time_of))


@define("cycle")
def cycle(x: Value | None = None) -> Frozen:
    return Frozen(Clock(cycle_of))


@define("season")
def season(x: Value | None = None) -> Frozen:
    return Frozen(Clock(_season_of))
