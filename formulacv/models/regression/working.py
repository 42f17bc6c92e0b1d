"""The working problems of `lm` and `glm`, whose columns are built a chunk at a time, and only when needed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from formulacv.contract.working import WorkingProblem
from formulacv.formula.values import Floats
from formulacv.models.regression.linear import Linear
from formulacv.resampling.resamples import Integers
from formulacv.sample.problem import Problem
from formulacv.solvers.group_sums import sums_by

Result = TypeVar("Result")

# With fewer groups than this, a table of their sums stays in the cache.
_FEW_GROUPS = 2048


@dataclass(frozen=True, eq=False)
class DesignWorking(WorkingProblem):
    """A working problem whose regressors are a design's columns."""

    linear: Linear
    problem: Problem

    def regressors(self) -> Floats:
        return self.linear.orthonormal(self.problem.sample)

    @cached_property
    def leverage(self) -> Floats:
        sample = self.problem.sample
        hat = self.linear.leverage(sample.frame, sample.rows)
        if self.weights is not None:
            hat = np.where(self.weights > 0, hat, 0) * self.weights
        return np.where(hat > 1 - 1e-12, 1.0, hat)

    def combined(self, combinations: Floats) -> Floats:
        sample = self.problem.sample
        combined = np.empty((len(combinations), len(sample))).T
        directions = combinations @ self.linear.whitener.T
        self.linear.over_rows(
            lambda columns, at: np.matmul(directions, columns.T, out=combined[at].T),
            sample.frame,
            sample.rows,
        )
        return combined

    def over_scores(self, function: Callable[[Floats, slice], Result]) -> list[Result]:
        factors = self.times_weights(self.residuals)[:, None]

        def of_chunk(columns: Floats, positions: slice) -> Result:
            scores = self.linear.whitened(columns)
            scores *= factors[positions]
            return function(scores, positions)

        return self.linear.over_rows(of_chunk, self.problem.sample.frame, self.problem.sample.rows)


@dataclass(frozen=True, eq=False)
class ScoringWorking(DesignWorking):
    """That of the last step of a glm's Fisher scoring."""

    working_weights: Floats
    working_residuals: Floats

    @property
    def weights(self) -> Floats:
        return self.working_weights

    @property
    def residuals(self) -> Floats:
        return self.working_residuals


class LeastSquaresWorking(DesignWorking):
    """That of `lm`. A pass that builds the columns gets the residuals from them, and so saves another."""

    @property
    def is_least_squares(self) -> bool:
        return True

    @property
    def weights(self) -> Floats | None:
        return self.problem.sample.weights

    @cached_property
    def eta(self) -> Floats:
        """The fitted values."""
        return self.linear.predictor(self.problem.sample.frame, self.problem.sample.rows)

    @property
    def residuals(self) -> Floats:
        return self.problem.y - self.eta

    def arrays(self, clusters: Integers | None = None) -> tuple[Floats | None, Floats, Floats]:
        columns = self.regressors()
        return self.weights, self.problem.y_less_offset - columns @ self.linear.solution.whitened, columns

    def scores(self) -> Floats:
        _, residuals, columns = self.arrays()
        columns *= self.times_weights(residuals)[:, None]
        return columns

    def score_sums(self, groups: Integers) -> Floats:
        return self._sums_by(groups)[0] if self._has_few(groups) else super().score_sums(groups)

    def cluster_products(self, groups: Integers, direction: Floats) -> list[Floats]:
        if not self._has_few(groups):
            return super().cluster_products(groups, direction)
        return list(self._sums_by(groups, self.linear.whitener @ direction))

    def _has_few(self, groups: Integers) -> bool:
        return len(groups) == len(self.problem.sample) and groups.max() < _FEW_GROUPS

    def _sums_by(self, groups: Integers, *combinations: Floats) -> Floats:
        """With few groups, each chunk is summed while in the cache, and only the sums are whitened."""
        linear = self.linear
        y = self.problem.y_less_offset
        count = groups.max() + 1

        def of_chunk(columns: Floats, at: slice) -> list[Floats]:
            vectors = [y[at] - columns @ linear.in_basis, *(columns @ other for other in combinations)]
            if self.weights is not None:
                vectors = [vector * self.weights[at] for vector in vectors]
            return [sums_by(groups[at], columns, vector, count) for vector in vectors]

        sample = self.problem.sample
        return np.sum(linear.over_rows(of_chunk, sample.frame, sample.rows), axis=0) @ linear.whitener
