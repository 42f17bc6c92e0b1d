"""Panels of residuals: R's four for a linear model, and two for any other."""

from __future__ import annotations

from collections.abc import Callable
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulacv.inputs import Panels
from formulacv.report.cells import plain
from formulacv.report.plots.axes import GREY, INK, RED, add_legend, label_axes, literal, many_axes, scatter

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SMOOTHED = 5000  # The smooth line is fitted to at most this many rows, spread evenly over x.
GUIDE: dict[str, Any] = {"color": GREY, "linestyle": ":", "linewidth": 1}


def diagnostics(frame: pd.DataFrame, *, rank: int, axes: Panels | None = None) -> np.ndarray:
    """R's `plot(fit)`, from the columns fitted, resid, std_resid, hat and cooksd. Returns the four axes."""
    panels = many_axes(axes, 4, columns=2, size=(4.2, 3.4))
    names = ["fitted", "resid", "std_resid", "hat", "cooksd"]
    fitted, resid, standard, hat, cooksd = frame[names].to_numpy(float, na_value=np.nan).T
    size = np.abs(standard)
    specs = [
        ("Residuals vs fitted", "Fitted values", "Residuals", fitted, resid, np.abs(resid)),
        ("Normal Q-Q", "Theoretical quantiles", "Standardised residuals", _scores(standard), standard, size),
        ("Scale-location", "Fitted values", "√|Standardised residuals|", fitted, np.sqrt(size), size),
        ("Residuals vs leverage", "Leverage", "Standardised residuals", hat, standard, cooksd),
    ]
    for ax, (title, xlabel, ylabel, x, y, extremity) in zip(panels, specs):
        line = _quartile_line if ax is panels[1] else _smooth_line
        _panel(
            ax, (title, xlabel, ylabel), pd.DataFrame({"x": x, "y": y, "size": extremity}, frame.index), line
        )
    panels[0].axhline(0, **GUIDE)
    panels[2].set_ylim(bottom=0)
    panels[3].axhline(0, **GUIDE)
    _cooks_contours(panels[3], rank, "best" if len(frame) <= SMOOTHED else "lower right")
    return panels


def fit_panels(frame: pd.DataFrame, *, response: str, axes: Panels | None = None) -> np.ndarray:
    """The columns `resid` and `observed`, each against `fitted`. Returns the two axes."""
    panels = many_axes(axes, 2, columns=2, size=(4.2, 3.4))
    points = pd.DataFrame({"x": frame["fitted"], "size": frame["resid"].abs()})
    labels = ("Residuals vs fitted", "Fitted values", "Residuals")
    _panel(panels[0], labels, points.assign(y=frame["resid"]), _smooth_line)
    panels[0].axhline(0, **GUIDE)
    labels = ("Response vs fitted", "Fitted values", response)
    _panel(panels[1], labels, points.assign(y=frame["observed"]), _smooth_line)
    middle = frame["fitted"].median()
    panels[1].axline((middle, middle), slope=1, **GUIDE)
    return panels


def _panel(
    ax: Axes,
    labels: tuple[str, str, str],
    points: pd.DataFrame,
    line: Callable[[Axes, np.ndarray, np.ndarray], None],
) -> None:
    """`y` against `x` with a line through them. The three points of the largest `size` are named."""
    # A row of leverage 1 has no standardised residual.
    points = points[np.isfinite(points["x"]) & np.isfinite(points["y"])]
    x, y, size = points[["x", "y", "size"]].to_numpy().T
    title, xlabel, ylabel = labels
    ax.set_title(title, fontsize="medium")
    label_axes(ax, xlabel, ylabel)
    scatter(ax, x, y)
    ax.margins(0.05, 0.08)
    ax.locator_params(nbins=6, steps=[1, 2, 5, 10])
    ax.ticklabel_format(scilimits=(-3, 6), useMathText=True)
    if len(x):
        line(ax, x, y)
        _name_extremes(ax, x, y, size, points.index)


def _scores(values: np.ndarray) -> np.ndarray:
    """The normal quantile that belongs to each value's rank, as in R's `qqnorm`."""
    from scipy.special import ndtri

    count = np.isfinite(values).sum()
    offset = 3 / 8 if count <= 10 else 1 / 2
    order = np.argsort(np.where(np.isfinite(values), values, np.nan), kind="stable")[:count]
    scores = np.full(len(values), np.nan)
    scores[order] = ndtri((np.arange(1, count + 1) - offset) / (count + 1 - 2 * offset))
    return scores


def _quartile_line(ax: Axes, x: np.ndarray, y: np.ndarray) -> None:
    quartile = NormalDist().inv_cdf(0.75)
    low, high = np.quantile(y, [0.25, 0.75])
    ax.axline((-quartile, low), (quartile, high), color=RED, linestyle="--", linewidth=1.2)


def _smooth_line(ax: Axes, x: np.ndarray, y: np.ndarray) -> None:
    ax.plot(*smooth(x, y), color=RED, linewidth=1.4)


def smooth(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cleveland's lowess, with the defaults of R's."""
    from statsmodels.nonparametric.smoothers_lowess import lowess

    if np.ptp(x) <= 1e-10 * np.abs(x).max():
        return x[:0], y[:0]
    rows = np.argsort(x, kind="stable")
    rows = rows[np.linspace(0, len(x) - 1, min(len(x), SMOOTHED)).round().astype(int)]
    # lowess treats a tiny variance of x as zero, so x is rescaled to lie between 0 and 1.
    unit = (x[rows] - x.min()) / np.ptp(x)
    with np.errstate(invalid="ignore", divide="ignore"):
        return x[rows], lowess(
            y[rows], unit, frac=2 / 3, it=3, delta=0.01, is_sorted=True, return_sorted=False
        )


def _name_extremes(ax: Axes, x: np.ndarray, y: np.ndarray, extremity: np.ndarray, rows: pd.Index) -> None:
    """Label the three most extreme rows, towards the middle of the panel and clear of each other."""
    extreme = np.argsort(-extremity, kind="stable")[:3]
    across, up = ((values - values.min()) / (np.ptp(values) or 1) for values in (x, y))
    taken: list[tuple[float, float]] = []
    for row in sorted(extreme, key=lambda row: -abs(up[row] - 0.5)):
        height = up[row]
        while any(abs(place - across[row]) < 0.2 and abs(level - height) < 0.06 for place, level in taken):
            height += 0.01 if up[row] < 0.5 else -0.01
        taken.append((across[row], height))
        left = across[row] > 0.5
        ax.annotate(
            literal(plain(rows[row]), 30),
            (x[row], y[row]),
            xytext=(-5 if left else 5, 150 * (height - up[row])),
            textcoords="offset points",
            ha="right" if left else "left",
            va="center",
            size="x-small",
            color=INK,
            bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.7, "pad": 0.5},
        )


def _cooks_contours(ax: Axes, rank: int, corner: str) -> None:
    """Where Cook's distance is 0.5 and 1, if that is within the panel."""
    right = ax.get_xlim()[1]
    bottom, top = ax.get_ylim()
    right = max(right, 1e-9)
    ax.set(xlim=(0, right), ylim=(bottom, top))
    hat = np.linspace(0, min(right, 1), 201)[1:]
    shown = {}
    for distance, dashes in ((0.5, "--"), (1, "-.")):
        bound = np.sqrt(distance * rank * (1 - hat) / hat)
        if rank and bound[-1] < max(top, -bottom):
            lines = ax.plot(hat, bound, hat, -bound, color=GREY, linestyle=dashes, linewidth=1)
            shown[f"Cook's distance {distance}"] = lines[0]
    if shown:
        add_legend(ax, list(shown.values()), list(shown), fontsize="x-small", loc=corner)
