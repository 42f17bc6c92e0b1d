"""The relaxed path: at each lambda, the exact unpenalised fit on the columns that the penalty kept."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from formulacv.parallel import stop_if_abandoned
from formulacv.solvers import moments
from formulacv.solvers.arrays import Floats, Integers, Mask, Matrix
from formulacv.solvers.elnet.df import dense, information
from formulacv.solvers.elnet.path import Path, Settings, mean_of
from formulacv.solvers.moments import Moments

# From the places of some of a path's columns, and the number of a lambda: the intercept, the slopes, and
# whether they are finite in truth, which under separation they are not.
Refit = Callable[[Integers, int], tuple[Floats | float, Floats, bool]]


class _Refitted(NamedTuple):
    """The unpenalised fit on the columns that are `used`. Under separation it is not `finite`."""

    used: Mask
    intercept: Floats | float
    slopes: Floats
    finite: bool


def relaxed_by_moments(path: Path, settings: Settings, own: Moments, places: Integers | None = None) -> Path:
    """The gaussian path with its unpenalised refits added, if the settings ask for them.

    `places` says where the moments `own` have each of the path's columns, if they have only some.
    """
    if not settings.gammas:
        return path
    mean = own.mean
    places = path.columns if places is None else places
    scatter = own.scatter if settings.intercept else own.scatter + own.weight * np.outer(mean, mean)

    def refit(used: Integers, point: int) -> tuple[float, Floats, bool]:
        positions = places[used]
        columns = path.columns[used]
        limits = settings.lower_limits[columns], settings.upper_limits[columns]
        slopes = _minimum(scatter[positions][:, positions], scatter[positions, -1], *limits)
        return (mean[-1] - mean[positions] @ slopes) * settings.intercept, slopes, True

    return _relaxed(path, own.nobs, refit)


def relaxed_by_rows(
    path: Path, settings: Settings, x: Matrix, y: Floats, weights: Floats, offset: Floats | None
) -> Path:
    """The path with its unpenalised refits added, if the settings ask for them."""
    if not settings.gammas:
        return path
    rows = np.flatnonzero(weights)
    needed = path.in_use[_has_enough_rows(path, len(rows))].any(axis=0)
    x = dense(x[:, path.columns[needed]][rows])
    places = needed.cumsum() - 1
    y = y[rows]
    weights = weights[rows]
    offset = np.zeros(len(rows)) if offset is None else offset[rows]
    if settings.family == "gaussian":
        return relaxed_by_moments(path, settings, moments.of_rows(x, y - offset, weights), places)
    centre = weights @ x / weights.sum() * settings.intercept
    z = np.asfortranarray(np.c_[x - centre, np.ones(len(x))])
    latest = np.zeros((z.shape[1], *y.shape[1:]))

    def refit(used: Integers, point: int) -> tuple[Floats | float, Floats, bool]:
        positions = np.append(places[used], -1)
        columns = path.columns[used]
        slopes = path.slopes[point, ..., used]
        start = np.concatenate([slopes, [path.intercept[point] + centre[positions[:-1]] @ slopes]])
        lower = np.append(settings.lower_limits[columns], -np.inf)
        upper = np.append(settings.upper_limits[columns], np.inf)
        free = slice(len(used) + settings.intercept)
        coefficients = np.zeros_like(start)
        starts = [start[free], latest[positions[free]]]
        coefficients[free], finite = _newton(
            settings.family, z[:, positions[free]], y, weights, offset, starts, lower[free], upper[free]
        )
        if y.ndim > 1 and np.isinf([lower, upper]).all():
            coefficients -= np.median(coefficients, axis=1, keepdims=True)
        latest[:] = 0
        latest[positions] = coefficients * finite
        intercept = coefficients[-1] - centre[positions[:-1]] @ coefficients[:-1]
        return intercept - (intercept.mean() if y.ndim > 1 else 0), coefficients[:-1], finite

    return _relaxed(path, len(rows), refit)


def _has_enough_rows(path: Path, nobs: int) -> Mask:
    """For each lambda, whether the rows outnumber its columns by the 3 that glmnet needs to refit."""
    return path.in_use.sum(axis=1) <= max(nobs - 3, 0)


def _relaxed(path: Path, nobs: int, refit: Refit) -> Path:
    """Refit at each lambda. As in R, one with too many columns for the rows keeps the last refit."""
    intercept = path.intercept.copy()
    slopes = path.slopes.copy()
    refits: dict[bytes, _Refitted] = {}
    latest = None
    for point, (used, enough_rows) in enumerate(zip(path.in_use, _has_enough_rows(path, nobs))):
        if enough_rows:
            key = used.tobytes()
            if key not in refits:
                stop_if_abandoned()
                refits[key] = _Refitted(used, *refit(np.flatnonzero(used), point))
            latest = refits[key]
        if latest is not None:
            intercept[point] = latest.intercept
            slopes[point] = 0
            slopes[point].T[latest.used] = latest.slopes
    finite = all(refitted.finite for refitted in refits.values())
    return replace(path, relaxed=replace(path, intercept=intercept, slopes=slopes, converged=finite))


def _newton(
    family: str,
    z: Floats,
    y: Floats,
    weights: Floats,
    offset: Floats,
    starts: list[Floats],
    lower: Floats,
    upper: Floats,
) -> tuple[Floats, bool]:
    """The unpenalised coefficients within limits, by Newton's method, and whether they are finite.

    It begins at the better of `starts`. Under separation it stops once the likelihood is at its limit.
    """

    def evaluate(b: Floats) -> tuple[float, Floats, Floats]:
        eta = ((z @ b).T + offset).T
        with np.errstate(over="ignore"):
            cumulant = (
                np.exp(eta) if family == "poisson" else _softplus(eta) if y.ndim == 1 else _log_total(eta)
            )
        return float(weights @ cumulant - np.sum(weights @ (y * eta))), b, eta

    loss, b, eta = min(map(evaluate, starts), key=lambda point: point[0])
    for _ in range(100 * bool(b.size)):
        mean = mean_of(family, eta)
        # Raising all the classes together changes nothing, so that direction is given a curvature.
        curvature = information(family, z, weights, mean, spare=1e-3)
        gradient = ((y - mean).T * weights) @ z
        step_limits = ((limit - b.T).ravel() for limit in (lower, upper))
        step = _minimum(curvature, gradient.ravel(), *step_limits).reshape(gradient.shape).T
        if (gradient * step.T).sum() <= 1e-11 * weights.sum():
            return b + step, bool(np.abs(z @ step).max() < 0.1)
        tries = (evaluate(b + step / 2**halving) for halving in range(30))
        better = next((point for point in tries if point[0] < loss), None)
        if better is None:
            break
        loss, b, eta = better
    return b, not b.size


def _softplus(eta: Floats) -> Floats:
    return np.maximum(eta, 0) + np.log1p(np.exp(-np.abs(eta)))


def _log_total(eta: Floats) -> Floats:
    top = eta.max(axis=1)
    return top + np.log(np.exp(eta - top[:, None]).sum(axis=1))


def _minimum(curvature: Floats, slope: Floats, lower: Floats, upper: Floats) -> Floats:
    """The b within limits that minimises b'Cb / 2 - s'b. Collinear columns share their coefficient."""
    from scipy.linalg.lapack import dposv

    if not len(slope):
        return slope
    unit = np.sqrt(np.where(curvature.diagonal() > 0, curvature.diagonal(), 1))
    curvature = curvature / unit / unit[:, None]
    slope = slope / unit
    lower = lower * unit
    upper = upper * unit
    root, b, failed = dposv(curvature, slope)
    if not failed and root.diagonal().min() > 1e-6 and ((lower <= b) & (b <= upper)).all():
        return b / unit
    from scipy.optimize import lsq_linear

    values, vectors = np.linalg.eigh(curvature)
    sizes = np.sqrt(values[values > 1e-12])
    vectors = vectors[:, values > 1e-12].T
    return lsq_linear(sizes[:, None] * vectors, vectors @ slope / sizes, (lower, upper), "bvls").x / unit
