"""Estimates with their intervals, by coefficient or, as in an event study, by the level of a factor."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, check_flag
from formulacv.report.cells import is_number
from formulacv.report.plots.axes import COLOURS, GREY, INK, MARKERS, add_legend, label_axes, literal, one_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_WITHHELD = "A point has no interval if only one or two clusters or periods inform it."


class Estimates(NamedTuple):
    """One fit. `table` has `tidy`'s columns and limits. Those of `levels` that it lacks are references."""

    name: str
    table: pd.DataFrame
    levels: Sequence[str]


def event_study(
    table: pd.DataFrame, levels: Sequence[str], variable: str, response: str, level: float, ax: Axes | None
) -> Axes:
    """The event study of one fit."""
    ax = draw_estimates([Estimates("", table, levels)], dict(zip(levels, levels)), ax, by_value=True)
    label_axes(ax, variable, f"Effect on {response}, with {100 * level:g}% interval")
    return ax


def draw_estimates(
    fits: Sequence[Estimates],
    labels: Mapping[str, str],
    ax: Axes | None,
    *,
    by_value: bool = False,
    horizontal: bool = False,
    joined: bool = False,
    reference_line: bool | float = True,
) -> Axes:
    """The levels that `labels` names, with the fits side by side. `by_value` puts numbers on a scale."""
    if not labels:
        raise ArgumentError("no coefficient is left to draw.")
    ax = one_axes(ax)
    places = _places(ax, labels, by_value, horizontal)
    gaps = np.diff(np.unique(places))
    step = (gaps.min() if len(gaps) else 1) * min(0.2, 0.7 / len(fits))
    (ax.axvline if horizontal else ax.axhline)(0, color=GREY, linewidth=0.8)
    references = {level for fit in fits for level in fit.levels if level not in fit.table.index} & set(labels)
    if is_number(reference_line):
        ax.axvline(reference_line, color=GREY, linewidth=0.8, linestyle="--")
    elif check_flag("ref_line", reference_line) and len(references) == 1:
        ax.axvline(places[references.pop()], color=GREY, linewidth=0.8, linestyle="--")

    handles = []
    withheld = False
    for number, fit in enumerate(fits):
        colour = COLOURS[number % len(COLOURS)]
        marker = MARKERS[number % len(MARKERS)]
        own = places[places.index.isin(fit.levels)] + step * (number - (len(fits) - 1) / 2)
        estimated = own[own.index.isin(fit.table.index)]
        table = fit.table.loc[estimated.index]
        if joined:
            path = own.sort_values()
            ax.plot(path, table["estimate"].reindex(path.index, fill_value=0), color=colour, linewidth=0.8)
        (ax.hlines if horizontal else ax.vlines)(
            estimated, table["conf_low"], table["conf_high"], color=colour
        )
        points = (table["estimate"], estimated) if horizontal else (estimated, table["estimate"])
        handles += ax.plot(*points, marker, color=colour, markersize=4.5)
        if by_value:
            zeros = own.drop(estimated.index)
            edge = INK if len(fits) == 1 else colour
            ax.plot(zeros, np.zeros(len(zeros)), marker, color=edge, markerfacecolor="white", markersize=4.5)
        withheld |= (table["conf_low"].isna() & table["std_error"].notna()).any()
    if len(fits) > 1:
        # matplotlib's best place for a legend overlooks the intervals, so it gets a strip above them.
        bottom, top = ax.get_ylim()
        ax.set_ylim(bottom, top + 0.08 * (top - bottom) * math.ceil(len(fits) / 3))
        add_legend(ax, handles, [fit.name for fit in fits], loc="upper right", ncols=3)
    if withheld:
        ax.set_title(_WITHHELD, loc="left", fontsize="small", color=INK)
    return ax


def _places(ax: Axes, labels: Mapping[str, str], by_value: bool, horizontal: bool) -> pd.Series:
    """Where each level goes along the axis, which gets its ticks."""
    from matplotlib.ticker import MaxNLocator

    values = pd.to_numeric(pd.Series(labels), errors="coerce").astype(float)
    if by_value and np.isfinite(values).all():
        if not (values % 1).any():
            ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        return values
    places = pd.Series(np.arange(len(labels), dtype=float), list(labels))
    ticks = [literal(label, 30) for label in labels.values()]
    if horizontal:
        ax.set_yticks(places, ticks)
        ax.set_ylim(len(places) - 0.5, -0.5)
    else:
        crowded = max(map(len, ticks)) * len(ticks) > 60
        ax.set_xticks(places, ticks, rotation=45 * crowded, ha="right" if crowded else "center")
        ax.set_xlim(-0.5, len(places) - 0.5)
    return places
