"""The ways in which R's packages deal rows into folds. Each gives every row's fold, from 1."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from formulacv.errors import warn
from formulacv.formula.functions.bins import interval_names
from formulacv.formula.values import text
from formulacv.resampling.folds import Rows
from formulacv.resampling.ids import codes
from formulacv.resampling.stream import RRandom


def in_turn(n: int, k: int, stream: RRandom, stratum: Rows | None) -> Rows:
    """``sample(rep(1:k, length = n))``, as cv.glmnet and rsample draw."""
    place = stream.positions(n)
    if stratum is not None:
        # Queue the rows by stratum, so that dealing in turn spreads each stratum evenly.
        place = np.argsort(np.lexsort((place, stratum)))
    return place % k + 1


def from_full_rounds(n: int, k: int, stream: RRandom, stratum: None) -> Rows:
    """cv.glm draws n from whole rounds of 1 to k, so its folds are less even."""
    return stream.positions(k * -(-n // k), n) % k + 1


def in_runs(n: int, k: int, stream: RRandom, stratum: None) -> Rows:
    """The cv package shuffles the rows and cuts them into runs, the longer ones first."""
    ids = np.empty(n, int)
    ids[stream.positions(n)] = np.sort(np.arange(n) % k) + 1
    return ids


def by_stratum(n: int, k: int, stream: RRandom, stratum: Rows) -> Rows:
    """caret deals each stratum by itself."""
    ids = np.arange(1, n + 1)
    for rows in pd.Series(stratum).groupby(stratum).indices.values() if k < n else ():
        full, spare = divmod(len(rows), k)
        pack = np.concatenate([np.tile(np.arange(k), full), stream.positions(k, spare)]) + 1
        ids[rows] = stream.sample(pack) if full else pack
    return ids


# By the name that `draw=` takes. Each gets the number of rows and of folds, the stream and the strata.
DRAWS: dict[str, Callable[..., Rows]] = {
    "cv.glmnet": in_turn,
    "cv.glm": from_full_rounds,
    "cv": in_runs,
    "caret": by_stratum,
    "createFolds": by_stratum,
}


def caret_strata(values: object, k: int) -> Rows:
    """The classes of a response, or bins of a numeric one, numbered in the order of their labels as text."""
    series = pd.Series(values)
    numbers = codes("strata", series, sort=False)
    if is_bool_dtype(series) or not is_numeric_dtype(series):
        return text(list(map(str, series.unique()))).codes[numbers]
    edges = np.unique(np.quantile(series, np.linspace(0, 1, np.clip(len(series) // k, 2, 5))))
    if len(edges) < 3:
        return np.zeros(len(series), int)
    return text(list(interval_names(edges, True, True, 3))).codes[np.searchsorted(edges[1:-1], series)]


def cv_glm_count(k: int, n: int) -> int:
    """cv.glm moves k to the nearest count that gives folds of about equal size."""
    counts = np.round(n / np.arange(1, n // 2 + 1))
    nearest = int(counts[np.abs(counts - k).argmin()])
    if nearest != k:
        warn(f"using {nearest} folds and not {k}, as cv.glm does for {n} rows.")
    return nearest
