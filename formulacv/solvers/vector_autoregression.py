"""The dynamics of a system of series that depend linearly on their own lags.

`lags[k]` is the matrix by which the values k + 1 periods ago enter the present ones.
"""

import numpy as np

from formulacv.solvers.arrays import Floats


def lag_matrices(coefficients: Floats, order: int) -> Floats:
    """From a column for each equation, whose first rows are for all the series at lag 1, then lag 2."""
    count = coefficients.shape[1]
    return coefficients[: order * count].reshape(order, count, count).swapaxes(1, 2)


def continued(lags: Floats, starts: Floats, forcing: Floats) -> Floats:
    """Several paths at once, by path, period and series: the `starts`, and then a period for each `forcing`.

    The forcing is all that enters a period but the lags: its deterministic terms, regressors and shocks.
    """
    order = len(lags)
    paths = np.concatenate([starts, forcing], axis=1)
    # The earliest lag comes first, as it does along a path.
    stacked = np.concatenate(lags[::-1], axis=1).T
    with np.errstate(over="ignore", invalid="ignore"):
        for now in range(order, paths.shape[1]):
            paths[:, now] += paths[:, now - order : now].reshape(len(paths), -1) @ stacked
    return paths


def responses(lags: Floats, impacts: Floats, steps: int) -> Floats:
    """By step from 0, series and shock: what follows shocks whose first effects are `impacts`' columns."""
    order, count, _ = lags.shape
    forcing = np.zeros((count, steps, count))
    forcing[:, 0] = impacts.T
    return continued(lags, np.zeros((count, order, count)), forcing)[:, order:].transpose(1, 2, 0)


def variances_by_shock(lags: Floats, covariance: Floats, steps: int) -> Floats:
    """By step from 1, series and orthogonal shock: that shock's part of the forecast error's variance."""
    impacts = np.asarray(np.linalg.cholesky(covariance))
    with np.errstate(over="ignore"):
        return (responses(lags, impacts, steps) ** 2).cumsum(axis=0)


def root_moduli(lags: Floats) -> Floats:
    """Those of the companion matrix's eigenvalues, from the largest. A stable system's are all below 1."""
    order, count, _ = lags.shape
    companion = np.eye(order * count, k=-count)
    companion[:count] = np.concatenate(lags, axis=1)
    return np.sort(np.abs(np.linalg.eigvals(companion)))[::-1]


def lagged(values: Floats, order: int) -> Floats:
    """For each period after the first `order`, all the series at lag 1, then at lag 2, and so on."""
    return np.hstack([values[order - lag : len(values) - lag] for lag in range(1, order + 1)])
