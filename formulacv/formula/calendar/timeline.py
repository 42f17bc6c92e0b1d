"""Each row's place in time, and its unit in a panel: what `index=` names."""

from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from formulacv.errors import DataError
from formulacv.formula.calendar.time_codes import coded_dates, coded_seasons, coded_weeks

Integers = NDArray[np.intp]

_MONTHS = {"M": 1, "Q": 3, "Y": 12}
# Text that names a year, a quarter, a month or a day, such as 2020Q1, 2020 Q1, 2020-03 or Mar 2020.
_PERIOD_TEXT = {"Q": r"\d{4}[ -]?[Qq][1-4]", "M": r"\d{4}[-/Mm]\d\d?|[A-Za-z]{3,9} \d{4}"}
_TIME_NAMES = {"year", "yr", "quarter", "qtr", "month", "week", "day", "date", "time", "period", "wave", "t"}
_DATE_TEXT = r"\d{4}-\d\d-\d\d.*"
# Up to this many weekdays in a row that no row has are holidays, and not missing periods.
_LONGEST_HOLIDAY = 4


class Calendar(NamedTuple):
    """Facts about each distinct time."""

    # Whole periods since the earliest time.
    period: Integers
    # R's `time`: years and their fractions, or the numbers or dates themselves.
    time: NDArray[Any]
    # Periods in a year, or in one unit of a numeric time. It is 1 for days, weeks and hours.
    frequency: float = 1.0


@dataclass(frozen=True, eq=False)
class Timeline:
    """Each row's time and, in a panel, its unit.

    A row whose time or unit is missing has no *place*, so it has no lags and is no other row's lag.
    """

    times: pd.Series
    units: pd.Series | None = None
    # If new rows were added after those of a fit, how many the fit had, and which of those are replaced.
    original: int | None = None
    replaced: Integers | None = None

    def __len__(self) -> int:
        return len(self.times)

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _distinct(self) -> tuple[Integers, pd.Index | np.ndarray]:
        """Each row's number among the distinct times, and those times."""
        plain = isinstance(self.times.dtype, np.dtype) and self.times.dtype.kind in "iuf"
        times = self.times.to_numpy() if plain else self.times
        if plain and len(times) > 1 and not np.count_nonzero(~(times[1:] > times[:-1])):
            return np.arange(len(times)), times
        return pd.factorize(times)

    @property
    def distinct_times(self) -> pd.Index | np.ndarray:
        """The times that the `calendar` is about, in its order."""
        return self._distinct[1]

    @cached_property
    def unit(self) -> Integers:
        """Each row's unit, numbered from 0 by first appearance; -1 if it is missing."""
        if self.units is None:
            return np.zeros(len(self), np.intp)
        ids = self.units.to_numpy() if self.units.dtype == np.int64 else np.empty(0)
        if len(ids) and (ids[1:] >= ids[:-1]).all():
            # Sorted ids, as most panels have, need no hash table.
            starts = np.flatnonzero(ids[1:] != ids[:-1]) + 1
            return np.arange(len(starts) + 1).repeat(np.diff(starts, prepend=0, append=len(ids)))
        return pd.factorize(self.units)[0]

    @cached_property
    def placed(self) -> NDArray[np.bool_]:
        """Marks the rows that have a place in time."""
        placed = (self._distinct[0] >= 0) & (self.unit >= 0)
        if self.replaced is not None:
            placed[self.replaced] = False
        return placed

    @cached_property
    def calendar(self) -> Calendar:
        try:
            return _calendar(self._distinct[1])
        except DataError as error:
            raise DataError(f"the time, {self._name}, {error}") from None

    @cached_property
    def period(self) -> Integers:
        """Each row's period, from 0. A period that no row has still counts. It is -1 if there is no place."""
        return np.where(self.placed, np.append(self.calendar.period, -1)[self._distinct[0]], -1)

    def period_of(self, row: int) -> int:
        """The period of a row's time, even if a new row has taken its place."""
        return int(self.calendar.period[self._distinct[0][row]])

    def rows_in(self, periods: Integers) -> Integers:
        """The row of a single series in each of these periods; -1 if there is none."""
        ranks = self.sorted_periods.searchsorted(periods).clip(max=len(self) - 1)
        return np.where((self.sorted_periods[ranks] == periods) & (periods >= 0), self.order[ranks], -1)

    def time_meant(self, given: object) -> Any:
        """The calendar's time for a number that is coded as the index is, such as 202012. Others stay."""
        distinct = self._distinct[1]
        if not isinstance(given, Real):
            return given
        read = read_as_times(pd.Index(np.asarray(distinct)))
        if read is None or read.dtype.kind not in "iuf":
            return given
        codes = read.to_numpy(float)
        if np.array_equal(self.calendar.time, codes):
            return given
        together = np.union1d(codes, [float(given)])
        if coded_seasons(together) is None and coded_dates(together) is None:
            return given
        time = _of_numbers(together).time[together.searchsorted(float(given))]
        return str(time.astype("M8[D]")) if isinstance(time, np.datetime64) else float(time)

    def by_row(self, values: NDArray[Any]) -> NDArray[Any]:
        """From a value for each distinct time, one for each row."""
        return pd.api.extensions.take(values, self._distinct[0], allow_fill=True)

    @cached_property
    def cells(self) -> Integers:
        """A number for each row's pair of unit and time. A row with no place has its own, below 0."""
        cells = self.unit * len(self._distinct[1]) + self._distinct[0]
        return cells if self.placed.all() else np.where(self.placed, cells, -1 - np.arange(len(self)))

    @cached_property
    def _row_of(self) -> Any:
        """Takes cells to their rows, or to -1. It is None if two rows share a cell."""
        size = (int(self.unit.max(initial=0)) + 1) * len(self._distinct[1])
        if size > 8 * len(self):
            index = pd.Index(self.cells)
            return index.get_indexer if index.is_unique else None
        placed = slice(None) if self.placed.all() else self.placed
        rows = np.arange(len(self))[placed]
        table = np.full(size + 1, -1)
        table[self.cells[placed]] = rows
        return partial(table.take, mode="clip") if np.count_nonzero(table >= 0) == len(rows) else None

    @cached_property
    def _is_regular(self) -> bool:
        """Whether this is one series, in order and with no gap, as most are."""
        if self.units is not None or self.replaced is not None or not 0 < len(self._distinct[1]) == len(self):
            return False
        return not np.count_nonzero(self.calendar.period != np.arange(len(self)))

    def checked(self) -> "Timeline":
        """Refuse a period that comes twice in a unit."""
        if len(self._distinct[1]) == len(self) or self._row_of is not None:
            return self
        at = int(pd.Series(self.cells).duplicated().argmax())
        twice = f"{self._name} is {self.times.iloc[at]} in more than one row"
        if self.units is None:
            raise DataError(
                f"{twice}, so the rows have no order in time. For a panel, name the unit too, as in "
                f"index=['firm', {str(self.times.name or 'year')!r}]; otherwise drop the duplicates."
            )
        raise DataError(
            f"{twice} where {self.units.name or 'the unit'} is {self.units.iloc[at]}. A unit can have each "
            "period only once; drop or combine the duplicates."
        )

    def earlier(self, k: int) -> Integers:
        """For each row, its unit's row `k` periods earlier (later, if negative); -1 if there is none."""
        known = vars(self).setdefault("_earlier", {})
        if k not in known and self._is_regular:
            known[k] = np.arange(-k, len(self) - k)
            known[k][slice(k) if k >= 0 else slice(k, None)] = -1
        elif k not in known:
            # Each distinct time is so many cells from the earlier one, or else past the last cell.
            period = self.checked().calendar.period
            rank = self.calendar.period.argsort()
            found = rank.take(period.searchsorted(period - k, sorter=rank), mode="clip")
            jump = np.where(period[found] == period - k, found - np.arange(len(period)), 2**62)
            known[k] = self._row_of(self.cells + jump[self._distinct[0]])
            known[k][~self.placed] = -1
        return known[k]

    @cached_property
    def order(self) -> Integers:
        """The rows in order of time, those with no place first."""
        return np.argsort(self.period, kind="stable")

    @cached_property
    def rank(self) -> Integers:
        """Each row's place in `order`."""
        rank = np.empty_like(self.order)
        rank[self.order] = np.arange(len(self))
        return rank

    @cached_property
    def sorted_periods(self) -> Integers:
        return self.period[self.order]

    def continued(self, new: "Timeline") -> "Timeline":
        """These rows and then the new ones. A row here loses its place if a new row has the same."""
        if (self.units is None) != (new.units is None):
            raise DataError("newdata must be indexed as the fit's data was, by time or by unit and time.")
        units = None if self.units is None else _stacked(self.units, new.checked().units)
        both = Timeline(_stacked(self.times, new.checked().times), units, len(self))
        spacing = both.period[: len(self)][self.placed] - self.period[self.placed]
        if len(spacing) and np.ptp(spacing):
            raise DataError(f"newdata has values of {self._name} that fall between the fit's periods.")
        return replace(
            both, replaced=np.flatnonzero(np.isin(both.cells[: len(self)], both.cells[len(self) :]))
        )

    @property
    def _name(self) -> str:
        return str(self.times.name or "the index")


def own_timeline(index: pd.Index) -> Timeline | None:
    """The timeline that a frame's own index gives: periods, dates, numbers called "time", or two levels."""
    levels = [pd.Series(index.get_level_values(at)) for at in range(index.nlevels)]
    dated = [isinstance(level.dtype, pd.PeriodDtype) or level.dtype.kind == "M" for level in levels]
    if len(levels) == 2:
        # The unit usually comes first. A year beside a quarter is one series, and no panel.
        timelike = dated if any(dated) else [str(name).lower() in _TIME_NAMES for name in index.names]
        return None if all(timelike) else Timeline(*levels) if timelike[0] else Timeline(*levels[::-1])
    return Timeline(*levels) if len(levels) == 1 and (dated[0] or index.name == "time") else None


def _stacked(old: pd.Series, new: Any) -> pd.Series:
    """One column after another, the new one in the old one's type where that loses nothing."""
    if isinstance(old.dtype, pd.CategoricalDtype):
        levels = old.cat.categories
        new = _stacked(pd.Series(levels), new.astype(object).infer_objects())
        dtype = pd.CategoricalDtype(new.dropna().unique(), old.cat.ordered)
        old = old.astype(object).astype(dtype)
        new = new.iloc[len(levels) :].astype(dtype)
    elif isinstance(old.dtype, pd.PeriodDtype) or old.dtype.kind == "M":
        try:
            if new.dtype.kind in "iuf" or (isinstance(new.dtype, pd.PeriodDtype) and new.dtype != old.dtype):
                raise TypeError
            new = new.astype(old.dtype)
        except (TypeError, ValueError):
            raise DataError(f"newdata's times are {new.dtype}, but the fit's were {old.dtype}.") from None
    return pd.concat([old, new], ignore_index=True).rename(old.name)


def _calendar(times: pd.Index | np.ndarray) -> Calendar:
    """The calendar of the distinct times, which may come in any order."""
    if not len(times):
        raise DataError("is missing in every row.")
    if isinstance(times, np.ndarray):
        return _of_numbers(times.astype(float))
    if isinstance(times, pd.CategoricalIndex):
        levels = times.categories
        read = read_as_times(levels[times.codes])
        if read is not None:
            return _calendar(read)
        # Categories that are not simply alphabetical were put in order by someone.
        if times.ordered or not levels.astype(str).str.casefold().is_monotonic_increasing:
            return Calendar(times.codes.astype(np.intp) - times.codes.min(), times.codes + 1.0)
        times = levels[times.codes]
    read = read_as_times(times)
    if read is None:
        raise DataError(
            f"has values such as {times[0]!r}, which are not numbers or dates. Convert it with "
            "pd.to_datetime or pd.to_numeric, or make it an ordered categorical."
        )
    if read.has_duplicates:
        raise DataError("spells one period in two ways; convert it to numbers or dates.")
    if isinstance(read, pd.PeriodIndex):
        months = _MONTHS.get(read.freqstr.lstrip("0123456789")[0]) if read.freqstr != "min" else None
        ticks = read.asi8
        if months:
            # A column of years may be five-yearly, but a missing quarter or month is a gap.
            step = _step(ticks) if months == 12 else read.freq.n
            return _in_years(ticks + 1970 * 12 // months, 12 // months, step)
        if read.freqstr == "B":
            ticks = _without_holidays(ticks)
        return Calendar((ticks - ticks.min()) // read.freq.n, read.to_timestamp().to_numpy())
    return _of_dates(read) if isinstance(read, pd.DatetimeIndex) else _of_numbers(read.to_numpy(float))


def read_as_times(times: pd.Index) -> pd.Index | None:
    """The times as numbers, periods or dates; None if they are none of these."""
    kind = infer_dtype(times)
    if kind == "period":
        return pd.PeriodIndex(times)
    if kind.startswith("date") or times.dtype.kind == "M":
        return pd.DatetimeIndex(times)
    if times.dtype.kind == "m":
        return pd.DatetimeIndex(pd.Timestamp(0) + pd.TimedeltaIndex(times))
    if kind != "boolean":
        numeric = pd.to_numeric(times, errors="coerce")
        if not pd.isna(numeric).any():
            return numeric
    text = times.astype(str).str.strip()
    try:
        for freq, pattern in _PERIOD_TEXT.items():
            if text.str.fullmatch(pattern).all():
                plain = text.str.replace(r"(?<=\d)[Mm]", "-", regex=True)
                return pd.PeriodIndex(plain.str.replace(r" (?=[Qq])", "", regex=True), freq=freq)
        return pd.to_datetime(text, format="ISO8601") if text.str.fullmatch(_DATE_TEXT).all() else None
    except ValueError:
        return None


def _step(ticks: Integers) -> int:
    """The length of a period: the greatest number that divides every gap between the ticks."""
    return int(np.gcd.reduce(ticks - ticks.min())) or 1


def _in_years(ticks: Integers, per_year: int, step: int) -> Calendar:
    """`ticks` count from the year 0. As in R, the second quarter of 1990 is 1990.25."""
    within = int(np.gcd(step, per_year))
    return Calendar((ticks - ticks.min()) // step, ticks // within * within / per_year, per_year / step)


def _of_dates(moments: pd.DatetimeIndex) -> Calendar:
    """Dates step by months if they are a month or more apart, or else by days, weekdays or a fixed time."""
    local = moments.tz_localize(None)
    days, months = (local.to_numpy().astype(unit).astype(np.int64) for unit in ("M8[D]", "M8[M]"))
    apart = np.diff(np.sort(days))
    monthly = len(apart) and apart.min() >= 26 and len(set(months)) == len(months)
    # Dates that are always whole weeks apart are monthly only if they keep to one part of the month.
    if monthly and (_step(days) % 7 or np.ptp(local.day) < 7):
        return _in_years(months + 1970 * 12, 12, _step(months))
    ticks = days if apart.all() else moments.asi8
    if apart.all() and _step(days) == 1 and (local.day_of_week < 5).all():
        ticks = _without_holidays(np.busday_count(np.datetime64(0, "D"), days.astype("M8[D]")))
    return Calendar((ticks - ticks.min()) // _step(ticks), local.to_numpy())


def _without_holidays(weekdays: Integers) -> Integers:
    """Weekdays numbered again with the short gaps closed, if the data has most days."""
    order = weekdays.argsort()
    gaps = np.diff(weekdays[order])
    if 2 * np.count_nonzero(gaps == 1) < len(gaps):
        return weekdays
    closed = np.zeros_like(weekdays)
    closed[order[1:]] = np.where(gaps <= _LONGEST_HOLIDAY + 1, 1, gaps).cumsum()
    return closed


def _of_numbers(times: NDArray[np.float64]) -> Calendar:
    if np.isinf(times).any():
        raise DataError("is infinite in some rows.")
    seasons = coded_seasons(times)
    if seasons:
        ticks = seasons.year * seasons.per_year + seasons.season - 1
        return _in_years(ticks, seasons.per_year, _step(ticks))
    dates = coded_dates(times)
    if dates is not None:
        return _of_dates(dates)
    weeks = coded_weeks(times)
    if weeks is not None:
        return Calendar((weeks - weeks.min()) // _step(weeks), times, 1 / _step(weeks))
    return _of_plain_numbers(times)


def _of_plain_numbers(times: NDArray[np.float64]) -> Calendar:
    """The step is the greatest that divides every gap. Fractions, as in 1990.083, may have been rounded."""
    since = times - times.min()
    if not (since % 1).any():
        step = _step(since.astype(np.int64))
        return Calendar(since.astype(np.int64) // step, times, 1 / step)
    gaps = np.diff(np.sort(times))
    counts = np.round(gaps / gaps[gaps < 1.5 * gaps.min()].mean())
    frequency = counts.sum() / gaps.sum()
    periods = since * frequency
    if np.abs(periods - periods.round()).max() > 0.1:
        raise DataError("is not evenly spaced, so it has no periods. Number the periods in a new column.")
    whole = abs(frequency - round(frequency)) * max(np.ptp(times), 1) < min(0.2, frequency / 20)
    return Calendar(periods.round().astype(np.intp), times, round(frequency) if whole else frequency)
