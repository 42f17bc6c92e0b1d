"""The jobs on ARIMA models and VARs. R stops its search sooner than we do, so the tolerances are wide."""

from functools import partial

import numpy as np
import pandas as pd
from harness import Job, R
from lags import unemployment
from scipy.signal import lfilter

import formulacv as fcv

ROLLING = """
mean(sapply(43:202, function(last) {
  fit <- arima(d$y[1:last], c(1, 0, 1), method = "ML")
  (d$y[last + 1] - predict(fit, 1)$pred)^2
}))
"""


def arma(rows: int) -> pd.DataFrame:
    noise = np.random.default_rng(1).standard_normal(rows)
    return pd.DataFrame({"y": 5 + lfilter([1, 0.4], [1, -0.5, -0.25], noise), "t": range(rows)})


def airline(rows: int) -> pd.DataFrame:
    """A monthly series from the model that Box and Jenkins fitted to airline passengers."""
    noise = np.random.default_rng(1).standard_normal(rows)
    gap = np.zeros(11)
    ma = np.convolve([1, -0.4], [1, *gap, -0.6])
    return pd.DataFrame({"y": lfilter(ma, np.convolve([1, -1], [1, *gap, -1]), noise), "t": range(rows)})


def system() -> pd.DataFrame:
    return fcv.load_data("macro")[["unemp", "tbilrate", "infl"]].reset_index(drop=True)


def with_errors(fit: object) -> float:
    """R works out the SEs as it fits, so they are timed too."""
    fit.se()
    return fit.log_lik


def one_fit(title: str, data: object, order: tuple[int, ...], seasonal: tuple[int, ...] = (0, 0, 0)) -> Job:
    return Job(
        f"`arima`, {title}",
        data,
        lambda d: with_errors(fcv.arima("y ~ 1", d, order=order, seasonal=seasonal, period=12, index="t")),
        [R(f"arima(ts(d$y, frequency = 12), c{order}, c{seasonal})$loglik", tolerance=1e-3)],
    )


def full_search(title: str, data: object, period: int) -> Job:
    search = f"forecast::auto.arima(ts(d$y, frequency = {period}), stepwise = FALSE, approximation = FALSE)"
    return Job(
        f"`auto_arima`, every model, {title}",
        data,
        lambda d: fcv.auto_arima(d["y"], stepwise=False, approximation=False, period=period).log_lik,
        [R(f"{search}$loglik", "forecast", tolerance=1e-3)],
        target=5,
    )


FORECASTER_JOBS = {
    "arima-small": one_fit("ARMA(2,1) on 203 quarters", unemployment, (2, 0, 1)),
    "arima-long": one_fit("ARMA(2,1) on 50,000 periods", partial(arma, 50_000), (2, 0, 1)),
    "arima-airline": one_fit("(0,1,1)(0,1,1) on 144 months", partial(airline, 144), (0, 1, 1), (0, 1, 1)),
    "arima-seasonal": one_fit("(2,1,1)(1,1,1) on 600 months", partial(airline, 600), (2, 1, 1), (1, 1, 1)),
    "arima-rolling": Job(
        "`compare`, an ARMA(1,1) in 160 rolling windows",
        unemployment,
        lambda d: fcv.compare(
            "arima(y ~ 1, order = c(1, 0, 1), method = 'ML')", d, folds=fcv.rolling("t", initial=43)
        ).table["cv_mse"],
        [R(ROLLING, tolerance=1e-2)],
        target=5,
    ),
    "arima-search": full_search("203 periods", unemployment, 1),
    "arima-search-seasonal": full_search("144 months", partial(airline, 144), 12),
    "var-responses": Job(
        "`VAR` of three series, and `irf` with 500 bootstraps",
        system,
        lambda d: fcv.VAR(d, 4).irf("tbilrate", "unemp", runs=500, seed=1)["conf_high"],
        [R("vars::irf(vars::VAR(d, 4), 'tbilrate', 'unemp', runs = 500, seed = 1)$Upper[[1]]", "vars")],
    ),
}
