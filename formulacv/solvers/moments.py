"""Weighted cross-products of [x, y], which are all that a gaussian elastic net needs of its rows.

Those of separate sets of rows merge, so they can be gathered a chunk at a time, or on many machines.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from formulacv.solvers.arrays import Floats


@dataclass(frozen=True, eq=False)
class Moments:
    """The weighted means and cross-products of some rows of [x, y].

    `scatter` is the sum of weighted outer products about the mean, which is `origin + excess`. The origin is
    one of the rows. So a column far from zero loses no digits, and a constant one has a scatter of exactly 0,
    also after merging. `nobs` and `log_weights` are over the rows that have weight.
    """

    rows: int
    nobs: int
    weight: float
    log_weights: float
    origin: Floats
    excess: Floats
    scatter: Floats

    @property
    def mean(self) -> Floats:
        return self.origin + self.excess

    def squared_errors(self, columns: NDArray[np.intp], intercept: Floats, slopes: Floats) -> Floats:
        """The weighted sum of squared errors of each fit, whose `slopes` (a row a fit) are on `columns`."""
        combinations = np.zeros((len(slopes), len(self.origin)))
        combinations[:, columns] = -slopes
        combinations[:, -1] = 1
        centred_squares = np.einsum("ij,ij->i", combinations @ self.scatter, combinations)
        return np.maximum(centred_squares, 0) + self.weight * (combinations @ self.mean - intercept) ** 2


def of_rows(x: Floats, y: Floats, weights: Floats | None = None) -> Moments:
    """The moments of some rows. A value that is not finite makes its entry of the diagonal so."""
    n, p = x.shape
    row_weights = np.ones(n) if weights is None else weights
    origin = np.append(x[row_weights.argmax()], y[row_weights.argmax()]) if n else np.zeros(p + 1)
    weight = float(row_weights.sum())
    # With a last column of ones, the same matrix product also gives the column sums.
    block = np.empty((n, p + 2), order="F" if x.strides[0] < x.strides[1] else "C")
    with np.errstate(invalid="ignore", over="ignore"):
        np.subtract(x, origin[:p], out=block[:, :p])
        block[:, p] = y - origin[p]
        block[:, p + 1] = 1
        if weights is not None:
            block *= np.sqrt(weights)[:, None]
        products = block.T @ block
        excess = products[-1, :-1] / (weight or 1)
        scatter = np.outer(-excess, products[-1, :-1])
        scatter += products[:-1, :-1]
    log_weights = 0.0 if weights is None else float(np.log(weights[weights > 0]).sum())
    return Moments(n, int(np.count_nonzero(row_weights)), weight, log_weights, origin, excess, scatter)


def merge(parts: Sequence[Moments]) -> Moments:
    """The moments of all the parts' rows together."""
    if len(parts) == 1:
        return parts[0]
    weights = np.array([part.weight for part in parts])
    origin = parts[int(weights.argmax())].origin
    weight = float(weights.sum())
    means = (np.array([part.origin for part in parts]) - origin) + np.array([part.excess for part in parts])
    excess = weights @ means / (weight or 1)
    between = (means - excess) * np.sqrt(weights)[:, None]
    scatter = between.T @ between
    for part in parts:
        scatter += part.scatter
    rows = sum(part.rows for part in parts)
    nobs = sum(part.nobs for part in parts)
    return Moments(rows, nobs, weight, sum(part.log_weights for part in parts), origin, excess, scatter)
