"""Times that are coded as digits, such as 202012 for a month, 20204 for a quarter or 20201231 for a day."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

# Numbers that would stand for years outside this range are plain numbers.
_FIRST_YEAR = 1700
_LAST_YEAR = 2199


class Seasons(NamedTuple):
    """Times as a year and a place in it, which counts from 1 to `per_year`."""

    year: NDArray[np.int64]
    season: NDArray[np.int64]
    per_year: int


def coded_seasons(times: NDArray[np.float64]) -> Seasons | None:
    """Half-years (20202), quarters (20204, 202004 or 2020.4) or months (202012 or 2020.12)."""
    for scale in (1, 10, 100):
        # Single precision stores 2020.12 as 2020.1199951.
        codes = np.round(times * scale)
        if np.abs(codes - times * scale).max() <= (0.02 if scale > 1 else 0):
            break
    else:
        return None
    for base, most in [(10, 4), (100, 12)]:
        split = _split(codes, base, most) if scale in (1, base) else None
        if split:
            year, season = split
            turns = np.ptp(year) > 0
            # The last season shows how many there are only if a new year comes straight after it.
            last = int(season.max())
            wraps = np.isin(year[season == last] + 1, year[season == 1]).any()
            if scale > 1 and not turns:
                return None
            return Seasons(year, season, last if wraps and last in (2, 4) else most)
    return None


def coded_weeks(times: NDArray[np.float64]) -> NDArray[np.int64] | None:
    """The weeks since the year 0, for codes such as 202052. A year has 53 weeks if a time says so."""
    split = _split(times, 100, 53)
    if not split:
        return None
    year, week = split
    long_years = np.unique(year[week == 53])
    return 52 * year + week + long_years.searchsorted(year)


def coded_dates(times: NDArray[np.float64]) -> pd.DatetimeIndex | None:
    """For codes such as 20201231, or 2020366 with the day of the year."""
    for base, most, spelling in [(10_000, 1231, "%Y%m%d"), (1000, 366, "%Y%j")]:
        if _split(times, base, most):
            dates = pd.to_datetime(times.astype(np.int64).astype(str), format=spelling, errors="coerce")
            return None if dates.hasnans or dates.has_duplicates else dates
    return None


def _split(
    codes: NDArray[np.float64], base: int, most: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]] | None:
    """The years and the digits after them, if every code is a year followed by a number from 1 to `most`."""
    if codes.min() < _FIRST_YEAR * base or codes.max() >= (_LAST_YEAR + 1) * base or (codes % 1).any():
        return None
    year, rest = np.divmod(codes.astype(np.int64), base)
    return (year, rest) if rest.min() >= 1 and rest.max() <= most else None
