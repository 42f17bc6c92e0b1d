"""What the rows leave undetermined about effects that have varying slopes.

Null vectors now depend on the covariates' values. In `firm[year] + year`, a trend that all firms share can
move into the years' effects. So they are found numerically, and not from which levels the rows connect.
"""

from functools import cached_property

import numpy as np

from formulacv.solvers.absorb.effects import Effects
from formulacv.solvers.absorb.equations import Equations
from formulacv.solvers.absorb.lanes import LANES
from formulacv.solvers.absorb.rank import Freedom
from formulacv.solvers.arrays import Floats, Mask

# With this many null vectors or more, they are counted by a factorisation and not one by one.
_MOST_PROBES = 16


def freedom_of(equations: Equations) -> Freedom:
    """The null vectors of any effects."""
    return SlopedFreedom(equations) if equations.effects.has_slopes else Freedom(equations)


class SlopedFreedom(Freedom):
    """`nullity` and `probes` leave out the slopes that their own level's rows cannot estimate."""

    def __init__(self, equations: Equations) -> None:
        super().__init__(equations)
        weights = equations.given
        weighted = self.effects if weights is None or weights.all() else self.effects.at(weights > 0)
        self.present = weighted.counts > 0
        self.lacking = self.present & (equations.totals == 0)

    @cached_property
    def _intercepts(self) -> Freedom:
        return Freedom(Equations(self.effects.only(self.effects.intercepts), self.equations.given))

    @cached_property
    def _null_vectors(self) -> Floats:
        """Independent null vectors, on the levels outside the leading factor, up to `_MOST_PROBES`."""
        roots = np.sqrt(self.equations.totals[self.effects.others])[:, None]
        inverse_roots = 1 / np.where(roots > 0, roots, np.inf)
        random = np.random.default_rng(0)
        found = np.zeros((len(roots), 0))
        independent = found
        while len(roots) and independent.shape[1] == found.shape[1] < _MOST_PROBES:
            guesses = random.normal(size=(len(roots), LANES)) * inverse_roots
            found = np.hstack([found, roots * self.equations.null_part(guesses)])
            vectors, sizes, _ = np.linalg.svd(found, full_matrices=False)
            candidates = vectors[:, sizes > 1e-4] * inverse_roots
            # The solver's own error may be among those, but it changes the fit, and a null vector does not.
            squares, combinations = np.linalg.eigh(self.equations.squares_left(candidates))
            independent = candidates @ combinations[:, squares < 1e-10]
        return independent

    @cached_property
    def nullity(self) -> int:
        found = self._null_vectors.shape[1]
        if found < _MOST_PROBES:
            return found
        exact = self.equations.zero_pivots()
        if exact is not None:
            return exact
        # Too large to factor, so only what the intercepts show is counted, as other programs do.
        return max(found, self._intercepts.nullity if self.effects.intercepts else 0)

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self.equations.totals)) - self.nullity

    @property
    def is_tied(self) -> bool:
        return self.nullity > max(len(self.effects.intercepts) - 1, 0)

    @cached_property
    def probes(self) -> Floats:
        if not self.is_tied:
            return np.zeros((self.effects.levels, 0))
        # At this scale, each effect's part in a row's sum is about 1.
        return self.equations.completed(self._null_vectors * np.sqrt(self.equations.weights.sum()))

    def referenced(self, effects: Floats) -> Floats:
        """The intercepts get `lm`'s zeros, and a level that lacks a slope gets the average of the others'."""
        effects = self._filled(effects, with_average=True)
        spans = self.effects.spans
        if len(self.effects.intercepts) > 1:
            places = np.r_[tuple(spans[effect] for effect in self.effects.intercepts)]
            effects[places] = self._intercepts.referenced(effects[places])
        return effects

    def reported(self, effects: Floats) -> Floats:
        """As in `lm`, a slope with no estimate is NaN, and its level's other effects are those without it."""
        return np.where(self.lacking, np.nan, self._filled(effects, with_average=False))

    def _filled(self, effects: Floats, with_average: bool) -> Floats:
        """The same fit, in which each slope that is `lacking` is its effect's average, or else zero."""
        effects = effects.copy()
        for span in reversed(self.effects.spans):
            if self.lacking[span].any():
                counts = self.effects.counts[span] * (self.equations.totals[span] > 0)
                target = np.average(effects[span], weights=counts) if with_average and counts.any() else 0
                change = np.zeros(len(effects))
                change[span] = np.where(self.lacking[span], target - effects[span], 0)
                effects += self.equations.as_given(change)
        return effects

    def undetermined(self, located: Effects) -> Mask:
        return super().undetermined(located) | self.equations.orthogonal.needs(self.lacking, located)
