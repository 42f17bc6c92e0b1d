"""The multinomial path, by Friedman, Hastie and Tibshirani's (2010) partial Newton steps, compiled by Numba.

Each class in turn is fitted as a logit, with the others held still. It borrows the one `State` for that,
and so shares its candidates and its active columns with the others.
"""

import math

from formulacv.jit import inner, kernel
from formulacv.solvers.arrays import Floats
from formulacv.solvers.elnet.descent import settle
from formulacv.solvers.elnet.kernel import (
    admit,
    close_newton_step,
    count_nonzero,
    exp,
    is_flat,
    measure_gradients,
    set_lambda,
)
from formulacv.solvers.elnet.state import BINOMIAL, ByClass, Columns, Outcome, Plan, State

# A probability this close to 0 or 1 is taken as exactly that.
_NEGLIGIBLE = 1e-9
_LARGEST_LOG_ODDS = 250.0


@kernel
def trace_classes(
    x: Columns,
    y: Outcome,
    plan: Plan,
    fit: State,
    by_class: ByClass,
    lambdas: Floats,
    solutions: Floats,
    pause: int,
) -> bool:
    """As `trace_path`, but it pauses only between lambdas, and `solutions` has a layer for each class."""
    tally = fit.tally[0]
    classes = len(by_class.b)
    if not tally.sweeps:
        _measure_all(x, y, plan, fit, by_class, 0.0)
    for k in range(tally.solved, len(lambdas)):
        if tally.sweeps >= pause:
            return False
        next_level = set_lambda(plan, fit, lambdas, k)
        while True:
            largest = 0.0
            for class_ in range(classes):
                if not _load(y, fit, by_class, class_):
                    continue
                tally.on_active = False
                if not settle(x, plan, fit, lambdas[k], plan.most_sweeps):
                    return False
                largest = max(largest, close_newton_step(fit))
                _store(fit, by_class, class_)
            _recentre(plan, fit, by_class)
            if largest >= plan.threshold:
                continue
            _measure_all(x, y, plan, fit, by_class, next_level)
            if not admit(plan, fit, lambdas[k]):
                break
        tally.solved = k + 1
        for class_ in range(classes):
            solutions[class_, k, 1] = by_class.intercept[class_]
            for at in range(tally.n_active):
                solutions[class_, k, 2 + at] = by_class.b[class_, fit.active[at]]
        solutions[0, k, 0] = 1 - _deviance(y, by_class) / y.null_deviance
        for at in range(tally.n_active):
            j = fit.active[at]
            for class_ in range(classes):
                fit.b[j] = fit.b[j] or by_class.b[class_, j]
        if is_flat(plan, BINOMIAL, solutions[0], k, count_nonzero(fit)):
            break
    return True


@inner
def _load(y: Outcome, fit: State, by_class: ByClass, class_: int) -> bool:
    """Set up one class's quadratic model. False if every row is certain of it, so that it has none."""
    tally = fit.tally[0]
    total = 0.0
    q = fit.q
    target = fit.target
    weights = y.weights
    all_odds = by_class.total
    odds = by_class.odds[class_]
    shares = by_class.y[class_]
    eta = by_class.eta[class_]
    shared_eta = fit.eta
    for i in range(len(q)):
        mean = odds[i] / all_odds[i]
        mean = 0.0 if mean < _NEGLIGIBLE else 1.0 if mean > 1 - _NEGLIGIBLE else mean
        q[i] = weights[i] * mean * (1 - mean)
        target[i] = weights[i] * (shares[i] - mean) + q[i] * eta[i]
        total += q[i]
    for i in range(len(q)):
        shared_eta[i] = eta[i]
    for at in range(tally.n_active):
        j = fit.active[at]
        fit.b[j] = fit.b_before[j] = by_class.b[class_, j]
    tally.intercept = tally.intercept_before = by_class.intercept[class_]
    tally.total_q = total
    return total > _NEGLIGIBLE


@inner
def _store(fit: State, by_class: ByClass, class_: int) -> None:
    """Copy one class's new fit back from the shared state, and renew the odds."""
    tally = fit.tally[0]
    odds = by_class.odds[class_]
    eta = by_class.eta[class_]
    shared_eta = fit.eta
    total = by_class.total
    for i in range(len(eta)):
        eta[i] = shared_eta[i]
        odds[i] = exp(eta[i])
        total[i] = 0.0
    # Added afresh, since taking the old odds out would lose the digits of small ones.
    for other in range(len(by_class.b)):
        odds = by_class.odds[other]
        for i in range(len(eta)):
            total[i] += odds[i]
    for at in range(tally.n_active):
        by_class.b[class_, fit.active[at]] = fit.b[fit.active[at]]
    by_class.intercept[class_] = tally.intercept


@inner
def _recentre(plan: Plan, fit: State, by_class: ByClass) -> None:
    """Adding one number to a column's coefficients changes no probability, so take the least penalised."""
    b = by_class.b
    classes = len(by_class.b)
    for at in range(fit.tally[0].n_active):
        j = fit.active[at]
        mean = 0.0
        for class_ in range(classes):
            mean += b[class_, j] / classes
        shift = _least_penalised(b, j, mean, plan.alpha) if plan.factor[j] > 0 else mean
        for class_ in range(classes):
            shift = min(max(shift, b[class_, j] - plan.upper[j]), b[class_, j] - plan.lower[j])
        for class_ in range(classes):
            b[class_, j] -= shift


@inner
def _least_penalised(b: Floats, j: int, mean: float, alpha: float) -> float:
    """The shift of column `j`'s coefficients that minimises their penalty.

    It lies between their median and their mean. For a lasso with an even number of classes, it is halfway
    between the middle two.
    """
    classes = len(b)
    low = -math.inf
    high = math.inf
    # The penalty is convex in the shift, so its slope on each side of a coefficient brackets the least.
    for class_ in range(classes):
        coefficient = b[class_, j]
        below = 0
        above = 0
        for other in range(classes):
            below += b[other, j] < coefficient
            above += b[other, j] > coefficient
        smooth = (1 - alpha) * classes * (coefficient - mean)
        if smooth + alpha * (classes - 2 * above) <= 0:
            low = max(low, coefficient)
        elif smooth + alpha * (2 * below - classes) >= 0:
            high = min(high, coefficient)
        else:
            return coefficient
    if alpha == 1:
        return (low + high) / 2
    below = 0
    for other in range(classes):
        below += b[other, j] <= low
    return mean - alpha * (2 * below - classes) / ((1 - alpha) * classes)


@inner
def _measure_all(x: Columns, y: Outcome, plan: Plan, fit: State, by_class: ByClass, floor: float) -> None:
    """Each left-out column's largest gradient over the classes."""
    for class_ in range(len(by_class.b)):
        _load(y, fit, by_class, class_)
        measure_gradients(x, plan, fit, floor)
        for j in range(len(fit.b)):
            by_class.gradient[j] = max(by_class.gradient[j], fit.gradient[j]) if class_ else fit.gradient[j]
    for j in range(len(fit.b)):
        fit.gradient[j] = by_class.gradient[j]


@inner
def _deviance(y: Outcome, by_class: ByClass) -> float:
    """Half the mean deviance."""
    log_lik = 0.0
    for i in range(len(by_class.total)):
        log_lik -= y.weights[i] * math.log(by_class.total[i])
    for class_ in range(len(by_class.b)):
        shares = by_class.y[class_]
        eta = by_class.eta[class_]
        for i in range(len(eta)):
            log_lik += y.weights[i] * shares[i] * min(max(eta[i], -_LARGEST_LOG_ODDS), _LARGEST_LOG_ODDS)
    return y.saturated_log_lik - log_lik
