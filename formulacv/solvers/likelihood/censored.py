"""The likelihood of a location and a scale, when some values are known only to lie beyond or between limits.

A row is *observed* as its value and its *side*. With any intervals, a third column has their upper ends.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from formulacv.solvers.arrays import Floats
from formulacv.solvers.likelihood.newton import Density

# The sides: where the true value lies, in relation to the one that was recorded.
EXACT = 0
BELOW = 1
ABOVE = -1
BETWEEN = 2

LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2

# A function's values at some points, with its first and second derivatives.
Curve = tuple[Floats, Floats, Floats]


def log_normal_tail(z: Floats) -> Curve:
    """The log of the normal distribution function. Its slope is the inverse Mills ratio."""
    from scipy.special import log_ndtr

    tail = log_ndtr(z)
    ratio = np.exp(-0.5 * z * z - LOG_ROOT_TWO_PI - tail)
    return tail, ratio, -ratio * (z + ratio)


def _normal(z: Floats, sides: Floats) -> Curve:
    value = -0.5 * z * z - LOG_ROOT_TWO_PI
    slope = -z
    bend = np.full(len(z), -1.0)
    censored = np.flatnonzero(sides != EXACT)
    # By symmetry, an upper tail is a lower one with the sign changed.
    signs = sides[censored]
    value[censored], ratio, bend[censored] = log_normal_tail(signs * z[censored])
    slope[censored] = signs * ratio
    return value, slope, bend


def _logistic(z: Floats, sides: Floats) -> Curve:
    # The density is the product of the two tails.
    has_lower = sides != ABOVE
    has_upper = sides != BELOW
    lower = 1 / (1 + np.exp(-z))
    upper = 1 / (1 + np.exp(z))
    shared = np.log1p(np.exp(-np.abs(z)))
    value = has_lower * (np.minimum(z, 0) - shared) - has_upper * (np.maximum(z, 0) + shared)
    return value, has_lower * upper - has_upper * lower, -(1 + (sides == EXACT)) * lower * upper


def _extreme(z: Floats, sides: Floats) -> Curve:
    hazard = np.exp(np.minimum(z, 600))
    exact = sides == EXACT
    value = exact * z - hazard
    slope = exact - hazard
    bend = -hazard
    below = np.flatnonzero(sides == BELOW)
    own = np.clip(hazard[below], 1e-300, 700)
    ratio = own / np.expm1(own)
    value[below] = np.where(own < 1e-20, z[below], np.log(-np.expm1(-own)))
    slope[below] = ratio
    bend[below] = ratio * (1 - own - ratio)
    return value, slope, bend


def _normal_quantile(p: float) -> float:
    from scipy.special import ndtri

    return float(ndtri(p))


def _logistic_quantile(p: float) -> float:
    return float(np.log(p / (1 - p)))


def _extreme_quantile(p: float) -> float:
    return float(np.log(-np.log1p(-p)))


class Shape(NamedTuple):
    """A distribution of the errors, at a scale of 1."""

    # For each row, the log of the density or of the tail on its side.
    log_chance: Callable[[Floats, Floats], Curve]
    quantile: Callable[[float], float]


SHAPES = {
    "gaussian": Shape(_normal, _normal_quantile),
    "logistic": Shape(_logistic, _logistic_quantile),
    "extreme": Shape(_extreme, _extreme_quantile),
}


def censored_density(
    predictors: list[Floats], observed: Floats, shape: str, log_scale: float | None = None
) -> Density:
    """The predictors are the location and, unless `log_scale` is given, the log of the scale."""
    location = predictors[0]
    spread = float(predictors[1][:1].sum()) if log_scale is None else log_scale
    y, sides, *upper = observed.T
    between = np.flatnonzero(sides == BETWEEN) if upper else np.empty(0, np.intp)
    one_sided = np.where(sides == BETWEEN, ABOVE, sides) if upper else sides
    pieces = _of_one_limit(shape, y - location, one_sided, spread)
    if len(between):
        ends = (end[between] - location[between] for end in (y, upper[0]))
        for piece, own in zip(pieces, _of_interval(shape, next(ends), next(ends), spread)):
            piece[between] = own
    if log_scale is None:
        return Density(pieces[0], pieces[1:3], pieces[3:])
    return Density(pieces[0], pieces[1:2], pieces[3:4])


def _of_one_limit(shape: str, errors: Floats, sides: Floats, log_scale: float) -> list[Floats]:
    """The log-likelihood, its derivatives by the location and the log scale, and the three second ones."""
    rate = np.exp(-log_scale)
    exact = sides == EXACT
    z = errors * rate
    value, slope, bend = SHAPES[shape].log_chance(z, sides)
    mixed = bend * z + slope
    return [
        value - exact * log_scale,
        -slope * rate,
        -slope * z - exact,
        bend * (rate * rate),
        mixed * rate,
        mixed * z,
    ]


def _of_interval(shape: str, lower: Floats, upper: Floats, log_scale: float) -> list[Floats]:
    """The same for errors between two limits, as a difference of the tails on their own side of zero."""
    is_high = lower > 0
    sides = np.where(is_high, ABOVE, BELOW)
    large = _of_one_limit(shape, np.where(is_high, lower, upper), sides, log_scale)
    small = _of_one_limit(shape, np.where(is_high, upper, lower), sides, log_scale)
    gap = small[0] - large[0]
    kept = -np.expm1(gap)
    # The smaller tail over the interval's probability. Where it is zero, that tail's slopes may overflow.
    share = np.exp(gap) / kept
    apart = [np.where(share > 0, ours - theirs, 0) for ours, theirs in zip(large, small)]
    firsts = [large[at] + share * apart[at] for at in (1, 2)]
    seconds = [
        large[at] + share * (apart[at] - apart[j] * apart[k] / kept)
        for at, j, k in [(3, 1, 1), (4, 1, 2), (5, 2, 2)]
    ]
    return [large[0] + np.log(kept), *firsts, *seconds]
