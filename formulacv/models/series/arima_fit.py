"""The fit that `arima` and `auto_arima` return."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from formulacv.errors import check_count
from formulacv.inputs import Data
from formulacv.models.series.arima_estimate import ArimaEstimate
from formulacv.models.series.series_fit import forecast_as_r, steps_asked
from formulacv.report.forecasters import arima_print, chosen_arima_print
from formulacv.report.tables import Printout
from formulacv.solvers.distributions import f_tail
from formulacv.verbs import forecasts
from formulacv.verbs.coefficients import call_text, covariance_notes
from formulacv.verbs.fit import as_fit
from formulacv.verbs.parametric_fit import ParametricFit

if TYPE_CHECKING:
    from formulacv.report.plots.forecasts import Panels

_NO_MAXIMUM = (
    "There are no standard errors, since the likelihood is flat in some direction. Try lower orders."
)


@as_fit.register(ArimaEstimate)
@dataclass(frozen=True, eq=False, repr=False)
class ArimaFit(ParametricFit):
    """What `arima` and `auto_arima` return. As in R, its residuals are scaled to have one variance."""

    _estimate: ArimaEstimate

    forecast = forecasts.forecast

    @property
    def order(self) -> tuple[int, ...]:
        """(p, d, q), and then (P, D, Q, period) if there is a seasonal part. R: ``arimaorder(fit)``."""
        orders = self._estimate.orders
        return tuple(orders[: 7 if any(orders[3:6]) else 3])

    @property
    def sigma2(self) -> float:
        """The variance of the shocks. R: ``fit$sigma2``."""
        return self._estimate.sigma2

    def predict(  # type: ignore[override]
        self,
        newdata: Data | None = None,
        newxreg: object = None,
        *,
        n_ahead: int | None = None,
        type: str | None = None,
        interval: str | None = None,
        level: float = 0.95,
        se_fit: bool = False,
    ) -> pd.Series | pd.DataFrame:
        """The predictions for the periods of `newdata`, which after the fit's last are forecasts from there.

        As in R, `n_ahead` (or a number in place of `newdata`) gives the columns `pred` and `se` for that many
        periods after the end of the data, with any regressors in `newxreg`.

        R: ``predict(fit, n.ahead = , newxreg = )``
        """
        if not steps_asked(newdata, n_ahead, newxreg, [type, interval, se_fit, level != 0.95]):
            return super().predict(newdata, type=type, interval=interval, level=level, se_fit=se_fit)
        steps = newdata if n_ahead is None else n_ahead
        table = forecast_as_r(self._estimate, steps, "newxreg", newxreg, level, self._missing_at_end())
        return pd.DataFrame({"pred": table["fit"], "se": table["se_fit"]})

    def plot(self, axes: "Panels" = None, *, lags: int | None = None) -> np.ndarray:
        """The residuals, their autocorrelations at some `lags`, and Ljung and Box's tests; returns the axes.

        The tests lose a df for each ARMA coefficient. R's do not, and so reject far too seldom.

        R: ``tsdiag(fit)``
        """
        from formulacv.report.plots.forecasts import series_diagnostics

        estimate = self._estimate
        rows = estimate.weighted_rows
        shocks = estimate.residuals("response") / np.sqrt(estimate.sigma2)
        centred = np.zeros(estimate.span.length)
        centred[estimate.span.periods[rows]] = shocks[rows] - shocks[rows].mean()
        n = estimate.nobs
        fitted = int(estimate.is_free[: len(estimate.orders.names)].sum())
        usual = max(int(10 * np.log10(n)), 2 * estimate.orders.period, fitted + 1)
        tested = np.arange(min(usual if lags is None else check_count("lags", lags), n - 1)) + 1
        correlations = np.array([centred[lag:] @ centred[:-lag] for lag in tested]) / (centred @ centred)
        statistics = (n * (n + 2) * correlations**2 / (n - tested)).cumsum()[fitted:]
        df = np.arange(1.0, len(statistics) + 1, dtype=np.float64)
        p_values = pd.Series(f_tail(statistics / df, df, np.inf), tested[fitted:])
        times = pd.Index(estimate.sample.table.timed().times.iloc[estimate.sample.rows])
        return series_diagnostics(pd.Series(shocks, times).iloc[rows], correlations, p_values, axes)

    def summary(self) -> Printout:
        """R's printout of the fit. For tests of the coefficients, use `tidy`."""
        estimate = self._estimate
        errors = np.where(estimate.is_free, estimate.standard_errors, 0)
        table = pd.DataFrame([estimate.estimates, errors], ["", "s.e."], estimate.names)
        notes = covariance_notes(estimate) + [_NO_MAXIMUM] * bool(np.isnan(errors).any())
        notes += [f"{caveat}." for caveat in estimate.caveats]
        if estimate.model.unbiased:
            shown = chosen_arima_print(estimate.terms.left.text, self._title(), table, self.glance(), notes)
            return Printout(shown)
        call = call_text("arima", self.formula, estimate.sample, *estimate.model.written_options)
        aic = estimate.criteria["aic"]
        return Printout(arima_print(call, table, estimate.sigma2, estimate.maximum.log_lik, aic, notes))

    def _title(self) -> str:
        """What the forecast package calls the model."""
        orders = self._estimate.orders
        regressors = self._estimate.regressors
        if regressors.has_own:
            return f"Regression with {orders.text} errors"
        if regressors.has_drift:
            return f"{orders.text} with drift"
        mean = " with non-zero mean" if regressors.has_mean else " with zero mean"
        return orders.text + mean * (not orders.difference_lags)

    def _missing_at_end(self) -> int:
        """How many periods of the data come after the last that was observed."""
        sample = self._estimate.sample
        if sample.pinned or sample.given[1] is not None:
            return 0
        period = sample.table.timed().period
        return int(period.max() - period[sample.rows].max())
