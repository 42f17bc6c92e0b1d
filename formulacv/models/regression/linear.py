"""A design solved in its stable basis: what lm and glm estimate, before any inference."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from formulacv.errors import DataError
from formulacv.formula.design.design import Design
from formulacv.formula.design.stable import Basis, stable_basis
from formulacv.formula.frame import Frame
from formulacv.formula.values import Floats, Rows
from formulacv.memory import check_fits
from formulacv.models.regression.new_levels import deviations, least_varying, patterns
from formulacv.parallel import in_threads, serial_blas
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample, chunks
from formulacv.solvers.least_squares.lstsq import LM_TOLERANCE, Solution, lengths, solve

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
    # Whether these columns are the whole model, so that the solutions they make equivalent are all there are.
    alone: bool = field(default=True, kw_only=True)

    @cached_property
    def undefined(self) -> NDArray[np.bool_]:
        """Which of the design's columns have no estimate."""
        if not self.strict:
            return self.solution.aliased
        null = self.solution.null_space()
        sizes = np.abs(self.solution.spread(np.eye(self.solution.rank)))
        if self.basis.to_design is not None:
            null = self.basis.to_design @ null
            sizes = np.abs(self.basis.to_design) @ sizes
        drift = np.abs(null) / np.where(self.solution.aliased, np.inf, sizes.sum(axis=1))[:, None]
        return self.solution.aliased | (drift > 1e-7 * drift.max(axis=0, initial=0)).any(axis=1)

    @cached_property
    def in_basis(self) -> Floats:
        """The coefficients of the basis's columns."""
        return self.solution.spread(self.solution.whitened, self.basis.to_design)

    @cached_property
    def whitener(self) -> Floats:
        """Takes the basis's columns to orthonormal ones, in which the effects are the coefficients."""
        return self.solution.spread(np.eye(self.solution.rank), self.basis.to_design)

    @property
    def coefficients(self) -> Floats:
        """Those of the design's columns, NaN where aliased."""
        return self.as_written(self.in_basis)

    def as_written(self, in_basis: Floats) -> Floats:
        """Coefficients (or a matrix with a row for each) for the design's columns, NaN where aliased."""
        written = in_basis.copy() if self.basis.to_design is None else self.basis.to_design @ in_basis
        if self.solution.rank < self.solution.width:
            written[self.undefined] = np.nan
        return written

    def columns(self, frame: Frame, rows: Rows) -> Iterator[Floats]:
        """The basis's columns for `rows`, a chunk at a time."""
        among = Sample(frame, rows)
        for chunk in chunks(len(among), self.solution.width):
            yield self.matrix(frame, among.rows_at(chunk))

    def matrix(self, frame: Frame, rows: Rows) -> Floats:
        """The basis's columns. A row with a new level is coded so that any solution predicts it alike."""
        z = self.basis.layout.matrix(frame, rows)
        factors = self.design.factors
        if self.solution.rank == self.solution.width or not (self.alone and factors):
            return z
        for pattern, at in patterns([factor.codes(frame, rows) == len(factor.levels) for factor in factors]):
            null = self.solution.null_space()
            sizes = np.empty(self.solution.width)
            sizes[self.solution.kept] = lengths(self.solution.r)
            sizes[self.solution.aliased] = lengths(self.solution.dependent)
            spread, units = deviations(self.basis.layout, list(compress(factors, pattern)), sizes)
            z[at] -= z[at] @ null @ least_varying(spread @ null, units, sizes @ np.abs(null), spread)
        return z

    def over_rows(
        self, function: Callable[[Floats, slice], Result], frame: Frame, rows: Rows
    ) -> list[Result]:
        """`function` of each chunk of the basis's columns and its positions among `rows`, on all cores."""
        among = Sample(frame, rows)

        def of_chunk(chunk: slice) -> Result:
            with np.errstate(all="ignore"):
                return function(self.matrix(frame, among.rows_at(chunk)), chunk)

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
        whitener = self.whitener.T
        self.over_rows(lambda z, at: np.matmul(whitener, z.T, out=q[at].T), sample.frame, sample.rows)
        return q

    def leverage(self, frame: Frame, rows: Rows) -> Floats:
        """Each row's leverage, before it is multiplied by the row's weight."""
        return self.by_row(lambda z: np.square(self.whitened(z)).sum(axis=1), frame, rows)

    def inestimable(self, frame: Frame, rows: Rows) -> NDArray[np.bool_]:
        """Which rows break a collinearity of the fit's, so that a dropped column decides their prediction."""
        if self.solution.rank == self.solution.width:
            return np.zeros(len(Sample(frame, rows)), bool)
        null = self.solution.null_space()

        def breaks(z: Floats) -> Any:
            return (np.abs(z @ null) > 1e-6 * (np.abs(z) @ np.abs(null) + 1e-6)).any(axis=1)

        return self.by_row(breaks, frame, rows) > 0

    def predictor(self, frame: Frame, rows: Rows) -> Floats:
        """The linear predictor, offset included."""
        return self.predictor_of(self.in_basis, frame, rows)

    def combined(self, z: Floats) -> Floats:
        """The linear predictor, less any offset, from the basis's columns."""
        return z @ self.in_basis

    def predictor_of(self, in_basis: Floats, frame: Frame, rows: Rows) -> Floats:
        """The same for other coefficients of the basis's columns, or for several columns of them."""
        chunks = self.over_rows(lambda z, _: z @ in_basis, frame, rows)
        values = np.concatenate([in_basis[:0], *chunks])
        offset = self.design.offset(frame, rows)
        return values if offset is None else (values.T + offset).T

    def total(self, frame: Frame, rows: Rows, weights: Floats, mean: Callable, slope: Callable) -> Floats:
        """The weighted sum of the means, then its derivative by each effect. `slope` is that of `mean`."""
        offset = self.design.offset(frame, rows)

        def of_chunk(z: Floats, at: slice) -> Floats:
            eta = self.combined(z) if offset is None else self.combined(z) + offset[at]
            slopes = weights[at] * slope(eta)
            slopes[np.isinf(eta)] = 0
            # `@` keeps the GIL if its result is small, however long the sums. `dot` lets other threads run.
            return np.append(weights[at].dot(mean(eta)), slopes.dot(z) @ self.whitener)

        return np.sum(self.over_rows(of_chunk, frame, rows), axis=0)


@serial_blas()
def least_squares(problem: Problem, tolerance: float = LM_TOLERANCE, *, in_order: bool = False) -> Linear:
    """Regress the response, less any offset, on the design."""
    design = problem.design
    rows = problem.sample.exemplar
    basis = stable_basis(design, rows.frame, rows.rows, in_order=in_order)
    triangle = problem.triangle(basis.layout)
    check_range(triangle, design)
    solution = solve(triangle, basis_tolerance(basis, tolerance))
    if solution.rank < design.width and not basis.in_order:
        shares = np.abs(solution.null_space()) * np.maximum(lengths(triangle[:, :-1]), 1e-300)[:, None]
        if (shares > 1e-6 * shares.max(axis=0))[basis.reordered].any():
            # Which of the collinear columns goes is decided by their order as written.
            return least_squares(problem, tolerance, in_order=True)
    return Linear(design, basis, solution)


def basis_tolerance(basis: Basis, tolerance: float = LM_TOLERANCE) -> Floats:
    """Each column's tolerance. A shift magnifies rounding error, which must not pass for information.

    Decimals may have been rounded when they were stored. They keep R's tolerance on their length as written,
    unless the other columns leave a thousandth of their spread, which is more than rounding would.
    """
    if not basis.noise and isinstance(basis.shortened, float):
        return np.full(basis.layout.width, tolerance)
    as_written = np.minimum(tolerance * basis.shortened + np.zeros(basis.layout.width), 1e-3)
    return np.maximum(as_written, max(tolerance, 8 * basis.noise))


def check_range(triangle: Floats, design: Design) -> None:
    if np.count_nonzero(sound := np.abs(triangle) < _HUGE) < sound.size:
        name = [*design.names, "the response"][int(sound.all(axis=0).argmin())]
        raise DataError(f"{name} is too large to square (beyond {_HUGE:g}); rescale it, or take logs.")
