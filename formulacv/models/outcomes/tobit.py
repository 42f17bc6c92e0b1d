"""Regression on a response that is censored below, above or both."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np

from formulacv.contract.families import Response
from formulacv.contract.model import Limits, Model
from formulacv.errors import ArgumentError, DataError, FitError, check_choice
from formulacv.formula.frame import Frame
from formulacv.formula.values import Floats, Rows
from formulacv.models.outcomes.base import Outcome, Part, written_call
from formulacv.models.outcomes.likelihood import LikelihoodEstimate, LikelihoodFit, objective_of
from formulacv.models.regression.separation import takes_limit
from formulacv.parallel import serial_blas
from formulacv.report.outcomes import tobit_print, tobit_summary
from formulacv.report.tables import Printout
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.solvers.distributions import f_tail
from formulacv.solvers.likelihood.newton import Density, maximise
from formulacv.verbs.fit import as_fit
from formulacv.verbs.registry import Example, register

_LOG_ROOT = np.log(2 * np.pi) / 2


@dataclass(frozen=True, eq=False, repr=False)
class Censored(Outcome):
    left: float = 0
    right: float = np.inf
    dist: str = "gaussian"
    # Whether the comparison that it is in censors the response as it does.
    scored_as_seen: bool = field(default=False, kw_only=True)

    function = "tobit"
    transforms_back = False

    def __post_init__(self) -> None:
        check_choice("dist", self.dist, _SHAPES)
        if not (isinstance(self.left, Real) and isinstance(self.right, Real) and self.left < self.right):
            raise ArgumentError(
                f"left and right must be numbers, with left the smaller; got {self.left!r:.40} and "
                f"{self.right!r:.40}. For no limit, give -np.inf or np.inf."
            )

    @property
    def likelihood_kind(self) -> Hashable:
        return Limits(self.left, self.right) if np.isfinite([self.left, self.right]).any() else False

    def within(self, setting: Any) -> Model:
        return setting.on_target(replace(self, scored_as_seen=setting.limits == self.likelihood_kind))

    def observed(self, y: Floats, unit: float) -> Floats:
        """Two columns: the response in this unit, and whether it is censored below (1) or above (-1)."""
        return np.array(
            [np.clip(y, self.left, self.right) / unit, 1.0 * (y <= self.left) - (y >= self.right)]
        ).T

    @serial_blas()
    def estimate(self, problem: Problem) -> "TobitEstimate":
        node = problem.terms.left
        weights = problem.weights
        y, sides = self.observed(problem.y, 1).T
        if not (seen := weights @ (sides == 0) / weights.sum()):
            raise node.error(
                f"every value of {node.text} is censored, at left={self.left:g} or right={self.right:g}. "
                "Give the limits that the data has.",
                DataError,
            )
        part = Part.of(problem, y)
        part = replace(part, unit=np.sqrt(part.linear.solution.rss) / part.size)
        exact = "If the uncensored rows can be fitted exactly, the scale has no estimate; use fewer terms."
        if part.unit <= 1e-14 * np.abs(y).max():
            raise FitError(f"{self.label} has no errors. {exact}")
        observed = self.observed(problem.y, part.unit)
        objective = objective_of(partial(_density, dist=self.dist), [part], problem.sample, observed, 1)
        # Censoring shrinks least squares by about the share that is seen, and pulls it towards the limits.
        level = objective.indexes[0].columns @ objective.weights
        growth = 1 / max(seen, 0.2)
        slopes = part.start - (mean := part.start @ level) * level
        start = (mean - weights @ sides / weights.sum() * np.sqrt(growth)) * level + growth * slopes
        found = maximise(objective, np.append(start, np.log(growth) * 0.7))
        if np.abs(found.flat[-1]).sum() > 1e-6 or found.parameters[-1] < -13:
            found = replace(found, converged=False)
        return TobitEstimate(self, problem, [part], objective, found).accepted(exact)


def _normal(z: Floats, censored: Any) -> tuple[Floats, Floats, Floats]:
    """The log density, or at some positions the log of the lower tail, with two derivatives."""
    from scipy.special import log_ndtr

    value = -0.5 * z * z - _LOG_ROOT
    slope = -z
    bend = np.full(len(z), -1.0)
    own = z[censored]
    tail = log_ndtr(own)
    hazard = np.exp(value[censored] - tail)
    value[censored] = tail
    slope[censored] = hazard
    bend[censored] = -hazard * (own + hazard)
    return value, slope, bend


def _logistic(z: Floats, censored: Any) -> tuple[Floats, Floats, Floats]:
    below = 1 / (1 + np.exp(-z))
    above = 1 / (1 + np.exp(z))
    seen = np.ones(len(z))
    tail = -np.logaddexp(0, -z)
    seen[censored] = 0
    return tail + seen * (tail - z), above - seen * below, -(1 + seen) * below * above


_SHAPES = {"gaussian": _normal, "logistic": _logistic}


def _density(predictors: list[Floats], observed: Floats, dist: str) -> Density:
    y, sides = observed.T
    log_scale = predictors[1][:1]
    # Both distributions are symmetric, so an upper tail is a lower one with the sign changed.
    rate = (1 - 2.0 * (sides < 0)) * np.exp(-log_scale)
    seen = sides == 0
    z = (y - predictors[0]) * rate
    value, slope, bend = _SHAPES[dist](z, np.flatnonzero(~seen))
    mixed = bend * z + slope
    return Density(
        value - seen * log_scale,
        [-slope * rate, -slope * z - seen],
        [bend * np.exp(-2 * log_scale), mixed * rate, mixed * z],
    )


@dataclass(frozen=True, eq=False, repr=False)
class TobitEstimate(LikelihoodEstimate):
    model: Censored

    # The last three are R's other names for the first.
    prediction_types = ("response", "censored", "prob", "lp", "link", "linear")

    @property
    def sigma(self) -> float:
        return float(np.exp(self.values[-1]))

    def fitted(self) -> Floats:
        return self.predicted("response", self.sample.frame, self.sample.rows)

    def residuals(self, type: str) -> Floats:
        return self.model.observed(self.problem.y, 1)[:, 0] - self.fitted()

    def prediction_range(self, type: str) -> tuple[float, float]:
        ranges = {"censored": (self.model.left, self.model.right), "prob": (0.0, 1.0)}
        return ranges.get(type, (-np.inf, np.inf))

    @cached_property
    def names(self) -> list[str]:
        return [*self.design.names, "Log(scale)"]

    @cached_property
    def values(self) -> Floats:
        values = super().values
        values[-1] += np.log(self.parts[0].unit)
        return values

    @property
    def log_lik(self) -> float:
        """The log-likelihood. A row of weight 2 counts as two rows."""
        seen = self.objective.weights @ (self.objective.y[:, 1] == 0)
        return super().log_lik - float(self._weight * seen * np.log(self.parts[0].unit))

    def from_predictors(self, type: str, predictors: list[Floats]) -> Floats:
        from scipy.special import expit, ndtr

        mean = self.parts[0].unit * predictors[0]
        scale = self.parts[0].unit * np.exp(predictors[1])
        if type not in ("censored", "prob"):
            return mean
        left = self.model.left
        right = self.model.right
        normal = self.model.dist == "gaussian"
        if type == "prob":
            return np.subtract(*(ndtr if normal else expit)([(mean - left) / scale, (mean - right) / scale]))

        def overshoot(limit: float) -> Floats:
            """The mean distance by which an error passes a limit that is this far from the mean."""
            z = np.minimum(np.abs(limit - mean) / scale, 1000)
            return scale * (np.exp(-z * z / 2 - _LOG_ROOT) - z * ndtr(-z) if normal else np.log1p(np.exp(-z)))

        return np.clip(mean, left, right) + overshoot(left) - overshoot(right)

    def means(self, frame: Frame, rows: Rows) -> Floats:
        return self.predicted("censored", frame, rows)

    def row_caveats(self, sample: Sample, positions: Rows) -> dict[str, int]:
        """Refuses to be scored on values that the model says cannot be seen."""
        node = self.terms.left
        left = self.model.left
        right = self.model.right
        y = sample.numeric_response(node)
        below = y.min() < left
        above = y.max() > right
        if (below or above) and not self.model.scored_as_seen:
            censored = f"pmax({node.text}, {left:.15g})" if below else node.text
            censored = f"pmin({censored}, {right:.15g})" if above else censored
            raise DataError(
                f"{node.text} has values beyond the limits of tobit, which predicts the censored response. "
                f"Give every candidate the response {censored}."
            )
        return super().row_caveats(sample, positions)

    def log_density(self, sample: Sample, positions: Rows, response: Response, means: Floats) -> Floats:
        observed = self.model.observed(response.y, unit := self.parts[0].unit)
        return self.density_at(sample, positions, observed) - (observed[:, 1] == 0) * np.log(unit)

    def extra_measures(self) -> dict[str, float]:
        return {"sigma": self.sigma}


@as_fit.register(TobitEstimate)
@dataclass(frozen=True, eq=False, repr=False)
class TobitFit(LikelihoodFit):
    """What `tobit` returns. As in R, `tidy` and `vcov` end with the log of the scale, and `coef` does not.

    As in R, `fitted` and the `predict` of type "response" (or "lp") are the mean before censoring. The type
    "censored" is the mean of what is seen, which `compare` scores, and "prob" is the probability of lying
    between the limits.
    """

    _estimate: TobitEstimate

    @property
    def sigma(self) -> float:
        """The scale of the errors. R: ``fit$scale``."""
        return self._estimate.sigma

    scale = sigma

    def summary(self) -> Printout:
        """R's printout of ``summary(fit)``."""
        estimate = self._estimate
        slopes = np.eye(len(estimate.names))[estimate.terms.intercept : -1]
        slopes = slopes[~estimate.undefined[estimate.terms.intercept : -1]]
        f = estimate.wald(*estimate.restricted(slopes, np.zeros(df))) if (df := len(slopes)) else np.nan
        withheld = estimate.withheld[estimate.terms.intercept : -1].any()
        sides = estimate.objective.y[:, 1]
        text = tobit_summary(
            call=written_call(estimate),
            counts=[len(sides), *(int((sides == side).sum()) for side in (1, 0, -1))],
            coefficients=self.tidy(),
            notes=self._notes(),
            dist=estimate.model.dist,
            steps=estimate.maximum.steps,
            whole=self.glance(),
            wald=(f * df, df, np.nan if withheld else f_tail(f, df, np.inf)),
        )
        return Printout(text)

    def __repr__(self) -> str:
        return tobit_print(written_call(self._estimate), self.coef(), self.sigma)


@register(Censored, Example("censored ~ {terms}"))
def tobit(
    formula: str,
    data: Any = None,
    *,
    left: float = 0,
    right: float = np.inf,
    dist: str = "gaussian",
    weights: Any = None,
    subset: Any = None,
    contrasts: dict[str, Any] | None = None,
    separation: str = "error",
    index: Any = None,
) -> TobitFit:
    """Fit a linear model whose response is seen only between `left` and `right`, by maximum likelihood.

    A value at or beyond a limit is censored there; use ``left=-np.inf`` for no lower limit. The errors'
    `dist` is "gaussian" or "logistic", and their scale is the fit's `sigma`.

    R: ``AER::tobit(formula, left = 0, right = Inf, data = data)``

    >>> from formulacv import load_data, tobit
    >>> fit = tobit("mdvis ~ lncoins", load_data("visits"))
    >>> fit.coef().round(3).tolist(), round(fit.sigma, 3)
    ([2.038, -0.278], 5.893)
    """
    model = Censored.of(formula, left=left, right=right, dist=dist, limits=takes_limit(separation))
    problem = model.problem(data, weights=weights, subset=subset, contrasts=contrasts, index=index)
    return TobitFit(model.estimate(problem))
