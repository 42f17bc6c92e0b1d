"""Plots of a comparison and of a fit. Each draws on the axes given, or on a new figure, and returns them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from formulacv.errors import ArgumentError
from formulacv.report.cells import is_number, plain
from formulacv.report.markup import heading
from formulacv.report.plots.axes import (
    BLUE,
    GREY,
    INK,
    MARKERS,
    RED,
    add_legend,
    label_axes,
    line_style,
    literal,
    many_axes,
    one_axes,
    scatter,
)
from formulacv.report.plots.residuals import diagnostics

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.container import ErrorbarContainer
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    from formulacv.report.plots.axes import Handle

__all__ = ["criteria_panels", "diagnostics", "error_curve", "fitted_curves"]

WIDE = 5  # Errors that differ by more than this factor get a log scale.
MOST_LABELS = 40
PICK: dict[str, Any] = {"linestyle": "none", "ms": 11, "mfc": "none", "mec": RED, "mew": 1.6, "zorder": 4}


def error_curve(
    x: Sequence[object] | np.ndarray | pd.Index | pd.Series,
    train: ArrayLike,
    test: ArrayLike,
    se: ArrayLike | None,
    picks: Mapping[str, int],
    *,
    xlabel: str,
    ylabel: str,
    test_label: str = "Cross-validated",
    inside: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Training and test error of each candidate, with bars of one SE and the picks ringed.

    Numbers in `x` give lines. Text gives a dot plot, with the candidates down the side.
    `picks` maps the name of a criterion to the position of the row that it picks. `inside` marks the
    members of the confidence set, which are shaded.
    """
    candidates = _Candidates(x, picks)
    train = np.asarray(train, dtype=float)
    test = np.asarray(test, dtype=float)
    se = None if se is None or np.isnan(np.asarray(se, dtype=float)).all() else np.asarray(se, dtype=float)
    ax = one_axes(
        ax, (6.4, 4.2) if candidates.numeric else (4.6 + candidates.label_width, candidates.height + 0.6)
    )

    legend: dict[str, Handle] = {}
    if np.isfinite(train).any():
        legend["Training"] = candidates.draw(ax, train, color=GREY, linestyle="--", marker="s", mfc="white")
    legend[test_label if se is None else f"{test_label} ± 1 SE"] = candidates.draw(ax, test, se)
    for number, row in enumerate(dict.fromkeys(picks.values())):
        names = ", ".join(str(name) for name in picks if picks[name] == row)
        legend[f"Picked by {names}"] = candidates.ring(ax, test, row, MARKERS[number % len(MARKERS)])
    if inside is not None:
        legend["In the 90% confidence set"] = candidates.shade(ax, np.asarray(inside, bool))

    candidates.label(ax, xlabel, ylabel)
    _scale_errors(ax, candidates, test, se, train, list(picks.values()))
    # A legend inside a dot plot could hide a point.
    above = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 2}
    add_legend(
        ax, list(legend.values()), list(legend), labelspacing=0.8, **({} if candidates.numeric else above)
    )
    return ax


def criteria_panels(
    x: Sequence[object] | np.ndarray | pd.Index | pd.Series,
    frame: pd.DataFrame,
    picks: Mapping[str, int],
    *,
    xlabel: str,
    axes: Sequence[Axes] | np.ndarray | None = None,
) -> np.ndarray:
    """Each column of `frame` in its own panel. `picks` maps a column to the position of its pick."""
    candidates = _Candidates(x, picks)
    count = frame.shape[1]
    if count == 0:
        raise ArgumentError("there is no criterion to plot; name at least one column of the table.")
    columns = 2 if count == 4 else min(count, 3)
    size = (3.3, 2.7) if candidates.numeric else (2.7 + candidates.label_width / columns, candidates.height)
    panels = many_axes(axes, count, columns=columns, size=size)
    for number, (ax, (name, series)) in enumerate(zip(panels, frame.items())):
        values = series.to_numpy(float, na_value=np.nan)
        picked = [picks[name]] if name in picks else []
        candidates.draw(ax, values)
        for row in picked:
            candidates.ring(ax, values, row)
        candidates.label(ax, xlabel, heading(name))
        if axes is None and not candidates.numeric and number % columns:
            ax.tick_params(labelleft=False)
            ax.set_ylabel("")
        if str(name).endswith(("mse", "mae", "deviance")):
            _scale_errors(ax, candidates, values, None, values[:0], picked)
    return panels


def fitted_curves(
    x: ArrayLike,
    y: ArrayLike,
    grid: ArrayLike,
    curves: Mapping[Any, ArrayLike],
    *,
    xlabel: str,
    ylabel: str,
    ax: Axes | None = None,
) -> Axes:
    """The data as points, under each of `curves`, which maps a label to predictions on `grid`."""
    y = np.asarray(y, dtype=float)
    grid = np.asarray(grid)
    # Among many points or curves a legend would hide something, and finding its place is slow.
    crowded = len(y) > 5000 or len(curves) > 6
    ax = one_axes(ax, (8.4, 4.2) if crowded else (6.4, 4.2))
    scatter(ax, np.asarray(x), y)
    order = np.argsort(grid, kind="stable")
    lines = [
        ax.plot(grid[order], np.asarray(curve, dtype=float)[order], linewidth=1.8, **line_style(number))[0]
        for number, curve in enumerate(curves.values())
    ]
    # The axis is limited to about the data's range, so an extreme curve is cut off.
    finite_y = y[np.isfinite(y)]
    slack = 0.25 * np.ptp(finite_y) if len(finite_y) else 0
    if slack:
        low, high = ax.dataLim.intervaly
        low = max(low, finite_y.min() - slack)
        high = min(high, finite_y.max() + slack)
        ax.set_ylim(low - 0.05 * (high - low), high + 0.05 * (high - low))
    label_axes(ax, xlabel, ylabel)
    if lines:
        add_legend(
            ax, lines, list(curves), **({"loc": "upper left", "bbox_to_anchor": (1, 1)} if crowded else {})
        )
    return ax


class _Candidates:
    """Place the candidates: along the bottom if they are numbers, and down the side if text."""

    def __init__(self, x: Iterable[Any], picks: Mapping[str, int]) -> None:
        values = list(x)
        self.numeric = all(is_number(value) and np.isfinite(value) for value in values)
        self.places = np.asarray(values, dtype=float) if self.numeric else np.arange(len(values))
        self.step = -(-len(values) // MOST_LABELS)
        self.labels = [_folded(value) for value in values]
        self.picked = set(picks.values())
        lines = [label.split("\n") for label in self.labels[:: self.step]]
        self.label_width = 0.07 * max(len(line) for label in lines for line in label)
        self.height = 1.1 + len(lines) * (0.12 + 0.14 * max(map(len, lines)))

    def point(self, place: object, value: object) -> tuple[Any, Any]:
        """The x and y at which a candidate's value is drawn."""
        return (place, value) if self.numeric else (value, place)

    def draw(
        self, ax: Axes, values: np.ndarray, se: np.ndarray | None = None, **style: Any
    ) -> ErrorbarContainer:
        """Draw a value for each candidate, with bars of one `se` if given."""
        order = np.argsort(self.places, kind="stable")
        small = self.step > 1
        style = {"color": BLUE, "linestyle": "-", "marker": "o", "ms": 2.5 if small else 4.5, **style}
        if not self.numeric:
            style["linestyle"] = "none"
        if se is not None:
            style |= {"yerr" if self.numeric else "xerr": _finite(se)[order], "capsize": 0 if small else 2.5}
        return ax.errorbar(*self.point(self.places[order], _finite(values)[order]), elinewidth=0.8, **style)

    def ring(self, ax: Axes, values: np.ndarray, row: int, marker: str = "o") -> Line2D:
        """Circle the value of the candidate at `row`."""
        return ax.plot(*self.point(self.places[row], values[row]), marker=marker, **PICK)[0]

    def shade(self, ax: Axes, inside: np.ndarray) -> Patch:
        """A band behind each run of marked candidates, which reaches halfway to their neighbours."""
        order = np.argsort(self.places, kind="stable")
        logs = self.numeric and _geometric(self.places)
        places = np.log(self.places[order]) if logs else self.places[order]
        beyond = np.pad(places, 1, "reflect", reflect_type="odd")
        edges = (np.exp if logs else np.asarray)((beyond[:-1] + beyond[1:]) / 2)
        runs = edges[np.flatnonzero(np.diff(inside[order], prepend=False, append=False))].reshape(-1, 2)
        span = ax.axvspan if self.numeric else ax.axhspan
        bands = [span(*run, color=BLUE, alpha=0.1, linewidth=0, zorder=0) for run in runs]
        return bands[0]

    def label(self, ax: Axes, name: str, measure: str) -> None:
        """Label the axes, and give the candidates' axis its scale and ticks."""
        from matplotlib.ticker import MaxNLocator

        label_axes(ax, *self.point(name, measure))
        ax.margins(0.06, 0.08)
        if not self.numeric:
            # Too many labels are thinned, but never those of the picks.
            rows = range(0, len(self.labels), self.step)
            clear = {row for row in rows if all(abs(row - pick) >= self.step for pick in self.picked)}
            labelled = sorted(clear | self.picked)
            ax.set_yticks(labelled, [self.labels[row] for row in labelled], fontsize="small")
            ax.set_ylim(len(self.labels) - 1 + 0.6 * self.step, -0.6 * self.step)
            ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
            ax.grid(axis="y", color="0.9", linewidth=0.6)
            ax.set_axisbelow(True)
        elif _geometric(self.places):
            ax.set_xscale("log")
        elif (self.places % 1 == 0).all():
            ax.xaxis.set_major_locator(MaxNLocator(10, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, np.nan)


def _folded(label: object) -> str:
    """A label on at most four lines. Formulas tend to differ at the end, so the middle is what goes."""
    lines = literal(plain(label), 42).split("\n")
    return "\n".join(lines if len(lines) <= 4 else [lines[0] + " …", *lines[-3:]])


def _geometric(places: np.ndarray) -> bool:
    """Whether a grid, such as one of penalties, is wide and more evenly spaced in logs."""
    places = np.unique(places)
    if len(places) < 3 or places[0] <= 0 or places[-1] < 30 * places[0]:
        return False
    steps = np.diff(places)
    log_steps = np.diff(np.log(places))
    return bool(log_steps.max() / log_steps.sum() < steps.max() / steps.sum())


def _scale_errors(
    ax: Axes,
    candidates: _Candidates,
    test: np.ndarray,
    se: np.ndarray | None,
    train: np.ndarray,
    picked: list[int],
) -> None:
    """Keep small errors distinct: use a log scale for a wide range, and cut off extreme errors."""
    finite = test[np.isfinite(test)]
    if not len(finite) or finite.min() <= 0 or finite.max() <= WIDE * finite.min():
        return
    off_scale = test > WIDE * np.quantile(finite, 0.5, method="higher")
    off_scale[picked] = False
    kept = np.isfinite(test) & ~off_scale
    bars = np.zeros(len(test)) if se is None else np.nan_to_num(se, posinf=0)
    # A bar that reaches zero, or a training error of zero, has no place on a log scale.
    ends = np.concatenate(
        [
            np.maximum(test - bars, test / 2)[kept],
            (test + bars)[kept],
            train[_finite(train) > finite.min() / 100],
        ]
    )
    low = ends.min()
    high = ends.max()
    margin = max(high / low, 1.1) ** 0.08
    edge = high * margin ** (3 if off_scale.any() else 1)

    off_scale &= test > edge

    side = "y" if candidates.numeric else "x"
    ax.set(**{f"{side}scale": "log"})
    ax.set(**{f"{side}lim": (low / margin, edge)})
    axis = ax.yaxis if candidates.numeric else ax.xaxis
    axis.set_label_text(axis.get_label_text() + " (log scale)")
    _plain_log_ticks(axis, edge * margin / low)
    for row in np.flatnonzero(off_scale):
        point = candidates.point(candidates.places[row], edge)
        ax.plot(*point, marker="^" if candidates.numeric else ">", color=BLUE, clip_on=False)
        if off_scale.sum() <= 8:
            where: dict[str, Any] = {"xytext": (-5, 2), "ha": "right", "va": "bottom"}
            if candidates.numeric:
                where = {"xytext": (-3, -6), "ha": "right", "va": "top", "rotation": 90}
            ax.annotate(
                f"{test[row]:.3g}", point, textcoords="offset points", size="small", color=INK, **where
            )


def _plain_log_ticks(axis: Axis, ratio: float) -> None:
    """On a short log axis, label 20 and 50 as well as the powers of ten."""
    from matplotlib import ticker

    if ratio < 1000:
        narrow = ticker.MaxNLocator("auto", steps=[1, 2, 5, 10])
        axis.set_major_locator(narrow if ratio < 10 else ticker.LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
        axis.set_minor_locator(ticker.NullLocator())
