"""A model's columns held in memory, and any regression among them, with or without instruments.

A *combination* has a weight for each column. Regressors, instruments and responses are all combinations, so
one QR triangle serves a fit, its first stages and its tests.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import count
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from formulacv.errors import FitError, listed
from formulacv.formula.design.design import Design, Layout, crossed, product_key
from formulacv.formula.design.stable import Basis, stable_basis
from formulacv.formula.values import Floats, Rows
from formulacv.models.regression.linear import basis_tolerance, check_range
from formulacv.sample.problem import Problem
from formulacv.solvers.least_squares.lstsq import LM_TOLERANCE, Solution, lengths, solve
from formulacv.solvers.least_squares.triangles import block_triangles, small_triangle

if TYPE_CHECKING:
    from formulacv.models.transformed.estimate import Transformed

Fitted = TypeVar("Fitted", bound="Transformed")


@dataclass(frozen=True, eq=False)
class Solved:
    """A regression among some `Columns`. Each other field is a combination of them, or several."""

    solution: Solution
    regressors: Floats
    residual: Floats
    # Orthonormal columns that span the regressors, or their first-stage fits if there are instruments.
    orthonormal: Floats


@dataclass(frozen=True, eq=False)
class Columns:
    """`matrix` is stored by column: the regressors, any further instruments, and last the response."""

    matrix: Floats
    weights: Floats | None
    # The columns' lengths before they were transformed. What is left of one is judged beside that.
    before: Floats | None = None
    # If effects were swept out, those of each column, with a row for each level.
    swept: Floats | None = None

    @cached_property
    def triangle(self) -> Floats:
        def weighted(rows: Rows) -> Floats:
            root = 1.0 if self.weights is None else np.sqrt(self.weights[rows])[:, None]
            return np.multiply(self.matrix[rows], root, order="F")

        return block_triangles(weighted, *self.matrix.shape)[0]

    @property
    def sizes(self) -> Floats:
        return lengths(self.triangle) if self.before is None else self.before

    @property
    def each(self) -> Floats:
        """Each column alone, as a combination."""
        return np.eye(self.matrix.shape[1])

    def values(self, combinations: Floats) -> Floats:
        """One combination on the rows, or several, stored by column."""
        return (combinations.T @ self.matrix.T).T

    def squares(self, combination: Floats) -> float:
        """A combination's weighted sum of squares."""
        return float(np.square(self.triangle @ combination).sum())

    def regress(
        self,
        response: Floats,
        regressors: Floats,
        instruments: Floats | None = None,
        tolerance: Floats | float = LM_TOLERANCE,
    ) -> Solved:
        """Least squares, or two-stage least squares."""
        both = np.column_stack([regressors, response])
        fitted = both
        if instruments is not None:
            first = self.regress(response, instruments).orthonormal
            fitted = first @ ((self.triangle @ first).T @ (self.triangle @ both))
        triangle = small_triangle(self.triangle @ fitted)
        sizes = self.sizes @ np.abs(regressors)
        left = lengths(triangle[:, :-1])
        solution = solve(triangle, np.minimum(tolerance * sizes, 2 * left) / np.where(left > 0, left, 1))
        residual = response - regressors @ solution.spread(solution.whitened)
        return Solved(
            replace(solution, rss=self.squares(residual)),
            regressors,
            residual,
            fitted[:, :-1] @ solution.spread(np.eye(solution.rank)),
        )


@dataclass(frozen=True, eq=False)
class Equation:
    """Which columns a model has. `basis` spans `design`, whose intercept is gone if effects absorb it."""

    design: Design
    basis: Basis
    # The instruments, with the exogenous regressors among them.
    instruments: Design | None = None
    # The constant that the design's columns have more than the basis's, when the intercept is absorbed.
    shift: Floats | float = 0.0
    # It spans the instruments.
    first_stage: Basis | None = None
    # If above 0, this many columns come before the response, and are the instruments in place of those.
    substitutes: int = 0

    @classmethod
    def of(
        cls,
        problem: Problem,
        instruments: Design | None = None,
        absorbing: bool = False,
        in_order: bool = False,
    ) -> "Equation":
        """With `absorbing`, the designs start with an intercept, which is taken out."""
        sample = problem.sample

        def spanned(design: Design, in_order: bool) -> tuple[Design, Basis, Floats | float]:
            basis = stable_basis(design, sample.frame, sample.rows, in_order=in_order)
            return _slopes(design, basis) if absorbing else (design, basis, 0.0)

        design, basis, shift = spanned(problem.design, in_order)
        instruments, first_stage, _ = spanned(instruments, False) if instruments else (None, None, 0.0)
        return cls(design, basis, instruments, shift, first_stage)

    @cached_property
    def places(self) -> list[int]:
        """Where each instrument is among the columns. One that is also a regressor is stored once."""
        if not self.first_stage:
            return []
        known = {key: at for at, key in enumerate(_keys(self.basis))}
        further = count(self.design.width)
        return [known[key] if key in known else next(further) for key in _keys(self.first_stage)]

    @property
    def names(self) -> list[str]:
        """The columns' names, less the response's."""
        further = zip(self.instruments.names, self.places) if self.instruments else []
        return [*self.design.names, *(name for name, at in further if at >= self.design.width)]

    @property
    def keys(self) -> list[Hashable]:
        """What each column is, less the response. On one sample, equal keys mean equal columns."""
        further = zip(_keys(self.first_stage), self.places) if self.first_stage else []
        return [*_keys(self.basis), *(key for key, at in further if at >= self.design.width)]

    def matrix(self, problem: Problem) -> Floats:
        """The columns as they are before any transformation."""
        y = problem.y_less_offset
        frame = problem.sample.frame
        rows = problem.sample.rows
        further = np.array(self.places, int) >= self.design.width
        matrix = self.basis.layout.matrix(frame, rows, spare=int(further.sum()) + 1)
        if self.first_stage:
            matrix[:, self.design.width : -1] = self.first_stage.layout.matrix(frame, rows)[:, further]
        matrix[:, -1] = y
        return matrix

    def instruments_in(self, columns: Columns) -> Floats:
        """The instruments as combinations of the columns, less any that are collinear."""
        assert self.first_stage
        every = columns.each[:, self.places]
        tolerance: Floats | float = basis_tolerance(self.first_stage)
        if self.substitutes:
            every = columns.each[:, -1 - self.substitutes : -1]
            tolerance = LM_TOLERANCE
        return every[:, columns.regress(columns.each[-1], every, tolerance=tolerance).solution.kept]

    def solve(self, columns: Columns) -> Solved:
        self.check_range(columns.sizes)
        each = columns.each
        regress: Callable[..., Solved] = partial(
            columns.regress, each[-1], each[:, : self.design.width], tolerance=basis_tolerance(self.basis)
        )
        if not self.instruments:
            return regress()
        plain = regress()
        staged = regress(self.instruments_in(columns))
        if lacking := plain.solution.rank - staged.solution.rank:
            endogenous = [name for name in self.design.names if name not in self.instruments.names]
            raise FitError(
                f"there are too few instruments for {listed(endogenous, 5)}; add at least {lacking}. Each "
                "endogenous regressor needs one that moves it, and that the other variables and any fixed "
                "effects do not explain. In ivreg and plm, exogenous regressors go on both sides of the bar."
            )
        return staged

    def plain_basis(self, columns: Columns, solved: Solved) -> Floats:
        """Orthonormal combinations that span the regressors themselves, and not their first stages' fits."""
        if not self.instruments:
            return solved.orthonormal
        return replace(self, instruments=None).solve(columns).orthonormal

    def check_range(self, sizes: Floats) -> None:
        check_range(np.append(sizes[: self.design.width], sizes[-1])[None], self.design)


def in_stable_basis(
    fit_with: Callable[[Equation], Fitted], problem: Problem, instruments: Design | None, absorbing: bool
) -> Fitted:
    """The fit in the best basis that drops the same collinear columns as the order of the terms would."""
    fit = fit_with(Equation.of(problem, instruments, absorbing))
    basis = fit.equation.basis
    solution = fit.solved.solution
    if basis.to_design is not None and not basis.in_order:
        sizes = np.maximum(fit.columns.sizes[: solution.width], 1e-300)
        for dropped, null in zip(np.flatnonzero(solution.aliased), solution.null_space().T):
            shares = np.abs(null) * sizes
            if basis.to_design[dropped + 1 :, shares > 1e-6 * shares.max()].any():
                # This collinearity needs a later term, which is the one to go.
                return fit_with(Equation.of(problem, instruments, absorbing, in_order=True))
    return fit


def _slopes(design: Design, basis: Basis) -> tuple[Design, Basis, Floats | float]:
    """Both without their intercept, and the `shift` that this leaves between them."""
    change = basis.to_design
    shortened = np.broadcast_to(basis.shortened, design.width)
    layout = Layout(basis.layout.blocks[1:])
    return (
        Design(replace(design.terms, intercept=False), design.blocks[1:]),
        Basis(layout, None if change is None else change[1:, 1:], basis.noise, shortened[1:]),
        0.0 if change is None else change[0, 1:],
    )


def _keys(basis: Basis) -> list[Hashable]:
    """What each column is. Names will not do, since a variable `q2` and a dummy for `q` can share one."""
    by_block = (crossed([part.keys for part in block]) for block in basis.layout.blocks)
    return [product_key(column) for block in by_block for column in block]
