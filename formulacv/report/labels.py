"""Row and column labels. pandas takes longer to make an index of text than we take to fit a small model."""

from collections.abc import Hashable, Iterable
from functools import lru_cache

import pandas as pd


def labels(names: Iterable[Hashable]) -> pd.Index:
    """A view, so that naming one result's index does not name another's."""
    names = tuple(names)
    return _index(names).view() if all(type(name) is str for name in names) else _index.__wrapped__(names)


@lru_cache(maxsize=64)
def _index(names: tuple[Hashable, ...]) -> pd.Index:
    return pd.Index(list(names), tupleize_cols=False)
