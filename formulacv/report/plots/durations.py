"""The check of a fit to censored times. Plain residuals would show the censoring, and not the fit."""

import numpy as np
import pandas as pd

from formulacv.inputs import Panels
from formulacv.report.plots.axes import RED, label_axes, many_axes
from formulacv.report.plots.residuals import GUIDE

_BINS = 10


def duration_panels(rows: pd.DataFrame, axes: "Panels | None" = None) -> np.ndarray:
    """Each row has its `predictor`, `score` and `weight`. Its time lies between the model's quantiles `low`
    and `high`, which are equal if it was not censored. Returns the two axes.
    """
    left, right = panels = many_axes(axes, 2, columns=2, size=(4.2, 3.4))
    weights = rows["weight"]
    terms = rows[["predictor", "score"]].mul(weights, axis=0).assign(squares=weights * rows["score"] ** 2)
    sums = terms.assign(weight=weights).groupby(np.ceil(rows["predictor"].rank(pct=True) * _BINS)).sum()
    means = sums.div(sums["weight"], axis=0)
    reach = 2 * np.sqrt(sums["squares"]) / sums["weight"]
    left.errorbar(means["predictor"], means["score"], reach, fmt="o", color=RED, markersize=4, linewidth=1)
    left.axhline(0, **GUIDE)
    left.set_title("Mean residuals, within 2 SEs", fontsize="medium")
    label_axes(left, "Linear predictor", "Score residual")

    # A censored row's weight is spread evenly over the quantiles at which its event could be.
    shares = np.linspace(0, 1, 101)
    widths = np.maximum(rows["high"] - rows["low"], 1e-12)
    ended = [np.average(((share - rows["low"]) / widths).clip(0, 1), weights=weights) for share in shares]
    right.plot(shares, ended, color=RED, linewidth=1.4)
    right.axline((0, 0), slope=1, **GUIDE)
    right.set_title("The shape of the distribution", fontsize="medium")
    label_axes(right, "Predicted share ended", "Observed share ended")
    return panels
