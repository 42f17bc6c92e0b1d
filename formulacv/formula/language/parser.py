"""Reads R's expression syntax, with R's precedence. Nothing is ever passed to `eval`."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

from formulacv.errors import FormulaCVError, FormulaError, LimitError
from formulacv.formula.language.claims import NO_CLAIMS, Claims
from formulacv.formula.language.syntax import NAME, Node, underlined

MAX_NESTING = 100
MAX_LENGTH = 250_000

_TOKEN = re.compile(
    rf"""\s*(?:
    (?P<comment>\#[^\n]*)
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?L?)
    |(?P<name>{NAME}(?:::{NAME})?)
    |(?P<backticks>`(?:[^`\\]|\\.)+`)
    |(?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    |(?P<sign>%[^%\s]*%|\*\*|[<>=!]=|&&|\|\||[-+*/^:~<>=!&|$(),\[\]])
    |(?P<stray>\S))""",
    re.VERBOSE,
)
_POWER = {"~": 1, "|": 2, "||": 2, "&": 3, "&&": 3, "+": 6, "-": 6, "*": 7, "/": 7, ":": 9, "^": 11}
_POWER |= dict.fromkeys(["==", "!=", "<", "<=", ">", ">="], 5)
_COMPARISON = 5
_SPECIAL = 8
_UNARY_POWER = {"~": 1, "!": 4, "+": 10, "-": 10}
_WORDS = {"TRUE": True, "True": True, "FALSE": False, "False": False, "NULL": None, "None": None}
_NUMBERS = {"Inf": math.inf, "NaN": math.nan, "NA": math.nan, "NA_real_": math.nan}
_STRAY_ADVICE = {
    **dict.fromkeys("\"'`", "this quote is never closed."),
    **dict.fromkeys("“”‘’", "this is a typographic quote; type a plain one."),
    **dict.fromkeys("−–—", "this is a typographic dash; type a plain minus."),
    **dict.fromkeys("∼˜～", "this is a typographic tilde; type a plain ~."),
    **dict.fromkeys("{}", "braces have no meaning here; write I(...) for arithmetic."),
    "%": "R's remainder is %%, and a column name with % in it needs backticks.",
}


@dataclass(frozen=True, eq=False)
class Formula:
    """A parsed formula: the response, if there is one, and the right side."""

    left: Node | None
    right: Node
    claims: Claims = field(default=NO_CLAIMS, kw_only=True)
    # Whether its right side is needed only in the rows that its response, a `Selected()`, marks as seen.
    selected_only: bool = field(default=False, kw_only=True)

    @property
    def text(self) -> str:
        return f"{self.left.text} ~ {self.right.text}" if self.left else f"~{self.right.text}"

    @property
    def sides(self) -> list[Node]:
        return [self.left, self.right] if self.left else [self.right]

    def given(self, values: Mapping[str, object]) -> "Formula":
        """This formula with some names fixed at values, as for one point of a grid."""
        return replace(self, left=self.left and self.left.given(values), right=self.right.given(values))


def parse_formula(text: str) -> Formula:
    """Read a formula that has one `~`."""
    sides = tildes(text)
    if len(sides) > 2:
        raise sides[2].error(
            "a formula has one ~ here. For instruments, write feols('y ~ w | x ~ z') or "
            "ivreg('y ~ x + w | z + w')."
        )
    return Formula(sides[0] if len(sides) == 2 else None, sides[-1])


def tildes(text: str) -> tuple[Node, ...]:
    """What stands on each side of a formula's `~`, or between them if it has several."""
    if not isinstance(text, str):
        raise FormulaError(
            f"a formula is a string such as 'y ~ x', and comes before the data; got {type(text).__name__}."
        )
    node = parse_expression(text)
    if node.kind == "call" and node.args and "~" in node.args[0].text:
        raise node.error(f"pass the formula alone, without {node.value}(...) around it.")
    if node.kind not in ("chain", "unary") or node.value[0] != "~":
        raise node.error("a formula needs a ~ between the response and the terms, as in y ~ x.")
    return node.args


@lru_cache(maxsize=256)
def parse_expression(text: str) -> Node:
    """Read any R expression into its tree."""
    if len(text) > MAX_LENGTH:
        raise LimitError(
            f"the formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}. "
            "Write y ~ . for all the columns."
        )
    return _Parser(text).whole()


class _Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


class _Parser:
    """Precedence climbing over the tokens."""

    def __init__(self, source: str) -> None:
        self.source = source.rstrip()
        found = ((str(match.lastgroup), match) for match in _TOKEN.finditer(self.source))
        self.tokens = (
            _Token(kind, match[kind], *match.span(kind)) for kind, match in found if kind != "comment"
        )
        self.last = _Token("end", "", len(self.source), len(self.source) + 1)
        self.next = self.previous = self.last
        self.depth = 0
        self.take()

    def whole(self) -> Node:
        node = self.expression(0)
        if self.next.kind != "end":
            raise self.unexpected()
        return node

    def take(self) -> _Token:
        self.previous = self.next
        self.next = next(self.tokens, self.last)
        if self.next.kind == "stray":
            advice = f"{self.next.text!r} has no meaning here; a column name with it needs backticks."
            raise self.error(_STRAY_ADVICE.get(self.next.text, advice), self.next)
        if self.next.text == "**":
            self.next = self.next._replace(text="^")
        return self.previous

    def power(self) -> int:
        if self.next.kind != "sign":
            return 0
        return _SPECIAL if self.next.text[0] == "%" else _POWER.get(self.next.text, 0)

    def deeper(self) -> None:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise self.error(f"the formula is nested more than {MAX_NESTING} deep.", self.next, LimitError)

    def expression(self, floor: int) -> Node:
        """Read operands joined by operators that bind tighter than `floor`."""
        depth = self.depth
        self.deeper()
        node = self.operand()
        while (power := self.power()) > floor:
            signs: list[str] = []
            operands = [node]
            while self.power() == power:
                if power == _COMPARISON and signs:
                    raise self.error("comparisons do not chain; write a < x & x < b.", self.next)
                signs.append(self.take().text)
                operands.append(self.expression(power - 1 if signs[-1] == "^" else power))
            node = self.node("chain", tuple(signs), node.start, tuple(operands))
            self.deeper()
        self.depth = depth
        return node

    def operand(self) -> Node:
        if self.next.text in _UNARY_POWER:
            sign = self.take()
            return self.node("unary", sign.text, sign.start, (self.expression(_UNARY_POWER[sign.text]),))
        node = self.atom()
        while self.next.text in ("$", "["):
            self.deeper()
            opening = self.take()
            if opening.text == "[":
                doubled = self.next.text == "[" and bool(self.take())
                subscripts, _ = self.arguments(opening, "]", blanks=True)
                if doubled:
                    self.close(opening, "]")
                node = self.node("index", "[" * (1 + doubled), node.start, (node, *subscripts))
            elif self.next.kind in ("name", "backticks", "text"):
                node = self.node("member", _unquoted(self.take()), node.start, (node,))
            else:
                raise self.error("a column name must follow $.", opening)
        return node

    def atom(self) -> Node:
        if self.next.kind == "end" or (self.next.kind == "sign" and self.next.text not in ("(", "[")):
            place = "at the end" if self.next.kind == "end" else f"before {self.next.text!r}"
            raise self.error(f"a name or a number is missing {place}.", self.next)
        token = self.take()
        if token.kind == "number":
            digits = token.text.rstrip("L")
            # A long id stays an integer if a float would round it.
            long = digits.isdigit() and 15 < len(digits) < 40 and int(digits) != float(digits)
            return self.node("literal", int(digits) if long else float(digits), token.start)
        if token.kind == "text":
            return self.node("literal", _unquoted(token), token.start)
        if token.text == "(":
            inner = self.expression(0)
            self.close(token, ")")
            return self.node("group", None, token.start, (inner,))
        if token.text == "[":
            return self.node("call", "c", token.start, *self.arguments(token, "]"))
        if self.next.text == "(":
            call = self.node("call", _unquoted(token), token.start, *self.arguments(self.take(), ")"))
            if call.function == "i":
                return replace(call, args=tuple(map(_as_factor_if_marked, call.args)))
            return self.patsy_name(call) if call.value == "Q" else call
        if token.text in _WORDS:
            return self.node("literal", _WORDS[token.text], token.start)
        if token.text in _NUMBERS:
            return self.node("literal", _NUMBERS[token.text], token.start)
        return self.node("name", _unquoted(token), token.start)

    def patsy_name(self, call: Node) -> Node:
        """Q("a b") is `a b`."""
        if len(call.args) != 1 or call.args[0].kind != "literal" or not isinstance(call.args[0].value, str):
            raise call.error('Q takes one quoted column name, as in Q("gdp per head").')
        return self.node("name", call.args[0].value, call.start)

    def arguments(
        self, opening: _Token, closing: str, blanks: bool = False
    ) -> tuple[tuple[Node, ...], tuple[str | None, ...]]:
        args: list[Node] = []
        labels: list[str | None] = []
        while self.next.text != closing and self.next.kind != "end":
            label = None
            if blanks and self.next.text == ",":
                arg = replace(self.node("literal", None, self.next.start), spelling="")
            else:
                arg = self.expression(0)
            if self.next.text == "=" and isinstance(arg.value, str) and not arg.args:
                self.take()
                label = arg.value
                arg = self.expression(0)
            args.append(arg)
            labels.append(label)
            if self.next.text != ",":
                break
            self.take()
        self.close(opening, closing)
        return tuple(args), tuple(labels)

    def close(self, opening: _Token, closing: str) -> None:
        if self.next.kind == "end":
            raise self.error(f"this bracket is never closed; add a {closing!r}.", opening)
        if self.next.text != closing:
            raise self.unexpected()
        self.take()

    def unexpected(self) -> FormulaCVError:
        text = self.next.text
        if text in (")", "]"):
            advice = "this closing bracket has no opening one."
        elif text == "=":
            advice = "write ~ after the response, and == to compare."
        elif text == ",":
            advice = "join terms with +, and pass options such as data= outside the formula's quotes."
        elif re.search(r"\bfunction\s*\([^()]*\)\s*$", self.source[: self.next.start]):
            advice = "a function cannot be written here. Define it in Python, and give its name."
        elif text in ("and", "or"):
            advice = "write & for and, | for or."
        else:
            advice = (
                f"an operator is missing before {text[:40]!r}. A name with spaces needs backticks: `a b`."
            )
        return self.error(advice, self.next)

    def node(
        self,
        kind: str,
        value: object,
        start: int,
        args: tuple[Node, ...] = (),
        labels: tuple[str | None, ...] = (),
    ) -> Node:
        return Node(kind, value, args, labels, self.source, start, self.previous.end)

    def error(self, message: str, at: _Token, kind: type[FormulaCVError] = FormulaError) -> FormulaCVError:
        return kind(underlined(message, self.source, at.start, at.end))


def _as_factor_if_marked(argument: Node) -> Node:
    """Inside fixest's `i()`, `i.group` is `factor(group)`."""
    if argument.kind != "name" or not re.match(r"i\..", argument.value):
        return argument
    variable = replace(argument, value=argument.value[2:])
    return replace(
        argument, kind="call", value="factor", args=(variable,), labels=(None,), spelling=argument.text
    )


def _unquoted(token: _Token) -> str:
    if token.kind == "name":
        return token.text
    return re.sub(r"\\(u[0-9a-fA-F]{4}|.)", _escaped, token.text[1:-1])


def _escaped(match: re.Match[str]) -> str:
    if len(match[1]) > 1:
        return chr(int(match[1][1:], 16))
    # R has no escape such as \d. It is a pattern's, whose doubled backslash Python has already halved.
    return {"n": "\n", "t": "\t", "r": "\r"}.get(match[1], match[1] if match[1] in "\\\"'`" else match[0])
