"""Learns a formula's terms from a table that is only ever seen one partition at a time.

A few rows, the *exemplar*, are brought back to represent the table: one for each level, the extremes, and
values spread out as a polynomial needs them. The code for data in memory learns from those. What depends on
every row, such as a mean or an orthogonal basis, is then corrected from sums that each partition reports.
Quantiles cannot be worked out from such sums, so they are refused.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from copy import copy
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulacv.errors import DataError, LimitError
from formulacv.formula.design.monomials import monomials
from formulacv.formula.external.codings import find_coder
from formulacv.formula.external.transforms import stateful_class
from formulacv.formula.frame import Frame, _Learned
from formulacv.formula.functions import Seen, builtin
from formulacv.formula.functions.factors import CONTRASTS
from formulacv.formula.functions.groups import SUMMARIES
from formulacv.formula.functions.polynomials import MAX_DEGREE, Orthogonal, basis_triangles
from formulacv.formula.functions.summaries import means, scale
from formulacv.formula.language.syntax import Node
from formulacv.formula.polynomial_basis import newton
from formulacv.formula.table import Table
from formulacv.formula.times import dated
from formulacv.formula.values import (
    EVERY_ROW,
    Factor,
    Floats,
    Logical,
    Matrix,
    Rows,
    Times,
    Value,
    categories,
    missing,
    numbers,
    stray_text,
    take,
)
from formulacv.sample.partitioned.passes import Partitions

Positions = NDArray[np.intp]

MAX_LEVELS = 10_000
# The rows on which the caller's own function is tried, to see whether it looks across rows.
_TRIAL_ROWS = 1024

_BY_SUMS = {"mean", "sd", "var", "sum", "scale", "poly", "polym"}
_BY_EXTREMES = {"min", "max", "range", "cut", "bs", "ns"}
_BY_LEVELS = {"factor", "ordered", "relevel", "C"}
_BY_CODES = {"as.numeric", "as.double", "as.integer", "unclass"}
_SUMMARIES = {"mean", "sd", "var", "sum", "min", "max", "range"}


class ExemplarFrame(Frame):
    """A frame on a few rows of a larger table, whose terms have learned from all of it."""

    relearning = False

    @classmethod
    def empty(cls, table: Table) -> "ExemplarFrame":
        frame = cls(table)
        frame._learned = {key: _Learned(value) for key, value in table.outside.items()}
        return frame

    def on_rows(self, data: pd.DataFrame) -> "ExemplarFrame":
        """Other exemplar rows, with what has been learned so far."""
        frame = ExemplarFrame(Table(data, kept=False))
        frame.table.functions = self.table.functions
        frame._learned = dict(self._learned)
        frame.table.contrasts = self.table.contrasts
        frame.relearning = self.relearning
        return frame

    def forgetting(self, calls: Iterable[Node] = ()) -> "ExemplarFrame":
        """This frame without its rows, nor what `calls` have learned."""
        frame = self.on_rows(self.table.whole().iloc[:0])
        for call in calls:
            frame._learned.pop(call.key, None)
        return frame

    def per_row(self, node: Node) -> bool:
        if node.kind == "name":
            return node.value in self.table
        return _name(node) not in _SUMMARIES and any(map(self.per_row, node.args))

    def stages(self, nodes: Iterable[Node]) -> list[list[Node]]:
        """The calls that learn from the rows. Those in one stage need only those of the stages before."""
        found: list[dict[str, Node]] = []

        def depth(node: Node) -> int:
            below = max(map(depth, node.args), default=0)
            if not self._may_learn(node):
                return below
            found.extend([{}] * (below == len(found)))
            found[below][node.key] = node
            return below + 1

        for node in nodes:
            depth(node)
        return [list(stage.values()) for stage in found]

    def _may_learn(self, node: Node) -> bool:
        """Refuses whatever needs all the rows at once."""
        name = _name(node)
        is_variable = node.kind == "name" and node.text not in CONTRASTS | SUMMARIES
        if is_variable and node.value not in self.table and not find_coder(node.value, self.table.functions):
            self[node]
        if (
            node.kind == "name"
            and node.value in self.table
            and self.table.series(node.value).dtype.kind == "M"
        ):
            # One time of day, in any piece, makes the whole column count in seconds.
            return True
        if node.kind == "chain" and "%in%" in node.value and any(map(self.per_row, node.args[1:])):
            raise _refusal(node, "looks values up in a whole column", "List them, as in x %in% c(1, 2).")
        if not name or not any(map(self.per_row, node.args)):
            return False
        if stateful_class(node, self.table.functions):
            fix = "Write scale(x) or scale(x, scale = FALSE), or ns() with knots, or make the column first."
            raise _refusal(node, "is a stateful transform, which patsy runs in memory", fix)
        if builtin(node.function) is None:
            if node.value not in self.table.functions:
                self[node]
            return True
        if name in ("median", "quantile", "IQR"):
            raise _refusal(node, "needs the rows in order", "Work it out first, and write the number.")
        if getattr(builtin(node.function), "sees", False) and name not in _BY_SUMS | _BY_EXTREMES | {"cbind"}:
            raise _refusal(node, "looks across the rows", "Make the column first.")
        if name in ("c", "rep"):
            raise _refusal(node, "joins whole columns", "Make the column first.")
        given = _arguments(node)
        if name in ("bs", "ns") and "df" in given and "knots" not in given:
            fix = "Give knots = c(...) and Boundary.knots = c(...) in place of df."
            raise _refusal(node, "puts its knots at quantiles", fix)
        if name == "difftime" and "units" not in given:
            raise _refusal(node, "takes its unit from the smallest difference", "Give units = 'days'.")
        if name in ("poly", "polym"):
            return "raw" not in given or given["raw"].text not in ("TRUE", "T", "True")
        if name in _BY_LEVELS:
            return name in ("relevel", "C") or len(node.args) > 1
        return name in _BY_SUMS | _BY_EXTREMES | _BY_CODES

    def exemplar_for(self, calls: Sequence[Node], data: pd.DataFrame) -> pd.DataFrame:
        """The rows of one piece that `calls` must see in order to learn."""
        piece = self.applied_to(data)
        found = [np.zeros(1, np.intp)]
        for call in calls:
            name = _name(call)
            degree = 1
            if call.kind == "name" and isinstance(times := piece.table.value(call.value), Times):
                found.append(np.flatnonzero(times.values % 86400 > 0)[:1])
            if name in ("poly", "polym"):
                constants = (piece[arg] for arg in call.args if not self.per_row(arg))
                degree = max(
                    [1, *(constant[0] for constant in constants if isinstance(constant, np.ndarray))]
                )
            for arg in filter(self.per_row, call.args):
                value = piece[arg]
                if builtin(call.function) is None:
                    found += [np.arange(min(len(value), _TRIAL_ROWS)), np.flatnonzero(missing(value))[:1]]
                if name in _BY_LEVELS:
                    found.append(exemplar_of(arg, categories(value)))
                elif not (isinstance(value, Factor) and value.text):
                    found.append(exemplar_of(arg, value, int(min(degree, MAX_DEGREE))))
        return data.iloc[np.unique(np.concatenate(found))]

    def learn(self, calls: Sequence[Node]) -> list[Node]:
        """Learn from the rows here. Returns the calls that are not right until they are given their sums."""
        for call in calls:
            self[call]
        looked = [call for call in calls if call.key in self._learned and self._learned[call.key].from_rows]
        for call in looked:
            if builtin(call.function) is None:
                raise _refusal(call, "looks across the rows", "Make the column first.")
        return [call for call in looked if _name(call) in _BY_SUMS]

    def sums(self, calls: Sequence[Node], data: pd.DataFrame) -> list[list[Any]]:
        """What one piece tells each call: for each input, triangles or else a count, mean and scatter."""
        piece = self.applied_to(data)
        return [self._sums(call, piece) for call in calls]

    def _sums(self, call: Node, piece: Frame) -> list[Any]:
        values = (piece[arg] for arg in call.args if self.per_row(arg))
        inputs = [x[np.isfinite(x)] for value in values for x in _columns(value)]
        if bases := getattr(self._learned[call.key].transform, "bases", None):
            return [basis_triangles(variable.basis, x) for variable, x in zip(bases, inputs)]
        return [[(len(x), means(x)[0], len(x) * x.var())] if len(x) else [] for x in inputs]

    def settle(self, call: Node, sums: list[Any]) -> None:
        """Put a call right, from the `sums` of all pieces, joined input by input."""
        learned = self._learned[call.key]
        name = _name(call)
        transform: Any = learned.transform
        del self._values[call.key]
        if name in ("poly", "polym"):
            bases = tuple(
                Orthogonal(variable.basis, own.copy) for variable, own in zip(transform.bases, sums)
            )
            self._learned[call.key] = replace(learned, transform=replace(transform, bases=bases))
            return
        if name != "scale" and not np.isfinite(numbers(learned.constant)).all():
            # The rows here include any that is infinite.
            return
        counts, centres, scatters = np.array([moments for own in sums for moments in own]).T
        total = sum(Fraction(count) * Fraction(centre) for count, centre in zip(counts, centres))
        n = counts.sum()
        mean = float(total / Fraction(counts.sum()))
        scatter = scatters.sum() + counts @ (centres - mean) ** 2
        if name == "scale":
            given = _arguments(call)
            shift, unit = transform.args
            on = {key: key not in given or _is_true(self[given[key]]) for key in ("center", "scale")}
            shift = float(mean) if on["center"] else shift
            if on["scale"]:
                unit = float(np.sqrt((scatter + n * (mean - shift) ** 2) / max(n - 1, 1)))
            frozen = scale(np.empty(0), shift, unit, seen=Seen(-1, EVERY_ROW))
            self._learned[call.key] = replace(learned, transform=frozen.transform)
            return
        constants = (arg for arg, label in zip(call.args, call.labels) if not label and not self.per_row(arg))
        value = {
            "mean": lambda: mean,
            "var": lambda: scatter / (n - 1),
            "sd": lambda: np.sqrt(scatter / (n - 1)),
            "sum": lambda: float(total) + sum(np.nansum(numbers(self[arg])) for arg in constants),
        }[name]()
        self._learned[call.key] = replace(learned, constant=dated(learned.constant, np.array([value], float)))


def learned(
    partitions: Partitions, frame: ExemplarFrame, stages: list[list[Node]], rough: Collection[str] = ()
) -> ExemplarFrame:
    """Teach `frame` each stage's calls: a pass for their exemplar, and one for sums unless `rough`."""
    for calls in stages:
        choose = partial(frame.forgetting().exemplar_for, calls)
        rows = partitions.reduce(choose, partial(_thinned, choose))
        if rows is None:
            raise DataError("the data has no rows.")
        frame = frame.on_rows(stacked([frame.table.whole(), rows]))
        if unsettled := [call for call in frame.learn(calls) if call.key not in rough]:
            sums = partitions.reduce(partial(frame.forgetting().sums, unsettled), _joined)
            for call, own in zip(unsettled, sums or ()):
                frame.settle(call, own)
    return frame


def _thinned(choose: Callable[[pd.DataFrame], pd.DataFrame], pieces: list[pd.DataFrame]) -> pd.DataFrame:
    return choose(stacked(pieces))


def _joined(pieces: list[list[Any]]) -> list[Any]:
    return [[[piece for own in sums for piece in own] for sums in zip(*call)] for call in zip(*pieces)]


def exemplar_rows(variables: Sequence[Node], piece: Frame, rows: Rows) -> Positions:
    """The positions among `rows` from which a design gets its levels and a well-conditioned basis."""
    found = [np.zeros(1, np.intp)]
    bases: dict[str, Node] = {}
    degrees: dict[str, int] = {}
    for node in variables:
        if isinstance(piece[node], Factor | Logical):
            found.append(exemplar_of(node, take(piece[node], rows)))
        elif len(piece) > 1 and (written := monomials(node, piece)):
            bases |= written.bases
            degrees |= {key: max(degrees.get(key, 1), written.degree(key)) for key in written.bases}
    found += [exemplar_of(node, take(piece[node], rows), degrees[key]) for key, node in bases.items()]
    return np.unique(np.concatenate(found))


def exemplar_of(node: Node, value: Value, degree: int = 1) -> Positions:
    """A position for each level, or else for each Newton knot and each kind of value that is not finite."""
    if isinstance(value, Factor | Logical):
        factor = categories(value)
        places = np.full(len(factor.levels) + 1, -1)
        places[factor.codes] = np.arange(len(factor))
        if (places[:-1] >= 0).sum() > MAX_LEVELS:
            raise node.error(
                f"{node.text} has more than {MAX_LEVELS:,} levels, the limit on a Dask DataFrame: "
                + ((factor.text and stray_text(factor)) or "pool some, or leave it out."),
                LimitError,
            )
        return places[places >= 0]
    found: list[Any] = []
    for x in _columns(value):
        if not (usable := np.isfinite(x)).all():
            found += [kind(x).argmax() for kind in (np.isnan, np.isposinf, np.isneginf)]
        places = np.flatnonzero(usable)
        if len(x := x if len(places) == len(x) else x[places]):
            knots = newton(x, degree).knots if degree > 1 else ()
            found += list(places[[x.argmin(), x.argmax(), *((x == knot).argmax() for knot in knots)]])
    return np.array(found, np.intp)


def stacked(pieces: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Pieces end to end. Categories that differ among them are pooled and sorted, as `astype` makes them."""
    pieces = [piece for piece in pieces if len(piece)] or pieces[:1]
    whole = pd.concat(pieces)
    for at, dtypes in enumerate(zip(*(piece.dtypes for piece in pieces))):
        kinds = [dtype for dtype in dtypes if isinstance(dtype, pd.CategoricalDtype)]
        if any(not kind.categories.equals(kinds[0].categories) for kind in kinds):
            if any(kind.ordered for kind in kinds):
                raise DataError(
                    f"column {whole.columns[at]!r} is ordered, but its categories differ between partitions. "
                    "Give them all one pd.CategoricalDtype, with astype."
                )
            levels = pd.Index([level for kind in kinds for level in kind.categories]).unique().sort_values()
            whole.isetitem(at, pd.Categorical(whole.iloc[:, at].astype(object), levels))
    return whole


def _columns(value: Value) -> list[Floats]:
    return list(value.at(EVERY_ROW).T) if isinstance(value, Matrix) else [numbers(value)]


def _name(node: Node) -> str:
    return node.function.rpartition(".")[2] if node.function.startswith(("np.", "numpy.")) else node.function


def _arguments(call: Node) -> dict[str, Node]:
    """A built-in call's arguments, by the names that R would match them to."""
    function = copy(builtin(call.function))
    assert function
    function.run = lambda *rest, **named: named
    function.sees = False
    matched = function.call(call.labels, call.args, Seen(-1, EVERY_ROW))
    return {name: arg for name, arg in matched.items() if arg.kind != "literal" or arg.value is not None}


def _is_true(value: Value) -> bool:
    return isinstance(value, Logical) and bool(value.values[0])


def _refusal(node: Node, reason: str, fix: str) -> Exception:
    return node.error(f"{node.text} {reason}, so it cannot be learned from Dask's partitions. {fix}")
