"""One pass that counts a sample's rows on each partition, checks them, and brings back the exemplar."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, DataError, warn
from formulacv.formula.frame import Frame
from formulacv.formula.language.syntax import Node
from formulacv.formula.rows import check_text, complete_rows, undefined, usable_rows
from formulacv.formula.values import EVERY_ROW, Factor, Logical, Rows, categories, missing, take
from formulacv.sample.arguments import as_weights, check_weights
from formulacv.sample.partitioned.learning import exemplar_of, exemplar_rows, stacked
from formulacv.sample.partitioned.passes import Partitions
from formulacv.sample.sample import Sample


@dataclass
class PartitionSummary:
    """`rows` holds the exemplar, if there are any in use. The counters add up over partitions."""

    rows: list[pd.DataFrame] = field(default_factory=list)
    sizes: Counter[int] = field(default_factory=Counter)
    totals: Counter[str] = field(default_factory=Counter)
    missing: Counter[str] = field(default_factory=Counter)
    undefined: Counter[str] = field(default_factory=Counter)
    # By variable and level, whether or not the rows are in use.
    labels: Counter[tuple[str, str]] = field(default_factory=Counter)


@dataclass(frozen=True, eq=False)
class Reader:
    """How any partition gives its share of a sample. `frame` holds what the terms have learned.

    A row must be complete in `variables`, of which `used` reach the matrix, a response first.
    """

    frame: Frame
    variables: list[Node]
    used: list[Node]
    weights: Node | None = None
    subset: Node | None = None
    # The fold ids, if they are a column.
    ids: Node | None = None

    def share(self, data: pd.DataFrame) -> Sample:
        piece = self.frame.applied_to(data)
        among, undecided = self._chosen(piece)
        rows = complete_rows(piece, self._needed, among)
        sample = Sample(piece, rows, None if self.weights is None else as_weights(piece[self.weights])[rows])
        return replace(sample, dropped=len(Sample(piece, among)) + undecided - len(sample))

    def summary(self, partitions: Partitions) -> PartitionSummary:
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

    def report(self, found: PartitionSummary) -> None:
        """Warn of rows that a transform loses, and refuse numbers, dates or logicals that are text."""
        for text, count in (+found.undefined).items():
            warn(f"{text} is undefined in {count:,} of the rows, which are dropped, as in R.")
        piece = self.frame.applied_to(found.rows[0])
        for node in self.used:
            if isinstance(value := piece[node], Factor) and value.text:
                counts = {level: count for (key, level), count in found.labels.items() if key == node.key}
                check_text(node, _Tallied(np.array(list(counts.values())), tuple(counts), text=True))
        # Dask turns columns of Python objects into text, which would make a factor of dates.
        for name, values in found.rows[0].select_dtypes("string").items():
            for pattern, fix in [
                ("True|False", "astype('boolean')"),
                (r"\d{4}-\d\d-\d\d( .*)?", "dd.to_datetime"),
            ]:
                if values.count() and values.dropna().str.fullmatch(pattern).all():
                    raise DataError(
                        f"column {name!r} is text such as {values.dropna().iloc[0]!r}, as Dask makes of "
                        f"Python objects. Convert it with {fix}, before Dask does, "
                        "or with astype('category') for a factor."
                    )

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

    def _exemplar(self, sample: Sample) -> pd.DataFrame:
        positions = exemplar_rows(self.used, sample.frame, sample.rows)
        if self.ids:
            ids = categories(take(sample.frame.variable(self.ids), sample.rows))
            if missing(ids).any():
                raise DataError("the fold id is missing for rows in use; fill it in, or drop those rows.")
            positions = np.union1d(positions, exemplar_of(self.ids, ids))
        return sample.table.whole().iloc[sample.rows_at(positions)]

    def _count(self, data: pd.DataFrame, at: int) -> PartitionSummary:
        sample = self.share(data)
        found = PartitionSummary()
        piece = sample.frame
        found.sizes[at] = len(sample)
        found.totals.update(rows=len(sample), dropped=sample.dropped, counted=sample.nobs)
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
        found.rows.append(self._exemplar(sample))
        found.labels = self.labels(sample)
        found.totals.update(log_weights=sample.log_weights)  # type: ignore[call-overload]
        if isinstance(y := piece[self.used[0]], np.ndarray) and y.dtype.kind in "iuf":
            # This tells apart fits whose responses differ.
            found.totals.update(response=y[sample.rows].sum())
        return found

    def labels(self, share: Sample) -> Counter[tuple[str, str]]:
        """How many rows have each level of each factor."""
        found: Counter[tuple[str, str]] = Counter()
        for node in self.used:
            if isinstance(share.frame[node], Factor | Logical):
                value = categories(share.frame[node])
                found.update({(node.key, a): b for a, b in zip(value.levels, value.counts().tolist())})
        return found

    def _add(self, parts: list[PartitionSummary]) -> PartitionSummary:
        found = PartitionSummary()
        for part in parts:
            for name, total in vars(found).items():
                (total.extend if name == "rows" else total.update)(vars(part)[name])
        return replace(found, rows=[self._exemplar(self.share(stacked(found.rows)))] if found.rows else [])


class _Tallied(Factor):
    """Text of which only each level's count is known; that is what `codes` holds."""

    def __len__(self) -> int:
        return int(self.codes.sum())

    def counts(self, rows: Rows = EVERY_ROW) -> Any:
        return self.codes
