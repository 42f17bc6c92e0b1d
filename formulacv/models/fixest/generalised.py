"""The model and the estimate of `feglm`, of which `fepois` is one case."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np

from formulacv.contract.conventions import Conventions
from formulacv.contract.families import Response, make_family
from formulacv.errors import DataError, FitError, listed
from formulacv.formula.frame import Frame
from formulacv.formula.language.terms import Terms
from formulacv.formula.values import Floats, Rows
from formulacv.models.fixest.estimate import FIXEST, FixestEstimate, rows_to_fit
from formulacv.models.fixest.formula import Absorbing
from formulacv.models.transformed.columns import Equation, in_stable_basis
from formulacv.parallel import serial_blas
from formulacv.report.labels import glm_name
from formulacv.sample.problem import Problem


@dataclass(frozen=True, eq=False, repr=False)
class GeneralisedWithin(Absorbing):
    """With `limits`, and always in a fold, separation gives the limiting fit, and not an error."""

    limits: bool = field(default=True, kw_only=True)

    function = "feglm"

    def as_candidate(self, parts: Sequence[Terms]) -> Self:
        return replace(super().as_candidate(parts), limits=True)

    def with_options(self, **options: Any) -> Self:
        family = self.family
        if self.function == "feglm" and options.keys() & {"family", "link"}:
            name = options.pop("family", None) or re.sub(r'(, )?link = "[^"]*"', "", family.text)
            family = make_family(family_text(name), options.pop("link", None))
        return replace(super().with_options(**options), family=family)

    @serial_blas()
    def estimate(self, problem: Problem) -> "FeglmEstimate":
        from formulacv.models.fixest.likelihood import Likelihood
        from formulacv.models.fixest.scoring import fisher_scoring

        if self.instrumented:
            kind = "Poisson" if self.family.name == "poisson" else self.family.name
            raise self.others[-2].right.error(f"a {kind} model with instruments is not supported.")
        response = self._response(problem)
        inside = Likelihood(self.family, response.y).inside()
        for sign, off_bound in inside.items():
            if not off_bound @ problem.weights > 0:
                bound = "zero" if sign < 0 else "one"
                raise FitError(
                    f"the response {problem.terms.left} is {bound} in every row, so there is no estimate."
                )
        problem, levels, removed = rows_to_fit(self, problem, list(inside.values()))
        y = self._response(problem, *response.coding).y if removed else response.y
        del response, inside
        problem = self.designs(problem)[0].having(y=y)

        def fit_with(equation: Equation) -> FeglmEstimate:
            found = fisher_scoring(Likelihood(self.family, y), equation, problem, levels)
            return FeglmEstimate(self, problem, equation, removed=removed, **found)

        fit = in_stable_basis(fit_with, problem, None, absorbing=bool(self.intercepts))
        if (infinite := np.isinf(fit.estimates)).any() and not (self.limits or problem.sample.in_fold):
            raise FitError(
                f"separation in {fit.formula}: {listed(compress(fit.names, infinite), 5)} can predict "
                f"some {fit.at_bounds} perfectly, so the estimates are infinite. Drop those terms or rows, "
                "or pass separation='limit' for the limiting fit."
            )
        return fit.as_asked()

    def _response(self, problem: Problem, *coding: str | None) -> Response:
        left = problem.terms.left
        if self.family.name == "poisson":
            # As in fixest, the response need not be a count.
            if (lowest := problem.y.min()) < 0:
                raise left.error(f"a Poisson response must be 0 or more; this has {lowest:g}.", DataError)
            return Response(problem.y, problem.weights)
        response = self.family.response(left, problem.sample, *coding)
        if response.trials is not None:
            raise left.error("with fixed effects, give the share of successes, and the trials as weights=.")
        return response


def family_text(family: str) -> str:
    """A family as `glm` spells it. fixest also has the short names "logit" and "probit"."""
    return f"binomial({family})" if family in ("logit", "probit") else family


@dataclass(frozen=True, eq=False, repr=False)
class FeglmEstimate(FixestEstimate):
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
        return FIXEST if self.family.has_dispersion else replace(FIXEST, statistic="z", joint_test="Chisq")

    @property
    def at_bounds(self) -> str:
        """What a message calls the responses that can be predicted perfectly."""
        return "outcomes" if self.family.of_classes else "zeros"

    def inverse_link(self, eta: Floats) -> Floats:
        if self.family.link == "log":
            return np.exp(eta)
        means = self.family.mean(eta)
        return np.where(np.isinf(eta), eta > 0, means) if self.family.of_classes else means

    def fitted(self) -> Floats:
        return self.mu

    def residuals(self, type: str) -> Floats:
        y = self.problem.y
        weights = self.problem.weights
        errors = y - self.mu
        if type == "pearson":
            variances = self.family.statsmodels.variance(self.mu)
            return errors * np.sqrt(weights / np.where(variances > 0, variances, 1))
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
        """That of `glm`, times fixest's correction of the plain covariance."""
        if not self.df_residual:
            return np.nan
        pearson = self.solved.solution.rss / self.df_residual if self.family.has_dispersion else 1
        return pearson * (self.nobs - 1) / self.df_residual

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
        return self._deviance(self.mu)

    def _deviance(self, mu: Floats) -> float:
        rows = self.weighted_rows
        return float(self.problem.weights[rows] @ self.family.unit_deviance(self.problem.y[rows], mu[rows]))

    @property
    def mean_deviance(self) -> float:
        return self.deviance / self.problem.weights.sum()

    @cached_property
    def log_lik(self) -> float:
        return self._log_lik(self.mu)

    def _log_lik(self, mu: Floats) -> float:
        """As in fixest, a Poisson response that is not a count takes the gamma function for its factorial."""
        from scipy.special import gammaln, xlogy

        y = self.problem.y
        weights = self.problem.weights
        if self.family.name == "poisson":
            return float(weights @ (xlogy(y * (weights > 0), mu) - mu - gammaln(y + 1)))
        if self.family.name == "binomial" and not (y * (1 - y)).any():
            # Weights then count rows, and need not be whole.
            return -self._deviance(mu) / 2
        return self.family.log_lik(Response(y, weights), mu, self._deviance(mu))

    def r2_measures(self) -> dict[str, float]:
        """McFadden's, against a constant mean."""
        null = self._log_lik(np.full(len(self.mu), np.average(self.problem.y, weights=self.problem.weights)))
        return {
            "pseudo_r2": 1 - self.log_lik / null,
            "adj_pseudo_r2": 1 - (self.log_lik - self.df + 1) / null,
        }

    def predictor(self, frame: Frame, rows: Rows) -> Floats:
        with np.errstate(invalid="ignore"):
            values = super().predictor(frame, rows)
        at_bound = np.isinf(values)
        if self.effects and self.family.of_classes and np.isinf(self.effects.raw).any():
            # In a level with only ones and another with only zeros, neither outcome is the likelier.
            located = self.effects.levels.located(frame, rows)
            values[
                located.in_any(self.effects.values == np.inf) & located.in_any(self.effects.values == -np.inf)
            ] = 0
        for slopes, effects in self.directions[::-1]:
            moves = self.linear.predictor_of(np.column_stack([slopes, 0 * slopes]), frame, rows) @ [1, -1]
            if self.effects:
                # Most levels do not run off, and a new one is taken to be like those.
                usual = self.effects.extended(effects, lambda own, weights: np.median(own[weights > 0]))
                moving = np.flatnonzero(effects)
                usual[moving] = effects[moving]
                moves += self.effects.levels.located(frame, rows).total(usual)
            values = np.where((np.abs(moves) > 1e-2) & ~at_bound, np.copysign(np.inf, moves), values)
        return values

    def means(self, frame: Frame, rows: Rows) -> Floats:
        eta = self.predictor(frame, rows)
        return np.exp(np.clip(eta, -300, 300)) if self.family.link == "log" else self.family.mean(eta)
