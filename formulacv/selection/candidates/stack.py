"""A weighted average of models as a candidate for `compare`, weighted again inside every training fold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import pandas as pd

from formulacv.contract.estimate import Estimate
from formulacv.contract.families import Response
from formulacv.contract.model import Model
from formulacv.contract.shortcuts import Predictor
from formulacv.errors import FitError, checked
from formulacv.formula.design.design import Design
from formulacv.formula.frame import Frame
from formulacv.formula.values import EVERY_ROW, Floats, Rows
from formulacv.report.tables import Printout, Table
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.selection.candidates.several import Several
from formulacv.selection.comparison.setting import Setting
from formulacv.selection.engine.fold_errors import FoldErrors
from formulacv.selection.engine.loop import cross_validate
from formulacv.solvers.simplex import least_on_simplex, squares_on_simplex
from formulacv.verbs.fit import Fit, as_fit


@checked
def stack(candidates: Any, *, grid: dict[str, Any] | None = None, folds: Any = 10) -> Model:
    """A weighted average of several models' predictions, as one candidate for `compare`.

    `candidates` and `grid` are as in `compare`. The weights are at least 0 and sum to 1. They minimise the
    comparison's measure on inner `folds`: a scheme, or a number of the comparison's own kind. For "class" and
    "auc", which move in steps, they minimise the squared error. The fit's `weights` shows them.

    R: ``SuperLearner(y, x, SL.library = ..., method = "method.CC_LS")`` in each fold.

    >>> from formulacv import compare, load_data, stack
    >>> models = {"weight": "mpg ~ poly(weight, 2)", "power": "mpg ~ horsepower + year"}
    >>> compare(stack(models), load_data("auto"), folds=5).fit().weights.round(2).to_dict()
    {'weight': 0.55, 'power': 0.45}
    """
    return Stack.among(candidates, grid, folds)


class Stack(Several):
    @property
    def label(self) -> str:
        return f"stack of {len(self.rows)}"

    def within(self, setting: Setting) -> Model:
        return replace(super().within(setting), family=setting.target_family)

    def estimate(self, problem: Problem) -> "StackEstimate":
        assert self.setting
        entries = self.entries(problem)
        scoring = replace(self.setting.scoring, training=False)
        errors = cross_validate(entries, self.setting.inner_folds(problem.sample), scoring)
        labels = pd.Index([entry.label for entry in entries], tupleize_cols=False)
        return StackEstimate(self, problem, tuple(errors.fits), labels, self._shares(errors))

    def _shares(self, errors: FoldErrors) -> Floats:
        response = errors.scoring.response(errors.sample).at(errors.folds.tested)
        used = response.weights > 0
        predictions = errors.predictions()
        # The members go on the last axis, after any classes.
        y = response.y[used]
        weights = response.weights[used]
        predictions = predictions[used].swapaxes(1, -1)
        finite: Any = np.isfinite(predictions).reshape(-1, predictions.shape[-1]).all(axis=0)
        if not finite.any():
            raise FitError("every model in the stack has an infinite prediction; check for extreme values.")
        predictions = predictions[..., finite]
        loss = errors.loss
        shares = np.zeros(len(finite))
        shares[finite] = squares_on_simplex(
            ((y.T - predictions.T) * np.sqrt(weights)).reshape(finite.sum(), -1).T
        )
        if loss.only or (loss.squared and (self.family.is_linear or not loss.needs)):
            return shares
        logs = -errors.row_losses()[used][:, finite] if "density" in loss.needs else None

        def total_loss(at: Floats) -> float:
            if logs is not None:
                return -float(weights @ _mixture(logs, at))
            losses = loss.function(y[:, None], (predictions @ at)[:, None], **dict.fromkeys(loss.needs, self))
            return float(np.sum(weights @ losses[:, 0]))

        shares[finite] = least_on_simplex(total_loss, shares[finite])
        return shares


def _mixture(log_densities: Floats, shares: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.logaddexp.reduce(log_densities + np.log(shares), axis=1)


@dataclass(frozen=True, eq=False, repr=False)
class StackEstimate(Estimate):
    model: Stack
    members: tuple[Estimate, ...]
    labels: pd.Index
    shares: Floats

    @property
    def _used(self) -> list[tuple[float, Estimate]]:
        return [(share, fit) for share, fit in zip(self.shares, self.members) if share > 0]

    def means(self, frame: Frame, rows: Rows) -> Floats:
        return self.combining(lambda fit: fit.means_at(Sample(frame, rows), EVERY_ROW))

    def combining(self, predict: Callable[[Predictor], Floats]) -> Floats:
        return reduce(add, (share * fit.combining(predict) for share, fit in self._used))

    def log_density(self, sample: Sample, positions: Rows, response: Response, means: Floats) -> Floats:
        if len({fit.model.likelihood_kind for fit in self.members}) > 1:
            raise FitError("a stack of densities and probabilities has no log_score; use another measure.")
        logs = [
            fit.log_density(sample, positions, response, fit.means_at(sample, positions))
            for _, fit in self._used
        ]
        return _mixture(np.transpose(logs), self.shares[self.shares > 0])

    def response_on(self, sample: Sample) -> Response:
        assert self.model.setting
        return self.model.setting.scoring.response(sample)

    @property
    def designs(self) -> list[Design]:
        return [design for _, fit in self._used for design in fit.designs]

    @property
    def caveats(self) -> list[str]:
        return list(dict.fromkeys(remark for _, fit in self._used for remark in fit.caveats))

    def candidate(self) -> Model:
        return self.model


@as_fit.register(StackEstimate)
@dataclass(frozen=True, eq=False, repr=False)
class StackFit(Fit):
    """The fit of a `stack`. Its predictions are means, on the scale of the comparison's table."""

    _estimate: StackEstimate

    @property
    def weights(self) -> pd.Series:
        """Each member's weight."""
        return pd.Series(self._estimate.shares, self._estimate.labels, name="weight", copy=True)

    @property
    def fits(self) -> dict[Any, Fit]:
        """Each member's own fit."""
        return {
            label: as_fit(fit.unwrapped) for label, fit in zip(self._estimate.labels, self._estimate.members)
        }

    def tidy(self) -> pd.DataFrame:
        """A row for each member, with its `weight`."""
        return self.weights.to_frame()

    def summary(self) -> Printout:
        """A printout of the weights."""
        note = f"The weights were chosen by cross-validation on {self.nobs:,} rows."
        return Printout(Table(self.tidy().round(4), notes=[note]).to_text())
