"""Fold schemes: rules that deal rows into training and test sets."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulacv.errors import ArgumentError, DataError, check_choice, check_count, check_fraction, warn
from formulacv.resampling.folds import Folds, Listed, Partition, Rows, Split
from formulacv.resampling.stream import RRandom, as_stream

# Given an argument's name and value (a column name or a vector), the values on the rows in use.
Lookup = Callable[[str, Any], Any]


class Scheme(ABC):
    """A rule for making folds. It is also a scikit-learn splitter, which draws from seed 1."""

    @abstractmethod
    def deal(self, n: int, stream: RRandom, lookup: Lookup) -> Folds:
        """Make the folds for `n` rows."""

    def seeded(self, seed: int) -> "Splitter":
        """This scheme as a scikit-learn splitter that draws from another seed."""
        return Splitter(self, seed)

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        return self.seeded(1).split(X, y, groups)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.seeded(1).get_n_splits(X, y, groups)


@dataclass(frozen=True, eq=False)
class Splitter:
    """scikit-learn's splitter protocol. A column that `X` lacks is `groups`, or for strata `y`."""

    scheme: Scheme
    seed: int

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        return iter(self._deal(X, y, groups))

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        if X is not None:
            return len(self._deal(X, y, groups))
        if isinstance(self.scheme, KFold | Holdout):
            return getattr(self.scheme, "k", 1) * self.scheme.repeats
        raise ArgumentError("the number of rolling windows depends on the data; pass X.")

    def _deal(self, X: Any, y: Any, groups: Any) -> Folds:
        n = X.shape[0] if hasattr(X, "shape") else len(X)
        named = getattr(self.scheme, "group", getattr(self.scheme, "time", None))
        if groups is not None and not isinstance(named, str):
            raise ArgumentError("this scheme would ignore groups=; write kfold(k, group='id') to use them.")

        def lookup(name: str, value: Any) -> Any:
            found = value
            if isinstance(value, str):
                found = X[value] if value in getattr(X, "columns", ()) else y if name == "strata" else groups
            if found is None or len(found) != n:
                raise ArgumentError(
                    f"{name} needs a value for each of the {n} rows: make it a column of X, or pass groups=."
                )
            return found

        return self.scheme.deal(n, as_stream(self.seed), lookup)


@dataclass(frozen=True, eq=False)
class KFold(Scheme):
    k: int
    repeats: int = 1
    group: Any = None
    strata: Any = None
    draw: str = "cv.glmnet"

    def deal(self, n: int, stream: RRandom, lookup: Lookup) -> Folds:
        unit = None if self.group is None else codes("group", lookup("group", self.group), sort=False)
        units = n if unit is None else int(unit.max()) + 1
        if self.k > units:
            what = "rows" if unit is None else "groups"
            raise ArgumentError(f"cannot make {self.k} folds from {units} {what}; ask for fewer folds.")
        k = _cv_glm_count(self.k, units) if self.draw == "cv.glm" else self.k
        stratum = None if self.strata is None else _strata(lookup("strata", self.strata), unit)
        rounds = []
        for _ in range(self.repeats):
            place = stream.positions(k * -(-units // k) if self.draw == "cv.glm" else units, units)
            if stratum is not None:
                # Queue the units by stratum, so that dealing in turn spreads each stratum evenly.
                place = np.argsort(np.lexsort((place, stratum)))
            ids = (place % k + 1).astype(np.int32)
            rounds.append(Partition(ids if unit is None else ids[unit]))
        words = f"{k} folds" + _naming(" of whole ", self.group, "groups", "{} groups")
        words += _naming(", stratified by ", self.strata, "the given strata")
        words += ", drawn as cv.glm does" if self.draw == "cv.glm" else ""
        return Folds(n, tuple(rounds), words + _drawn(self.repeats, stream))


@dataclass(frozen=True, eq=False)
class Holdout(Scheme):
    train: float
    repeats: int = 1

    def deal(self, n: int, stream: RRandom, lookup: Lookup) -> Folds:
        size = share_of(n, self.train) if self.train < 1 else int(self.train)
        if not 0 < size < n:
            raise ArgumentError(
                f"train={self.train:g} puts {size} of {n} rows in training; both parts need at least one."
            )
        rounds = []
        for _ in range(self.repeats):
            trained = np.zeros(n, bool)
            trained[stream.positions(n, size)] = True
            rounds.append(Listed(((np.flatnonzero(trained), np.flatnonzero(~trained)),)))
        words = f"holdout of {n - size} rows after training on {size}"
        return Folds(n, tuple(rounds), words + _drawn(self.repeats, stream))


@dataclass(frozen=True, eq=False)
class Rolling(Scheme):
    time: Any
    initial: int | None = None
    horizon: int = 1
    gap: int = 0
    window: int | None = None

    def deal(self, n: int, stream: RRandom, lookup: Lookup) -> Folds:
        period = _periods(lookup("time", self.time))
        periods = int(period.max()) + 1
        initial = self.initial or self.window or max(periods // 2, 1)
        if initial + self.gap >= periods:
            raise ArgumentError(
                f"initial={initial} and gap={self.gap} leave nothing to test: "
                f"there are only {periods} distinct times."
            )

        def between(start: int, stop: int) -> Rows:
            return np.flatnonzero((period >= start) & (period < stop))

        splits = tuple(
            (between(end - (self.window or end), end), between(end + self.gap, end + self.gap + self.horizon))
            for end in range(initial, periods - self.gap, self.horizon)
        )
        words = f"{len(splits)} rolling windows" + _naming(" over ", self.time, "the given times")
        return Folds(n, (Listed(splits),), words)


def kfold(
    k: int = 10, *, repeats: int = 1, group: Any = None, strata: Any = None, draw: str = "cv.glmnet"
) -> KFold:
    """Deal the rows at random into `k` folds.

    `group` keeps each group's rows in one fold, to measure the error on new groups. `strata` spreads each
    stratum evenly over the folds. Both take a column name or a vector. `repeats` draws that many sets of
    folds. ``draw="cv.glm"`` draws as ``boot::cv.glm`` does.

    R: ``sample(rep(1:k, length = n))``, as in ``cv.glmnet``.

    >>> from formulacv import cv_lm, kfold, load_data
    >>> cv = cv_lm("invest ~ value", load_data("grunfeld"), folds=kfold(5, group="firm"))
    >>> cv.by_fold["n_test"].tolist()
    [60, 40, 40, 40, 40]
    """
    draw = check_choice("draw", draw, ["cv.glmnet", "cv.glm"])
    if draw == "cv.glm" and strata is not None:
        raise ArgumentError("draw='cv.glm' has no strata; leave out draw= or strata=.")
    return KFold(
        check_count("the number of folds", k, 2), check_count("repeats", repeats), group, strata, draw
    )


def holdout(train: float = 0.5, *, repeats: int = 1) -> Holdout:
    """Train on a random share of the rows (rounded down), or on that many rows, and test on the rest.

    R: ``train <- sample(n, floor(train * n))``

    >>> from formulacv import cv_lm, holdout, load_data
    >>> cv = cv_lm("mpg ~ horsepower", load_data("auto"), folds=holdout(train=0.5), seed=1)
    >>> cv.table["cv_mse"].round(2).tolist()
    [23.27]
    """
    if not (isinstance(train, int | np.integer) and train > 1):
        train = check_fraction("train", train)
    return Holdout(train, check_count("repeats", repeats))


def rolling(
    time: Any, *, initial: int | None = None, horizon: int = 1, gap: int = 0, window: int | None = None
) -> Rolling:
    """Train on the past and test on the future, in whole periods.

    `time` is a column name or a vector; each distinct value is a period. The first split trains on
    `initial` periods (by default `window`, or else half of them), skips `gap` and tests on the next
    `horizon`. Each later split moves on by `horizon`, and a short last one is kept. With `window`,
    only that many of the latest periods train.

    R: ``rsample::sliding_period``

    >>> from formulacv import cv_lm, load_data, rolling
    >>> cv = cv_lm("invest ~ value", load_data("grunfeld"), folds=rolling("year", initial=14, horizon=3))
    >>> cv.by_fold["n_train"].tolist()
    [154, 187]
    """
    return Rolling(
        time,
        None if initial is None else check_count("initial", initial),
        check_count("horizon", horizon),
        check_count("gap", gap, 0),
        None if window is None else check_count("window", window),
    )


def share_of(n: int, fraction: float) -> int:
    """That share of `n` rows, as R's floor gives it: 0.7 of 180 is 125, for the product falls short."""
    return int(fraction * n)


def codes(name: str, values: Any, *, sort: bool = True) -> NDArray[np.intp]:
    """Number the distinct values from 0: in sorted order, or by first appearance."""
    series = pd.Series(values)
    numbers, distinct = pd.factorize(series, sort=sort)
    if (missing := int((numbers < 0).sum())) or (series.dtype.kind == "f" and np.isinf(distinct).any()):
        fault = f"is missing for {missing}" if missing else "is infinite for some"
        raise DataError(f"{name} {fault} of the rows in use; fill those values in, or drop those rows.")
    return numbers


def _periods(values: Any) -> NDArray[np.intp]:
    series, numbers = pd.Series(values), codes("time", values)
    categorical = isinstance(series.dtype, pd.CategoricalDtype)
    labels = pd.Series(
        series.cat.remove_unused_categories().cat.categories if categorical else series.unique()
    )
    if pd.api.types.infer_dtype(labels) == "string":
        # Categories that are not simply alphabetical were put in order by someone.
        chosen = categorical and not getattr(values, "attrs", {}).get("text")
        chosen = chosen and (series.cat.ordered or not labels.str.casefold().is_monotonic_increasing)
        # Other text sorts into time order only if every field is padded and the year leads: 2020-03, 2020Q1.
        shapes = labels.str.replace(r"\d", "0", regex=True)
        if not chosen and (shapes.nunique() > 1 or not re.fullmatch(r"\D*0+|0000.*", shapes.iloc[0])):
            raise DataError(
                f"time is text such as {series.iloc[0]!r}, which does not sort into time order; "
                "convert it with pd.to_datetime or pd.to_numeric, or make it an ordered categorical."
            )
    return numbers


def _strata(values: Any, unit: Rows | None) -> NDArray[np.intp]:
    stratum = codes("strata", values)
    if unit is None:
        return stratum
    of_unit = np.empty(unit.max() + 1, np.intp)
    of_unit[unit] = stratum
    if (of_unit[unit] != stratum).any():
        raise ArgumentError("with group=, each group must lie in one stratum; leave out strata= or group=.")
    return of_unit


def _cv_glm_count(k: int, n: int) -> int:
    """cv.glm moves k to the nearest count that gives folds of about equal size."""
    counts = np.round(n / np.arange(1, n // 2 + 1))
    nearest = int(counts[np.abs(counts - k).argmin()])
    if nearest != k:
        warn(f"using {nearest} folds and not {k}, as cv.glm does for {n} rows.")
    return nearest


def _naming(lead: str, value: Any, unnamed: str, named: str = "{}") -> str:
    return "" if value is None else lead + (named.format(value) if isinstance(value, str) else unnamed)


def _drawn(repeats: int, stream: RRandom) -> str:
    return (f", {repeats} repeats" if repeats > 1 else "") + f", seed {stream.seed}"
