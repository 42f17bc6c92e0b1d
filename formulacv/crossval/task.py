"""What all the candidates of one comparison share, and what each must provide."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from formulacv.crossval.losses import auc, row_loss
from formulacv.crossval.scales import Scale
from formulacv.formula.design import Design
from formulacv.formula.parser import Formula
from formulacv.formula.syntax import Node
from formulacv.formula.terms import Terms
from formulacv.formula.values import EVERY_ROW, Floats, Rows
from formulacv.models.criteria import gaussian_log_lik, information_criteria, sum_of_logs
from formulacv.models.families import Family, Response
from formulacv.models.fit import Fit
from formulacv.models.glm import fit_glm
from formulacv.models.lm import fit_lm
from formulacv.resampling.stream import RRandom
from formulacv.sample.sample import Sample


@dataclass(frozen=True, eq=False)
class Trained:
    """A candidate after training. `predict` takes rows of the frame, and gives its own response's mean."""

    result: Any
    design: Design
    predict: Callable[[Rows], Floats]
    df: Callable[[], float]
    # The plain model that a search chose, whose own CV error flatters the search.
    winner: Terms | None = None
    separated: bool = False
    # Which rows' predictions depend on the choice among collinear columns.
    inestimable: Callable[[Rows], Any] = lambda rows: False

    @classmethod
    def of(cls, fit: Fit, *, searched: bool = False) -> "Trained":
        def predict(rows: Rows) -> Floats:
            return fit.mean(fit.linear.predictor(fit.sample.frame, rows))

        separated = hasattr(fit, "scoring") and fit.scoring.outcome == "separated"
        winner, inestimable = (
            fit.terms if searched else None,
            partial(fit.linear.inestimable, fit.sample.frame),
        )
        return cls(fit, fit.linear.design, predict, lambda: fit.rank, winner, separated, inestimable)


@dataclass(frozen=True, eq=False)
class Task:
    """One sample, one family and one loss, measured on the scale of `target`."""

    sample: Sample
    family: Family
    measure: str
    target: Node
    # How to reach the target from each response that is something else.
    scales: dict[str, Scale]
    # The stream as the caller passed it, from which inner folds are drawn afresh.
    stream: RRandom
    # Whether a glm with separation gives its limiting predictions, as it always does in a fold.
    limits: bool = False
    # The rows of the whole comparison, of which the sample may be a part.
    all_rows: Rows = field(default_factory=lambda: EVERY_ROW)

    def by_rss(self, entries: Sequence["Entry"]) -> dict[int, Terms]:
        """The entries that a sum of squares is enough to score, by position."""
        squared = self.family.is_linear and self.measure in ("mse", "deviance")
        plain = ((at, one.terms[0]) for at, one in enumerate(entries) if isinstance(one.candidate, Plain))
        return {at: terms for at, terms in plain if squared and terms.left.key not in self.scales}

    def part(self, positions: Any) -> "Task":
        """The same task on some of the rows, with every term learned again from them."""
        return replace(self, sample=self.sample.part(positions))

    def fit(self, terms: Terms) -> Fit:
        """The plain `lm` or `glm` on this task's rows."""
        return (
            fit_lm(terms, self.sample)
            if self.family.is_linear
            else fit_glm(terms, self.sample, self.family, limits=self.limits)
        )

    @cached_property
    def response(self) -> Response:
        return self.family.response(self.target, self.sample)

    @property
    def y(self) -> Floats:
        return self.response.y

    @property
    def weights(self) -> Floats:
        return self.response.weights

    @cached_property
    def _rounding(self) -> float:
        """A sum of squares below this is rounding error, which must not decide between exact fits."""
        return 1e-29 * float(self.weights @ self.y**2)

    @cached_property
    def nobs(self) -> int:
        return int(np.count_nonzero(self.weights))

    def predictions(self, trained: Trained, training: Rows) -> Floats:
        """Predictions of the target for all of our rows, by a model trained at the positions `training`."""
        predicted, terms = trained.predict(self.sample.rows), trained.design.terms
        if scale := self.scales.get(terms.left.key):
            residuals = (self.sample.numeric_response(terms.left) - predicted)[training]
            return scale.back(predicted, residuals, self.sample.weights_at(training))
        return predicted

    def losses(self, predicted: Floats, positions: Rows, measure: str | None = None) -> Floats:
        measure, y = measure or self.measure, self.y[positions]
        distribution = self.family.distribution
        with np.errstate(all="ignore"):
            if measure != "deviance" or distribution in ("gaussian", "binomial"):
                return row_loss(measure, distribution, y, predicted)
            # A mean outside the family's range makes the data impossible.
            possible = (predicted > 0) | ((predicted == 0) & (y == 0))
            return np.where(possible, self.family.unit_deviance(y, np.maximum(predicted, 1e-300)), np.inf)

    def mean_loss(self, predicted: Floats, positions: Rows, measure: str | None = None) -> float:
        """The loss of predictions for `positions`; NaN if those have no weight."""
        weights = self.weights[positions]
        if (measure or self.measure) == "auc":
            return auc(self.y[positions], predicted, weights)
        with np.errstate(all="ignore"):
            return float(
                np.where(weights > 0, self.losses(predicted, positions, measure), 0) @ weights / weights.sum()
            )

    def criteria(
        self, terms: Terms, df: float, *, rss: float = np.nan, fitted: Floats | None = None
    ) -> dict[str, float]:
        """AIC, AICc and BIC, from a linear model's RSS or any model's fitted means, for its own response."""
        if not self.family.is_linear:
            assert fitted is not None
            with np.errstate(all="ignore"):
                log_lik = self.family.log_lik(
                    self.response, fitted, self.family.deviance(self.y, fitted, self.weights)
                )
            return information_criteria(log_lik, df + self.family.has_dispersion, self.nobs)
        if fitted is not None:
            rss = float(self.weights @ (self.sample.numeric_response(terms.left) - fitted) ** 2)
        exact = df >= self.nobs or (terms.left.key not in self.scales and rss <= self._rounding)
        log_lik = gaussian_log_lik(0.0 if exact else rss, self.nobs, sum_of_logs(self.sample.weights))
        if scale := self.scales.get(terms.left.key):
            log_lik += scale.log_jacobian(self.y[self.weights > 0])
        return information_criteria(log_lik, df + 1, self.nobs)


@dataclass(frozen=True, eq=False, repr=False)
class Candidate(ABC):
    """A way to get a model from training rows, with all of its tuning inside."""

    formulas: tuple[Formula, ...]

    @property
    @abstractmethod
    def label(self) -> str: ...

    @abstractmethod
    def train(self, terms: Sequence[Terms], task: Task) -> Trained:
        """Train on all of the task's rows. `terms` are `formulas`, expanded."""

    def given(self, values: dict[str, Any]) -> Self:
        """This candidate at one point of a grid."""
        return replace(self, formulas=tuple(formula.given(values) for formula in self.formulas))

    def __repr__(self) -> str:
        return self.label


@dataclass(frozen=True, eq=False, repr=False)
class Plain(Candidate):
    """A formula, fitted by `lm` or `glm`."""

    @property
    def label(self) -> str:
        return self.formulas[0].right.source.strip() or self.formulas[0].text

    def train(self, terms: Sequence[Terms], task: Task) -> Trained:
        return Trained.of(task.fit(terms[0]))


@dataclass(frozen=True, eq=False)
class Entry:
    """A row of a comparison."""

    label: Any
    candidate: Candidate
    terms: tuple[Terms, ...]
    point: dict[str, Any]

    @classmethod
    def plain(cls, terms: Terms) -> "Entry":
        return cls(terms.text, Plain(()), (terms,), {})
