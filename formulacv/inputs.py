"""The types of the arguments that many functions share."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class DataFrame(Protocol):
    """A data frame of pandas, Polars, Arrow or Dask."""

    @property
    def columns(self) -> object: ...


# A frame, a dict of columns or a record array.
Data: TypeAlias = DataFrame | Mapping[str, object] | np.ndarray
# A value for each row: the values themselves, or in quotes a column's name or an expression of columns.
Column: TypeAlias = str | ArrayLike
# The column of times, or a panel's columns of units and times.
TimeIndex: TypeAlias = str | Sequence[str]
# Where to draw a plot of several panels.
Panels: TypeAlias = "Axes | Sequence[Axes] | np.ndarray"
