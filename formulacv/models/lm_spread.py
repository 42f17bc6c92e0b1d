"""`lm` on a Dask DataFrame: each partition gives a triangle, and the triangles merge."""

from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Self

import numpy as np
import pandas as pd

from formulacv.covariance.sandwich import Covariance, all_scores, by_cluster, check_request, sandwich
from formulacv.errors import ArgumentError, DataError
from formulacv.formula.design import Design, Layout
from formulacv.formula.table import Table
from formulacv.formula.terms import Terms
from formulacv.formula.values import Floats
from formulacv.models.criteria import gaussian_log_lik
from formulacv.models.linear import Linear, solved, triangle_of
from formulacv.models.lm import LinearFit, lm
from formulacv.models.partitions import lazily, meta_of
from formulacv.models.spread import Absent, Spread, column, survey
from formulacv.parallel import serial_blas
from formulacv.sample.sample import Sample
from formulacv.solvers import moments
from formulacv.solvers.lstsq import LM_TOLERANCE
from formulacv.solvers.moments import Moments
from formulacv.solvers.triangles import merged


def lm_spread(
    formula: Any, data: Any, weights: Any, subset: Any, offset: Any = None, table: Table | None = None
) -> "SpreadFit":
    (terms,), spread = survey([formula], data, weights=weights, subset=subset, offset=offset, table=table)
    return fit_spread(terms, spread)


@serial_blas()
def fit_spread(terms: Terms, spread: Spread, *, in_order: bool = False) -> "SpreadFit":
    spread.stand_in.numeric_response(terms.left)
    design, responses = spread.stand_in.design(terms), []

    def factor(layout: Layout) -> Floats:
        triangle, response = spread.reduce(partial(_factored, design, layout), _merged)
        responses.append(response)
        return triangle

    linear = solved(design, spread.stand_in, factor, LM_TOLERANCE, in_order)
    y = responses[0]
    mark = (spread.sizes, y.weight, y.log_weights, y.mean.item(), y.scatter.item())
    return SpreadFit(linear, Absent.of(spread, mark=mark), y.log_weights)


def check_levels(design: Design, sample: Sample) -> None:
    """A level that the census missed would otherwise get the average of the others."""
    for part in design.factors:
        if (part.codes(sample.frame, sample.rows) == len(part.levels)).any():
            raise part.node.error(
                f"{part.node.text} has a level that was not there on the first pass. Give its column one "
                "dtype in every partition, with astype, and persist() data that is drawn at random.",
                DataError,
            )


def response_moments(y: Floats, weights: Floats | None) -> Moments:
    return moments.of_rows(np.empty((len(y), 0)), y, weights)


def _factored(design: Design, layout: Layout, sample: Sample) -> tuple[Floats, Moments]:
    check_levels(design, sample)
    y = sample.numeric_response(design.terms.left)
    return triangle_of(design, sample, y, layout), response_moments(y, sample.weights)


def _merged(parts: list[tuple[Floats, Moments]]) -> tuple[Floats, Moments]:
    triangles, responses = zip(*parts)
    return merged(*triangles), moments.merge(responses)


@dataclass(frozen=True, eq=False, repr=False)
class SpreadFit(LinearFit):
    """What `lm` returns for a Dask DataFrame. It holds no rows."""

    sample: Absent
    log_weights: float

    def robust(
        self, type: str | None = None, *, cluster: Any = None, lag: int | None = None, adjust: bool = False
    ) -> Self:
        """As for a fit in memory, in one more pass: "HC0" to "HC3", or clustered by one column."""
        check_request(self, type, cluster, lag, adjust)
        if type == "HAC":
            raise ArgumentError("HAC needs the rows in order, so not a Dask DataFrame. Cluster by period.")
        if cluster is not None:
            return replace(self, covariance=self._clustered(cluster, type or "HC1"))
        of_share = partial(_heteroskedastic, self.linear, self.nobs, type)
        return replace(self, covariance=self.sample.spread.reduce(of_share, _added))

    def _updated(self, formula: Any, stale: list[str], data: Any, weights: Any, subset: Any) -> Any:
        if data is not None:
            return lm(formula, data, weights=weights, subset=subset)
        spread = self.sample.spread
        return lm_spread(
            formula, spread.partitions.data, weights, subset, table=spread.table.renewed(None, stale)
        )

    def solved_in_order(self) -> Linear:
        return fit_spread(self.terms, self.sample.spread, in_order=True).linear

    @property
    def log_lik(self) -> float:
        return float(gaussian_log_lik(self.deviance, self.nobs, self.log_weights))

    def _shown_residuals(self) -> tuple[None, bool]:
        return None, False

    def _clustered(self, cluster: Any, type: str) -> Covariance:
        spread = self.sample.spread
        if not isinstance(cluster, str) or (name := cluster.strip("~ ")) not in spread.table:
            raise ArgumentError(
                f"on a Dask DataFrame, cluster must name one of its columns; got {cluster!r:.60}. "
                "Vectors and multi-way clustering need the rows in memory."
            )
        of_share = partial(_cluster_sums, self.linear, name)
        sums = spread.reading(name).reduce(of_share, _added_by_label)
        return by_cluster(self, sums.to_numpy(), [np.arange(len(sums))], [name], type)


@dataclass(frozen=True, eq=False, repr=False)
class _Share(LinearFit):
    """The whole sample's fit, on the rows of one partition."""

    whole: int

    @property
    def nobs(self) -> int:
        return self.whole


def _heteroskedastic(linear: Linear, nobs: int, type: str | None, sample: Sample) -> Covariance:
    return sandwich(_Share(linear, sample, nobs), type, None, None, False)


def _added(parts: list[Covariance]) -> Covariance:
    return replace(parts[0], matrix=reduce(np.add, (part.matrix for part in parts)))


def _cluster_sums(linear: Linear, name: str, sample: Sample) -> pd.DataFrame:
    scores, counted = all_scores(LinearFit(linear, sample))
    ids = sample.frame.table.series(name).iloc[sample.rows].iloc[counted]
    if ids.isna().any():
        raise DataError("cluster is missing for rows in use; fill those values in, or drop those rows.")
    return pd.DataFrame(scores).groupby(ids.to_numpy(), sort=False).sum()


def _added_by_label(parts: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(parts).groupby(level=0, sort=False).sum()


def predict_lazily(fit: LinearFit, data: Any, weights: Any, **options: Any) -> Any:
    """The fit goes to the workers without its own rows."""
    column("weights", weights, Table(meta_of(data)))
    absent = Absent(fit.sample.frame, len(fit.sample), fit.nobs)
    light = LinearFit(fit.linear, absent, covariance=fit.covariance)
    return lazily(partial(light.predict, weights=weights, **options), data)
