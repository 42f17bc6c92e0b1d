"""Ordered classes, as the intervals of a latent variable: the ordered logit, probit and their kin."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from formulacv.errors import ArgumentError, DataError, check_choice, listed, warn
from formulacv.formula.values import Factor, Floats
from formulacv.inputs import Column, Data, TimeIndex
from formulacv.models.outcomes.base import Part, written_call
from formulacv.models.outcomes.classes import ClassesEstimate, ClassesFit, OfClasses
from formulacv.models.outcomes.likelihood import objective_of
from formulacv.models.regression.separation import takes_limit
from formulacv.parallel import serial_blas
from formulacv.report.labels import labels
from formulacv.report.outcomes import polr_print, polr_summary
from formulacv.report.tables import Printout
from formulacv.sample.problem import Problem
from formulacv.solvers.distributions import critical_value
from formulacv.solvers.likelihood.latent import LINKS, Tails, near_logit
from formulacv.solvers.likelihood.newton import Density, LinearPredictor, maximise, profile_limit
from formulacv.verbs.fit import as_fit
from formulacv.verbs.registry import Example, register

_METHODS = {"logistic": "logit"} | {name: name for name in ("probit", "loglog", "cloglog", "cauchit")}


@dataclass(frozen=True, eq=False, repr=False)
class Ordered(OfClasses):
    method: str = "logistic"

    function = "polr"

    def __post_init__(self) -> None:
        check_choice("method", self.method, _METHODS)

    @serial_blas()
    def estimate(self, problem: Problem) -> "PolrEstimate":
        node = problem.terms.left
        sample = problem.sample
        link = _METHODS[self.method]
        if not problem.terms.intercept:
            if not self.takes_limits(sample):
                warn("polr's thresholds are intercepts, so the formula's intercept stays, as in R.")
            problem = Problem(sample, (replace(problem.terms, intercept=True),))
        response, _, shares = self.read(problem)
        if response.trials is not None or (isinstance(value := sample.frame[node], Factor) and value.text):
            raise node.error(
                "polr needs a factor, whose levels give the classes' order. Write factor(y, levels = c(...)) "
                f"with {listed(response.levels)} in order, and give any counts as weights.",
                DataError,
            )
        # Only the classes that these rows have get thresholds.
        present = shares > 0
        ends = np.cumsum(shares[shares > 0])
        codes = response.y @ (np.cumsum(present) - 1.0)
        count = len(ends) - 1
        middles = ends - shares[present] / 2
        part = Part.of(problem, near_logit(np.log(middles / (1 - middles)), link)[codes.astype(int)], skip=1)
        plain = objective_of(partial(_density, link=link), [part], sample, codes)
        columns, _, offset = plain.indexes[0]
        bounds = []
        # A row's two predictors are the ends of its class's interval, less x b.
        for cut, infinite in ((plain.y, np.inf), (plain.y - 1, -np.inf)):
            own = cut == np.arange(count)[:, None]
            shift = np.where((cut < 0) | (cut == count), infinite, 0 if offset is None else -offset)
            bounds.append(LinearPredictor(np.concatenate([-columns, own]), slice(None), shift))
        objective = replace(plain, indexes=bounds)
        spread = np.sqrt(1 + part.start @ part.start / 2)
        cuts = near_logit(np.log(ends[:-1] / (1 - ends[:-1])), link) * spread
        start = np.append(part.start * spread, cuts + (0 if offset is None else plain.weights @ offset))
        if not np.isfinite(objective.value(start)):
            start[: part.width] = 0
        found = maximise(objective, start)
        return PolrEstimate(
            self, problem, [part], objective, found, dict(zip(response.levels, shares))
        ).accepted()


def _between(upper: Tails, lower: Tails) -> Floats:
    """The probability of an interval, from the smaller tails."""
    return np.where(lower.below > 0.5, lower.above - upper.above, upper.below - lower.below)


def _density(predictors: list[Floats], y: Floats, link: str) -> Density:
    upper, lower = map(LINKS[link], predictors)
    chance = _between(upper, lower)
    a = upper.density / chance
    b = -lower.density / chance
    return Density(np.log(chance), [a, b], [a * (upper.bend - a), -a * b, b * (lower.bend - b)])


@dataclass(frozen=True, eq=False, repr=False)
class PolrEstimate(ClassesEstimate):
    model: Ordered

    @property
    def estimator_name(self) -> str:
        return f"Ordered {self.model.method.replace('logistic', 'logit')}"

    @serial_blas()
    def profile_limits(self, level: float) -> Floats:
        drop = critical_value(level, np.inf) ** 2 / 2 / self._weight
        limits = np.full((self.n_coefficients, 2), np.nan)
        for at in np.flatnonzero(~self.undefined[: self.n_coefficients]):
            row = self.to_values[at]
            limits[at] = [profile_limit(self.objective, self.maximum, row, drop, way) for way in (-1, 1)]
        return limits

    @cached_property
    def names(self) -> list[str]:
        return [*self.parts[0].design.names[1:], *(f"{low}|{high}" for low, high in pairwise(self.levels))]

    @cached_property
    def _cuts(self) -> Any:
        """Each threshold's place among -inf, those that were estimated, and inf."""
        return np.cumsum(np.array(list(self.shares.values())) > 0)[:-1]

    @cached_property
    def to_values(self) -> Floats:
        whole = super().to_values
        count = self.n_coefficients
        # The solver's columns are centred, and the thresholds take up the intercept that this gives them.
        cuts = np.zeros((len(whole) - count + 1, self.rank))
        cuts[1:-1] = whole[count + 1 :] - whole[0]
        return np.concatenate([whole[1 : count + 1], cuts[self._cuts]])

    @cached_property
    def values(self) -> Floats:
        ends = np.zeros(self.rank - self.parts[0].width + 2)
        ends[[0, -1]] = -np.inf, np.inf
        return super().values + np.append(np.zeros(self.n_coefficients), ends[self._cuts])

    def from_predictors(self, type: str, predictors: list[Floats]) -> Floats:
        eta, *cuts = predictors
        ends: Any = [-np.inf, *cuts, np.inf]
        tails = [LINKS[_METHODS[self.model.method]](ends[at] - eta) for at in (0, *self._cuts, -1)]
        return np.array([_between(upper, lower) for lower, upper in pairwise(tails)]).T


@as_fit.register(PolrEstimate)
class PolrFit(ClassesFit):
    """What `polr` returns. As in R, `tidy` and `vcov` end with the thresholds, and `coef` does not."""

    @property
    def zeta(self) -> pd.Series:
        """The thresholds between the classes. R: ``fit$zeta``."""
        estimate = self._estimate
        every = pd.Series(estimate.estimates, labels(estimate.names), name="zeta", copy=True)
        return every.iloc[estimate.n_coefficients :]

    def summary(self) -> Printout:
        """R's printout of ``summary(fit)``."""
        table = self.tidy()
        count = self._estimate.n_coefficients
        call = written_call(self._estimate)
        return Printout(
            polr_summary(call, table.iloc[:count], table.iloc[count:], self.glance(), self._notes())
        )

    def __repr__(self) -> str:
        return polr_print(written_call(self._estimate), self.coef(), self.zeta, self.glance())


@register(Ordered, Example("grade ~ {terms}"))
def polr(
    formula: str,
    data: Data | None = None,
    *,
    method: str = "logistic",
    weights: Column | None = None,
    subset: Column | None = None,
    contrasts: dict[str, Any] | None = None,
    separation: str = "error",
    index: TimeIndex | None = None,
    na_action: str = "na.omit",
    start: ArrayLike | None = None,
    Hess: bool = True,
) -> PolrFit:
    """Fit ``P(y <= k) = F(zeta[k] - x b)`` to ordered classes, by maximum likelihood.

    The response is a factor, whose levels give the order, or whole numbers. `method` names F: "logistic",
    "probit", "loglog", "cloglog" or "cauchit". The thresholds are the fit's `zeta`, and take the place of an
    intercept. `Hess` does nothing, since the standard errors are always there. Nor does `start` change the
    result, since the likelihood has one maximum.

    R: ``MASS::polr(formula, data, weights, method = , Hess = TRUE)``

    >>> from formulacv import load_data, polr
    >>> fit = polr("education ~ log(wage) + jobclass", load_data("wage"))
    >>> fit.coef().round(3).tolist(), fit.zeta.round(3).tolist()
    ([2.727, 0.899], [10.362, 12.667, 13.772, 15.336])
    """
    model = Ordered.of(formula, method=method, limits=takes_limit(separation))
    problem = model.problem(
        data, weights=weights, subset=subset, contrasts=contrasts, index=index, na_action=na_action
    )
    estimate = model.estimate(problem)
    if start is not None:
        _check_start(start, estimate)
    return PolrFit(estimate)


def _check_start(start: Any, estimate: PolrEstimate) -> None:
    """The other methods' likelihoods are concave, so no start can change their maximum."""
    if estimate.model.method == "cauchit":
        raise ArgumentError("the cauchit fit always climbs from a start of its own; leave out start=.")
    count = len(estimate.names)
    if np.shape(start) != (count,) or np.asarray(start).dtype.kind not in "iuf":
        raise ArgumentError(f"start needs {count} numbers, for {listed(estimate.names)}; or leave it out.")
