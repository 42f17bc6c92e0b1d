"""Minimising over the simplex, which is the set of weights that are at least 0 and sum to 1."""

from collections.abc import Callable

import numpy as np

from formulacv.solvers.arrays import Floats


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
    weights = solved.x.clip(0) / sizes
    return weights / weights.sum()


@np.errstate(all="ignore")
def least_on_simplex(function: Callable[[Floats], float], start: Floats) -> Floats:
    """A search for the weights with the least value. They are never worse than `start` or a single column."""
    from scipy.optimize import LinearConstraint, minimize

    def value(weights: Floats) -> float:
        return np.nan_to_num(function(weights.clip(0) / weights.clip(0).sum()), nan=np.inf, posinf=np.inf)

    count = len(start)
    tried = [start, *np.eye(count), np.full(count, 1 / count)]
    values = np.array([value(candidate) for candidate in tried])
    finite = values[np.isfinite(values)]
    spread = (np.median(finite) - finite.min() or np.ptp(finite)) if len(finite) else 0
    if spread:
        # The search's tolerance is absolute, so the values are put on a scale of their own.
        searched = minimize(
            lambda weights: (value(weights) - finite.min()) / spread,
            0.9 * tried[values.argmin()] + 0.1 / count,
            method="SLSQP",
            bounds=[(0, 1)] * count,
            constraints=LinearConstraint(np.ones(count), 1, 1),
            options={"ftol": 1e-12, "maxiter": 500},
        ).x
        searched[searched < 1e-9] = 0
        tried = [*tried, searched / searched.sum()]
        values = np.append(values, value(searched))
    return tried[values.argmin()]
