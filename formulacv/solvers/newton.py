"""Newton's method, for any likelihood whose rows depend on a few linear predictors.

The predictors' columns are orthonormal and the weights sum to one, so no tolerance here depends on the
data's units or size. Where the maximum lies at infinity, the information in some directions dies away. Those
directions are then *flat*, and the estimates are far enough along them to give the limiting predictions.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from formulacv.parallel import in_threads, stop_if_abandoned

Floats = NDArray[np.float64]

MAX_STEPS = 300
# Information below the first of these, or below the second as a share of the largest, is flat.
_FLOOR = 1e-14
_SHARE = 1e-13
# The most by which one step may move a predictor, beyond doubling it.
_STRIDE = 4.0
_CHUNK = 8192
_FEW_CHUNKS = 8


class Density(NamedTuple):
    """Each row's log density, with its derivatives by the predictors."""

    value: Floats
    first: Sequence[Floats]
    # For each pair of predictors in turn (0 0, 0 1, ..., 1 1, ...). None stands for zeros.
    second: Iterable[Any]


class Index(NamedTuple):
    """A linear predictor: `parameters[at] @ columns + offset`. Several may share their parameters."""

    columns: Floats
    at: slice
    offset: Floats | None = None


class Point(NamedTuple):
    value: float
    gradient: Floats
    information: Floats


@dataclass(frozen=True, eq=False)
class Objective:
    """The mean log-likelihood. `density(predictors, y)` is given a chunk of rows at a time."""

    density: Callable[..., Density]
    indexes: Sequence[Index]
    y: NDArray[Any]
    weights: Floats

    def rows(self, parameters: Floats, rows: slice = slice(None)) -> Density:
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
        if len(self.y) <= _CHUNK:
            return self._on(parameters, slice(None))
        chunks = [slice(start, start + _CHUNK) for start in range(0, len(self.y), _CHUNK)]
        over: Any = in_threads if len(chunks) > _FEW_CHUNKS else map
        sums: Any = map(sum, zip(*over(lambda rows: self._on(parameters, rows), chunks)))
        return Point(*sums)

    @np.errstate(all="ignore")
    def _on(self, parameters: Floats, rows: slice) -> Point:
        found = self.rows(parameters, rows)
        weights = self.weights[rows]
        size = len(parameters)
        gradient = np.zeros(size)
        information = np.zeros((size, size))
        blocks = [(one.columns[:, rows], one.at) for one in self.indexes]
        seconds = iter(found.second)
        for j, (columns, at) in enumerate(blocks):
            gradient[at] += columns @ (found.first[j] * weights)
            for k, (others, there) in enumerate(blocks[j:]):
                if (second := next(seconds)) is not None:
                    block = columns @ (others * (second * weights)).T
                    information[at, there] -= block
                    if k:
                        information[there, at] -= block.T
        return Point(float(weights @ found.value), gradient, information)

    @np.errstate(all="ignore")
    def scores(self, parameters: Floats) -> Floats:
        """Each row's part of the gradient."""
        scores = np.zeros((len(parameters), len(self.y)))
        for index, first in zip(self.indexes, self.rows(parameters).first):
            scores[index.at] += index.columns * (first * self.weights)
        return scores.T

    def reach(self, parameters: Floats) -> float:
        """The largest value of any predictor, without its offset."""
        return max(np.abs(parameters[one.at] @ one.columns).max() for one in self.indexes)

    def within(self, origin: Floats, basis: Floats) -> "Objective":
        """The same likelihood of the parameters `origin + basis @ new`."""
        indexes = [
            Index(
                basis[at].T @ columns, slice(None), origin[at] @ columns + (0 if offset is None else offset)
            )
            for columns, at, offset in self.indexes
        ]
        return replace(self, indexes=indexes)


@dataclass(frozen=True, eq=False)
class Maximum:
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
    found = _climb(objective, start)
    for _ in range(4 if found.converged and found.flat.size else 0):
        # So far out, what was almost certain rounds to certain. Only heavy tails need a second push.
        further = found.parameters + 40 * found.runaway
        if not objective.value(further) >= found.value - 1e-12:
            break
        if not (limit := _climb(objective, further)).converged:
            break
        gain = limit.value - found.value
        found = replace(limit, steps=found.steps)
        if gain < 1e-9:
            break
    return found


def _climb(objective: Objective, parameters: Floats) -> Maximum:
    here = objective.at(parameters)
    before = np.inf
    root = flat = np.empty((len(parameters), 0))
    for count in range(MAX_STEPS if _is_finite(here) else 0):
        stop_if_abandoned()
        root, flat, concave = _inverse_root(here.information)
        pull = here.gradient @ root
        step = root @ pull
        gain = float(pull @ pull)
        size = np.abs(step).max(initial=0)
        # A small gain that has stopped falling is rounding error.
        if concave and ((gain < 1e-16 and size < 1e-6) or (before <= gain < 1e-12 and size < 1e-3)):
            return Maximum(parameters + step, here.value, root, flat, count, True)
        if size > 0.05 and (move := objective.reach(step)) > _STRIDE:
            step *= min(1, (_STRIDE + objective.reach(parameters)) / move)
        # Close to the maximum, the values' rounding error can hide a gain.
        least = (
            -np.inf if concave and gain < 1e-5 and size < 1e-3 else here.value - 1e-13 * (1 + abs(here.value))
        )
        for there, taken in _halving(objective, parameters, step):
            if there.value >= least and _is_finite(there):
                here = there
                parameters = taken
                before = gain
                break
        else:
            break
    return Maximum(parameters, here.value, root, flat, MAX_STEPS, False)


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
        if np.vdot(root, root) * max(_FLOOR, _SHARE * information.trace()) < 1:
            return root, root[:, :0], True
    values, vectors = np.linalg.eigh(information)
    sizes = np.abs(values)
    flat = sizes <= max(_FLOOR, _SHARE * sizes.max(initial=0))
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
    away = found.runaway
    finite = found.parameters - away
    for row in coefficients[::-1]:
        if np.linalg.norm(row @ free) > 1e-7 * np.linalg.norm(row):
            fewer = free @ null_space((row @ free)[None])
            if objective.value(finite + (trial := fewer @ (away @ fewer))) >= found.value - 1e-12:
                free = fewer
                away = trial
    return replace(found, parameters=finite + away)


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
        held = objective.within(found.parameters + distance * line, others)
        best = _climb(held, np.zeros(others.shape[1]))
        return np.sqrt(max(found.value - best.value, 0) / drop) - 1 if best.converged else np.nan

    for far in 1.05 * 1.5 ** np.arange(20):
        if np.isnan(beyond := excess(far)):
            return np.nan
        if beyond > 0:
            return float(row @ (found.parameters + brentq(excess, 0, far, xtol=1e-7) * line))
    return side * np.inf
