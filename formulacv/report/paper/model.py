"""What a table for a paper holds, whatever its format: headings, blocks of rows between rules, and notes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from formulacv.errors import ArgumentError, check_choice, check_flag
from formulacv.report.cells import is_number
from formulacv.report.tables import checked_label

FONT_SIZES = "tiny scriptsize footnotesize small normalsize large Large LARGE huge Huge"


class Cell(NamedTuple):
    """`text`, then `stars`, then `after`, such as an SE in the same row. A heading may `span` columns."""

    text: str = ""
    stars: str = ""
    numeric: bool = False
    after: str = ""
    span: int = 1

    @property
    def whole(self) -> str:
        return self.text + self.stars + self.after


class Row(NamedTuple):
    """A label and its cells. `underlined` rules off each heading, and `spaced` leaves a gap below."""

    label: str
    cells: Sequence[Cell]
    underlined: bool = False
    spaced: bool = False

    def placed(self) -> Iterator[tuple[int, Cell]]:
        """Each cell, after the position of its first column."""
        start = 0
        for cell in self.cells:
            yield start, cell
            start += cell.span

    def by_column(self) -> list[Cell]:
        """A cell for each column, so that one that spans several is repeated."""
        return [cell for cell in self.cells for _ in range(cell.span)]


@dataclass(frozen=True)
class Page:
    """How LaTeX sets a table on the page. HTML obeys `notes_align` and `caption_above` too."""

    label: str | None = None
    # Whether there is a `table` around the `tabular`. None is for one only if a caption or so needs it.
    floating: bool | None = None
    placement: str | None = None
    font_size: str | None = None
    # A factor, or True to shrink a table that is wider than the text.
    scale: bool | float = False
    # Whether numbers line up at the decimal point. Otherwise they are centred.
    align: bool = False
    column_gap: str | None = None
    caption_above: bool = True
    notes_align: str = "l"
    booktabs: bool = True
    # Whether the source starts with a comment that lists the packages it needs.
    comment: bool = False

    def __post_init__(self) -> None:
        if self.label is not None:
            checked_label(self.label)
        if self.floating is not None:
            check_flag("float", self.floating)
        if self.placement is not None and not re.fullmatch(r"[!htbpH]+", str(self.placement)):
            raise ArgumentError(f"a placement is made of !htbpH, such as 'htbp'; got {self.placement!r}.")
        if self.font_size is not None:
            check_choice("the font size", self.font_size, FONT_SIZES.split())
        if not isinstance(self.scale, bool) and not (is_number(self.scale) and 0 < self.scale < 100):
            raise ArgumentError(f"the scale must be True or a factor such as 0.8; got {self.scale!r}.")
        length = r"-?(\d+\.?\d*|\.\d+) ?(pt|em|ex|mm|cm|in)"
        if self.column_gap is not None and not re.fullmatch(length, str(self.column_gap)):
            raise ArgumentError(f"the gap between columns is a length, like '5pt'; got {self.column_gap!r}.")
        check_choice("notes_align", self.notes_align, ["l", "c", "r"])
        for name in ("align", "caption_above", "booktabs"):
            check_flag(name, getattr(self, name))


@dataclass(frozen=True)
class Paper:
    """The one model of a regression table or a descriptive table."""

    head: Sequence[Row]
    blocks: Sequence[Sequence[Row]]
    notes: Sequence[str] = ()
    title: str | None = None
    page: Page = field(default_factory=Page)

    def __post_init__(self) -> None:
        if not self.sections:
            raise ArgumentError("nothing is left to show in this table.")

    @property
    def sections(self) -> list[Sequence[Row]]:
        """The head and the blocks, less any that are empty."""
        return [rows for rows in (self.head, *self.blocks) if rows]

    @property
    def rows(self) -> list[Row]:
        return [row for section in self.sections for row in section]

    @property
    def width(self) -> int:
        """The number of columns beside the labels."""
        return len(self.rows[0].by_column())

    def single_cells(self, column: int) -> list[Cell]:
        """Each row's cell in this column, or an empty one where the row's cell spans others too."""
        cells = (row.by_column()[column] for row in self.rows)
        return [cell if cell.span == 1 else Cell() for cell in cells]
