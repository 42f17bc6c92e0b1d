"""A design solved in its stable basis: what lm and glm estimate, before any inference."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from formulacv.errors import DataError
from formulacv.formula.design import Design, Layout
from formulacv.formula.frame import Frame
from formulacv.formula.stable import Basis, stable_basis
from formulacv.formula.values import Floats, Rows
from formulacv.memory import check_fits
from formulacv.parallel import in_threads, serial_blas
from formulacv.sample.sample import Sample, chunks
from formulacv.solvers.lstsq import LM_TOLERANCE, Solution, lengths, solve
from formulacv.solvers.triangles import block_triangles

Result = TypeVar("Result")

# Past this, squares overflow.
_HUGE = 1e150


@dataclass(frozen=True, eq=False)
class Linear:
    """`solution` is in the basis's columns; `design` has the columns as the user wrote them."""

    design: Design
    basis: Basis
    solution: Solution
    # Whether collinearity leaves every column in it without an estimate, and not only the last.
    strict: bool = False

    @cached_property
    def undefined(self) -> NDArray[np.bool_]:
        """Which of the design's columns have no estimate."""
        if not self.strict:
            return self.solution.aliased
        null, sizes = self.solution.null_space(), np.abs(self.solution.spread(np.eye(self.solution.rank)))
        if self.basis.to_design is not None:
            null, sizes = self.basis.to_design @ null, np.abs(self.basis.to_design) @ sizes
        drift = np.abs(null) / np.where(self.solution.aliased, np.inf, sizes.sum(axis=1))[:, None]
        return self.solution.aliased | (drift > 1e-7 * drift.max(axis=0, initial=0)).any(axis=1)

    @cached_property
    def working(self) -> Floats:
        """The coefficients of the basis's columns."""
        return self.solution.spread(self.solution.effects, self.basis.to_design)

    @cached_property
    def whitener(self) -> Floats:
        """Takes the basis's columns to orthonormal ones, in which the effects are the coefficients."""
        return self.solution.spread(np.eye(self.solution.rank), self.basis.to_design)

    def as_written(self, working: Floats) -> Floats:
        """Coefficients (or a matrix with a row for each) for the design's columns, NaN where aliased."""
        written = working.copy() if self.basis.to_design is None else self.basis.to_design @ working
        written[self.undefined] = np.nan
        return written

    def columns(self, frame: Frame, rows: Rows) -> Iterator[Floats]:
        """The basis's columns for `rows`, a chunk at a time."""
        among = Sample(frame, rows, None)
        for chunk in chunks(len(among), self.solution.width):
            yield self.basis.layout.matrix(frame, among.rows_at(chunk))

    def over_rows(
        self, function: Callable[[Floats, slice], Result], frame: Frame, rows: Rows
    ) -> list[Result]:
        """`function` of each chunk of the basis's columns and its positions among `rows`, on all cores."""
        among = Sample(frame, rows, None)

        def of_chunk(chunk: slice) -> Result:
            with np.errstate(all="ignore"):
                return function(self.basis.layout.matrix(frame, among.rows_at(chunk)), chunk)

        return list(in_threads(of_chunk, chunks(len(among), self.solution.width)))

    def by_row(self, function: Callable[[Floats], Floats], frame: Frame, rows: Rows) -> Floats:
        """A number for each of `rows`, from its columns in the basis."""
        return np.concatenate([np.empty(0), *self.over_rows(lambda z, _: function(z), frame, rows)])

    def whitened(self, z: Floats) -> Floats:
        """Orthonormal columns from the basis's, stored by column as those are."""
        return (self.whitener.T @ z.T).T

    def orthonormal(self, sample: Sample) -> Floats:
        """The whole matrix of orthonormal columns, stored by column."""
        what = f"the design of {self.design.terms.text}"
        check_fits(2 * len(sample) * self.solution.rank, what, "Use fewer rows or terms.")
        q = np.empty((self.solution.rank, len(sample))).T
        self.over_rows(lambda z, chunk: np.copyto(q[chunk], self.whitened(z)), sample.frame, sample.rows)
        return q

    def leverage(self, frame: Frame, rows: Rows) -> Floats:
        """Each row's leverage, before it is multiplied by the row's weight."""
        return self.by_row(lambda z: np.square(self.whitened(z)).sum(axis=1), frame, rows)

    def inestimable(self, frame: Frame, rows: Rows) -> NDArray[np.bool_]:
        """Which rows break a collinearity of the fit's, so that a dropped column decides their prediction."""
        if self.solution.rank == self.solution.width:
            return np.zeros(len(Sample(frame, rows, None)), bool)
        null = self.solution.null_space()

        def breaks(z: Floats) -> Any:
            return (np.abs(z @ null) > 1e-6 * (np.abs(z) @ np.abs(null) + 1e-6)).any(axis=1)

        return self.by_row(breaks, frame, rows) > 0

    def predictor(self, frame: Frame, rows: Rows) -> Floats:
        """The linear predictor, offset included."""
        values, offset = self.by_row(lambda z: z @ self.working, frame, rows), self.design.offset(frame, rows)
        return values if offset is None else values + offset


@serial_blas()
def least_squares(
    design: Design, sample: Sample, y: Floats, tolerance: float = LM_TOLERANCE, *, in_order: bool = False
) -> Linear:
    """Regress `y`, less any offset, on the design."""
    return solved(design, sample, partial(triangle_of, design, sample, y), tolerance, in_order)


def triangle_of(design: Design, sample: Sample, y: Floats, layout: Layout) -> Floats:
    """The triangle of `layout`'s columns, then `y` less any offset."""
    offset = design.offset(sample.frame, sample.rows)
    build = weighted_rows(layout, sample, y if offset is None else y - offset)
    return block_triangles(build, len(sample), design.width + 1)[0]


def solved(
    design: Design, sample: Sample, factor: Callable[[Layout], Floats], tolerance: float, in_order: bool
) -> Linear:
    """The fit in a basis that suits `sample`. `factor` gives the triangle, wherever the rows are."""
    basis = stable_basis(design, sample.frame, sample.rows, in_order=in_order)
    triangle = factor(basis.layout)
    check_range(triangle, design)
    solution = solve(triangle, basis_tolerance(basis, tolerance))
    if solution.rank < design.width and not basis.in_order:
        shares = np.abs(solution.null_space()) * np.maximum(lengths(triangle[:, :-1]), 1e-300)[:, None]
        if (shares > 1e-6 * shares.max(axis=0))[basis.reordered].any():
            # Which of the collinear columns goes is decided by their order as written.
            return solved(design, sample, factor, tolerance, True)
    return Linear(design, basis, solution)


def basis_tolerance(basis: Basis, tolerance: float = LM_TOLERANCE) -> Floats:
    """Each column's tolerance. A shift magnifies rounding error, which must not pass for information.

    Decimals may have been rounded when they were stored. They keep R's tolerance on their length as written,
    unless the other columns leave a thousandth of their spread, which is more than rounding would.
    """
    as_written = np.minimum(tolerance * np.broadcast_to(basis.shortened, basis.layout.width), 1e-3)
    return np.maximum(as_written, max(tolerance, 8 * basis.noise))


def weighted_rows(layout: Layout, sample: Sample, *responses: Floats) -> Callable[[Rows], Floats]:
    """Builds [columns | responses] at any positions, each row times the root of its weight."""

    def build(positions: Rows) -> Floats:
        matrix = layout.matrix(sample.frame, sample.rows_at(positions), spare=len(responses))
        for at, response in enumerate(responses, layout.width):
            matrix[:, at] = response[positions]
        if sample.weights is not None:
            matrix *= np.sqrt(sample.weights[positions])[:, None]
        return matrix

    return build


def check_range(triangle: Floats, design: Design) -> None:
    sizes = np.abs(triangle).max(axis=0)
    if not (sizes < _HUGE).all():
        name = [*design.names, "the response"][int((sizes < _HUGE).argmin())]
        raise DataError(f"{name} is too large to square (beyond {_HUGE:g}); rescale it, or take logs.")
