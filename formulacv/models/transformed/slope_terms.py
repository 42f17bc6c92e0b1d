"""How a varying slope is held among a model's terms.

`firm[[year]]` is the term `I(firm):I(+(year))`. The sign marks the covariate, since no factor can have one.
"""

from collections.abc import Sequence
from dataclasses import replace

from formulacv.formula.language.syntax import Node


def as_covariate(node: Node) -> Node:
    """The variable that stands for a slope on `node`."""
    bracketed = replace(node, kind="group", value=None, args=(node,), labels=(), spelling=None)
    signed = replace(bracketed, kind="unary", value="+", args=(bracketed,))
    return replace(bracketed, kind="call", value="I", args=(signed,), labels=(None,))


def covariate_of(effect: Sequence[Node]) -> Node | None:
    """The covariate of an effect with these variables, as it was written; None for an intercept."""
    last = effect[-1]
    is_slope = len(effect) > 1 and last.function == "I" and last.args[0].kind == "unary"
    return last.args[0].args[0].args[0] if is_slope else None


def grouping(effect: Sequence[Node]) -> Sequence[Node]:
    """The variables that an effect's factor crosses."""
    return effect[:-1] if covariate_of(effect) else effect


def factor_key(effect: Sequence[Node]) -> tuple[str, ...]:
    """What is equal for the effects of one factor."""
    return tuple(node.key for node in grouping(effect))
