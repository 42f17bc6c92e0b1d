"""The plots that any fit can have."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from formulacv.contract.estimate import Estimate
from formulacv.formula.values import EVERY_ROW, Floats
from formulacv.report.plots.axes import many_axes
from formulacv.report.plots.classes import calibration_curves
from formulacv.report.plots.residuals import fit_panels

_BINS = 10


def goodness_of_fit(estimate: Estimate, axes: Any) -> np.ndarray:
    """Residuals and the response against the fitted values; or for classes, how well they are calibrated."""
    sample = estimate.sample
    response = estimate.response_on(sample)
    if response.levels:
        means = estimate.means_at(sample, EVERY_ROW)
        columns = zip(response.levels, means.T, response.y.T)
        tables: dict[Hashable, pd.DataFrame] = {
            level: _binned(chances, shares, response.weights) for level, chances, shares in columns
        }
        panels = many_axes(axes, 1, columns=1, size=(4.8, 4.6))
        calibration_curves(tables, panels[0])
        return panels
    fitted = estimate.fitted()
    residuals = estimate.residuals(estimate.residual_types[0])
    frame = pd.DataFrame(
        {"fitted": fitted, "resid": residuals, "observed": fitted + estimate.residuals("response")},
        sample.index,
    )
    rows = estimate.residual_rows
    frame = frame.iloc[rows][response.weights[rows] > 0]
    return fit_panels(frame, response=estimate.terms.left.text, axes=axes)


def _binned(chances: Floats, shares: Floats, weights: Floats) -> pd.DataFrame:
    """The mean probability and the observed share, in bins of about equal size."""
    rows = pd.DataFrame({"predicted": weights * chances, "observed": weights * shares, "weight": weights})
    rows = rows[weights > 0]
    # Rows with one probability stay in one bin.
    ranks = pd.Series(chances[weights > 0], rows.index).rank(pct=True)
    sums = rows.groupby(np.ceil(ranks * _BINS)).sum()
    return sums[["predicted", "observed"]].div(sums["weight"], axis=0)
