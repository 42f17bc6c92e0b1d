"""A model of log(y) or sqrt(y), made to predict y itself."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from formulacv.contract.estimate import Estimate
from formulacv.contract.families import Response
from formulacv.contract.shortcuts import Predictor
from formulacv.formula.frame import Frame
from formulacv.formula.values import EVERY_ROW, Floats, Rows
from formulacv.resampling.schemes import Scheme
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.selection.comparison.scales import Scale
from formulacv.selection.comparison.wrappers import WrappedEstimate, Wrapper
from formulacv.selection.engine.loop import Entry, cross_validate
from formulacv.selection.engine.losses import LOSSES

if TYPE_CHECKING:
    from formulacv.selection.comparison.setting import Setting

# The number of inner folds on which a flexible model's predictions are scaled.
_FOLDS = 10


@dataclass(frozen=True, eq=False, repr=False)
class Rescaled(Wrapper):
    """Predictions are smeared over the training residuals, as Duan proposed.

    A flexible model's residuals are too small for that. It has a `setting`, and its predictions are scaled
    so that their mean, out of its inner folds, is the response's.
    """

    scale: Scale
    setting: "Setting | None" = None
    smeared: bool = True

    @property
    def schemes(self) -> list[Scheme | int]:
        return self.inner.schemes + ([_FOLDS] if self.setting else [])

    def estimate(self, problem: Problem) -> "RescaledEstimate":
        fit = self.inner.estimate(problem)
        return RescaledEstimate(self.around(fit), problem, fit, self._smearing(fit, problem))

    def _smearing(self, fit: Estimate, problem: Problem) -> tuple[float, ...]:
        if self.setting:
            return (self._factor(problem, self.setting),)
        if not self.smeared:
            return ()
        residuals = fit.sample.numeric_response(fit.terms.left) - fit.means_at(fit.sample, EVERY_ROW)
        # A forecaster has no residuals in its first periods, and may have none at all.
        known = np.zeros(len(residuals), bool)
        known[fit.weighted_rows] = True
        known &= ~np.isnan(residuals)
        weights = fit.sample.weights_at(np.flatnonzero(known))
        return self.scale.smearing(residuals[known], weights) if known.any() else ()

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


@dataclass(frozen=True, eq=False, repr=False)
class RescaledEstimate(WrappedEstimate):
    """The `inner` fit on its own scale, and what `Scale.back` needs to put its predictions on y's."""

    model: Rescaled
    smearing: tuple[float, ...]

    def means(self, frame: Frame, rows: Rows) -> Floats:
        return self.combining(lambda fit: fit.means_at(Sample(frame, rows), EVERY_ROW))

    def combining(self, predict: Callable[[Predictor], Floats]) -> Floats:
        return self.model.scale.back(self.inner.combining(predict), *self.smearing)

    def log_density(self, sample: Sample, positions: Rows, response: Response, means: Floats) -> Floats:
        return self.inner_log_density(sample, positions) + self.model.scale.log_jacobian(response.y)

    @property
    def log_lik(self) -> float:
        y = self.sample.numeric_response(self.model.scale.core)[self.inner.weighted_rows]
        return self.inner.log_lik + float(self.model.scale.log_jacobian(y).sum())
