"""How often a classical test would reject a true null, given the design of the fit.

Most tests of residuals treat them as if they were the errors. That is harmless when each coefficient rests
on many rows. But a fixed effect rests on its own level's rows, so in a short panel the residuals stay unlike
the errors however many units there are. The functions here approximate the size that results, which is the
chance that a 5% test rejects a true null. benchmarks/size.py checks them by simulation.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulacv.contract.parametric import Parametric
from formulacv.formula.values import Factor, Floats, categories, take
from formulacv.inference.needs import absorbed_levels

Integers = NDArray[np.intp]

LEVEL = 0.05
# R's p-value is kept up to this size. The aim is 15%, and the rest is room for the approximations.
MAX_SIZE = 0.13
# The factors in a formula count as fixed effects once they have this many levels.
MANY_LEVELS = 10


@dataclass(frozen=True, eq=False)
class FixedEffects:
    """The effects of a fit, whether absorbed or written as factors, on the rows that have weight.

    `codes` has each row's level of each effect, numbered from 0. Their hat matrix is taken to be the sum of
    each effect's own, less the constant that they share. That is exact for one effect, or a balanced panel.
    """

    codes: Sequence[Integers]
    weights: Floats

    @cached_property
    def count(self) -> int:
        """The number of parameters."""
        return 1 + sum(int(levels.max()) for levels in self.codes)

    def leverage(self) -> Floats:
        """The diagonal of the hat matrix."""
        shares = sum(self.weights / np.bincount(levels, self.weights)[levels] for levels in self.codes)
        return np.minimum(shares - (len(self.codes) - 1) * self.weights / self.weights.sum(), 1)

    def lag_traces(self, order: Integers | None, lags: int) -> Floats:
        """For each lag, the sum of the hat matrix's entries that are that many rows apart in `order`.

        The residuals' products at that lag are expected to sum to minus this many error variances.
        """
        rows = slice(None) if order is None else order
        traces = np.full(lags, 1.0 - len(self.codes))
        for levels in self.codes:
            roots = np.sqrt(self.weights / np.bincount(levels, self.weights)[levels])[rows]
            in_order = levels[rows]
            for lag in range(1, lags + 1):
                traces[lag - 1] += (roots[lag:] * roots[:-lag]) @ (in_order[lag:] == in_order[:-lag])
        return traces

    def share_between(self, columns: Floats) -> float:
        """The share of the columns' variation that lies between levels, averaged over the columns."""
        centred = columns.reshape(len(columns), -1) - columns.mean(axis=0)
        directions, sizes, _ = np.linalg.svd(centred, full_matrices=False)
        shares = [
            sum(np.bincount(levels, column) ** 2 @ (1 / np.bincount(levels)) for levels in self.codes)
            for column in directions.T[sizes > 1e-7 * sizes[0]]
        ]
        return min(float(np.mean(np.array(shares))), 1.0)

    def count_beyond(self, other: "FixedEffects | None") -> int:
        """The number of parameters in those of the effects that `other` does not span."""
        theirs = other.codes if other else []
        lacking = [ours for ours in self.codes if not any(_refines(levels, ours) for levels in theirs)]
        return sum(int(levels.max()) for levels in lacking)


def fixed_effects(fit: Parametric) -> FixedEffects | None:
    """A fit's effects; None if it absorbs none, and its factors have few levels."""
    if not fit.sample.has_rows:
        return None
    ids = _factor_ids(fit)
    absorbed = absorbed_levels(fit)
    if absorbed is not None:
        ids += [levels.astype(np.intp) for levels in absorbed.effects.codes]
    if not ids:
        return None
    codes = [_numbered(levels[fit.weighted_rows]) for levels in ids]
    effects = FixedEffects(codes, fit.problem.weights[fit.weighted_rows])
    return effects if fit.absorbed or effects.count >= MANY_LEVELS else None


def _factor_ids(fit: Parametric) -> list[Integers]:
    """The cells of each term that is made only of factors, unless a larger such term contains it."""
    frame = fit.sample.frame
    terms = [term for term in fit.terms.terms if all(isinstance(frame[node], Factor) for node in term)]
    variables = [{node.key for node in term} for term in terms]
    found = []
    for term, own in zip(terms, variables):
        if not any(own < other for other in variables):
            cells = np.zeros(len(fit.sample), np.intp)
            for node in term:
                factor = categories(take(frame[node], fit.sample.rows))
                cells = _numbered(cells * len(factor.levels) + factor.codes)
            found.append(cells)
    return found


def _numbered(ids: Integers) -> Integers:
    return pd.factorize(ids)[0]


def _refines(fine: Integers, coarse: Integers) -> bool:
    """Whether each level of `fine` lies within one level of `coarse`."""
    example = np.empty(fine.max() + 1, np.intp)
    example[fine] = coarse
    return bool((example[fine] == coarse).all())


def chisq_size(df: float, inflation: float = 1, noncentrality: float = 0) -> float:
    """The size of a chi-squared test whose statistic is really `inflation` times a noncentral one."""
    from scipy.special import chdtri, chndtr

    return float(1 - chndtr(chdtri(df, LEVEL) / inflation, df, min(noncentrality, 1e6)))


def f_size(critical: float, df: float, df_residual: float, noncentrality: float = 0) -> float:
    """The chance that a statistic with a noncentral F distribution exceeds `critical`."""
    from scipy.special import ncfdtr

    # Far out in the lower tail, SciPy gives NaN in place of zero.
    return float(1 - np.nan_to_num(ncfdtr(df, df_residual, min(noncentrality, 1e6), critical)))


def serial_size(
    effects: FixedEffects, order: Integers | None, lags: int, df: float, inflation: float
) -> float:
    """The size of Breusch and Godfrey's test, where `df` is the fit's residual df."""
    return chisq_size(lags, inflation, np.square(effects.lag_traces(order, lags)).sum() / df)


def misses_its_level(assumed: tuple[int, int], actual: tuple[int, int], scale: float) -> bool:
    """Whether an F test with the `assumed` df rejects far too often, or far too seldom, in either tail.

    Its statistic is really `scale` times an F with the `actual` df.
    """
    from scipy.special import fdtr, fdtri

    below, above = fdtr(*actual, fdtri(*assumed, [LEVEL, 1 - LEVEL]) / scale)
    return not all(LEVEL**2 / MAX_SIZE < size < MAX_SIZE for size in (below, 1 - above))
