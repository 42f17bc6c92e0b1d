"""Plots along a penalty path. Each draws on the axes given, or on a new figure, and returns them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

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

    from formulacv.report.plots.axes import Handle

MOST_NAMED = 10


def cv_curve(
    curve: pd.DataFrame,
    rivals: Mapping[str, pd.DataFrame],
    picks: pd.DataFrame,
    *,
    label: str,
    ylabel: str,
    ax: Axes | None = None,
) -> Axes:
    """A curve with bars of one SE, thin ones for its rivals, and a line at each pick.

    The frames have the columns `lambda nzero error se`. Picks are labelled by their rules.
    """
    ax = one_axes(ax, (8.6, 4.2))
    lambdas, nzero, error, se = (curve[name].to_numpy() for name in ("lambda", "nzero", "error", "se"))
    drawn = _lambda_axis(ax, lambdas, nzero, ylabel) & np.isfinite(error)
    bars = np.nan_to_num(se[drawn], posinf=0)
    style: dict[str, Any] = {"fmt": "o", "ms": 3, "color": BLUE, "ecolor": "0.7", "elinewidth": 0.8}
    handles: list[Handle] = [ax.errorbar(lambdas[drawn], error[drawn], bars, **style)]
    labels = [f"{label} ± 1 SE"]
    for number, (lambda_, rules) in enumerate(picks.groupby("lambda", sort=False), 1):
        handles.append(ax.axvline(lambda_, linewidth=1.3, **line_style(number)))
        labels.append(
            f"{', '.join(map(heading, rules.index))} = {lambda_:.4g} ({rules['nzero'].iloc[0]} non-zero)"
        )
    for number, (name, rival) in enumerate(rivals.items()):
        style = {"color": "0.35", "linewidth": 0.8, "linestyle": DASHES[number % len(DASHES)], "zorder": 3}
        line = ax.plot(*rival.loc[rival["lambda"] > 0, ["lambda", "error"]].to_numpy().T, **style)
        if len(rivals) <= len(DASHES):
            handles += line
            labels.append(name)
    # Inside the plot, the legend would cover the picks' lines.
    add_legend(ax, handles, labels, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def coefficient_paths(
    lambdas: np.ndarray,
    slopes: np.ndarray,
    names: Sequence[str],
    nzero: np.ndarray,
    *,
    ylabel: str = "Coefficient",
    ax: Axes | None = None,
) -> Axes:
    """Each column of `slopes` against lambda. The largest are named, and the others are thin and grey."""
    from matplotlib.collections import LineCollection

    ax = one_axes(ax, (7.6, 4.2))
    drawn = _lambda_axis(ax, lambdas, nzero, ylabel)
    lambdas = lambdas[drawn]
    slopes = slopes[drawn]
    order = np.argsort(-np.abs(slopes).max(axis=0), kind="stable")
    named = sorted(order[:MOST_NAMED], key=lambda column: -slopes[-1, column])
    # When the dash patterns repeat, line width keeps the lines distinct in greyscale.
    widths = [1.3] * len(DASHES) + [2.4] * MOST_NAMED
    marker = "o" if len(lambdas) == 1 else None
    handles: list[Handle] = [
        ax.plot(lambdas, slopes[:, column], linewidth=width, marker=marker, **line_style(number))[0]
        for number, (column, width) in enumerate(zip(named, widths))
    ]
    labels = [names[column] for column in named]
    others = order[MOST_NAMED:]
    if len(others):
        lines = [np.column_stack([lambdas, slopes[:, column]]) for column in others]
        handles.append(ax.add_collection(LineCollection(lines, colors=GREY, linewidths=0.5, zorder=1)))
        labels.append(f"{len(others):,} smaller")
    ax.axhline(0, color="0.8", linewidth=0.8, zorder=0)
    if handles:
        add_legend(ax, handles, labels, loc="upper left", bbox_to_anchor=(1, 1), handlelength=3.4)
    return ax


def _lambda_axis(ax: Axes, lambdas: np.ndarray, nzero: np.ndarray, ylabel: str) -> np.ndarray:
    """Lambda in logs below, and the count of non-zero coefficients above. Returns which points fit on it."""
    positive = lambdas > 0
    if not positive.any():
        raise ArgumentError("the plot has lambda on a log scale, so it needs a lambda_ above 0.")
    ax.set_xscale("log")
    label_axes(ax, "Penalty, lambda (log scale)", ylabel)
    logs = np.log(lambdas[positive])
    # About two labels an inch, so that they stay apart in a small panel.
    count = int(np.clip(2 * ax.bbox.width / ax.figure.dpi + 1, 3, 11))
    ticks = np.unique(np.abs(logs - np.linspace(logs[0], logs[-1], count)[:, None]).argmin(axis=1))
    top = ax.secondary_xaxis("top")
    top.set_xticks(lambdas[positive][ticks], [str(count) for count in nzero[positive][ticks]])
    top.minorticks_off()
    top.set_xlabel("Non-zero coefficients")
    return positive
