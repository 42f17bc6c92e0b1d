"""A formula's variables as the columns of a DataFrame."""

import pandas as pd

from formulacv.errors import ArgumentError
from formulacv.formula.frame import Frame
from formulacv.formula.language.parser import parse_formula
from formulacv.formula.language.syntax import Node
from formulacv.formula.language.terms import Terms, expand
from formulacv.formula.storage import to_python
from formulacv.formula.values import EVERY_ROW, Rows, take
from formulacv.inputs import Column, Data, TimeIndex
from formulacv.sample.arguments import expression
from formulacv.sample.gather import as_table, rows_for
from formulacv.sample.partitioned.sample import PartitionedTable
from formulacv.sample.sample import Sample


def formula_frame(
    formula: str, data: Data | None, index: TimeIndex | None = None, **options: object
) -> tuple[Terms, Frame]:
    """A formula's terms, and a frame that can give their values, and those of the `options`, on every row."""
    parsed = parse_formula(formula)
    table = as_table(data).with_index(index)
    if isinstance(table, PartitionedTable):
        raise ArgumentError("this needs the rows in memory, and not in Dask; pass data.compute().")
    nodes = [expression(name, given, table) for name, given in options.items()]
    return expand(parsed, table.columns), Frame(table.capturing([*parsed.sides, *filter(None, nodes)]))


def complete_sample(
    formula: str,
    data: Data | None,
    subset: Column | None = None,
    weights: Column | None = None,
    index: TimeIndex | None = None,
) -> tuple[Terms, Sample]:
    """A formula's terms, and its complete rows. Unlike a model's formula, it need not have a response."""
    terms, frame = formula_frame(formula, data, index, subset=subset, weights=weights)
    return terms, rows_for(frame, [terms], weights, subset)


def columns_of(frame: Frame, variables: list[Node], rows: Rows = EVERY_ROW) -> pd.DataFrame:
    """A column for each variable, or several for one such as `poly(x, 2)`, with the data's row labels."""
    parts = []
    for node in variables:
        values = to_python(take(frame.variable(node), rows))
        name = node.value if node.kind == "name" else node.text
        parts.append(values.to_frame(name) if isinstance(values, pd.Series) else values.add_prefix(name))
    labels = frame.table.index[rows]
    return pd.concat(parts, axis=1).set_axis(labels) if parts else pd.DataFrame(index=labels)
