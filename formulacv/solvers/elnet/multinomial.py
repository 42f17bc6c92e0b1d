"""The multinomial path, by Friedman, Hastie and Tibshirani's (2010) partial Newton steps, compiled by Numba.

Each class in turn is fitted as a logit, with the others held still. It borrows the one `State` for that,
and so shares its candidates and its active columns with the others.
"""

import math

from formulacv.jit import inner, kernel
from formulacv.solvers.elnet.kernel import (
    admit,
    close_newton_step,
    count_nonzero,
    exp,
    is_flat,
    measure_gradients,
    set_lambda,
    settle,
)
from formulacv.solvers.elnet.state import BINOMIAL, ByClass, Columns, Floats, Outcome, Plan, State

# A probability this close to 0 or 1 is taken as exactly that.
_NEGLIGIBLE = 1e-9
_LARGEST_LOG_ODDS = 250.0


@kernel
def trace_classes(
    x: Columns,
    y: Outcome,
    plan: Plan,
    fit: State,
    by: ByClass,
    lambdas: Floats,
    solutions: Floats,
    pause: int,
) -> bool:
    """As `trace_path`, but it pauses only between lambdas, and `solutions` has a layer for each class."""
    tally = fit.tally[0]
    classes = len(by.b)
    if not tally.sweeps:
        _measure_all(x, y, plan, fit, by, 0.0)
    for k in range(tally.solved, len(lambdas)):
        if tally.sweeps >= pause:
            return False
        next_level = set_lambda(plan, fit, lambdas, k)
        while True:
            largest = 0.0
            for own in range(classes):
                if not _load(y, fit, by, own):
                    continue
                tally.on_active = False
                if not settle(x, plan, fit, lambdas[k], plan.most_sweeps):
                    return False
                largest = max(largest, close_newton_step(fit))
                _store(fit, by, own)
            _recentre(plan, fit, by)
            if largest >= plan.threshold:
                continue
            _measure_all(x, y, plan, fit, by, next_level)
            if not admit(plan, fit, lambdas[k]):
                break
        tally.solved = k + 1
        for own in range(classes):
            solutions[own, k, 1] = by.intercept[own]
            for at in range(tally.n_active):
                solutions[own, k, 2 + at] = by.b[own, fit.active[at]]
        solutions[0, k, 0] = 1 - _deviance(y, by) / y.null_deviance
        for at in range(tally.n_active):
            j = fit.active[at]
            for own in range(classes):
                fit.b[j] = fit.b[j] or by.b[own, j]
        if is_flat(plan, BINOMIAL, solutions[0], k, count_nonzero(fit)):
            break
    return True


@inner
def _load(y: Outcome, fit: State, by: ByClass, own: int) -> bool:
    """Set up one class's quadratic model. False if every row is certain of it, so that it has none."""
    tally = fit.tally[0]
    total = 0.0
    q = fit.q
    target = fit.target
    weights = y.weights
    all_odds = by.total
    odds = by.odds[own]
    shares = by.y[own]
    eta = by.eta[own]
    borrowed = fit.eta
    for i in range(len(q)):
        mean = odds[i] / all_odds[i]
        mean = 0.0 if mean < _NEGLIGIBLE else 1.0 if mean > 1 - _NEGLIGIBLE else mean
        q[i] = weights[i] * mean * (1 - mean)
        target[i] = weights[i] * (shares[i] - mean) + q[i] * eta[i]
        total += q[i]
    for i in range(len(q)):
        borrowed[i] = eta[i]
    for at in range(tally.n_active):
        j = fit.active[at]
        fit.b[j] = fit.b_before[j] = by.b[own, j]
    tally.intercept = tally.intercept_before = by.intercept[own]
    tally.total_q = total
    return total > _NEGLIGIBLE


@inner
def _store(fit: State, by: ByClass, own: int) -> None:
    tally = fit.tally[0]
    odds = by.odds[own]
    eta = by.eta[own]
    borrowed = fit.eta
    total = by.total
    for i in range(len(eta)):
        eta[i] = borrowed[i]
        odds[i] = exp(eta[i])
        total[i] = 0.0
    # Added afresh, since taking the old odds out would lose the digits of small ones.
    for other in range(len(by.b)):
        odds = by.odds[other]
        for i in range(len(eta)):
            total[i] += odds[i]
    for at in range(tally.n_active):
        by.b[own, fit.active[at]] = fit.b[fit.active[at]]
    by.intercept[own] = tally.intercept


@inner
def _recentre(plan: Plan, fit: State, by: ByClass) -> None:
    """Adding one number to a column's coefficients changes no probability, so take the least penalised."""
    b = by.b
    classes = len(by.b)
    for at in range(fit.tally[0].n_active):
        j = fit.active[at]
        mean = 0.0
        for own in range(classes):
            mean += b[own, j] / classes
        shift = _least_penalised(b, j, mean, plan.alpha) if plan.factor[j] > 0 else mean
        for own in range(classes):
            shift = min(max(shift, b[own, j] - plan.upper[j]), b[own, j] - plan.lower[j])
        for own in range(classes):
            b[own, j] -= shift


@inner
def _least_penalised(b: Floats, j: int, mean: float, alpha: float) -> float:
    """The shift lies between the median and the mean. For a lasso's even classes, it is the middle median."""
    classes = len(b)
    low = -math.inf
    high = math.inf
    # The penalty is convex in the shift, so its slope on each side of a coefficient brackets the least.
    for own in range(classes):
        here = b[own, j]
        below = 0
        above = 0
        for other in range(classes):
            below += b[other, j] < here
            above += b[other, j] > here
        smooth = (1 - alpha) * classes * (here - mean)
        if smooth + alpha * (classes - 2 * above) <= 0:
            low = max(low, here)
        elif smooth + alpha * (2 * below - classes) >= 0:
            high = min(high, here)
        else:
            return here
    if alpha == 1:
        return (low + high) / 2
    below = 0
    for other in range(classes):
        below += b[other, j] <= low
    return mean - alpha * (2 * below - classes) / ((1 - alpha) * classes)


@inner
def _measure_all(x: Columns, y: Outcome, plan: Plan, fit: State, by: ByClass, floor: float) -> None:
    """Each left-out column's largest gradient over the classes."""
    for own in range(len(by.b)):
        _load(y, fit, by, own)
        measure_gradients(x, plan, fit, floor)
        for j in range(len(fit.b)):
            by.gradient[j] = max(by.gradient[j], fit.gradient[j]) if own else fit.gradient[j]
    for j in range(len(fit.b)):
        fit.gradient[j] = by.gradient[j]


@inner
def _deviance(y: Outcome, by: ByClass) -> float:
    """Half the mean deviance."""
    log_lik = 0.0
    for i in range(len(by.total)):
        log_lik -= y.weights[i] * math.log(by.total[i])
    for own in range(len(by.b)):
        shares = by.y[own]
        eta = by.eta[own]
        for i in range(len(eta)):
            log_lik += y.weights[i] * shares[i] * min(max(eta[i], -_LARGEST_LOG_ODDS), _LARGEST_LOG_ODDS)
    return y.saturated_log_lik - log_lik
