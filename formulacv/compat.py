"""All that depends on the version of pandas. Before 3, text is held as objects, and views share edits."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

_VERSION = tuple(map(int, pd.__version__.split(".")[:2]))

# The dtype that pandas gives to text.
TEXT = pd.Series([""]).dtype
# For read_csv, whose default parser used to get the last digit of some numbers wrong.
EXACT_FLOATS: dict[str, str] = {"float_precision": "round_trip"} if _VERSION < (3, 1) else {}


def copies_on_write() -> bool:
    """Whether pandas copies shared data before it edits it, so that a shallow copy is safe to keep."""
    return _VERSION >= (3, 0) or pd.options.mode.copy_on_write is True


def snapshot(data: object) -> Any:
    """A frame or vector that shares no later edit with `data`. This is free if pandas copies on write."""
    if isinstance(data, pd.DataFrame | pd.Series):
        return data.copy(deep=not copies_on_write())
    return data.copy() if isinstance(data, np.ndarray | list) else data


def as_text(column: pd.Series) -> pd.Series:
    """The values as text, with missing ones left missing."""
    return column.astype(str).astype(TEXT).where(column.notna())


def is_text(column: pd.Series) -> bool:
    """Whether a column holds only text and missing values."""
    return column.dtype == TEXT and infer_dtype(column) in ("string", "empty")
