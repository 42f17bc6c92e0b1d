"""Fisher scoring for a Poisson mean, with the effects swept out of each step.

The columns stay swept from one step to the next, so each sweep has only a small correction to make, and the
early ones can be rough. Whatever a rough sweep leaves, the step is still an exact sum of slopes and effects.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from formulacv.errors import FitError
from formulacv.formula.values import Floats
from formulacv.models.transformed.absorbed import Absorbed
from formulacv.models.transformed.columns import Columns, Equation
from formulacv.models.transformed.levels import Levels
from formulacv.sample.problem import Problem
from formulacv.solvers.absorb.equations import TOLERANCE, Equations
from formulacv.solvers.absorb.rank import Freedom

MAX_STEPS = 200
# Scoring ends with a step whose root mean square, on the log scale, is below this.
_SMALL_STEP = 1e-7
# A step proves separation if it lowers some zeros' means by a factor of e, and moves no other row by this.
_STILL = 1e-5


def poisson_scoring(equation: Equation, problem: Problem, levels: Levels | None) -> dict[str, Any]:
    """The fields of a `FepoisFit`."""
    y = problem.y
    prior = problem.weights
    matrix = equation.matrix(problem)
    effects = levels and levels.effects
    positive = (y > 0) & (prior > 0)
    # A level with only zeros has a mean of zero, so its rows have no more to say.
    active = prior
    barren = np.zeros(0, bool)
    if effects:
        whole = Freedom(Equations(effects, None if prior.all() else prior))
        barren = whole.present & (
            np.bincount(np.concatenate(effects.at(positive).codes), None, effects.levels) == 0
        )
        active = prior * ~effects.total(barren).astype(bool) if barren.any() else prior

    each = np.eye(matrix.shape[1])
    swept = np.zeros((len(barren), matrix.shape[1]))
    slopes = np.zeros(len(each) - 1)
    values = np.zeros(len(barren))
    mu = y + 0.2 * min(np.average(y, weights=prior), np.median(y[:10_000]) + 1)
    eta = np.zeros(len(y)) + (0 if problem.offset is None else problem.offset)
    start = True
    equations = None
    before = None
    regressors = None
    rank = -1
    size = 1.0
    fitness = -np.inf
    directions = []
    for _ in range(MAX_STEPS):
        weights = active * mu
        working = y / mu - 1
        if start:
            working += np.log(mu) - eta
        matrix[:, -1] = working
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
        step = working - columns.values(solved.residual)
        steps = -solved.residual[:-1], swept @ solved.residual

        moves = step if active.all() else step[active > 0]
        size = np.sqrt(weights @ step**2 / weights.sum())
        lowest = moves.min()
        highest = moves.max()
        if not start and lowest < -0.5 and highest < _STILL and step[positive].min() > -_STILL:
            spreads = np.abs(matrix[:, :-1]).max(axis=0, where=(active > 0)[:, None], initial=0)
            directions.append((np.where(np.abs(steps[0]) * spreads > 1e-2, steps[0], 0), steps[1]))
            active = active * (step > -1e-2)
            regressors = None
            continue
        share, (eta, mu, fitness) = _line_search(eta, step, y, active, fitness)
        slopes = slopes + share * steps[0]
        values = values + share * steps[1]
        if not start and exact and size < _SMALL_STEP and max(-lowest, highest) < 1e-3:
            break
        start = False
    else:
        raise FitError(
            f"the Poisson fit of {problem.terms.left} did not converge in {MAX_STEPS} steps. Look for "
            "extreme values of the response or the regressors, or for terms that nearly predict the zeros."
        )

    # The fit takes the last step's triangle, with the estimates in place of that step.
    last = solved.solution
    if directions or last.aliased.any():
        last = equation.solve(columns).solution
    solution = replace(last, whitened=last.r @ slopes[last.kept] + last.dependent @ slopes[last.aliased])
    values += swept[:, :-1] @ (slopes - solution.spread(solution.whitened, equation.basis.to_design))
    absorbed = None
    if levels and equations:
        absorbed = Absorbed(levels, Freedom(equations), np.where(barren, -np.inf, values), whole.rank)
    mu[(active == 0) & (prior > 0)] = 0
    last_step = {"columns": columns, "solved": replace(solved, solution=solution), "effects": absorbed}
    return last_step | {"mu": mu, "slopes": rank, "directions": tuple(directions)}


def _line_search(
    eta: Floats, step: Floats, y: Floats, weights: Floats, fitness: float
) -> tuple[float, tuple[Floats, Floats, float]]:
    """Halve the step until the log-likelihood is no worse. Gives the share taken, and where that leads."""
    for share in 0.5 ** np.arange(60):
        new = eta + share * step
        mu = np.exp(np.clip(new, -300, 300))
        if (reached := weights @ (y * new - mu)) >= fitness - 1e-10 * abs(fitness):
            break
    return share, (new, mu, reached)
