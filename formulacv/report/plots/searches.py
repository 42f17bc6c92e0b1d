"""Plots of a search, a bootstrap and a simulation. Each takes and returns axes."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from formulacv.report.cells import is_number, plain
from formulacv.report.plots.axes import (
    BLUE,
    GREY,
    INK,
    RED,
    add_legend,
    label_axes,
    literal,
    many_axes,
    one_axes,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from formulacv.report.plots.axes import Handle

# The height of a labelled row, in inches, and the most rows that get a label.
_ROW = 0.24
_MOST_ROWS = 60


def step_path(steps: Sequence[str], values: ArrayLike, name: str, ax: Axes | None = None) -> Axes:
    """The criterion after each step, with the steps down the side."""
    ax = _rows_axes(steps, ax)
    ax.plot(np.asarray(values), np.arange(len(steps)), color=BLUE, marker="o", ms=4.5)
    label_axes(ax, name, "Step")
    return ax


def membership(which: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """A square wherever a column, down the side, is in the model of a size."""
    ax = _rows_axes(list(which.columns), ax)
    size_row, column = np.nonzero(which.to_numpy())
    side = min(8, 240 / max(which.shape))
    ax.plot(which.index[size_row], column, linestyle="none", marker="s", ms=side, color=BLUE)
    _whole_ticks(ax)
    label_axes(ax, "Size", "Column")
    return ax


def histograms(
    replicates: pd.DataFrame, summary: pd.DataFrame, axes: Sequence[Axes] | np.ndarray | None = None
) -> np.ndarray:
    """A panel for each column of `replicates`. `summary` has its `estimate`, `conf_low` and `conf_high`."""
    count = replicates.shape[1]
    size = (5.6, 3.8) if count == 1 else (3.6, 2.9)
    panels = many_axes(axes, count, columns=2 if count == 4 else min(count, 3), size=size)
    for ax, (name, series), (_, row) in zip(panels, replicates.items(), summary.iterrows()):
        values = series.dropna().to_numpy()
        # Replicates that differ only by rounding leave no room for bins.
        flat = not len(values) or np.ptp(values) <= 1e-12 * np.abs(values).max()
        bins = 1 if flat else int(np.clip(np.sqrt(len(values)), 5, 50))
        ax.hist(values, bins, color="0.8", edgecolor="white", linewidth=0.4)
        marks = [ax.axvline(row["estimate"], color=INK)]
        marks += [ax.axvline(row[end], color=RED, linestyle="--") for end in ("conf_low", "conf_high")]
        ax.locator_params(axis="x", nbins=4)
        label_axes(ax, textwrap.fill(plain(name), 40), "Resamples")
        if ax is panels[0]:
            above = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 2, "columnspacing": 1}
            add_legend(ax, marks[:2], ["Estimate", "95% interval"], **above)
    return panels


def decomposition(x: Sequence[Any], table: pd.DataFrame, *, xlabel: str, ax: Axes | None = None) -> Axes:
    """Curves over a number in `x`; over text, a bar for each candidate, stacked up to its test MSE."""
    if all(map(is_number, x)):
        ax = one_axes(ax, (7.4, 4.2))
        order = np.argsort(x, kind="stable")
        styles: dict[str, tuple[str, dict[str, Any]]] = {
            "Test MSE": ("test_mse", {"color": INK, "marker": "o", "linewidth": 2}),
            "Training MSE": ("train_mse", {"color": GREY, "marker": "s", "mfc": "white", "linestyle": "--"}),
            "Bias²": ("bias2", {"color": BLUE, "marker": "v", "linestyle": "-."}),
            "Variance": ("variance", {"color": RED, "marker": "^"}),
            "Noise": ("noise", {"color": GREY, "linestyle": ":"}),
        }
        drawn: dict[str, Handle] = {
            label: ax.plot(np.asarray(x)[order], table[name].to_numpy()[order], ms=4.5, **style)[0]
            for label, (name, style) in styles.items()
        }
        # An extreme variance is cut off, so that the trade-off stays visible.
        ax.set_ylim(0, min(ax.get_ylim()[1], 10 * table["test_mse"].median()) or None)
        if all(value % 1 == 0 for value in x):
            _whole_ticks(ax)
        label_axes(ax, xlabel, "Mean squared error")
    else:
        ax = _rows_axes(x, ax, 1.4)
        rows = np.arange(len(x))
        left = np.zeros(len(x))
        drawn = {}
        parts = [
            ("Noise", "noise", "0.85", ""),
            ("Bias²", "bias2", BLUE, ""),
            ("Variance", "variance", RED, "///"),
        ]
        for label, name, colour, hatch in parts:
            drawn[label] = ax.barh(rows, table[name], 0.7, left, color=colour, hatch=hatch, edgecolor="white")
            left = left + table[name].to_numpy()
        drawn["Training MSE"] = ax.plot(table["train_mse"], rows, "s", color=INK, mfc="white", ms=5)[0]
        label_axes(ax, "Test MSE", "")
    add_legend(ax, list(drawn.values()), list(drawn), loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _rows_axes(labels: Sequence[object], ax: Axes | None, wider: float = 0.0) -> Axes:
    """Axes with `labels` down the side, the first at the top."""
    rows = range(0, len(labels), -(-len(labels) // _MOST_ROWS))
    texts = [plain(labels[row]) for row in rows]
    texts = [text if len(text) <= 50 else f"{text[:20]} … {text[-27:]}" for text in texts]
    ax = one_axes(ax, (5 + wider + 0.07 * max(map(len, texts)), max(1.2 + _ROW * len(rows), 2.4)))
    ax.set_yticks(rows, list(map(literal, texts)), fontsize="small")
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.grid(axis="y", color="0.9", linewidth=0.6)
    ax.set_axisbelow(True)
    return ax


def _whole_ticks(ax: Axes) -> None:
    from matplotlib.ticker import MaxNLocator

    ax.xaxis.set_major_locator(MaxNLocator(20, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
