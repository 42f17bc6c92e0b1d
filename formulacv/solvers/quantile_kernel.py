"""The steps of `quantile.py`, compiled."""

from typing import Any

import numpy as np

from formulacv.jit import inner, kernel


@kernel
def descend(x: Any, residuals: Any, weights: Any, tau: float, pull: Any) -> Any:
    """Minimise the check loss of `residuals - step @ x`, less `pull @ step`, which stands for other rows.

    Returns the step, the basis, each row's side, and whether that is the minimum. Row j of `edges` raises
    the fit by 1 at the basis's row j, and holds it at the others. The basis starts empty, marked by -1.
    """
    p, n = x.shape
    step = np.zeros(p)
    edges = np.zeros((p, p))
    basis = np.full(p, -1)
    pull = pull.copy()
    sides = np.zeros(n)
    rates = np.zeros(n)
    times = np.zeros(n)
    rows = np.full(n, 0)
    for i in range(n):
        sides[i] = -1.0 if residuals[i] < 0 else 1.0
        rates[i] = weights[i] * (tau - (residuals[i] < 0))
    for j in range(p):
        edges[j, j] = 1.0
        pull[j] += _dot(x[j], rates)
    for count in range(1000 * p + n):
        # The first p steps fill the basis. After that, the steepest edge is taken.
        chosen = -1
        way = 0.0
        slope = 0.0
        steepest = 0.0
        for j in range(p):
            gain = _dot(edges[j], pull)
            weight = weights[basis[j]] if basis[j] >= 0 else 0.0
            own = min(weight * (1 - tau) - gain, weight * tau + gain)
            steep = own / np.sqrt(_dot(edges[j], edges[j]))
            if j == count or (count >= p and basis[j] >= 0 and own < -1e-10 * weight and steep < steepest):
                chosen = j
                way = 1.0 if gain >= 0 else -1.0
                slope = own
                steepest = steep
        if chosen < 0:
            return step, basis, sides, basis.min() >= 0
        edge = edges[chosen]
        rates[:] = 0.0
        for j in range(p):
            _add(rates, way * edge[j], x[j])
        for j in range(p):
            if basis[j] >= 0:
                rates[basis[j]] = 0.0
        ahead = 0
        least = 1e-10 * np.sqrt(_dot(edge, edge))
        for i in range(n):
            rows[ahead] = i
            ahead += sides[i] * rates[i] > least
        for at in range(ahead):
            times[at] = max(residuals[rows[at]] / rates[rows[at]], 0.0)
        stop = _turning_point(times, rows, ahead, rates, weights, -slope)
        if stop < 0:
            if count < p:
                continue
            break
        length = times[stop]
        entering = rows[stop]
        leaving = basis[chosen]
        _add(residuals, -length, rates)
        _add(step, way * length, edge)
        for i in rows[:stop]:
            _add(pull, -sides[i] * weights[i], x[:, i])
            sides[i] = -sides[i]
        _add(pull, -weights[entering] * (tau - (sides[entering] < 0)), x[:, entering])
        if leaving >= 0:
            residuals[leaving] = -way * length
            sides[leaving] = -way
            _add(pull, weights[leaving] * (tau - (way > 0)), x[:, leaving])
        residuals[entering] = 0.0
        basis[chosen] = entering
        pivot = way * rates[entering]
        for j in range(p):
            edge[j] /= pivot
        for j in range(p):
            if j != chosen:
                _add(edges[j], -_dot(edges[j], x[:, entering]), edge)
    return step, basis, sides, False


@inner
def _turning_point(times: Any, rows: Any, count: int, rates: Any, weights: Any, fall: float) -> int:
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
def _dot(a: Any, b: Any) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@inner
def _add(target: Any, factor: float, values: Any) -> None:
    for i in range(len(target)):
        target[i] += factor * values[i]
