"""The search for smoothing parameters: on a grid, since there can be several minima, and then by Newton.

`shapes` has a row for each smoothing parameter: the diagonal of its penalty, with a geometric mean of 1.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from formulacv.solvers.arrays import Floats
from formulacv.solvers.smooths.criteria import Criterion, Summaries
from formulacv.solvers.smooths.penalised import Penalised, PenalisedSquares, Solved

# For columns of length 1, log smoothing parameters beyond these change no fit.
_LEAST = -18.0
_MOST = 30.0
_GRID = np.arange(-14, 16.1, 0.5)
_MAX_STEPS = 200
_MAX_HALVINGS = 25
_LONGEST_STEP = 3.0
# The search ends when no slope of the criterion is larger.
_FLAT = 1e-7


class Chosen(NamedTuple):
    """The fit at the best smoothing parameters."""

    solved: Solved
    # Each smoothing parameter's share of the penalty's diagonal.
    penalties: Floats
    # The criterion's Hessian by their logarithms.
    hessian: Floats


def best_on_grid(problem: PenalisedSquares, criterion: Criterion, shapes: Floats, logs: Floats) -> Floats:
    """Log smoothing parameters that are each, in turn, the best on a grid while the others are held."""
    logs = logs.copy()
    for _ in range(1 if len(logs) == 1 else 2):
        for which in range(len(logs)):
            logs[which] = _GRID[0]
            values = criterion.value(_along(problem, np.exp(logs) @ shapes, shapes[which]))
            logs[which] = _GRID[np.argmin(values)]
    return logs


def _along(problem: PenalisedSquares, least: Floats, shape: Floats) -> Summaries:
    """The fits as one penalty grows along the grid from `least`. One decomposition gives them all."""
    growth = (np.exp(_GRID) - np.exp(_GRID[0]))[:, None]
    # Decomposed in the middle of the grid, the matrices are well conditioned at both of its ends.
    middle = np.diag(least + shape) + problem.information
    units = np.sqrt(middle.diagonal())
    shares, vectors = eigh(np.diag(shape / units**2), middle / np.outer(units, units), check_finite=False)
    vectors /= units[:, None]
    shares = shares.clip(0, 1)
    sizes = np.maximum(1 - shares, 1e-16) + growth * shares
    coefficients = (problem.products @ vectors / sizes) @ vectors.T
    penalties = least + growth * shape
    informed = np.einsum("ij,ij->j", vectors, problem.information @ vectors)
    return Summaries(
        problem.rss(coefficients),
        (penalties * coefficients**2).sum(axis=1),
        (informed / sizes).sum(axis=1),
        np.log(sizes).sum(axis=1) - np.log(penalties[:, least > 0]).sum(axis=1),
    )


def minimised(
    problem: Penalised,
    criterion: Criterion,
    shapes: Floats,
    logs: Floats,
    near: Floats | None = None,
    is_held: bool = False,
) -> Chosen | None:
    """The nearest minimum to some log smoothing parameters; None if the model cannot be fitted at those.

    With `is_held`, it is the fit at just those.
    """

    def tried(logs: Floats, near: Floats | None) -> tuple[Solved | None, float]:
        solved = problem.solve(np.exp(logs) @ shapes, near)
        return solved, np.inf if solved is None else float(criterion.value(Summaries.of(solved)))

    solved, value = tried(logs, near)
    if solved is None:
        return None
    for _ in range(_MAX_STEPS):
        penalties = np.exp(logs)[:, None] * shapes
        gradient, hessian = criterion.derivatives(problem, solved, penalties)
        chosen = Chosen(solved, penalties, hessian)
        is_blocked = np.where(gradient < 0, logs >= _MOST, logs <= _LEAST)
        moving = (np.abs(gradient) > _FLAT) & ~is_blocked
        if is_held or not moving.any():
            break
        step = np.zeros(len(logs))
        step[moving] = _newton_step(gradient[moving], hessian[np.ix_(moving, moving)])
        # On its way to a straight line a smooth takes steps of about 1 for ever, so longer ones are tried.
        steps = [np.where(step > 0.9, step + 5, step)] * bool((step > 0.9).any())
        steps += [step / 2**halvings for halvings in range(_MAX_HALVINGS)]
        for step in steps:
            moved = (logs + step).clip(_LEAST, _MOST)
            trial, trial_value = tried(moved, solved.coefficients)
            if trial and trial_value <= value + 1e-13 * (abs(value) + criterion.rows):
                break
        else:
            break
        logs = moved
        solved = trial
        value = trial_value
    return chosen


def _newton_step(gradient: Floats, hessian: Floats) -> Floats:
    """Newton's step, turned downhill where the criterion is concave, and kept short."""
    sizes, vectors = np.linalg.eigh(hessian)
    along = gradient @ vectors
    return -vectors @ (along / np.maximum(np.abs(sizes), np.abs(along) / _LONGEST_STEP + 1e-300))
