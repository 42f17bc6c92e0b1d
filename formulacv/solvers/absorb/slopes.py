"""Makes a factor's covariates orthogonal within each of its levels, by Gram and Schmidt's method.

A level's intercept and slopes can then be solved for one at a time, and a trend in calendar years loses no
more digits than one that starts at zero.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from formulacv.solvers.absorb import kernels, slope_kernels
from formulacv.solvers.absorb.effects import Effects
from formulacv.solvers.arrays import Floats, Mask

# A level has no slope if the earlier effects leave less than this share of its covariate's sum of squares.
_LEAST_SHARE = 1e-22


def for_kernels(covariates: Iterable[Floats | None]) -> tuple[Floats, ...]:
    """The covariates, with an empty array for each intercept."""
    return tuple(np.empty(0) if covariate is None else covariate for covariate in covariates)


@dataclass(frozen=True, eq=False)
class Orthogonal:
    """How each covariate was made orthogonal to the earlier effects of its factor."""

    effects: Effects
    # The weighted sum of squares that is left in each level. It is 0 where the slope has no estimate.
    totals: Floats
    # For an effect and a later one of its factor: how much of the first each level took from the second.
    multiples: dict[tuple[int, int], Floats]

    @classmethod
    def of(cls, effects: Effects, weights: Floats) -> tuple["Orthogonal", Effects]:
        """Also gives the effects with their orthogonal covariates."""
        totals = np.zeros(effects.levels)
        multiples: dict[tuple[int, int], Floats] = {}
        covariates = list(effects.covariates)
        for effect, (codes, span) in enumerate(zip(effects.codes, effects.spans)):
            given = effects.covariates[effect]
            if given is None:
                kernels.tally(codes, weights, totals)
                continue
            left = given.copy()
            before = np.zeros(effects.levels)
            slope_kernels.add_up((codes,), (left,), weights, left, before)
            # The second round removes the first one's rounding error.
            for earlier in 2 * list(range(effects.factors.index(effects.factors[effect]), effect)):
                taken = np.zeros(effects.levels)
                own = (effects.codes[earlier],), for_kernels([covariates[earlier]]), weights, left, taken
                slope_kernels.add_up(*own)
                taken /= np.where(totals > 0, totals, np.inf)
                slope_kernels.take_off(*own)
                multiples[earlier, effect] = (
                    multiples.get((earlier, effect), 0) + taken[effects.spans[earlier]]
                )
            slope_kernels.add_up((codes,), (left,), weights, left, totals)
            flat = (totals <= _LEAST_SHARE * before) & (totals > 0)
            if flat[span].any():
                totals[flat] = 0
                left[flat[codes]] = 0
            covariates[effect] = left
        return cls(effects, totals, multiples), effects.with_covariates(covariates)

    def as_given(self, values: Floats) -> Floats:
        """Turn the effects of the orthogonal covariates into those of the given ones, in place.

        `values` has a row for each level.
        """
        spans = self.effects.spans
        for (earlier, later), multiple in reversed(self.multiples.items()):
            values[spans[earlier]] -= (multiple * values[spans[later]].T).T
        return values

    def applied_to(self, located: Effects) -> Effects:
        """Other rows, with the same changes made to their covariates. A new level's stay as they are."""
        covariates = list(located.covariates)
        for (earlier, later), multiple in self.multiples.items():
            by_level = np.zeros(located.levels + len(located.codes))
            by_level[located.spans[earlier]] = multiple
            taken = by_level[located.codes[earlier]]
            left = covariates[later]
            assert left is not None, "only a factor's first effect can be an intercept"
            covariates[later] = left - located.with_covariates(covariates).times(earlier, taken)
        return located.with_covariates(covariates)

    def needs(self, lacking: Mask, located: Effects) -> Mask:
        """Which rows' predictions depend on the slopes of the levels that are `lacking` one."""
        lacking = np.append(lacking, [False] * len(located.codes))
        found = np.zeros(located.n, bool)
        for codes, given, left in zip(located.codes, located.covariates, self.applied_to(located).covariates):
            if given is not None and left is not None:
                found |= lacking[codes] & (np.abs(left) > 1e-10 * np.abs(given))
        return found
