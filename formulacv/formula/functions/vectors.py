"""The ways to write a vector or a matrix, and to take parts of one."""

import numpy as np

from formulacv.errors import FormulaError, LimitError
from formulacv.formula.functions.operators import MAX_SEQUENCE, picked, steps, truth
from formulacv.formula.functions.registry import Seen, alike, define, scalar, whole
from formulacv.formula.values import (
    EVERY_ROW,
    Factor,
    Floats,
    Logical,
    LongIntegers,
    Matrix,
    Value,
    categories,
    numbers,
    side_by_side,
    take,
    text,
)


@define("c")
def combine(*values: Value) -> Value:
    if any(isinstance(value, Factor) for value in values):
        return text([label for value in values for label in categories(value).labels()])
    joined = picked(lambda *parts: np.concatenate(parts), *values)
    return Logical(numbers(joined)) if all(isinstance(value, Logical) for value in values) else joined


@define("seq")
def sequence(
    from_: Value | int = 1, to: Value | None = None, by: Value | None = None, length_out: Value | None = None
) -> Floats:
    first = scalar("from", from_)
    if length_out is None:
        first, last = (1, first) if to is None else (first, scalar("to", to))
        return steps(first, last, (1 if last >= first else -1) if by is None else scalar("by", by))
    count = whole("length.out", length_out, most=MAX_SEQUENCE)
    if to is None:
        return first + (1 if by is None else scalar("by", by)) * np.arange(float(count))
    if by is not None:
        raise FormulaError("seq() takes only two of to, by and length.out.")
    return np.linspace(first, scalar("to", to), count)


@define("length")
def length(x: Value, *, seen: Seen) -> Floats:
    # Calling `seen` freezes the count, so that a trend such as 1:length(x) cannot restart on new data.
    seen(x)
    return np.array([len(x)], float)


define("seq_along")(lambda x, *, seen: sequence(1, length(x, seen=seen)))
define("seq_len")(lambda length_out: sequence(length_out=length_out))


@define("which")
def which(x: Value, *, seen: Seen) -> Floats:
    seen(x)
    return np.flatnonzero(truth(x) == 1).astype(float) + 1


@define("levels")
def levels(x: Value, *, seen: Seen) -> Value:
    seen(x)
    return text(list(categories(x).levels))


@define("rev")
def reverse(x: Value, *, seen: Seen) -> Value:
    if len(x) == seen.n:
        raise FormulaError("a column cannot be reversed inside a formula; make the column first.")
    return take(x, slice(None, None, -1))


@define("rep")
def repeat(x: Value, times: Value | int = 1, *, each: Value | int = 1) -> Value:
    times = whole("times", times, most=MAX_SEQUENCE)
    each = whole("each", each, most=MAX_SEQUENCE)
    if len(x) * times * each > MAX_SEQUENCE:
        raise LimitError(f"this sequence has more than {MAX_SEQUENCE:,} values.")
    return take(x, np.tile(np.repeat(np.arange(len(x)), each), times))


@define("cbind")
def bind(*values: Value, seen: Seen) -> Matrix:
    suffixes: list[str] = []
    columns: list[Floats] = []
    for name, value in zip(seen.names, values):
        suffixes += value.suffixes if isinstance(value, Matrix) else [name]
        columns += list(value.at(EVERY_ROW).T) if isinstance(value, Matrix) else [numbers(value)]
    if not any(suffixes):
        suffixes = [str(number + 1) for number in range(len(columns))]
    return Matrix(tuple(suffixes), tuple(np.broadcast_arrays(*alike(*columns))), side_by_side)


def subscript(x: Value, where: list[Value | None], n: int) -> Value:
    """`knots[2:3]`, `breaks[-1]`, or a matrix's columns as in `poly(x, 3)[, 2]`."""
    if len(where) == 2 and where[0] is None and isinstance(x, np.ndarray | LongIntegers):
        x = Matrix(("",), (numbers(x),), side_by_side)
    by_column = isinstance(x, Matrix) and len(where) == 2 and where[0] is None
    if not by_column and (len(where) != 1 or len(x) == n):
        raise FormulaError("rows cannot be picked inside a formula; pass subset= instead.")
    if not isinstance(x, Matrix) or not by_column:
        return take(x, positions(where[0], len(x)))
    chosen = positions(where[1], len(x.suffixes))
    return Matrix(tuple(x.suffixes[at] for at in chosen), tuple(x.at(EVERY_ROW).T[chosen]), side_by_side)


def positions(index: Value | None, n: int) -> np.ndarray:
    """R's subscripts, which count from 1 and leave items out when negative, as positions from 0."""
    wanted = np.array([]) if isinstance(index, Logical) else numbers(index)
    whole_numbers = len(wanted) and (np.abs(wanted) <= n).all() and not (wanted % 1).any()
    if not whole_numbers or not ((wanted > 0).all() or (wanted < 0).all()):
        raise FormulaError(f"these must be numbers from 1 to {n}, or all negative to leave those out.")
    chosen = np.abs(wanted).astype(np.intp) - 1
    kept = chosen if wanted[0] > 0 else np.setdiff1d(np.arange(n), chosen)
    if not len(kept):
        raise FormulaError("this leaves nothing.")
    return kept
