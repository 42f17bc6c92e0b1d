"""The margins of a smooth. A tensor product has one for each variable, and any other spline just one."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from typing import Protocol

import numpy as np

from formulacv.errors import ArgumentError, DataError
from formulacv.formula.frame import Frame
from formulacv.formula.language.syntax import Node
from formulacv.formula.reading import read_variable
from formulacv.formula.values import Factor, Floats, Rows, categories
from formulacv.models.gam.options import Request
from formulacv.resampling.stream import RRandom
from formulacv.solvers.smooths import thin_plate
from formulacv.solvers.smooths.bases import (
    Basis,
    Functions,
    cyclic_cubic,
    even_quantiles,
    natural_cubic,
    p_spline,
)

# As in mgcv, a thin-plate basis is built on at most this many of the distinct points.
MAX_KNOTS = 2000
# By the number of variables: how many functions a thin-plate basis has besides its polynomials.
_USUAL_WIGGLY = {1: 8, 2: 27, 3: 100, 4: 100}

Knots = Mapping[str, tuple[float, ...]]


class Margin(Protocol):
    """Some columns, each with the size of its penalty."""

    @property
    def penalty(self) -> Floats: ...
    def at(self, frame: Frame, rows: Rows) -> Floats: ...


@dataclass(frozen=True, eq=False)
class SplineMargin:
    """Splines of some variables. Unless they sum to zero, the first is the constant."""

    variables: tuple[Node, ...]
    functions: Functions
    penalty: Floats

    def at(self, frame: Frame, rows: Rows) -> Floats:
        return self.functions.at(points(self.variables, frame, rows))


@dataclass(frozen=True, eq=False)
class RandomMargin:
    """A dummy for each of a factor's levels, or without `levels` a number as it is. A new level has none."""

    variable: Node
    levels: tuple[str, ...]

    @property
    def penalty(self) -> Floats:
        return np.ones(len(self.levels) or 1)

    def at(self, frame: Frame, rows: Rows) -> Floats:
        if not self.levels:
            return points((self.variable,), frame, rows)
        return 1.0 * (
            level_codes(self.variable, self.levels, frame, rows)[:, None] == np.arange(len(self.levels))
        )


def margins_of(request: Request, frame: Frame, rows: Rows, knots: Knots) -> list[Margin]:
    """A term's margins, with their knots or levels learned from some rows."""
    if request.bases == ("re",):
        return [RandomMargin(variable, levels_of(variable, frame, rows)) for variable in request.variables]
    groups = [request.variables] if request.function == "s" else [(node,) for node in request.variables]
    margins: list[Margin] = []
    for variables, kind, size in zip(groups, request.bases, request.sizes):
        x = points(variables, frame, rows)
        count = size or (thin_plate.nullity(x.shape[1]) + _USUAL_WIGGLY[x.shape[1]])
        basis = _basis(request, variables, kind, count, x, knots)
        if request.function != "s" and kind in ("tp", "ps"):
            # A tensor's penalties mean most if each margin's coefficients are its values at even points.
            basis = basis.by_values_at(np.linspace(x.min(), x.max(), count))
        if request.function == "ti":
            basis = basis.summing_to_zero(x)
        margins.append(SplineMargin(variables, *basis.diagonalised()))
    return margins


def points(variables: tuple[Node, ...], frame: Frame, rows: Rows) -> Floats:
    """Some numeric variables, in a column each."""
    columns = []
    for variable in variables:
        if isinstance(frame.variable(variable), Factor):
            raise variable.error(
                f"{variable.text} is not numeric, so it cannot be smoothed. For a smooth at each level, "
                f'write s(x, by = {variable.text}); for a random effect, s({variable.text}, bs = "re").',
                DataError,
            )
        column = read_variable(frame, variable, rows)
        if column.ndim > 1:
            raise variable.error("a smooth's variable must be one column.", DataError)
        columns.append(column)
    return np.column_stack(columns)


def levels_of(variable: Node, frame: Frame, rows: Rows) -> tuple[str, ...]:
    """The levels that some rows have, or none if the variable is not a factor."""
    value = frame.variable(variable)
    if not isinstance(value, Factor):
        return ()
    return tuple(compress(value.levels, value.counts(rows)))


def level_codes(variable: Node, levels: tuple[str, ...], frame: Frame, rows: Rows) -> np.ndarray:
    """Each row's place among some levels, or -1."""
    return categories(frame.variable(variable)).codes_in(levels, rows)


def _basis(
    request: Request, variables: tuple[Node, ...], kind: str, count: int, x: Floats, knots: Knots
) -> Basis:
    names = " and ".join(variable.text for variable in variables)
    least = {"cc": 4, "ps": 4, "cr": 3, "tp": thin_plate.nullity(len(variables)) + 1}[kind]
    if count < least:
        raise request.node.error(f'k must be at least {least} for bs = "{kind}" of {names}.')
    given = _given_knots(variables, kind, count, knots)
    distinct = np.unique(x[:, 0])[:, None] if len(variables) == 1 else np.unique(x, axis=0)
    if len(distinct) < count or (np.ptp(distinct, axis=0) == 0).any():
        fewest = min(len(distinct), *(len(distinct) if np.ptp(column) else 1 for column in distinct.T))
        remedy = f"Write k = {fewest} or less" if fewest >= least else "Make it a plain term or a factor"
        raise request.node.error(
            f"{names} has only {fewest} distinct value{'s' * (fewest > 1)} in the rows used, and this smooth "
            f"needs {count}. {remedy}.",
            DataError,
        )
    if kind == "tp":
        return thin_plate.thin_plate(_thinned(distinct, x.mean(axis=0)), count)
    values = distinct[:, 0]
    if kind == "ps":
        low, high = values[[0, -1]] if given is None else given
        if low > values[0] or high < values[-1]:
            raise ArgumentError(f"the two knots for {names} must enclose its values.")
        return p_spline(low, high, count)
    if given is None or len(given) == 2:
        given = even_quantiles(values if given is None else np.union1d(values, given), count)
    return natural_cubic(given) if kind == "cr" else cyclic_cubic(given)


def _thinned(distinct: Floats, means: Floats) -> Floats:
    """The knots that mgcv draws from too many points. It sorts those of several variables as text."""
    if len(distinct) <= MAX_KNOTS:
        return distinct
    drawn = RRandom(1).positions(len(distinct), MAX_KNOTS, False)
    if distinct.shape[1] > 1:
        layout = "*".join(["%.15g"] * distinct.shape[1])
        drawn = np.argsort([layout % tuple(point) for point in (distinct - means).tolist()])[drawn]
    return distinct[np.sort(drawn)]


def _given_knots(variables: tuple[Node, ...], kind: str, count: int, knots: Knots) -> Floats | None:
    for variable in (variable for variable in variables if variable.text in knots):
        given = np.array(knots[variable.text])
        counts = {"cr": [count], "cc": [2, count], "ps": [2], "tp": []}[kind]
        if not counts:
            raise ArgumentError(f'a thin-plate spline takes no knots. For {variable.text}, write bs = "cr".')
        if len(given) not in counts:
            wanted = " or ".join(map(str, counts))
            raise ArgumentError(f'bs = "{kind}" takes {wanted} knots for {variable.text}; got {len(given)}.')
        return given
    return None
