"""Cholesky's factor of a sparse, perhaps singular, matrix, stored from each row's first entry on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from formulacv.jit import kernel
from formulacv.solvers.absorb.lanes import load, plus, store, zeros

Floats = NDArray[np.float64]


class Envelope:
    """An ordering that keeps the factor narrow. Its `size` and `work` are known before `factor` is called."""

    def __init__(self, matrix: csr_array) -> None:
        # A level that meets most others, such as a year, goes last, or it would widen every row.
        crowded = np.diff(matrix.indptr) > 10 * np.sqrt(matrix.shape[0])
        order = np.flatnonzero(~crowded)
        if len(order):
            order = order[reverse_cuthill_mckee(matrix[order][:, order], symmetric_mode=True)]
        self.order = np.append(order, np.flatnonzero(crowded))
        entries = matrix.tocoo()
        place = np.argsort(self.order)
        rows = place[entries.row]
        columns = place[entries.col]
        self.rows, self.columns, self.entries = (
            one[columns <= rows] for one in (rows, columns, entries.data)
        )
        self.first = np.arange(len(place))
        np.minimum.at(self.first, self.rows, self.columns)
        widths = np.arange(1, len(place) + 1) - self.first
        self.ends = np.cumsum(widths)
        self.size = int(self.ends[-1])
        # Each entry is a product with an earlier row, no longer than the shorter of the two.
        self.work = float(np.minimum(widths**2.0 / 2, self.ends - self.ends[self.first] + widths).sum())

    def factor(self, scale: Floats) -> None:
        """A pivot that is rounding error beside `scale` is replaced by it, so that it is never zero."""
        self.values = np.zeros(self.size)
        self.values[self.ends[self.rows] - 1 - (self.rows - self.columns)] = self.entries
        _factor(self.first, self.ends, self.values, scale[self.order])

    def solve(self, right: Floats) -> Floats:
        ordered = right[self.order]
        out = np.empty_like(right)
        _solve(self.first, self.ends, self.values, ordered)
        out[self.order] = ordered
        return out


@kernel
def _factor(first: Any, ends: Any, values: Any, scale: Any) -> None:
    for row in range(len(first)):
        for column in range(first[row], row + 1):
            shared = column - max(first[row], first[column])
            here = ends[row] - 1 - (row - column)
            there = ends[column] - 1
            ours = values[here - shared : here]
            theirs = values[there - shared : there]
            left = values[here]
            for at in range(shared):
                left -= ours[at] * theirs[at]
            if column < row:
                values[here] = left / values[there]
            else:
                values[here] = np.sqrt(left if left > 1e-11 * scale[row] else scale[row])


@kernel
def _solve(first: Any, ends: Any, values: Any, x: Any) -> None:
    for row in range(len(first)):
        left = load(x, row)
        base = ends[row] - 1 - row
        for column in range(first[row], row):
            left = plus(left, -values[base + column], load(x, column))
        store(x, row, plus(zeros(), 1 / values[base + row], left))
    for row in range(len(first) - 1, -1, -1):
        base = ends[row] - 1 - row
        solved = plus(zeros(), 1 / values[base + row], load(x, row))
        store(x, row, solved)
        for column in range(first[row], row):
            store(x, column, plus(load(x, column), -values[base + column], solved))
