"""Where a formula's terms are smooth in a variable, and the step by which to take their derivative."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from formulacv.formula.frame import Frame
from formulacv.formula.functions.indicators import Selection
from formulacv.formula.language.syntax import Node
from formulacv.formula.values import EVERY_ROW, Factor, Floats, Logical, Matrix, Value, numbers

# The longest step, as a share of the variable's standard deviation.
_STEP = 1e-5
# A step is short enough once a tenth of it gives the same slope, to this relative tolerance.
_AGREEMENT = 1e-7
_MOST_SHORTENINGS = 30
_STEP_FUNCTIONS = {"floor", "ceiling", "ceil", "round", "trunc", "sign", "as.integer"}
_STEP_OPERATORS = {"%/%", "%%"}


def mentions(node: Node, variable: Node) -> bool:
    """Whether a variable occurs anywhere in an expression."""
    return any(inner.key == variable.key for inner in node.walk())


def is_indicators(node: Node, frame: Frame) -> bool:
    """Whether a node is a call of fixest's `i()`, and not of the caller's function of that name."""
    return node.function == "i" and isinstance(coding_of(frame[node]), Selection)


def coding_of(value: Value) -> object:
    """The contrasts that a factor carries, if it is a factor and has any."""
    return value.contrast if isinstance(value, Factor) else None


def jumps_in(node: Node, variable: Node, frame: Frame) -> Iterator[Node]:
    """The outermost parts that jump as a variable moves; and the variable itself, wherever it is in none."""
    if node.key == variable.key:
        yield node
    elif mentions(node, variable):
        rounds = re.sub(r"^(np|numpy|math)\.", "", node.function) in _STEP_FUNCTIONS
        divides = node.kind == "chain" and not _STEP_OPERATORS.isdisjoint(node.value)
        is_category = isinstance(frame[node], Factor | Logical) and not is_indicators(node, frame)
        if rounds or divides or is_category:
            yield node
        else:
            yield from (part for arg in node.args for part in jumps_in(arg, variable, frame))


def step_sizes(
    frame: Frame, nodes: Sequence[Node], variable: Node, held: Sequence[Node], spread: float
) -> Floats:
    """For each row, a step over which `nodes` are as good as straight; NaN where they have no derivative.

    One step cannot serve every row, since ``asinh(income)`` bends within a dollar of zero and hardly at all
    near a million. The parts that are `held` do not move.
    """
    x = frame[variable]
    steps = np.full(len(frame), _STEP * spread)
    curves = [curve for node in nodes for curve in _curves(node, variable, held, frame)]
    if not curves or not isinstance(x, np.ndarray) or x.dtype.kind not in "iuf":
        return steps

    def columns(values: Floats) -> Floats:
        moved = frame.varied(curves, {variable.key: values} | {node.key: frame[node] for node in held})
        found = [moved[curve] for curve in curves]
        return np.column_stack(
            [value.at(EVERY_ROW) if isinstance(value, Matrix) else numbers(value) for value in found]
        )

    def slopes(steps: Floats) -> Floats:
        return (columns(x + steps) - columns(x - steps)) / ((x + steps) - (x - steps))[:, None]

    with np.errstate(all="ignore"):
        levels = columns(x.astype(float))
        usable = np.isfinite(levels).all(axis=1)
        typical_slope = levels[usable].std(axis=0) / spread
        rounding = 1e-14 * np.abs(levels[usable]).max(axis=0)
        pending = usable.copy()
        coarse = slopes(steps)
        for _ in range(_MOST_SHORTENINGS):
            fine = slopes(steps / 10)
            allowed = _AGREEMENT * (np.abs(fine) + typical_slope) + rounding / (steps[:, None] / 10)
            # A step of nothing, or one that leaves the function's domain, gives NaN and so stays pending.
            pending &= ~(np.abs(coarse - fine) <= allowed).all(axis=1)
            if not pending.any():
                break
            steps[pending] /= 10
            coarse = fine
    if any(frame.shift(inner) and mentions(inner, variable) for node in nodes for inner in node.walk()):
        # A lag reads other rows, which must all move alike.
        steps[:] = steps[~pending].min(initial=np.inf)
    steps[pending] = np.nan
    return steps


def _curves(node: Node, variable: Node, held: Sequence[Node], frame: Frame) -> Iterator[Node]:
    """The outermost parts that are numeric functions of the variable in its own row."""
    if node.key in [variable.key, *(part.key for part in held)] or not mentions(node, variable):
        return
    if isinstance(frame[node], Factor | Logical) or any(map(frame.shift, node.walk())):
        yield from (curve for arg in node.args for curve in _curves(arg, variable, held, frame))
    else:
        yield node
