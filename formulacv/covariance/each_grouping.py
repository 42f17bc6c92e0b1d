"""Multi-way clustering in which each grouping has its own small-sample factor."""

from dataclasses import replace

from formulacv.contract.covariance import Covariance
from formulacv.contract.parametric import Parametric
from formulacv.covariance.clusters import _crossings, _positive
from formulacv.covariance.sandwich import sandwich
from formulacv.inputs import Column


def with_own_factors(fit: Parametric, cluster: Column | None) -> Covariance:
    """fixest's "conventional" covariance: each crossing of the groupings is scaled by its own G / (G - 1)."""
    found = sandwich(fit, "HC0", cluster)
    meat = 0 * found.matrix
    for sign, groups, count in _crossings(list(found.groups)):
        sums = fit.score_sums(groups)
        meat += sign * count / (count - 1) * (sums.T @ sums)
    return replace(found, matrix=_positive(meat, fit.bread_root[~fit.undefined]))
