"""Tail areas and quantiles, from scipy.special, which loads in a third of the time of scipy.stats."""

from typing import Any

import numpy as np


def two_sided_p(statistic: Any, df: Any) -> Any:
    """From Student's t, or from the normal if `df` is infinite."""
    from scipy import special

    return 2 * (special.ndtr(-np.abs(statistic)) if _is_normal(df) else special.stdtr(df, -np.abs(statistic)))


def critical_value(level: float, df: Any) -> Any:
    from scipy import special

    return special.ndtri((1 + level) / 2) if _is_normal(df) else special.stdtrit(df, (1 + level) / 2)


def _is_normal(df: Any) -> bool:
    return not isinstance(df, np.ndarray) and df == np.inf


def f_tail(statistic: Any, df: Any, df_residual: float) -> Any:
    """From F, or from chi-squared over its df if `df_residual` is infinite."""
    from scipy import special

    if df_residual == np.inf:
        return special.chdtrc(df, statistic * df)
    return special.fdtrc(df, df_residual, statistic)
