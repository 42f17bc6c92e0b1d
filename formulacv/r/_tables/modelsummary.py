"""modelsummary's arguments."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, check_flag, check_fraction, checked, listed, suggest
from formulacv.inference.results import as_list
from formulacv.inference.tables import layout
from formulacv.inference.tables.columns import Column
from formulacv.inference.tables.readers import read_columns, with_covariance
from formulacv.inference.tables.terms import in_order_of_appearance, merged_by_label, picked
from formulacv.r._sandwich import vcovHC
from formulacv.r._tables.modelsummary_statistics import statistic_rows
from formulacv.report.markup import Joined, own_text
from formulacv.report.paper.model import Page, Paper, Row
from formulacv.report.paper.result import ENDINGS, RegressionTable, write

_STARS = {"+": 0.1, "*": 0.05, "**": 0.01, "***": 0.001}
_OUTPUTS = {
    "default": "text",
    "latex": "latex",
    "latex_tabular": "latex",
    "html": "html",
    "markdown": "markdown",
}
# In R these name packages that draw the table, wherever it is shown.
_OUTPUTS |= dict.fromkeys(["tinytable", "gt", "kableExtra", "flextable", "huxtable"], "text")
_COVARIANCES = {"robust": "HC3", "stata": "HC1", "classical": "iid", "constant": "iid", "Andrews": "kernHAC"}


@checked
def modelsummary(
    models: object,
    output: str | PathLike = "default",
    fmt: object = 3,
    estimate: str = "estimate",
    statistic: str | Sequence[str] | None = "std.error",
    vcov: object = None,
    conf_level: float = 0.95,
    exponentiate: bool | Sequence[bool] = False,
    stars: bool | Mapping[str, float] | Sequence[float] = False,
    *,
    coef_map: Mapping[str, str] | Sequence[str] | None = None,
    coef_omit: object = None,
    coef_rename: object = None,
    gof_map: object = "all",
    gof_omit: str | None = None,
    add_rows: pd.DataFrame | None = None,
    notes: object = None,
    title: str | None = None,
    scale: bool | float = False,
    escape: bool = True,
) -> Any:
    """A table of a list or dict of results, with modelsummary's rows. It has no stars unless you ask.

    `output` is "default" for text, "latex", "latex_tabular", "html", "markdown", "data.frame", or a file.
    `fmt` is a number of decimals, a format such as "%.2f", or a function. `estimate` and `statistic` are
    names such as "conf.int", or templates such as "{estimate}{stars} ({std.error})". R's NA is None.

    R: ``modelsummary::modelsummary(list(OLS = fit))``

    >>> from formulacv.r import lm, load_data, modelsummary
    >>> fit = lm("invest ~ value", load_data("grunfeld"))
    >>> modelsummary({"Pooled": fit}, coef_map={"value": "Value"}, vcov="robust", gof_map=["nobs"])
    =================
              Pooled
    -----------------
    Value      0.141
              (0.014)
    -----------------
    Num.Obs.    220
    =================
    Standard errors in parentheses.
    Standard errors: heteroskedasticity-robust (HC3).
    """
    number = number_format(fmt)
    lines = [_template(estimate, first=True), *map(_template, as_list(statistic))]
    if marks_of(stars) and "{stars}" not in "".join(lines):
        lines[0] += "{stars}"
    marks = marks_of(stars) or (_STARS if "{stars}" in "".join(lines) else {})
    style = layout.Style(lines, number, p_format(number), marks, check_fraction("conf_level", conf_level))
    columns = _with_covariances(read_columns("modelsummary", models, escape), vcov)
    flags = _recycled("exponentiate", as_list(exponentiate), len(columns))
    for at, column in enumerate(columns):
        if "conf_low" in style.fields:
            column = column.with_limits(conf_level)
        if check_flag("exponentiate", flags[at]):
            column = column.transformed("exponentiate", np.exp)
        columns[at] = column

    renamed, labels = _chosen(columns, coef_map, coef_omit, coef_rename, escape)
    body = layout.coefficient_rows(renamed, labels, style)
    about, foot = statistic_rows(columns, gof_map, gof_omit, escape)
    blocks = added_rows([body, about, foot], add_rows, len(columns), number, escape)
    titles = layout.numbered(columns)
    remarks = [*layout.usual_notes(columns, titles, style), *layout.withheld_note(renamed, titles, labels)]
    remarks += ["Estimates are exponentiated. The tests are those of the original estimates."] * any(flags)
    return delivered(
        Paper(layout.word_row("", titles), blocks, remarks), output, title, notes, escape, scale=scale
    )


def delivered(paper: Paper, output: Any, title: Any, notes: Any, escape: bool, **page: Any) -> Any:
    """The table in the form that `output` names, with the caller's title and notes."""
    check_flag("escape", escape)
    paper = replace(
        paper,
        notes=[*paper.notes, *(own_text(note, escape) for note in as_list(notes))],
        title=own_text(title, escape) if title else None,
        page=Page(floating=output != "latex_tabular", **page),
    )
    table = RegressionTable(paper, _OUTPUTS.get(str(output), "text"), escape)
    if output in ("data.frame", "dataframe"):
        return table.to_frame()
    if str(output) not in _OUTPUTS:
        if Path(str(output)).suffix.lower() not in ENDINGS:
            raise ArgumentError(
                f"output must be one of {listed([*list(_OUTPUTS)[:5], 'data.frame'])}, or a file that ends "
                f"in {listed(ENDINGS)}; got {output!r}.{suggest(output, _OUTPUTS)} Word opens .html files."
            )
        write(table, output)
    return table


def number_format(fmt: Any) -> layout.Format:
    if callable(fmt):
        return lambda value: str(fmt(value))
    if not isinstance(fmt, str):
        return layout.fixed(fmt, "fmt", signed=True)
    if not re.fullmatch(r"%[-+ 0#]?\d{0,2}(\.\d{1,2})?[feg]", fmt):
        raise ArgumentError(
            f"fmt must be a number of decimals, a format like '%.2f', or a function; got {fmt!r}."
        )
    return lambda value: fmt % value


def p_format(number: layout.Format) -> layout.Format:
    """A p-value below the last decimal is shown as less than it."""
    zero = number(0.0)
    if not re.fullmatch(r"0\.0+", zero):
        return number
    least = zero[:-1] + "1"
    return lambda value: f"<{least}" if value < float(least) else number(value)


def marks_of(stars: object) -> dict[str, float]:
    if isinstance(stars, bool | np.bool_):
        return _STARS if stars else {}
    return layout.star_marks("stars", stars)


def _template(text: object, *, first: bool = False) -> str:
    """A row's template, from one of R's names or its own templates."""
    if not isinstance(text, str):
        raise ArgumentError(f"estimate and statistic take names or templates, as text; got {text!r}.")
    if "{" in text:
        if re.search("[{}]", re.sub(r"\{[A-Za-z._]+\}", "", text)):
            raise ArgumentError(f"the braces in {text!r} may hold only a name, such as {{std.error}}.")
        return re.sub(r"\{[A-Za-z._]+\}", lambda field: field[0].replace(".", "_"), text)
    name = text.replace(".", "_")
    if name == "conf_int":
        return layout.BELOW[name]
    return f"{{{name}}}" if first else f"({{{name}}})"


def _recycled(option: str, items: list[Any], count: int) -> list[Any]:
    if len(items) not in (1, count):
        raise ArgumentError(f"{option} must have one item, or one for each of the {count} models.")
    return items * (count // len(items))


def _with_covariances(columns: list[Column], vcov: object) -> list[Column]:
    """One model with several covariances has a column for each."""
    items = (
        list(vcov.values())
        if isinstance(vcov, Mapping)
        else vcov
        if isinstance(vcov, list | tuple)
        else [vcov]
    )
    columns = columns * len(items) if len(columns) == 1 else columns
    if isinstance(vcov, Mapping) and len(items) == len(columns):
        columns = [replace(column, name=column.name or str(name)) for column, name in zip(columns, vcov)]
    return [_with_covariance(*pair) for pair in zip(columns, _recycled("vcov", list(items), len(columns)))]


def _with_covariance(column: Column, vcov: Any) -> Column:
    if np.ndim(vcov) == 1:
        # R leaves the tests and intervals as they were, which then contradict the SEs.
        return column.with_values("vcov", std_error=vcov).retested()
    if isinstance(vcov, str):
        is_fixest = column.function in ("feols", "fepois", "feglm")
        vcov = "hetero" if is_fixest and vcov == "robust" else _COVARIANCES.get(vcov, vcov)
        if column.function == "plm" and vcov.startswith("HC"):
            # plm's vcovHC clusters by unit.
            clustered = with_covariance("modelsummary", column, partial(vcovHC, type=vcov))
            return replace(clustered, errors=(f"Arellano {vcov}", f"Arellano's ({vcov}), clustered by unit"))
    return with_covariance("modelsummary", column, vcov)


def _chosen(
    columns: Sequence[Column], coef_map: object, coef_omit: object, coef_rename: object, escape: bool
) -> tuple[list[Column], dict[str, str]]:
    """The columns, in which terms that get one label share a name, and each row's label."""
    if coef_map is not None and coef_rename not in (None, False):
        raise ArgumentError("give coef_map or coef_rename, not both.")
    terms = _not_omitted(in_order_of_appearance(columns), coef_omit)
    if coef_map is not None:
        wanted = coef_map if isinstance(coef_map, Mapping) else dict.fromkeys(as_list(coef_map))
        labels = {
            term: _level_shown(term) if label is None else own_text(label, escape)
            for term, label in wanted.items()
            if term in terms
        }
        if not labels:
            raise ArgumentError(f"coef_map names none of the coefficients, which are {listed(terms)}.")
    else:
        labels = dict(zip(terms, _renamed(terms, coef_rename, escape)))
    return merged_by_label(columns, labels)


def _not_omitted(terms: list[str], coef_omit: object) -> list[str]:
    """Negative positions are the only ones to keep."""
    items = as_list(coef_omit)
    if items and all(not isinstance(item, str) and item < 0 for item in items):
        kept = {term for item in items for term in picked("coef_omit", -item, terms)}
        return [term for term in terms if term in kept]
    omitted = {term for item in items for term in picked("coef_omit", item, terms)}
    return [term for term in terms if term not in omitted]


def _level_shown(term: str) -> str:
    return term.replace("::", " = ")


def _renamed(terms: list[str], rename: object, escape: bool) -> list[str]:
    if rename is None or rename is False:
        return [_level_shown(term).replace(":", " × ") for term in terms]
    if callable(rename):
        # What a function makes of a name still holds the data's text.
        return [str(rename(term)) for term in terms]
    if isinstance(rename, Mapping):
        own = {name: own_text(label, escape) for name, label in rename.items()}
        split = (re.split("((?<!:):(?!:))", term) for term in terms)
        return [
            own.get(term) or Joined.of(*(own.get(part) or _level_shown(part) for part in parts))
            for term, parts in zip(terms, split)
        ]
    if len(as_list(rename)) != len(terms) or rename is True:
        raise ArgumentError(
            f"coef_rename must be a dict, a function, or a label for each of {listed(terms)}."
        )
    return [own_text(label, escape) for label in as_list(rename)]


def added_rows(
    blocks: Sequence[Sequence[Row]], frame: object, count: int, number: Callable[[float], str], escape: bool
) -> list[list[Row]]:
    """The rows of `add_rows` go last, or at the positions from 1 in its ``attrs["position"]``."""
    found = [list(block) for block in blocks]
    if frame is None:
        return found
    if not isinstance(frame, pd.DataFrame) or frame.shape[1] != count + 1:
        raise ArgumentError(f"add_rows must be a frame with a column of labels and {count} more.")
    lines = frame.astype(object).to_numpy()
    rows = [layout.own_row(line[0], line[1:], count, number, escape) for line in lines]
    positions = as_list(frame.attrs.get("position"))
    for position, row in zip(positions + [np.inf] * len(rows), rows):
        before = position - 1
        for block in found:
            if before < len(block) or block is found[-1]:
                block.insert(int(min(before, len(block))), row)
                break
            before -= len(block)
    return found
