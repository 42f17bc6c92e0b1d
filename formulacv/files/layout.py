"""Which of a file's tables, rows and columns are the data, and what they are named."""

import shlex
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd

from formulacv.compat import as_text, is_text
from formulacv.errors import ArgumentError, DataError, listed
from formulacv.files.world_bank import group_rows

# Labels that mark a total only at the top or the foot of a table.
_SUMMARY = "all|overall|sum|mean|average"


def option(name: str, value: object) -> str:
    """An option as Python spells it, and as the command does."""
    typed = "=".join(*value.items()) if isinstance(value, dict) else str(value)
    return f"{name}={value!r} (--{name.replace('_', '-')} {shlex.quote(typed)})"


def text_columns(frame: pd.DataFrame) -> list[int]:
    """The places of the columns that hold text. A frame's columns are numbered until `named` names them."""
    return [place for place in frame.select_dtypes(exclude="number") if is_text(frame[place])]


def choose_table(kind: str, names: list[str], table: str | None) -> str:
    """The name of the sheet or data frame to read: the user's `table`, or else the file's only one."""
    if not names:
        raise DataError(f"it holds no {kind} with data.")
    if table is None and len(names) > 1:
        raise DataError(
            f"it holds the {kind}s {listed(names)}. Choose one, as in {option('table', names[0])}."
        )
    if table is not None and table not in names:
        raise ArgumentError(f"table must be one of the {kind}s {listed(names)}; got {table!r}.")
    return table or names[0]


def check_notes(frame: pd.DataFrame) -> None:
    """Refuse notes under the data, which would otherwise count as observations."""
    for place in range(max(len(frame) - 5, 2), len(frame)):
        row = frame.iloc[place].dropna()
        if row.empty:
            continue
        label = str(row.iloc[0]).strip()
        above = frame[row.index[0]].iloc[:place]
        named = label.lower().startswith(("source:", "sources:", "note:", "notes:"))
        alone = len(row) == 1 and frame.shape[1] > 2 and " " in label
        if (named and not (above == row.iloc[0]).any()) or (
            alone and len(label) > as_text(above).str.len().max()
        ):
            raise DataError(
                f"row {place + 1} ({label[:60]!r}) looks like a note. To stop above it pass "
                f"{option('nrows', place)}; to keep it, {option('nrows', len(frame))}."
            )


def labelled_totals(frame: pd.DataFrame) -> list[int]:
    """The rows with a label that says that they are totals. A label that recurs is just a category."""
    rows = set[int]()
    ends = [0, *range(max(len(frame) - 5, 2), len(frame))]
    for order, place in enumerate(text_columns(frame) if len(frame) > 2 else []):
        rows.update(group_rows(frame[place]))
        column = frame[place].fillna("")
        # The first column of text is searched throughout, and the others only at the top and the foot.
        labels = column.iloc[ends] if order else column[column.str.contains(f"(?i)total|world|{_SUMMARY}")]
        labels = labels.str.strip().str.lower().str.removesuffix(":")
        plain = labels.str.fullmatch("(grand )?totals?|world")
        if not order:
            plain |= labels.str.fullmatch(_SUMMARY) & labels.index.isin(ends)
        found = column[labels.index[plain]]
        rows.update(
            found.index[found.map(column[column.isin(found)].value_counts()) == 1] if len(found) else []
        )
        rows.update(labels.index[labels.str.fullmatch("sub-? ?totals?")])
        # "Asia Total" or "All countries" must also add up the rows since the last such label, or all below.
        start = 0
        for row in labels.index[labels.str.fullmatch(".+ total|(total|all) .+")][:1000]:
            block = frame.iloc[start : row + 1] if row else frame.iloc[::-1]
            values = block.select_dtypes("number").to_numpy(float, na_value=np.nan)
            if len(values) > 2 and _sums(values, -1).any():
                rows.add(row)
            start = row + 1
    return sorted(rows)


def _sums(values: np.ndarray, row: int) -> np.ndarray:
    """The columns in which `row` is the sum of the others."""
    with np.errstate(all="ignore"):
        others = values.sum(axis=0, where=~np.isnan(values)) - values[row]
        return np.isclose(others, values[row], atol=0) & (values[row] != 0)


def summed_totals(frame: pd.DataFrame) -> list[int]:
    """The first or the last row, if it is the sum of the others in too many columns for chance."""
    values = frame.select_dtypes("number").to_numpy(float, na_value=np.nan)
    for end in (-1, 0) if len(frame) > 4 else ():
        sums = values[:, _sums(values, end)]
        amounts = ~(sums < 0).any(axis=0) & ((sums > 0).sum(axis=0) > 4)
        if amounts.sum() > 1 or (end == -1 and sums.shape[1] == np.isfinite(values[end]).sum() > 1):
            return [frame.index[end]]
    return []


def without_totals(frame: pd.DataFrame, rows: list[int], totals: str | None) -> pd.DataFrame:
    """Drop or refuse the `rows` that are totals."""
    if rows and totals != "drop":
        cells = frame.loc[rows[0]].dropna()
        label = str(next((cell for cell in cells if isinstance(cell, str)), cells.iloc[0]))
        stop = f" or {option('nrows', rows[0])}" if rows == list(range(rows[0], len(frame))) else ""
        others = f", like {len(rows) - 1:,} more" if len(rows) > 1 else ""
        raise DataError(
            f"row {rows[0] + 1} ({label[:60]!r}) looks like a total{others}. To leave "
            f"{'them' if others else 'it'} out pass "
            f"{option('totals', 'drop')}{stop}; to keep every row, {option('totals', 'keep')}."
        )
    return frame.drop(index=rows) if rows else frame


def named(frame: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Name the columns. A first one without a name holds row names, as R and pandas write them."""
    unnamed = [place for place, name in enumerate(names) if not name]
    used = [place for place in unnamed if frame[place].notna().any()]
    if used[:1] == [0] and frame[0].is_unique:
        frame = with_row_names(frame, frame[used.pop(0)])
    if used:
        raise DataError(
            f"column {used[0] + 1} has values but no name. Name it in the file, or if the header is "
            "further down, pass the number of lines above it as skip (--skip)."
        )
    return frame.drop(columns=unnamed).set_axis([name for name in names if name], axis=1)


def with_row_names(frame: pd.DataFrame, labels: object) -> pd.DataFrame:
    """The frame with `labels` as its index, unless they only count the rows from 1."""
    index = pd.Index(np.asarray(labels))
    counts_rows = index.equals(pd.RangeIndex(1, len(frame) + 1))
    return frame.reset_index(drop=True) if counts_rows else frame.set_axis(index)


def check_names(names: Iterable[str]) -> None:
    """Refuse a header in which a name comes twice."""
    twice = [name for name, count in Counter(names).items() if name and count > 1]
    if twice:
        raise DataError(f"more than one column is named {twice[0]!r}. Rename one in the file.")
