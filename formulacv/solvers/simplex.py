"""Minimising over the simplex, which is the set of weights that are at least 0 and sum to 1."""

from collections.abc import Callable

import numpy as np

from formulacv.solvers.arrays import Floats

# Each round of the search takes in this many columns.
_BATCH = 20


def squares_on_simplex(errors: Floats, costs: Floats | None = None) -> Floats:
    """The weights at which an average of the columns has the least sum of squares, plus the average cost.

    Few columns get any weight, so only those that would lower the sum are brought into the problem.
    """
    costs = np.zeros(errors.shape[1]) if costs is None else costs
    weights = np.zeros(errors.shape[1])
    weights[np.argmin(np.square(errors).sum(axis=0) + costs)] = 1
    least = np.inf
    while True:
        average = errors @ weights
        value = float(average @ average + costs @ weights)
        slopes = 2 * average @ errors + costs
        better = np.argsort(slopes)[:_BATCH]
        if value >= least * (1 - 1e-13) or slopes[better[0]] >= slopes @ weights - 1e-12 * value:
            return weights
        least = value
        tried = np.union1d(np.flatnonzero(weights), better)
        columns = errors[:, tried]
        if costs.any():
            # This row's square is the cost, plus a faint pull towards the last average cost, which fades.
            size = 100 * np.sqrt(value)
            columns = np.vstack([columns, size + (costs[tried] - costs @ weights) / (2 * size)])
        weights = np.zeros(len(weights))
        weights[tried] = _least_squares(columns)


def _least_squares(errors: Floats) -> Floats:
    """The same without costs, for a few columns."""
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
