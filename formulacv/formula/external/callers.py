"""Calls the user's own Python functions from a formula."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from formulacv.errors import FormulaCVError, FormulaError
from formulacv.formula.external.pickled import Pickled
from formulacv.formula.functions import Frozen, Seen
from formulacv.formula.language.syntax import Node
from formulacv.formula.storage import to_python, to_value
from formulacv.formula.times import as_type_of, is_time
from formulacv.formula.values import EVERY_ROW, Factor, Matrix, Value, numbers, take


@dataclass(frozen=True, eq=False)
class Arguments:
    """The arguments of a call to Python code, with gaps at `places` for the columns of data."""

    labels: tuple[str | None, ...]
    constants: tuple[object, ...]
    places: tuple[int, ...]

    def filled(self, columns: Sequence[object]) -> tuple[list[object], dict[str, object]]:
        """The positional and the named arguments, with `columns` in the gaps."""
        values = list(self.constants)
        for at, column in zip(self.places, columns):
            values[at] = column
        positional = [value for label, value in zip(self.labels, values) if not label]
        named = {label: value for label, value in zip(self.labels, values) if label}
        return positional, named


@dataclass(frozen=True, eq=False)
class RowByRow:
    """The user's function, with its constant arguments fixed, as a function of its columns alone."""

    function: Pickled
    arguments: Arguments
    # If it returns dates or date-times, an empty value in the unit that they had in the fit.
    like: Value | None = None

    def __call__(self, *columns: Value) -> Value:
        positional, named = self.arguments.filled([to_python(column) for column in columns])
        try:
            result = self.function.item(*positional, **named)
        except Exception as error:
            raise FormulaError(f"your function raised {type(error).__name__}: {error}") from error
        if result is None:
            raise FormulaError("your function returned None.")
        value = to_value(result, copy=True)
        return as_type_of(self.like, value) if self.like is not None and is_time(value) else value


class AcrossRows(RowByRow):
    """A function whose value in one row depends on other rows, so that we cannot freeze what it learns."""

    def refusal(self, node: Node) -> FormulaCVError:
        return node.error(
            f"{node.value}() gives each row a value that depends on the other rows, so it would mean "
            "something else on new rows. Make the column first, or use scale(), mean() or quantile(), "
            "which are frozen."
        )


def call(
    function: Pickled, labels: Sequence[str | None], values: Sequence[Value | None], seen: Seen
) -> Value | Frozen:
    """Call the user's function. Freeze it for new data if its value in a row depends on that row alone."""
    by_row = {at: value for at, value in enumerate(values) if value is not None and len(value) == seen.n}
    constants = tuple(None if at in by_row else python_constant(value) for at, value in enumerate(values))
    arguments = Arguments(tuple(labels), constants, tuple(by_row))
    bound = RowByRow(function, arguments)
    columns = list(by_row.values())
    result = bound(*columns)
    if not columns:
        return result
    if len(result) != seen.n:
        return bound(*map(seen, columns))
    if is_time(result):
        bound = replace(bound, like=take(result, np.empty(0, np.intp)))
    # Try it on parts of the data, to see whether it looks across rows. Halves reveal a mean or a lag.
    # Single rows also reveal a minimum, which both halves may share.
    trials = [slice(seen.n // 2), slice(seen.n // 2, None)] if seen.n > 1 else []
    trials += [slice(at, at + 1) for at in range(0, seen.n, seen.n // 7 + 1)]
    if all(_gives(bound, [take(column, rows) for column in columns], take(result, rows)) for rows in trials):
        return Frozen(bound, *columns)
    seen.looked = True
    return Frozen(AcrossRows(function, arguments), *columns)


def summarised(function: Pickled, values: Value) -> Value:
    """The caller's function of one group's values."""
    return RowByRow(function, Arguments((None,), (None,), (0,)))(values)


def _gives(bound: RowByRow, columns: list[Value], expected: Value) -> bool:
    try:
        found = _cells(bound(*columns))
        wanted = _cells(expected)
    except FormulaCVError:
        return False
    if found.shape != wanted.shape:
        return False
    if found.dtype != wanted.dtype:
        return bool(pd.isna(found).all() and pd.isna(wanted).all())
    if found.dtype == object:
        return bool((found == wanted).all())
    return np.allclose(found, wanted, 1e-12, 0, equal_nan=True)


def _cells(value: Value) -> np.ndarray:
    if isinstance(value, Factor):
        return value.labels()
    return value.at(EVERY_ROW) if isinstance(value, Matrix) else numbers(value)


def python_constant(value: Value | None) -> object:
    """An argument that is not a column, as Python code expects it: a scalar, an array or None."""
    if value is None:
        return None
    items = to_python(value)
    if isinstance(items, pd.Series) and len(items) == 1:
        item = items.tolist()[0]
        return int(item) if isinstance(item, float) and item.is_integer() else item
    return items.to_numpy()
