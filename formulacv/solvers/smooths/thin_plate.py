"""Thin-plate regression splines (Wood 2003): the leading eigenvectors of a spline with many knots."""

import math
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import TYPE_CHECKING

import numpy as np

from formulacv.solvers.arrays import Floats
from formulacv.solvers.smooths.bases import Basis, Cubics, Functions, complement

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator

# Up to this many knots for each eigenvector that is wanted, finding them all is the quicker way.
_DENSE_RATIO = 8
_CHUNK_CELLS = 2**20


def order(variables: int) -> int:
    """The order of the derivatives that are penalised: the least that leaves the surface smooth."""
    return (variables + 3) // 2


def nullity(variables: int) -> int:
    """The number of polynomials that have no penalty."""
    return math.comb(order(variables) + variables - 1, variables)


def thin_plate(knots: Floats, count: int) -> Basis:
    """`count` functions from distinct `knots`, which have a column for each variable and are sorted."""
    centre = knots.mean(axis=0)
    reach = np.abs(knots - centre).max(axis=0)
    is_curve = knots.shape[1] == 1
    scaled = (knots - centre) / reach
    kernel = _cubed_distances(scaled[:, 0]) if is_curve else _radial(knots, knots)
    sizes, vectors = _leading_eigenvectors(kernel, count)
    # The radial functions' weights must be orthogonal to the polynomials.
    allowed = complement(vectors.T @ _polynomials(scaled))
    weights = vectors @ allowed
    free = count - allowed.shape[1]
    penalty = np.zeros((count, count))
    penalty[free:, free:] = allowed.T @ (sizes[:, None] * allowed)
    functions: Functions
    if is_curve:
        functions = _curves(knots[:, 0], scaled[:, 0], reach[0], weights)
    else:
        radial = np.hstack([np.zeros((len(knots), free)), weights])
        functions = _Surfaces(knots, centre, reach, radial, np.eye(free, count))
    return Basis(functions, penalty, free, np.eye(count)[0])


@dataclass(frozen=True, eq=False)
class _Surfaces:
    """Functions of several variables: combinations of radial functions at the knots, and of polynomials."""

    knots: Floats
    centre: Floats
    reach: Floats
    radial: Floats
    polynomial: Floats

    def at(self, x: Floats) -> Floats:
        values = _polynomials((x - self.centre) / self.reach) @ self.polynomial
        step = _CHUNK_CELLS // len(self.knots)
        for start in range(0, len(x), step):
            rows = slice(start, start + step)
            values[rows] += _radial(x[rows], self.knots) @ self.radial
        return values

    def combined(self, weights: Floats) -> "_Surfaces":
        return replace(self, radial=self.radial @ weights, polynomial=self.polynomial @ weights)


def _radial(x: Floats, knots: Floats) -> Floats:
    """The radial function of each point's distance from each knot, up to a positive factor."""
    from scipy.spatial.distance import cdist

    variables = x.shape[1]
    power = 2 * order(variables) - variables
    squares = cdist(x, knots, "sqeuclidean")
    if variables % 2:
        return np.sign(math.gamma(-power / 2)) * squares ** (power / 2)
    sign = (-1) ** (power // 2 + 1)
    return sign * squares ** (power // 2) * np.log(np.maximum(squares, 1e-300))


def _polynomials(x: Floats) -> Floats:
    """The monomials that have no penalty, from the constant upward."""
    variables = range(x.shape[1])
    degrees = range(order(x.shape[1]))
    products = (
        list(which) for degree in degrees for which in combinations_with_replacement(variables, degree)
    )
    return np.column_stack([x[:, which].prod(axis=1) for which in products])


def _leading_eigenvectors(kernel: "Floats | LinearOperator", count: int) -> tuple[Floats, Floats]:
    """The eigenvalues of largest magnitude, and their vectors."""
    from scipy.sparse.linalg import eigsh

    size = kernel.shape[0]
    if size > _DENSE_RATIO * count:
        # Any start will do that has no symmetry. A fixed one makes the result repeatable.
        return eigsh(kernel, count, v0=np.sin(np.arange(size) ** 2 + 1.0))
    sizes, vectors = np.linalg.eigh(kernel @ np.eye(size))
    largest = np.argsort(-np.abs(sizes))[:count]
    return sizes[largest], vectors[:, largest]


def _signed_moments(x: Floats, weights: Floats) -> Floats:
    """By power (0 to 3), point and column: the weights' moments up to that point, less those beyond it."""
    sums = np.cumsum(np.vander(x, 4, increasing=True).T[:, :, None] * weights, axis=1)
    return 2 * sums - sums[:, -1:]


def _cubed_distances(x: Floats) -> "LinearOperator":
    """The matrix of |x_i - x_j|^3 for sorted points. Running sums multiply by it in linear time."""
    from scipy.sparse.linalg import LinearOperator

    powers = np.vander(x, 4, increasing=True).T.copy()
    binomial = np.array([[1], [-3], [3], [-1]]) * powers[::-1]

    def times(vector: Floats) -> Floats:
        sums = np.cumsum(powers * vector.ravel(), axis=1)
        return 2 * np.einsum("ij,ij->j", binomial, sums) - sums[:, -1] @ binomial

    def times_each(vectors: Floats) -> Floats:
        return np.einsum("ij,ijk->jk", binomial, _signed_moments(x, vectors))

    return LinearOperator((len(x), len(x)), times, matmat=times_each, dtype=float)


def _curves(knots: Floats, x: Floats, unit: float, weights: Floats) -> Cubics:
    """1, x and each sum of `weights * |x - x_j|^3`, as cubics. `x` is the knots in this `unit`."""
    from scipy.interpolate import PPoly

    m0, m1, m2, m3 = _signed_moments(x, weights)[:, :-1]
    at = x[:-1, None]
    taylor = np.zeros((4, len(at), weights.shape[1] + 2))
    taylor[3, :, 0] = 1
    taylor[3, :, 1] = x[:-1]
    taylor[2, :, 1] = 1
    taylor[0, :, 2:] = m0
    taylor[1, :, 2:] = 3 * (at * m0 - m1)
    taylor[2, :, 2:] = 3 * (at * (at * m0 - 2 * m1) + m2)
    taylor[3, :, 2:] = at * (at * (at * m0 - 3 * m1) + 3 * m2) - m3
    taylor /= (unit ** np.arange(3.0, -1, -1))[:, None, None]
    return Cubics.with_straight_ends(PPoly.construct_fast(taylor, knots))
