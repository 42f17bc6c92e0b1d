"""Weights that are at least 0 and sum to 1."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def squares_on_simplex(errors: Floats) -> Floats:
    """The weights at which an average of the columns has the least sum of squares, exactly."""
    from scipy.optimize import lsq_linear

    # Non-negative least squares that also pulls the sum towards 1 finds the same direction.
    triangle = np.array(np.linalg.qr(errors, mode="r"))
    triangle /= np.linalg.norm(triangle, axis=0).min() or 1
    rows = np.vstack([triangle, np.ones(errors.shape[1])])
    target = np.eye(len(rows))[-1]
    sizes = np.linalg.norm(rows, axis=0)
    # Before SciPy 1.15, nnls squares the problem, and fails if one column is far smaller than the rest.
    solved = lsq_linear(rows / sizes, target, (0, np.inf), "bvls", tol=1e-15, max_iter=100 * len(sizes))
    found = solved.x.clip(0) / sizes
    return found / found.sum()


@np.errstate(all="ignore")
def least_on_simplex(function: Callable[[Floats], float], start: Floats) -> Floats:
    """A search for the weights with the least value. They are never worse than `start` or a single column."""
    from scipy.optimize import LinearConstraint, minimize

    def value(weights: Floats) -> float:
        return np.nan_to_num(function(weights.clip(0) / weights.clip(0).sum()), nan=np.inf, posinf=np.inf)

    count = len(start)
    tried = [start, *np.eye(count), np.full(count, 1 / count)]
    values = np.array([value(one) for one in tried])
    known = values[np.isfinite(values)]
    if len(known) and (spread := np.median(known) - known.min() or np.ptp(known)):
        # The search's tolerance is absolute, so the values are put on a scale of their own.
        found = minimize(
            lambda weights: (value(weights) - known.min()) / spread,
            0.9 * tried[values.argmin()] + 0.1 / count,
            method="SLSQP",
            bounds=[(0, 1)] * count,
            constraints=LinearConstraint(np.ones(count), 1, 1),
            options={"ftol": 1e-12, "maxiter": 500},
        ).x
        found[found < 1e-9] = 0
        tried = [*tried, found / found.sum()]
        values = np.append(values, value(found))
    return tried[values.argmin()]
