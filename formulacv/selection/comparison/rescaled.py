"""A model of log(y) or sqrt(y), made to predict y itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self, cast

from formulacv.contract.estimate import Estimate
from formulacv.contract.families import Response
from formulacv.contract.model import Model
from formulacv.contract.shortcuts import Predictor
from formulacv.formula.design.design import Design
from formulacv.formula.frame import Frame
from formulacv.formula.language.parser import Formula
from formulacv.formula.language.terms import Terms
from formulacv.formula.values import EVERY_ROW, Floats, Rows
from formulacv.resampling.schemes import Scheme
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.selection.comparison.scales import Scale
from formulacv.selection.engine.loop import Entry, cross_validate
from formulacv.selection.engine.losses import LOSSES

if TYPE_CHECKING:
    from formulacv.selection.comparison.setting import Setting

# The number of inner folds on which a flexible model's predictions are scaled.
_FOLDS = 10


@dataclass(frozen=True, eq=False, repr=False)
class Rescaled(Model):
    """Predictions are smeared over the training residuals, as Duan proposed.

    A flexible model's residuals are too small for that. It has a `setting`, and its predictions are scaled
    so that their mean, out of its inner folds, is the response's.
    """

    inner: Model
    scale: Scale
    setting: "Setting | None" = None
    smeared: bool = True

    @property
    def label(self) -> str:
        return self.inner.label

    @property
    def needs_order(self) -> bool:
        return self.inner.needs_order

    @property
    def schemes(self) -> list[Scheme | int]:
        return self.inner.schemes + ([_FOLDS] if self.setting else [])

    def estimate(self, problem: Problem) -> "RescaledEstimate":
        fit = self.inner.estimate(problem)
        if self.setting:
            return RescaledEstimate(self, problem, fit, (self._factor(problem, self.setting),))
        if not self.smeared:
            return RescaledEstimate(self, problem, fit, ())
        residuals = problem.y - fit.means_at(problem.sample, EVERY_ROW)
        return RescaledEstimate(self, problem, fit, self.scale.smearing(residuals, problem.sample.weights))

    def updated(self, parts: Sequence[Terms], changes: Sequence[Formula]) -> Self:
        inner = self.inner.updated(parts, changes)
        formula, *others = inner.formulas
        return replace(self, formula=formula, others=tuple(others), inner=inner)

    def _factor(self, problem: Problem, outer: "Setting") -> float:
        """The ratio of the response's mean to that of the unsmeared predictions, out of the inner folds."""
        setting = outer.tuning(_FOLDS)
        plain = replace(self, setting=None, smeared=False)
        folds = setting.inner_folds(problem.sample)
        scoring = replace(setting.scoring, losses=(LOSSES["mse"],))
        errors = cross_validate(
            [Entry("", plain, problem)], folds, replace(scoring, training=False), wholes=False
        )
        response = scoring.response(problem.sample).at(folds.tested)
        actual = response.weights @ self.scale.inside(response.y)
        predicted = response.weights @ self.scale.inside(errors.predictions()[:, 0])
        return float(actual / predicted)

    def winner(self, estimate: Estimate) -> tuple[Model, Problem] | None:
        found = self.inner.winner(cast(RescaledEstimate, estimate).inner)
        return found and (replace(self, inner=found[0]), found[1])


@dataclass(frozen=True, eq=False, repr=False)
class RescaledEstimate(Estimate):
    """The `inner` fit on its own scale, and what `Scale.back` needs to put its predictions on y's."""

    model: Rescaled
    inner: Estimate
    smearing: tuple[float, ...]

    def means(self, frame: Frame, rows: Rows) -> Floats:
        return self.combining(lambda fit: fit.means_at(Sample(frame, rows), EVERY_ROW))

    def combining(self, predict: Callable[[Predictor], Floats]) -> Floats:
        return self.model.scale.back(self.inner.combining(predict), *self.smearing)

    def log_density(self, sample: Sample, positions: Rows, response: Response, means: Floats) -> Floats:
        own = self.inner.response_on(sample).at(positions)
        density = self.inner.log_density(sample, positions, own, self.inner.means_at(sample, positions))
        return density + self.model.scale.log_jacobian(response.y)

    @property
    def log_lik(self) -> float:
        y = self.sample.numeric_response(self.model.scale.core)[self.problem.weights > 0]
        return self.inner.log_lik + float(self.model.scale.log_jacobian(y).sum())

    @property
    def df(self) -> float:
        return self.inner.df

    @property
    def parameters(self) -> float:
        return self.inner.parameters

    @property
    def designs(self) -> list[Design]:
        return self.inner.designs

    @property
    def unwrapped(self) -> Estimate:
        return self.inner.unwrapped

    @property
    def caveats(self) -> list[str]:
        return self.inner.caveats

    def row_caveats(self, sample: Sample, positions: Rows) -> dict[str, int]:
        return self.inner.row_caveats(sample, positions)
