"""What an average of models learned: its members' estimates, and a weight for each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from formulacv.contract.classes import MULTINOMIAL
from formulacv.contract.conventions import Conventions
from formulacv.contract.covariance import Covariance
from formulacv.contract.estimate import Estimate
from formulacv.contract.families import Response
from formulacv.contract.model import Model
from formulacv.contract.parametric import Parametric
from formulacv.contract.shortcuts import Predictor
from formulacv.errors import ArgumentError, FitError
from formulacv.formula.design.design import Design
from formulacv.formula.frame import Frame
from formulacv.formula.values import EVERY_ROW, Floats, Rows
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.selection.averaging.weights import BY_CRITERIA, WAYS, mixture

if TYPE_CHECKING:
    from formulacv.selection.candidates.stack import Stack

_USE_EFFECTS = (
    "To set one variable's effect side by side, use the comparison's effects(); to average it, avg_slopes."
)


def averaged(
    model: "Stack", problem: Problem, members: Sequence[Estimate], labels: pd.Index, shares: Floats
) -> "StackEstimate":
    """The average of some estimates. It has standard errors if they all have, and predict one number."""
    has_errors = (
        all(isinstance(fit, Parametric) and fit.predicts for fit in members) and model.family != MULTINOMIAL
    )
    return (ParametricAverage if has_errors else StackEstimate)(
        model, problem, tuple(members), labels, shares
    )


@dataclass(frozen=True, eq=False, repr=False)
class StackEstimate(Estimate):
    """Any models' predictions, averaged."""

    model: "Stack"
    members: tuple[Estimate, ...]
    labels: pd.Index
    shares: Floats

    @property
    def used(self) -> list[tuple[float, Estimate]]:
        """The members that have weight, each after its weight."""
        return [(share, fit) for share, fit in zip(self.shares, self.members) if share > 0]

    def means(self, frame: Frame, rows: Rows) -> Floats:
        return self.combining(lambda fit: fit.means_at(Sample(frame, rows), EVERY_ROW))

    def combining(self, predict: Callable[[Predictor], Floats]) -> Floats:
        return reduce(add, (share * fit.combining(predict) for share, fit in self.used))

    def log_density(self, sample: Sample, positions: Rows, response: Response, means: Floats) -> Floats:
        if len({fit.model.likelihood_kind for fit in self.members}) > 1:
            raise FitError("a stack of densities and probabilities has no log_score; use another measure.")
        logs = [
            fit.log_density(sample, positions, response, fit.means_at(sample, positions))
            for _, fit in self.used
        ]
        return mixture(np.transpose(logs), self.shares[self.shares > 0])

    def response_on(self, sample: Sample) -> Response:
        assert self.model.setting
        return self.model.setting.scoring.response(sample)

    @property
    def designs(self) -> list[Design]:
        return [design for _, fit in self.used for design in fit.designs]

    @property
    def caveats(self) -> list[str]:
        return list(dict.fromkeys(remark for _, fit in self.used for remark in fit.caveats))

    def candidate(self) -> Model:
        return self.model

    @property
    def estimator_name(self) -> str:
        return f"Average by {WAYS[self.model.by]}"

    def measures(self) -> dict[str, float]:
        return {"models": len(self.used), "nobs": self.nobs}


@dataclass(frozen=True, eq=False, repr=False)
class ParametricAverage(StackEstimate, Parametric):
    """An average whose members have standard errors. A column that a member lacks counts as 0 there.

    Its covariance is that of a mixture: the weighted mean of each member's own, plus the spread between the
    members. So the whitened coefficients are each member's own, and then one for each member's distance from
    the average. That takes the weights as the chances that each model is right, as only a criterion's are.
    """

    @property
    def conventions(self) -> Conventions:
        return Conventions(plain_errors="Unconditional" if self.has_errors else "")

    @cached_property
    def parametric(self) -> list[tuple[float, Parametric]]:
        return [(share, fit) for share, fit in self.used if isinstance(fit, Parametric)]

    @property
    def has_errors(self) -> bool:
        return self.model.by in BY_CRITERIA

    @property
    def dispersion(self) -> float:
        return 1.0 if self.has_errors else np.nan

    @property
    def rank(self) -> int:
        return sum(fit.rank + 1 for _, fit in self.parametric)

    @property
    def df(self) -> float:
        """No df allows for choosing the weights."""
        return np.nan

    @property
    def df_residual(self) -> float:
        return np.inf

    @cached_property
    def mismatch(self) -> str:
        """Why the members' coefficients cannot be averaged, or "" if they can."""
        members = [fit for fit in self.members if isinstance(fit, Parametric)]
        if len({(fit.terms.left.key, fit.family.link, fit.absorbed) for fit in members}) > 1:
            return "the models differ in their response, link or fixed effects"
        # Two columns of one name are taken to be the same if they have the same product with a fixed vector.
        probe = np.sin(np.arange(len(self.sample)) ** 2 + 1.0)
        products: dict[str, float] = {}
        for fit in members:
            if fit.names != list(fit.design.names) or fit.terms.claimed:
                return f"{fit.model.label} has parameters that are not simply those of its columns"
            matrix = fit.design.matrix(self.sample.frame, self.sample.rows)
            for name, product, size in zip(fit.names, probe @ matrix, np.abs(matrix).sum(axis=0)):
                if abs(products.setdefault(name, product) - product) > 1e-9 * size:
                    return f"{name} is a different column in different models"
        return ""

    @cached_property
    def names(self) -> list[str]:
        if self.mismatch:
            raise ArgumentError(f"the coefficients cannot be averaged, since {self.mismatch}. {_USE_EFFECTS}")
        members = (fit for fit in self.members if isinstance(fit, Parametric))
        return list(dict.fromkeys(name for fit in members for name in fit.names))

    @cached_property
    def estimates(self) -> Floats:
        return np.sum([share * self._spread(fit, fit.estimates) for share, fit in self.parametric], axis=0)

    @property
    def undefined(self) -> np.ndarray:
        return np.zeros(0 if self.mismatch else len(self.names), bool)

    @cached_property
    def bread_root(self) -> Floats:
        values = [self._spread(fit, fit.estimates) for _, fit in self.parametric]
        slopes = [self._spread(fit, fit.bread_root) for _, fit in self.parametric]
        return self._mixed(values, slopes)

    def summed_predictions(self, type: str, frame: Frame, rows: Rows, weights: Floats) -> Floats:
        found = [fit.summed_predictions(type, frame, rows, weights) for _, fit in self.parametric]
        values = [own[:1] for own in found]
        slopes = [own[None, 1:] for own in found]
        total = sum(share * value for (share, _), value in zip(self.parametric, values))
        return np.append(total, self._mixed(values, slopes))

    def prediction_errors(self, type: str, frame: Frame, rows: Rows) -> Floats:
        mean = self.means(frame, rows)
        variance = np.zeros(len(mean))
        for share, fit in self.parametric:
            errors = _errors_of_means(fit, frame, rows)
            variance += share * (errors**2 + (fit.means(frame, rows) - mean) ** 2)
        return np.sqrt(self.dispersion * variance)

    def with_covariance(self, covariance_of: Callable[[Parametric], Covariance]) -> Self:
        """Each member takes the covariance."""
        members = (
            fit.with_covariance(covariance_of) if isinstance(fit, Parametric) else fit for fit in self.members
        )
        return replace(self, members=tuple(members))

    def with_covariance_like(self, other: Parametric) -> Self:
        like = other.parametric[0][1].covariance if isinstance(other, ParametricAverage) else other.covariance
        return self.with_covariance(like.of) if like and like.of else self

    @property
    def independent_units(self) -> pd.Series | None:
        """The members' clusters, or else their own units."""
        first = self.parametric[0][1]
        if first.covariance and first.covariance.clusters:
            return self.sample.capturing("cluster", *first.covariance.clusters[:1]).vector(
                "cluster", first.covariance.clusters[0], True
            )
        return next(
            (units for _, fit in self.parametric if (units := fit.independent_units) is not None), None
        )

    def _spread(self, fit: Parametric, values: Floats) -> Floats:
        """A member's value, or row, for each of the `names`. It is 0 where the member has no estimate."""
        spread = np.zeros((len(self.names), *values.shape[1:]))
        spread[[self._places[name] for name in fit.names]] = np.where(np.isnan(values), 0, values)
        return spread

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.names)}

    def _mixed(self, values: Sequence[Floats], slopes: Sequence[Floats]) -> Floats:
        """The derivatives of some averaged values, given each member's values and their derivatives."""
        mean = sum(share * value for (share, _), value in zip(self.parametric, values))
        return np.hstack(
            [
                np.sqrt(share) * np.column_stack([slope @ root, value - mean])
                for (share, _), value, slope, root in zip(self.parametric, values, slopes, self._roots)
            ]
        )

    @cached_property
    def _roots(self) -> list[Floats]:
        """A root of the covariance of each member's whitened coefficients."""
        decompositions = (np.linalg.eigh(fit.whitened_covariance) for _, fit in self.parametric)
        return [vectors * np.sqrt(sizes.clip(0)) for sizes, vectors in decompositions]


def _errors_of_means(fit: Parametric, frame: Frame, rows: Rows) -> Floats:
    """The standard errors of a member's predicted means. One with a link gives them on the link's scale."""
    if "link" not in fit.prediction_types or fit.family.is_linear:
        return fit.prediction_errors("response", frame, rows)
    slopes = fit.family.slope(fit.predicted("link", frame, rows))
    return np.abs(slopes) * fit.prediction_errors("link", frame, rows)
