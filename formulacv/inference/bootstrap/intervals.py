"""Bootstrap confidence limits, as R's `boot.ci` gives them."""

from statistics import NormalDist

import numpy as np
import pandas as pd

from formulacv.formula.values import Floats
from formulacv.memory import check_fits
from formulacv.resampling.resamples import Resamples

_NORMAL = NormalDist()


def tail_shares(values: Floats, original: float, level: float, acceleration: float | None) -> list[float]:
    """The shares of the replicates that lie below the limits: equal tails, or with `acceleration` BCa's."""
    shares = [(1 - level) / 2, (1 + level) / 2]
    if acceleration is None:
        return shares
    below = float(np.mean(values < original))
    if not 0 < below < 1 or np.isnan(acceleration):
        return [np.nan, np.nan]
    bias = _NORMAL.inv_cdf(below)
    shifted = (bias + _NORMAL.inv_cdf(share) for share in shares)
    return [_NORMAL.cdf(bias + z / (1 - acceleration * z)) for z in shifted]


def order_statistic(ordered: Floats, share: float) -> float:
    """Order statistic (R + 1) * share, interpolated on the scale of normal quantiles."""
    count = len(ordered)
    rank = (count + 1) * share
    if not 1 < rank < count:
        return float(ordered[0] if rank <= 1 else ordered[-1] if rank >= count else np.nan)
    k = int(rank)
    if np.isinf(ordered[k - 1 : k + 1]).any():
        return float(ordered[round(rank) - 1])
    low = _NORMAL.inv_cdf(k / (count + 1))
    high = _NORMAL.inv_cdf((k + 1) / (count + 1))
    return float(
        ordered[k - 1] + (_NORMAL.inv_cdf(share) - low) / (high - low) * (ordered[k] - ordered[k - 1])
    )


def regression_influence(replicates: Floats, resamples: Resamples) -> Floats:
    """Each unit's influence, from regressing the replicates on how often they hold it.

    A column is NaN if it has too few replicates for that.
    """
    stratum = resamples.stratum
    usable = ~np.isnan(replicates)
    influence = np.full((resamples.units, replicates.shape[1]), np.nan)
    # A stratum's frequencies have a fixed sum, so its first unit is the baseline.
    free = pd.Series(stratum).duplicated().to_numpy()
    enough = usable.sum(axis=0) >= resamples.units
    if not enough.any():
        return influence
    check_fits(
        4 * resamples.count * resamples.units,
        "the regression behind a BCa interval",
        "Use method='percentile', or a lower R.",
    )
    shares = np.concatenate([resamples.frequencies(drawn) for drawn in resamples.batches()])
    shares = (shares / np.bincount(stratum)[stratum])[:, free]
    for pattern in np.unique(usable[:, enough], axis=1).T:
        columns = (usable == pattern[:, None]).all(axis=0)
        x = shares[pattern]
        y = replicates[pattern][:, columns]
        x -= x.mean(axis=0)
        slopes = np.zeros((resamples.units, y.shape[1]))
        try:
            slopes[free] = np.linalg.solve(x.T @ x, x.T @ (y - y.mean(axis=0)))
        except np.linalg.LinAlgError:
            continue
        influence[:, columns] = slopes - pd.DataFrame(slopes).groupby(stratum).transform("mean").to_numpy()
    return influence


def jackknife_influence(original: Floats, left_out: Floats, resamples: Resamples) -> Floats:
    """Each unit's influence, from the values without it."""
    others = np.bincount(resamples.stratum)[resamples.stratum, None] - 1
    return np.where(others > 0, others * (original - left_out), 0)


def acceleration_of(influence: Floats) -> Floats:
    """BCa's acceleration for each column of influences, which is a sixth of its scaled skewness."""
    with np.errstate(invalid="ignore", divide="ignore"):
        scaled = influence / np.abs(influence).max(axis=0)
        return (scaled**3).sum(axis=0) / (6 * (scaled**2).sum(axis=0) ** 1.5)
