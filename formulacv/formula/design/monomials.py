"""Reads a variable's columns as constants times powers: I(0.5 * x^2), poly(x, 2), cbind(x, x^2)."""

from dataclasses import dataclass

import numpy as np

from formulacv.formula.frame import Frame
from formulacv.formula.functions.polynomials import MAX_DEGREE
from formulacv.formula.language.syntax import Node
from formulacv.formula.values import Matrix, numbers


@dataclass(frozen=True, eq=False)
class Monomials:
    """Column j is `constants[j]` times each of `bases` to its power in `powers[j]`."""

    node: Node
    bases: dict[str, Node]
    constants: list[float]
    powers: list[dict[str, int]]
    # Whether each column also holds multiples of the lower powers, as in `scale` and orthogonal `poly`.
    mixed: bool = False

    def degree(self, base: str) -> int:
        return max([column.get(base, 0) for column in self.powers])


def monomials(node: Node, frame: Frame) -> Monomials | None:
    """A numeric variable's columns as monomials, or None if they are not, as for a spline."""
    value = frame[node]
    inner = node.bare
    if (inner.kind == "name" or inner.key in frame.table.outside) and not isinstance(value, Matrix):
        return Monomials(node, {inner.key: inner}, [1.0], [{inner.key: 1}])
    of_columns = inner.kind == "call" and (isinstance(value, Matrix) or inner.function == "scale")
    by_row = [arg.bare for arg in inner.args if _per_row(arg, frame)] if of_columns else []
    bases = {arg.key: arg for arg in by_row}
    plain = len(bases) == len(by_row) and not any(isinstance(frame[arg], Matrix) for arg in by_row)
    if isinstance(value, Matrix) and value.degrees and plain and len(bases) == len(value.inputs):
        powers = [{base: power for base, power in zip(bases, column) if power} for column in value.degrees]
        return Monomials(node, bases, [1.0] * len(powers), powers, value.orthogonal)
    if inner.function == "scale" and plain and len(bases) == 1 and frame.learns(node):
        return Monomials(node, bases, [1.0], [dict.fromkeys(bases, 1)], mixed=True)
    if isinstance(value, Matrix) and not (
        inner.function == "cbind" and plain and len(by_row) == len(inner.args)
    ):
        return None
    bases = {}
    read = [_product(column, frame, bases) for column in (by_row if isinstance(value, Matrix) else [inner])]
    if not all(
        0 < abs(c) < np.inf and 0 < max(powers.values(), default=0) <= MAX_DEGREE for c, powers in read
    ):
        return None
    return Monomials(node, bases, [constant for constant, _ in read], [powers for _, powers in read])


def _per_row(node: Node, frame: Frame) -> bool:
    return frame[node] is not None and len(frame[node]) > 1


def _product(node: Node, frame: Frame, bases: dict[str, Node]) -> tuple[float, dict[str, int]]:
    node = node.bare
    if not _per_row(node, frame):
        return numbers(frame[node])[0], {}
    signs = node.value if node.kind == "chain" else ()
    signs = ("^",) if node.function.endswith(".power") and node.labels == (None, None) else signs
    with np.errstate(all="ignore"):
        if signs == ("^",) and not _per_row(node.args[1], frame):
            exponent = numbers(frame[node.args[1]])[0]
            if 1 <= exponent <= MAX_DEGREE and exponent % 1 == 0:
                constant, powers = _product(node.args[0], frame, bases)
                return constant**exponent, {base: power * int(exponent) for base, power in powers.items()}
        pairs = list(zip(("*", *signs), node.args))
        if signs and all(sign == "*" or (sign == "/" and not _per_row(arg, frame)) for sign, arg in pairs):
            constant = np.float64(1)
            powers = {}
            for sign, arg in pairs:
                factor, more = _product(arg, frame, bases)
                constant = constant * factor if sign == "*" else constant / factor
                powers |= {base: powers.get(base, 0) + power for base, power in more.items()}
            return constant, powers
    bases[node.key] = node
    return np.float64(1), {node.key: 1}
