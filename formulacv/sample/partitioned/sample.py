"""The kind of sample whose rows are in Dask's partitions, and stay there."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, DataError
from formulacv.formula.design.design import Design
from formulacv.formula.design.parts import Coded, Numeric
from formulacv.formula.language.syntax import Node
from formulacv.formula.language.terms import Terms
from formulacv.formula.values import EVERY_ROW, Floats, Rows
from formulacv.memory import check_fits
from formulacv.resampling.folds import Folds, Round
from formulacv.resampling.given import GivenIds
from formulacv.resampling.schemes import Scheme
from formulacv.resampling.stream import RRandom
from formulacv.sample.arguments import expression
from formulacv.sample.partitioned.folds import ColumnFolds, Described, bound, check_count, cut_down
from formulacv.sample.partitioned.learning import ExemplarFrame, learned, stacked
from formulacv.sample.partitioned.passes import PartitionedTable, Partitions
from formulacv.sample.partitioned.rowless import Rowless
from formulacv.sample.partitioned.summary import PartitionSummary, Reader
from formulacv.sample.sample import Sample

Result = TypeVar("Result")

_WEIGHTS = Node("name", "(weights)")
_CHANGED = "the rows changed between passes. If they are drawn at random, fix the seed or call persist()."


def partitioned_sample(
    table: PartitionedTable,
    formulas: Sequence[Terms],
    arguments: list[tuple[str, Any]],
    ids: Node | None,
    relearn: bool,
) -> "PartitionedSample":
    """Learn the terms, then count and check the rows. `arguments` begin with the weights and the subset.

    `ids` is the column of fold ids, if there is one.
    """
    weights, subset, *_ = options = [_named(*argument, table) for argument in arguments]
    responses = _distinct(terms.left for terms in formulas)
    variables = _distinct(node for terms in formulas for node in terms.variables)
    used = _distinct([*responses, *(node for terms in formulas for node in terms.predictors)])
    frame = ExemplarFrame.empty(table)
    nodes = [*variables, *filter(None, options)]
    stages = frame.stages(nodes)
    for node in (node for node in nodes if not frame.per_row(node)):
        raise node.error(f"{node.text} uses no column of the Dask DataFrame; add it to the data with assign.")
    partitions = Partitions(table, frozenset(name for node in nodes for name in node.names()))
    # A comparison needs only the span of a predictor such as poly(x, 3), which takes a pass less to learn.
    exact = {inner.key for node in nodes for arg in node.args for inner in arg.walk()}
    exact |= {node.key for node in (*responses, *filter(None, options))}
    frame = learned(partitions, frame, stages, {node.key for node in variables} - exact if relearn else ())

    reader = Reader(frame.applied_to(None), variables, used, weights, subset, ids)
    summary = reader.summary(partitions)
    reader.report(summary)
    frame = frame.on_rows(stacked([frame.table.whole(), *summary.rows]))
    given = arguments[0][1], arguments[1][1]
    sample = PartitionedSample(
        frame, partitions, reader, summary, responses, summary.totals["dropped"], given
    )
    return sample.relearned(responses, [])._having(rough=True) if relearn else sample


class PartitionedSample(Rowless):
    """Its `frame` is on the exemplar: a few rows that have every level and every extreme."""

    frame: ExemplarFrame
    partitions: Partitions
    reader: Reader
    summary: PartitionSummary
    responses: list[Node]
    # Whether some terms have yet to learn more than their span, or have learned from rows not in use.
    rough: bool
    # The reductions that wait for the next pass.
    waiting: list["_Request"]

    def __init__(
        self,
        frame: ExemplarFrame,
        partitions: Partitions,
        reader: Reader,
        summary: PartitionSummary,
        responses: list[Node],
        dropped: int,
        given: tuple[Any, Any],
        in_fold: bool = False,
        rough: bool = False,
    ) -> None:
        super().__init__(frame, summary.totals, dropped, given, in_fold)
        vars(self).update(
            partitions=partitions,
            reader=reader,
            summary=summary,
            responses=responses,
            rough=rough,
            waiting=[],
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Rowless.of(self).__reduce__()

    @property
    def table(self) -> PartitionedTable:
        return self.partitions.table

    @cached_property
    def exemplar(self) -> Sample:
        rows = self.reader.share(self.frame.table.whole())
        return replace(rows, frame=self.frame, origin=self.origin)

    def design(self, terms: Terms) -> Design:
        """With each level's true count, by which a level that a training set lacks is averaged."""

        def counted(part: Numeric | Coded) -> Numeric | Coded:
            if isinstance(part, Numeric):
                return part
            return replace(
                part, counts=np.array([self.summary.labels[part.node.key, a] for a in part.levels])
            )

        return Design(
            terms, tuple(tuple(map(counted, block)) for block in self.exemplar.design(terms).blocks)
        )

    def reduce(self, function: Callable[..., Result], merge: Callable[..., Result], *rounds: Round) -> Result:
        return self.reduce_later(function, merge, *rounds)()

    def reduce_later(
        self, function: Callable[..., Result], merge: Callable[..., Result], *rounds: Round
    ) -> Callable[[], Result]:
        self.waiting.append(request := _Request(function, merge, rounds))

        def result() -> Result:
            if not request.results:
                self._run()
            return request.results[0]

        return result

    def _run(self) -> None:
        """One pass for all the reductions that are waiting."""
        requests = self.waiting.copy()
        self.waiting[:] = []
        rounds = list(dict.fromkeys(round for request in requests for round in request.rounds))
        calls = [(request.function, list(map(rounds.index, request.rounds))) for request in requests]
        results = self.partitions.reduce(
            partial(_on_share, calls, self.reader, set(+self.summary.labels)),
            partial(_merged, [request.merge for request in requests]),
            self._by_partition(rounds),
        )
        if results is None:
            raise DataError(_CHANGED)
        for request, result in zip(requests, results):
            request.results.append(result)

    def _by_partition(self, rounds: Sequence[Round]) -> list[tuple[int, list[Round]]]:
        """How many rows each partition has in use, and the rounds cut down to those rows."""
        sizes = [self.summary.sizes[at] for at in range(len(self.partitions))]
        ends = np.cumsum(sizes).tolist()
        return [
            (size, [cut_down(round, end - size, end) for round in rounds]) for size, end in zip(sizes, ends)
        ]

    def group_sums(
        self, name: str, groupings: Sequence[Any], function: Callable[[Sample], tuple[Floats, Rows]]
    ) -> tuple[Floats, list[pd.Series]]:
        sample, names = self._reading(name, groupings)
        sums = sample.reduce(partial(_group_sums, function, names), _added_by_label)
        ids = Sample(self.frame.applied_to(sums.index.to_frame(index=False)))
        return sums.to_numpy(), [ids.vector(name, grouping, ids=True) for grouping in groupings]

    def vector(self, name: str, given: object, ids: bool = False) -> pd.Series:
        check_fits(3 * len(self), f"the {name} of {len(self):,} rows", "Use a column of fold ids as folds=.")
        sample, names = self._reading(name, [given])
        columns = sample.reduce(partial(_columns, names), lambda *pair: stacked(pair))
        return Sample(self.frame.applied_to(columns)).vector(name, given, ids)

    def _reading(self, name: str, arguments: Sequence[Any]) -> tuple["PartitionedSample", list[str]]:
        """This sample with the arguments' columns at hand on the partitions, and those columns' names."""
        nodes = [node for argument in arguments if (node := _named(name, argument, self.table))]
        frame = ExemplarFrame.empty(self.table)
        for node in (node for node in nodes if frame.stages([node]) or not frame.per_row(node)):
            raise node.error(f"on a Dask DataFrame, {name} must come from each row's own columns alone.")
        names = list(
            dict.fromkeys(column for node in nodes for column in node.names() if column in self.table)
        )
        return self._having(partitions=self.partitions.reading(names)), names

    def capturing(self, name: str, *arguments: Any) -> Sample:
        return self

    def draw(self, scheme: Scheme, stream: RRandom, response: Callable[[Sample], Any]) -> Folds:
        if isinstance(scheme, GivenIds):
            return ColumnFolds.of(scheme, self.exemplar, len(self))
        # R's draw is one shuffle of all the row numbers, so it can only be made in one place.
        fix = "Add a column of fold ids, and pass its name as folds=."
        check_fits(3 * len(self), f"R's draw of folds for {len(self):,} rows", fix)
        folds = super().draw(scheme, stream, response)
        check_count(len(folds.rounds[0]))
        return folds

    def retained(self, folds: Folds) -> Folds:
        return Described.of(folds)

    def training(self, round: Round, split: int) -> Sample:
        return self.relearned(self.reader.used, self.responses, round, split)

    def fully_learned(self) -> Sample:
        if "fully learned" not in self.cache:
            self.cache["fully learned"] = (
                self.relearned(self.reader.used, self.responses) if self.rough else self
            )
        return self.cache["fully learned"]

    def relearned(
        self, nodes: Iterable[Node], fixed: Iterable[Node], round: Round | None = None, split: int = 0
    ) -> "PartitionedSample":
        """A split's training rows, or all the rows in use, with `nodes` but not `fixed` learned from them."""
        kept = {inner.key for node in fixed for inner in node.walk()}
        stages = [
            [call for call in stage if call.key not in kept and self.frame.learns(call)]
            for stage in self.frame.stages(nodes)
        ]
        if round is None and not any(stages):
            return self
        own = self._by_partition([round] if round else [])
        partitions = self.partitions.map(partial(_training_rows, self.reader, split), own)
        frame = self.frame.forgetting(call for stage in stages for call in stage)
        frame.relearning = bool(round or self.dropped or self.given[1])
        frame = learned(partitions, frame, list(filter(None, stages)))
        reader = replace(self.reader, frame=frame.applied_to(None), subset=None)
        reader = replace(reader, weights=reader.weights and _WEIGHTS)
        summary = reader.summary(partitions)
        if summary.totals["dropped"]:
            raise DataError(f"{summary.missing.most_common()[0][0]} is undefined once it is learned again.")
        frame = frame.on_rows(stacked([frame.table.whole(), *summary.rows]))
        return self._having(
            frame=frame, partitions=partitions, reader=reader, summary=summary, in_fold=bool(round)
        )

    def _having(self, **changes: Any) -> "PartitionedSample":
        names = ["frame", "partitions", "reader", "summary", "responses", "dropped", "given", "in_fold"]
        return PartitionedSample(**{name: getattr(self, name) for name in names} | changes)


@dataclass(frozen=True, eq=False)
class _Request:
    function: Callable[..., Any]
    merge: Callable[..., Any]
    rounds: tuple[Round, ...]
    results: list[Any] = field(default_factory=list)


def _on_share(calls: list[Any], reader: Reader, known: set[Any], data: pd.DataFrame, own: Any) -> Any:
    share = reader.share(data)
    size, rounds = own
    # A level that the first pass missed would get the average of the others.
    if len(share) != size or (size and not known >= set(+reader.labels(share))):
        raise DataError(_CHANGED + " A column must also have one dtype in every partition.")
    rounds = [bound(round, share) for round in rounds]
    return [function(share, *(rounds[at] for at in places)) for function, places in calls] if size else None


def _merged(merges: list[Callable[..., Any]], shares: list[list[Any]]) -> list[Any]:
    return [reduce(merge, parts) for merge, parts in zip(merges, zip(*shares))]


def _training_rows(reader: Reader, split: int, data: pd.DataFrame, own: Any) -> pd.DataFrame:
    if not len(data) or not len(share := reader.share(data)):
        return data.iloc[:0]
    positions = bound(own[1][0], share)[split][0] if own[1] else EVERY_ROW
    kept = data.iloc[share.rows_at(positions)]
    return kept.assign(**{_WEIGHTS.value: share.weights_at(positions)}) if reader.weights else kept


def _columns(names: list[str], share: Sample) -> pd.DataFrame:
    return pd.DataFrame({name: share.frame.table.series(name).array[share.rows] for name in names})


def _group_sums(function: Callable[[Sample], Any], names: list[str], share: Sample) -> pd.DataFrame:
    values, positions = function(share)
    return _added_by_label(
        pd.DataFrame(values, pd.MultiIndex.from_frame(_columns(names, share).iloc[positions]))
    )


def _added_by_label(*parts: pd.DataFrame) -> pd.DataFrame:
    return pd.concat(parts).groupby(level=parts[0].index.names, sort=False, dropna=False, observed=True).sum()


def _named(name: str, given: object, table: PartitionedTable) -> Node | None:
    """An argument such as `weights=`, which on partitions can only be a column or an expression."""
    if not isinstance(given, str | None):
        raise ArgumentError(
            f"with a Dask DataFrame, {name} must be a column's name or an expression, as text; got "
            f"{type(given).__name__}. Add it to the data with assign, and name it."
        )
    return expression(name, given, table)


def _distinct(nodes: Iterable[Node]) -> list[Node]:
    return list({node.key: node for node in nodes}.values())
