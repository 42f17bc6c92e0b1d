"""Descriptive tables: each variable's statistics, and their balance between groups."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, LimitError
from formulacv.formula.table import Table
from formulacv.inference.tables import layout
from formulacv.inputs import Data
from formulacv.report.cells import plain
from formulacv.report.paper.model import Cell, Row
from formulacv.solvers.distributions import two_sided_p

# A column of text with more values than this is an id, and is not counted by level.
MOST_LEVELS = 50
_COUNT = layout.fixed(0, commas=True)


def _given_enough(function: Callable[[np.ndarray], float], least: int = 1) -> Callable[[np.ndarray], float]:
    def statistic(values: np.ndarray) -> float:
        with np.errstate(invalid="ignore"):
            return float(function(values)) if len(values) >= least else np.nan

    return statistic


STATISTICS: dict[str, Callable[[np.ndarray], float]] = {
    "n": len,
    "mean": _given_enough(np.mean),
    "sd": _given_enough(lambda values: values.std(ddof=1), 2),
    "min": _given_enough(np.min),
    "p25": _given_enough(lambda values: np.quantile(values, 0.25)),
    "median": _given_enough(np.median),
    "p75": _given_enough(lambda values: np.quantile(values, 0.75)),
    "max": _given_enough(np.max),
}


def as_frame(data: Data) -> pd.DataFrame:
    """Any table of data as a pandas frame whose columns have distinct names, as text."""
    frame = data if isinstance(data, pd.DataFrame) else Table(data).whole()
    frame = frame.set_axis([plain(name) for name in frame.columns], axis=1)
    if frame.columns.has_duplicates or frame.empty:
        raise ArgumentError("a table needs a frame with at least one row and column, and no name twice.")
    return frame.infer_objects()


def is_numeric(series: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(series) and not pd.api.types.is_complex_dtype(series)


def values_of(series: pd.Series) -> np.ndarray:
    """The numbers that are not missing."""
    return series.dropna().to_numpy(float)


def kinds(frame: pd.DataFrame) -> tuple[list[str], list[str], list[str]]:
    """The names of the numeric columns, of those to count by level, and of the rest."""
    numeric = []
    categorical = []
    others = []
    for name, series in frame.items():
        if is_numeric(series) and not pd.api.types.is_bool_dtype(series):
            numeric.append(name)
        elif series.dtype.kind not in "mM" and series.nunique() <= MOST_LEVELS:
            categorical.append(name)
        else:
            others.append(name)
    return numeric, categorical, others


def skim_rows(frame: pd.DataFrame, number: layout.Format) -> list[Row]:
    """A row of headings, and then a row for each column, which must be numeric."""
    rows = layout.word_row("", ["Unique", "Missing Pct.", "Mean", "SD", "Min", "Median", "Max"])
    for name, series in frame.items():
        counts = [series.nunique(dropna=False), 100 * series.isna().mean()]
        values = [STATISTICS[code](values_of(series)) for code in ("mean", "sd", "min", "median", "max")]
        rows.append(Row(name, [*_cells(counts, _COUNT), *_cells(values, number)]))
    return rows


def level_rows(frame: pd.DataFrame, groups: Sequence[np.ndarray], share: str) -> list[Row]:
    """A row of headings, and then the count and percentage of each column's levels in each group of rows."""
    rows = layout.word_row("", ["N", share] * len(groups))
    for name, series in frame.items():
        levels = series.astype("category")
        # A missing value has the code -1, and is counted last.
        names = [*map(plain, levels.cat.categories), "NA"]
        codes = levels.cat.codes.to_numpy(int) % len(names)
        counts = np.array([np.bincount(codes[group], minlength=len(names)) for group in groups])
        for at, level in enumerate(names if counts[:, -1].any() else names[:-1]):
            cells = []
            for count, total in zip(counts[:, at], counts.sum(axis=1)):
                cells += [*_cells([count], _COUNT), *_cells([100 * count / total], layout.fixed(1))]
            rows.append(Row(f"{name}: {level}", cells))
    return rows


def groups_of(series: pd.Series) -> dict[str, np.ndarray]:
    """Which rows have each value, in the order of the levels."""
    levels = series.astype("category").cat.remove_unused_categories()
    if len(levels.cat.categories) > MOST_LEVELS:
        raise LimitError(f"{series.name} has more than {MOST_LEVELS} values, which is too many for columns.")
    return {
        plain(level): (levels.cat.codes == at).to_numpy() for at, level in enumerate(levels.cat.categories)
    }


def balance_rows(
    frame: pd.DataFrame, groups: Sequence[np.ndarray], style: layout.Style, beside: str | None
) -> list[Row]:
    """Each group's mean and SD. With `beside`, the second's mean less the first's, and its SE or p-value."""
    rows = []
    for name, series in frame.items():
        samples = [values_of(series[group]) for group in groups]
        values = [STATISTICS[code](sample) for sample in samples for code in ("mean", "sd")]
        cells = _cells(values, style.number)
        if beside:
            difference, error, p_value = _welch(*samples)
            cells.append(Cell(layout.written(difference, style.number), style.stars_for(p_value), True))
            cells += (
                _cells([error], style.number) if beside == "std_error" else _cells([p_value], style.p_value)
            )
        rows.append(Row(name, cells))
    return rows


def _welch(first: np.ndarray, second: np.ndarray) -> tuple[float, float, float]:
    """The difference in means, its SE under unequal variances, and the p-value of Welch's test."""
    difference = STATISTICS["mean"](second) - STATISTICS["mean"](first)
    sizes = np.array([len(first), len(second)])
    with np.errstate(all="ignore"):
        variances = np.array([STATISTICS["sd"](sample) ** 2 for sample in (first, second)]) / sizes
        error = np.sqrt(variances.sum())
        df = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()
        return difference, error, float(two_sided_p(difference / error, df))


def _cells(values: Sequence[float], number: layout.Format | None) -> list[Cell]:
    return [Cell(layout.written(value, number), numeric=True) for value in values]
