"""Tests of one time series: for autocorrelation, a unit root, stationarity and normality."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, DataError, check_choice, check_count, check_flag, checked, warn
from formulacv.formula.calendar.row_labels import label_timeline
from formulacv.formula.values import Floats
from formulacv.inference.diagnostics.auxiliary import regress
from formulacv.inference.results import chisq_result, in_full, result
from formulacv.parallel import serial_blas

_PORTMANTEAUS = ["Box-Pierce", "Ljung-Box"]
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
# His quantiles of n times the slope on the lagged level.
_SLOPE_WITH_TREND = -np.array(
    [
        [22.5, 19.9, 17.9, 15.6, 3.66, 2.51, 1.53, 0.43],
        [25.7, 22.4, 19.8, 16.8, 3.71, 2.60, 1.66, 0.65],
        [27.4, 23.6, 20.7, 17.5, 3.74, 2.62, 1.73, 0.75],
        [28.4, 24.4, 21.3, 18.0, 3.75, 2.64, 1.78, 0.82],
        [28.9, 24.8, 21.5, 18.1, 3.76, 2.65, 1.78, 0.84],
        [29.5, 25.1, 21.8, 18.3, 3.77, 2.66, 1.79, 0.87],
    ]
)
# The t statistic's at 1%, 5% and 10%, with a column for each sample size.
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
    type = check_choice("type", in_full(type, _PORTMANTEAUS), _PORTMANTEAUS)
    x = one_series(x)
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

    y = one_series(y)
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
    x = one_series(x)
    explosive = check_choice("alternative", alternative, ["stationary", "explosive"])[0] == "e"
    k = int((len(x) - 1) ** (1 / 3)) if k is None else check_count("k", k, 0)
    statistic = _dickey_fuller(x, 2, k, "Fixed")[0]
    p_value = _from_table(statistic, len(x) - 1, _WITH_TREND)
    name = "Augmented Dickey-Fuller test"
    return result(name, statistic=statistic, lags=k, p_value=1 - p_value if explosive else p_value)


@checked
@serial_blas()
def pp_test(
    x: object, alternative: str = "stationary", type: str = "Z(alpha)", lshort: bool = True
) -> pd.Series:
    """Phillips and Perron's test of a unit root beside a trend, by "Z(alpha)" or "Z(t_alpha)".

    The long-run variance has 4 (n / 100)^(1/4) lags, or three times as many unless `lshort`.

    R: ``tseries::pp.test(x, alternative, type, lshort)``

    >>> from formulacv.r import load_data, pp_test
    >>> pp_test(load_data("macro")["unemp"]).round(4).tolist()
    [-11.7733, 4.0, 0.4444]
    """
    from statsmodels.stats.sandwich_covariance import S_hac_simple

    x = one_series(x, least=5)
    explosive = check_choice("alternative", alternative, ["stationary", "explosive"])[0] == "e"
    is_of_slope = check_choice("type", type, ["Z(alpha)", "Z(t_alpha)"]) == "Z(alpha)"
    n = len(x) - 1
    lags = _truncation(n, lshort)
    t_ratio = _dickey_fuller(x, 2, 0, "Fixed")[0]
    level = _detrended(x[:-1])
    change = _detrended(np.diff(x))
    slope = level @ change / (level @ level)
    errors = change - slope * level
    variance = errors @ errors / n
    long_run = S_hac_simple(errors, lags).item() / n
    # The determinant of the cross-products of 1, the time and the lag.
    determinant = n**2 * (n**2 - 1.0) / 12 * (level @ level)
    if is_of_slope:
        statistic = n * slope - float(n) ** 6 / (24 * determinant) * (long_run - variance)
    else:
        correction = float(n) ** 3 * (long_run - variance) / np.sqrt(48 * determinant * long_run)
        statistic = np.sqrt(variance / long_run) * t_ratio - correction
    p_value = _from_table(statistic, n, _SLOPE_WITH_TREND if is_of_slope else _WITH_TREND)
    name = "Phillips-Perron test"
    return result(name, statistic=statistic, lags=lags, p_value=1 - p_value if explosive else p_value)


@checked
@serial_blas()
def kpss_test(x: object, null: str = "Level", lshort: bool = True) -> pd.Series:
    """The KPSS test that a series is stationary about a "Level" or a "Trend". Its lags are as in `pp_test`.

    The p-value is read from a table, which runs from 0.01 to 0.1.

    R: ``tseries::kpss.test(x, null, lshort)``

    >>> from formulacv.r import kpss_test, load_data
    >>> kpss_test(load_data("macro")["unemp"]).round(4).tolist()
    [0.3967, 4.0, 0.0786]
    """
    from statsmodels.tsa.stattools import kpss

    x = one_series(x, least=4)
    has_trend = check_choice("null", in_full(null, ["Level", "Trend"]), ["Level", "Trend"]) == "Trend"
    if has_trend and np.abs(_detrended(x)).max() < 1e-12 * np.abs(x).max():
        raise DataError("the series is a straight line, so there is nothing to test.")
    lags = _truncation(len(x), lshort)
    with warnings.catch_warnings():
        # statsmodels' warning of a bound is replaced by ours.
        warnings.simplefilter("ignore")
        statistic, p_value = kpss(x, "ct" if has_trend else "c", lags)[:2]
    if not 0.01 < p_value < 0.1:
        side = "smaller" if p_value < 0.05 else "greater"
        warn(f"the statistic is past the end of the table, so the p-value is {side} than {p_value:g}.")
    return result(
        f"KPSS test for {'trend' if has_trend else 'level'} stationarity",
        statistic=statistic,
        lags=lags,
        p_value=p_value,
    )


@checked
def jarque_bera_test(x: object) -> pd.Series:
    """Jarque and Bera's test that the skewness and kurtosis are those of a normal distribution.

    R: ``tseries::jarque.bera.test(x)``

    >>> from formulacv.r import jarque_bera_test, load_data
    >>> jarque_bera_test(load_data("macro")["unemp"]).round(4).tolist()
    [22.7092, 2.0, 0.0]
    """
    from scipy.stats import jarque_bera

    values = one_series(as_numbers(x), least=3)
    return chisq_result("Jarque-Bera test", jarque_bera(values - values.mean()).statistic, 2)


def _truncation(n: int, lshort: bool) -> int:
    """Schwert's number of lags for a long-run variance."""
    lags = int((4 if check_flag("lshort", lshort) else 12) * (n / 100) ** 0.25)
    if lags >= n:
        raise DataError(f"{n} values are too few for {lags} lags; pass lshort=True.")
    return lags


def _detrended(x: Floats) -> Floats:
    time = np.arange(len(x)) - (len(x) - 1) / 2
    centred = x - x.mean()
    return centred - time * (time @ centred / (time @ time))


def _from_table(statistic: float, n: int, table: Floats) -> float:
    """The chance of a lower statistic, by interpolating one of Fuller's tables."""
    quantiles = [np.interp(n, _SIZES, column) for column in table.T]
    if not quantiles[0] <= statistic <= quantiles[-1]:
        warn(
            "the statistic is past the end of the table, so the p-value is a bound; ur_df has no such limit."
        )
    return float(np.interp(statistic, quantiles, _LEVELS))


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


def as_numbers(x: object) -> Floats:
    """One series of numbers, as an array."""
    try:
        values = np.asarray(x.astype(float) if isinstance(x, pd.Series | pd.DataFrame) else x, float)
    except (TypeError, ValueError):
        values = np.empty(())
    if not values.ndim or values.size != max(values.shape):
        raise ArgumentError(
            f"this test needs one series of numbers, such as fit.residuals(); got {type(x).__name__}."
        )
    return values.ravel()


def in_time_order(x: object) -> Floats:
    """One series of numbers, sorted by its labels if those are times. A panel's rows stay as they are."""
    values = as_numbers(x)
    if not (isinstance(x, pd.Series | pd.DataFrame) and len(x) == len(values) > 1 and x.index.is_unique):
        return values
    timeline = label_timeline(x.index)
    if timeline is None or timeline.units is not None or not timeline.placed.all():
        return values
    if timeline.period.max() >= len(values):
        warn(
            "the times skip some periods, and the values on either side of a gap are taken to be "
            "neighbours. Give each period a row, or pass .to_numpy() to go by the rows."
        )
    return values[timeline.order]


def one_series(x: object, *, least: int = 2, with_gaps: bool = False, advice: str = "") -> Floats:
    """The values in order of time, less any that are missing at the ends, as a lag leaves them."""
    values = in_time_order(x)
    present = np.flatnonzero(~np.isnan(values))
    if len(present) < least:
        raise DataError(f"the series is too short: it has {len(present)} values, and this needs {least}.")
    values = values[present[0] : present[-1] + 1]
    if np.isinf(values).any() or (len(values) > len(present) and not with_gaps):
        raise DataError(
            f"the series has missing or infinite values inside it; test a stretch without gaps{advice}."
        )
    if np.nanmin(values) == np.nanmax(values):
        raise DataError("the series is constant, so there is nothing to test.")
    return values
