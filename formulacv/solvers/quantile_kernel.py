"""The steps of `quantile.py`, compiled."""

import numpy as np

from formulacv.jit import inner, kernel
from formulacv.solvers.arrays import Floats, Integers


@kernel
def descend(
    x: Floats, residuals: Floats, weights: Floats, tau: float, gradient: Floats
) -> tuple[Floats, Integers, Floats, bool]:
    """Minimise the check loss of `residuals - step @ x`, less `gradient @ step` for the other rows.

    Returns the step, the basis, each row's side, and whether that is the minimum. Row j of `edges` raises
    the fit by 1 at the basis's row j, and holds it at the others. The basis starts empty, marked by -1.
    """
    p, n = x.shape
    step = np.zeros(p)
    edges = np.zeros((p, p))
    basis = np.full(p, -1)
    gradient = gradient.copy()
    sides = np.zeros(n)
    rates = np.zeros(n)
    times = np.zeros(n)
    rows = np.full(n, 0)
    for i in range(n):
        sides[i] = -1.0 if residuals[i] < 0 else 1.0
        rates[i] = weights[i] * (tau - (residuals[i] < 0))
    for j in range(p):
        edges[j, j] = 1.0
        gradient[j] += _dot(x[j], rates)
    for iteration in range(1000 * p + n):
        # The first p steps fill the basis. After that, the steepest edge is taken.
        chosen = -1
        direction = 0.0
        slope = 0.0
        steepest = 0.0
        for j in range(p):
            gain = _dot(edges[j], gradient)
            weight = weights[basis[j]] if basis[j] >= 0 else 0.0
            edge_slope = min(weight * (1 - tau) - gain, weight * tau + gain)
            steepness = edge_slope / np.sqrt(_dot(edges[j], edges[j]))
            if j == iteration or (
                iteration >= p and basis[j] >= 0 and edge_slope < -1e-10 * weight and steepness < steepest
            ):
                chosen = j
                direction = 1.0 if gain >= 0 else -1.0
                slope = edge_slope
                steepest = steepness
        if chosen < 0:
            return step, basis, sides, basis.min() >= 0
        edge = edges[chosen]
        rates[:] = 0.0
        for j in range(p):
            _add(rates, direction * edge[j], x[j])
        for j in range(p):
            if basis[j] >= 0:
                rates[basis[j]] = 0.0
        crossings = 0
        least = 1e-10 * np.sqrt(_dot(edge, edge))
        for i in range(n):
            rows[crossings] = i
            crossings += sides[i] * rates[i] > least
        for at in range(crossings):
            times[at] = max(residuals[rows[at]] / rates[rows[at]], 0.0)
        stop = _turning_point(times, rows, crossings, rates, weights, -slope)
        if stop < 0:
            if iteration < p:
                continue
            break
        length = times[stop]
        entering = rows[stop]
        leaving = basis[chosen]
        _add(residuals, -length, rates)
        _add(step, direction * length, edge)
        for i in rows[:stop]:
            _add(gradient, -sides[i] * weights[i], x[:, i])
            sides[i] = -sides[i]
        _add(gradient, -weights[entering] * (tau - (sides[entering] < 0)), x[:, entering])
        if leaving >= 0:
            residuals[leaving] = -direction * length
            sides[leaving] = -direction
            _add(gradient, weights[leaving] * (tau - (direction > 0)), x[:, leaving])
        residuals[entering] = 0.0
        basis[chosen] = entering
        pivot = direction * rates[entering]
        for j in range(p):
            edge[j] /= pivot
        for j in range(p):
            if j != chosen:
                _add(edges[j], -_dot(edges[j], x[:, entering]), edge)
    return step, basis, sides, False


@inner
def _turning_point(
    times: Floats, rows: Integers, count: int, rates: Floats, weights: Floats, fall: float
) -> int:
    """The place of the crossing at which the loss stops falling, or -1. Earlier ones are moved before it."""
    low = 0
    high = count
    found = -1
    while low < high:
        # As in quickselect, but the pivot is the least of a few, since the answer is usually early.
        place = low
        for at in range(low, high, max((high - low) // 4, 8)):
            place = at if times[at] < times[place] else place
        pivot = times[place]
        row = rows[place]
        middle = low
        rise = 0.0
        times[place] = times[high - 1]
        rows[place] = rows[high - 1]
        for at in range(low, high - 1):
            if times[at] < pivot or (times[at] == pivot and at % 2):
                rise += weights[rows[at]] * abs(rates[rows[at]])
                times[at], times[middle] = times[middle], times[at]
                rows[at], rows[middle] = rows[middle], rows[at]
                middle += 1
        times[high - 1] = times[middle]
        rows[high - 1] = rows[middle]
        times[middle] = pivot
        rows[middle] = row
        rise += weights[row] * abs(rates[row])
        if rise >= fall:
            found = middle
            high = middle
        else:
            low = middle + 1
            fall = fall - rise
    return found


@inner
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@inner
def _add(target: Floats, factor: float, values: Floats) -> None:
    for i in range(len(target)):
        target[i] += factor * values[i]
