"""Tests of one time series: for autocorrelation, and for a unit root."""

from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, DataError, check_choice, check_count, checked, warn
from formulacv.formula.values import Floats
from formulacv.inference.diagnostics.auxiliary import regress
from formulacv.inference.results import chisq_result, result
from formulacv.parallel import serial_blas

# Fuller's (1976) quantiles of the Dickey-Fuller t statistic, with a row for each sample size.
_SIZES = [25, 50, 100, 250, 500, 100_000]
_LEVELS = [0.01, 0.025, 0.05, 0.1, 0.9, 0.95, 0.975, 0.99]
_WITH_TREND = -np.array(
    [
        [4.38, 3.95, 3.60, 3.24, 1.14, 0.80, 0.50, 0.15],
        [4.15, 3.80, 3.50, 3.18, 1.19, 0.87, 0.58, 0.24],
        [4.04, 3.73, 3.45, 3.15, 1.22, 0.90, 0.62, 0.28],
        [3.99, 3.69, 3.43, 3.13, 1.23, 0.92, 0.64, 0.31],
        [3.98, 3.68, 3.42, 3.13, 1.24, 0.93, 0.65, 0.32],
        [3.96, 3.66, 3.41, 3.12, 1.25, 0.94, 0.66, 0.33],
    ]
)
# The same at 1%, 5% and 10%, with a column for each sample size.
_CRITICAL = {
    "none": -np.array(
        [[2.66, 2.62, 2.60, 2.58, 2.58, 2.58], [1.95] * 6, [1.60, 1.61, 1.61, 1.62, 1.62, 1.62]]
    ),
    "drift": -np.array(
        [
            [3.75, 3.58, 3.51, 3.46, 3.44, 3.43],
            [3.00, 2.93, 2.89, 2.88, 2.87, 2.86],
            [2.63, 2.60, 2.58, 2.57, 2.57, 2.57],
        ]
    ),
    "trend": _WITH_TREND.T[[0, 2, 3]],
}


@checked
@serial_blas()
def Box_test(x: object, lag: int = 1, type: str = "Box-Pierce", fitdf: int = 0) -> pd.Series:
    """The "Box-Pierce" or "Ljung-Box" test that the first `lag` autocorrelations are zero.

    R: ``Box.test(x, lag, type, fitdf)``
    """
    type = check_choice("type", "Ljung-Box" if type == "Ljung" else type, ["Box-Pierce", "Ljung-Box"])
    x = _series(x)
    x = x - x.mean()
    n = len(x)
    if not check_count("fitdf", fitdf, 0) < check_count("lag", lag) < n:
        raise ArgumentError(f"lag must be above fitdf and below the {n} values; got {lag}.")
    lags = np.arange(1, int(lag) + 1)
    squares = (np.array([x[at:] @ x[:-at] for at in lags]) / (x @ x)) ** 2
    statistic = n * squares.sum() if type == "Box-Pierce" else n * (n + 2) * (squares / (n - lags)).sum()
    return chisq_result(f"{type} test", statistic, lag - fitdf)


@checked
@serial_blas()
def ur_df(y: object, type: str = "none", lags: int = 1, selectlags: str = "Fixed") -> pd.Series:
    """The augmented Dickey-Fuller test of a unit root, with nothing, a "drift" or a "trend" beside it.

    It gives tau as `statistic`, with MacKinnon's p-value and Fuller's critical values, and the joint `phi`
    statistics. With `selectlags` "AIC" or "BIC", `lags` is the most to try.

    R: ``urca::ur.df(y, type, lags, selectlags)``
    """
    from statsmodels.tsa.adfvalues import mackinnonp

    y = _series(y)
    fixed = list(_CRITICAL).index(check_choice("type", type, _CRITICAL))
    statistic, chosen, phis = _dickey_fuller(y, fixed, check_count("lags", lags, 0), selectlags)
    critical = _CRITICAL[type][:, np.searchsorted(_SIZES[:-1], len(y) - 1, "right")]
    return result(
        "Augmented Dickey-Fuller test",
        statistic=statistic,
        lags=chosen,
        p_value=mackinnonp(statistic, ["n", "c", "ct"][fixed]),
        **dict(zip(["critical_1", "critical_5", "critical_10"], critical)),
        **dict(zip(["phi1"] if fixed == 1 else ["phi2", "phi3"], phis)),
    )


@checked
@serial_blas()
def adf_test(x: object, alternative: str = "stationary", k: int | None = None) -> pd.Series:
    """The augmented Dickey-Fuller test with a trend and `k` lags. The p-value is read from Fuller's table.

    R: ``tseries::adf.test(x, alternative, k)``
    """
    x = _series(x)
    explosive = check_choice("alternative", alternative, ["stationary", "explosive"])[0] == "e"
    k = int((len(x) - 1) ** (1 / 3)) if k is None else check_count("k", k, 0)
    statistic = _dickey_fuller(x, 2, k, "Fixed")[0]
    quantiles = [np.interp(len(x) - 1, _SIZES, column) for column in _WITH_TREND.T]
    p_value = np.interp(statistic, quantiles, _LEVELS)
    if not quantiles[0] <= statistic <= quantiles[-1]:
        warn(
            "the statistic is past the end of the table, so the p-value is a bound; ur_df has no such limit."
        )
    name = "Augmented Dickey-Fuller test"
    return result(name, statistic=statistic, lags=k, p_value=1 - p_value if explosive else p_value)


def _dickey_fuller(y: Floats, fixed: int, lags: int, select: str) -> tuple[float, int, list[float]]:
    """Tau, the number of lags and the phis, with `fixed` terms of a polynomial in time."""
    n = len(y) - 1 - lags
    if n - fixed - 1 - lags < 1:
        raise DataError(f"{len(y)} values are too few for {lags} lags.")
    windows = np.lib.stride_tricks.sliding_window_view(np.diff(y), lags + 1)[:, ::-1]
    change = windows[:, 0]
    past = windows[:, 1:]
    level = y[lags:-1] - (y.mean() if fixed else 0)
    time: list[Any] = [np.ones(n), np.arange(n) - n / 2][:fixed]
    if check_choice("selectlags", select, ["Fixed", "AIC", "BIC"]) != "Fixed" and lags > 1:
        # As in R, all are fitted to the same rows, and at least one lag stays.
        found = regress(change, *time, level, past)
        counts = np.arange(1, lags + 1)
        rss = [found.rss + np.square(found.whitened[fixed + 1 + count :]).sum() for count in counts]
        lags = int(counts[np.argmin(n * np.log(rss) + counts * (2 if select == "AIC" else np.log(n)))])
    found = regress(change, past[:, :lags], *time, level)
    if found.rank < found.width or found.rss < 1e-24 * (change @ change):
        raise DataError("the series follows its own past exactly, so it has no errors to test.")
    scaled = found.whitened / np.sqrt(found.rss / (n - found.rank))
    phis = [np.square(scaled[-count:]).mean() for count in range(fixed + 1, 1, -1)]
    return scaled[-1] * np.sign(found.r[-1, -1]), lags, phis


def _series(x: object) -> Floats:
    """The values, less any that are missing at the ends, as a lag or a difference leaves them."""
    try:
        values = np.squeeze(np.asarray(x, float))
    except (TypeError, ValueError):
        values = np.empty(())
    if values.ndim != 1:
        raise ArgumentError(
            f"this test needs one series of numbers, such as fit.residuals(); got {type(x).__name__}."
        )
    present = np.flatnonzero(~np.isnan(values))
    values = values[present[0] : present[-1] + 1] if len(present) else values[:0]
    if not np.isfinite(values).all():
        raise DataError("the series has missing or infinite values inside it; test a stretch without gaps.")
    if not len(values) or not np.ptp(values):
        raise DataError("the series is constant, so there is nothing to test.")
    return values
