"""Clustered covariances, in one way or several."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from formulacv.contract.covariance import Covariance, inverse_root
from formulacv.contract.parametric import Parametric
from formulacv.covariance.bias_reduced import bias_reduced
from formulacv.errors import ArgumentError, DataError, warn
from formulacv.formula.values import Floats, Rows
from formulacv.inputs import Column
from formulacv.resampling.ids import codes
from formulacv.sample.arguments import expression
from formulacv.sample.copies import told_apart
from formulacv.sample.sample import Sample
from formulacv.solvers.arrays import Integers
from formulacv.solvers.group_sums import sums_by

MAX_WAYS = 4
# Below this many clusters, the usual clustered test rejects too often.
FEW_CLUSTERS = 30


def clustered(
    fit: Parametric,
    cluster: Column | None,
    type: str,
    cadjust: bool = True,
    own: bool = True,
    multi0: bool = False,
) -> Covariance:
    """The covariance of a fit whose errors may be correlated within the groups of `cluster`.

    Without `cadjust`, each grouping's part is smaller by (G - 1) / G. Without `own`, the rules for several
    groupings are the sandwich package's, whatever the fit. With `multi0`, the term for the crossing of all
    the groupings is the rows' own, with no small-sample factor.
    """
    ways = groupings(cluster, fit.sample)
    df_of = None
    as_fixest = own and fit.conventions.clusters_as_fixest
    fit.check_clusters(ways)
    if type == "CR2" and len(ways) > 1:
        raise ArgumentError("CR2 takes one grouping. For several, use 'HC2', 'HC3' or the default.")
    if type in ("HC0", "HC1"):
        scores, columns = fit.sample.group_sums("cluster", ways, partial(weighted_scores, fit))
        ids = [codes("cluster", column, sort=False) for column in columns]
    else:
        ids = [cluster_ids(fit, way) for way in ways]
    if fit.sample.has_rows:
        ids = [told_apart(groups, fit.sample, fit.weighted_rows) for groups in ids]
    meat = np.zeros((fit.bread_root.shape[1],) * 2)
    counts = [int(groups.max()) + 1 for groups in ids]
    crossings = list(_crossings(ids))
    last_sign = crossings.pop()[0] if multi0 and len(ids) > 1 else 0
    for sign, groups, count in crossings:
        if type in ("HC0", "HC1"):
            count = min(counts) if as_fixest else count
            sums = sums_by(groups, scores) * np.sqrt(count / (count - 1))
        else:
            sums, df_of = bias_reduced(fit, groups, type)
        meat = meat + sign * (1 if cadjust else 1 - 1 / count) * (sums.T @ sums)
    if type == "HC1":
        meat *= (fit.nobs - 1) / fit.df_within(ids)
    if last_sign:
        meat += last_sign * np.sum(fit.over_scores(lambda scores, _: scores.T @ scores), axis=0)
    if len(ids) > 1 and as_fixest:
        meat = _positive(meat, fit.bread_root[~fit.undefined])
    elif len(ids) > 1 and (np.einsum("ij,ij->i", fit.bread_root @ meat, fit.bread_root) < 0).any():
        warn(
            "multi-way clustering gave some coefficients a negative variance, so their SEs are NaN, as in R."
        )
    names = [_name_of(way, fit) for way in ways]
    label = "clustered by " + " and ".join(f"{name} ({n:,} groups)" for name, n in zip(names, counts))
    short = "by " + " & ".join(names).replace("the given ", "")
    advice = ""
    if type not in ("HC0", "HC1"):
        label = f"{type}, {label}" + ", Satterthwaite's df" * (type == "CR2")
        short = f"{type} {short}"
    elif min(counts) < FEW_CLUSTERS:
        advice = "With so few clusters, these tests reject too often."
        if fit.is_least_squares:
            advice += "\nUse robust('CR2', cluster=...) or wild_bootstrap."
    kept = tuple(ids) if fit.sample.has_rows else ()
    return Covariance(
        meat, label, min(counts) - 1, tuple(ways), short=short, df_of=df_of, advice=advice, groups=kept
    )


def _name_of(way: object, fit: Parametric) -> str:
    if isinstance(way, str):
        return way.strip("~ ")
    return "the given ids" if way is not fit.independent_units else str(pd.Series(way).name)


def _positive(meat: Floats, root: Floats) -> Floats:
    """The meat at which the coefficients' covariance has zeros for its negative eigenvalues."""
    if not meat.size or (sizes := np.linalg.eigvalsh(meat))[0] >= -1e-12 * sizes[-1]:
        return meat
    warn("the multi-way covariance had negative eigenvalues, which are set to zero, as in fixest.")
    back = inverse_root(root)
    return meat - back @ negative_part(root @ meat @ root.T) @ back.T


def negative_part(matrix: Floats) -> Floats:
    """What a symmetric matrix's negative eigenvalues add to it."""
    from scipy.linalg.lapack import dgejsv

    # Jacobi's SVD keeps every digit when coefficients are in very different units, and `eigh` keeps none.
    sizes, _, vectors, (up, down, *_), *_ = dgejsv(matrix, joba=2, jobr=0)
    return (matrix - (vectors * (sizes * up / down)) @ vectors.T) / 2


def cluster_ids(fit: Parametric, way: object) -> Integers:
    """The cluster, from 0, of each row that has weight."""
    column = fit.sample.capturing("cluster", way).vector("cluster", way, ids=True)
    return codes("cluster", column.iloc[fit.weighted_rows], sort=False)


def count_of(groups: Integers) -> int:
    """The number of clusters, which must be at least two."""
    if (count := int(groups.max()) + 1) < 2:
        raise DataError("cluster has only one group in the rows used; it needs at least two.")
    return count


def _crossings(ids: list[Integers]) -> Iterator[tuple[int, Integers, int]]:
    """Each crossing of the groupings, with its sign in the sum (A + B - AB) and its number of groups."""
    for size in range(1, len(ids) + 1):
        for first, *others in combinations(ids, size):
            for other in others:
                first = pd.factorize(first * (other.max() + 1) + other)[0]
            yield -((-1) ** size), first, count_of(first)


def groupings(cluster: Column | None, sample: Sample) -> list[Column]:
    """The groupings in a column, a vector, a list or frame of them, or "~ firm + year"."""
    ways: list[Any] = [cluster]
    if isinstance(cluster, pd.DataFrame):
        ways = [column for _, column in cluster.items()]
    elif isinstance(cluster, list | tuple) and len(cluster) != len(sample.table):
        ways = list(cluster) if all(isinstance(way, str) or np.ndim(way) for way in cluster) else ways
    elif (node := expression("cluster", cluster, sample.table)) and node.kind == "chain":
        ways = [arg.text for arg in node.args] if set(node.value) == {"+"} else ways
    if not 1 <= len(ways) <= MAX_WAYS:
        raise ArgumentError(
            f"cluster takes 1 to {MAX_WAYS} groupings, or one id a row; got {len(ways)} items."
        )
    return ways


def weighted_scores(whole: Parametric, share: Sample) -> tuple[Floats, Rows]:
    """The scores of a share's rows that have weight, and which rows those are."""
    fit = whole.on(share)
    return fit.scores()[fit.weighted_rows], fit.weighted_rows
