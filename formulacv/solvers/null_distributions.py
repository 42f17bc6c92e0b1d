"""The null distributions of the Durbin-Watson, sup-F and CUSUM statistics."""

import numpy as np
from numpy.typing import NDArray

from formulacv.solvers.arrays import Floats


def quadratic_form_below_zero(weights: Floats, df: Floats | float = 1.0) -> float:
    """The chance that a weighted sum of independent chi-squareds, each with its `df`, is negative.

    The generating function is inverted along the line through its saddle point, so a tiny chance keeps its
    digits.
    """
    if weights.min() >= 0 or weights.max() <= 0:
        return float(weights.min() < 0)

    def log_integrand(s: NDArray) -> NDArray:
        return -(df * np.log1p(2 * np.outer(s, weights))).sum(axis=1) / 2 - np.log(s)

    trials = np.linspace(0.005, 0.995, 100) / (-2 * weights.min())
    saddle = trials[log_integrand(trials).argmin()]
    # In log t the integrand is smooth and dies away at both ends, which suits the trapezoid rule.
    step = 0.05
    t = saddle * np.exp(np.arange(-30, 30, step))
    return float(np.clip(step / np.pi * (np.exp(log_integrand(saddle + 1j * t)).real @ t), 0, 1))


def sup_f_tail(statistic: float, k: int, start: float, end: float) -> float:
    """The limiting chance that some Wald statistic, of the breaks between two shares of the rows, is larger.

    In log odds of the share, their root is the length of a k-dimensional Ornstein-Uhlenbeck process
    (Andrews 1993). Its chance of reaching a bound comes from the diffusion equation, on a grid of lengths.
    """
    from scipy.linalg import eigh_tridiagonal
    from scipy.special import chdtrc, gammaln

    time = np.log(end * (1 - start) / (start * (1 - end)))
    at_start = float(chdtrc(k, statistic))
    if time <= 0 or not 0 < at_start < 1:
        return at_start
    # The usual tables watch the process at 1,000 points, which acts like a slightly higher bound (Siegmund).
    bound = np.sqrt(statistic) + 0.5826 * _mean_step(start, end)
    edges = np.linspace(0, bound, 401)
    width = edges[1]
    middles = (edges[1:] + edges[:-1]) / 2

    def log_density(r: NDArray) -> NDArray:
        return (k - 1) * np.log(r) - r * r / 2 - (k / 2 - 1) * np.log(2) - gammaln(k / 2)

    if at_start < 1e-9:
        # Too small for the grid's digits. This is the first terms of the expansion for a high bound.
        return float(np.exp(log_density(bound)) / 2 * (time * (bound - k / bound) + 4 / bound))
    inside = log_density(middles)
    between = log_density(edges[1:])
    outward = np.exp(between - inside)
    inward = np.append(0, np.exp(between[:-1] - inside[1:]))
    outward[-1] *= 2
    rates, modes = eigh_tridiagonal(outward + inward, -np.sqrt(outward[:-1] * inward[1:]))
    shares = (np.exp(inside / 2) @ modes) ** 2 * width
    reached = shares @ -np.expm1(-np.maximum(rates, 0) * time / (2 * width**2))
    return float(np.clip(chdtrc(k, bound**2) + reached, at_start, 1))


def _mean_step(start: float, end: float) -> float:
    """The average standard deviation of the process's move over a thousandth of the rows."""
    shares = np.linspace(start, end, 100)
    speeds = 1 / (shares * (1 - shares))
    return float(np.average(np.sqrt(speeds / 1000), weights=speeds))


def brownian_crossing(level: float) -> float:
    """The chance that Brownian motion leaves the lines ±level (1 + 2t) before t = 1 (Anderson 1960)."""
    from scipy.special import ndtr

    j = np.arange(-200, 201)
    inside = (
        (-1.0) ** j * np.exp(-4 * (j * level) ** 2) * (ndtr((3 - 2 * j) * level) - ndtr((-3 - 2 * j) * level))
    )
    return float(np.clip(2 * ndtr(-3 * level) - inside[j != 0].sum(), 0, 1)) if level > 0.05 else 1.0
