"""Draws of items that have unequal chances. Items count from 0."""

import numpy as np

from formulacv.errors import ArgumentError
from formulacv.jit import kernel
from formulacv.resampling.variates.continuous import Words, uniform
from formulacv.resampling.variates.parameters import Floats, finite_numbers

# With more likely items than this, R draws with replacement by Walker's aliases.
ALIASES_ABOVE = 200


def chances_of(prob: object, n: int, needed: int) -> Floats:
    """The weights of `n` items as chances, of which at least `needed` must be above zero."""
    weights = finite_numbers("prob", prob).ravel()
    if len(weights) != n or (weights < 0).any():
        raise ArgumentError(f"prob must have a number of 0 or more for each of the {n} items.")
    possible = np.count_nonzero(weights)
    if possible < max(needed, 1):
        advice = "; draw fewer, or pass replace=True" if possible else ""
        raise ArgumentError(f"prob gives {possible} items a chance, which is too few{advice}.")
    # They are added one by one, as in R, since the last bit can decide an alias.
    return weights / np.cumsum(weights)[-1]


def suits_aliases(chances: Floats) -> bool:
    """Whether R would draw with replacement by Walker's aliases, and not by inversion."""
    return bool(np.count_nonzero(len(chances) * chances > 0.1) > ALIASES_ABOVE)


def with_replacement(chances: Floats, levels: Floats) -> Words:
    """An item for each of the uniform `levels`."""
    order = _likeliest_first(chances)[: np.count_nonzero(chances)]
    return order[np.cumsum(chances[order])[:-1].searchsorted(levels)]


def without_replacement(chances: Floats, levels: Floats) -> Words:
    """A different item for each of the uniform `levels`."""
    order = _likeliest_first(chances)
    return order[_taken_in_turn(chances[order], levels)]


@kernel
def _likeliest_first(chances: Floats) -> Words:
    """The order that Williams's heapsort gives. Another sort would not leave ties as R leaves them."""
    n = len(chances)
    heap = np.arange(n)
    # The first n // 2 steps build a heap with the least on top, and each later one moves that to the end.
    for step in range(n // 2 + n - 1):
        parent = max(n // 2 - 1 - step, 0)
        end = min(n, n - 1 - step + n // 2)
        item = heap[parent]
        if end < n:
            item = heap[end]
            heap[end] = heap[0]
        child = 2 * parent + 1
        while child < end:
            if child + 1 < end and chances[heap[child]] > chances[heap[child + 1]]:
                child += 1
            if chances[item] <= chances[heap[child]]:
                break
            heap[parent] = heap[child]
            parent = child
            child = 2 * parent + 1
        heap[parent] = item
    return heap


@kernel
def alias_table(shares: Floats) -> tuple[Floats, Words]:
    """Walker's (1977) table: the share of each of n equal cells that is its own item's, and who has the rest.

    `shares` starts as n times the chances, and is overwritten.
    """
    n = len(shares)
    aliases = np.arange(n)
    queue = np.concatenate((np.flatnonzero(shares < 1), np.flatnonzero(shares >= 1)[::-1]))
    # The donor is the first item in the queue that still has more than a cell's worth.
    donor = np.count_nonzero(shares < 1)
    for at in range(n - 1):
        if not at < donor < n:
            break
        aliases[queue[at]] = queue[donor]
        shares[queue[donor]] += shares[queue[at]] - 1
        if shares[queue[donor]] < 1:
            donor += 1
    return shares, aliases


@kernel
def by_aliases(shares: Floats, aliases: Words, rounding: bool, words: Words, out: Floats) -> tuple[int, int]:
    """Picks a cell of the `alias_table`, and then one of its two items. It works as `gammas` does."""
    n = len(shares)
    mask = 1
    while mask < n - 1:
        mask = 2 * mask + 1
    cursor = np.zeros(1, np.int64)
    for at in range(len(out)):
        used = cursor[0]
        if rounding:
            place = n * uniform(words, cursor)
            cell = int(place)
            place -= cell
        else:
            cell = n
            while cell >= n and cursor[0] <= len(words):
                cell = int(65536 * uniform(words, cursor))
                if mask >= 65535:
                    cell = cell << 16 | int(65536 * uniform(words, cursor))
                cell &= mask
            place = uniform(words, cursor)
        if cursor[0] > len(words):
            return at, used
        out[at] = cell if place < shares[cell] else aliases[cell]
    return len(out), cursor[0]


@kernel
def _taken_in_turn(chances: Floats, levels: Floats) -> Words:
    """Inverts each level over the items that are left. A tree of sums finds each in log n steps."""
    leaves = 1
    while leaves < len(chances):
        leaves *= 2
    sums = np.zeros(2 * leaves)
    for at in range(len(chances)):
        sums[leaves + at] = chances[at]
    for node in range(leaves - 1, 0, -1):
        sums[node] = sums[2 * node] + sums[2 * node + 1]
    taken = np.empty(len(levels), np.int64)
    for at in range(len(levels)):
        mass = levels[at] * sums[1]
        node = 1
        while node < leaves:
            node *= 2
            if mass > sums[node] and sums[node + 1] > 0:
                mass -= sums[node]
                node += 1
        taken[at] = node - leaves
        sums[node] = 0
        while node > 1:
            node //= 2
            sums[node] = sums[2 * node] + sums[2 * node + 1]
    return taken
