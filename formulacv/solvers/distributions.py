"""Tail areas and quantiles, from scipy.special, which loads in a third of the time of scipy.stats."""

from typing import Any

import numpy as np

from formulacv.solvers.arrays import Floats


def two_sided_p(statistic: float | Floats, df: float | Floats) -> Any:
    """The two-sided p-value of a t statistic, or of a z statistic if `df` is infinite."""
    from scipy import special

    return 2 * (special.ndtr(-np.abs(statistic)) if _is_normal(df) else special.stdtr(df, -np.abs(statistic)))


def critical_value(level: float, df: float | Floats) -> Any:
    """How many standard errors an interval of this level reaches: by Student's t, or by the normal."""
    from scipy import special

    return special.ndtri((1 + level) / 2) if _is_normal(df) else special.stdtrit(df, (1 + level) / 2)


def _is_normal(df: float | Floats) -> bool:
    return not isinstance(df, np.ndarray) and df == np.inf


def f_tail(statistic: float | Floats, df: float | Floats, df_residual: float) -> Any:
    """The p-value of an F statistic. If `df_residual` is infinite, `statistic * df` is chi-squared."""
    from scipy import special

    if df_residual == np.inf:
        return special.chdtrc(df, statistic * df)
    return special.fdtrc(df, df_residual, statistic)
