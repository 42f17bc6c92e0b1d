"""Times the bare work that some jobs cannot do without, leaving out every check and every result."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from harness import best_time, duration
from samples import regression

from formulacv.parallel import in_threads, serial_blas

HEADER = ["Job", "The least that it needs", "Time"]
RNG = np.random.default_rng(1)


def small_fits() -> Callable[[], Any]:
    frame, names = regression(100, 10), pd.Index(columns := ["x1", "x2", "x3", "y"])

    def fit() -> pd.Series:
        kept = frame.copy(deep=False)
        r = np.linalg.qr(np.array([np.ones(len(kept)), *(kept[name].values for name in columns)]).T, "r")
        return pd.Series(np.linalg.solve(r[:-1, :-1], r[:-1, -1]), names, copy=False)

    return lambda: [fit() for _ in range(200)]


def binomial_paths() -> Callable[[], Any]:
    import numba

    @numba.njit(fastmath=True, nogil=True)
    def path(x: Any, residual: Any) -> None:
        # R's order of updates visits a column about this often on that job's data.
        for visit in range(9_500):
            column, slope = x[visit % len(x)], 0.0
            for i in range(len(residual)):
                slope += column[i] * residual[i]
            for i in range(len(residual)):
                residual[i] -= 1e-9 * slope * column[i]

    x, residuals = RNG.normal(size=(60, 18_000)), RNG.normal(size=(11, 18_000))
    return lambda: list(in_threads(lambda residual: path(x, residual), residuals))


def resamples() -> Callable[[], Any]:
    twister = np.random.MT19937(1)

    def draw() -> None:
        for _ in range(25):
            drawn = twister.random_raw(20_480).view(np.int64) >> 16 & 511
            np.bincount(drawn.compress(drawn < 392))

    return draw


def scores_by_period() -> Callable[[], Any]:
    x, y, slopes = RNG.normal(size=(11, 5000, 40)), RNG.normal(size=200_000), RNG.normal(size=11)
    return lambda: np.einsum("kut,ut->tk", x, (y - slopes @ x.reshape(11, -1)).reshape(-1, 40))


def wild_draws() -> Callable[[], Any]:
    twister, x, slopes = np.random.MT19937(1), RNG.normal(size=(11, 100_000)), RNG.normal(size=11)
    sums, signs = RNG.normal(size=(44, 50)), RNG.normal(size=(50, 1000))

    def draw() -> None:
        for _ in range(2):
            x @ (slopes @ x)
        for _ in range(10):
            twister.random_raw(signs.size)
            sums @ signs

    return draw


@serial_blas()
def floors() -> list[list[str]]:
    jobs = [
        ("A loop of 200 `lm`", "Reading four columns, one QR and a Series", small_fits()),
        ("Binomial `cv_glmnet`", "A product and an update for each visit to a column", binomial_paths()),
        ("`boot`", "Drawing R's random numbers, and counting them", resamples()),
        ("Driscoll-Kraay", "The residuals, and the scores' sums by period", scores_by_period()),
        ("`wild_bootstrap`", "Two passes over the rows, R's random signs and their products", wild_draws()),
    ]
    return [[job, work, duration(best_time(call, 2).seconds)] for job, work, call in jobs]
