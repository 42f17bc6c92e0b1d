"""Poisson regression with absorbed fixed effects."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np

from formulacv.contract.conventions import Conventions
from formulacv.contract.families import Family, make_family
from formulacv.errors import DataError, FitError, listed
from formulacv.formula.frame import Frame
from formulacv.formula.language.terms import Terms
from formulacv.formula.values import Floats, Rows
from formulacv.models.fixest.estimate import FIXEST, FixestEstimate, options_of, rows_to_fit
from formulacv.models.fixest.fit import FeolsFit
from formulacv.models.fixest.formula import Absorbing
from formulacv.models.regression.separation import takes_limit
from formulacv.models.several.call import several_models
from formulacv.models.transformed.columns import Equation, in_stable_basis
from formulacv.parallel import serial_blas
from formulacv.report.labels import glm_name
from formulacv.sample.problem import Problem
from formulacv.verbs.fit import as_fit
from formulacv.verbs.registry import Example, register


@dataclass(frozen=True, eq=False, repr=False)
class PoissonWithin(Absorbing):
    """With `limits`, and always in a fold, separation gives the limiting fit, and not an error."""

    limits: bool = field(default=True, kw_only=True)
    family: Family = field(default=make_family("poisson"), kw_only=True)

    function = "fepois"

    def as_candidate(self, parts: Sequence[Terms]) -> Self:
        return replace(super().as_candidate(parts), limits=True)

    @serial_blas()
    def estimate(self, problem: Problem) -> "FepoisEstimate":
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

        def fit_with(equation: Equation) -> FepoisEstimate:
            found = poisson_scoring(equation, problem, levels)
            return FepoisEstimate(self, problem, equation, removed=removed, **found)

        fit = in_stable_basis(fit_with, problem, None, absorbing=bool(levels))
        if (infinite := np.isinf(fit.estimates)).any() and not (self.limits or problem.sample.in_fold):
            raise FitError(
                f"separation in {fit.formula}: {listed(compress(fit.names, infinite), 5)} can predict "
                "some zeros perfectly, so the estimates are infinite. Drop those terms or rows, or pass "
                "separation='limit' for the limiting fit."
            )
        return fit.as_asked()


@dataclass(frozen=True, eq=False, repr=False)
class FepoisEstimate(FixestEstimate):
    """Its columns are those of the last step of Fisher scoring."""

    # The fitted means.
    mu: Floats = field(kw_only=True)
    # The slopes that the rows could estimate, before any ran off.
    slopes: int = 0
    # Under separation, the directions in which the slopes and the effects run off, the fastest first.
    directions: tuple[tuple[Floats, Floats], ...] = ()

    @property
    def estimator_name(self) -> str:
        return glm_name(self.family.name, self.family.link)

    @property
    def conventions(self) -> Conventions:
        return replace(FIXEST, statistic="z", joint_test="Chisq")

    def inverse_link(self, eta: Floats) -> Floats:
        return np.exp(eta)

    def fitted(self) -> Floats:
        return self.mu

    def residuals(self, type: str) -> Floats:
        y = self.problem.y
        weights = self.problem.weights
        errors = y - self.mu
        if type == "pearson":
            return errors * np.sqrt(weights / np.where(self.mu > 0, self.mu, 1))
        if type == "deviance":
            return np.sign(errors) * np.sqrt(np.abs(weights * self.family.unit_deviance(y, self.mu)))
        return errors

    def measures(self) -> dict[str, float]:
        return {name: value for name, value in super().measures().items() if name != "sigma"}

    @property
    def nobs(self) -> int:
        return self.sample.nobs

    @property
    def weighted_rows(self) -> Rows:
        return slice(None) if self.nobs == len(self.sample) else np.flatnonzero(self.problem.weights)

    @property
    def df(self) -> float:
        return self.slopes + (self.effects.rank if self.effects else 0)

    @property
    def dispersion(self) -> float:
        """fixest's correction of the plain covariance."""
        return (self.nobs - 1) / self.df_residual if self.df_residual else np.nan

    @property
    def estimates(self) -> Floats:
        values = super().estimates
        for slopes, _ in self.directions[::-1]:
            change = self.equation.basis.to_design
            moves = self.as_reported(slopes if change is None else change @ slopes)
            values = np.where(moves != 0, np.copysign(np.inf, moves), values)
        return values

    @property
    def rss(self) -> None:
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

        y = self.problem.y
        weights = self.problem.weights
        return float(weights @ (xlogy(y * (weights > 0), mu) - mu - gammaln(y + 1)))

    def r2_measures(self) -> dict[str, float]:
        """McFadden's, against a constant mean."""
        null = self._log_lik(np.average(self.problem.y, weights=self.problem.weights))
        return {
            "pseudo_r2": 1 - self.log_lik / null,
            "adj_pseudo_r2": 1 - (self.log_lik - self.df + 1) / null,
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


@as_fit.register(FepoisEstimate)
@dataclass(frozen=True, eq=False, repr=False)
class FepoisFit(FeolsFit):
    """What `fepois` returns. `predict` has the types "response" and "link"."""

    _estimate: FepoisEstimate

    _title = "Poisson"

    def _footer(self) -> dict[str, float]:
        estimate = self._estimate
        with np.errstate(all="ignore"):
            correlation = np.corrcoef(estimate.problem.y, estimate.mu)[0, 1]
        return {
            "Log-Likelihood": self.log_lik,
            "Adj. Pseudo R2": estimate.r2_measures()["adj_pseudo_r2"],
            "BIC": estimate.criteria["bic"],
            "Squared Cor.": correlation**2,
        }

    def _notes(self) -> list[str]:
        note = f"Separation: {np.count_nonzero(self._estimate.mu == 0):,} zeros are predicted perfectly."
        return super()._notes() + [note] * bool(self._estimate.directions)


@register(PoissonWithin, Example("count ~ {terms} | firm"))
@several_models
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
) -> FepoisFit:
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
    options = options_of(cluster, vcov, fixef_rm)
    model = PoissonWithin.of(formula, limits=takes_limit(separation), **options)
    problem = model.problem(data, weights=weights, subset=subset, offset=offset, index=index)
    return FepoisFit(model.estimate(problem))
