"""Row-by-row mathematics, conversions, and the ways to write a vector."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from formulacv.errors import DataError, FormulaError, LimitError
from formulacv.formula.functions.operators import MAX_SEQUENCE, alike, arithmetic, read, steps
from formulacv.formula.functions.registry import Frozen, Seen, define, scalar, whole
from formulacv.formula.values import (
    EVERY_ROW,
    Factor,
    Floats,
    Logical,
    Matrix,
    Value,
    categories,
    numbers,
    side_by_side,
    take,
    text,
)


def _special(name: str, x: Floats) -> Floats:
    from scipy import special

    return getattr(special, name)(x)


def _of_numbers(function: Callable[[Floats], Floats]) -> Callable[[Value], Floats]:
    return lambda x: function(numbers(x))


for _name in [
    "sqrt",
    "exp",
    "expm1",
    "log1p",
    "log2",
    "log10",
    "abs",
    "sign",
    "floor",
    "trunc",
    "sin",
    "cos",
    "tan",
    "sinh",
    "cosh",
    "tanh",
]:
    define(_name, f"np.{_name}")(_of_numbers(getattr(np, _name)))
for _name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]:
    define(f"a{_name}", f"np.a{_name}", f"np.arc{_name}")(_of_numbers(getattr(np, f"arc{_name}")))
for _name, _scipy_name in {
    "gamma": "gamma",
    "lgamma": "gammaln",
    "pnorm": "ndtr",
    "qnorm": "ndtri",
    "plogis": "expit",
    "qlogis": "logit",
}.items():
    define(_name)(_of_numbers(partial(_special, _scipy_name)))
define("ceiling", "np.ceil")(_of_numbers(np.ceil))
define("np.square")(_of_numbers(np.square))
define("np.power")(arithmetic(np.power))
define("atan2", "np.arctan2")(lambda y, x: np.arctan2(*alike(numbers(y), numbers(x))))
define("I")(lambda x: x)
define("offset")(_of_numbers(np.asarray))


@define("log", "logb", "np.log")
def log(x: Value, base: Any = math.e) -> Floats:
    base = scalar("base", base)
    exact = {math.e: np.log, 2.0: np.log2, 10.0: np.log10}
    return exact[base](numbers(x)) if base in exact else np.log(numbers(x)) / np.log(base)


@define("round", "np.round")
def rounded(x: Value, digits: Any = 0) -> Floats:
    """The nearer of the two candidates as doubles, and the even one in a tie: round(0.15, 1) is 0.1."""
    values, unit = numbers(x), 10.0 ** whole("digits", digits, -300, 300)
    below = np.floor(values * unit)
    down, up = below / unit, np.ceil(values * unit) / unit
    return np.where(
        (values - down < up - values) | ((values - down == up - values) & (below % 2 == 0)), down, up
    )


def _extreme(strict: np.ufunc, lenient: np.ufunc) -> Callable[..., Floats]:
    def extreme(*values: Value, na_rm: Any = False) -> Floats:
        return reduce(lenient if scalar("na.rm", na_rm) else strict, alike(*map(numbers, values)))

    return extreme


define("pmin", "np.minimum")(_extreme(np.minimum, np.fmin))
define("pmax", "np.maximum")(_extreme(np.maximum, np.fmax))


@define("as.numeric", "as.double")
def as_numeric(x: Value) -> Floats | Frozen:
    if not isinstance(x, Factor):
        return numbers(x)
    return read(x) if x.text else Frozen(partial(_level_numbers, x.levels), x)


@define("as.integer")
def as_integer(x: Value) -> Floats | Frozen:
    value = as_numeric(x)
    return value if isinstance(value, Frozen) else np.trunc(value)


def _level_numbers(levels: tuple[str, ...], x: Value) -> Floats:
    found = categories(x)
    codes = found.codes_in(levels, unknown=-2)
    if (codes == -2).any():
        raise DataError(f"level {found.labels()[codes == -2][0]!r} was not in the data, so it has no code.")
    return np.where(codes < 0, np.nan, codes + 1.0)


@define("as.character")
def as_character(x: Value) -> Factor:
    found = categories(x)
    levels = text(list(found.levels)).levels
    return Factor(found.codes_in(levels), levels, text=True)


@define("as.Date")
def as_date(x: Value) -> Value:
    days = np.floor(read(x, dates=True) if isinstance(x, Factor) else numbers(x))
    return days.astype("datetime64[D]")


@define("c")
def combine(*values: Value) -> Value:
    if any(isinstance(value, Factor) for value in values):
        return text([label for value in values for label in categories(value).labels()])
    joined = np.concatenate([numbers(value) for value in values])
    return Logical(joined) if all(isinstance(value, Logical) for value in values) else joined


@define("seq")
def sequence(from_: Any = 1, to: Any = None, by: Any = None, length_out: Any = None) -> Floats:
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


@define("rep")
def repeat(x: Value, times: Any = 1, *, each: Any = 1) -> Value:
    times, each = whole("times", times, most=MAX_SEQUENCE), whole("each", each, most=MAX_SEQUENCE)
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
