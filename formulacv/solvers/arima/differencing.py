"""How many differences a series needs, by the rules that the forecast package documents."""

import numpy as np

from formulacv.solvers.arima.orders import differenced
from formulacv.solvers.arrays import Floats

# Kwiatkowski, Phillips, Schmidt and Shin's critical value at 5%, for a stationary level.
_KPSS_CRITICAL = 0.463
# Wang, Smith and Hyndman's measure of seasonal strength above which a seasonal difference is taken.
_STRONG_SEASONS = 0.64
_SEASONAL_WINDOW = 11


def ordinary_differences(values: Floats, most: int) -> int:
    """The fewest differences, up to `most`, after which the KPSS test does not reject. NaN is missing."""
    for count in range(most):
        observed = values[~np.isnan(values)]
        if len(observed) < 3 or _is_constant(observed) or _kpss(observed) < _KPSS_CRITICAL:
            return count
        values = np.diff(values)
    return most


def seasonal_differences(values: Floats, period: int, most: int) -> int:
    """The fewest seasonal differences, up to `most`, that leave the seasons weak. NaN is missing."""
    for count in range(most):
        observed = values[~np.isnan(values)]
        is_short = len(observed) <= 2 * period
        if is_short or _is_constant(observed) or _seasonal_strength(values, period) <= _STRONG_SEASONS:
            return count
        values = differenced(values, (period,))
    return most


def _is_constant(values: Floats) -> bool:
    return bool(np.ptp(values) <= 1e-10 * np.abs(values).max())


def _kpss(values: Floats) -> float:
    centred = values - values.mean()
    n = len(centred)
    lags = int(3 * np.sqrt(n) / 13)
    products = ((1 - lag / (lags + 1)) * (centred[lag:] @ centred[:-lag]) for lag in range(1, lags + 1))
    long_run_variance = (centred @ centred + 2 * sum(products)) / n
    return float((centred.cumsum() ** 2).sum() / n**2 / long_run_variance)


def _seasonal_strength(values: Floats, period: int) -> float:
    """The share of the detrended series' variance that its seasons take up, in R's STL decomposition."""
    from statsmodels.tsa.seasonal import STL

    trend = _next_odd(1.5 * period / (1 - 1.5 / _SEASONAL_WINDOW))
    # statsmodels wants this window above the period, where R's is the period itself if that is odd.
    low_pass = _next_odd(period + 1)
    windows = {"seasonal": _SEASONAL_WINDOW, "trend": trend, "low_pass": low_pass}
    jumps = {f"{name}_jump": -(-window // 10) for name, window in windows.items()}
    parts = STL(_filled(values, period), period, seasonal_deg=0, **windows, **jumps).fit(inner_iter=2)
    return float(1 - parts.resid.var() / (parts.resid + parts.seasonal).var())


def _next_odd(number: float) -> int:
    return int(np.ceil(number)) | 1


def _filled(values: Floats, period: int) -> Floats:
    """The series with each gap filled by its season's usual level, and a straight line through the rest."""
    times = np.arange(len(values))
    seen = ~np.isnan(values)
    if seen.all():
        return values
    season = times % period
    detrended = values[seen] - np.polynomial.Polynomial.fit(times[seen], values[seen], 3)(times[seen])
    counts = np.bincount(season[seen], minlength=period)
    usual = (np.bincount(season[seen], detrended, period) / np.maximum(counts, 1))[season]
    return usual + np.interp(times, times[seen], (values - usual)[seen])
