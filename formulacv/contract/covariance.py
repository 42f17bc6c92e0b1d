"""A sandwich covariance, as an estimate keeps it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from formulacv.formula.values import Floats
from formulacv.inputs import Column
from formulacv.resampling.resamples import Integers

if TYPE_CHECKING:
    from formulacv.contract.parametric import Parametric


@dataclass(frozen=True, eq=False)
class Covariance:
    """Of a fit's whitened coefficients. `df` is what t and F tests that use it have."""

    matrix: Floats
    label: str
    df: float
    clusters: tuple[Column, ...] = ()
    lag: int | None = None
    # Gives the same kind of covariance for another fit to the same rows, such as a first stage.
    of: "Callable[[Parametric], Covariance] | None" = None
    # A word or two for a table's column, if the label is too long.
    short: str = ""
    # Gives a df for each row's whitened combination, where that is better than one df for all.
    df_of: Callable[[Floats], Floats] | None = None
    # What a summary should add.
    advice: str = ""
    # Whether the lags count in the rows' own order.
    in_row_order: bool = True
    # Whether it was given as a matrix, which says nothing about any other regression.
    bare: bool = False
    # Whether it came from the user, as a matrix or a function, and so is complete as it is.
    is_given: bool = False
    # For each grouping, the cluster or period of each row that has weight, if the rows are in memory.
    groups: tuple[Integers, ...] = ()


def inverse_root(root: Floats) -> Floats:
    """Takes the coefficients to the whitened ones. Rows are scaled first, so that units cost no digits."""
    unit = np.abs(root).max(axis=1, initial=np.finfo(float).tiny)
    return np.linalg.pinv(root / unit[:, None], rcond=0) / unit
