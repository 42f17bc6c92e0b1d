"""Plots of predicted probabilities. Each draws on the axes given, or on a new figure, and returns them."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError
from formulacv.report.plots.axes import GREY, MARKERS, add_legend, label_axes, line_style, one_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def roc_curves(curves: Mapping[Hashable, pd.DataFrame], ax: Axes | None = None) -> Axes:
    """Each frame's `tpr` against its `fpr`, with the area in the legend."""
    ax = _square(curves, ax, "False positive rate", "True positive rate")
    lines = []
    labels = []
    for number, (label, curve) in enumerate(curves.items()):
        fpr = curve["fpr"].to_numpy()
        tpr = curve["tpr"].to_numpy()
        lines += ax.plot(fpr, tpr, linewidth=1.6, **line_style(number))
        labels.append(f"{label} (AUC {np.diff(fpr) @ (tpr[1:] + tpr[:-1]) / 2:.3f})")
    add_legend(ax, lines, labels, loc="lower right")
    return ax


def calibration_curves(tables: Mapping[Hashable, pd.DataFrame], ax: Axes | None = None) -> Axes:
    """Each frame's `observed` against its `predicted`. A calibrated model follows the diagonal."""
    ax = _square(tables, ax, "Predicted probability", "Share of events")
    lines = []
    for number, table in enumerate(tables.values()):
        style: dict[str, Any] = {"marker": MARKERS[number % len(MARKERS)], "ms": 4.5, **line_style(number)}
        lines += ax.plot(table["predicted"], table["observed"], linewidth=1.3, **style)
    add_legend(ax, lines, list(tables), loc="best")
    return ax


def _square(curves: Mapping[Hashable, pd.DataFrame], ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    """Labelled square axes with the diagonal drawn, for at least one curve."""
    if not curves:
        raise ArgumentError("there is nothing to plot; name at least one candidate in labels.")
    ax = one_axes(ax, (4.8, 4.6))
    ax.axline((0, 0), slope=1, color=GREY, linewidth=0.7, zorder=0)
    label_axes(ax, xlabel, ylabel)
    return ax
