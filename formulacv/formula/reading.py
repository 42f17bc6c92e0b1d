"""How a model reads what has no columns in its design: a claimed term's arguments, and the time."""

import numpy as np

from formulacv.formula.external.callers import python_constant
from formulacv.formula.frame import Frame
from formulacv.formula.language.parser import parse_expression
from formulacv.formula.language.syntax import Node
from formulacv.formula.values import EVERY_ROW, Factor, Floats, Matrix, Rows, numbers, take

# Spelt so that no function of the user's can be taken for it.
_TIME = parse_expression("stats::time()")


def read_variable(frame: Frame, variable: Node, rows: Rows) -> np.ndarray:
    """A variable on some rows: its numbers, or a factor's labels."""
    value = take(frame.variable(variable), rows)
    if isinstance(value, Factor):
        return value.labels()
    return value.at(EVERY_ROW) if isinstance(value, Matrix) else numbers(value)


def read_option(frame: Frame, option: Node) -> object:
    """An argument that is not data, such as the 5 of `s(x, k = 5)`: a number, text, an array or None."""
    return python_constant(frame[option])


def read_times(frame: Frame, rows: Rows) -> Floats:
    """The time of some rows, as R's `time` gives it. It is for a model that needs ordered rows."""
    return numbers(take(frame[_TIME], rows))
