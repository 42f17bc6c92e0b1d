"""In-sample criteria along an elastic-net path."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from formulacv.contract.classes import any_family
from formulacv.contract.criteria import (
    adjusted_r2,
    gaussian_log_lik,
    information_criteria,
    r_squared,
    sum_of_logs,
)
from formulacv.contract.families import Response
from formulacv.errors import ArgumentError, FitError, check_choice, listed, quoted
from formulacv.models.glmnet.options import penalties
from formulacv.models.glmnet.problem import Arrays, predictor
from formulacv.parallel import in_threads
from formulacv.sample.sample import chunks
from formulacv.solvers.elnet.df import HatTrace, count_free, trace_from_moments, trace_from_rows
from formulacv.solvers.elnet.path import Path, Settings, mean_of, weighted_mean
from formulacv.solvers.elnet.state import Floats
from formulacv.solvers.moments import Moments

BY_CRITERIA = ("aic", "aicc", "bic")


@dataclass(frozen=True, eq=False)
class ScoredPath:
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
    # Of each of `points`, if the path is relaxed.
    deviance: Floats | None = None

    @cached_property
    def points(self) -> Floats:
        """The lambda and the gamma of each row of the table."""
        return self.settings.points(self.path.lambda_)

    def df(self, lambdas: Floats, gammas: Floats) -> Floats:
        """The trace of the hat matrix. Between two lambdas, the smaller one's columns are in use."""
        path = self.path
        settings = self.settings
        places = np.searchsorted(-path.lambda_, -lambdas).clip(max=len(path.lambda_) - 1)
        distinct, back = np.unique(places, return_inverse=True)
        y_scale = np.sqrt(path.null_deviance / self.weight) if settings.family == "gaussian" else 1.0
        mapped: Any = in_threads if settings.alpha < 1 and len(path.columns) > 50 else map
        df = np.array(list(mapped(lambda place: self.hat.at(place, y_scale), distinct)))[back]
        if not path.relaxed:
            return df
        return gammas * df + (1 - gammas) * np.array(
            [count_free(path.relaxed, settings, at) for at in places]
        )

    @cached_property
    def whole_table(self) -> pd.DataFrame:
        return self.table(range(self.points.shape[1]))

    @property
    def is_quick(self) -> bool:
        """Whether the whole table takes only a moment. With a ridge penalty, df needs eigenvalues."""
        wide = self.path.slopes[0].size
        gaussian = self.settings.family == "gaussian"
        rank = min(wide, self.nobs)
        points = 1 if gaussian and self.settings.alpha == 0 else len(self.path.lambda_)
        return self.settings.alpha == 1 or points * wide * rank * (rank if gaussian else self.nobs) <= 2e9

    def find(self, s: Any, gamma: Any = None, default: Floats | None = None) -> Floats:
        """The points that a user's `s` and `gamma` stand for. What is left out is taken from `default`."""
        if gamma is not None and not self.path.relaxed:
            raise ArgumentError("gamma is for a relaxed fit; leave it out, or fit with relax=True.")
        if isinstance(s, list | tuple) and any(isinstance(point, str) for point in s):
            return np.hstack([self.find(point, gamma, default) for point in s])
        if isinstance(s, str):
            if s.startswith("lambda"):
                raise ArgumentError(
                    f"s must be a number, 'aic', 'aicc' or 'bic'; got {s!r}, which only "
                    "cv_glmnet's result knows."
                )
            return self.points[:, [self.pick(check_choice("s", s.lower(), BY_CRITERIA), gamma)]]
        lambdas, gammas = (self.path.lambda_, np.ones(1)) if default is None else default
        lambdas = lambdas if s is None else penalties("s", s)
        gammas = gammas[:1] if gamma is None else penalties("gamma", gamma)
        if len(gammas) not in (1, len(lambdas)) or gammas.max() > 1:
            raise ArgumentError(
                f"gamma must be one number from 0 to 1, or one for each s; got {quoted(gamma)}."
            )
        return np.array(np.broadcast_arrays(lambdas, gammas))

    def pick(self, criterion: str, gamma: float | None = None) -> int:
        """The point with the least value of a criterion, at `gamma` if given. A tie goes to the simpler."""
        table = self.whole_table
        if gamma is not None and gamma not in self.points[1]:
            raise ArgumentError(
                f"criteria are known only at the fit's gammas, {listed(self.settings.gammas)}."
            )
        allowed = (table["df"] < self.nobs * np.size(self.path.intercept[0])) & (
            gamma is None or self.points[1] == gamma
        )
        values = table[criterion].where(allowed).to_numpy()
        if not (values < np.inf).any():
            raise FitError(
                f"no lambda has a finite {criterion}, so it cannot pick one. Use cv_glmnet's picks."
            )
        return int(np.nanargmin(values))

    def table(self, points: Sequence[int]) -> pd.DataFrame:
        """A row for each of these points of the path."""
        path = self.path
        n = self.nobs
        at = list(points)
        lambdas, gammas = self.points[:, at]
        gaussian = self.settings.family == "gaussian"
        df = self.df(lambdas, gammas)
        own = np.maximum(1 - path.dev_ratio, 0) * path.null_deviance
        deviance = (own if self.deviance is None else self.deviance)[at]
        log_lik = gaussian_log_lik(deviance, n, self.constant) if gaussian else self.constant - deviance / 2
        r2 = r_squared(deviance, self.baseline)
        columns = {
            "lambda": lambdas,
            **({"gamma": gammas} if path.relaxed else {}),
            "nzero": path.in_use.sum(axis=1).repeat(len(self.settings.gammas) or 1)[at],
            "df": df,
            "r2": r2,
            "adj_r2": adjusted_r2(r2, df, n),
            **information_criteria(log_lik, df + gaussian, n),
            "train_mse" if gaussian else "train_deviance": deviance / self.weight,
        }
        return pd.DataFrame(columns, index=at)


def scored_by_moments(path: Path, settings: Settings, moments: Moments) -> ScoredPath:
    hat = trace_from_moments(path, settings, moments)
    deviance = (
        moments.squared_errors(path.columns, *path.at(*settings.points(path.lambda_)))
        if path.relaxed
        else None
    )
    return ScoredPath(
        path,
        settings,
        hat,
        moments.nobs,
        moments.weight,
        moments.scatter[-1, -1],
        moments.log_weights,
        deviance,
    )


def scored_by_rows(path: Path, settings: Settings, arrays: Arrays, response: Response) -> ScoredPath:
    weights = response.weights
    family = any_family(settings.family)
    deviance = None
    hat = trace_from_rows(path, settings, arrays.matrix, weights, arrays.offset)
    if settings.family == "gaussian":
        y = arrays.y if arrays.offset is None else arrays.y - arrays.offset
        baseline = float(weights @ (y - weighted_mean(y, weights)) ** 2)
        constant = sum_of_logs(weights)
    else:
        # Weights count rows here, so a response of zeros and ones is one trial each.
        per_trial = 1.0 if response.trials is None else np.where(weights > 0, response.trials, 1)
        saturated = family.log_density(response.y, response.y, 1.0, response.trials)
        baseline = path.null_deviance
        constant = float(weights @ (saturated / per_trial))
    if path.relaxed:
        fits = path.at(*settings.points(path.lambda_))
        deviance = np.zeros(len(fits[0]))
        for rows in (
            np.flatnonzero(weights[part]) + part.start for part in chunks(len(weights), fits[0].size)
        ):
            offset = None if arrays.offset is None else arrays.offset[rows]
            means = mean_of(family.name, predictor(arrays.x_at(rows), offset, path.columns, *fits))
            parts = family.unit_deviance(response.y[rows, None], means)
            deviance += weights[rows] @ (parts.sum(axis=2) if response.levels else parts)
    return ScoredPath(
        path,
        settings,
        hat,
        int(np.count_nonzero(weights)),
        float(weights.sum()),
        baseline,
        constant,
        deviance,
    )
