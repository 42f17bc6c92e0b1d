"""Several fits side by side, as a paper prints them."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd

from formulacv.errors import ArgumentError, check_choice, check_flag, check_fraction, checked, listed, suggest
from formulacv.inference.results import as_list
from formulacv.inference.tables import layout
from formulacv.inference.tables.columns import INTERCEPT, TIDY, Column, for_each
from formulacv.inference.tables.measures import MEASURES, measure, with_overall_r2
from formulacv.inference.tables.readers import read_column, read_columns, without_prefix
from formulacv.inference.tables.terms import contains, in_order_of_appearance, moved_to_front
from formulacv.report.cells import plain
from formulacv.report.markup import heading, own_text
from formulacv.report.paper.model import Page, Paper, Row
from formulacv.report.paper.result import RegressionTable

Patterns = str | Sequence[str] | None

_HEADINGS = {
    "nobs": "Observations",
    "within_r2": "Within R²",
    "adj_within_r2": "Adj. within R²",
    "pseudo_r2": "Pseudo R²",
    "log_lik": "Log likelihood",
    "theta": "θ",
    "tau": "Quantile",
    "sigma": "Residual SE",
    "statistic": "F statistic",
    "wald_f": "Wald F",
    "df_residual": "Residual df",
    "rmse": "RMSE",
    "mean_response": "Mean of response",
    "squared_correlation": "Squared correlation",
}
_LONGEST_NAME = 24


@checked
def regression_table(
    fits: object,
    *,
    digits: int | None = None,
    keep: Patterns = None,
    omit: Patterns = None,
    order: Patterns = None,
    labels: Mapping[str, str] | Sequence[str] | None = None,
    groups: Mapping[str, Patterns] | None = None,
    headers: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    statistic: str | Sequence[str] | None = "std_error",
    conf_int: bool = False,
    level: float = 0.95,
    single_row: bool = False,
    coef: Any = None,
    se: Any = None,
    p: Any = None,
    transform: Callable[[float], float] | None = None,
    stats: Sequence[str] | None = None,
    rows: Mapping[str, Sequence[Any]] | None = None,
    stars: Sequence[float] | Mapping[str, float] | None = (0.1, 0.05, 0.01),
    title: str | None = None,
    notes: str | Sequence[str] = (),
    label: str | None = None,
    placement: str | None = None,
    font_size: str | None = None,
    scale: bool | float = False,
    align: bool = False,
    escape: bool = True,
) -> RegressionTable:
    """A column for each result. It names each one's estimator, covariance and absorbed effects.

    `fits` is a list, a dict whose keys head the columns, or a comparison, which adds its CV errors. Margins,
    `coeftest`, a statsmodels result and a frame of `estimate` and `std_error` can each be a column.

    `keep`, `omit` and `order` are parts of coefficients' names, or regular expressions. `groups` replaces
    those that match by a row of Yes and No, as in ``{"Years": "year"}``. `labels` renames coefficients,
    responses and effects. `headers` gives headings the number of columns that each spans.

    `statistic` is what goes with an estimate: any of "std_error", "statistic", "p_value" and "conf_int".
    ``conf_int=True`` shows intervals at `level` in place of the SEs. `coef`, `se` and `p` have your own
    numbers, or None, for each column. `transform` is a function such as ``np.exp``, for odds ratios.
    By default there are three decimals, or more if an SE would show as zero.

    `stats` are entries of `glance`, "first_stage_f", "mean_response" or "rmse". `rows` adds your own, as in
    ``{"Controls": ["No", "Yes"]}``. `label`, `placement`, `font_size`, `scale` and `align` are for LaTeX.
    With ``escape=False`` your own labels and notes are markup, but names from the data never are.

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
    Estimator        OLS        OLS
    Std. errors      IID      by firm
    -----------------------------------
    Observations     220        220
    R²             0.744       0.818
    Adj. R²        0.743       0.816
    ===================================
    Standard errors in parentheses.
    * p < 0.1; ** p < 0.05; *** p < 0.01.
    Standard errors in (2): clustered by firm (11 groups).
    """
    check_flag("escape", escape)
    remarks = []
    if hasattr(type(fits), "by_fold"):
        columns, errors, remark = _compared(fits)
        stats = ["nobs", "adj_r2", "aic", "bic", *errors] if stats is None else [*as_list(stats), *errors]
        remarks.append(remark)
    else:
        columns = [with_overall_r2(column) for column in read_columns("regression_table", fits, escape)]
    columns = _with_given([without_prefix(column) for column in columns], coef, se, p)
    style = layout.Style(
        _lines(statistic, conf_int, single_row),
        None if digits is None else layout.fixed(digits),
        stars=layout.star_marks("stars", stars or ()),
        level=check_fraction("level", level),
    )
    if transform is not None:
        if "conf_low" in style.fields:
            columns = [column.with_limits(level) for column in columns]
        columns = [column.transformed("transform", transform) for column in columns]
        name = getattr(transform, "__name__", "")
        by = f" by {name}" if name.isidentifier() else ""
        remarks.append(f"Estimates are transformed{by}. The tests are those of the original estimates.")

    everything = in_order_of_appearance(columns)
    grouped = {
        name: _matching("groups", everything, given) for name, given in _dict("groups", groups).items()
    }
    hidden = {term for members in grouped.values() for term in members}
    terms = [term for term in _chosen(everything, keep, omit, order) if term not in hidden]
    label_of = _labeller(labels, terms, escape)

    titles = layout.numbered(columns)
    head = _headers(headers, len(columns), escape) + layout.word_row("", titles)
    head += layout.word_row("", [label_of(column.response) for column in columns])
    body = layout.coefficient_rows(columns, {term: label_of(term) for term in terms}, style)
    about = [layout.group_row(own_text(name, escape), columns, members) for name, members in grouped.items()]
    about += layout.effect_rows(columns, label_of)
    for name, values in _dict("rows", rows).items():
        about.append(layout.own_row(name, values, len(columns), style.number, escape))
    about += layout.estimator_row(columns) + layout.errors_row(columns)
    foot = _statistics(columns, stats, style.number, label_of)

    remarks = [
        *layout.usual_notes(columns, titles, style),
        *layout.withheld_note(columns, titles, terms),
        *remarks,
    ]
    remarks += [own_text(note, escape) for note in as_list(notes)]
    page = Page(label, placement=placement, font_size=font_size, scale=scale, align=align)
    caption = own_text(title, escape) if title else None
    return RegressionTable(Paper(head, [body, about, foot], remarks, caption, page), escape=escape, width=100)


def _compared(comparison: Any) -> tuple[list[Column], list[str], str]:
    """The candidates' columns, the names of their errors, and a remark on the folds.

    The comparison's criteria are on one scale.
    """
    columns = []
    for label, row in comparison.table.iterrows():
        fit = comparison.fit(label)
        column = Column(pd.DataFrame(columns=TIDY, dtype=float))
        # A candidate such as a forest has no coefficients, but still has its errors.
        with suppress(ArgumentError):
            column = with_overall_r2(read_column("regression_table", fit))
        name = plain(label) if len(plain(label)) <= _LONGEST_NAME and "~" not in plain(label) else ""
        glance = {**column.glance, **row, "nobs": comparison.nobs}
        columns.append(replace(column, glance=glance, name=name))
    first, *others = (f"cv_{loss.name}" for loss in comparison.setting.losses)
    remark = f"Cross-validation: {comparison.folds.description}."
    if comparison.setting.scales:
        remark += f" Errors and criteria are on the scale of {comparison.setting.target}."
    return columns, [first, "cv_se", *others], plain(remark)


def _with_given(columns: Sequence[Column], coef: object, se: object, p: object) -> list[Column]:
    """New estimates or standard errors get z tests, unless p-values come with them."""
    given = (for_each(name, items, len(columns)) for name, items in [("coef", coef), ("se", se), ("p", p)])
    changed = []
    for column, estimates, errors, p_values in zip(columns, *given):
        if estimates is not None or errors is not None:
            column = column.with_values("coef", estimate=estimates)
            column = column.with_values("se", std_error=errors).retested()
        changed.append(column.with_values("p", p_value=p_values))
    return changed


def _lines(statistic: object, conf_int: bool, single_row: bool) -> list[str]:
    names = [check_choice("statistic", name, layout.BELOW) for name in as_list(statistic)]
    if check_flag("conf_int", conf_int) and "conf_int" not in names:
        names = ["conf_int"] if statistic == "std_error" else [*names, "conf_int"]
    lines = [layout.ESTIMATE, *(layout.BELOW[name] for name in names)]
    return [" ".join(lines)] if check_flag("single_row", single_row) else lines


def _dict(option: str, given: object) -> Mapping[Any, Any]:
    examples = {"rows": "['No', 'Yes']", "groups": "['age', 'educ']", "headers": "2"}
    if not isinstance(given, Mapping | None):
        raise ArgumentError(f"{option} must be a dict such as {{'Controls': {examples[option]}}}.")
    return given or {}


def _matching(option: str, terms: Sequence[str], patterns: Patterns) -> list[str]:
    """The terms that any pattern matches. Except in `omit`, one that matches nothing is a mistake."""
    found = set()
    for pattern in as_list(patterns):
        matched = {term for term in terms if contains(INTERCEPT if pattern == "Constant" else pattern, term)}
        if not matched and option != "omit":
            raise ArgumentError(f"{option}={pattern!r} matches no coefficient.{suggest(pattern, terms)}")
        found |= matched
    return [term for term in terms if term in found]


def _chosen(terms: Sequence[str], keep: Patterns, omit: Patterns, order: Patterns) -> list[str]:
    """The terms to show. Those that `order` does not place keep their order, with the intercept last."""
    terms = sorted(terms, key=lambda term: term == INTERCEPT)
    kept = set(terms if keep is None else _matching("keep", terms, keep))
    kept -= set(_matching("omit", terms, omit))
    ordered = moved_to_front(terms, (_matching("order", terms, pattern) for pattern in as_list(order)))
    return [term for term in ordered if term in kept]


def _labeller(labels: object, terms: Sequence[str], escape: bool) -> Callable[[str], str]:
    if not isinstance(labels, Mapping):
        labels = as_list(labels)
        if len(labels) > len(terms):
            raise ArgumentError(
                f"there are {len(labels)} labels for {len(terms)} coefficients: {listed(terms)}."
            )
        labels = dict(zip(terms, labels))
    own = {name: own_text(label, escape) for name, label in labels.items() if label}
    return lambda name: own.get(name, plain(name))


def _headers(headers: object, count: int, escape: bool) -> list[Row]:
    rows = []
    for spans in [headers] if isinstance(headers, Mapping) else as_list(headers):
        headings = [(own_text(text, escape), span) for text, span in _dict("headers", spans).items()]
        rows.append(layout.spanning_row("headers", headings, count)._replace(underlined=True))
    return rows


def _statistics(
    columns: Sequence[Column], stats: object, number: layout.Format | None, label: Callable[[str], str]
) -> list[Row]:
    """By default, R² where a fit has one, and otherwise its likelihood."""
    own = [key for column in columns for key in column.glance]
    known = dict.fromkeys([*_HEADINGS, "r2", "adj_r2", "aic", "bic", "first_stage_f", *MEASURES, *own])
    if stats is None:
        stats = ["nobs", "r2", "adj_r2", "within_r2", "pseudo_r2", "first_stage_f"]
        if any(column.glance and "r2" not in column.glance for column in columns):
            stats += ["tau", "theta", "log_lik", "aic"]
    rows = []
    for name in as_list(stats):
        if check_choice("stats", name, known) == "first_stage_f":
            rows += layout.first_stage_rows(columns, number, label=label)
            continue
        values = [measure(column, name) for column in columns]
        format = layout.fixed(0, commas=True) if name in ("nobs", "df_residual") else number
        rows += layout.number_row(_HEADINGS.get(name) or heading(name), values, format)
    return rows
