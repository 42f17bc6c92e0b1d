"""What `zeroinfl` and `hurdle` share: a count part and a zero part, with a bar between their terms."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, DataError, check_choice, warn
from formulacv.formula.language.bars import joined_text, split_formula
from formulacv.formula.language.parser import Formula
from formulacv.formula.language.terms import OFFSET_ARGUMENT, Terms, updated
from formulacv.formula.values import EVERY_ROW, Floats, Rows
from formulacv.memory import check_fits
from formulacv.models.core.families import Response
from formulacv.models.core.fit import written_out
from formulacv.models.outcomes.base import Outcome, Part
from formulacv.models.outcomes.counts import POISSON_LIMIT, Counts, as_counts, first_guess, with_theta
from formulacv.models.outcomes.likelihood import LikelihoodFit, objective_of
from formulacv.parallel import serial_blas
from formulacv.report.outcomes import zeros_print, zeros_summary
from formulacv.report.tables import Printout
from formulacv.sample.partitioned.rowless import by_partition
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.solvers.distributions import two_sided_p
from formulacv.solvers.likelihood.counts import theta_of
from formulacv.solvers.likelihood.newton import Density, Maximum, Objective, maximise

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
    def of(cls, text: str, **options: Any) -> Self:
        first, *others = _two_parts(split_formula(text))
        return cls(first, others=tuple(Formula(first.left, one.right) for one in others), **options)

    @property
    def text(self) -> str:
        return joined_text([self.formula, *(Formula(None, one.right) for one in self.others)])

    @abstractmethod
    def density(self, predictors: list[Floats], y: Any, theta: float | None) -> Density:
        """The predictors are the count part's, the zero part's and, unless `theta` is given, its log."""

    @abstractmethod
    def zero_guess(self, y: Floats, weights: Floats) -> Floats:
        """Values whose regression is a start for the zero part."""

    @property
    @abstractmethod
    def result(self) -> "type[ZerosFit]": ...

    @serial_blas()
    def fit(self, problem: Problem) -> "ZerosFit":
        sample, y = problem.sample, self._counts(problem)
        count, terms = Part.of(problem, np.log(y + 0.5)), _zero_terms(problem.parts[-1])
        same = not self.others and len(terms.offsets) == len(problem.terms.offsets)
        parts = [count, count if same else Part.of(Problem(sample, (terms,)), y)]
        theta = THETAS[self.dist]
        full = objective_of(partial(self.density, theta=theta), parts, sample, y, theta is None)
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
        if THETAS[self.dist]:
            return full, maximise(full, start)
        return with_theta(full, np.append(start, log_theta))

    def _counts(self, problem: Problem) -> Any:
        node, sample = problem.terms.left, problem.sample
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
    return replace(terms, offsets=tuple(one for one in terms.offsets if one.value != OFFSET_ARGUMENT))


class ZerosFit(LikelihoodFit):
    """What `zeroinfl` and `hurdle` return."""

    types = ("response", "count", "zero")
    type_names = (*types, "prob")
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

    def coef(self, model: str = "full") -> pd.Series:
        """The coefficients of both parts, or of the "count" or "zero" `model`. R: ``coef(fit, model)``."""
        if check_choice("model", model, ["full", "count", "zero"]) == "full":
            return super().coef()
        return self._of_part(super().coef(), model)

    @by_partition
    def predict(self, newdata: Any = None, *, type: str = "response", at: Any = None) -> Any:
        """Predictions of a `type`, NaN for an incomplete row. R: ``predict(fit, newdata, type, at)``.

        "response" is the mean, and "count" is the mean of the count part. "prob" has a column of
        probabilities for each count in `at`, by default from 0 to the largest that was fitted. "zero" is the
        probability of an excess zero; in a hurdle model, it is the ratio of "response" to "count".
        """
        if check_choice("type", type, self.type_names) != "prob":
            if at is not None:
                raise ArgumentError("at= names the counts of type='prob'; leave it out.")
            return self.predictions(type, newdata)
        counts = _counts_at(range(self.objective.y.max() + 1) if at is None else at)

        @np.errstate(all="ignore")
        def chances(frame: Any, rows: Rows) -> Floats:
            predictors, density = self.predictors(frame, rows), self.objective.density
            found = np.empty((len(counts), n := len(predictors[0])))
            for row, count in zip(found, counts):
                row[:] = np.exp(density(predictors, np.full(n, count)).value)
            return found.T

        check_fits(
            len(counts) * len(self.sample), f"a table of {len(counts):,} counts", "Name fewer with at=."
        )
        return pd.DataFrame(*self.over(chances, newdata), counts)

    def residuals(self, type: str = "pearson") -> pd.Series:
        """Of `type` "pearson" or "response". R: ``resid(fit, type)``."""
        errors = self.problem.y - self.means_at(self.sample, EVERY_ROW)
        if check_choice("type", type, ["pearson", "response"]) == "pearson":
            with np.errstate(all="ignore"):
                mean, count = (
                    self.of_type(one, self.sample.frame, self.sample.rows) for one in self.types[:2]
                )
                variance = mean * (1 + count + count / self._theta - mean)
                errors = np.where(variance > 0, errors * np.sqrt(self.problem.weights) / np.sqrt(variance), 0)
        return self._by_row(errors, "residual")

    @property
    def theta(self) -> float:
        """The count part's variance is ``mean + mean^2 / theta``. It is infinite for the Poisson."""
        return float(np.exp(self.values[-1])) if self._estimates_theta else self._theta

    def summary(self) -> Printout:
        """R's printout of ``summary(fit)``."""
        count, zero = (self._of_part(self.tidy(), part) for part in ("count", "zero"))
        if self._estimates_theta:
            value, error = self.values[-1], self.error_of(self.whole_root[-1:])[0]
            count.loc["Log(theta)"] = [value, error, value / error, two_sided_p(value / error, np.inf)]
        whole: Any = {"log_lik": self.log_lik, "df": self.parameters, "steps": self.maximum.steps}
        residuals = self.residuals().iloc[self.counted]
        return Printout(zeros_summary([count, zero], residuals, self._notes(), **whole, **self._printed()))

    def __repr__(self) -> str:
        return zeros_print([self.coef("count"), self.coef("zero")], **self._printed())

    # What follows is for the package's own use.

    @property
    def formula(self) -> str:
        """The formula as R prints it, with any dot written out. R: ``formula(fit)``."""
        return (self.candidate() if any(one.dotted for one in self.problem.parts) else self.model).text

    @cached_property
    def names(self) -> list[str]:
        return [
            f"{side}_{name}"
            for side, part in zip(["count", "zero"], self.parts)
            for name in part.design.names
        ]

    @property
    def parameters(self) -> float:
        return self.df + (self.model.dist == "negbin")

    @property
    def _theta(self) -> float:
        """Where theta runs off to 0, this is the small number at which the predictions are made."""
        if self._estimates_theta:
            return theta_of(self.maximum.parameters[-1])
        return THETAS[self.model.dist] or np.inf

    def predicted(self, type: str, predictors: list[Floats]) -> Floats:
        if type == "zero":
            return self.zero_part(predictors)
        mean = np.exp(np.clip(predictors[0], self.lowest, 300))
        return mean if type == "count" else mean * self.factor(predictors)

    def log_density(self, sample: Sample, positions: Rows, response: Response, means: Floats) -> Floats:
        return self.density_at(sample, positions, as_counts(response.y))

    def candidate(self) -> Any:
        first, *others = self.problem.parts
        others = [written_out(_zero_terms(one)) for one in others]  # type: ignore[misc]
        return replace(self.model, formula=written_out(first), others=tuple(others), limits=True)

    def changed(self, changes: Sequence[Formula]) -> Any:
        first, *others = _two_parts(changes)
        formula, zero = updated(self.terms, first).formula(), _zero_terms(self.problem.parts[-1])
        sides = [updated(zero, one).formula() for one in others] or [zero.formula()] * len(self.model.others)
        return replace(
            self.model, formula=formula, others=tuple(Formula(formula.left, one.right) for one in sides)
        )

    @property
    def _estimates_theta(self) -> bool:
        """False for a negative binomial too, if its limit is the Poisson."""
        return self.rank > self.df

    def _of_part(self, table: Any, part: str) -> Any:
        own = table[table.index.str.startswith(part)]
        return own.set_axis(own.index.str.removeprefix(f"{part}_"))

    def _extra_measures(self) -> dict[str, float]:
        return {"theta": self.theta} if self.model.dist == "negbin" else {}

    def _printed(self) -> dict[str, Any]:
        titles = [
            f"Count model coefficients ({self.titles[0]}{self.model.dist} with log link):",
            f"{self.titles[1]} model coefficients ({self.zero_title} link):",
        ]
        return {"call": self._call(), "titles": titles, "theta": self._extra_measures().get("theta")}

    @property
    def zero_title(self) -> str:
        return f"binomial with {self.model.link}"


def _counts_at(at: Any) -> Any:
    check_fits(4 * len(at) if isinstance(at, range) else 0, "this table of counts", "Name fewer with at=.")
    counts = np.atleast_1d(at)
    if counts.ndim > 1 or counts.dtype.kind not in "iuf" or not ((counts >= 0) & (counts % 1 == 0)).all():
        raise ArgumentError(f"at must be whole numbers, 0 or more, such as range(5); got {at!r:.60}.")
    return counts.astype(np.intp)
