"""What a term such as `s(x, k = 5)` or `te(x, z)` asks for."""

from dataclasses import dataclass

import numpy as np

from formulacv.errors import listed, suggest
from formulacv.formula.frame import Frame
from formulacv.formula.language.syntax import Node
from formulacv.formula.language.terms import ClaimedTerm
from formulacv.formula.reading import read_option

BASES = ("tp", "cr", "cc", "ps", "re")
MAX_VARIABLES = 4
MAX_K = 1000
_OPTIONS = ("k", "fx", "bs", "by")


@dataclass(frozen=True, eq=False)
class Request:
    """One smooth term. A tensor product has a basis and a `k` for each variable, and `s` one for them all."""

    node: Node
    variables: tuple[Node, ...]
    bases: tuple[str, ...]
    # None stands for the basis's own default.
    sizes: tuple[int | None, ...]
    # Whether it has no penalty, and so a fixed df.
    is_fixed: bool
    by: Node | None

    @property
    def function(self) -> str:
        return self.node.function

    @property
    def label(self) -> str:
        """Its name in mgcv's tables, which leaves out the options."""
        return f"{self.function}({','.join(variable.text for variable in self.variables)})"

    @classmethod
    def of(cls, term: ClaimedTerm, frame: Frame) -> "Request":
        variables = _variables(term)
        options = term.named
        for name in options.keys() - set(_OPTIONS):
            hint = suggest(name, _OPTIONS) or f" It takes {listed(_OPTIONS)}."
            if name in ("df", "spar"):
                hint = " That belongs to R's other package, gam. For 4 df, write k = 5, fx = TRUE."
            raise options[name].error(f"{term.name}() has no option {name!r} here.{hint}")
        is_tensor = term.name != "s"
        count = len(variables) if is_tensor else 1
        bases = _each(term, frame, "bs", "cr" if is_tensor else "tp", count)
        choices = BASES[:-1] if is_tensor else BASES if len(variables) == 1 else ("tp", "re")
        if not set(bases) <= set(choices):
            raise options["bs"].error(f"bs must be one of {listed(choices)} in this term.")
        sizes = _each(term, frame, "k", -1, count)
        if not all(
            isinstance(size, int | float) and (size == -1 or size in range(3, MAX_K + 1)) for size in sizes
        ):
            raise options["k"].error(f"k must be a whole number from 3 to {MAX_K:,}.")
        (is_fixed,) = _each(term, frame, "fx", False, 1)
        if is_fixed not in (True, False):
            raise options["fx"].error("fx must be TRUE or FALSE.")
        if bases == ["re"] and (is_fixed or sizes != [-1]):
            raise term.node.error(
                "a random effect has a penalised column for each level, so leave out k and fx."
            )
        usual = 5 if is_tensor else None
        counts = tuple(usual if size == -1 else int(size) for size in sizes)
        return cls(term.node, variables, tuple(bases), counts, bool(is_fixed), options.get("by"))


def _variables(term: ClaimedTerm) -> tuple[Node, ...]:
    variables = term.positional
    for number in (node for node in variables[1:] if not node.names()):
        first = variables[0].text
        raise number.error(
            f"{term.node.text} is the spelling of R's other package, gam. Write s({first}) to let the data "
            f"choose the df, or s({first}, k = {number.text} + 1, fx = TRUE) to fix them."
        )
    if not 1 <= len(variables) <= MAX_VARIABLES or not variables[0].names():
        raise term.node.error(f"a smooth takes 1 to {MAX_VARIABLES} variables, as in {term.name}(age).")
    if len({variable.key for variable in variables}) < len(variables):
        raise term.node.error("a smooth cannot have one variable twice.")
    return tuple(variables)


def _each(term: ClaimedTerm, frame: Frame, name: str, default: str | int, count: int) -> list:
    """An option's value for each of `count` margins."""
    if name not in term.named:
        return [default] * count
    values = np.ravel(np.asarray(read_option(frame, term.named[name]))).tolist()
    if len(values) not in (1, count):
        wanted = "one value" if count == 1 else f"one value, or one for each of the {count} variables"
        raise term.named[name].error(f"{name} takes {wanted}.")
    return values * (count // len(values))
