"""A model of d(y), made to predict y itself."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from formulacv.contract.families import Response
from formulacv.contract.model import OfDifferences
from formulacv.formula.design.design import Design
from formulacv.formula.frame import Frame
from formulacv.formula.lag_terms import lag_of, summed
from formulacv.formula.language.parser import Formula
from formulacv.formula.language.syntax import Node
from formulacv.formula.language.terms import Terms, expand
from formulacv.formula.values import Floats, Rows
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.selection.comparison.scales import Difference
from formulacv.selection.comparison.wrappers import WrappedEstimate, Wrapper
from formulacv.solvers.arima.orders import difference_polynomial


@dataclass(frozen=True, eq=False, repr=False)
class Summed(Wrapper):
    """The predicted difference is added to the earlier levels, as y = L(y) + d(y).

    That makes it a model of y with lags of y, and the engine puts its own forecasts in those.
    """

    difference: Difference

    @property
    def needs_order(self) -> bool:
        return True

    @property
    def likelihood_kind(self) -> Hashable:
        lags = tuple(sorted(self.difference.lags))
        return OfDifferences(self.family.discrete, (lags, self.inner.likelihood_kind))

    @cached_property
    def level_coefficients(self) -> dict[int, float]:
        """What each lag of the levels is multiplied by, to undo the differences."""
        polynomial = difference_polynomial(self.difference.lags)
        return {lag: -value for lag, value in enumerate(polynomial) if lag and value}

    @cached_property
    def level_terms(self) -> Terms:
        """The levels, against those lags of them."""
        levels = self.difference.levels
        right = summed([Node("literal", 0.0), *(lag_of(levels, lag) for lag in self.level_coefficients)])
        return expand(Formula(levels, right))

    def predicting_terms(self, parts: Sequence[Terms]) -> Sequence[Terms]:
        return [self.level_terms, *map(self.on_levels, self.inner.predicting_terms(parts))]

    def on_levels(self, terms: Terms) -> Terms:
        """The inner model's terms, with the levels as their response."""
        return replace(terms, response=self.difference.levels)

    def estimate(self, problem: Problem) -> "SummedEstimate":
        fit = self.inner.estimate(problem)
        on_levels = Problem(fit.sample, (self.level_terms,))
        # Evaluated now, so that new data finds the lags among what the frame has learned.
        on_levels.design  # noqa: B018
        return SummedEstimate(self.around(fit), on_levels, fit)


@dataclass(frozen=True, eq=False, repr=False)
class SummedEstimate(WrappedEstimate):
    """The `inner` fit to the differences. Its own problem is the levels against their lags."""

    model: Summed

    def means(self, frame: Frame, rows: Rows) -> Floats:
        difference = self.model.difference
        earlier = self.design.predictor(np.array([*self.model.level_coefficients.values()]), frame, rows)
        return earlier + (self.inner.means(frame, rows) - difference.shift) / difference.slope

    def log_density(self, sample: Sample, positions: Rows, response: Response, means: Floats) -> Floats:
        return self.inner_log_density(sample, positions) + self._log_jacobian

    @property
    def log_lik(self) -> float:
        return self.inner.log_lik + self.nobs * self._log_jacobian

    @property
    def designs(self) -> list[Design]:
        inner = (replace(design, terms=self.model.on_levels(design.terms)) for design in self.inner.designs)
        return [self.design, *inner]

    @property
    def _log_jacobian(self) -> float:
        return float(np.log(abs(self.model.difference.slope)))
