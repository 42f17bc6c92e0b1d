"""Which level of each effect each row has, and the rows that tell nothing about the slopes."""

from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import pairwise
from operator import iadd, ior
from typing import Any

import numpy as np
from numpy.typing import NDArray

from formulacv.parallel import in_threads
from formulacv.solvers.absorb import kernels
from formulacv.solvers.arrays import Floats, Mask, Positions, Unsigned

Codes = tuple[Unsigned, ...]

# From this many rows on, a pass takes longer than handing it to a thread.
TALL = 2**17


class Effects:
    """Several effects on the same rows. Their levels are numbered in one run, the first effect's first.

    An effect gives each level of a factor an intercept, or a slope on a *covariate*. `factors` numbers each
    effect's factor. The effects of one factor are next to each other, with any intercept first.

    The factor with the most parameters *leads*: it is solved for exactly, on rows that are sorted by it.
    """

    def __init__(
        self,
        codes: Codes,
        sizes: Sequence[int],
        covariates: Sequence[Floats | None] = (),
        factors: Sequence[int] = (),
    ) -> None:
        self.codes = codes
        self.sizes = list(sizes)
        self.covariates = list(covariates) or [None] * len(codes)
        self.factors = list(factors or range(len(codes)))
        self.intercepts = [effect for effect, covariate in enumerate(self.covariates) if covariate is None]
        self.has_slopes = len(self.intercepts) < len(codes)
        self.n = len(codes[0])
        bounds = np.cumsum([0, *sizes]).tolist()
        self.spans = [slice(start, stop) for start, stop in pairwise(bounds)]
        self.levels = bounds[-1]
        lead_factor = np.bincount(self.factors, self.sizes).argmax()
        # The leading factor's effects, the first of them, and their levels.
        self.leads = [effect for effect, factor in enumerate(self.factors) if factor == lead_factor]
        self.lead = self.leads[0]
        self.leading = slice(bounds[self.lead], bounds[self.leads[-1] + 1])
        self.others = np.delete(np.arange(self.levels), self.leading)
        self.mapper = in_threads if self.n > TALL else map

    @classmethod
    def of(
        cls,
        ids: Sequence[NDArray[np.integer]],
        sizes: Sequence[int],
        covariates: Sequence[Floats | None] = (),
        factors: Sequence[int] = (),
    ) -> "Effects":
        """From `ids` that count from zero in each effect. A level may have no rows."""
        firsts = np.cumsum([0, *sizes], dtype=np.uint32)
        shifted = (
            np.add(codes, first, dtype=np.uint32, casting="unsafe") for codes, first in zip(ids, firsts)
        )
        return cls(tuple(shifted), sizes, covariates, factors)

    def __reduce__(self) -> tuple[type["Effects"], tuple[object, ...]]:
        return Effects, (self.codes, self.sizes, self.covariates, self.factors)

    def at(self, rows: Positions | Mask) -> "Effects":
        """The same effects and levels, on some of the rows."""
        covariates = [None if covariate is None else covariate[rows] for covariate in self.covariates]
        return Effects(tuple(levels[rows] for levels in self.codes), self.sizes, covariates, self.factors)

    def only(self, chosen: Sequence[int]) -> "Effects":
        """Some of the effects, with their levels numbered afresh."""
        sizes = [self.sizes[effect] for effect in chosen]
        shifts = np.array([self.spans[effect].start for effect in chosen]) - np.cumsum([0, *sizes[:-1]])
        return Effects(
            tuple(self.codes[effect] - np.uint32(shift) for effect, shift in zip(chosen, shifts)),
            sizes,
            [self.covariates[effect] for effect in chosen],
            [self.factors[effect] for effect in chosen],
        )

    def with_covariates(self, covariates: Sequence[Floats | None]) -> "Effects":
        """The same levels, with slopes on other covariates."""
        return Effects(self.codes, self.sizes, covariates, self.factors)

    @cached_property
    def counts(self) -> Unsigned:
        """The number of rows in each level."""
        counts = np.zeros(self.levels, np.uint32)
        for levels in self.codes:
            kernels.count(levels, counts)
        return counts

    def times(self, effect: int, values: Floats) -> Floats:
        """`values`, which has a value or a row of values for each row, times an effect's covariate."""
        covariate = self.covariates[effect]
        return values if covariate is None else (values.T * covariate).T

    def total(self, effects: Floats) -> Floats:
        """Each row's sum of `effects`, which has a value or a row of values for each level."""
        parts = (self.times(at, effects.take(levels, axis=0)) for at, levels in enumerate(self.codes))
        return reduce(iadd, parts)

    def in_any(self, marked: Mask) -> Mask:
        """Which rows have one of the `marked` levels."""
        return reduce(ior, (marked.take(levels) for levels in self.codes))

    def with_slopes(self, marked: Mask) -> Mask:
        """The `marked` levels, and the slopes that belong to the marked intercepts."""
        marked = marked.copy()
        for span, factor in zip(self.spans, self.factors):
            marked[span] |= marked[self.spans[self.factors.index(factor)]]
        return marked

    @cached_property
    def starts(self) -> Unsigned:
        """Where each leading level's rows start among the sorted rows, and where the last ends."""
        return np.append(np.uint32(0), np.cumsum(self.counts[self.spans[self.lead]], dtype=np.uint32))

    @cached_property
    def order(self) -> Unsigned:
        """The rows' numbers, sorted by the leading factor."""
        order = np.empty(self.n, np.uint32)
        kernels.sort_rows(self.codes[self.lead], self.starts.copy(), self.leading.start, order)
        return order

    def sorted(self, values: NDArray[Any]) -> NDArray[Any]:
        """`values`, which has one for each row, in the order of the leading factor."""
        return kernels.gather(values, self.order, np.empty_like(values))

    @cached_property
    def sorted_others(self) -> Codes:
        """The other factors' effects on the sorted rows, numbered by their places in `others`."""
        others = []
        for effect, levels in enumerate(self.codes):
            if effect not in self.leads:
                others.append(self.sorted(levels))
            if effect > self.leads[-1]:
                others[-1] -= np.uint32(self.leading.stop - self.leading.start)
        return tuple(others)


def informative(effects: Effects, inside: Sequence[Mask] = ()) -> NDArray[np.int8] | None:
    """Marks with 1 the singletons, and with 2 the rows of levels at a bound; None if there are none.

    `inside` has a mask for each bound of the response, of the rows that are not at it. Only intercepts
    count. Dropping such rows can make more of them, so it is repeated until none is left.
    """
    if not effects.intercepts:
        return None
    if effects.has_slopes:
        effects = effects.only(effects.intercepts)
    marks = np.zeros(effects.n, np.int8)
    kept = np.ones(effects.n, bool)
    counts = effects.counts
    while True:
        before = counts
        for off_bound in inside:
            at_bound = (effects.at(kept & off_bound).counts == 0) & (counts > 0)
            if at_bound.any():
                lost = kept & effects.in_any(at_bound)
                marks[lost] = 2
                kept[lost] = False
                counts = counts - effects.at(lost).counts
        if (counts == 1).any():
            counts = counts.copy()
            kernels.drop_singletons(effects.codes, counts, kept)
            marks[~kept & (marks == 0)] = 1
        if counts is before or not inside:
            return None if counts is effects.counts else marks
