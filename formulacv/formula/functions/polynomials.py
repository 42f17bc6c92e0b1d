"""`poly` and `polym`, orthogonal and raw, in one variable or several."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from math import comb

import numpy as np

from formulacv.errors import DataError, LimitError
from formulacv.formula.functions.registry import Frozen, Seen, alike, define, finite, scalar, whole
from formulacv.formula.polynomial_basis import Newton, newton
from formulacv.formula.values import EVERY_ROW, Floats, Matrix, Value, numbers, side_by_side
from formulacv.parallel import serial_blas

MAX_DEGREE = 100
MAX_COLUMNS = 10_000


@define("poly", "polym")
def poly(
    *values: Value,
    degree: Value | None = None,
    raw: Value | bool = False,
    simple: Value | bool = False,
    seen: Seen,
) -> Frozen:
    if degree is None and len(values) > 1 and len(values[-1]) == 1:
        degree = values[-1]
        values = values[:-1]
    highest = whole("the degree", 1 if degree is None else degree, 1, MAX_DEGREE)
    count = len(alike(*_inputs(values)))
    if comb(highest + count, count) > MAX_COLUMNS:
        raise LimitError(f"this polynomial has more than {MAX_COLUMNS:,} columns; lower its degree.")
    bases = None
    if not scalar("raw", raw):
        bases = tuple(orthogonal(finite(x), highest) for x in _inputs(tuple(map(seen, values))))
    return Frozen(_Polynomial(_degrees(count, highest)[1:], highest, bases), *values)


@dataclass(frozen=True, eq=False)
class Orthogonal:
    """Polynomials of unit length that are orthogonal on the values that they were learned from."""

    basis: Newton
    # Gives `basis_triangles`. A comparison needs only the polynomials' span, so it may never be called.
    triangles: Callable[[], list[Floats]]

    @cached_property
    def mixing(self) -> Floats:
        triangles = self.triangles()
        triangle = triangles[0] if len(triangles) == 1 else np.linalg.qr(np.vstack(triangles), "r")
        return (np.linalg.inv(triangle) * np.sign(np.diag(triangle)))[:, 1:]

    def __call__(self, x: Floats) -> Floats:
        columns = side_by_side(*self.basis.columns(x, len(self.basis.scales)))
        return (self.mixing[1:].T @ columns.T).T + self.mixing[0]


def orthogonal(x: Floats, degree: int) -> Orthogonal:
    """Learn the orthogonal polynomials up to `degree` from the finite values `x`."""
    basis = newton(x, degree)
    if len(basis.noise) < degree:
        raise DataError(
            f"the degree must be less than the number of distinct values, which is {len(basis.noise) + 1}; "
            f"got {degree}."
        )
    return Orthogonal(basis, partial(basis_triangles, basis, x))


@serial_blas()
def basis_triangles(basis: Newton, x: Floats) -> list[Floats]:
    """The QR triangle of a constant and the basis's columns, for each piece of `x`."""
    # In pieces that fit the cache, which also bounds the memory that tall data takes.
    pieces = (x[start : start + 8192] for start in range(0, len(x), 8192))
    degree = len(basis.scales)
    blocks = (side_by_side(np.ones(len(piece)), *basis.columns(piece, degree)) for piece in pieces)
    return [np.asarray(np.linalg.qr(block, "r")) for block in blocks]


@dataclass(frozen=True, eq=False)
class _Polynomial:
    degrees: tuple[tuple[int, ...], ...]
    degree: int
    bases: tuple[Orthogonal, ...] | None

    def __call__(self, *values: Value) -> Matrix:
        suffixes = _suffixes(self.degrees)
        inputs = tuple(_inputs(values))
        inputs = tuple(np.broadcast_arrays(*inputs)) if len(inputs) > 1 else inputs
        return Matrix(suffixes, inputs, self.columns, self.degrees, self.bases is not None)

    def columns(self, *inputs: Floats) -> Floats:
        if self.bases:
            single = [basis(x) for basis, x in zip(self.bases, inputs)]
        else:
            single = [side_by_side(*(x**power for power in range(1, self.degree + 1))) for x in inputs]
        if len(single) == 1:
            return single[0]
        parts = (
            [powers[:, power - 1] for powers, power in zip(single, column) if power]
            for column in self.degrees
        )
        return side_by_side(*(reduce(np.multiply, part) for part in parts))


def _inputs(values: tuple[Value, ...]) -> list[Floats]:
    return [x for v in values for x in (v.at(EVERY_ROW).T if isinstance(v, Matrix) else [numbers(v)])]


def _suffixes(degrees: tuple[tuple[int, ...], ...]) -> tuple[str, ...]:
    return tuple(".".join(map(str, column)) for column in degrees)


def _degrees(count: int, total: int) -> tuple[tuple[int, ...], ...]:
    """Each way to share at most `total` degrees among `count` variables, the first varying fastest."""
    found: list[tuple[int, ...]] = [()]
    for _ in range(count):
        found = [(power, *later) for later in found for power in range(total - sum(later) + 1)]
    return tuple(found)
