"""The tree that a formula is parsed into, printed back as R prints it."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from formulacv.errors import FormulaCVError, FormulaError

NAME = r"(?:[^\W\d]|\.(?!\d))[\w.\u0300-\u036f]*"
_PLAIN_NAME = re.compile(r"(?!_)" + NAME)
_RESERVED = {"if", "else", "repeat", "while", "function", "for", "in", "next", "break"}
_RESERVED |= {"TRUE", "FALSE", "NULL", "Inf", "NaN", "NA", "True", "False", "None"}
_UNSPACED = {"/", "^", ":", "%%", "%/%"}
_SHOWN = 90


class Mentions(NamedTuple):
    """The variables and the functions that an expression names."""

    names: frozenset[str]
    # The functions that are called, with "member" for a `$` and "index" for a subscript.
    functions: frozenset[str]


@dataclass(frozen=True, eq=False)
class Node:
    """One piece of an expression.

    | kind    | value                  | args                                   |
    |---------|------------------------|----------------------------------------|
    | name    | the name               |                                        |
    | literal | number, text or None   |                                        |
    | call    | the function's name    | its arguments, labelled by `labels`    |
    | unary   | the operator           | the operand                            |
    | chain   | the operators          | operands, to combine left to right     |
    | group   |                        | what is in the brackets                |
    | member  | the name after `$`     | the frame                              |
    | index   | `[` or `[[`            | the object, then the subscripts        |

    `a + b - c` is one chain, so a long sum is no deeper than a short one.
    """

    kind: str
    value: Any
    args: tuple["Node", ...] = ()
    labels: tuple[str | None, ...] = ()
    source: str = ""
    start: int = 0
    end: int = 0
    spelling: str | None = None
    # `text` names columns. `key` also shows the values given to grid variables, so it identifies a value.
    text: str = field(init=False)
    key: str = field(init=False)
    # The name that a call invokes, less any `package::`; empty for other nodes.
    function: str = field(init=False)

    def __post_init__(self) -> None:
        text = self._print([arg.text for arg in self.args]) if self.spelling is None else self.spelling
        if self.kind == "literal" and self.spelling:
            key = f"{text}<{_exactly(self.value)}>"
        else:
            keys = [arg.key for arg in self.args]
            plain = self.spelling is None and all(arg.key is arg.text for arg in self.args)
            key = text if plain else self._print(keys)
        function = str(self.value).rpartition("::")[2] if self.kind == "call" else ""
        vars(self).update(text=text, key=key, function=function)

    def __repr__(self) -> str:
        return self.text

    def _print(self, args: list[str]) -> str:
        match self.kind:
            case "name":
                return backticked(self.value)
            case "literal":
                return literal_text(self.value)
            case "call":
                parts = (
                    f"{backticked(label)} = {arg}" if label else arg for label, arg in zip(self.labels, args)
                )
                return f"{self.value}({', '.join(parts)})"
            case "unary":
                return f"{self.value}{args[0]}"
            case "chain":
                signs = (sign if sign in _UNSPACED else f" {sign} " for sign in self.value)
                return args[0] + "".join(sign + arg for sign, arg in zip(signs, args[1:]))
            case "group":
                return f"({args[0]})"
            case "member":
                return f"{args[0]}${backticked(self.value)}"
        return f"{args[0]}{self.value}{', '.join(args[1:])}{']' * len(self.value)}"

    @property
    def bare(self) -> "Node":
        """This node without the brackets or `I()` around it."""
        wrapped = self.kind == "group" or (self.function == "I" and len(self.args) == 1)
        return self.args[0].bare if wrapped else self

    def walk(self) -> Iterator["Node"]:
        """This node and all those within it, from left to right."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(node.args))

    def names(self) -> list[str]:
        """The variables mentioned, in order."""
        return list(dict.fromkeys(node.value for node in self.walk() if node.kind == "name"))

    @cached_property
    def mentions(self) -> Mentions:
        """The variables and functions that are named anywhere in this tree."""
        calls = (node for node in self.walk() if node.kind in ("call", "member", "index"))
        return Mentions(frozenset(self.names()), frozenset(node.function or node.kind for node in calls))

    def given(self, values: Mapping[str, object]) -> "Node":
        """This tree with some names fixed at values. They still print as names."""
        if self.kind == "name" and self.value in values:
            return replace(self, kind="literal", value=values[self.value], spelling=self.text)
        args = tuple(arg.given(values) for arg in self.args)
        return self if args == self.args else replace(self, args=args)

    def error(self, message: str, kind: type[FormulaCVError] = FormulaError) -> FormulaCVError:
        return kind(underlined(message, self.source, self.start, self.end))


def underlined(message: str, source: str, start: int, end: int) -> str:
    """`message`, then the formula with a place marked. A long formula is cut to that place."""
    first = 0 if end <= _SHOWN else max(0, start - _SHOWN // 3)
    line = re.sub(r"\s", " ", source[first : first + _SHOWN])
    lead = "..." * (first > 0)
    tail = "..." * (len(source) > first + _SHOWN)
    marks = "^" * max(1, min(end, first + _SHOWN) - start)
    return f"{message}\n    {lead}{line}{tail}\n    {' ' * (len(lead) + start - first)}{marks}"


def backticked(name: str) -> str:
    """A name, in backticks if R needs them."""
    if _PLAIN_NAME.fullmatch(name) and name not in _RESERVED:
        return name
    return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"


def literal_text(value: Any) -> str:
    """A constant as R prints it."""
    if value is None:
        return "NULL"
    if isinstance(value, tuple | list):
        return f"c({', '.join(map(literal_text, value))})"
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else number_text(value)


def number_text(value: float) -> str:
    """A number as R spells it: 15 significant digits, in scientific notation only if that is shorter."""
    if not math.isfinite(value):
        return "NA" if math.isnan(value) else "Inf" if value > 0 else "-Inf"
    # Integers, and whole numbers that do not end in zeros, are spelt in full, so long ids stay distinct.
    if value == 0 or type(value) is int or (value % 1 == 0 and value % 10_000 != 0 and abs(value) < 2**64):
        return str(int(value))
    mantissa, exponent = f"{value:.14e}".split("e")
    mantissa = mantissa.rstrip("0").rstrip(".")
    decimals = max(0, len(mantissa.partition(".")[2]) - int(exponent))
    fixed = f"{value:.{decimals}f}"
    scientific = f"{mantissa}e{exponent}"
    return fixed if len(fixed) <= len(scientific) else scientific


def _exactly(value: object) -> str:
    return repr(value.tolist() if hasattr(value, "tolist") else value)
