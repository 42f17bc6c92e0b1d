"""What the rows leave undetermined about the effects: their rank, their reference levels, and predictions.

A *null vector* gives each level a number so that every row's numbers add up to zero. Adding one to the
effects changes no fitted value. There is always one for each effect after the first, and there are more if
the levels fall into sets that no row connects, or if effects are nested or tied, like age, period and cohort.
"""

from functools import cached_property
from itertools import combinations

import numpy as np

from formulacv.jit import kernel
from formulacv.solvers.absorb import kernels
from formulacv.solvers.absorb.effects import Effects
from formulacv.solvers.absorb.equations import Equations
from formulacv.solvers.absorb.kernels import root
from formulacv.solvers.absorb.peeling import nullity
from formulacv.solvers.arrays import Floats, Mask, Unsigned

# How many of the rows before it in its leading level each row is compared with.
_WINDOW = 3


class Freedom:
    """The null vectors of some effects, on the rows whose weight is above zero."""

    def __init__(self, equations: Equations) -> None:
        self.equations = equations
        self.effects = equations.effects
        self.present = equations.totals > 0

    @cached_property
    def _merged(self) -> tuple[Unsigned, int, bool]:
        """Sets of levels on which every null vector is constant, their count, and whether that says all."""
        effects = self.effects
        parent = np.arange(len(self.effects.others), dtype=np.uint32)
        sets = int(self.present[effects.others].sum())
        if not sets:
            return parent, 0, True
        weights = self.equations.sorted_weights
        sets, complete = _merge(effects.starts, effects.sorted_others, weights, parent, sets)
        return parent, sets, complete

    @cached_property
    def nullity(self) -> int:
        """The number of independent null vectors, which is how many levels must be references."""
        effects = self.effects
        parent, sets, complete = self._merged
        if complete:
            return sets
        groups = np.repeat(np.arange(len(effects.starts) - 1, dtype=np.uint32), np.diff(effects.starts))
        merged = (parent[levels] + np.uint32(len(effects.starts) - 1) for levels in effects.sorted_others)
        exact = nullity(np.column_stack([groups, *merged])[self.equations.sorted_weights > 0], effects.levels)
        if exact is not None:
            return exact
        # Too tangled to work out, so only what pairs of effects show is counted, as other programs do.
        return sum(
            max(
                len(np.unique(self.sets(earlier, later)[span][self.present[span]]))
                for earlier in range(later)
            )
            for later, span in list(enumerate(effects.spans))[1:]
        )

    @property
    def rank(self) -> int:
        """The rank of the dummies."""
        return int(self.present.sum()) - self.nullity

    @property
    def is_tied(self) -> bool:
        """Whether there are more null vectors than the one for each effect after the first."""
        return self.nullity >= len(self.effects.codes)

    def undetermined(self, located: Effects) -> Mask:
        """Which of some rows have known levels, but a sum of effects that the fit's rows do not determine."""
        if not self.probes.size:
            return np.zeros(located.n, bool)
        known = np.where(self.present[:, None], self.probes, np.nan)
        sums = located.total(np.pad(known, [(0, len(located.codes)), (0, 0)], constant_values=np.nan))
        return np.abs(sums).max(axis=1) > 1e-4

    def referenced(self, effects: Floats) -> Floats:
        """The same fit with `lm`'s zeros: each later factor's first level, and each further set's last."""
        effects = effects.copy()
        spans = self.effects.spans
        pairs = sorted(combinations(range(len(spans)), 2), key=lambda pair: -pair[1])
        for earlier, later in pairs:
            levels = spans[later].start + np.flatnonzero(self.present[spans[later]])
            if self._merged[1] == len(spans) - 1:
                shifts: Floats = np.full(len(effects), effects[levels[0]])
            else:
                sets = self.sets(earlier, later)
                reference = np.zeros(len(effects), np.intp)
                np.maximum.at(reference, sets[levels], levels)
                reference[sets[levels[0]]] = levels[0]
                shifts = effects[reference[sets]]
            effects[spans[earlier]] += shifts[spans[earlier]]
            effects[spans[later]] -= shifts[spans[later]]
        return effects

    def reported(self, effects: Floats) -> Floats:
        """The `referenced` effects as users see them."""
        return effects

    def sets(self, first: int, second: int) -> Unsigned:
        """For each level of two effects, a label of the set of levels that rows connect it to."""
        codes = self.effects.codes
        parent = np.arange(self.effects.levels, dtype=np.uint32)
        kernels.connect(codes[first], codes[second], self.equations.weights, parent)
        return parent

    @cached_property
    def probes(self) -> Floats:
        """Random null vectors, as columns. A row's prediction is identified if they add to zero on it."""
        if not self.is_tied:
            return np.zeros((self.effects.levels, 0))
        values = np.random.default_rng(0).normal(size=(self.effects.levels, 2))
        return values - self.equations.sweep(np.asfortranarray(self.effects.total(values)))[0]


@kernel
def _merge(
    starts: Unsigned, codes: tuple[Unsigned, ...], weights: Floats, parent: Unsigned, sets: int
) -> tuple[int, bool]:
    """Join two levels whenever two rows differ in nothing else, until that joins no more.

    With two effects this finds the connected sets. With more it usually ends after a few rows, with one set
    for each effect.
    """
    recent = np.empty(_WINDOW, np.int64)
    # Each round lets the next join more, but nearly all is done in the first few.
    for _ in range(8):
        previous_sets = sets
        complete = True
        for group in range(len(starts) - 1):
            seen = 0
            for row in range(starts[group], starts[group + 1]):
                if not weights[row]:
                    continue
                for back in range(min(seen, _WINDOW if len(codes) > 1 else 1)):
                    differences = 0
                    first_root = 0
                    second_root = 0
                    for levels in codes:
                        row_root = root(parent, levels[row])
                        recent_root = root(parent, levels[recent[back]])
                        if row_root != recent_root:
                            differences = differences + 1
                            first_root = row_root
                            second_root = recent_root
                    if differences == 1:
                        parent[max(first_root, second_root)] = min(first_root, second_root)
                        sets -= 1
                    complete &= differences < 2
                recent[seen % _WINDOW] = row
                seen += 1
            if sets == len(codes):
                return sets, True
        if complete or sets == previous_sets:
            break
    for level in range(len(parent)):
        parent[level] = parent[parent[level]]
    return sets, complete
