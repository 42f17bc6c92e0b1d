"""Which level of each effect each row has, and the rows that tell nothing about the slopes."""

from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import pairwise
from operator import iadd
from typing import Any

import numpy as np
from numpy.typing import NDArray

from formulacv.parallel import in_threads
from formulacv.solvers.absorb import kernels
from formulacv.solvers.arrays import Mask, Positions, Unsigned

Codes = tuple[Unsigned, ...]

# From this many rows on, a pass takes longer than handing it to a thread.
TALL = 2**17


class Effects:
    """Several factors on the same rows. Their levels are numbered in one run, the first factor's first.

    The factor with the most levels *leads*: it is solved for exactly, on rows that are sorted by it.
    """

    def __init__(self, codes: Codes, sizes: Sequence[int]) -> None:
        self.codes = codes
        self.sizes = list(sizes)
        self.n = len(codes[0])
        bounds = np.cumsum([0, *sizes]).tolist()
        self.spans = [slice(start, stop) for start, stop in pairwise(bounds)]
        self.levels = bounds[-1]
        self.lead = int(np.argmax(sizes))
        self.leading = self.spans[self.lead]
        self.others = np.delete(np.arange(self.levels), self.leading)
        self.mapper = in_threads if self.n > TALL else map

    @classmethod
    def of(cls, factors: Sequence[NDArray[np.integer]], sizes: Sequence[int]) -> "Effects":
        """From codes that count from zero in each factor. A level may have no rows."""
        firsts = np.cumsum([0, *sizes], dtype=np.uint32)
        shifted = (
            np.add(codes, first, dtype=np.uint32, casting="unsafe") for codes, first in zip(factors, firsts)
        )
        return cls(tuple(shifted), sizes)

    def __reduce__(self) -> tuple[type["Effects"], tuple[Codes, list[int]]]:
        return Effects, (self.codes, self.sizes)

    def at(self, rows: Positions | Mask) -> "Effects":
        """The same factors and levels, on some of the rows."""
        return Effects(tuple(levels[rows] for levels in self.codes), self.sizes)

    def only(self, chosen: Sequence[int]) -> "Effects":
        """Some of the factors, with their levels numbered afresh."""
        sizes = [self.sizes[factor] for factor in chosen]
        shifts = np.array([self.spans[factor].start for factor in chosen]) - np.cumsum([0, *sizes[:-1]])
        return Effects(
            tuple(self.codes[factor] - np.uint32(shift) for factor, shift in zip(chosen, shifts)), sizes
        )

    @cached_property
    def counts(self) -> Unsigned:
        """The number of rows in each level."""
        counts = np.zeros(self.levels, np.uint32)
        for levels in self.codes:
            kernels.count(levels, counts)
        return counts

    def total(self, effects: NDArray[Any]) -> NDArray[Any]:
        """Each row's sum of `effects`, which has a value or a row of values for each level."""
        return reduce(iadd, (effects.take(levels, axis=0) for levels in self.codes))

    @cached_property
    def starts(self) -> Unsigned:
        """Where each leading level's rows start among the sorted rows, and where the last ends."""
        return np.append(np.uint32(0), np.cumsum(self.counts[self.leading], dtype=np.uint32))

    @cached_property
    def order(self) -> Unsigned:
        """The rows' numbers, sorted by the leading factor."""
        order = np.empty(self.n, np.uint32)
        kernels.sort_rows(self.codes[self.lead], self.starts.copy(), self.leading.start, order)
        return order

    def sorted(self, values: NDArray[Any]) -> NDArray[Any]:
        """`values`, which has one for each row, in the order of the leading factor."""
        return kernels.gather(values, self.order, np.empty_like(values))

    @cached_property
    def sorted_others(self) -> Codes:
        """The other factors on the sorted rows, numbered by their places in `others`."""
        others = []
        for factor, levels in enumerate(self.codes):
            if factor != self.lead:
                others.append(self.sorted(levels))
            if factor > self.lead:
                others[-1] -= np.uint32(self.sizes[self.lead])
        return tuple(others)


def informative(effects: Effects, positive: Mask | None = None) -> NDArray[np.int8] | None:
    """Marks with 1 the singletons, and with 2 the rows of levels where no row is `positive`; None if none.

    Dropping such rows can make more of them, so it is repeated until none is left.
    """
    marks = np.zeros(effects.n, np.int8)
    kept = np.ones(effects.n, bool)
    counts = effects.counts
    while True:
        if positive is not None:
            all_zero = (effects.at(kept & positive).counts == 0) & (counts > 0)
            if all_zero.any():
                lost = kept & effects.total(all_zero).astype(bool)
                marks[lost] = 2
                kept[lost] = False
                counts = counts - effects.at(lost).counts
        if not (counts == 1).any():
            return None if counts is effects.counts else marks
        counts = counts.copy()
        kernels.drop_singletons(effects.codes, counts, kept)
        marks[~kept & (marks == 0)] = 1
