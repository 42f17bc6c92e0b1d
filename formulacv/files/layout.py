"""Which of a file's tables, rows and columns are the data, and what they are named."""

import shlex
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, DataError, listed

# Labels that mark a total wherever they stand, and those that do so only at the top or the foot.
_TOTAL = r"(?i)(?:(?:grand |sub-? ?)?totals?|world):?"
_TOTAL_AT_AN_END = r"(?i)(?:all|overall|sum|mean|average):?"


def option(name: str, value: object) -> str:
    """An option as Python spells it, and as the command does."""
    typed = "=".join(*value.items()) if isinstance(value, dict) else str(value)
    return f"{name}={value!r} (--{name.replace('_', '-')} {shlex.quote(typed)})"


def choose_table(kind: str, names: list[str], table: str | None) -> str:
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
        label, above = str(row.iloc[0]).strip(), frame[row.index[0]].iloc[:place]
        named = label.lower().startswith(("source:", "sources:", "note:", "notes:"))
        alone = len(row) == 1 and frame.shape[1] > 2 and " " in label
        if (named and not (above == row.iloc[0]).any()) or (
            alone and len(label) > above.astype("str").str.len().max()
        ):
            raise DataError(
                f"row {place + 1} ({label[:60]!r}) looks like a note. To stop above it pass "
                f"{option('nrows', place)}; to keep it, {option('nrows', len(frame))}."
            )


def labelled_totals(frame: pd.DataFrame) -> list[int]:
    """The rows whose first text says that they are totals. A label that recurs is just a category."""
    texts = frame.select_dtypes("str")
    if texts.empty or len(frame) < 3:
        return []
    labels = texts.iloc[:, 0]
    for _, column in texts.items():
        labels = labels.fillna(column) if labels.hasnans else labels
    labels = labels.str.strip()
    ends = pd.concat([labels.head(1), labels.iloc[2:].tail(5)])
    found = pd.concat([labels[labels.str.fullmatch(_TOTAL)], ends[ends.str.fullmatch(_TOTAL_AT_AN_END)]])
    counts = labels[labels.isin(found)].value_counts()
    rows = {row for row, label in found.items() if counts[label] == 1 or label[:3].lower() == "sub"}
    # A spreadsheet's subtotals, such as "Asia Total", add up the rows since the last one.
    numbers, start = frame.select_dtypes("number"), 0
    for row in labels.index[labels.str.fullmatch(r"(?i).+ total|total .+")][:1000]:
        sums = numbers.iloc[start:row].sum()
        if (
            row > start + 1
            and (np.isclose(sums, numbers.iloc[row].astype(float), atol=0) & (sums != 0)).any()
        ):
            rows.add(row)
        start = row + 1
    return sorted(rows)


def summed_totals(frame: pd.DataFrame) -> list[int]:
    """The first or the last row, if it is the sum of the others in too many columns for chance."""
    columns = [column.to_numpy(float, na_value=np.nan) for _, column in frame.select_dtypes("number").items()]
    for end, others in [(-1, slice(-1)), (0, slice(1, None))] if len(frame) > 4 else []:
        filled = [values for values in columns if np.isfinite(values[end])]
        with np.errstate(all="ignore"):
            sums = [v for v in filled if v[end] and np.isclose(np.nansum(v[others]), v[end], atol=0)]
        amounts = [v for v in sums if not (v < 0).any() and (v[others] > 0).sum() >= 4]
        if len(amounts) > 1 or (end == -1 and len(sums) == len(filled) > 1):
            return [frame.index[end]]
    return []


def without_totals(
    frame: pd.DataFrame, rows: list[int], totals: str | None, nrows: int | None
) -> pd.DataFrame:
    """Drop or refuse the `rows` that are totals. `nrows` has already said where the data end."""
    if totals == "drop":
        return frame.drop(index=rows)
    foot = [row for row in rows if row >= max(len(frame) - 5, 1)]
    if rows := [row for row in rows if not (nrows and row in foot)]:
        cells = frame.loc[rows[0]].dropna()
        label = str(next((cell for cell in cells if isinstance(cell, str)), cells.iloc[0]))
        last = rows == list(range(rows[0], len(frame)))
        raise DataError(
            f"row {rows[0] + 1} ({label[:60]!r}) looks like a total. To leave totals out pass "
            f"{option('totals', 'drop')}{' or ' + option('nrows', rows[0]) if last else ''}; "
            f"to keep them, {option('totals', 'keep')}."
        )
    return frame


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


def with_row_names(frame: pd.DataFrame, labels: Any) -> pd.DataFrame:
    index = pd.Index(np.asarray(labels))
    counts_rows = index.equals(pd.RangeIndex(1, len(frame) + 1))
    return frame.reset_index(drop=True) if counts_rows else frame.set_axis(index)


def check_names(names: Iterable[str]) -> None:
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise DataError(f"more than one column is named {twice[0]!r}. Rename one in the file.")
