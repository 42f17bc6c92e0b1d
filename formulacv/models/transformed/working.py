"""The working problem of least squares on transformed columns, with any instruments and absorbed effects."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from formulacv.contract.working import WorkingProblem
from formulacv.errors import ArgumentError
from formulacv.formula.values import Floats
from formulacv.models.transformed.columns import Columns, Solved
from formulacv.resampling.resamples import Integers

if TYPE_CHECKING:
    # Importing it loads Numba, which a fit without effects does not need.
    from formulacv.models.transformed.absorbed import Absorbed


@dataclass(frozen=True, eq=False)
class TransformedWorking(WorkingProblem):
    """Its regressors have had any effects swept out, and any first stages applied."""

    data: Columns
    solved: Solved
    effects: "Absorbed | None"
    is_instrumented: bool
    is_plain: bool
    has_second_stage_hat: bool = False

    @property
    def is_least_squares(self) -> bool:
        return self.is_plain

    @property
    def weights(self) -> Floats | None:
        return self.data.weights

    @property
    def residuals(self) -> Floats:
        return self.data.values(self.solved.residual)

    def regressors(self) -> Floats:
        return self.data.values(self.solved.orthonormal)

    def combined(self, combinations: Floats) -> Floats:
        return self.data.values(self.solved.orthonormal @ combinations.T)

    def observed_regressors(self) -> Floats:
        """The same combinations of the columns, before any first stage."""
        solution = self.solved.solution
        return self.data.values(self.solved.regressors @ solution.spread(np.eye(solution.rank)))

    def columns(self, clusters: Integers | None = None) -> Floats:
        if self.is_instrumented and not self.has_second_stage_hat:
            raise ArgumentError(
                "two-stage least squares has no hat matrix, which this needs; use HC0 or HC1."
            )
        if not self.effects:
            return self.regressors()
        nested = [] if clusters is None else self.effects.nested([clusters], self.weighted_rows)
        return np.hstack([self.regressors(), self.effects.orthonormal(nested, self.weights)])

    @cached_property
    def leverage(self) -> Floats:
        observed = self.regressors() if self.has_second_stage_hat else self.observed_regressors()
        hat = self.times_weights(np.einsum("ij,ij->i", observed, self.regressors()))
        return hat + (self.effects.leverage(self.weights) if self.effects else 0)
