"""Where a formula's names come from: the data's columns, then the caller's variables."""

from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, DataError, listed, our_frames, suggest
from formulacv.formula.storage import as_frame, is_frame, to_value
from formulacv.formula.syntax import Node
from formulacv.formula.values import Value

Scope = Mapping[str, Any]

_OF_FITS = {"fitted": "fitted", "fitted.values": "fitted", "resid": "residuals", "residuals": "residuals"}


def caller_scope() -> Scope:
    """The variables visible where the user called us."""
    ours = our_frames()
    frame = ours[-1].f_back
    if frame is None or any(one.f_globals.get("HIDES_CALLERS") for one in ours):
        return {}
    scopes, code, outer = [frame.f_locals], frame.f_code, frame.f_back
    # A comprehension or inner function holds only the outer variables that its Python code names.
    while outer:
        if code in outer.f_code.co_consts:
            scopes.append(outer.f_locals)
            code = outer.f_code
        outer = outer.f_back
    return ChainMap(*scopes, frame.f_globals)


@dataclass(frozen=True)
class Pickled:
    """Holds the caller's function or object, and pickles it by value so that a fresh process has it."""

    item: Any

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        return _unpickled, (cloudpickle.dumps(self.item),)


def _unpickled(stored: bytes) -> Pickled:
    import pickle

    return Pickled(pickle.loads(stored))


class Table:
    """The data, and the caller's variables that the formulas name, copied when they were named."""

    def __init__(self, data: Any = None) -> None:
        # pandas copies on write, so this shallow copy never sees the caller's later changes.
        self.data = pd.DataFrame() if data is None else as_frame(data).copy(deep=False)
        self.has_data = data is not None
        self._labels = self.data.columns.tolist()
        self.columns = list(map(str, self._labels))
        self._places: dict[str, list[int]] = {}
        for place, name in enumerate(self.columns):
            self._places.setdefault(name, []).append(place)
        self._asked = 0
        self._floats: dict[str, Value] = {}
        self.outside: dict[str, Value] = {}
        self.functions: dict[str, Pickled] = {}
        # Those of `outside` that are another fit's fitted values or residuals.
        self.of_fits: frozenset[str] = frozenset()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_asked": 0, "_floats": {}}

    def __len__(self) -> int:
        return len(self.data.index)

    def __contains__(self, name: str) -> bool:
        return name in self._places or name in self.data.index.names

    def series(self, name: str) -> pd.Series:
        """A column, or else a level of the index, by name."""
        if name not in self:
            raise DataError(self.unknown(name))
        if name not in self._places:
            return self.data.index.get_level_values(name).to_series()
        if len(self._places[name]) > 1:
            raise DataError(
                f"the data has more than one column named {name!r}; rename or drop the duplicate."
            )
        return self.data[self._labels[self._places[name][0]]]

    def value(self, name: str) -> Value:
        """A column as a value."""
        self._asked += 1
        # pandas hands out single columns slowly, so short ones are taken together once many are wanted.
        if (
            self._asked == 8 + len(self.columns) // 32 < len(self.columns) / 3
            and len(self) <= 10_000
            and self.data.size < 2**25
        ):
            dtypes = self.data.dtypes.tolist()
            plain = [at for at, *twins in self._places.values() if not twins and dtypes[at] == np.float64]
            block = np.ascontiguousarray(self.data.iloc[:, plain].to_numpy().T)
            self._floats = dict(zip(map(self.columns.__getitem__, plain), block))
        return self._floats[name] if name in self._floats else to_value(self.series(name))

    def unknown(self, name: str) -> str:
        if not self.has_data:
            return f"no variable {name!r}, and no data was passed."
        return f"no column {name!r}." + (
            suggest(name, self.columns) or f" The data has {listed(self.columns)}."
        )

    def capturing(self, nodes: Iterable[Node], scope: Scope, is_builtin: Callable[[str], bool]) -> "Table":
        """This table, with whatever else `nodes` name taken from `scope`."""
        table = object.__new__(Table)
        table.__dict__ = self.__dict__ | {"outside": dict(self.outside), "functions": dict(self.functions)}
        found = {}
        for node in (inner for outer in nodes for inner in outer.walk()):
            if node.key not in self.outside and (method := _of_fit(node, scope)):
                # A glm's $residuals are its working residuals.
                found[node.key] = node, method("working") if node.text.endswith("$residuals") else method()
                table.of_fits |= {node.key}
            elif node.kind == "call" and node.value not in self.functions and not is_builtin(node.function):
                if callable(function := _attribute(scope, node.value)):
                    table.functions[node.value] = Pickled(function)
            elif node.key in self.outside or node.key in found:
                continue
            elif node.kind == "name" and node.value not in self:
                found[node.key] = node, _attribute(scope, node.value)
            elif node.kind in ("member", "index") and is_frame(frame := scope.get(node.args[0].value)):
                found[node.key] = node, _column_of(node, Table(frame))
        found = {key: pair for key, pair in found.items() if _is_data(pair[1])}
        if not self.has_data and not len(self) and found:
            longest = max((item for _, item in found.values()), key=lambda item: np.shape(item)[:1])
            rows = longest.index if isinstance(longest, pd.Series) else range((*np.shape(longest), 1)[0])
            table.data = pd.DataFrame(index=rows)
        holders = {node.args[0].key for node, _ in found.values() if node.args}
        for key, (node, item) in found.items():
            if key not in holders:
                table.outside[key] = to_value(table.aligned(node.text, item), copy=True)
        return table

    def renewed(self, data: Any, names: Iterable[str]) -> "Table":
        """For a refit, on `data` if given: the captured variables stay, except that `names` are read anew."""
        table = Table(self.data if data is None else data)
        table.has_data = self.has_data or data is not None
        stale = set(names)
        if data is not None:
            stale |= {key for key, value in self.outside.items() if len(value) == len(self)} | {
                *table.columns
            }
        table.outside = {key: value for key, value in self.outside.items() if key not in stale}
        table.functions = {key: value for key, value in self.functions.items() if key not in stale}
        return table

    def aligned(self, name: str, vector: Any) -> Any:
        """A Series that has the data's labels in another order, put in the data's order."""
        index = self.data.index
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


def _is_data(item: Any) -> bool:
    kinds = int | float | str | np.generic | list | tuple | range | set | frozenset
    return (isinstance(item, kinds) or hasattr(item, "__array__")) and not isinstance(item, type | ModuleType)


def _attribute(scope: Scope, name: str) -> Any:
    """A variable, or a public attribute of one, as in `special.expit`."""
    first, *rest = name.split(".")
    item = scope.get(first)
    for part in rest:
        item = None if part.startswith("_") else getattr(item, part, None)
    return item


def _of_fit(node: Node, scope: Scope) -> Any:
    """The method behind `resid(fit)` or `fit$fitted.values`, as in a RESET or Breusch-Pagan regression."""
    if node.kind not in ("call", "member") or node.value not in _OF_FITS or len(node.args) != 1:
        return None
    fit = scope.get(node.args[0].value) if node.args[0].kind == "name" else None
    return getattr(fit, _OF_FITS[node.value]) if hasattr(type(fit), "hatvalues") else None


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
