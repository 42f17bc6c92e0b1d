"""When a regression's coefficients changed: Bai and Perron's dating of several breaks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from formulacv.contract.parametric import Parametric
from formulacv.errors import (
    ArgumentError,
    DataError,
    LimitError,
    Suggesting,
    check_count,
    check_flag,
    check_fraction,
    checked,
    warn,
)
from formulacv.formula.values import Floats
from formulacv.inference.diagnostics.auxiliary import refit_on
from formulacv.inference.diagnostics.ordered import OrderedRows
from formulacv.inference.diagnostics.residuals import check_size
from formulacv.inputs import Data
from formulacv.parallel import serial_blas
from formulacv.report.plots.series import choice_of_breaks
from formulacv.report.tables import Printout
from formulacv.solvers.least_squares.segments import best_partitions, dating_error

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The time grows with the square of the rows.
MAX_ROWS = 50_000


@dataclass(frozen=True, eq=False, repr=False)
class Breakpoints(Suggesting):
    """What `breakpoints` returns: the best partition for each number of breaks, one of which is chosen.

    Each method takes `breaks`, to use another number than the chosen one.
    """

    _rows: OrderedRows
    _squares: Floats
    _partitions: list[list[int]]
    _chosen: int

    @property
    def breakpoints(self) -> list[int]:
        """The last row before each break, counted from 1. It is empty if no break is best."""
        return self._cuts(None)

    @property
    def rss(self) -> float:
        """The residual sum of squares of the chosen partition."""
        return float(self._squares[self._chosen])

    @property
    def log_lik(self) -> float:
        """The normal log-likelihood of the chosen partition."""
        return float(self._log_liks[self._chosen])

    @property
    def table(self) -> pd.DataFrame:
        """A row for each number of breaks, with its `rss`, `bic` and `breakpoints`."""
        n, k = self._rows.arrays[0].shape
        breaks = pd.RangeIndex(len(self._squares), name="breaks")
        # A segment has its coefficients and its end. The last has the variance in place of an end.
        bic = -2 * self._log_liks + np.log(n) * (k + 1) * (breaks.to_numpy() + 1)
        cuts = [list(cuts) for cuts in self._partitions]
        return pd.DataFrame({"rss": self._squares, "bic": bic, "breakpoints": cuts}, breaks)

    def breakdates(self, breaks: int | None = None) -> pd.Index:
        """The last time before each break; or that row's number, if the data has no times."""
        return self._rows.times[[cut - 1 for cut in self._cuts(breaks)]]

    def breakfactor(self, breaks: int | None = None, labels: Sequence[str] | None = None) -> pd.Series:
        """Each row's segment, as a categorical."""
        sizes = [part.stop - part.start for part in self._segments(breaks)]
        names = [f"segment{at + 1}" for at in range(len(sizes))] if labels is None else list(labels)
        if not len(names) == len(set(names)) == len(sizes):
            raise ArgumentError(f"labels must have a different name for each of the {len(sizes)} segments.")
        codes = np.repeat(np.arange(len(sizes)), sizes)
        return self._by_label(pd.Categorical.from_codes(codes, names), "segment")

    def coef(self, breaks: int | None = None) -> pd.DataFrame:
        """A row of coefficients for each segment. One that a segment cannot estimate is NaN."""
        rows = self._rows
        q, e = rows.arrays
        x = q @ rows.to_regressors("coef")
        y = e + x @ rows.fit.estimates[~rows.fit.undefined]
        lengths = np.linalg.norm(x, axis=0)
        unit = x / lengths
        table = {}
        for part in self._segments(breaks):
            found = refit_on(part, unit, y)
            span = f"{rows.times[part.start]} - {rows.times[part.stop - 1]}"
            table[span] = np.where(found.aliased, np.nan, found.spread(found.whitened) / lengths)
        return pd.DataFrame(table, rows.names).T

    def residuals(self, breaks: int | None = None) -> pd.Series:
        """The residuals of a separate fit to each segment."""
        return self._by_label(self._errors(breaks) / self._rows.root_weights, "residuals")

    def fitted(self, breaks: int | None = None) -> pd.Series:
        """The fitted values of a separate fit to each segment."""
        rows = self._rows
        y = rows.fit.problem.y[rows.positions]
        return self._by_label(y - self._errors(breaks) / rows.root_weights, "fitted")

    def confint(
        self, *, level: float = 0.95, breaks: int | None = None, het_reg: bool = True, het_err: bool = True
    ) -> pd.DataFrame:
        """Bai's (1997) interval for each break, in rows and, if the data has times, in those.

        With `het_reg` and `het_err`, the regressors' moments and the errors' variance may change at a break.
        The errors must not be autocorrelated. An interval stops at the ends of the data.
        """
        chance = (1 - check_fraction("level", level)) / 2
        q, e = self._rows.arrays
        errors = self._errors(breaks)
        whole = slice(None)
        limits = []
        for sides in pairwise(self._segments(breaks)):
            change = np.subtract(*(self._slopes(side) for side in sides))
            moments = sides if check_flag("het_reg", het_reg) else (whole, whole)
            spreads = sides if check_flag("het_err", het_err) else (whole, whole)
            signals = np.array([np.mean((q[side] @ change) ** 2) for side in moments])
            variances = np.array([np.mean(errors[side] ** 2) for side in spreads])
            if variances.min() < 1e-20 * e.var() or signals.min() < 1e-20 * e.var():
                raise DataError(
                    "a segment fits exactly, or just as its neighbour does, so there is no interval."
                )
            strays = [dating_error(chance, ratio) for ratio in variances / variances[::-1]]
            # If the estimate is early, the break is later.
            later, earlier = np.ceil(strays * variances / signals)
            cut = sides[0].stop
            limits.append([max(cut - earlier, 1), cut, min(cut + later, len(e))])
        names = ["conf_low", "breakpoint", "conf_high"]
        table = pd.DataFrame(limits, pd.RangeIndex(1, len(limits) + 1, name="break"), names).astype(int)
        if self._is_dated:
            for name, dated in zip(names, ["date_low", "date", "date_high"]):
                table[dated] = self._rows.times[table[name].to_numpy() - 1]
        return table

    def summary(self) -> Printout:
        """The best breaks, with their RSS and BIC, for each number of them."""
        table = self.table
        shown = table[["rss", "bic"]].reset_index().to_string(index=False).split("\n")
        columns = [["breakpoints", *(_joined(cuts) for cuts in self._partitions)]]
        if self._is_dated:
            columns.append(["dates", *(_joined(self.breakdates(count)) for count in table.index)])
        marks = [" ", *np.where(table.index == table["bic"].idxmin(), "*", " ")]
        lines = [line + mark for line, mark in zip(shown, marks)]
        for column in columns:
            lines = [f"{line}  {cell:{max(map(len, column))}}" for line, cell in zip(lines, column)]
        title = f"Optimal partitions of {self._rows.fit.formula}"
        return Printout("\n".join([title, "", *map(str.rstrip, lines), "", "* marks BIC's pick."]))

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """BIC and the residual sum of squares, against the number of breaks."""
        return choice_of_breaks(self.table, ax)

    def __repr__(self) -> str:
        lines = [
            f"Optimal {self._chosen + 1}-segment partition of {self._rows.fit.formula}",
            f"Breakpoints at observation number: {_joined(self.breakpoints) or 'none'}",
        ]
        if self._is_dated and self._chosen:
            lines.append(f"Corresponding to breakdates: {_joined(self.breakdates())}")
        return "\n".join(lines)

    @property
    def _estimate(self) -> Parametric:
        """The fit to all rows, by whose times a formula matches `breakfactor` to its own rows."""
        return self._rows.fit

    @property
    def _is_dated(self) -> bool:
        return self._rows.times.name != "row"

    @property
    def _log_liks(self) -> Floats:
        n = len(self._rows.positions)
        # Exact fits differ only by rounding, so they tie, and the one with the fewest breaks wins.
        squares = np.maximum(self._squares, 1e-24 * self._squares[0])
        return np.log(self._rows.root_weights).sum() - n / 2 * (np.log(2 * np.pi * squares / n) + 1)

    def _cuts(self, breaks: int | None) -> list[int]:
        count = self._chosen if breaks is None else check_count("breaks", breaks, 0)
        if count >= len(self._partitions):
            raise ArgumentError(f"the search went up to {len(self._partitions) - 1} breaks; got {count}.")
        return list(self._partitions[count])

    def _segments(self, breaks: int | None) -> list[slice]:
        return [slice(*ends) for ends in pairwise([0, *self._cuts(breaks), len(self._rows.positions)])]

    def _slopes(self, segment: slice) -> Floats:
        """The change in the whitened coefficients, from the fit to all rows to that of a segment."""
        found = refit_on(segment, *self._rows.arrays)
        return found.spread(found.whitened)

    def _errors(self, breaks: int | None) -> Floats:
        """The weighted residuals, in order of time."""
        q, e = self._rows.arrays
        return e - np.concatenate([q[part] @ self._slopes(part) for part in self._segments(breaks)])

    def _by_label(self, values: object, name: str) -> pd.Series:
        """Values that are in order of time, put in the order of the fit's rows."""
        return pd.Series(values, self._rows.labels, name=name).iloc[np.argsort(self._rows.positions)]


@checked
@serial_blas()
def breakpoints(
    obj: object,
    data: Data | None = None,
    *,
    h: float | None = None,
    breaks: int | None = None,
    order_by: object = None,
) -> Breakpoints:
    """Date the breaks in all the coefficients of a formula or a fit, and choose their number by BIC.

    A segment has at least `h` rows, or that share of them, which is 0.15 by default. `breaks` is the most to
    try. Given an earlier result, `breaks` is the number to take from it.

    R: ``strucchange::breakpoints(formula, h, breaks, data)``

    >>> from formulacv.r import breakpoints, load_data
    >>> breakpoints("infl ~ unemp", load_data("macro"))
    Optimal 3-segment partition of infl ~ unemp
    Breakpoints at observation number: 58 100
    Corresponding to breakdates: 1973Q2 1983Q4
    """
    if isinstance(obj, Breakpoints):
        if any(option is not None for option in (data, h, order_by)):
            raise ArgumentError("an earlier result takes only breaks=; for other options, pass the formula.")
        return replace(
            obj, _chosen=int(obj.table["bic"].idxmin()) if breaks is None else len(obj._cuts(breaks))
        )
    if isinstance(obj, pd.Series):
        raise ArgumentError(
            "breakpoints needs a formula, such as 'y ~ 1', or a fit. For the one break of what Fstats gave, "
            "write sctest(statistics)['breakpoint']."
        )
    rows = OrderedRows.of("breakpoints", obj, data, order_by)
    q, e = rows.arrays
    n, k = q.shape
    if n > MAX_ROWS:
        raise LimitError(f"breakpoints tries every segment, so it takes at most {MAX_ROWS:,} rows.")
    size = 0.15 if h is None else check_size("h", h)
    least = int(size * n if size < 1 else size)
    if n < 2 * (k + 1):
        raise DataError(f"{n} rows are too few for a break, which needs more than {k} on each side.")
    if not k < least <= n // 2:
        raise ArgumentError(
            f"h gives segments of {least} rows, but they need more than the {k} coefficients and at most "
            f"half of the rows. Pass an h from {k + 1} to {n // 2}."
        )
    most = max(math.ceil(n / least) - 2, 1)
    if breaks is not None and check_count("breaks", breaks) > most:
        warn(f"segments of {least} rows leave room for {most} breaks, so no more are tried. Lower h.")
    found = best_partitions(q, np.ascontiguousarray(e), least, min(most, int(breaks or most)))
    return breakpoints(Breakpoints(rows, *found, 0))


@checked
def breakdates(obj: Breakpoints, breaks: int | None = None) -> pd.Index:
    """The last time before each break. R: ``strucchange::breakdates(obj)``."""
    return _dated("breakdates", obj).breakdates(breaks)


@checked
def breakfactor(
    obj: Breakpoints, breaks: int | None = None, labels: Sequence[str] | None = None
) -> pd.Series:
    """Each row's segment, as a categorical. R: ``strucchange::breakfactor(obj, breaks, labels)``."""
    return _dated("breakfactor", obj).breakfactor(breaks, labels)


def _dated(name: str, obj: object) -> Breakpoints:
    if not isinstance(obj, Breakpoints):
        raise ArgumentError(f"{name} needs what breakpoints gave; got {type(obj).__name__}.")
    return obj


def _joined(items: Sequence[object] | pd.Index) -> str:
    return " ".join(str(item).removesuffix(" 00:00:00") for item in items)
