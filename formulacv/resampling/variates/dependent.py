"""What turns independent draws into correlated normals, or into an ARIMA series."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from formulacv.errors import ArgumentError, check_choice, check_count
from formulacv.resampling.variates.parameters import Floats, finite_numbers


def covariance_root(sigma: ArrayLike, method: str) -> Floats:
    """A matrix whose cross-product is `sigma`: the symmetric root, or Cholesky's with pivoting."""
    from scipy.linalg.lapack import dpstrf

    check_choice("method", method, ["eigen", "svd", "chol"])
    matrix = np.atleast_2d(finite_numbers("sigma", sigma))
    size = len(matrix)
    if matrix.shape != (size, size) or np.abs(matrix - matrix.T).max() > 1e-8 * np.abs(matrix).max():
        raise ArgumentError("sigma must be a symmetric matrix, with a row for each variable.")
    values, vectors = np.linalg.eigh(matrix)
    if values[0] < -1e-8 * abs(values[-1]):
        raise ArgumentError(f"sigma is not a covariance matrix: it has the eigenvalue {values[0]:.3g}.")
    if method != "chol":
        return vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T
    triangle, pivots, rank, _ = dpstrf(matrix)
    triangle[rank:] = 0
    return np.triu(triangle)[:, np.argsort(pivots)]


def leading(name: str, innovations: ArrayLike, count: int) -> Floats:
    """The first `count` of the innovations."""
    values = finite_numbers(name, innovations).ravel()
    if len(values) < count:
        raise ArgumentError(f"{name} needs {count} values, and has {len(values)}.")
    return values[:count]


@dataclass(frozen=True)
class ArimaProcess:
    """The coefficients of a stationary ARMA process, and how many times it is summed."""

    ar: Floats
    ma: Floats
    differences: int

    @classmethod
    def of(cls, model: Mapping[str, ArrayLike]) -> "ArimaProcess":
        """From R's list of `ar`, `ma` and `order`."""
        if not isinstance(model, Mapping):
            raise ArgumentError("model must be a dict, such as {'ar': [0.5, 0.2], 'ma': 0.4}.")
        for key in model:
            check_choice("each key of model", key, ["ar", "ma", "order"])
        ar = finite_numbers("ar", model.get("ar", [])).ravel()
        ma = finite_numbers("ma", model.get("ma", [])).ravel()
        order = np.ravel(model.get("order", [len(ar), 0, len(ma)])).tolist()
        if len(order) != 3 or order[::2] != [len(ar), len(ma)]:
            raise ArgumentError(
                f"order must be ({len(ar)}, d, {len(ma)}), to agree with ar and ma; got {tuple(order)}."
            )
        return cls(ar, ma, check_count("the order of differencing", order[1], 0))

    def burn_in(self) -> int:
        """How many draws R discards, so that the series forgets its start."""
        decay = np.abs(np.roots([1, *-self.ar])).max(initial=0)
        if decay > 1 - 1e-8:
            raise ArgumentError(
                "ar is not stationary. For a unit root, give an order with a difference, as in "
                "{'order': (0, 1, 0)}."
            )
        return len(self.ar) + len(self.ma) + (math.ceil(-6 / math.log(decay)) if decay else 0)

    def series(self, start: Floats, innovations: Floats) -> Floats:
        """The process that follows the `start`'s innovations. Each sum puts a zero in front."""
        from scipy.signal import lfilter

        shocks = np.convolve(np.concatenate([start, innovations]), [1, *self.ma])
        shocks[: len(self.ma)] = 0
        values = lfilter([1], [1, *-self.ar], shocks)[len(start) : len(start) + len(innovations)]
        for _ in range(self.differences):
            values = np.append(0, np.cumsum(values))
        return values
