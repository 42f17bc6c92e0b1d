"""Arithmetic, comparison and logic, with R's rules for missing values."""

import re
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import DataError, FormulaError, LimitError, listed
from formulacv.formula.functions.dates import shifted
from formulacv.formula.functions.registry import Frozen, alike, define
from formulacv.formula.times import as_type_of, dated, in_one_unit, is_time
from formulacv.formula.values import (
    EXACT,
    Factor,
    Floats,
    Logical,
    LongIntegers,
    Value,
    categories,
    exactly,
    from_exact,
    missing,
    numbers,
    stray_text,
    take,
    text,
)

MAX_SEQUENCE = 10_000_000


def arithmetic(operation: Any) -> Callable[[Value, Value], Value | Frozen]:
    """An operator on values, from one on arrays. It keeps dates as dates, and long integers exact."""

    def calculate(x: Value, y: Value) -> Value | Frozen:
        if operation in (np.add, np.subtract) and (is_time(x) or is_time(y)):
            return shifted(operation, x, y)
        values = operation(*alike(numbers(x), numbers(y)))
        long = LongIntegers in (type(x), type(y)) and operation not in (np.divide, np.power, _power)
        if long and np.isfinite(values[~(missing(x) | missing(y))]).all() and numbers(y).all():
            return from_exact(operation(exactly(x), exactly(y)))
        return values

    return calculate


def picked(pick: Callable[..., Floats], *values: Value) -> Value:
    """What `pick` selects from the values' numbers, with dates still dates and long integers still exact."""
    if any(isinstance(value, LongIntegers) for value in values):
        # Python's numbers do not order NaN, so the choice is made among ranks.
        distinct, ranks = _ranks(*values)
        return from_exact(np.append(distinct, np.nan)[np.nan_to_num(pick(*ranks), nan=-1).astype(np.intp)])
    comparable = in_one_unit(*values)
    return dated(comparable[0], pick(*map(numbers, comparable)))


def _ranks(*values: Value) -> tuple[np.ndarray, list[Floats]]:
    """The distinct numbers in order, and each value's places among them."""
    codes, distinct = pd.factorize(np.concatenate([exactly(value) for value in values]), sort=True)
    return distinct, np.split(np.where(codes < 0, np.nan, codes), np.cumsum([*map(len, values)])[:-1])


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
        if LongIntegers in (type(x), type(y)) and all((abs(numbers(side)) >= EXACT).any() for side in (x, y)):
            a, b = _ranks(x, y)[1]
            return a, b
        x, y = in_one_unit(x, y)
        # 3.92 in a float32 column equals the 3.92 that is typed.
        single = len(x) != len(y) and getattr(max(x, y, key=len), "dtype", None) == np.float32
        a, b = (numbers(side).astype(np.float32 if single else float, copy=False) for side in (x, y))
        return a, b
    if y is None:
        raise FormulaError("nothing can be compared with NULL.")
    if x.text and is_time(y):
        return numbers(as_type_of(y, x)), numbers(y)
    if not isinstance(y, Factor) and not is_time(y) and not missing(y).all():
        _check_comparable(x, y, ranked)
        y = replace(categories(y), text=True)
    pair = (x, categories(y))
    levels = x.levels
    if ranked:
        levels = text([*pair[0].levels, *pair[1].levels]).levels
    if ranked and not (pair[0].text and pair[1].text):
        ordered = [side for side in pair if side.ordered]
        if not ordered or set(levels) - set(ordered[0].levels):
            raise FormulaError("< and > need numbers, or an ordered factor and one of its levels.")
        levels = ordered[0].levels
    a, b = (np.where(side.codes < 0, np.nan, side.codes_in(levels, unknown=-2)) for side in pair)
    return a, b


def _check_comparable(x: Factor, y: Value, ranked: bool) -> None:
    """R compares a number with text as text, so they could never be equal unless the text spells numbers."""
    if x.text and ranked and len(x) > len(y):
        raise DataError(stray_text(x) or "this is text, which < and > would compare with a number as text.")
    if isinstance(y, Logical):
        possible = bool({"TRUE", "FALSE"} & set(x.levels))
    else:
        possible = any(re.fullmatch(r"-?(Inf|[\d.]+(e[-+]\d+)?)", level) for level in x.levels)
    if x.levels and not possible:
        raise FormulaError(
            f"{'TRUE or FALSE' if isinstance(y, Logical) else 'a number'} is compared with labels that can "
            f"never equal it: {listed(x.levels)}. Compare with a label, in quotes."
        )


def read(x: Factor) -> Value:
    """Text as numbers."""
    levels = [level.strip() for level in x.levels]
    found = pd.to_numeric(pd.Series(levels, dtype=object), "coerce").to_numpy(float)
    if len(found) and np.isnan(found).all():
        raise FormulaError(f"{x.levels[0]!r} is not a number.")
    items = np.append(found, np.nan).astype(object)
    for at in np.flatnonzero((np.abs(found) >= EXACT) & (np.abs(found) < 1e40)):
        items[at] = int(Decimal(levels[at]))
    return take(from_exact(items), x.codes)


def truth(value: Value) -> Floats:
    """A value as a condition: 1 for true, 0 for false and NaN for missing."""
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
    define(_sign)(arithmetic(_operation))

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


define("unary -")(lambda x: from_exact(-exactly(x)) if isinstance(x, LongIntegers) else -numbers(x))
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
    """The numbers from `first` to `last` in steps of `by`, as R's seq gives them."""
    count = 0 if first == last else (last - first) / by if by else -1
    if count < 0:
        raise FormulaError(f"steps of {by:g} never lead from {first:g} to {last:g}.")
    if count > MAX_SEQUENCE:
        raise LimitError(f"this sequence has more than {MAX_SEQUENCE:,} values.")
    values = first + by * np.arange(int(count + 1e-10) + 1.0)
    # Rounding must not carry the last step past the end.
    return np.minimum(values, last) if last >= first else np.maximum(values, last)


@define("ifelse", "if_else", "np.where")
def choose(test: Value, yes: Value, no: Value) -> Value:
    chosen, *_ = alike(truth(test), yes, no)
    if any(isinstance(side, Factor) and not side.text for side in (yes, no)):
        raise FormulaError("R's ifelse would turn this factor into its codes; wrap it in as.character().")
    if isinstance(yes, Factor) or isinstance(no, Factor):
        a = categories(yes)
        b = categories(no)
        levels = text([*a.levels, *b.levels]).levels
        codes = np.where(chosen == 1, a.codes_in(levels), b.codes_in(levels))
        return Factor(np.where(np.isnan(chosen), -1, codes), levels, text=True)

    def pick(a: Floats, b: Floats) -> Floats:
        return np.where(np.isnan(chosen), np.nan, np.where(chosen == 1, a, b))

    # As in R, dates come out as plain numbers.
    values = (
        picked(pick, yes, no) if LongIntegers in (type(yes), type(no)) else pick(numbers(yes), numbers(no))
    )
    return Logical(numbers(values)) if isinstance(yes, Logical) and isinstance(no, Logical) else values
