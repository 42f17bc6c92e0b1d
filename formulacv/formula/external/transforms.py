"""Runs patsy's stateful transforms, such as `center` and `cr`, and those that users write for patsy.

A *stateful transform* is a class that first learns from data, in `memorize_chunk` and `memorize_finish`, and
then applies what it learned, in `transform`. patsy does the arithmetic. This module chooses the rows that it
learns from, and keeps missing values away from it, since a single one would spoil every row.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulacv.errors import DataError, FormulaError
from formulacv.formula.external.callers import Arguments, python_constant
from formulacv.formula.external.pickled import Pickled
from formulacv.formula.functions import Frozen, Seen
from formulacv.formula.functions.lags import moved
from formulacv.formula.language.claims import is_tensor_of_bases
from formulacv.formula.language.syntax import Node
from formulacv.formula.storage import to_python, to_value
from formulacv.formula.values import (
    EVERY_ROW,
    Factor,
    Floats,
    Matrix,
    Value,
    missing,
    numbers,
    side_by_side,
    take,
)

_PATSY_ONLY = {"center", "standardize", "cr", "cc", "te"}
# Without `patsy.` before them, these are R's functions.
_ALSO_IN_R = {"bs", "scale"}
_PATSY_BS_ARGUMENTS = {"include_intercept", "lower_bound", "upper_bound"}


def stateful_class(call: Node, functions: Mapping[str, Pickled]) -> type | None:
    """The class of the stateful transform that `call` invokes, or None if it invokes something else.

    `functions` are the user's own, which come before patsy's of the same name.
    """
    if call.value in functions:
        function = functions[call.value].item
    elif is_patsy_transform(call):
        import patsy

        function = getattr(patsy, call.value.rpartition(".")[2])
    else:
        return None
    return getattr(function, "__patsy_stateful_transform__", None)


def is_patsy_transform(call: Node) -> bool:
    """Whether a call names one of patsy's own transforms."""
    module, _, name = call.value.rpartition(".")
    if module:
        return module in ("patsy", "patsy.builtins") and name in _PATSY_ONLY | _ALSO_IN_R
    if name == "bs":
        return not _PATSY_BS_ARGUMENTS.isdisjoint(call.labels)
    if name == "te":
        # te(x, z) of plain variables is mgcv's penalised smooth, where patsy would give just x * z.
        return is_tensor_of_bases(call)
    return name in _PATSY_ONLY


@dataclass(frozen=True, eq=False)
class LearnedTransform:
    """A stateful transform that has finished learning, as a function of its columns on any rows."""

    transform: Pickled
    arguments: Arguments
    # Its result for no rows, which records the result's type and columns.
    empty: Value

    def __call__(self, *columns: Value) -> Value:
        usable = _usable(columns)
        if not usable.any():
            result = _all_missing(self.empty, len(usable))
        else:
            result = _transformed(
                self.transform.item, self.arguments, [take(x, np.flatnonzero(usable)) for x in columns]
            )
            if usable.all():
                return result
            result = moved(result, np.where(usable, np.cumsum(usable) - 1, -1))
        # An infinite value stays infinite, so that it is reported and its row is not dropped as missing.
        infinite = ~usable & ~np.logical_or.reduce([missing(column) for column in columns])
        for column in result.inputs if isinstance(result, Matrix) else [result]:
            if isinstance(column, np.ndarray) and column.dtype.kind == "f":
                column[infinite] = np.inf
        return result


def learn(kind: type, labels: Sequence[str | None], values: Sequence[Value | None], seen: Seen) -> Frozen:
    """Teach a new transform of the class `kind` from the complete rows among those `seen`."""
    import patsy

    by_row = {at: value for at, value in enumerate(values) if value is not None and len(value) == seen.n}
    if not by_row:
        raise FormulaError("this transform needs a variable with a value for each row of the fit.")
    columns = list(by_row.values())
    if kind.__module__.startswith("patsy."):
        for column in columns:
            if isinstance(column, Factor):
                # This raises the usual error for text in place of numbers.
                numbers(column)
    constants = tuple(None if at in by_row else python_constant(value) for at, value in enumerate(values))
    arguments = Arguments(tuple(labels), constants, tuple(by_row))

    training = [seen(column) for column in columns]
    usable = _usable(training)
    if not usable.any():
        raise DataError("every value is missing or infinite.")
    training = [take(column, np.flatnonzero(usable)) for column in training]
    transform = _memorized(kind, arguments, training)
    result = _transformed(transform, arguments, training)
    if not _usable([result]).any():
        if seen.relearning and kind is patsy.standardize.__patsy_stateful_transform__:
            # A variable that is constant in one training set is only centred there, as in scale().
            return learn(patsy.center.__patsy_stateful_transform__, [None], columns, seen)
        raise DataError("the result is undefined in every row; is the variable constant?")
    return Frozen(
        LearnedTransform(Pickled(transform), arguments, take(result, np.empty(0, np.intp))), *columns
    )


def _memorized(kind: type, arguments: Arguments, columns: Sequence[Value]) -> object:
    positional, named = arguments.filled(_for_transform(kind, columns))
    try:
        transform = kind()
        transform.memorize_chunk(*positional, **named)
        transform.memorize_finish()
    except Exception as error:
        raise _failure(error) from error
    return transform


def _transformed(transform: object, arguments: Arguments, columns: Sequence[Value]) -> Value:
    positional, named = arguments.filled(_for_transform(type(transform), columns))
    try:
        result = transform.transform(*positional, **named)  # type: ignore[attr-defined]
    except Exception as error:
        raise _failure(error) from error
    if np.shape(result)[:1] != (len(columns[0]),):
        raise FormulaError("a stateful transform must return a value for each row that it is given.")
    if isinstance(result, pd.DataFrame) and isinstance(result.columns, pd.RangeIndex):
        # Unnamed columns are numbered from 1, as in R.
        result = result.to_numpy()
    value = to_value(result, copy=True)
    return numbers(value) if isinstance(value, Matrix) and len(value.suffixes) == 1 else value


def _for_transform(kind: type, columns: Sequence[Value]) -> list[object]:
    """patsy's own transforms get arrays of floats. The user's get pandas objects, as in statsmodels."""
    if kind.__module__.startswith("patsy."):
        return [_floats(column) for column in columns]
    return [to_python(column) for column in columns]


def _floats(column: Value) -> Floats:
    return column.at(EVERY_ROW) if isinstance(column, Matrix) else numbers(column)


def _failure(error: Exception) -> FormulaError:
    return FormulaError(f"the transform raised {type(error).__name__}: {error}")


def _usable(columns: Sequence[Value]) -> NDArray[np.bool_]:
    """Marks the rows in which no column is missing or infinite."""
    usable = np.ones(len(columns[0]), bool)
    for column in columns:
        if isinstance(column, Factor):
            usable &= ~missing(column)
        else:
            for values in column.inputs if isinstance(column, Matrix) else [numbers(column)]:
                usable &= np.isfinite(values)
    return usable


def _all_missing(like: Value, n: int) -> Value:
    if isinstance(like, Factor):
        return Factor(np.full(n, -1), like.levels, like.ordered, like.text)
    if isinstance(like, Matrix):
        return Matrix(like.suffixes, tuple(np.full(n, np.nan) for _ in like.suffixes), side_by_side)
    return np.full(n, np.nan)
