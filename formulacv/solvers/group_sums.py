"""Sums of a matrix's rows by group."""

from itertools import pairwise
from typing import Any

import numpy as np

from formulacv.solvers.arrays import Floats


def sums_by(groups: Any, values: Floats, times: Floats | None = None, count: int | None = None) -> Floats:
    """The sum of each of `count` groups' rows, each multiplied by a number if `times` has them."""
    n = len(groups)
    count = count or int(groups.max()) + 1
    if n > 500 * (groups[-1] - groups[0] + 1) > 0 and (groups[1:] >= groups[:-1]).all():
        # Panels usually come sorted, and summing long runs of rows is several times quicker.
        ends = np.flatnonzero(groups[1:] != groups[:-1]) + 1
        sums = np.zeros((count, values.shape[1]))
        times = np.ones(n) if times is None else times
        for start, end in pairwise([0, *ends.tolist(), n]):
            sums[groups[start]] = times[start:end] @ values[start:end]
        return sums
    if times is not None and n > 10_000 and n > 20 * count and (groups[count:] == groups[:-count]).all():
        # So is stacking the units of a balanced panel, whose periods come round in turn.
        whole = n - n % count
        stacked = values[:whole].reshape(-1, count, values.shape[1])
        totals = np.einsum("utk,ut->tk", stacked, times[:whole].reshape(-1, count))
        totals[: n - whole] += values[whole:] * times[whole:, None]
        return sums_by(groups[:count], totals, count=count)
    if n < 10_000 or times is None:
        found = [
            np.bincount(groups, column if times is None else column * times, count) for column in values.T
        ]
    else:
        from scipy.sparse import csc_array

        members = csc_array((times, groups, np.arange(n + 1)), (count, n))
        found = [members @ column for column in values.T]
    return np.array(found, float).reshape(values.shape[1], count).T
