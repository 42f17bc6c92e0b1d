"""The specification curve: one effect across many models, above the terms that set those models apart."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from formulacv.report.plots.axes import BLUE, GREY, INK, add_legend, label_axes, literal, many_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TERMS = 25
_OUTSIDE = "#b8b8b8"


def specification_curve(
    effects: pd.DataFrame, terms: Sequence[Sequence[str]], label: str, axes: Sequence[Axes] | None
) -> np.ndarray:
    """`effects` has each model's estimate, limits and perhaps `in_set`. `terms` has each model's terms."""
    order = np.argsort(effects["estimate"].to_numpy(), kind="stable")
    effects = effects.iloc[order]
    count = len(effects)
    uses = Counter(term for own in terms for term in own)
    varying = [term for term, used in uses.items() if used < count]
    shown = sorted(sorted(varying, key=lambda term: -uses[term])[:_MOST_TERMS], key=varying.index)
    top, bottom = _new_axes(len(shown)) if axes is None else many_axes(axes, 2, columns=1)
    inside = effects["in_set"].to_numpy() if "in_set" in effects else np.ones(count, bool)
    places = np.arange(1, count + 1)
    # With many models, the intervals merge into a band and the marks into strips.
    width = min(1.5, 450 / count)
    handles = []
    for chosen, colour, least in ((~inside, _OUTSIDE, 0.0), (inside, BLUE, 0.8)):
        own = effects[chosen]
        top.vlines(
            places[chosen], own["conf_low"], own["conf_high"], color=colour, linewidth=max(width, least)
        )
        size = np.clip(300 / count, 1.2, 5)
        top.plot(
            places[chosen],
            own["estimate"],
            "o",
            color=INK if count > 100 else colour,
            markersize=size,
            zorder=3,
        )
        handles += top.plot([], [], "s", color=colour)
        marks = [
            (at + 1, row)
            for at in np.flatnonzero(chosen)
            for row, term in enumerate(shown)
            if term in terms[order[at]]
        ]
        x, y = np.array(marks, float).reshape(-1, 2).T
        bottom.vlines(x, y - 0.32, y + 0.32, color=colour, linewidth=np.clip(450 / count, least, 5))
    if effects["conf_low"].min() < 0 < effects["conf_high"].max():
        top.axhline(0, color=GREY, linewidth=0.8)
    if "in_set" in effects:
        add_legend(top, handles[::-1], ["In the confidence set", "Outside it"], loc="upper left")
    top.set_ylabel(literal(label, 40))
    bottom.set_yticks(range(len(shown)), [literal(term, 36) for term in shown], fontsize="small")
    bottom.set_ylim(max(len(shown), 1) - 0.4, -0.6)
    for ax in (top, bottom):
        ax.set_xlim(0.5 - count / 100, count + 0.5 + count / 100)
        ax.set_xticks([])
    hidden = len(varying) - len(shown)
    label_axes(
        bottom,
        f"{count:,} models, by their estimates" + f"; {hidden:,} rarer terms are not shown" * bool(hidden),
        "",
    )
    return np.array([top, bottom], dtype=object)


def _new_axes(rows: int) -> np.ndarray:
    from matplotlib import pyplot

    heights = [3.0, 0.3 + 0.22 * rows]
    size = (8, sum(heights) + 0.4)
    _, axes = pyplot.subplots(2, figsize=size, height_ratios=heights, sharex=True, layout="constrained")
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return axes
