"""The orders of a seasonal ARIMA model, and what follows from them alone."""

from functools import reduce
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from formulacv.solvers.arrays import Floats, Integers

_KINDS = ("ar", "ma", "sar", "sma")


class Orders(NamedTuple):
    """ARIMA(p, d, q)(P, D, Q), with `period` periods in a season's cycle."""

    p: int = 0
    d: int = 0
    q: int = 0
    P: int = 0
    D: int = 0
    Q: int = 0
    period: int = 1

    @property
    def counts(self) -> tuple[int, int, int, int]:
        """How many AR, MA, seasonal AR and seasonal MA coefficients there are."""
        return self.p, self.q, self.P, self.Q

    @property
    def edges(self) -> Integers:
        """Where each of those kinds starts among the coefficients, and where the last ends."""
        return np.array([0, *accumulate(self.counts)], np.int64)

    @property
    def names(self) -> list[str]:
        """R's names of the ARMA coefficients."""
        return [f"{kind}{lag + 1}" for kind, count in zip(_KINDS, self.counts) for lag in range(count)]

    @property
    def difference_lags(self) -> tuple[int, ...]:
        """The lag of each difference that is taken."""
        return (1,) * self.d + (self.period,) * self.D

    @property
    def longest_lag(self) -> int:
        return max(self.p + self.d + (self.P + self.D) * self.period, self.q + self.Q * self.period)

    @property
    def text(self) -> str:
        """As the forecast package prints them, such as ARIMA(0,1,1)(0,1,1)[12]."""
        seasonal = f"({self.P},{self.D},{self.Q})[{self.period}]" if self.P + self.D + self.Q else ""
        return f"ARIMA({self.p},{self.d},{self.q}){seasonal}"


def difference_polynomial(lags: tuple[int, ...]) -> Floats:
    """The lag polynomial of a difference at each of these lags."""
    factors = (np.r_[1.0, np.zeros(lag - 1), -1.0] for lag in lags)
    return reduce(np.convolve, factors, np.ones(1))


def differenced(columns: Floats, lags: tuple[int, ...]) -> Floats:
    """A difference at each of these lags, along the last axis."""
    for lag in lags:
        columns = columns[..., lag:] - columns[..., :-lag]
    return columns
