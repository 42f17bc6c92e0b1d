"""Newton's method by finite differences, for a smooth function of a few parameters that are of size 1."""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from formulacv.solvers.arrays import Floats

_STEP = 2e-4
_MAX_STEPS = 200
_MAX_HALVINGS = 25
_LONGEST = 1.0
# The search ends with a step that is shorter than this.
_SHORT = 1e-7

Function = Callable[[Floats], float]


def slopes(function: Callable[[Floats], Floats], point: Floats) -> Floats:
    """A function's derivatives, in a row for each parameter."""
    nudges = _STEP * np.eye(len(point))
    return np.array([(function(point + nudge) - function(point - nudge)) / (2 * _STEP) for nudge in nudges])


def hessian(function: Function, point: Floats, step: float = 10 * _STEP) -> Floats:
    """A function's second derivatives. The step is longer than a slope's, since rounding matters more."""
    value = function(point)
    nudges = step * np.eye(len(point))
    bends = [function(point + nudge) + function(point - nudge) - 2 * value for nudge in nudges]
    found = np.diag(bends)
    for row, column in combinations(range(len(point)), 2):
        both = nudges[row] + nudges[column]
        together = function(point + both) + function(point - both) - 2 * value
        found[row, column] = found[column, row] = (together - bends[row] - bends[column]) / 2
    return found / step**2


def minimum(function: Function, point: Floats, curvature: Floats | None = None) -> Floats | None:
    """A local minimum, or None if none is reached. `curvature` is a guess at the Hessian.

    The Hessian is updated from the gradients, and worked out again only when the steps stop shrinking.
    """
    value = function(point)
    last_length = np.inf
    last: tuple[Floats, Floats] | None = None
    for _ in range(_MAX_STEPS):
        gradient = slopes(function, point)  # type: ignore[arg-type]
        if last and curvature is not None:
            curvature = _updated(curvature, point - last[0], gradient - last[1])
        last = point, gradient
        step = None if curvature is None else _downhill(gradient, curvature)
        if step is None or np.abs(step).max() > max(last_length / 2, _SHORT):
            curvature = hessian(function, point)
            if not np.isfinite(curvature).all():
                return None
            step = _downhill(gradient, curvature)
        last_length = np.abs(step).max()
        if last_length < 10 * _SHORT:
            return point + step
        for _ in range(_MAX_HALVINGS):
            trial = function(point + step)
            if trial < value:
                break
            step /= 2
            # Rounding hides so small a gain.
            if abs(gradient @ step) < 1e-14 * (abs(value) + 1) and np.isfinite(trial):
                return point
        else:
            return point
        point = point + step
        value = trial
    return None


def _updated(curvature: Floats, move: Floats, change: Floats) -> Floats:
    """The BFGS update of a Hessian, after a move that changed the gradient so."""
    expected = curvature @ move
    if min(move @ change, move @ expected) <= 0:
        return curvature
    return (
        curvature
        + np.outer(change, change) / (move @ change)
        - np.outer(expected, expected) / (move @ expected)
    )


def _downhill(gradient: Floats, curvature: Floats) -> Floats:
    """Newton's step, kept short. It is longer where the function is concave, as at a variance of 0."""
    sizes, vectors = np.linalg.eigh(curvature)
    along = gradient @ vectors
    least = 1e-7 * np.abs(sizes).max() + 1e-300
    lengths = np.minimum(np.abs(along) / np.maximum(np.abs(sizes), least), _LONGEST)
    lengths[sizes < -1e3 * least] = np.maximum(lengths[sizes < -1e3 * least], _LONGEST / 4)
    return -vectors @ np.copysign(lengths, along)


def inverse_where_curved(bends: Floats) -> Floats:
    """A Hessian's inverse, leaving out the flat directions that a singular fit has."""
    sizes, vectors = np.linalg.eigh(bends)
    curved = sizes > 1e-7 * np.abs(sizes).max()
    return vectors[:, curved] / sizes[curved] @ vectors[:, curved].T
