"""The numbers that an elastic net is fitted to, and the paths that it gives on any of its rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from formulacv.errors import DataError, FitError
from formulacv.parallel import in_threads
from formulacv.sample.sample import chunks
from formulacv.solvers import moments
from formulacv.solvers.elnet.df import dense
from formulacv.solvers.elnet.path import SCREENED_FROM, Path, Rows, Settings, path_from_moments
from formulacv.solvers.elnet.relaxed import relaxed_by_moments, relaxed_by_rows
from formulacv.solvers.elnet.state import Floats, Integers
from formulacv.solvers.moments import Moments

# Tall data is read about this many numbers at a time.
CHUNK = 2**20
# Cross-products may always take this many numbers; beyond, no more than the rows would.
_SPARE = 2**25
# Cross-products that take more multiplications than this are worked out on threads.
_THREADED_FROM = 2**24


@dataclass(frozen=True, eq=False)
class LazyMatrix:
    """A matrix that is built only for the rows asked for, given as a slice or as row numbers."""

    shape: tuple[int, int]
    build: Callable[[Any], Floats]


def rows_of(x: Any, rows: Any) -> Any:
    """Some rows of an array, a sparse matrix or a `LazyMatrix`, in float64."""
    if isinstance(x, LazyMatrix):
        return x.build(rows)
    if isinstance(x, np.ndarray) and not isinstance(rows, slice) and x.flags.f_contiguous:
        return x.T.take(rows, axis=1).T.astype(float, copy=False)
    return x[rows].astype(float, copy=False)


@dataclass(frozen=True, eq=False)
class Arrays:
    """`x` has no intercept column, and is an array, a sparse matrix by rows, or a `LazyMatrix`."""

    x: Any
    names: Sequence[str]
    y: Floats
    weights: Floats | None = None
    offset: Floats | None = None

    def weights_at(self, rows: Any = slice(None)) -> Floats:
        return np.broadcast_to(1.0, len(self.y))[rows].copy() if self.weights is None else self.weights[rows]

    @property
    def sparse(self) -> bool:
        return not isinstance(self.x, np.ndarray | LazyMatrix)

    def x_at(self, rows: Any) -> Any:
        """Some rows of `x`. Building it has a cost for each column, so a small one is built only once."""
        whole = "matrix" in vars(self) or (
            isinstance(self.x, LazyMatrix) and math.prod(self.x.shape) <= CHUNK
        )
        return rows_of(self.matrix if whole else self.x, rows)

    def moments_by(self, part: Any, count: int) -> list[Moments]:
        """The moments of each of `count` sets of rows, in one pass. `part` has each row's set, from 0."""
        n, p = self.x.shape
        # A chunk must give each set enough rows to be worth a matrix of cross-products.
        step = max(CHUNK // p, 3 * count * p)
        starts = range(0, n, step) if n > 2 * step else range(1)

        def gather(start: int, spread: Callable[..., Any] = map) -> list[Moments]:
            ids = part[start : start + step] if len(starts) > 1 else part
            rows = start + np.argsort(ids, kind="stable") if count > 1 else slice(start, start + len(ids))
            x = dense(self.x_at(rows))
            y = self.y[rows]
            y = y if self.offset is None else y - self.offset[rows]
            weights = None if self.weights is None else self.weights[rows]

            def of_set(own: slice) -> Moments:
                return moments.of_rows(x[own], y[own], None if weights is None else weights[own])

            ends = np.bincount(ids, minlength=count).cumsum()
            return list(spread(of_set, map(slice, [0, *ends], ends)))

        if len(starts) == 1:
            totals = gather(0, in_threads if n * p * p > _THREADED_FROM else map)
        else:
            found = in_threads(gather, starts)
            totals = next(found)
            for more in found:
                totals = [moments.merge(pair) for pair in zip(totals, more)]
        self._check_finite(np.sum([total.scatter.diagonal() for total in totals], axis=0))
        return totals

    def path(self, settings: Settings, engine: str, train: Integers | None = None) -> Path:
        """The path on the rows `train`, or on all."""
        weights = self.weights_at()
        if train is not None:
            weights = weights * np.bincount(train, minlength=len(weights))
        if engine == "glmnet":
            from formulacv.solvers.elnet.glmstar import glmstar_path

            rows: Any = slice(None) if train is None else train
            offset = None if self.offset is None else self.offset[rows]
            x = self.matrix[rows]
            path = glmstar_path(
                x if isinstance(x, np.ndarray) else x.tocsc(),
                self.y[rows],
                self.weights_at(rows),
                offset,
                settings,
            )
        elif train is not None and suits_moments(self.x.shape, settings, sparse=self.sparse):
            return moments_path(self._moments_of(train), settings)
        elif train is not None and self._worth_copying:
            offset = None if self.offset is None else self.offset[train]
            path = Rows(self.x_at(train)).path(
                self.y[train], self.weights_at(train), offset, settings, len(train)
            )
        else:
            # Giving the other rows no weight lets every fold share one copy of the matrix.
            count = len(weights if train is None else train)
            path = self.layout.path(self.y, weights, self.offset, settings, count)
        return relaxed_by_rows(_started(path), settings, self.matrix, self.y, weights, self.offset)

    @cached_property
    def matrix(self) -> Any:
        x = rows_of(self.x, slice(None))
        with np.errstate(over="ignore", invalid="ignore"):
            squares = np.einsum("ij,ij->j", x, x) if isinstance(x, np.ndarray) else x.power(2).sum(axis=0)
            self._check_finite(np.append(squares, np.vdot(self.y, self.y)))
        return x

    @cached_property
    def layout(self) -> Rows:
        return Rows(self.matrix)

    @property
    def _worth_copying(self) -> bool:
        """Whether a fold should have its own rows: its sweeps are shorter, but each thread holds a copy."""
        n, p = self.x.shape
        return not self.sparse and p < SCREENED_FROM and n * p <= 8 * CHUNK

    def _moments_of(self, train: Integers) -> Moments:
        def of_rows(rows: Integers) -> Moments:
            y = self.y[rows] if self.offset is None else self.y[rows] - self.offset[rows]
            return moments.of_rows(dense(self.x_at(rows)), y, self.weights_at(rows))

        parts = (of_rows(train[chunk]) for chunk in chunks(len(train), len(self.names)))
        return reduce(lambda *pair: moments.merge(pair), parts)

    def _check_finite(self, squares: Floats) -> None:
        """Explain a sum of squares, of the columns and then y, that is not finite."""
        if np.isfinite(squares).all():
            return
        column = int(np.isfinite(squares).argmin())
        name = f"column {self.names[column]!r}" if column < len(self.names) else "the response"
        for chunk in chunks(*self.x.shape) if column < len(self.names) else ():
            values = dense(rows_of(self.x, chunk)[:, [column]])[:, 0]
            if not (finite := np.isfinite(values)).all():
                raise not_finite(name, values[finite.argmin()], chunk.start + int(finite.argmin()))
        raise FitError(f"the values of {name} are too large to square. Divide them by a power of ten.")


def suits_moments(shape: tuple[int, int], settings: Settings, parts: int = 1, *, sparse: bool) -> bool:
    """Whether cross-products, held for this many sets of rows at once, beat working on the rows."""
    n, p = shape
    if settings.family != "gaussian" or parts * p * p > max(_SPARE, n * p // 4):
        return False
    return p < SCREENED_FROM or (n >= 2 * p and not sparse)


def predictor(
    x: Any, offset: Floats | None, columns: Integers, intercept: Floats, slopes: Floats, check: bool = False
) -> Floats:
    """The linear predictors of several fits, a column each. With `check`, a row with any gap gives NaN."""
    values = np.empty((x.shape[0], intercept.size))
    slopes = slopes.reshape(intercept.size, -1)
    for rows in chunks(*x.shape):
        block = rows_of(x, rows)
        with np.errstate(invalid="ignore"):
            values[rows] = intercept.ravel() + block[:, columns] @ slopes.T
            if check:
                values[rows][np.isnan(block @ np.ones(x.shape[1]))] = np.nan
    return (values if offset is None else values + offset[:, None]).reshape(len(values), *intercept.shape)


def moments_path(own: Moments, settings: Settings) -> Path:
    return relaxed_by_moments(_started(path_from_moments(own, settings)), settings, own)


def _started(path: Path) -> Path:
    """The path, unless it holds no usable fit."""
    if not len(path.lambda_) or not np.isfinite(path.intercept).all() or not np.isfinite(path.slopes).all():
        raise FitError(
            "the solver diverged, or reached its limit of maxit sweeps at the very first lambda. "
            "Raise maxit or thresh, or start lambda_ higher."
        )
    return path


def not_finite(name: str, value: float, position: int) -> DataError:
    if np.isnan(value):
        return DataError(
            f"{name} has a missing value at position {position}. Drop or fill such rows, or name it in a "
            "formula, which drops them and counts them."
        )
    return DataError(
        f"{name} has an infinite value ({value}) at position {position}. Drop or mend such rows."
    )
