"""The functions of the forecast and vars packages, and R's `tsdiag`."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

import formulacv
from formulacv.contract.capabilities import offers
from formulacv.errors import ArgumentError, check_count, check_flag, checked
from formulacv.formula.calendar.row_labels import label_timeline
from formulacv.formula.forecasts import shortest_lag
from formulacv.inference.diagnostics.series import Box_test, in_time_order
from formulacv.inputs import Data
from formulacv.r._stats import _call
from formulacv.resampling.seeds import Seed
from formulacv.verbs.fit import Fit, estimate_of
from formulacv.verbs.forecasts import Forecasting, forecast_table

# The levels of R's fan chart, in percent.
_FAN = range(51, 100, 3)

_Coefficients = Sequence[float | None] | Mapping[str, float] | None


@checked
def forecast(
    object: Fit,
    h: object = None,
    level: float | Iterable[float] = 0.95,
    fan: bool = False,
    xreg: object = None,
    *,
    newdata: Data | None = None,
) -> pd.DataFrame:
    """Forecasts with their limits. `level` may be in percent, and `xreg` has the regressors' future.

    For an `lm` fit, the second argument may be `newdata`. Unless the fit has lags of its response, the limits
    are `predict`'s, as in R. An ARIMA fit's forecasts start after any missing values that end its series.
    """
    from formulacv.models.series.series_fit import forecast_as_r

    estimate = estimate_of("forecast", object)
    given = np.ravel(np.asarray(_FAN if check_flag("fan", fan) else level, float))
    levels = (given / 100 if given.max() >= 1 else given).tolist()
    if isinstance(h, pd.DataFrame | dict) and newdata is None:
        newdata = h
        h = None
    if xreg is not None and newdata is not None:
        raise ArgumentError("give the regressors' future once, as xreg or as newdata.")
    if estimate.sample.table.timeline is None and h is None and newdata is not None and len(levels) == 1:
        return _call("predict", object, newdata, interval="prediction", level=levels[0])
    if not hasattr(object, "forecast"):
        raise ArgumentError("forecast takes a fit of lm, dynlm, arima or VAR. For this one, use predict.")
    skipped = object._missing_at_end() if hasattr(object, "_missing_at_end") else 0
    if offers(estimate, Forecasting) and newdata is None:
        return forecast_as_r(estimate, h, "xreg", xreg, levels, skipped)
    if xreg is not None:
        raise ArgumentError("xreg is for an ARIMA fit. Give this fit's regressors in newdata=.")
    terms = estimate.terms
    has_lags = shortest_lag(estimate.sample.frame, terms.predictors, terms.left) < np.inf
    is_static = not (has_lags or offers(estimate, Forecasting))
    return forecast_table(estimate, h, newdata, levels, skipped=skipped, as_predicted=is_static)


@checked
def Arima(
    y: object,
    order: Sequence[int] = (0, 0, 0),
    seasonal: Sequence[int] | Mapping[str, object] | None = None,
    xreg: object = None,
    include_mean: bool = True,
    include_drift: bool = False,
    include_constant: bool | None = None,
    *,
    method: str = "CSS-ML",
    fixed: _Coefficients = None,
    period: int | None = None,
    transform_pars: bool = True,
    init: _Coefficients = None,
    n_cond: int | None = None,
) -> Fit:
    """`arima` as the forecast package has it, where the shocks' variance is divided by the residual df.

    `include_constant` gives an undifferenced model a mean, and one with a single difference a drift.
    """
    if include_constant is not None:
        seasonal_order = seasonal.get("order", ()) if isinstance(seasonal, Mapping) else seasonal
        differences = sum(np.ravel(np.asarray(orders))[1:2].sum() for orders in (order, seasonal_order))
        include_mean = check_flag("include_constant", include_constant)
        include_drift = include_mean and bool(differences == 1)
    return formulacv.arima(
        y,
        order=order,
        seasonal=seasonal,
        xreg=xreg,
        period=period,
        include_mean=include_mean,
        include_drift=include_drift,
        transform_pars=transform_pars,
        fixed=fixed,
        init=init,
        method=method,
        n_cond=n_cond,
        unbiased=True,
    )


@checked
def arimaorder(object: Fit) -> pd.Series:
    """An ARIMA fit's `p d q`, and `P D Q Frequency` if it has a seasonal part."""
    order = _call("order", object)
    return pd.Series(order, ["p", "d", "q", "P", "D", "Q", "Frequency"][: len(order)])


@checked
def ndiffs(x: object, *, max_d: int = 2) -> int:
    """The fewest differences after which the KPSS test at 5% finds a series stationary."""
    from formulacv.solvers.arima.differencing import ordinary_differences

    return ordinary_differences(in_time_order(x), check_count("max_d", max_d, 0))


@checked
def nsdiffs(x: object, *, m: int | None = None, max_D: int = 1) -> int:
    """The fewest seasonal differences that leave the seasons weak. `m` is the number of periods in a year."""
    from formulacv.solvers.arima.differencing import seasonal_differences

    period = _seasons(x) if m is None else check_count("m", m)
    if period < 2:
        raise ArgumentError("nsdiffs needs seasons, and the times are not quarters or months. Pass m=.")
    return seasonal_differences(in_time_order(x), period, check_count("max_D", max_D, 0))


def _seasons(series: object) -> int:
    timeline = label_timeline(series.index) if isinstance(series, pd.Series | pd.DataFrame) else None
    return 1 if timeline is None else timeline.calendar.seasons


@checked
def checkresiduals(object: Fit, lag: int | None = None, *, plot: bool = True) -> pd.Series:
    """Ljung and Box's test of an ARIMA fit's residuals, less a df for each ARMA coefficient, and `tsdiag`.

    `lag` is by default 10, or two years of seasonal data, but at most a fifth of the periods.
    """
    if not hasattr(object, "order"):
        raise ArgumentError("checkresiduals is for an ARIMA fit. For another, use bgtest or Box_test.")
    order = arimaorder(object)
    fitted = int(order.filter(["p", "q", "P", "Q"]).sum())
    residuals = object.residuals()
    if lag is None:
        period = order.get("Frequency", _seasons(residuals))
        lag = max(min(2 * period if period > 1 else 10, round(len(residuals) / 5)), fitted + 3)
    test = Box_test(residuals, lag, "Ljung-Box", fitted)
    if check_flag("plot", plot):
        tsdiag(object, lag)
    return test


@checked
def tsdiag(object: Fit, gof_lag: int | None = None) -> np.ndarray:
    """An ARIMA fit's residuals, their autocorrelations and Ljung and Box's tests; returns the axes."""
    _call("sigma2", object)
    return _call("plot", object, lags=gof_lag)


@checked
def irf(
    x: Fit,
    impulse: str | Sequence[str] | None = None,
    response: str | Sequence[str] | None = None,
    n_ahead: int = 10,
    ortho: bool = True,
    cumulative: bool = False,
    boot: bool = True,
    ci: float = 0.95,
    runs: int = 100,
    seed: Seed = None,
) -> pd.DataFrame:
    """A VAR's impulse responses."""
    options = {"ortho": ortho, "cumulative": cumulative, "boot": boot, "ci": ci, "runs": runs, "seed": seed}
    return _call("irf", x, impulse, response, n_ahead, **options)


@checked
def fevd(x: Fit, n_ahead: int = 10) -> pd.DataFrame:
    """A VAR's decomposition of the variance of its forecast errors."""
    return _call("fevd", x, n_ahead)


@checked
def causality(x: Fit, cause: str | Sequence[str] | None = None) -> pd.DataFrame:
    """A VAR's tests of Granger and of instantaneous causality. For R's `vcov.`, pass ``x.robust("HC1")``."""
    return _call("causality", x, cause)


@checked
def roots(x: Fit) -> np.ndarray:
    """The moduli of the eigenvalues of a VAR's companion matrix."""
    return _call("roots", x)
