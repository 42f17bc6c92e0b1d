"""Delimited text as a table: its separator, header, rows and footer."""

import bz2
import csv
import gzip
import io
import lzma
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from pandas.errors import ParserError

from formulacv.compat import EXACT_FLOATS
from formulacv.errors import ArgumentError, DataError, listed, suggest
from formulacv.files.columns import (
    NUMBER,
    date_columns,
    holds_codes,
    lost_digits,
    missing_marks,
    na_is_complete,
    typed,
)
from formulacv.files.layout import (
    check_names,
    check_notes,
    labelled_totals,
    named,
    option,
    summed_totals,
    text_columns,
    without_totals,
)

_OPENERS: dict[str, Callable[..., IO[str]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_ESCAPED_LINE = re.compile(r'(?:[^"\\]|(?<![^,;|\s\ufeff])"(?:\\"|[^"])*+"(?![^,;|\s]))*+')


def read_text(file: Path, *, encoding: str = "utf-8-sig", **options: Any) -> pd.DataFrame:
    """Read a file of delimited text, which may be compressed. `options` are those of `parse`."""
    opener = _OPENERS.get(file.suffix.lower(), open)
    try:
        "".encode(encoding)
    except (LookupError, TypeError):
        raise ArgumentError(f"encoding must be a name such as 'cp1252'; got {encoding!r}.") from None
    opened = partial(opener, file, "rt", encoding=encoding)
    if _escapes_quotes(opened):
        with opened() as text:
            doubled = text.read().replace('\\"', '""')
        return parse(partial(io.StringIO, doubled), **options)
    return parse(opened, file if encoding == "utf-8-sig" else None, **options)


def _contains(opened: Callable[[], IO[str]], piece: str) -> bool:
    """Whether `piece` occurs anywhere in the text."""
    with opened() as text:
        return any(piece in chunk for chunk in iter(lambda: text.read(1 << 20) + text.readline(), ""))


def _escapes_quotes(opened: Callable[[], IO[str]]) -> bool:
    r"""Whether a quote within text is written \", as by R's write.table, and not doubled."""
    with opened() as text:
        if not any('"' in line for line in islice(text, 100)) or not _contains(opened, '\\"'):
            return False
    with opened() as text:
        return all(_ESCAPED_LINE.fullmatch(line) for line in text if '\\"' in line)


def parse(
    opened: Callable[[], IO[str]],
    file: Path | None = None,
    *,
    sep: str | None = None,
    skip: int | None = None,
    nrows: int | None = None,
    fill: bool = False,
    totals: str | None = None,
    col_types: dict[str, str] | None = None,
    cell_types: dict[int, str] | None = None,
    date_format: str | None = None,
    **spelling: Any,
) -> pd.DataFrame:
    """Read the text that `opened` gives. `file` is the same text in UTF-8, which pandas reads faster.

    `cell_types` are the types that a sheet's cells give their columns, by place.
    """
    with opened() as text:
        lines = [line.lstrip("\ufeff") for line in islice(text, skip or 0, (skip or 0) + 100)]
    if "\0" in "".join(lines):
        raise DataError(f"it has NUL bytes. If it is Unicode text, pass {option('encoding', 'utf-16')}.")
    score = partial(_separator_score, lines)
    sep = sep or max(",\t;|" if any(score(mark)[0] for mark in ",\t;|") else ", ", key=score)
    names, start, regular = _header(lines, sep, skip)

    width = len(names)
    types = dict(cell_types or {})
    na = spelling.get("na")
    for name, kind in (col_types or {}).items():
        if name not in names:
            raise ArgumentError(f"col_types names {name!r}, which is not a column.{suggest(name, names)}")
        types[names.index(name)] = kind

    def read(source: Path | IO[str], **options: object) -> pd.DataFrame:
        # In chunks of our own, since pandas warns where its chunks disagree about a column's type.
        with pd.read_csv(
            source, sep=sep, names=range(width), nrows=nrows, skipinitialspace=True, keep_default_na=False,
            na_values=missing_marks(na), decimal=spelling.get("decimal", "."),
            low_memory=False, chunksize=max(2**20 // width, 2**12), **EXACT_FLOATS, **options,
        ) as chunks:  # fmt: skip
            return pd.concat(chunks)

    @contextmanager
    def body() -> Iterator[IO[str]]:
        with opened() as text:
            for _ in range(start):
                text.readline()
            yield text

    frame = None
    blank = []
    if regular:
        with body() as text, suppress(ParserError):
            frame = read(file, skiprows=1) if file and start == 1 else read(text)
    with body() as text:
        counted = nrows is None and sep not in (" ", spelling.get("decimal"))
        is_clean = frame is not None and _parsed_cleanly(frame, text if counted else None, sep)
    if not is_clean:
        with body() as text:
            blank = _check_lines(text, sep, width, start, nrows, fill)
    if frame is None or blank:
        with body() as text:
            frame = read(text, skiprows=blank, usecols=range(width), index_col=False)

    # Row names such as 1.1 and 1.10 differ only as text.
    if not names[0] and frame[0].dtype == float and not frame[0].dropna().is_unique:
        types[0] = "text"
    texts = [] if na_is_complete(na) else [j for j in frame if types.get(j, "text") == "text"]
    codes = [j for j in texts if holds_codes(frame[j])]
    reread = sorted({*codes, *_needed_as_text(frame, types, date_format)})
    if reread:
        with body() as text:
            written = read(text, skiprows=blank, usecols=reread, index_col=False, dtype=str, na_filter=False)
        for place in codes:
            _check_codes(written[place].str.strip(), names[place], opened)
        frame[reread] = written.mask(written.isin(missing_marks(na)))

    if all(frame[place].eq(name).any() for place, name in enumerate(names) if name) and len(names) > 1:
        raise DataError("the header comes again among the rows. Delete the repeat from the file.")
    if nrows is None:
        check_notes(frame)
    if totals != "keep":
        frame = without_totals(frame, labelled_totals(frame), totals)
    if date_format:
        untyped = frame[[place for place in text_columns(frame) if place not in types]]
        types |= dict.fromkeys(date_columns(untyped, date_format, na), date_format)
    for place in text_columns(frame):
        frame[place] = typed(frame[place].rename(names[place]), types.get(place), **spelling)
    if totals != "keep":
        frame = without_totals(frame, summed_totals(frame), totals)
    return named(frame.reset_index(drop=True), names)


def _needed_as_text(frame: pd.DataFrame, types: dict[int, str], date_format: str | None) -> list[int]:
    """The columns that pandas left as a mix of types, rounded, or wrongly took for numbers."""
    digits = date_format and re.fullmatch(NUMBER, pd.Timestamp(2000, 1, 1).strftime(date_format))
    return [
        place
        for place, column in frame.drop(columns=text_columns(frame)).items()
        if column.dtype == "object" or lost_digits(column) or digits or place in types
    ]


def _check_codes(column: pd.Series, name: str, opened: Callable[[], IO[str]]) -> None:
    """NA may be Namibia or North America, unless the file quotes the other codes and not this one."""
    code = column[column.str.contains("[A-Z].*[A-Z]") & (column != "NA")].iloc[0]
    if column.eq("NA").any() and (not _contains(opened, f'"{code}"') or _contains(opened, '"NA"')):
        raise DataError(
            f"column {name!r} holds 'NA' among codes such as {code!r}. If it is a code too, pass "
            f"{option('na', '')}; if it means missing, {option('na', 'NA')}."
        )


def _records(lines: Iterable[str], sep: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=sep, skipinitialspace=True, strict=strict)


def _separator_score(lines: list[str], sep: str) -> tuple[int, bool]:
    """The best separator cuts the most lines into one number of fields. Commas also occur in numbers."""
    rows = [row for row in _records(lines, sep) if row]
    width, count = max(Counter(map(len, rows)).items(), key=lambda item: item[::-1], default=(0, 0))
    if width < 2 or (sep == " " and not any(map(_numeric, rows))):  # Spaces also occur in text.
        return 0, False
    return count, sep != ","


def _numeric(row: list[str]) -> set[int]:
    """The places of the cells that are numbers."""
    return {place for place, cell in enumerate(row) if re.fullmatch(NUMBER, cell.replace(",", "."))}


def _header(lines: list[str], sep: str, skip: int | None) -> tuple[list[str], int, bool]:
    """The names, the number of lines down to the data, and whether the first rows are all as wide."""
    reader = _records(lines, sep)
    rows = []
    first_lines = []
    ends = [skip or 0]
    for record in reader:
        cells = [cell.strip() for cell in record]
        if any(cells):
            rows.append(cells)
            first_lines.append(ends[-1])
        ends.append((skip or 0) + reader.line_num)
    if len(rows) < 2:
        raise DataError("it has no rows of data below a header.")
    filled = [sum(map(bool, row)) + (not row[0]) for row in rows]
    usual = sorted(filled)[len(filled) // 2]
    first = next(place for place, count in enumerate(filled) if count > usual / 2)
    if first and skip is None and len(_numeric(rows[first])) < len(rows[first]):
        raise DataError(
            f"line {first_lines[0] + 1} looks like a title, not a header: {max(rows[0], key=len)[:60]!r}. "
            f"If the header is line {first_lines[first] + 1}, pass {option('skip', first_lines[first])}."
        )
    names = rows[0]
    start = ends[ends.index(first_lines[0]) + 1]
    # R's write.table quotes its row names and gives them no field in the header.
    if all(len(row) == len(names) + 1 and row[-1] for row in rows[1:]) and lines[-1].startswith('"'):
        names = ["", *names]
    _check_header(names, rows[1:], first_lines, declared=skip is not None)
    return names, start, all(len(row) == len(names) for row in rows[1:])


def _check_header(names: list[str], rows: list[list[str]], first_lines: list[int], declared: bool) -> None:
    """Refuse a header that is really data, and a first row of data that is really more header.

    With `skip`, the user has `declared` which line the header is.
    """
    numbers = [names[place] for place in sorted(_numeric(names))]
    all_years = all(map(_is_year, numbers))
    counts = Counter(place for row in rows for place in _numeric(row))
    usual = {place for place, count in counts.items() if count > len(rows) / 2}
    worded = {place for place, name in enumerate(names) if name} - _numeric(names)
    if numbers and not (usual & worded or (all_years and declared) or _heads_wide_table(names, rows)):
        if_years = f" If they are the columns' years, pass {option('skip', first_lines[0])}." * all_years
        raise DataError(
            f"line {first_lines[0] + 1} holds numbers ({listed(numbers, 3)}) where the header should be. "
            f"Add a line of column names above the data.{if_years}"
        )
    units = {cell for place, cell in enumerate(rows[0]) if place in usual} - set(missing_marks(None))
    if len(rows) > 3 and len(units) > 1 and not _numeric(rows[0]):
        raise DataError(
            f"line {first_lines[1] + 1} holds text ({listed(sorted(units), 3)}) above columns of numbers. "
            f"Delete it from the file or, if it is the header, pass {option('skip', first_lines[1])}."
        )
    check_names(names)


def _is_year(cell: str) -> bool:
    return cell.isdecimal() and 1500 < int(cell) < 2200


def _heads_wide_table(names: list[str], rows: list[list[str]]) -> bool:
    """Whether the numbers in a header name its columns by year, or number them."""
    places = sorted(_numeric(names))
    if not all(names[place].isdecimal() for place in places):
        return False
    gaps = np.diff([int(names[place]) for place in places])
    rises = len(gaps) > 0 and gaps.min() > 0
    if not all(_is_year(names[place]) for place in places):
        return rises and gaps.max() == 1
    # One year, or years in another order, could be a row of data. They are if the other rows are like them.
    below = [row[place] for row in rows for place in places if place < len(row)]
    label_recurs = any(name and name == cell for row in rows for name, cell in zip(names, row))
    return rises or not (label_recurs or sum(map(_is_year, below)) > len(below) / 10)


def _parsed_cleanly(frame: pd.DataFrame, text: IO[str] | None, sep: str) -> bool:
    """Rule out, without parsing again, that pandas padded a short line or let a quote swallow lines."""
    words = [frame[place].str for place in text_columns(frame)]
    if any(column.contains("\n", regex=False, na=False).any() for column in words):
        return False
    padded = frame[frame.iloc[:, -1].isna()]
    if padded.empty or text is None or padded.isna().all(axis=1).any():
        return padded.empty
    expected = frame.size - len(frame) + sum(column.count(re.escape(sep)).sum() for column in words)
    return expected == sum(chunk.count(sep) for chunk in iter(partial(text.read, 1 << 20), ""))


def _check_lines(
    lines: Iterable[str], sep: str, width: int, start: int, nrows: int | None, fill: bool
) -> list[int]:
    """Refuse a line with too few or too many fields. Return the places of the blank ones."""
    reader = _records(lines, sep, strict=True)
    blank = list[int]()
    line = start + 1
    try:
        for place, row in enumerate(reader):
            count = place - len(blank)
            if count == nrows:
                break
            if not any(map(str.strip, row)):
                blank.append(place)
            elif (len(row) < width and not fill) or any(map(str.strip, row[width:])):
                fix = (
                    "If its last cells are just empty, pass fill=True (--fill)."
                    if len(row) < width
                    else f"Quote any value that holds {sep!r}, such as a number with a decimal comma."
                )
                if count:
                    fix += f" If the data end above it, pass {option('nrows', count)}."
                else:
                    fix += f" If it is the header, pass {option('skip', line - 1)}."
                raise DataError(f"line {line} has {len(row)} fields but the header has {width}. {fix}")
            line = start + reader.line_num + 1
    except csv.Error:
        raise DataError(
            f'line {line} opens a quote that does not close. Write a quote in text as "".'
        ) from None
    return blank
