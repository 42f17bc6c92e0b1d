"""The estimate of an elastic-net path with its cross-validated error."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from formulacv.contract.estimate import Estimate
from formulacv.contract.families import Response
from formulacv.errors import ArgumentError, check_choice
from formulacv.formula.frame import Frame
from formulacv.formula.values import Floats, Rows
from formulacv.models.glmnet.criteria import BY_CRITERIA
from formulacv.models.glmnet.estimate import PathEstimate
from formulacv.models.glmnet.model import ElasticNet
from formulacv.resampling.folds import Folds
from formulacv.sample.sample import Sample
from formulacv.selection.engine.losses import Loss

PICKS = ("lambda.min", "lambda.1se")


@dataclass(frozen=True, eq=False, repr=False)
class TunedPath(Estimate):
    """As a fit, it is the one at the lambda `s`."""

    path: PathEstimate
    loss: Loss
    error: Floats
    error_se: Floats
    folds: Folds | None
    cv_notes: tuple[str, ...] = ()
    # The lambda that is meant when none is named.
    s: Any = "lambda.1se"
    # The results for any other alphas that were tried.
    rivals: "tuple[TunedPath, ...]" = ()

    prediction_types = ("link", "response")

    @cached_property
    def index(self) -> dict[str, int]:
        """The rows of `table` that "lambda.min" and "lambda.1se" stand for."""
        loss = -self.error if self.loss.larger_is_better else self.error
        # Equal errors can differ in their last bits, and a tie must go to the larger lambda.
        least = np.nanmin(loss)
        best = int(np.argmax(loss <= least + 4e-15 * abs(least)))
        within = int(np.argmax(loss <= loss[best] + np.nan_to_num(self.error_se[best])))
        return dict(zip(PICKS, [best, within]))

    def points(self, s: object = None, gamma: object = None) -> Floats:
        """A row of the lambdas and a row of the gammas that `s` and `gamma` stand for."""
        scored = self.path.scored
        s = self.s if s is None else s
        if isinstance(s, list | tuple) and any(isinstance(point, str) for point in s):
            return np.hstack([self.points(point, gamma) for point in s])
        if isinstance(gamma, str):
            name = check_choice("gamma", gamma.replace("_", "."), ["gamma.min", "gamma.1se"])
            gamma = self.points(name.replace("gamma", "lambda"))[1, 0]
        if isinstance(s, str):
            s = check_choice("s", s.lower().replace("lambda_", "lambda."), [*PICKS, *BY_CRITERIA])
        pick = s if isinstance(s, str) and s in PICKS else None
        return scored.find(None if pick else s, gamma, scored.points[:, [self.index[pick or self.s]]])

    @cached_property
    def _chosen(self) -> PathEstimate:
        return replace(self.path, at=self.points())

    def means(self, frame: Frame, rows: Rows) -> Floats:
        return self._chosen.means(frame, rows)

    def held_out_predictors(self) -> Floats:
        """The linear predictors of each split's test rows, by row and by point; NaN if never tested."""
        sample = self.path.sample
        if self.folds is None or not sample.has_rows or len(self.folds.rounds) > 1 or self.folds.ordered:
            raise ArgumentError("fit_preval needs the rows in memory, and one round of ordinary folds.")
        (round,) = self.folds.rounds
        model = cast(ElasticNet, self.path.model.for_splits(self.path))
        splits = [round[split] for split in range(len(round))]
        values = np.concatenate([model.held_out(self.path.problem, *split) for split in splits])
        found = np.full((len(sample), *values.shape[1:]), np.nan)
        found[np.concatenate([test for _, test in splits])] = values
        return found

    def response_on(self, sample: Sample) -> Response:
        return self.path.response_on(sample)

    @property
    def df(self) -> float:
        return self._chosen.df

    @cached_property
    def log_lik(self) -> float:
        return self.family_log_lik()

    def measures(self) -> dict[str, float]:
        return {pick.replace(".", "_"): self.points(pick)[0, 0] for pick in PICKS} | super().measures()

    @property
    def caveats(self) -> list[str]:
        return self.path.caveats

    def at_point(self, s: object = None, gamma: object = None, **others: Any) -> tuple[Estimate, str]:
        lambdas, gammas = self.points(s, gamma)
        chosen, _ = self.path.at_point(lambdas, gammas if self.path.scored.path.relaxed else None, **others)
        return chosen, f"glmnet({self.terms.text}, s = {self.s if s is None else s})"

    def on(self, share: Sample) -> Self:
        return replace(super().on(share), path=self.path.on(share), folds=None, rivals=())
