"""Takes rows from a data set of any type, for `split`, `Holdback` and `boot`."""

import copy
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulacv.compat import snapshot
from formulacv.errors import ArgumentError, check_fraction
from formulacv.formula.frame import Frame
from formulacv.formula.storage import as_frame, is_frame
from formulacv.formula.table import Table
from formulacv.sample.sample import Sample

Positions = NDArray[np.intp]


def as_rows(data: Any) -> tuple[Any, Sample]:
    """A private copy of `data` for `rows_at`, and a sample in which to look up columns and vectors."""
    if isinstance(data, list | tuple | range) or (isinstance(data, np.ndarray) and data.ndim):
        data = np.array(data)
    elif isinstance(data, pd.DataFrame | pd.Series):
        data = snapshot(data)
    elif type(data).__module__.startswith("polars") and hasattr(data, "shape"):
        data = copy.copy(data)
    elif isinstance(data, Mapping) or is_frame(data):
        data = as_frame(data)
    else:
        raise ArgumentError(f"data must be a data frame, a Series or an array; got {type(data).__name__}.")
    labels = data.index if isinstance(data, pd.Series) else range(len(data))
    table = Table(data if hasattr(data, "columns") else pd.DataFrame(index=labels), kept=False)
    return data, Sample(Frame(table))


def rows_at(data: Any, positions: Positions) -> Any:
    """Some rows of what `as_rows` gave, as the same kind of object."""
    return data.take(positions) if isinstance(data, pd.DataFrame | pd.Series) else data[positions]


def check_fractions(fractions: Any) -> list[float]:
    """Shares that sum to 1. One number is the first of two."""
    if isinstance(fractions, Real):
        return [first := check_fraction("fractions", fractions), 1 - first]
    several = isinstance(fractions, Iterable) and not isinstance(fractions, str)
    shares = [check_fraction("each of fractions", share) for share in fractions] if several else []
    if abs(sum(shares) - 1) > 1e-6:
        raise ArgumentError(f"fractions must sum to 1, as (0.5, 0.25, 0.25) does; got {fractions!r}.")
    return shares
