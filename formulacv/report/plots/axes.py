"""What every plot shares: making axes, styles that survive greyscale, and labels that stay text."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from formulacv.errors import ArgumentError

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.container import Container

    # What a legend can show.
    Handle = Artist | Container

# Okabe and Ito's colours, which the colour-blind can tell apart. Dashes and markers do the same in grey.
INK = "#1a1a1a"
GREY = "#8c8c8c"
BLUE = "#0072b2"
RED = "#d55e00"
COLOURS = (BLUE, RED, INK, "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
DASHES = ("-", "--", ":", "-.", (0, (7, 2)), (0, (4, 1.5, 1, 1.5, 1, 1.5)))
MARKERS = ("o", "s", "D", "^", "v", "p", "h")


def line_style(number: int) -> dict[str, Any]:
    """Keywords for `ax.plot` that set the line of this number, from 0, apart from the others."""
    return {"color": COLOURS[number % len(COLOURS)], "linestyle": DASHES[number % len(DASHES)]}


def literal(label: object, width: int | None = None) -> str:
    """A user's label as matplotlib must get it to draw it unchanged, wrapped at `width` if given."""
    return (str(label) if width is None else _wrapped(str(label), width)).replace("$", r"\$")


def _wrapped(text: str, width: int) -> str:
    """Lines end at a space, or in a long term after an operator, so that no name is cut in two."""
    lines = [""]
    for word in re.findall(r"\S+\s*", text):
        for piece in re.split(r"(?<=[:*+/(,~|])", word) if len(word.rstrip()) > width else [word]:
            if lines[-1] and len(lines[-1] + piece.rstrip()) > width:
                lines.append("")
            lines[-1] += piece
    # A single name that is wider than two lines would squeeze the plot.
    return "\n".join(textwrap.fill(line, 2 * width) for line in lines)


def one_axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.2)) -> Axes:
    """The caller's axes, or those of a new figure of `size` inches."""
    return many_axes(None if ax is None else [ax], 1, columns=1, size=size, name="ax")[0]


def many_axes(
    axes: Sequence[Axes] | np.ndarray | Axes | None,
    count: int,
    *,
    columns: int,
    size: tuple[float, float] = (3.6, 3.0),
    name: str = "axes",
) -> np.ndarray:
    """A flat array of `count` axes: the caller's, or a new grid of panels of `size` inches each."""
    from matplotlib.axes import Axes

    if axes is not None:
        given = np.asarray(axes, dtype=object).ravel()
        if (
            len(given) < count
            or (name == "ax" and len(given) > 1)
            or not all(isinstance(ax, Axes) for ax in given)
        ):
            wanted = "a matplotlib Axes" if count == 1 else f"at least {count} matplotlib Axes"
            got = f"{len(given)} of type {type(given[0]).__name__}" if len(given) else "none"
            raise ArgumentError(f"{name} must be {wanted}, as plt.subplots() makes; got {got}.")
        return given[:count]

    from matplotlib import pyplot

    rows = -(-count // columns)
    figure = pyplot.figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    grid = figure.add_gridspec(rows, columns)
    made = [figure.add_subplot(grid[number]) for number in range(count)]
    for ax in made:
        ax.spines[["top", "right"]].set_visible(False)
    return np.array(made, dtype=object)


def label_axes(ax: Axes, xlabel: object, ylabel: object) -> None:
    """Label both axes with a user's text, wrapped to fit."""
    ax.set_xlabel(literal(xlabel, 70))
    ax.set_ylabel(literal(ylabel, 50))


def add_legend(ax: Axes, handles: Sequence[Handle], labels: Sequence[object], **options: Any) -> None:
    """A legend of users' labels. They are set afterwards, since matplotlib hides any that starts with _."""
    options = {"fontsize": "small", "framealpha": 0.85, "edgecolor": "none", "handlelength": 2.6, **options}
    legend = ax.legend(handles, [" "] * len(handles), **options)
    for text, label in zip(legend.get_texts(), labels):
        text.set_text(literal(label, 45))


def scatter(ax: Axes, x: np.ndarray, y: np.ndarray) -> None:
    """Data as points, which fade as they grow many. Thousands are drawn as an image, to keep a PDF small."""
    style: dict[str, Any] = {"ms": 3.8, "mfc": "none", "mec": "0.45", "mew": 0.7}
    if len(x) > 2000:
        style = {"ms": 2.2, "mfc": "0.7", "mew": 0, "alpha": 0.7, "rasterized": True}
    ax.plot(x, y, linestyle="none", marker="o", **style)
