"""Several fits' estimates and intervals in one plot."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from formulacv.inference.tables.columns import Column
from formulacv.inference.tables.layout import numbered
from formulacv.report.plots.axes import label_axes
from formulacv.report.plots.events import Estimates, draw_estimates
from formulacv.verbs.indicators import indicator_term

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def event_plot(
    columns: Sequence[Column],
    level: float = 0.95,
    ax: Axes | None = None,
    *,
    which: int = 1,
    choose: Callable[[list[str]], list[str]] = list,
    label: Callable[[str], str] = str,
    joined: bool = False,
    reference_line: bool | float = True,
) -> Axes:
    """Each fit's `i()` term, the first unless `which` says otherwise, with its references at zero.

    `choose` picks and orders the levels, `label` renames variables and levels, and `joined` draws lines.
    `reference_line` is whether to mark a lone reference, or else where to draw that line.
    """
    fits = []
    variables = []
    for column, name in zip(columns, numbered(columns)):
        variable, levels, coefficients = indicator_term(column.fit, which)
        table = column.with_limits(level).tidy.loc[list(coefficients.values())].set_axis(list(coefficients))
        fits.append(Estimates(name, table, levels))
        variables.append(label(variable))
    shown = choose(list(dict.fromkeys(level for fit in fits for level in fit.levels)))
    ax = draw_estimates(
        fits,
        {level: label(level) for level in shown},
        ax,
        by_value=True,
        joined=joined,
        reference_line=reference_line,
    )
    label_axes(ax, ", ".join(dict.fromkeys(variables)), _effect_label(columns, level, label))
    return ax


def coefficient_plot(
    columns: Sequence[Column],
    labels: dict[str, str],
    level: float = 0.95,
    ax: Axes | None = None,
    *,
    label: Callable[[str], str] = str,
    horizontal: bool = False,
) -> Axes:
    """The coefficients that `labels` names, in its order."""
    fits = []
    for column, name in zip(columns, numbered(columns)):
        table = column.with_limits(level).tidy
        table = table[np.isfinite(table["estimate"])]
        fits.append(Estimates(name, table, list(table.index)))
    ax = draw_estimates(fits, labels, ax, horizontal=horizontal)
    effect = _effect_label(columns, level, label)
    label_axes(ax, *((effect, "") if horizontal else ("", effect)))
    return ax


def _effect_label(columns: Sequence[Column], level: float, label: Callable[[str], str]) -> str:
    responses = {column.response for column in columns}
    what = f"Effect on {label(*responses)}" if len(responses) == 1 and all(responses) else "Estimate"
    return f"{what}, with {100 * level:g}% interval"
