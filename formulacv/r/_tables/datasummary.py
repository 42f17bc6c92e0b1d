"""modelsummary's descriptive tables."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, check_choice, check_flag, checked, listed, suggest
from formulacv.inference.tables import descriptive, layout
from formulacv.inputs import Data
from formulacv.r._tables.modelsummary import added_rows, delivered, marks_of, number_format, p_format
from formulacv.report.paper.model import Cell, Paper, Row


@checked
def datasummary_skim(
    data: Data,
    output: str | PathLike = "default",
    type: str = "all",
    fmt: object = 1,
    title: str | None = None,
    notes: object = None,
    *,
    escape: bool = True,
) -> Any:
    """The statistics of each numeric column, and the counts of the other columns' levels.

    `type` is "all", "numeric" or "categorical". `output` and `fmt` are as in `modelsummary`.

    R: ``modelsummary::datasummary_skim(data)``

    >>> from formulacv.r import datasummary_skim, load_data
    >>> datasummary_skim(load_data("auto")[["mpg"]])
    =======================================================
         Unique  Missing Pct.  Mean  SD   Min  Median  Max
    -------------------------------------------------------
    mpg   127         0        23.4  7.8  9.0   22.8   46.6
    =======================================================
    """
    frame = descriptive.as_frame(data)
    numeric, categorical, others = descriptive.kinds(frame)
    check_choice("type", type, ["all", "numeric", "categorical"])
    parts = []
    if numeric and type != "categorical":
        parts.append(descriptive.skim_rows(frame[numeric], number_format(fmt)))
    if categorical and type != "numeric":
        parts.append(descriptive.level_rows(frame[categorical], [np.ones(len(frame), bool)], "%"))
    if not parts:
        raise ArgumentError(f"the data have no column to describe under type={type!r}.")
    heading, *first = parts[0]
    blocks = [first, *(_padded(rows, len(heading.cells)) for rows in parts[1:])]
    paper = Paper([heading], blocks, _left_out(others if type != "numeric" else []))
    return delivered(paper, output, title, notes, escape, align=True)


@checked
def datasummary_balance(
    formula: str,
    data: Data,
    output: str | PathLike = "default",
    fmt: object = 1,
    title: str | None = None,
    notes: object = None,
    *,
    stars: bool | Mapping[str, float] = False,
    add_rows: pd.DataFrame | None = None,
    dinm: bool = True,
    dinm_statistic: str = "std.error",
    escape: bool = True,
) -> Any:
    """Each variable's mean and SD, or its levels' shares, in each group.

    `formula` is "~ group", or "x + z ~ group" for some variables only. Two groups also get the difference in
    means and its SE under unequal variances. With `dinm_statistic` "p.value", they get Welch's test.

    R: ``modelsummary::datasummary_balance(~ group, data)``

    >>> from formulacv.r import datasummary_balance, load_data
    >>> datasummary_balance("age ~ jobclass", load_data("wage")).to_frame().iloc[0].tolist()
    ['age', '41.4', '11.7', '43.5', '11.3', '2.1', '0.4']
    """
    frame = descriptive.as_frame(data)
    variables, by = _sides(formula, list(frame.columns))
    if special := {"weights", "clusters", "blocks"}.intersection(frame.columns) - {by}:
        raise ArgumentError(
            f"R takes a column called {listed(sorted(special))} as part of the design, which is not "
            "supported. Rename or drop it, or test the differences with lm_robust."
        )
    groups = descriptive.groups_of(frame[by]) if by else {"All": np.ones(len(frame), bool)}
    numeric, categorical, others = descriptive.kinds(frame[variables])
    if not groups or not (numeric or categorical):
        raise ArgumentError("a balance table needs a group, and a variable to describe.")
    statistic = check_choice("dinm_statistic", dinm_statistic, ["std.error", "p.value"]).replace(".", "_")
    beside = statistic if check_flag("dinm", dinm) and len(groups) == 2 and numeric else None
    if not beside and (stars or statistic == "p_value"):
        raise ArgumentError("stars and dinm_statistic are for the difference in means of two groups.")
    number = number_format(fmt)
    style = layout.Style(number=number, p_value=p_format(number_format(3)), stars=marks_of(stars))

    extra = ["Diff. in Means", "Std. Error" if beside == "std_error" else "p"] if beside else []
    count = 2 * len(groups) + len(extra)
    spans = [(f"{name} (N={rows.sum():,})", 2) for name, rows in groups.items()]
    parts = []
    if numeric:
        rows = descriptive.balance_rows(frame[numeric], list(groups.values()), style, beside)
        parts.append([*layout.word_row("", ["Mean", "Std. Dev."] * len(groups) + extra), *rows])
    if categorical:
        parts.append(
            _padded(descriptive.level_rows(frame[categorical], list(groups.values()), "Pct."), count)
        )
    heading, *first = parts[0]
    blocks = added_rows([first, *parts[1:]], add_rows, count, number, escape)

    remarks = [f"{layout.legend(style)}."] if stars else []
    if by and frame[by].isna().any():
        remarks.append(f"{frame[by].isna().sum():,} rows with no {by} are left out.")
    head = [layout.spanning_row("the groups", spans, count), heading]
    return delivered(
        Paper(head, blocks, remarks + _left_out(others)), output, title, notes, escape, align=True
    )


def _sides(formula: str, names: Sequence[str]) -> tuple[list[str], str | None]:
    """The variables to describe, and the one that makes the groups; None for "~ 1"."""
    if not isinstance(formula, str) or formula.count("~") != 1:
        raise ArgumentError(f"formula must be like '~ treated' or 'age + wage ~ treated'; got {formula!r}.")
    left, right = ([name.strip().strip("`") for name in side.split("+")] for side in formula.split("~"))
    if len(right) != 1:
        raise ArgumentError("the right side must be one column, which makes the groups.")
    by = None if right == ["1"] else right[0]
    variables = [name for name in names if name != by] if left in ([""], ["."]) else list(dict.fromkeys(left))
    for name in [*variables, *([] if by is None else [by])]:
        if name not in names:
            raise ArgumentError(f"no column {name!r}.{suggest(name, names)}")
    return variables, by


def _padded(rows: Sequence[Row], count: int) -> list[Row]:
    return [row._replace(cells=[*row.cells, *[Cell()] * (count - len(row.cells))]) for row in rows]


def _left_out(names: Sequence[str]) -> list[str]:
    reason = f"Left out as dates, or for having over {descriptive.MOST_LEVELS} levels"
    return [f"{reason}: {', '.join(names)}."] if names else []
