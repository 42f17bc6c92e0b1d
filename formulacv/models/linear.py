"""A design solved in its stable basis: what lm and glm estimate, before any inference."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from formulacv.errors import DataError
from formulacv.formula.design import Design, Layout
from formulacv.formula.frame import Frame
from formulacv.formula.stable import Basis, stable_basis
from formulacv.formula.values import Floats, Rows
from formulacv.memory import check_fits
from formulacv.models.sample import Sample, chunks
from formulacv.solvers.lstsq import LM_TOLERANCE, Solution, solve
from formulacv.solvers.triangles import block_triangles

# Past this, squares overflow.
_HUGE = 1e150


@dataclass(frozen=True, eq=False)
class Linear:
    """`solution` is in the basis's columns; `design` has the columns as the user wrote them."""

    design: Design
    basis: Basis
    solution: Solution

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
        written[self.solution.aliased] = np.nan
        return written

    def columns(self, frame: Frame, rows: Rows) -> Iterator[Floats]:
        """The basis's columns for `rows`, a chunk at a time."""
        among = Sample(frame, rows, None)
        for chunk in chunks(len(among), self.solution.width):
            yield self.basis.layout.matrix(frame, among.rows_at(chunk))

    def orthonormal(self, sample: Sample) -> Floats:
        """The whole matrix of orthonormal columns, stored by column."""
        check_fits(
            3 * len(sample) * self.solution.rank,
            f"the design of {self.design.terms.text}",
            "Use fewer rows or terms.",
        )
        return np.concatenate(
            [self.whitener.T @ z.T for z in self.columns(sample.frame, sample.rows)], axis=1
        ).T

    def leverage(self, frame: Frame, rows: Rows) -> Floats:
        """Each row's leverage, before it is multiplied by the row's weight."""
        pieces = (z @ self.whitener for z in self.columns(frame, rows))
        return np.concatenate([np.einsum("ij,ij->i", q, q) for q in pieces])

    def predictor(self, frame: Frame, rows: Rows) -> Floats:
        """The linear predictor, offset included."""
        with np.errstate(all="ignore"):
            values = np.concatenate([np.empty(0), *(z @ self.working for z in self.columns(frame, rows))])
            offset = self.design.offset(frame, rows)
            return values if offset is None else values + offset


def least_squares(
    design: Design, sample: Sample, y: Floats, tolerance: float = LM_TOLERANCE, *, in_order: bool = False
) -> Linear:
    """Regress `y`, less any offset, on the design."""
    basis = stable_basis(design, sample.frame, sample.rows, in_order=in_order)
    offset = design.offset(sample.frame, sample.rows)
    build = weighted_rows(basis.layout, sample, y if offset is None else y - offset)
    (triangle,) = block_triangles(build, len(sample), design.width + 1)
    check_range(triangle, design)
    solution = solve(triangle, basis_tolerance(basis, tolerance))
    if solution.rank < design.width and not basis.in_order:
        # Which of the collinear columns goes is decided by their order as written.
        return least_squares(design, sample, y, tolerance, in_order=True)
    return Linear(design, basis, solution)


def basis_tolerance(basis: Basis, tolerance: float = LM_TOLERANCE) -> float:
    """Shifting a column magnifies its rounding error, which must not pass for information."""
    return max(tolerance, 8 * basis.noise)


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
