"""Claimed terms: those, such as `s(x)` or `(1 | g)`, whose meaning is up to the model that has them."""

from collections.abc import Callable
from dataclasses import dataclass

from formulacv.formula.language.syntax import Node

BARS = ("|", "||")

# Each gives the models that claim a name. The registry of models, which is in a higher layer, adds its own.
CLAIMANT_FINDERS: list[Callable[[str], list[str]]] = []


@dataclass(frozen=True)
class Claims:
    """The special terms that a formula's model takes for itself."""

    # The names of functions, and "|" or "||" for a bar in brackets.
    names: frozenset[str] = frozenset()
    # The keys of those pieces of the formula that have a value for each row, once the data is known.
    columns: frozenset[str] = frozenset()

    def cover(self, term: Node) -> bool:
        """Whether a term is one of these."""
        return bool(self.names) and claimable_name(term) in self.names

    def is_variable(self, label: str | None, argument: Node) -> bool:
        """Whether a claimed call's argument is data, as `x` and `by = g` are, and not an option."""
        if label is None:
            return bool(argument.names())
        return any(piece.key in self.columns for piece in argument.walk())


NO_CLAIMS = Claims()


def claimable_name(term: Node) -> str:
    """The name under which a model could claim a term: its function's, or its bar. Others have ""."""
    if term.kind == "group":
        inside = term.args[0]
        has_one_bar = inside.kind == "chain" and len(inside.value) == 1 and inside.value[0] in BARS
        return inside.value[0] if has_one_bar else ""
    # With patsy's bases inside it, `te` is patsy's, and with plain variables it is mgcv's smooth.
    return "" if is_tensor_of_bases(term) else term.function


def is_tensor_of_bases(call: Node) -> bool:
    """Whether a call is patsy's tensor product, as in `te(cr(x, df=4), cr(z, df=4))`."""
    bases = (argument.function.rpartition(".")[2] for argument in call.args)
    return call.function == "te" and any(basis in ("cr", "cc", "bs") for basis in bases)


def pointer_to_claimant(term: Node) -> str:
    """What to say of a term that is out of place, if some model claims it; otherwise ""."""
    name = claimable_name(term)
    models = [model for find in CLAIMANT_FINDERS for model in find(name)] if name else []
    if not models:
        return ""
    return (
        f"{term.text[:60]} is a special term, which only {' or '.join(models)} can fit, and only as a term "
        f"of its own. Write {models[0]}('y ~ {term.text[:60]}', data)."
    )
