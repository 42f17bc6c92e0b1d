"""R's self-starting curves, such as `SSlogis`, which find their own starting values.

Each is linear in some parameters. The others are tried on a grid, with the linear ones fitted at each point.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from formulacv.formula.language.parser import parse_expression
from formulacv.formula.language.syntax import Node
from formulacv.formula.values import Floats
from formulacv.models.nls.expression import Expression

# The most rows on which the grid is tried.
GRID_ROWS = 400


def _places(x: Floats) -> Floats:
    """Points across the input's range, and a little beyond it."""
    return np.append(np.quantile(x, np.linspace(0, 1, 7)), [x.min() - np.ptp(x) / 3, x.max() + np.ptp(x) / 3])


def _widths(x: Floats) -> Floats:
    return np.ptp(x) * np.geomspace(0.02, 1, 6)


def _signed_widths(x: Floats) -> Floats:
    return np.append(_widths(x), -_widths(x))


def _log_rates(x: Floats) -> Floats:
    return np.log(np.geomspace(0.1, 100, 14) / np.ptp(x))


def _halves(x: Floats) -> Floats:
    return np.abs(x).max() * np.geomspace(1e-3, 30, 20)


def _pairs_of_rates(x: Floats) -> list[Sequence[float]]:
    """As in R, the first rate is the faster."""
    return [(fast, slow) for fast, slow in product(_log_rates(x), repeat=2) if fast > slow]


def _gompertz(x: Floats) -> list[Sequence[float]]:
    return [
        (np.exp(place / width), np.exp(-1 / width)) for place, width in product(_places(x), _signed_widths(x))
    ]


def _weibull(x: Floats) -> list[Sequence[float]]:
    places = _places(x)
    powers = np.geomspace(0.3, 10, 8)
    return [(-power * np.log(place), power) for place, power in product(places[places > 0], powers)]


class Starter(NamedTuple):
    """A curve in `input` and its parameters. `grid` gives values of the `nonlinear` ones from the input."""

    parameters: str
    curve: str
    nonlinear: str
    grid: Callable[[Floats], Sequence[Sequence[float]] | Floats]


STARTERS = {
    "SSasymp": Starter("Asym R0 lrc", "Asym + (R0 - Asym) * exp(-exp(lrc) * input)", "lrc", _log_rates),
    "SSasympOrig": Starter("Asym lrc", "Asym * (1 - exp(-exp(lrc) * input))", "lrc", _log_rates),
    "SSasympOff": Starter(
        "Asym lrc c0",
        "Asym * (1 - exp(-exp(lrc) * (input - c0)))",
        "lrc c0",
        lambda x: list(
            product(_log_rates(x), x.min() + np.ptp(x) * np.array([-3, -1, -0.3, -0.1, 0, 0.1, 0.4]))
        ),
    ),
    "SSbiexp": Starter(
        "A1 lrc1 A2 lrc2",
        "A1 * exp(-exp(lrc1) * input) + A2 * exp(-exp(lrc2) * input)",
        "lrc1 lrc2",
        _pairs_of_rates,
    ),
    "SSfpl": Starter(
        "A B xmid scal",
        "A + (B - A) * plogis((input - xmid) / scal)",
        "xmid scal",
        lambda x: list(product(_places(x), _widths(x))),
    ),
    "SSgompertz": Starter("Asym b2 b3", "Asym * exp(-b2 * b3^input)", "b2 b3", _gompertz),
    "SSlogis": Starter(
        "Asym xmid scal",
        "Asym * plogis((input - xmid) / scal)",
        "xmid scal",
        lambda x: list(product(_places(x), _signed_widths(x))),
    ),
    "SSmicmen": Starter("Vm K", "Vm * input / (K + input)", "K", _halves),
    "SSweibull": Starter(
        "Asym Drop lrc pwr", "Asym - Drop * exp(-exp(lrc) * input^pwr)", "lrc pwr", _weibull
    ),
}


def arguments_of(call: Node) -> dict[str, Node]:
    """A self-starter's arguments, by its own names for them: the input, and then the parameters."""
    names = ["input", *STARTERS[call.function].parameters.split()]
    given = {"input" if label == "x" else label: arg for label, arg in zip(call.labels, call.args) if label}
    unnamed = [arg for label, arg in zip(call.labels, call.args) if not label]
    given |= dict(zip([name for name in names if name not in given], unnamed))
    if len(call.args) != len(names) or given.keys() != set(names):
        raise call.error(f"write it as {call.function}({', '.join(names)}).")
    return {name: given[name] for name in names}


def spelt_out(node: Node) -> Node:
    """An expression with each self-starter's curve in its place."""
    if not node.mentions.functions & STARTERS.keys():
        return node
    node = replace(node, args=tuple(map(spelt_out, node.args)))
    if node.function not in STARTERS:
        return node
    given = arguments_of(node)

    def filled(piece: Node) -> Node:
        if piece.kind == "name":
            own = given[piece.value]
            return Node("group", None, (own,)) if own.kind in ("chain", "unary") else own
        args = tuple(map(filled, piece.args))
        return replace(piece, args=args, source=node.source, start=node.start, end=node.end)

    return filled(parse_expression(f"({STARTERS[node.function].curve})"))


@np.errstate(all="ignore")
def own_start(call: Node, curve: Expression, x: Floats, y: Floats, weights: Floats) -> Floats | None:
    """The best point of the grid, or None if the curve is defined at none. `curve` is on the rows of `x`."""
    starter = STARTERS[call.function]
    is_nonlinear = np.isin(starter.parameters.split(), starter.nonlinear.split())
    roots = np.sqrt(weights)
    best = None
    least = np.inf
    for point in starter.grid(x) if np.ptp(x) else ():
        values = np.ones(len(is_nonlinear))
        values[is_nonlinear] = point
        columns = (curve.gradients(values)[~is_nonlinear] * roots).T
        if np.isfinite(columns).all():
            values[~is_nonlinear], rss, *_ = np.linalg.lstsq(columns, y * roots, rcond=1e-7)
            if len(rss) and rss[0] < least:
                best = values
                least = rss[0]
    return best
