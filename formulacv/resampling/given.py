"""Reads the `folds=` argument as a scheme, whether it is a rule or the folds themselves."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from formulacv.compat import snapshot
from formulacv.errors import ArgumentError
from formulacv.inputs import Column
from formulacv.resampling.folds import Folds, Listed, Partition, Round, Split
from formulacv.resampling.ids import units_of
from formulacv.resampling.schemes import RESPONSE, Lookup, Scheme, WholeGroups, kfold
from formulacv.resampling.stream import RRandom


class Splits(Protocol):
    """A splitter of scikit-learn's, such as its `KFold`."""

    def get_n_splits(self) -> int: ...


# What `folds=` takes: a count, "loo", a scheme, a splitter, a column, fold ids or (train, test) pairs.
FoldRule: TypeAlias = int | str | Scheme | Splits | ArrayLike | Sequence[tuple[ArrayLike, ArrayLike]]


def as_scheme(folds: object) -> Scheme:
    """The scheme that a `FoldRule` stands for."""
    if isinstance(folds, Real):
        return kfold(folds)  # type: ignore[arg-type]
    if isinstance(folds, Scheme):
        return folds
    if isinstance(folds, str) and folds.lower() in ("loo", "loocv"):
        return LeaveOneOut()
    if hasattr(folds, "get_n_splits") or (isinstance(folds, list | tuple) and folds and _are_pairs(folds)):
        return GivenSplits(folds)
    if not hasattr(folds, "__len__"):
        raise ArgumentError(
            "folds must be a number, 'loo', a scheme such as kfold(5), a column's name, fold ids or a "
            f"scikit-learn splitter; got {folds!r}."
        )
    return GivenIds(snapshot(folds))


def _are_pairs(splits: Iterable[object]) -> bool:
    return all(
        isinstance(split, list | tuple) and len(split) == 2 and all(np.ndim(rows) == 1 for rows in split)
        for split in splits
    )


class LeaveOneOut(Scheme):
    """A fold for each row."""

    def deal(self, n: int, stream: RRandom, lookup: Lookup) -> Folds:
        if n < 2:
            raise ArgumentError(f"leave-one-out needs at least 2 rows; there is {n}.")
        return Folds(n, (Partition.of(np.arange(1, n + 1)),), "leave-one-out")


@dataclass(frozen=True, eq=False)
class GivenIds(Scheme):
    """A fold for each distinct value of a column or vector, in sorted order. `name` is for messages."""

    ids: Column
    name: str = "folds"

    @property
    def columns(self) -> list[Column | None]:
        return [self.ids]

    def inner(self, k: int) -> Scheme:
        return WholeGroups(k, self.ids, ids=False)

    def deal(self, n: int, stream: RRandom, lookup: Lookup) -> Folds:
        partition = Partition.of(units_of("the fold id", lookup(self.name, self.ids), sort=True) + 1)
        if len(partition) < 2:
            raise ArgumentError("the fold ids are all the same, which leaves no rows to train on.")
        return Folds(n, (partition,), f"{len(partition)} given folds", unit=partition.block.astype(int))


@dataclass(frozen=True, eq=False)
class GivenSplits(Scheme):
    """A scikit-learn splitter, or a list of (train, test) pairs."""

    source: Any
    opaque = True

    def deal(self, n: int, stream: RRandom, lookup: Lookup) -> Folds:
        if not hasattr(self.source, "get_n_splits"):
            return _from_splits(n, self.source, f"{len(self.source)} given splits")
        name = type(self.source).__name__
        try:
            pairs = list(self.source.split(np.zeros((n, 1)), np.asarray(lookup("y", RESPONSE))))
        except ValueError as error:
            raise ArgumentError(
                f"{name} could not split the {n} rows: {error} "
                "For groups or strata, use kfold(k, group=, strata=)."
            ) from error
        return _from_splits(n, pairs, f"{len(pairs)} splits from {name}")


def _from_splits(n: int, splits: Iterable[Sequence[ArrayLike]], description: str) -> Folds:
    """Folds from (train, test) pairs. A new round starts whenever a row would be tested again."""
    rounds: list[list[Split]] = []
    tested = np.ones(n, bool)
    for train, test in (map(np.asarray, split) for split in splits):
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
    found = Folds(n, tuple(_round(n, of_round) for of_round in rounds), description)
    if found.are_partitions:
        return found
    # Test sets that overlap are repeats of a holdout, even where a few happen to lie apart.
    apart = (
        found.rounds
        if len(rounds) == 1
        else tuple(Listed((split,)) for of_round in rounds for split in of_round)
    )
    forecasts = len(rounds) == 1 and all(train[-1] < test[0] for train, test in rounds[0])
    return Folds(n, apart, description, ordered=True, steps=int(forecasts))


def _round(n: int, splits: list[Split]) -> Round:
    """The splits as a partition if they make one, since the shortcuts through folds are quickest on that."""
    listed = Listed(tuple(splits))
    complete = (len(train) == len(np.unique(train)) == n - len(test) for train, test in splits)
    if listed.n_test.sum() != n or not all(complete):
        return listed
    return Partition.of(Folds(n, (listed,), "").foldid)
