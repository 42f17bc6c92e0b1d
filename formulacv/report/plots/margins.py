"""Estimates with their intervals."""

from typing import Any

import pandas as pd

from formulacv.errors import ArgumentError
from formulacv.report.cells import plain
from formulacv.report.plots.axes import BLUE, GREY, add_legend, label_axes, line_style, literal, one_axes


def margins_plot(table: pd.DataFrame, ax: Any) -> Any:
    """Curves with bands if the rows run along a numeric variable, and otherwise a dot and a bar for each."""
    if not {"estimate", "conf_low", "conf_high"} <= set(table):
        raise ArgumentError("the plot needs the columns estimate, conf_low and conf_high.")
    keys = list(table.columns[: table.columns.get_loc("estimate")])
    slopes = "contrast" in table
    ratios = slopes and table.attrs.get("comparison") == "ratio"
    measure = "Average marginal effect" if slopes else "Average prediction"
    measure = {"ratio": "Ratio of average predictions", "lnratio": "Log ratio of average predictions"}.get(
        table.attrs.get("comparison", ""), measure
    )
    along = next((key for key in keys if table[key].dtype.kind in "iuf" and table[key].nunique() > 3), None)
    names = [
        ", ".join(_named(key, row[key]) for key in keys if key != along and row[key] != "dY/dX") or "All rows"
        for _, row in table.iterrows()
    ]
    if along is None:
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
            curve = curve.sort_values(along)
            style = line_style(number)
            ax.fill_between(
                curve[along], curve["conf_low"], curve["conf_high"], color=style["color"], alpha=0.15, lw=0
            )
            lines += ax.plot(curve[along], curve["estimate"], **style)
        if len(keys) > 1:
            add_legend(ax, lines, list(dict.fromkeys(names)))
        label_axes(ax, along, measure)
    if slopes:
        (ax.axvline if along is None else ax.axhline)(int(ratios), color=GREY, lw=0.8, zorder=0)
    return ax


def _named(key: str, value: Any) -> str:
    return plain(value) if key in ("term", "contrast", "group") else f"{key} = {plain(value)}"
