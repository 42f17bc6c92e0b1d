"""Values by row: on a fit's own rows, on new data, or lazily on a Dask DataFrame."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np
import pandas as pd

from formulacv.contract.estimate import Estimate
from formulacv.contract.shortcuts import Predictor
from formulacv.formula.frame import Frame
from formulacv.formula.storage import is_dask
from formulacv.formula.values import Floats, Rows
from formulacv.inputs import Data
from formulacv.sample.gather import new_rows
from formulacv.sample.partitioned.passes import lazily
from formulacv.sample.partitioned.rowless import Rowless

ByRow = TypeVar("ByRow", bound=pd.Series | pd.DataFrame)


def over_rows(
    estimate: Estimate, function: Callable[[Frame, Rows], Floats], newdata: Data | None
) -> tuple[Floats, pd.Index]:
    """`function` of the fit's own rows, or of the new data's complete rows with NaN for the others."""
    sample = estimate.sample
    if newdata is None:
        return function(sample.frame, sample.rows), sample.index
    frame, rows = new_rows(estimate.designs, sample.frame, newdata, estimate.means)
    found = function(frame, rows)
    values = np.full_like(found, np.nan, float, shape=(len(frame), *found.shape[1:]))
    values[rows] = found
    return values, frame.table.index


def labelled(estimate: Estimate, values: Floats, index: pd.Index, name: str) -> pd.Series | pd.DataFrame:
    """A Series, or for several classes a frame with a column for each."""
    if values.ndim == 1:
        return pd.Series(values, index, name=name, copy=False)
    return pd.DataFrame(values, index, estimate.response_on(estimate.sample).levels or None, copy=False)


def on_own_rows(estimate: Estimate, values: Floats, name: str) -> pd.Series | pd.DataFrame:
    """A copy of values for the sample's rows, under the data's labels, less any that have no residual."""
    rows = estimate.residual_rows
    return labelled(estimate, values[rows].copy(), estimate.sample.index[rows], name)


def padded(estimate: Estimate, values: ByRow, fill: float = np.nan) -> ByRow:
    """Values for a fit's own rows. Under na.exclude, they get `fill` for each row that was dropped."""
    sample = estimate.sample
    if sample.padded_to is None or len(values) != len(sample):
        return values
    places = np.flatnonzero(np.isin(sample.padded_to, np.arange(len(sample.frame))[sample.rows]))
    labels = sample.table.index[sample.padded_to]
    # Positions do the matching, since labels may repeat.
    return values.set_axis(places).reindex(range(len(labels)), fill_value=fill).set_axis(labels)


def without_rows(estimate: Estimate) -> Estimate:
    """What goes to Dask's workers to predict with."""
    return estimate.on(Rowless.of(estimate.sample))


def predictions(
    estimate: Estimate, newdata: Data | None = None, type: str | None = None
) -> pd.Series | pd.DataFrame:
    """Predictions of a `type`. With none, they are the means that a comparison scores."""
    if is_dask(newdata):
        return lazily(partial(predictions, without_rows(estimate), type=type), newdata)

    # A fit that is made of others combines their means, each of which builds on its own forecasts.
    def of_member(member: Predictor) -> Floats:
        assert isinstance(member, Estimate)
        function = partial(member.predicted, type) if type and member is estimate else member.means
        return labelled(member, *over_rows(member, function, newdata), "fit")

    return estimate.combining(of_member)
