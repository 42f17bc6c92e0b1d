"""Row-by-row mathematics and conversions."""

import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from formulacv.errors import DataError
from formulacv.formula.functions.operators import arithmetic, picked, read
from formulacv.formula.functions.registry import Frozen, alike, define, scalar, whole
from formulacv.formula.values import (
    EVERY_ROW,
    Factor,
    Floats,
    LongIntegers,
    Matrix,
    Value,
    categories,
    numbers,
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
define("I", "as.vector", "as.matrix")(lambda x: x)
define("offset")(_of_numbers(np.asarray))


@define("log", "logb", "np.log")
def log(x: Value, base: Value | float = math.e) -> Floats:
    base = scalar("base", base)
    exact = {math.e: np.log, 2.0: np.log2, 10.0: np.log10}
    return exact[base](numbers(x)) if base in exact else np.log(numbers(x)) / np.log(base)


@define("round", "np.round")
def rounded(x: Value, digits: Value | int = 0) -> Floats:
    """The nearer of the two candidates as doubles, and the even one in a tie: round(0.15, 1) is 0.1."""
    values = numbers(x)
    unit = 10.0 ** whole("digits", digits, -300, 300)
    below = np.floor(values * unit)
    down = below / unit
    up = np.ceil(values * unit) / unit
    return np.where(
        (values - down < up - values) | ((values - down == up - values) & (below % 2 == 0)), down, up
    )


def _across(statistic: Callable[..., Floats]) -> Callable[[Value], Floats]:
    return lambda x: statistic(x.at(EVERY_ROW), axis=1) if isinstance(x, Matrix) else numbers(x)


define("rowSums")(_across(np.sum))
define("rowMeans")(_across(np.mean))


def _extreme(strict: np.ufunc, lenient: np.ufunc) -> Callable[..., Value]:
    def extreme(*values: Value, na_rm: Value | bool = False) -> Value:
        return picked(
            lambda *sides: reduce(lenient if scalar("na.rm", na_rm) else strict, sides), *alike(*values)
        )

    return extreme


define("pmin", "np.minimum")(_extreme(np.minimum, np.fmin))
define("pmax", "np.maximum")(_extreme(np.maximum, np.fmax))


@define("as.numeric", "as.double", "unclass")
def as_numeric(x: Value) -> Value | Frozen:
    if not isinstance(x, Factor):
        return x if isinstance(x, LongIntegers) else numbers(x)
    return read(x) if x.text else Frozen(partial(_level_numbers, x.levels), x)


@define("as.integer")
def as_integer(x: Value) -> Value | Frozen:
    value = as_numeric(x)
    return value if isinstance(value, Frozen | LongIntegers) else np.trunc(numbers(value))


def _level_numbers(levels: tuple[str, ...], x: Value) -> Floats:
    found = categories(x)
    codes = found.codes_in(levels, unknown=-2)
    if (codes == -2).any():
        raise DataError(f"level {found.labels()[codes == -2][0]!r} was not in the data, so it has no code.")
    return np.where(codes < 0, np.nan, codes + 1.0)
