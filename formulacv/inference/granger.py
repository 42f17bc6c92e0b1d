"""Granger's test of whether one series' past helps to predict another."""

from typing import cast

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, DataError, check_count, checked
from formulacv.formula.calendar.timeline import Timeline, own_timeline
from formulacv.formula.functions.lags import moved
from formulacv.formula.table import Table
from formulacv.formula.values import Floats, numbers
from formulacv.inference.diagnostics.series import as_numbers
from formulacv.inference.nested import waldtest
from formulacv.inputs import Data, TimeIndex
from formulacv.models.lm import lm
from formulacv.sample.model_frame import formula_frame


@checked
def grangertest(
    x: object,
    y: object = None,
    order: int = 1,
    *,
    data: Data | None = None,
    vcov: object = None,
    test: str = "F",
    index: TimeIndex | None = None,
) -> pd.Series:
    """The Wald test that `order` lags of `x` add nothing to those of `y` in predicting `y`.

    Pass the formula "y ~ x" and its data, or the two series, or a table of `x` and then `y`. Lags go by time
    if the data has times, and otherwise by row. `vcov` and `test` are as in `waldtest`.

    R: ``lmtest::grangertest(y ~ x, order = , data = )`` or ``grangertest(x, y, order)``

    >>> from formulacv.r import grangertest, load_data
    >>> grangertest("infl ~ unemp", load_data("macro"), order=2).round(4).tolist()
    [0.5088, 2.0, 196.0, 0.602]
    """
    order = check_count("order", order)
    if isinstance(x, str):
        if y is not None and data is not None:
            raise ArgumentError("with a formula, give the data once, and the lags as order=.")
        table, cause, effect = _of_formula(x, data if y is None else cast(Data, y), index)
    elif data is not None or index is not None:
        raise ArgumentError("data and index go with a formula, as in grangertest('y ~ x', data).")
    else:
        table, cause, effect = _of_series(x, y)
    if len(effect) < 3 * order + 2:
        raise DataError(f"{len(effect)} values are too few for {order} lags of two series.")
    timeline = Timeline(pd.Series(range(len(table)))) if table.timeline is None else table.timed()
    lags = {
        f"{name}{k}": moved(values, timeline.earlier(k))
        for name, values in [("y", effect), ("x", cause)]
        for k in range(1, order + 1)
    }
    # A covariance that allows for autocorrelation reads the rows in their order.
    rows = np.lexsort((timeline.period, timeline.unit))
    fit = lm("y ~ .", pd.DataFrame({"y": effect, **lags}).iloc[rows])
    if fit.rank < 2 * order + 1 or not fit.deviance > 1e-24 * np.nansum(effect**2):
        raise DataError("a series is constant, or the lags predict it exactly, so there is nothing to test.")
    found = waldtest(fit, list(lags)[order:], vcov=vcov, test=test)
    return found.rename("Granger causality test")


def _of_formula(formula: str, data: Data | None, index: TimeIndex | None) -> tuple[Table, Floats, Floats]:
    terms, frame = formula_frame(formula, data, index)
    if terms.response is None or len(terms.variables) != 2 or len(terms.terms) != 1:
        raise ArgumentError("grangertest needs one series on each side, as in 'y ~ x'.")
    effect, cause = (numbers(frame.variable(node)) for node in terms.variables)
    return frame.table, cause, effect


def _of_series(x: object, y: object) -> tuple[Table, Floats, Floats]:
    if y is None:
        if np.asarray(x).shape[1:] != (2,):
            raise ArgumentError("grangertest needs a formula, two series, or a table of two columns.")
        both = pd.DataFrame(x)
    elif isinstance(x, pd.Series) and isinstance(y, pd.Series) and own_timeline(x.index) is not None:
        if x.index.dtype != y.index.dtype or not (x.index.is_unique and y.index.is_unique):
            raise DataError("x and y must have one kind of index, with each time once, to be matched by it.")
        both = pd.concat([x, y], axis=1, sort=True)
    elif len(as_numbers(x)) != len(as_numbers(y)):
        raise DataError("x and y differ in length. Give them an index of times, or one length.")
    else:
        both = pd.DataFrame({"x": as_numbers(x), "y": as_numbers(y)})
    return Table(both, kept=False), as_numbers(both.iloc[:, 0]), as_numbers(both.iloc[:, 1])
