"""Where a formula's names come from: the data's columns, then the caller's variables."""

import re
from collections import ChainMap
from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from functools import cached_property
from itertools import count, dropwhile, takewhile
from traceback import walk_stack
from types import FrameType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from formulacv.contrasts import Contrast
from formulacv.errors import ArgumentError, DataError, FormulaCVError, listed, our_frames, suggest
from formulacv.formula.calendar.timeline import Timeline, own_timeline
from formulacv.formula.external.codings import given_contrast, is_coder
from formulacv.formula.external.pickled import Pickled
from formulacv.formula.fits import attribute, from_fit
from formulacv.formula.functions import YIELDING, builtin
from formulacv.formula.functions.lags import CLOCKS, TIMED
from formulacv.formula.language.parser import parse_expression
from formulacv.formula.language.syntax import Node, backticked
from formulacv.formula.storage import as_frame, from_narwhals, is_frame, opened, stored_numbers, to_value
from formulacv.formula.values import Value
from formulacv.inputs import Data, TimeIndex

Scope = Mapping[str, Any]

_DATA = (int, float, str, np.generic, date, timedelta, list, tuple, range, set, frozenset)


def caller_scope() -> Scope:
    """The variables visible where the user called us."""
    ours = our_frames()
    if ours[-1].f_code.co_qualname == "Model.problem":
        ours = _frames_around_model(ours[-1]) or ours
    frame = ours[-1].f_back
    if frame is None or any(own.f_globals.get("HIDES_CALLERS") for own in ours):
        return {}
    scopes = [frame.f_locals]
    code = frame.f_code
    outer = frame.f_back
    # A comprehension or inner function holds only the outer variables that its Python code names.
    while outer:
        if code in outer.f_code.co_consts:
            scopes.append(outer.f_locals)
            code = outer.f_code
        outer = outer.f_back
    return ChainMap(*scopes, frame.f_globals)


def _frames_around_model(inner: FrameType) -> list[FrameType]:
    """Our calls that led to a model written outside the package, whose own variables are not the user's."""
    outer = (frame for frame, _ in walk_stack(inner.f_back))
    return list(takewhile(_is_our_frame, dropwhile(lambda frame: not _is_our_frame(frame), outer)))


def _is_our_frame(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").startswith("formulacv.")


class Table:
    """The data, and the caller's variables that the formulas name, copied when they were named."""

    def __init__(self, data: Data | None = None, kept: bool = True) -> None:
        """A table that is not `kept` is used at once, or holds our own data, and so needs no copy."""
        source: Any = None if data is None else opened(data, kept)
        self._source = source
        self._in_pandas = isinstance(source, pd.DataFrame)
        self.index = source.index if self._in_pandas else pd.RangeIndex(0 if source is None else len(source))
        self.has_data = data is not None
        self._labels = source.columns.tolist() if self._in_pandas else getattr(source, "columns", [])
        self.columns = list(map(str, self._labels))
        self._places = dict(zip(self.columns, count()))
        self._has_duplicate_names = len(self._places) < len(self.columns)
        self.outside: dict[str, Value] = {}
        self.functions: dict[str, Pickled] = {}
        # The expressions that take their values from an earlier fit.
        self.of_fits: frozenset[str] = frozenset()
        # R's contrasts= argument, by the variable's text, and the keys not yet found among the factors.
        self.contrasts: dict[str, Contrast] = {}
        self._unchecked: list[str] = []
        # The columns that `index=` named: the time, or the unit and the time.
        self.indexed_by: tuple[str, ...] = ()

    def _copy(self, **changes: object) -> "Table":
        table = object.__new__(type(self))
        table.__dict__ = self.__dict__ | changes
        return table

    def __len__(self) -> int:
        return len(self.index)

    def __contains__(self, name: str) -> bool:
        return name in self._places or name in self.index.names

    def whole(self) -> pd.DataFrame:
        """Every column, in pandas. This converts all of another library's frame, so avoid it if you can."""
        if self._source is None:
            return pd.DataFrame(index=self.index)
        return self._source if self._in_pandas else as_frame(self._source)

    def bare(self) -> "Table":
        """The same data, without the caller's variables."""
        return self._copy(outside={}, functions={}, of_fits=frozenset())

    def series(self, name: str) -> pd.Series:
        """A column, or else a level of the index, by name."""
        if name not in self._places:
            if name not in self:
                raise DataError(self.unknown(name))
            return self.index.get_level_values(name).to_series()
        if self._has_duplicate_names and self.columns.count(name) > 1:
            raise DataError(
                f"the data has more than one column named {name!r}; rename or drop the duplicate."
            )
        label = self._labels[self._places[name]]
        return self._source[label] if self._in_pandas else from_narwhals(self._source[label])

    def value(self, name: str) -> Value:
        """A column as a value."""
        stored = None
        if self._in_pandas and name in self._places and not self._has_duplicate_names:
            stored = stored_numbers(self._source, self._places[name])
        return to_value(self.series(name) if stored is None else stored)

    def unknown(self, name: str) -> str:
        """The message for a name that is not a column, with a guess at what was meant."""
        if not self.has_data:
            return f"no variable {name!r}, and no data was passed."
        stata = re.fullmatch(r"([LlFfDd])(\d*)\.(.+)", name)
        if stata and stata[3] in self:
            function = {"l": "L"}.get(stata[1].lower(), stata[1].lower())
            steps = f", {stata[2]}" * bool(stata[2])
            if not (function == "d" and steps):
                return f"no column {name!r}. For Stata's operator, write {function}({stata[3]}{steps})."
        return f"no column {name!r}." + (
            suggest(name, self.columns) or f" The data has {listed(self.columns)}."
        )

    def with_contrasts(self, contrasts: Mapping[str, object] | None) -> "Table":
        """This table with R's `contrasts=`: for some factors, a name such as "contr.sum" or a matrix."""
        if contrasts is None:
            return self
        if not isinstance(contrasts, Mapping) or not all(isinstance(key, str) for key in contrasts):
            raise ArgumentError("contrasts must be a dict such as {'region': 'contr.sum'}.")
        given = {}
        for key, contrast in contrasts.items():
            try:
                term = backticked(key) if key in self else parse_expression(key).text
                given[term] = given_contrast(contrast)
            except FormulaCVError as error:
                raise ArgumentError(f"contrasts, for {key!r}: {error}") from None
        return self._copy(contrasts=self.contrasts | given, _unchecked=list(given))

    def with_index(self, index: TimeIndex | None) -> "Table":
        """This table with `index=`: the name of the time's column, or those of the unit's and the time's."""
        if index is None or (isinstance(index, tuple) and not index):
            return self
        if isinstance(index, str):
            # fixest writes ~ firm + year.
            index = [index] if index in self else [name.strip() for name in index.strip("~ ").split("+")]
        if not (
            isinstance(index, list | tuple)
            and 0 < len(index) < 3
            and all(isinstance(name, str) for name in index)
        ):
            raise ArgumentError(
                "index must name the time's column, or the unit's and the time's, as in index='year' or "
                "index=['firm', 'year']."
            )
        for name in (name for name in index if name not in self):
            raise ArgumentError(f"index: {self.unknown(name)}")
        table = self._copy(indexed_by=tuple(index))
        vars(table).pop("timeline", None)
        return table

    @cached_property
    def timeline(self) -> Timeline | None:
        """Each row's time and unit, from `index=` or else from the frame's own index; None if it has none."""
        if not self.indexed_by:
            return own_timeline(self.index)
        return Timeline(*(self.series(name) for name in self.indexed_by[::-1]))

    def timed(self) -> Timeline:
        """The timeline, for what cannot do without one."""
        if self.timeline is None:
            raise DataError(
                "this needs to know each row's time. Pass index='year', or index=['firm', 'year'] for a "
                "panel, or give the frame an index of periods or dates. If the row labels count the periods, "
                "pass data.rename_axis('time'). A lag can also be made first, as in data['x'].shift(1)."
            )
        return self.timeline.checked()

    def check_contrasts(self, factors: Iterable[str]) -> None:
        """The first formula must have a factor for each contrast. Its updates and submodels need not."""
        known = list(factors) if self._unchecked else []
        for key in self._unchecked:
            if key not in known:
                hint = suggest(key, known) or (f" Its factors are {listed(known)}." if known else "")
                raise ArgumentError(f"contrasts names {key!r}, which is not a factor in the formula.{hint}")
        self._unchecked = []

    def capturing(self, nodes: Iterable[Node], scope: Scope | None = None) -> "Table":
        """This table, with whatever else `nodes` name taken from `scope`, or else from the caller."""
        table = self._copy(outside=dict(self.outside), functions=dict(self.functions))
        pending = [node for node in nodes if not self._is_self_contained(node)][::-1]
        if not pending:
            return table
        scope = caller_scope() if scope is None else scope
        found: dict[str, tuple[Node, Any]] = {}
        while pending:
            node = pending.pop()
            if (node.kind == "name" and node.value in self) or node.key in self.outside or node.key in found:
                continue
            of_fit, item = from_fit(node, scope, self)
            if of_fit:
                table.of_fits |= {node.key}
            if item is None and node.kind == "name":
                item = attribute(scope, node.value)
            elif item is None and node.kind in ("member", "index"):
                frame = scope.get(node.args[0].value)
                if is_frame(frame):
                    item = _column_of(node, Table(frame, kept=False))
            if _is_data(item):
                found[node.key] = node, item
                continue
            # A function is named by a call, or by a bare name as in FUN = f.
            if node.kind in ("name", "call") and node.value not in self.functions:
                own = None if _is_reserved(node.function or node.value) else attribute(scope, node.value)
                if (callable(own) or is_coder(own)) and not (node.function in YIELDING and _is_ours(own)):
                    table.functions[node.value] = Pickled(own)
            pending += [arg for at, arg in enumerate(node.args) if not table.ignores(node, at)][::-1]
        if not self.has_data and not len(self) and found:
            longest = max((item for _, item in found.values()), key=lambda item: np.shape(item)[:1])
            rows = longest.index if isinstance(longest, pd.Series) else range((*np.shape(longest), 1)[0])
            table.index = rows if isinstance(rows, pd.Index) else pd.RangeIndex.from_range(rows)
        for key, (node, item) in found.items():
            aligned = table.aligned(node.text, item)
            # Labels 0, 1, 2, ... may be real ones, or may be left from reset_index() or a plain array.
            by_position = node.kind in ("member", "index") or not self.has_data
            if aligned is not item and (
                _is_default(item.index) or (by_position and _is_default(table.index))
            ):
                raise node.error(
                    f"{node.text} has the other variables' row labels in another order. One order is just 0, "
                    "1, 2, ..., so rows could be paired by label or by position. Put the variables in one "
                    "frame: assign the Series to go by label, or its .to_numpy() to go by position.",
                    DataError,
                )
            table.outside[key] = to_value(aligned, copy=True)
        return table

    def _is_self_contained(self, node: Node) -> bool:
        """Whether a node names only columns and our own functions, and so needs nothing of the caller's."""
        return self._places.keys() >= node.mentions.names and all(map(_is_reserved, node.mentions.functions))

    def is_timed(self, node: Node) -> bool:
        """Whether a node is a call of one of our functions of time, and not of the caller's of that name."""
        return node.function in TIMED and node.value not in self.functions

    def ignores(self, call: Node, at: int) -> bool:
        """Whether an argument is never read, as the series in ``trend(series)`` is not."""
        return call.function in CLOCKS and self.is_timed(call) and (call.labels[at] or at) in ("x", 0)

    def renewed(self, data: Data | None, names: Iterable[str]) -> "Table":
        """A table for a refit, on `data` if given. It keeps the captured variables other than `names`."""
        table = Table(self._source, kept=False) if data is None else Table(data)
        table.index = self.index if data is None else table.index
        table.has_data = self.has_data or data is not None
        stale = set(names)
        if data is not None:
            stale |= {key for key, value in self.outside.items() if len(value) == len(self)} | {
                *table.columns
            }
        table.outside = {key: value for key, value in self.outside.items() if key not in stale}
        table.functions = {key: value for key, value in self.functions.items() if key not in stale}
        table.of_fits = self.of_fits - stale
        table.contrasts = self.contrasts
        return table

    def aligned(self, name: str, vector: object) -> Any:
        """A Series that has the data's labels in another order, put in the data's order."""
        index = self.index
        if not isinstance(vector, pd.Series | pd.DataFrame) or len(vector) != len(index):
            return vector
        if vector.index.equals(index) or vector.index.nlevels != index.nlevels:
            return vector
        if not (vector.index.isin(index).all() and index.isin(vector.index).all()):
            return vector
        if not index.is_unique:
            raise ArgumentError(
                f"{name} has the data's row labels in another order, and they repeat, so its rows cannot be "
                "matched. Pass .to_numpy() to go by position."
            )
        return vector.reindex(index)


def _is_data(item: object) -> bool:
    return (isinstance(item, _DATA) or hasattr(item, "__array__")) and not isinstance(item, type | ModuleType)


def _is_reserved(function: str) -> bool:
    """Our functions win over the caller's, but for those whose names are common ones."""
    return builtin(function) is not None and function not in YIELDING


def _is_ours(function: object) -> bool:
    return str(getattr(function, "__module__", "")).startswith("formulacv.")


def _is_default(index: pd.Index) -> bool:
    return index.name is None and index.equals(pd.RangeIndex(len(index)))


def _column_of(node: Node, frame: Table) -> pd.Series:
    """`frame$x`, `frame[["x"]]`, `frame[, "x"]` or `frame[, 2]`."""
    name = node.value
    if node.kind == "index":
        *rows, column = node.args[1:] or [node]
        name = column.value if column.kind == "literal" and not any(row.text for row in rows) else None
        if isinstance(name, float) and name in range(1, len(frame.columns) + 1):
            name = frame.columns[int(name) - 1]
    if not isinstance(name, str):
        raise node.error("only one whole column can be taken here; pass data= and subset= instead.")
    if name not in frame:
        raise node.error(frame.unknown(name))
    return frame.series(name)
