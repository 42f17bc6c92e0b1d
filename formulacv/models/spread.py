"""A sample whose rows are spread over a Dask DataFrame's partitions, and stay there."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, DataError
from formulacv.formula.api import captured
from formulacv.formula.design import Design
from formulacv.formula.frame import Frame
from formulacv.formula.parser import Formula
from formulacv.formula.parts import Coded, Numeric
from formulacv.formula.pieces import StandIn, stacked
from formulacv.formula.syntax import Node
from formulacv.formula.table import Table, caller_scope
from formulacv.formula.terms import Terms, expand
from formulacv.formula.values import EVERY_ROW, Floats, Rows
from formulacv.models.census import Census, Rule
from formulacv.models.partitions import Partitions, meta_of
from formulacv.sample.sample import Sample, expression, with_offset, with_responses

Result = TypeVar("Result")

_WEIGHTS = Node("name", "(weights)")
_CHANGED = "the rows changed between passes. If they are drawn at random, fix the seed or call persist()."


@dataclass(frozen=True, eq=False)
class Spread:
    """`frame` is on a few rows that stand in for the rest."""

    partitions: Partitions
    rule: Rule
    frame: StandIn
    census: Census
    dropped: int
    given: tuple[Any, Any]
    # The data's columns with no rows, and the caller's variables that the formulas name.
    table: Table

    def __len__(self) -> int:
        return self.census.sizes.total()

    @property
    def sizes(self) -> list[int]:
        """Each partition's rows in use."""
        return [self.census.sizes[at] for at in range(len(self.partitions))]

    @property
    def nobs(self) -> int:
        return self.census.totals["counted"]

    @cached_property
    def stand_in(self) -> Sample:
        """Enough of the sample to make a design and its basis from, and no more."""
        return replace(self.rule.sample(self.frame.table.data), frame=self.frame, dropped=self.dropped)

    def reduce(
        self,
        of_sample: Callable[..., Result],
        merge: Callable[[list[Result]], Result],
        extras: Sequence[Any] | None = None,
    ) -> Result:
        """Merge `of_sample` of each partition's share of the sample, given also its item of `extras`."""
        own = list(zip(self.sizes, *([] if extras is None else [extras])))
        result = self.partitions.reduce(partial(_of_share, of_sample, self.rule), merge, own)
        if result is None:
            raise DataError(_CHANGED)
        return result

    def reading(self, name: str) -> "Spread":
        """This sample, with one more of the data's columns at hand on the partitions."""
        return replace(self, partitions=self.partitions.reading(name))

    def part(
        self,
        relearn: Iterable[Node],
        fixed: Iterable[Node] = (),
        keep: Callable[[Sample, Any], Rows] | None = None,
        extras: Sequence[Any] | None = None,
    ) -> "Spread":
        """The positions that `keep` picks from each share, or all, with `relearn` learned from them alone.

        Whatever is within `fixed` keeps what it has learned.
        """
        kept = {inner.key for node in fixed for inner in node.walk()}
        stages = [
            [call for call in stage if call.key not in kept and self.frame.learns(call)]
            for stage in self.frame.stages(relearn)
        ]
        if keep is None and not any(stages):
            return self
        partitions = self.partitions.map(partial(_kept, self.rule, keep), extras or self.sizes)
        frame = self.frame.forgetting(call for stage in stages for call in stage)
        frame.relearning = bool(keep or self.dropped or self.given[1])
        frame = _learn(partitions, frame, list(filter(None, stages)))
        rule = replace(self.rule, frame=frame.applied_to(None), subset=None)
        rule = replace(rule, weights=rule.weights and _WEIGHTS)
        census = rule.census(partitions)
        if census.totals["dropped"]:
            raise DataError(f"{census.missing.most_common()[0][0]} is undefined once it is learned again.")
        frame = frame.on(stacked([frame.table.data, *census.rows]))
        return replace(self, partitions=partitions, rule=rule, frame=frame, census=census)

    def training_design(self, terms: Terms) -> Design:
        """For a part, with its levels' true counts, by which a level that it lacks is averaged."""

        def counted(part: Numeric | Coded) -> Numeric | Coded:
            if isinstance(part, Numeric):
                return part
            return replace(part, counts=np.array([self.census.labels[part.node.key, a] for a in part.levels]))

        design = replace(self.stand_in, in_fold=True).design(terms)
        return Design(terms, tuple(tuple(map(counted, block)) for block in design.blocks))


def _of_share(of_sample: Callable[..., Any], rule: Rule, data: pd.DataFrame, own: Any) -> Any:
    sample, (size, *extra) = rule.sample(data), own
    if len(sample) != size:
        raise DataError(_CHANGED)
    return of_sample(sample, *extra) if size else None


def _kept(rule: Rule, keep: Any, data: pd.DataFrame, extra: Any) -> pd.DataFrame:
    if not len(data) or not len(sample := rule.sample(data)):
        return data.iloc[:0]
    positions = keep(sample, extra) if keep else EVERY_ROW
    kept = data.iloc[sample.rows_at(positions)]
    return kept.assign(**{_WEIGHTS.value: sample.weights_at(positions)}) if rule.weights else kept


def survey(
    formulas: Sequence[str | Formula],
    data: Any,
    *,
    weights: Any = None,
    subset: Any = None,
    offset: Any = None,
    folds: str | None = None,
    table: Table | None = None,
    spans_only: bool = False,
) -> tuple[list[Terms], Spread]:
    """`gather` for a Dask DataFrame. With `spans_only`, a predictor's own scale or basis is left rough."""
    table = Table(meta_of(data)) if table is None else table
    column("offset", offset, table)
    parsed = [with_offset(formula, offset, table) for formula in with_responses(formulas)]
    options = [column(*one, table) for one in [("weights", weights), ("subset", subset), ("folds", folds)]]
    extra = list(filter(None, options))
    table = captured(table, [*(side for one in parsed for side in one.sides), *extra], caller_scope())
    expanded = [expand(formula, table.columns) for formula in parsed]
    variables = _distinct(node for terms in expanded for node in terms.variables)
    used = _distinct(node for terms in expanded for node in (terms.left, *terms.predictors))

    frame, nodes = StandIn.empty(table), [*variables, *extra]
    stages = frame.stages(nodes)
    for node in (node for node in nodes if not frame.per_row(node)):
        raise node.error(f"{node.text} uses no column of the Dask DataFrame; add it to the data with assign.")
    names = {name for node in nodes for name in node.names()}
    partitions = Partitions(data, frozenset(names))
    exact = {inner.key for node in nodes for arg in node.args for inner in arg.walk()}
    exact |= {node.key for node in (*extra, *(terms.left for terms in expanded))}
    frame = _learn(partitions, frame, stages, {node.key for node in variables} - exact if spans_only else ())

    rule = Rule(frame.applied_to(None), variables, used, *options)
    census = rule.census(partitions)
    rule.report(census)
    _check_strings(census.rows[0])
    frame = frame.on(stacked([frame.table.data, *census.rows]))
    return expanded, Spread(
        partitions, rule, frame, census, census.totals["dropped"], (weights, subset), table
    )


def _check_strings(rows: pd.DataFrame) -> None:
    """Dask turns columns of Python objects into text, which would make a factor of dates."""
    for name, values in rows.select_dtypes("string").items():
        for pattern, fix in [
            ("True|False", "astype('boolean')"),
            (r"\d{4}-\d\d-\d\d( .*)?", "dd.to_datetime"),
        ]:
            if values.count() and values.dropna().str.fullmatch(pattern).all():
                raise DataError(
                    f"column {name!r} is text such as {values.dropna().iloc[0]!r}, as Dask makes of Python "
                    f"objects. Convert it with {fix}, before Dask does, "
                    "or with astype('category') for a factor."
                )


def column(name: str, given: Any, table: Table) -> Node | None:
    """An argument such as `weights=`, which on partitions can only be a column or an expression."""
    if given is None:
        return None
    if not isinstance(given, str):
        raise ArgumentError(
            f"with a Dask DataFrame, {name} must be a column's name or an expression, as text; got "
            f"{type(given).__name__}. Add it to the data with assign, and name it."
        )
    return expression(name, given, table) or Node("name", given, source=given, end=len(given))


def _distinct(nodes: Iterable[Node]) -> list[Node]:
    return list({node.key: node for node in nodes}.values())


def _learn(
    partitions: Partitions, frame: StandIn, stages: list[list[Node]], rough: Collection[str] = ()
) -> StandIn:
    """Teach `frame` each stage's calls from all rows: a pass for the telling ones, and one for any sums."""
    for calls in stages:
        tell = partial(frame.forgetting().telling_inputs, calls)
        rows = partitions.reduce(tell, partial(_thinned, tell))
        if rows is None:
            raise DataError("the data has no rows.")
        frame = frame.on(stacked([frame.table.data, rows]))
        if unsettled := [call for call in frame.learn(calls) if call.key not in rough]:
            sums = partitions.reduce(partial(frame.forgetting().sums, unsettled), _joined)
            for call, own in zip(unsettled, sums or ()):
                frame.settle(call, own)
    return frame


def _thinned(tell: Callable[[pd.DataFrame], pd.DataFrame], pieces: list[pd.DataFrame]) -> pd.DataFrame:
    return tell(stacked(pieces))


def _joined(pieces: list[list[Any]]) -> list[Any]:
    return [[[one for own in sums for one in own] for sums in zip(*call)] for call in zip(*pieces)]


class _Rowless(Frame):
    """What a frame has learned, which can only be applied to new data."""

    def __init__(self, frame: Frame) -> None:
        vars(self).update(vars(frame.applied_to(None)))

    @property
    def table(self) -> Table:  # type: ignore[override]
        raise needs_rows()


class Absent(Sample):
    """What a result keeps of its sample. Whatever needs the rows is told that they are not here."""

    size: int
    counted: int
    source: Spread | None
    # Equal for two fits only if they have the same rows, response and weights.
    mark: Any

    def __init__(self, frame: Frame, size: int, counted: int, **others: Any) -> None:
        known = {"frame": _Rowless(frame), "size": size, "counted": counted, "source": None}
        vars(self).update(known | others)

    @classmethod
    def of(cls, spread: Spread, **others: Any) -> "Absent":
        others |= {"source": spread, "dropped": spread.dropped, "given": spread.given}
        return cls(spread.frame, len(spread), spread.nobs, **others)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"source": None}

    def __repr__(self) -> str:
        return f"<{self.size:,} rows of a Dask DataFrame>"

    def __len__(self) -> int:
        return self.size

    @property
    def nobs(self) -> int:
        return self.counted

    @property
    def rows(self) -> Rows:
        raise needs_rows()

    @property
    def weights(self) -> Floats | None:
        raise needs_rows()

    @property
    def spread(self) -> Spread:
        if self.source is None:
            raise DataError(
                "this needs another pass over the Dask DataFrame, which a result does not keep when it is "
                "pickled. Call it before pickling, or fit again."
            )
        return self.source


def needs_rows() -> DataError:
    return DataError(
        "this needs every row in memory, and the result comes from a Dask DataFrame. A fit's predict(data) "
        "gives fitted values lazily; for anything else, fit on data.compute() or on a sample of it."
    )
