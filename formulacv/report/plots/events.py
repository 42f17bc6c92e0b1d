"""The event-study plot: an estimate and its interval for each level of a factor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from formulacv.report.plots.axes import BLUE, GREY, INK, label_axes, literal, one_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def event_study(
    table: pd.DataFrame, levels: Sequence[str], variable: str, response: str, level: float, ax: Axes | None
) -> Axes:
    """`table` has `tidy`'s columns and limits by level. Those of `levels` that it lacks are references."""
    from matplotlib.ticker import MaxNLocator

    ax, x = one_axes(ax), pd.to_numeric(pd.Series(levels, levels), errors="coerce")
    if not np.isfinite(x).all():
        x[:] = np.arange(len(x))
        crowded = sum(map(len, levels)) > 50
        ax.set_xticks(x, map(literal, levels), rotation=45 * crowded, ha="right" if crowded else "center")
    elif not (x % 1).any():
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    references = x.drop(table.index)
    ax.axhline(0, color=GREY, linewidth=0.8)
    if len(references) == 1:
        ax.axvline(references.iloc[0], color=GREY, linewidth=0.8, linestyle="--")
    ax.vlines(x[table.index], table["conf_low"], table["conf_high"], color=BLUE)
    ax.plot(x[table.index], table["estimate"], "o", color=BLUE, markersize=4.5)
    ax.plot(references, np.zeros(len(references)), "o", color=INK, markerfacecolor="white", markersize=4.5)
    if (table["conf_low"].isna() & table["std_error"].notna()).any():
        note = "A point has no interval if only one or two clusters or periods inform it."
        ax.set_title(note, loc="left", fontsize="small", color=INK)
    label_axes(ax, variable, f"Effect on {response}, with {100 * level:g}% interval")
    return ax
