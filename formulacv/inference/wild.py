"""The restricted wild cluster bootstrap.

A draw's estimate and clustered variance depend on the data only through a few sums by cluster, and they are
linear and quadratic in the value tested (Roodman, MacKinnon, Nielsen and Webb 2019). So nothing is refitted.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from formulacv.covariance.clusters import cluster_ids, count_of, groupings, sums_by
from formulacv.errors import ArgumentError, FitError, check_count, check_fraction, checked
from formulacv.formula.values import Floats
from formulacv.inference.diagnostics.auxiliary import least_squares_fit
from formulacv.inference.hypothesis import restrictions
from formulacv.inference.results import result
from formulacv.memory import check_fits
from formulacv.parallel import serial_blas
from formulacv.resampling.stream import RRandom, as_stream

# Draws whose statistic is this close to the sample's tie with it.
_TIE = 1e-9


@checked
@serial_blas()
def wild_bootstrap(
    fit: Any,
    hypothesis: str,
    *,
    cluster: Any = None,
    R: int = 9999,
    seed: int | RRandom = 1,
    level: float = 0.95,
) -> pd.Series:
    """Test one linear restriction when there are few clusters, and invert the test for an interval.

    Each draw flips the signs of whole clusters' residuals under the null. With G clusters, all the 2^G
    patterns are used if they are at most `R`. `statistic` is t with the usual clustered SE. `estimate` and
    its interval are for the equation's left side less its right, leaving out constants. `cluster` defaults
    to the fit's own.

    R: ``fwildclusterboot::boottest(fit, param, clustid = , B = )``

    >>> from formulacv import lm, load_data, wild_bootstrap
    >>> fit = lm("invest ~ value + capital", load_data("grunfeld"))
    >>> wild_bootstrap(fit, "capital = 0", cluster="firm").round(4)
    statistic       2.6617
    p_value         0.0225
    estimate        0.2275
    conf_low        0.0301
    conf_high       0.3691
    clusters       11.0000
    draws        2048.0000
    Name: Wild cluster bootstrap, dtype: float64
    """
    fit, draws = least_squares_fit("wild_bootstrap", fit), check_count("R", R)
    alpha, (weights, constants) = 1 - check_fraction("level", level), restrictions(fit, hypothesis)
    ways: Any = fit.covariance.clusters if cluster is None and fit.covariance else ()
    ways = ways if cluster is None else groupings(cluster, fit.sample)
    if len(ways) != 1:
        raise ArgumentError("wild_bootstrap needs one grouping to flip signs in, as in cluster='state'.")
    if len(weights) > 1:
        raise ArgumentError("wild_bootstrap tests one restriction at a time; pass one equation.")
    groups, known = cluster_ids(fit, ways[0]), ~fit.undefined
    count, direction = count_of(groups), weights[0, known] @ fit.root[known]
    scores, overlaps = _cluster_sums(fit, groups, direction / (unit := np.linalg.norm(direction)))
    direction = np.append(direction / unit, np.zeros(scores.shape[1] - len(direction)))
    factor = count / (count - 1) * (fit.nobs - 1) / fit.df_within([groups])
    if (error := np.sqrt(factor * np.square(scores @ direction).sum())) < 1e-8 * np.sqrt(fit.dispersion):
        raise FitError(f"the clustered SE for {hypothesis!r} is zero, as it is for one cluster's own dummy.")

    # At a null that is t SEs from the estimate, the restricted fit's scores are `scores + t * slopes`.
    check_fits(8 * draws, f"a table of {draws:,} draws", "Lower R.")
    slopes, draws = overlaps * error, min(draws, 2 ** min(count, 62))
    signs = _signs(count, draws, as_stream(seed))
    n0, n1, d00, d01, d11 = np.hstack([_moments(one, scores, slopes, overlaps, direction) for one in signs])
    d00, d01, d11 = (factor * (1 - _TIE) ** 2 * one for one in (d00, 2 * d01, d11))

    def p_value(t: float) -> float:
        return np.count_nonzero((n0 + t * n1) ** 2 >= t * t * (d00 + t * (d01 + t * d11))) / draws

    estimate = weights[0, known] @ fit.estimates[known]
    statistic = (estimate + constants[0]) / (error * unit)
    low, high = (estimate - _edge(p_value, alpha, side) * error * unit for side in (1, -1))
    return result(
        "Wild cluster bootstrap",
        statistic=statistic,
        p_value=p_value(statistic),
        estimate=estimate,
        conf_low=low,
        conf_high=high,
        clusters=count,
        draws=draws,
    )


def _cluster_sums(fit: Any, groups: Any, direction: Floats) -> tuple[Floats, Floats]:
    """By cluster, the columns' inner products with the residuals and with the column that is tested."""
    (weights, residuals), z = fit.working, fit.working_columns(groups)[fit.counted]
    sides = residuals[fit.counted], z[:, : len(direction)] @ direction
    scores, overlaps = (
        sums_by(groups, z, one if weights is None else one * weights[fit.counted]) for one in sides
    )
    return scores, overlaps


def _signs(count: int, draws: int, stream: RRandom) -> Any:
    """Batches with a row of signs a draw: every pattern, or R's `sample(c(-1, 1), G, TRUE)` for each."""
    step = max(2**15 // count, 1)
    for start in range(0, draws, step):
        size = min(step, draws - start)
        if draws == 2**count:
            bits = np.arange(start, start + size)[:, None] >> np.arange(count) & 1
        else:
            bits = stream.positions(2, size * count, True).reshape(size, count)
        yield 2.0 * bits - 1


def _moments(signs: Floats, scores: Floats, slopes: Floats, overlaps: Floats, direction: Floats) -> Floats:
    """For each draw, the coefficients in t of its estimate and of its sum of squared cluster scores."""
    shifts = [signs @ one for one in (scores, slopes)]
    a, b = (signs * (one @ direction) - shift @ overlaps.T for one, shift in zip((scores, slopes), shifts))
    return np.array(
        [*(shift @ direction for shift in shifts), np.vecdot(a, a), np.vecdot(a, b), np.vecdot(b, b)]
    )


def _edge(p_value: Callable[[float], float], alpha: float, side: int) -> float:
    """The t statistic, on one side, at which the test starts to reject; infinite if it never does."""
    inside, outside = 0.0, 2.0 * side
    while p_value(outside) > alpha:
        if abs(outside) > 1e3:
            return side * np.inf
        inside, outside = outside, 2 * outside
    for _ in range(24):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if p_value(middle) > alpha else (inside, middle)
    return inside
