"""The jobs on lags and forecasts. The peers build their matrix of lags once, by hand, which is quickest."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from harness import Job, R
from peers import statsmodels
from scipy.signal import lfilter

import formulacv as fcv


def unemployment() -> pd.DataFrame:
    return pd.DataFrame({"y": fcv.load_data("macro")["unemp"].to_numpy(), "t": range(203)})


def series(rows: int) -> pd.DataFrame:
    noise = np.random.default_rng(1).standard_normal(rows)
    return pd.DataFrame({"y": lfilter([1], [1, -0.6, -0.25], noise), "t": range(rows)})


def dynamic_panel(units: int, periods: int) -> pd.DataFrame:
    x, noise = np.random.default_rng(1).standard_normal((2, units, periods))
    firm, t = np.indices((units, periods)).reshape(2, -1)
    return pd.DataFrame(
        {"y": lfilter([1], [1, -0.6], x + noise).ravel(), "x": x.ravel(), "firm": firm, "t": t}
    )


def forecast_errors(sm: Any, frame: pd.DataFrame, most: int, initial: int, horizon: int) -> list[float]:
    lags, y = sm.tsa.lagmat(frame["y"].to_numpy(), most, trim="both", original="sep")
    x, y, found = sm.add_constant(lags), y.ravel(), []
    for p in range(1, most + 1):
        errors = []
        for end in range(initial, len(y), horizon):
            slopes, latest = sm.OLS(y[:end], x[:end, : p + 1]).fit().params, x[end, : p + 1].copy()
            for actual in y[end : end + horizon]:
                forecast = latest @ slopes
                latest[1:] = forecast, *latest[1:-1]
                errors.append(actual - forecast)
        found.append(np.mean(np.square(errors)))
    return found


def order_job(title: str, data: Any, most: int, initial: int, horizon: int) -> Job:
    folds, grid = fcv.rolling("t", initial=initial, horizon=horizon), {"p": range(1, most + 1)}
    return Job(
        f"`cv_lm`, {most} lag orders, {title}",
        data,
        lambda d: fcv.cv_lm("y ~ L(y, 1:p)", d, grid=grid, folds=folds).table["cv_mse"],
        [
            R(f"forecast_loop(d$y, {most}, {initial}, {horizon})"),
            statsmodels(partial(forecast_errors, most=most, initial=initial, horizon=horizon)),
        ],
    )


def shifted_fit(sm: Any, frame: pd.DataFrame) -> Any:
    by_firm = frame.groupby("firm")
    x = pd.DataFrame({1: by_firm["y"].shift(1), 2: by_firm["y"].shift(2), "d": by_firm["x"].diff()})
    return sm.OLS(frame["y"], sm.add_constant(x), missing="drop").fit().params


LAG_JOBS = {
    "lags-dynlm": Job(
        "`dynlm`, an AR(4) on 203 quarters",
        unemployment,
        lambda d: fcv.dynlm("y ~ L(y, 1:4)", d, index="t").coef(),
        [
            R("coef(lm(V1 ~ ., as.data.frame(embed(d$y, 5))))"),
            statsmodels(lambda sm, d: sm.tsa.AutoReg(d["y"], 4).fit().params),
        ],
    ),
    "lags-order": order_job("203 quarters, one step ahead", unemployment, 8, 100, 1),
    "lags-steps": order_job("203 quarters, eight steps ahead", unemployment, 8, 100, 8),
    "lags-long": order_job("5,000 periods, 24 steps ahead", partial(series, 5000), 12, 2500, 24),
    "lags-panel": Job(
        "`lm` with lags, a panel of a million rows",
        partial(dynamic_panel, 50_000, 20),
        lambda d: fcv.lm("y ~ l(y, 1:2) + d(x)", d, index=["firm", "t"]).coef(),
        [
            R("coef(fixest::feols(y ~ l(y, 1:2) + d(x), d, panel.id = ~ firm + t, nthreads = 2))", "fixest"),
            statsmodels(shifted_fit),
        ],
    ),
}
