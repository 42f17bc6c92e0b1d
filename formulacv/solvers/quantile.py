"""Quantile regression by the simplex method, which ends on an exact vertex: a fit through p of the rows.

Each step frees one of those rows and moves along that edge for as long as the loss falls, past any number of
other rows, as Barrodale and Roberts proposed. With many rows, only those near a first guess take part, and
the others are checked afterwards to be on the sides that were assumed, as Portnoy and Koenker proposed.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from formulacv.errors import FitError
from formulacv.parallel import stop_if_abandoned
from formulacv.solvers.arrays import Floats, Positions

# With fewer rows than this, all of them take part in the simplex method.
_FEW = 2000


class Vertex(NamedTuple):
    """A quantile regression's solution, which passes through as many rows as it has coefficients."""

    coefficients: Floats
    # The rows that the fit passes through, and whether each row counts as above it (1) or below (-1).
    basis: NDArray[np.intp]
    sides: Floats


class Quantiles:
    """The quantile regressions of one response on one design, at any `tau`.

    `columns` has a row for each orthonormal column of the design. The weights are above zero.
    """

    def __init__(self, columns: Floats, y: Floats, weights: Floats) -> None:
        self.columns = np.ascontiguousarray(columns)
        self.y = y
        self.weights = weights / weights.mean()
        sample = y[:: len(y) // 1000 + 1]
        distances = np.sort(np.abs(sample - np.sort(sample)[len(sample) // 2]))
        self.spread = distances[len(sample) // 2] or distances.mean() or np.abs(y).max() or 1.0
        # Ties would let the steps go round in circles, so the response is jittered a little.
        self.noise = np.random.default_rng(0).uniform(-1, 1, len(y))

    def solve(self, tau: float, near: Floats | None = None) -> Vertex:
        """The fit at quantile `tau`. `near` is a close guess at the coefficients."""
        x = self.columns
        y = self.y
        if not len(x):
            return Vertex(np.zeros(0), np.zeros(0, np.intp), np.where(y < 0, -1.0, 1.0))
        for jitter in (1e-7, 1e-10, 1e-13):
            jittered = y + self.noise * (jitter * self.spread + 1e-7 * jitter * np.abs(y))
            basis, sides = self._vertex(jittered, tau, near)
            near = np.linalg.solve(x[:, basis].T, y[basis]).astype(float)
            # The vertex is also the best for the response itself if no row has changed sides.
            if (sides * self.residuals(near) >= 0).all():
                break
        assert near is not None
        return Vertex(near, basis, sides)

    def residuals(self, coefficients: Floats) -> Floats:
        """The residuals, with those that are only rounding error set to 0."""
        residuals = self.y - coefficients @ self.columns
        return residuals * (np.abs(residuals) > self.rounding(coefficients))

    def rounding(self, coefficients: Floats) -> Floats:
        """For each row, the largest residual that rounding alone could cause."""
        return 1e-13 * np.abs(coefficients).max(initial=0) * self._lengths

    @cached_property
    def _lengths(self) -> Floats:
        return np.sqrt(np.einsum("ij,ij->j", self.columns, self.columns)) + 1e-300

    def _vertex(self, y: Floats, tau: float, near: Floats | None) -> tuple[NDArray[np.intp], Floats]:
        """The basis and each row's side. Of many rows, only about `size` near the fit take part."""
        x = self.columns
        weights = self.weights
        p, n = self.columns.shape
        size = n if n < _FEW else int(np.sqrt(p) * n ** (2 / 3))
        if near is None:
            near = np.zeros(p)
            if 2 * size < n:
                sample = np.abs(self.noise) < size / n
                near = self._descend(y, tau, near, np.flatnonzero(sample), np.zeros(p))[0]
        missed = np.zeros(n, bool)
        while 2 * size < n:
            residuals = y - near @ x
            distances = np.abs(residuals) / self._lengths
            sides = np.where(residuals < 0, -1.0, 1.0)
            rows = np.flatnonzero(missed | (distances <= np.partition(distances, size)[size]))
            loss_slopes = weights * (tau - (sides < 0))
            loss_slopes[rows] = 0
            coefficients, basis, solved_sides, converged = self._descend(y, tau, near, rows, x @ loss_slopes)
            if converged:
                wrong = sides * (y - coefficients @ x) < 0
                wrong[rows] = False
                sides[rows] = solved_sides
                if not wrong.any():
                    return rows[basis], sides
                if wrong.sum() < size / 2:
                    near = coefficients
                    missed = missed | wrong
                    size = int(1.1 * size)
                    continue
            size *= 2
        _, basis, sides, converged = self._descend(y, tau, near, slice(None), np.zeros(p))
        if not converged:
            raise FitError("the quantile regression did not reach a vertex; drop nearly collinear terms.")
        return basis, sides

    def _descend(
        self, y: Floats, tau: float, start: Floats, rows: Positions, outside_gradient: Floats
    ) -> tuple[Floats, NDArray[np.intp], Floats, bool]:
        """Run the simplex method on `rows`. `outside_gradient` stands for all the others."""
        from formulacv.solvers.quantile_kernel import descend

        stop_if_abandoned()
        x = self.columns if isinstance(rows, slice) else self.columns.take(rows, axis=1)
        residuals = y[rows] - start @ x
        step, basis, sides, converged = descend(x, residuals, self.weights[rows], tau, outside_gradient)
        return start + step, basis, sides, converged

    def subgradients(self, vertex: Vertex, tau: float) -> Floats:
        """The loss's slope in each residual. Those of the basis are the ones that balance the others."""
        x = self.columns
        basis = vertex.basis
        loss_slopes = np.where(vertex.sides < 0, tau - 1, tau)
        loss_slopes[basis] = 0
        loss_slopes[basis] = (
            -np.linalg.solve(x[:, basis], x @ (loss_slopes * self.weights)) / self.weights[basis]
        )
        return loss_slopes

    def is_unique(self, vertex: Vertex, tau: float) -> bool:
        """Whether every move from the vertex raises the loss."""
        loss_slopes = self.subgradients(vertex, tau)[vertex.basis]
        # The way in which the fit can leave each row of the basis at no cost, if there is one.
        directions = 1.0 * (loss_slopes < tau - 1 + 1e-9) - (loss_slopes > tau - 1e-9)
        if not directions.any():
            return True
        # Other rows that the fit passes through may still bar those ways.
        tied = self.residuals(vertex.coefficients) == 0
        tied[vertex.basis] = False
        rates = np.linalg.solve(self.columns[:, vertex.basis], self.columns[:, tied] * vertex.sides[tied])
        rates = (rates * directions[:, None])[directions != 0].T.round(9)
        if (rates <= 0).all(axis=0).any():
            return False
        from scipy.optimize import linprog

        rates = np.unique(rates, axis=0)
        return bool(linprog(-np.ones(rates.shape[1]), rates, np.zeros(len(rates)), bounds=(0, 1)).fun > -1e-6)
