"""The model frame: expressions evaluated on a table, and what they learned from it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from formulacv.contrasts import Contrast
from formulacv.errors import ArgumentError, FormulaCVError, listed
from formulacv.formula.continued import Continued
from formulacv.formula.conversion import converted
from formulacv.formula.external import callers, codings, transforms
from formulacv.formula.functions import YIELDING, Frozen, Seen, advice_for, builtin
from formulacv.formula.functions.factors import CONTRASTS
from formulacv.formula.functions.groups import SUMMARIES, GroupStatistic
from formulacv.formula.functions.lags import Clock, Shift, moved
from formulacv.formula.functions.vectors import subscript
from formulacv.formula.language.claims import pointer_to_claimant
from formulacv.formula.language.syntax import Node
from formulacv.formula.language.terms import OFFSET_VECTOR
from formulacv.formula.storage import to_value
from formulacv.formula.table import Table
from formulacv.formula.values import (
    EVERY_ROW,
    Rows,
    Value,
    take,
)
from formulacv.inputs import Data

_CONSTANTS = {"T": True, "F": False, "pi": math.pi, "np.pi": math.pi, "np.inf": math.inf, "np.nan": math.nan}


@dataclass(frozen=True, eq=False)
class _Learned:
    """How to get one node's value on any data: `transform` of the arguments at `places`, or `constant`."""

    constant: Value | None = None
    transform: Callable[..., Value] | None = None
    places: tuple[int, ...] = ()
    # Whether it was learned from the rows, and so must be learned again in each training fold.
    from_rows: bool = False


_NUMBERS = _Learned(np.empty(0))


class Frame:
    """Evaluates expressions on every row of a table, learning only from the rows in `seen`."""

    def __init__(self, table: Table, seen: Rows = EVERY_ROW) -> None:
        self.table = table
        self.seen = seen
        self._length = len(table.index)
        self.parent: Frame | None = None
        # Whether this is a training set, in which a tie or a constant column is put up with, not refused.
        self.relearning = False
        self._learned: dict[str, _Learned] = {}
        self._values: dict[str, Any] = {}
        self._learns: dict[str, bool] = {}
        self._replaying = False
        # For new data, the fit's own rows, into which its lags reach back.
        self._past: Table | None = None
        self._continued: Frame | None = None
        # Whether some of those lags are the model's own forecasts.
        self.forecasts_lags = False

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_values": {}, "_continued": None}

    def __len__(self) -> int:
        return self._length

    def relearned(self, rows: Rows, training: bool = True) -> "Frame":
        """The same table, learning afresh from `rows`. Values that learn nothing are shared."""
        frame = Frame(self.table, rows)
        frame.parent = self.parent or self
        frame.relearning = training
        return frame

    def fixing(self, nodes: Sequence[Node]) -> "Frame":
        """A frame in which `nodes` keep what they have learned here, even in training folds."""
        fixed = [node for node in nodes if self.learns(node)]
        if not fixed:
            return self
        root = Frame(self.table)
        for node in fixed:
            self[node]
        keys = {inner.key for node in fixed for inner in node.walk()}
        root._learned = {
            key: replace(learned, from_rows=False) for key, learned in self.frozen().items() if key in keys
        }
        return root.relearned(self.seen, self.relearning) if self.parent else root

    def on(self, table: Table) -> "Frame":
        """This frame on the same data, in a table that has captured more of the caller's variables."""
        frame = object.__new__(Frame)
        vars(frame).update(vars(self), table=table, parent=self.parent and self.parent.on(table))
        frame._learned = dict(self._learned)
        frame._values = dict(self._values)
        frame._length = len(table)
        return frame

    def applied_to(self, data: Data | None) -> "Frame":
        """New data, evaluated with all that was learned here frozen."""
        frame = Frame(data.bare() if isinstance(data, Table) else Table(data, kept=False))
        frame._learned = self.frozen()
        frame._replaying = True
        if any(isinstance(learned.transform, Shift | Clock) for learned in frame._learned.values()):
            frame._past = self.table if self._past is None else self._past
        return frame

    def frozen(self) -> dict[str, _Learned]:
        """All that has been learned."""
        return (self.parent._learned if self.parent else {}) | self._learned

    @property
    def reaches_back(self) -> bool:
        """Whether this is new data whose terms need its place among the fit's rows in time."""
        return self._past is not None

    def in_time(self, rows: Rows) -> tuple["Frame", Rows]:
        """The frame on which lags are taken, and `rows` in it. New data comes after the fit's rows."""
        if self._past is None:
            return self, rows
        if self._continued is None:
            self._continued = Frame(Continued(self._past, self.table))
            self._continued._learned = self._learned
            self._continued._replaying = True
        return self._continued, np.arange(len(self._past), len(self._continued))[rows]

    def first_unknown(self, rows: Rows) -> NDArray[np.intp] | None:
        """For each row, the first period of `in_time` that its forecast may not see, if that is laid down."""
        return None

    def assume(self, node: Node, value: Value) -> None:
        """For new data, take lags of `node` from `value`, which has an entry for each row of `in_time`."""
        self.in_time(EVERY_ROW)[0]._values = {node.key: value}
        self._values = {}

    def shift(self, node: Node) -> Shift | None:
        """What a node does if it is a lag, a lead or a difference."""
        learned = self._recipe(node)
        return learned.transform if learned and isinstance(learned.transform, Shift) else None

    def sources(self, node: Node) -> Sequence[Node]:
        """The arguments whose values in a row, or in its neighbours in time, give the node's in that row."""
        learned = self._recipe(node)
        return [node.args[at] for at in learned.places] if learned else node.args

    def _recipe(self, node: Node) -> _Learned | None:
        if not self._replaying and node.kind == "call" and node.key not in self._learned:
            self[node]
        return self._learned.get(node.key) or (self.parent._learned.get(node.key) if self.parent else None)

    def varied(self, nodes: Sequence[Node], values: dict[str, Value]) -> "Frame":
        """The same rows with other `values` under some keys, for `nodes` to read as they were learned."""
        frame = Frame(self.table)
        inner = (piece for node in nodes for piece in node.walk())
        stale = {piece.key: piece for piece in inner if any(part.key in values for part in piece.walk())}
        for node in filter(self.shift, stale.values() if self._past is not None else ()):
            raise node.error("a lagged variable cannot be varied in new data; leave out newdata=.")
        known = (self.parent._values if self.parent else {}) | self._values
        frame._values = {key: value for key, value in known.items() if key not in stale} | values
        frame._learned = (self.parent._learned if self.parent else {}) | self._learned
        frame._replaying = True
        frame._past = self._past
        return frame

    def learns(self, node: Node) -> bool:
        """Whether a node's values depend on which rows are seen."""
        if self.parent:
            return self.parent.learns(node)
        if node.key not in self._learns:
            self[node]
            found = (self._learned.get(inner.key) for inner in node.walk())
            self._learns[node.key] = any(learned and learned.from_rows for learned in found)
        return self._learns[node.key]

    def inputs(self, node: Node) -> list[Node]:
        """The arguments that a frozen call is applied to, as opposed to its options."""
        frame = self.parent or self
        frame[node]
        return [node.args[at] for at in frame._learned[node.key].places]

    def variable(self, node: Node) -> Value:
        """A node's value, which must have an entry for each row."""
        value = self[node]
        if value is None or isinstance(value, Contrast) or len(value) != len(self):
            size = 0 if value is None or isinstance(value, Contrast) else len(value)
            raise node.error(
                f"{node.text} has {size} value{'s' * (size != 1)}, but the data has {len(self)} rows."
            )
        return value

    def __getitem__(self, node: Node) -> Any:
        if node.key not in self._values:
            if self.parent and not self.parent.learns(node):
                return self.parent[node]
            self._values[node.key] = _quietly(self._evaluate, node) if node.args else self._evaluate(node)
        return self._values[node.key]

    def _evaluate(self, node: Node) -> Any:
        learned = self._learned.get(node.key)
        if learned:
            if learned.transform is None:
                return learned.constant
            if isinstance(learned.transform, callers.AcrossRows) and self._replaying:
                raise learned.transform.refusal(node)
            if isinstance(learned.transform, Shift | Clock):
                return self._across_time(node, learned.transform)
            return _underlining(node, learned.transform, *(self[node.args[at]] for at in learned.places))
        if node.key in self.table.outside:
            value = self.table.outside[node.key]
            if len(value) != len(self) or len(value) == 1:
                self._learned[node.key] = _Learned(value)
            elif node.key in self.table.of_fits:
                self._learned[f"fit in {node.key}"] = _NUMBERS
            return self._typed(node, value)
        if self._replaying and f"fit in {node.key}" in self._learned:
            raise node.error(
                f"{node.text} has values only for the earlier fit's rows. Make the column first."
            )
        match node.kind:
            case "literal":
                return None if node.value is None else _underlining(node, to_value, node.value)
            case "name" | "member":
                return self._column(node, node.value)
            case "group":
                return self[node.args[0]]
            case "index":
                return self._indexed(node)
            case "unary":
                return self._operation(node, f"unary {node.value}", self[node.args[0]])
            case "chain":
                value = self[node.args[0]]
                for step, (sign, operand) in enumerate(zip(node.value, node.args[1:])):
                    value = self._operation(node, sign, value, self[operand], step=step)
                return value
        return self._call(node)

    def _across_time(self, node: Node, transform: Shift | Clock) -> Value:
        if self._past is not None:
            if isinstance(transform, Shift) and 0 in transform.reads:
                # The new rows' own values are needed, so a column that they lack is an error.
                self.variable(*self.sources(node))
            whole, rows = _underlining(node, self.in_time, EVERY_ROW)
            return take(whole[node], rows)
        timeline = _underlining(node, self.table.timed)
        if isinstance(transform, Clock):
            return _underlining(node, transform, timeline)
        value = self.variable(*self.sources(node))
        earlier = (moved(value, timeline.earlier(k)) if k else value for k in transform.reads)
        return _underlining(node, lambda: transform(list(earlier)))

    def _column(self, node: Node, name: str) -> Value:
        # When predicting, frame$x means the column x of the new data.
        if node.kind == "member" and not self._replaying:
            raise node.args[0].error(f"no data frame named {node.args[0].text!r} to take {name!r} from.")
        if name in self.table:
            return self._typed(node, _underlining(node, self.table.value, name, about=f"column {name!r}: "))
        if name in _CONSTANTS:
            value = to_value(_CONSTANTS[name])
            self._learned[node.key] = _Learned(value)
            return value
        if name == OFFSET_VECTOR:
            raise ArgumentError(
                "the fit's offset was a vector, so other rows have none. Fit again with a column or an "
                "expression, as in offset='log(exposure)', and give the new data that column."
            )
        if name == ".":
            raise node.error("the dot can only be a term on the right side, not part of a call.")
        raise node.error("newdata has " * self._replaying + self.table.unknown(name))

    def _typed(self, node: Node, value: Value) -> Value:
        """The fit records each variable's type, and new data is converted to it."""
        key = f"type of {node.key}"
        if not self._replaying:
            plain = isinstance(value, np.ndarray) and value.dtype.kind in "iuf"
            self._learned[key] = _NUMBERS if plain else _Learned(take(value, np.empty(0, np.intp)))
        elif key in self._learned:
            return _underlining(node, converted, self._learned[key].constant, value)
        return value

    def _indexed(self, node: Node) -> Value:
        if self._replaying and node.args[0].key not in self._learned and isinstance(node.args[-1].value, str):
            return self._column(node, node.args[-1].value)
        x, *where = (self[arg] for arg in node.args)
        if x is None or isinstance(x, Contrast):
            raise node.error("this cannot be subscripted.")
        return _underlining(node, subscript, x, where, -1 if self._replaying else len(self))

    def _operation(self, node: Node, sign: str, *operands: Any, step: int = 0) -> Value:
        function = builtin(sign)
        if function is None:
            raise node.error(f"the operator {sign} is not supported inside a call; make the column first.")
        if any(value is None or isinstance(value, Contrast) for value in operands):
            raise node.error(f"{sign} needs a value on each side.")
        result = _underlining(node, function.run, *operands)
        if not isinstance(result, Frozen):
            return result
        # The unit of a difference of date-times depends on the data, so it is frozen.
        key = f"unit {step} of {node.key}"
        if self._replaying and key not in self._learned:
            raise node.error("this difference needs a unit; write difftime(a, b, units = 'days').")
        learned: Any = self._learned.setdefault(key, _Learned(None, result.transform))
        return learned.transform(*operands)

    def _call(self, node: Node) -> Any:
        own = self.table.functions.get(node.value)
        function = None if own and node.function in YIELDING else builtin(node.function)
        stateful = transforms.stateful_class(node, self.table.functions)
        if not (function or own or stateful):
            advice = pointer_to_claimant(node) or advice_for(node.function)
            raise replace(node, end=node.start + len(node.value)).error(advice)
        values = [self._argument(node, at) for at in range(len(node.args))]
        seen = Seen(-1 if self._replaying else len(self), self.seen, relearning=self.relearning)
        if node.function == "cut":
            seen.learned = [value for arg, value in zip(node.args, values) if self.learns(arg)]
        if node.function == "lag":
            seen.timeline = self.table.timeline
            seen.package = node.value.rpartition("::")[0]
        if node.function == "cbind":
            names = (arg.value if arg.kind == "name" else "" for arg in node.args)
            seen.names = [label or name for label, name in zip(node.labels, names)]
        if stateful:
            result = _underlining(node, transforms.learn, stateful, node.labels, values, seen)
        elif function:
            result = _underlining(node, function.call, node.labels, values, seen)
        else:
            result = _underlining(node, callers.call, own, node.labels, values, seen)
        if isinstance(result, Frozen):
            if isinstance(result.transform, callers.AcrossRows) and self.relearning:
                raise result.transform.refusal(node)
            places = tuple(next(at for at, value in enumerate(values) if value is x) for x in result.inputs)
            self._learned[node.key] = _Learned(None, result.transform, places, seen.looked)
            if isinstance(result.transform, Shift | Clock):
                return self._across_time(node, result.transform)
            return _underlining(node, result.transform, *result.inputs)
        if seen.looked or own:
            self._learned[node.key] = _Learned(result, from_rows=seen.looked)
        return result

    def _argument(self, call: Node, at: int) -> Any:
        arg = call.args[at]
        label = call.labels[at]
        if self.table.ignores(call, at):
            return None
        takes_contrast = call.function == "C" and (label or at) in ("contr", "contrast", 1)
        if takes_contrast and arg.kind in ("name", "call"):
            coder = codings.find_coder(arg.value, self.table.functions)
            if coder is not None:
                return self._patsy_contrast(arg, coder)
        if takes_contrast and arg.text in CONTRASTS:
            return Contrast(CONTRASTS[arg.text])
        if (call.function, label or at) in (("ave", "FUN"), ("reorder", "FUN"), ("reorder", 2)):
            return self._summary(arg)
        if call.function in ("i", "sunab") and (label or "").startswith("bin") and arg.function == "list":
            return [(name, self[members]) for name, members in zip(arg.labels, arg.args)]
        value = self[arg]
        if isinstance(value, Contrast) and not takes_contrast:
            raise arg.error("a contrast can only be the second argument of C().")
        return value

    def _patsy_contrast(self, node: Node, coder: object) -> Contrast:
        constants = tuple(callers.python_constant(self[arg]) for arg in node.args)
        positional, named = callers.Arguments(node.labels, constants, ()).filled([])
        return _underlining(node, partial(codings.from_coder, coder, *positional, **named))

    def _summary(self, arg: Node) -> GroupStatistic:
        if arg.text.removeprefix("np.") in SUMMARIES:
            return GroupStatistic(arg.text.removeprefix("np."))
        if arg.text not in self.table.functions:
            raise arg.error(f"FUN must be one of {listed(SUMMARIES)}, or the name of your own function.")
        return GroupStatistic(partial(callers.summarised, self.table.functions[arg.text]))


def _quietly(evaluate: Callable[[Node], Any], node: Node) -> Any:
    with np.errstate(all="ignore"):
        return evaluate(node)


def _underlining(node: Node, function: Callable[..., Any], *args: object, about: str = "") -> Any:
    """Call `function`, and underline `node` in any error that it raises."""
    try:
        return function(*args)
    except FormulaCVError as error:
        raise node.error(f"{about or f'in {node.text[:60]}: '}{error}", type(error)) from error.__cause__
