"""Sandwich covariances, with the small-sample factors of R's sandwich package.

They are formed for the orthonormal columns, whose bread is the identity, so raw powers lose no digits.
"""

from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, DataError, FitError, check_choice, check_count, listed, warn
from formulacv.formula.parser import parse_expression
from formulacv.formula.values import Floats
from formulacv.parallel import serial_blas
from formulacv.resampling.schemes import codes

MAX_WAYS = 4


@dataclass(frozen=True, eq=False)
class Covariance:
    matrix: Floats
    label: str
    clusters: tuple[Any, ...] = ()
    lag: int | None = None


@serial_blas()
def sandwich(fit: Any, type: str | None, cluster: Any, lag: int | None, adjust: bool) -> Covariance:
    check_request(fit, type, cluster, lag, adjust)
    if cluster is not None:
        # vcovCL's own defaults.
        return _clustered(fit, cluster, type or ("HC0" if hasattr(fit, "family") else "HC1"))
    if type == "HAC":
        return _newey_west(fit, lag, adjust)
    return _heteroskedastic(fit, type or "HC3")


def check_request(fit: Any, type: str | None, cluster: Any, lag: int | None, adjust: bool) -> None:
    if type is not None:
        check_choice("type", type, ["HC0", "HC1", "HC2", "HC3", "HAC"] if cluster is None else ["HC0", "HC1"])
    if type != "HAC" and (lag is not None or adjust):
        raise ArgumentError("lag= and adjust= belong to robust('HAC', lag=...).")
    if fit.df_residual == 0:
        raise FitError("the fit is saturated, so it has no residuals to estimate a covariance from.")


def _multipliers(fit: Any) -> Floats:
    """A row's contribution to the estimating equations is this times its columns."""
    weights, residuals = fit.working
    return residuals if weights is None else residuals * weights


def all_scores(fit: Any) -> tuple[Floats, Any]:
    """The contributions of the rows that have weight, and which those are."""
    scores, weights = fit.linear.orthonormal(fit.sample), fit.working[0]
    scores *= _multipliers(fit)[:, None]
    counted = slice(None) if weights is None or weights.all() else weights > 0
    return scores[counted], counted


def _heteroskedastic(fit: Any, type: str) -> Covariance:
    factor: Floats | float = np.sqrt(fit.nobs / fit.df_residual) if type == "HC1" else 1.0
    if type in ("HC2", "HC3"):
        if (alone := fit.leverage > 1 - 1e-9).any():
            raise FitError(
                f"{type} divides by 1 - leverage, and the rows labelled "
                f"{listed(fit.sample.index[alone].tolist())} have leverage 1 (each may be alone in its "
                "level). Use HC1, or leave those rows out."
            )
        factor = (1 - fit.leverage) ** (-0.5 if type == "HC2" else -1.0)
    scale = _multipliers(fit) * factor

    def squares(z: Floats, chunk: slice) -> Floats:
        scores = fit.linear.whitened(z) * scale[chunk, None]
        return scores.T @ scores

    meat = reduce(np.add, fit.linear.over_rows(squares, fit.sample.frame, fit.sample.rows))
    return Covariance(meat, f"heteroskedasticity-robust ({type})")


def _newey_west(fit: Any, lag: int | None, adjust: bool) -> Covariance:
    from statsmodels.stats.sandwich_covariance import S_hac_simple

    if lag is None:
        usual = int(4 * (fit.nobs / 100) ** (2 / 9))
        raise ArgumentError(f"robust('HAC') needs lag=; a common rule gives lag={usual} for {fit.nobs} rows.")
    if check_count("lag", lag, 0) >= fit.nobs:
        raise ArgumentError(f"lag must be less than the {fit.nobs} rows; got {lag}.")
    meat = S_hac_simple(all_scores(fit)[0], int(lag))
    return Covariance(
        meat * (fit.nobs / fit.df_residual if adjust else 1), f"Newey-West, lag {int(lag)}", lag=int(lag)
    )


def _clustered(fit: Any, cluster: Any, type: str) -> Covariance:
    ways = _ways(cluster, fit)
    scores, counted = all_scores(fit)
    ids = [codes("cluster", fit.sample.vector("cluster", way).iloc[counted], sort=False) for way in ways]
    return by_cluster(fit, scores, ids, ways, type)


def by_cluster(fit: Any, scores: Floats, ids: list[Any], ways: list[Any], type: str) -> Covariance:
    """From the scores of rows, or their sums within clusters, and each one's id in each of the `ways`."""
    meat = np.zeros((fit.rank, fit.rank))
    for size in range(1, len(ids) + 1):
        for first, *others in combinations(ids, size):
            for other in others:
                first = pd.factorize(first * (other.max() + 1) + other)[0]
            if (groups := first.max() + 1) < 2:
                raise DataError("cluster has only one group in the rows used; it needs at least two.")
            sums = np.array([np.bincount(first, column) for column in scores.T]).reshape(fit.rank, groups)
            meat -= (-1) ** size * groups / (groups - 1) * (sums @ sums.T)
    if type == "HC1":
        meat *= (fit.nobs - 1) / fit.df_residual
    root = fit.linear.as_written(fit.linear.whitener)
    if len(ids) > 1 and (np.einsum("ij,ij->i", root @ meat, root) < 0).any():
        warn(
            "multi-way clustering gave some coefficients a negative variance, so their SEs are NaN, as in R."
        )
    names = (way.strip("~ ") if isinstance(way, str) else "the given ids" for way in ways)
    counts = (f"{name} ({one.max() + 1:,} groups)" for name, one in zip(names, ids))
    return Covariance(meat, f"clustered by {' and '.join(counts)}", tuple(ways))


def _ways(cluster: Any, fit: Any) -> list[Any]:
    """The groupings in a column, a vector, a list or frame of them, or "~ firm + year"."""
    ways, table = [cluster], fit.sample.frame.table
    if isinstance(cluster, pd.DataFrame):
        ways = [column for _, column in cluster.items()]
    elif isinstance(cluster, list | tuple) and len(cluster) != len(table):
        ways = list(cluster) if all(isinstance(way, str) or np.ndim(way) for way in cluster) else ways
    elif isinstance(cluster, str) and cluster not in table:
        node = parse_expression(cluster.strip().removeprefix("~"))
        if node.kind == "chain" and set(node.value) == {"+"}:
            ways = [arg.text for arg in node.args]
    if not 1 <= len(ways) <= MAX_WAYS:
        raise ArgumentError(
            f"cluster takes 1 to {MAX_WAYS} groupings, or one id a row; got {len(ways)} items."
        )
    return ways
