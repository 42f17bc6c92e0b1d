"""Coordinate descent along an elastic-net path, compiled by Numba.

glmnet's default answer is far from converged, so its digits depend on the order of the updates and on
when they stop. This kernel keeps both. It allocates nothing, which keeps its compilation short.
"""

import math

from numpy import float32, float64, int64

from formulacv.jit import inner, kernel
from formulacv.solvers.arrays import Floats
from formulacv.solvers.elnet.descent import settle
from formulacv.solvers.elnet.state import (
    BINOMIAL,
    DENSE,
    GAUSSIAN,
    GRAM,
    INFINITE_LAMBDA,
    POISSON,
    Columns,
    Outcome,
    Plan,
    State,
)

# Beyond these log-odds a probability is within 1e-9 of 0 or 1, and is taken as exactly that.
_CERTAIN = math.log(1e9 - 1)
_LARGEST_LOG = 250.0
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_ATANH_SERIES = tuple(1 / power for power in range(21, 0, -2))


@kernel
def trace_path(
    x: Columns, y: Outcome, plan: Plan, fit: State, lambdas: Floats, solutions: Floats, pause: int
) -> bool:
    """Solve at each lambda in turn, filling in `lambdas` too if the sequence is automatic.

    A row of `solutions` gets the deviance explained, the intercept, then the coefficients in the order
    of `fit.active`. Returns whether the path is finished. If not, `pause` sweeps have been made in all,
    and another call goes on from there.
    """
    tally = fit.tally[0]
    family = y.family
    resumed = tally.sweeps > 0
    if not resumed:
        if family != GAUSSIAN:
            _reweigh(y, fit)
        measure_gradients(x, plan, fit, 0.0)
    for k in range(tally.solved, len(lambdas)):
        next_level = _next_level(plan, lambdas, k) if resumed else set_lambda(plan, fit, lambdas, k)
        if not resumed:
            tally.on_active = family == GAUSSIAN and tally.unsettled
        lambda_ = lambdas[k]
        resumed = False
        while True:
            if not settle(x, plan, fit, lambda_, pause):
                return False
            if family != GAUSSIAN:
                _reweigh(y, fit)
                if close_newton_step(fit) >= plan.threshold:
                    continue
            measure_gradients(x, plan, fit, next_level)
            if not admit(plan, fit, lambda_):
                break
        tally.solved = k + 1
        explained = tally.explained if family == GAUSSIAN else 1 - _deviance(y, fit) / y.null_deviance
        solutions[k, 0] = explained
        solutions[k, 1] = tally.intercept
        for at in range(tally.n_active):
            solutions[k, 2 + at] = fit.b[fit.active[at]]
        if is_flat(plan, family, solutions, k, count_nonzero(fit)):
            break
    return True


@inner
def set_lambda(plan: Plan, fit: State, lambdas: Floats, k: int) -> float:
    """Fill in an automatic lambda, and apply the strong rule. Returns that rule's level at the next."""
    if plan.automatic and k == 1:
        lambdas[0] = _lambda_max(plan, fit)
    previous = lambdas[k - 1] if k else 0.0
    if plan.automatic:
        lambdas[k] = previous * plan.step if k else INFINITE_LAMBDA
    admit(plan, fit, 2 * lambdas[k] - previous)
    return _next_level(plan, lambdas, k)


@inner
def _next_level(plan: Plan, lambdas: Floats, k: int) -> float:
    """The strong rule's level at the lambda after number `k`, or 0 if that is not yet known."""
    following = lambdas[k] * plan.step if plan.automatic else lambdas[k + 1] if k + 1 < len(lambdas) else 0.0
    return 0.0 if plan.automatic and k == 0 else 2 * following - lambdas[k]


@inner
def is_flat(plan: Plan, family: int, solutions: Floats, k: int, nonzero: int) -> bool:
    """Whether an automatic sequence ends here: it has stopped gaining, or has passed its limit of columns."""
    if not plan.automatic or k < 4:
        return False
    explained = solutions[k, 0]
    gain = explained - solutions[k - 4 if family == POISSON else k - 1, 0]
    enough = 1e-5 if family == BINOMIAL else explained * (1e-4 if family == POISSON else 1e-5)
    return explained > 0.999 or (plan.stop_when_flat and gain < enough) or nonzero > plan.most_nonzero


@inner
def count_nonzero(fit: State) -> int:
    """The number of coefficients that are not 0."""
    count = 0
    for at in range(fit.tally[0].n_active):
        count += fit.b[fit.active[at]] != 0
    return count


@inner
def measure_gradients(x: Columns, plan: Plan, fit: State, floor: float) -> None:
    """The size of each left-out column's product with the residual; of every column's, if none is left out.

    A column that is safely under its penalty at lambda = `floor` just gets an upper bound. That comes from
    its last size and how far the residual has moved since, or else from the sketch.
    """
    dense = x.dense
    sketch = x.sketch
    residual = fit.residual
    rough = fit.rough_residual
    total = squares = changes = 0.0
    for i in range(len(residual)):
        weighted_residual = fit.target[i] - fit.q[i] * fit.eta[i]
        changes += (weighted_residual - residual[i]) * (weighted_residual - residual[i])
        residual[i] = weighted_residual
        total += weighted_residual
        squares += weighted_residual * weighted_residual
    norm = math.sqrt(squares)
    distance = math.sqrt(changes)
    for i in range(len(rough)):
        rough[i] = residual[i] / norm
    # The most that single precision can miss by, in a product of two vectors of length 1.
    slack = 1.2e-7 * (len(rough) + 4)
    for j in range(len(fit.b)):
        if not plan.usable[j] or (fit.is_candidate[j] and plan.screens):
            continue
        slope = 0.0
        centre = x.centre[j]
        inverse = x.inverse_scale[j]
        penalty = floor * plan.alpha * plan.factor[j]
        fit.gradient[j] += fit.length[j] * distance
        if fit.gradient[j] < penalty:
            continue
        if len(rough):
            cosine = float32(0)
            for i in range(len(rough)):
                cosine += sketch[j, i] * rough[i]
            bound = (abs(cosine) + slack) * x.sketch_length[j] * norm + abs(
                (x.sketch_centre[j] - centre) * total
            )
            if bound * inverse < penalty:
                fit.gradient[j] = bound * inverse
                continue
        if x.storage == GRAM:
            slope = fit.target[j]
        elif x.storage == DENSE:
            squares = 0.0
            for i in range(len(residual)):
                z = dense[j, i] - centre
                slope += z * residual[i]
                squares += z * z
            fit.length[j] = math.sqrt(squares) * inverse
        else:
            for entry in range(x.starts[j], x.starts[j + 1]):
                slope += x.values[entry] * residual[x.rows[entry]]
            slope -= centre * total
        fit.gradient[j] = abs(slope * inverse)


@inner
def admit(plan: Plan, fit: State, level: float) -> bool:
    """Make a candidate of each column whose gradient beats its penalty at `level`. Says if there was one."""
    tally = fit.tally[0]
    count = 0
    for j in range(len(fit.b)):
        beats = not plan.screens or fit.gradient[j] > level * plan.alpha * plan.factor[j]
        if fit.is_candidate[j] or (plan.usable[j] and beats):
            fit.is_candidate[j] = True
            fit.candidates[count] = j
            count += 1
    found = count > tally.n_candidates
    tally.n_candidates = count
    return found


@inner
def _lambda_max(plan: Plan, fit: State) -> float:
    """The least lambda that keeps every penalised column out. A ridge has none, so acts as alpha = 0.001."""
    largest = 0.0
    for j in range(len(fit.b)):
        if plan.factor[j] > 0 and fit.gradient[j] > largest * plan.factor[j]:
            largest = fit.gradient[j] / plan.factor[j]
    return largest / (plan.alpha if plan.alpha > 1e-3 else 1e-3)


@inner
def exp(x: float) -> float:
    """The exponential by its series, which vectorises as the C library's cannot. `x` is held within ±250."""
    x = max(x, -_LARGEST_LOG) if x < _LARGEST_LOG else _LARGEST_LOG
    doublings = math.floor(x / math.log(2) + 0.5)
    rest = x - doublings * math.log(2)
    total = 0.0
    for coefficient in _EXP_SERIES:
        total = total * rest + coefficient
    return total * int64((doublings + 1023) << 52).view(float64)


@inner
def log_above_half(x: float) -> float:
    """The log of a number from 0.5 to 1, by a series that vectorises."""
    ratio = (x - math.sqrt(0.5)) / (x + math.sqrt(0.5))
    total = 0.0
    for coefficient in _ATANH_SERIES:
        total = total * (ratio * ratio) + coefficient
    return 2 * ratio * total - math.log(2) / 2


@inner
def _reweigh(y: Outcome, fit: State) -> None:
    """Renew the quadratic model of the log-likelihood about the present fit."""
    total = 0.0
    etas = fit.eta
    means = fit.mean
    q = fit.q
    target = fit.target
    poisson = y.family == POISSON
    values = y.values
    weights = y.weights
    for i in range(len(etas)):
        eta = etas[i]
        mean = variance = exp(eta)
        if not poisson:
            mean = mean / (1 + mean) if abs(eta) <= _CERTAIN else 1.0 if eta > 0 else 0.0
            variance = mean * (1 - mean)
        means[i] = mean
        q[i] = weights[i] * variance
        target[i] = weights[i] * (values[i] - mean + variance * eta)
        total += weights[i] * variance
    fit.tally[0].total_q = total


@inner
def close_newton_step(fit: State) -> float:
    """End a Newton step, and return its largest squared change in a coefficient, times the curvature."""
    tally = fit.tally[0]
    step = tally.intercept - tally.intercept_before
    tally.intercept_before = tally.intercept
    largest = tally.total_q * step * step
    for at in range(tally.n_active):
        j = fit.active[at]
        step = fit.b[j] - fit.b_before[j]
        fit.b_before[j] = fit.b[j]
        if fit.curvature[j] * step * step > largest:
            largest = fit.curvature[j] * step * step
    return largest


@inner
def _deviance(y: Outcome, fit: State) -> float:
    """Half the mean deviance, from the means that `_reweigh` left."""
    log_lik = 0.0
    etas = fit.eta
    means = fit.mean
    poisson = y.family == POISSON
    values = y.values
    weights = y.weights
    for i in range(len(etas)):
        eta = etas[i]
        cumulant = means[i]
        if not poisson:
            cumulant = -log_above_half(max(means[i], 1 - means[i])) if abs(eta) <= _CERTAIN else 1e-9
            eta = min(max(eta, -_CERTAIN), _CERTAIN)
            cumulant += max(eta, 0.0)
        log_lik += weights[i] * (values[i] * eta - cumulant)
    return y.saturated_log_lik - log_lik


@kernel
def column_spreads(dense: Floats, weights: Floats, heaviest: int, mean: Floats, variance: Floats) -> None:
    """Each column's weighted mean and variance, taken about one row's value so that a constant gives 0."""
    for j in range(len(dense)):
        origin = dense[j, heaviest]
        first = 0.0
        second = 0.0
        for i in range(len(weights)):
            z = dense[j, i] - origin
            first += weights[i] * z
            second += weights[i] * z * z
        mean[j] = origin + first
        variance[j] = second - first * first
