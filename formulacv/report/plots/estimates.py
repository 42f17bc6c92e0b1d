"""Plots of a fit's own estimates."""

from typing import Any

import numpy as np
import pandas as pd

from formulacv.report.plots.axes import BLUE, GREY, label_axes, literal, many_axes, one_axes

_MOST_PANELS = 12


def quantile_process(table: pd.DataFrame, axes: Any) -> np.ndarray:
    """A panel for each of the first coefficients. `table` has `tau estimate conf_low conf_high` by name."""
    groups = list(table.dropna(subset="estimate").groupby(level=0, sort=False))[:_MOST_PANELS]
    panels = many_axes(axes, len(groups), columns=min(len(groups), 3))
    for ax, (name, rows) in zip(panels, groups):
        ax.fill_between(rows["tau"], rows["conf_low"], rows["conf_high"], color=BLUE, alpha=0.15, linewidth=0)
        ax.plot(rows["tau"], rows["estimate"], "o-", color=BLUE, markersize=4)
        ax.set_title(literal(name, 35), fontsize="medium")
        label_axes(ax, "Quantile", "Estimate")
    return panels


def dots_and_bars(table: pd.DataFrame, measure: str, ax: Any) -> Any:
    """A dot for each row's `estimate`, with a bar from `conf_low` to `conf_high` if it has those."""
    ax = one_axes(ax, (6.4, 1.2 + 0.32 * len(table)))
    places = range(len(table))
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    if "conf_low" in table:
        ax.hlines(places, table["conf_low"], table["conf_high"], color=BLUE)
    ax.plot(table["estimate"], places, "o", color=BLUE)
    ax.set_yticks(places, [literal(name, 45) for name in table.index])
    ax.set_ylim(len(table) - 0.5, -0.5)
    label_axes(ax, measure, "")
    return ax
