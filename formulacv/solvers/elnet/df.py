"""The effective degrees of freedom along an elastic-net path: the trace of the hat matrix."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from formulacv.solvers.elnet.path import Path, Settings, mean_of
from formulacv.solvers.elnet.state import Floats, Integers
from formulacv.solvers.moments import Moments

# A fit with more rows and more non-zero coefficients than this would wait minutes for its eigenvalues.
LARGEST_SPECTRUM = 5000


@dataclass(frozen=True, eq=False)
class HatTrace:
    """Works out df when asked, since with a ridge penalty that can cost more than the path did.

    A lasso needs no data. Otherwise this keeps the columns that entered, standardised and with weights
    that sum to 1: their cross-products in `gram`, or else the columns themselves in `z`.
    """

    path: Path
    settings: Settings
    gram: Floats | None = None
    z: Any = None
    weights: Any = None
    # What `z` must be combined with to give the linear predictor.
    offset: Any = 0.0
    centre: Any = 0.0
    scale: Any = 1.0
    _spectra: dict[bytes, tuple[int, Floats]] = field(default_factory=dict)

    def at(self, point: int, y_scale: float) -> float:
        """The df of the path's fit number `point`. A coefficient held at a limit is not free."""
        path, settings = self.path, self.settings
        slopes = path.slopes[point]
        limit = np.where(slopes > 0, settings.upper_limits[path.columns], settings.lower_limits[path.columns])
        free = np.flatnonzero((slopes != 0) & (np.abs(slopes) < np.abs(limit) * (1 - 1e-12)))
        if settings.alpha == 1 or not len(free):
            return float(settings.intercept + len(free))
        if self.gram is None and min(self.z.shape[0], len(free)) > LARGEST_SPECTRUM:
            return np.nan
        # An automatic path starts with every penalised coefficient at 0, whatever lambda is shown there.
        first = point == 0 and settings.lambda_ is None
        ridge = np.inf if first else path.lambda_[point] * (1 - settings.alpha) / y_scale
        key = (free if settings.family == "gaussian" else np.array(point)).tobytes()
        if key in self._spectra:
            unpenalised, eigenvalues = self._spectra[key]
        else:
            unpenalised, rest = self._shrunk_part(point, free)
            sizes = np.maximum(rest.diagonal(), 0)
            if ridge > 0 and sizes.max(initial=0) > 1e8 * max(sizes.min(initial=np.inf), ridge):
                # Unstandardised columns can differ so much in size that small eigenvalues drown in rounding.
                unit = 1 / np.sqrt(sizes + ridge)
                rest = rest * unit * unit[:, None]
                return unpenalised + float(np.linalg.lstsq(rest + np.diag(ridge * unit**2), rest)[0].trace())
            spectrum: Any = np.linalg.eigvalsh(rest)
            eigenvalues = spectrum[spectrum > 1e-14 * spectrum.max(initial=0)]
            self._spectra[key] = unpenalised, eigenvalues
        return unpenalised + float((eigenvalues / (eigenvalues + ridge)).sum())

    def _shrunk_part(self, point: int, free: Integers) -> tuple[int, Floats]:
        """The rank of the unpenalised columns, and the others' products once those are projected out."""
        factor = self.settings.relative_factors()[self.path.columns]
        fixed, shrunk = free[factor[free] == 0], free[factor[free] > 0]
        unit = 1 / np.sqrt(factor[shrunk])
        if self.gram is not None:
            inner, across = self.gram[np.ix_(fixed, fixed)], self.gram[np.ix_(fixed, shrunk)]
            explained, _, rank, _ = np.linalg.lstsq(inner, across)
            rest = self.gram[np.ix_(shrunk, shrunk)] - across.T @ explained
            return self.settings.intercept + int(rank), rest * unit * unit[:, None]

        root = np.sqrt(self._working_weights(point))[:, None]
        constant = np.ones((len(root), int(self.settings.intercept)))
        basis, sizes, _ = np.linalg.svd(root * np.hstack([constant, _dense(self.z[:, fixed])]), False)
        basis = basis[:, sizes > 1e-8 * sizes.max(initial=0)]
        z = (self.z if len(shrunk) == len(factor) else self.z[:, shrunk]) * root
        if z.shape[1] <= z.shape[0]:
            across = z.T @ basis
            rest = (_dense(z.T @ z) - across @ across.T) * unit * unit[:, None]
        else:
            z = z * unit
            rest = _dense(z @ z.T)
            rest -= basis @ (basis.T @ rest)
            rest -= (rest @ basis) @ basis.T
        return basis.shape[1], rest

    def _working_weights(self, point: int) -> Any:
        family, slopes = self.settings.family, self.path.slopes[point]
        if family == "gaussian":
            return self.weights
        eta = self.offset + self.path.intercept[point] + self.centre @ slopes + self.z @ (slopes * self.scale)
        mean = mean_of(family, np.minimum(eta, 250))
        return self.weights * (mean if family == "poisson" else mean * (1 - mean))


def trace_from_moments(path: Path, settings: Settings, moments: Moments) -> HatTrace:
    if settings.alpha == 1:
        return HatTrace(path, settings)
    gram, mean = (
        moments.scatter[np.ix_(path.columns, path.columns)] / moments.weight,
        moments.mean[path.columns],
    )
    scale = settings.scale(gram.diagonal())
    if not settings.intercept:
        gram += np.outer(mean, mean)
    return HatTrace(path, settings, gram=gram / scale / scale[:, None])


def trace_from_rows(
    path: Path, settings: Settings, x: Any, weights: Floats, offset: Floats | None
) -> HatTrace:
    if settings.alpha == 1:
        return HatTrace(path, settings)
    z, weights = x[:, path.columns], weights / weights.sum()
    mean = z.T @ weights
    if isinstance(z, np.ndarray):
        centre = mean * settings.intercept
        scale = settings.scale(weights @ (z - mean) ** 2)
        z = (z - centre) / scale
    else:
        centre, scale = np.zeros(len(mean)), settings.scale(z.power(2).T @ weights - mean**2)
        z = (z / scale).tocsc()
    return HatTrace(path, settings, None, z, weights, 0.0 if offset is None else offset.copy(), centre, scale)


def _dense(matrix: Any) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
