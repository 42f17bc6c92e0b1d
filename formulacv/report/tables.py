"""A frame with marked cells and notes, as text, Markdown, LaTeX, HTML or CSV."""

import re
import textwrap
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import pandas as pd

from formulacv.errors import ArgumentError, Suggesting, check_count
from formulacv.report import markup
from formulacv.report.cells import format_numbers, is_missing, is_number, plain
from formulacv.report.terminal import Column, lay_out

MAX_ROWS = 60


@dataclass(frozen=True, eq=False)
class Table:
    """A result as it is shown.

    `picks` holds the (row position, column name) cells to mark, and `legend` says what a mark means,
    as in "each criterion's pick". `notes` are lines to go underneath. `index=False` hides the row labels.

    >>> frame = pd.DataFrame({"df": [2, 3], "aic": [2363.3237, 2274.3535]}, index=["line", "curve"])
    >>> print(Table(frame, picks={(1, "aic")}, legend="the lowest").to_text())
           df      aic
    line    2  2363.32
    curve   3  2274.35*
    <BLANKLINE>
    * marks the lowest.
    """

    frame: pd.DataFrame
    picks: Collection[tuple[int, str]] = frozenset()
    notes: Sequence[str] = ()
    index: bool = True
    legend: str = ""

    def to_text(self, width: int = 100, *, max_rows: int | None = MAX_ROWS) -> str:
        """Aligned text with the picks starred. Past `max_rows`, the two ends and the picks are shown."""
        columns, notes = self._shown("*", max_rows)
        return lay_out(columns, labelled=self.index, width=check_count("width", width, 20), notes=notes)

    def to_markdown(self) -> str:
        """A pipe table with the picks in bold."""
        columns, notes = self._shown("Bold")
        rows = _aligned(columns, _marked_up(columns, markup.markdown_text, str, "**{}**"))
        dashes = ["-" * max(len(cell) - 1, 2) for cell in rows[0]]
        rows.insert(
            1, [rule + ":" if column.numeric else ":" + rule for rule, column in zip(dashes, columns)]
        )
        table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return "\n\n".join([table, *map(markup.markdown_line, notes)]) + "\n"

    def to_latex(self, *, caption: str | None = None, label: str | None = None) -> str:
        """A booktabs `tabular` with the picks in bold; with a caption or label, a `table` around it."""
        columns, notes = self._shown("Bold")
        cells = _marked_up(columns, markup.latex_text, markup.latex_number, r"\textbf{{{}}}")
        head, *body = (" & ".join(row) + r" \\" for row in _aligned(columns, cells))
        width = sum(max(map(len, [column.name, *column.cells])) + 2 for column in columns)
        alignment = "".join("r" if column.numeric else "l" for column in columns)
        lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", head, r"\midrule", *body, r"\bottomrule"]
        return latex_float(
            [*lines, *latex_notes(notes, len(columns), width), r"\end{tabular}"], caption, label
        )

    def to_html(self, *, max_rows: int | None = None) -> str:
        """An HTML table with the picks in bold."""
        columns, notes = self._shown("Bold", max_rows)
        head, *body = zip(*_marked_up(columns, markup.html_text, str, "<b>{}</b>"))
        sides = ["right" if column.numeric else "left" for column in columns]

        def row(tag: str, cells: Sequence[str]) -> str:
            tags = (f'<{tag} style="text-align: {side}">{cell}</{tag}>' for side, cell in zip(sides, cells))
            return f"<tr>{''.join(tags)}</tr>"

        lines = [f"<div {markup.NO_MATH}>", "<table>", f"<thead>{row('th', head)}</thead>", "<tbody>"]
        lines += [*(row("td", cells) for cells in body), "</tbody>", "</table>"]
        if notes:
            lines.append(f"<p>{'<br>'.join(map(markup.html_text, notes))}</p>")
        return "\n".join([*lines, "</div>"]) + "\n"

    def to_csv(self) -> str:
        """The values alone, at full precision. Text that a spreadsheet would run gets a leading '."""
        frame = self.frame.astype(object)
        if self.index:
            names = ["" if name is None else name for name in frame.index.names]
            frame = frame.reset_index(names=names, allow_duplicates=True).astype(object)
        rows = [map(markup.spreadsheet_text, row) for row in [frame.columns, *frame.to_numpy()]]
        return pd.DataFrame(rows, dtype=object).to_csv(header=False, index=False, lineterminator="\n")

    def _shown(self, mark: str, max_rows: int | None = None) -> tuple[list[Column], list[str]]:
        """The formatted columns, labels first, and the notes."""
        rows = self._rows(max_rows)
        place = {row: at for at, row in enumerate(rows) if row is not None}
        frame = self.frame.iloc[list(place)]

        def column(name: str, cells: list[str], numeric: bool, picked: Collection[int] = ()) -> Column:
            by_row = dict(zip(place, cells))
            cells = ["..." if row is None else by_row[row] for row in rows]
            return Column(name, cells, numeric, frozenset(place[row] for row in picked))

        columns = []
        if self.index:
            title = plain(tuple(name for name in frame.index.names if name is not None))
            columns.append(column(title, [plain(label) for label in frame.index], False))
        for name, series in frame.items():
            values = series.tolist()
            numeric = all(is_number(value) or is_missing(value) for value in values)
            cells = format_numbers(name, values) if numeric else [plain(value) for value in values]
            picked = [row for row, picked_name in self.picks if picked_name == name]
            columns.append(column(plain(name), cells, numeric, picked))

        notes = [f"{mark} marks {self.legend}."] if self.legend and self.picks else []
        if len(frame) < len(self.frame):
            notes.append(f"{len(frame):,} of {len(self.frame):,} rows shown.")
        return columns, [plain(note) for note in (*notes, *self.notes)]

    def _rows(self, max_rows: int | None) -> list[int | None]:
        """Positions of the rows to show, with None where some are skipped."""
        count = len(self.frame)
        if max_rows is None or count <= check_count("max_rows", max_rows):
            return list(range(count))
        end = max(1, max_rows // 6)
        kept = {*range(end), *range(count - end, count)}
        kept |= {near for row, _ in self.picks for near in (row - 1, row, row + 1) if 0 <= near < count}
        rows: list[int | None] = []
        for row in sorted(kept):
            rows += [row] if row == 0 or row - 1 in kept else [None, row]
        return rows


def latex_notes(notes: Sequence[str], columns: int, width: int) -> list[str]:
    """Notes are wrapped, since one longer than the table would stretch its last column."""
    return [
        rf"\multicolumn{{{columns}}}{{l}}{{\footnotesize {markup.latex_text(line)}}} \\"
        for note in notes
        for line in textwrap.wrap(note, max(width, 30))
    ]


def latex_float(
    lines: list[str], caption: str | None, label: str | None, placement: str = "", above: bool = True
) -> str:
    """A `tabular`, inside a `table` if it has a caption, a label or a placement."""
    titles = []
    if caption is not None or label is not None:
        # A label refers to the number that a caption gives, so it needs one, if only an empty one.
        titles.append(rf"\caption{{{markup.latex_text(caption or '')}}}")
    if label is not None:
        titles.append(rf"\label{{{checked_label(label)}}}")
    if titles:
        lines = [*titles, r"\smallskip", *lines] if above else [*lines, *titles]
    if titles or placement:
        opening = rf"\begin{{table}}[{placement}]" if placement else r"\begin{table}"
        lines = [opening, r"\centering", *lines, r"\end{table}"]
    return "\n".join(lines) + "\n"


def checked_label(label: object) -> str:
    """A name for LaTeX's cross-references, which cannot be escaped."""
    if not isinstance(label, str) or not re.fullmatch(r"[\w:./+ -]+", label):
        raise ArgumentError(f"label must be letters, digits and _:./-, like 'tab:cv'; got {label!r}.")
    return label


def _marked_up(
    columns: list[Column], text: Callable[[str], str], number: Callable[[str], str], bold: str
) -> list[list[str]]:
    """Each column in a markup language: its heading, then its cells."""
    marked = []
    for column in columns:
        cells = [(number if column.numeric else text)(cell.strip()) for cell in column.cells]
        cells = [
            bold.format(cell) if cell and row in column.picked else cell for row, cell in enumerate(cells)
        ]
        marked.append([text(markup.heading(column.name)), *cells])
    return marked


def _aligned(columns: list[Column], marked: list[list[str]]) -> list[list[str]]:
    """Rows of padded cells, so that the source reads as a table too."""
    padded = []
    for column, cells in zip(columns, marked):
        width = max(3, *map(len, cells))
        padded.append([cell.rjust(width) if column.numeric else cell.ljust(width) for cell in cells])
    return [list(row) for row in zip(*padded)]


class Tabular(Suggesting):
    """Printing and export for a result that has `_table()`. A dataclass needs `repr=False` to keep them."""

    def _table(self) -> Table:
        raise NotImplementedError

    def __str__(self) -> str:
        return self._table().to_text()

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._table().to_html(max_rows=MAX_ROWS)

    def to_latex(
        self,
        path: str | PathLike | None = None,
        *,
        caption: str | None = None,
        label: str | None = None,
        escape: bool = True,
    ) -> str:
        """The table in LaTeX, picks in bold, also written to `path` if given. It needs booktabs.

        With ``escape=False``, the caption is LaTeX of your own.

        R: ``knitr::kable(table, "latex", booktabs = TRUE)``.
        """
        caption = None if caption is None else markup.own_text(caption, escape)
        return saved(self._table().to_latex(caption=caption, label=label), path)

    def to_markdown(self, path: str | PathLike | None = None) -> str:
        """The table in Markdown, picks in bold, also written to `path` if given.

        R: ``knitr::kable(table)``.
        """
        return saved(self._table().to_markdown(), path)

    def to_html(self, path: str | PathLike | None = None) -> str:
        """The table in HTML, picks in bold, also written to `path` if given.

        R: ``knitr::kable(table, "html")``.
        """
        return saved(self._table().to_html(), path)

    def to_csv(self, path: str | PathLike | None = None) -> str:
        """The table as CSV at full precision, also written to `path` if given.

        R: ``write.csv(table)``.
        """
        return saved(self._table().to_csv(), path)


def saved(text: str, path: str | PathLike | None, *, append: bool = False) -> str:
    """Write the text to `path`, unless that is None, and return it."""
    if path is not None:
        try:
            with Path(path).open("a" if append else "w", encoding="utf-8") as file:
                file.write(text)
        except (OSError, TypeError) as error:
            raise ArgumentError(
                f"path must name a file that can be written; got {path!r}: {error}"
            ) from error
    return text


@dataclass(frozen=True, repr=False)
class Printout:
    """Text that is already laid out, and shows as it is in a terminal or a notebook.

    >>> Printout("Pr(>|t|)")
    Pr(>|t|)
    """

    text: str

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return f"<pre {markup.NO_MATH}>{markup.html_text(self.text)}</pre>"
