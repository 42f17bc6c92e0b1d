"""Fisher scoring for generalised linear models, on orthonormal columns."""

from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

MAX_ITERATIONS = 200
# Scoring can crawl or oscillate under a link that is not canonical; Newton's method then takes over.
_PATIENCE = 25


class Likelihood(Protocol):
    def start(self, y: Floats, weights: Floats) -> Floats:
        """A linear predictor close to the data."""

    def mean(self, eta: Floats) -> Floats: ...

    def deviance(self, y: Floats, mu: Floats, weights: Floats) -> float:
        """NaN for means that the family cannot have."""

    def working(self, y: Floats, eta: Floats, mu: Floats) -> tuple[Floats, Floats]:
        """The working weights, before prior weights, and the working residuals."""

    def escape(self, y: Floats) -> Floats | None:
        """For each row, the way (1, -1 or 0) in which eta can run off for ever and only fit better."""


@dataclass(frozen=True, eq=False)
class Scoring:
    coefficients: Floats
    # The Cholesky factor of the information, once converged.
    root: Floats
    deviance: float
    # The step at which R's looser rule would have stopped.
    iterations: int
    outcome: Literal["converged", "separated", "stuck"]
    # Under separation, a direction in which the coefficients grow without end.
    direction: Floats | None = None


def score(
    q: Floats,
    y: Floats,
    weights: Floats,
    offset: Floats | float,
    family: Likelihood,
    start: Floats | None = None,
) -> Scoring:
    """Maximise the likelihood. `q` is orthonormal under `weights`, so its normal equations are safe."""
    with np.errstate(all="ignore"):
        eta = family.start(y, weights) if start is None else q @ start + offset
        mu = family.mean(eta)
        deviance = family.deviance(y, mu, weights)
        if start is None:
            # A first step that leaves the family's range retreats towards the constant fit.
            level = family.start(np.array([weights @ y / weights.sum()]), np.array([weights.sum()]))
            coefficients = q.T @ (weights * (level - offset))
        else:
            coefficients = start
        settled, direction = 0, None
        for iteration in range(1, MAX_ITERATIONS + 1):
            fresh = start is None and iteration == 1
            working, residuals = family.working(y, eta, mu)
            working = working * weights
            scaled = q * np.sqrt(working)[:, None]
            information = scaled.T @ scaled
            gradient = q.T @ (working * (residuals + eta - offset - q @ coefficients if fresh else residuals))
            slow = iteration > _PATIENCE or (settled and iteration > settled + 1)
            observed = _observed(q, y, eta, weights, family) if slow else None
            try:
                step: Any = np.linalg.solve(information if observed is None else observed, gradient)
            except np.linalg.LinAlgError:
                break
            gain, before, eta_before = float(gradient @ step), deviance, eta
            for _ in range(60):
                eta = q @ (coefficients + step) + offset
                mu = family.mean(eta)
                deviance = family.deviance(y, mu, weights)
                if deviance < np.inf and (fresh or deviance <= before + 1e-7 * (abs(before) + 0.1)):
                    break
                step = step / 2
            else:
                break
            coefficients = coefficients + step
            if not settled and abs(deviance - before) < 1e-8 * (abs(deviance) + 0.1):
                settled = iteration
            # A fit that is still on the move this late may never stop.
            if direction is None and (settled or iteration > 10) and np.abs(eta - eta_before).max() > 1e-3:
                direction = _runaway(q, y, weights, family, step, coefficients)
            if direction is not None and settled:
                break
            if settled and gain <= 1e-16 * abs(deviance) + 1e-27 * (working @ (eta**2 + residuals**2)):
                try:
                    return Scoring(
                        coefficients,
                        np.linalg.cholesky(information).T.astype(float),
                        deviance,
                        settled,
                        "converged",
                    )
                except np.linalg.LinAlgError:
                    break
    outcome: Any = "stuck" if direction is None else "separated"
    return Scoring(coefficients, np.eye(q.shape[1]), deviance, iteration, outcome, direction)


def _observed(q: Floats, y: Floats, eta: Floats, weights: Floats, family: Likelihood) -> Floats | None:
    """The observed information, by differencing each row's score; None unless it is positive definite."""
    nudge = 1e-6 * (np.abs(eta) + 1e-3 * np.abs(eta).mean())
    up, down = (np.multiply(*family.working(y, at, family.mean(at))) for at in (eta + nudge, eta - nudge))
    information = q.T @ (q * (weights * (down - up) / (2 * nudge))[:, None])
    return (
        information
        if np.isfinite(information).all() and (np.linalg.eigvalsh(information) > 0).all()
        else None
    )


def _runaway(q: Floats, y: Floats, weights: Floats, family: Likelihood, *directions: Floats) -> Floats | None:
    """A direction that fits some rows better and none worse, however far it goes. It proves separation."""
    free = family.escape(y)
    if free is None:
        return None
    for direction in directions:
        move = np.where(weights > 0, q @ direction, 0)
        size = np.abs(move).max()
        if size > 1e-3 and np.where(free == 0, np.abs(move), -free * move).max() < 1e-7 * size:
            return direction
    return None
