"""Nonlinear least squares: Gauss-Newton steps, with SciPy's trust region for bounds and for hard problems.

Convergence is judged by Bates and Watts' *relative offset*: the size of the residuals' part that the
gradients could still explain, over the size of the rest.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from formulacv.parallel import stop_if_abandoned
from formulacv.solvers.arrays import Floats, Mask

# A gradient is collinear if the earlier ones leave less than this share of its length.
_COLLINEAR = 1e-7
# What is smaller than this share of the response is rounding error.
_ROUNDING = 1e-13

# How a search can end.
CONVERGED = "converged"
UNDEFINED = "undefined"
SINGULAR = "singular"
STALLED = "stalled"
UNFINISHED = "unfinished"


class Control(NamedTuple):
    """R's settings of the search, under R's names."""

    maxiter: int = 50
    tol: float = 1e-5
    minFactor: float = 1 / 1024
    warnOnly: bool = False
    scaleOffset: float = 0.0


@dataclass(frozen=True, eq=False)
class Squares:
    """A sum of squares. `gradients` are those of the fitted values, with a row for each parameter."""

    residuals: Callable[[Floats], Floats]
    gradients: Callable[[Floats], Floats]
    # The length of the response, which says what is only rounding error.
    size: float

    def holding(self, values: Floats, held: Mask) -> "Squares":
        """The same sum as a function of the parameters that are not `held` at their `values`."""

        def filled(free: Floats) -> Floats:
            whole = values.copy()
            whole[~held] = free
            return whole

        return replace(
            self,
            residuals=lambda free: self.residuals(filled(free)),
            gradients=lambda free: self.gradients(filled(free))[~held],
        )


class Minimum(NamedTuple):
    """Where a search ended, and how."""

    parameters: Floats
    rss: float
    ending: str
    steps: int
    offset: float = np.nan
    # The QR triangle of the gradients there.
    triangle: Floats = np.empty((0, 0))

    @property
    def collinear(self) -> Mask:
        """Which parameters have a gradient that the earlier ones explain."""
        return _collinear(self.triangle)


@np.errstate(all="ignore")
def minimise(squares: Squares, start: Floats, control: Control, lower: Floats, upper: Floats) -> Minimum:
    """The least sum of squares within the bounds. A start at which no step can be taken is not left."""
    is_bounded = np.isfinite(lower).any() or np.isfinite(upper).any()
    found = _gauss_newton(squares, start, control._replace(maxiter=0) if is_bounded else control)
    if not found.steps and found.ending in (UNDEFINED, SINGULAR):
        return found
    if not is_bounded and found.ending in (CONVERGED, UNFINISHED):
        return found
    rescued = _trust_region(squares, start, control, lower, upper)
    return rescued if is_bounded or rescued.ending == CONVERGED else found


def _gauss_newton(squares: Squares, parameters: Floats, control: Control) -> Minimum:
    """Each step is halved until it lowers the sum, and the next starts from twice that length."""
    residuals = squares.residuals(parameters)
    factor = 1.0
    steps = 0
    while True:
        stop_if_abandoned()
        found, explained = _assessed(squares, parameters, residuals, control, steps)
        if found.ending != UNFINISHED or steps >= control.maxiter:
            return found
        step = np.linalg.solve(found.triangle, explained)
        while factor >= control.minFactor:
            residuals = squares.residuals(parameters + factor * step)
            if residuals @ residuals <= found.rss:
                break
            factor /= 2
        else:
            # A gain that is smaller than the sum's rounding error cannot be seen.
            return found._replace(ending=CONVERGED if found.offset < 1e-7 else STALLED)
        parameters = parameters + factor * step
        factor = min(2 * factor, 1)
        steps += 1


def _assessed(
    squares: Squares, parameters: Floats, residuals: Floats, control: Control, steps: int
) -> tuple[Minimum, Floats]:
    """How a search would end here, and the residuals' part along each orthogonalised gradient."""
    from scipy.linalg.lapack import dgeqrf

    count = len(parameters)
    columns = np.vstack([squares.gradients(parameters), residuals]).T
    rss = float(residuals @ residuals)
    if not (np.isfinite(rss) and np.isfinite(columns.sum())):
        return Minimum(parameters, rss, UNDEFINED, steps), np.empty(0)
    whole = np.zeros((count + 1, count + 1))
    whole[: len(columns)] = np.triu(dgeqrf(columns, overwrite_a=True)[0][: count + 1])
    triangle = whole[:-1, :-1]
    explained = whole[:-1, -1]
    reach = np.linalg.norm(explained)
    rest = np.sqrt(whole[-1, -1] ** 2 + (len(residuals) - count) * control.scaleOffset**2)
    offset = reach / rest if reach else 0.0
    is_done = offset <= control.tol or reach <= _ROUNDING * squares.size
    ending = SINGULAR if _collinear(triangle).any() else CONVERGED if is_done else UNFINISHED
    return Minimum(parameters, rss, ending, steps, float(offset), triangle), explained


def _collinear(triangle: Floats) -> Mask:
    return ~(np.abs(triangle.diagonal()) > _COLLINEAR * np.sqrt(np.square(triangle).sum(axis=0)))


def _trust_region(squares: Squares, start: Floats, control: Control, lower: Floats, upper: Floats) -> Minimum:
    from scipy.optimize import least_squares

    # In these units SciPy's tolerances mean the same for any data.
    unit = squares.size or 1.0
    pinned = lower == upper
    free = squares.holding(start, pinned)
    parameters = start.copy()
    steps = 0
    if not pinned.all():
        result = least_squares(
            lambda values: free.residuals(values) / unit,
            start[~pinned],
            lambda values: np.nan_to_num(free.gradients(values).T / -unit),
            (lower[~pinned], upper[~pinned]),
            x_scale="jac",
            ftol=1e-14,
            xtol=1e-14,
            gtol=None,
            max_nfev=1 + 4 * control.maxiter,
        )
        parameters[~pinned] = result.x
        steps = result.njev - 1
    # SciPy stays just inside the bounds. A parameter is at one if a step of its own would take it across.
    gradients = squares.gradients(parameters)
    moves = gradients @ squares.residuals(parameters) / np.square(gradients).sum(axis=1)
    held = pinned | (parameters + moves <= lower) | (parameters + moves >= upper)
    parameters = np.where(held, np.where(moves < 0, lower, upper), parameters)
    judged = _gauss_newton(squares.holding(parameters, held), parameters[~held], control._replace(maxiter=0))
    whole = _gauss_newton(squares, parameters, control._replace(maxiter=0))
    ending = whole.ending if whole.ending in (UNDEFINED, SINGULAR) else judged.ending
    return whole._replace(ending=ending, steps=steps, offset=judged.offset)
