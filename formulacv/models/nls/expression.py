"""The right side of a nonlinear formula: its value on some rows, and its derivatives by the parameters."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from formulacv.errors import FormulaCVError
from formulacv.formula.external.pickled import Pickled
from formulacv.formula.frame import Frame
from formulacv.formula.functions import Frozen, Seen, advice_for, builtin
from formulacv.formula.language.syntax import Node
from formulacv.formula.values import EVERY_ROW, Floats, Logical, Rows, Value, numbers, take

# The functions that give one number for a whole column.
_SUMMARIES = {
    "mean",
    "median",
    "sd",
    "var",
    "IQR",
    "min",
    "max",
    "sum",
    "quantile",
    "weighted.mean",
    "length",
}
# The step of a central difference, as a share of the parameter, at which its two errors balance.
_STEP = np.finfo(float).eps ** (1 / 3)
_ZERO = np.zeros(1)
_ONE = np.ones(1)
# Each function's derivative, from its argument and its value.
_SLOPES: dict[str, Callable[[Floats, Floats], Floats]] = {
    "exp": lambda x, value: value,
    "expm1": lambda x, value: value + 1,
    "log": lambda x, value: 1 / x,
    "log1p": lambda x, value: 1 / (1 + x),
    "sqrt": lambda x, value: 0.5 / value,
    "sin": lambda x, value: np.cos(x),
    "cos": lambda x, value: -np.sin(x),
    "tanh": lambda x, value: 1 - value * value,
    "atan": lambda x, value: 1 / (1 + x * x),
    "plogis": lambda x, value: value * (1 - value),
    "pnorm": lambda x, value: np.exp(-x * x / 2) / np.sqrt(2 * np.pi),
    "unary -": lambda x, value: np.array([-1.0]),
}


class Dual(NamedTuple):
    """A value, with its derivative by each parameter that it depends on."""

    value: Value
    slopes: Mapping[str, Floats]


def data_pieces(node: Node, parameters: Collection[str]) -> Iterator[Node]:
    """The largest parts of an expression that have no parameter. Each is evaluated as any term is."""
    if node.mentions.names.isdisjoint(parameters):
        yield node
    else:
        for arg in node.args:
            yield from data_pieces(arg, parameters)


def by_row(piece: Node) -> Iterator[Node]:
    """A piece that may have a value for each row; or, of one such as `max(x)`, what it summarises."""
    if _may_vary(piece):
        yield piece
    else:
        for arg in piece.args:
            yield from by_row(arg)


def _may_vary(node: Node) -> bool:
    if node.function.removeprefix("np.") in _SUMMARIES:
        return False
    is_time = node.kind == "call" and not node.args
    return is_time or node.kind == "name" or any(map(_may_vary, node.args))


@dataclass(frozen=True, eq=False)
class Expression:
    """An expression on some rows. `functions` are the caller's own that take a parameter."""

    node: Node
    names: tuple[str, ...]
    functions: Mapping[str, Pickled]
    frame: Frame
    rows: Rows
    _pieces: dict[str, Dual] = field(default_factory=dict)

    def values(self, parameters: Floats) -> Floats:
        return self._on_rows(self._whole(parameters, False).value)

    def gradients(self, parameters: Floats) -> Floats:
        """The derivatives, with a row for each parameter."""
        return self._stacked(self._whole(parameters, True))

    def for_search(self) -> tuple[Callable[[Floats], Floats], Callable[[Floats], Floats]]:
        """`values` and `gradients`, which share one evaluation, since a search wants both at most points."""

        @lru_cache(maxsize=1)
        def whole_at(parameters: bytes) -> Dual:
            return self._whole(np.frombuffer(parameters), True)

        return (
            lambda parameters: self._on_rows(whole_at(parameters.tobytes()).value),
            lambda parameters: self._stacked(whole_at(parameters.tobytes())),
        )

    def _stacked(self, whole: Dual) -> Floats:
        return np.array([self._on_rows(whole.slopes.get(name, _ZERO)) for name in self.names])

    def _on_rows(self, value: Value) -> Floats:
        count = len(self.frame) if isinstance(self.rows, slice) else len(self.rows)
        found = numbers(value)
        if found.shape not in ((1,), (count,)):
            raise self.node.error(f"the model gives {found.size:,} values for {count:,} rows.")
        return found if len(found) == count else found.repeat(count)

    @np.errstate(all="ignore")
    def _whole(self, parameters: Floats, with_slopes: bool) -> Dual:
        known = {
            name: Dual(np.array([value]), {name: _ONE} if with_slopes else {})
            for name, value in zip(self.names, parameters)
        }
        return self._evaluated(self.node, known)

    def _evaluated(self, node: Node, parameters: Mapping[str, Dual]) -> Dual:
        if node.mentions.names.isdisjoint(parameters):
            return self._piece(node)
        if node.kind == "name":
            return parameters[node.value]
        if node.kind in ("index", "member"):
            raise node.error(
                "a parameter cannot be a vector. Give each level a parameter of its own, as in "
                "b1 * (g == 'a') + b2 * (g == 'b')."
            )
        first, *others = [self._evaluated(arg, parameters) for arg in node.args]
        if node.bare is not node:
            return first
        if node.kind != "chain":
            name = f"unary {node.value}" if node.kind == "unary" else node.function
            return self._applied(node, name, [first, *others], parameters)
        for sign, other in zip(node.value, others):
            if sign in ("+", "-", "*", "/", "^"):
                first = _arithmetic(sign, _numeric(node, first), _numeric(node, other))
            else:
                first = self._applied(node, sign, [first, other], parameters)
        return first

    def _piece(self, node: Node) -> Dual:
        if node.key not in self._pieces:
            value = self.frame[node]
            if value is None or len(value) not in (1, len(self.frame)):
                self.frame.variable(node)
            value = take(value, self.rows) if len(value) == len(self.frame) else value
            is_whole = isinstance(value, np.ndarray) and value.dtype.kind in "iuf"
            self._pieces[node.key] = Dual(numbers(value) if is_whole else value, {})
        return self._pieces[node.key]

    def _applied(self, node: Node, name: str, args: list[Dual], parameters: Mapping[str, Dual]) -> Dual:
        value = self._called(node, name, [arg.value for arg in args])
        rule = _SLOPES.get(name.removeprefix("np.")) if len(args) == 1 else None
        if isinstance(value, Logical) or not any(arg.slopes for arg in args):
            return Dual(value, {})
        if rule:
            return Dual(value, _chained(args[0].slopes, rule(numbers(args[0].value), numbers(value))))
        slopes = {}
        for parameter in dict.fromkeys(key for arg in args for key in arg.slopes):
            step = _STEP * (abs(numbers(parameters[parameter].value)[0]) or 1e-2)
            up, down = (
                numbers(self._called(node, name, [_moved(arg, parameter, side * step) for arg in args]))
                for side in (1, -1)
            )
            slopes[parameter] = (up - down) / (2 * step)
        return Dual(value, slopes)

    def _called(self, node: Node, name: str, values: list[Value]) -> Value:
        labels = node.labels if node.kind == "call" else [None] * len(values)
        if node.kind == "call" and node.value in self.functions:
            return _by_caller(node, self.functions[node.value], labels, values)
        function = builtin(name)
        if function is None:
            raise node.error(advice_for(name))
        try:
            found = None if function.sees else function.call(labels, values, Seen(-1, EVERY_ROW))
        except FormulaCVError as error:
            raise node.error(f"in {node.text[:60]}: {error}", type(error)) from None
        if found is None or isinstance(found, Frozen):
            hint = " For an extreme in each row, write pmax or pmin." * (name in ("min", "max"))
            raise node.error(f"{name}() looks across rows, so it cannot take a parameter.{hint}")
        return found


def _by_caller(node: Node, function: Pickled, labels: Collection[str | None], values: list[Value]) -> Floats:
    """The caller's function gets a number for a parameter, and an array for a column."""
    given = [(label, numbers(value)) for label, value in zip(labels, values)]
    given = [(label, value[0] if len(value) == 1 else value.copy()) for label, value in given]
    try:
        found = function.item(
            *(value for label, value in given if not label),
            **{label: value for label, value in given if label},
        )
        return np.atleast_1d(np.asarray(found, float))
    except Exception as error:
        raise node.error(f"your function {node.value} raised {type(error).__name__}: {error}") from error


def _numeric(node: Node, operand: Dual) -> tuple[Floats, Mapping[str, Floats]]:
    try:
        return numbers(operand.value), operand.slopes
    except FormulaCVError as error:
        raise node.error(f"in {node.text[:60]}: {error}", type(error)) from None


def _moved(arg: Dual, parameter: str, step: float) -> Value:
    return numbers(arg.value) + step * arg.slopes[parameter] if parameter in arg.slopes else arg.value


def _chained(slopes: Mapping[str, Floats], rate: Floats) -> dict[str, Floats]:
    """The chain rule. Where the argument stands still, as `b * x` does at x = 0, so does the result."""
    if np.isfinite(rate).all():
        return {name: slope * rate for name, slope in slopes.items()}
    return {name: np.where(slope == 0, 0, slope * rate) for name, slope in slopes.items()}


def _arithmetic(
    sign: str, left: tuple[Floats, Mapping[str, Floats]], right: tuple[Floats, Mapping[str, Floats]]
) -> Dual:
    x, x_slopes = left
    y, y_slopes = right
    rates: list[Callable[[], Floats]]
    match sign:
        case "+":
            return Dual(x + y, _added(x_slopes, y_slopes))
        case "-":
            return Dual(x - y, _added(x_slopes, {name: -slope for name, slope in y_slopes.items()}))
        case "*":
            value = x * y
            rates = [lambda: y, lambda: x]
        case "/":
            value = x / y
            rates = [lambda: 1 / y, lambda: -value / y]
        case _:
            value = x**y
            rates = [lambda: y * x ** (y - 1), lambda: np.where(value == 0, 0, value * np.log(x))]
    through_x = _chained(x_slopes, rates[0]()) if x_slopes else {}
    through_y = _chained(y_slopes, rates[1]()) if y_slopes else {}
    return Dual(value, _added(through_x, through_y))


def _added(first: Mapping[str, Floats], second: Mapping[str, Floats]) -> dict[str, Floats]:
    slopes = dict(first)
    for name, slope in second.items():
        slopes[name] = slopes[name] + slope if name in slopes else slope
    return slopes
