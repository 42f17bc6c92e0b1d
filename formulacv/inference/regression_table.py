"""Several fits side by side, as a paper prints them."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import (
    ArgumentError,
    check_choice,
    check_count,
    check_fraction,
    checked,
    listed,
    suggest,
)
from formulacv.inference.results import as_list
from formulacv.models.core.fit import Fit
from formulacv.models.core.parametric import Parametric
from formulacv.report.cells import is_number, plain
from formulacv.report.markup import heading
from formulacv.report.paper import Cell, Paper, Row
from formulacv.report.tables import Tabular

_HEADINGS = {"nobs": "Observations", "within_r2": "Within R²", "log_lik": "Log likelihood", "theta": "θ"}
_HEADINGS |= {"sigma": "Residual SE", "statistic": "F statistic", "df_residual": "Residual df"}
_HEADINGS |= {"pseudo_r2": "Pseudo R²", "tau": "Quantile"}
_INTERCEPT = "(Intercept)"
_LONGEST_NAME = 24


@dataclass(frozen=True, repr=False)
class RegressionTable(Tabular):
    """What `regression_table` returns. It prints as text, and shows as HTML in a notebook."""

    paper: Paper
    # What `print` gives, which is LaTeX for R's stargazer.
    prints_as: str = "text"

    def __str__(self) -> str:
        return getattr(self.paper, f"to_{self.prints_as}")()

    def _table(self) -> Any:
        return self.paper


@dataclass(frozen=True)
class Column:
    """One model: `tidy` by coefficient, and `glance`."""

    tidy: pd.DataFrame
    glance: Mapping[str, float]
    response: str = ""
    name: str = ""
    # The covariance in a word or two, and in full.
    errors: tuple[str, str] = ("", "")
    absorbed: Sequence[str] = ()

    @classmethod
    def of(cls, fit: Any, name: Any = "") -> "Column":
        if not isinstance(fit, Fit):
            raise ArgumentError(
                f"regression_table takes a list or a dict of fits, or a comparison; got {type(fit).__name__}."
            )
        tidy = fit.tidy()
        if "estimate" not in tidy or tidy.index.has_duplicates:
            raise ArgumentError(
                "regression_table needs one estimate for each name; choose one fit of a path or a stack."
            )
        # fixest's fit_x shares a row with the x of other fits.
        own = fit.design.names if isinstance(fit, Parametric) else []
        instrumented = {f"fit_{one}": one for one in own if f"fit_{one}" not in own}
        tidy = tidy.set_axis([instrumented.get(label) or plain(label) for label in tidy.index])
        if isinstance(fit, Parametric):
            covariance, usual = fit.covariance, (fit.usual_errors, "")
            errors = (covariance.short or covariance.label, covariance.label) if covariance else usual
        else:
            # A lasso's zeros are variables that it left out.
            tidy, errors = tidy[tidy["estimate"] != 0], ("", "")
        # A glmnet fit to a matrix has no formula.
        response = str(fit.terms.left) if fit.problem.parts else ""
        glance = dict(fit.glance())
        if getattr(fit, "function", "") == "plm" and fit.absorbed:
            glance["within_r2"] = glance.pop("r2")
            glance["adj_within_r2"] = glance.pop("adj_r2")
        return cls(tidy, glance, response, plain(name), errors, fit.absorbed)


@checked
def regression_table(
    fits: Any,
    *,
    digits: int | None = None,
    keep: str | Sequence[str] | None = None,
    omit: str | Sequence[str] | None = None,
    labels: Mapping[str, str] | Sequence[str] | None = None,
    stats: Sequence[str] | None = None,
    rows: Mapping[str, Sequence[Any]] | None = None,
    stars: Sequence[float] | None = (0.1, 0.05, 0.01),
    title: str | None = None,
    notes: str | Sequence[str] = (),
) -> RegressionTable:
    """A column for each fit, with its own standard errors. It names each covariance and absorbed effect.

    `fits` is a list, a dict whose keys head the columns, or a comparison, which adds its CV errors.
    `keep` and `omit` are parts of coefficients' names, or regular expressions. `labels` renames coefficients,
    responses and effects. `stats` are entries of `glance`, and `rows` adds your own, as in
    ``{"Controls": ["No", "Yes"]}``. By default there are three decimals, or more if an SE would show as zero.

    R: ``stargazer::stargazer(fit1, fit2, type = "text")``

    >>> from formulacv import lm, load_data, regression_table
    >>> fit = lm("invest ~ value", load_data("grunfeld"))
    >>> regression_table([fit, fit.update(". ~ . + capital").robust(cluster="firm")])
    ===================================
                     (1)        (2)
                   invest      invest
    -----------------------------------
    value          0.141***    0.115***
                  (0.006)     (0.016)
    capital                    0.228**
                              (0.085)
    (Intercept)   -6.169     -38.410*
                  (9.088)    (18.136)
    -----------------------------------
    Std. errors      IID      by firm
    -----------------------------------
    Observations     220        220
    R²             0.744       0.818
    Adj. R²        0.743       0.816
    ===================================
    * p < 0.1; ** p < 0.05; *** p < 0.01.
    Standard errors in (2): clustered by firm (11 groups).
    """
    options = {"digits": digits, "keep": keep, "omit": omit, "labels": labels, "rows": rows, "stars": stars}
    if hasattr(type(fits), "by_fold"):
        columns, measures = _compared(fits)
        stats = ["nobs", "adj_r2", "aic", "bic", *measures] if stats is None else [*as_list(stats), *measures]
        scale = f" Errors and criteria are on the scale of {fits.setting.target}." * bool(fits.setting.scales)
        notes = [f"Cross-validation: {fits.folds.description}.{scale}", *as_list(notes)]
    else:
        named = fits.items() if isinstance(fits, Mapping) else [("", fit) for fit in as_list(fits)]
        columns = [Column.of(fit, name) for name, fit in named]
    return RegressionTable(lay_out(columns, stats=stats, title=title, notes=notes, **options))  # type: ignore[arg-type]


def _compared(comparison: Any) -> tuple[list[Column], list[str]]:
    """The candidates' columns. Their criteria are the comparison's, which are on one scale."""
    columns, table = [], comparison.table
    for label, row in table.iterrows():
        fit, column = comparison.fit(label), Column(pd.DataFrame({"estimate": []}), {})
        # A candidate such as a forest has no coefficients, but still has its errors.
        with suppress(ArgumentError):
            column = Column.of(fit)
        name = plain(label) if len(plain(label)) <= _LONGEST_NAME and "~" not in plain(label) else ""
        glance = {**column.glance, **row, "nobs": comparison.nobs}
        columns.append(replace(column, glance=glance, name=name))
    first, *others = (f"cv_{loss.name}" for loss in comparison.setting.losses)
    return columns, [first, "cv_se", *others]


def lay_out(
    columns: Sequence[Column],
    *,
    digits: int | None,
    keep: Any,
    omit: Any,
    labels: Any,
    stats: Any,
    rows: Any,
    stars: Sequence[float] | None,
    title: str | None,
    notes: Any,
    names: Sequence[str] | None = None,
) -> Paper:
    if not columns:
        raise ArgumentError("regression_table needs at least one fit.")
    if digits is not None and check_count("digits", digits, 0) > 15:
        raise ArgumentError(f"digits must be at most 15; got {digits}.")
    if not isinstance(rows, Mapping | list | None):
        raise ArgumentError("rows must be a dict such as {'Controls': ['No', 'Yes']}.")
    cutoffs = sorted((check_fraction("stars", one) for one in as_list(stars or ())), reverse=True)
    names = _shown(columns, keep, omit) if names is None else names
    if not isinstance(labels, Mapping):
        if len(as_list(labels)) > len(names):
            raise ArgumentError(
                f"there are {len(labels)} labels for {len(names)} coefficients: {listed(names)}."
            )
        labels = dict(zip(names, as_list(labels)))

    def label(name: str) -> str:
        return plain(labels.get(name) or name)

    def words(name: str, texts: Sequence[str]) -> list[Row]:
        return [Row(name, [Cell(text) for text in texts])] if any(texts) else []

    titles = [column.name or f"({at + 1})" for at, column in enumerate(columns)]
    head = words("", titles) + words("", [label(column.response) for column in columns])
    body = []
    for name in names:
        estimates, errors = zip(*(_cells(column.tidy, name, digits, cutoffs) for column in columns))
        body += [Row(label(name), estimates), *[Row("", errors)] * any(cell.text for cell in errors)]
    about = []
    for effect in dict.fromkeys(effect for column in columns for effect in column.absorbed):
        about += words(
            f"{label(effect)} effects", ["Yes" if effect in one.absorbed else "No" for one in columns]
        )
    for name, values in rows.items() if isinstance(rows, Mapping) else rows or ():
        if len(values := as_list(values)) > len(columns):
            raise ArgumentError(f"the row {name!r} has {len(values)} entries for {len(columns)} fits.")
        cells = [_number(one, digits) if is_number(one) else Cell(plain(one)) for one in values]
        about.append(Row(plain(name), cells + [Cell()] * (len(columns) - len(cells))))
    about += words("Std. errors", [plain(column.errors[0]) for column in columns])
    numbers = {
        name: [_number(one, digits) for one in values] for name, values in _statistics(columns, stats).items()
    }
    foot = [Row(_HEADINGS.get(name) or heading(name), cells) for name, cells in numbers.items()]
    foot = [row for row in foot if any(cell.text for cell in row.cells)]
    legend = "; ".join(f"{'*' * (at + 1)} p < {cutoff:g}" for at, cutoff in enumerate(cutoffs))
    remarks = [f"{legend}."] if legend and any(column.errors[0] for column in columns) else []
    for kind in dict.fromkeys(column.errors[1] for column in columns if column.errors[1]):
        having = [title for title, column in zip(titles, columns) if column.errors[1] == kind]
        where = f" in {', '.join(having)}" if len(having) < len(columns) else ""
        remarks.append(f"Standard errors{where}: {kind}.")
    blocks = [block for block in (head, body, about, foot) if block]
    return Paper(blocks, [plain(note) for note in (*remarks, *as_list(notes))], title and plain(title))


def _shown(columns: Sequence[Column], keep: Any, omit: Any) -> list[str]:
    """The coefficients' names in order of appearance, with the intercept last."""
    names = list(dict.fromkeys(name for one in columns for name in one.tidy["estimate"].dropna().index))

    def matches(pattern: Any) -> set[str]:
        pattern = _INTERCEPT if pattern == "Constant" else str(pattern)
        found = {name for name in names if pattern in name}
        with suppress(re.error):
            found |= {name for name in names if re.search(pattern, name)}
        return found

    for pattern in as_list(keep):
        if not matches(pattern):
            raise ArgumentError(f"keep={pattern!r} matches no coefficient.{suggest(pattern, names)}")
    kept = set(names) if keep is None else set().union(*map(matches, as_list(keep)))
    kept = kept.difference(*map(matches, as_list(omit)))
    return sorted((name for name in names if name in kept), key=lambda name: name == _INTERCEPT)


def _cells(tidy: pd.DataFrame, name: str, digits: int | None, cutoffs: list[float]) -> tuple[Cell, Cell]:
    if name not in tidy.index:
        return Cell(), Cell()
    estimate, error, p_value = tidy.loc[name].reindex(["estimate", "std_error", "p_value"])
    digits = _decimals(error if error > 0 else estimate) if digits is None else digits
    stars, below = "*" * sum(p_value < cutoff for cutoff in cutoffs), _number(error, digits).text
    return Cell(_number(estimate, digits).text, stars, True), Cell(below and f"({below})", "", True)


def _decimals(value: float) -> int:
    """Three, or enough for two digits of a value that would have none."""
    return min(1 - int(np.floor(np.log10(abs(value)))), 12) if 0 < abs(value) < 5e-4 else 3


def _number(value: Any, digits: int | None) -> Cell:
    if isinstance(value, int | np.integer):
        return Cell(f"{value:,}", "", True)
    text = f"{value:z.{_decimals(value) if digits is None else int(digits)}f}"
    return Cell({"nan": "", "inf": "Inf", "-inf": "-Inf"}.get(text, text), "", True)


def _statistics(columns: Sequence[Column], stats: Any) -> dict[str, list[Any]]:
    """By default, R² where a fit has one, and otherwise its likelihood."""
    own = (key for column in columns for key in column.glance)
    known = dict.fromkeys([*_HEADINGS, "r2", "adj_r2", "aic", "bic", *own])
    usual = ["nobs", "r2", "adj_r2", "within_r2", "pseudo_r2"]
    usual += ["tau", "theta", "log_lik", "aic"] * any(
        not {"r2", "within_r2"} & column.glance.keys() for column in columns
    )
    names = usual if stats is None else [check_choice("stats", name, known) for name in as_list(stats)]
    found = {name: [column.glance.get(name, np.nan) for column in columns] for name in names}
    counts = {"nobs", "df_residual"} & found.keys()
    return found | {name: [one if np.isnan(one) else int(one) for one in found[name]] for name in counts}
