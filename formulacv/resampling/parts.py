"""One split of the rows into parts, such as those for training, validation and testing."""

import numpy as np

from formulacv.errors import ArgumentError
from formulacv.inputs import Column
from formulacv.resampling.folds import Rows
from formulacv.resampling.ids import periods_of, units_of
from formulacv.resampling.schemes import Lookup, share_of
from formulacv.resampling.stream import RRandom


def parts_of(
    n: int,
    fractions: list[float],
    stream: RRandom,
    lookup: Lookup,
    group: Column | None,
    time: Column | None = None,
) -> list[Rows]:
    """Deal `n` rows or whole groups into parts, or cut periods in order. The last part takes what is left."""
    if group is not None and time is not None:
        raise ArgumentError("parts are either whole groups or runs of time; give group= or time=, not both.")
    unit = None if group is None else units_of("group", lookup("group", group, True))
    unit = unit if time is None else periods_of(lookup("time", time))
    count = n if unit is None else int(unit.max(initial=-1)) + 1
    sizes = [share_of(count, fraction) for fraction in fractions[:-1]]
    sizes.append(count - sum(sizes))
    if min(sizes) < 1:
        what = "rows" if unit is None else "groups" if time is None else "periods"
        raise ArgumentError(
            f"the {count} {what} would make parts of sizes {sizes}, and each "
            "needs at least one. Use more data, or other fractions."
        )
    part = np.empty(count, int)
    part[stream.positions(count) if time is None else slice(None)] = np.repeat(np.arange(len(sizes)), sizes)
    part = part if unit is None else part[unit]
    return [np.flatnonzero(part == number) for number in range(len(sizes))]
