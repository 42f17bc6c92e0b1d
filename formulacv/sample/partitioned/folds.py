"""How folds reach the partitions: cut from one draw, or read there from a column of ids."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from formulacv.errors import LimitError
from formulacv.formula.language.syntax import Node
from formulacv.formula.values import categories, take
from formulacv.resampling.folds import Blocks, Folds, Partition, Round, Rows
from formulacv.resampling.given import GivenIds
from formulacv.resampling.stream import RRandom
from formulacv.sample.arguments import expression
from formulacv.sample.partitioned.rowless import needs_rows
from formulacv.sample.sample import Sample

MAX_FOLDS = 100


def check_count(count: int) -> None:
    if count > MAX_FOLDS:
        raise LimitError(f"there are {count:,} folds; on a Dask DataFrame the limit is {MAX_FOLDS}.")


@dataclass(frozen=True, eq=False)
class ColumnFolds(Partition):
    """A fold for each of the `labels` of a column. No row's block is known until `bound` reads it."""

    column: Node
    labels: tuple[str, ...]

    @staticmethod
    def of(scheme: GivenIds, exemplar: Sample, n: int) -> Folds:  # type: ignore[override]
        found = scheme.deal(len(exemplar), RRandom(1), exemplar.vector)
        column = scheme.ids
        check_count(count := len(found))
        node = expression(scheme.name, column, exemplar.frame.table)
        assert node
        first = [test[0] for _, test in found]
        labels = tuple(categories(take(exemplar.frame[node], exemplar.rows)).labels()[first])
        folds = ColumnFolds(np.empty(0, np.int8), count, np.arange(1, count + 1), node, labels)
        return Folds(n, (folds,), found.description)


def cut_down(round: Round, start: int, stop: int) -> Round:
    """A round on the rows of one partition."""
    if not isinstance(round, Blocks):
        raise needs_rows()
    return replace(round, block=round.block[start:stop])


def bound(round: Round, share: Sample) -> Round:
    if not isinstance(round, ColumnFolds):
        return round
    return replace(
        round, block=categories(take(share.frame[round.column], share.rows)).codes_in(round.labels)
    )


class Described(Folds):
    """Folds of which only the shape is kept."""

    @classmethod
    def of(cls, folds: Folds) -> "Described":
        return cls(folds.n, tuple(cut_down(round, 0, 0) for round in folds.rounds), folds.description)

    @property
    def tested(self) -> Rows:
        raise needs_rows()

    @property
    def foldid(self) -> Any:
        raise needs_rows()
