"""A table for a paper as plain text."""

import sys
import textwrap
from collections.abc import Sequence
from itertools import groupby

from formulacv.report.paper.model import Cell, Paper, Row
from formulacv.report.terminal import align, text_width

_GAP = "  "


def to_text(paper: Paper, width: int | None = None) -> str:
    """Columns that do not fit in `width` continue in another panel."""
    width = width or sys.maxsize
    columns = [_lined_up(paper.single_cells(at)) for at in range(paper.width)]
    widths = _widths(paper, columns)
    margin = max(text_width(row.label) for row in paper.rows)
    panels: list[list[int]] = [[]]
    for at in range(paper.width):
        if panels[-1] and margin + len(_GAP) + _span(widths, [*panels[-1], at]) > width:
            panels.append([])
        panels[-1].append(at)

    lines = [paper.title] if paper.title else []
    for panel in panels:
        length = margin + len(_GAP) + _span(widths, panel)
        texts = zip(*columns)
        for number, section in enumerate(paper.sections):
            lines.append(("-" if number else "=") * length)
            for row in section:
                cells = _cells(row, next(texts), panel, widths)
                if len(panels) > 1 and not "".join(cells).strip():
                    continue
                lines.append(_GAP.join([align(row.label, margin, right=False), *cells]).rstrip())
                if row.underlined:
                    rules = [("-" if cell.strip() else " ") * text_width(cell) for cell in cells]
                    lines.append(_GAP.join([" " * margin, *rules]).rstrip())
                if row.spaced and row is not section[-1]:
                    lines.append("")
        lines += ["=" * length, ""]

    room = margin + len(_GAP) + _span(widths, panels[0])
    justify = {"l": str.ljust, "c": str.center, "r": str.rjust}[paper.page.notes_align]
    wrapped = (line for note in paper.notes for line in textwrap.wrap(note, min(width, 100, max(room, 60))))
    return "\n".join([*lines[:-1], *(justify(line, room).rstrip() for line in wrapped)])


def _span(widths: Sequence[int], columns: Sequence[int]) -> int:
    return sum(widths[at] for at in columns) + len(_GAP) * (len(columns) - 1)


def _widths(paper: Paper, columns: Sequence[Sequence[str]]) -> list[int]:
    """Each column's width, with room for the headings that span it."""
    widths = [max(map(text_width, column)) for column in columns]
    for row in paper.rows:
        for start, cell in row.placed():
            spanned = range(start, start + cell.span)
            lacking = text_width(cell.whole) - _span(widths, spanned)
            for extra in range(lacking):
                widths[spanned[extra % cell.span]] += 1
    return widths


def _cells(row: Row, texts: Sequence[str], panel: Sequence[int], widths: Sequence[int]) -> list[str]:
    """The row's cells in one panel. A heading that the panel's edge cuts appears on both sides."""
    owners = [(start, cell) for start, cell in row.placed() for _ in range(cell.span)]
    cells = []
    for (start, cell), spanned in groupby(panel, owners.__getitem__):
        cells.append(_centred(texts[start] if cell.span == 1 else cell.whole, _span(widths, list(spanned))))
    return cells


def _centred(text: str, width: int) -> str:
    return align(" " * ((width - text_width(text)) // 2) + text, width, right=False)


def _lined_up(cells: Sequence[Cell]) -> list[str]:
    """Numbers padded so that their decimal points line up when they are centred."""
    texts = [cell.whole for cell in cells]
    # Estimates that share a cell with their SEs line up only with each other.
    for paired in (False, True):
        halves = {
            at: cell.whole.split(".", 1)
            for at, cell in enumerate(cells)
            # An interval has two decimal points, and is centred.
            if cell.numeric and cell.text.count(".") == 1 and bool(cell.after) == paired
        }
        left = max((len(whole) for whole, _ in halves.values()), default=0)
        right = max((len(rest) for _, rest in halves.values()), default=0)
        for at, (whole, rest) in halves.items():
            texts[at] = f"{whole:>{left}}.{rest:<{right}}"
    return texts
