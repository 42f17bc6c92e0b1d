"""Plots of forecasts, of their errors, and of the dynamics of a system of series."""

from collections.abc import Callable, Sequence
from statistics import NormalDist

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.ticker import MaxNLocator

from formulacv.report.plots.axes import (
    BLUE,
    COLOURS,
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
)

Panels = Sequence[Axes] | np.ndarray | None

# The bands that a fan chart adds inside a single interval.
_INNER_LEVELS = (0.5, 0.8)
# A fan chart shows at least this many past periods, and so many for each that is forecast.
_LEAST_PAST = 40
_PAST_PER_STEP = 5
# The share of blue in the innermost band.
_DARKEST = 0.55


def fan_chart(past: pd.Series, table: pd.DataFrame, levels: Sequence[float], ax: Axes | None) -> Axes:
    """The end of a series, and its forecasts `fit` within their limits. Any inner bands are normal."""
    ax = one_axes(ax)
    past = past.iloc[-max(_LEAST_PAST, _PAST_PER_STEP * len(table)) :]
    before = _drawable(past.index)
    # The fan opens from the last value that is known.
    ahead = np.concatenate([before[-1:], _drawable(table.index)])
    centre = np.append(past.iloc[-1], table["fit"])
    spread = np.append(0, table["se_fit"])
    handles: list[Artist] = [
        *ax.plot(before, past, color=INK, linewidth=1.2),
        *ax.plot(ahead, centre, color=BLUE),
    ]
    names = ["Observed", "Forecast"]
    inner = [level for level in _INNER_LEVELS if level < levels[0]] if len(levels) == 1 else []
    shown = sorted([*inner, *levels], reverse=True) if table["se_fit"].notna().all() else []
    for number, level in enumerate(shown):
        reach = NormalDist().inv_cdf((1 + level) / 2) * spread
        if level in levels:
            upper = f"upr_{100 * level:g}" if len(levels) > 1 else "upr"
            reach = np.append(0, table[upper] - table["fit"])
        tint = _DARKEST * (number + 1) / len(shown)
        shade = tuple(1 - tint * (1 - channel) for channel in to_rgb(BLUE))
        band = ax.fill_between(ahead, centre - reach, centre + reach, color=shade, linewidth=0)
        if len(shown) <= 4 or number in (0, len(shown) - 1):
            handles.append(band)
            names.append(f"{100 * level:g}% interval")
    add_legend(ax, handles, names, loc="best")
    label_axes(ax, past.index.name or "", past.name)
    return ax


def fan_charts(draws: Sequence[Callable[[Axes], object]], axes: Panels = None) -> np.ndarray:
    """A panel for each series of a system, on which its function draws its fan chart."""
    panels = many_axes(axes, len(draws), columns=1, size=(6.4, 2.4))
    for ax, draw in zip(panels, draws):
        draw(ax)
    return panels


def _drawable(times: pd.Index) -> np.ndarray:
    """Times as matplotlib takes them."""
    return np.asarray(times.to_timestamp() if isinstance(times, pd.PeriodIndex) else times)


def horizon_curves(errors: pd.DataFrame, measure: str, ax: Axes | None) -> Axes:
    """A line for each row of `errors`, whose columns are the numbers of periods ahead."""
    ax = one_axes(ax)
    lines = [
        ax.plot(errors.columns, row, marker=MARKERS[number % len(MARKERS)], ms=4, **line_style(number))[0]
        for number, row in enumerate(errors.to_numpy())
    ]
    add_legend(ax, lines, list(errors.index))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    label_axes(ax, "Periods ahead", measure)
    return ax


def series_diagnostics(
    residuals: pd.Series, autocorrelations: np.ndarray, p_values: pd.Series, axes: Panels
) -> np.ndarray:
    """Standardised residuals by time, their autocorrelations from lag 1, and p-values by the lags tested."""
    over_time, by_lag, tests = panels = many_axes(axes, 3, columns=1, size=(6.4, 2.1))
    over_time.vlines(_drawable(residuals.index), 0, residuals, color=INK, linewidth=0.8)
    label_axes(over_time, residuals.index.name or "", "Standardised residual")
    by_lag.vlines(np.arange(len(autocorrelations)) + 1, 0, autocorrelations, color=INK)
    for side in (-1, 1):
        by_lag.axhline(side * 1.96 / np.sqrt(residuals.count()), color=BLUE, linestyle="--", linewidth=0.9)
    label_axes(by_lag, "Lag", "Autocorrelation")
    for ax in (over_time, by_lag):
        ax.axhline(0, color=GREY, linewidth=0.8)
    tests.plot(p_values.index, p_values, "o", color=INK, markersize=4, clip_on=False)
    tests.axhline(0.05, color=RED, linestyle="--", linewidth=0.9)
    tests.set(ylim=(0, 1), xlim=by_lag.get_xlim())
    label_axes(tests, "Lags tested", "Ljung-Box p-value")
    for ax in (by_lag, tests):
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return panels


def impulse_responses(
    pairs: Sequence[tuple[str, str]], table: pd.DataFrame, axes: Panels = None
) -> np.ndarray:
    """A panel for each pair of an impulse and a response, whose rows of `table` come in that order."""
    responses = len({response for _, response in pairs})
    panels = many_axes(axes, len(pairs), columns=min(responses, 4))
    steps = np.arange(len(table) // len(pairs))
    for number, (ax, (impulse, response)) in enumerate(zip(panels, pairs)):
        rows = table.iloc[number * len(steps) + steps]
        if "conf_low" in rows:
            ax.fill_between(steps, rows["conf_low"], rows["conf_high"], color=BLUE, alpha=0.15, linewidth=0)
        ax.axhline(0, color=GREY, linewidth=0.8)
        ax.plot(steps, rows["estimate"].to_numpy(), color=BLUE)
        ax.set_title(literal(f"Shock to {impulse}", 35), fontsize="medium")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        label_axes(ax, "Periods after the shock", response)
    return panels


def variance_shares(table: pd.DataFrame, axes: Panels = None) -> np.ndarray:
    """A panel of stacked bars for each series. `table` is by series and step, with a column a shock."""
    groups = list(table.groupby(level=0, sort=False))
    panels = many_axes(axes, len(groups), columns=min(len(groups), 3))
    for ax, (name, rows) in zip(panels, groups):
        steps = rows.index.get_level_values(1)
        bottoms = rows.cumsum(axis=1) - rows
        bars = [
            ax.bar(
                steps, rows[shock], bottom=bottoms[shock], color=COLOURS[number % len(COLOURS)], ec="white"
            )
            for number, shock in enumerate(rows)
        ]
        ax.set_title(literal(name, 35), fontsize="medium")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        label_axes(ax, "Periods ahead", "Share of the error's variance")
    add_legend(panels[-1], bars, [f"Shock to {shock}" for shock in table], loc="lower right")
    return panels
