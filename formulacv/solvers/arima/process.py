"""An ARIMA process with known coefficients, which is followed through a series and forecast from there."""

from dataclasses import dataclass, replace

import numpy as np

from formulacv.solvers.arima.kalman import conditional_errors, first_covariances, product, run_filter
from formulacv.solvers.arima.orders import Orders, difference_polynomial
from formulacv.solvers.arima.search import polynomials
from formulacv.solvers.arrays import Floats


@dataclass(frozen=True, eq=False)
class Process:
    """The lag polynomials, with the differences in `ar`, and what is known of the next period's state."""

    ar: Floats
    ma: Floats
    state: Floats
    layers: Floats

    @classmethod
    def of(cls, orders: Orders, arma: Floats) -> "Process":
        """The process before its first period."""
        ar, ma = polynomials(arma, orders.edges, orders.period)
        differences = difference_polynomial(orders.difference_lags)
        whole = product(ar, differences)
        layers = first_covariances(ar, ma, differences)
        if not np.isfinite(layers[0, 0, 0]):
            # A conditional fit need not be stationary. All of its start is then diffuse.
            layers = first_covariances(np.ones(1), ma, whole)
        return cls(whole, ma, np.zeros((1, layers.shape[1])), layers)

    def through(self, values: Floats) -> tuple[Floats, Floats, "Process"]:
        """Each value's prediction from the earlier ones, its variance, and the process after the last.

        A missing value is NaN. The variances are in units of the shocks'.
        """
        later = replace(self, state=self.state.copy(), layers=self.layers.copy())
        predictions, variances = run_filter(self.ar, self.ma, later.state, later.layers, values[None].copy())
        return predictions[0], variances, later

    def conditional_errors(self, values: Floats, skipped: int) -> Floats:
        """The shocks, if those of the first `skipped` periods were zero."""
        return conditional_errors(self.ar, self.ma, values[None].copy(), skipped)[0]
