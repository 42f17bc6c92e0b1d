"""stargazer's tables of a data frame: its statistics, or its contents."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeGuard

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, check_choice, check_flag
from formulacv.inference.results import as_list
from formulacv.inference.tables import layout
from formulacv.inference.tables.descriptive import STATISTICS, as_frame, is_numeric, values_of
from formulacv.inference.tables.readers import has_estimates
from formulacv.inputs import Data
from formulacv.r._tables.stargazer_estimates import chosen
from formulacv.report.cells import is_missing, is_number, plain
from formulacv.report.markup import own_text
from formulacv.report.paper.model import Cell, Page, Paper, Row

_OF_STATISTICS = {"summary_stat", "omit_summary_stat", "summary_logical", "nobs", "mean_sd", "min_max"}
_OF_STATISTICS |= {"median", "iqr"}
FRAME_OPTIONS = _OF_STATISTICS | {"summary", "colnames", "rownames", "flip"}
SHARED_OPTIONS = {
    *("type", "title", "style", "out", "label", "header", "float", "table_placement", "font_size", "scale"),
    *("keep", "omit", "order", "covariate_labels", "align", "column_sep_width", "no_space", "escape"),
    *("digits", "digits_extra", "digit_separator", "initial_zero"),
    *("notes", "notes_align", "notes_append", "notes_label"),
}
_HEADINGS = {
    "n": "N",
    "mean": "Mean",
    "sd": "St. Dev.",
    "min": "Min",
    "p25": "Pctl(25)",
    "median": "Median",
    "p75": "Pctl(75)",
    "max": "Max",
}


def is_data(result: object, summary: bool | None) -> TypeGuard[Data]:
    """Whether this is a frame or matrix of data, and not of estimates."""
    if isinstance(result, pd.DataFrame | pd.Series):
        return summary is not None or not has_estimates(result)
    return isinstance(result, np.ndarray) or hasattr(type(result), "to_pandas")


def frame_paper(data: Data, options: SimpleNamespace, number: Callable[..., str], changed: set[str]) -> Paper:
    """As in R, a matrix is shown as it is. A frame with the same labels on both sides counts as one."""
    if isinstance(data, np.ndarray):
        frame = pd.DataFrame(np.atleast_2d(data)).rename(index=lambda at: at + 1, columns=lambda at: at + 1)
    else:
        frame = as_frame(data.to_frame().T if isinstance(data, pd.Series) else data)
    is_matrix = isinstance(data, np.ndarray | pd.Series) or frame.index.equals(frame.columns)
    frame = as_frame(frame)
    if not is_matrix if options.summary is None else check_flag("summary", options.summary):
        unused = changed & {"rownames", "colnames"}
        head, body = _statistics(frame, options, number)
    else:
        unused = changed & _OF_STATISTICS
        head, body = _contents(frame.T if options.flip else frame, options, number)
    if unused:
        raise ArgumentError(f"stargazer's {min(unused)}= needs the other value of summary=; leave it out.")
    body = [row._replace(spaced=options.no_space is False) for row in body]
    return Paper(head, [body], page=Page(align=True))


def _statistics(
    frame: pd.DataFrame, options: SimpleNamespace, number: Callable[..., str]
) -> tuple[list[Row], list[Row]]:
    usual = ["n"] * options.nobs + ["mean", "sd"] * options.mean_sd + ["min", "max"] * options.min_max
    usual += ["median"] * options.median + ["p25", "p75"] * options.iqr
    asked, omitted = (
        [check_choice(name, str(code).lower(), _HEADINGS) for code in as_list(getattr(options, name))]
        for name in ("summary_stat", "omit_summary_stat")
    )
    codes = [code for code in asked or [code for code in _HEADINGS if code in usual] if code not in omitted]
    names = [
        name
        for name, series in frame.items()
        if is_numeric(series) and (options.summary_logical or not pd.api.types.is_bool_dtype(series))
    ]
    labels, _ = chosen(names, options)
    if not labels or not codes:
        raise ArgumentError(
            "stargazer has no numeric column to describe. For the contents, pass summary=False."
        )
    grid = []
    for name in labels:
        values = values_of(frame[name])
        whole = bool(np.isfinite(values).all() and not (values % 1).any())
        grid.append([_statistic(code, values, whole, number) for code in codes])
    across = [_HEADINGS[code] for code in codes]
    down = list(labels.values())
    if options.flip:
        across, down = down, across
        grid = [list(cells) for cells in zip(*grid)]
    return layout.word_row("Statistic", across), [Row(label, cells) for label, cells in zip(down, grid)]


def _statistic(code: str, values: np.ndarray, whole: bool, number: Callable[..., str]) -> Cell:
    """Of whole numbers, a quantile has no decimals, or one if it falls between two."""
    value = STATISTICS[code](values)
    if code == "n" or (whole and code not in ("mean", "sd") and not np.isnan(value)):
        decimals = int(value % 1 != 0 and "." in number(1.0))
        return Cell(number(value, decimals=decimals), numeric=True)
    return Cell(layout.written(value, number), numeric=True)


def _contents(
    frame: pd.DataFrame, options: SimpleNamespace, number: Callable[..., str]
) -> tuple[list[Row], list[Row]]:
    """As in R, `covariate_labels` start with the column of row names, if that is shown."""
    frame = as_frame(frame)
    given = as_list(options.covariate_labels)
    corner = own_text(given.pop(0), options.escape) if given and options.rownames else ""
    labels, _ = chosen(list(frame.columns), SimpleNamespace(**vars(options) | {"covariate_labels": given}))

    def cell(value: Any) -> Cell:
        if is_missing(value) or not is_number(value):
            return Cell(plain(value))
        is_whole = np.isfinite(value) and value % 1 == 0
        return Cell(number(value, decimals=0) if is_whole else layout.written(value, number), numeric=True)

    grid = [[cell(value) for value in row] for row in frame[list(labels)].astype(object).to_numpy()]
    across = list(labels.values())
    if options.rownames:
        body = [Row(plain(name), cells) for name, cells in zip(frame.index, grid)]
    else:
        # The first column takes the labels' place.
        corner = across.pop(0) if len(across) > 1 else ""
        body = [Row(cells[0].text, cells[1:]) if len(cells) > 1 else Row("", cells) for cells in grid]
    return layout.word_row(corner, across) if options.colnames else [], body
