"""Principal components and partial least squares: regression on the first 0, 1, 2 and more components.

Both work in the coordinates of the centred columns' singular vectors, where the matrix is the diagonal
`singular_values` and the response is `rotated_y`. Each gives its components' weights there, a column for
each, scaled so that their scores are orthonormal.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from formulacv.solvers.arrays import Floats


class Path(NamedTuple):
    """A column of slopes for each number of components, and the shares of x and y that they explain."""

    slopes: Floats
    x_explained: Floats
    r2: Floats


def principal(singular_values: Floats, rotated_y: Floats, most: int) -> Floats:
    """The weights of the first `most` principal components, which do not depend on the response."""
    return np.eye(len(singular_values), most) / singular_values[:, None]


def partial(singular_values: Floats, rotated_y: Floats, most: int) -> Floats:
    """The weights of partial least squares: each follows the columns' covariance with the residuals."""
    weights = np.zeros((len(singular_values), most))
    residuals = rotated_y.copy()
    for component in range(most):
        if np.linalg.norm(residuals) <= 1e-14 * np.linalg.norm(rotated_y):
            break
        direction = singular_values * residuals
        # A second pass removes what rounding left of the earlier components.
        for _ in range(2):
            direction -= weights[:, :component] @ (
                weights[:, :component].T @ (singular_values**2 * direction)
            )
        weights[:, component] = direction / np.linalg.norm(singular_values * direction)
        residuals = rotated_y - singular_values * (weights @ (weights.T @ (singular_values * rotated_y)))
    return weights


def component_path(
    x: Floats, y: Floats, kind: Callable[[Floats, Floats, int], Floats], most: int | None
) -> Path:
    """The fits on up to `most` components, as the rank allows. `kind` is `principal` or `partial`."""
    u, singular_values, vt = np.linalg.svd(x, full_matrices=False)
    rank = int((singular_values > singular_values.max(initial=0) * max(x.shape) * np.finfo(float).eps).sum())
    singular_values = singular_values[:rank]
    rotated_y = y @ u[:, :rank]
    weights = np.c_[
        np.zeros(rank), kind(singular_values, rotated_y, rank if most is None else min(most, rank))
    ]
    score_slopes = (singular_values * rotated_y) @ weights
    with np.errstate(invalid="ignore", divide="ignore"):
        explained = ((singular_values[:, None] ** 2 * weights) ** 2).sum(axis=0).cumsum() / (
            singular_values @ singular_values
        )
        return Path(
            vt[:rank].T @ (weights * score_slopes).cumsum(axis=1),
            explained,
            (score_slopes**2).cumsum() / (y @ y),
        )
