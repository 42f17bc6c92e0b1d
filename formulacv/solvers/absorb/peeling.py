"""The exact nullity of three or more sets of dummies, in whole numbers modulo a prime.

A row with one unknown level determines it. When no row does, a level is declared a free parameter. Every null
vector is then fixed by its parameters, and each row that was not used is a linear constraint on them.
"""

import numpy as np

from formulacv.jit import kernel
from formulacv.parallel import stop_if_abandoned
from formulacv.solvers.absorb.kernels import sort_rows
from formulacv.solvers.arrays import Integers, Unsigned

_PRIME = 2**31 - 1
# Roughly the most multiplications to spend, which take a few seconds.
_BUDGET = 5e8


def nullity(rows: Unsigned, levels: int) -> int | None:
    """The number of independent null vectors, or None if the constraints are too many to eliminate quickly.

    `rows` has each row's levels, of which there are `levels` in all.
    """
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
        row = _first_broken(rows, solved, sources, values, row)
        if row == len(rows):
            return len(free) - len(pivots)
        constraint = _constraint(rows, solved, sources, row, levels)[free]
        constraint = (constraint - (constraint[pivots, None] * constraints % _PRIME).sum(axis=0)) % _PRIME
        pivots.append(int(np.flatnonzero(constraint)[0]))
        constraint = constraint * pow(int(constraint[pivots[-1]]), -1, _PRIME) % _PRIME
        constraints = np.vstack(
            [(constraints - constraints[:, pivots[-1:]] * constraint) % _PRIME, constraint]
        )
    return None


@kernel
def _peel(rows: Unsigned, starts: Unsigned, members: Unsigned) -> tuple[Integers, Integers]:
    """The levels in the order in which they become known, and the row that fixes each (-1 if it is free)."""
    unknown = np.full(len(rows), rows.shape[1], np.int32)
    known = np.zeros(len(starts) - 1, np.bool_)
    solved = np.empty(len(known), np.int64)
    sources = np.empty(len(known), np.int64)
    count = 0
    # The rows with one unknown level, and with two. Numba learns the lists' type from their first item.
    ready = [np.int64(0)]
    nearly_ready = [np.int64(0)]
    untouched = np.int64(0)
    while ready or nearly_ready or untouched < len(rows):
        if ready:
            row = ready.pop()
        elif nearly_ready:
            row = nearly_ready.pop()
        else:
            row = untouched
            untouched += unknown[row] == 0
        if not unknown[row]:
            continue
        # Of several, the level with the most rows is freed, since it unlocks the most.
        level = np.int64(0)
        most_rows = 0
        for column in range(rows.shape[1]):
            candidate = np.int64(rows[row, column])
            if not known[candidate] and starts[candidate + 1] - starts[candidate] > most_rows:
                level = candidate
                most_rows = starts[candidate + 1] - starts[candidate]
        solved[count] = level
        sources[count] = row if unknown[row] == 1 else -1
        known[level] = True
        count += 1
        for member in members[starts[level] : starts[level + 1]]:
            unknown[member] -= 1
            if 1 <= unknown[member] <= 2:
                (ready if unknown[member] == 1 else nearly_ready).append(np.int64(member))
    return solved[:count], sources[:count]


@kernel
def _first_broken(rows: Unsigned, solved: Integers, sources: Integers, values: Integers, start: int) -> int:
    """Fill in `values` from the free levels', and find the first row from `start` whose sum is not 0."""
    for place in range(len(solved)):
        if sources[place] >= 0:
            total = 0
            for level in rows[sources[place]]:
                total += values[level]
            values[solved[place]] = -total % _PRIME
    for row in range(start, len(rows)):
        total = 0
        for level in rows[row]:
            total += values[level]
        if total % _PRIME:
            return row
    return len(rows)


@kernel
def _constraint(rows: Unsigned, solved: Integers, sources: Integers, row: int, levels: int) -> Integers:
    """A row's sum as a combination of the free levels, by substituting backwards."""
    multiples = np.zeros(levels, np.int64)
    for level in rows[row]:
        multiples[level] = 1
    for place in range(len(solved) - 1, -1, -1):
        multiple = multiples[solved[place]]
        if sources[place] >= 0 and multiple:
            for level in rows[sources[place]]:
                multiples[level] = (multiples[level] - multiple) % _PRIME
    return multiples
