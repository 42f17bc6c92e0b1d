"""What the models of counts share: their response, their first guess, and the estimation of theta."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from formulacv.contract.families import Family
from formulacv.formula.values import Floats
from formulacv.solvers.likelihood.newton import Maximum, Objective, maximise

POISSON_LIMIT = "the counts are not overdispersed, so theta is infinite and the count model is the Poisson."


class Counts(Family):
    """Counts whose distribution is the fit's own affair. In a table, their deviance is the Poisson's."""

    has_dispersion = False

    @property
    def text(self) -> str:
        return self.name


def as_counts(y: Floats) -> np.ndarray:
    """As integers if they are whole, for which the densities are quicker."""
    whole = y.round()
    return (
        whole.astype(np.intp)
        if np.abs(y - whole).max(initial=0) < 1e-7 and whole.max(initial=0) < 2**53
        else y
    )


def first_guess(objective: Objective, slopes: Floats, among: Any = 1.0) -> tuple[Floats, float]:
    """The count part's parameters and log theta, from the regression of the counts' logs."""
    columns, _, offset = objective.indexes[0]
    y = objective.y
    weights = objective.weights * among
    with np.errstate(all="ignore"):
        mu = np.exp(slopes @ columns + (0 if offset is None else offset))
        factor = np.nan_to_num((weights @ y) / (weights @ mu), nan=1.0) or 1.0
        mu *= factor
        excess = weights @ ((y - mu) ** 2 - mu) / (weights @ mu**2)
    level = columns @ objective.weights
    return slopes + np.log(factor) * level, -np.log(min(excess, 5) if excess > 0.05 else 0.05)


def with_theta(objective: Objective, start: Floats) -> tuple[Objective, Maximum]:
    """The maximum over log theta, which is the last parameter; or the Poisson's, if that is as good."""
    found = maximise(objective, start)
    if found.converged and found.parameters[-1] < 9 and np.abs(found.flat[-1]).sum() < 1e-6:
        return objective, found
    plain = replace(
        objective, density=partial(objective.density, theta=np.inf), indexes=objective.indexes[:-1]
    )
    limit = maximise(plain, start[:-1])
    if found.parameters[-1] >= 9 and not (limit.converged and limit.value >= found.value - 1e-10):
        # With several maxima, the search above may have come nearer to the best.
        limit = maximise(plain, found.parameters[:-1])
    return (plain, limit) if limit.converged and limit.value >= found.value - 1e-10 else (objective, found)
