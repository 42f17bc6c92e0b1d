"""The estimates of absorbed effects, and what they add to a prediction."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from formulacv.contract.estimate import UNSEEN
from formulacv.formula.values import Floats, Rows
from formulacv.memory import check_fits
from formulacv.models.transformed.columns import Columns, Equation, Solved
from formulacv.models.transformed.levels import Levels
from formulacv.sample.problem import Problem
from formulacv.solvers.absorb import kernels
from formulacv.solvers.absorb.effects import Effects
from formulacv.solvers.absorb.equations import Equations
from formulacv.solvers.absorb.rank import Freedom
from formulacv.solvers.absorb.slope_rank import freedom_of
from formulacv.solvers.least_squares.lstsq import LM_TOLERANCE

UNLINKED = "Test rows whose levels no training rows link take the reference levels of their dummies"


@dataclass(frozen=True, eq=False)
class Absorbed:
    """`raw` is any one solution: a value for each level, which goes with the basis's columns."""

    levels: Levels
    freedom: Freedom
    raw: Floats
    # How many parameters the effects count as.
    rank: int
    # How many rows each level has, if the fit is to only some of those in `levels`.
    counts: NDArray[Any] | None = None

    @property
    def spans(self) -> list[slice]:
        return self.levels.effects.spans

    @cached_property
    def values(self) -> Floats:
        """With `lm`'s reference levels, and then each effect's average over the rows, for its new levels."""
        infinite = np.isinf(self.raw)
        values = self.extended(self.freedom.referenced(np.where(infinite, 0, self.raw)), np.average)
        values[np.flatnonzero(infinite)] = self.raw[infinite]
        return values

    def extended(self, values: Floats, typical: Any) -> Floats:
        """`values` with one more for each effect, which is also given to its levels that have no weight."""
        effects = self.levels.effects
        present = self.freedom.present
        counts = present * (effects.counts if self.counts is None else self.counts)
        usual = [typical(values[span], weights=counts[span]) for span in effects.spans]
        return np.append(np.where(present, values, np.repeat(usual, effects.sizes)), usual)

    @cached_property
    def known(self) -> NDArray[np.bool_]:
        """Which of the `values` are estimates, and not averages."""
        at_bound = self.levels.effects.with_slopes(np.isinf(self.raw))
        return np.append(self.freedom.present | at_bound, [False] * len(self.spans))

    def unseen(self, located: Effects) -> NDArray[np.bool_]:
        """Which rows have a level that has no estimate."""
        return located.in_any(~self.known)

    def unlinked(self, located: Effects) -> NDArray[np.bool_]:
        """Which rows join known levels that no rows of the fit connect, or need a slope with no estimate."""
        return self.freedom.undetermined(located)

    def row_caveats(self, located: Effects) -> Counter[str]:
        return Counter({UNSEEN: int(self.unseen(located).sum()), UNLINKED: int(self.unlinked(located).sum())})

    def nested(self, clusters: Sequence[NDArray[Any]], counted: Any) -> list[int]:
        """The effects whose levels each lie within a cluster. The ids are for the `counted` rows."""
        effects = self.levels.effects.at(counted)
        return [
            at
            for at, codes in enumerate(effects.codes)
            if any(kernels.is_nested(codes, ids, np.full(effects.levels, -1, ids.dtype)) for ids in clusters)
        ]

    def nested_rank(self, clusters: Sequence[NDArray[Any]], counted: object) -> int:
        """The intercepts that lie within clusters, and so cost a clustered covariance nothing.

        As in fixest, slopes always count.
        """
        nested = [at for at in self.nested(clusters, counted) if at in self.levels.effects.intercepts]
        return max(self.rank_of(nested) - 1, 0)

    def rank_of(self, intercepts: Sequence[int]) -> int:
        """How many parameters some of the effects count as, by themselves. None of them is a slope."""
        if len(intercepts) in (0, len(self.spans)):
            return self.rank if intercepts else 0
        return Freedom(Equations(self.levels.effects.only(intercepts), self.levels.sample.weights)).rank

    def sweep(self, columns: Floats, weights: Floats | None, rows: Rows = slice(None)) -> int:
        """Sweep the effects out of other columns on some `rows`, in place. Gives the effects' rank there."""
        equations = Equations(self.levels.effects.at(rows), weights)
        before = equations.sweep(columns)[1]
        columns[:, np.sqrt(equations.weights @ columns**2) < LM_TOLERANCE * before] = 0
        return freedom_of(equations).rank

    def orthonormal(self, without: Sequence[int], weights: Floats | None) -> Floats:
        """Orthonormal columns for what the dummies span beyond those of the effects `without`."""
        effects = self.levels.effects
        if not (rest := [at for at in range(len(self.spans)) if at not in without]):
            return np.empty((effects.n, 0))
        own = effects.only(rest)
        what = f"a hat matrix, for {own.levels:,} levels of fixed effects on {own.n:,} rows,"
        check_fits(
            4 * own.n * own.levels, what, "For a covariance, use HC0 or HC1; for a test, absorb fewer levels."
        )
        dummies = np.zeros((own.levels, own.n)).T
        before = None
        basis = Equations(own, weights).basis
        for at, codes in enumerate(own.codes):
            dummies[np.arange(own.n), codes] = basis.times(at, np.ones(own.n))
        if without:
            before = Equations(effects.only(without), weights).sweep(dummies)[1]
        columns = Columns(dummies, weights, before)
        return columns.values(columns.regress(np.zeros(own.levels), columns.each).orthonormal)

    def leverage(self, weights: Floats | None) -> Floats:
        """The effects' share of each row's leverage. Only those after the leading one need their dummies."""
        effects = self.levels.effects
        equations = Equations(effects.only(effects.leads), weights)
        basis = equations.basis
        squared = basis.with_covariates([None if own is None else own**2 for own in basis.covariates])
        of_lead = squared.total(1 / np.where(equations.totals > 0, equations.totals, 1))
        return equations.weights * (of_lead + np.square(self.orthonormal(effects.leads, weights)).sum(axis=1))

    def variances(self, located: Effects, weights: Floats | None) -> Floats:
        """For some rows, the variance of the sum of their effects, at known slopes and a dispersion of 1."""
        from scipy.linalg import pinvh
        from scipy.sparse import csr_array, diags_array

        effects = self.levels.effects
        size = effects.levels + len(effects.codes)
        is_lead = np.zeros(size, bool)
        is_lead[effects.leading] = True
        equations = Equations(effects, weights)
        if effects.has_slopes:
            located = equations.orthogonal.applied_to(located)
        # Each level's column gets a length of 1, whatever the units of a covariate.
        lengths = np.sqrt(np.append(equations.totals, np.zeros(len(effects.codes))))
        scales = 1 / np.where(lengths > 0, lengths, np.inf)

        def dummies(rows: Effects) -> tuple[csr_array, csr_array]:
            """Those of the effect with the most levels, and those of the others."""
            places = np.tile(np.arange(rows.n), len(rows.codes)), np.concatenate(rows.codes)
            entries = [rows.times(at, scales[codes]) for at, codes in enumerate(rows.codes)]
            every = csr_array((np.concatenate(entries), places), (rows.n, size))
            return every[:, np.flatnonzero(is_lead)], every[:, np.flatnonzero(~is_lead)]

        lead, rest = dummies(equations.basis)
        check_fits(
            (located.n + 3 * rest.shape[1]) * rest.shape[1],
            f"the covariance of {rest.shape[1]:,} fixed effects",
            "Leave out se_fit= and interval=, or absorb fewer levels.",
        )
        # The leading effect is eliminated, which leaves a small system for the others.
        weighing = diags_array(np.ones(effects.n) if weights is None else weights)
        means = lead.T @ weighing @ rest
        system = (rest.T @ weighing @ (rest - lead @ means)).toarray()
        new_lead, new_rest = dummies(located)
        left = new_rest - new_lead @ means
        of_rest = left.multiply(left @ pinvh(system, atol=1e-10)).sum(axis=1)
        return new_lead.multiply(new_lead).sum(axis=1) + of_rest


def absorb(equation: Equation, problem: Problem, levels: Levels) -> tuple[Columns, Solved, Absorbed]:
    """Least squares with the effects swept out."""
    matrix = equation.matrix(problem)
    equations = Equations(levels.effects, problem.sample.weights)
    found, before = equations.sweep(matrix)
    columns = Columns(matrix, problem.sample.weights, before, found)
    freedom = freedom_of(equations)
    solved = equation.solve(columns)
    # If the effects make a column collinear, they take whatever the design's own coefficients leave.
    slopes = solved.solution.spread(solved.solution.whitened, equation.basis.to_design)
    absorbed = Absorbed(levels, freedom, found[:, -1] - found[:, : len(slopes)] @ slopes, freedom.rank)
    equations.release()
    return columns, solved, absorbed
