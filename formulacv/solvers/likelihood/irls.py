"""Fisher scoring for generalised linear models, on orthonormal columns."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple, Protocol

import numpy as np

from formulacv.parallel import in_threads
from formulacv.solvers.arrays import Floats

MAX_ITERATIONS = 200
# Scoring can be slow under a link that is not canonical, so after this many steps Newton's method is used.
_SCORING_STEPS = 25
# Rows are read in chunks of about this many cells, which fit in the cache, but not in tiny ones.
_CHUNK_CELLS = 2**18
_LEAST_CHUNK_ROWS = 2048
# The most cells for which a linear programme is asked whether there is separation.
_MOST_PROGRAMME_CELLS = 200_000


class Likelihood(Protocol):
    """What scoring needs of a family and its link. `eta` is the linear predictor, and `mu` the mean."""

    def start(self, y: Floats, weights: Floats) -> Floats:
        """A linear predictor close to the data."""

    def mean(self, eta: Floats) -> Floats:
        """The inverse of the link."""

    def deviance_at(self, y: Floats, eta: Floats, mu: Floats, weights: Floats) -> float:
        """The deviance. It is NaN if `mu` or `eta` is outside the range of the family or its link."""

    def working(self, y: Floats, eta: Floats, mu: Floats) -> tuple[Floats, Floats]:
        """The working weights, before prior weights, and the working residuals."""

    def escape(self, y: Floats) -> Floats | None:
        """For each row, the way (1, -1 or 0) in which eta can run off for ever and only fit better."""


@dataclass(frozen=True, eq=False)
class Scoring:
    """The result of Fisher scoring. Its `outcome` says whether the coefficients are a maximum."""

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
    """Maximise the likelihood by Fisher scoring, halving any step that would raise the deviance.

    The columns `q` are about orthonormal under `weights`, so normal equations are safe.
    """
    evaluate = partial(_point, q, y, weights, np.broadcast_to(offset, len(y)), family)
    with np.errstate(all="ignore"):
        coefficients = np.zeros(q.shape[1]) if start is None else start
        current = evaluate(start)
        # The step at which R's rule is first met, or 0 until then.
        r_stopped_at = 0
        direction = None
        step_share = 1.0
        for iteration in range(1, MAX_ITERATIONS + 1):
            from_family_start = start is None and iteration == 1
            slow = iteration > _SCORING_STEPS or (r_stopped_at and iteration > r_stopped_at + 1)
            observed = _observed_information(q, y, current.eta, weights, family) if slow else None
            try:
                information = current.information if observed is None else observed
                step = np.asarray(np.linalg.solve(information, current.gradient), float)
                # A negative gain shows that the information is singular, and the step is noise.
                gain = abs(current.gradient @ step)
                negligible = 1e-16 * abs(current.deviance) + current.rounding
                if not from_family_start and direction is None and gain <= negligible:
                    root = np.linalg.cholesky(current.information).T.astype(float)
                    return Scoring(
                        coefficients + step, root, current.deviance, r_stopped_at or iteration, "converged"
                    )
            except np.linalg.LinAlgError:
                break
            allowed = np.inf if from_family_start else current.deviance + 1e-7 * (abs(current.deviance) + 0.1)
            # Near the edge of the family's range, every step needs about as many halvings as the last did.
            shrinkage = min(0.5, 4 * step_share) if iteration > _SCORING_STEPS else 0.5
            step_share = 1.0
            while step_share > 2**-60:
                trial = evaluate(coefficients + step)
                if trial.deviance < allowed:
                    break
                if from_family_start and not coefficients.any():
                    # If the first step leaves the family's range, it is halved towards this constant fit.
                    level = family.start(np.array([weights @ y / weights.sum()]), np.array([weights.sum()]))
                    coefficients = q.T @ (weights * (level - offset))
                    step = step - coefficients
                step = step * shrinkage
                step_share *= shrinkage
                shrinkage = 0.5
            else:
                break
            coefficients = coefficients + step
            deviance_change = abs(trial.deviance - current.deviance)
            if not r_stopped_at and deviance_change < 1e-8 * (abs(trial.deviance) + 0.1):
                r_stopped_at = iteration
            # A fit that still moves this late may be separated. The latest direction is nearest to the limit.
            if (r_stopped_at or iteration > 10) and np.abs(trial.eta - current.eta).max() > 1e-3:
                latest = _separating_direction(q, y, weights, family, step, coefficients)
                direction = direction if latest is None else latest
            current = trial
            if direction is not None and r_stopped_at:
                break
        if direction is None:
            direction = _separation_by_programming(q, y, weights, family)
    outcome: Literal["stuck", "separated"] = "stuck" if direction is None else "separated"
    return Scoring(coefficients, np.eye(q.shape[1]), current.deviance, iteration, outcome, direction)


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
    counted_weights = weights * curvature
    gain = np.inf
    deviance = np.inf
    for iteration in range(_SCORING_STEPS):
        eta = q @ coefficients + offset
        previous_gain = gain
        allowed = deviance * (1 + 1e-12)
        mu = family.mean(eta)
        working, residuals = family.working(y, eta, mu)
        working = weights * working
        deviance = family.deviance_at(y, eta, mu, weights)
        # The few rows of a rare column decide its information, so theirs is kept up to date.
        change = working - counted_weights
        stale = np.flatnonzero(np.abs(change) * lengths > 2e-3)
        if not deviance <= allowed or len(stale) > len(y) / 4:
            break
        information = information + (q[stale].T * change[stale]) @ q[stale]
        counted_weights[stale] = working[stale]
        gradient = (working * residuals) @ q
        start = coefficients
        try:
            step = np.linalg.solve(information, gradient)
            gain = float(gradient @ step)
        except np.linalg.LinAlgError:
            break
        # Under separation the gain falls slowly, and only `score` can tell.
        if not 0 <= gain < (previous_gain / 20 if iteration > 3 else np.inf):
            break
        coefficients = coefficients + step
        if gain <= 1e-17 * deviance and gain < previous_gain / 20:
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
        chunk_y = y[rows]
        chunk_weights = weights[rows]
        eta = (
            family.start(chunk_y, chunk_weights)
            if coefficients is None
            else q[rows] @ coefficients + offset[rows]
        )
        mu = family.mean(eta)
        working, residuals = family.working(chunk_y, eta, mu)
        root = np.sqrt(working * chunk_weights)
        scaled_residuals = root * (residuals + eta - offset[rows] if coefficients is None else residuals)
        scaled = q[rows].T * root
        scaled_eta = root * eta
        rounding = 1e-27 * float(scaled_residuals @ scaled_residuals + scaled_eta @ scaled_eta)
        deviance = family.deviance_at(chunk_y, eta, mu, chunk_weights)
        # `@` keeps the GIL if its result is small, however long the sums. `dot` lets other threads run.
        return _Point(eta, deviance, scaled.dot(scaled.T), scaled.dot(scaled_residuals), rounding)

    chunk_rows = max(_CHUNK_CELLS // (q.shape[1] + 4), _LEAST_CHUNK_ROWS)
    if len(y) <= chunk_rows:
        return of_chunk(slice(None))
    # An even number of equal chunks leaves no core waiting for the last.
    size = math.ceil(len(y) / (2 * math.ceil(len(y) / (4 * chunk_rows))))
    etas, *sums = zip(*in_threads(of_chunk, (slice(first, first + size) for first in range(0, len(y), size))))
    return _Point(np.concatenate(etas), *map(sum, sums))  # type: ignore[arg-type]


def _observed_information(
    q: Floats, y: Floats, eta: Floats, weights: Floats, family: Likelihood
) -> Floats | None:
    """The observed information, by differencing each row's score; None unless it is positive definite."""
    nudge = 1e-6 * (np.abs(eta) + 1e-3 * np.abs(eta).mean())
    up = np.multiply(*family.working(y, eta + nudge, family.mean(eta + nudge)))
    down = np.multiply(*family.working(y, eta - nudge, family.mean(eta - nudge)))
    information = q.T @ (q * (weights * (down - up) / (2 * nudge))[:, None])
    return (
        information
        if np.isfinite(information).all() and (np.linalg.eigvalsh(information) > 0).all()
        else None
    )


def _separating_direction(
    q: Floats, y: Floats, weights: Floats, family: Likelihood, *directions: Floats
) -> Floats | None:
    """A direction that fits some rows better and none worse, however far it goes. It proves separation."""
    escape = family.escape(y)
    if escape is None:
        return None
    for direction in directions:
        move = np.where(weights > 0, q @ direction, 0)
        size = np.abs(move).max()
        if size > 1e-3 and np.where(escape == 0, np.abs(move), -escape * move).max() < 1e-7 * size:
            return direction
    return None


def _separation_by_programming(q: Floats, y: Floats, weights: Floats, family: Likelihood) -> Floats | None:
    """In a small sample, scoring can break down before it shows separation. A linear programme decides."""
    escape = family.escape(y)
    if escape is None or not 0 < q.size <= _MOST_PROGRAMME_CELLS:
        return None
    from scipy.optimize import linprog

    scale = 1 / np.abs(q).max()
    gains = (scale * q * escape[:, None])[weights > 0]
    fixed = scale * q[(escape == 0) & (weights > 0)]
    programme = linprog(
        -gains.sum(axis=0), -gains, np.zeros(len(gains)), fixed, np.zeros(len(fixed)), (-1, 1)
    )
    return _separating_direction(q, y, weights, family, scale * programme.x) if programme.success else None
