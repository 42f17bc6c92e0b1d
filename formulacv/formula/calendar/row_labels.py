"""The times that the labels of a bare series give, where there is no `index=` to name them."""

import pandas as pd

from formulacv.formula.calendar.timeline import TIME_NAMES, Timeline, own_timeline, read_as_times


def label_timeline(index: pd.Index) -> Timeline | None:
    """As `own_timeline`, but text such as "2020Q1" counts too, and so do numbers with a name like "year".

    Other numbers are only row labels, which sorting a frame by its dates leaves in any order.
    """
    own = own_timeline(index)
    if own is not None or index.nlevels > 1 or not index.is_unique or index.hasnans or not len(index):
        return own
    times = read_as_times(index)
    if times is None or (times.dtype.kind in "iuf" and str(index.name).lower() not in TIME_NAMES):
        return None
    return Timeline(index.to_series())
