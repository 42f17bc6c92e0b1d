"""Profile-likelihood confidence limits for a glm."""

from typing import TYPE_CHECKING

import numpy as np

from formulacv.errors import listed, warn
from formulacv.formula.values import Floats
from formulacv.solvers.irls import score
from formulacv.threads import serial_blas

if TYPE_CHECKING:
    from formulacv.models.glm import GlmFit


@serial_blas()
def profile_limits(fit: "GlmFit", critical: float) -> Floats:
    """For each coefficient, where the signed root of the deviance reaches -critical and critical."""
    q, root = fit.linear.orthonormal(fit.sample), fit.linear.as_written(fit.linear.whitener)
    estimates, limits = fit.coef().to_numpy(), np.full((len(root), 2), np.nan)
    for column in fit.linear.solution.kept:
        # The first rotated column moves this coefficient; the others leave it alone.
        rotation, length = np.linalg.qr(root[column][:, None], "complete")
        rotated = q @ rotation
        for side, sign in enumerate([-1, 1]):
            moved = rotated[:, 0] * sign * np.sign(length[0, 0])
            limits[column, side] = estimates[column] + sign * abs(length[0, 0]) * _reach(
                fit, moved, rotated[:, 1:], critical
            )
    if lacking := [
        fit.linear.design.names[at] for at in fit.linear.solution.kept if np.isnan(limits[at]).any()
    ]:
        warn(f"the likelihood of {listed(lacking)} could not be profiled to a limit; try method='wald'.")
    return limits


def _reach(fit: "GlmFit", moved: Floats, free: Floats, critical: float) -> float:
    """How far to go along `moved`. The signed root is nearly straight, so a few secant steps find it."""
    before, root_before = 0.0, 0.0
    distance, start = critical * np.sqrt(fit.dispersion), np.zeros(free.shape[1])
    failures = 0
    for _ in range(25):
        with np.errstate(over="ignore", invalid="ignore"):
            found = score(free, fit.y, fit.response.weights, fit.eta + distance * moved, fit.family, start)
        if found.outcome == "stuck" or not distance > 0:
            if (failures := failures + 1) > 4:
                break
            distance = (distance + before) / 2
            continue
        root, start = np.sqrt(max(found.deviance - fit.deviance, 0) / fit.dispersion), found.coefficients
        if root == root_before:
            break
        step = (critical - root) * (distance - before) / (root - root_before)
        if abs(root - critical) < 1e-5:
            return distance + step
        before, root_before, distance = distance, root, max(distance + step, distance / 4)
    return np.nan
