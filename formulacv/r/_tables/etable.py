"""The arguments of fixest's `etable`."""

import re
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np

from formulacv.errors import ArgumentError, check_choice, check_count, check_flag, check_fraction, checked
from formulacv.inference.results import as_list
from formulacv.inference.tables import layout
from formulacv.inference.tables.columns import Column
from formulacv.inference.tables.readers import read_columns, without_prefix
from formulacv.inference.tables.terms import in_order_of_appearance
from formulacv.r._tables import fixest_names
from formulacv.r._tables.etable_aggregates import aggregated
from formulacv.r._tables.etable_statistics import statistic_rows
from formulacv.report.cells import is_missing, is_number
from formulacv.report.markup import own_text
from formulacv.report.paper.model import Page, Paper, Row
from formulacv.report.paper.result import RegressionTable
from formulacv.report.tables import saved

_TEXT_STARS = {".": 0.1, "*": 0.05, "**": 0.01, "***": 0.001}
_LATEX_STARS = {"*": 0.1, "**": 0.05, "***": 0.01}
_BELOW = {
    "se": layout.BELOW["std_error"],
    "tstat": layout.BELOW["statistic"],
    "pvalue": layout.BELOW["p_value"],
    "confint": "[{conf_low}; {conf_high}]",
}
_SECTIONS = {"^": 0, "-": 1, "_": 2}


@checked
def etable(
    *fits: object,
    vcov: object = None,
    agg: str | Mapping[str, str] | None = None,
    se: str | None = None,
    cluster: object = None,
    digits: int | str = 4,
    digits_stats: int | str = 5,
    tex: bool | None = None,
    fitstat: object = ".",
    caption: str | None = None,
    title: str | None = None,
    coefstat: str = "se",
    ci: float = 0.95,
    se_row: bool = True,
    se_below: bool | None = None,
    keep: object = None,
    drop: object = None,
    order: object = None,
    dict: Mapping[str, str] | None = None,
    file: str | PathLike | None = None,
    replace: bool = False,
    signif_code: object = "auto",
    label: str | None = None,
    float: bool | None = None,
    headers: object = None,
    family: bool = True,
    interaction_combine: str | None = None,
    depvar: bool = True,
    notes: object = None,
    group: Mapping[str, Any] | None = None,
    extralines: Mapping[str, Any] | None = None,
    placement: str | None = None,
    drop_section: object = None,
    adjustbox: bool | None = None,
    fontsize: str | None = None,
    escape: bool = True,
) -> RegressionTable:
    """A table with fixest's rows, digits and stars. It prints as text, or with `tex` or `file` as LaTeX.

    As in R, the default stars differ between the two, and `file` is added to unless `replace` is true.
    A formula goes in quotes, as in ``fitstat="~ n + r2"``. R's NA is None. It takes any result that
    `regression_table` does.

    R: ``fixest::etable(fit1, fit2)``

    >>> from formulacv.r import etable, feols, load_data
    >>> fit = feols("invest ~ value | firm", load_data("grunfeld"))
    >>> etable(fit, dict={"value": "Value"}, cluster="firm", fitstat="~ n + wr2")
    ================================
                         (1)
                        invest
    --------------------------------
    Value         0.1898*** (0.0375)
    --------------------------------
    firm effects         Yes
    Estimator            OLS
    Std. errors        by firm
    --------------------------------
    Observations         220
    Within R²          0.37065
    ================================
    Standard errors in parentheses.
    . p < 0.1; * p < 0.05; ** p < 0.01; *** p < 0.001.
    Standard errors: clustered by firm (11 groups).
    """
    tex = file is not None if tex is None else check_flag("tex", tex)
    times = " × " if interaction_combine is None else own_text(interaction_combine, escape)
    name = fixest_names.Dictionary(dict, check_flag("escape", escape), times)
    columns = fixest_names.with_covariances("etable", read_columns("etable", fits, escape), vcov, cluster, se)
    columns = [without_prefix(column) for column in aggregated(columns, agg)]
    columns = fixest_names.with_shared_interactions(columns)
    count = len(columns)

    lines = [layout.ESTIMATE, _BELOW[check_choice("coefstat", coefstat, _BELOW)]]
    style = layout.Style(
        lines if (tex if se_below is None else check_flag("se_below", se_below)) else [" ".join(lines)],
        _number_format("digits", digits),
        stars=_stars(signif_code, tex),
        level=check_fraction("ci", ci),
    )
    everything = {term: name(term) for term in in_order_of_appearance(columns)}
    groups = {
        text: fixest_names.chosen(everything, given, None, None) for text, given in _dict("group", group)
    }
    labels = fixest_names.chosen(everything, keep, drop, order)
    labels = {
        term: text for term, text in labels.items() if not any(term in terms for terms in groups.values())
    }

    dropped = {
        check_choice("drop_section", part, ["coef", "fixef", "stats"]) for part in as_list(drop_section)
    }
    blocks = [
        [] if "coef" in dropped else layout.coefficient_rows(columns, labels, style),
        [] if "fixef" in dropped else layout.effect_rows(columns, name),
        []
        if "stats" in dropped
        else statistic_rows(columns, fitstat, _number_format("digits_stats", digits_stats), name),
    ]
    for text, terms in groups.items():
        _insert(blocks, text, layout.group_row(own_text(text.lstrip("^-_"), escape), columns, terms))
    for text, values in _dict("extralines", extralines):
        values = as_list(values) * (count if len(as_list(values)) == 1 else 1)
        _insert(blocks, text, layout.own_row(text.lstrip("^-_"), values, count, "{:.15g}".format, escape))
    blocks[1] += layout.estimator_row(columns) * check_flag("family", family)
    blocks[1] += layout.errors_row(columns) * check_flag("se_row", se_row)

    titles = layout.numbered(columns)
    remarks = [*layout.usual_notes(columns, titles, style), *layout.withheld_note(columns, titles, labels)]
    remarks += [own_text(note, escape) for note in as_list(notes)]
    if caption is not None and title is not None:
        raise ArgumentError("title= is an older name for caption=; give one.")
    if adjustbox is not None:
        check_flag("adjustbox", adjustbox)
    heading = caption or title
    floating = True if float is None and (heading or label) else float
    page = Page(label, floating, placement, fontsize, scale=bool(adjustbox))
    head = _head(columns, headers, name if check_flag("depvar", depvar) else None, escape)
    paper = Paper(head, blocks, remarks, own_text(heading, escape) if heading else None, page)
    table = RegressionTable(paper, "latex" if tex else "text", escape)
    if file is not None:
        saved(str(table).rstrip("\n") + "\n", file, append=not check_flag("replace", replace))
    return table


def _dict(option: str, given: object) -> list[tuple[str, Any]]:
    if not isinstance(given, Mapping | None):
        raise ArgumentError(f"{option} must be a dict whose keys label the rows.")
    return [(str(label), values) for label, values in (given or {}).items()]


def _insert(blocks: list[list[Row]], label: str, row: Row) -> None:
    """A label's last leading mark of ^, - or _ names the section. A ^ before that mark means its top."""
    marks = label[: len(label) - len(label.lstrip("^-_"))]
    block = blocks[_SECTIONS[marks[-1]] if marks else 0]
    block.insert(0 if len(marks) > 1 and marks[0] == "^" else len(block), row)


def _number_format(option: str, digits: Any) -> layout.Format:
    """The code "r3" rounds to three decimals. 3 or "s3" gives three digits, and at least one decimal."""
    if isinstance(digits, str):
        if not re.fullmatch(r"[rs]\d", digits):
            raise ArgumentError(f"{option} must be a number, or like 'r3' or 's3'; got {digits!r}.")
        if digits[0] == "r":
            return layout.fixed(int(digits[1]), commas=True)
        digits = int(digits[1])
    layout.fixed(check_count(option, digits), option)

    def number(value: float) -> str:
        if not value:
            return "0"
        power = int(np.floor(np.log10(abs(value))))
        if power < -4:
            mantissa, exponent = f"{value:.{min(digits, 3) - 1}e}".split("e")
            return f"{float(mantissa):g}e{int(exponent)}"
        decimals = max(digits, -power) if power < 0 else max(digits - power - 1, 1)
        return f"{value:,.{decimals}f}"

    return number


def _stars(codes: object, tex: bool) -> dict[str, float]:
    if isinstance(codes, str) and codes == "auto":
        return _LATEX_STARS if tex else _TEXT_STARS
    if isinstance(codes, str) and codes == "letters":
        return {"c": 0.1, "b": 0.05, "a": 0.01}
    return {} if codes is False or is_missing(codes) else layout.star_marks("signif_code", codes)


def _head(columns: Sequence[Column], headers: Any, name: Any, escape: bool) -> list[Row]:
    """`headers` is one row, or a list or dict of rows. One whose label starts with _ goes lowest."""
    if isinstance(headers, Mapping) and not _is_spans(headers):
        rows = list(headers.items())
    elif isinstance(headers, Mapping) or all(isinstance(item, str) for item in as_list(headers)):
        rows = [] if headers is None else [("", headers)]
    else:
        rows = [("", item) for item in headers]
    above: list[Row] = []
    below: list[Row] = []
    for label, entries in rows:
        row = _header(entries, len(columns), escape)
        # R's :_: asks for the rule that a spanning heading always has here.
        text = str(label).replace(":_:", "")
        (below if text.startswith("_") else above).append(
            row._replace(label=own_text(text.lstrip("^_"), escape))
        )
    responses = layout.word_row("", [name(column.response) for column in columns]) if name else []
    return [*above, *layout.word_row("", layout.numbered(columns)), *responses, *below]


def _is_spans(headers: Mapping[Any, Any]) -> bool:
    return all(is_number(item) for span in headers.values() for item in as_list(span))


def _header(entries: object, count: int, escape: bool) -> Row:
    """A heading for each column, or a dict of each heading's span, or of its columns' positions."""
    if not isinstance(entries, Mapping):
        texts = [own_text(text, escape) for text in as_list(entries)]
        if len(texts) not in (1, count):
            raise ArgumentError(f"a row of headers needs one entry, or one for each of the {count} columns.")
        return layout.spanning_row("headers", layout.runs(texts * (count // len(texts))), count)
    if all(map(is_number, entries.values())):
        return layout.spanning_row(
            "headers", [(own_text(text, escape), span) for text, span in entries.items()], count
        )
    return layout.placed_headings("headers", entries, count, escape)
