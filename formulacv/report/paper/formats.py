"""A table for a paper in HTML, Markdown and CSV."""

import re
from collections.abc import Callable

import pandas as pd

from formulacv.report import markup
from formulacv.report.paper.model import Cell, Paper, Row

_SIDES = {"l": "left", "c": "center", "r": "right"}


def to_html(paper: Paper) -> str:
    # A notebook may typeset mathematics only if the caller asked for markup.
    texts = [paper.title or "", *paper.notes, *(row.label for row in paper.rows)]
    texts += [cell.text for row in paper.rows for cell in row.cells]
    escape = _html_without_math if any(map(markup.has_markup, texts)) else markup.html_text
    lines = [f"<div {markup.NO_MATH}>" if escape is markup.html_text else "<div>"]
    lines.append('<table style="border-collapse: collapse">')
    if paper.title:
        side = "" if paper.page.caption_above else ' style="caption-side: bottom"'
        lines.append(f"<caption{side}>{escape(paper.title)}</caption>")
    for section in paper.sections:
        group, tag = ("thead", "th") if section is paper.head else ("tbody", "td")
        lines.append(f'<{group} style="border-top: 1px solid; border-bottom: 1px solid">')
        lines += [_html_row(row, tag, escape) for row in section]
        lines.append(f"</{group}>")
    lines.append("</table>")
    if paper.notes:
        notes = "<br>".join(map(escape, paper.notes))
        lines.append(f'<p style="text-align: {_SIDES[paper.page.notes_align]}">{notes}</p>')
    return "\n".join([*lines, "</div>"]) + "\n"


def _html_without_math(text: str) -> str:
    """In a table that has markup, plain text with a dollar or a backslash opts out of typesetting."""

    def escape(piece: str) -> str:
        shown = markup.html_text(piece)
        return f"<span {markup.NO_MATH}>{shown}</span>" if re.search(r"[$\\]", piece) else shown

    return markup.escaped(text, escape)


def _html_row(row: Row, tag: str, escape: Callable[[str], str]) -> str:
    cells = [f'<{tag} style="text-align: left">{escape(row.label)}</{tag}>']
    for cell in row.cells:
        style = f"text-align: center; padding: 0 1em{' 0.5em' if row.spaced else ''}"
        style += "; border-bottom: 1px solid" if row.underlined and cell.text else ""
        span = f' colspan="{cell.span}"' if cell.span > 1 else ""
        stars = cell.stars and f"<sup>{escape(cell.stars)}</sup>"
        cells.append(f'<{tag}{span} style="{style}">{escape(cell.text)}{stars}{escape(cell.after)}</{tag}>')
    return f"<tr>{''.join(cells)}</tr>"


def to_markdown(paper: Paper) -> str:
    """A pipe table has one row of headings, so those above a column are joined."""
    rows = _grid(paper, markup.markdown_text)
    widths = [max(3, *map(len, column)) for column in zip(*rows)]
    rows.insert(1, [":" + "-" * (size - 2) + (":" if at else "-") for at, size in enumerate(widths)])
    table = "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
    title = [f"**{markup.markdown_text(paper.title).strip()}**"] if paper.title else []
    return "\n\n".join([*title, table, *map(markup.markdown_line, paper.notes)]) + "\n"


def to_frame(paper: Paper) -> pd.DataFrame:
    """The cells as text, with the labels in the first column."""
    head, *body = _grid(paper, str)
    return pd.DataFrame(body, columns=head, dtype=object)


def to_csv(paper: Paper) -> str:
    """The cells as they print. Whatever a spreadsheet would run as a formula gets a leading apostrophe."""
    rows = [_written(row, str) for row in paper.rows]
    safe = [
        [text if re.fullmatch(r"-[\d.,]+", text) else markup.spreadsheet_text(text) for text in row]
        for row in rows
    ]
    return pd.DataFrame(safe, dtype=object).to_csv(header=False, index=False, lineterminator="\n")


def _grid(paper: Paper, escape: Callable[[str], str]) -> list[list[str]]:
    """One row of headings, and then the other rows."""
    head = [_written(row, escape) for row in paper.head] or [[""] * (paper.width + 1)]
    body = [_written(row, escape) for block in paper.blocks for row in block]
    return [[" ".join(filter(None, column)) for column in zip(*head)], *body]


def _written(row: Row, escape: Callable[[str], str]) -> list[str]:
    def whole(cell: Cell) -> str:
        return escape(cell.text) + escape(cell.stars) + escape(cell.after)

    return [escape(row.label), *map(whole, row.by_column())]
