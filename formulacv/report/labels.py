"""Row and column labels."""

from collections.abc import Hashable, Iterable

import pandas as pd


def labels(names: Iterable[Hashable]) -> pd.Index:
    """An index of these names. A tuple stays one label, where pandas would make it a `MultiIndex`."""
    return pd.Index(list(names), tupleize_cols=False)
