"""Plots of a series' autocorrelations, of a fluctuation process, and of the choice of breaks."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from formulacv.report.plots.axes import BLUE, GREY, INK, RED, add_legend, label_axes, line_style, one_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def correlogram(values: pd.Series, band: pd.Series | None, ax: Axes | None) -> Axes:
    """A spike at each lag, between dashed lines at plus and minus the `band`."""
    from matplotlib.ticker import MaxNLocator

    ax = one_axes(ax)
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.vlines(values.index, 0, values, color=INK)
    if band is not None:
        for sign in (1, -1):
            ax.plot(band.index, sign * band, color=BLUE, linestyle="--", linewidth=1)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    label_axes(ax, "Lag", values.name)
    return ax


def fluctuations(paths: pd.DataFrame, boundary: pd.Series | None, title: str, ax: Axes | None) -> Axes:
    """Each component of a process, between plus and minus the `boundary`."""
    ax = one_axes(ax)
    times = _on_axis(paths.index)
    ax.axhline(0, color=GREY, linewidth=0.8)
    styles = [{"color": INK}] if paths.shape[1] == 1 else [line_style(at) for at in range(paths.shape[1])]
    lines = [ax.plot(times, path, **style)[0] for path, style in zip(paths.to_numpy().T, styles)]
    if boundary is not None:
        for sign in (1, -1):
            ax.plot(times, sign * boundary.to_numpy(), color=RED, linewidth=1)
    if len(lines) > 1:
        add_legend(ax, lines, list(paths.columns))
    label_axes(ax, "Row" if paths.index.name == "row" else "Time", "Empirical fluctuation process")
    ax.set_title(title)
    return ax


def choice_of_breaks(table: pd.DataFrame, ax: Axes | None) -> Axes:
    """BIC, and on a second axis the sum of squares, against the number of breaks."""
    from matplotlib.ticker import MaxNLocator

    ax = one_axes(ax)
    twin = ax.twinx()
    twin.spines["top"].set_visible(False)
    lines = [
        *ax.plot(table.index, table["bic"], color=INK, marker="o"),
        *twin.plot(table.index, table["rss"], color=BLUE, marker="s", linestyle="--"),
    ]
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    label_axes(ax, "Number of breaks", "BIC")
    twin.set_ylabel("Residual sum of squares")
    add_legend(ax, lines, ["BIC", "RSS"], loc="upper center")
    return ax


def _on_axis(times: pd.Index) -> np.ndarray:
    """Times as matplotlib can place them."""
    if isinstance(times, pd.PeriodIndex):
        return times.to_timestamp().to_numpy()
    return times.to_numpy()
