"""The exact nullity of three or more sets of dummies, in whole numbers modulo a prime.

A row with one unknown level determines it. When no row does, a level is declared a free parameter. Every null
vector is then fixed by its parameters, and each row that was not used is a linear constraint on them.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from formulacv.jit import kernel
from formulacv.parallel import stop_if_abandoned
from formulacv.solvers.absorb.kernels import sort_rows

_PRIME = 2**31 - 1
# Roughly the most multiplications to spend, which take a few seconds.
_BUDGET = 5e8


def nullity(rows: NDArray[np.uint32], levels: int) -> int | None:
    """`rows` has each row's levels. Gives None if the constraints are too many to eliminate quickly."""
    starts = np.append(0, np.cumsum(np.bincount(rows.ravel(), minlength=levels))).astype(np.uint32)
    places = np.empty(rows.size, np.uint32)
    sort_rows(rows.ravel(), starts.copy(), 0, places)
    solved, sources = _peel(rows, starts, places // np.uint32(rows.shape[1]))
    free = solved[sources < 0]
    random = np.random.default_rng(0)
    # The independent constraints so far, in reduced echelon form.
    constraints = np.zeros((0, len(free)), np.int64)
    pivots = list[int]()
    row = 0
    while len(pivots) * (constraints.size + 2 * len(solved)) < _BUDGET:
        stop_if_abandoned()
        # Random parameters that meet those constraints break any other, but for a chance of one in the prime.
        parameters = random.integers(_PRIME, size=len(free))
        values = np.zeros(levels, np.int64)
        parameters[pivots] -= (constraints * parameters % _PRIME).sum(axis=1)
        values[free] = parameters % _PRIME
        if (row := _first_broken(rows, solved, sources, values, row)) == len(rows):
            return len(free) - len(pivots)
        new = _constraint(rows, solved, sources, row, levels)[free]
        new = (new - (new[pivots, None] * constraints % _PRIME).sum(axis=0)) % _PRIME
        pivots.append(int(np.flatnonzero(new)[0]))
        new = new * pow(int(new[pivots[-1]]), -1, _PRIME) % _PRIME
        constraints = np.vstack([(constraints - constraints[:, pivots[-1:]] * new) % _PRIME, new])
    return None


@kernel
def _peel(rows: Any, starts: Any, members: Any) -> tuple[Any, Any]:
    """The levels in the order in which they become known, and the row that fixes each (-1 if it is free)."""
    unknown = np.full(len(rows), rows.shape[1], np.int32)
    known = np.zeros(len(starts) - 1, np.bool_)
    solved = np.empty(len(known), np.int64)
    sources = np.empty(len(known), np.int64)
    count = 0
    # The rows with one unknown level, and with two. Numba learns the lists' type from their first item.
    ready = [np.int64(0)]
    nearly = [np.int64(0)]
    untouched = np.int64(0)
    while ready or nearly or untouched < len(rows):
        if ready:
            row = ready.pop()
        elif nearly:
            row = nearly.pop()
        else:
            row = untouched
            untouched += unknown[row] == 0
        if not unknown[row]:
            continue
        # Of several, the level with the most rows is freed, since it unlocks the most.
        level = np.int64(0)
        most = 0
        for column in range(rows.shape[1]):
            one = np.int64(rows[row, column])
            if not known[one] and starts[one + 1] - starts[one] > most:
                level = one
                most = starts[one + 1] - starts[one]
        solved[count] = level
        sources[count] = row if unknown[row] == 1 else -1
        known[level] = True
        count += 1
        for member in members[starts[level] : starts[level + 1]]:
            unknown[member] -= 1
            if 1 <= unknown[member] <= 2:
                (ready if unknown[member] == 1 else nearly).append(np.int64(member))
    return solved[:count], sources[:count]


@kernel
def _first_broken(rows: Any, solved: Any, sources: Any, values: Any, start: int) -> int:
    """Fill in `values` from the free levels', and find the first row from `start` whose sum is not 0."""
    for at in range(len(solved)):
        if sources[at] >= 0:
            total = 0
            for level in rows[sources[at]]:
                total += values[level]
            values[solved[at]] = -total % _PRIME
    for row in range(start, len(rows)):
        total = 0
        for level in rows[row]:
            total += values[level]
        if total % _PRIME:
            return row
    return len(rows)


@kernel
def _constraint(rows: Any, solved: Any, sources: Any, row: int, levels: int) -> Any:
    """A row's sum as a combination of the free levels, by substituting backwards."""
    shares = np.zeros(levels, np.int64)
    for level in rows[row]:
        shares[level] = 1
    for at in range(len(solved) - 1, -1, -1):
        share = shares[solved[at]]
        if sources[at] >= 0 and share:
            for level in rows[sources[at]]:
                shares[level] = (shares[level] - share) % _PRIME
    return shares
