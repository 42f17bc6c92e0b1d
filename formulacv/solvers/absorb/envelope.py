"""Cholesky's factor of a sparse, perhaps singular, matrix, stored from each row's first entry on."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from formulacv.jit import kernel
from formulacv.solvers.absorb.lanes import load, plus, store, zeros
from formulacv.solvers.arrays import Floats, Integers

# A row is crowded if its entries outnumber this many times the root of the number of rows.
_CROWDED = 10


class Envelope:
    """A sparse symmetric matrix, reordered so that its entries lie near the diagonal.

    The envelope is each row from its first entry to the diagonal, and Cholesky's factor stays within it. So
    the factor's `size`, and the `work` to make it, are known before `factor` is called.
    """

    def __init__(self, matrix: csr_array) -> None:
        # A level that meets most others, such as a year, goes last, or it would widen every row.
        crowded = np.diff(matrix.indptr) > _CROWDED * np.sqrt(matrix.shape[0])
        order = np.flatnonzero(~crowded)
        if len(order):
            order = order[reverse_cuthill_mckee(matrix[order][:, order], symmetric_mode=True)]
        self.order = np.append(order, np.flatnonzero(crowded))
        entries = matrix.tocoo()
        place = np.argsort(self.order)
        rows = place[entries.row]
        columns = place[entries.col]
        lower = columns <= rows
        self.rows = rows[lower]
        self.columns = columns[lower]
        self.entries = entries.data[lower]
        self.first = np.arange(len(place))
        np.minimum.at(self.first, self.rows, self.columns)
        widths = np.arange(1, len(place) + 1) - self.first
        self.ends = np.cumsum(widths)
        self.size = int(self.ends[-1])
        # Each entry is a product with an earlier row, no longer than the shorter of the two.
        self.work = float(np.minimum(widths**2.0 / 2, self.ends - self.ends[self.first] + widths).sum())

    def factor(self, scale: Floats, tolerance: float = 1e-11) -> int:
        """Work out Cholesky's factor, and count the pivots that are rounding error beside `scale`.

        Each of those is replaced by its scale.
        """
        self.values = np.zeros(self.size)
        self.values[self.ends[self.rows] - 1 - (self.rows - self.columns)] = self.entries
        return _factor(self.first, self.ends, self.values, scale[self.order], tolerance)

    def solve(self, right: Floats) -> Floats:
        """Solve the equations for `LANES` right-hand sides at once. `factor` must have been called."""
        ordered = right[self.order]
        out = np.empty_like(right)
        _solve(self.first, self.ends, self.values, ordered)
        out[self.order] = ordered
        return out


@kernel
def _factor(first: Integers, ends: Integers, values: Floats, scale: Floats, tolerance: float) -> int:
    replaced = 0
    for row in range(len(first)):
        for column in range(first[row], row + 1):
            shared = column - max(first[row], first[column])
            entry = ends[row] - 1 - (row - column)
            pivot = ends[column] - 1
            row_entries = values[entry - shared : entry]
            column_entries = values[pivot - shared : pivot]
            remainder = values[entry]
            for at in range(shared):
                remainder -= row_entries[at] * column_entries[at]
            if column < row:
                values[entry] = remainder / values[pivot]
            elif remainder > tolerance * scale[row]:
                values[entry] = np.sqrt(remainder)
            else:
                values[entry] = np.sqrt(scale[row])
                replaced += 1
    return replaced


@kernel
def _solve(first: Integers, ends: Integers, values: Floats, x: Floats) -> None:
    """Forward and then back substitution, in place."""
    for row in range(len(first)):
        remainder = load(x, row)
        base = ends[row] - 1 - row
        for column in range(first[row], row):
            remainder = plus(remainder, -values[base + column], load(x, column))
        store(x, row, plus(zeros(), 1 / values[base + row], remainder))
    for row in range(len(first) - 1, -1, -1):
        base = ends[row] - 1 - row
        solved = plus(zeros(), 1 / values[base + row], load(x, row))
        store(x, row, solved)
        for column in range(first[row], row):
            store(x, column, plus(load(x, column), -values[base + column], solved))
