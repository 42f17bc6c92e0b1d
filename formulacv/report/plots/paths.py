"""Plots along a penalty path. Each draws on the axes given, or on a new figure, and returns them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from formulacv.errors import ArgumentError
from formulacv.report.markup import heading
from formulacv.report.plots.axes import (
    BLUE,
    DASHES,
    GREY,
    add_legend,
    label_axes,
    line_style,
    one_axes,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_NAMED = 10


def cv_curve(
    lambdas: np.ndarray,
    error: np.ndarray,
    se: np.ndarray,
    nzero: np.ndarray,
    picks: Mapping[str, int],
    *,
    ylabel: str,
    ax: Axes | None = None,
) -> Axes:
    """Cross-validated error with bars of one SE, and a line at each pick, given by position."""
    ax = one_axes(ax, (8.6, 4.2))
    shown = _lambda_axis(ax, lambdas, nzero, ylabel) & np.isfinite(error)
    bars = np.nan_to_num(se[shown], posinf=0)
    style: dict[str, Any] = {"fmt": "o", "ms": 3, "color": BLUE, "ecolor": "0.7", "elinewidth": 0.8}
    handles: list[Any] = [ax.errorbar(lambdas[shown], error[shown], bars, **style)]
    labels = ["Cross-validated ± 1 SE"]
    for number, at in enumerate(dict.fromkeys(picks.values()), 1):
        names = ", ".join(heading(name) for name in picks if picks[name] == at)
        handles.append(ax.axvline(lambdas[at], linewidth=1.3, **line_style(number)))
        labels.append(f"{names} = {lambdas[at]:.4g} ({nzero[at]} non-zero)")
    # Inside the plot, the legend would cover the picks' lines.
    add_legend(ax, handles, labels, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def coefficient_paths(
    lambdas: np.ndarray,
    slopes: np.ndarray,
    names: Sequence[str],
    *,
    ylabel: str = "Coefficient",
    ax: Axes | None = None,
) -> Axes:
    """Each column of `slopes` against lambda. The largest are named, and the others are thin and grey."""
    from matplotlib.collections import LineCollection

    ax = one_axes(ax, (7.6, 4.2))
    shown = _lambda_axis(ax, lambdas, np.count_nonzero(slopes, axis=1), ylabel)
    lambdas, slopes = lambdas[shown], slopes[shown]
    order = np.argsort(-np.abs(slopes).max(axis=0), kind="stable")
    named = sorted(order[:MOST_NAMED], key=lambda column: -slopes[-1, column])
    # When the dash patterns repeat, line width keeps the lines distinct in greyscale.
    widths = [1.3] * len(DASHES) + [2.4] * MOST_NAMED
    marker = "o" if len(lambdas) == 1 else None
    handles: list[Any] = [
        ax.plot(lambdas, slopes[:, column], linewidth=width, marker=marker, **line_style(number))[0]
        for number, (column, width) in enumerate(zip(named, widths))
    ]
    labels = [names[column] for column in named]
    if len(others := order[MOST_NAMED:]):
        lines = [np.column_stack([lambdas, slopes[:, column]]) for column in others]
        handles.append(ax.add_collection(LineCollection(lines, colors=GREY, linewidths=0.5, zorder=1)))
        labels.append(f"{len(others):,} smaller")
    ax.axhline(0, color="0.8", linewidth=0.8, zorder=0)
    if handles:
        add_legend(ax, handles, labels, loc="upper left", bbox_to_anchor=(1, 1), handlelength=3.4)
    return ax


def _lambda_axis(ax: Axes, lambdas: np.ndarray, nzero: np.ndarray, ylabel: str) -> np.ndarray:
    """Lambda in logs below, and the count of non-zero coefficients above. Returns which points fit on it."""
    shown = lambdas > 0
    if not shown.any():
        raise ArgumentError("the plot has lambda on a log scale, so it needs a lambda_ above 0.")
    ax.set_xscale("log")
    label_axes(ax, "Penalty, lambda (log scale)", ylabel)
    logs = np.log(lambdas[shown])
    # About two labels an inch, so that they stay apart in a small panel.
    count = int(np.clip(2 * ax.bbox.width / ax.figure.dpi + 1, 3, 11))
    ticks = np.unique(np.abs(logs - np.linspace(logs[0], logs[-1], count)[:, None]).argmin(axis=1))
    top = ax.secondary_xaxis("top")
    top.set_xticks(lambdas[shown][ticks], [str(count) for count in nzero[shown][ticks]])
    top.minorticks_off()
    top.set_xlabel("Non-zero coefficients")
    return shown
