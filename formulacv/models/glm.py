"""Generalised linear models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, FitError, check_choice, check_fraction, checked, listed
from formulacv.formula.design.design import Design
from formulacv.formula.language.parser import parse_formula
from formulacv.formula.table import Table
from formulacv.formula.values import Floats
from formulacv.models.core.families import Family, Response, make_family
from formulacv.models.core.fit import written_out
from formulacv.models.core.model import Model, Shortcut
from formulacv.models.regression.fit import Regression
from formulacv.models.regression.linear import Linear, least_squares
from formulacv.models.regression.profile import profile_limits
from formulacv.models.regression.separation import SEPARATED, LimitingLinear, limit, separation_message
from formulacv.models.regression.warm_start import WarmStart
from formulacv.parallel import serial_blas
from formulacv.report.summary import glm_print, glm_summary
from formulacv.report.tables import Printout
from formulacv.resampling.folds import Folds
from formulacv.sample.partitioned.rowless import by_partition
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.solvers.distributions import critical_value
from formulacv.solvers.likelihood.irls import Scoring, score

GLM_TOLERANCE = 1e-11


@checked
def glm(
    formula: str,
    data: Any = None,
    *,
    family: str = "gaussian",
    link: str | None = None,
    weights: Any = None,
    subset: Any = None,
    offset: Any = None,
    start: Any = None,
    contrasts: dict[str, Any] | None = None,
    separation: str = "error",
    index: Any = None,
) -> "GlmFit":
    """Fit a generalised linear model, to full convergence.

    `family` is "gaussian", "binomial", "poisson", "Gamma", "inverse.gaussian", "quasibinomial",
    "quasipoisson", "quasi" or "negative.binomial(1.5)", and may be spelt as in R:
    ``"binomial(link = 'probit')"``. A binomial response is 0/1, a logical, a factor of two levels, a share
    (with trials as `weights`) or ``cbind(successes, failures)``. `start` has a first guess for each
    coefficient, which is seldom needed.

    If some rows can be predicted perfectly, some estimates are infinite. That is an error, unless
    ``separation="limit"`` asks for the limiting fit, whose finite coefficients come from the other rows.

    R: ``glm(formula, family, data, weights, subset, start, offset, contrasts)``

    >>> from formulacv import glm, load_data
    >>> fit = glm("I(mpg > 25) ~ weight", load_data("auto"), family="binomial")
    >>> fit.coef().round(4).tolist()
    [9.7041, -0.0037]
    """
    chosen = make_family(family, link)
    limits = check_choice("separation", separation, ["error", "limit"]) == "limit"
    model = Generalised(parse_formula(formula), limits, family=chosen)
    table = Table(data).with_contrasts(contrasts).with_index(index)
    return _fit(model, model.problem(table, weights=weights, subset=subset, offset=offset), start)


@dataclass(frozen=True, eq=False, repr=False)
class Generalised(Model):
    """With `limits`, and always in a fold, separation gives the limiting fit, and not an error."""

    limits: bool = True

    repeatable = True

    @property
    def label(self) -> str:
        return self.formula.right.source.strip() or self.formula.text

    def fit(self, problem: Problem) -> "GlmFit":
        return _fit(self, problem, None)

    @classmethod
    def shortcuts(
        cls, models: Sequence[Model], problems: Sequence[Problem], folds: Folds
    ) -> list[Shortcut | None]:
        return [WarmStart(model, problem, folds) for model, problem in zip(models, problems)]


@serial_blas()
def _fit(model: Generalised, given: Problem, start: Any) -> "GlmFit":
    sample, design, family = given.sample, given.design, model.family
    response = family.response(given.terms.left, sample)
    plain = least_squares(weighted(given, response), GLM_TOLERANCE)
    q = plain.orthonormal(sample)
    if start is not None:
        start = q.T @ (response.weights * _starting_predictor(start, design, sample, response, family))
        # Far out the likelihood is flat, and scoring can stop there. So a guess must not lose to our own.
        problem = q, response.y, response.weights, 0.0 if given.offset is None else given.offset, family
        usual, guessed = score(*problem), score(*problem, start)
        if usual.deviance + 1e-9 * (abs(usual.deviance) + 0.1) < guessed.deviance:
            start = None
    return scored(model, given, response, plain, q, start)


def scored(
    model: Generalised, given: Problem, response: Response, plain: Linear, q: Floats, start: Floats | None
) -> "GlmFit":
    """The fit on `plain`'s orthonormal columns `q`, from a guess at their coefficients if there is one."""
    sample, design, family = given.sample, given.design, model.family
    problem = q, response.y, response.weights, 0.0 if given.offset is None else given.offset, family
    found = score(*problem, start)
    if start is not None and found.outcome != "converged":
        # A poor guess must not decide the result.
        found = score(*problem)
    if found.direction is not None:
        if not (model.limits or sample.in_fold):
            raise FitError(separation_message(plain, sample, found.direction))
        reached = limit(*problem, found.direction)
        if reached.scoring.outcome == "converged":
            linear = LimitingLinear(design, plain.basis, plain.solution, limit=reached)
            found = replace(found, deviance=reached.scoring.deviance)
            return GlmFit(model, given, linear, response, found)
    if found.outcome != "converged":
        raise FitError(
            f"{given.terms.text} did not converge in {found.iterations} steps. The best fit may lie on "
            f"the edge of what the {family.link} link allows; try the family's usual link, or fewer terms."
        )
    # Rotate so that the columns are orthonormal under the final working weights.
    root, before = found.root, plain.solution
    solution = replace(
        before, r=root @ before.r, effects=root @ found.coefficients, dependent=root @ before.dependent
    )
    return GlmFit(model, given, Linear(design, plain.basis, solution), response, found)


def weighted(problem: Problem, response: Response) -> Problem:
    """The least-squares problem of a glm's response, in which trials count as weights."""
    same = response.trials is None
    return problem.at(problem.sample if same else replace(problem.sample, weights=response.weights)).having(
        y=response.y
    )


def _starting_predictor(
    start: Any, design: Design, sample: Sample, response: Response, family: Family
) -> Floats:
    """The linear predictor, less any offset, at the user's coefficients. NaN marks an aliased one."""
    if isinstance(start, pd.Series) and set(start.index) == set(design.names) and start.index.is_unique:
        start = start[design.names]
    try:
        values = np.array(start, float).reshape(design.width)
    except (TypeError, ValueError):
        raise ArgumentError(f"start needs {design.width} numbers, for {listed(design.names)}.") from None
    offset = design.offset(sample.frame, sample.rows)
    with np.errstate(all="ignore"):
        eta = design.matrix(sample.frame, sample.rows) @ np.where(np.isnan(values), 0, values)
        deviance = family.deviance(
            response.y, family.mean(eta if offset is None else eta + offset), response.weights
        )
    if not np.isfinite([deviance, eta.sum()]).all():
        raise ArgumentError(
            f"start gives means that the {family.name} family cannot have; change or omit it."
        )
    return eta


@dataclass(frozen=True, eq=False, repr=False)
class GlmFit(Regression):
    """What `glm` returns."""

    response: Response
    scoring: Scoring

    @property
    def separated(self) -> bool:
        """Whether this is a limiting fit, which predicts some rows perfectly and has infinite estimates."""
        return self.scoring.outcome == "separated"

    def residuals(self, type: str = "deviance") -> pd.Series:
        """Of `type` "deviance", "pearson", "working" or "response". R: ``resid(fit, type)``."""
        return self._residuals(type)

    @by_partition
    def predict(
        self,
        newdata: Any = None,
        *,
        type: str = "link",
        interval: str | None = None,
        level: float = 0.95,
        se_fit: bool = False,
    ) -> pd.Series | pd.DataFrame:
        """Predictions on the "link" or the "response" scale, NaN for an incomplete row.

        ``interval="confidence"`` adds `lwr` and `upr`, which are formed on the link scale.

        R: ``predict(fit, newdata, type, se.fit)``
        """
        on_response = check_choice("type", type, ["link", "response"]) == "response"
        limits = check_choice("interval", interval or "none", ["none", "confidence"]) != "none"
        (eta, *errors), index = self.predicted(newdata, with_se=se_fit or limits)
        errors = [np.where(np.isinf(eta), np.nan, one) for one in errors]
        back = self.mean if on_response else np.asarray
        columns = {"fit": back(eta)}
        if limits:
            reach = critical_value(check_fraction("level", level), self.test_df) * errors[0]
            columns["lwr"], columns["upr"] = np.sort([back(eta - reach), back(eta + reach)], axis=0)
        if se_fit:
            columns["se_fit"] = errors[0] * (np.abs(self.family.slope(eta)) if on_response else 1)
        return pd.DataFrame(columns, index) if errors else pd.Series(columns["fit"], index, name="fit")

    def confint(self, *, level: float = 0.95, method: str | None = None) -> pd.DataFrame:
        """Confidence intervals by `method` "profile" (the default, as in R) or "wald" (for a robust fit).

        R: ``confint(fit)``, ``confint.default(fit)``
        """
        method = check_choice(
            "method", method or ("wald" if self.covariance else "profile"), ["profile", "wald"]
        )
        if self.covariance and method == "profile":
            raise ArgumentError("a profile interval cannot use a robust covariance; pass method='wald'.")
        if method == "wald":
            return self.intervals(level, self.coefficient_df if self.covariance else np.inf)
        reach = critical_value(check_fraction("level", level), np.inf) * np.sqrt(self.dispersion)
        limits = profile_limits(self.linear, self.sample, self.response, self.family, reach)
        return pd.DataFrame(limits, index=self.linear.design.names, columns=["conf_low", "conf_high"])

    def glance(self) -> pd.Series:
        """The fit in one row: deviances, the likelihood and criteria. R: ``broom::glance(fit)``."""
        values = {
            "null_deviance": self.null_deviance,
            "df_null": self.df_null,
            "log_lik": self.log_lik,
            **self.criteria,
            "deviance": self.deviance,
            "dispersion": self.dispersion,
            "df_residual": self.df_residual,
            "nobs": self.nobs,
        }
        return pd.Series(values, dtype=float)

    def summary(self) -> Printout:
        """R's printout of ``summary(fit)``. The count of iterations is the one at which R would stop."""
        text = glm_summary(
            coefficients=self.tidy(),
            statistic="t" if np.isfinite(self.coefficient_df).any() else "z",
            family=self.family.title,
            dispersion=self.dispersion,
            iterations=self.scoring.iterations,
            notes=self._notes(),
            **self._printed(),
        )
        return Printout(text.removesuffix("\n"))

    def __repr__(self) -> str:
        return glm_print(coefficients=self.coef(), **self._printed()).removesuffix("\n")

    def _notes(self) -> list[str]:
        count = np.count_nonzero(self.response.weights[np.isinf(self.eta)]) if self.separated else 0
        note = (
            f"Separation: this is the limiting fit, which predicts {count:,} of {self.nobs:,} rows perfectly."
        )
        return super()._notes() + [note] * self.separated

    def _printed(self) -> dict[str, Any]:
        names = ["null_deviance", "df_null", "deviance", "df_residual"]
        call = self._call("glm", f"family = {self.family.text}")
        others = {"call": call, "dropped": self.sample.dropped, "aic": self.criteria["aic"]}
        return {name: getattr(self, name) for name in names} | others

    def candidate(self) -> Model:
        return Generalised(written_out(self.terms), family=self.family)

    @property
    def remarks(self) -> list[str]:
        return [SEPARATED] * self.separated

    @property
    def mean_deviance(self) -> float:
        return self.deviance / self.response.weights.sum()

    def mean(self, eta: Floats) -> Floats:
        with np.errstate(all="ignore"):
            mu = self.family.mean(eta)
        if self.separated:
            # The family keeps its means just inside their range, but the limit is on the edge.
            top = np.inf if self.family.link == "log" else 1.0
            return np.where(np.isinf(eta), np.where(eta > 0, top, 0.0), mu)
        return mu

    @property
    def y(self) -> Floats:
        return self.response.y

    @property
    def nobs(self) -> int:
        """The number of rows used, less those of zero weight."""
        return int(np.count_nonzero(self.response.weights))

    @property
    def offset(self) -> Floats | float:
        return 0.0 if self.problem.offset is None else self.problem.offset

    @cached_property
    def deviance(self) -> float:
        return self._deviance_at(self.eta) if self.family.name == "quasi" else self.scoring.deviance

    def _deviance_at(self, eta: Floats) -> float:
        """As in R, no row counts as negative, which a zero can be under the variance mu^2."""
        weights = self.response.weights
        with np.errstate(all="ignore"):
            rows = np.maximum(self.family.unit_deviance(self.y, self.mean(eta)), 0)
        return float(weights @ np.where(weights > 0, rows, 0))

    @property
    def df_null(self) -> int:
        return self.nobs - self.terms.intercept

    @cached_property
    def null_deviance(self) -> float:
        weights = self.response.weights
        if not self.terms.intercept:
            return self._deviance_at(np.zeros(len(weights)) + self.offset)
        constant = np.full((len(weights), 1), weights.sum() ** -0.5)
        found = score(constant, self.y, weights, self.offset, self.family)
        separated = found.outcome == "separated"
        return 0.0 if separated else self._deviance_at(constant @ found.coefficients + self.offset)

    @cached_property
    def dispersion(self) -> float:
        if not self.family.has_dispersion:
            return 1.0
        return float(np.sum(self.pearson_residuals**2) / self.df_residual) if self.df_residual else np.nan

    @cached_property
    def log_lik(self) -> float:
        return self.family.log_lik(self.response, self.mean(self.eta), self.deviance)

    @property
    def test_df(self) -> float:
        # coeftest gives a glm z statistics.
        return self.df_residual if self.family.has_dispersion and not self.covariance else np.inf

    @cached_property
    def working(self) -> tuple[Floats, Floats]:
        weights, residuals = self.family.working(self.y, self.eta, self.family.mean(self.eta))
        return weights * self.response.weights, residuals

    @property
    def pearson_residuals(self) -> Floats:
        return super().pearson_residuals * np.sign(self.family.slope(self.eta))

    @property
    def deviance_residuals(self) -> Floats:
        mu = self.mean(self.eta)
        weights = self.response.weights
        squares = np.where(weights > 0, np.maximum(self.family.unit_deviance(self.y, mu), 0), 0) * weights
        return np.sign(self.y - mu) * np.sqrt(squares)
