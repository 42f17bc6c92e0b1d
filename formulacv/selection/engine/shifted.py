"""Finds a lag of the response that was made by hand, which would show a forecast its own test window."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from formulacv.errors import DataError
from formulacv.formula.calendar.timeline import Integers
from formulacv.formula.forecasts import uses
from formulacv.formula.language.syntax import Node
from formulacv.formula.language.terms import Terms
from formulacv.formula.values import Floats, Logical, numbers, take
from formulacv.resampling.folds import Folds
from formulacv.sample.sample import Sample

# Fewer matches than this may be chance.
_ENOUGH = 5
_PROBES = 500


def refuse_shifted_columns(sample: Sample, parts: Sequence[Terms], folds: Folds) -> None:
    """Refuse a column that is the response at a lag shorter than the forecasts reach."""
    if folds.steps < 2 or folds.unit is None or sample.in_fold or not sample.has_rows or not parts:
        return
    frame = sample.frame

    def columns(nodes: Sequence[Node]) -> dict[str, tuple[Node, int]]:
        """Each column with its shortest lag, and the variable that has it."""
        found = [(back, name, node) for node in nodes for name, back in uses(frame, node)]
        return {
            name: (node, back)
            for back, name, node in sorted(found, key=lambda use: -use[0])
            if name in frame.table
        }

    def values(node: Node) -> Floats | None:
        value = frame[node]
        return numbers(take(value, sample.rows)) if isinstance(value, np.ndarray | Logical) else None

    responses = {terms.left.key: terms.left for terms in parts}
    own = columns(list(responses.values()))
    # A lag of y gives log(y) away too.
    responses |= {name: Node("name", name) for name in own if len(own) == 1}
    targets = [_Target(y, folds.unit) for y in map(values, responses.values()) if y is not None]
    for name, (node, back) in columns([node for terms in parts for node in terms.predictors]).items():
        x = None if name in own else values(Node("name", name))
        if x is None:
            continue
        for k in filter(None, (target.shift_of(x, folds.steps - back) for target in targets)):
            raise node.error(
                f"{name} is the response shifted by {k}, so forecasts of several periods would see the test "
                f"window. Write the lag in the formula, as L({parts[0].left.text}, {k}), and the model's own "
                "forecasts will stand in for it.",
                DataError,
            )


class _Target:
    """A response to find copies of. The units may be unknown, so it goes by totals and by rare values."""

    def __init__(self, y: Floats, period: Integers) -> None:
        self.period = period
        self.totals = np.bincount(period, y)
        once = ~pd.Index(y).duplicated(keep=False)
        self.rare = pd.Index(y[once])
        self.when = period[once]

    def shift_of(self, x: Floats, below: int) -> int:
        """By how many periods `x` is `y` shifted, or 0 if it is not shifted by fewer than `below`."""
        probes = slice(None, None, len(x) // _PROBES + 1)
        found = self.rare.get_indexer(x[probes])
        lags = self.period[probes][found >= 0] - self.when[found[found >= 0]]
        counts = np.bincount(lags[(lags > 0) & (lags < below)], minlength=1)
        if counts.max() >= max(_ENOUGH, len(found) / 2):
            return int(counts.argmax())
        ours = self.totals
        theirs = np.bincount(self.period, x)
        for k in range(1, min(below, len(ours))):
            # A total that stays the same, as a run of zeros does, would match by chance.
            changed = ours[k:] != ours[:-k]
            same = np.abs(theirs[k:] - ours[:-k]) <= 1e-10 * np.abs(ours[:-k])
            if (same & changed).sum() >= max(_ENOUGH, 0.9 * changed.sum()) and same.mean() >= 0.9:
                return k
        return 0
