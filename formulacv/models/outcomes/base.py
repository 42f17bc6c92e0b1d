"""What these models share: their rule for separation, and their orthonormal columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from formulacv.contract.estimate import Estimate
from formulacv.contract.model import Model, written_out
from formulacv.contract.parametric import Parametric
from formulacv.formula.design.design import Design
from formulacv.formula.language.terms import Terms
from formulacv.formula.values import Floats
from formulacv.models.regression.linear import Linear, least_squares
from formulacv.models.regression.separation import takes_limit
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.verbs.coefficients import call_text


@dataclass(frozen=True, eq=False, repr=False)
class Outcome(Model):
    """A model of counts, censoring, classes or quantiles."""

    # Whether an infinite estimate is taken as it is, with no error or warning. In a fold it always is.
    limits: bool = field(default=True, kw_only=True)

    repeatable = True

    def with_options(self, **options: Any) -> Self:
        limits = takes_limit(options.pop("separation")) if "separation" in options else self.limits
        return replace(super().with_options(**options), limits=limits)

    def as_candidate(self, parts: Sequence[Terms]) -> Self:
        return replace(self, formula=written_out(parts[0]), limits=True)

    def takes_limits(self, sample: Sample) -> bool:
        """A training set or a resample must give some fit, and has no user to warn."""
        return self.limits or sample.in_fold or sample.coded_on is not None


@dataclass(frozen=True, eq=False)
class Part:
    """One design as the solvers take it: uncorrelated columns, each with a weighted mean square of 1.

    Their combination is the linear predictor in this `unit`. With `skip`, the intercept is left out.
    """

    linear: Linear
    size: float
    unit: float = 1.0
    skip: int = 0

    @classmethod
    def of(cls, problem: Problem, y: Floats, skip: int = 0) -> "Part":
        """`start` is then the regression of `y`, less any offset."""
        return cls(least_squares(problem.having(y=y)), np.sqrt(problem.weights.sum()), skip=skip)

    @property
    def design(self) -> Design:
        return self.linear.design

    @property
    def width(self) -> int:
        return self.linear.solution.rank - self.skip

    @property
    def start(self) -> Floats:
        return self.linear.solution.whitened[self.skip :] / (self.size * self.unit)

    @cached_property
    def to_coefficients(self) -> Floats:
        return self.linear.as_written(self.linear.whitener[:, self.skip :] * (self.size * self.unit))

    def columns(self, sample: Sample) -> Floats:
        """With a row for each column."""
        columns = self.linear.orthonormal(sample).T[self.skip :]
        columns *= self.size
        return columns

    def offset(self, sample: Sample) -> Floats | None:
        offset = self.design.offset(sample.frame, sample.rows)
        return None if offset is None else offset / self.unit

    def without_ambiguous(self) -> "Part":
        return replace(self, linear=replace(self.linear, strict=True))


def with_weight(sample: Sample) -> Sample:
    """The rows whose weight is above zero, which are all that a solver sees."""
    if sample.weights is None or sample.weights.all():
        return sample
    return sample.at(np.flatnonzero(sample.weights))


def on_every_row(estimate: Parametric, values: Floats) -> Floats:
    """Values for the rows that have weight, with zeros for the others."""
    every = np.zeros((len(estimate.sample), *values.shape[1:]))
    every[estimate.weighted_rows] = values
    return every


def written_call(estimate: Estimate) -> str:
    """The call that a printout shows."""
    model = estimate.model
    return call_text(model.function, model.text, estimate.sample, *model.written_options)
