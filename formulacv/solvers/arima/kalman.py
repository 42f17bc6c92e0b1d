"""The Kalman filter of an ARIMA process, in Numba.

A *lag polynomial* is stored with its leading 1, so that of 1 - 0.5 B is [1, -0.5]. The differences are
multiplied into the autoregressive one. Entry j of the *state* is then what the past and the current shock
add to the value j periods ahead, so entry 0 is the value itself. Variances are in units of the shocks'.
"""

import numpy as np

from formulacv.jit import inner, kernel
from formulacv.solvers.arrays import Floats

# A diffuse variance below this share of the largest so far is rounding error.
_ROUNDING = 1e-9
# Once the past leaves less variance than this in the state, the gains no longer change.
_SETTLED = 1e-14


@kernel
def product(first: Floats, second: Floats) -> Floats:
    """The product of two polynomials."""
    result = np.zeros(len(first) + len(second) - 1)
    for i in range(len(first)):
        for j in range(len(second)):
            result[i + j] += first[i] * second[j]
    return result


@kernel
def step_down(polynomial: Floats) -> Floats:
    """Row k has the coefficients of the best predictor from k lags, and [k, k] is a partial autocorrelation.

    [0, 0] has the process's variance, which is infinite unless every root lies outside the unit circle.
    """
    order = len(polynomial) - 1
    table = np.zeros((order + 1, order + 1))
    for j in range(1, order + 1):
        table[order, j] = -polynomial[j]
    table[0, 0] = 1.0
    for k in range(order, 0, -1):
        partial = table[k, k]
        if not abs(partial) < 1:
            table[0, 0] = np.inf
            break
        growth = 1 / (1 - partial * partial)
        table[0, 0] *= growth
        for j in range(1, k):
            table[k - 1, j] = (table[k, j] + partial * table[k, k - j]) * growth
    return table


@kernel
def _autocovariances(ar: Floats, ma: Floats) -> Floats:
    """Those of a stationary ARMA process, at lags 0 to the autoregressive order."""
    p = len(ar) - 1
    q = len(ma) - 1
    predictors = step_down(ar)
    # First those of the autoregression alone, which the moving average then filters.
    alone = np.zeros(p + q + 1)
    alone[0] = predictors[0, 0]
    for lag in range(1, p + q + 1):
        order = min(lag, p)
        for j in range(1, order + 1):
            alone[lag] += predictors[order, j] * alone[lag - j]
    result = np.zeros(p + 1)
    for shift in range(-q, q + 1):
        weight = 0.0
        for j in range(q + 1 - abs(shift)):
            weight += ma[j] * ma[j + abs(shift)]
        for lag in range(p + 1):
            result[lag] += weight * alone[abs(lag + shift)]
    return result


@inner
def _padded(polynomial: Floats, length: int) -> Floats:
    result = np.zeros(length)
    for j in range(len(polynomial)):
        result[j] = polynomial[j]
    return result


@kernel
def first_covariances(ar: Floats, ma: Floats, differences: Floats) -> Floats:
    """The first state's covariance, in two layers: the stationary part, and the part that is diffuse.

    Only the upper triangles are kept, with a border of zeros. If `ar` is not stationary, they are not finite.
    """
    p = len(ar) - 1
    d = len(differences) - 1
    size = max(p + d, len(ma))
    layers = np.zeros((2, size + 1, size + 1))
    own = layers[0]
    lags = _padded(ar, size + 1)
    shocks = _padded(ma, size + 1)
    autocovariances = _autocovariances(ar, ma)
    responses = ma.copy()
    for j in range(1, len(ma)):
        for i in range(1, min(j, p) + 1):
            responses[j] -= ar[i] * responses[j - i]
    for j in range(size):
        for i in range(j + 1, p + 1):
            own[0, j] -= ar[i] * autocovariances[i - j]
        for i in range(j, len(ma)):
            own[0, j] += ma[i] * responses[i - j]
    # A stationary covariance is unchanged by one period, which gives each row from the next.
    for i in range(size - 1, 0, -1):
        for j in range(i, size):
            crossed = lags[i + 1] * own[0, j + 1] + lags[j + 1] * own[0, i + 1]
            carried = lags[i + 1] * lags[j + 1] * own[0, 0] - crossed
            own[i, j] = own[i + 1, j + 1] + carried + shocks[i] * shocks[j]
    # Nothing is known of the d values before the series. Each reaches the state through `ar`.
    for start in range(d):
        for i in range(p + 1):
            for j in range(i, p + 1):
                layers[1, start + i, start + j] += ar[i] * ar[j]
    return layers


@inner
def _advance(covariance: Floats, gains: Floats, shocks: Floats, first: Floats, size: int) -> None:
    """Move a covariance on by one period, after `gains` times the state's first entry is taken out of it."""
    variance = covariance[0, 0]
    for i in range(size):
        first[i] = covariance[0, i + 1]
    for i in range(size):
        gain = gains[i]
        left = gain * variance - first[i]
        shock = shocks[i]
        for j in range(i, size):
            covariance[i, j] = (
                covariance[i + 1, j + 1] + left * gains[j] - gain * first[j] + shock * shocks[j]
            )


@inner
def _trace(covariance: Floats, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += covariance[i, i]
    return total


@kernel
def run_filter(
    ar: Floats, ma: Floats, states: Floats, layers: Floats, columns: Floats
) -> tuple[Floats, Floats]:
    """Each row of `columns` predicted from its own past, and the variance of those predictions' errors.

    `ar` includes the differences. A period is missing if the last row is NaN there, so forecasts are the
    predictions of missing periods. The variance is infinite while a prediction depends on the diffuse start.
    `states` (a row for each column) and `layers` are moved on in place, so a later call can carry on.
    """
    count, periods = columns.shape
    size = layers.shape[1] - 1
    covariance = layers[0]
    diffuse = layers[1]
    lags = _padded(ar, size + 1)[1:]
    shocks = _padded(ma, size)
    gains = np.zeros(size)
    first = np.zeros(size)
    no_shocks = np.zeros(size)
    predictions = np.empty((count, periods))
    variances = np.empty(periods)
    floor = 0.0
    for shock in ma:
        floor += shock * shock
    largest = _trace(diffuse, size)
    # Each value that is seen clears one row of the covariance, down to the rows of the moving average.
    active = size
    is_settled = False
    for t in range(periods):
        is_missing = np.isnan(columns[count - 1, t])
        is_diffuse = diffuse[0, 0] > _ROUNDING * largest
        variances[t] = np.inf if is_diffuse else covariance[0, 0]
        if is_missing or not is_settled:
            is_settled = not (is_missing or largest) and _trace(covariance, size) < floor * (1 + _SETTLED)
            active = size if is_missing or largest else active
            source = diffuse if is_diffuse else covariance
            precision = 1 / source[0, 0]
            for i in range(size):
                gains[i] = lags[i] if is_missing else source[0, i + 1] * precision
            _advance(covariance, gains, shocks, first, active)
            if largest:
                _advance(diffuse, gains, no_shocks, first, size)
                left = _trace(diffuse, size)
                largest = max(largest, left) if left > _ROUNDING * largest else 0.0
                if not largest:
                    diffuse[:] = 0.0
            elif not is_missing:
                active = max(active - 1, len(ma))
        for c in range(count):
            predicted = states[c, 0]
            predictions[c, t] = predicted
            value = predicted if is_missing else columns[c, t]
            error = value - predicted
            for i in range(size):
                states[c, i] = states[c, i + 1] - lags[i] * value + gains[i] * error
    return predictions, variances


@kernel
def conditional_errors(ar: Floats, ma: Floats, columns: Floats, skipped: int) -> Floats:
    """The shocks of each row of `columns`, if those of its first `skipped` periods were zero."""
    errors = np.zeros(columns.shape)
    for c in range(len(columns)):
        own = errors[c]
        values = columns[c]
        for lag in range(len(ar)):
            if ar[lag]:
                for t in range(skipped, len(own)):
                    own[t] += ar[lag] * values[t - lag]
    for t in range(skipped, columns.shape[1]):
        for lag in range(1, min(len(ma), t + 1)):
            if ma[lag]:
                for c in range(len(columns)):
                    errors[c, t] -= ma[lag] * errors[c, t - lag]
    return errors
