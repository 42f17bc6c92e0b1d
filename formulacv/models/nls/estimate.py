"""The estimate of `nls`. Its inference is that of least squares on the model's gradients."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from formulacv.contract.conventions import Conventions
from formulacv.contract.parametric import Parametric
from formulacv.contract.working import WorkingProblem
from formulacv.errors import ArgumentError
from formulacv.formula.frame import Frame
from formulacv.formula.values import Floats, Rows
from formulacv.solvers.distributions import critical_value
from formulacv.solvers.least_squares import nonlinear
from formulacv.solvers.least_squares.nonlinear import Control, Minimum

if TYPE_CHECKING:
    from formulacv.models.nls.model import Nonlinear

UNFINISHED = "Training sets on which nls did not converge use its last step"
# A profile is followed outwards in steps that grow from this share of the Wald interval's reach.
_FIRST_STEP = 0.5
_GROWTH = 1.4
_MOST_STEPS = 40


@dataclass(frozen=True, eq=False, repr=False)
class NlsEstimate(Parametric):
    model: "Nonlinear"
    minimum: Minimum

    residual_types = ("response", "pearson")
    conventions = Conventions(
        "t", "F", sandwich="HC3", cluster_sandwich="HC1", vcov_cl_type="HC0", model_matrix="transformed"
    )
    estimator_name = "NLS"

    @property
    def estimates(self) -> Floats:
        return self.minimum.parameters

    @property
    def names(self) -> list[str]:
        return list(self.model.names)

    @property
    def coefficient_terms(self) -> list[str]:
        raise ArgumentError(
            "an nls fit has parameters, and no terms to test. Use linear_hypothesis, or anova of two fits."
        )

    def model_columns(self, projected: bool = True) -> pd.DataFrame:
        """The gradients, which stand in for a linear model's columns."""
        gradients = self.model.on_rows(self.sample.frame, self.sample.rows).gradients(self.estimates)
        return pd.DataFrame(gradients.T, self.sample.index, self.names)

    @cached_property
    def bread_root(self) -> Floats:
        return np.asarray(np.linalg.inv(self.minimum.triangle))

    @property
    def working_problem(self) -> WorkingProblem:
        return _Linearised(self)

    @property
    def deviance(self) -> float:
        return self.minimum.rss

    @property
    def rss(self) -> float:
        return self.minimum.rss

    @property
    def dispersion(self) -> float:
        return self.deviance / self.df_residual if self.df_residual else np.nan

    @property
    def parameters(self) -> float:
        return self.df + 1

    @property
    def log_lik(self) -> float:
        return self.family_log_lik()

    @property
    def caveats(self) -> list[str]:
        return [UNFINISHED] * (self.minimum.ending != nonlinear.CONVERGED)

    def measures(self) -> dict[str, float]:
        values = {"sigma": np.sqrt(self.dispersion), "df": self.df, "log_lik": self.log_lik, **self.criteria}
        return values | {"deviance": self.deviance, "df_residual": self.df_residual, "nobs": self.nobs}

    def means(self, frame: Frame, rows: Rows) -> Floats:
        return self.model.on_rows(frame, rows).values(self.estimates)

    def residuals(self, type: str) -> Floats:
        errors = self.problem.y - self.fitted()
        return errors * np.sqrt(self.problem.weights / self.dispersion) if type == "pearson" else errors

    def whitened_gradients(self, frame: Frame, rows: Rows) -> Floats:
        """The derivatives of some rows' means by the whitened coefficients."""
        return self.model.on_rows(frame, rows).gradients(self.estimates).T @ self.bread_root

    def summed_predictions(self, type: str, frame: Frame, rows: Rows, weights: Floats) -> Floats:
        return np.append(weights @ self.means(frame, rows), weights @ self.whitened_gradients(frame, rows))

    def prediction_errors(self, type: str, frame: Frame, rows: Rows) -> Floats:
        return self.error_of(self.whitened_gradients(frame, rows))

    def profile_limits(self, level: float) -> Floats:
        """Where the F test of each parameter's value, with the others refitted, starts to reject."""
        critical = float(critical_value(level, self.df_residual))
        return np.array([[self._limit(at, side * critical) for side in (-1, 1)] for at in range(self.rank)])

    def _limit(self, at: int, critical: float) -> float:
        """A bound, if the profile reaches one first. NaN if it cannot be followed to the critical value."""
        from scipy.optimize import brentq

        estimate = self.estimates[at]
        reach = critical * self.standard_errors[at]
        if not abs(reach) > 1e-12 * abs(estimate):
            return estimate + reach
        squares = self.model.squares(self.problem)
        lower, upper = self.model.bounds
        held = np.arange(self.rank) == at
        # By distance, in units of `reach`, the best values of all the parameters.
        path = {0.0: self.estimates}

        @cache
        def excess(distance: float) -> float:
            values = path[max(known for known in path if known <= distance)].copy()
            values[at] = estimate + distance * reach
            others = squares.holding(values, held)
            found = nonlinear.minimise(others, values[~held], Control(200), lower[~held], upper[~held])
            if found.ending != nonlinear.CONVERGED:
                return np.nan
            values[~held] = found.parameters
            path[distance] = values
            return np.sqrt(max(found.rss - self.deviance, 0) / self.dispersion) - abs(critical)

        bound = (upper if critical > 0 else lower)[at]
        furthest = (bound - estimate) / reach
        inside = 0.0
        step = _FIRST_STEP
        for _ in range(_MOST_STEPS):
            distance = min(inside + step, furthest)
            if np.isnan(excess(distance)):
                step /= 2
            elif excess(distance) > 0:
                return estimate + reach * brentq(
                    lambda at: np.nan_to_num(excess(at), nan=1), inside, distance, xtol=1e-8
                )
            elif distance == furthest:
                return float(bound)
            else:
                inside = distance
                step *= _GROWTH
        return np.nan


@dataclass(frozen=True, eq=False)
class _Linearised(WorkingProblem):
    """The regression of the residuals on the gradients."""

    estimate: NlsEstimate

    is_least_squares = True

    @property
    def weights(self) -> Floats | None:
        return self.estimate.sample.weights

    @property
    def residuals(self) -> Floats:
        return self.estimate.residuals("response")

    def regressors(self) -> Floats:
        sample = self.estimate.sample
        return self.estimate.whitened_gradients(sample.frame, sample.rows)
