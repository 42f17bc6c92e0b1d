"""Lags that a model writes into a formula for itself."""

from collections.abc import Sequence

from formulacv.formula.language.syntax import Node


def lag_of(node: Node, periods: int) -> Node:
    """`L(node, periods)`. It is spelt so that no function of the user's can be taken for it."""
    arguments = (node, Node("literal", float(periods)))
    return Node("call", "dynlm::L", arguments, (None, None), node.source, node.start, node.end)


def summed(terms: Sequence[Node]) -> Node:
    """The right side that has all of these terms."""
    return Node("chain", ("+",) * (len(terms) - 1), tuple(terms)) if len(terms) > 1 else terms[0]
