"""The rows of a regression table. `regression_table` and R's table functions all build theirs from these."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from string import Formatter
from typing import Any

import numpy as np

from formulacv.errors import ArgumentError, check_choice, check_count, check_fraction
from formulacv.inference.results import as_list
from formulacv.inference.tables import facts
from formulacv.inference.tables.columns import LIMITS, TIDY, Column
from formulacv.inference.tables.measures import first_stages
from formulacv.report.cells import is_missing, is_number, plain
from formulacv.report.markup import Joined, own_text
from formulacv.report.paper.model import Cell, Row

Format = Callable[[float], str]

ESTIMATE = "{estimate}{stars}"
# The usual way to write each thing that can go with an estimate.
BELOW = {
    "std_error": "({std_error})",
    "statistic": "({statistic})",
    "p_value": "({p_value})",
    "conf_int": "[{conf_low}, {conf_high}]",
}
_NAMES = {"std_error": "Standard errors", "statistic": "t or z statistics", "p_value": "p-values"}
_EMPTY_BRACKETS = re.compile(r"\s*[(\[][\s,;]*[)\]]")


@dataclass(frozen=True)
class Style:
    """How a coefficient is written. Each of `lines` is a row's template, with `tidy`'s names and `stars`."""

    lines: Sequence[str] = (ESTIMATE, BELOW["std_error"])
    # None gives three decimals, or more for a coefficient whose SE would show as zero.
    number: Format | None = None
    p_value: Format | None = None
    # Each mark with the p-value that it must be below.
    stars: Mapping[str, float] = field(default_factory=dict)
    level: float = 0.95
    spaced: bool = False
    # Other templates for some columns, by position.
    exceptions: Mapping[int, Sequence[str]] = field(default_factory=dict)

    @property
    def templates(self) -> list[str]:
        return [line for lines in (self.lines, *self.exceptions.values()) for line in lines]

    @property
    def fields(self) -> set[str]:
        """The names in the templates."""
        return {name for line in self.templates for _, name, _, _ in Formatter().parse(line) if name}

    def stars_for(self, p_value: float) -> str:
        """The mark of the lowest cutoff that the p-value is below. NaN is below none."""
        earned = [mark for mark, cutoff in self.stars.items() if p_value < cutoff]
        return min(earned, key=self.stars.__getitem__, default="")


def star_marks(option: str, cutoffs: object) -> dict[str, float]:
    """One star for the highest cutoff, two for the next, and so on. A dict gives each mark's own cutoff."""
    if isinstance(cutoffs, Mapping):
        return {plain(mark): check_fraction(option, cutoff) for mark, cutoff in cutoffs.items()}
    falling = sorted((check_fraction(option, cutoff) for cutoff in as_list(cutoffs)), reverse=True)
    return {"*" * count: cutoff for count, cutoff in enumerate(falling, 1)}


def fixed(digits: int, option: str = "digits", *, commas: bool = False, signed: bool = False) -> Format:
    """The format with this many decimals. If `signed`, a negative number that rounds to 0 keeps its sign."""
    if check_count(option, digits, 0) > 15:
        raise ArgumentError(f"{option} must be at most 15; got {digits}.")
    return f"{{:{'' if signed else 'z'}{',' * commas}.{int(digits)}f}}".format


def enough_decimals(value: float) -> Format:
    """Three, or enough for two digits of a value that would have none."""
    return fixed(min(1 - int(np.floor(np.log10(abs(value)))), 12) if 0 < abs(value) < 5e-4 else 3)


def written(value: float, number: Format | None) -> str:
    if np.isnan(value):
        return ""
    if np.isinf(value):
        return "Inf" if value > 0 else "-Inf"
    return (number or enough_decimals(value))(value)


def coefficient_rows(columns: Sequence[Column], labels: Mapping[str, str], style: Style) -> list[Row]:
    """The rows of the coefficients that `labels` names, in its order.

    A column `mark` in `tidy` takes the place of the stars that the p-values would give.
    """
    for name in style.fields:
        check_choice("a field in braces", name, [*TIDY, *LIMITS, "stars"])
    if style.fields & set(LIMITS):
        columns = [column.with_limits(style.level) for column in columns]
    tables = [column.tidy.to_dict("index") for column in columns]
    rows = []
    for term, label in labels.items():
        stacks = [
            [_cell(line, table.get(term), style) for line in style.exceptions.get(at, style.lines)]
            for at, table in enumerate(tables)
        ]
        first, *others = zip(*stacks)
        rows += [Row(label, first), *(Row("", cells) for cells in others if any(cell.text for cell in cells))]
        rows[-1] = rows[-1]._replace(spaced=style.spaced)
    return rows


def _cell(template: str, values: Mapping[str, Any] | None, style: Style) -> Cell:
    if values is None or np.isnan(values["estimate"]):
        return Cell()
    error = values["std_error"]
    number = style.number or enough_decimals(error if error > 0 else values["estimate"])
    formats = {"statistic": style.number, "p_value": style.p_value or style.number or fixed(3)}
    texts = {
        name: written(value, formats.get(name, number))
        for name, value in values.items()
        if f"{{{name}}}" in template
    }
    if texts and not any(texts.values()):
        return Cell()
    before, starred, after = template.partition("{stars}")
    before, after = (_EMPTY_BRACKETS.sub("", part.format(**texts, stars="")) for part in (before, after))
    stars = values.get("mark", style.stars_for(values["p_value"]))
    return Cell(before, stars if starred else "", True, after)


def word_row(label: str, words: Sequence[str]) -> list[Row]:
    """A row of text, or none if it would be empty."""
    return [Row(label, [Cell(word) for word in words])] if any(words) else []


def number_row(label: str, values: Iterable[float], number: Format | None) -> list[Row]:
    """A row of numbers, or none if they are all missing."""
    cells = [Cell(written(value, number), numeric=True) for value in values]
    return [Row(label, cells)] if any(cell.text for cell in cells) else []


def own_row(label: object, values: object, count: int, number: Format | None, escape: bool) -> Row:
    """A row of the caller's own words and numbers."""
    values = as_list(values)
    if len(values) > count:
        raise ArgumentError(f"the row {label!r} has {len(values)} entries for {count} columns.")
    cells = []
    for value in values:
        if is_missing(value) or not is_number(value):
            cells.append(Cell(own_text(value, escape)))
        elif isinstance(value, int | np.integer):
            cells.append(Cell(f"{value:,}", numeric=True))
        else:
            cells.append(Cell(written(value, number), numeric=True))
    return Row(own_text(label, escape), cells + [Cell()] * (count - len(cells)))


def spanning_row(option: str, headings: Iterable[tuple[str, Any]], count: int, label: str = "") -> Row:
    """Headings from the left, each with the number of columns that it spans."""
    cells = [Cell(text, span=check_count(f"a span in {option}", span)) for text, span in headings]
    spanned = sum(cell.span for cell in cells)
    if spanned > count:
        raise ArgumentError(f"{option} spans {spanned} columns, but the table has {count}.")
    return Row(label, cells + [Cell()] * (count - spanned), underlined=any(cell.span > 1 for cell in cells))


def placed_headings(option: str, headings: Mapping[Any, Any], count: int, escape: bool) -> Row:
    """Headings that each list their columns, counted from 1."""
    owners: list[Any] = [None] * count
    for heading, positions in headings.items():
        for position in as_list(positions):
            if check_count(f"a column in {option}", position) > count or owners[int(position) - 1]:
                raise ArgumentError(f"{option} must name columns from 1 to {count}, each at most once.")
            owners[int(position) - 1] = own_text(heading, escape)
    return spanning_row(option, runs(owner or "" for owner in owners), count)._replace(underlined=True)


def runs(texts: Iterable[str]) -> list[tuple[str, int]]:
    """Each run of equal neighbours, with its length."""
    return [(text, len(list(run))) for text, run in groupby(texts)]


def numbered(columns: Sequence[Column], template: str = "({})") -> list[str]:
    """Each column's own heading, or else its number."""
    return [column.name or template.format(number) for number, column in enumerate(columns, 1)]


def effect_rows(columns: Sequence[Column], label: Callable[[str], str] = plain) -> list[Row]:
    """For each effect that some column absorbs, whether each column has it, absorbed or as dummies."""

    def answer(column: Column, effect: str) -> str:
        if column.fit is None:
            return ""
        return "Yes" if effect in column.absorbed or facts.has_dummies(column.fit, effect) else "No"

    rows = []
    for effect in dict.fromkeys(effect for column in columns for effect in column.absorbed):
        rows += word_row(Joined.of(label(effect), " effects"), [answer(column, effect) for column in columns])
    return rows


def group_row(
    label: str, columns: Sequence[Column], terms: Iterable[str], words: Sequence[str] = ("Yes", "No")
) -> Row:
    """Whether each column has any of some coefficients that the table leaves out."""
    wanted = set(terms)
    return Row(label, [Cell(words[wanted.isdisjoint(column.terms)]) for column in columns])


def estimator_row(columns: Sequence[Column]) -> list[Row]:
    return word_row("Estimator", [column.estimator for column in columns])


def errors_row(columns: Sequence[Column], *, always: bool = True) -> list[Row]:
    """Each column's covariance. Unless `always`, there is no row if all are the plain one."""
    kinds = [plain(column.errors[0]) for column in columns]
    return word_row("Std. errors", kinds) if always or set(kinds) - {"IID", "given", ""} else []


def first_stage_rows(
    columns: Sequence[Column],
    number: Format | None,
    title: str = "First-stage F",
    tests: Callable[[Column], Mapping[str, float]] = first_stages,
    label: Callable[[str], str] = plain,
) -> list[Row]:
    """A row for the fits with one endogenous regressor, and one for each regressor of the others."""
    found = [tests(column) for column in columns]
    rows = []
    for name in dict.fromkeys(name for values in found for name in values):
        heading = Joined.of(title, ", ", label(name)) if name else title
        rows += number_row(heading, [values.get(name, np.nan) for values in found], number)
    return rows


def legend(style: Style) -> str:
    """What the stars mean."""
    marks = sorted(style.stars, key=style.stars.__getitem__, reverse=True) if "stars" in style.fields else []
    return "; ".join(f"{mark} p < {style.stars[mark]:g}" for mark in marks)


def usual_notes(columns: Sequence[Column], titles: Sequence[str], style: Style) -> list[str]:
    """What is in brackets, what the stars mean, each covariance in full, and why any test is missing."""
    notes: list[str] = []
    if any(column.tidy["std_error"].notna().any() for column in columns):
        sentences = [_bracketed(style), legend(style)]
        notes += [f"{sentence}." for sentence in sentences if sentence]
    for kind in dict.fromkeys(column.errors[1] for column in columns if column.errors[1]):
        having = [title for title, column in zip(titles, columns) if column.errors[1] == kind]
        listing = [piece for title in having for piece in (", ", title)][1:]
        where = [" in ", *listing] if len(having) < len(columns) else []
        notes.append(Joined.of("Standard errors", *where, f": {plain(kind)}."))
    return notes


def withheld_note(columns: Sequence[Column], titles: Sequence[str], terms: Iterable[str]) -> list[str]:
    """Without this, a coefficient that has no test would pass for one that is not significant."""
    shown = set(terms)
    untested = [
        title
        for title, column in zip(titles, columns)
        if column.errors[1]
        and shown.intersection(
            column.tidy.index[column.tidy["p_value"].isna() & column.tidy["std_error"].gt(0)]
        )
    ]
    note = "A coefficient that only one or two clusters or periods inform has no test, stars or interval"
    listing = [piece for title in untested for piece in (", ", title)][1:]
    return [Joined.of(note, ", as in ", *listing, ".")] if untested else []


def _bracketed(style: Style) -> str:
    names = _NAMES | {"conf_low": f"{100 * style.level:g}% intervals"}
    inside: dict[str, list[str]] = {}
    for bracket, name in dict.fromkeys(re.findall(r"([(\[])\{(\w+)\}", " ".join(style.templates))):
        if name in names:
            inside.setdefault("parentheses" if bracket == "(" else "brackets", []).append(names[name])
    first, *others = [f"{' and '.join(items)} in {where}" for where, items in inside.items()] or [""]
    return "; ".join([first, *others]).replace(" Standard", " standard")
