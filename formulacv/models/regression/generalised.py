"""The estimate of a generalised linear model, and the fit that users get."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from formulacv.contract.conventions import Conventions
from formulacv.contract.families import Response
from formulacv.errors import ArgumentError
from formulacv.formula.values import Floats
from formulacv.models.regression.estimate import Regression
from formulacv.models.regression.exports import generalised_result
from formulacv.models.regression.fit import RegressionFit
from formulacv.models.regression.profile import profile_limits
from formulacv.models.regression.separation import SEPARATED
from formulacv.models.regression.working import ScoringWorking
from formulacv.parallel import serial_blas
from formulacv.report.labels import glm_name
from formulacv.report.summary import glm_print, glm_summary
from formulacv.report.tables import Printout
from formulacv.solvers.distributions import critical_value
from formulacv.solvers.likelihood.irls import Scoring, score
from formulacv.verbs.coefficients import covariance_notes, statistic_letter
from formulacv.verbs.fit import as_fit

if TYPE_CHECKING:
    from statsmodels.base.wrapper import ResultsWrapper

_WITH_DISPERSION = Conventions("t unless robust", known_to_lmtest=True, sandwich="HC3")
_WITHOUT_DISPERSION = replace(_WITH_DISPERSION, statistic="z")


@dataclass(frozen=True, eq=False, repr=False)
class GlmEstimate(Regression):
    response: Response
    scoring: Scoring
    # A dispersion to use in place of the family's own, or of an estimate.
    known_dispersion: float | None = field(default=None, kw_only=True)

    prediction_types = ("link", "response")
    residual_types = ("deviance", "pearson", "working", "response")

    @property
    def estimator_name(self) -> str:
        return glm_name(self.family.name, self.family.link)

    @property
    def conventions(self) -> Conventions:
        is_estimated = self.family.has_dispersion and self.known_dispersion is None
        return _WITH_DISPERSION if is_estimated else _WITHOUT_DISPERSION

    @cached_property
    def working_problem(self) -> ScoringWorking:
        weights, residuals = self.family.working(self.y, self.eta, self.family.mean(self.eta))
        return ScoringWorking(self.linear, self.problem, weights * self.response.weights, residuals)

    @property
    def separated(self) -> bool:
        """Whether this is a limiting fit, which predicts some rows perfectly and has infinite estimates."""
        return self.scoring.outcome == "separated"

    @property
    def y(self) -> Floats:
        return self.response.y

    @cached_property
    def eta(self) -> Floats:
        return self.linear.predictor(self.sample.frame, self.sample.rows)

    @property
    def offset(self) -> Floats | float:
        return 0.0 if self.problem.offset is None else self.problem.offset

    @property
    def nobs(self) -> int:
        return int(np.count_nonzero(self.response.weights))

    def inverse_link(self, eta: Floats) -> Floats:
        with np.errstate(all="ignore"):
            mu = self.family.mean(eta)
        if not self.separated:
            return mu
        # The family keeps its means just inside their range, but the limit is on the edge.
        top = np.inf if self.family.link == "log" else 1.0
        return np.where(np.isinf(eta), np.where(eta > 0, top, 0.0), mu)

    def residuals(self, type: str) -> Floats:
        if type == "pearson":
            return super().residuals(type) * np.sign(self.family.slope(self.eta))
        if type == "deviance":
            return np.sign(self.y - self.fitted()) * np.sqrt(self._deviances(self.eta))
        return super().residuals(type)

    @cached_property
    def deviance(self) -> float:
        return self.deviance_at(self.eta) if self.family.name == "quasi" else self.scoring.deviance

    @property
    def mean_deviance(self) -> float:
        return self.deviance / self.response.weights.sum()

    @property
    def df_null(self) -> int:
        return self.nobs - self.terms.intercept

    @cached_property
    @serial_blas()
    def null_deviance(self) -> float:
        """That of the intercept, if there is one, and the offset alone."""
        weights = self.response.weights
        if not self.terms.intercept:
            return self.deviance_at(np.zeros(len(weights)) + self.offset)
        if self.problem.offset is None:
            # Under any link, the best constant is the response's mean, if the link can reach it.
            mean = np.array([weights @ self.y / weights.sum()])
            with np.errstate(all="ignore"):
                eta = self.family.statsmodels.link(mean)
                is_reached = np.abs(self.family.mean(eta) - mean) < 1e-14 * np.abs(mean)
            if is_reached.all():
                return self.deviance_at(eta)
        constant = np.full((len(weights), 1), weights.sum() ** -0.5)
        found = score(constant, self.y, weights, self.offset, self.family)
        if found.outcome == "separated":
            return 0.0
        return self.deviance_at(constant @ found.coefficients + self.offset)

    @property
    def pearson_statistic(self) -> float:
        """The sum of the squares of Pearson's residuals."""
        return float(np.sum(self.residuals("pearson") ** 2))

    @cached_property
    def dispersion(self) -> float:
        if self.known_dispersion is not None:
            return self.known_dispersion
        if not self.family.has_dispersion:
            return 1.0
        return self.pearson_statistic / self.df_residual if self.df_residual else np.nan

    @property
    def parameters(self) -> float:
        return self.df + self.family.scale_parameters

    @cached_property
    @serial_blas()
    def log_lik(self) -> float:
        response = self.response
        if self.family.name == "binomial" and _are_whole(response.y) and _are_whole(response.weights):
            # A saturated fit to zeros and ones has a likelihood of 1.
            return 0 - self.deviance / 2
        return self.family.log_lik(response, self.fitted(), self.deviance)

    def measures(self) -> dict[str, float]:
        return {
            "null_deviance": self.null_deviance,
            "df_null": self.df_null,
            "log_lik": self.log_lik,
            **self.criteria,
            "deviance": self.deviance,
            "dispersion": self.dispersion,
            "df_residual": self.df_residual,
            "nobs": self.nobs,
        }

    def profile_limits(self, level: float) -> Floats:
        reach = critical_value(level, np.inf) * np.sqrt(self.dispersion)
        return profile_limits(self.linear, self.sample, self.response, self.family, reach)

    @property
    def caveats(self) -> list[str]:
        return [SEPARATED] * self.separated

    def deviance_at(self, eta: Floats) -> float:
        """The deviance at some linear predictor for the fit's own rows."""
        return float(self._deviances(eta).sum())

    def _deviances(self, eta: Floats) -> Floats:
        """Each row's part of the deviance. As in R none is negative, which a zero's can be under mu^2."""
        weights = self.response.weights
        with np.errstate(all="ignore"):
            each = np.maximum(self.family.unit_deviance(self.y, self.inverse_link(eta)), 0)
        return weights * np.where(weights > 0, each, 0)


def _are_whole(values: Floats) -> bool:
    return np.array_equal(values, np.rint(values))


@as_fit.register(GlmEstimate)
@dataclass(frozen=True, eq=False, repr=False)
class GlmFit(RegressionFit):
    """What `glm` returns. `predict` has the types "link" and "response"."""

    _estimate: GlmEstimate

    @property
    def separated(self) -> bool:
        """Whether this is a limiting fit, which predicts some rows perfectly and has infinite estimates."""
        return self._estimate.separated

    @property
    def null_deviance(self) -> float:
        """The deviance of the intercept and any offset alone. R: ``fit$null.deviance``."""
        return self._estimate.null_deviance

    @property
    def df_null(self) -> int:
        """The residual df of that model. R: ``fit$df.null``."""
        return self._estimate.df_null

    def to_statsmodels(self) -> "ResultsWrapper":
        return generalised_result(self._estimate)

    def summary(self) -> Printout:
        """R's printout of ``summary(fit)``. The count of iterations is the one at which R would stop."""
        estimate = self._estimate
        text = glm_summary(
            coefficients=self.tidy(),
            statistic=statistic_letter(estimate),
            family=estimate.family.title,
            dispersion=self.dispersion,
            iterations=estimate.scoring.iterations,
            notes=covariance_notes(estimate) + self._separation_notes(),
            **self._printed(),
        )
        return Printout(text.removesuffix("\n"))

    def __repr__(self) -> str:
        return glm_print(coefficients=self.coef(), **self._printed()).removesuffix("\n")

    def _with_dispersion(self, dispersion: object) -> Self:
        """R's ``summary(fit, dispersion = )``."""
        if not isinstance(dispersion, Real) or not 0 < float(dispersion) < np.inf:
            raise ArgumentError(f"dispersion must be a number above 0; got {dispersion!r}.")
        if self._estimate.covariance:
            raise ArgumentError("a robust covariance does not use the dispersion; leave out one of them.")
        return replace(self, _estimate=replace(self._estimate, known_dispersion=float(dispersion)))

    def _separation_notes(self) -> list[str]:
        if not self.separated:
            return []
        count = np.count_nonzero(self._estimate.response.weights[np.isinf(self._estimate.eta)])
        return [
            f"Separation: this is the limiting fit, which predicts {count:,} of {self.nobs:,} rows perfectly."
        ]

    def _printed(self) -> dict[str, Any]:
        """What both printouts show."""
        return {
            "call": self._call_text(f"family = {self._estimate.family.text}"),
            "null_deviance": self.null_deviance,
            "df_null": self.df_null,
            "deviance": self.deviance,
            "df_residual": self.df_residual,
            "dropped": self._estimate.sample.dropped,
            "aic": self._estimate.criteria["aic"],
        }
