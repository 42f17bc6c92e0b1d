"""Regression on the first 0, 1, 2 and more components of centred columns.

Both kinds work along the columns' singular vectors, where the matrix is the diagonal `d` and the response is
`c`. Each gives its components' weights there, a column for each, scaled so that their scores are orthonormal.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class Path(NamedTuple):
    """A column of slopes for each number of components, and the shares of x and y that they explain."""

    slopes: Floats
    x_explained: Floats
    r2: Floats


def principal(d: Floats, c: Floats, most: int) -> Floats:
    return np.eye(len(d), most) / d[:, None]


def partial(d: Floats, c: Floats, most: int) -> Floats:
    """Each component follows the columns' covariance with what is left of the response."""
    weights = np.zeros((len(d), most))
    left = c.copy()
    for at in range(most):
        if np.linalg.norm(left) <= 1e-14 * np.linalg.norm(c):
            break
        new = d * left
        # A second pass removes what rounding left of the earlier components.
        for _ in range(2):
            new -= weights[:, :at] @ (weights[:, :at].T @ (d**2 * new))
        weights[:, at] = new / np.linalg.norm(d * new)
        left = c - d * (weights @ (weights.T @ (d * c)))
    return weights


def component_path(
    x: Floats, y: Floats, kind: Callable[[Floats, Floats, int], Floats], most: int | None
) -> Path:
    """Up to `most` components, or as many as the rank allows."""
    u, d, vt = np.linalg.svd(x, full_matrices=False)
    rank = int((d > d.max(initial=0) * max(x.shape) * np.finfo(float).eps).sum())
    d = d[:rank]
    c = y @ u[:, :rank]
    weights = np.c_[np.zeros(rank), kind(d, c, rank if most is None else min(most, rank))]
    effects = (d * c) @ weights
    with np.errstate(invalid="ignore", divide="ignore"):
        explained = ((d[:, None] ** 2 * weights) ** 2).sum(axis=0).cumsum() / (d @ d)
        return Path(
            vt[:rank].T @ (weights * effects).cumsum(axis=1), explained, (effects**2).cumsum() / (y @ y)
        )
