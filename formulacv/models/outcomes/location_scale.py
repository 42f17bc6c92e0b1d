"""What `tobit` and `survreg` share: a linear location and a scale, estimated from censored values."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from formulacv.covariance.clusters import clustered
from formulacv.covariance.sandwich import sandwich
from formulacv.errors import ArgumentError, FitError, check_flag
from formulacv.formula.values import Floats, Rows
from formulacv.inputs import Column
from formulacv.models.outcomes.base import Outcome, Part
from formulacv.models.outcomes.likelihood import LikelihoodEstimate, LikelihoodFit, objective_of
from formulacv.parallel import serial_blas
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.solvers.likelihood.censored import ABOVE, BELOW, EXACT, censored_density
from formulacv.solvers.likelihood.newton import Objective, maximise
from formulacv.verbs.fit import Fit

_EXACT_FIT = "If the uncensored rows can be fitted exactly, the scale has no estimate; use fewer terms."


@dataclass(frozen=True, eq=False, repr=False)
class LocationScaleEstimate(LikelihoodEstimate):
    """The solver works in the *unit* of its one part, which is about the size of the errors."""

    # The scale, if it was given and not estimated.
    fixed_scale: float | None = None

    @classmethod
    @serial_blas()
    def of(
        cls, model: Outcome, problem: Problem, observed: Floats, shape: str, scale: float | None = None
    ) -> Self:
        """The fit to rows that are `observed` as `censored_density` takes them."""
        centres = observed[:, ::2].mean(axis=1) if observed.shape[1] > 2 else observed[:, 0]
        part = Part.of(problem, centres)
        spread = np.sqrt(part.linear.solution.rss) / part.size
        if not scale and spread <= 1e-14 * np.abs(centres).max():
            raise FitError(f"{model.label} has no errors. {_EXACT_FIT}")
        part = replace(part, unit=scale or spread)
        density = partial(censored_density, shape=shape, log_scale=0.0 if scale else None)
        objective = objective_of(density, [part], problem.sample, _in_unit(observed, part.unit), not scale)
        found = maximise(objective, _start(objective, part.start, shape))
        if not scale and (np.abs(found.flat[-1]).sum() > 1e-6 or found.parameters[-1] < -13):
            found = replace(found, converged=False)
        fit = cls(model, problem, [part], objective, found, scale)
        return fit.accepted("Try a larger scale, or fewer terms." if scale else _EXACT_FIT)

    @property
    def sigma(self) -> float:
        return self.fixed_scale or float(np.exp(self.values[-1]))

    @cached_property
    def names(self) -> list[str]:
        return [*self.design.names, *([] if self.fixed_scale else ["Log(scale)"])]

    @cached_property
    def values(self) -> Floats:
        values = super().values
        if not self.fixed_scale:
            values[-1] += np.log(self.parts[0].unit)
        return values

    @property
    def log_lik(self) -> float:
        """The log-likelihood. A row of weight 2 counts as two rows."""
        exact = self.objective.weights @ (self.objective.y[:, 1] == EXACT)
        return super().log_lik - float(self._weight * exact * np.log(self.parts[0].unit))

    @cached_property
    def null_log_lik(self) -> float:
        """That of an intercept and any offset; NaN if that model has no maximum."""
        terms = replace(self.terms, terms=(), intercept=True)
        try:
            return replace(self.model, limits=True).estimate(Problem(self.sample, (terms,))).log_lik
        except FitError:
            return np.nan

    def location_and_scale(self, predictors: list[Floats]) -> tuple[Floats, Floats | float]:
        """In the data's own units."""
        unit = self.parts[0].unit
        return unit * predictors[0], self.fixed_scale or unit * np.exp(predictors[1])

    def density_of(self, sample: Sample, positions: Rows, observed: Floats) -> Floats:
        """The log-likelihood of each of some rows, from what was `observed` in the data's own units."""
        unit = self.parts[0].unit
        in_unit = self.density_at(sample, positions, _in_unit(observed, unit))
        return in_unit - (observed[:, 1] == EXACT) * np.log(unit)

    def extra_measures(self) -> dict[str, float]:
        return {"sigma": self.sigma}

    def with_survival_sandwich(self, robust: bool | None, cluster: Column | None) -> Self:
        """The estimate with the covariance that the survival package's two arguments ask for."""
        is_robust = cluster is not None if robust is None else check_flag("robust", robust)
        if cluster is None:
            return self.with_covariance(partial(sandwich, type="HC0")) if is_robust else self
        if not is_robust:
            raise ArgumentError("cluster= is for robust standard errors, so leave out robust=False.")
        # The survival package has no factor for the number of clusters.
        return self.with_covariance(partial(clustered, cluster=cluster, type="HC0", cadjust=False))


@dataclass(frozen=True, eq=False, repr=False)
class LocationScaleFit(LikelihoodFit):
    """What `tobit` and `survreg` return, with the fields that both have in R."""

    _estimate: LocationScaleEstimate

    @property
    def scale(self) -> float:
        """The scale of the errors. A Weibull's shape is its reciprocal. R: ``fit$scale``."""
        return self._estimate.sigma

    @property
    def loglik(self) -> Floats:
        """The log-likelihoods without the regressors and with them. R: ``fit$loglik``."""
        return np.array([self._estimate.null_log_lik, self.log_lik])

    def _updated(self, formula: str, changes: dict[str, Any]) -> Fit:
        if "robust" not in changes:
            return super()._updated(formula, changes)
        plain = replace(self, _estimate=replace(self._estimate, covariance=None))
        return LikelihoodFit._updated(plain, formula, changes)


def _in_unit(observed: Floats, unit: float) -> Floats:
    return observed / np.array([unit, 1, unit])[: observed.shape[1]]


def _start(objective: Objective, least_squares: Floats, shape: str) -> Floats:
    """Censoring shrinks least squares by about the share that is seen, and pulls it towards the limits."""
    from scipy.special import logsumexp

    columns, _, offset = objective.indexes[0]
    weights = objective.weights
    y, sides = objective.y.T[:2]
    below = weights @ (sides == BELOW)
    above = weights @ (sides == ABOVE)
    growth = 1 / max(1 - below - above, 0.2)
    has_scale = len(objective.indexes) > 1
    log_scale = 0.7 * np.log(growth) * has_scale
    # The parameters that give a constant of 1, or come nearest to it.
    level = columns @ weights
    mean = least_squares @ level
    start = (mean + (above - below) * np.sqrt(growth)) * level + growth * (least_squares - mean * level)
    if shape == "extreme":
        # Its upper tail is so thin that one large error would outweigh all the others. So the scale is kept
        # from being too small, and the level is set to the best for these slopes.
        errors = y - start @ columns - (0 if offset is None else offset)
        scale = max(np.exp(log_scale), np.ptp(errors) / 20) if has_scale else 1.0
        start += scale * (logsumexp(errors / scale, b=weights) - np.log(max(1 - above, 1e-9))) * level
        log_scale = np.log(scale)
    return np.append(start, log_scale) if has_scale else start
