"""R's term algebra: what `+ - * : / ^ %in% .` make of a formula's variables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from formulacv.errors import LimitError, warn
from formulacv.formula.language.claims import BARS, NO_CLAIMS, Claims, claimable_name, pointer_to_claimant
from formulacv.formula.language.parser import Formula, parse_formula
from formulacv.formula.language.syntax import Node

MAX_TERMS = 50_000
# Products of terms tried in one formula, so that a refusal comes within a second.
_MAX_PRODUCTS = 1_000_000

# Marks an offset that was passed as an argument. It adds to the formula's own, and `update` keeps it.
OFFSET_ARGUMENT = "argument::offset"

# The name under which an offset that is given as a vector enters the formula.
OFFSET_VECTOR = "(offset)"

_Term = frozenset[int]
_TermSet = dict[_Term, None]


@dataclass(frozen=True, eq=False)
class ClaimedTerm:
    """A term that its model reads for itself, such as `s(x, k = 5)` or `(1 + x | g)`. It has no columns."""

    node: Node
    # What it needs of each row: a call's arguments that are data, or the variables on both sides of a bar.
    variables: tuple[Node, ...]
    # For a bar, the terms before it and the terms after it.
    sides: tuple["Terms", ...] = ()

    @property
    def name(self) -> str:
        """What the model claimed it as: a function's name, "|" or "||"."""
        return claimable_name(self.node)

    @property
    def positional(self) -> list[Node]:
        """A call's arguments that have no name, in order."""
        return [argument for label, argument in zip(self.node.labels, self.node.args) if label is None]

    @property
    def named(self) -> dict[str, Node]:
        """A call's other arguments."""
        return {label: argument for label, argument in zip(self.node.labels, self.node.args) if label}


@dataclass(frozen=True, eq=False)
class Terms:
    """An expanded formula. A term is a tuple of variables; terms and variables are in R's order."""

    response: Node | None
    terms: tuple[tuple[Node, ...], ...]
    intercept: bool
    offsets: tuple[Node, ...]
    # Everything mentioned, removed variables too, since their missing values still drop rows.
    variables: tuple[Node, ...]
    text: str
    dotted: bool = False
    # The model's special terms, which are not among `terms`.
    claimed: tuple[ClaimedTerm, ...] = ()
    claims: Claims = NO_CLAIMS
    # As in its formula: whether rows that were not selected may lack its variables.
    selected_only: bool = False

    @property
    def left(self) -> Node:
        """The response, of a formula that is known to have one."""
        assert self.response
        return self.response

    @property
    def labels(self) -> list[str]:
        return [":".join(variable.text for variable in term) for term in self.terms]

    @cached_property
    def predictors(self) -> list[Node]:
        """The variables that predicting needs."""
        claimed = (term.variables for term in self.claimed)
        used = (variable for term in (*self.terms, *claimed, self.offsets) for variable in term)
        return list({variable.key: variable for variable in used}.values())

    def formula(self) -> Formula:
        """The formula with every term written out, as R's `update` leaves it."""
        parts = [_joined(":", [_guarded(variable) for variable in term]) for term in self.terms]
        parts += [term.node for term in self.claimed]
        right = _joined("+", [*parts, *self.offsets] or [Node("literal", 1.0)])
        if not self.intercept:
            right = Node("chain", ("-",), (right, Node("literal", 1.0)))
        return Formula(self.response, right, claims=self.claims, selected_only=self.selected_only)


def expand(formula: Formula, columns: Sequence[str] = ()) -> Terms:
    """Expand a formula, `.` being every one of `columns` that the left side does not mention."""
    terms, repeated = _expanded(formula.left, formula.right, tuple(columns), formula.claims)
    if repeated:
        warn(f"the response {formula.left} is also on the right side, where it is dropped, as in R.")
    return replace(terms, selected_only=True) if formula.selected_only else terms


@lru_cache(maxsize=32)
def _expanded(left: Node | None, right: Node, columns: tuple[str, ...], claims: Claims) -> tuple[Terms, bool]:
    """Kept for the next call, since a loop often fits one formula to many samples."""
    on_left = {node.value for node in left.walk() if node.kind in ("name", "member")} if left else set()
    algebra = _Algebra([name for name in columns if name not in on_left], claims)
    response = algebra.variable(left) if left else {}
    found = algebra.terms(right, True)
    variables = tuple(algebra.variables)
    offsets = {at for at, variable in enumerate(variables) if variable.function == "offset"}
    claimed = {
        at: _claimed(variable, claims) for at, variable in enumerate(variables) if claims.cover(variable)
    }
    apart = offsets.union(claimed)
    for term in found:
        if len(term) > 1 and not term.isdisjoint(claimed):
            special = variables[min(term.intersection(claimed))]
            raise special.error(f"{special.text} cannot be in an interaction; add it with +.")
        if len(term) > 1 and term & offsets:
            raise variables[min(term & offsets)].error(
                "an offset cannot be in an interaction; add it with +."
            )
    kept = sorted((term for term in found if term not in response and not term & apart), key=len)
    terms = Terms(
        variables[0] if left else None,
        tuple(tuple(variables[at] for at in sorted(term)) for term in kept),
        algebra.intercept,
        tuple(variables[at] for at in sorted(offsets)),
        _with_variables_of(claimed, variables) if claimed else variables,
        Formula(left, right).text,
        algebra.dotted,
        tuple(term for at, term in claimed.items() if frozenset([at]) in found),
        claims,
    )
    return terms, bool(response.keys() & found.keys())


def _claimed(node: Node, claims: Claims) -> ClaimedTerm:
    for dot in (piece for piece in node.walk() if piece.kind == "name" and piece.value == "."):
        raise dot.error(f"the dot cannot be inside {node.text}; name the variables.")
    if claimable_name(node) in BARS:
        sides = tuple(expand(Formula(None, side)) for side in node.args[0].args)
        return ClaimedTerm(node, tuple(variable for side in sides for variable in side.predictors), sides)
    arguments = zip(node.labels, node.args)
    return ClaimedTerm(node, tuple(value for label, value in arguments if claims.is_variable(label, value)))


def _with_variables_of(claimed: dict[int, ClaimedTerm], variables: Sequence[Node]) -> tuple[Node, ...]:
    """The variables, with each claimed term's own in its place, since the term itself is never evaluated."""
    groups = (claimed[at].variables if at in claimed else [node] for at, node in enumerate(variables))
    return tuple({node.key: node for group in groups for node in group}.values())


def updated(old: Terms, change: "str | Formula") -> Terms:
    """R's `update`: on each side of `change`, a dot stands for that side of the old formula."""
    new = parse_formula(change) if isinstance(change, str) else change

    def filled(node: Node, side: Node | None) -> Node:
        if side and node.kind == "name" and node.value == ".":
            return side
        return replace(node, args=tuple(filled(arg, side) for arg in node.args)) if node.args else node

    left = old.response
    if new.left:
        nested = left and left.kind == "chain" and new.left.kind == "chain"
        left = filled(new.left, Node("group", None, (left,)) if left and nested else left)
    # The dot may be crossed, as in .^2, which an offset cannot be.
    dot = Node("group", None, (replace(old, offsets=()).formula().right,))
    merged = expand(Formula(left, filled(new.right, dot), claims=old.claims))
    kept = (offset for offset in old.offsets if offset.value == OFFSET_ARGUMENT or "." in new.right.names())
    return expand(replace(merged, offsets=(*kept, *merged.offsets)).formula())


class _Algebra:
    """Expands one formula. A term is the set of its variables' places in `variables`."""

    def __init__(self, dot: Sequence[str], claims: Claims) -> None:
        self.dot = dot
        self.claims = claims
        self.variables: list[Node] = []
        self.places: dict[str, int] = {}
        self.intercept = True
        self.dotted = False
        self.products = 0

    def variable(self, node: Node) -> _TermSet:
        if node.key not in self.places:
            self.places[node.key] = len(self.variables)
            self.variables.append(node)
        return {frozenset([self.places[node.key]]): None}

    def terms(self, node: Node, adding: bool) -> _TermSet:
        """The terms of `node`. `adding` is false under a minus, where 0 and 1 trade meanings."""
        if self.claims.cover(node):
            return self.variable(node)
        if node.kind == "group":
            advice = pointer_to_claimant(node)
            if advice:
                raise node.error(advice)
            return self.terms(node.args[0], adding)
        if node.kind == "literal":
            if not isinstance(node.value, int | float) or node.value not in (0, 1):
                raise node.error("the only numbers that can be terms are 0 and 1; put arithmetic in I(...).")
            self.intercept = bool(node.value) == adding
            return {}
        if node.kind == "name" and node.value == ".":
            if not self.dot:
                raise node.error("the dot stands for the data's other columns, and there are none.")
            self.check(len(self.dot), node)
            self.dotted = True
            names = (Node("name", name, (), (), node.source, node.start, node.end) for name in self.dot)
            return {term: None for name in names for term in self.variable(name)}
        if node.kind == "unary" and node.value in "+-":
            inner = self.terms(node.args[0], adding == (node.value == "+"))
            return inner if node.value == "+" else {}
        if node.kind != "chain":
            return self.variable(node)
        if node.value[0] in ("|", "||"):
            raise node.error(
                "| has no meaning here. For fixed effects use feols('y ~ x | id'), and for instruments "
                "ivreg('y ~ x | z'). For a logical or, write I(a | b)."
            )
        if not set(node.value) <= {"+", "-", "*", ":", "/", "^", "%in%"}:
            if any(arg.kind == "chain" and arg.value[0] in "+-" for arg in node.args):
                raise node.error(
                    "this would be one variable, since + binds first; put the comparison in I(...)."
                )
            return self.variable(node)
        found = self.terms(node.args[0], adding)
        for sign, operand in zip(node.value, node.args[1:]):
            if sign == "+":
                found.update(self.terms(operand, adding))
            elif sign == "-":
                for term in self.terms(operand, not adding):
                    found.pop(term, None)
            elif sign == "^":
                found = self.power(found, operand, node)
            else:
                found = self.combined(sign, found, self.terms(operand, adding), node)
            self.check(len(found), node)
        return found

    def combined(self, sign: str, left: _TermSet, right: _TermSet, node: Node) -> _TermSet:
        if any(operand.bare.kind == "literal" for operand in node.args):
            raise node.error(f"{sign} needs a term on each side here; for arithmetic, write I({node.text}).")
        if not left:
            return {}
        if sign == "%in%":
            return self.crossed(left, [frozenset().union(*right)], node)
        if sign == "/":
            return left | self.crossed([frozenset().union(*left)], right, node)
        crossed = self.crossed(left, right, node)
        return crossed if sign == ":" else left | right | crossed

    def power(self, base: _TermSet, exponent: Node, node: Node) -> _TermSet:
        degree = exponent.bare.value if exponent.bare.kind == "literal" else None
        if not isinstance(degree, int | float) or degree < 1 or degree % 1:
            raise node.error(
                f"^ takes a whole number and makes interactions; for a power, write I({node.text})."
            )
        found = base
        for _ in range(min(int(degree), len(base)) - 1):
            found = self.crossed(base, found, node)
        return found

    def crossed(self, left: Iterable[_Term], right: Iterable[_Term], node: Node) -> _TermSet:
        found: _TermSet = {}
        others = list(right)
        for term in left:
            found.update(dict.fromkeys(map(term.union, others)))
            self.products += len(others) * (1 + len(term) // 16)
            self.check(len(found), node)
        return found

    def check(self, count: int, node: Node) -> None:
        if count > MAX_TERMS or self.products > _MAX_PRODUCTS:
            raise node.error(
                f"{node.text[:60]} expands to too many terms; the limit is {MAX_TERMS:,} terms, from "
                f"{_MAX_PRODUCTS:,} products. Lower the order of the interactions.",
                LimitError,
            )


def _joined(sign: str, parts: Sequence[Node]) -> Node:
    return parts[0] if len(parts) == 1 else Node("chain", (sign,) * (len(parts) - 1), tuple(parts))


def _guarded(variable: Node) -> Node:
    return Node("group", None, (variable,)) if variable.kind in ("chain", "unary") else variable
