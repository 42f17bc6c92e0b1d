"""Folds for a sample that is spread over partitions: those of a column, or R's own draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from formulacv.crossval.losses import by_rows
from formulacv.crossval.splits import draw_folds
from formulacv.errors import ArgumentError, LimitError
from formulacv.formula.syntax import Node
from formulacv.formula.values import categories, take
from formulacv.memory import check_fits
from formulacv.models.spread import Spread, needs_rows
from formulacv.resampling.folds import Folds, Partition, Rows, from_ids
from formulacv.resampling.schemes import KFold, codes, kfold
from formulacv.resampling.stream import RRandom, as_stream
from formulacv.sample.sample import Sample, as_series

MAX_FOLDS = 100


def fold_column(folds: Any, seed: int | RRandom) -> str | None:
    """The column or expression that `folds` names, if any. Refuses schemes that need the rows."""
    as_stream(seed)
    if isinstance(folds, str) and folds.lower() not in ("loo", "loocv"):
        return folds
    scheme = kfold(folds) if isinstance(folds, Real) else folds  # type: ignore[arg-type]
    if not isinstance(scheme, KFold) or scheme.repeats > 1 or not (scheme.group is scheme.strata is None):
        raise ArgumentError(
            "with a Dask DataFrame, folds must be a number, or the name of a column of fold ids. To keep "
            "groups together, make the ids from them, as in folds='firm %% 10'."
        )
    _check_count(scheme.k)
    return None


def _check_count(count: int) -> None:
    if count > MAX_FOLDS:
        raise LimitError(f"there are {count:,} folds; on a Dask DataFrame the limit is {MAX_FOLDS}.")


@dataclass(frozen=True, eq=False)
class Splitter:
    """Tells a partition each row's split, from 0: by its label in a column, or as it was drawn."""

    count: int
    column: Node | None = None
    labels: tuple[str, ...] = ()

    def __call__(self, sample: Sample, drawn: Any) -> NDArray[Any]:
        if self.column is None:
            return np.asarray(drawn)
        return categories(take(sample.frame[self.column], sample.rows)).codes_in(self.labels)

    def training(self, split: int, sample: Sample, drawn: Any) -> Rows:
        return np.flatnonzero(self(sample, drawn) != split)


@dataclass(frozen=True, eq=False)
class Dealt:
    """`drawn` has an item for each partition, which `splitter` is to be given there."""

    splitter: Splitter
    drawn: Sequence[Any]
    description: str

    def counted(self, n_test: Sequence[int]) -> Folds:
        """The folds as a result keeps them, once a pass has counted their rows."""
        if by_rows(sum(n_test), len(n_test)):
            raise ArgumentError(
                f"{len(n_test)} folds of {sum(n_test)} rows are too small; call compute() on so few rows."
            )
        return Folds(sum(n_test), (_Counted(np.array(n_test)),), self.description)


def deal(folds: Any, spread: Spread, seed: int | RRandom) -> Dealt:
    if node := spread.rule.folds:
        value = take(spread.frame[node], spread.stand_in.rows)
        block = codes("the fold id", as_series(value))
        _check_count(count := int(block.max()) + 1)
        labels = categories(value).labels()[np.unique(block, return_index=True)[1]]
        return Dealt(Splitter(count, node, tuple(labels)), spread.sizes, from_ids(block).description)
    # R's draw is one shuffle of all the row numbers, so it can only be made in one place.
    fix = "Add a column of fold ids, and pass its name as folds=."
    check_fits(3 * len(spread), f"R's draw of folds for {len(spread):,} rows", fix)
    drawn = draw_folds(folds, len(spread), seed, spread.stand_in.vector)
    (partition,) = drawn.rounds
    assert isinstance(partition, Partition)
    blocks = np.split(partition.block.astype(np.int8), np.cumsum(spread.sizes)[:-1])
    return Dealt(Splitter(len(partition)), blocks, drawn.description)


class _Counted(Partition):
    """A round of which only the folds' sizes are known."""

    def __init__(self, n_test: Rows) -> None:
        vars(self)["n_test"] = n_test

    def __repr__(self) -> str:
        return f"<folds of {self.n_test.tolist()} rows>"

    @property
    def foldid(self) -> NDArray[Any]:
        raise needs_rows()

    @property
    def n_train(self) -> Rows:
        return self.n_test.sum() - self.n_test
