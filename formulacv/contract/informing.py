"""Finds the estimates that only one or two clusters inform, whose clustered tests are invalid.

A fit makes the residuals of such clusters cancel, so the standard error misses most of the variance, however
many rows there are. Under Driscoll and Kraay's covariance, the periods take the place of the clusters.
"""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from formulacv.formula.values import Floats
from formulacv.parallel import serial_blas
from formulacv.resampling.ids import codes
from formulacv.sample.sample import Sample
from formulacv.solvers.group_sums import sums_by

if TYPE_CHECKING:
    from formulacv.contract.parametric import Parametric

# From this many clusters on, a test needs the first effective number of them. With fewer it needs the
# second, since clusters of unequal size would often fall short of the first.
_MANY = 20
_LEAST_OF_MANY = 3.0
_LEAST_OF_FEW = 1.25


@serial_blas()
def few_inform(fit: "Parametric", combinations: Floats) -> NDArray[np.bool_]:
    """For each row's whitened combination, whether too few clusters of some grouping inform it.

    With g each cluster's sum of squared influences, the effective number of clusters is (sum g)^2 / sum g^2.
    """
    covariance = fit.covariance
    few = np.zeros(len(combinations), bool)
    if covariance is None or not (covariance.groups or covariance.clusters) or not combinations.size:
        return few
    # Scaled, so that a column in tiny units does not overflow when squared.
    combinations = np.nan_to_num(combinations)
    combinations = combinations / np.abs(combinations).max(axis=1, keepdims=True, initial=1e-300)
    squares_on = partial(_squared_influence, fit, combinations)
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


def _squared_influence(whole: "Parametric", combinations: Floats, share: Sample) -> tuple[Floats, Any]:
    fit = whole.on(share)
    influence = fit.row_influence(combinations)
    return np.square(influence, out=influence), fit.weighted_rows
