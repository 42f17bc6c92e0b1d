"""Drawn folds: which row numbers train and which test."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from formulacv.errors import ArgumentError

Rows = NDArray[np.intp]
Split = tuple[Rows, Rows]


@dataclass(frozen=True, eq=False)
class Partition:
    """One round in which each fold is tested once and all the others train. Ids count from 1."""

    foldid: NDArray[Any]

    @cached_property
    def block(self) -> NDArray[Any]:
        """Each row's split, from 0. It differs from `foldid - 1` only where a fold came out empty."""
        rank = np.cumsum(np.bincount(self.foldid) > 0) - 1
        return rank.astype(np.int16 if rank[-1] < 2**15 else np.intp)[self.foldid]

    @cached_property
    def n_test(self) -> Rows:
        return np.bincount(self.block)

    @property
    def n_train(self) -> Rows:
        return len(self.foldid) - self.n_test

    @cached_property
    def tested(self) -> Rows:
        """The test rows, split after split."""
        return np.argsort(self.block, kind="stable")

    def __len__(self) -> int:
        return len(self.n_test)

    def __getitem__(self, split: int) -> Split:
        test = self.block == split
        return np.flatnonzero(~test), np.flatnonzero(test)

    def __iter__(self) -> Iterator[Split]:
        return (self[split] for split in range(len(self)))


@dataclass(frozen=True, eq=False)
class Listed:
    """One round of any other splits, with no row tested twice."""

    splits: tuple[Split, ...]

    @property
    def n_test(self) -> Rows:
        return np.array([len(test) for _, test in self.splits])

    @property
    def n_train(self) -> Rows:
        return np.array([len(train) for train, _ in self.splits])

    @property
    def tested(self) -> Rows:
        """The test rows, split after split."""
        return np.concatenate([test for _, test in self.splits])

    def __len__(self) -> int:
        return len(self.splits)

    def __getitem__(self, split: int) -> Split:
        return self.splits[split]

    def __iter__(self) -> Iterator[Split]:
        return iter(self.splits)


Round = Partition | Listed


@dataclass(frozen=True, eq=False)
class Folds:
    """The rounds of a cross-validation on `n` rows: one, or one for each repeat."""

    n: int
    rounds: tuple[Round, ...]
    description: str

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __iter__(self) -> Iterator[Split]:
        return (split for one in self.rounds for split in one)

    def __getitem__(self, split: int) -> Split:
        starts = self._starts
        at = int(np.searchsorted(starts, split, "right")) - 1
        return self.rounds[at][split - starts[at]]

    @cached_property
    def _starts(self) -> Rows:
        return np.cumsum([0, *map(len, self.rounds)])

    @cached_property
    def n_test(self) -> Rows:
        return np.concatenate([one.n_test for one in self.rounds])

    @property
    def n_train(self) -> Rows:
        return np.concatenate([one.n_train for one in self.rounds])

    @cached_property
    def tested(self) -> Rows:
        """The test rows, split after split."""
        return np.concatenate([one.tested for one in self.rounds])

    def totals(self, values: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The sum of `values` over each split's training rows, and over its test rows."""
        train, test = [], []
        for one in self.rounds:
            if isinstance(one, Partition):
                test.append(np.bincount(one.block, values))
                train.append(test[-1].sum() - test[-1])
            else:
                train.append(np.array([values[rows].sum() for rows, _ in one]))
                test.append(np.array([values[rows].sum() for _, rows in one]))
        return np.concatenate(train), np.concatenate(test)

    @property
    def foldid(self) -> NDArray[np.intp]:
        """The fold in which each row is tested, 0 if in none; under repeats, a column for each."""
        ids = np.zeros((len(self.rounds), self.n), np.intp)
        for row, one in zip(ids, self.rounds):
            if isinstance(one, Partition):
                row[:] = one.foldid
            else:
                row[one.tested] = np.repeat(np.arange(1, len(one) + 1), one.n_test)
        return ids[0] if len(ids) == 1 else ids.T


def leave_one_out(n: int) -> Folds:
    if n < 2:
        raise ArgumentError(f"leave-one-out needs at least 2 rows; there is {n}.")
    return Folds(n, (Partition(np.arange(1, n + 1)),), "leave-one-out")


def from_ids(codes: NDArray[Any]) -> Folds:
    """Folds from each row's code (from 0), renumbered from 1 in sorted order."""
    ids = np.cumsum(np.bincount(codes) > 0)[codes]
    if ids.max() < 2:
        raise ArgumentError("the fold ids are all the same, which leaves no rows to train on.")
    return Folds(len(ids), (Partition(ids),), f"{ids.max()} given folds")


def from_splits(n: int, splits: Iterable[Split], description: str) -> Folds:
    """Folds from (train, test) pairs. A new round starts whenever a row would be tested again."""
    rounds: list[list[Split]] = []
    tested = np.ones(n, bool)
    for train, test in splits:
        for rows in (train, test):
            if rows.dtype.kind not in "iu" or not len(rows) or rows.min() < 0 or rows.max() >= n:
                raise ArgumentError(
                    f"each split needs training and test row numbers from 0 to {n - 1}, counting only the "
                    "rows in use. Drop incomplete rows first."
                )
        if np.isin(test, train).any():
            raise ArgumentError("a split has rows that are both trained and tested on; keep them apart.")
        if tested[test].any():
            rounds.append([])
            tested[:] = False
        tested[test] = True
        rounds[-1].append((np.sort(train), np.sort(test)))
    if not rounds:
        raise ArgumentError("folds gave no splits.")
    found = tuple(_round(n, one) for one in rounds)
    if len(found) > 1 and not all(isinstance(one, Partition) for one in found):
        # Test sets that overlap are repeats of a holdout, even where a few happen to lie apart.
        found = tuple(Listed((split,)) for one in rounds for split in one)
    return Folds(n, found, description)


def _round(n: int, splits: list[Split]) -> Round:
    listed = Listed(tuple(splits))
    if listed.n_test.sum() != n or any(len(np.unique(train)) + len(test) != n for train, test in splits):
        return listed
    return Partition(Folds(n, (listed,), "").foldid)
