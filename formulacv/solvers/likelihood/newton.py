"""Newton's method, for any likelihood whose rows depend on a few linear predictors.

The predictors' columns are orthonormal and the weights sum to one, so no tolerance here depends on the
data's units or size. Where the maximum lies at infinity, the information in some directions dies away. Those
directions are then *flat*, and the estimates are far enough along them to give the limiting predictions.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from formulacv.parallel import in_threads, stop_if_abandoned
from formulacv.solvers.arrays import Floats

MAX_STEPS = 300
# Information below the first of these, or below the second as a share of the largest, is flat.
_FLAT_INFORMATION = 1e-14
_FLAT_SHARE = 1e-13
# The most by which one step may move a predictor, beyond doubling it.
_LONGEST_STEP = 4.0
# The rows in a chunk, and how many chunks it takes before threads are worth starting.
_CHUNK = 8192
_THREADED_ABOVE_CHUNKS = 8


class Density(NamedTuple):
    """Each row's log density, with its derivatives by the predictors."""

    value: Floats
    first: Sequence[Floats]
    # For each pair of predictors in turn (0 0, 0 1, ..., 1 1, ...). None stands for zeros.
    second: Iterable[Any]


class LinearPredictor(NamedTuple):
    """A linear predictor: `parameters[at] @ columns + offset`. Several may share their parameters."""

    columns: Floats
    at: slice
    offset: Floats | None = None


class Point(NamedTuple):
    """The mean log-likelihood at some parameters, its gradient, and minus its second derivatives."""

    value: float
    gradient: Floats
    information: Floats


@dataclass(frozen=True, eq=False)
class Objective:
    """The mean log-likelihood. `density(predictors, y)` is given a chunk of rows at a time."""

    density: Callable[..., Density]
    indexes: Sequence[LinearPredictor]
    y: NDArray[Any]
    weights: Floats

    def rows(self, parameters: Floats, rows: slice = slice(None)) -> Density:
        """The log density of each of these rows, with its derivatives."""
        predictors = []
        for columns, at, offset in self.indexes:
            predictors.append(parameters[at] @ columns[:, rows])
            if offset is not None:
                predictors[-1] += offset[rows]
        return self.density(predictors, self.y[rows])

    @np.errstate(all="ignore")
    def value(self, parameters: Floats) -> float:
        return float(self.weights @ self.rows(parameters).value)

    def at(self, parameters: Floats) -> Point:
        """The value and its derivatives, summed a chunk of rows at a time."""
        chunks = [slice(start, start + _CHUNK) for start in range(0, max(len(self.y), 1), _CHUNK)]
        of_chunk = partial(self._on_rows, parameters)
        threaded = len(chunks) > _THREADED_ABOVE_CHUNKS
        points = in_threads(of_chunk, chunks) if threaded else map(of_chunk, chunks)
        values, gradients, informations = zip(*points)
        return Point(sum(values), reduce(np.add, gradients), reduce(np.add, informations))

    @np.errstate(all="ignore")
    def _on_rows(self, parameters: Floats, rows: slice) -> Point:
        density = self.rows(parameters, rows)
        weights = self.weights[rows]
        size = len(parameters)
        gradient = np.zeros(size)
        information = np.zeros((size, size))
        blocks = [(index.columns[:, rows], index.at) for index in self.indexes]
        seconds = iter(density.second)
        for j, (columns, at) in enumerate(blocks):
            gradient[at] += columns @ (density.first[j] * weights)
            for k, (other_columns, other_at) in enumerate(blocks[j:]):
                second = next(seconds)
                if second is not None:
                    block = columns @ (other_columns * (second * weights)).T
                    information[at, other_at] -= block
                    if k:
                        information[other_at, at] -= block.T
        return Point(float(weights @ density.value), gradient, information)

    @np.errstate(all="ignore")
    def scores(self, parameters: Floats) -> Floats:
        """Each row's part of the gradient."""
        scores = np.zeros((len(parameters), len(self.y)))
        for index, first in zip(self.indexes, self.rows(parameters).first):
            scores[index.at] += index.columns * (first * self.weights)
        return scores.T

    def reach(self, parameters: Floats) -> float:
        """The largest value of any predictor, without its offset."""
        return max(np.abs(parameters[index.at] @ index.columns).max() for index in self.indexes)

    def within(self, origin: Floats, basis: Floats) -> "Objective":
        """The same likelihood of the parameters `origin + basis @ new`."""
        indexes = [
            LinearPredictor(
                basis[at].T @ columns, slice(None), origin[at] @ columns + (0 if offset is None else offset)
            )
            for columns, at, offset in self.indexes
        ]
        return replace(self, indexes=indexes)


@dataclass(frozen=True, eq=False)
class Maximum:
    """Where Newton's method ended, and the mean log-likelihood there."""

    parameters: Floats
    value: float
    # Times its own transpose, the inverse of the information. It has a column of zeros for each flat one.
    root: Floats
    # The flat directions, as orthonormal columns.
    flat: Floats
    steps: int
    converged: bool

    @property
    def runaway(self) -> Floats:
        """The part of the parameters that would grow without end."""
        return self.flat @ (self.parameters @ self.flat)


def maximise(objective: Objective, start: Floats) -> Maximum:
    """The maximum of the likelihood. If that is at infinity, a point far enough out to act as the limit."""
    maximum = _climb(objective, start)
    for _ in range(4 if maximum.converged and maximum.flat.size else 0):
        # So far out, what was almost certain rounds to certain. Only heavy tails need a second push.
        further = maximum.parameters + 40 * maximum.runaway
        if not objective.value(further) >= maximum.value - 1e-12:
            break
        limit = _climb(objective, further)
        if not limit.converged:
            break
        gain = limit.value - maximum.value
        maximum = replace(limit, steps=maximum.steps)
        if gain < 1e-9:
            break
    return maximum


def _climb(objective: Objective, parameters: Floats) -> Maximum:
    """Newton's steps from `parameters`, each halved until it does not lower the likelihood."""
    current = objective.at(parameters)
    previous_gain = np.inf
    root = flat = np.empty((len(parameters), 0))
    for count in range(MAX_STEPS if _is_finite(current) else 0):
        stop_if_abandoned()
        root, flat, concave = _inverse_root(current.information)
        scaled_gradient = current.gradient @ root
        step = root @ scaled_gradient
        gain = float(scaled_gradient @ scaled_gradient)
        size = np.abs(step).max(initial=0)
        # A small gain that has stopped falling is rounding error.
        if concave and ((gain < 1e-16 and size < 1e-6) or (previous_gain <= gain < 1e-12 and size < 1e-3)):
            return Maximum(parameters + step, current.value, root, flat, count, True)
        move = objective.reach(step) if size > 0.05 else 0.0
        if move > _LONGEST_STEP:
            step *= min(1, (_LONGEST_STEP + objective.reach(parameters)) / move)
        # Close to the maximum, the values' rounding error can hide a gain.
        least_value = (
            -np.inf
            if concave and gain < 1e-5 and size < 1e-3
            else current.value - 1e-13 * (1 + abs(current.value))
        )
        for trial, trial_parameters in _halving(objective, parameters, step):
            if trial.value >= least_value and _is_finite(trial):
                current = trial
                parameters = trial_parameters
                previous_gain = gain
                break
        else:
            break
    return Maximum(parameters, current.value, root, flat, MAX_STEPS, False)


def _halving(objective: Objective, parameters: Floats, step: Floats) -> Iterator[tuple[Point, Floats]]:
    for halvings in range(50):
        taken = parameters + step / 2**halvings
        yield objective.at(taken), taken


def _is_finite(point: Point) -> bool:
    return bool(np.isfinite(point.value + point.gradient.sum() + point.information.sum()))


def _inverse_root(information: Floats) -> tuple[Floats, Floats, bool]:
    """A root of the inverse, the flat directions, and whether the likelihood is concave in the others."""
    from scipy.linalg.lapack import dpotrf, dtrtri

    upper, failed = dpotrf(information)
    if len(information) and not failed:
        root = dtrtri(upper)[0]
        if np.vdot(root, root) * max(_FLAT_INFORMATION, _FLAT_SHARE * information.trace()) < 1:
            return root, root[:, :0], True
    values, vectors = np.linalg.eigh(information)
    sizes = np.abs(values)
    flat = sizes <= max(_FLAT_INFORMATION, _FLAT_SHARE * sizes.max(initial=0))
    # With the sizes of its curvatures, a step goes uphill even where the likelihood is convex.
    root = vectors / np.sqrt(np.where(flat, np.inf, sizes))
    return root, vectors[:, flat], bool((values[~flat] > 0).all())


def simplest(objective: Objective, found: Maximum, coefficients: Floats) -> Maximum:
    """The same limit with as few infinite coefficients as it needs, the earlier ones being preferred.

    Each row of `coefficients` is a combination of the parameters. If a model has no excess zeros, say, the
    intercept of its zero part runs off, and the slopes there do not matter.
    """
    from scipy.linalg import null_space

    free = found.flat
    runaway = found.runaway
    finite = found.parameters - runaway
    for row in coefficients[::-1]:
        if np.linalg.norm(row @ free) > 1e-7 * np.linalg.norm(row):
            fewer = free @ null_space((row @ free)[None])
            trial = fewer @ (runaway @ fewer)
            if objective.value(finite + trial) >= found.value - 1e-12:
                free = fewer
                runaway = trial
    return replace(found, parameters=finite + runaway)


def profile_limit(objective: Objective, found: Maximum, row: Floats, drop: float, side: int) -> float:
    """The value of `row @ parameters`, on one side, at which the best likelihood has fallen by `drop`."""
    from scipy.linalg import null_space
    from scipy.optimize import brentq

    spread = row @ found.root
    # Along this line the likelihood would fall by `drop` at 1, if it were quadratic.
    line = side * np.sqrt(2 * drop) * found.root @ (spread / np.linalg.norm(spread))
    others = null_space(row[None] / np.abs(row).max())

    @cache
    def excess(distance: float) -> float:
        if not distance:
            return -1.0
        constrained = objective.within(found.parameters + distance * line, others)
        best = _climb(constrained, np.zeros(others.shape[1]))
        return np.sqrt(max(found.value - best.value, 0) / drop) - 1 if best.converged else np.nan

    for far in 1.05 * 1.5 ** np.arange(20):
        beyond = excess(far)
        if np.isnan(beyond):
            return np.nan
        if beyond > 0:
            return float(row @ (found.parameters + brentq(excess, 0, far, xtol=1e-7) * line))
    return side * np.inf
