"""The statistics under modelsummary's coefficients."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, check_choice
from formulacv.inference.results import as_list
from formulacv.inference.tables import layout
from formulacv.inference.tables.columns import INTERCEPT, Column
from formulacv.inference.tables.measures import measure
from formulacv.inference.tables.terms import finds
from formulacv.r._tables.etable_statistics import fixest_criterion
from formulacv.report.cells import is_missing
from formulacv.report.markup import own_text
from formulacv.report.paper.model import Row


class Statistic(NamedTuple):
    label: str
    decimals: int
    measure: str = ""


_STATISTICS = {
    "nobs": Statistic("Num.Obs.", 0, "nobs"),
    "r.squared": Statistic("R2", 3, "r2"),
    "adj.r.squared": Statistic("R2 Adj.", 3, "adj_r2"),
    "r2.within": Statistic("R2 Within", 3, "within_r2"),
    "r2.within.adjusted": Statistic("R2 Within Adj.", 3, "adj_within_r2"),
    "aic": Statistic("AIC", 1, "aic"),
    "bic": Statistic("BIC", 1, "bic"),
    "logLik": Statistic("Log.Lik.", 3, "log_lik"),
    "F": Statistic("F", 3, "wald_f"),
    "rmse": Statistic("RMSE", 2, "rmse"),
    "first.stage.f": Statistic("First-stage F", 3),
}
_DESCRIPTIONS = {"estimator": "Estimator", "vcov.type": "Std.Errors"}
_PSEUDO = {"r.squared": "pseudo_r2", "adj.r.squared": "adj_pseudo_r2"}


def statistic_rows(
    columns: Sequence[Column], gof_map: object, gof_omit: str | None, escape: bool
) -> tuple[list[Row], list[Row]]:
    """The rows that describe the fits, and the statistics. Those of a `gof_map` are all in one block."""
    effects = [
        f"FE: {name}" for name in dict.fromkeys(name for column in columns for name in column.absorbed)
    ]
    known = {name: Statistic(name, 0) for name in effects}
    known |= {name: Statistic(label, 0) for name, label in _DESCRIPTIONS.items()} | _STATISTICS
    mapped = not (isinstance(gof_map, str) and gof_map == "all")
    about: list[Row] = []
    foot: list[Row] = []
    for name, statistic in (_mapped(gof_map, known, escape) if mapped else known).items():
        if gof_omit is not None and any(
            finds("gof_omit", gof_omit, text) for text in (name, statistic.label)
        ):
            continue
        if name == "vcov.type" and not mapped and not layout.errors_row(columns, always=False):
            continue
        (foot if mapped or name in _STATISTICS else about).extend(_rows(columns, name, statistic))
    return about, foot


def _mapped(gof_map: object, known: Mapping[str, Statistic], escape: bool) -> dict[str, Statistic]:
    """From names, or from records of `raw`, `clean` and `fmt`. NA or "none" gives no rows."""
    if is_missing(gof_map) or (isinstance(gof_map, str) and gof_map in ("none", "")):
        return {}
    found = {}
    for item in gof_map.to_dict("records") if isinstance(gof_map, pd.DataFrame) else as_list(gof_map):
        record = item if isinstance(item, Mapping) else {"raw": item}
        if record.keys() - {"raw", "clean", "fmt", "omit"}:
            raise ArgumentError(
                "each record of gof_map has a 'raw' name, and may have 'clean', 'fmt', 'omit'."
            )
        name = str(record.get("raw"))
        usual = Statistic(name, 0) if name.startswith("FE: ") else known[check_choice("gof_map", name, known)]
        label = own_text(record["clean"], escape) if "clean" in record else usual.label
        if not record.get("omit"):
            found[name] = usual._replace(label=label, decimals=record.get("fmt", usual.decimals))
    return found


def _rows(columns: Sequence[Column], name: str, statistic: Statistic) -> list[Row]:
    if name.startswith("FE: "):
        return layout.word_row(statistic.label, ["X" * (name[4:] in column.absorbed) for column in columns])
    if name in _DESCRIPTIONS:
        rows = layout.estimator_row(columns) if name == "estimator" else layout.errors_row(columns)
        return [row._replace(label=statistic.label) for row in rows]
    number = layout.fixed(statistic.decimals, "fmt", signed=True)
    if name == "first.stage.f":
        return layout.first_stage_rows(columns, number, statistic.label)
    return layout.number_row(statistic.label, [_value(column, name) for column in columns], number)


def _value(column: Column, name: str) -> float:
    if name in ("logLik", "F") and column.function not in ("lm", "dynlm", "glm", "glm_nb", ""):
        return np.nan
    if name in _PSEUDO and column.function in ("fepois", "feglm"):
        return measure(column, _PSEUDO[name])
    if name == "F" and INTERCEPT not in column.terms:
        return np.nan
    if name in ("aic", "bic") and column.function == "feols":
        return fixest_criterion(column, name)
    if name in ("aic", "bic") and column.function in ("plm", "ivreg"):
        # R takes these from the residuals, as if they were those of an lm with the same coefficients.
        count = measure(column, "nobs")
        penalty = 2 if name == "aic" else np.log(count)
        deviance = count * (np.log(2 * np.pi * measure(column, "deviance") / count) + 1)
        return deviance + penalty * (len(column.terms) + 1)
    if name in ("aic", "bic") and column.function == "lm":
        return measure(column, name) + 2 * _log_jacobian(column)
    return measure(column, _STATISTICS[name].measure)


def _log_jacobian(column: Column) -> float:
    """R puts the criteria of a model of log(y) or sqrt(y) on the scale of y, so that they can be compared."""
    found = re.fullmatch(r"(log|log1p|sqrt)\([^(),]*\)", column.response)
    if not found:
        return 0.0
    values = np.asarray(column.our_fit.fitted() + column.our_fit.residuals(), float)
    with np.errstate(all="ignore"):
        return np.log(2 * values).sum() if found[1] == "sqrt" else values.sum()
