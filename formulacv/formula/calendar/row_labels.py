"""The times that the labels of a bare series give, where there is no `index=` to name them."""

import pandas as pd

from formulacv.errors import DataError
from formulacv.formula.calendar.timeline import TIME_NAMES, Timeline, own_timeline, read_as_times


def label_timeline(index: pd.Index) -> Timeline | None:
    """As `own_timeline`, but text such as "2020Q1" counts too, and so do numbers with a name like "year".

    Other numbers are only row labels, which sorting a frame by its dates leaves in any order.
    """
    timeline = own_timeline(index)
    if timeline is None and _names_times(index):
        timeline = Timeline(index.to_series())
    try:
        return timeline if timeline is not None and timeline.calendar else None
    except DataError:
        # Times that are not evenly spaced have no periods.
        return None


def _names_times(index: pd.Index) -> bool:
    if index.nlevels > 1 or not index.is_unique or index.hasnans or not len(index):
        return False
    times = read_as_times(index)
    return times is not None and (times.dtype.kind not in "iuf" or str(index.name).lower() in TIME_NAMES)
