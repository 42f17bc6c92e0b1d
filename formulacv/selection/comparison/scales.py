"""Puts models of y, log(y), sqrt(y) and their differences on one scale, so that their errors compare."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from formulacv.errors import ArgumentError
from formulacv.formula.frame import Frame
from formulacv.formula.language.syntax import Node
from formulacv.formula.values import Floats, Rows, numbers, take
from formulacv.sample.sample import Sample

_LOG_BASES = {"log": math.e, "log1p": math.e, "log2": 2.0, "log10": 10.0}


@dataclass(frozen=True)
class Scale:
    """The response is `outer[0] * curve(inner[0] * y + inner[1]) + outer[1]`, for y the value of `core`."""

    core: Node
    curve: str = ""
    inner: tuple[float, float] = (1.0, 0.0)
    outer: tuple[float, float] = (1.0, 0.0)

    def inside(self, y: Floats) -> Floats:
        """What the curve is taken of."""
        return self.inner[0] * y + self.inner[1]

    def smearing(self, residuals: Floats, weights: Floats | None) -> tuple[float, float, float]:
        """The means of the residuals' exponentials, of the residuals and of their squares."""
        errors = residuals / self.outer[0]
        with np.errstate(over="ignore"):
            return tuple(np.average([np.exp(errors * (self.curve == "log")), errors, errors**2], 1, weights))

    def back(self, predicted: Floats, factor: float = 1.0, mean: float = 0.0, square: float = 0.0) -> Floats:
        """The mean of y at these predictions, given what `smearing` gives."""
        values = (predicted - self.outer[1]) / self.outer[0]
        with np.errstate(over="ignore"):
            if self.curve:
                values = np.exp(values) if self.curve == "log" else values**2 + 2 * values * mean + square
        return (factor * values - self.inner[1]) / self.inner[0]

    def log_jacobian(self, y: Floats) -> Floats:
        """What each row's log density gains on becoming one of y. NaN for the root of a zero."""
        inside = self.inside(y)
        run = {"log": inside, "sqrt": 2 * np.sqrt(np.abs(inside))}.get(self.curve, np.ones(len(y)))
        return np.log(abs(self.outer[0] * self.inner[0]) / np.where(run > 0, run, np.nan))


@dataclass(frozen=True)
class Difference:
    """The response is `slope` times `levels` after a difference at each of `lags`, plus `shift`."""

    levels: Node
    lags: tuple[int, ...]
    slope: float = 1.0
    shift: float = 0.0


def differences_to_sum(
    responses: Sequence[Node], sample: Sample, as_they_are: Collection[str]
) -> dict[str, Difference]:
    """The responses that are differences, by key, if they have to be summed to meet the others."""
    distinct = {node.key: node for node in responses}
    if len(distinct) < 2 or not sample.has_rows or as_they_are:
        return {}
    first, *others = (_unwrapped(node, sample.frame).core for node in distinct.values())
    if all(_same(first, other, sample.frame, sample.rows) for other in others):
        return {}
    found = {key: _as_difference(node, sample.frame) for key, node in distinct.items()}
    return {key: difference for key, difference in found.items() if difference}


def _as_difference(node: Node, frame: Frame) -> Difference | None:
    scale = _unwrapped(node, frame)
    levels = scale.core
    lags: tuple[int, ...] = ()
    while frame.table.is_timed(levels) and (shift := frame.shift(levels)) and shift.order:
        lags += shift.lags * shift.order
        levels = frame.sources(levels)[0].bare
    return Difference(levels, lags, *scale.outer) if lags and not scale.curve else None


def common_scale(
    responses: Sequence[Node], sample: Sample, as_they_are: Collection[str]
) -> tuple[Node, dict[str, Scale]]:
    """What the errors are measured in, and how to get there from each response that is something else.

    The responses whose keys are in `as_they_are` are a glm's, and cannot be moved to another scale.
    """
    first, *others = {node.bare.key: node for node in responses}.values()
    if all(_same(first, other, sample.frame, sample.rows) for other in others):
        return first, {}
    scales = {node.key: _unwrapped(node, sample.frame) for node in responses}
    target = scales[first.key].core
    moved = {key: scale for key, scale in scales.items() if scale != Scale(scale.core)}
    for node in others:
        if moved.keys() & as_they_are or not _same(target, scales[node.key].core, sample.frame, sample.rows):
            advice = "; only y, log(y), sqrt(y) and their differences, shifted or scaled, share a scale."
            raise ArgumentError(
                f"the responses {first.text} and {node.text} cannot be compared. Give all one response"
                + ("." if as_they_are else advice)
            )
    return target, moved


def _same(a: Node, b: Node, frame: Frame, rows: Rows) -> bool:
    """Whether two responses have the same values, however they are written."""
    if a.key == b.key:
        return True
    x = frame[a]
    y = frame[b]
    plain = isinstance(x, np.ndarray) and isinstance(y, np.ndarray)
    return plain and np.array_equal(numbers(take(x, rows)), numbers(take(y, rows)))


def _unwrapped(node: Node, frame: Frame) -> Scale:
    """Peel constants and at most one log or root off a response."""
    node = node.bare
    if node.key in frame.table.outside:
        return Scale(node)
    varying = [at for at, arg in enumerate(node.args) if frame[arg] is not None and len(frame[arg]) > 1]
    if len(varying) != 1 or node.kind not in ("call", "chain", "unary") or frame.learns(node):
        return Scale(node)
    inside = _unwrapped(node.args[varying[0]], frame)
    constants = [
        0.0 if at in varying else float(numbers(frame[arg])[0])
        for at, arg in enumerate(node.args)
        if at in varying or isinstance(frame[arg], np.ndarray)
    ]
    if len(constants) != len(node.args):
        return Scale(node)
    name = node.function.rpartition(".")[2]
    is_root = name == "sqrt" or (node.value == ("^",) and constants == [0.0, 0.5] and varying == [0])
    if (name in _LOG_BASES or is_root) and not inside.curve:
        base = math.e if is_root else next(filter(None, constants), _LOG_BASES[name])
        inner = (inside.outer[0], inside.outer[1] + (name == "log1p"))
        return Scale(inside.core, "sqrt" if is_root else "log", inner, (1 / math.log(base), 0.0))
    slope, shift = inside.outer
    if node.kind == "unary" and node.value == "-":
        return replace(inside, outer=(-slope, -shift))
    signs = (
        (node.value[0].replace("-", "+").replace("/", "*"), *node.value) if node.kind == "chain" else ("",)
    )
    if set(signs) <= {"+", "-"}:
        own = 1 if signs[varying[0]] == "+" else -1
        added = sum(value if sign == "+" else -value for sign, value in zip(signs, constants))
        return replace(inside, outer=(own * slope, own * shift + added))
    others = [pair for at, pair in enumerate(zip(signs, constants)) if at not in varying]
    if set(signs) <= {"*", "/"} and signs[varying[0]] == "*" and all(value for _, value in others):
        factor = math.prod(value if sign == "*" else 1 / value for sign, value in others)
        return replace(inside, outer=(factor * slope, factor * shift))
    return Scale(node)
