"""Columns of strings, laid out to fit a terminal."""

import io
import os
import re
import sys
import textwrap
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

GAP = 2
NARROWEST = 12  # Text is never squeezed below this; the table is continued underneath instead.


class Column(NamedTuple):
    """A table's column, as text. Numbers align on the right, and the rows in `picked` get a star."""

    name: str
    cells: list[str]
    numeric: bool
    picked: frozenset[int] = frozenset()


def escape_unprintable() -> None:
    """Let a stdout in a code page such as cp1252 write an escape for a character that it lacks.

    Otherwise one Greek letter in a name would cost the user the whole printout.
    """
    stream = sys.stdout
    if isinstance(stream, io.TextIOWrapper) and not stream.closed:
        is_unicode = stream.encoding.lower().startswith("utf")
        if stream.errors in ("strict", "surrogateescape") and not is_unicode:
            stream.reconfigure(errors="backslashreplace")


# A fit's printout is a plain string, so this is the one place that they all pass.
escape_unprintable()


def lay_out(columns: list[Column], *, labelled: bool, width: int, notes: Sequence[str]) -> str:
    """The table, the key to any shortened text, and the notes. If `labelled`, column 0 names the rows."""
    escape_unprintable()
    key: list[str] = []
    room = _text_room(columns, width)
    short = [column if column.numeric else _shorten(column, room, key) for column in columns]
    padded = list(map(_pad, short))
    if labelled and key:
        notes = _with_keys(notes, columns[0].cells, short[0].cells)
    stub = padded[:labelled]
    rest = padded[labelled:]
    blocks = [list(stub)]
    for column in rest:
        if len(blocks[-1]) > len(stub) and _span([*blocks[-1], column]) > width:
            blocks.append(list(stub))
        blocks[-1].append(column)
    parts = ["\n".join((" " * GAP).join(row).rstrip() for row in zip(*block)) for block in blocks]
    for lines in (key, notes):
        if lines:
            parts.append("\n".join(_wrap(line, width) for line in lines))
    return "\n\n".join(parts)


def _with_keys(notes: Sequence[str], labels: list[str], short_labels: list[str]) -> list[str]:
    """The notes, with each row that they name called as the table calls it."""
    keys = {
        label: re.sub(r"^(\[\d+\]) .*\.\.\.$", r"\1", short_label)
        for label, short_label in zip(labels, short_labels)
        if label
    }
    pattern = re.compile("|".join(map(re.escape, sorted(keys, key=len, reverse=True))))
    return [pattern.sub(lambda match: keys[match[0]], note) for note in notes]


def _wrap(line: str, width: int) -> str:
    return textwrap.fill(line, width, subsequent_indent="  ", break_on_hyphens=False)


def text_width(text: str) -> int:
    """Width on a terminal, where an accent takes no room and a Chinese character takes two."""
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF")
        for char in text
    )


def align(text: str, width: int, *, right: bool) -> str:
    """The text, padded with spaces to `width` on a terminal."""
    spaces = " " * (width - text_width(text))
    return spaces + text if right else text + spaces


def _pad(column: Column) -> list[str]:
    """The heading and the cells, all of one width, with stars hanging to the right of the digits."""
    texts = [column.name, *column.cells]
    if column.picked:
        blank = " " if column.numeric else ""
        texts = [text + ("*" if row in column.picked else blank) for row, text in enumerate(texts, -1)]
    width = max(map(text_width, texts))
    return [align(text, width, right=column.numeric) for text in texts]


def _span(padded: list[list[str]]) -> int:
    """The width of these columns side by side."""
    return sum(text_width(column[0]) + GAP for column in padded) - GAP


def _text_room(columns: list[Column], width: int) -> int:
    """The greatest width of a text column at which the table is in one piece."""
    widths = [(text_width(_pad(column)[0]), column.numeric) for column in columns]
    for room in range(width, NARROWEST - 1, -1):
        if sum((size if numeric else min(size, room)) + GAP for size, numeric in widths) - GAP <= width:
            return room
    return max(NARROWEST, width // 3)


def _shorten(column: Column, room: int, key: list[str]) -> Column:
    """Shorten text to `room` columns, and record the full text in `key`."""
    room -= bool(column.picked)
    long = [cell for cell in column.cells if text_width(cell) > room]
    if not long:
        return column
    # Candidate formulas usually differ only in how they end.
    start = os.path.commonprefix(long).rpartition(" ")[0]  # noqa: RUF071 (these are not paths)
    if not key and len(set(long)) > 1 and all(text_width(cell[len(start) :]) + 3 <= room for cell in long):
        key.append(f"... stands for {start}")
        short = {cell: "..." + cell[len(start) :] for cell in long}
    else:
        short = {}
        for cell in dict.fromkeys(long):
            key.append(f"[{len(key) + 1}] {cell}")
            cut = key[-1][: room - 3]
            while text_width(cut) > room - 3:
                cut = cut[:-1]
            short[cell] = cut + "..."
    return column._replace(cells=[short.get(cell, cell) for cell in column.cells])
