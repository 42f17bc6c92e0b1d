"""The weighted least-squares problem that an estimate solves. For a glm, it is that of the last iteration."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from formulacv.formula.values import Floats, Rows
from formulacv.resampling.resamples import Integers
from formulacv.solvers.group_sums import sums_by

Result = TypeVar("Result")


class WorkingProblem(ABC):
    """A subclass gives the `weights`, the `residuals` and the `regressors`, each with a row for each row.

    The scores, the leverages, HC2 to HC4 and CR2 follow from those.
    """

    @property
    @abstractmethod
    def weights(self) -> Floats | None:
        """The working weights, or None if they are all 1."""

    @property
    @abstractmethod
    def residuals(self) -> Floats:
        """The working residuals, which are not multiplied by the weights."""

    @abstractmethod
    def regressors(self) -> Floats:
        """A new array of the whitened regressors, which are orthonormal under the weights."""

    @property
    def is_least_squares(self) -> bool:
        """Whether the estimates minimise a sum of squared residuals, as the classical tests assume."""
        return False

    def columns(self, clusters: Integers | None = None) -> Floats:
        """The `regressors`, and then orthonormal columns for any absorbed effects.

        Effects that each lie within one of the `clusters` may be left out.
        """
        return self.regressors()

    @property
    def leverage(self) -> Floats:
        """The diagonal of the hat matrix."""
        return self.times_weights(np.square(self.columns()).sum(axis=1))

    @property
    def weighted_rows(self) -> Rows:
        """The positions of the rows whose weight is above zero."""
        weights = self.weights
        return slice(None) if weights is None or weights.all() else np.flatnonzero(weights)

    def times_weights(self, values: Floats) -> Floats:
        """A value for each row, times that row's weight."""
        return values if self.weights is None else values * self.weights

    # The rest follows from the above. A subclass may have a quicker way to the same numbers.

    def arrays(self, clusters: Integers | None = None) -> tuple[Floats | None, Floats, Floats]:
        """The `weights`, `residuals` and `columns` together."""
        return self.weights, self.residuals, self.columns(clusters)

    def combined(self, combinations: Floats) -> Floats:
        """A new array of the `regressors` times each row of `combinations`, in a column."""
        return self.regressors() @ combinations.T

    def scores(self) -> Floats:
        """Each row's whitened regressors, times its weight and its residual."""
        scores = self.regressors()
        scores *= self.times_weights(self.residuals)[:, None]
        return scores

    def over_scores(self, function: Callable[[Floats, slice], Result]) -> list[Result]:
        """`function` of each chunk of the scores, and of the chunk's positions."""
        return [function(self.scores(), slice(None))]

    def score_sums(self, groups: Integers) -> Floats:
        """The scores, summed by group. `groups` is for the `weighted_rows`."""
        return sums_by(groups, self.scores()[self.weighted_rows])

    def cluster_products(self, groups: Integers, direction: Floats) -> list[Floats]:
        """By group, the columns' inner products with the residuals, and with `regressors @ direction`."""
        weights, residuals, columns = self.arrays(groups)
        rows = self.weighted_rows
        columns = columns[rows]
        vectors = [residuals[rows], columns[:, : len(direction)] @ direction]
        if weights is not None:
            vectors = [vector * weights[rows] for vector in vectors]
        return [sums_by(groups, columns, vector) for vector in vectors]
