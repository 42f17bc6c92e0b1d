"""Functions that learn a few numbers from a column."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from formulacv.errors import DataError, FormulaError
from formulacv.formula.functions.operators import picked
from formulacv.formula.functions.registry import Frozen, Seen, alike, define, finite, scalar, whole
from formulacv.formula.times import dated
from formulacv.formula.values import Floats, Logical, Value, numbers

_QUANTILE_TYPES = [
    *["inverted_cdf", "averaged_inverted_cdf", "closest_observation", "interpolated_inverted_cdf"],
    *["hazen", "weibull", "linear", "median_unbiased", "normal_unbiased"],
]


def _present(x: Value, na_rm: Value | bool) -> Floats:
    values = numbers(x)
    absent = np.isnan(values)
    if absent.all():
        raise DataError("every value is missing.")
    if absent.any() and not scalar("na.rm", na_rm):
        raise DataError("some values are missing, which would make this NA in every row; add na.rm = TRUE.")
    return values[~absent]


def _sd(values: Floats) -> float:
    return float(np.std(values, ddof=1)) if len(values) > 1 else np.nan


def _of_one(statistic: Callable[[Floats], ArrayLike], keeps_dates: bool = False) -> Callable[..., Value]:
    def summary(x: Value, *, na_rm: Value | bool = False, seen: Seen) -> Value:
        return dated(x if keeps_dates else None, np.ravel(statistic(_present(seen(x), na_rm))))

    return summary


def _of_all(statistic: Callable[[Floats], ArrayLike], selects: bool = True) -> Callable[..., Value]:
    def summary(*values: Value, na_rm: Value | bool = False, seen: Seen) -> Value:
        def of(*parts: Value) -> Floats:
            return np.ravel(statistic(np.concatenate([_present(part, na_rm) for part in parts])))

        return picked(of, *map(seen, values)) if selects else of(*map(seen, values))

    return summary


def means(values: Floats, groups: np.ndarray | None = None, count: int = 1) -> Floats:
    """The mean of all values, or of each of `count` groups, right to the last digit as R's is.

    That digit decides `x > mean(x)` when a value equals the mean. Each value is split into a multiple of a
    coarse step, whose sums are exact, and a remainder so small that its rounding does not matter.
    """

    def total(x: Floats) -> Any:
        return float(np.add.reduce(x)) if groups is None else np.bincount(groups, x, count)

    n = len(values) if groups is None else np.bincount(groups, minlength=count)
    parts = np.abs(values)
    shift = np.ldexp(4.0, np.frexp(total(parts))[1])
    shifts = shift if groups is None else shift[groups]
    np.add(values, shifts, out=parts)
    parts -= shifts
    coarse = total(parts)
    rest = total(np.subtract(values, parts, out=parts))
    rough = coarse / n + shift - shift
    found = np.array(rough + (coarse - rough * n + rest) / n, ndmin=1)
    # The split makes NaN of an infinite value, whose mean is infinite.
    return np.where(np.isnan(found), total(values) / n, found) if math.isnan(found @ found) else found


define("mean", "np.mean")(_of_one(means, keeps_dates=True))
define("median", "np.median")(_of_one(np.median, keeps_dates=True))
define("sd")(_of_one(_sd))
define("var")(_of_one(lambda values: _sd(values) ** 2))
define("IQR")(_of_one(lambda values: np.diff(quantiles(values, np.array([0.25, 0.75])))[0]))
define("min", "np.min")(_of_all(np.min))
define("max", "np.max")(_of_all(np.max))
define("sum", "np.sum")(_of_all(np.sum, selects=False))
define("range")(_of_all(lambda values: [values.min(), values.max()]))


@define("quantile", "np.quantile")
def quantile(
    x: Value,
    probs: Value | None = None,
    na_rm: Value | bool = False,
    names: Value | bool = True,
    type: Value | int = 7,
    *,
    seen: Seen,
) -> Value:
    levels = np.linspace(0, 1, 5) if probs is None else numbers(probs)
    if not ((levels >= 0) & (levels <= 1)).all():
        raise FormulaError("probs must lie between 0 and 1.")
    values = _present(seen(x), na_rm)
    rule = whole("type", type, 1, 9)
    method: Any = _QUANTILE_TYPES[rule - 1]
    return dated(x, quantiles(values, levels) if rule == 7 else np.quantile(values, levels, method=method))


def quantiles(values: Floats, levels: Floats) -> Floats:
    """R's default quantiles, with R's rounding, which decides the bin of a value that equals a break."""
    ordered = np.sort(values)
    place = 1 + (len(values) - 1) * levels
    below = ordered[np.floor(place).astype(int) - 1]
    above = ordered[np.ceil(place).astype(int) - 1]
    return np.where(below == above, below, (1 - place % 1) * below + place % 1 * above)


@define("weighted.mean")
def weighted_mean(x: Value, w: Value, *, seen: Seen) -> Floats:
    values, weights = np.broadcast_arrays(*alike(_present(seen(x), False), _present(seen(w), False)))
    return np.array([values @ weights / weights.sum()])


@define("scale")
def scale(x: Value, center: Value | float = True, scale: Value | float = True, *, seen: Seen) -> Frozen:
    def given(name: str, option: Value | float, off: float, learn: Callable[[Floats], float]) -> float:
        if not isinstance(option, bool | Logical):
            return scalar(name, option)
        return learn(finite(seen(x))) if scalar(name, option) else off

    shift = given("center", center, 0.0, lambda values: means(values)[0])
    unit = given("scale", scale, 1.0, lambda v: float(np.sqrt(((v - shift) ** 2).sum() / max(len(v) - 1, 1))))
    if unit == 0 and not seen.relearning:
        raise DataError("a constant cannot be scaled; leave this variable out.")
    return Frozen(partial(_scaled, shift, unit or 1.0), x)


def _scaled(shift: float, unit: float, x: Value) -> Floats:
    return (numbers(x) - shift) / unit
