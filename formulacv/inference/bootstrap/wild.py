"""The restricted wild cluster bootstrap.

A draw's estimate and clustered variance depend on the data only through a few sums by cluster, and they are
linear and quadratic in the value tested (Roodman, MacKinnon, Nielsen and Webb 2019). So nothing is refitted.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulacv.covariance.clusters import cluster_ids, count_of, groupings
from formulacv.errors import ArgumentError, FitError, check_count, check_fraction, checked
from formulacv.formula.values import Floats
from formulacv.inference.covariances import parametric
from formulacv.inference.hypothesis import restrictions
from formulacv.inference.results import result
from formulacv.inputs import Column
from formulacv.memory import check_fits
from formulacv.parallel import serial_blas
from formulacv.resampling.seeds import Seed, as_stream
from formulacv.resampling.stream import RRandom

# Draws whose statistic is this close to the sample's tie with it.
_TIE = 1e-9
_SIGNS = np.array([-1.0, 1.0])


@checked
@serial_blas()
def wild_bootstrap(
    fit: object,
    hypothesis: str,
    *,
    cluster: Column | None = None,
    R: int = 9999,
    seed: Seed = None,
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
    statistic   2.6617
    p_value     0.0225
    estimate    0.2275
    conf_low    0.0301
    conf_high   0.3691
    clusters        11
    draws         2048
    Name: Wild cluster bootstrap, dtype: float64
    """
    fit = parametric("wild_bootstrap", fit)
    draws = check_count("R", R)
    if not (fit.is_least_squares or (fit.absorbed and fit.family.is_linear)):
        raise ArgumentError(
            f"wild_bootstrap flips least-squares residuals, and {fit.formula} was fitted another way. "
            "Use robust('CR2', cluster=...), or boot with cluster=."
        )
    alpha = round(1 - check_fraction("level", level), 12)
    weights, constants = restrictions(fit, hypothesis)
    ways: Sequence[object] = fit.covariance.clusters if cluster is None and fit.covariance else ()
    ways = ways if cluster is None else groupings(cluster, fit.sample)
    if len(ways) != 1:
        raise ArgumentError("wild_bootstrap needs one grouping to flip signs in, as in cluster='state'.")
    if len(weights) > 1:
        raise ArgumentError("wild_bootstrap tests one restriction at a time; pass one equation.")
    groups = cluster_ids(fit, ways[0])
    known = ~fit.undefined
    if not fit.df_residual:
        raise FitError("the fit is saturated, so it has no residuals to flip.")
    count = count_of(groups)
    direction = weights[0, known] @ fit.bread_root[known]
    unit = np.linalg.norm(direction)
    scores, overlaps = fit.working.cluster_products(groups, direction / unit)
    direction = np.append(direction / unit, np.zeros(scores.shape[1] - len(direction)))
    factor = count / (count - 1) * (fit.nobs - 1) / fit.df_within([groups])
    error = np.sqrt(factor * np.square(scores @ direction).sum())
    if not error > 1e-8 * np.sqrt(fit.dispersion):
        raise FitError(f"the clustered SE for {hypothesis!r} is zero, as it is for one cluster's own dummy.")

    check_fits(8 * draws, f"a table of {draws:,} draws", "Lower R.")
    draws = min(draws, 2 ** min(count, 62))
    signs = _signs(count, draws, as_stream(seed))
    # At a null that is t SEs from the estimate, the restricted fit's scores are these, times 1 and t.
    moments = _moments(signs, [scores, overlaps * error], overlaps, direction)
    moments[2:] *= factor * (1 - _TIE) ** 2
    estimate = weights[0, known] @ fit.estimates[known]
    statistic = (estimate + constants[0]) / (error * unit)
    low, high = (estimate - _edge(moments, alpha * draws, side) * error * unit for side in (1, -1))
    return result(
        "Wild cluster bootstrap",
        statistic=statistic,
        p_value=_extreme(moments, statistic).mean(),
        estimate=estimate,
        conf_low=low,
        conf_high=high,
        clusters=count,
        draws=draws,
    )


def _signs(count: int, draws: int, stream: RRandom) -> Iterator[Floats]:
    """Batches with a row of signs a draw: every pattern, or R's `sample(c(-1, 1), G, TRUE)` for each."""
    step = max(2**16 // count, 1)
    for start in range(0, draws, step):
        size = min(step, draws - start)
        if draws == 2**count:
            bits = np.arange(start, start + size)[:, None] >> np.arange(count) & 1
        else:
            bits = stream.positions(2, size * count, True).reshape(size, count)
        yield _SIGNS.take(bits)


def _moments(signs: Iterator[Floats], scores: list[Floats], overlaps: Floats, direction: Floats) -> Floats:
    """A column a draw: the coefficients in t of its estimate (two), and of its variance (three).

    A cluster's score after the refit is its sign times its `own`, less its overlap with the coefficients'
    shift. The signs square to one, so the sum of squares needs only sums that are linear in them.
    """
    own = [score @ direction for score in scores]
    gram = overlaps.T @ overlaps
    # With the second pair, `shift @ rest` is the part of a sum of products that depends on the signs.
    sums = np.hstack(
        [*scores, *(score @ gram / 2 - along[:, None] * overlaps for score, along in zip(scores, own))]
    ).T
    found = []
    for batch in signs:
        shifts, rests = (sums @ batch.T).reshape(2, 2, len(gram), -1)
        half = np.einsum("ikr,jkr->ijr", shifts, rests)
        squares = np.inner(own, own)[..., None] + half + half.swapaxes(0, 1)
        found.append(np.array([*(direction @ shifts), squares[0, 0], 2 * squares[0, 1], squares[1, 1]]))
        # A draw of equal signs is the sample itself. It ties at every t, whatever the rounding.
        found[-1][2:, np.abs(batch @ np.ones(batch.shape[1])) == batch.shape[1]] = 0
    return np.hstack(found)


def _extreme(moments: Floats, t: float) -> NDArray[np.bool_]:
    """Which draws have a statistic at least as far from zero as the sample's, when that is `t`."""
    n0, n1, d0, d1, d2 = moments
    return (n0 / (t or 1e-100) + n1) ** 2 >= d0 + t * (d1 + t * d2)


def _edge(moments: Floats, needed: float, side: int) -> float:
    """The t on one side past which at most `needed` draws are extreme; infinite if there is none."""
    inside = 0.0
    outside = 2.0 * side
    while np.count_nonzero(_extreme(moments, outside)) > needed:
        if abs(outside) > 1e3:
            return side * np.inf
        inside = outside
        outside = 2 * outside
    for step in range(26):
        if step == 5:
            # The bracket is now narrow, and only the few draws that change within it still matter.
            first = _extreme(moments, inside)
            second = _extreme(moments, outside)
            moments = moments[:, first != second]
            needed = needed - np.count_nonzero(first & second)
        middle = (inside + outside) / 2
        accepted = np.count_nonzero(_extreme(moments, middle)) > needed
        inside, outside = (middle, outside) if accepted else (inside, middle)
    return inside
