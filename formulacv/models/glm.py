"""Generalised linear models."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, FitError, check_choice, check_fraction, listed
from formulacv.formula.terms import Terms
from formulacv.formula.values import Floats
from formulacv.models.families import Family, Response, make_family
from formulacv.models.fit import Fit
from formulacv.models.linear import Linear, least_squares
from formulacv.models.profile import profile_limits
from formulacv.report.summary import glm_print, glm_summary
from formulacv.report.tables import Printout
from formulacv.sample.sample import Sample, gather
from formulacv.solvers.distributions import critical_value
from formulacv.solvers.irls import Scoring, score
from formulacv.threads import serial_blas

GLM_TOLERANCE = 1e-11


def glm(
    formula: str,
    data: Any = None,
    *,
    family: str = "gaussian",
    link: str | None = None,
    weights: Any = None,
    subset: Any = None,
    offset: Any = None,
) -> "GlmFit":
    """Fit a generalised linear model, to full convergence.

    `family` is "gaussian", "binomial", "poisson", "Gamma", "inverse.gaussian", "quasibinomial",
    "quasipoisson" or "quasi", and may be spelt as in R: ``"binomial(link = 'probit')"``. A binomial response
    is 0/1, a logical, a factor, a share (with trials as `weights`) or ``cbind(successes, failures)``.
    If the estimates do not exist (separation) or are not reached, that is an error.

    R: ``glm(formula, family, data, weights, subset, offset)``

    >>> from formulacv import glm, load_data
    >>> fit = glm("I(mpg > 25) ~ weight", load_data("auto"), family="binomial")
    >>> fit.coef().round(4).tolist()
    [9.7041, -0.0037]
    """
    chosen = make_family(family, link)
    (terms,), sample = gather([formula], data, weights=weights, subset=subset, offset=offset)
    return fit_glm(terms, sample, chosen)


@serial_blas()
def fit_glm(terms: Terms, sample: Sample, family: Family, *, limits: bool = False) -> "GlmFit":
    """In a fold, or with `limits`, a separated fit is kept, since its predictions have a limit."""
    response, design = family.response(terms.left, sample), sample.design(terms)
    weighted = (
        sample
        if sample.weights is None and response.trials is None
        else replace(sample, weights=response.weights)
    )
    plain = least_squares(design, weighted, response.y, GLM_TOLERANCE)
    offset = design.offset(sample.frame, sample.rows)
    q = plain.orthonormal(sample)
    found = score(q, response.y, response.weights, 0.0 if offset is None else offset, family)
    if found.outcome == "stuck":
        raise FitError(
            f"{terms.text} did not converge in {found.iterations} steps. The best fit may lie on the edge "
            f"of what the {family.link} link allows; try the family's usual link, or fewer terms."
        )
    if found.direction is not None and not (limits or sample.in_fold):
        raise FitError(_separation(plain, sample, found.direction))
    # Rotate so that the columns are orthonormal under the final working weights.
    root, before = found.root, plain.solution
    solution = replace(
        before, r=root @ before.r, effects=root @ found.coefficients, dependent=root @ before.dependent
    )
    return GlmFit(Linear(design, plain.basis, solution), sample, family, response, found)


def _separation(plain: Linear, sample: Sample, direction: Floats) -> str:
    design = plain.design
    reach = np.abs(design.matrix(sample.frame, sample.rows)).max(axis=0)
    pull = np.nan_to_num(np.abs(plain.as_written(plain.whitener @ direction)) * reach)
    names = [design.names[at] for at in np.argsort(-pull) if pull[at] > 1e-3 * pull.max()]
    blamed = [name for name in names if name != "(Intercept)"]
    # If the rows that run off are just those of some levels, name them: one may be the baseline.
    move = np.abs(plain.by_row(lambda z: plain.whitened(z) @ direction, sample.frame, sample.rows))
    runs = move > 1e-5 * move.max()
    for factor in design.factors if not runs.all() else ():
        codes = factor.codes(sample.frame, sample.rows)
        if not np.isin(codes[~runs], codes[runs]).any():
            blamed = [f"{factor.node.text} = {factor.levels[at]}" for at in np.unique(codes[runs])]
    if not blamed:
        return f"the response {design.terms.left} has only one value, which is separation: no estimate."
    return (
        f"separation in {design.terms.text}: {listed(blamed, 5)} can predict some rows perfectly, so the "
        "estimates are infinite. Drop those terms or rows, merge the levels, or penalise the fit with glmnet."
    )


@dataclass(frozen=True, eq=False, repr=False)
class GlmFit(Fit):
    """What `glm` returns."""

    family: Family
    response: Response
    scoring: Scoring

    def residuals(self, type: str = "deviance") -> pd.Series:
        """Of `type` "deviance", "pearson", "working" or "response". R: ``resid(fit, type)``."""
        return self._residuals(type)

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
        critical = critical_value(check_fraction("level", level), np.inf)
        if method == "wald":
            limits = self.coef().to_numpy()[:, None] + np.outer(self.se(), [-critical, critical])
        else:
            limits = profile_limits(self, critical)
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
            statistic="z" if self.test_df == np.inf else "t",
            family=self.family.name,
            dispersion=self.dispersion,
            iterations=self.scoring.iterations,
            notes=self._notes(),
            **self._printed(),
        )
        return Printout(text.removesuffix("\n"))

    def __repr__(self) -> str:
        return glm_print(coefficients=self.coef(), **self._printed()).removesuffix("\n")

    def _printed(self) -> dict[str, Any]:
        names = ["null_deviance", "df_null", "deviance", "df_residual"]
        call = self._call("glm", f"family = {self.family.text}")
        others = {"call": call, "dropped": self.sample.dropped, "aic": self.criteria["aic"]}
        return {name: getattr(self, name) for name in names} | others

    def refit(self, terms: Terms, sample: Sample) -> "GlmFit":
        return fit_glm(terms, sample, self.family)

    def mean(self, eta: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return self.family.mean(eta)

    @property
    def y(self) -> Floats:
        return self.response.y

    @property
    def nobs(self) -> int:
        """The number of rows used, less those of zero weight."""
        return int(np.count_nonzero(self.response.weights))

    @property
    def offset(self) -> Floats | float:
        offset = self.linear.design.offset(self.sample.frame, self.sample.rows)
        return 0.0 if offset is None else offset

    @property
    def deviance(self) -> float:
        return self.scoring.deviance

    @property
    def df_null(self) -> int:
        return self.nobs - self.terms.intercept

    @cached_property
    def null_deviance(self) -> float:
        y, weights = self.y, self.response.weights
        if not self.terms.intercept:
            with np.errstate(divide="ignore", invalid="ignore"):
                return float(
                    weights @ self.family.unit_deviance(y, self.mean(np.zeros(len(y)) + self.offset))
                )
        return score(
            np.full((len(y), 1), weights.sum() ** -0.5), y, weights, self.offset, self.family
        ).deviance

    @cached_property
    def dispersion(self) -> float:
        if not self.family.has_dispersion:
            return 1.0
        return float(np.sum(self.pearson_residuals**2) / self.df_residual) if self.df_residual else np.nan

    @cached_property
    def log_lik(self) -> float:
        return self.family.log_lik(self.response, self.mean(self.eta), self.deviance)

    @property
    def parameters(self) -> int:
        return self.rank + self.family.has_dispersion

    @property
    def test_df(self) -> float:
        # coeftest gives a glm z statistics.
        return self.df_residual if self.family.has_dispersion and not self.covariance else np.inf

    @cached_property
    def working(self) -> tuple[Floats, Floats]:
        weights, residuals = self.family.working(self.y, self.eta, self.mean(self.eta))
        return weights * self.response.weights, residuals

    @property
    def pearson_residuals(self) -> Floats:
        return super().pearson_residuals * np.sign(self.family.slope(self.eta))

    @property
    def deviance_residuals(self) -> Floats:
        mu = self.mean(self.eta)
        squares = np.maximum(self.family.unit_deviance(self.y, mu), 0) * self.response.weights
        return np.sign(self.y - mu) * np.sqrt(squares)
