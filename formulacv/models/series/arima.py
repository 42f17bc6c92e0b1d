"""Regression with ARIMA errors, by exact maximum likelihood."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from formulacv.contract.model import Model, OfDifferences
from formulacv.errors import (
    ArgumentError,
    DataError,
    FitError,
    LimitError,
    check_choice,
    check_count,
    check_flag,
    listed,
    quoted,
    warn,
)
from formulacv.formula.forecasts import shortest_lag
from formulacv.formula.values import Floats
from formulacv.inputs import Column, Data
from formulacv.models.series.arima_estimate import ArimaEstimate, Regressors
from formulacv.models.series.arima_fit import ArimaFit
from formulacv.models.series.r_calls import first_argument, refuse_xreg, series_and_regressors
from formulacv.models.series.span import Span
from formulacv.sample.problem import Problem
from formulacv.solvers.arima.orders import Orders
from formulacv.verbs.registry import Example, register

if TYPE_CHECKING:
    from formulacv.solvers.arima.likelihood import Differenced, Maximum

# R's limit. The filter's work in each period grows with the square of the longest lag.
LONGEST_LAG = 350
NO_ORDER = (0, 0, 0)

Triple = tuple[int, int, int]
Coefficients = Sequence[float | None] | Mapping[str, float] | None


class CollinearError(DataError):
    """Some regressors cannot be told from the others, once they are differenced."""


@dataclass(frozen=True, eq=False, repr=False)
class Arima(Model):
    """The model of `arima`, which describes the options."""

    order: Triple = NO_ORDER
    seasonal: Triple = NO_ORDER
    period: int | None = None
    include_mean: bool = True
    include_drift: bool = False
    transform_pars: bool = True
    fixed: Coefficients = None
    init: Coefficients = None
    method: str = "CSS-ML"
    n_cond: int | None = None
    unbiased: bool = False

    function = "arima"
    needs_order = True

    def __post_init__(self) -> None:
        seasonal: object = self.seasonal
        period = self.period
        if isinstance(seasonal, Mapping):
            if seasonal.keys() - {"order", "period"} or (period and "period" in seasonal):
                raise ArgumentError(
                    "seasonal is (P, D, Q), or dict(order=(P, D, Q), period=) with no period=."
                )
            period = seasonal.get("period", period)
            seasonal = seasonal.get("order")
        checked = {
            "order": _triple("order", self.order),
            "seasonal": _triple("seasonal", seasonal),
            "period": None if period is None else check_count("period", period),
            "fixed": _as_option(self.fixed),
            "init": _as_option(self.init),
            "method": check_choice("method", self.method, ["CSS-ML", "ML", "CSS"]),
            "n_cond": None if self.n_cond is None else check_count("n_cond", self.n_cond, 0),
        }
        vars(self).update(checked)
        for name in ("include_mean", "include_drift", "transform_pars", "unbiased"):
            check_flag(name, getattr(self, name))
        if self.include_drift and self.order[1] + self.seasonal[1] > 1:
            raise ArgumentError("two differences remove a drift; leave out include_drift, or a difference.")
        if self.n_cond is not None and self.method == "ML":
            raise ArgumentError(
                "n_cond is for the conditional sum of squares; leave it out with method='ML'."
            )

    @property
    def likelihood_kind(self) -> Hashable:
        differences = (self.order[1], self.seasonal[1], self.period if self.seasonal[1] else None)
        return OfDifferences(False, differences) if any(differences) else False

    def estimate(self, problem: Problem) -> ArimaEstimate:
        from formulacv.solvers.arima.likelihood import Settings

        span = Span.of(problem, self.function)
        orders = self.orders_for(problem)
        regressors = Regressors.of(
            problem, self.include_mean and not orders.difference_lags, self.include_drift
        )
        names = [*orders.names, *regressors.names]
        count = len(orders.names)
        fixed = _by_coefficient("fixed", self.fixed, names)
        series = differenced_series(problem, span, regressors, orders, fixed)
        if series.has_gaps and self.method == "CSS":
            raise ArgumentError("method='CSS' cannot pass over missing periods; use method='ML'.")
        start = _by_coefficient("init", self.init, names)[:count]
        settings = Settings(self.method, fixed[:count], start, self.transform_pars, self.n_cond or 0)
        maximum = series.fit(orders, settings)
        if np.isnan(maximum.log_lik):
            raise FitError(
                f"{orders.text} has no likelihood where its search starts. Any fixed= or init= must make a "
                "stationary autoregression, and method='CSS' needs more periods than the lags take up."
            )
        return self.estimate_at(problem, span, regressors, orders, maximum, fixed)

    def estimate_at(
        self,
        problem: Problem,
        span: Span,
        regressors: Regressors,
        orders: Orders,
        maximum: "Maximum",
        fixed: Floats,
    ) -> ArimaEstimate:
        """The estimate for a maximum of the likelihood. `fixed` is NaN for each coefficient that was free."""
        values = fixed.copy()
        values[: len(maximum.arma)] = maximum.arma
        values[np.isnan(values)] = maximum.slopes
        return ArimaEstimate(self, problem, span, regressors, orders, maximum, values, np.isnan(fixed))

    def orders_for(self, problem: Problem) -> Orders:
        """The orders, with the period of the seasons taken from the data's times unless it was given."""
        period = self.period or seasons_of(problem)
        if any(self.seasonal) and period < 2:
            raise ArgumentError(
                "the seasonal part needs a period, and the times are not quarters or months. Pass period=, "
                "such as 7 for the days of a week."
            )
        orders = Orders(*self.order, *self.seasonal, period)
        if orders.longest_lag > LONGEST_LAG:
            raise LimitError(
                f"{orders.text} reaches back {orders.longest_lag:,} periods, and the limit is {LONGEST_LAG}. "
                "For long seasons, use sines and cosines as regressors."
            )
        return orders


def seasons_of(problem: Problem) -> int:
    """The number of periods in a year, or 1 if the times do not say."""
    return problem.sample.table.timed().calendar.seasons


def differenced_series(
    problem: Problem, span: Span, regressors: Regressors, orders: Orders, fixed: Floats
) -> "Differenced":
    """The response and the free regressors as the likelihood reads them, unless they cannot be fitted."""
    from formulacv.solvers.arima.likelihood import Differenced

    sample = problem.sample
    response = problem.terms.left
    if shortest_lag(sample.frame, problem.terms.predictors, response) < np.inf:
        raise response.error(f"lags of {response.text} go in order=, and not among the regressors.")
    matrix = regressors.matrix(sample.frame, sample.rows, span.periods)
    slopes = fixed[len(orders.names) :]
    is_free = np.isnan(slopes)
    y = problem.y_less_offset - matrix[:, ~is_free] @ slopes[~is_free]
    series = Differenced.of(span.spread(np.vstack([matrix.T[is_free], y])), orders.difference_lags)
    estimated = int(np.isnan(fixed).sum())
    after = " after differencing" * bool(orders.difference_lags)
    if series.nobs <= estimated + 1:
        raise DataError(
            f"the series is too short: {orders.text} needs {estimated + 2} periods{after}, and it has "
            f"{series.nobs}. Use lower orders, or more periods."
        )
    if collinear := list(compress(compress(regressors.names, is_free), series.aliased)):
        raise CollinearError(
            f"other regressors explain {listed(collinear, 5)}{after}, or it is zero. Leave it out."
        )
    if series.is_explained:
        fault = "is exactly fitted by its regressors" if regressors.has_own else "is constant"
        raise DataError(f"{response.text} {fault}{after}, so there is nothing for an ARIMA model to fit.")
    return series


def _triple(name: str, given: object) -> Triple:
    if given is None:
        return NO_ORDER
    if isinstance(given, str) or np.shape(cast(Sequence[float], given)) != (3,):
        example = "(p, d, q)" if name == "order" else "(P, D, Q)"
        raise ArgumentError(f"{name} must be three whole numbers, {example}; got {quoted(given)}.")
    first, second, third = (check_count(f"each of {name}", part, 0) for part in cast(Sequence[float], given))
    return first, second, third


def _as_option(given: Coefficients) -> Coefficients:
    """Coefficients as a tuple with NaN for any that is not given, or else as they are."""
    if given is None or isinstance(given, Mapping):
        return given
    try:
        return tuple(np.array(given, float, ndmin=1).tolist())
    except (TypeError, ValueError):
        raise ArgumentError(
            f"fixed and init are numbers, with None for any to estimate; got {given!r}."
        ) from None


def _by_coefficient(name: str, given: Coefficients, names: list[str]) -> Floats:
    """An option's value for each coefficient, or NaN."""
    if given is None:
        return np.full(len(names), np.nan)
    if isinstance(given, Mapping):
        for key in given:
            check_choice(f"a name in {name}", key, names)
        return np.array([given.get(key) for key in names], float)
    if len(given) != len(names):
        raise ArgumentError(f"{name} needs an entry for each of {listed(names, 20)}; got {len(given)}.")
    return np.array(given, float)


def _with_positions(options: dict[str, Any], *given: object) -> dict[str, Any]:
    """The options, with those that R's call gives by position after the series."""
    names = ("order", "seasonal", "xreg")
    placed = {name: value for name, value in zip(names, given) if value is not None}
    if len(given) > len(names) or any(options[name] is not None for name in placed):
        raise ArgumentError(
            "after a series come the order, seasonal and xreg. Give each once, and other options by name."
        )
    return options | placed


def checked_fit(estimate: ArimaEstimate) -> ArimaFit:
    """The fit for the user, with a warning of anything that a comparison would note."""
    for caveat in estimate.caveats:
        warn(f"{caveat}. Try lower orders, another difference or method='ML'.")
    return ArimaFit(estimate)


@register(
    Arima,
    Example(options={"index": "period", "order": (1, 0, 1)}),
    Example(options={"index": "period", "order": (1, 1, 0), "seasonal": (1, 0, 0), "period": 4}),
)
def arima(
    formula: object = None,
    data: Data | Sequence[int] | None = None,
    *seasonal_and_xreg: object,
    x: object = None,
    order: Sequence[int] | None = None,
    seasonal: Sequence[int] | Mapping[str, object] | None = None,
    xreg: object = None,
    period: int | None = None,
    include_mean: bool = True,
    include_drift: bool = False,
    transform_pars: bool = True,
    fixed: Coefficients = None,
    init: Coefficients = None,
    method: str = "CSS-ML",
    n_cond: int | None = None,
    unbiased: bool = False,
    index: str | None = None,
    subset: Column | None = None,
) -> ArimaFit:
    """Fit an ARIMA model, or a regression with ARIMA errors, by exact maximum likelihood.

    Pass a formula and its data, whose right side is R's `xreg`. Or pass the series itself, as in R:
    ``arima(y, (2, 0, 1), xreg=x)``. A period with a missing value, or with no row, is passed over exactly.

    - `order` is (p, d, q), and `seasonal` is (P, D, Q). The `period` of the seasons is by default 4 or 12,
      for times that are quarters or months.
    - An undifferenced model has a mean, called "intercept". `include_drift` adds a linear trend.
    - `fixed` holds some coefficients at given values, and `init` starts the search at others. Each is a dict
      by name, or a vector with None for the rest.
    - `method` is "CSS-ML", which starts from the conditional sum of squares, "ML" or "CSS". `n_cond` is
      the least number of periods that the sum is conditional on.
    - `unbiased` divides the shocks' variance by the residual df, as the forecast package does. That widens
      the intervals of forecasts.

    R: ``arima(y, order, seasonal, xreg)``

    >>> from formulacv import arima, load_data
    >>> fit = arima("unemp ~ 1", load_data("macro"), order=(2, 0, 1))
    >>> fit.forecast(2).round(2)
             fit  se_fit   lwr    upr
    2009Q4  9.67    0.25  9.18  10.16
    2010Q1  9.56    0.50  8.59  10.53
    """
    arguments = dict(locals())
    options = {name: arguments[name] for name in Arima.defaults()}
    formula = first_argument(formula, x, "x")
    if not isinstance(formula, str):
        options = _with_positions(options | {"xreg": xreg}, data, *seasonal_and_xreg)
        text, frame = series_and_regressors(formula, options.pop("xreg"), index)
        return arima(text, frame, subset=subset, **options)
    if seasonal_and_xreg or isinstance(data, tuple):
        raise ArgumentError("after a formula and its data, give the orders by name, as in order=(1, 0, 1).")
    refuse_xreg(xreg)
    model = Arima.of(formula, **options)
    return checked_fit(model.estimate(model.problem(cast(Data | None, data), index=index, subset=subset)))
