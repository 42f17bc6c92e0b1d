"""The estimate of an elastic net along its path of lambdas."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from formulacv.contract.estimate import Estimate
from formulacv.contract.families import Response
from formulacv.contract.model import Model
from formulacv.errors import ArgumentError
from formulacv.formula.frame import Frame
from formulacv.formula.values import Rows
from formulacv.models.glmnet.criteria import ScoredPath
from formulacv.models.glmnet.inputs import FormulaInput
from formulacv.models.glmnet.problem import predictor
from formulacv.sample.sample import Sample
from formulacv.solvers.elnet.path import mean_of
from formulacv.solvers.elnet.state import Floats, Integers

if TYPE_CHECKING:
    from formulacv.models.glmnet.model import ElasticNet

CUT_SHORT = "Training fits in which the solver reached its limit of sweeps stop early; raise maxit or thresh"


@dataclass(frozen=True, eq=False, repr=False)
class PathEstimate(Estimate):
    problem: FormulaInput
    scored: ScoredPath
    # The `ElasticNet` that traced the path. `model` may be a search that chose this fit.
    net: "ElasticNet"
    # The lambdas and gammas that are meant when none are named, if not those of its own path.
    at: Floats | None = None

    prediction_types = ("link", "response")

    @property
    def nobs(self) -> int:
        return self.scored.nobs

    def measures(self) -> dict[str, float]:
        return {
            "nulldev": self.scored.path.null_deviance,
            "npasses": self.scored.path.sweeps,
            "nobs": self.nobs,
        }

    def predictors(self, frame: Frame, rows: Rows) -> Floats:
        """The linear predictors, by row and by point of the path."""
        x, offset = self.problem.columns(frame, rows)
        return predictor(x, offset, *self.coefficients_at(self._scored_points))

    def means(self, frame: Frame, rows: Rows) -> Floats:
        eta = self.predictors(frame, rows)
        return mean_of(self.family.name, eta[:, 0] if eta.shape[1] == 1 else eta)

    def response_on(self, sample: Sample) -> Response:
        return self.problem.response(sample)

    @property
    def df(self) -> float:
        return float(self.scored.df(*self._scored_points[:, :1])[0])

    @property
    def log_lik(self) -> float:
        """A path of several fits has no one likelihood."""
        return self.family_log_lik() if self._scored_points.shape[1] == 1 else np.nan

    @property
    def caveats(self) -> list[str]:
        return [] if self.scored.path.converged else [CUT_SHORT]

    def at_point(self, s: object = None, gamma: object = None, **others: Any) -> tuple[Estimate, str]:
        text = super().at_point(**others)[1]
        points = self.scored.find(s, gamma, self.at)
        if points.shape[1] > 1:
            raise ArgumentError(
                "s must be the one lambda to score; a whole path would be many looks at once."
            )
        return replace(self, at=points), f"glmnet({text}, s = {points[0, 0]:g})"

    def candidate(self) -> Model:
        if self._scored_points.shape[1] > 1:
            raise ArgumentError(
                "a glmnet path is many models; compare its cv_glmnet, or fit it with one lambda_."
            )
        return super().candidate()

    @property
    def _scored_points(self) -> Floats:
        return self.scored.points if self.at is None else self.at

    def coefficients_at(self, points: Floats, exact: bool = False) -> tuple[Integers, Floats, Floats]:
        """The columns in use, and the intercepts and slopes at some points."""
        path = self.scored.path
        if exact and not np.isin(points[0], path.lambda_).all():
            automatic: dict[str, Any] = dict.fromkeys(["nlambda", "lambda_min_ratio", "dfmax"])
            options = replace(self.net.options, lambda_=np.union1d(path.lambda_, points[0]), **automatic)
            path = replace(self.net, options=options).estimate(self.problem).scored.path
        return path.columns, *path.at(*points)


def cut_short(scored: ScoredPath) -> str:
    return (
        f"The solver reached its limit of maxit = {scored.settings.maxit:,} sweeps, so the path stops at "
        f"lambda = {scored.path.lambda_[-1]:.4g}. Raise maxit or thresh to go further."
    )
