"""A formula's variables as the columns of a DataFrame."""

import pandas as pd

from formulacv.formula.frame import Frame
from formulacv.formula.language.parser import parse_formula
from formulacv.formula.language.syntax import Node
from formulacv.formula.language.terms import Terms, expand
from formulacv.formula.storage import to_python
from formulacv.formula.values import EVERY_ROW, Rows, take
from formulacv.sample.gather import as_table


def evaluated(formula: str, data: object, index: object = None) -> tuple[Terms, Frame]:
    """A formula's terms, and the frame that has their values on every row of the data."""
    parsed = parse_formula(formula)
    table = as_table(data).with_index(index)
    return expand(parsed, table.columns), Frame(table.capturing(parsed.sides))


def columns_of(frame: Frame, variables: list[Node], rows: Rows = EVERY_ROW) -> pd.DataFrame:
    """A column for each variable, or several for one such as `poly(x, 2)`, with the data's row labels."""
    parts = []
    for node in variables:
        values = to_python(take(frame.variable(node), rows))
        name = node.value if node.kind == "name" else node.text
        parts.append(values.to_frame(name) if isinstance(values, pd.Series) else values.add_prefix(name))
    labels = frame.table.index[rows]
    return pd.concat(parts, axis=1).set_axis(labels) if parts else pd.DataFrame(index=labels)
