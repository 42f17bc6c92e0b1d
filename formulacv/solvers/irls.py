"""Fisher scoring for generalised linear models, on orthonormal columns."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from formulacv.parallel import in_threads

Floats = NDArray[np.float64]

MAX_ITERATIONS = 200
# Scoring can be slow under a link that is not canonical, so after this many steps Newton's method is used.
_PATIENCE = 25


class Likelihood(Protocol):
    def start(self, y: Floats, weights: Floats) -> Floats:
        """A linear predictor close to the data."""

    def mean(self, eta: Floats) -> Floats: ...

    def deviance_at(self, y: Floats, eta: Floats, mu: Floats, weights: Floats) -> float:
        """NaN for means that the family cannot have, or a linear predictor that its link cannot."""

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


class _Point(NamedTuple):
    """The likelihood at some coefficients. `rounding` is the size of gain that rounding alone could show."""

    eta: Floats
    deviance: float
    information: Floats
    gradient: Floats
    rounding: float


def score(
    q: Floats,
    y: Floats,
    weights: Floats,
    offset: Floats | float,
    family: Likelihood,
    start: Floats | None = None,
) -> Scoring:
    """Maximise the likelihood. `q` is about orthonormal under `weights`, so normal equations are safe."""
    at = partial(_point, q, y, weights, np.broadcast_to(offset, len(y)), family)
    with np.errstate(all="ignore"):
        coefficients = np.zeros(q.shape[1]) if start is None else start
        here = at(start)
        settled = 0
        direction = None
        share = 1.0
        for iteration in range(1, MAX_ITERATIONS + 1):
            fresh = start is None and iteration == 1
            slow = iteration > _PATIENCE or (settled and iteration > settled + 1)
            observed = _observed(q, y, here.eta, weights, family) if slow else None
            try:
                step: Any = np.linalg.solve(here.information if observed is None else observed, here.gradient)
                # A negative gain shows that the information is singular, and the step is noise.
                gain = abs(here.gradient @ step)
                if not fresh and direction is None and gain <= 1e-16 * abs(here.deviance) + here.rounding:
                    root = np.linalg.cholesky(here.information).T.astype(float)
                    return Scoring(
                        coefficients + step, root, here.deviance, settled or iteration, "converged"
                    )
            except np.linalg.LinAlgError:
                break
            allowed = np.inf if fresh else here.deviance + 1e-7 * (abs(here.deviance) + 0.1)
            # Near the edge of the family's range, every step needs about as many halvings as the last did.
            cut = min(0.5, 4 * share) if iteration > _PATIENCE else 0.5
            share = 1.0
            while share > 2**-60:
                if (there := at(coefficients + step)).deviance < allowed:
                    break
                if fresh and not coefficients.any():
                    # If the first step leaves the family's range, it is halved towards this constant fit.
                    level = family.start(np.array([weights @ y / weights.sum()]), np.array([weights.sum()]))
                    coefficients = q.T @ (weights * (level - offset))
                    step = step - coefficients
                step = step * cut
                share *= cut
                cut = 0.5
            else:
                break
            coefficients = coefficients + step
            if not settled and abs(there.deviance - here.deviance) < 1e-8 * (abs(there.deviance) + 0.1):
                settled = iteration
            # A fit that still moves this late may be separated. The latest direction is nearest to the limit.
            if (settled or iteration > 10) and np.abs(there.eta - here.eta).max() > 1e-3:
                latest = _runaway(q, y, weights, family, step, coefficients)
                direction = direction if latest is None else latest
            here = there
            if direction is not None and settled:
                break
        if direction is None:
            direction = _runaway_by_programming(q, y, weights, family)
    outcome: Any = "stuck" if direction is None else "separated"
    return Scoring(coefficients, np.eye(q.shape[1]), here.deviance, iteration, outcome, direction)


@np.errstate(all="ignore")
def by_known_information(
    q: Floats,
    y: Floats,
    weights: Floats,
    offset: Floats,
    family: Likelihood,
    start: Floats,
    information: Floats,
    curvature: Floats,
    lengths: Floats,
) -> Scoring:
    """As `score`, from a close start whose `information` is about known. The result has no `root`.

    With many columns, a step that reuses the information costs a tenth of one that works it out. `curvature`
    has the working weights behind it, and `lengths` each row's sum of squares in `q`.
    """
    coefficients = start
    counted = weights * curvature
    gain = np.inf
    deviance = np.inf
    for iteration in range(_PATIENCE):
        eta = q @ coefficients + offset
        before = gain
        allowed = deviance * (1 + 1e-12)
        working, residuals = family.working(y, eta, mu := family.mean(eta))
        working = weights * working
        deviance = family.deviance_at(y, eta, mu, weights)
        # The few rows of a rare column decide its information, so theirs is kept up to date.
        stale = np.flatnonzero(np.abs(change := working - counted) * lengths > 2e-3)
        if not deviance <= allowed or len(stale) > len(y) / 4:
            break
        information = information + (q[stale].T * change[stale]) @ q[stale]
        counted[stale] = working[stale]
        gradient = (working * residuals) @ q
        start = coefficients
        try:
            gain = float(gradient @ (step := np.linalg.solve(information, gradient)))
        except np.linalg.LinAlgError:
            break
        # Under separation the gain falls slowly, and only `score` can tell.
        if not 0 <= gain < (before / 20 if iteration > 3 else np.inf):
            break
        coefficients = coefficients + step
        if gain <= 1e-17 * deviance and gain < before / 20:
            return Scoring(coefficients, np.empty((0, 0)), deviance, 0, "converged")
    return score(q, y, weights, offset, family, start)


def _point(
    q: Floats,
    y: Floats,
    weights: Floats,
    offset: Floats,
    family: Likelihood,
    coefficients: Floats | None,
) -> _Point:
    """One pass over the rows. Without coefficients it is at the family's start, and the step is from 0."""

    @np.errstate(all="ignore")
    def of_chunk(rows: slice) -> _Point:
        own_y = y[rows]
        own = weights[rows]
        eta = family.start(own_y, own) if coefficients is None else q[rows] @ coefficients + offset[rows]
        working, residuals = family.working(own_y, eta, mu := family.mean(eta))
        root = np.sqrt(working * own)
        pulls = root * (residuals + eta - offset[rows] if coefficients is None else residuals)
        scaled = q[rows].T * root
        rounding = 1e-27 * float(pulls @ pulls + (level := root * eta) @ level)
        deviance = family.deviance_at(own_y, eta, mu, own)
        # `@` keeps the GIL if its result is small, however long the sums. `dot` lets other threads run.
        return _Point(eta, deviance, scaled.dot(scaled.T), scaled.dot(pulls), rounding)

    most = max(2**18 // (q.shape[1] + 4), 2048)
    if len(y) <= most:
        return of_chunk(slice(None))
    # An even number of equal chunks leaves no core waiting for the last.
    size = math.ceil(len(y) / (2 * math.ceil(len(y) / (4 * most))))
    etas, *sums = zip(*in_threads(of_chunk, (slice(at, at + size) for at in range(0, len(y), size))))
    return _Point(np.concatenate(etas), *map(sum, sums))  # type: ignore[arg-type]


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


def _runaway_by_programming(q: Floats, y: Floats, weights: Floats, family: Likelihood) -> Floats | None:
    """In a small sample, scoring can break down before it shows separation. A linear programme decides."""
    free = family.escape(y)
    if free is None or not 0 < q.size <= 200_000:
        return None
    from scipy.optimize import linprog

    scale = 1 / np.abs(q).max()
    gains = (scale * q * free[:, None])[weights > 0]
    fixed = scale * q[(free == 0) & (weights > 0)]
    found = linprog(-gains.sum(axis=0), -gains, np.zeros(len(gains)), fixed, np.zeros(len(fixed)), (-1, 1))
    return _runaway(q, y, weights, family, scale * found.x) if found.success else None
