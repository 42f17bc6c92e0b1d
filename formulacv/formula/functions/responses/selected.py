"""`Selected`, which writes an outcome that only some rows have."""

from functools import partial

import numpy as np

from formulacv.errors import DataError, listed
from formulacv.formula.functions.registry import Frozen, alike, define
from formulacv.formula.values import Factor, Logical, Matrix, Value, categories, numbers, side_by_side


@define("Selected")
def selected_outcome(selection: Value, outcome: Value) -> Frozen:
    """The response of `heckit`: the outcome, which is 0 where it was not seen, and whether it was seen."""
    if isinstance(selection, Factor):
        classes = selection.used_levels()
    else:
        values = numbers(selection)
        if ((values == 0) | (values == 1) | np.isnan(values)).all():
            return Frozen(partial(_selected, None), selection, outcome)
        classes = categories(values).levels
    if len(classes) != 2:
        raise DataError(
            "the selection needs two values, of which the second means selected; it has "
            f"{listed(classes, 5)}. Write it as a condition, as in I(hours > 0)."
        )
    return Frozen(partial(_selected, classes), selection, outcome)


def _selected(classes: tuple[str, ...] | None, selection: Value, outcome: Value) -> Matrix:
    if isinstance(outcome, Logical):
        raise DataError(
            "the outcome is logical, and a probit with selection is not supported. For a linear probability "
            "model, write as.numeric() around it."
        )
    if classes:
        codes = categories(selection).codes_in(classes)
        selection = np.where(codes < 0, np.nan, codes)
    seen, values = np.broadcast_arrays(*alike(numbers(selection), numbers(outcome)))
    return Matrix(("outcome", "selected"), (np.where(seen == 1, values, 0.0), seen), side_by_side)
