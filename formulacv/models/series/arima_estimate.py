"""What an ARIMA model learns, and its predictions."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from formulacv.contract.families import Response
from formulacv.contract.parametric import Parametric
from formulacv.formula.calendar.timeline import Integers
from formulacv.formula.design.design import Design
from formulacv.formula.frame import Frame
from formulacv.formula.values import EVERY_ROW, Floats, Rows
from formulacv.models.series.span import Placed, Span
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.solvers.arima.orders import Orders

if TYPE_CHECKING:
    from formulacv.models.series.arima import Arima
    from formulacv.solvers.arima.likelihood import Maximum
    from formulacv.solvers.arima.process import Process

NOT_CONVERGED = "The search for the ARIMA coefficients stopped before it converged"


@dataclass(frozen=True, eq=False)
class Regressors:
    """The columns of the regression: any mean, any drift, and then the formula's own."""

    design: Design
    has_mean: bool
    has_drift: bool

    @classmethod
    def of(cls, problem: Problem, mean: bool, drift: bool) -> "Regressors":
        """A formula without an intercept has no mean."""
        return cls(problem.design, mean and problem.terms.intercept, drift)

    @property
    def has_own(self) -> bool:
        return self.design.width > self.design.terms.intercept

    @property
    def names(self) -> list[str]:
        own = self.design.names[self.design.terms.intercept :]
        return ["intercept"] * self.has_mean + ["drift"] * self.has_drift + own

    def matrix(self, frame: Frame, rows: Rows, periods: Integers) -> Floats:
        """The columns for some rows, which lie in these periods."""
        own = self.design.matrix(frame, rows)[:, self.design.terms.intercept :]
        added = [np.ones(len(periods))] * self.has_mean + [periods + 1.0] * self.has_drift
        return np.column_stack([*added, own])


@dataclass(frozen=True, eq=False, repr=False)
class ArimaEstimate(Parametric):
    """The response is a regression plus a *disturbance*, which follows the ARIMA process."""

    model: "Arima"
    span: Span
    regressors: Regressors
    orders: Orders
    maximum: "Maximum"
    # The ARMA coefficients and then the slopes; and which of those were estimated.
    values: Floats
    is_free: NDArray[np.bool_]

    # The coefficients and the likelihood.

    @property
    def estimates(self) -> Floats:
        return self.values

    @property
    def names(self) -> list[str]:
        return [*self.orders.names, *self.regressors.names]

    @property
    def undefined(self) -> NDArray[np.bool_]:
        return ~self.is_free

    @property
    def rank(self) -> int:
        return int(self.is_free.sum())

    @cached_property
    def bread_root(self) -> Floats:
        root = np.zeros((len(self.values), self.rank))
        root[self.is_free] = self.maximum.covariance_root()
        return root

    def scores(self) -> Floats:
        slopes = self._derivatives(lambda other: other.log_densities(self.sample, EVERY_ROW))  # type: ignore[attr-defined]
        return np.reshape(slopes, (self.rank, len(self.sample))).T

    def with_estimates(self, estimates: Floats) -> Self:
        return replace(self, values=estimates)

    @property
    def is_conditional(self) -> bool:
        return self.maximum.criterion.skipped >= 0

    @property
    def log_lik(self) -> float:
        return np.nan if self.is_conditional else self.maximum.log_lik

    @property
    def parameters(self) -> float:
        return self.rank + 1

    @property
    def nobs(self) -> int:
        return self.maximum.series.nobs

    @property
    def weighted_rows(self) -> Rows:
        if self.nobs == len(self.sample):
            return EVERY_ROW
        return np.flatnonzero(np.isfinite(self._filtered[1][self.span.periods]))

    @property
    def sigma2(self) -> float:
        """The variance of the shocks."""
        return self.maximum.variance * (self.nobs / self.df_residual if self.model.unbiased else 1)

    @property
    def rss(self) -> float:
        # The periods that differencing uses up have no error, and must not lower the mean.
        return self.maximum.variance * len(self.sample)

    def measures(self) -> dict[str, float]:
        return {"sigma": float(np.sqrt(self.sigma2)), **super().measures()}

    @property
    def estimator_name(self) -> str:
        return self.orders.text

    @property
    def caveats(self) -> list[str]:
        return [] if self.maximum.converged else [NOT_CONVERGED]

    # Predictions.

    def means(self, frame: Frame, rows: Rows) -> Floats:
        """In a period that was fitted, the response less R's residual. In a later one, the forecast."""
        placed = self.span.place(frame, rows)
        disturbances = self._predicted_disturbances(placed)[0]
        own = np.flatnonzero((placed.periods >= 0) & (placed.periods < self.span.length))
        fitted = (self._disturbances - self._shocks)[placed.periods[own]]
        disturbances[own] = np.where(np.isnan(fitted), disturbances[own], fitted)
        return self._regression(frame, rows, placed.periods) + disturbances

    def forecast_errors(self, frame: Frame, rows: Rows) -> Floats:
        return np.sqrt(self.sigma2 * self._predicted_disturbances(self.span.place(frame, rows))[1])

    def prediction_errors(self, type: str, frame: Frame, rows: Rows) -> Floats:
        self.span.refuse_later(frame, rows)
        return super().prediction_errors(type, frame, rows)

    def log_density(self, sample: Sample, positions: Rows, response: Response, means: Floats) -> Floats:
        return self.log_densities(sample, positions)

    def log_densities(self, sample: Sample, positions: Rows) -> Floats:
        """The log density of the response at some rows, given the past; 0 where differencing uses it up."""
        rows = sample.rows_at(positions)
        placed = self.span.place(sample.frame, rows)
        predicted, variances = self._predicted_disturbances(placed)
        errors = self._disturbances_at(sample.frame, rows, placed.periods) - predicted
        variances = variances * self.maximum.variance
        return np.where(np.isinf(variances), 0, -(np.log(2 * np.pi * variances) + errors**2 / variances) / 2)

    def _regression(self, frame: Frame, rows: Rows, periods: Integers) -> Floats:
        offset = self.design.offset(frame, rows)
        slopes = self.values[len(self.orders.names) :]
        return self.regressors.matrix(frame, rows, periods) @ slopes + (0 if offset is None else offset)

    def _disturbances_at(self, frame: Frame, rows: Rows, periods: Integers) -> Floats:
        return Sample(frame, rows).numeric_response(self.terms.left) - self._regression(frame, rows, periods)

    @cached_property
    def _disturbances(self) -> Floats:
        """In each period of the span."""
        return self.span.spread(self._disturbances_at(self.sample.frame, self.sample.rows, self.span.periods))

    @cached_property
    def _filtered(self) -> tuple[Floats, Floats, "Process"]:
        """The span's disturbances as predicted one period ahead, their variances, and the final process."""
        from formulacv.solvers.arima.process import Process

        return Process.of(self.orders, self.values[: len(self.orders.names)]).through(self._disturbances)

    @cached_property
    def _shocks(self) -> Floats:
        """R's residuals for each period: the errors of prediction, scaled to have one variance."""
        predicted, variances, process = self._filtered
        if not self.is_conditional:
            return (self._disturbances - predicted) / np.sqrt(variances)
        skipped = sum(self.orders.difference_lags) + self.maximum.criterion.skipped
        return process.conditional_errors(self._disturbances, skipped)

    def _predicted_disturbances(self, placed: Placed) -> tuple[Floats, Floats]:
        """For each row, from the periods that it may see, with its variance in units of the shocks'."""
        one_ahead, own_variances, process = self._filtered
        length = self.span.length
        periods = placed.periods
        # Nothing comes before the span, so there its first period's prediction holds.
        within = np.minimum(np.maximum(periods, 0), length - 1)
        predicted = one_ahead[within]
        variances = own_variances[within]
        is_later = periods >= length
        firsts = sorted(set(placed.first_unknown[is_later].tolist()))
        seen = self._later_disturbances(placed, max(firsts, default=length))
        for previous, first in pairwise([length, *firsts]):
            if first > previous:
                process = process.through(seen[previous - length : first - length])[2]
            own = placed.first_unknown == first
            steps = periods[own] - first
            path, path_variances, _ = process.through(np.full(steps.max() + 1, np.nan))
            predicted[own] = path[steps]
            variances[own] = path_variances[steps]
        return np.where(np.isinf(variances), np.nan, predicted), variances

    def _later_disturbances(self, placed: Placed, stop: int) -> Floats:
        """Those of the periods from the span's end up to `stop`, with NaN for any that is not observed."""
        periods = np.arange(self.span.length, stop)
        found = np.full(len(periods), np.nan)
        if len(periods):
            known, rows = placed.complete_in(periods, [self.terms.left, *self.terms.predictors])
            found[known] = self._disturbances_at(placed.history, rows, periods[known])
        return found
