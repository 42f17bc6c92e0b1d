"""Deals the rows of a data set into parts."""

import copy
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulacv.errors import ArgumentError, check_fraction
from formulacv.formula.frame import Frame
from formulacv.formula.storage import as_frame, is_frame
from formulacv.formula.table import Table
from formulacv.formula.values import EVERY_ROW
from formulacv.resampling.schemes import codes, share_of
from formulacv.resampling.stream import RRandom
from formulacv.sample.sample import Sample

Positions = NDArray[np.intp]


def as_rows(data: Any) -> tuple[Any, Sample]:
    """A private copy of `data` for `rows_at`, and a sample in which to look up columns and vectors."""
    if isinstance(data, list | tuple | range) or (isinstance(data, np.ndarray) and data.ndim):
        data = np.array(data)
    elif isinstance(data, pd.DataFrame | pd.Series):
        data = data.copy(deep=False)
    elif type(data).__module__.startswith("polars") and hasattr(data, "shape"):
        data = copy.copy(data)
    elif isinstance(data, Mapping) or is_frame(data):
        data = as_frame(data)
    else:
        raise ArgumentError(f"data must be a data frame, a Series or an array; got {type(data).__name__}.")
    labels = data.index if isinstance(data, pd.Series) else range(len(data))
    table = Table(data if hasattr(data, "columns") else pd.DataFrame(index=labels))
    return data, Sample(Frame(table), EVERY_ROW, None)


def rows_at(data: Any, positions: Positions) -> Any:
    """Some rows of what `as_rows` gave, as the same kind of object."""
    return data.take(positions) if isinstance(data, pd.DataFrame | pd.Series) else data[positions]


def check_fractions(fractions: Any) -> list[float]:
    """Shares that sum to 1. One number is the first of two."""
    if isinstance(fractions, Real):
        return [first := check_fraction("fractions", fractions), 1 - first]
    several = isinstance(fractions, Iterable) and not isinstance(fractions, str)
    shares = [check_fraction("each of fractions", one) for one in fractions] if several else []
    if abs(sum(shares) - 1) > 1e-6:
        raise ArgumentError(f"fractions must sum to 1, as (0.5, 0.25, 0.25) does; got {fractions!r}.")
    return shares


def deal(sample: Sample, fractions: list[float], stream: RRandom, group: Any) -> list[Positions]:
    """Each part's positions, in order. Sizes are rounded down, and the last part takes the rest."""
    unit = None if group is None else codes("group", sample.vector("group", group), sort=False)
    count = len(sample) if unit is None else int(unit.max(initial=-1)) + 1
    sizes = [share_of(count, fraction) for fraction in fractions[:-1]]
    sizes.append(count - sum(sizes))
    if min(sizes) < 1:
        raise ArgumentError(
            f"the {count} {'rows' if unit is None else 'groups'} would make parts of sizes {sizes}, and each "
            "needs at least one. Use more data, or other fractions."
        )
    part = np.empty(count, int)
    part[stream.positions(count)] = np.repeat(np.arange(len(sizes)), sizes)
    part = part if unit is None else part[unit]
    return [np.flatnonzero(part == number) for number in range(len(sizes))]
