"""What `zeroinfl` and `hurdle` share: a count part and a zero part, with a bar between their terms."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from formulacv.contract.families import Response
from formulacv.contract.model import written_out
from formulacv.errors import DataError, check_choice, warn
from formulacv.formula.frame import Frame
from formulacv.formula.language.bars import joined_text, split_formula
from formulacv.formula.language.parser import Formula
from formulacv.formula.language.terms import OFFSET_ARGUMENT, Terms, updated
from formulacv.formula.values import Floats, Rows
from formulacv.models.outcomes.base import Outcome, Part
from formulacv.models.outcomes.counts import POISSON_LIMIT, Counts, as_counts, first_guess, with_theta
from formulacv.models.outcomes.likelihood import LikelihoodEstimate, objective_of
from formulacv.parallel import serial_blas
from formulacv.resampling.resamples import Integers
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.solvers.likelihood.counts import theta_of
from formulacv.solvers.likelihood.newton import Density, Maximum, Objective, maximise
from formulacv.verbs.rows import ByRow

# Each distribution's theta, where it is known.
THETAS = {"poisson": np.inf, "negbin": None, "geometric": 1.0}


@dataclass(frozen=True, eq=False, repr=False)
class Zeros(Outcome):
    """`others` has the zero part's formula, if it differs from the count part's."""

    dist: str = "poisson"
    link: str = "logit"

    def __post_init__(self) -> None:
        check_choice("link", self.link, ["logit", "probit", "cloglog", "cauchit"])
        name = f"{check_choice('dist', self.dist, THETAS)} {self.function}"
        object.__setattr__(self, "family", Counts(name, "log", "poisson"))

    @classmethod
    def of(cls, formula: str, **options: Any) -> Self:
        first, *others = _two_parts(split_formula(formula))
        return cls(first, others=tuple(Formula(first.left, part.right) for part in others), **options)

    @property
    def text(self) -> str:
        return joined_text([self.formula, *(Formula(None, part.right) for part in self.others)])

    def written(self, parts: Sequence[Terms]) -> str:
        return (self.as_candidate(parts) if any(terms.dotted for terms in parts) else self).text

    def as_candidate(self, parts: Sequence[Terms]) -> Self:
        others = tuple(written_out(_zero_terms(terms)) for terms in parts[1:])
        return replace(super().as_candidate(parts), others=others)

    def updated(self, parts: Sequence[Terms], changes: Sequence[Formula]) -> Self:
        count_change, *zero_change = _two_parts(changes)
        formula = updated(parts[0], count_change).formula()
        zero = _zero_terms(parts[-1])
        if zero_change:
            zero = updated(zero, zero_change[0])
        has_bar = bool(zero_change or self.others)
        return replace(self, formula=formula, others=(Formula(formula.left, zero.formula().right),) * has_bar)

    @property
    def zero_extras(self) -> int:
        """How many parameters the zero part has besides its coefficients. They come before log theta."""
        return 0

    @abstractmethod
    def density(self, predictors: list[Floats], y: Any, theta: float | None) -> Density:
        """The predictors are the count part's, the zero part's and, unless `theta` is given, its log."""

    @abstractmethod
    def zero_guess(self, y: Floats, weights: Floats) -> Floats:
        """Values whose regression is a start for the zero part."""

    @property
    @abstractmethod
    def result(self) -> "type[ZerosEstimate]": ...

    @serial_blas()
    def estimate(self, problem: Problem) -> "ZerosEstimate":
        sample = problem.sample
        y = self._counts(problem)
        count = Part.of(problem, np.log(y + 0.5))
        terms = _zero_terms(problem.parts[-1])
        same = not self.others and len(terms.offsets) == len(problem.terms.offsets)
        parts = [count, count if same else Part.of(Problem(sample, (terms,)), y)]
        theta = THETAS[self.dist]
        full = objective_of(
            partial(self.density, theta=theta), parts, sample, y, self.zero_extras + (theta is None)
        )
        objective, found = self.search(full, count.start)
        fit = self.result(self, problem, parts, objective, found).accepted()
        if objective is not full and not self.takes_limits(sample):
            warn(POISSON_LIMIT)
        return fit

    def search(self, full: Objective, slopes: Floats) -> tuple[Objective, Maximum]:
        """`slopes` are those of the regression of the counts' logs."""
        return self.climb(full, *first_guess(full, slopes, full.y > 0), self.zero_guess(full.y, full.weights))

    def climb(
        self, full: Objective, slopes: Floats, log_theta: float, zero: Any
    ) -> tuple[Objective, Maximum]:
        """From a start for the count part, and values for the zero part's predictor."""
        columns, _, offset = full.indexes[1]
        start = np.append(slopes, columns @ ((zero - (0 if offset is None else offset)) * full.weights))
        start = np.append(start, np.zeros(self.zero_extras))
        if THETAS[self.dist]:
            return full, maximise(full, start)
        return with_theta(full, np.append(start, log_theta))

    def _counts(self, problem: Problem) -> Any:
        node = problem.terms.left
        sample = problem.sample
        y = as_counts(self.family.response(node, sample).y)
        if y.dtype.kind != "i":
            raise node.error(f"{self.function} needs whole counts, and {node.text} has others.", DataError)
        zeros = (y == 0)[problem.weights > 0]
        if zeros.all() or not (zeros.any() or sample.in_fold or sample.coded_on is not None):
            problem_is = (
                "only zeros, so there is nothing to fit" if zeros.all() else "no zeros; use glm or glm_nb"
            )
            raise node.error(f"{node.text} has {problem_is}.", DataError)
        return y


def _two_parts(parts: Sequence[Formula]) -> Sequence[Formula]:
    if len(parts) > 2 or any(part.left for part in parts[1:]):
        raise parts[-1].right.error("there is one bar at most, as in y ~ count terms | zero terms.")
    return parts


def _zero_terms(terms: Terms) -> Terms:
    """As in R, the argument `offset` is the count part's alone."""
    return replace(
        terms, offsets=tuple(offset for offset in terms.offsets if offset.value != OFFSET_ARGUMENT)
    )


@dataclass(frozen=True, eq=False, repr=False)
class ZerosEstimate(LikelihoodEstimate):
    model: Zeros

    prediction_types = ("response", "count", "zero")
    residual_types = ("pearson", "response")
    equation_names = ("count", "zero")
    # What the printouts call the count distribution and the zero part.
    titles: ClassVar[tuple[str, str]]
    # The count part's predictor is taken to be at least this.
    lowest: ClassVar[float] = -np.inf

    @abstractmethod
    def factor(self, predictors: list[Floats]) -> Floats:
        """What the count distribution's probabilities above zero are multiplied by."""

    @abstractmethod
    def zero_part(self, predictors: list[Floats]) -> Floats:
        """The prediction of type "zero"."""

    def of_equation(self, table: ByRow, name: str) -> ByRow:
        """A table's rows for the "count" or the "zero" part, under their columns' own names."""
        if check_choice("model", name, ["full", *self.equation_names]) == "full":
            return table
        own = table[table.index.str.startswith(name)]
        return own.set_axis(own.index.str.removeprefix(f"{name}_"))

    def residuals(self, type: str) -> Floats:
        mean = self.fitted()
        errors = self.problem.y - mean
        if type == "response":
            return errors
        count = self.predicted("count", self.sample.frame, self.sample.rows)
        with np.errstate(all="ignore"):
            variance = mean * (1 + count + count / self._theta - mean)
            return np.where(variance > 0, errors * np.sqrt(self.problem.weights) / np.sqrt(variance), 0)

    def prediction_range(self, type: str) -> tuple[float, float]:
        return 0, np.inf

    @np.errstate(all="ignore")
    def probabilities(self, counts: Integers, frame: Frame, rows: Rows) -> Floats:
        """A column of probabilities for each of some counts."""
        predictors = self.predictors(frame, rows)
        n = len(predictors[0])
        found = np.empty((len(counts), n))
        for row, count in zip(found, counts):
            row[:] = np.exp(self.objective.density(predictors, np.full(n, count)).value)
        return found.T

    @property
    def theta(self) -> float:
        """The count part's variance is ``mean + mean^2 / theta``. It is infinite for the Poisson."""
        return float(np.exp(self.values[-1])) if self.estimates_theta else self._theta

    @property
    def zero_theta(self) -> float:
        """The theta of a negative binomial zero part; NaN for any other."""
        return float(np.exp(self.values[self.n_coefficients])) if self.model.zero_extras else np.nan

    @cached_property
    def names(self) -> list[str]:
        return [
            f"{side}_{name}"
            for side, part in zip(["count", "zero"], self.parts)
            for name in part.design.names
        ]

    @property
    def parameters(self) -> float:
        return self.df + self.model.zero_extras + (self.model.dist == "negbin")

    @property
    def _theta(self) -> float:
        """Where theta runs off to 0, this is the small number at which the predictions are made."""
        if self.estimates_theta:
            return theta_of(self.maximum.parameters[-1])
        return THETAS[self.model.dist] or np.inf

    def from_predictors(self, type: str, predictors: list[Floats]) -> Floats:
        if type == "zero":
            return self.zero_part(predictors)
        mean = np.exp(np.clip(predictors[0], self.lowest, 300))
        return mean if type == "count" else mean * self.factor(predictors)

    def log_density(self, sample: Sample, positions: Rows, response: Response, means: Floats) -> Floats:
        return self.density_at(sample, positions, as_counts(response.y))

    @property
    def estimates_theta(self) -> bool:
        """False for a negative binomial too, if its limit is the Poisson."""
        return self.rank > self.df + self.model.zero_extras

    def extra_measures(self) -> dict[str, float]:
        thetas = {"theta": self.theta} if self.model.dist == "negbin" else {}
        return thetas | ({"zero_theta": self.zero_theta} if self.model.zero_extras else {})

    @property
    def zero_title(self) -> str:
        return f"binomial with {self.model.link}"
