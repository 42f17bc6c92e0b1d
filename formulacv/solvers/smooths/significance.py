"""Approximate tests that a smooth is zero (Wood 2013), and the df that allow for choosing its smoothness."""

from typing import NamedTuple

import numpy as np

from formulacv.solvers.arrays import Floats
from formulacv.solvers.distributions import f_tail
from formulacv.solvers.null_distributions import quadratic_form_below_zero


class SmoothTest(NamedTuple):
    """A Wald statistic, which is about chi-squared with `df` degrees of freedom."""

    statistic: float
    df: float
    p_value: float


def wald_test(values: Floats, covariance: Floats, rank: float, df_residual: float) -> SmoothTest:
    """The test of a smooth's values, in orthonormal coordinates, through a pseudo-inverse of fractional rank.

    The directions of least variance are mostly penalised away, so they would add df but no power.
    """
    sizes, vectors = np.linalg.eigh(covariance)
    known = np.flatnonzero(sizes > 1e-14 * sizes[-1])[::-1]
    z = values @ vectors[:, known] / np.sqrt(sizes[known])
    rank = float(np.clip(rank, 1, len(known)))
    whole = int(rank + 1e-6)
    part = rank - whole
    if part < 1e-6:
        statistic = float(z[:whole] @ z[:whole])
        return SmoothTest(statistic, rank, f_tail(statistic / whole, whole, df_residual))
    statistic = float(z[:whole] @ z[:whole] + part * z[whole] ** 2)
    crossed = np.sqrt(2 * part * (1 - part)) * z[whole - 1] * z[whole]
    larger = (1 + part + np.sqrt(1 - part**2)) / 2
    weights = np.append(np.ones(whole - 1), [larger, 1 + part - larger])
    # The last two directions have no natural signs, so both ways are averaged.
    p_values = [_mixture_tail(statistic + side * crossed, weights, df_residual) for side in (-1, 1)]
    return SmoothTest(statistic, rank, float(np.mean(p_values)))


def variance_test(values: Floats, covariance: Floats, df_residual: float) -> SmoothTest:
    """The test of a smooth that its penalty can shrink to zero, given its covariance under the null."""
    weights = np.linalg.eigvalsh(covariance)
    weights = weights[weights > 1e-12 * weights[-1]]
    statistic = float(values @ values)
    return SmoothTest(statistic, len(weights), _mixture_tail(statistic, weights, df_residual))


def _mixture_tail(statistic: float, weights: Floats, df_residual: float) -> float:
    """The chance that a weighted sum of chi-squareds of one df, over an estimated dispersion, is larger."""
    # A known dispersion is one that is estimated from very many rows.
    df = min(df_residual, 1e8)
    counts = np.append(np.ones(len(weights)), df)
    return quadratic_form_below_zero(np.append(-weights, statistic / df) / weights.max(), counts)
