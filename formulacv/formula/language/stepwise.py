"""fixest's shorthand for several formulas: `sw`, `csw`, `mvsw`, `c(y1, y2)` and `.[controls]`."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations, product
from math import prod

from formulacv.errors import FormulaError, LimitError, suggest
from formulacv.formula.language.bars import joined_text, split_formula
from formulacv.formula.language.parser import Formula
from formulacv.formula.language.syntax import Node, underlined

MAX_CANDIDATES = 10_000
STEPWISE = frozenset({"sw", "sw0", "csw", "csw0", "mvsw"})

# Quoted text is matched first, so that a macro inside it is left alone.
_MACRO = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|(?P<stem>[\w.]*)\.\[\s*(?P<comma>,?)(?P<inside>[^\]]*)\]""")
_ONE = Node("literal", 1.0)


def with_macros(text: str, scope: Mapping[str, object]) -> str:
    """The formula with each `.[name]` replaced by the term, or the list of terms, of that name in `scope`.

    >>> with_macros("y ~ .[controls] + z.[1:2]", {"controls": ["a", "log(b)"]})
    'y ~ a + log(b) + z1 + z2'
    """

    def written(match: re.Match[str]) -> str:
        if match["inside"] is None:
            return match[0]
        terms = [match["stem"] + term for term in _macro_terms(match, scope)]
        before = text[: match.start()].rstrip()
        after = text[match.end() :].lstrip()
        if match["comma"]:
            return ", ".join(terms)
        if not before and len(terms) > 1:
            return f"c({', '.join(terms)})"
        total = " + ".join(terms) or "1"
        is_summand = before[-1:] in "~+|(," and after[:1] in "~+-|),"
        return total if is_summand or re.fullmatch(r"[\w.]+", total) else f"({total})"

    return _MACRO.sub(written, text)


def _macro_terms(match: re.Match[str], scope: Mapping[str, object]) -> list[str]:
    name = match["inside"].strip()
    ends = re.fullmatch(r"(\d{1,4})\s*:\s*(\d{1,4})", name)
    if ends:
        step = 1 if int(ends[1]) <= int(ends[2]) else -1
        return [str(number) for number in range(int(ends[1]), int(ends[2]) + step, step)]
    if name not in scope:
        message = f"there is no Python variable {name!r} to take terms from.{suggest(name, scope)}"
        raise FormulaError(underlined(message, match.string, *match.span()))
    given = scope[name]
    given = given.tolist() if hasattr(given, "tolist") else given
    items = list(given) if isinstance(given, list | tuple | range) else [given]
    if not all(isinstance(item, str | int) for item in items):
        message = f"{name} must be a term in quotes, or a list of them, such as ['age', 'log(income)']."
        raise FormulaError(underlined(message, match.string, *match.span()))
    return [term for item in items if (term := str(item).strip().removeprefix("~").strip())]


def is_stepwise(text: str) -> bool:
    """Whether a formula has `sw` or one of its kin."""
    return any(STEPWISE & side.mentions.functions for part in split_formula(text) for side in part.sides)


def has_several_responses(text: str) -> bool:
    """Whether a formula's left side is like `c(y1, y2)`."""
    left = split_formula(text)[0].left
    return left is not None and left.function == "c"


def each_formula(text: str) -> list[str]:
    """The formulas that one stands for, in fixest's order: by effects, then by response, then by regressors.

    >>> each_formula("y ~ csw(a, b) | sw0(firm)")
    ['y ~ a', 'y ~ a + b', 'y ~ a | firm', 'y ~ a + b | firm']
    """
    first, *others = split_formula(text)
    staged = [others.pop()] if others and others[-1].left else []
    left = first.left
    responses = list(left.args) if left and left.function in ("c", "sw") else [left]
    if not responses:
        raise FormulaError(f"{left} names no response.")
    sides = [first.right, *(part.right for part in others)]
    calls = [node for side in sides for node in side.walk() if node.function in STEPWISE]
    if len(responses) * prod(map(_count, calls)) > MAX_CANDIDATES:
        raise (calls[0] if calls else first.right).error(
            f"this stands for more than {MAX_CANDIDATES:,} models, which is the limit. Step through fewer "
            "terms, or search among them with regsubsets.",
            LimitError,
        )
    regressors, *effects = map(_versions, sides)
    formulas = []
    for *absorbed, response, right in product(*effects, responses, regressors):
        parts = [Formula(response, right or _ONE), *(Formula(None, side) for side in absorbed if side)]
        for side in (side for part in parts + staged for side in part.sides):
            for node in (node for node in side.walk() if node.function in STEPWISE):
                raise node.error(
                    f"{node.function}() must be added with + to the regressors or the fixed effects. Put "
                    "any interaction or function inside it, as in sw(a:x, log(b))."
                )
        formulas.append(joined_text(parts + staged))
    return formulas


def _count(call: Node) -> int:
    if not call.args or any(call.labels):
        raise call.error(f"{call.function}() takes terms without names, as in {call.function}(a, b + c).")
    return 2 ** len(call.args) if call.function == "mvsw" else len(call.args) + call.function.endswith("0")


def _steps(call: Node) -> list[Node | None]:
    """What a stepwise call stands for in each model. None is no term."""
    terms = call.args
    if call.function == "mvsw":
        sets = [chosen for size in range(len(terms) + 1) for chosen in combinations(terms, size)]
    elif call.function.startswith("csw"):
        sets = [terms[: size + 1] for size in range(len(terms))]
    else:
        sets = [(term,) for term in terms]
    steps = [_sum([("+", term) for term in chosen]) for chosen in sets]
    return [None, *steps] if call.function.endswith("0") else steps


def _versions(side: Node) -> list[Node | None]:
    """One side of a formula, as each model has it."""
    if side.function in STEPWISE:
        return _steps(side)
    if side.kind == "group":
        return [inner and replace(side, args=(inner,)) for inner in _versions(side.args[0])]
    if side.kind != "chain" or side.value[0] not in ("+", "-"):
        return [side]
    signs = ("+", *side.value)
    choices = [_versions(term) if sign == "+" else [term] for sign, term in zip(signs, side.args)]
    return [_sum([(sign, term) for sign, term in zip(signs, terms) if term]) for terms in product(*choices)]


def _sum(signed: list[tuple[str, Node]]) -> Node | None:
    if not signed:
        return None
    signs, terms = zip(*(signed if signed[0][0] == "+" else [("+", _ONE), *signed]))
    return terms[0] if len(terms) == 1 else Node("chain", signs[1:], terms)
