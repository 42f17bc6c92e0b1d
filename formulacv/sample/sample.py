"""The sample that models are fitted on: the rows that all of them can use, and their weights."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulacv.errors import ArgumentError, DataError
from formulacv.formula.design.design import Design, make_design
from formulacv.formula.frame import Frame
from formulacv.formula.language.syntax import Node
from formulacv.formula.language.terms import Terms
from formulacv.formula.table import Table
from formulacv.formula.values import EVERY_ROW, Factor, Floats, Matrix, Rows, Value, numbers, take
from formulacv.resampling.folds import Folds, Round
from formulacv.resampling.schemes import RESPONSE, Scheme
from formulacv.resampling.stream import RRandom
from formulacv.sample.arguments import (
    as_series,
    as_weights,
    check_weights,
    crossed,
    crossing,
    evaluated,
    expression,
)

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Sample:
    """Some rows of a model frame. A *position* counts within the sample; a *row* counts within the frame.

    Code that reaches the rows only through `reduce` also works when they are in Dask's partitions.
    """

    frame: Frame
    rows: Rows = field(default_factory=lambda: EVERY_ROW)
    weights: Floats | None = None
    # How many rows were lost to missing values.
    dropped: int = 0
    # The weights and subset as they were given, for refitting with another formula.
    given: tuple[Any, Any] = (None, None)
    # For a training set, the rows of the sample that it was first taken from.
    origin: Rows | None = None
    # Whether we chose the rows (a training part, a resample, a common sample), so a refit must keep them.
    pinned: bool = False
    # The rows whose levels the design has, if they are others than ours.
    coded_on: Rows | None = None
    # Under R's na.exclude, the rows that a fit's values are padded to: ours, and those that were dropped.
    padded_to: NDArray[np.intp] | None = None

    has_rows: ClassVar[bool] = True

    def __len__(self) -> int:
        return len(self.frame) if isinstance(self.rows, slice) else len(self.rows)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "cache"}

    @cached_property
    def cache(self) -> dict[Any, Any]:
        """Room for what others work out from these rows."""
        return {}

    @property
    def in_fold(self) -> bool:
        return self.origin is not None

    @property
    def table(self) -> Table:
        """The data, with the caller's variables that were captured."""
        return self.frame.table

    @property
    def index(self) -> pd.Index:
        return self.frame.table.index[self.rows]

    @property
    def nobs(self) -> int:
        """The rows that count: those whose weight is above zero."""
        return len(self) if self.weights is None else int(np.count_nonzero(self.weights))

    @property
    def log_weights(self) -> float:
        """The sum of the logs of the weights above zero, which a gaussian likelihood includes."""
        return 0.0 if self.weights is None else float(np.log(self.weights[self.weights > 0]).sum())

    @property
    def exemplar(self) -> "Sample":
        """Rows in memory that have every level and every extreme, which is all that a design needs."""
        return self

    def rows_at(self, positions: Rows) -> Rows:
        if positions is EVERY_ROW:
            return self.rows
        return positions if isinstance(self.rows, slice) else self.rows[positions]

    def weights_at(self, positions: Rows) -> Floats | None:
        return None if self.weights is None else self.weights[positions]

    # Passes over the rows. Here they are one share; on Dask, each partition is a share.

    def reduce(self, function: Callable[..., Result], merge: Callable[..., Result], *rounds: Round) -> Result:
        """`function(share, *rounds)` for each share, merged two at a time.

        Each round is cut down to the share's rows.
        """
        return function(self, *rounds)

    def reduce_later(
        self, function: Callable[..., Result], merge: Callable[..., Result], *rounds: Round
    ) -> Callable[[], Result]:
        """As `reduce`, for a result that is not needed yet, so that it can share a pass with others."""
        result = function(self, *rounds)
        return lambda: result

    def group_sums(
        self, name: str, groupings: Sequence[Any], function: Callable[["Sample"], tuple[Floats, Rows]]
    ) -> tuple[Floats, list[pd.Series]]:
        """Rows of numbers with their ids in each grouping. Rows that share every id may come added up.

        `function` gives a share's numbers, and the positions that they are for.
        """
        values, positions = function(self)
        sample = self.capturing(name, *groupings)
        return values, [sample.vector(name, grouping, ids=True).iloc[positions] for grouping in groupings]

    # Other rows.

    def at(self, positions: Rows) -> "Sample":
        """These positions alone, with the terms as they are."""
        return replace(self, rows=self.rows_at(positions), weights=self.weights_at(positions))

    def part(self, positions: NDArray[np.intp]) -> "Sample":
        """A training set: these positions alone, with every term learned again from them."""
        rows = self.rows_at(positions)
        origin = self.rows if self.origin is None else self.origin
        return Sample(
            self.frame.relearned(rows), rows, self.weights_at(positions), 0, self.given, origin, True
        )

    def training(self, round: Round, split: int) -> "Sample":
        return self.part(round[split][0])

    def fully_learned(self) -> "Sample":
        """This sample with every term fully learned. For a comparison, the spans alone may have been."""
        return self

    def kept_to(self) -> "Sample":
        """This sample, marked so that a refit with other terms uses the same rows."""
        return replace(self, pinned=True)

    def resampled(self, positions: NDArray[np.intp]) -> "Sample":
        """These positions, with the terms and levels of the whole, so that every column keeps its meaning."""
        return replace(self.at(positions), pinned=True, coded_on=self.rows, padded_to=None)

    def draw(self, scheme: Scheme, stream: RRandom, response: Callable[["Sample"], Any]) -> Folds:
        """Folds for these rows. `response` reads it, for the schemes that need it."""

        def lookup(name: str, given: object, ids: bool = False) -> Any:
            return response(self) if given is RESPONSE else self.vector(name, given, ids)

        return scheme.deal(len(self), stream, lookup)

    def retained(self, folds: Folds) -> Folds:
        """What a result keeps of its folds."""
        return folds

    def check_same_rows(self, other: "Sample") -> None:
        """Refuse to set fits side by side if their rows or weights differ."""
        if len(self) != len(other) or not self.index.equals(other.index):
            raise ArgumentError(
                f"the fits use different rows ({len(self)} and {len(other)} of them). "
                "Drop the rows with missing values first, then fit them all."
            )
        if self.weights is other.weights:
            return
        ours, theirs = (
            np.ones(len(self)) if sample.weights is None else sample.weights for sample in (self, other)
        )
        if not np.array_equal(ours, theirs):
            raise ArgumentError("the fits have different weights; give them all the same.")

    # Columns.

    def design(self, terms: Terms) -> Design:
        rows = self.rows if self.coded_on is None else self.coded_on
        return make_design(terms, self.frame, rows, in_fold=self.in_fold)

    def response(self, node: Node) -> Value:
        """The response as it is: numbers, a logical, a factor or a matrix."""
        return take(self.frame[node], self.rows)

    def outcome(self, node: Node) -> pd.Series:
        """The response as folds are stratified on it: classes by name, and of two counts the first."""
        value = self.response(node)
        return as_series(value.at(EVERY_ROW)[:, 0] if isinstance(value, Matrix) else value)

    def numeric_response(self, node: Node) -> Floats:
        value = self.response(node)
        if isinstance(value, Factor):
            raise node.error(
                f"the response {node.text} is {'text' if value.text else 'a factor'}, not numbers. "
                "For two classes use family='binomial' (in glm, cv_glm or glmnet), or compare it with ==.",
                DataError,
            )
        if isinstance(value, Matrix) and len(value.suffixes) > 1:
            raise node.error(
                "the response has several columns. Fit one at a time; for counts of successes and failures, "
                "use family='binomial', and for censored times, survreg."
            )
        return numbers(value)

    def capturing(self, name: str, *arguments: Any) -> "Sample":
        """This sample, with the caller's variables that a later public call's arguments name."""
        table = self.frame.table
        nodes = [node for argument in arguments if (node := expression(name, argument, table))]
        return replace(self, frame=self.frame.on(table.capturing(nodes))) if nodes else self

    def vector(self, name: str, given: object, ids: bool = False) -> pd.Series:
        """An argument such as `cluster=` on the sample's rows. With `ids`, `a^b` and `a:b` are crossings."""
        if node := expression(name, given, self.frame.table):
            return crossed(
                name, [self._column(name, part) for part in (crossing(name, node) if ids else [node])]
            )
        used = Sample(self.frame, self.rows if self.origin is None else self.origin)
        if not hasattr(given, "__len__") or not len(given) == len(used) != len(self.frame):
            return self._column(name, given)
        # One value for each row in use, as a result's own fold ids have.
        value = evaluated(name, given, Frame(Table(pd.DataFrame(index=used.index))))
        place = np.empty(len(self.frame), np.intp)
        place[used.rows] = np.arange(len(used))
        return as_series(take(value, place[self.rows]) if self.in_fold else value)

    def argument(self, name: str, given: object) -> Value:
        """An argument such as `weights=`, for every row of the frame."""
        node = expression(name, given, self.table)
        return evaluated(name, node or given, self.frame.parent or self.frame, name == "subset")

    def weights_from(self, given: object) -> Floats:
        weights = as_weights(self.argument("weights", given))
        check_weights(weights[self.rows])
        return weights[self.rows]

    def _column(self, name: str, given: object) -> pd.Series:
        return as_series(take(evaluated(name, given, self.frame.parent or self.frame), self.rows), given)


def chunks(n: int, width: int) -> Iterator[slice]:
    """Slices of `n` positions, each small enough that its `width` columns stay in the cache."""
    step = max(2**18 // max(width, 1), 2048)
    return (slice(start, min(start + step, n)) for start in range(0, n, step))
