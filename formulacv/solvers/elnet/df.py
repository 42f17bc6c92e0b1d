"""The effective degrees of freedom along an elastic-net path: the trace of the hat matrix."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from formulacv.solvers.arrays import Floats, Integers, Mask, Matrix
from formulacv.solvers.elnet.path import Path, Settings, mean_of
from formulacv.solvers.moments import Moments

# A fit with more rows and more non-zero coefficients than this would wait minutes for its eigenvalues.
LARGEST_SPECTRUM = 5000


@dataclass(frozen=True, eq=False)
class HatTrace:
    """The df of each fit on a path, worked out on demand, since it can cost more than the path did.

    A lasso needs no data. Otherwise this keeps the columns that entered, standardised and with weights that
    sum to 1: their cross-products in `gram`, or else the columns themselves in `z`.
    """

    path: Path
    settings: Settings
    gram: Floats | None = None
    z: Any = None
    weights: Any = None
    # What `z` must be combined with to give the linear predictor.
    offset: Floats | float = 0.0
    centre: Floats | float = 0.0
    scale: Floats | float = 1.0
    _spectra: dict[bytes, tuple[int, Floats]] = field(default_factory=dict)

    def at(self, point: int, y_scale: float) -> float:
        """The df of the path's fit number `point`. A coefficient held at a limit is not free."""
        path = self.path
        settings = self.settings
        slopes = path.slopes[point]
        is_free = _is_free(slopes, path, settings)
        if settings.alpha == 1 or not is_free.any():
            return count_free(path, settings, point)
        free = np.flatnonzero(is_free)
        if (
            self.gram is None
            and min(self.z.shape[0] * len(np.atleast_2d(slopes)) ** 2, len(free)) > LARGEST_SPECTRUM
        ):
            return np.nan
        # An automatic path starts with every penalised coefficient at 0, whatever lambda is shown there.
        first = point == 0 and settings.lambda_ is None
        ridge = np.inf if first else path.lambda_[point] * (1 - settings.alpha) / y_scale
        if slopes.ndim > 1:
            return self._of_classes(point, is_free, min(ridge, 1e30))
        key = (free if settings.family == "gaussian" else np.array(point)).tobytes()
        if key in self._spectra:
            unpenalised, eigenvalues = self._spectra[key]
        else:
            unpenalised, products = self._shrunk_part(point, free)
            sizes = np.maximum(products.diagonal(), 0)
            if ridge > 0 and sizes.max(initial=0) > 1e8 * max(sizes.min(initial=np.inf), ridge):
                # Unstandardised columns can differ so much in size that small eigenvalues drown in rounding.
                unit = 1 / np.sqrt(sizes + ridge)
                products = products * unit * unit[:, None]
                return unpenalised + float(
                    np.linalg.lstsq(products + np.diag(ridge * unit**2), products, None)[0].trace()
                )
            spectrum = np.asarray(np.linalg.eigvalsh(products), float)
            eigenvalues = spectrum[spectrum > 1e-14 * spectrum.max(initial=0)]
            self._spectra[key] = unpenalised, eigenvalues
        return unpenalised + float((eigenvalues / (eigenvalues + ridge)).sum())

    def _of_classes(self, point: int, is_free: Mask, ridge: float) -> float:
        """The df of a multinomial fit, from its information with and without the ridge penalty."""
        used = is_free.any(axis=0)
        classes = len(is_free)
        z = np.c_[dense(self.z[:, np.flatnonzero(used)]), np.ones(len(self.weights))]
        free = np.c_[is_free[:, used], np.full(classes, self.settings.intercept)].ravel()
        curvature = information("multinomial", z, self.weights, self._means(point))[np.ix_(free, free)]
        factor = np.append(self.settings.relative_factors()[self.path.columns][used], 0)
        penalised = curvature + np.diag(ridge * np.tile(factor, classes)[free])
        unit = np.outer(*[np.sqrt(np.maximum(penalised.diagonal(), 1e-300))] * 2)
        return float(np.vdot(np.linalg.pinv(penalised / unit, 1e-11, hermitian=True), curvature / unit))

    def _shrunk_part(self, point: int, free: Integers) -> tuple[int, Floats]:
        """The rank of the unpenalised columns, and the others' products once those are projected out."""
        factor = self.settings.relative_factors()[self.path.columns]
        fixed = free[factor[free] == 0]
        shrunk = free[factor[free] > 0]
        unit = 1 / np.sqrt(factor[shrunk])
        if self.gram is not None:
            inner = self.gram[np.ix_(fixed, fixed)]
            across = self.gram[np.ix_(fixed, shrunk)]
            explained, _, rank, _ = np.linalg.lstsq(inner, across, None)
            products = self.gram[np.ix_(shrunk, shrunk)] - across.T @ explained
            return self.settings.intercept + int(rank), products * unit * unit[:, None]

        root = np.sqrt(self._working_weights(point))[:, None]
        constant = np.ones((len(root), int(self.settings.intercept)))
        basis, sizes, _ = np.linalg.svd(root * np.hstack([constant, dense(self.z[:, fixed])]), False)
        basis = basis[:, sizes > 1e-8 * sizes.max(initial=0)]
        z = (self.z if len(shrunk) == len(factor) else self.z[:, shrunk]) * root
        if z.shape[1] <= z.shape[0]:
            across = z.T @ basis
            products = (dense(z.T @ z) - across @ across.T) * unit * unit[:, None]
        else:
            z = z * unit
            products = dense(z @ z.T)
            products -= basis @ (basis.T @ products)
            products -= (products @ basis) @ basis.T
        return basis.shape[1], products

    def _working_weights(self, point: int) -> Floats:
        family = self.settings.family
        return self.weights if family == "gaussian" else self.weights * _variance(family, self._means(point))

    def _means(self, point: int) -> Floats:
        slopes = self.path.slopes[point]
        eta = (
            self.offset + self.path.intercept[point] + slopes @ self.centre + self.z @ (slopes * self.scale).T
        )
        return mean_of(self.settings.family, np.minimum(eta, 250))


def count_free(path: Path, settings: Settings, point: int) -> float:
    """The df of a lasso or an unpenalised fit. Of a column's coefficients for all classes, one is spare."""
    free = np.atleast_2d(_is_free(path.slopes[point], path, settings))
    most = max(len(free) - 1, 1)
    if path.slopes.ndim > 2 and not path.relaxed and settings.gammas:
        # An unpenalised coefficient that is 0 only because it is its column's median was still estimated.
        return float(most * (settings.intercept + free.any(axis=0).sum()))
    return float(most * settings.intercept + free.sum(axis=0).clip(max=most).sum())


def _is_free(slopes: Floats, path: Path, settings: Settings) -> Mask:
    """Which coefficients are neither zero nor held at a limit."""
    limit = np.where(slopes > 0, settings.upper_limits[path.columns], settings.lower_limits[path.columns])
    return (slopes != 0) & (np.abs(slopes) < np.abs(limit) * (1 - 1e-12))


def information(family: str, z: Floats, weights: Floats, mean: Floats, spare: float = 0) -> Floats:
    """Minus the log-likelihood's second derivatives, class after class. `spare` is added to covariances."""
    if mean.ndim == 1:
        z = z * np.sqrt(weights * _variance(family, mean))[:, None]
        return z.T @ z
    classes = range(mean.shape[1])
    blocks = {
        (k, m): z.T @ (z * (weights * (mean[:, k] * ((k == m) - mean[:, m]) + spare))[:, None])
        for k in classes
        for m in classes[k:]
    }
    return np.block([[blocks[min(k, m), max(k, m)] for m in classes] for k in classes])


def _variance(family: str, mean: Floats) -> Floats:
    return mean if family == "poisson" else mean * (1 - mean)


def trace_from_moments(path: Path, settings: Settings, moments: Moments) -> HatTrace:
    """The df along a gaussian path that was fitted from these moments."""
    if settings.alpha == 1:
        return HatTrace(path, settings)
    gram = moments.scatter[np.ix_(path.columns, path.columns)] / moments.weight
    mean = moments.mean[path.columns]
    scale = settings.scale(gram.diagonal())
    if not settings.intercept:
        gram += np.outer(mean, mean)
    return HatTrace(path, settings, gram=gram / scale / scale[:, None])


def trace_from_rows(
    path: Path, settings: Settings, x: Any, weights: Floats, offset: Floats | None
) -> HatTrace:
    """The df along a path that was fitted to these rows. `x` may be sparse."""
    if settings.alpha == 1:
        return HatTrace(path, settings)
    z = x[:, path.columns]
    weights = weights / weights.sum()
    mean = z.T @ weights
    if isinstance(z, np.ndarray):
        centre = mean * settings.intercept
        scale = settings.scale(weights @ (z - mean) ** 2)
        z = (z - centre) / scale
    else:
        centre = np.zeros(len(mean))
        scale = settings.scale(z.power(2).T @ weights - mean**2)
        z = (z / scale).tocsc()
    return HatTrace(path, settings, None, z, weights, 0.0 if offset is None else offset.copy(), centre, scale)


def dense(matrix: Matrix) -> Floats:
    """The matrix as a NumPy array, if it is sparse."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
