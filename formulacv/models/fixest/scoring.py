"""Fisher scoring for any family, with the effects swept out of each step.

The columns stay swept from one step to the next, so each sweep has only a small correction to make, and the
early ones can be rough. Whatever a rough sweep leaves, the step is still an exact sum of slopes and effects.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from formulacv.errors import FitError
from formulacv.formula.values import Floats
from formulacv.models.fixest.likelihood import Likelihood
from formulacv.models.transformed.absorbed import Absorbed
from formulacv.models.transformed.columns import Columns, Equation
from formulacv.models.transformed.levels import Levels
from formulacv.sample.problem import Problem
from formulacv.solvers.absorb.effects import Effects
from formulacv.solvers.absorb.equations import TOLERANCE, Equations
from formulacv.solvers.absorb.slope_rank import freedom_of

MAX_STEPS = 200
# Scoring ends with a step whose root mean square, on the link's scale, is below this.
_SMALL_STEP = 1e-7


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
    settled = False
    for _ in range(MAX_STEPS):
        by_fisher = likelihood.is_canonical or guessed is not None or settled
        weights, working = (likelihood.working if by_fisher else likelihood.observed)(point, active)
        matrix[:, -1] = working if guessed is None else working + guessed
        # Which columns are collinear is decided on exact sweeps: the first, and those near the end.
        exact = regressors is None or size < 1e-3
        if effects:
            equations = Equations(effects, weights, equations)
            swept[:, -1] = 0
            found, lengths = equations.sweep(matrix, TOLERANCE if exact else min(size / 100, 1e-3))
            equations.retire()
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

        if settled:
            break
        size, largest = likelihood.sizes(point, step, weights)
        if guessed is None and likelihood.runs_off(step, active):
            spreads = np.abs(matrix[:, :-1]).max(axis=0, where=(active > 0)[:, None], initial=0)
            directions.append((np.where(np.abs(steps[0]) * spreads > 1e-2, steps[0], 0), steps[1]))
            active = _still_active(active * ~likelihood.leaving(step), problem)
            point = likelihood.at(point.eta, active)
            regressors = None
            continue
        if guessed is None and effects and effects.has_slopes and largest > 1e-2:
            of_levels = likelihood.levels_running_off(effects, steps[1], active)
            if of_levels is not None:
                directions.append((np.zeros(len(slopes)), of_levels))
                active = _still_active(active * ~likelihood.leaving(effects.total(of_levels)), problem)
                point = likelihood.at(point.eta, active)
                regressors = None
        share, point = likelihood.line_search(point, step, active)
        slopes = slopes + share * steps[0]
        values = values + share * steps[1]
        del step, working
        if guessed is not None:
            guessed = None if share == 1 else (1 - share) * guessed
            point = point if guessed is None else point._replace(fitness=-np.inf)
        elif exact and size < _SMALL_STEP and largest < 1e-3:
            if by_fisher:
                break
            # The covariance needs the expected information, which takes one more pass.
            settled = True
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
        equations.release()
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
