"""From a formula and data to a model frame, and `model_matrix`."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from formulacv.contrasts import Contrast
from formulacv.errors import DataError, checked
from formulacv.formula.design.design import make_design
from formulacv.formula.frame import Frame
from formulacv.formula.functions.lags import cycle_of, time_of
from formulacv.formula.language.parser import parse_expression, parse_formula
from formulacv.formula.language.syntax import Node
from formulacv.formula.language.terms import expand
from formulacv.formula.rows import usable_rows
from formulacv.formula.storage import to_python
from formulacv.formula.table import Table
from formulacv.formula.values import Matrix
from formulacv.inputs import Data, TimeIndex


def constant(expression: str | Node) -> list[Any]:
    """The items of an R expression that needs no data, such as `1:10`; whole numbers come as ints."""
    node = parse_expression(expression) if isinstance(expression, str) else expression
    value = Frame(Table())[node]
    if value is None or isinstance(value, Contrast | Matrix):
        raise node.error(f"{node.text} must give numbers or text.")
    items = to_python(value).tolist()
    return [int(item) if isinstance(item, float) and item.is_integer() else item for item in items]


@checked
def time(data: Data) -> pd.Series:
    """The time of each row of a frame or Series that is indexed by time. A year's second quarter adds 0.25.

    R: ``time(series)``

    >>> from formulacv import load_data, time
    >>> time(load_data("macro")).head(3).tolist()
    [1959.0, 1959.25, 1959.5]
    """
    return _on_index("time", data)


@checked
def cycle(data: Data) -> pd.Series:
    """The quarter or month of each row of a frame or Series that is indexed by time, from 1.

    R: ``cycle(series)``

    >>> from formulacv import cycle, load_data
    >>> cycle(load_data("macro")).head(5).tolist()
    [1, 2, 3, 4, 1]
    """
    return _on_index("cycle", data)


def _on_index(function: str, data: Data) -> pd.Series:
    is_table = isinstance(data, pd.Series | pd.DataFrame)
    table = Table(pd.DataFrame(data) if is_table else None)
    if table.timeline is None:
        raise DataError(f"{function}() needs a frame or Series whose index holds periods or dates.")
    values = pd.Series(
        {"time": time_of, "cycle": cycle_of}[function](table.timeline), table.index, name=function
    )
    return values.astype(int) if function == "cycle" and values.notna().all() else values


@checked
def model_matrix(
    formula: str,
    data: Data | None = None,
    *,
    contrasts: Mapping[str, object] | None = None,
    index: TimeIndex | None = None,
) -> pd.DataFrame:
    """A formula's design matrix: R's columns, in R's order, under R's names.

    Rows with a missing value are left out, and the others keep the data's labels. A factor's unused
    levels keep their columns, as in R and unlike in `lm`, so that parts of one data set match.
    `contrasts` gives some factors a coding, by name or as a matrix: `{"region": "contr.sum"}`. `index` is
    as in `lm`.

    R: ``model.matrix(formula, data, contrasts.arg)``

    >>> from formulacv import load_data, model_matrix
    >>> model_matrix("mpg ~ factor(origin) + log(weight)", load_data("auto")).head(2)
       (Intercept)  factor(origin)2  factor(origin)3  log(weight)
    0          1.0              0.0              0.0     8.161660
    1          1.0              0.0              0.0     8.214194
    """
    parsed = parse_formula(formula)
    table = Table(data, kept=False).with_contrasts(contrasts).with_index(index)
    terms = expand(parsed, table.columns)
    frame = Frame(table.capturing(parsed.sides))
    rows = usable_rows(frame, list(terms.variables), terms.predictors)
    design = make_design(terms, frame, rows, keep_levels=True)
    labels = frame.table.index[rows]
    return pd.DataFrame(design.matrix(frame, rows), index=labels, columns=design.names, copy=False)
