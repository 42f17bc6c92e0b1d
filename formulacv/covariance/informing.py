"""Finds the estimates that only one or two clusters inform, whose clustered tests are invalid.

A fit makes the residuals of such clusters cancel, so the standard error misses most of the variance, however
many rows there are. Under Driscoll and Kraay's covariance, the periods take the place of the clusters.
"""

from collections.abc import Sequence
from functools import partial
from itertools import compress
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from formulacv.covariance.clusters import sums_by
from formulacv.covariance.scored import Covariance, Scored
from formulacv.errors import listed
from formulacv.formula.values import Floats
from formulacv.parallel import serial_blas
from formulacv.resampling.ids import codes
from formulacv.sample.sample import Sample

Fitted = TypeVar("Fitted", bound=Scored)

# From this many clusters on, a test needs the first effective number of them. With fewer it needs the
# second, since clusters of unequal size would often fall short of the first.
_MANY = 20
_LEAST_OF_MANY = 3.0
_LEAST_OF_FEW = 1.25


@serial_blas()
def few_inform(fit: Scored, covariance: Covariance | None, combinations: Floats) -> NDArray[np.bool_]:
    """For each row's combination of the effects, whether too few clusters of some grouping inform it.

    With g each cluster's sum of squared pulls, the effective number of clusters is (sum g)^2 / sum g^2.
    """
    few = np.zeros(len(combinations), bool)
    if covariance is None or not (covariance.groups or covariance.clusters) or not combinations.size:
        return few
    # Scaled, so that a column in tiny units does not overflow when squared.
    combinations = np.nan_to_num(combinations)
    combinations = combinations / np.abs(combinations).max(axis=1, keepdims=True, initial=1e-300)
    squares_on = partial(_squared_pulls, fit, combinations)
    groups: Sequence[Any] = covariance.groups
    if groups:
        squares = squares_on(fit.sample)[0]
    else:
        squares, columns = fit.sample.group_sums("cluster", covariance.clusters, squares_on)
        groups = [codes("cluster", column, sort=False) for column in columns]
    for ids in groups:
        sums = sums_by(ids, squares)
        with np.errstate(invalid="ignore"):
            effective = 1 / np.square(sums / sums.sum(axis=0)).sum(axis=0)
        few |= effective < (_LEAST_OF_MANY if len(sums) >= _MANY else _LEAST_OF_FEW)
    return few


def _squared_pulls(whole: Scored, combinations: Floats, share: Sample) -> tuple[Floats, Any]:
    fit = whole.on(share)
    pulls = fit.row_pulls(combinations)
    return np.square(pulls, out=pulls), fit.counted


def settled(fit: Fitted) -> Fitted:
    """The fit, which knows its `withheld` coefficients at once if a pickle would lose its rows."""
    if not fit.sample.has_rows:
        _ = fit.withheld
    return fit


def covariance_notes(covariance: Covariance, names: Sequence[str], withheld: NDArray[np.bool_]) -> list[str]:
    """What a printout says of a covariance, and of the coefficients that it cannot test."""
    notes = [f"Standard errors: {covariance.label}", *filter(None, [covariance.advice])]
    if not withheld.any():
        return notes
    groups = "clusters" if covariance.clusters else "periods"
    remedy = "use a permutation test" if covariance.clusters else "cluster by unit"
    return [
        *notes,
        f"No p-value or interval for {listed(compress(names, withheld), 5)}.",
        f"Only one or two {groups} inform each such estimate, so its SE can be far too small.",
        f"Pool it over more {groups}, or {remedy}.",
    ]
