"""The Poisson and negative binomial densities, with their derivatives by the logs of the mean and theta."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from formulacv.solvers.arrays import Floats
from formulacv.solvers.likelihood.newton import Density

# Past this, the square of an exponential overflows.
_LARGEST_LOG = 300


def count_density(predictors: list[Floats], y: NDArray[Any] | int, theta: float | None = None) -> Density:
    """The negative binomial log density of each count, with its first and second derivatives.

    The predictors are the log mean and, unless `theta` is given, log theta, which all the rows share. An
    infinite theta gives the Poisson. `y` is an array, quickest as integers, or else the number 0.
    """
    eta = np.minimum(predictors[0], _LARGEST_LOG)
    mu = np.exp(eta)
    if theta == np.inf:
        return Density(y * eta - mu - _by_count(_log_factorial, y), [y - mu], [-mu])
    theta_is_known = theta is not None
    theta = theta or theta_of(predictors[1][0] if len(eta) else 0)
    constant, gamma_first, gamma_second = _by_count(partial(_gamma_terms, theta=theta), y)
    ratio = mu / theta
    log_ratio = np.log1p(ratio)
    complement = 1 / (1 + ratio)
    share = ratio * complement
    slope = (y - mu) * complement
    total = y + theta
    value = constant + y * eta - total * log_ratio
    curvature = -total * share * complement
    if theta_is_known:
        return Density(value, [slope], [curvature])
    mixed = slope * share
    tail_term = theta * log_ratio
    return Density(
        value,
        [slope, gamma_first - tail_term - slope],
        [curvature, mixed, gamma_second - tail_term + theta * share - mixed],
    )


def theta_of(log_theta: float) -> float:
    """Theta from its log, held within the range in which its square is finite."""
    return float(np.exp(min(max(log_theta, -_LARGEST_LOG), _LARGEST_LOG)))


def _by_count(function: Callable[[Floats], Floats], y: NDArray[Any] | int) -> Floats:
    """`function(y)`. Special functions are slow, so if counts repeat, each is worked out only once."""
    y = np.asarray(y)
    if y.ndim == 0:
        return function(y)
    if y.dtype.kind == "i":
        largest = y.max(initial=0)
        if largest < len(y):
            return function(np.arange(largest + 1.0)).take(y, axis=-1)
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
        remainders = _stirling(1 / x) - _stirling(np.array([1 / theta]))
        growth = np.log1p(y / theta)
        value = (x - 0.5) * growth - y + remainders[0]
        first = growth + remainders[1]
        second = remainders[2] - y / x / theta
    return np.array([value - gammaln(y + 1), theta * first, theta * (first + theta * second)])


def _stirling(r: Floats) -> Floats:
    """What the series for log gamma, digamma and trigamma at 1 / r have after their leading terms."""
    square = r * r
    return np.array(
        [
            r * (1 / 12 - square * (1 / 360 - square / 1260)),
            -r / 2 - square * (1 / 12 - square * (1 / 120 - square / 252)),
            square / 2 + r * square * (1 / 6 - square * (1 / 30 - square / 42)),
        ]
    )
