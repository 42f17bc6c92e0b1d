"""A DataFrame that has a plot of its own."""

from collections.abc import Callable
from typing import ClassVar

import pandas as pd


class DrawnFrame(pd.DataFrame):
    """A table whose `plot()` draws what it is about. Whatever is derived from it is a plain DataFrame."""

    _metadata: ClassVar[list[str]] = ["_draw"]

    @classmethod
    def of(cls, table: pd.DataFrame, draw: Callable[..., object]) -> "DrawnFrame":
        """`draw` takes the table, and then any axes."""
        drawn = cls(table)
        drawn._draw = draw
        return drawn

    def plot(self, *axes: object, **named: object) -> object:
        """The table's own plot, on new axes or on those that you pass; returns the axes."""
        return self._draw(self, *axes, **named)
