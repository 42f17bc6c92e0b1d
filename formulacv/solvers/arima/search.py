"""The criterion that an ARIMA fit minimises, and the quasi-Newton search for its minimum, in Numba.

The regression coefficients and the shocks' variance have closed forms once the ARMA coefficients are given,
so only those are searched for. They come in R's order: AR, MA, seasonal AR and seasonal MA.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from formulacv.jit import inner, kernel
from formulacv.solvers.arima.kalman import conditional_errors, first_covariances, product, run_filter
from formulacv.solvers.arrays import Floats

_STEP = 1e-7
_BACKTRACK = 0.2
_SUFFICIENT = 1e-4
# A step that promises less than this is lost in the criterion's rounding error.
_NEGLIGIBLE = 1e-15


class Criterion(NamedTuple):
    """The data and the settings that the criterion depends on."""

    # A row for each regressor, and then the response, which is NaN in a missing period.
    columns: Floats
    # The lag polynomial of any differences that have not been taken already.
    differences: Floats
    # Where each of the four kinds of coefficient starts, and where the last ends.
    edges: NDArray[np.int64]
    period: int
    # The value of each coefficient that is held, and NaN for the others.
    fixed: Floats
    # Whether autoregressions are searched through their partial autocorrelations, to keep them stationary.
    transformed: bool
    # For the conditional sum of squares, the number of periods that it is conditional on; otherwise -1.
    skipped: int


@kernel
def polynomials(coefficients: Floats, edges: NDArray[np.int64], period: int) -> tuple[Floats, Floats]:
    """The autoregressive and the moving-average lag polynomial, each with its seasonal part multiplied in."""
    ar = product(_factor(coefficients, edges, 0, 1), _factor(coefficients, edges, 2, period))
    ma = product(_factor(coefficients, edges, 1, 1), _factor(coefficients, edges, 3, period))
    return ar, ma


@kernel
def _factor(coefficients: Floats, edges: NDArray[np.int64], kind: int, spacing: int) -> Floats:
    order = edges[kind + 1] - edges[kind]
    polynomial = np.zeros(order * spacing + 1)
    polynomial[0] = 1.0
    for j in range(order):
        value = coefficients[edges[kind] + j]
        polynomial[(j + 1) * spacing] = value if kind % 2 else -value
    return polynomial


@kernel
def coefficients_at(criterion: Criterion, point: Floats) -> Floats:
    """The coefficients that a point of the search stands for."""
    coefficients = criterion.fixed.copy()
    used = 0
    for j in range(len(coefficients)):
        if np.isnan(coefficients[j]):
            coefficients[j] = point[used]
            used += 1
    for kind in range(0, 4 * criterion.transformed, 2):
        # Durbin and Levinson's recursion, from partial autocorrelations to coefficients.
        own = coefficients[criterion.edges[kind] : criterion.edges[kind + 1]]
        for k in range(len(own)):
            own[k] = np.tanh(own[k])
            for j in range((k + 1) // 2):
                near = own[j]
                far = own[k - 1 - j]
                own[j] = near - own[k] * far
                own[k - 1 - j] = far - own[k] * near
    return coefficients


@kernel
def innovations(criterion: Criterion, coefficients: Floats) -> tuple[Floats, Floats]:
    """Each column's errors of prediction, and their variances, which are infinite where none counts."""
    ar, ma = polynomials(coefficients, criterion.edges, criterion.period)
    columns = criterion.columns
    if criterion.skipped >= 0:
        variances = np.ones(columns.shape[1])
        variances[: criterion.skipped] = np.inf
        return conditional_errors(ar, ma, columns, criterion.skipped), variances
    layers = first_covariances(ar, ma, criterion.differences)
    if not layers[0, 0, 0] < np.inf:
        return np.zeros(columns.shape), np.full(columns.shape[1], np.nan)
    states = np.zeros((len(columns), layers.shape[1]))
    errors, variances = run_filter(product(ar, criterion.differences), ma, states, layers, columns)
    for t in range(len(variances)):
        is_missing = np.isnan(columns[-1, t])
        variances[t] = np.inf if is_missing else variances[t]
        for c in range(len(columns)):
            errors[c, t] = 0.0 if is_missing else columns[c, t] - errors[c, t]
    return errors, variances


@kernel
def sums(criterion: Criterion, coefficients: Floats) -> tuple[Floats, float, int]:
    """The standardised errors' cross-products, the sum of their variances' logs, and their number."""
    errors, variances = innovations(criterion, coefficients)
    count = 0
    logs = 0.0
    # A running product saves a log in each period.
    running = 1.0
    for variance in variances:
        if variance != np.inf:
            count += 1
            running *= variance if variance > 0 else np.nan
            if running > 1e100:
                logs += np.log(running)
                running = 1.0
    for t in range(len(variances)):
        variances[t] = 1 / variances[t]
    products = np.empty((len(errors), len(errors)))
    for i in range(len(errors)):
        for j in range(i + 1):
            total = 0.0
            for t in range(len(variances)):
                total += errors[i, t] * errors[j, t] * variances[t]
            products[i, j] = total
            products[j, i] = total
    return products, logs + np.log(running), count


@kernel
def _value(criterion: Criterion, point: Floats) -> float:
    """Minus the mean log-likelihood, but for a constant, at the best regression coefficients."""
    products, logs, count = sums(criterion, coefficients_at(criterion, point))
    # Eliminating the regressors leaves the residual sum of squares in the last place.
    for k in range(len(products) - 1):
        for i in range(k + 1, len(products)):
            for j in range(k + 1, i + 1):
                products[i, j] -= products[i, k] * products[j, k] / products[k, k]
    value = (np.log(products[-1, -1]) + logs / count) / 2
    return value if np.isfinite(value) else np.inf


@kernel
def _gradient(criterion: Criterion, point: Floats, value: float) -> Floats:
    gradient = np.empty(len(point))
    for j in range(len(point)):
        kept = point[j]
        step = _STEP
        # At the edge of the stationary region, only a step the other way has a value.
        for _ in range(2):
            point[j] = kept + step
            gradient[j] = (_value(criterion, point) - value) / step
            if np.isfinite(gradient[j]):
                break
            step = -step
        point[j] = kept
    return gradient


@inner
def _dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for j in range(len(first)):
        total += first[j] * second[j]
    return total


@kernel
def _update(inverse: Floats, move: Floats, change: Floats) -> bool:
    """The BFGS update of the inverse Hessian, in place. It fails if the move found no upward curve."""
    curvature = _dot(move, change)
    if not curvature > 0:
        return False
    image = np.empty(len(move))
    for i in range(len(move)):
        image[i] = _dot(inverse[i], change)
    stretch = 1 + _dot(change, image) / curvature
    for i in range(len(move)):
        for j in range(len(move)):
            crossed = image[i] * move[j] + move[i] * image[j]
            inverse[i, j] += (stretch * move[i] * move[j] - crossed) / curvature
    return True


@kernel
def minimise(criterion: Criterion, start: Floats, tolerance: float, most: int) -> tuple[Floats, float, bool]:
    """The point that BFGS reaches from `start`, its value, and whether `most` steps were enough.

    It stops when no slope is steeper than `tolerance`, or when not even the steepest descent leads down.
    """
    size = len(start)
    point = start.copy()
    value = _value(criterion, point)
    if value == np.inf:
        return point, value, False
    gradient = _gradient(criterion, point, value)
    inverse = np.zeros((size, size))
    move = np.empty(size)
    trial = np.empty(size)
    restarts = True
    for _ in range(most):
        if not _dot(gradient, gradient) > tolerance**2:
            return point, value, True
        for i in range(size):
            if restarts:
                inverse[i] = 0.0
                inverse[i, i] = 1.0
            move[i] = -_dot(inverse[i], gradient)
        reached = np.inf
        while -_dot(move, gradient) > _NEGLIGIBLE:
            for i in range(size):
                trial[i] = point[i] + move[i]
            reached = _value(criterion, trial)
            if reached < value + _SUFFICIENT * _dot(move, gradient):
                break
            reached = np.inf
            for i in range(size):
                move[i] *= _BACKTRACK
        if reached == np.inf:
            if restarts:
                return point, value, True
            restarts = True
            continue
        change = gradient
        gradient = _gradient(criterion, trial, reached)
        for i in range(size):
            point[i] = trial[i]
            change[i] = gradient[i] - change[i]
        value = reached
        restarts = not _update(inverse, move, change)
    return point, value, False
