"""One pass that counts a sample's rows on each partition, checks them, and brings back the telling ones."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, DataError, warn
from formulacv.formula.frame import Frame
from formulacv.formula.pieces import stacked, telling, telling_variables
from formulacv.formula.rows import check_text, complete_rows, undefined, usable_rows
from formulacv.formula.syntax import Node
from formulacv.formula.values import EVERY_ROW, Factor, Logical, Rows, categories, missing, take
from formulacv.models.partitions import Partitions
from formulacv.sample.sample import Sample, as_weights, check_weights


@dataclass
class Census:
    """`rows` holds the telling rows, if there are any in use. The counters add up over partitions."""

    rows: list[pd.DataFrame] = field(default_factory=list)
    sizes: Counter[int] = field(default_factory=Counter)
    totals: Counter[str] = field(default_factory=Counter)
    missing: Counter[str] = field(default_factory=Counter)
    undefined: Counter[str] = field(default_factory=Counter)
    # By variable and level, whether or not the rows are in use.
    labels: Counter[tuple[str, str]] = field(default_factory=Counter)


@dataclass(frozen=True, eq=False)
class Rule:
    """How any partition gives its share of a sample. `frame` holds what the terms have learned.

    A row must be complete in `variables`, of which `used` reach the matrix.
    """

    frame: Frame
    variables: list[Node]
    used: list[Node]
    weights: Node | None = None
    subset: Node | None = None
    folds: Node | None = None

    def sample(self, data: pd.DataFrame) -> Sample:
        piece = self.frame.applied_to(data)
        among, undecided = self._chosen(piece)
        rows = complete_rows(piece, self._needed, among)
        sample = Sample(piece, rows, None if self.weights is None else as_weights(piece[self.weights])[rows])
        return replace(sample, dropped=len(Sample(piece, among, None)) + undecided - len(sample))

    def census(self, partitions: Partitions) -> Census:
        """With those of `gather`'s checks that no one partition can make."""
        found = partitions.reduce(self._count, self._add, range(len(partitions)))
        if found is None:
            raise DataError("the data has no rows.")
        if not found.rows and not +found.missing:
            raise DataError("subset is true for no row.")
        if not found.rows:
            worst = ", ".join(f"{text} in {count:,}" for text, count in (+found.missing).most_common(5))
            raise DataError(
                f"no row is complete: values are missing for {worst}. Leave out what is mostly missing."
            )
        if not found.totals["counted"]:
            check_weights(np.zeros(1))
        return found

    def report(self, found: Census) -> None:
        """Warn of rows that a transform loses, and refuse numbers that were read as text."""
        for text, count in (+found.undefined).items():
            warn(f"{text} is undefined in {count:,} of the rows, which are dropped, as in R.")
        piece = self.frame.applied_to(found.rows[0])
        for node in self.used:
            if isinstance(value := piece[node], Factor) and value.text:
                counts = {level: count for (key, level), count in found.labels.items() if key == node.key}
                check_text(node, _Tallied(np.array(list(counts.values())), tuple(counts), text=True))

    @property
    def _needed(self) -> list[Node]:
        return self.variables if self.weights is None else [*self.variables, self.weights]

    def _chosen(self, piece: Frame) -> tuple[Rows, int]:
        """The rows in the subset, and how many more its condition is missing for."""
        if self.subset is None:
            return EVERY_ROW, 0
        if not isinstance(condition := piece.variable(self.subset), Logical):
            raise ArgumentError("subset must be a condition, such as 'year > 2000', on a Dask DataFrame.")
        return np.flatnonzero(condition.values == 1), int(np.isnan(condition.values).sum())

    def _telling(self, sample: Sample) -> pd.DataFrame:
        positions = telling_variables(self.used, sample.frame, sample.rows)
        if self.folds:
            ids = categories(take(sample.frame.variable(self.folds), sample.rows))
            if missing(ids).any():
                raise DataError("the fold id is missing for rows in use; fill it in, or drop those rows.")
            positions = np.union1d(positions, telling(self.folds, ids))
        return sample.frame.table.data.iloc[sample.rows_at(positions)]

    def _count(self, data: pd.DataFrame, at: int) -> Census:
        sample, found = self.sample(data), Census()
        piece, found.sizes[at] = sample.frame, len(sample)
        found.totals.update(dropped=sample.dropped, counted=sample.nobs)
        if sample.dropped:
            among, _ = self._chosen(piece)
            for node in self._needed:
                gaps = missing(take(piece[node], among))
                found.missing[node.text] = int(gaps.sum())
                found.undefined[node.text] = int(gaps.any() and undefined(piece, node, among, gaps).sum())
        if not len(sample):
            return found
        if sample.weights is not None and sample.nobs:
            check_weights(sample.weights)
        numeric = [node for node in self.used if not isinstance(piece[node], Factor)]
        usable_rows(piece, numeric, numeric, sample.rows)
        found.rows.append(self._telling(sample))
        for node in self.used:
            if isinstance(piece[node], Factor | Logical):
                value = categories(piece[node])
                found.labels.update({(node.key, a): b for a, b in zip(value.levels, value.counts().tolist())})
        return found

    def _add(self, parts: list[Census]) -> Census:
        found = Census()
        for part in parts:
            for name, total in vars(found).items():
                (total.extend if name == "rows" else total.update)(vars(part)[name])
        return replace(found, rows=[self._telling(self.sample(stacked(found.rows)))] if found.rows else [])


class _Tallied(Factor):
    """Text of which only each level's count is known; that is what `codes` holds."""

    def __len__(self) -> int:
        return int(self.codes.sum())

    def counts(self, rows: Rows = EVERY_ROW) -> Any:
        return self.codes
