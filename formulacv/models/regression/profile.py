"""Profile-likelihood confidence limits for a glm."""

from collections.abc import Callable
from functools import partial

import numpy as np

from formulacv.contract.families import Family, Response
from formulacv.errors import listed, warn
from formulacv.formula.values import Floats
from formulacv.models.regression.linear import Linear
from formulacv.models.regression.separation import LimitingLinear, limit
from formulacv.parallel import serial_blas
from formulacv.sample.sample import Sample
from formulacv.solvers.likelihood.irls import Scoring, score


@serial_blas()
def profile_limits(
    linear: Linear, sample: Sample, response: Response, family: Family, reach: float
) -> Floats:
    """For each coefficient, the two values at which the deviance has risen by the square of `reach`."""
    eta = linear.predictor(sample.frame, sample.rows)
    estimates = linear.as_written(linear.in_basis)
    limits = np.full((len(estimates), 2), np.nan)
    # Under separation, the rows that are predicted perfectly say nothing about the finite coefficients.
    rows = np.isfinite(eta)
    columns = linear.whitener.any(axis=0)
    y = response.y[rows]
    weights = response.weights[rows]
    eta = eta[rows]
    least = family.deviance(y, family.mean(eta), weights) if rows.any() else 0.0
    q = linear.orthonormal(sample)[rows][:, columns]
    root = linear.as_written(linear.whitener)[:, columns]
    for at in np.flatnonzero(np.isfinite(estimates)):
        moved, free, unit = _isolated(q, root[at])
        refit = partial(score, np.asfortranarray(free), y, weights, family=family)
        for side, sign in enumerate([-1, 1]):
            distance = _distance(refit, eta, sign * moved, np.zeros(free.shape[1]), least, reach)
            limits[at, side] = estimates[at] + sign * unit * distance
    if isinstance(linear, LimitingLinear):
        offset = linear.design.offset(sample.frame, sample.rows)
        plain = linear.plain
        q = plain.orthonormal(sample)
        root = plain.as_written(plain.whitener)
        for at in np.flatnonzero(np.isinf(estimates)):
            moved, free, unit = _isolated(q, root[at])
            deviance = partial(_least_deviance, free, response, family)
            sign = np.sign(estimates[at])
            end = _finite_end(deviance, 0.0 if offset is None else offset, sign * moved, least + reach**2)
            limits[at] = [sign * unit * end, estimates[at]][:: int(sign)]
    failed = np.isnan(limits).any(axis=1) & ~np.isnan(estimates)
    if lacking := [linear.design.names[at] for at in np.flatnonzero(failed)]:
        warn(f"the likelihood of {listed(lacking)} could not be profiled to a limit; try method='wald'.")
    return limits


def _isolated(q: Floats, coefficient: Floats) -> tuple[Floats, Floats, float]:
    """Rotate `q` into one column that raises this coefficient, others that leave it alone, and the rate."""
    rotation, length = np.linalg.qr(coefficient[:, None], "complete")
    rotated = q @ rotation
    return rotated[:, 0] * np.sign(length[0, 0]), rotated[:, 1:], abs(length[0, 0])


def _distance(
    refit: Callable[..., Scoring], eta: Floats, moved: Floats, start: Floats, least: float, reach: float
) -> float:
    """How far to go along `moved`. The deviance's root is nearly straight, so a few secant steps find it."""
    before = 0.0
    root_before = 0.0
    distance = reach
    failures = 0
    for _ in range(25):
        with np.errstate(over="ignore", invalid="ignore"):
            found = refit(eta + distance * moved, start=start)
        if found.outcome == "stuck" or not distance > 0:
            if (failures := failures + 1) > 4:
                break
            distance = (distance + before) / 2
            continue
        root = np.sqrt(max(found.deviance - least, 0))
        start = found.coefficients
        if root == root_before:
            break
        step = (reach - root) * (distance - before) / (root - root_before)
        if abs(root - reach) < 1e-5 * reach:
            return distance + step
        before = distance
        root_before = root
        distance = max(distance + step, distance / 4)
    return np.nan


def _least_deviance(q: Floats, response: Response, family: Family, offset: Floats) -> float:
    found = limit(q, response.y, response.weights, offset, family, None).scoring
    return found.deviance if found.outcome == "converged" else np.nan


def _finite_end(refit: Callable[..., float], offset: Floats | float, moved: Floats, bound: float) -> float:
    """Where the deviance, which only falls along `moved`, passes `bound`; -inf if it is always below."""
    from scipy.optimize import brentq

    def excess(distance: float) -> float:
        return refit(offset + distance * moved) - bound

    near = 0.0
    sign = np.sign(excess(0.0))
    for far in sign * 2.0 ** np.arange(14) / np.abs(moved).max():
        if not (there := sign * excess(far)) > 0:
            try:
                return np.nan if np.isnan(there) else brentq(excess, near, far, rtol=1e-7)
            except ValueError:
                return np.nan
        near = far
    return -np.inf if sign < 0 else np.nan
