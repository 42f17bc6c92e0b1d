"""How a function joins the language, and R's rules for matching its arguments.

A definition is a Python function under `@define`. It gets values and returns a value:

    @define("logit")
    def logit(p):
        return np.log(numbers(p) / (1 - numbers(p)))

One that learns from the data takes a keyword `seen`, and looks at its input only through `seen(x)`,
which keeps to the training rows. What it returns is then frozen for new data: a value (a mean), or
a `Frozen` transform (a spline with its knots).
"""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from formulacv.errors import DataError, FormulaError, listed, suggest
from formulacv.formula.calendar.timeline import Timeline
from formulacv.formula.values import Factor, Floats, Rows, Value, numbers, take

Definition = TypeVar("Definition", bound=Callable[..., Any])


@dataclass
class Seen:
    """What one call may learn from: the training rows of a table of `n` rows."""

    n: int
    rows: Rows
    # For `cut`, the arguments that were themselves learned from the rows. For `cbind`, the arguments' names.
    learned: Sequence[Value] = ()
    names: Sequence[str] = ()
    relearning: bool = False
    looked: bool = False
    # For `lag`, whose direction depends on the data and on the package that is named before it.
    timeline: Timeline | None = None
    package: str = ""

    def __call__(self, value: Value) -> Value:
        if value is None or len(value) != self.n:
            return value
        self.looked = True
        return take(value, self.rows)


class Frozen:
    """A transform with all that it learned built in, and the arguments that it applies to."""

    def __init__(self, transform: Callable[..., Value], *inputs: Value) -> None:
        self.transform = transform
        self.inputs = inputs


class Function:
    """A function of the formula language: its Python definition, and R's names for its arguments."""

    def __init__(self, name: str, run: Callable[..., Any]) -> None:
        self.name = name
        self.run = run
        parameters = dict(inspect.signature(run).parameters)
        self.sees = parameters.pop("seen", None) is not None
        self.dots = any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters.values())
        named = [
            parameter for parameter in parameters.values() if parameter.kind is not parameter.VAR_POSITIONAL
        ]
        self.spelling = {parameter.name.rstrip("_").replace("_", "."): parameter.name for parameter in named}
        self.leading = [
            parameter.name for parameter in named if parameter.kind is parameter.POSITIONAL_OR_KEYWORD
        ]
        self.required = [parameter.name for parameter in named if parameter.default is parameter.empty]

    def call(self, labels: Sequence[str | None], values: Sequence[Any], seen: Seen) -> Any:
        """Match arguments as R does: by name, then by the start of a name, then by position."""
        named: dict[str, Any] = {}
        rest = []
        for label, value in zip(labels, values):
            parameter = label and self._parameter(label)
            if parameter in named:
                raise FormulaError(f"{self.name}() was given {label!r} twice.")
            if parameter:
                named[parameter] = value
            else:
                rest.append(value)
        for parameter in self.leading:
            if parameter not in named and rest:
                named[parameter] = rest.pop(0)
        if rest and not self.dots:
            raise FormulaError(f"{self.name}() has too many arguments; it takes {listed(self.spelling)}.")
        absent = [name for name in self.required if named.get(name) is None]
        if absent or (self.dots and (not rest or any(value is None for value in rest))):
            raise FormulaError(
                f"{self.name}() needs {f'its argument {absent[0]!r}' if absent else 'values'}."
            )
        return self.run(*rest, **named, **({"seen": seen} if self.sees else {}))

    def _parameter(self, label: str) -> str | None:
        label = label.replace("_", ".")
        if label in self.spelling:
            return self.spelling[label]
        if self.name in ("c", "cbind") or (self.dots and label == "x"):
            return None
        starts = [name for name in self.spelling if name.startswith(label)]
        if len(starts) != 1:
            hint = suggest(label, self.spelling) or (
                f" It takes {listed(self.spelling)}." if self.spelling else ""
            )
            raise FormulaError(f"there is no argument {label!r}.{hint}")
        return self.spelling[starts[0]]


FUNCTIONS: dict[str, Function] = {}


def define(*names: str) -> Callable[[Definition], Definition]:
    """A decorator that adds a function to the formula language, under each of `names`."""

    def register(run: Definition) -> Definition:
        FUNCTIONS.update({name: Function(name, run) for name in names})
        return run

    return register


def builtin(name: str) -> Function | None:
    """Our function of that name. `numpy.` and `math.` are other spellings of `np.`."""
    module, _, rest = name.partition(".")
    return FUNCTIONS.get(f"np.{rest}" if module in ("numpy", "math") else name)


def alike(*values: Any) -> Any:
    """The values, once known to have one length (or length one). R would recycle them."""
    lengths = {len(value) for value in values} - {1}
    if len(lengths) > 1:
        raise FormulaError(
            f"these values have different lengths, {listed(sorted(lengths))}. "
            "To test for any of several values, write x %in% c(...)."
        )
    return values


def scalar(name: str, value: Value | float | None) -> float:
    """An argument that must be one number; a Python default passes through."""
    if isinstance(value, int | float):
        return value
    single = value is not None and not isinstance(value, Factor) and len(value) == 1
    number = numbers(value).item() if single else math.nan
    if not math.isfinite(number):
        raise FormulaError(f"{name} must be a single finite number, TRUE or FALSE.")
    return number


def whole(name: str, value: Value | float | None, least: int = 1, most: int = 10_000) -> int:
    """An argument that must be one whole number from `least` to `most`."""
    number = scalar(name, value)
    if number % 1 or not least <= number <= most:
        raise FormulaError(f"{name} must be a whole number from {least} to {most:,}; got {number:g}.")
    return int(number)


def finite(x: Value) -> Floats:
    """The values that a transform can learn from."""
    values = numbers(x)
    usable = np.isfinite(values)
    if not usable.any():
        raise DataError("every value is missing or infinite.")
    return values if usable.all() else values[usable]


def word(name: str, value: Value | str) -> str:
    """An argument that must be one quoted string; a Python default passes through."""
    if isinstance(value, str):
        return value
    if not isinstance(value, Factor) or len(value) != 1 or value.codes[0] < 0:
        raise FormulaError(f"{name} must be a single quoted string.")
    return value.levels[value.codes[0]]


_ELSEWHERE = {
    "F D shift Lag": "is not supported. With index=, write L(x) for a lag, f(x) for a lead or d(x) for a "
    "difference.",
    "t2 lo gam pspline rcs": "is another package's smoother. Write ns(x, df), or s(x) in gam.",
    "fe": "is not a term. Absorb the effects with feols('y ~ x | g'), or write factor(g).",
    "sw sw0 csw csw0 mvsw": "is fixest's way to fit several models. Give the formula to feols, or to cv_lm.",
    "Error": "belongs to aov, whose strata are not supported. Add the blocks as factor(block).",
    "cluster": "is not a term. Fit without it, then call fit.robust(cluster='id'). For R's numbers from "
    "survreg or tobit, pass them cluster='id'.",
    "strata": "gives each group a scale of its own, which is not supported. Fit each group with subset=.",
    "tapply cumsum rank": "works across rows. Make the column first, with pandas.",
    "fitted resid residuals predict": "takes an earlier fit, then only constants and variables' names. Make "
    "the column first.",
    "Treatment Sum Helmert Poly Diff": "is a contrast, so it can only be the second argument of C().",
}
_ADVICE = {name: advice for names, advice in _ELSEWHERE.items() for name in names.split()}


def advice_for(name: str) -> str:
    """What to say about a function that we do not have."""
    if name in _ADVICE:
        return f"{name}() {_ADVICE[name]}"
    hint = suggest(name, (known for known in FUNCTIONS if known[0].isalpha() and " " not in known))
    return f"no function {name!r}." + (
        hint or " Define it in Python before the call, or make the column first."
    )
