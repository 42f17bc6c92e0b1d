"""The smooths of an additive model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from formulacv.report.plots.axes import BLUE, GREY, INK, label_axes, literal, many_axes, scatter

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TICKS = 500


class Curve(NamedTuple):
    """A smooth of one variable along a grid, with half its band's width, and the values in the data."""

    label: str
    variable: str
    grid: np.ndarray
    values: np.ndarray
    band: np.ndarray
    seen: np.ndarray

    def draw(self, ax: Axes) -> None:
        ax.axhline(0, color=GREY, linewidth=0.8, linestyle=":")
        ax.fill_between(
            self.grid, self.values - self.band, self.values + self.band, color=BLUE, alpha=0.15, linewidth=0
        )
        ax.plot(self.grid, self.values, color=BLUE)
        ticks = np.quantile(self.seen, np.linspace(0, 1, _MOST_TICKS), method="nearest")
        ax.vlines(np.unique(ticks), 0, 0.03, transform=ax.get_xaxis_transform(), color=INK, linewidth=0.4)
        label_axes(ax, self.variable, "Effect")


class Surface(NamedTuple):
    """A smooth of two variables on a grid, and the points in the data."""

    label: str
    variables: Sequence[str]
    axes: np.ndarray
    values: np.ndarray
    seen: np.ndarray

    def draw(self, ax: Axes) -> None:
        scatter(ax, *self.seen.T)
        ax.clabel(
            ax.contour(*self.axes, self.values, 8, colors=BLUE, linewidths=1.1, zorder=3), fontsize="x-small"
        )
        label_axes(ax, *self.variables)


class Effects(NamedTuple):
    """Random effects, which should look like a sample from a normal distribution."""

    label: str
    values: np.ndarray

    def draw(self, ax: Axes) -> None:
        from scipy.special import ndtri

        count = len(self.values)
        scatter(ax, ndtri((np.arange(count) + 0.5) / count), np.sort(self.values))
        ax.axline((0, 0), slope=self.values.std(), color=GREY, linewidth=0.8, linestyle=":")
        label_axes(ax, "Normal quantiles", "Effect")


Panel = Curve | Surface | Effects


def smooth_panels(
    panels: Sequence[Panel], edf: Mapping[str, float], axes: Sequence[Axes] | Axes | None
) -> np.ndarray:
    """A panel for each smooth, with its edf in the title. Returns the axes."""
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    found = many_axes(axes, len(panels), columns=columns, size=(4.0, 3.2))
    for panel, ax in zip(panels, found):
        panel.draw(ax)
        ax.set_title(literal(f"{panel.label}, {edf[panel.label]:.2f} edf", 45), fontsize="medium")
    return found
