"""The passes over the rows. `codes` has an array for each effect, and all levels share one numbering."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from formulacv.jit import inner, kernel
from formulacv.solvers.absorb.lanes import load, plus, store, zeros
from formulacv.solvers.arrays import Floats, Mask, Unsigned


@kernel
def count(codes: Unsigned, counts: Unsigned) -> None:
    """Add each level's number of rows to `counts`."""
    for level in codes:
        counts[level] += 1


@kernel
def tally(codes: Unsigned, weights: Floats, totals: Floats) -> None:
    """Add each level's weight to `totals`."""
    for row in range(len(codes)):
        totals[codes[row]] += weights[row]


@kernel
def add_up(codes: tuple[Unsigned, ...], weights: Floats, x: Floats, sums: Floats) -> float:
    """Add each level's weighted sum of `x` to `sums`, and return the weighted sum of squares."""
    squares = 0.0
    for row in range(len(x)):
        weighted = weights[row] * x[row]
        squares += weighted * x[row]
        for levels in codes:
            sums[levels[row]] += weighted
    return squares


@kernel
def take_off(codes: tuple[Unsigned, ...], weights: Floats, x: Floats, effects: Floats) -> float:
    """Subtract each row's effects from `x`, and return the weighted sum of squares that is left."""
    squares = 0.0
    for row in range(len(x)):
        residual = x[row]
        for levels in codes:
            residual -= effects[levels[row]]
        x[row] = residual
        squares += weights[row] * residual * residual
    return squares


@kernel
def sort_rows(groups: Unsigned, ends: Unsigned, first: int, order: Unsigned) -> None:
    """A stable counting sort. `ends` comes in as each group's start."""
    for row in range(len(groups)):
        group = groups[row] - first
        order[ends[group]] = row
        ends[group] += 1


@kernel
def eliminate(
    starts: Unsigned,
    codes: tuple[Unsigned, ...],
    weights: Floats,
    sums: Floats,
    others: Floats,
    leading: Floats,
    out: Floats,
) -> None:
    """Solve for the leading effect given the others, and add up the fitted values by the others' levels.

    The rows are sorted by the leading effect, and `sums` has its weighted sums. With `sums` and `leading`
    empty the sums are zero, so `out` gains the Schur complement times `others`.
    """
    for group in range(len(starts) - 1):
        total = 0.0
        effect = load(sums, group) if len(sums) else zeros()
        for row in range(starts[group], starts[group + 1]):
            total += weights[row]
            for levels in codes:
                effect = plus(effect, -weights[row], load(others, levels[row]))
        effect = plus(zeros(), 1 / total if total else 0.0, effect)
        if len(leading):
            store(leading, group, effect)
        for row in range(starts[group], starts[group + 1] if len(out) else starts[group]):
            fitted = effect
            for levels in codes:
                fitted = plus(fitted, 1.0, load(others, levels[row]))
            for levels in codes:
                store(out, levels[row], plus(load(out, levels[row]), weights[row], fitted))


@kernel
def drop_singletons(codes: tuple[Unsigned, ...], counts: Unsigned, kept: Mask) -> None:
    """Unmark each row that is alone in a level, and then those that this leaves alone, in linear time."""
    # Once a level has one row left, the exclusive or of its rows' numbers is that row's.
    last = np.zeros(len(counts), np.int64)
    for row in range(len(kept)):
        if kept[row]:
            for levels in codes:
                last[levels[row]] ^= row
    waiting = list(np.flatnonzero(counts == 1))
    while waiting:
        level = waiting.pop()
        if counts[level] == 1:
            row = last[level]
            kept[row] = False
            for levels in codes:
                counts[levels[row]] -= 1
                last[levels[row]] ^= row
                if counts[levels[row]] == 1:
                    waiting.append(np.int64(levels[row]))


@inner
def root(parent: Unsigned, level: int) -> int:
    """The level that stands for this one's set, in a union-find forest."""
    while parent[level] != level:
        parent[level] = parent[parent[level]]
        level = parent[level]
    return level


@kernel
def connect(first: Unsigned, second: Unsigned, weights: Floats, parent: Unsigned) -> None:
    """Label each level of two effects with the lowest level that rows connect it to."""
    for row in range(len(first)):
        if weights[row]:
            first_root = root(parent, first[row])
            second_root = root(parent, second[row])
            parent[max(first_root, second_root)] = min(first_root, second_root)
    for level in range(len(parent)):
        parent[level] = parent[parent[level]]


@kernel
def is_nested(codes: Unsigned, clusters: NDArray[np.integer], seen: NDArray[np.integer]) -> bool:
    """Whether each level lies within one cluster. `seen` comes in as -1 for each level."""
    for row in range(len(codes)):
        if seen[codes[row]] >= 0 and seen[codes[row]] != clusters[row]:
            return False
        seen[codes[row]] = clusters[row]
    return True


@kernel
def gather(values: NDArray[Any], order: Unsigned, out: NDArray[Any]) -> NDArray[Any]:
    """`values[order]`, without NumPy's copy of `order` in 64 bits."""
    for place in range(len(order)):
        out[place] = values[order[place]]
    return out
