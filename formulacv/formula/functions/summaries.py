"""Functions that learn a few numbers from a column."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from formulacv.errors import DataError, FormulaError
from formulacv.formula.functions.factors import interaction
from formulacv.formula.functions.operators import alike
from formulacv.formula.functions.registry import Frozen, Seen, define, finite, scalar, whole
from formulacv.formula.values import Floats, Logical, Value, numbers

_QUANTILE_TYPES = [
    *["inverted_cdf", "averaged_inverted_cdf", "closest_observation", "interpolated_inverted_cdf"],
    *["hazen", "weibull", "linear", "median_unbiased", "normal_unbiased"],
]


def _present(x: Value, na_rm: Any) -> Floats:
    values = numbers(x)
    absent = np.isnan(values)
    if absent.all():
        raise DataError("every value is missing.")
    if absent.any() and not scalar("na.rm", na_rm):
        raise DataError("some values are missing, which would make this NA in every row; add na.rm = TRUE.")
    return values[~absent]


def _sd(values: Floats) -> float:
    return float(np.std(values, ddof=1)) if len(values) > 1 else np.nan


def _of_one(statistic: Callable[[Floats], Any]) -> Callable[..., Floats]:
    def summary(x: Value, *, na_rm: Any = False, seen: Seen) -> Floats:
        return np.array([statistic(_present(seen(x), na_rm))])

    return summary


def _of_all(statistic: Callable[[Floats], Any]) -> Callable[..., Floats]:
    def summary(*values: Value, na_rm: Any = False, seen: Seen) -> Floats:
        return np.ravel(statistic(np.concatenate([_present(seen(value), na_rm) for value in values])))

    return summary


def _mean(values: Floats) -> float:
    # Extended precision, as in R: x > mean(x) depends on the last digit when a value equals the mean.
    return float(values.mean(dtype=np.longdouble))


define("mean", "np.mean")(_of_one(_mean))
define("median", "np.median")(_of_one(np.median))
define("sd")(_of_one(_sd))
define("var")(_of_one(lambda values: _sd(values) ** 2))
define("IQR")(_of_one(lambda values: np.diff(quantiles(values, np.array([0.25, 0.75])))[0]))
define("min", "np.min")(_of_all(np.min))
define("max", "np.max")(_of_all(np.max))
define("sum", "np.sum")(_of_all(np.sum))
define("range")(_of_all(lambda values: [values.min(), values.max()]))


@define("quantile", "np.quantile")
def quantile(
    x: Value, probs: Value | None = None, na_rm: Any = False, names: Any = True, type: Any = 7, *, seen: Seen
) -> Floats:
    levels = np.linspace(0, 1, 5) if probs is None else numbers(probs)
    if not ((levels >= 0) & (levels <= 1)).all():
        raise FormulaError("probs must lie between 0 and 1.")
    values, rule = _present(seen(x), na_rm), whole("type", type, 1, 9)
    method: Any = _QUANTILE_TYPES[rule - 1]
    return quantiles(values, levels) if rule == 7 else np.quantile(values, levels, method=method)


def quantiles(values: Floats, levels: Floats) -> Floats:
    """R's default rule, rounded as R rounds it: a break that equals a value decides that value's bin."""
    ordered = np.sort(values)
    place = 1 + (len(values) - 1) * levels
    below, above = ordered[np.floor(place).astype(int) - 1], ordered[np.ceil(place).astype(int) - 1]
    return np.where(below == above, below, (1 - place % 1) * below + place % 1 * above)


@define("weighted.mean")
def weighted_mean(x: Value, w: Value, *, seen: Seen) -> Floats:
    values, weights = np.broadcast_arrays(*alike(_present(seen(x), False), _present(seen(w), False)))
    return np.array([values @ weights / weights.sum()])


@define("ave")
def group_means(*values: Value, seen: Seen) -> Frozen:
    """Each row gets its group's mean; a group that was not seen gets the overall mean."""
    x, *groups = map(seen, alike(*values))
    if not groups or len(x) != len(cells := interaction(*groups)):
        raise FormulaError("ave() takes a column, then the columns that group it.")
    known = cells.codes >= 0
    with np.errstate(invalid="ignore"):
        means = np.bincount(cells.codes[known], numbers(x)[known], len(cells.levels)) / cells.counts()
    return Frozen(partial(_by_group, cells.levels, np.append(means, [_mean(finite(x)), np.nan])), *values[1:])


def _by_group(levels: tuple[str, ...], means: Floats, *groups: Value) -> Floats:
    return means[interaction(*groups).codes_in(levels, unknown=len(levels))]


@define("scale")
def scale(x: Value, center: Any = True, scale: Any = True, *, seen: Seen) -> Frozen:
    def given(name: str, option: Any, off: float, learn: Callable[[Floats], float]) -> float:
        if not isinstance(option, bool | Logical):
            return scalar(name, option)
        return learn(finite(seen(x))) if scalar(name, option) else off

    shift = given("center", center, 0.0, _mean)
    unit = given("scale", scale, 1.0, lambda v: float(np.sqrt(((v - shift) ** 2).sum() / max(len(v) - 1, 1))))
    if unit == 0 and not seen.relearning:
        raise DataError("a constant cannot be scaled; leave this variable out.")
    return Frozen(partial(_scaled, shift, unit or 1.0), x)


def _scaled(shift: float, unit: float, x: Value) -> Floats:
    return (numbers(x) - shift) / unit
