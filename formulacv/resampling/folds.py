"""Drawn folds: which rows train and which test.

A *split* is one training set and its test set. A *round* is the splits of one repeat, in which no row is
tested twice. Most rounds put each row in a *block*, and make their splits of whole blocks, so that a sum or a
QR triangle can be worked out once for each block and then merged.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.intp]
Split = tuple[Rows, Rows]
Floats = NDArray[np.float64]
Part = TypeVar("Part")


class Round(ABC):
    """The splits of one repeat."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, split: int) -> Split: ...

    @abstractmethod
    def totals(self, values: Floats) -> Floats:
        """The sum of `values` over each split's training rows, and below that over its test rows."""

    @abstractmethod
    def in_blocks(self, n: int) -> "Sequence[Blocks] | None":
        """The same splits of `n` rows, made of blocks; None if a training set holds a row twice."""

    def __iter__(self) -> Iterator[Split]:
        return (self[split] for split in range(len(self)))

    def test(self, split: int) -> Rows:
        """The test rows of one split."""
        return self[split][1]

    def training_maxima(self, values: Rows) -> Rows:
        """The greatest of `values` among each split's training rows, or -1 if there are none."""
        return np.array([values[train].max(initial=-1) for train, _ in self])

    @cached_property
    def n_test(self) -> Rows:
        """The number of test rows in each split."""
        return np.array([len(self.test(split)) for split in range(len(self))])

    @cached_property
    def tested(self) -> Rows:
        """The test rows, split after split."""
        return np.concatenate([self.test(split) for split in range(len(self))])

    @property
    def numbers(self) -> Rows:
        """What each split is called, from 1."""
        return np.arange(1, len(self) + 1)


@dataclass(frozen=True, eq=False)
class Blocks(Round):
    """A round in which each row is in one of `count` blocks, numbered from 0."""

    block: NDArray[np.signedinteger]
    count: int

    @abstractmethod
    def merged(self, parts: Sequence[Part], merge: Callable[..., Part]) -> Iterator[tuple[Part, Part]]:
        """For each split, the merge of its training blocks' parts, and of its test blocks' parts."""

    def in_blocks(self, n: int) -> "Sequence[Blocks]":
        return [self]

    @cached_property
    def _sorted(self) -> tuple[Rows, Rows]:
        """The rows, block after block, and where each block starts among them."""
        starts = np.concatenate([[0], np.bincount(self.block, minlength=self.count).cumsum()])
        return np.argsort(self.block, kind="stable"), starts


@dataclass(frozen=True, eq=False)
class Partition(Blocks):
    """Each block is tested once, and all the others train."""

    # The folds' ids, which have gaps where a fold came out empty.
    ids: Rows

    @classmethod
    def of(cls, foldid: NDArray[np.integer]) -> "Partition":
        """From each row's fold id, which counts from 1."""
        used = np.bincount(foldid) > 0
        count = int(used.sum())
        kind = np.min_scalar_type(-count - 1)
        return cls((np.cumsum(used) - 1).astype(kind)[foldid], count, np.flatnonzero(used))

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, split: int) -> Split:
        test = self.block == split
        return np.flatnonzero(~test), np.flatnonzero(test)

    def test(self, split: int) -> Rows:
        return np.flatnonzero(self.block == split)

    def totals(self, values: Floats) -> Floats:
        test = np.bincount(self.block, values, self.count)
        return np.array([test.sum() - test, test])

    def merged(self, parts: Sequence[Part], merge: Callable[..., Part]) -> Iterator[tuple[Part, Part]]:
        later = list(accumulate(parts[:0:-1], merge))
        yield later.pop(), parts[0]
        for earlier, own in zip(accumulate(parts[:-1], merge), parts[1:]):
            yield merge(earlier, later.pop()) if later else earlier, own

    @cached_property
    def n_test(self) -> Rows:
        return np.bincount(self.block, minlength=self.count)

    @cached_property
    def tested(self) -> Rows:
        return self._sorted[0]

    @property
    def numbers(self) -> Rows:
        return self.ids


@dataclass(frozen=True, eq=False)
class Windows(Blocks):
    """Each split trains on one run of blocks and tests on a later one. Neither run ever moves back."""

    # A row for each split: where its training blocks start and stop, then its test blocks.
    bounds: Rows

    @classmethod
    def of(cls, period: NDArray[np.integer], bounds: Rows) -> "Windows":
        """From each row's period, and bounds in periods. Periods that no bound parts share a block."""
        cuts = np.union1d(bounds, [0])
        block = (np.searchsorted(cuts, period, "right") - 1).astype(np.min_scalar_type(-len(cuts) - 1))
        return cls(block, len(cuts), np.searchsorted(cuts, bounds))

    @classmethod
    def one(cls, n: int, train: Rows, test: Rows | None = None) -> "Windows":
        """A single split of `n` rows, which by default tests on all that do not train."""
        block = np.full(n, 2, np.int8)
        block[slice(None) if test is None else test] = 1
        block[train] = 0
        return cls(block, 3, np.array([[0, 1, 1, 2]]))

    def __len__(self) -> int:
        return len(self.bounds)

    def __getitem__(self, split: int) -> Split:
        return self._between(*self.bounds[split, :2]), self.test(split)

    def test(self, split: int) -> Rows:
        return self._between(*self.bounds[split, 2:])

    def totals(self, values: Floats) -> Floats:
        before = np.zeros(self.count + 1)
        np.bincount(self.block, values, self.count).cumsum(out=before[1:])
        ends = before[self.bounds.T]
        return ends[1::2] - ends[::2]

    def merged(self, parts: Sequence[Part], merge: Callable[..., Part]) -> Iterator[tuple[Part, Part]]:
        trains, tests = (_sliding(parts, runs, merge) for runs in (self.bounds[:, :2], self.bounds[:, 2:]))
        return zip(trains, tests)

    def training_maxima(self, values: Rows) -> Rows:
        most = np.full(self.count + 1, -1)
        np.maximum.at(most, self.block, values)
        return np.maximum.reduceat(most, self.bounds[:, :2].ravel())[::2]

    def _between(self, first: int, stop: int) -> Rows:
        rows, starts = self._sorted
        return np.sort(rows[starts[first] : starts[stop]], kind="stable")


def _sliding(parts: Sequence[Part], runs: Rows, merge: Callable[..., Part]) -> Iterator[Part]:
    """The merge of each run of parts, in a number of merges that grows only with the number of parts."""
    # `older` has the merges from each part up to `middle`, and `newer` the one from there up to `end`.
    older: list[Part] = []
    newer: list[Part] = []
    middle = end = 0
    for start, stop in runs.tolist():
        if start > middle:
            older = list(accumulate(parts[start:stop][::-1], merge))
            newer = []
            middle = stop
            end = stop
        for part in parts[end:stop]:
            newer = [merge(newer[0], part) if newer else part]
        end = stop
        sides = older[middle - start - 1 : middle - start] + newer
        yield merge(*sides) if len(sides) > 1 else sides[0]


@dataclass(frozen=True, eq=False)
class Listed(Round):
    """A round whose splits are listed row by row, for those that are not made of blocks."""

    splits: tuple[Split, ...]

    def __len__(self) -> int:
        return len(self.splits)

    def __getitem__(self, split: int) -> Split:
        return self.splits[split]

    def totals(self, values: Floats) -> Floats:
        return np.array([[values[rows].sum() for rows in split] for split in self.splits]).T

    def in_blocks(self, n: int) -> Sequence[Blocks] | None:
        if any((np.diff(rows) == 0).any() for split in self.splits for rows in split):
            return None
        return [Windows.one(n, *split) for split in self.splits]


@dataclass(frozen=True, eq=False)
class Folds:
    """The rounds of a cross-validation on `n` rows: one, or one for each repeat."""

    n: int
    rounds: tuple[Round, ...]
    description: str
    # Whether the test rows may lie in the future of the training rows.
    ordered: bool = False
    # Each row's group or period, if the errors of rows that share one may be alike.
    unit: Rows | None = None
    # If the tests are forecasts, how many periods ahead they reach at most.
    steps: int = 0

    @classmethod
    def one(cls, n: int, train: Rows, test: Rows, steps: int = 0) -> "Folds":
        """The folds that consist of a single split."""
        return cls(n, (Windows.one(n, train, test),), "one split", steps=steps)

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __iter__(self) -> Iterator[Split]:
        return (split for round_ in self.rounds for split in round_)

    def find(self, split: int) -> tuple[Round, int]:
        """A split's round, and its number within that."""
        at = int(np.searchsorted(self.starts, split, "right")) - 1
        return self.rounds[at], split - int(self.starts[at])

    @cached_property
    def starts(self) -> Rows:
        """The number of each round's first split, and then the number of splits."""
        return np.cumsum([0, *map(len, self.rounds)])

    @cached_property
    def blocks(self) -> list[Blocks] | None:
        """All the splits in order, made of blocks, if they can be."""
        found = [round_.in_blocks(self.n) for round_ in self.rounds]
        return None if None in found else [blocks for of_round in found for blocks in of_round or ()]

    @property
    def are_partitions(self) -> bool:
        """Whether each round tests every row once and trains on all the others, as k-fold does."""
        return all(isinstance(round_, Partition) for round_ in self.rounds)

    @cached_property
    def n_test(self) -> Rows:
        return np.concatenate([round_.n_test for round_ in self.rounds])

    @cached_property
    def tested(self) -> Rows:
        """The test rows, split after split."""
        return np.concatenate([round_.tested for round_ in self.rounds])

    @property
    def foldid(self) -> Rows:
        """The fold in which each row is tested, 0 if in none; under repeats, a column for each."""
        ids = np.zeros((len(self.rounds), self.n), np.intp)
        for row, round_ in zip(ids, self.rounds):
            row[round_.tested] = np.repeat(round_.numbers, round_.n_test)
        return ids[0] if len(ids) == 1 else ids.T
