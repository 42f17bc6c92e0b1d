"""The choice of an ARIMA model's orders, as the forecast package makes it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from formulacv.contract.criteria import information_criteria
from formulacv.contract.estimate import Estimate, Search
from formulacv.contract.model import Model
from formulacv.errors import ArgumentError, FitError, check_choice, check_count, check_flag
from formulacv.formula.values import Floats
from formulacv.inputs import Column, Data
from formulacv.models.series.arima import (
    LONGEST_LAG,
    Arima,
    CollinearError,
    checked_fit,
    differenced_series,
    seasons_of,
)
from formulacv.models.series.arima_estimate import ArimaEstimate, Regressors
from formulacv.models.series.arima_fit import ArimaFit
from formulacv.models.series.r_calls import refuse_xreg, series_and_regressors
from formulacv.models.series.span import Span
from formulacv.report.tables import Table, Tabular
from formulacv.sample.problem import Problem
from formulacv.solvers.arima.differencing import ordinary_differences, seasonal_differences
from formulacv.solvers.arima.order_search import Choice, every_choice, stepwise_choices
from formulacv.solvers.arima.orders import Orders, differenced
from formulacv.verbs.registry import Example, register

if TYPE_CHECKING:
    from formulacv.solvers.arima.likelihood import Differenced

# A model with a root nearer the unit circle than this is passed over, since its forecasts are unstable.
_LEAST_ROOT = 1.01
# By default, a longer series or a longer season is searched by the conditional sum of squares.
_LONG_SERIES = 150
_LONG_SEASON = 12
# A shorter series starts its search from lower orders.
_SHORT_SERIES = 10
_FLAGS = ("stationary", "seasonal", "stepwise", "allowdrift", "allowmean", "approximation")


@dataclass(frozen=True, eq=False, repr=False)
class AutoArima(Model):
    """The model of `auto_arima`, which describes the options."""

    d: int | None = None
    D: int | None = None
    max_p: int = 5
    max_q: int = 5
    max_P: int = 2
    max_Q: int = 2
    max_order: int = 5
    max_d: int = 2
    max_D: int = 1
    start_p: int = 2
    start_q: int = 2
    start_P: int = 1
    start_Q: int = 1
    stationary: bool = False
    seasonal: bool = True
    ic: str = "aicc"
    stepwise: bool = True
    nmodels: int = 94
    approximation: bool | None = None
    allowdrift: bool = True
    allowmean: bool = True
    period: int | None = None

    function = "auto_arima"
    needs_order = True

    def __post_init__(self) -> None:
        check_choice("ic", self.ic, ["aicc", "aic", "bic"])
        for name, default in self.defaults().items():
            value = getattr(self, name)
            if name in _FLAGS and value is not default:
                check_flag(name, value)
            elif name != "ic" and value is not default:
                vars(self)[name] = check_count(name, value, int(name in ("period", "nmodels")))
        if (self.stationary and (self.d or self.D)) or (not self.seasonal and (self.D or self.period)):
            raise ArgumentError("stationary=True allows no d or D, and seasonal=False no D or period.")

    def estimate(self, problem: Problem) -> ArimaEstimate:
        span = Span.of(problem, self.function)
        largest = self._largest(problem, span)
        period = largest.orders.period
        approximates = span.length > _LONG_SERIES or period > _LONG_SEASON
        approximates = approximates if self.approximation is None else self.approximation
        # The conditional sum of squares cannot pass over a gap.
        approximates = approximates and span.length == len(span.periods)
        fitter = _Fitter(problem, span, self.ic, "CSS" if approximates else "CSS-ML")
        # Whatever is wrong with the series itself is reported, and not taken for a failure of each model.
        fitter.series(Choice(largest.orders._replace(p=0, q=0, P=0, Q=0), False))
        if self.stepwise:
            tried = stepwise_choices(
                fitter.criterion, self._start(largest.orders, span), largest, self.nmodels
            )
        else:
            tried = every_choice(fitter.criterion, largest, self.max_order)
        exact = replace(fitter, method="CSS-ML") if approximates else fitter
        ranked = sorted(tried, key=tried.__getitem__)
        best = next((choice for choice in ranked if exact.criterion(choice, np.inf) < np.inf), None)
        if best is None:
            raise FitError(
                f"no ARIMA model of {problem.terms.left.text} has a finite {self.ic}. It needs more periods."
            )
        path = TriedOrders(tried, self.ic, approximates, best)
        return replace(exact.fits[best], search=Search(self, path))

    def winner(self, estimate: Estimate) -> tuple[Model, Problem]:
        return estimate.model, estimate.problem

    def _largest(self, problem: Problem, span: Span) -> Choice:
        """The differences that the series needs, with the highest orders that it can bear."""
        period = (self.period or seasons_of(problem)) if self.seasonal else 1
        if self.D and period < 2:
            raise ArgumentError("D needs seasons, and the times are not quarters or months. Pass period=.")
        values = span.spread(_less_regression(problem))
        D = self.D
        if D is None:
            D = seasonal_differences(values, period, self.max_D * (period > 1 and not self.stationary))
        d = self.d
        if d is None:
            d = ordinary_differences(differenced(values, (period,) * D), self.max_d * (not self.stationary))
        third = span.length // 3
        P, Q = (min(most, third // period) * (period > 1) for most in (self.max_P, self.max_Q))
        # An ordinary lag must not reach a seasonal one.
        p = min(self.max_p, third, period - 1 if P else third)
        q = min(self.max_q, third, period - 1 if Q else third)
        has_constant = {0: self.allowmean and problem.terms.intercept, 1: self.allowdrift}.get(d + D, False)
        return Choice(Orders(p, d, q, P, D, Q, period), has_constant)

    def _start(self, largest: Orders, span: Span) -> Orders:
        wanted = (self.start_p, self.start_q, self.start_P, self.start_Q)
        most = (1, 1, 0, 0) if span.length < _SHORT_SERIES else wanted
        p, q, P, Q = map(min, wanted, most, largest.counts)
        return largest._replace(p=p, q=q, P=P, Q=Q)


def _less_regression(problem: Problem) -> Floats:
    """The response, or its residuals if there are regressors. The tests of differencing look at that."""
    y = problem.y_less_offset
    own = problem.matrix()[:, problem.terms.intercept :]
    if not own.shape[1]:
        return y
    centred = own - own.mean(axis=0)
    centred /= np.abs(centred).max(axis=0, initial=np.finfo(float).tiny)
    return y - centred @ np.linalg.lstsq(centred, y, rcond=None)[0]


@dataclass(frozen=True, eq=False)
class _Fitter:
    """Fits the choices of one search, which share their differences."""

    problem: Problem
    span: Span
    ic: str
    method: str
    fits: dict[Choice, ArimaEstimate] = field(default_factory=dict, init=False)
    _series: dict[bool, "Differenced"] = field(default_factory=dict, init=False)

    def regressors(self, choice: Choice) -> Regressors:
        is_differenced = bool(choice.orders.difference_lags)
        constant = choice.has_constant
        return Regressors.of(self.problem, constant and not is_differenced, constant and is_differenced)

    def series(self, choice: Choice) -> "Differenced":
        """The columns as the likelihood reads them, which depend only on the constant."""
        if choice.has_constant not in self._series:
            regressors = self.regressors(choice)
            null = choice.orders._replace(p=0, q=0, P=0, Q=0)
            free = np.full(len(regressors.names), np.nan)
            self._series[choice.has_constant] = differenced_series(
                self.problem, self.span, regressors, null, free
            )
        return self._series[choice.has_constant]

    def criterion(self, choice: Choice, to_beat: float) -> float:
        """Infinite for a model that is too large for the series, or that would win and is unsound."""
        if choice not in self.fits and not self._fit(choice):
            return np.inf
        fit = self.fits[choice]
        maximum = fit.maximum
        value = information_criteria(maximum.log_lik, fit.parameters, fit.nobs)[self.ic]
        if np.isnan(value) or maximum.least_root < _LEAST_ROOT:
            return np.inf
        return np.inf if value < to_beat and np.isnan(fit.bread_root).any() else float(value)

    def _fit(self, choice: Choice) -> bool:
        """Fit a choice, if the series can bear it."""
        from formulacv.solvers.arima.likelihood import Settings

        orders = choice.orders
        regressors = self.regressors(choice)
        fixed = np.full(len(orders.names) + len(regressors.names), np.nan)
        try:
            series = self.series(choice)
        except CollinearError:
            # A regressor, such as a trend, already does the constant's work.
            return False
        lost = orders.p + orders.P * orders.period if self.method == "CSS" else 0
        if series.nobs - lost <= len(fixed) + 1 or orders.longest_lag > LONGEST_LAG:
            return False
        is_seasonal = any(orders[3:6])
        model = Arima(
            self.problem.terms.formula(),
            orders[:3],
            orders[3:6],
            orders.period if is_seasonal and orders.period != seasons_of(self.problem) else None,
            include_mean=regressors.has_mean or bool(orders.difference_lags),
            include_drift=regressors.has_drift,
            unbiased=True,
        )
        maximum = series.fit(orders, Settings(self.method))
        self.fits[choice] = model.estimate_at(self.problem, self.span, regressors, orders, maximum, fixed)
        return True


@dataclass(frozen=True, eq=False, repr=False)
class TriedOrders(Tabular):
    """The models that `auto_arima` tried, in turn. The criterion is infinite for any that it passed over."""

    tried: dict[Choice, float]
    ic: str
    is_approximate: bool
    best: Choice

    @cached_property
    def table(self) -> pd.DataFrame:
        constant = " with drift" if self.best.orders.difference_lags else " with mean"
        names = [choice.orders.text + constant * choice.has_constant for choice in self.tried]
        return pd.DataFrame({self.ic: list(self.tried.values())}, names)

    def _table(self) -> Table:
        notes = ["The criterion is from the conditional sum of squares."] * self.is_approximate
        pick = (list(self.tried).index(self.best), self.ic)
        return Table(self.table, {pick}, notes, legend="the model that was chosen")


@register(AutoArima, Example(options={"index": "period", "max_p": 1, "max_q": 1}))
def auto_arima(
    formula: object,
    data: Data | None = None,
    *,
    xreg: object = None,
    d: int | None = None,
    D: int | None = None,
    max_p: int = 5,
    max_q: int = 5,
    max_P: int = 2,
    max_Q: int = 2,
    max_order: int = 5,
    max_d: int = 2,
    max_D: int = 1,
    start_p: int = 2,
    start_q: int = 2,
    start_P: int = 1,
    start_Q: int = 1,
    stationary: bool = False,
    seasonal: bool = True,
    ic: str = "aicc",
    stepwise: bool = True,
    nmodels: int = 94,
    approximation: bool | None = None,
    allowdrift: bool = True,
    allowmean: bool = True,
    period: int | None = None,
    trace: bool = False,
    index: str | None = None,
    subset: Column | None = None,
) -> ArimaFit:
    """Choose an ARIMA model's orders and fit it. It takes a formula and data, or a series, as `arima` does.

    Unless you give them, `D` comes from the strength of the seasons, and then `d` from KPSS tests. The other
    orders, and a mean or a drift, are chosen by `ic`: "aicc", "aic" or "bic". The `stepwise` search moves
    from the `start_` orders to better neighbours, for at most `nmodels` fits. Without it, every model with at
    most `max_order` ARMA coefficients is tried. A model with a root near the unit circle is passed over.

    With `approximation`, the search goes by the conditional sum of squares. As in R, that is the default for
    more than 150 periods. `fit.order` has the choice, and `fit.path` the models that were tried, which
    `trace` prints. In a comparison, the whole search is made again in each window.

    R: ``forecast::auto.arima(y, xreg = )``

    >>> from formulacv import auto_arima, load_data
    >>> auto_arima("unemp ~ 1", load_data("macro"), seasonal=False).order
    (2, 1, 0)
    """
    arguments = dict(locals())
    options = {name: arguments[name] for name in AutoArima.defaults()}
    if not isinstance(formula, str):
        if data is not None:
            raise ArgumentError("after a series, give auto_arima's options by name, as in d=1.")
        text, frame = series_and_regressors(formula, xreg)
        return auto_arima(text, frame, trace=trace, index=index, subset=subset, **options)
    refuse_xreg(xreg)
    model = AutoArima.of(formula, **options)
    fit = checked_fit(model.estimate(model.problem(data, index=index, subset=subset)))
    if check_flag("trace", trace):
        print(fit.path)
    return fit
