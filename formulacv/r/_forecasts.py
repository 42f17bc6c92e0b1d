"""The functions of the forecast and vars packages, and R's `tsdiag`."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

import formulacv
from formulacv.errors import ArgumentError, check_count, check_flag, checked
from formulacv.inputs import Data
from formulacv.r._stats import _call
from formulacv.resampling.seeds import Seed
from formulacv.verbs.fit import Fit, estimate_of

# The levels of R's fan chart, in percent.
_FAN = range(51, 100, 3)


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

    For an `lm` fit that has no time, the second argument is `newdata`, and the limits are `predict`'s.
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
    if xreg is not None:
        return forecast_as_r(estimate, h, "xreg", xreg, levels)
    return _call("forecast", object, h, newdata, level=levels)


@checked
def Arima(
    y: object,
    order: Sequence[int] = (0, 0, 0),
    seasonal: Any = None,
    xreg: object = None,
    include_mean: bool = True,
    include_drift: bool = False,
    include_constant: bool | None = None,
    *,
    method: str = "CSS-ML",
    fixed: Any = None,
    period: int | None = None,
) -> Fit:
    """`arima` as the forecast package has it, where the shocks' variance is divided by the residual df.

    `include_constant` gives an undifferenced model a mean, and one with a single difference a drift.
    """
    if include_constant is not None:
        seasonal_order = seasonal.get("order") if isinstance(seasonal, dict) else seasonal
        differences = sum(np.ravel(orders)[1:2].sum() for orders in (order, seasonal_order or ()))
        include_mean = check_flag("include_constant", include_constant)
        include_drift = include_mean and bool(differences)
    constants: dict[str, Any] = {"include_mean": include_mean, "include_drift": include_drift}
    return formulacv.arima(
        y, order, seasonal, xreg, method=method, fixed=fixed, period=period, unbiased=True, **constants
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

    return ordinary_differences(np.asarray(x, float).ravel(), check_count("max_d", max_d, 0))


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
