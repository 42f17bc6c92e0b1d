"""What these models share: a call with options, orthonormal columns, and refits to resamples."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from formulacv.errors import check_choice
from formulacv.formula.design.design import Design
from formulacv.formula.language.parser import parse_formula
from formulacv.formula.language.syntax import literal_text
from formulacv.formula.language.terms import Terms
from formulacv.formula.values import Floats
from formulacv.models.core.model import Model
from formulacv.models.core.parametric import Parametric
from formulacv.models.regression.fit import call_text, loses_levels
from formulacv.models.regression.linear import Linear, least_squares
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample


@dataclass(frozen=True, eq=False, repr=False)
class Outcome(Model):
    """A subclass's positional fields are its function's options."""

    # Whether an infinite estimate is taken as it is, with no error or warning. In a fold it always is.
    limits: bool = field(default=True, kw_only=True)

    function: ClassVar[str]
    repeatable = True

    @classmethod
    def of(cls, text: str, **options: Any) -> Self:
        return cls(parse_formula(text), **options)

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        return {one.name: one.default for one in fields(cls)[1:] if not one.kw_only}

    def fit_to(self, data: Any, contrasts: Any = None, separation: str = "error", **options: Any) -> Any:
        model = replace(self, limits=check_choice("separation", separation, ["error", "limit"]) == "limit")
        return Model.fit_to(model, data, contrasts, **options)

    def takes_limits(self, sample: Sample) -> bool:
        """A training set or a resample must give some fit, and has no user to warn."""
        return self.limits or sample.in_fold or sample.coded_on is not None

    @property
    def text(self) -> str:
        return self.formula.text

    @property
    def options(self) -> list[str]:
        """Those that differ from their defaults, as R writes them."""
        given = {
            name: value for name, usual in self.defaults().items() if (value := getattr(self, name)) != usual
        }
        return [f"{name.replace('_', '.')} = {literal_text(value)}" for name, value in given.items()]

    @property
    def label(self) -> str:
        return f"{self.function}({', '.join([self.text, *self.options])})"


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
        return self.linear.solution.effects[self.skip :] / (self.size * self.unit)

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

    def strictly(self) -> "Part":
        return replace(self, linear=replace(self.linear, strict=True))


def counted(sample: Sample) -> Sample:
    """The rows whose weight is above zero, which are all that a solver sees."""
    if sample.weights is None or sample.weights.all():
        return sample
    return sample.at(np.flatnonzero(sample.weights))


@dataclass(frozen=True, eq=False, repr=False)
class OutcomeFit(Parametric):
    """`parts` has the design of each linear predictor."""

    parts: Sequence[Part]

    @property
    def designs(self) -> list[Design]:
        return list({id(part.design): part.design for part in self.parts}.values())

    @property
    def parameters(self) -> float:
        return self.rank

    def candidate(self) -> Any:
        return replace(super().candidate(), limits=True)

    def refit(self, terms: Terms, sample: Sample) -> Any:
        fit = super().refit(terms, sample)
        return fit.strictly() if loses_levels(fit.designs, sample) else fit

    def strictly(self) -> Self:
        return replace(self, parts=[part.strictly() for part in self.parts])

    def on_every_row(self, values: Floats) -> Floats:
        """Values for the rows that have weight, with zeros for the others."""
        every = np.zeros((len(self.sample), *values.shape[1:]))
        every[self.counted] = values
        return every

    def _call(self) -> str:
        return call_text(self.model.function, self.model.text, self.sample, *self.model.options)
