"""Poisson regression with absorbed fixed effects."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import DataError, FitError, check_choice, checked, listed
from formulacv.formula.frame import Frame
from formulacv.formula.values import Floats, Rows
from formulacv.models.core.families import make_family
from formulacv.models.fixest.fit import FixestFit, options_of, rows_to_fit
from formulacv.models.fixest.formula import Absorbing
from formulacv.models.transformed.columns import Equation, in_stable_basis
from formulacv.parallel import serial_blas
from formulacv.sample.problem import Problem


@checked
def fepois(
    formula: str,
    data: Any = None,
    *,
    cluster: Any = None,
    vcov: str | None = None,
    weights: Any = None,
    subset: Any = None,
    offset: Any = None,
    index: Any = None,
    fixef_rm: str = "perfect_fit",
    separation: str = "error",
) -> "FepoisFit":
    """Fit a Poisson regression with any number of fixed effects. The options are those of `feols`.

    The response may be any number that is not negative, as in a gravity model; give `cluster` or `vcov` if it
    is not a count. Levels with only zeros are dropped and counted. A regressor that predicts some zeros
    perfectly has no finite estimate. That is an error, unless `separation` is "limit", as in `glm`.

    R: ``fixest::fepois(fml, data, cluster = ~ firm)``

    >>> from formulacv import fepois, load_data
    >>> fepois("invest ~ log(value) | firm + year", load_data("grunfeld"), cluster="firm").coef().round(4)
    log(value)    0.5787
    Name: estimate, dtype: float64
    """
    limits = check_choice("separation", separation, ["error", "limit"]) == "limit"
    options = options_of(cluster, vcov, fixef_rm)
    model = PoissonWithin.of(formula, family=make_family("poisson"), limits=limits, **options)
    return model.fit_to(data, weights=weights, subset=subset, offset=offset, index=index)


@dataclass(frozen=True, eq=False, repr=False)
class PoissonWithin(Absorbing):
    """With `limits`, and always in a fold, separation gives the limiting fit, and not an error."""

    limits: bool = True

    @serial_blas()
    def fit(self, problem: Problem) -> "FepoisFit":
        from formulacv.models.fixest.scoring import poisson_scoring

        if self.instrumented:
            raise self.others[-2].right.error("a Poisson model with instruments is not supported.")
        if (y := problem.y).min() < 0:
            raise problem.terms.left.error(
                f"a Poisson response must be 0 or more; this has {y.min():g}.", DataError
            )
        if not y @ problem.weights > 0:
            raise FitError(
                f"the response {problem.terms.left} is zero in every row, so there is no estimate."
            )
        problem, levels, removed = rows_to_fit(self, problem, y > 0)
        problem, _ = self.designs(problem)

        def fit_with(equation: Equation) -> FepoisFit:
            found = poisson_scoring(equation, problem, levels)
            return FepoisFit(self, problem, equation, removed=removed, **found)

        fit = in_stable_basis(fit_with, problem, None, absorbing=bool(levels))
        if (infinite := np.isinf(fit.estimates)).any() and not (self.limits or problem.sample.in_fold):
            raise FitError(
                f"separation in {fit.formula}: {listed(compress(fit.names, infinite), 5)} can predict "
                "some zeros perfectly, so the estimates are infinite. Drop those terms or rows, or pass "
                "separation='limit' for the limiting fit."
            )
        return fit.as_asked()


@dataclass(frozen=True, eq=False, repr=False)
class FepoisFit(FixestFit):
    """What `fepois` returns. Its columns are those of the last step of Fisher scoring."""

    # The fitted means.
    mu: Any = None
    # The slopes that the rows could estimate, before any ran off.
    slopes: int = 0
    # Under separation, the directions in which the slopes and the effects run off, the fastest first.
    directions: tuple[tuple[Floats, Floats], ...] = ()

    usual_test = "Chisq"
    function = "fepois"
    title = "Poisson"

    def fitted(self) -> pd.Series:
        """The fitted means, under the data's row labels. R: ``fitted(fit)``."""
        return self._by_row(self.mu, "fitted")

    def residuals(self, type: str = "response") -> pd.Series:
        """Of `type` "response" (the default, as in fixest), "pearson" or "deviance". R: ``resid(fit)``."""
        y, weights, errors = self.problem.y, self.problem.weights, self.problem.y - self.mu
        if check_choice("type", type, ["response", "pearson", "deviance"]) == "pearson":
            errors *= np.sqrt(weights / np.where(self.mu > 0, self.mu, 1))
        elif type == "deviance":
            errors = np.sign(errors) * np.sqrt(np.abs(weights * self.family.unit_deviance(y, self.mu)))
        return self._by_row(errors, "residual")

    def glance(self) -> pd.Series:
        """One row of the pseudo R2, the likelihood, criteria and deviance. R: ``broom::glance(fit)``."""
        return super().glance().drop("sigma")

    # What follows is for the package's own use.

    @property
    def nobs(self) -> int:
        """The number of rows used, less those of zero weight."""
        return self.sample.nobs

    @property
    def counted(self) -> Any:
        return slice(None) if self.nobs == len(self.sample) else np.flatnonzero(self.problem.weights)

    @property
    def df(self) -> float:
        return self.slopes + (self.effects.rank if self.effects else 0)

    @property
    def test_df(self) -> float:
        return np.inf

    @property
    def dispersion(self) -> float:
        """fixest's correction of the plain covariance."""
        return (self.nobs - 1) / self.df_residual if self.df_residual else np.nan

    @property
    def estimates(self) -> Floats:
        values = super().estimates
        for slopes, _ in self.directions[::-1]:
            change = self.equation.basis.to_design
            moves = slopes if change is None else change @ slopes
            values = np.where(moves != 0, np.copysign(np.inf, moves), values)
        return values

    @property
    def rss(self) -> Any:
        return None

    @cached_property
    def deviance(self) -> float:
        return float(self.problem.weights @ self.family.unit_deviance(self.problem.y, self.mu))

    @property
    def mean_deviance(self) -> float:
        return self.deviance / self.problem.weights.sum()

    @cached_property
    def log_lik(self) -> float:
        return self._log_lik(self.mu) if self.family.name == "poisson" else np.nan

    def _log_lik(self, mu: Any) -> float:
        """As in fixest, a response that is not a count takes the gamma function for its factorial."""
        from scipy.special import gammaln, xlogy

        y, weights = self.problem.y, self.problem.weights
        return float(weights @ (xlogy(y * (weights > 0), mu) - mu - gammaln(y + 1)))

    @property
    def r2_measures(self) -> dict[str, Any]:
        """McFadden's, against a constant mean."""
        null = self._log_lik(np.average(self.problem.y, weights=self.problem.weights))
        return {
            "pseudo_r2": 1 - self.log_lik / null,
            "adj_pseudo_r2": 1 - (self.log_lik - self.df + 1) / null,
        }

    @property
    def footer(self) -> dict[str, float]:
        with np.errstate(all="ignore"):
            correlation = np.corrcoef(self.problem.y, self.mu)[0, 1]
        return {
            "Log-Likelihood": self.log_lik,
            "Adj. Pseudo R2": self.r2_measures["adj_pseudo_r2"],
            "BIC": self.criteria["bic"],
            "Squared Cor.": correlation**2,
        }

    def predictor(self, frame: Frame, rows: Rows) -> Floats:
        values = super().predictor(frame, rows)
        barren = np.isinf(values)
        for slopes, effects in self.directions[::-1]:
            moves = self.linear.predictor_of(np.column_stack([slopes, 0 * slopes]), frame, rows) @ [1, -1]
            if self.effects:
                # Most levels do not run off, and a new one is taken to be like those.
                effects = self.effects.extended(effects, lambda own, weights: np.median(own[weights > 0]))
                moves += self.effects.levels.located(frame, rows).total(effects)
            values = np.where((np.abs(moves) > 1e-2) & ~barren, np.copysign(np.inf, moves), values)
        return values

    def means(self, frame: Frame, rows: Rows) -> Floats:
        return np.exp(np.clip(self.predictor(frame, rows), -300, 300))

    def _notes(self) -> list[str]:
        note = f"Separation: {np.count_nonzero(self.mu == 0):,} zeros are predicted perfectly."
        return super()._notes() + [note] * bool(self.directions)

    def candidate(self) -> Any:
        return replace(super().candidate(), limits=True)
