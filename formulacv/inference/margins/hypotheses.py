"""marginaleffects' `hypothesis`: functions of a table's margins, with their derivatives."""

import re
from collections.abc import Callable, Iterable, Mapping
from itertools import combinations, pairwise
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, FormulaError, check_choice, listed, quoted, warn
from formulacv.formula.frame import Frame
from formulacv.formula.language.parser import parse_expression
from formulacv.formula.table import Table
from formulacv.formula.values import Floats, numbers
from formulacv.inference.hypothesis import with_places

# For each of R's names, the pairs of rows that are compared: the first of a pair against the second.
_PAIRS: dict[str, Callable[[list[int]], Iterable[tuple[int, int]]]] = {
    "reference": lambda rows: ((row, rows[0]) for row in rows[1:]),
    "revreference": lambda rows: ((rows[0], row) for row in rows[1:]),
    "sequential": lambda rows: ((later, row) for row, later in pairwise(rows)),
    "pairwise": lambda rows: ((later, row) for row, later in combinations(rows, 2)),
    "revpairwise": lambda rows: combinations(rows, 2),
}
_AGAINST_MEAN = ("meandev", "meanotherdev")
_NUMBERED = re.compile(r"(?<![\w.])b\d+(?![\w.])")
_FORMULA = re.compile(r"\s*(?:(\w*)\s*~)?\s*(\w+)\s*(?:\|(.+))?")


class Quantities(NamedTuple):
    """The rows of a table of margins, each with its derivatives by the whitened coefficients."""

    labels: list[Mapping[str, object]]
    estimates: Floats
    gradients: Floats
    # Where R would put each row: it sorts them by these. None if that is where they are.
    ranks: list[tuple[Any, ...]] | None = None
    # The value that each is tested against.
    null: float = 0.0


def under(hypothesis: object, margins: Quantities) -> Quantities:
    """What is tested in place of the margins."""
    if hypothesis is None:
        return margins
    if isinstance(hypothesis, Real) and np.isfinite(float(hypothesis)):
        return margins._replace(null=float(hypothesis))
    shown = margins.labels
    margins = _in_r_order(margins)
    if isinstance(hypothesis, str) and not re.search("[=<>]", hypothesis):
        return _compared(hypothesis, margins)
    given = np.asarray(hypothesis, object)
    is_text = given.size and all(isinstance(item, str) for item in given.flat)
    if is_text:
        tested = _stacked([_equation(str(text), margins) for text in given.flat])
    else:
        tested = _weighted(hypothesis, margins)
    if margins.labels != shown and (not is_text or any(map(_NUMBERED.search, given.flat))):
        warn(
            "hypothesis counts the rows in R's order, which is not that of this table without it: "
            f"{listed(_names(margins.labels, list(shown[0])), 12)}."
        )
    return tested


def _in_r_order(margins: Quantities) -> Quantities:
    """A script's b1 and b2 must mean here what they meant in R."""
    if margins.ranks is None:
        return margins
    order = sorted(range(len(margins.ranks)), key=margins.ranks.__getitem__)
    return Quantities(
        [margins.labels[at] for at in order], margins.estimates[order], margins.gradients[order]
    )


class _Row(NamedTuple):
    labels: Mapping[str, object]
    estimate: float
    gradient: Floats


def _stacked(rows: list[_Row], null: float = 0.0) -> Quantities:
    labels, estimates, gradients = zip(*rows)
    return Quantities(list(labels), np.array(estimates), np.array(gradients), null=null)


def _weighted(hypothesis: object, margins: Quantities) -> Quantities:
    """A vector of weights for the margins, or a matrix with such a vector in each column."""
    count = len(margins.estimates)
    weights = np.asarray(hypothesis)
    is_numeric = weights.dtype.kind in "iuf" and weights.size and np.isfinite(weights).all()
    if not is_numeric or weights.ndim not in (1, 2) or len(weights) != count:
        raise ArgumentError(
            "hypothesis must be an equation such as 'b1 = b2', a comparison such as '~ pairwise', a number, "
            f"or a weight for each of the {count} rows of the table; got {quoted(hypothesis)}."
        )
    columns = weights.reshape(count, -1).T
    names = hypothesis.columns if isinstance(hypothesis, pd.DataFrame) else ["custom"] * len(columns)
    rows = []
    for name, column in zip(names, columns):
        # A margin that has no weight may be NaN.
        used = column != 0
        estimate = column[used] @ margins.estimates[used]
        rows.append(_Row({"hypothesis": name}, estimate, column[used] @ margins.gradients[used]))
    return _stacked(rows)


def _equation(text: str, margins: Quantities) -> _Row:
    """The left side less the right. The margins go by b1, b2 and so on, or by their names."""
    sides = re.split("==?", text)
    if len(sides) != 2 or re.search("[<>]", text):
        raise ArgumentError(
            f"the hypothesis {text!r} must be one equation, such as 'b1 = b2'. For a one-sided test, halve "
            "its p-value if the estimate has the sign of the alternative."
        )
    count = len(margins.estimates)
    names = [f"b{at + 1}" for at in range(count)]
    own = _names(margins.labels, [key for key in margins.labels[0] if key != "contrast"])
    is_numbered = _NUMBERED.search(text) and not set(own) & set(names)
    names = names if is_numbered else own
    try:
        node = parse_expression("({}) - ({})".format(*(with_places(side, names) for side in sides)))
        used = sorted({int(name) for name in node.names() if name.isdecimal()})
        sizes = np.linalg.norm(margins.gradients[used], axis=1)
        # Each step is a small share of the margin, or of its uncertainty if the margin is zero.
        steps = 1e-5 * np.where(margins.estimates[used] != 0, np.abs(margins.estimates[used]), sizes + 1e-300)
        steps = np.maximum(steps, 1e-8 * sizes)
        moves = np.vstack([np.zeros(len(used)), np.diag(steps), -np.diag(steps)])
        points = pd.DataFrame(margins.estimates[used] + moves, columns=[str(at) for at in used])
        if not used or len(used) < len(set(node.names()) - {"pi"}):
            raise FormulaError("an unknown name")
        values = numbers(Frame(Table(points)).variable(node))
    except (FormulaError, IndexError):
        raise ArgumentError(
            f"cannot read the hypothesis {text!r}. The table's rows are b1 to b{count}, or by name "
            f"{listed(own)}."
        ) from None
    slopes = np.subtract(*np.split(values[1:], 2)) / (2 * steps)
    return _Row({"hypothesis": "".join(text.split())}, values[0], slopes @ margins.gradients[used])


def _names(labels: list[Mapping[str, object]], keys: list[str]) -> list[str]:
    """Each row's labels under those of the `keys` in which the rows differ."""
    varying = [key for key in keys if len({str(row[key]) for row in labels}) > 1] or keys[:1]
    return [" ".join(_text(row[key]) for key in varying) for row in labels]


def _text(label: object) -> str:
    return f"{label:g}" if isinstance(label, float) else str(label)


def _compared(text: str, margins: Quantities) -> Quantities:
    """A formula such as ``ratio ~ reference | term``: how to compare, which rows, and within what groups."""
    parts = _FORMULA.fullmatch(text)
    if not parts:
        raise ArgumentError(f"cannot read the hypothesis {text!r}; write it as 'b1 = b2' or '~ pairwise'.")
    is_ratio = (
        check_choice("hypothesis's left side", parts[1] or "difference", ["difference", "ratio"]) == "ratio"
    )
    kind = check_choice("hypothesis", parts[2], [*_PAIRS, *_AGAINST_MEAN])
    keys = list(margins.labels[0])
    within = (
        [check_choice("hypothesis's group", key.strip(), keys) for key in parts[3].split("+")]
        if parts[3]
        else []
    )
    groups: dict[tuple[object, ...], list[int]] = {}
    for at, row in enumerate(margins.labels):
        groups.setdefault(tuple(row[key] for key in within), []).append(at)
    both = np.column_stack([margins.estimates, margins.gradients])
    rows = []
    for group, members in groups.items():
        own = _names([margins.labels[at] for at in members], [key for key in keys if key not in within])
        names = {at: f"({name})" for at, name in zip(members, own)}
        for at, others, other_name in _opponents(kind, names):
            first = both[at]
            second = both[others].mean(axis=0)
            label = dict(
                zip(within, group), hypothesis=f"{names[at]} {'/' if is_ratio else '-'} {other_name}"
            )
            if is_ratio:
                ratio = first[0] / second[0]
                rows.append(_Row(label, ratio, (first[1:] - ratio * second[1:]) / second[0]))
            else:
                rows.append(_Row(label, first[0] - second[0], first[1:] - second[1:]))
    if not rows:
        raise ArgumentError(
            f"the hypothesis {text!r} needs at least two rows to compare; add by= or variables."
        )
    return _stacked(rows, null=float(is_ratio))


def _opponents(kind: str, names: dict[int, str]) -> list[tuple[int, list[int], str]]:
    """Each row that is compared, the rows whose mean it is set against, and what those are called."""
    rows = list(names)
    if kind in _PAIRS:
        return [(at, [other], names[other]) for at, other in _PAIRS[kind](rows)]
    if len(rows) < 2:
        return []
    if kind == "meandev":
        return [(at, rows, "Mean") for at in rows]
    return [(at, [other for other in rows if other != at], "Mean (other)") for at in rows]
