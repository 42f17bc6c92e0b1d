"""The model and the estimate of `survreg`."""

from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from formulacv.contract.durations import Durations
from formulacv.contract.families import Response
from formulacv.errors import ArgumentError, DataError, check_choice, quoted
from formulacv.formula.functions.responses.durations import EARLIER, EVENT, INTERVAL_COLUMNS, LATER, WITHIN
from formulacv.formula.language.syntax import Node
from formulacv.formula.values import EVERY_ROW, Floats, Matrix, Rows
from formulacv.models.outcomes.base import Outcome
from formulacv.models.outcomes.location_scale import LocationScaleEstimate
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.solvers.distributions import f_tail
from formulacv.solvers.likelihood.censored import ABOVE, BELOW, BETWEEN, EXACT, SHAPES, censored_density


class Distribution(NamedTuple):
    """A distribution of times, as that of the errors in the time or in its log."""

    title: str
    shape: str
    of_logs: bool
    # The scale, if the distribution fixes it.
    scale: float | None = None


DISTRIBUTIONS = {
    "weibull": Distribution("Weibull", "extreme", True),
    "exponential": Distribution("Exponential", "extreme", True, 1.0),
    "rayleigh": Distribution("Rayleigh", "extreme", True, 0.5),
    "lognormal": Distribution("Log Normal", "gaussian", True),
    "loggaussian": Distribution("Log Normal", "gaussian", True),
    "loglogistic": Distribution("Log logistic", "logistic", True),
    "gaussian": Distribution("Gaussian", "gaussian", False),
    "logistic": Distribution("Logistic", "logistic", False),
    "extreme": Distribution("Extreme value", "extreme", False),
}
_SIDES = {LATER: ABOVE, EVENT: EXACT, EARLIER: BELOW, WITHIN: BETWEEN}


def _read_times(node: Node, sample: Sample) -> Floats:
    """The columns of a `Surv`. The first is a time, and the last is the status."""
    value = sample.response(node)
    if not (isinstance(value, Matrix) and (len(value.suffixes) == 2 or value.suffixes == INTERVAL_COLUMNS)):
        raise node.error(
            "the response of survreg is Surv(time, event). If no row is censored, write Surv(time).",
            DataError,
        )
    columns = value.at(EVERY_ROW)
    if len(value.suffixes) == 2 and ((columns[:, 1] != LATER) & (columns[:, 1] != EVENT)).any():
        raise node.error("the second column must be 1 for an event, or 0 if censored.", DataError)
    return columns


class CensoredTimes(Durations):
    """Times of a named distribution, which may be censored on either side or in an interval."""

    @property
    def text(self) -> str:  # type: ignore[override]
        return f"{self.name} times"

    def response(self, node: Node, sample: Sample, *coding: str | None) -> Response:
        columns = _read_times(node, sample)
        weights = np.ones(len(sample)) if sample.weights is None else sample.weights
        return Response(columns[:, 0], weights, observed=1.0 * (columns[:, -1] == EVENT))

    def mean(self, eta: Floats) -> Floats:
        return np.exp(eta) if self.link == "log" else eta

    def slope(self, eta: Floats) -> Floats:
        return np.exp(eta) if self.link == "log" else np.ones_like(eta)


@dataclass(frozen=True, eq=False, repr=False)
class Survival(Outcome):
    dist: str = "weibull"
    scale: float = 0

    function = "survreg"
    transforms_back = False

    def __post_init__(self) -> None:
        # As in R, the start of a name will do.
        names = [name for name in DISTRIBUTIONS if isinstance(self.dist, str) and name.startswith(self.dist)]
        dist = check_choice("dist", names[0] if len(names) == 1 else self.dist, DISTRIBUTIONS)
        known = DISTRIBUTIONS[dist]
        if not (isinstance(self.scale, Real) and 0 <= self.scale < np.inf):
            raise ArgumentError(
                f"scale must be a number above 0, or 0 to estimate it; got {quoted(self.scale)}."
            )
        if known.scale and self.scale not in (0, known.scale):
            raise ArgumentError(
                f"the {dist} has a scale of {known.scale:g}. For another, use dist='weibull'."
            )
        object.__setattr__(self, "dist", dist)
        link = "log" if known.of_logs else "identity"
        object.__setattr__(self, "family", CensoredTimes(dist, link, "durations"))

    @property
    def distribution(self) -> Distribution:
        return DISTRIBUTIONS[self.dist]

    def observed(self, node: Node, sample: Sample) -> Floats:
        """The rows as `censored_density` takes them, on the scale on which the model is linear."""
        columns = _read_times(node, sample)
        times = columns[:, :-1].T.copy()
        sides = np.array([_SIDES[status] for status in range(4)], float)[columns[:, -1].astype(np.intp)]
        if self.distribution.of_logs:
            # An interval that starts at 0 says only that the event came before its end.
            from_zero = (sides == BETWEEN) & (times[0] == 0)
            times[0, from_zero] = times[-1, from_zero]
            sides[from_zero] = BELOW
            if times.min(initial=1) <= 0:
                raise node.error(
                    f"the {self.dist} needs times above 0, and {np.count_nonzero(times[0] <= 0):,} of them "
                    "are not. Leave those out with subset=, or use dist='gaussian'.",
                    DataError,
                )
            times = np.log(times)
        return np.array([times[0], sides, *times[1 : 1 + (sides == BETWEEN).any()]]).T

    def estimate(self, problem: Problem) -> "SurvregEstimate":
        node = problem.terms.left
        observed = self.observed(node, problem.sample)
        for side in (ABOVE, BELOW):
            if not problem.weights @ (observed[:, 1] != side):
                raise node.error(
                    f"{node.text} has no events, so there is nothing to fit: every time is censored. The "
                    "event is 1 or TRUE where it happened, and 0 or FALSE where the time is censored.",
                    DataError,
                )
        scale = self.distribution.scale or float(self.scale) or None
        return SurvregEstimate.of(self, problem, observed, self.distribution.shape, scale)


@dataclass(frozen=True, eq=False, repr=False)
class SurvregEstimate(LocationScaleEstimate):
    model: Survival
    # The probability whose quantile is predicted.
    share: float = field(default=0.5, kw_only=True)

    prediction_types = ("response", "link", "lp", "linear", "quantile", "uquantile")
    residual_types = ("response", "deviance", "working")

    @property
    def response_name(self) -> str:
        left = self.terms.left
        return (left.args[0] if left.function in ("Surv", "cbind") else left).text

    @property
    def estimator_name(self) -> str:
        return self.model.distribution.title

    def from_predictors(self, type: str, predictors: list[Floats]) -> Floats:
        location, scale = self.location_and_scale(predictors)
        if type in ("quantile", "uquantile"):
            location = location + scale * SHAPES[self.model.distribution.shape].quantile(self.share)
        return self.family.mean(location) if type in ("response", "quantile") else location

    def prediction_range(self, type: str) -> tuple[float, float]:
        is_time = type in ("response", "quantile") and self.model.distribution.of_logs
        return 0 if is_time else -np.inf, np.inf

    @cached_property
    def log_lik(self) -> float:
        """That of the times themselves, so that it compares across distributions."""
        return super().log_lik + float(self.problem.weights @ self._log_jacobian(self._observed))

    def log_density(self, sample: Sample, positions: Rows, response: Response, means: Floats) -> Floats:
        observed = self.model.observed(self.terms.left, sample.at(positions))
        return self.density_of(sample, positions, observed) + self._log_jacobian(observed)

    @np.errstate(all="ignore")
    def residuals(self, type: str) -> Floats:
        location = self.predicted("lp", self.sample.frame, self.sample.rows)
        best = self._likeliest_locations()
        if type == "response":
            return self.family.mean(best) - self.family.mean(location)
        shape = self.model.distribution.shape
        own, saturated = (
            censored_density([at], self._observed, shape, np.log(self.sigma)) for at in (location, best)
        )
        if type == "working":
            return -own.first[0] / next(iter(own.second))
        # A time that is censored on one side can be given a probability of 1.
        most = np.where(np.isin(self._observed[:, 1], (ABOVE, BELOW)), 0, saturated.value)
        return np.sign(own.first[0]) * np.sqrt(2 * np.maximum(most - own.value, 0))

    @np.errstate(all="ignore")
    def checks(self) -> pd.DataFrame:
        """What `duration_panels` draws, for the rows that have weight."""
        location = self.predicted("lp", self.sample.frame, self.sample.rows)
        shape = self.model.distribution.shape
        first, sides, *second = self._observed.T
        low, high = (
            np.exp(SHAPES[shape].log_chance((time - location) / self.sigma, np.full(len(sides), BELOW))[0])
            for time in (first, *(second or [first]))
        )
        density = censored_density([location], self._observed, shape, np.log(self.sigma))
        columns = {
            "predictor": location,
            "score": self.sigma * density.first[0],
            "weight": self.problem.weights,
            "low": np.where(sides == BELOW, 0, low),
            "high": np.select([sides == ABOVE, sides == BETWEEN], [1, high], low),
        }
        return pd.DataFrame(columns).iloc[self.weighted_rows]

    @property
    def likelihood_ratio(self) -> tuple[float, float, float]:
        """The test against `null_log_lik`: its statistic, df and p-value."""
        df = self.df - 1
        statistic = 2 * (self.log_lik - self.null_log_lik)
        return statistic, df, float(f_tail(max(statistic, 0) / df, df, np.inf)) if df > 0 else np.nan

    def extra_measures(self) -> dict[str, float]:
        statistic, _, p_value = self.likelihood_ratio
        # The ratio is chi-squared only if the rows are independent, and the smaller model is nested.
        is_valid = not self.covariance and (self.terms.intercept or bool(self.design.factors))
        return {"scale": self.sigma, "statistic": statistic, "p_value": p_value if is_valid else np.nan}

    @cached_property
    def _observed(self) -> Floats:
        return self.model.observed(self.terms.left, self.sample)

    def _log_jacobian(self, observed: Floats) -> Floats:
        """What each row's log density gains on becoming one of the time, and not of its log."""
        return -observed[:, 0] * (observed[:, 1] == EXACT) * self.model.distribution.of_logs

    def _likeliest_locations(self) -> Floats:
        """Each row's own time or, for an interval, the location that gives it the most probability."""
        lower, sides, *upper = self._observed.T
        if not upper:
            return lower
        width = (upper[0] - lower) / self.sigma
        is_skewed = self.model.distribution.shape == "extreme"
        shift = width + np.log(-np.expm1(-width) / width) if is_skewed else width / 2
        return lower + np.where(sides == BETWEEN, self.sigma * shift, 0)
