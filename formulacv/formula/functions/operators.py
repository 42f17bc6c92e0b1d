"""Arithmetic, comparison and logic, with R's rules for missing values."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import FormulaError, LimitError, listed
from formulacv.formula.functions.registry import define
from formulacv.formula.values import Factor, Floats, Logical, Value, categories, missing, numbers, text

MAX_SEQUENCE = 10_000_000


def alike(*values: Any) -> Any:
    """The values, once known to have one length (or length one). R would recycle them."""
    lengths = {len(value) for value in values} - {1}
    if len(lengths) > 1:
        raise FormulaError(
            f"these values have different lengths, {listed(sorted(lengths))}. "
            "To test for any of several values, write x %in% c(...)."
        )
    return values


def arithmetic(operation: Callable[..., Any]) -> Callable[[Value, Value], Floats]:
    return lambda x, y: operation(*alike(numbers(x), numbers(y)))


def _power(x: Floats, y: Floats) -> Floats:
    return x ** y[0] if len(y) == 1 else x**y


def _comparison(sign: str, operation: np.ufunc) -> Callable[[Value, Value], Logical]:
    def compare(x: Value, y: Value) -> Logical:
        a, b = alike(*_comparable(x, y, ranked=sign not in ("==", "!=")))
        return Logical(np.where(np.isnan(a) | np.isnan(b), np.nan, operation(a, b)))

    return compare


def _comparable(x: Value, y: Value, ranked: bool = False) -> tuple[Floats, Floats]:
    """Two values as numbers on one scale, so that they compare as R compares them."""
    if not isinstance(x, Factor):
        if isinstance(y, Factor):
            return _comparable(y, x, ranked)[::-1]
        # 3.92 in a float32 column equals the 3.92 that is typed.
        single = len(x) != len(y) and getattr(max(x, y, key=len), "dtype", None) == np.float32
        a, b = (numbers(side).astype(np.float32 if single else float, copy=False) for side in (x, y))
        return a, b
    if x.text and isinstance(y, np.ndarray) and (y.dtype.kind == "M" or len(x) < len(y)):
        return read(x, dates=y.dtype.kind == "M"), numbers(y)
    if x.text and ranked and not isinstance(y, Factor):
        return numbers(x), numbers(y)
    if y is None:
        raise FormulaError("nothing can be compared with NULL.")
    pair, levels = (x, categories(y)), x.levels
    if ranked:
        levels = text([*pair[0].levels, *pair[1].levels]).levels
    if ranked and not (pair[0].text and pair[1].text):
        ordered = [side for side in pair if side.ordered]
        if not ordered or set(levels) - set(ordered[0].levels):
            raise FormulaError("< and > need numbers, or an ordered factor and one of its levels.")
        levels = ordered[0].levels
    a, b = (np.where(side.codes < 0, np.nan, side.codes_in(levels, unknown=-2)) for side in pair)
    return a, b


def read(x: Factor, dates: bool = False) -> Floats:
    """Text as numbers, or as ISO dates."""
    levels = pd.Series(x.levels, dtype=object).str.strip()
    read = (
        pd.to_datetime(levels, format="ISO8601", errors="coerce")
        if dates
        else pd.to_numeric(levels, "coerce")
    )
    if len(read) and read.isna().all():
        raise FormulaError(f"{x.levels[0]!r} is not {'a date such as 2020-01-31' if dates else 'a number'}.")
    return np.append(numbers(read.to_numpy()), np.nan)[x.codes]


def truth(value: Value) -> Floats:
    """1, 0 or NaN."""
    return value.values if isinstance(value, Logical) else np.abs(np.sign(numbers(value)))


for _sign, _operation in {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": _power,
    "%%": np.mod,
    "%/%": np.floor_divide,
}.items():
    define(_sign)(arithmetic(_operation))  # type: ignore[arg-type]

for _sign, _test in {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}.items():
    define(_sign)(_comparison(_sign, _test))


@define("&", "&&")
def both(x: Value, y: Value) -> Logical:
    a, b = alike(truth(x), truth(y))
    return Logical(np.where((a == 0) | (b == 0), 0.0, a * b))


@define("|", "||")
def either(x: Value, y: Value) -> Logical:
    return negate(both(negate(x), negate(y)))


@define("xor")
def exactly_one(x: Value, y: Value) -> Logical:
    return Logical(np.abs(np.subtract(*alike(truth(x), truth(y)))))


# ~ is how NumPy spells negation.
@define("unary !", "unary ~")
def negate(x: Value) -> Logical:
    return Logical(1 - truth(x))


define("unary -")(lambda x: -numbers(x))
define("unary +")(lambda x: numbers(x))
define("as.logical")(lambda x: Logical(truth(x)))
define("is.finite")(lambda x: Logical(np.isfinite(numbers(x)).astype(float)))
define("complete.cases")(
    lambda *values: Logical(1.0 - np.any(np.broadcast_arrays(*map(missing, alike(*values))), axis=0))
)
define("is.na", "np.isnan")(lambda x: Logical(missing(x).astype(float)))


@define("%in%")
def among(x: Value, table: Value) -> Logical:
    values, allowed = _comparable(x, table)
    return Logical((np.isin(values, allowed) | (np.isnan(values) & np.isnan(allowed).any())).astype(float))


def steps(first: float, last: float, by: float) -> Floats:
    count = 0 if first == last else (last - first) / by if by else -1
    if count < 0:
        raise FormulaError(f"steps of {by:g} never lead from {first:g} to {last:g}.")
    if count > MAX_SEQUENCE:
        raise LimitError(f"this sequence has more than {MAX_SEQUENCE:,} values.")
    return np.clip(first + by * np.arange(int(count + 1e-10) + 1.0), min(first, last), max(first, last))


@define("ifelse", "if_else", "np.where")
def choose(test: Value, yes: Value, no: Value) -> Value:
    chosen, *_ = alike(truth(test), yes, no)
    if any(isinstance(side, Factor) and not side.text for side in (yes, no)):
        raise FormulaError("R's ifelse would turn this factor into its codes; wrap it in as.character().")
    if isinstance(yes, Factor) or isinstance(no, Factor):
        a, b = categories(yes), categories(no)
        levels = text([*a.levels, *b.levels]).levels
        codes = np.where(chosen == 1, a.codes_in(levels), b.codes_in(levels))
        return Factor(np.where(np.isnan(chosen), -1, codes), levels, text=True)
    values = np.where(np.isnan(chosen), np.nan, np.where(chosen == 1, numbers(yes), numbers(no)))
    return Logical(values) if isinstance(yes, Logical) and isinstance(no, Logical) else values
