"""Branch and bound over subsets, after Furnival and Wilson (1974) and Gatu and Kontoghiorghes (2006).

A node has some columns chosen, some dropped and the rest free. It keeps two sets of vectors:

- the free columns, orthogonal to the chosen ones, which give the fall in RSS from adding each;
- the free rows of R's inverse, orthogonal to the dropped ones, which give the rise from dropping each.

Choosing a column is one Gram-Schmidt step on the first set, and dropping it is the same step on the
second, so no inverse of cross-products is ever formed. The search branches on the column that costs most to
drop, and leaves a node once the columns that it must still drop cost too much at every size.
"""

from typing import NamedTuple

import numpy as np

from formulacv.jit import kernel
from formulacv.solvers.arrays import Floats, Integers


class Side(NamedTuple):
    """One set of vectors in slots by level, which is the number of columns chosen."""

    vectors: Floats  # slot, column, coordinate; the response is the last column
    square: Floats  # each vector's squared length
    change: Floats  # the change in RSS along each vector


class Tree(NamedTuple):
    """Where the search stands. `remaining` to `floor` go by level."""

    free: Integers  # column numbers; a level's free ones come first
    remaining: Integers  # how many are free
    chosen: Integers  # the column that the level below has added, or -1 before the first
    source: Integers  # the slot that holds this one's dropping side
    floor: Floats  # the RSS with every free column in
    gram: Floats  # the products of the vectors at the third level from the end
    work: Floats


@kernel
def _project(side: Side, old: int, new: int, pivot: int, free: Integers, count: int) -> None:
    """Make the response and the free vectors orthogonal to `pivot`, from slot `old` into slot `new`."""
    vectors, square, change = side
    response = vectors.shape[1] - 1
    length = vectors.shape[2]
    scale = 1 / square[old, pivot]
    # Computing all the products first is faster, because the updates then need not wait for them.
    for place in range(count + 1):
        j = free[place - 1] if place else response
        along = 0.0
        for i in range(length):
            along += vectors[old, j, i] * vectors[old, pivot, i]
        change[new, j] = along * scale
    for place in range(count + 1):
        j = free[place - 1] if place else response
        along = change[new, j]
        new_square = 0.0
        cross = 0.0
        for i in range(length):
            value = vectors[old, j, i] - along * vectors[old, pivot, i]
            vectors[new, j, i] = value
            new_square += value * value
            cross += value * vectors[new, response, i]
        square[new, j] = new_square
        change[new, j] = cross * cross / new_square


@kernel
def _products(vectors: Floats, free: Integers, count: int, gram: Floats) -> None:
    """The products among the free vectors and the response."""
    for a in range(count + 1):
        j = free[a] if a < count else len(free)
        for b in range(a + 1):
            k = free[b] if b < count else len(free)
            total = 0.0
            for i in range(vectors.shape[1]):
                total += vectors[j, i] * vectors[k, i]
            gram[j, k] = gram[k, j] = total


@kernel
def _may_improve(
    gram: Floats, free: Integers, count: int, best_two: float, best_three: float, work: Floats
) -> bool:
    """Can `free[count]` with one or two earlier columns beat the best? Costs a few flops a subset.

    Products lose digits, so anything close to a tie or to collinear is left to the exact search.
    """
    pivot = free[count]
    y = len(free)
    scale = 1 / gram[pivot, pivot]
    rss = gram[y, y] * (1 - 1e-9) - gram[pivot, y] ** 2 * scale
    for a in range(count):
        j = free[a]
        along = gram[pivot, j] * scale
        square = gram[j, j] - along * gram[pivot, j]
        cross = gram[y, j] - along * gram[pivot, y]
        rss_two = rss - cross * cross / square
        if square <= 1e-6 * gram[j, j] or rss_two < max(best_two, best_three):
            return True
        work[0, a] = gram[pivot, j]
        work[1, a] = square - 1e-8 * gram[j, j]
        work[2, a] = cross
        shrink = 1 / square
        improves = False
        for b in range(a):
            product = gram[j, np.uintp(free[b])] - along * work[0, b]
            rest = work[2, b] - product * shrink * cross
            improves |= rest * rest > (rss_two - best_three) * (work[1, b] - product * product * shrink)
        if improves:
            return True
    return False


@kernel
def search(
    adding: Side, dropping: Side, tree: Tree, ceiling: Floats, aliased: float, tie: float,
    best: Floats, members: Integers, level: int, steps: int,
) -> int:  # fmt: skip
    """Go on for `steps` nodes from `level`. Return the level reached, which is -1 at the end.

    `best[size]` is the RSS to beat, and `members[size]` its columns. A diagonal matrix of `ceiling` is
    at least the inverse of X'X, so dropping several columns costs at least a share of their sum.
    """
    free, remaining, chosen, source, floor, gram, work = tree
    response = len(free)
    largest = len(best) - 1
    for _ in range(steps):
        if level < 0:
            break
        free_count = remaining[level]
        dropped = chosen[level]
        if dropped >= 0:
            floor[level] += dropping.change[source[level], dropped]
            if level + 2 > largest or free_count < 2 or floor[level] >= best[level + 2]:
                level -= 1
                continue
            spare = 2 * level + (source[level] == 2 * level)  # Two slots a level: in place is slower.
            _project(dropping, source[level], spare, dropped, free, free_count)
            source[level] = spare

        slot = source[level]
        share = 1.0
        for place in range(free_count):  # An insertion sort by cost: the order changes little between nodes.
            j = free[place]
            share = min(share, dropping.square[slot, j] / ceiling[j])
            at = place
            while at > 0 and dropping.change[slot, free[at - 1]] > dropping.change[slot, j]:
                free[at] = free[at - 1]
                at -= 1
            free[at] = j

        # Subsets of size level + 1 were tried on entering this node. See if a larger size can improve.
        can_improve = False
        largest_cost = 0.0
        total_cost = 0.0
        for place in range(free_count - 1):
            size = level + free_count - place
            if size <= largest and floor[level] + max(largest_cost, share * total_cost) < best[size]:
                can_improve = True
                break
            largest_cost = dropping.change[slot, free[place]]
            total_cost += largest_cost
        if not can_improve:
            level -= 1
            continue

        screened = level + 3 == largest  # Nearly all subsets lie in the last three levels.
        if screened and dropped < 0:
            _products(adding.vectors[level], free, free_count, gram)
        free_count -= 1
        remaining[level] = free_count
        chosen[level] = free[free_count]
        if adding.square[level, free[free_count]] < aliased:
            continue
        if screened and not _may_improve(gram, free, free_count, best[largest - 1], best[largest], work):
            continue
        _project(adding, level, level + 1, free[free_count], free, free_count)
        level += 1
        remaining[level] = free_count
        chosen[level] = -1
        source[level] = slot
        floor[level] = floor[level - 1]
        for place in range(free_count):
            j = free[place]
            rss = adding.square[level, response] - adding.change[level, j]
            if rss < best[level + 1] and adding.square[level, j] >= aliased:
                best[level + 1] = rss - tie * adding.square[level, response]
                for i in range(level):
                    members[level + 1, i] = chosen[i]
                members[level + 1, level] = j
    return level
