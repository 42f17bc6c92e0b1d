"""Regression under a diagonal penalty: least squares, and any family by penalised Newton steps."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from formulacv.solvers.arrays import Floats
from formulacv.solvers.least_squares.triangles import triangle
from formulacv.solvers.likelihood.irls import Likelihood

_MAX_STEPS = 100
_MAX_HALVINGS = 30
# The step in the linear predictor by which working weights are differenced, relative to its size.
_NUDGE = 1e-4


class Solved(NamedTuple):
    """The fit under one penalty."""

    penalty: Floats
    coefficients: Floats
    deviance: float
    # Half the deviance's Hessian.
    information: Floats
    # A triangle that, times its transpose, is the inverse of the information plus the penalty.
    root: Floats


class Penalised(Protocol):
    """A regression that can be solved under any diagonal penalty."""

    def solve(self, penalty: Floats, near: Floats | None = None) -> Solved | None:
        """The fit, from a guess at its coefficients; or None if it cannot be found."""

    def trace_slopes(self, solved: Solved, matrix: Floats, moves: Floats) -> Floats | float:
        """How the trace of `matrix @ information` changes as the coefficients move by each row of `moves`."""


def inverse_root(information: Floats, penalty: Floats) -> Floats | None:
    """See `Solved.root`. It is None if the sum is not positive definite."""
    factor, failed = dpotrf(information + np.diag(penalty))
    return None if failed else dtrtri(factor)[0]


@dataclass(eq=False)
class PenalisedSquares:
    """Least squares, from any matrix with the cross-products of the weighted columns and response."""

    columns: Floats
    y: Floats
    information: Floats = field(init=False)
    products: Floats = field(init=False)

    def __post_init__(self) -> None:
        self.information = self.columns.T @ self.columns
        self.products = self.y @ self.columns

    def solve(self, penalty: Floats, near: Floats | None = None) -> Solved | None:
        root = inverse_root(self.information, penalty)
        if root is None:
            return None
        coefficients = root @ (self.products @ root)
        return Solved(penalty, coefficients, float(self.rss(coefficients)), self.information, root)

    def rss(self, coefficients: Floats) -> Floats:
        """The residual sum of squares at some coefficients, or at each row of them."""
        squares = np.square(coefficients @ self.columns.T - self.y).sum(axis=-1)
        # An exact fit has only rounding left, whose logarithm would decide the smoothness.
        return np.maximum(squares, 1e-24 * (self.y @ self.y) + 1e-300)

    def trace_slopes(self, solved: Solved, matrix: Floats, moves: Floats) -> float:
        return 0.0


@dataclass(frozen=True, eq=False)
class PenalisedGlm:
    """A generalised linear model. Its information is the observed one, as Laplace's approximation needs."""

    columns: Floats
    y: Floats
    weights: Floats
    offset: Floats | float
    family: Likelihood
    # Whether the observed information is the expected one.
    is_canonical: bool

    def solve(self, penalty: Floats, near: Floats | None = None) -> Solved | None:
        assert near is not None
        coefficients = near
        eta, deviance = self._at(coefficients)
        for _ in range(_MAX_STEPS):
            information = self.gram(self._observed(eta))
            root = inverse_root(information, penalty)
            is_definite = root is not None
            root = root if is_definite else inverse_root(self.gram(self._working(eta)[0]), penalty)
            if root is None:
                return None
            gradient = (self._scores(eta) @ self.columns - penalty * coefficients) @ root
            gain = gradient @ gradient
            if gain < 1e-20 * (deviance + 0.1):
                return Solved(penalty, coefficients, deviance, information, root) if is_definite else None
            ceiling = (deviance + penalty @ coefficients**2) * (1 + 1e-12)
            step = root @ gradient
            for _ in range(_MAX_HALVINGS):
                eta, deviance = self._at(coefficients + step)
                if deviance + penalty @ (coefficients + step) ** 2 <= ceiling:
                    break
                step /= 2
            else:
                return None
            coefficients = coefficients + step
        return None

    def trace_slopes(self, solved: Solved, matrix: Floats, moves: Floats) -> Floats:
        eta = self.columns @ solved.coefficients + self.offset
        nudge = self._nudge(eta)
        slopes = (self._observed(eta + nudge) - self._observed(eta - nudge)) / (2 * nudge)
        leverages = np.einsum("ij,ij->i", self.columns @ matrix, self.columns)
        return moves @ ((slopes * leverages) @ self.columns)

    def expected_weights(self, coefficients: Floats) -> Floats:
        """The working weights of Fisher scoring."""
        return self._working(self.columns @ coefficients + self.offset)[0]

    def linearised(self, coefficients: Floats) -> PenalisedSquares:
        """The least-squares problem of one step of Fisher scoring from these coefficients."""
        predictor = self.columns @ coefficients
        weights, residuals = self._working(predictor + self.offset)
        rows = triangle(np.column_stack([self.columns, predictor + residuals]) * np.sqrt(weights)[:, None])
        return PenalisedSquares(rows[:, :-1], rows[:, -1])

    @np.errstate(all="ignore")
    def _at(self, coefficients: Floats) -> tuple[Floats, float]:
        """The linear predictor and the deviance."""
        eta = self.columns @ coefficients + self.offset
        return eta, self.family.deviance_at(self.y, eta, self.family.mean(eta), self.weights)

    @np.errstate(all="ignore")
    def _working(self, eta: Floats) -> tuple[Floats, Floats]:
        weights, residuals = self.family.working(self.y, eta, self.family.mean(eta))
        return weights * self.weights, residuals

    def _scores(self, eta: Floats) -> Floats:
        return np.multiply(*self._working(eta))

    def _observed(self, eta: Floats) -> Floats:
        """Each row's observed information about its linear predictor."""
        if self.is_canonical:
            return self._working(eta)[0]
        nudge = self._nudge(eta)
        return (self._scores(eta - nudge) - self._scores(eta + nudge)) / (2 * nudge)

    def _nudge(self, eta: Floats) -> float:
        return _NUDGE * min(float(np.abs(eta).max()) or 1.0, 1.0)

    def gram(self, weights: Floats) -> Floats:
        """The columns' cross-products under some weights."""
        return self.columns.T @ (self.columns * weights[:, None])
