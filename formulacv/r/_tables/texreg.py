"""The arguments of `texreg`, `screenreg` and `htmlreg`."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import wraps
from os import PathLike
from typing import Any

import numpy as np

from formulacv.errors import ArgumentError, check_count, check_flag, check_fraction, checked, listed, warn
from formulacv.inference.results import as_list
from formulacv.inference.tables import layout
from formulacv.inference.tables.columns import Column, for_each
from formulacv.inference.tables.readers import read_columns
from formulacv.inference.tables.terms import finds, in_order_of_appearance, merged_by_label
from formulacv.r._tables.texreg_statistics import statistic_rows
from formulacv.report.cells import is_missing, plain
from formulacv.report.markup import Joined, own_text
from formulacv.report.paper.model import Page, Paper, Row
from formulacv.report.paper.result import RegressionTable
from formulacv.report.tables import saved

_INTERVAL = "[{conf_low}; {conf_high}]"
_PARTS = {"count_": "Count model: ", "zero_": "Zero model: "}


def _table(
    format: str,
    l: object,  # noqa: E741
    file: str | PathLike | None = None,
    single_row: bool = False,
    stars: Sequence[float] | float | None = (0.001, 0.01, 0.05),
    *,
    custom_header: Mapping[str, Any] | None = None,
    custom_model_names: object = None,
    custom_coef_names: object = None,
    custom_coef_map: Mapping[str, str | None] | None = None,
    custom_gof_names: object = None,
    custom_gof_rows: Mapping[str, Any] | None = None,
    custom_note: str | None = None,
    digits: int = 2,
    symbol: str | None = None,
    override_coef: object = None,
    override_se: object = None,
    override_pvalues: object = None,
    omit_coef: str | None = None,
    reorder_coef: Sequence[int] | None = None,
    reorder_gof: Sequence[int] | None = None,
    ci_force: bool | Sequence[bool] = False,
    ci_force_level: float = 0.95,
    caption: str | None = None,
    caption_above: bool = False,
    label: str | None = None,
    booktabs: bool = True,
    dcolumn: bool = False,
    use_packages: bool = True,
    table: bool = True,
    fontsize: str | None = None,
    scalebox: float | None = None,
    float_pos: str | None = None,
    include_ci: bool = False,
    include_nobs: bool = True,
    include_rsquared: bool = True,
    include_adjrs: bool = True,
    include_aic: bool = True,
    include_bic: bool = True,
    include_loglik: bool = True,
    include_deviance: bool = True,
    include_groups: bool = True,
    include_rmse: bool = False,
    include_fstatistic: bool = False,
    escape: bool = True,
) -> RegressionTable:
    included = {
        name[8:] for name, flag in locals().items() if name.startswith("include_") and check_flag(name, flag)
    }
    columns = _overridden(read_columns("texreg", l, escape), override_coef, override_se, override_pvalues)
    count = len(columns)
    forced = [check_flag("ci_force", flag) for flag in as_list(ci_force)]
    if len(forced) not in (1, count):
        raise ArgumentError(f"ci_force must be True, False, or one of those for each of the {count} models.")
    level = check_fraction("ci_force_level", ci_force_level)
    marks = _marks(stars, symbol or ("." if format == "text" else "·"))
    exceptions = {}
    for at, normal in enumerate(forced * (count // len(forced))):
        if normal or include_ci:
            columns[at] = _starred_by_interval(columns[at], level, normal, marks)
            exceptions[at] = _lines(_INTERVAL, single_row)
    lines = exceptions[0] if len(exceptions) == count else _lines(layout.BELOW["std_error"], single_row)
    number = layout.fixed(digits, signed=True)
    style = layout.Style(lines, number, stars=marks, level=level, exceptions=exceptions)

    labels = _labels(columns, custom_coef_map, custom_coef_names, omit_coef, escape)
    renamed, labels = merged_by_label(columns, labels)
    labels = dict(_reordered("reorder_coef", list(labels.items()), reorder_coef))
    body = layout.coefficient_rows(renamed, labels, style)
    foot = _relabelled(statistic_rows(columns, included, number), custom_gof_names, escape)
    if not isinstance(custom_gof_rows, Mapping | None) or not isinstance(custom_header, Mapping | None):
        raise ArgumentError("custom_gof_rows and custom_header must be dicts, whose keys are the labels.")
    own = [
        layout.own_row(name, values, count, number, escape)
        for name, values in (custom_gof_rows or {}).items()
    ]
    foot = _reordered("reorder_gof", own + foot, reorder_gof) + layout.first_stage_rows(columns, number)
    about = layout.estimator_row(columns) + layout.errors_row(columns, always=False)

    titles = _titles(columns, custom_model_names, escape)
    head = [layout.placed_headings("custom_header", custom_header, count, escape)] if custom_header else []
    notes = _notes(renamed, titles, style, custom_note, escape) + layout.withheld_note(
        renamed, titles, labels
    )
    if format == "latex" and table:
        caption = "Statistical models" if caption is None else caption
        label = "table:coefficients" if label is None else label
    page = Page(
        label or None,
        floating=table,
        placement=float_pos or None,
        font_size=fontsize,
        scale=scalebox or False,
        align=check_flag("dcolumn", dcolumn),
        caption_above=caption_above,
        booktabs=booktabs,
        comment=check_flag("use_packages", use_packages),
    )
    title = own_text(caption, escape) if caption else None
    paper = Paper(head + layout.word_row("", titles), [body, about, foot], notes, title, page)
    result = RegressionTable(paper, format, escape)
    if file is not None:
        saved(str(result).rstrip("\n") + "\n", file)
    return result


def _lines(below: str, single_row: bool) -> list[str]:
    if not check_flag("single_row", single_row):
        return [layout.ESTIMATE, below]
    return [f"{{estimate}} {below}{{stars}}"]


def _marks(stars: object, symbol: str) -> dict[str, float]:
    """Of four cutoffs, the highest gets the symbol. 0 or None gives no stars."""
    cutoffs = sorted(
        (check_fraction("stars", cutoff) for cutoff in as_list(stars) if cutoff != 0), reverse=True
    )
    if len(cutoffs) > 4:
        raise ArgumentError("stars can have at most four cutoffs.")
    lowest = {plain(symbol): cutoffs.pop(0)} if len(cutoffs) == 4 else {}
    return lowest | layout.star_marks("stars", cutoffs)


def _overridden(columns: list[Column], coef: Any, se: Any, p_values: Any) -> list[Column]:
    """As in R, new standard errors leave the p-values as they were. R's 0 means no override."""
    given = {"override_coef": coef, "override_se": se, "override_pvalues": p_values}
    for name, items in given.items():
        items = (
            [None if np.ndim(item) == 0 and item == 0 else item for item in items]
            if _is_nested(items)
            else items
        )
        given[name] = for_each(name, None if np.isscalar(items) and items == 0 else items, len(columns))
    found = []
    for column, estimates, errors, tests in zip(columns, *given.values()):
        if errors is not None and tests is None:
            warn("override_se leaves the stars as they were, as in R. Give override_pvalues too.")
        column = column.with_values("override_coef", estimate=estimates)
        column = column.with_values("override_se", std_error=errors)
        found.append(column.with_values("override_pvalues", p_value=tests))
    return found


def _is_nested(items: object) -> bool:
    return isinstance(items, list | tuple) and any(np.ndim(item) for item in items)


def _starred_by_interval(column: Column, level: float, normal: bool, marks: Mapping[str, float]) -> Column:
    """One star says that the interval excludes zero."""
    if normal:
        column = replace(column, limits=None)
    tidy = column.with_limits(level).tidy
    excludes = (tidy["conf_low"] > 0) | (tidy["conf_high"] < 0)
    return replace(column, tidy=tidy.assign(mark=np.where(excludes & bool(marks), "*", "")))


def _labels(
    columns: Sequence[Column], by_name: object, in_order: object, omit: object, escape: bool
) -> dict[str, str]:
    everything = in_order_of_appearance(columns)
    labels = {term: term for term in everything}
    for column in columns:
        labels |= {term: _shown(column, term) for term in column.terms}
    if by_name is not None:
        if in_order is not None or omit is not None or not isinstance(by_name, Mapping):
            raise ArgumentError("custom_coef_map is a dict, which replaces custom_coef_names and omit_coef.")
        terms = {label: term for term, label in labels.items()} | {term: term for term in labels}
        chosen = {
            terms[name]: name if is_missing(label) else own_text(label, escape)
            for name, label in by_name.items()
            if name in terms
        }
        if not chosen:
            raise ArgumentError(
                f"custom_coef_map names none of the coefficients, which are {listed(labels.values())}."
            )
        return chosen
    kept = [term for term in everything if omit is None or not finds("omit_coef", omit, labels[term])]
    if in_order is not None:
        names = as_list(in_order)
        if len(names) not in (len(kept), len(everything)):
            raise ArgumentError(
                f"custom_coef_names has {len(names)} labels for {len(kept)} rows: {listed(kept)}."
            )
        for term, name in zip(kept if len(names) == len(kept) else everything, names):
            labels[term] = labels[term] if is_missing(name) else own_text(name, escape)
    return {term: labels[term] for term in kept}


def _shown(column: Column, term: str) -> str:
    if column.function in ("zeroinfl", "hurdle"):
        return re.sub("^(count|zero)_", lambda found: _PARTS[found[0]], term)
    has_classes = column.function == "multinom" and np.ndim(column.our_fit.coef()) == 2
    return term.replace(":", ": ", 1) if has_classes else term


def _reordered(option: str, items: list[Any], positions: object) -> list[Any]:
    if positions is None:
        return items
    order = [check_count(f"a position in {option}", position) for position in as_list(positions)]
    if sorted(order) != list(range(1, len(items) + 1)):
        raise ArgumentError(f"{option} must have each of the numbers from 1 to {len(items)} once.")
    return [items[position - 1] for position in order]


def _relabelled(rows: list[Row], names: object, escape: bool) -> list[Row]:
    if names is None:
        return rows
    if len(as_list(names)) != len(rows):
        raise ArgumentError(
            f"custom_gof_names needs a label for each of {listed(row.label for row in rows)}."
        )
    return [
        row if is_missing(name) else row._replace(label=own_text(name, escape))
        for row, name in zip(rows, as_list(names))
    ]


def _titles(columns: Sequence[Column], names: object, escape: bool) -> list[str]:
    titles = layout.numbered(columns, "Model {}")
    if names is None:
        return titles
    if len(as_list(names)) != len(columns):
        raise ArgumentError(f"custom_model_names needs a name for each of the {len(columns)} models.")
    return [
        title if is_missing(name) else own_text(name, escape) for title, name in zip(titles, as_list(names))
    ]


def _notes(
    columns: Sequence[Column], titles: Sequence[str], style: layout.Style, note: object, escape: bool
) -> list[str]:
    """A custom note replaces the usual ones, and %stars in it stands for the legend."""
    by_interval = (
        ["Beside an interval, * means that it excludes 0"] if style.exceptions and style.stars else []
    )
    if len(style.exceptions) == len(columns):
        style = replace(style, stars={})
    if note is None:
        return [*layout.usual_notes(columns, titles, style), *(f"{text}." for text in by_interval)]
    legend = "; ".join(filter(None, [layout.legend(style), *by_interval]))
    pieces = [piece for part in str(note).split("%stars") for piece in (legend, own_text(part, escape))]
    return [Joined.of(*pieces[1:])] if note else []


def _printing(name: str, format: str, example: str) -> Callable[..., RegressionTable]:
    """The three functions differ only in what they print."""

    @wraps(_table)
    def function(*arguments: Any, **options: Any) -> RegressionTable:
        return _table(format, *arguments, **options)

    signature = inspect.signature(_table)
    function.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])  # type: ignore[attr-defined]
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"""A table with texreg's rows, digits and stars, which prints as {format}.

    The arguments are R's, with positions counted from 1 and None for NA. `include_ci` shows each fit's own
    intervals. LaTeX or HTML in a label needs ``escape=False``.

    R: ``texreg::{name}(list(fit1, fit2))``

    >>> from formulacv.r import lm, load_data, {name}
    >>> {example!r} in str({name}([lm("invest ~ value", load_data("grunfeld"))]))
    True
    """
    return checked(function)


texreg = _printing("texreg", "latex", "tabular")
screenreg = _printing("screenreg", "text", "0.14***")
htmlreg = _printing("htmlreg", "html", "0.14<sup>***</sup>")
