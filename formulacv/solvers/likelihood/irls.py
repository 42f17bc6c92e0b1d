"""Fisher scoring for generalised linear models, on orthonormal columns."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Literal, NamedTuple, Protocol, TypeVar

import numpy as np

from formulacv.parallel import in_threads
from formulacv.solvers.arrays import Floats

Result = TypeVar("Result")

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


class Observations(NamedTuple):
    """Some rows of a problem. Over all its rows, the columns `q` are about orthonormal under `weights`."""

    q: Floats
    y: Floats
    weights: Floats
    offset: Floats

    def reduce(
        self, function: "Callable[[Observations], Result]", merge: Callable[[Result, Result], Result]
    ) -> Result:
        """Rows in memory are one block."""
        return function(self)


class Blocks(Protocol):
    """A problem's rows, wherever they are. Scoring reaches them only through sums and maxima."""

    def reduce(
        self, function: Callable[[Observations], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """`function` of each block of rows, merged two at a time."""


class _Point(NamedTuple):
    """The likelihood at some coefficients. `rounding` is the size of gain that rounding alone could show."""

    deviance: float
    information: Floats
    gradient: Floats
    rounding: float
    # The most that the step to here moved any row's linear predictor; infinite if it was not measured.
    largest_move: float

    def merged(self, other: "_Point") -> "_Point":
        return _Point(
            self.deviance + other.deviance,
            self.information + other.information,
            self.gradient + other.gradient,
            self.rounding + other.rounding,
            max(self.largest_move, other.largest_move),
        )


def score(
    q: Floats,
    y: Floats,
    weights: Floats,
    offset: Floats | float,
    family: Likelihood,
    start: Floats | None = None,
) -> Scoring:
    """`score_blocks` for rows in memory, where a linear programme can also look for separation."""
    rows = Observations(q, y, weights, np.broadcast_to(offset, len(y)))
    found = score_blocks(rows, q.shape[1], family, start)
    if found.outcome != "stuck":
        return found
    with np.errstate(all="ignore"):
        direction = _separation_by_programming(rows, family)
    return found if direction is None else replace(found, outcome="separated", direction=direction)


def score_blocks(rows: Blocks, width: int, family: Likelihood, start: Floats | None = None) -> Scoring:
    """Maximise the likelihood by Fisher scoring, halving any step that would raise the deviance.

    The `width` columns are about orthonormal, so normal equations are safe.
    """

    def evaluate(coefficients: Floats | None, step: Floats | None = None) -> _Point:
        return rows.reduce(partial(_point, family, coefficients, step), _Point.merged)

    with np.errstate(all="ignore"):
        coefficients = np.zeros(width) if start is None else start
        current = evaluate(start)
        # The step at which R's rule is first met, or 0 until then.
        r_stopped_at = 0
        direction = None
        step_share = 1.0
        for iteration in range(1, MAX_ITERATIONS + 1):
            from_family_start = start is None and iteration == 1
            slow = iteration > _SCORING_STEPS or (r_stopped_at and iteration > r_stopped_at + 1)
            observed = _observed_information(rows, family, coefficients) if slow else None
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
            # How far the rows move matters only near the end, and measuring it reads them again.
            is_late = r_stopped_at or iteration > 10 or gain < 1e-6 * (abs(current.deviance) + 0.1)
            while step_share > 2**-60:
                trial = evaluate(coefficients + step, step if is_late else None)
                if trial.deviance < allowed:
                    break
                if from_family_start and not coefficients.any():
                    # If the first step leaves the family's range, it is halved towards this constant fit.
                    coefficients = _constant_fit(rows, family)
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
            if (r_stopped_at or iteration > 10) and trial.largest_move > 1e-3:
                latest = _separating_direction(rows, family, step, coefficients)
                direction = direction if latest is None else latest
            current = trial
            if direction is not None and r_stopped_at:
                break
    outcome: Literal["stuck", "separated"] = "stuck" if direction is None else "separated"
    return Scoring(coefficients, np.eye(width), current.deviance, iteration, outcome, direction)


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
    family: Likelihood, coefficients: Floats | None, step: Floats | None, block: Observations
) -> _Point:
    """One pass over a block. Without coefficients it is at the family's start, and the step is from 0."""
    q, y, weights, offset = block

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
        move = np.inf if step is None else np.abs(q[rows] @ step).max(initial=0)
        # `@` keeps the GIL if its result is small, however long the sums. `dot` lets other threads run.
        return _Point(deviance, scaled.dot(scaled.T), scaled.dot(scaled_residuals), rounding, move)

    chunk_rows = max(_CHUNK_CELLS // (q.shape[1] + 4), _LEAST_CHUNK_ROWS)
    if len(y) <= chunk_rows:
        return of_chunk(slice(None))
    # An even number of equal chunks leaves no core waiting for the last.
    size = math.ceil(len(y) / (2 * math.ceil(len(y) / (4 * chunk_rows))))
    chunks = (slice(first, first + size) for first in range(0, len(y), size))
    return reduce(_Point.merged, in_threads(of_chunk, chunks))


def _constant_fit(rows: Blocks, family: Likelihood) -> Floats:
    """The coefficients that come nearest to giving every row the response's mean."""

    def sums(block: Observations) -> Floats:
        return block.weights @ np.column_stack([np.ones(len(block.y)), block.y])

    weight, total = rows.reduce(sums, add)
    level = family.start(np.array([total / weight]), np.array([weight]))
    return rows.reduce(lambda block: block.q.T @ (block.weights * (level - block.offset)), add)


def _observed_information(rows: Blocks, family: Likelihood, coefficients: Floats) -> Floats | None:
    """The observed information, by differencing each row's score; None unless it is positive definite."""

    @np.errstate(all="ignore")
    def of_block(block: Observations) -> Floats:
        q, y, weights, offset = block
        eta = q @ coefficients + offset
        nudge = 1e-6 * (np.abs(eta) + 1e-3 * np.abs(eta).mean())
        up = np.multiply(*family.working(y, eta + nudge, family.mean(eta + nudge)))
        down = np.multiply(*family.working(y, eta - nudge, family.mean(eta - nudge)))
        return q.T @ (q * (weights * (down - up) / (2 * nudge))[:, None])

    information = rows.reduce(of_block, add)
    is_definite = np.isfinite(information).all() and (np.linalg.eigvalsh(information) > 0).all()
    return information if is_definite else None


def _separating_direction(rows: Blocks, family: Likelihood, *directions: Floats) -> Floats | None:
    """A direction that fits some rows better and none worse, however far it goes. It proves separation."""

    def extremes(direction: Floats, block: Observations) -> Floats:
        """The largest move of any row, and the largest that makes a row fit worse."""
        escape = family.escape(block.y)
        if escape is None:
            return np.zeros(2)
        move = np.where(block.weights > 0, block.q @ direction, 0)
        return np.array([np.abs(move).max(), np.where(escape == 0, np.abs(move), -escape * move).max()])

    for direction in directions:
        moves: Floats = rows.reduce(partial(extremes, direction), np.maximum)
        largest, worst = moves
        if largest > 1e-3 and worst < 1e-7 * largest:
            return direction
    return None


def _separation_by_programming(rows: Observations, family: Likelihood) -> Floats | None:
    """In a small sample, scoring can break down before it shows separation. A linear programme decides."""
    q, y, weights, _ = rows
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
    return _separating_direction(rows, family, scale * programme.x) if programme.success else None
