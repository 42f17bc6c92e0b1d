"""Bases of splines, each with the penalty that measures how much a combination of its columns wiggles."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol, Self

import numpy as np

from formulacv.solvers.arrays import Floats

if TYPE_CHECKING:
    from scipy.interpolate import PPoly


class Functions(Protocol):
    """Some functions of one or more variables."""

    def at(self, x: Floats) -> Floats:
        """Their values, in a column each. `x` has a column for each variable."""

    def combined(self, weights: Floats) -> Self:
        """Other functions: for each column of `weights`, that combination of these."""


@dataclass(frozen=True, eq=False)
class Cubics:
    """Piecewise cubic functions of one variable."""

    pieces: "PPoly"

    def at(self, x: Floats) -> Floats:
        return self.pieces(x[:, 0])

    def combined(self, weights: Floats) -> "Cubics":
        from scipy.interpolate import PPoly

        pieces = self.pieces
        return Cubics(PPoly.construct_fast(pieces.c @ weights, pieces.x, pieces.extrapolate))

    @classmethod
    def with_straight_ends(cls, inside: "PPoly") -> "Cubics":
        """These pieces, continued as straight lines beyond their first and last break."""
        from scipy.interpolate import PPoly

        low, high = inside.x[[0, -1]]
        reach = high - low
        values = inside([low, high])
        slopes = inside([low, high], 1)
        ends = np.zeros((4, 2, values.shape[1]))
        ends[2] = slopes
        ends[3] = values[0] - reach * slopes[0], values[1]
        coefficients = np.concatenate([ends[:, :1], inside.c, ends[:, 1:]], axis=1)
        breaks = np.concatenate([[low - reach], inside.x, [high + reach]])
        return cls(PPoly.construct_fast(coefficients, breaks))


@dataclass(frozen=True, eq=False)
class Basis:
    """Functions, and the matrix of a quadratic penalty on their coefficients."""

    functions: Functions
    penalty: Floats
    # How many independent combinations have no penalty, such as the constant and the straight line.
    nullity: int
    # The coefficients that give the constant 1, if the basis still has it.
    constant: Floats | None

    def by_values_at(self, points: Floats) -> "Basis":
        """The same functions, with their values at as many `points` as the coefficients."""
        weights = np.linalg.inv(self.functions.at(points[:, None])).astype(float)
        return replace(self._combined(weights), constant=np.ones(len(points)))

    def summing_to_zero(self, x: Floats) -> "Basis":
        """Those of the functions whose values at `x` sum to zero."""
        weights = complement(self.functions.at(x).mean(axis=0)[:, None])
        return replace(self._combined(weights), nullity=self.nullity - 1, constant=None)

    def diagonalised(self) -> tuple[Functions, Floats]:
        """An orthogonal turn of the basis in which the penalty is diagonal, and that diagonal.

        The functions with no penalty come first, and the first of those is any constant.
        """
        sizes, turn = np.linalg.eigh(self.penalty)
        # Rounding can make the least of them negative.
        sizes = np.maximum(sizes, 1e-15 * sizes[-1])
        sizes[: self.nullity] = 0
        if self.constant is not None:
            free = turn[:, : self.nullity]
            free[:] = free @ np.linalg.qr((self.constant @ free)[:, None], "complete")[0]
        return self.functions.combined(turn), sizes

    def _combined(self, weights: Floats) -> "Basis":
        functions = self.functions.combined(weights)
        return replace(self, functions=functions, penalty=weights.T @ self.penalty @ weights)


def complement(columns: Floats) -> Floats:
    """Orthonormal columns that span whatever is orthogonal to these."""
    return np.linalg.qr(columns, "complete")[0][:, columns.shape[1] :]


def even_quantiles(distinct: Floats, count: int) -> Floats:
    """Knots that are spread evenly through some sorted values, from the least to the greatest."""
    return np.interp(np.linspace(0, len(distinct) - 1, count), np.arange(len(distinct)), distinct)


def natural_cubic(knots: Floats) -> Basis:
    """Natural cubic splines, whose coefficients are their values at the knots."""
    from scipy.interpolate import CubicSpline

    pieces = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
    return Basis(Cubics.with_straight_ends(pieces), _curvature(pieces), 2, np.ones(len(knots)))


def cyclic_cubic(knots: Floats) -> Basis:
    """Cubic splines that repeat, so that the last knot is the first again."""
    from scipy.interpolate import CubicSpline

    values = np.eye(len(knots) - 1)
    pieces = CubicSpline(knots, np.vstack([values, values[:1]]), bc_type="periodic")
    return Basis(Cubics(pieces), _curvature(pieces), 1, np.ones(len(values)))


def p_spline(low: float, high: float, count: int) -> Basis:
    """Eilers and Marx's cubic B-splines on even knots, with a penalty on their second differences."""
    from scipy.interpolate import BSpline, PPoly

    margin = (high - low) / 1000
    breaks = np.linspace(low - margin, high + margin, count - 2)
    knots = breaks[0] + (breaks[1] - breaks[0]) * np.arange(-3, count + 1)
    splines = BSpline(knots, np.eye(count), 3)
    starts = knots[3:count]
    taylor = [splines(starts, order) / factorial for order, factorial in ((3, 6), (2, 2), (1, 1), (0, 1))]
    pieces = PPoly.construct_fast(np.array(taylor), knots[3 : count + 1])
    differences = np.diff(np.eye(count), 2, axis=0)
    return Basis(Cubics.with_straight_ends(pieces), differences.T @ differences, 2, np.ones(count))


def _curvature(pieces: "PPoly") -> Floats:
    """The integrals of the products of the second derivatives, each of which is linear on a piece."""
    widths = np.diff(pieces.x)[:, None]
    rises = 6 * pieces.c[0] * widths
    middles = 2 * pieces.c[1] + rises / 2
    return middles.T @ (widths * middles) + rises.T @ (widths * rises) / 12
