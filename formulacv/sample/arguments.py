"""Reads arguments such as `weights=` and `cluster=`, each a column, an R expression or a vector."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, DataError, FormulaCVError, FormulaError
from formulacv.formula.frame import Frame
from formulacv.formula.functions.vectors import positions
from formulacv.formula.language.parser import parse_expression
from formulacv.formula.language.syntax import Node
from formulacv.formula.storage import to_python, to_value
from formulacv.formula.table import Table
from formulacv.formula.values import Factor, Floats, Logical, Matrix, Rows, Value, numbers, stray_text
from formulacv.resampling.ids import codes


def expression(name: str, given: object, table: Table) -> Node | None:
    """The argument as a tree, if it is text: a column's name, or else an R expression."""
    if not isinstance(given, str):
        return None
    if given in table:
        return Node("name", given, source=given, end=len(given))
    with _about(name):
        # R's packages write a column as a one-sided formula: cluster = ~ firm.
        return parse_expression(given.strip().removeprefix("~"))


def crossing(name: str, node: Node) -> list[Node]:
    """The ids that an expression crosses, as `a^b` and `a:b` do. Arithmetic on ids is never what is meant."""
    if node.kind == "group":
        return crossing(name, node.args[0])
    if node.kind != "chain" or not set(node.value) & set("+-*/:^"):
        return [node]
    if set(node.value) <= {"^", ":"} and all(arg.names() for arg in node.args):
        return [part for arg in node.args for part in crossing(name, arg)]
    first, second = (arg.text for arg in node.args[:2])
    raise node.error(
        f"{name} cannot be {node.text}, which would do arithmetic on the ids. Write {first}^{second} for "
        f"each combination of the two, or I({node.text}) if you do mean the arithmetic. Only "
        "robust(cluster=) takes several groupings, as a + b.",
        ArgumentError,
    )


def crossed(name: str, columns: list[pd.Series]) -> pd.Series:
    """One id for each combination of the columns' values."""
    if len(columns) == 1:
        return columns[0]
    ids = codes(name, columns[0])
    for column in columns[1:]:
        ids = codes(name, ids * len(ids) + codes(name, column))
    return pd.Series(ids)


def evaluated(name: str, given: object, frame: Frame, any_length: bool = False) -> Value:
    """A value for each row of the frame, from a tree or a vector."""
    with _about(name):
        if isinstance(given, Node):
            value = frame[given]
        else:
            value = given if isinstance(given, Logical) else to_value(frame.table.aligned(name, given), True)
    if isinstance(value, Matrix):
        value = numbers(value) if len(value.suffixes) == 1 else None
    if not hasattr(value, "__len__"):
        raise ArgumentError(f"{name} must be one column: a name, an expression or a vector.")
    if len(value) != len(frame) and not (any_length and isinstance(value, np.ndarray)):
        raise ArgumentError(
            f"{name} has {len(value):,} values, but the data has {len(frame):,} rows. "
            "Give one for each row, before any are dropped."
        )
    return value


def as_series(value: Value, given: object = None) -> pd.Series:
    """Ids or times for pandas. Text comes as a categorical, so that it sorts as in R."""
    if isinstance(value, np.ndarray):
        return pd.Series(value)
    series = to_python(replace(value, text=False) if isinstance(value, Factor) else value)
    series.attrs["text"] = isinstance(value, Factor) and value.text
    series.attrs["as_written"] = isinstance(given, Node) and given.function in ("factor", "as.factor")
    return series


def as_weights(value: Value) -> Floats:
    if isinstance(value, Factor):
        raise DataError(f"weights must be numbers: {stray_text(value) or 'these are categories.'}")
    return numbers(value)


def check_weights(weights: Floats) -> None:
    for fault, marked in [("negative", weights < 0), ("infinite", np.isinf(weights))]:
        if marked.any():
            raise DataError(
                f"weights must be finite and not negative, but {marked.sum():,} are {fault}, "
                f"such as {weights[marked][0]:g}."
            )
    if not weights.any():
        raise DataError("the weights are all zero; at least one must be above zero.")


def subset_rows(value: Value, given: object, n: int) -> tuple[Rows, int]:
    """The chosen rows, and how many more the condition is missing for."""
    if isinstance(value, Logical):
        if not (value.values == 1).any():
            raise DataError("subset is true for no row.")
        return np.flatnonzero(value.values == 1), int(np.isnan(value.values).sum())
    if not isinstance(given, str) or isinstance(value, Factor):
        raise ArgumentError(
            "subset must be a condition or a vector of booleans. Row numbers count from 1 in R and from 0 in "
            "Python, so pass data.iloc[rows], or name them as R would: subset='rows', counting from 1."
        )
    try:
        return positions(value, n), 0
    except FormulaError as error:
        raise ArgumentError(f"subset is numbers, so it is read as row numbers: {error}") from None


@contextmanager
def _about(name: str) -> Iterator[None]:
    try:
        yield
    except FormulaCVError as error:
        raise type(error)(f"{name}: {error}") from None
