"""The sweeps of coordinate descent at one lambda, on a weighted least-squares problem.

They are inlined into `kernel.py` and `multinomial.py`. Numba renews its cache only when a kernel's own file
changes, so after editing this one, delete this folder's `__pycache__`.
"""

import math

from formulacv.jit import inner
from formulacv.solvers.elnet.state import DENSE, GRAM, SPARSE, Columns, Plan, State


@inner
def settle(x: Columns, plan: Plan, fit: State, lambda_: float, pause: int) -> bool:
    """Sweep the candidates, then the active columns until they stop changing, and so on.

    A sweep updates each of its columns, and then the intercept. Returns True once a sweep of the candidates
    changes nothing, or False at `pause` sweeps. They are all in one call, since a call counts references to
    every array, which costs more than a short sweep.
    """
    tally = fit.tally[0]
    dense = x.dense
    q = fit.q
    target = fit.target
    eta = fit.eta
    b = fit.b
    lasso = lambda_ * plan.alpha
    ridge = lambda_ * (1 - plan.alpha)
    while tally.sweeps < pause:
        tally.sweeps += 1
        largest = 0.0
        queue, count = (
            (fit.active, tally.n_active) if tally.on_active else (fit.candidates, tally.n_candidates)
        )
        # One pass over the rows handles two dense columns, and applies the previous two's changes to eta.
        first = second = 0
        first_move = second_move = second_slope = second_curvature = overlap = 0.0
        # Centring a sparse column changes all rows equally, so `shift` sums that and applies it at the end.
        shift = 0.0
        residual = _total_residual(fit) if x.storage == SPARSE else 0.0
        for at in range(count):
            j = queue[at]
            centre = x.centre[j]
            inverse = x.inverse_scale[j]
            slope = curvature = total = 0.0
            if x.storage == GRAM:
                slope = target[j]
                curvature = dense[j, j]
            elif x.storage == DENSE and at % 2:
                slope = second_slope - first_move * overlap
                curvature = second_curvature
            elif x.storage == DENSE:
                k = queue[at + 1] if at + 1 < count else j
                first_centre = x.centre[first]
                second_centre = x.centre[second]
                next_centre = x.centre[k]
                second_slope = second_curvature = overlap = 0.0
                for i in range(len(eta)):
                    new_eta = eta[i] + first_move * (dense[first, i] - first_centre)
                    new_eta += second_move * (dense[second, i] - second_centre)
                    z = dense[j, i] - centre
                    next_z = dense[k, i] - next_centre
                    weighted_residual = target[i] - q[i] * new_eta
                    slope += z * weighted_residual
                    second_slope += next_z * weighted_residual
                    curvature += q[i] * z * z
                    overlap += q[i] * z * next_z
                    second_curvature += q[i] * next_z * next_z
                    eta[i] = new_eta
                first = j
                second = k
                first_move = 0.0
                second_move = 0.0
            else:
                for entry in range(x.starts[j], x.starts[j + 1]):
                    i = x.rows[entry]
                    z = x.values[entry]
                    slope += z * (target[i] - q[i] * (eta[i] + shift))
                    curvature += q[i] * z * z
                    total += q[i] * z
                slope -= centre * residual
                curvature += centre * (centre * tally.total_q - 2 * total)
            slope = slope * inverse
            curvature = curvature * inverse * inverse
            fit.curvature[j] = curvature

            unpenalised = slope + curvature * b[j]
            excess = abs(unpenalised) - lasso * plan.factor[j]
            updated = (
                math.copysign(excess, unpenalised) * (1 / (curvature + ridge * plan.factor[j]))
                if excess > 0
                else 0.0
            )
            if updated < plan.lower[j] or updated > plan.upper[j]:
                updated = plan.lower[j] if updated < 0 else plan.upper[j]
            if updated == b[j]:
                continue
            step = updated - b[j]
            b[j] = updated
            if not fit.is_active[j]:
                fit.is_active[j] = True
                fit.active[tally.n_active] = j
                tally.n_active += 1
            tally.explained += step * (2 * slope - step * curvature)
            if curvature * step * step > largest:
                largest = curvature * step * step

            if x.storage == GRAM:
                for i in range(len(target)):
                    target[i] -= step * dense[j, i]
            elif x.storage == DENSE and at % 2:
                second_move = step * inverse
            elif x.storage == DENSE:
                first_move = step * inverse
            else:
                for entry in range(x.starts[j], x.starts[j + 1]):
                    eta[x.rows[entry]] += step * inverse * x.values[entry]
                shift -= step * inverse * centre
                residual -= step * inverse * (total - centre * tally.total_q)

        if x.storage == DENSE:
            first_centre = x.centre[first]
            second_centre = x.centre[second]
            for i in range(len(eta)):
                new_eta = eta[i] + first_move * (dense[first, i] - first_centre)
                eta[i] = new_eta = new_eta + second_move * (dense[second, i] - second_centre)
                residual += target[i] - q[i] * new_eta
        if plan.moves_intercept and tally.total_q > 0:
            step = residual / tally.total_q
            tally.intercept += step
            shift += step
            if tally.total_q * step * step > largest:
                largest = tally.total_q * step * step
        for i in range(len(eta)):
            eta[i] += shift
        converged = largest < plan.threshold
        if converged and not tally.on_active:
            return True
        tally.on_active = not converged
        tally.unsettled = True
    return False


@inner
def _total_residual(fit: State) -> float:
    total = 0.0
    for i in range(len(fit.eta)):
        total += fit.target[i] - fit.q[i] * fit.eta[i]
    return total
