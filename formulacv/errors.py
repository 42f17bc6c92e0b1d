"""The errors and warnings that formulacv raises, and the checks that word them alike."""

import contextlib
import difflib
import functools
import inspect
import os
import sys
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping
from numbers import Real
from types import FrameType, FunctionType
from typing import TYPE_CHECKING, Any, TypeVar

from formulacv.other_arguments import other_argument

Function = TypeVar("Function", bound=Callable[..., Any])

# Our code, and the decorators that come between our functions.
_OURS = (os.path.dirname(__file__) + os.sep, contextlib.__file__, functools.__file__)

_OF_CONTROL = ("maxit", "epsilon", "trace", "reltol", "method", "EM", "separate", "hessian", "start")


class FormulaCVError(Exception):
    """The root of every error that formulacv raises.

    R: the condition class ``simpleError``.

    >>> from formulacv import FormulaCVError, lm, load_data
    >>> try:
    ...     lm("mpg ~ poly(horsepwer, 2)", load_data("auto"))
    ... except FormulaCVError as error:
    ...     print(error)
    no column 'horsepwer'. Did you mean 'horsepower'?
        mpg ~ poly(horsepwer, 2)
                   ^^^^^^^^^
    """


class FormulaError(FormulaCVError):
    """A formula cannot be read or evaluated. The message underlines the place."""


class DataError(FormulaCVError):
    """The data, or a file, holds something that the job cannot use."""


class ArgumentError(FormulaCVError):
    """An option has a value that it cannot take."""


class FitError(FormulaCVError):
    """The model has no estimate on these data."""


class LimitError(FormulaCVError):
    """The input is past a stated limit of size or nesting."""


class UnknownOptionError(ArgumentError, TypeError):
    """A call was given an option that it does not have."""


class UnknownAttributeError(FormulaCVError, AttributeError):
    """A result was asked for something that it does not have."""


class CheckError(FormulaCVError, AssertionError):
    """A model breaks some of the invariants of `check_model`."""


class FormulaCVWarning(UserWarning):
    """The result is right, but there is something to know about it."""


def our_frames() -> list[FrameType]:
    """The calls in progress inside formulacv, from the caller's up to the one that the user made."""
    frames = []
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_OURS):
        frames.append(frame)
        frame = frame.f_back
    return frames


def warn(message: str) -> None:
    """Warn, pointing at the user's line."""
    warnings.warn(message, FormulaCVWarning, stacklevel=len(our_frames()) + 1)


def suggest(name: object, known: Iterable[object]) -> str:
    """A sentence offering the nearest known name, with a leading space, or nothing."""
    by_lower = {str(item).lower(): str(item) for item in known}
    near = difflib.get_close_matches(str(name).lower()[:100], by_lower, n=1)
    return f" Did you mean {by_lower[near[0]]!r}?" if near else ""


def check_harmless(function: str, name: str, value: object, known: Collection[str] = ()) -> None:
    """Refuse an option that a function lacks, unless it is one of R's and this value changes nothing."""
    other = other_argument(function, name)
    if other is None:
        hint = suggest(name, known) or (f" It takes {listed(known, 30)}." if known else "")
        raise UnknownOptionError(f"{function} has no option {name!r}.{hint}")
    if not other.is_harmless(value):
        shown = f"{quoted(value)}" if isinstance(value, str | Real) else ""
        raise UnknownOptionError(f"{function} does not take {name}={shown}. {other.advice}")


def check_control(function: str, control: object) -> None:
    """R's `control` tunes an iteration. Ours always converge, so it may not ask for an unfinished fit."""
    if not isinstance(control, Mapping | None):
        raise ArgumentError(f"control must be a dict, such as dict(maxit=50); got {quoted(control)}.")
    for key, value in (control or {}).items():
        if key not in _OF_CONTROL:
            hint = suggest(key, _OF_CONTROL) or f" It takes {listed(_OF_CONTROL, 30)}."
            raise UnknownOptionError(f"control has no entry {key!r}.{hint}")
        check_harmless(function, key, value)


def checked(function: Function) -> Function:
    """Makes a public function answer a misspelt option with the nearest one that it has.

    An option that only R's function has gets the advice in `other_arguments.py`.
    """
    parameters = (signature := inspect.signature(function)).parameters
    title = function.__qualname__.removesuffix(".__init__").rpartition(".")[2]
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return function

    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        for name in [name for name in options if name not in parameters] if options else ():
            check_harmless(title, name, options.pop(name), [name for name in parameters if name != "self"])
        try:
            return function(*args, **options)
        except TypeError:
            try:
                signature.bind(*args, **options)
            except TypeError as error:
                placed = [
                    name
                    for name, parameter in parameters.items()
                    if parameter.kind is not parameter.KEYWORD_ONLY
                ]
                order = listed([name for name in placed if name != "self"]) or "nothing"
                raise UnknownOptionError(
                    f"{title}: {error}. It takes {order} by position, and other options by name."
                ) from None
            raise

    return call  # type: ignore[return-value]


# What R and statsmodels call some of the things that our results give.
_ELSEWHERE = {
    "coef()": "coefficients params",
    "se()": "bse std_error",
    "residuals()": "resid",
    "fitted()": "fitted_values fittedvalues",
    "glance()": "r_squared rsquared adj_r_squared rsquared_adj sigma aic bic llf",
    "tidy()": "pvalues tvalues p_value conf_low conf_high",
}


def check_methods(cls: type) -> None:
    """Makes each of a class's own public methods answer a misspelt option."""
    for name, item in vars(cls).items():
        if isinstance(item, FunctionType) and not name.startswith("_"):
            setattr(cls, name, checked(item))


def missing_attribute(result: object, name: str) -> Any:
    """A `__getattr__` that answers a misspelt attribute with a suggestion."""
    if name.startswith("_") or hasattr(type(result), name):
        return object.__getattribute__(result, name)
    known = [other for other in dir(result) if not other.startswith("_")]
    ours = [call for call, theirs in _ELSEWHERE.items() if name in theirs.split() and call[:-2] in known]
    hint = f" Use {ours[0]}." if ours else suggest(name, known)
    raise UnknownAttributeError(f"{type(result).__name__} has no attribute {name!r}.{hint}")


class Suggesting:
    """A result that answers a misspelt attribute, or a method's misspelt option, with a suggestion."""

    def __init_subclass__(cls) -> None:
        check_methods(cls)

    if not TYPE_CHECKING:
        __getattr__ = missing_attribute


def listed(items: Iterable[object], most: int = 8) -> str:
    """Quote the first few items."""
    shown = [repr(item) for item in items]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")


def quoted(value: object) -> str:
    """A value as a message shows it: its start if it prints on one line, and otherwise its type."""
    text = repr(value)
    if "\n" in text:
        return f"an object of type {type(value).__name__}"
    return text if len(text) <= 60 else f"{text[:57]}..."


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    """Return `value` if it is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ArgumentError(
            f"{name} must be one of {listed(choices, 20)}; got {quoted(value)}.{suggest(value, choices)}"
        )
    return value


def check_count(name: str, value: object, least: int = 1) -> int:
    """Return `value` as an int if it is a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Real) or float(value) % 1 != 0 or value < least:
        raise ArgumentError(f"{name} must be a whole number of at least {least}; got {quoted(value)}.")
    return int(float(value))


def check_flag(name: str, value: object) -> bool:
    """Return `value` as a bool if it is Python's or NumPy's True or False."""
    import numpy as np  # Not at the top, so that the command's help needs no NumPy.

    if not isinstance(value, bool | np.bool_):
        raise ArgumentError(f"{name} must be True or False; got {quoted(value)}.")
    return bool(value)


def check_fraction(name: str, value: object) -> float:
    """Return `value` if it lies strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ArgumentError(f"{name} must be a number between 0 and 1; got {quoted(value)}.")
    return float(value)
