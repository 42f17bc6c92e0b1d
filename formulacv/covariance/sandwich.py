"""Sandwich covariances, with the small-sample factors of R's sandwich package.

They are formed for a fit's effects, whose bread is the identity, so each one is just its meat.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from operator import add
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, DataError, FitError, check_choice, check_count, listed, warn
from formulacv.formula.values import Floats
from formulacv.parallel import serial_blas
from formulacv.resampling.ids import codes
from formulacv.sample.arguments import expression
from formulacv.sample.sample import Sample

MAX_WAYS = 4


class Scored(Protocol):
    """What a sandwich needs of a fit. `Parametric` says what each of these is."""

    robust_type: ClassVar[str]
    cluster_type: ClassVar[str]

    @property
    def sample(self) -> Sample: ...
    @property
    def nobs(self) -> int: ...
    @property
    def df_residual(self) -> int: ...
    @property
    def root(self) -> Floats: ...
    @property
    def leverage(self) -> Floats: ...
    @property
    def counted(self) -> Any: ...
    def df_within(self, clusters: Sequence[Any]) -> int: ...
    def effect_scores(self) -> Floats: ...
    def over_scores(self, function: Callable[[Floats, slice], Any]) -> list[Any]: ...
    def on(self, share: Sample) -> Self: ...


@dataclass(frozen=True, eq=False)
class Covariance:
    """Of a fit's effects. `df` is what t and F tests that use it have."""

    matrix: Floats
    label: str
    df: float
    clusters: tuple[Any, ...] = ()
    lag: int | None = None
    # Gives the same kind of covariance for another fit to the same rows, such as a first stage.
    of: Any = None


@serial_blas()
def sandwich(fit: Scored, type: str | None, cluster: Any, lag: int | None, adjust: bool) -> Covariance:
    if type is not None:
        check_choice("type", type, ["HC0", "HC1", "HC2", "HC3", "HAC"] if cluster is None else ["HC0", "HC1"])
    if type != "HAC" and (lag is not None or adjust):
        raise ArgumentError("lag= and adjust= belong to robust('HAC', lag=...).")
    if fit.df_residual == 0:
        raise FitError("the fit is saturated, so it has no residuals to estimate a covariance from.")
    if cluster is not None:
        return _clustered(fit, cluster, type or fit.cluster_type)
    if type == "HAC":
        return _newey_west(fit, lag, adjust)
    type = type or fit.robust_type
    meat = fit.sample.reduce(partial(_squared_scores, fit, type), add)
    meat *= fit.nobs / fit.df_residual if type == "HC1" else 1
    return Covariance(meat, f"heteroskedasticity-robust ({type})", fit.df_residual)


def _squared_scores(whole: Scored, type: str, share: Sample) -> Floats:
    fit, factor = whole.on(share), None
    if type in ("HC2", "HC3"):
        if (alone := fit.leverage > 1 - 1e-9).any():
            raise FitError(
                f"{type} divides by 1 - leverage, and the rows labelled "
                f"{listed(share.index[alone].tolist())} have leverage 1 (each may be alone in its "
                "level). Use HC1, or leave those rows out."
            )
        factor = (1 - fit.leverage[:, None]) ** (-0.5 if type == "HC2" else -1.0)

    def squares(scores: Floats, chunk: slice) -> Floats:
        if factor is not None:
            scores *= factor[chunk]
        return scores.T @ scores

    return np.sum(fit.over_scores(squares), axis=0)


def _counted_scores(whole: Scored, share: Sample) -> tuple[Floats, Any]:
    """The scores of the rows that have weight, and which rows those are."""
    fit = whole.on(share)
    return fit.effect_scores()[fit.counted], fit.counted


def _newey_west(fit: Scored, lag: int | None, adjust: bool) -> Covariance:
    from statsmodels.stats.sandwich_covariance import S_hac_simple

    if lag is None:
        usual = int(4 * (fit.nobs / 100) ** (2 / 9))
        raise ArgumentError(f"robust('HAC') needs lag=; a common rule gives lag={usual} for {fit.nobs} rows.")
    if (lag := check_count("lag", lag, 0)) >= fit.nobs:
        raise ArgumentError(f"lag must be less than the {fit.nobs} rows; got {lag}.")
    meat = S_hac_simple(_counted_scores(fit, fit.sample)[0], lag) * (
        fit.nobs / fit.df_residual if adjust else 1
    )
    return Covariance(meat, f"Newey-West, lag {lag}", fit.df_residual, lag=lag)


def _clustered(fit: Scored, cluster: Any, type: str) -> Covariance:
    ways = _ways(cluster, fit.sample)
    scores, columns = fit.sample.group_sums("cluster", ways, partial(_counted_scores, fit))
    ids = [codes("cluster", column, sort=False) for column in columns]
    meat = np.zeros((scores.shape[1],) * 2)
    for size in range(1, len(ids) + 1):
        for first, *others in combinations(ids, size):
            for other in others:
                first = pd.factorize(first * (other.max() + 1) + other)[0]
            if (groups := first.max() + 1) < 2:
                raise DataError("cluster has only one group in the rows used; it needs at least two.")
            sums = np.array([np.bincount(first, column) for column in scores.T]).reshape(len(meat), groups)
            meat -= (-1) ** size * groups / (groups - 1) * (sums @ sums.T)
    if type == "HC1":
        meat *= (fit.nobs - 1) / fit.df_within(ids)
    if len(ids) > 1 and (np.einsum("ij,ij->i", fit.root @ meat, fit.root) < 0).any():
        warn(
            "multi-way clustering gave some coefficients a negative variance, so their SEs are NaN, as in R."
        )
    names = (way.strip("~ ") if isinstance(way, str) else "the given ids" for way in ways)
    counts = [int(one.max()) + 1 for one in ids]
    label = " and ".join(f"{name} ({count:,} groups)" for name, count in zip(names, counts))
    return Covariance(meat, f"clustered by {label}", min(counts) - 1, tuple(ways))


def _ways(cluster: Any, sample: Sample) -> list[Any]:
    """The groupings in a column, a vector, a list or frame of them, or "~ firm + year"."""
    ways = [cluster]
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
