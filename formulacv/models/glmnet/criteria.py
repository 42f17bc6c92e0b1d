"""In-sample criteria along an elastic-net path."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import FitError
from formulacv.models.core.criteria import (
    adjusted_r2,
    gaussian_log_lik,
    information_criteria,
    r_squared,
    sum_of_logs,
)
from formulacv.models.core.families import Response, make_family
from formulacv.models.glmnet.problem import Arrays
from formulacv.parallel import in_threads
from formulacv.solvers.elnet.df import HatTrace, trace_from_moments, trace_from_rows
from formulacv.solvers.elnet.path import Path, Settings, weighted_mean
from formulacv.solvers.elnet.state import Floats
from formulacv.solvers.moments import Moments

BY_CRITERIA = ("aic", "aicc", "bic")


@dataclass(frozen=True, eq=False)
class Scored:
    """A path on all the rows, with what its criteria need of them.

    `baseline` is the deviance that R2 is measured against. `constant` is the sum of the log weights in
    a gaussian fit, and otherwise the saturated model's log-likelihood.
    """

    path: Path
    settings: Settings
    hat: HatTrace
    nobs: int
    weight: float
    baseline: float
    constant: float

    def df(self, points: Sequence[int]) -> Floats:
        """The trace of the hat matrix at these points of the path."""
        path = self.path
        y_scale = np.sqrt(path.null_deviance / self.weight) if self.settings.family == "gaussian" else 1.0
        mapped: Any = in_threads if self.settings.alpha < 1 and len(path.columns) > 50 else map
        return np.array(list(mapped(lambda point: self.hat.at(point, y_scale), points)))

    @cached_property
    def whole_table(self) -> pd.DataFrame:
        return self.table(range(len(self.path.lambda_)))

    @property
    def is_quick(self) -> bool:
        """Whether the whole table takes only a moment. With a ridge penalty, df needs eigenvalues."""
        wide, gaussian = len(self.path.columns), self.settings.family == "gaussian"
        rank = min(wide, self.nobs)
        points = 1 if gaussian and self.settings.alpha == 0 else len(self.path.lambda_)
        return self.settings.alpha == 1 or points * wide * rank * (rank if gaussian else self.nobs) <= 2e9

    def pick(self, criterion: str) -> int:
        """The point with the least value of a criterion. A tie goes to the larger lambda."""
        values = self.whole_table[criterion].where(self.whole_table["df"] < self.nobs).to_numpy()
        if not (values < np.inf).any():
            raise FitError(
                f"no lambda has a finite {criterion}, so it cannot pick one. Use cv_glmnet's picks."
            )
        return int(np.nanargmin(values))

    def table(self, points: Sequence[int]) -> pd.DataFrame:
        """A row for each of these points of the path."""
        path, n, at = self.path, self.nobs, list(points)
        gaussian, df = self.settings.family == "gaussian", self.df(at)
        deviance = np.maximum(1 - path.dev_ratio[at], 0) * path.null_deviance
        log_lik = gaussian_log_lik(deviance, n, self.constant) if gaussian else self.constant - deviance / 2
        r2 = r_squared(deviance, self.baseline)
        columns = {
            "lambda": path.lambda_[at],
            "nzero": np.count_nonzero(path.slopes[at], axis=1),
            "df": df,
            "r2": r2,
            "adj_r2": adjusted_r2(r2, df, n),
            **information_criteria(log_lik, df + gaussian, n),
            "train_mse" if gaussian else "train_deviance": deviance / self.weight,
        }
        return pd.DataFrame(columns, index=at)


def scored_by_moments(path: Path, settings: Settings, moments: Moments) -> Scored:
    hat = trace_from_moments(path, settings, moments)
    return Scored(
        path, settings, hat, moments.nobs, moments.weight, moments.scatter[-1, -1], moments.log_weights
    )


def scored_by_rows(path: Path, settings: Settings, arrays: Arrays, response: Response) -> Scored:
    weights = response.weights
    hat = trace_from_rows(path, settings, arrays.matrix, weights, arrays.offset)
    if settings.family == "gaussian":
        y = arrays.y if arrays.offset is None else arrays.y - arrays.offset
        baseline, constant = float(weights @ (y - weighted_mean(y, weights)) ** 2), sum_of_logs(weights)
    else:
        # Weights count rows here, so a response of zeros and ones is one trial each.
        per_trial = 1.0 if response.trials is None else np.where(weights > 0, response.trials, 1)
        saturated = make_family(settings.family).log_density(response.y, response.y, 1.0, response.trials)
        baseline, constant = path.null_deviance, float(weights @ (saturated / per_trial))
    return Scored(
        path, settings, hat, int(np.count_nonzero(weights)), float(weights.sum()), baseline, constant
    )
