"""The Poisson and negative binomial densities, with their derivatives by the logs of the mean and theta."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from formulacv.solvers.newton import Density, Floats

# Past this, the square of an exponential overflows.
_LARGEST = 300


def count_density(predictors: list[Any], y: Any, theta: float | None = None) -> Density:
    """The predictors are the log mean and, unless `theta` is given, log theta, which all the rows share.

    An infinite theta gives the Poisson. `y` is an array, quickest as integers, or else the number 0.
    """
    eta = np.minimum(predictors[0], _LARGEST)
    mu = np.exp(eta)
    if theta == np.inf:
        return Density(y * eta - mu - _by_count(_log_factorial, y), [y - mu], [-mu])
    known = theta is not None
    theta = theta or theta_of(predictors[1][0] if len(eta) else 0)
    constant, first, second = _by_count(partial(_gamma_terms, theta=theta), y)
    ratio = mu / theta
    log_ratio = np.log1p(ratio)
    rest = 1 / (1 + ratio)
    share = ratio * rest
    slope = (y - mu) * rest
    total = y + theta
    value = constant + y * eta - total * log_ratio
    bend = -total * share * rest
    if known:
        return Density(value, [slope], [bend])
    mixed = slope * share
    falls = theta * log_ratio
    return Density(
        value, [slope, first - falls - slope], [bend, mixed, second - falls + theta * share - mixed]
    )


def theta_of(log_theta: float) -> float:
    return float(np.exp(min(max(log_theta, -_LARGEST), _LARGEST)))


def _by_count(function: Callable[[Any], Any], y: Any) -> Any:
    """Special functions are slow, so they are worked out once for each count if there are few."""
    if np.ndim(y) == 0:
        return function(y)
    if y.dtype.kind == "i" and (top := y.max(initial=0)) < len(y):
        return function(np.arange(top + 1.0)).take(y, axis=-1)
    return function(y.astype(float))


def _log_factorial(y: Floats) -> Floats:
    from scipy.special import gammaln

    return gammaln(y + 1)


def _gamma_terms(y: Floats, theta: float) -> Floats:
    """log(gamma(y + theta) / (gamma(theta) y! theta^y)), and the derivatives of its gammas by log theta."""
    from scipy.special import digamma, gammaln, zeta

    if np.ndim(y) == 0:
        return np.zeros(3)
    x = y + theta
    if theta < 100:
        value = gammaln(x) - gammaln(theta) - y * np.log(theta)
        first = digamma(x) - digamma(theta)
        second = zeta(2, x) - zeta(2, theta)
    else:
        # Those differences would cancel, so Stirling's series are subtracted term by term.
        rests = _stirling(1 / x) - _stirling(np.array([1 / theta]))
        growth = np.log1p(y / theta)
        value = (x - 0.5) * growth - y + rests[0]
        first = growth + rests[1]
        second = rests[2] - y / x / theta
    return np.array([value - gammaln(y + 1), theta * first, theta * (first + theta * second)])


def _stirling(r: Floats) -> Floats:
    """What the series for log gamma, digamma and trigamma at 1 / r have after their leading terms."""
    s = r * r
    return np.array(
        [
            r * (1 / 12 - s * (1 / 360 - s / 1260)),
            -r / 2 - s * (1 / 12 - s * (1 / 120 - s / 252)),
            s / 2 + r * s * (1 / 6 - s * (1 / 30 - s / 42)),
        ]
    )
