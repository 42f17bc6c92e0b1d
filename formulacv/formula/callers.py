"""Calls the user's own Python functions from a formula."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import FormulaCVError, FormulaError
from formulacv.formula.functions import Frozen, Seen
from formulacv.formula.language.syntax import Node
from formulacv.formula.storage import to_python, to_value
from formulacv.formula.table import Pickled
from formulacv.formula.times import as_type_of, is_time
from formulacv.formula.values import EVERY_ROW, Factor, Matrix, Value, numbers, take


@dataclass(frozen=True, eq=False)
class RowByRow:
    """A function with its other arguments fixed; the columns go in at `places`."""

    function: Pickled
    labels: tuple[str | None, ...]
    fixed: tuple[Any, ...]
    places: tuple[int, ...]
    # If it returns dates or date-times, an empty value in the unit that they had in the fit.
    like: Value | None = None

    def __call__(self, *columns: Value) -> Value:
        args = list(self.fixed)
        for at, column in zip(self.places, columns):
            args[at] = to_python(column)
        named = {label: arg for label, arg in zip(self.labels, args) if label}
        try:
            result = self.function.item(*(arg for label, arg in zip(self.labels, args) if not label), **named)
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
    function: Pickled, labels: Sequence[str | None], values: Sequence[Any], seen: Seen
) -> Value | Frozen:
    places = tuple(at for at, value in enumerate(values) if value is not None and len(value) == seen.n)
    fixed = tuple(None if at in places else _constant(value) for at, value in enumerate(values))
    bound, columns = RowByRow(function, tuple(labels), fixed, places), [values[at] for at in places]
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
    return Frozen(AcrossRows(function, tuple(labels), fixed, places), *columns)


def summarised(function: Pickled, values: Value) -> Value:
    """The caller's function of one group's values."""
    return RowByRow(function, (None,), (None,), (0,))(values)


def _gives(bound: RowByRow, columns: list[Value], expected: Value) -> bool:
    try:
        a, b = _cells(bound(*columns)), _cells(expected)
    except FormulaCVError:
        return False
    if a.shape != b.shape or a.dtype != b.dtype:
        return bool(a.shape == b.shape and pd.isna(a).all() and pd.isna(b).all())
    return bool((a == b).all() if a.dtype == object else np.allclose(a, b, 1e-12, 0, equal_nan=True))


def _cells(value: Value) -> np.ndarray:
    if isinstance(value, Factor):
        return value.labels()
    return value.at(EVERY_ROW) if isinstance(value, Matrix) else numbers(value)


def _constant(value: Value | None) -> Any:
    if value is None:
        return None
    items = to_python(value)
    if isinstance(items, pd.Series) and len(items) == 1:
        item = items.tolist()[0]
        return int(item) if isinstance(item, float) and item.is_integer() else item
    return items.to_numpy()
