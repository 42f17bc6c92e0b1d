"""stargazer's options, for `regression_table`."""

import re
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, check_choice, checked
from formulacv.inference.regression_table import Column, RegressionTable, lay_out
from formulacv.inference.results import as_list
from formulacv.r._lmtest import Coeftest
from formulacv.report.tables import saved
from formulacv.solvers.distributions import two_sided_p

_STATS = {"n": "nobs", "rsq": "r2", "adj.rsq": "adj_r2", "ll": "log_lik", "aic": "aic", "bic": "bic"}
_STATS |= {"theta": "theta", "ser": "sigma", "f": "statistic"}


@checked
def stargazer(
    *fits: Any,
    type: str = "latex",
    title: str | None = None,
    out: Any = None,
    digits: int | None = None,
    se: Any = None,
    keep: Any = None,
    omit: Any = None,
    keep_stat: Any = None,
    omit_stat: Any = None,
    covariate_labels: Any = None,
    column_labels: Any = None,
    dep_var_labels: Any = None,
    add_lines: Any = (),
    star_cutoffs: Any = (0.1, 0.05, 0.01),
    notes: Any = (),
    header: bool = False,
    no_space: bool = True,
    align: bool = False,
    model_numbers: bool = True,
    df: bool = False,
    single_row: bool = False,
    model_names: bool = False,
    dep_var_caption: str = "",
    dep_var_labels_include: bool = True,
    font_size: str | None = None,
    column_sep_width: str | None = None,
) -> RegressionTable:
    """A table that prints as `type`: "latex", "text" or "html". `out` names a file to write it to.

    `se` has a Series of standard errors, or None, for each fit; as in R, their p-values are from the normal.
    `header` and the options after it are taken so that scripts run, but the layout is `regression_table`'s.
    """
    check_choice("type", type, ["latex", "text", "html"])
    models = [fit for one in fits for fit in (one if isinstance(one, list | tuple) else [one])]
    columns = [_of_coeftest(fit) if isinstance(fit, Coeftest) else Column.of(fit) for fit in models]
    # A label is for a run of neighbouring columns that share a response.
    given = iter(as_list(dep_var_labels))
    responses: list[str] = []
    for response, run in groupby(column.response for column in columns):
        responses += [next(given, response)] * len(list(run))
    names, errors = iter(as_list(column_labels)), iter([se] if isinstance(se, pd.Series) else as_list(se))
    columns = [
        replace(
            _with_errors(one, next(errors, None)),
            name=next(names, ""),
            response=response,
            glance=_within_as_r2(one, fit),
        )
        for one, response, fit in zip(columns, responses, models)
    ]
    kept, omitted = (
        [check_choice(name, str(one).lower(), [*_STATS, "all"]) for one in as_list(given)]
        for name, given in [("keep_stat", keep_stat), ("omit_stat", omit_stat)]
    )
    usual = ["n", "rsq", "adj.rsq", "ser", "f"]
    if any(one.glance and "r2" not in one.glance for one in columns):
        usual += ["ll", "theta", "aic"]
    shown = [
        key for key in _STATS if (key in (kept or usual) or "all" in kept) and not {key, "all"} & {*omitted}
    ]
    terms = _merged(columns)
    left_out = _matching(terms, omit)
    terms = [term for term in (terms if keep is None else _matching(terms, keep)) if term not in left_out]
    paper = lay_out(
        columns,
        digits=digits,
        keep=keep,
        omit=omit,
        labels=covariate_labels or {"(Intercept)": "Constant"},
        stats=[_STATS[key] for key in shown],
        rows=[(line[0], line[1:]) for line in add_lines],
        names=terms,
        stars=star_cutoffs,
        title=title,
        notes=notes,
    )
    if out is not None:
        # As in R, the file's ending decides its format.
        formats = {".tex": "latex", ".txt": "text", ".html": "html", ".htm": "html"}
        saved(str(RegressionTable(paper, formats.get(Path(str(out)).suffix, type))), out)
    return RegressionTable(paper, type)


def _of_coeftest(table: Coeftest) -> Column:
    return Column(table.tidy(), {}, errors=("given", ""))


def _with_errors(column: Column, errors: Any) -> Column:
    if errors is None:
        return column
    estimates = column.tidy["estimate"].dropna()
    if not isinstance(errors, pd.Series) and np.shape(errors) == estimates.shape:
        errors = pd.Series(errors, estimates.index)
    if not isinstance(errors, pd.Series) or not estimates.index.isin(errors.index).all():
        raise ArgumentError("each item of se must have a standard error for each of its fit's coefficients.")
    tidy = estimates.to_frame().assign(std_error=errors)
    tidy["p_value"] = two_sided_p(estimates / tidy["std_error"], np.inf)
    return replace(column, tidy=tidy, errors=("given", ""))


def _within_as_r2(column: Column, fit: Any) -> Any:
    return dict(fit.glance()) if getattr(fit, "function", "") == "plm" else column.glance


def _merged(columns: list[Column]) -> list[str]:
    """stargazer's order of rows, with the intercept last.

    New names follow some known name in their fit. They go before the next known name that the fit shares.
    """
    known: list[str] = []
    for column in columns:
        following: dict[str | None, list[str]] = {None: []}
        last = None
        for name in column.tidy.index:
            if name in known:
                last = name
                following[name] = []
            else:
                following[last].append(name)
        merged: list[str] = []
        waiting = following[None]
        for name in known:
            if name in following:
                merged += waiting
                waiting = following[name]
            merged.append(name)
        known = merged + waiting
    return sorted(known, key=lambda name: name == "(Intercept)")


def _matching(names: list[str], wanted: Any) -> list[str]:
    """The names that a regular expression finds, or that stand at a position counted from 1."""

    def picks(item: Any, position: int, name: str) -> bool:
        if not isinstance(item, str):
            return bool(item == position)
        name = "Constant" if name == "(Intercept)" else name
        return item in name or bool(re.search(item, name))

    return [
        name for at, name in enumerate(names, 1) if any(picks(item, at, name) for item in as_list(wanted))
    ]
