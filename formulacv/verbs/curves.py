"""Fitted curves over the data."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from formulacv.contract.classes import MULTINOMIAL
from formulacv.contract.estimate import Estimate
from formulacv.errors import ArgumentError, listed
from formulacv.formula.storage import to_python, to_value
from formulacv.formula.times import dated, is_time
from formulacv.formula.values import Factor, Times, numbers, take
from formulacv.report.plots.curves import fitted_curves
from formulacv.verbs.rows import predictions


def plot_curves(fits: Mapping[Hashable, Estimate], x: str | None, ax: Any) -> Any:
    """The fits' curves against one column, over the data of the first."""
    first = next(iter(fits.values()))
    if any(fit.family == MULTINOMIAL for fit in fits.values()):
        raise ArgumentError("a model of several classes is no one curve; use avg_predictions.")
    table = first.sample.frame.table
    rows = first.sample.rows
    if any(
        table.is_timed(inner)
        for fit in fits.values()
        for node in fit.terms.predictors
        for inner in node.walk()
    ):
        raise ArgumentError("a model with lags or trends is no curve in one column; plot fitted() instead.")
    designs = [design for fit in fits.values() for design in fit.designs]
    named = (name for design in designs for node in design.terms.predictors for name in node.names())
    columns = {name: take(to_value(table.series(name)), rows) for name in named if name in table}
    numeric = [name for name, value in columns.items() if isinstance(value, np.ndarray | Times)]
    if x is None and len(numeric) == 1:
        x = numeric[0]
    if x is None or x not in numeric:
        raise ArgumentError(f"x must name a numeric column that the formula uses: one of {listed(numeric)}.")
    if len({fit.terms.response.key for fit in fits.values() if fit.terms.response}) > 1:
        raise ArgumentError("these fits have different responses, so they cannot share a plot; choose some.")
    held = {}
    for name, value in columns.items():
        # A value that occurs, so that a number used as a factor is still one of its levels.
        middle = np.argmax(value.codes == value.counts().argmax()) if isinstance(value, Factor) else None
        at = np.argsort(numbers(value))[len(value) // 2] if middle is None else middle
        held[name] = table.series(name).iloc[rows].iloc[at]
    along = numbers(columns[x])
    factors = (factor for design in designs for factor in design.factors)
    coded = any(x in factor.node.names() and factor.node.function != "cut" for factor in factors)
    grid = np.unique(along) if coded else np.linspace(along.min(), along.max(), 200)
    if is_time(columns[x]):
        along, grid = (to_python(dated(columns[x], values)).array for values in (along, grid))
    elif np.asarray(columns[x]).dtype.kind == "m":
        along, grid = ((days * 86400e6).astype("m8[us]") for days in (along, grid))
    new = pd.DataFrame(held | {x: grid})
    curves = {label: predictions(fit, new).to_numpy() for label, fit in fits.items()}
    y = first.response_on(first.sample).y
    return fitted_curves(along, y, grid, curves, xlabel=x, ylabel=str(first.terms.response), ax=ax)
