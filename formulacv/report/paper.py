"""The layout of a regression table: a column a model, in blocks of rows between rules."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from formulacv.report import markup
from formulacv.report.tables import Table, latex_float, latex_notes
from formulacv.report.terminal import align, text_width


class Cell(NamedTuple):
    text: str = ""
    stars: str = ""
    numeric: bool = False


class Row(NamedTuple):
    label: str
    cells: Sequence[Cell]


@dataclass(frozen=True)
class Paper:
    """`blocks` starts with the headings. It has the methods of `Table` that `Tabular` calls."""

    blocks: Sequence[Sequence[Row]]
    notes: Sequence[str]
    title: str | None = None

    def to_text(self, width: int = 100) -> str:
        """Columns that do not fit in `width` continue in another panel."""
        rows = [row for block in self.blocks for row in block]
        labels, columns = [row.label for row in rows], map(_text_column, zip(*(row.cells for row in rows)))
        margin = max(map(text_width, labels))
        panels = [[align(label, margin, right=False) for label in labels]]
        for at, column in enumerate(columns):
            if at and text_width(panels[-1][0] + column[0]) + 2 > width:
                panels.append([align(label, margin, right=False) for label in labels])
            panels[-1] = [f"{line}  {cell}" for line, cell in zip(panels[-1], column)]
        lines = [self.title] if self.title else []
        for panel in panels:
            span, left = text_width(panel[0]), iter(panel)
            for at, block in enumerate(self.blocks):
                lines += [("-" if at else "=") * span, *(next(left).rstrip() for _ in block)]
            lines += ["=" * span, ""]
        room = min(width, max(text_width(panels[0][0]), 60))
        return "\n".join([*lines[:-1], *(line for note in self.notes for line in textwrap.wrap(note, room))])

    def to_latex(self, *, caption: str | None = None, label: str | None = None) -> str:
        # The stars hang in the margin, so that the numbers stay centred.
        blocks = list(self._marked_up(markup.latex_text, markup.latex_number, r"\rlap{{$^{{{}}}$}}".format))
        count, shown = len(blocks[0][0]), [row for block in self.blocks for row in block]
        widths = [max(map(len, column)) for column in zip(*(row for block in blocks for row in block))]
        lines = [r"\begin{tabular}{l" + r"c@{\hspace{2em}}" * (count - 1) + "}"]
        for at, block in enumerate(blocks):
            lines.append(r"\midrule" if at else r"\toprule")
            lines += [" & ".join(map(str.ljust, row, widths)) + r" \\" for row in block]
        span = max(len(row.label) for row in shown)
        span += sum(
            max(len(cell.text) for cell in column) + 4 for column in zip(*(row.cells for row in shown))
        )
        lines += [r"\bottomrule", *latex_notes(self.notes, count, span), r"\end{tabular}"]
        return latex_float(lines, self.title if caption is None else caption, label)

    def to_markdown(self) -> str:
        heads, *blocks = self._marked_up(markup.markdown_text, str, markup.markdown_text)
        rows = [
            [" ".join(filter(None, column)) for column in zip(*heads)],
            *(row for one in blocks for row in one),
        ]
        widths = [max(3, *map(len, column)) for column in zip(*rows)]
        rows.insert(1, [":" + "-" * (size - 2) + (":" if at else "-") for at, size in enumerate(widths)])
        table = "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
        title = [f"**{markup.markdown_text(self.title)}**"] if self.title else []
        return "\n\n".join([*title, table, *map(markup.markdown_line, self.notes)]) + "\n"

    def to_html(self, *, max_rows: int | None = None) -> str:
        lines = [f"<div {markup.NO_MATH}>", '<table style="border-collapse: collapse">']
        lines += [f"<caption>{markup.html_text(self.title)}</caption>"] if self.title else []
        for at, block in enumerate(self._marked_up(markup.html_text, str, "<sup>{}</sup>".format)):
            group, tag = ("tbody", "td") if at else ("thead", "th")
            lines.append(f'<{group} style="border-top: 1px solid; border-bottom: 1px solid">')
            for label, *cells in block:
                tags = "".join(
                    f'<{tag} style="text-align: center; padding: 0 1em">{one}</{tag}>' for one in cells
                )
                lines.append(f'<tr><{tag} style="text-align: left">{label}</{tag}>{tags}</tr>')
            lines.append(f"</{group}>")
        notes = f"<p>{'<br>'.join(map(markup.html_text, self.notes))}</p>"
        return "\n".join([*lines, "</table>", notes, "</div>"]) + "\n"

    def to_csv(self) -> str:
        head, *body = (row for block in self._marked_up(str, str, str) for row in block)
        return Table(pd.DataFrame(body, columns=head), index=False).to_csv()

    def _marked_up(
        self, text: Callable[[str], str], number: Callable[[str], str], stars: Callable[[str], str]
    ) -> Iterator[list[list[str]]]:
        def marked(cell: Cell) -> str:
            return (number if cell.numeric else text)(cell.text) + (cell.stars and stars(cell.stars))

        return ([[text(row.label), *map(marked, row.cells)] for row in block] for block in self.blocks)


def _text_column(cells: Sequence[Cell]) -> list[str]:
    """Numbers lined up at the decimal point, and everything centred."""
    halves = [(cell.text + cell.stars).partition(".") for cell in cells]
    decimal = [cell.numeric and bool(point) for cell, (_, point, _) in zip(cells, halves)]
    left, right = (
        max([len(half[at]) for half, one in zip(halves, decimal) if one], default=0) for at in (0, 2)
    )
    texts = [
        f"{whole:>{left}}.{rest:<{right}}" if lined_up else whole + point + rest
        for (whole, point, rest), lined_up in zip(halves, decimal)
    ]
    width = max(map(text_width, texts))
    return [align(" " * ((width - text_width(text)) // 2) + text, width, right=False) for text in texts]
