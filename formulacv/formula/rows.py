"""Which rows a model can use: those complete in every variable, with nothing infinite in them."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from formulacv.errors import DataError, listed, warn
from formulacv.formula.frame import Frame
from formulacv.formula.language.syntax import Node
from formulacv.formula.language.terms import Terms
from formulacv.formula.values import (
    EVERY_ROW,
    Factor,
    Logical,
    Matrix,
    Rows,
    Typed,
    Value,
    missing,
    stray_text,
    take,
)
from formulacv.parallel import in_threads

# From this many rows on, checking a column takes longer than handing it to a thread.
_TALL = 100_000


def complete_rows(frame: Frame, variables: Iterable[Node], rows: Rows = EVERY_ROW) -> Rows:
    """Those of `rows` in which no variable is missing. The result can be empty."""
    gaps = None
    for node in variables:
        value = frame.variable(node)
        if not _all_finite(value):
            gaps = missing(value) if gaps is None else gaps | missing(value)
    if gaps is None or not gaps[rows].any():
        return rows
    return np.flatnonzero(~gaps) if isinstance(rows, slice) else rows[~gaps[rows]]


def rows_of_formulas(frame: Frame, formulas: Sequence[Terms], among: Rows = EVERY_ROW) -> Rows:
    """Those of some rows that every one of the formulas can use."""
    if len(frame) and any(terms.selected_only for terms in formulas):
        # The formulas' rows are found in turn, but a contrast may be for a factor of any of them.
        _check_contrasts(frame, [node for terms in formulas for node in terms.predictors])
    rows = _usable_for(frame, [terms for terms in formulas if not terms.selected_only], among)
    for terms in (terms for terms in formulas if terms.selected_only):
        every = np.arange(len(frame))[rows]
        selected = every[frame[terms.left].inputs[1][rows] == 1]
        usable = _usable_for(frame, [terms], selected) if len(selected) else selected
        if usable is not selected:
            rows = every[~np.isin(every, np.setdiff1d(selected, np.arange(len(frame))[usable]))]
    return rows


def _usable_for(frame: Frame, formulas: Sequence[Terms], among: Rows) -> Rows:
    variables = {node.key: node for terms in formulas for node in terms.variables}
    used = {node.key: node for terms in formulas for node in (terms.response, *terms.predictors) if node}
    return usable_rows(frame, list(variables.values()), list(used.values()), among)


def usable_rows(frame: Frame, variables: list[Node], used: list[Node], among: Rows = EVERY_ROW) -> Rows:
    """The complete rows for a fit. `used` are the variables that reach its matrix, which are checked too."""
    if not len(frame):
        for node in variables:
            frame[node]
        raise DataError("the data has no rows.")
    values = [frame.variable(node) for node in variables]
    finite = (in_threads if len(frame) > _TALL else map)(_all_finite, values)
    not_finite = {node.key: node for sound, node in zip(finite, variables) if not sound}
    rows = complete_rows(frame, not_finite.values(), among)
    if rows is not among:
        _explain_gaps(frame, list(not_finite.values()), among, len(np.arange(len(frame))[rows]))
    _check_contrasts(frame, used)
    for node in used:
        value = frame[node]
        if isinstance(value, Factor):
            check_text(node, value)
        elif node.key in not_finite:
            columns = value.inputs if isinstance(value, Matrix) else [getattr(value, "values", value)]
            infinite = np.logical_or.reduce([np.isinf(column[rows]) for column in columns])
            if infinite.any():
                raise node.error(
                    f"{node.text} is infinite in {_some_rows(frame, rows, infinite)}. "
                    "Leave those rows out with subset=, or change the transform or the data.",
                    DataError,
                )
    return rows


def _check_contrasts(frame: Frame, used: list[Node]) -> None:
    frame.table.check_contrasts(node.text for node in used if isinstance(frame[node], Factor | Logical))


def check_text(node: Node, value: Factor) -> None:
    """Refuse a column of text that looks like misread numbers."""
    reason = stray_text(value) if value.text and node.kind in ("name", "member") else None
    if reason:
        raise node.error(
            f"{node.text} cannot be used: {reason} If it does hold categories, write factor({node.text}).",
            DataError,
        )


def undefined(frame: Frame, node: Node, among: Rows, gap: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Marks where a variable is missing although its columns are not, as for the log of a negative number."""
    sources = [inner for inner in node.walk() if inner.kind == "name" and inner.value in frame.table]
    on_purpose = any(inner.text == "NA" or frame.table.is_timed(inner) for inner in node.walk())
    if not node.args or node.kind == "member" or not sources or on_purpose:
        return np.zeros_like(gap)
    for source in sources:
        gap = gap & ~missing(take(frame[source], among))
    return gap


def _all_finite(value: Value) -> bool:
    if isinstance(value, Matrix):
        return all(map(_all_finite, value.inputs))
    if isinstance(value, Factor):
        return bool(value.codes.min(initial=0) >= 0)
    values = value.values if isinstance(value, Typed) else value
    return values.dtype.kind in "iu" or np.count_nonzero(np.isfinite(values)) == len(values)


def _explain_gaps(frame: Frame, variables: list[Node], among: Rows, left: int) -> None:
    """Raise if no row is `left`, and warn of rows that are lost to undefined values such as log(-1)."""
    gaps = {node: missing(take(frame[node], among)) for node in variables}
    if not left:
        counts = sorted(
            ((int(gap.sum()), node.text) for node, gap in gaps.items() if gap.any()), reverse=True
        )
        worst = ", ".join(f"{text} in {count}" for count, text in counts[:5])
        raise DataError(
            f"no row is complete. Of the {len(gaps[variables[0]])} rows, values are missing for {worst}. "
            "Leave out the variables that are mostly missing."
        )
    # A lag is missing at the start of a series, which is no surprise, but what it lags may be undefined.
    lagged = (
        source
        for node in variables
        for inner in node.walk()
        if _is_shift(frame, inner)
        for source in frame.sources(inner)
    )
    gaps |= {node: missing(take(frame[node], among)) for node in lagged}
    for node, gap in {node.key: (node, gap) for node, gap in gaps.items()}.values():
        if gap.any():
            gap = undefined(frame, node, among, gap)
        if gap.any():
            warn(f"{node.text} is undefined in {_some_rows(frame, among, gap)}, which are dropped, as in R.")


def _is_shift(frame: Frame, node: Node) -> bool:
    return frame.table.is_timed(node) and frame.shift(node) is not None


def _some_rows(frame: Frame, rows: Rows, marked: NDArray[np.bool_]) -> str:
    labels = frame.table.index[rows][marked]
    return (
        f"{len(labels):,} of the rows (labelled {listed(labels[:3].tolist())}{', ...' * (len(labels) > 3)})"
    )
