"""Weighted cross-products of [x, y], which are all that a gaussian elastic net needs of its rows.

Those of separate sets of rows merge, so they can be gathered a chunk at a time, or on many machines.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from formulacv.solvers.elnet_state import Floats


@dataclass(frozen=True, eq=False)
class Moments:
    """`scatter` is the sum of weighted outer products about the mean, which is `origin + excess`.

    The origin is one of the rows. So a column far from zero loses no digits, and a constant one has
    a scatter of exactly 0, also after merging.
    """

    rows: int
    weight: float
    origin: Floats
    excess: Floats
    scatter: Floats

    @property
    def mean(self) -> Floats:
        return self.origin + self.excess

    def squared_errors(self, columns: Floats, intercept: Floats, slopes: Floats) -> Floats:
        """The weighted sum of squared errors of each fit, whose `slopes` (a row a fit) are on `columns`."""
        used = np.append(columns, -1)
        signed = np.column_stack([-slopes, np.ones(len(slopes))])
        spread = np.einsum("ij,ij->i", signed @ self.scatter.take(used, 0).take(used, 1), signed)
        return np.maximum(spread, 0) + self.weight * (signed @ self.mean[used] - intercept) ** 2


def of_rows(block: Floats, weights: Floats | None = None) -> Moments:
    """The moments of one or more rows of [x, y]. `block` is overwritten."""
    shares = np.ones(len(block)) if weights is None else weights
    origin, weight = block[shares.argmax()].copy(), float(shares.sum())
    block -= origin
    excess = shares @ block / (weight or 1)
    if weights is not None:
        block *= np.sqrt(weights)[:, None]
    scatter, scaled = block.T @ block, excess * np.sqrt(weight)
    scatter -= np.outer(scaled, scaled)
    return Moments(len(block), weight, origin, excess, scatter)


def merge(parts: Sequence[Moments]) -> Moments:
    """The moments of all the parts' rows together."""
    if len(parts) == 1:
        return parts[0]
    weights = np.array([part.weight for part in parts])
    origin, weight = parts[weights.argmax()].origin, float(weights.sum())
    means = (np.array([part.origin for part in parts]) - origin) + np.array([part.excess for part in parts])
    excess = weights @ means / (weight or 1)
    between = (means - excess) * np.sqrt(weights)[:, None]
    scatter = between.T @ between
    for part in parts:
        scatter += part.scatter
    return Moments(sum(part.rows for part in parts), weight, origin, excess, scatter)
