"""Forecasts several periods ahead, in which a model's own forecasts stand in for lags of its response."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from formulacv.errors import listed, warn
from formulacv.formula.calendar.timeline import Integers
from formulacv.formula.frame import Frame
from formulacv.formula.functions.lags import blanked
from formulacv.formula.language.syntax import Node
from formulacv.formula.rows import complete_rows
from formulacv.formula.values import (
    EVERY_ROW,
    Factor,
    Floats,
    Logical,
    Matrix,
    Rows,
    Value,
    missing,
    numbers,
    take,
)

# Predicts some rows of a frame, given the path that each of them is on.
Means = Callable[[Frame, Rows, Integers], Floats]


def uses(frame: Frame, node: Node, response: Node | None = None, back: int = 0) -> Iterator[tuple[Any, int]]:
    """The columns that a node reads, each with its shortest lag. A use of `response` comes as None."""
    if response and node.bare.key == response.bare.key:
        yield None, back
    elif node.kind in ("name", "member"):
        yield node.value, back
    elif node.kind == "index" and node.args[-1].kind == "literal" and node.args[0].kind == "name":
        yield node.args[-1].value if isinstance(node.args[-1].value, str) else node.args[0].value, back
    else:
        shift = frame.shift(node)
        back += min(shift.reads) if shift else 0
        for source in frame.sources(node):
            yield from uses(frame, source, response, back)


def shortest_lag(frame: Frame, predictors: Iterable[Node], response: Node) -> float:
    """The shortest lag at which the predictors use the response; infinite if they do not use it."""
    lags = (back for node in predictors for name, back in uses(frame, node, response) if name is None)
    return min(lags, default=np.inf)


def given_columns(frame: Frame, predictors: Iterable[Node], response: Node, steps: int) -> list[str]:
    """The variables, other than the time, whose future values a forecast `steps` ahead has to be given."""
    table = frame.table
    timeline = table.timeline
    placing = [] if timeline is None else [timeline.times.name, getattr(timeline.units, "name", None)]
    found = (name for node in predictors for name, back in uses(frame, node, response) if back < steps)
    return [
        name
        for name in dict.fromkeys(filter(None, found))
        if name not in placing and (name in table or len(table.outside.get(name, ())) == len(table))
    ]


def longest_lag(frame: Frame, node: Node, response: Node) -> float:
    """The longest lag at which a node uses the response; minus infinity if it does not use it."""
    if node.bare.key == response.bare.key:
        return 0
    if node.kind in ("name", "member"):
        return -np.inf
    shift = frame.shift(node)
    inside = max((longest_lag(frame, source, response) for source in frame.sources(node)), default=-np.inf)
    return inside + (max(shift.reads) if shift else 0)


def is_numeric(value: Value) -> bool:
    """Whether a forecast of the mean can stand in for this response."""
    return len(value.suffixes) == 1 if isinstance(value, Matrix) else not isinstance(value, Factor | Logical)


class Paths:
    """Several futures of one response. On path `j`, the periods `first[j]` to `last[j]` are forecasts.

    The paths are worked out together, so there is one pass for each step ahead however many there are.
    """

    def __init__(self, frame: Frame, response: Node, first: Integers, last: Integers) -> None:
        self.frame = frame
        self.response = response.bare
        self.timeline = frame.table.timed()
        self.actual = numbers(frame[response])
        self.first = first
        self.learned = frame.frozen()
        # Each path has a slot for each of its rows, in order of time.
        start, stop = (self.timeline.sorted_periods.searchsorted(edge) for edge in (first, last + 1))
        self.path = np.repeat(np.arange(len(first)), stop - start)
        self.slot_less_rank = (stop - start).cumsum() - stop
        self.rows = self.timeline.order[np.arange(len(self.path)) - self.slot_less_rank[self.path]]
        self.values = np.full(len(self.rows), np.nan)
        self.carried, self.was_read = np.zeros((2, len(self.rows)), bool)
        self._fed: dict[str, bool] = {}

    def run(
        self, predictors: Sequence[Node], means: Means, slots: Rows = EVERY_ROW, carry: bool = False
    ) -> None:
        """Forecast `slots`. With `carry`, a row that cannot be forecast repeats its unit's last value."""
        slots = np.arange(len(self.rows))[slots]
        steps = self.timeline.period[self.rows[slots]] - self.first[self.path[slots]]
        order = np.argsort(steps, kind="stable")
        for now in filter(len, np.split(slots[order], np.flatnonzero(np.diff(steps[order])) + 1)):
            path = self.path[now]
            ahead = self.at(self.rows[now], path)
            complete = complete_rows(ahead, predictors)
            done = now[complete]
            if len(done):
                self.values[done] = means(ahead, complete, path[complete])
            if carry:
                left = now[np.isnan(self.values[now])]
                if len(left):
                    self._carry(left)

    def _carry(self, slots: Integers) -> None:
        """A unit with no last value, such as a new one, starts from the mean of all earlier rows."""
        path = self.path[slots]
        before = self.timeline.earlier(1)[self.rows[slots]]
        last = np.where(before < 0, np.nan, self.read(before, path, mark=False))
        for first in np.unique(self.first[path[np.isnan(last)]]):
            known = np.isfinite(self.actual) & self.timeline.placed & (self.timeline.period < first)
            last[np.isnan(last) & (self.first[path] == first)] = self.actual[known].mean()
        self.values[slots] = last
        self.carried[slots] = True

    def at(self, rows: Integers, path: Integers) -> Frame:
        """A frame of these rows, each as it looks on its path."""
        return _Ahead(self, rows, path, lagged=False)

    def read(self, rows: Integers, path: Integers, mark: bool = True) -> Floats:
        """The response in `rows`: its actual value before each path starts, and its forecast after that."""
        values = self.actual[rows]
        future = self.timeline.period[rows] >= self.first[path]
        # Where a lag is missing, another row is read in its place and then discarded.
        slots = np.minimum(self.slot_less_rank[path] + self.timeline.rank[rows], len(self.rows) - 1)[future]
        values[future] = self.values[slots]
        self.was_read[slots] |= mark
        return values

    def feeds(self, node: Node) -> bool:
        """Whether a node's values depend on the response."""
        if node.key not in self._fed:
            self._fed[node.key] = shortest_lag(self.frame, [node], self.response) < np.inf
        return self._fed[node.key]


class _Ahead(Frame):
    """Only what depends on a lag of the response is evaluated again. The rest comes from the whole frame."""

    def __init__(self, paths: Paths, rows: Integers, path: Integers, lagged: bool) -> None:
        super().__init__(paths.frame.table)
        self._learned = paths.learned
        self._replaying = True
        self.paths = paths
        self.rows = rows
        self.path = path
        self.lagged = lagged

    def __len__(self) -> int:
        return len(self.rows)

    def in_time(self, rows: Rows) -> tuple[Frame, Rows]:
        return self.paths.frame, self.rows[rows]

    def first_unknown(self, rows: Rows) -> Integers:
        return self.paths.first[self.path[rows]]

    def _evaluate(self, node: Node) -> Any:
        paths = self.paths
        is_response = node.key == self.paths.response.key
        if is_response and self.lagged:
            return paths.read(self.rows, self.path)
        if paths.feeds(node) and not is_response:
            return super()._evaluate(node)
        value = paths.frame[node]
        by_row = hasattr(value, "__len__") and len(value) == len(paths.frame)
        return take(value, self.rows) if by_row else value

    def _across_time(self, node: Node, transform: Any) -> Value:
        reads = transform.reads
        n = len(self)
        rows = np.concatenate([self.paths.timeline.earlier(k)[self.rows] for k in reads])
        gaps = rows < 0
        rows[gaps] = self.paths.timeline.order[0]
        (source,) = self.sources(node)
        path = np.concatenate([self.path] * len(reads))
        if source.key == self.paths.response.key:
            value: Value = self.paths.read(rows, path)
        else:
            value = _Ahead(self.paths, rows, path, lagged=True)[source]
        value = blanked(value, gaps) if np.count_nonzero(gaps) else value
        return transform([take(value, slice(at, at + n)) for at in range(0, len(rows), n)])


def fill_with_forecasts(
    new: Frame, response: Node, predictors: Sequence[Node], means: Callable[[Frame, Rows], Floats]
) -> None:
    """In a frame of new data, let lags of the response use the model's forecasts where it is not given."""
    _warn_of_unknown_future(new, response, predictors)
    if not new.reaches_back or shortest_lag(new, predictors, response) in (0, np.inf):
        return
    whole = new.in_time(EVERY_ROW)[0]
    start = len(whole) - len(new)
    if not is_numeric(whole[response]):
        return
    period = whole.table.timed().period
    values = numbers(whole[response]).copy()
    unknown = np.isnan(values) & (period >= 0) & (np.arange(len(whole)) >= start)
    if not unknown.any() or period[unknown].min() == period[start:].max():
        return
    paths = Paths(whole, response, period[unknown].min(keepdims=True), period[unknown].max(keepdims=True))
    paths.values[:] = values[paths.rows]
    paths.run(predictors, lambda frame, rows, _: means(frame, rows), np.flatnonzero(unknown[paths.rows]))
    values[paths.rows] = paths.values
    before = len(np.arange(len(new))[complete_rows(new, predictors)])
    new.assume(response.bare, values)
    new.forecasts_lags = len(np.arange(len(new))[complete_rows(new, predictors)]) > before


def _warn_of_unknown_future(new: Frame, response: Node, predictors: Sequence[Node]) -> None:
    """New data may lack a column that is only lagged, but then only its first periods can be predicted."""
    for node in predictors if new.reaches_back else ():
        names = given_columns(new.in_time(EVERY_ROW)[0], [node], response, len(new))
        absent = [name for name in names if name not in new.table]
        if absent and shortest_lag(new, [node], response) == np.inf and missing(new.variable(node)).any():
            warn(
                f"some predictions are NaN, because {node.text} needs the future of {listed(absent)}. Give "
                "it in newdata, or forecast all the series together with VAR."
            )
