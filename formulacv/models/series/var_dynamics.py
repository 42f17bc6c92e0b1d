"""Impulse responses and variance decompositions of a fitted VAR, as tables that plot themselves."""

from collections.abc import Sequence
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from formulacv.formula.values import Floats
from formulacv.memory import check_fits
from formulacv.models.series.var_estimate import VarEstimate
from formulacv.report.drawn import DrawnFrame
from formulacv.resampling.stream import RRandom
from formulacv.solvers.least_squares.triangles import small_triangle
from formulacv.solvers.vector_autoregression import (
    continued,
    lag_matrices,
    lagged,
    responses,
    variances_by_shock,
)


def response_array(lags: Floats, covariance: Floats, steps: int, ortho: bool, cumulative: bool) -> Floats:
    """By shock, series and step from 0."""
    impacts = np.asarray(np.linalg.cholesky(covariance)) if ortho else np.eye(len(covariance))
    found = responses(lags, impacts, steps + 1).T
    return found.cumsum(axis=2) if cumulative else found


def resampled_systems(estimate: VarEstimate, runs: int, stream: RRandom) -> list[tuple[Floats, Floats]]:
    """The lags and the shocks' covariance of fits to series that are rebuilt from resampled residuals."""
    system = estimate.system
    order = system.order
    n, count = estimate.shocks.shape
    check_fits(3 * runs * n * count, f"a bootstrap of {runs:,} runs", "Use fewer runs.")
    lags, unlagged = np.hsplit(system.regressors(), [order * count])
    shocks = estimate.shocks - estimate.shocks.mean(axis=0)
    drawn = shocks[stream.positions(n, runs * n, replace=True)].reshape(runs, n, count)
    starts = np.tile(lags[0].reshape(order, count)[::-1], (runs, 1, 1))
    paths = continued(estimate.lags, starts, drawn + unlagged @ estimate.solved.coefficients[order * count :])
    width = len(estimate.solved.coefficients)
    found = []
    for path in paths:
        triangle = small_triangle(np.hstack([lagged(path, order), unlagged, path[order:]]))
        coefficients = np.asarray(np.linalg.solve(triangle[:width, :width], triangle[:width, width:]))
        left = triangle[width:, width:]
        found.append((lag_matrices(coefficients, order), left.T @ left / estimate.df_residual))
    return found


def response_table(
    columns: dict[str, Floats], names: list[str], impulses: list[int], series: list[int]
) -> pd.DataFrame:
    """Arrays by shock, series and step as one table, for some of the shocks and some of the series."""
    steps = range(next(iter(columns.values())).shape[2])
    chosen = [[names[at] for at in places] for places in (impulses, series)]
    index = _crossed(impulse=chosen[0], response=chosen[1], step=steps)
    table = pd.DataFrame(
        {name: array[np.ix_(impulses, series)].ravel() for name, array in columns.items()}, index
    )
    is_one_pair = len(impulses) == len(series) == 1
    draw = partial(_draw_responses, list(product(chosen[0], chosen[1])))
    return DrawnFrame.of(table.droplevel([0, 1]) if is_one_pair else table, draw)


def variance_table(estimate: VarEstimate, steps: int) -> pd.DataFrame:
    """By series and step ahead, each orthogonal shock's share of the forecast error's variance."""
    names = estimate.system.names
    parts = variances_by_shock(estimate.lags, estimate.shock_covariance, steps).swapaxes(0, 1)
    shares = (parts / parts.sum(axis=2, keepdims=True)).reshape(-1, len(names))
    index = _crossed(response=names, step=range(1, steps + 1))
    return DrawnFrame.of(pd.DataFrame(shares, index, names), _draw_shares)


def _crossed(**levels: Sequence[object]) -> pd.MultiIndex:
    """Every combination. The levels keep their order, where `from_product` would sort them, and then warn."""
    codes = np.indices([len(level) for level in levels.values()]).reshape(len(levels), -1)
    return pd.MultiIndex(list(levels.values()), list(codes), names=list(levels))


def _draw_responses(
    pairs: list[tuple[str, str]], table: pd.DataFrame, axes: np.ndarray | None = None
) -> np.ndarray:
    from formulacv.report.plots.forecasts import impulse_responses

    return impulse_responses(pairs, table, axes)


def _draw_shares(table: pd.DataFrame, axes: np.ndarray | None = None) -> np.ndarray:
    from formulacv.report.plots.forecasts import variance_shares

    return variance_shares(table, axes)
