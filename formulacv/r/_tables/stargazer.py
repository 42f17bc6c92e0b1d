"""stargazer's arguments."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from os import PathLike
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from formulacv.errors import ArgumentError, check_choice, check_count, check_flag, check_fraction, checked
from formulacv.inference.results import as_list
from formulacv.inference.tables import layout
from formulacv.inference.tables.columns import Column
from formulacv.inference.tables.readers import read_columns
from formulacv.r._tables import stargazer_estimates as estimates
from formulacv.r._tables.stargazer_frames import FRAME_OPTIONS, SHARED_OPTIONS, frame_paper, is_data
from formulacv.r._tables.stargazer_statistics import statistic_rows
from formulacv.report.cells import is_missing, plain
from formulacv.report.markup import Joined, own_text
from formulacv.report.paper.model import Page, Paper, Row
from formulacv.report.paper.result import RegressionTable, write

_DEFAULTS = {
    "report": "vc*s",
    "digits": 3,
    "digits_extra": 2,
    "initial_zero": True,
    "dep_var_caption": "Dependent variable:",
}
# What each style changes in those. The journals' rules and capitals are not copied.
_JOURNAL: dict[str, Any] = {"dep_var_caption": ""}
_STRICT = _JOURNAL | {"star_cutoffs": (0.05, 0.01, 0.001)}
_STYLES: dict[str, dict[str, Any]] = {
    "default": {},
    "all": {"report": "vc*stp"},
    "all2": {},
    "aer": _JOURNAL | {"digits_extra": 0},
    "ajs": _STRICT | {"digits_extra": 0, "initial_zero": False},
    "asr": _STRICT | {"report": "vc*"},
    "demography": _STRICT,
    **dict.fromkeys(["qje", "ajps", "apsr", "io", "jpam"], _JOURNAL),
}
_REPORTED = {"c": "{estimate}", "s": "({std_error})", "t": "t = {statistic}", "p": "p = {p_value}"}
# R takes anything smaller for zero, and gives it no extra decimals.
_ZERO = 1.5e-8


@checked
def stargazer(
    *fits: object,
    type: str = "latex",
    title: str | None = None,
    style: str = "default",
    summary: bool | None = None,
    out: str | PathLike | Sequence[str | PathLike] | None = None,
    column_labels: str | Sequence[str | None] | None = None,
    column_separate: ArrayLike | None = None,
    covariate_labels: str | Sequence[str | None] | None = None,
    dep_var_caption: str | None = None,
    dep_var_labels: str | Sequence[str | None] | None = None,
    dep_var_labels_include: bool = True,
    align: bool = False,
    coef: object = None,
    se: object = None,
    t: object = None,
    p: object = None,
    t_auto: bool = True,
    p_auto: bool = True,
    ci: bool | Sequence[bool] = False,
    ci_custom: object = None,
    ci_level: float = 0.95,
    ci_separator: str = ", ",
    add_lines: object = None,
    apply_coef: Callable | None = None,
    apply_se: Callable | None = None,
    apply_t: Callable | None = None,
    apply_p: Callable | None = None,
    apply_ci: Callable | None = None,
    colnames: bool = True,
    column_sep_width: str | None = None,
    df: bool = True,
    digit_separator: str = ",",
    digits: int | None = None,
    digits_extra: int | None = None,
    flip: bool = False,
    float: bool = True,
    font_size: str | None = None,
    header: bool = True,
    initial_zero: bool | None = None,
    intercept_bottom: bool = True,
    intercept_top: bool = False,
    keep: str | int | Sequence[str | int] | None = None,
    keep_stat: str | Sequence[str | None] | None = None,
    label: str | None = None,
    model_names: bool | None = None,
    model_numbers: bool | None = None,
    multicolumn: bool = True,
    no_space: bool | None = None,
    notes: str | Sequence[str | None] | None = None,
    notes_align: str = "l",
    notes_append: bool = True,
    notes_label: str = "",
    omit: str | int | Sequence[str | int] | None = None,
    omit_labels: str | Sequence[str | None] | None = None,
    omit_stat: str | Sequence[str | None] | None = None,
    omit_summary_stat: str | Sequence[str | None] | None = None,
    omit_table_layout: str = "",
    omit_yes_no: Sequence[str] = ("Yes", "No"),
    order: str | int | Sequence[str | int] | None = None,
    ord_intercepts: bool = False,
    report: str | None = None,
    rownames: bool = True,
    single_row: bool = False,
    star_char: str | Sequence[str | None] | None = None,
    star_cutoffs: ArrayLike = (0.1, 0.05, 0.01),
    table_placement: str = "!htbp",
    zero_component: bool = False,
    selection_equation: bool = False,
    summary_logical: bool = True,
    summary_stat: str | Sequence[str | None] | None = None,
    nobs: bool = True,
    mean_sd: bool = True,
    min_max: bool = True,
    median: bool = False,
    iqr: bool = False,
    scale: bool | float = False,
    escape: bool = True,
) -> RegressionTable:
    """A table of fits, or of a data frame's statistics, that prints as `type`: "latex", "text" or "html".

    The arguments are R's, with positions counted from 1 and None for NA. `scale` and `escape` are as in
    `regression_table`, so LaTeX in a label needs ``escape=False``.

    R: ``stargazer::stargazer(fit1, fit2, type = "text")``

    >>> from formulacv.r import load_data, stargazer
    >>> stargazer(load_data("grunfeld")[["invest", "value"]], type="text", digits=1)
    ==============================================
    Statistic   N   Mean   St. Dev.  Min     Max
    ----------------------------------------------
    invest     220  133.3    210.6    0.9  1,486.7
    value      220  988.6  1,287.3   30.3  6,241.7
    ==============================================
    """
    given = dict(locals())
    defaults = stargazer.__wrapped__.__kwdefaults__  # type: ignore[attr-defined]
    for name, default in defaults.items():
        if isinstance(default, bool) and name not in ("ci", "scale"):
            check_flag(name, given[name])
    changed = {name for name, default in defaults.items() if not _is_default(given[name], default)}
    styled = _DEFAULTS | _STYLES[check_choice("style", str(style).lower(), _STYLES)]
    options = SimpleNamespace(
        **given | {name: value for name, value in styled.items() if name not in changed}
    )
    number = _number_format(options)

    if len(fits) == 1 and is_data(fits[0], summary):
        _refuse(changed - FRAME_OPTIONS - SHARED_OPTIONS, "fits")
        paper = frame_paper(fits[0], options, number, changed)
    else:
        _refuse(changed & FRAME_OPTIONS, "one data frame")
        paper = _regression_paper(options, number)

    remarks = [*(paper.notes if notes_append else []), *(own_text(note, escape) for note in as_list(notes))]
    if remarks and notes_label:
        remarks[0] = Joined.of(own_text(notes_label, escape), " ", remarks[0])
    page = Page(
        label or None,
        floating=float,
        placement=table_placement if float or "table_placement" in changed else None,
        font_size=font_size,
        scale=scale,
        align=align or paper.page.align,
        column_gap=column_sep_width,
        notes_align=notes_align,
        comment=header,
    )
    remarks = [] if "n" in omit_table_layout else remarks
    paper = replace(paper, notes=remarks, title=own_text(title, escape) if title else None, page=page)
    table = RegressionTable(paper, check_choice("type", str(type).lower(), ["latex", "text", "html"]), escape)
    for path in as_list(out):
        write(table, path)
    return table


def _is_default(value: object, default: object) -> bool:
    return value is default or (isinstance(value, str | float) and value == default)


def _refuse(names: set[str], purpose: str) -> None:
    if names:
        raise ArgumentError(f"stargazer's {min(names)}= is for a table of {purpose}; leave it out.")


def _number_format(options: SimpleNamespace) -> Callable[..., str]:
    """A number that would show as zero gets up to `digits_extra` more decimals. p-values are rounded up."""
    digits = check_count("digits", options.digits, 0)
    most = digits + check_count("digits_extra", options.digits_extra, 0) * (digits > 0)
    layout.fixed(digits)

    def number(value: float, *, up: bool = False, decimals: int = digits) -> str:
        if abs(value) < _ZERO:
            value = 0.0
        while value and decimals and decimals < most and not round(value, decimals):
            decimals += 1
        if up and value > 10.0 ** -(decimals + 1):
            value = np.ceil(round(value * 10**decimals, 9)) / 10**decimals
        text = f"{value:,.{decimals}f}".replace(",", options.digit_separator)
        return text if options.initial_zero or not value else re.sub(r"^(-?)0\.", r"\1.", text)

    return number


def _regression_paper(options: SimpleNamespace, number: Callable[..., str]) -> Paper:
    parts = options.omit_table_layout
    if set(parts) - set("ldmc#toasn"):
        raise ArgumentError(f"omit_table_layout takes the letters of 'ldmc#toasn'; got {parts!r}.")
    escape = options.escape
    columns = estimates.equations(read_columns("stargazer", options.fits, escape), options)
    style = _style(options, number, len(columns))
    columns, remarks = estimates.with_given(columns, options, "conf_low" in style.fields)
    labels, omitted = estimates.chosen_terms(columns, options)
    body = layout.coefficient_rows(columns, labels, style)
    if "v" not in options.report:
        body = [row._replace(label="") for row in body]

    about = []
    if "o" not in parts:
        words = [own_text(word, escape) for word in as_list(options.omit_yes_no)]
        if len(words) != 2:
            raise ArgumentError("omit_yes_no must be two words, such as ['Yes', 'No'].")
        about += [layout.group_row(name, columns, terms, words) for name, terms in omitted]
        about += layout.effect_rows(columns)
    for line in _lines_of(options.add_lines) if "a" not in parts else []:
        about.append(layout.own_row(line[0], line[1:], len(columns), "{:.15g}".format, escape))
    if options.model_names is None and "m" not in parts:
        about += layout.estimator_row(columns)
    about += layout.errors_row(columns, always=False)
    foot = [] if "s" in parts else statistic_rows(columns, options, style)

    titles = [f"({position})" for position in range(1, len(columns) + 1)]
    notes = [*layout.usual_notes(columns, titles, style), *layout.withheld_note(columns, titles, labels)]
    blocks = [[] if "t" in parts else body, about, foot]
    return Paper(_head(columns, titles, options), blocks, [*notes, *remarks])


def _lines_of(add_lines: object) -> list[list[Any]]:
    lines = as_list(add_lines)
    if lines and isinstance(lines[0], str):
        lines = [lines]
    return [as_list(line) or [""] for line in lines]


def _style(options: SimpleNamespace, number: Callable[..., str], count: int) -> layout.Style:
    if not re.fullmatch(r"v?([cstp]\*?)+", str(options.report)):
        raise ArgumentError(f"report takes v, then c, s, t, p and *, as in 'vc*s'; got {options.report!r}.")
    separator = plain(options.ci_separator).replace("{", "{{").replace("}", "}}")

    def lines(interval: bool) -> list[str]:
        templates = _REPORTED | ({"s": f"({{conf_low}}{separator}{{conf_high}})"} if interval else {})
        parts = re.findall(r"([cstp])(\*?)", options.report)
        found = [templates[letter] + "{stars}" * len(starred) for letter, starred in parts]
        # Only an SE or an interval joins its estimate's row.
        joins = options.single_row and [letter for letter, _ in parts[:2]] == ["c", "s"]
        return [" ".join(found[:2]), *found[2:]] if joins else found

    intervals = [check_flag("ci", flag) for flag in as_list(options.ci)]
    if len(intervals) not in (1, count):
        raise ArgumentError(f"ci must be True, False, or one of those for each of the {count} columns.")
    if options.ci_custom is not None and options.ci is False:
        intervals = [True]
    if not any(intervals) and (options.apply_ci or options.ci_level != 0.95):
        raise ArgumentError("ci_level and apply_ci are for intervals; pass ci=True too.")
    return layout.Style(
        lines(intervals[0]),
        number,
        lambda value: number(value, up=True),
        _stars(options),
        check_fraction("ci_level", options.ci_level),
        spaced=not (
            options.single_row if options.no_space is None else check_flag("no_space", options.no_space)
        ),
        exceptions={at: lines(interval) for at, interval in enumerate(intervals)},
    )


def _stars(options: SimpleNamespace) -> dict[str, float]:
    """The first cutoff gives one star, the second two, and so on. A missing one is skipped."""
    cutoffs = as_list(options.star_cutoffs)
    given = [check_fraction("star_cutoffs", cutoff) for cutoff in cutoffs if not is_missing(cutoff)]
    if given != sorted(given, reverse=True):
        raise ArgumentError("star_cutoffs must fall, as in [0.1, 0.05, 0.01].")
    marks = [plain(mark) for mark in as_list(options.star_char)] or ["*"]
    marks += [marks[0] * count for count in range(len(marks) + 1, len(cutoffs) + 1)]
    return {mark: cutoff for mark, cutoff in zip(marks, cutoffs) if not is_missing(cutoff)}


def _head(columns: Sequence[Column], titles: Sequence[str], options: SimpleNamespace) -> list[Row]:
    """The rows of headings, under the letters that `omit_table_layout` knows them by."""
    count = len(columns)
    rows: dict[str, list[Row]] = {}
    responses = [column.response for column in columns]
    if options.dep_var_caption and any(responses):
        caption = [(own_text(options.dep_var_caption, options.escape), count)]
        rows["l"] = [layout.spanning_row("dep_var_caption", caption, count)._replace(underlined=True)]

    # A label is for a run of neighbouring columns that share a response.
    spans = layout.runs(responses) if options.multicolumn else [(response, 1) for response in responses]
    for at, label in enumerate(as_list(options.dep_var_labels)[: len(spans)]):
        if not is_missing(label):
            spans[at] = own_text(label, options.escape), spans[at][1]
    if options.dep_var_labels_include and any(text for text, _ in spans):
        rows["d"] = [layout.spanning_row("dep_var_labels", spans, count)]
        if len(spans) == 1:
            rows["d"] = [rows["d"][0]._replace(underlined=False)]
    if options.model_names is not None and check_flag("model_names", options.model_names):
        rows["m"] = layout.word_row("", [column.estimator for column in columns])

    names = [own_text(name, options.escape) for name in as_list(options.column_labels)]
    widths = as_list(options.column_separate)
    if widths and not names:
        raise ArgumentError("column_separate gives the span of each of column_labels; pass those too.")
    rows["c"] = layout.word_row("", [column.name for column in columns])
    if names:
        rows["c"] = [layout.spanning_row("column_labels", zip(names, widths + [1] * len(names)), count)]
    if count > 1 if options.model_numbers is None else check_flag("model_numbers", options.model_numbers):
        rows["#"] = layout.word_row("", titles)
    return [row for letter, found in rows.items() if letter not in options.omit_table_layout for row in found]
