"""The times of the periods after some row, spelt as the data spells its own."""

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from formulacv.errors import DataError
from formulacv.formula.calendar.time_codes import coded_dates, coded_seasons, coded_weeks
from formulacv.formula.calendar.timeline import Calendar, Integers, Timeline, read_as_times

# The days that monthly dates may keep to, in order of preference.
_DAYS_OF_MONTH = (
    pd.offsets.MonthEnd(),
    pd.offsets.MonthBegin(),
    pd.offsets.BMonthEnd(),
    pd.offsets.BMonthBegin(),
)


def following(timeline: Timeline, row: int, count: int) -> pd.Index:
    """The `count` times after that of a row. The data's own are used as far as they go."""
    calendar = timeline.calendar
    order = np.argsort(calendar.period)
    periods = calendar.period[order]
    written = pd.Index(np.asarray(timeline.distinct_times))[order]
    times = read_as_times(written)
    if times is None or len(times) < 2:
        raise DataError(
            f"the periods after {written[-1]!r} have no names. Number the periods in a column, and pass that "
            "as index=."
        )
    wanted = timeline.period[row] + 1 + np.arange(count)
    latest = periods.searchsorted(wanted, "right") - 1
    steps = wanted - periods[latest]
    if isinstance(times, pd.PeriodIndex):
        step = 1 if times.freqstr == "B" else np.ptp(times.asi8) // periods[-1]
        found = pd.PeriodIndex.from_ordinals(times.asi8[latest] + steps * step, freq=times.freq)
    elif isinstance(times, pd.DatetimeIndex):
        found = _later_dates(times, latest, steps, calendar)
    else:
        found = _later_numbers(times, latest, steps, calendar)
    spelling = infer_dtype(written)
    found = (
        found.astype(str) if spelling == "string" else pd.Index(found.date) if spelling == "date" else found
    )
    return found.rename(timeline.times.name)


def _later_dates(times: pd.DatetimeIndex, latest: Integers, steps: Integers, calendar: Calendar) -> pd.Index:
    """The dates that are some periods after those at `latest`."""
    clock = times.tz_localize(None)
    are_days = not clock.normalize().has_duplicates
    if calendar.time.dtype.kind != "M":
        months = steps * round(12 / calendar.frequency)
        anchor = next((day for day in _DAYS_OF_MONTH if all(map(day.is_on_offset, clock))), None)
        moved = [
            date + (pd.DateOffset(months=int(count)) if anchor is None else int(count) * anchor)
            for date, count in zip(clock[latest], months)
        ]
    elif (
        are_days
        and (clock.day_of_week < 5).all()
        and (np.diff(clock.normalize()).min() == pd.Timedelta("1D"))
    ):
        moved = [date + pd.offsets.BDay(int(count)) for date, count in zip(clock[latest], steps)]
    elif are_days:
        days = (clock[-1].normalize() - clock[0].normalize()) / calendar.period.max()
        moved = list(clock[latest] + steps * days)
    else:
        return times[latest] + steps * ((times[-1] - times[0]) / calendar.period.max())
    return pd.DatetimeIndex(moved).as_unit(times.unit).tz_localize(times.tz)


def _later_numbers(times: pd.Index, latest: Integers, steps: Integers, calendar: Calendar) -> pd.Index:
    """As `_later_dates`, for plain numbers or for codes such as 202012."""
    numbers = times.to_numpy(float)
    seasons = coded_seasons(numbers)
    dates = coded_dates(numbers)
    if seasons:
        ticks = seasons.season[latest] - 1 + steps * round(seasons.per_year / calendar.frequency)
        years, season = np.divmod(ticks, seasons.per_year)
        year_size = 10.0 ** round(np.log10(numbers[0] / seasons.year[0]))
        season_size = 10.0 ** round(np.log10((numbers[0] - year_size * seasons.year[0]) / seasons.season[0]))
        found = np.round((seasons.year[latest] + years) * year_size + (season + 1) * season_size, 2)
    elif dates is not None:
        spelling = "%Y%m%d" if numbers[0] > 1e7 else "%Y%j"
        found = _later_dates(dates, latest, steps, calendar).strftime(spelling).astype(float).to_numpy()
    elif coded_weeks(numbers) is not None:
        year, week = np.divmod(numbers[latest], 100)
        years, weeks = np.divmod(np.minimum(week, 52) - 1 + steps * round(1 / calendar.frequency), 52)
        found = np.where(steps, 100 * (year + years) + weeks + 1, numbers[latest])
    else:
        found = numbers[latest] + steps / calendar.frequency
    return pd.Index(found.round().astype(np.int64) if times.dtype.kind in "iu" else found)
