"""A distribution's parameters, checked and with an entry for each draw."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from formulacv.errors import ArgumentError, check_count

Floats = NDArray[np.float64]

# Beyond this, floats lack the digits to tell whether a count should be rejected.
MAX_COUNT = 1e12


def finite_numbers(name: str, given: object, or_infinite: bool = False) -> Floats:
    """An argument as a new array of floats."""
    values = np.asarray(given)
    if values.dtype.kind not in "biuf" or (np.isnan(values) if or_infinite else ~np.isfinite(values)).any():
        raise ArgumentError(f"{name} must hold {'' if or_infinite else 'finite '}numbers, with none missing.")
    return values.astype(float)


def recycled(n: int, **parameters: ArrayLike) -> list[Floats]:
    """Each parameter repeated to length `n`, as R recycles a short vector."""
    return [_repeated(n, name, finite_numbers(name, given)) for name, given in parameters.items()]


def positive(
    n: int, name: str, given: ArrayLike, *, or_zero: bool = False, or_infinite: bool = False
) -> Floats:
    """A parameter that is above zero, recycled."""
    values = finite_numbers(name, given, or_infinite)
    if (values < 0 if or_zero else values <= 0).any():
        raise ArgumentError(f"{name} must be {'0 or more' if or_zero else 'above 0'}; got {values.min():g}.")
    return _repeated(n, name, values)


def mean_count(n: int, name: str, given: ArrayLike) -> Floats:
    """The mean of a Poisson count, recycled."""
    values = positive(n, name, given, or_zero=True)
    if (values > MAX_COUNT).any():
        raise ArgumentError(f"{name} must be at most {MAX_COUNT:g}; got {values.max():g}.")
    return values


def _repeated(n: int, name: str, values: Floats) -> Floats:
    n = check_count("n", n, 0)
    if not values.size:
        raise ArgumentError(f"{name} must hold at least one number.")
    return (
        np.full(n, values.item()) if values.size == 1 else np.tile(values.ravel(), -(-n // values.size))[:n]
    )
