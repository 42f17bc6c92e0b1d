"""What the options of broom's `augment` add to a fit's own."""

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError
from formulacv.formula.table import Table
from formulacv.inputs import Data
from formulacv.verbs.fit import Fit, estimate_of
from formulacv.verbs.rows import padded

_BROOM = {"fit": ".fitted", "lwr": ".lower", "upr": ".upper", "se_fit": ".se_fit"}


def with_predictions(table: pd.DataFrame, predictions: pd.Series | pd.DataFrame) -> pd.DataFrame:
    """The table with these predictions as `.fitted`, and then any limits and SEs."""
    columns = predictions.to_frame("fit") if predictions.ndim == 1 else predictions
    if ".fitted" not in table or len(columns) != len(table) or not set(columns) <= set(_BROOM):
        raise ArgumentError("this fit has no single column of fitted values to add to; use predict.")
    place = table.columns.get_loc(".fitted")
    added = columns.rename(columns=_BROOM).set_axis(table.index)
    return pd.concat([table.iloc[:, :place], added, table.iloc[:, place + 1 :]], axis=1)


def beside(data: Data | None, table: pd.DataFrame, fit: Fit) -> pd.DataFrame:
    """The columns that `augment` added, beside other `data` for the rows used, or for all the fit's data."""
    estimate = estimate_of("augment", fit)
    sample = estimate.sample
    rows = Table(data).whole()
    added = table.drop(columns=[name for name in sample.table.columns if name in table and name[:1] != "."])
    if len(rows) == len(sample.table):
        used = np.arange(len(rows))[sample.rows][estimate.residual_rows]
        rows = rows.iloc[used if sample.padded_to is None else sample.padded_to]
        added = padded(estimate, added)
    if len(rows) != len(added):
        raise ArgumentError(
            f"data has {len(rows):,} rows, and the fit's data had {len(sample.table):,}. For other rows, "
            "pass newdata=."
        )
    return pd.concat([rows.drop(columns=added.columns, errors="ignore"), added.set_axis(rows.index)], axis=1)
