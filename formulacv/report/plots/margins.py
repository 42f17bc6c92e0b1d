"""Estimates with their intervals."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from formulacv.errors import ArgumentError
from formulacv.report.cells import plain
from formulacv.report.plots.axes import BLUE, GREY, add_legend, label_axes, line_style, literal, one_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def margins_plot(table: pd.DataFrame, ax: Axes | None) -> Axes:
    """Curves with bands if the rows run along a numeric variable, and otherwise a dot and a bar for each."""
    if not {"estimate", "conf_low", "conf_high"} <= set(table):
        raise ArgumentError("the plot needs the columns estimate, conf_low and conf_high.")
    keys = list(table.columns[: table.columns.get_loc("estimate")])
    are_effects = "contrast" in table
    are_ratios = are_effects and table.attrs.get("comparison") == "ratio"
    measure = "Average marginal effect" if are_effects else "Average prediction"
    measure = {"ratio": "Ratio of average predictions", "lnratio": "Log ratio of average predictions"}.get(
        table.attrs.get("comparison", ""), measure
    )
    x_variable = next(
        (key for key in keys if table[key].dtype.kind in "iuf" and table[key].nunique() > 3), None
    )
    names = [
        ", ".join(_named(key, row[key]) for key in keys if key != x_variable and row[key] != "dY/dX")
        or "All rows"
        for _, row in table.iterrows()
    ]
    if x_variable is None:
        ax = one_axes(ax, (6.4, 1.2 + 0.32 * len(table)))
        places = range(len(table))
        ax.hlines(places, table["conf_low"], table["conf_high"], color=BLUE)
        ax.plot(table["estimate"], places, "o", color=BLUE)
        ax.set_yticks(places, [literal(name, 45) for name in names])
        ax.set_ylim(len(table) - 0.5, -0.5)
        label_axes(ax, measure, "")
    else:
        ax = one_axes(ax)
        lines = []
        for number, (_, curve) in enumerate(table.groupby(pd.Index(names), sort=False)):
            curve = curve.sort_values(x_variable)
            style = line_style(number)
            ax.fill_between(
                curve[x_variable],
                curve["conf_low"],
                curve["conf_high"],
                color=style["color"],
                alpha=0.15,
                lw=0,
            )
            lines += ax.plot(curve[x_variable], curve["estimate"], **style)
        if len(keys) > 1:
            add_legend(ax, lines, list(dict.fromkeys(names)))
        label_axes(ax, x_variable, measure)
    if are_effects:
        (ax.axvline if x_variable is None else ax.axhline)(int(are_ratios), color=GREY, lw=0.8, zorder=0)
    return ax


def _named(key: str, value: object) -> str:
    return plain(value) if key in ("term", "contrast", "group") else f"{key} = {plain(value)}"
