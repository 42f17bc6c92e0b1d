"""Fisher scoring for any family, with the effects swept out of each step.

The columns stay swept from one step to the next, so each sweep has only a small correction to make, and the
early ones can be rough. Whatever a rough sweep leaves, the step is still an exact sum of slopes and effects.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from formulacv.contract.families import Family
from formulacv.errors import FitError
from formulacv.formula.values import Floats
from formulacv.models.transformed.absorbed import Absorbed
from formulacv.models.transformed.columns import Columns, Equation
from formulacv.models.transformed.levels import Levels
from formulacv.sample.problem import Problem
from formulacv.solvers.absorb.effects import Effects
from formulacv.solvers.absorb.equations import TOLERANCE, Equations
from formulacv.solvers.absorb.slope_rank import freedom_of
from formulacv.solvers.arrays import Mask

MAX_STEPS = 500
# Scoring ends with a step whose root mean square, on the link's scale, is below this.
_SMALL_STEP = 1e-7
# A step proves separation if it takes some rows far towards their bounds, and moves no other row by this.
_STILL = 1e-5
# How far that is. The other links have thin tails, in which steps are short.
_FAR = {"log": 0.5, "logit": 0.5, "cauchit": 0.5}
# The links whose scale depends on the response's units.
_WITH_UNITS = ("identity", "inverse", "1/mu^2", "sqrt")


class _Point(NamedTuple):
    """The linear predictor, the means, and the log-likelihood up to a constant."""

    eta: Floats
    mu: Floats
    fitness: float


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A family and a response. Poisson's log link and the logit have shorter formulas than the rest."""

    family: Family
    y: Floats

    @property
    def is_poisson(self) -> bool:
        family = self.family
        return (family.distribution, family.link, family.theta) == ("poisson", "log", np.inf)

    @property
    def is_logit(self) -> bool:
        return (self.family.distribution, self.family.link) == ("binomial", "logit")

    @cached_property
    def escape(self) -> np.ndarray[Any, np.dtype[np.int8]] | None:
        """1 or -1 for a row that is fitted ever better as its predictor rises or falls without end."""
        signs = self.family.escape(self.y)
        return None if signs is None else signs.astype(np.int8)

    def inside(self) -> dict[int, Mask]:
        """For the sign of each bound that a mean can run off to, the rows that are not at that bound."""
        if self.escape is None:
            return {}
        has_top = self.family.distribution == "binomial" and self.family.link != "log"
        return {sign: self.escape != sign for sign in ([-1, 1] if has_top else [-1])}

    def start(self, weights: Floats) -> _Point:
        y = self.y
        if self.is_poisson:
            mu = y + 0.2 * min(np.average(y, weights=weights), np.median(y[:10_000]) + 1)
            return _Point(np.log(mu), mu, -np.inf)
        if self.is_logit:
            mu = (y + 0.5) / 2
            return _Point(np.log(mu / (1 - mu)), mu, -np.inf)
        eta = self.family.start(y, np.ones(len(y)))
        return _Point(eta, self.family.mean(eta), -np.inf)

    def at(self, eta: Floats, weights: Floats) -> _Point:
        """Its `fitness` is NaN if a mean is outside the family's range."""
        if self.is_poisson:
            mu = np.exp(np.clip(eta, -300, 300))
            return _Point(eta, mu, float(weights @ (self.y * eta - mu)))
        if self.is_logit:
            mu = 1 / (1 + np.exp(-np.clip(eta, -30, 30)))
            # The last term makes up for the bound on the mean's logarithm.
            by_row = (self.y - 1) * eta + np.log(mu) + np.minimum(eta + 30, 0)
            return _Point(eta, mu, float(weights @ by_row))
        with np.errstate(all="ignore"):
            mu = self.family.mean(eta)
            counted = slice(None) if weights.all() else weights > 0
            deviance = self.family.deviance_at(self.y[counted], eta[counted], mu[counted], weights[counted])
        return _Point(eta, mu, -deviance / 2)

    def working(self, point: _Point, weights: Floats) -> tuple[Floats, Floats]:
        """The working weights and residuals."""
        with np.errstate(all="ignore"):
            own, residuals = self.family.working(self.y, point.eta, point.mu)
        own *= weights
        if not weights.all():
            # A row without weight may have a mean outside the family's range.
            own[weights == 0] = 0
            residuals[~np.isfinite(residuals) & (weights == 0)] = 0
        return own, residuals

    def runs_off(self, step: Floats, weights: Floats) -> Mask | None:
        """If the step proves separation, the rows that it takes towards their bounds."""
        if self.escape is None:
            return None
        counted = slice(None) if weights.all() else weights > 0
        outward = step * self.escape
        if outward[counted].min() < -_STILL or outward[counted].max() < _FAR.get(self.family.link, 0.02):
            return None
        if np.abs(step[(self.escape == 0) & (weights > 0)]).max(initial=0) > _STILL:
            return None
        return outward > 1e-2

    def line_search(self, point: _Point, step: Floats, weights: Floats) -> tuple[float, _Point]:
        """Halve the step until the likelihood is no worse. Gives the share taken, and where that leads."""
        for share in 0.5 ** np.arange(60):
            new = self.at(point.eta + share * step, weights)
            if new.fitness >= point.fitness - 1e-10 * abs(point.fitness):
                break
        return share, new


def fisher_scoring(
    likelihood: Likelihood, equation: Equation, problem: Problem, levels: Levels | None
) -> dict[str, Any]:
    """The fields of a `FeglmEstimate`."""
    prior = problem.weights
    matrix = equation.matrix(problem)
    effects = levels and levels.effects
    active = prior
    limits = np.zeros(0)
    if effects:
        effects_rank = freedom_of(Equations(effects, None if prior.all() else prior)).rank
        limits, active = _levels_at_bounds(likelihood, effects, prior)

    each = np.eye(matrix.shape[1])
    swept = np.zeros((len(limits), matrix.shape[1]))
    slopes = np.zeros(len(each) - 1)
    values = np.zeros(len(limits))
    point = likelihood.start(prior)
    # The part of the first guess that is no sum of slopes and effects. The first whole step removes it.
    guessed: Floats | None = point.eta - (0 if problem.offset is None else problem.offset)
    equations = None
    before = None
    regressors = None
    rank = -1
    size = 1.0
    directions = []
    for _ in range(MAX_STEPS):
        weights, working = likelihood.working(point, active)
        matrix[:, -1] = working if guessed is None else working + guessed
        # Which columns are collinear is decided on exact sweeps: the first, and those near the end.
        exact = regressors is None or size < 1e-3
        if effects:
            equations = Equations(effects, weights, equations)
            swept[:, -1] = 0
            found, lengths = equations.sweep(matrix, TOLERANCE if exact else min(size / 100, 1e-3))
            swept = swept + found
            before = lengths if before is None else before
        columns = Columns(matrix, weights, before, swept)
        if regressors is None:
            solved = equation.solve(columns)
            regressors = each[:, :-1] * ~solved.solution.aliased
            rank = max(rank, solved.solution.rank)
        else:
            solved = columns.regress(each[-1], regressors, tolerance=1e-13)
        step = np.subtract(working, columns.values(solved.residual), out=working)
        steps = -solved.residual[:-1], swept @ solved.residual

        size, largest = _sizes(likelihood.family, point.eta, step, weights)
        if guessed is None and (leaving := likelihood.runs_off(step, active)) is not None:
            spreads = np.abs(matrix[:, :-1]).max(axis=0, where=(active > 0)[:, None], initial=0)
            directions.append((np.where(np.abs(steps[0]) * spreads > 1e-2, steps[0], 0), steps[1]))
            active = _still_active(active * ~leaving, problem)
            point = likelihood.at(point.eta, active)
            regressors = None
            continue
        share, point = likelihood.line_search(point, step, active)
        slopes = slopes + share * steps[0]
        values = values + share * steps[1]
        if guessed is not None:
            guessed = None if share == 1 else (1 - share) * guessed
            point = point if guessed is None else point._replace(fitness=-np.inf)
        elif exact and size < _SMALL_STEP and largest < 1e-3:
            break
    else:
        raise FitError(
            f"the {likelihood.family.text} fit of {problem.terms.left} did not converge in {MAX_STEPS} "
            "steps. Look for extreme values of the response or the regressors, or for terms that nearly "
            "predict it perfectly. A link that keeps every mean in range, such as the log, is the easiest."
        )

    # The fit takes the last step's triangle, with the estimates in place of that step.
    last = solved.solution
    if directions or last.aliased.any():
        last = equation.solve(columns).solution
    solution = replace(last, whitened=last.r @ slopes[last.kept] + last.dependent @ slopes[last.aliased])
    values += swept[:, :-1] @ (slopes - solution.spread(solution.whitened, equation.basis.to_design))
    absorbed = None
    if levels and equations:
        absorbed = Absorbed(levels, freedom_of(equations), values + limits, effects_rank)
    perfect = (active == 0) & (prior > 0)
    point.mu[perfect] = likelihood.y[perfect]
    last_step = {"columns": columns, "solved": replace(solved, solution=solution), "effects": absorbed}
    return last_step | {"mu": point.mu, "slopes": rank, "directions": tuple(directions)}


def _levels_at_bounds(likelihood: Likelihood, effects: Effects, prior: Floats) -> tuple[Floats, Floats]:
    """Plus or minus infinity for an intercept whose rows are all at one bound; and the weights without them.

    The means of those rows are at the bound too, so they have no more to say.
    """
    limits = np.zeros(effects.levels)
    weighted = prior > 0
    present = (effects if weighted.all() else effects.at(weighted)).counts > 0
    for sign, off_bound in likelihood.inside().items():
        at_bound = present & (effects.at(off_bound & weighted).counts == 0)
        for effect in effects.intercepts:
            span = effects.spans[effect]
            limits[span][at_bound[span]] = sign * np.inf
    return limits, prior * ~effects.in_any(limits != 0) if limits.any() else prior


def _still_active(weights: Floats, problem: Problem) -> Floats:
    if not weights.any():
        raise FitError(
            f"the terms and effects predict {problem.terms.left} perfectly in every row, so there is no "
            "estimate. Drop the term that gives it away, or absorb fewer effects."
        )
    return weights


def _sizes(family: Family, eta: Floats, step: Floats, weights: Floats) -> tuple[float, float]:
    """A step's root mean square, and its largest move of a row that has weight, free of units."""
    total = weights.sum()
    unit = (np.sqrt(weights @ eta**2 / total) or 1) if family.link in _WITH_UNITS else 1
    moves = step if weights.all() else step[weights > 0]
    return np.sqrt(weights @ step**2 / total) / unit, max(-moves.min(), moves.max()) / unit
