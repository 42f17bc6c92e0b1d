"""Formulas in several parts, such as `y ~ x | firm | price ~ cost`. Each model says what its parts mean."""

from collections.abc import Sequence
from dataclasses import replace

from formulacv.formula.language.parser import Formula, parse_formula, tildes
from formulacv.formula.language.syntax import Node


def split_formula(text: str) -> tuple[Formula, ...]:
    """The parts between a formula's bars. A bar inside brackets or a call divides nothing.

    The first part has the response. The last has a left side of its own if the formula has a second `~`.

    >>> [part.text for part in split_formula("y ~ x + I(a | b) | firm + region^year | price ~ cost")]
    ['y ~ x + I(a | b)', '~firm + region^year', 'price ~ cost']
    """
    sides = tildes(text)
    middle = _between_bars(sides[1]) if len(sides) == 3 else ()
    if len(middle) > 1:
        last = _between_bars(sides[2])
        if len(last) > 1:
            raise last[1].error("the part with a ~ of its own comes last, as in y ~ x | firm | price ~ cost.")
        first, *others, left = middle
        return Formula(sides[0], first), *(Formula(None, part) for part in others), Formula(left, sides[2])
    whole = parse_formula(text)
    first, *others = _between_bars(whole.right)
    return Formula(whole.left, first), *(Formula(None, part) for part in others)


def joined_text(parts: Sequence[Formula]) -> str:
    """The formula that `split_formula` would split into these parts."""
    return " | ".join([parts[0].text, *(part.text.removeprefix("~") for part in parts[1:])])


def with_dot(side: Node, meaning: Node) -> Node:
    """`side` with `meaning` in place of each dot."""
    if side.kind == "name" and side.value == ".":
        return meaning
    return replace(side, args=tuple(with_dot(arg, meaning) for arg in side.args)) if side.args else side


def _between_bars(side: Node) -> tuple[Node, ...]:
    return side.args if side.kind == "chain" and set(side.value) == {"|"} else (side,)
