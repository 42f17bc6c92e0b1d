"""A series' autocorrelations and partial autocorrelations."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, check_choice, check_count, check_flag, check_fraction, checked
from formulacv.formula.values import Floats
from formulacv.inference.diagnostics.series import one_series
from formulacv.inference.results import in_full
from formulacv.report.plots.series import correlogram
from formulacv.solvers.distributions import critical_value

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NAMES = {"correlation": "ACF", "covariance": "ACF (cov)", "partial": "Partial ACF"}


class Correlogram(pd.Series):
    """What `acf` and `pacf` return: a Series by lag, whose `plot` has R's bands."""

    _metadata: ClassVar[list[str]] = ["_name", "n_used"]

    @property
    def acf(self) -> Floats:
        """The values. R: ``x$acf``."""
        return self.to_numpy(copy=True)

    @property
    def lag(self) -> Floats:
        """The lags, in periods. R: ``x$lag``, which for a seasonal series is in years."""
        return self.index.to_numpy(copy=True)

    def plot(self, ci: float = 0.95, ci_type: str = "white", *, ax: Axes | None = None) -> Axes:
        """A spike for each lag, between bands that hold a share `ci` of those of white noise.

        With `ci_type="ma"`, each lag's band is for a moving average of one order less. `ci=0` draws none.
        """
        is_white = check_choice("ci_type", ci_type, ["white", "ma"]) == "white"
        if not is_white and self.name != _NAMES["correlation"]:
            raise ArgumentError("ci_type='ma' is only for autocorrelations.")
        if ci == 0 or self.name == _NAMES["covariance"]:
            return correlogram(self, None, ax)
        width = critical_value(check_fraction("ci", ci), np.inf) / np.sqrt(self.n_used)
        if is_white:
            return correlogram(self, pd.Series(width, [self.lag[0] - 0.5, self.lag[-1] + 0.5]), ax)
        # Bartlett's variance is 1 plus twice the earlier lags' squares. Lag 0's square is the 1.
        variances = 2 * np.cumsum(self.acf[:-1] ** 2) - 1
        return correlogram(self, pd.Series(width * np.sqrt(variances), self.lag[1:]), ax)


@checked
def acf(
    x: object,
    lag_max: int | None = None,
    type: str = "correlation",
    plot: bool = True,
    na_action: str = "na.fail",
    demean: bool = True,
    *,
    main: str | None = None,
    ax: Axes | None = None,
) -> Correlogram:
    """The "correlation", "covariance" or "partial" correlation of a series with its lags up to `lag_max`.

    As in R, it also draws them unless `plot=False`, and `lag_max` is 10 log10(n) by default. Missing values
    at the ends are dropped. With `na_action="na.pass"`, each lag uses the pairs that have both values.

    R: ``acf(x, lag.max, type, plot, na.action, demean)``

    >>> from formulacv.r import acf, load_data
    >>> acf(load_data("macro")["unemp"], 3, plot=False).round(3).tolist()
    [1.0, 0.956, 0.88, 0.793]
    """
    type = check_choice("type", in_full(type, _NAMES), _NAMES)
    action = na_action.replace("_", ".") if isinstance(na_action, str) else na_action
    check_choice("na_action", action, ["na.fail", "na.omit", "na.pass"])
    values = one_series(x, with_gaps=action == "na.pass", advice=", or pass na_action='na.pass'")
    n = len(values)
    first = int(type == "partial")
    last = min(int(10 * np.log10(n)) if lag_max is None else check_count("lag_max", lag_max, first), n - 1)
    found = _autocovariances(values - np.nanmean(values) * check_flag("demean", demean), last)
    if type != "covariance":
        found = np.clip(found / found[0], -1, 1)
    if type == "partial":
        from statsmodels.tsa.stattools import levinson_durbin

        found = levinson_durbin(found, last, isacov=True)[2]
    result = Correlogram(found[first:], pd.RangeIndex(first, last + 1, name="lag"), name=_NAMES[type])
    result.n_used = n
    if check_flag("plot", plot):
        result.plot(ax=ax).set_title(main or "")
    elif main is not None or ax is not None:
        raise ArgumentError("main and ax are for the plot, so leave them out with plot=False.")
    return result


@checked
def pacf(
    x: object,
    lag_max: int | None = None,
    plot: bool = True,
    na_action: str = "na.fail",
    *,
    main: str | None = None,
    ax: Axes | None = None,
) -> Correlogram:
    """The correlation of a series with each lag from 1, given the lags between. The options are `acf`'s.

    R: ``pacf(x, lag.max, plot, na.action)``

    >>> from formulacv.r import load_data, pacf
    >>> pacf(load_data("macro")["unemp"], 2, plot=False).round(3).tolist()
    [0.956, -0.403]
    """
    return acf(x, lag_max, "partial", plot, na_action, main=main, ax=ax)


def _autocovariances(centred: Floats, last: int) -> Floats:
    """R divides each lag's sum by its count of pairs plus the lag, which is n if none is missing."""
    n = len(centred)
    present = ~np.isnan(centred)
    filled = np.where(present, centred, 0)
    lags = np.arange(last + 1)
    sums = np.array([filled[lag:] @ filled[: n - lag] for lag in lags])
    pairs = np.array([np.count_nonzero(present[lag:] & present[: n - lag]) for lag in lags])
    return np.where(pairs, sums / (pairs + lags), np.nan)
