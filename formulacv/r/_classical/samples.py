"""What a classical test is given: one or two vectors, or a formula and its data."""

from collections.abc import Callable
from typing import cast

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, DataError, check_choice, check_fraction, checked
from formulacv.formula.values import Floats
from formulacv.inference.diagnostics.series import as_numbers
from formulacv.inference.results import in_full
from formulacv.inputs import Column, Data, TimeIndex
from formulacv.sample.model_frame import columns_of, complete_sample
from formulacv.verbs.fit import estimate_of

_ALTERNATIVES = ["two.sided", "less", "greater"]


@checked
def model_frame(
    formula: object,
    data: Data | None = None,
    subset: Column | None = None,
    *,
    weights: Column | None = None,
    index: TimeIndex | None = None,
) -> pd.DataFrame:
    """The variables of a fit, or of a formula and its data, in the rows that are complete.

    A variable that has several columns, such as `poly(x, 2)`, gets a column for each.

    R: ``model.frame(formula, data, subset)``

    >>> from formulacv.r import load_data, model_frame
    >>> model_frame("mpg ~ log(weight)", load_data("auto")).head(2)
        mpg  log(weight)
    0  18.0     8.161660
    1  15.0     8.214194
    """
    if isinstance(formula, str):
        terms, sample = complete_sample(formula, data, subset, weights, index)
        parts = [terms]
        text = " ".join(node.text for node in terms.variables)
    elif any(option is not None for option in (data, subset, weights, index)):
        raise ArgumentError("a fit has its own rows. For others, write model_frame(formula(fit), data).")
    else:
        estimate = estimate_of("model_frame", formula)
        parts = list(estimate.problem.parts)
        sample = estimate.sample
        text = estimate.formula
    if not sample.has_rows:
        raise ArgumentError("model_frame needs the rows in memory, and not in Dask.")
    nodes = [node for terms in parts for node in (*terms.variables, *terms.predictors)]
    # heckit joins its two responses into one.
    nodes = [part for node in nodes for part in (node.args if node.function == "Selected" else [node])]
    # feols wraps a fixed effect in I(), which the user did not write.
    nodes = [node.args[0] if node.function == "I" and node.text not in text else node for node in nodes]
    variables = {node.key: node for node in nodes}
    frame = columns_of(sample.frame, list(variables.values()), sample.rows)
    return frame if sample.weights is None else frame.assign(**{"(weights)": sample.weights.copy()})


def side_of(alternative: object) -> str:
    """R's `alternative`, in full."""
    return check_choice("alternative", in_full(alternative, _ALTERNATIVES), _ALTERNATIVES)


def limits(
    estimate: float, std_error: float, quantile: Callable[[float], float], conf_level: float, side: str
) -> tuple[float, float]:
    """The confidence interval, which has no end on the side of a one-sided alternative."""
    level = check_fraction("conf_level", conf_level)
    reach = std_error * quantile((1 + level) / 2 if side == "two.sided" else level)
    return -np.inf if side == "less" else estimate - reach, np.inf if side == "greater" else estimate + reach


def data_of(x: object, y: object, data: Data | None, subset: Column | None) -> Data | None:
    """A formula's data, which may come second. Vectors have none."""
    if not isinstance(x, str) and (data is not None or subset is not None):
        raise ArgumentError("data and subset go with a formula, and not with vectors.")
    if y is not None and data is not None:
        raise ArgumentError("with a formula, give the data once, and the other options by name.")
    return data if y is None else cast(Data, y)


def observed(x: object) -> Floats:
    """The values that are not missing."""
    values = _finite_or_missing(x)
    return values[~np.isnan(values)]


def complete_pairs(x: object, y: object) -> tuple[Floats, Floats]:
    """The pairs in which neither value is missing."""
    first = _finite_or_missing(x)
    second = _finite_or_missing(y)
    check_paired(x, y)
    complete = ~np.isnan(first + second)
    return first[complete], second[complete]


def check_paired(x: object, y: object) -> None:
    """Refuse two vectors whose values cannot be paired by position."""
    sizes = [np.asarray(values).size for values in (x, y)]
    if sizes[0] != sizes[1]:
        raise DataError(f"x has {sizes[0]} values and y has {sizes[1]}, so they cannot be paired.")
    check_same_order(x, y, "x and y")


def check_same_order(x: object, y: object, names: str) -> None:
    """As in R, values are paired by position, which is a mistake if the labels are the same but shuffled."""
    if not (isinstance(x, pd.Series) and isinstance(y, pd.Series)) or x.index.equals(y.index):
        return
    if x.index.nlevels == y.index.nlevels and x.index.isin(y.index).all() and y.index.isin(x.index).all():
        raise DataError(
            f"{names} have the same labels in different orders. Sort both by their index to pair them by "
            "label, or pass .to_numpy() to pair them by position."
        )


def _finite_or_missing(x: object) -> Floats:
    try:
        values = as_numbers(x)
    except ArgumentError:
        given = f"a Series of {x.dtype}" if isinstance(x, pd.Series) else type(x).__name__
        raise ArgumentError(
            f"this test takes vectors of numbers, or a formula in quotes with its data; got {given}."
        ) from None
    if np.isinf(values).any():
        raise DataError("some values are infinite; leave those out.")
    return values
