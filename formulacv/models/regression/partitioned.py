"""A glm on a Dask DataFrame. Each step of Fisher scoring is one pass over the partitions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import add
from typing import NamedTuple, TypeVar

import numpy as np

from formulacv.contract.criteria import gaussian_log_lik
from formulacv.contract.families import Family, Response
from formulacv.contract.model import Model
from formulacv.errors import DataError, FitError, listed
from formulacv.formula.design.design import Layout
from formulacv.formula.values import Floats
from formulacv.models.regression.fisher import GLM_TOLERANCE, at_convergence, not_converged, weighted
from formulacv.models.regression.generalised import GlmEstimate
from formulacv.models.regression.linear import least_squares
from formulacv.models.regression.separation import separating_columns
from formulacv.sample.partitioned.rowless import needs_rows
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.solvers.least_squares.triangles import merged
from formulacv.solvers.likelihood.irls import Observations, score_blocks

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False, kw_only=True)
class _GlmProblem(Problem):
    """A problem whose shares read the response as the family does, with its classes coded alike."""

    family: Family
    coding: tuple[str | None, ...]

    def response(self, share: Sample) -> Response:
        # Marked as a fold, a share gives no warning of its own.
        return self.family.response(self.terms.left, replace(share, origin=share.rows), *self.coding)

    def local(self, share: Sample) -> Problem:
        """The least-squares problem on one share."""
        return weighted(Problem(share, self.parts).having(design=self.design), self.response(share))

    def triangle(self, layout: Layout) -> Floats:
        return self.sample.reduce(lambda share: self.local(share).triangle(layout), merged)


@dataclass(frozen=True, eq=False)
class _Partitions:
    """The rows as scoring takes them. `columns` gives a share's orthonormal columns."""

    problem: _GlmProblem
    columns: Callable[[Sample], Floats]

    def reduce(
        self, function: Callable[[Observations], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        return self.problem.sample.reduce(lambda share: function(self._block(share)), merge)

    def _block(self, share: Sample) -> Observations:
        local = self.problem.local(share)
        offset = np.zeros(len(share)) if local.offset is None else local.offset
        return Observations(self.columns(share), local.y, local.weights, offset)


class _Totals(NamedTuple):
    """What an estimate in memory would work out from its rows."""

    nobs: int
    weight: float
    deviance: float
    pearson: float
    log_lik: float
    null_deviance: float


@dataclass(frozen=True, eq=False, repr=False)
class PartitionedGlm(GlmEstimate):
    """Its `response` is only that of the sample's exemplar, which says how the classes are coded."""

    totals: _Totals

    def on(self, share: Sample) -> GlmEstimate:  # type: ignore[override]
        if not share.has_rows:
            return super().on(share)
        response = self.response_on(replace(share, origin=share.rows))
        return GlmEstimate(self.model, self.problem.at(share), self.linear, response, self.scoring)

    def response_on(self, sample: Sample) -> Response:
        return self.family.response(self.terms.left, sample, *self.response.coding)

    @property
    def y(self) -> Floats:
        raise needs_rows()

    @property
    def nobs(self) -> int:
        return self.totals.nobs

    @property
    def deviance(self) -> float:
        return self.totals.deviance

    @property
    def mean_deviance(self) -> float:
        return self.deviance / self.totals.weight

    @property
    def null_deviance(self) -> float:
        return self.totals.null_deviance

    @property
    def pearson_statistic(self) -> float:
        return self.totals.pearson

    @property
    def log_lik(self) -> float:
        return self.totals.log_lik

    def profile_limits(self, level: float) -> Floats:
        raise DataError("a profile interval needs every row in memory. For Dask, pass method='wald'.")


def on_partitions(model: Model, given: Problem) -> PartitionedGlm:
    """The estimate for a problem whose sample is in Dask's partitions."""
    family = model.family
    response = family.response(given.terms.left, given.sample.exemplar)
    problem = _GlmProblem(given.sample, given.parts, family=family, coding=response.coding)
    problem = problem.having(design=given.design)
    plain = least_squares(problem, GLM_TOLERANCE)
    found = score_blocks(_Partitions(problem, plain.orthonormal), plain.solution.rank, family)
    if found.direction is not None:
        blamed = separating_columns(plain, given.sample.exemplar, found.direction)
        raise FitError(
            f"separation in {given.terms.text}: {listed(blamed or ['(Intercept)'], 5)} can predict some rows "
            "perfectly, so the estimates are infinite. Drop those terms or rows, or merge the levels. The "
            "limiting fit needs every row in memory."
        )
    if found.outcome != "converged":
        raise not_converged(given, family, found)
    unknown = _Totals(0, *[np.nan] * 5)
    estimate = PartitionedGlm(model, given, at_convergence(plain, found), response, found, unknown)
    return replace(estimate, totals=_totals(estimate, problem))


def _totals(estimate: PartitionedGlm, problem: _GlmProblem) -> _Totals:
    """They are found at once, since a pickle has no partitions to go back to."""
    sample = problem.sample
    nobs, weight, deviance, pearson = sample.reduce(lambda share: _sums(estimate.on(share)), add)
    if sample.in_fold:
        # A comparison asks a training fit only for its predictions and its mean deviance.
        return _Totals(int(nobs), weight, deviance, pearson, np.nan, np.nan)
    if estimate.family.name == "gaussian":
        log_lik = gaussian_log_lik(deviance, int(nobs), sample.log_weights)
    else:
        log_lik = sample.reduce(lambda share: _log_lik(estimate.on(share), deviance / weight), add)
    null_deviance = _null_deviance(estimate, problem, weight)
    return _Totals(int(nobs), weight, deviance, pearson, float(log_lik), null_deviance)


def _sums(local: GlmEstimate) -> Floats:
    deviance = local.deviance_at(local.eta)
    return np.array([local.nobs, local.response.weights.sum(), deviance, local.pearson_statistic])


def _log_lik(local: GlmEstimate, mean_deviance: float) -> float:
    """A share's part, at the dispersion of all the rows."""
    return local.family.log_lik(local.response, local.fitted(), mean_deviance * local.response.weights.sum())


def _null_deviance(estimate: PartitionedGlm, problem: _GlmProblem, weight: float) -> float:
    level = 0.0
    if problem.terms.intercept:
        constant = _Partitions(problem, lambda share: np.full((len(share), 1), weight**-0.5))
        found = score_blocks(constant, 1, estimate.family)
        level = found.coefficients[0] * weight**-0.5

    def of_share(share: Sample) -> float:
        local = estimate.on(share)
        return local.deviance_at(np.full(len(share), level) + local.offset)

    return problem.sample.reduce(of_share, add)
