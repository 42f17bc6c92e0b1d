"""Bell and McCaffrey's correction: a cluster's residuals are scaled up by what the fit took out of them.

Only inner products of a cluster's columns matter. So a large cluster is first replaced by its QR triangle,
and no matrix is ever a cluster's rows squared.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from formulacv.contract.parametric import Parametric
from formulacv.formula.values import Floats
from formulacv.parallel import in_threads
from formulacv.solvers.arrays import Integers
from formulacv.solvers.least_squares.triangles import small_triangle

# An eigenvalue below this is a direction that the cluster alone determines, in which it has no residual.
_NULL = 1e-10
_BATCH_CELLS = 2**18


def bias_reduced(fit: Parametric, groups: Integers, type: str) -> tuple[Floats, "Satterthwaite | None"]:
    """Each cluster's sum of scores under "HC2", "HC3" or "CR2"; and for CR2, its df."""
    weights = fit.working.weights
    residuals = fit.working.residuals
    rows = fit.weighted_rows
    rank = fit.bread_root.shape[1]
    # As in estimatr, CR2 takes a linear model's errors to have equal variance, whatever its weights.
    are_sampling_weights = type == "CR2" and weights is not None and fit.family.is_linear
    z = fit.working.columns(None if are_sampling_weights else groups)[rows]
    e = residuals[rows]
    width = z.shape[1]
    # With H the hat matrix, (I - H)(I - H)' is I + U C U', and the scores are U's `scored` columns times e.
    u = z
    c = -np.eye(width)
    scored = slice(rank)
    if weights is not None and are_sampling_weights:
        weighed = z * weights[rows, None]
        u = np.hstack([z, weighed])
        c = np.block([[weighed.T @ weighed, c], [c, 0 * c]])
        scored = slice(width, width + rank)
    elif weights is not None:
        u = z * np.sqrt(weights[rows, None])
        e = e * np.sqrt(weights[rows])

    def corrected(members: Integers) -> tuple[Floats, Floats, Floats]:
        stack = np.concatenate([u[members], e[members, None]], axis=2)
        if stack.shape[1] > stack.shape[2]:
            stack = small_triangle(stack)
        own = stack[..., :-1]
        values, vectors = np.linalg.eigh(own @ c @ own.swapaxes(-1, -2) + np.eye(own.shape[1]))
        powers = np.where(values > _NULL, values, np.inf) ** (-1.0 if type == "HC3" else -0.5)
        adjusted = (vectors * powers[:, None]) @ (vectors.swapaxes(-1, -2) @ own[..., scored])
        return (stack[..., -1:].swapaxes(-1, -2) @ adjusted)[:, 0], own, adjusted

    sums, blocks, adjusted = zip(*in_threads(corrected, _batches(groups, u.shape[1])))
    return np.concatenate(sums), Satterthwaite(blocks, adjusted, c) if type == "CR2" else None


def _batches(groups: Integers, width: int) -> Iterator[Integers]:
    """Matrices of positions, with a row for each of some clusters of one size."""
    sizes = np.bincount(groups)
    order = np.argsort(groups.astype(np.min_scalar_type(len(sizes))), kind="stable")
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes):
        alike = starts[sizes == size]
        step = max(1, _BATCH_CELLS // (size * (width + 1)))
        for at in range(0, len(alike), step):
            yield order[alike[at : at + step, None] + np.arange(size)]


@dataclass(frozen=True, eq=False)
class Satterthwaite:
    """The df of the chi-squared that has the mean and variance of a CR2 variance."""

    # For each batch of clusters: each cluster's rows of U, and its scored columns after the correction.
    blocks: tuple[Floats, ...]
    adjusted: tuple[Floats, ...]
    c: Floats

    def __call__(self, combinations: Floats) -> Floats:
        return np.array(list(in_threads(self._df, combinations)))

    def _df(self, combination: Floats) -> float:
        # The variance is a quadratic form in the errors, whose eigenvalues are those of diag(d) + T C T'.
        with np.errstate(all="ignore"):
            adjusted = [batch @ (combination / np.abs(combination).max()) for batch in self.adjusted]
            d = np.concatenate([np.square(batch).sum(axis=1) for batch in adjusted])
            t = np.concatenate([(batch[:, None] @ own)[:, 0] for batch, own in zip(adjusted, self.blocks)])
            diagonal = ((t @ self.c) * t).sum(axis=1)
            square = self.c @ (t.T @ t)
            off_diagonal = max((square * square.T).sum() - diagonal @ diagonal, 0)
            return float((d + diagonal).sum() ** 2 / (np.square(d + diagonal).sum() + off_diagonal))
