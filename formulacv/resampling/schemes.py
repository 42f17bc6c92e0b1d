"""Fold schemes: rules that deal rows into training and test sets."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar, Protocol

import numpy as np
import pandas as pd

from formulacv.compat import snapshot
from formulacv.errors import (
    ArgumentError,
    LimitError,
    check_choice,
    check_count,
    check_fraction,
    checked,
)
from formulacv.formula.calendar.moments import Moment, within_bound
from formulacv.formula.calendar.timeline import Timeline
from formulacv.inputs import Column
from formulacv.memory import check_fits
from formulacv.resampling.draws import DRAWS, by_stratum, caret_strata, cv_glm_count
from formulacv.resampling.folds import Folds, Partition, Rows, Split, Windows
from formulacv.resampling.ids import periods_of, strata_of, units_of
from formulacv.resampling.seeds import as_stream
from formulacv.resampling.stream import RRandom

MAX_REPEATS = 100_000
# Stands for the response where a scheme looks up a column.
RESPONSE: object = ...
# The time in the data's index, spelt so that no function of the caller's can be taken for it.
INDEX_TIME = "stats::time()"


class Lookup(Protocol):
    """Finds the values that a scheme's argument, such as `group="firm"`, stands for."""

    def __call__(self, name: str, given: object, ids: bool = False) -> object:
        """The values of the argument `name` on the rows in use. With `ids`, `a^b` is a crossing."""


class Scheme(ABC):
    """A rule for making folds. It is also a scikit-learn splitter, which draws from seed 1."""

    # Whether the reason for the splits is unknown to us, so that `inner` cannot follow it.
    opaque: ClassVar[bool] = False

    @abstractmethod
    def deal(self, n: int, stream: RRandom, lookup: Lookup) -> Folds:
        """Make the folds for `n` rows."""

    @property
    def columns(self) -> list[Column | None]:
        """The columns, expressions or vectors that dealing looks up."""
        return []

    def inner(self, k: int) -> "Scheme":
        """The folds on which a candidate tunes itself in a training set: `k` of them, if they are drawn."""
        return KFold(k)

    def for_interval(self) -> "Scheme":
        """One round of folds, which nested cross-validation draws again and again."""
        return self.inner(10)

    def seeded(self, seed: int) -> "Splitter":
        """This scheme as a scikit-learn splitter that draws from another seed."""
        return Splitter(self, seed)

    def split(self, X: object, y: object = None, groups: object = None) -> Iterator[Split]:
        return self.seeded(1).split(X, y, groups)

    def get_n_splits(self, X: object = None, y: object = None, groups: object = None) -> int:
        return self.seeded(1).get_n_splits(X, y, groups)

    def get_metadata_routing(self) -> object:
        return self.seeded(1).get_metadata_routing()


@dataclass(frozen=True, eq=False)
class Splitter:
    """scikit-learn's splitter protocol. A column that `X` lacks is `groups`, or for strata `y`."""

    scheme: Scheme
    seed: int

    def split(self, X: object, y: object = None, groups: object = None) -> Iterator[Split]:
        return iter(self._deal(X, y, groups))

    def get_n_splits(self, X: object = None, y: object = None, groups: object = None) -> int:
        if X is not None:
            return len(self._deal(X, y, groups))
        if not hasattr(self.scheme, "repeats"):
            raise ArgumentError("the number of rolling windows depends on the data; pass X.")
        return getattr(self.scheme, "k", 1) * self.scheme.repeats

    def get_metadata_routing(self) -> object:
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self.scheme).__name__)
        if self._takes_groups:
            request.split.add_request(param="groups", alias=True)
        return request

    @property
    def _takes_groups(self) -> bool:
        return isinstance(getattr(self.scheme, "group", getattr(self.scheme, "time", None)), str)

    def _deal(self, X: Any, y: Any, groups: Any) -> Folds:
        n = X.shape[0] if hasattr(X, "shape") else len(X)
        if groups is not None and not self._takes_groups:
            raise ArgumentError("this scheme would ignore groups=; write kfold(k, group='id') to use them.")

        def lookup(name: str, given: Any, ids: bool = False) -> Any:
            found = y if given is RESPONSE else given
            if isinstance(given, str):
                found = X[given] if given in getattr(X, "columns", ()) else y if name == "strata" else groups
            if found is None or len(found) != n:
                raise ArgumentError(
                    f"{name} needs a value for each of the {n} rows: make it a column of X, or pass groups=."
                )
            return found

        return self.scheme.deal(n, as_stream(self.seed), lookup)


@dataclass(frozen=True, eq=False)
class KFold(Scheme):
    """Rows, or whole groups, dealt at random into `k` folds. `kfold` describes the fields."""

    k: int
    repeats: int = 1
    group: Column | None = None
    strata: Column | None = None
    draw: str = "cv.glmnet"

    @property
    def columns(self) -> list[Column | None]:
        return [self.group, self.strata]

    def inner(self, k: int) -> Scheme:
        return KFold(k) if self.group is None else WholeGroups(k, self.group)

    def for_interval(self) -> Scheme:
        return replace(self, repeats=1) if 3 <= self.k <= 20 else self.inner(10)

    def deal(self, n: int, stream: RRandom, lookup: Lookup) -> Folds:
        unit = None if self.group is None else units_of("group", lookup("group", self.group, True))
        units = n if unit is None else int(unit.max()) + 1
        if self.k > units:
            what = "rows" if unit is None else "groups"
            raise ArgumentError(f"cannot make {self.k} folds from {units} {what}; ask for fewer folds.")
        _check_room(n, self.repeats)
        k = cv_glm_count(self.k, units) if self.draw == "cv.glm" else self.k
        stratum = None
        source = stream
        if DRAWS[self.draw] is by_stratum:
            stratum = caret_strata(
                lookup("strata", RESPONSE if self.strata is None else self.strata, True), k
            )
        elif self.strata is not None:
            stratum = strata_of(lookup("strata", self.strata, True), unit)
        if self.draw == "caret":
            source = RRandom(int(stream.sample(2**31 - 1, 1)[0]), sample_kind=stream.sample_kind)
        drawn = (DRAWS[self.draw](units, k, source, stratum) for _ in range(self.repeats))
        rounds = tuple(Partition.of(ids if unit is None else ids[unit]) for ids in drawn)
        description = f"{k} folds" + _phrase_for(" of whole ", self.group, "groups", "{} groups")
        description += _phrase_for(", stratified by ", self.strata, "the given strata")
        description += f", drawn as {self.draw} does" * (self.draw != "cv.glmnet")
        return Folds(n, rounds, description + _repeats_and_seed(self.repeats, stream), unit=unit)


@dataclass(frozen=True, eq=False)
class WholeGroups(Scheme):
    """Inner folds: `k` of whole groups, or one for each if there are fewer. One group is dealt by rows."""

    k: int
    group: Column | None
    ids: bool = True

    def inner(self, k: int) -> Scheme:
        return replace(self, k=k)

    def deal(self, n: int, stream: RRandom, lookup: Lookup) -> Folds:
        values = lookup("group", self.group, self.ids)
        count = int(units_of("group", values).max()) + 1
        scheme = KFold(self.k) if count == 1 else KFold(min(self.k, count), group=self.group)
        return scheme.deal(n, stream, lambda *_: values)


@dataclass(frozen=True, eq=False)
class Holdout(Scheme):
    """One random split into training and test rows for each repeat. `holdout` describes the fields."""

    train: float
    repeats: int = 1

    def deal(self, n: int, stream: RRandom, lookup: Lookup) -> Folds:
        size = share_of(n, self.train) if self.train < 1 else int(self.train)
        if not 0 < size < n:
            raise ArgumentError(
                f"train={self.train:g} puts {size} of {n} rows in training; both parts need at least one."
            )
        _check_room(n, self.repeats)
        rounds = (Windows.one(n, stream.positions(n, size)) for _ in range(self.repeats))
        description = f"holdout of {n - size} rows after training on {size}"
        return Folds(n, tuple(rounds), description + _repeats_and_seed(self.repeats, stream))


@dataclass(frozen=True, eq=False)
class Rolling(Scheme):
    """Splits that train on earlier periods and test on later ones. `rolling` describes the fields."""

    time: Column | None
    # A count of periods, or the last period's time.
    initial: int | Moment | None = None
    horizon: int = 1
    gap: int = 0
    window: int | None = None

    @property
    def columns(self) -> list[Column | None]:
        return [self.time]

    def inner(self, k: int) -> Scheme:
        return replace(self, initial=None, window=None)

    def deal(self, n: int, stream: RRandom, lookup: Lookup) -> Folds:
        times = lookup("time", self.time)
        period = periods_of(times)
        periods = int(period.max()) + 1
        initial = self._initial_count(pd.Series(times), period) or self.window or max(periods // 2, 1)
        if initial + self.gap >= periods:
            looks_like_year = isinstance(self.initial, int) and 1700 <= initial < 2200
            raise ArgumentError(
                f"initial={self.initial or initial} and gap={self.gap} leave nothing to test: "
                f"there are only {periods} distinct times."
                + f" A whole number is a count; for the year, write initial='{initial}'."
                * looks_like_year
            )
        horizon, window = (min(length or periods, periods) for length in (self.horizon, self.window))
        ends = np.arange(initial, periods - self.gap, horizon)
        bounds = np.c_[ends - window, ends, ends + self.gap, ends + self.gap + horizon].clip(0, periods)
        description = f"{len(ends)} rolling windows" + _phrase_for(
            " over ", self.time, "the given times"
        ).replace(f" over {INDEX_TIME}", "")
        return Folds(
            n, (Windows.of(period, bounds),), description, ordered=True, unit=period, steps=horizon + self.gap
        )

    def _initial_count(self, times: pd.Series, period: Rows) -> int | None:
        """How many of the distinct times the first split trains on, if `initial` was given."""
        if self.initial is None or isinstance(self.initial, int):
            return self.initial
        distinct = times.iloc[np.unique(period, return_index=True)[1]]
        count = int(within_bound("initial", self.initial, Timeline(distinct.rename("time")), last=True).sum())
        if not count:
            raise ArgumentError(f"initial={self.initial!r} is before the first of the rows in use.")
        return count


@checked
def kfold(
    k: int = 10,
    *,
    repeats: int = 1,
    group: Column | None = None,
    strata: Column | None = None,
    draw: str = "cv.glmnet",
) -> KFold:
    """Deal the rows at random into `k` folds.

    `group` keeps each group's rows in one fold, to measure the error on new groups. `strata` spreads each
    stratum evenly over the folds; a continuous one is cut at its quartiles. Both take a column name, a
    crossing such as ``"region^year"``, or a vector. `repeats` draws that many sets of folds.

    `draw` gives the folds that another package draws from the same seed: "cv.glm" for ``boot::cv.glm``,
    "cv" for ``cv::cv``, "caret" for ``caret::train``, or "createFolds". The last two stratify on the
    response, as caret does, unless you give `strata`.

    R: ``sample(rep(1:k, length = n))``, as in ``cv.glmnet``.

    >>> from formulacv import cv_lm, kfold, load_data
    >>> cv = cv_lm("invest ~ value", load_data("grunfeld"), folds=kfold(5, group="firm"))
    >>> cv.by_fold["n_test"].tolist()
    [60, 40, 40, 40, 40]
    """
    if check_choice("draw", draw, DRAWS) in ("cv.glm", "cv") and strata is not None:
        raise ArgumentError(f"draw={draw!r} has no strata; leave out draw= or strata=.")
    if DRAWS[draw] is by_stratum and group is not None:
        raise ArgumentError(f"draw={draw!r} deals single rows; leave out draw= or group=.")
    group = snapshot(group)
    strata = snapshot(strata)
    return KFold(check_count("the number of folds", k, 2), check_repeats(repeats), group, strata, draw)


@checked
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
    return Holdout(train, check_repeats(repeats))


@checked
def rolling(
    time: Column | None = None,
    *,
    initial: int | Moment | None = None,
    horizon: int = 1,
    gap: int = 0,
    window: int | None = None,
) -> Rolling:
    """Train on the past and test on the future, in whole periods.

    `time` is a column name or a vector, by default the time in the index. Each distinct value is a period.
    The first split trains on `initial` periods (by default `window`, or else half of them), skips `gap` and
    tests on the next `horizon`. Each later split moves on by `horizon`, and a short last one is kept. With
    `window`, only that many of the latest periods train. `initial` may also be the last period of the first
    training set, such as ``"2002Q4"``, ``(2002, 4)``, ``"2002"`` or a date. A whole number is always a count.

    A lag of the response that falls after the training periods, as ``L(y)`` does from the second period of a
    forecast on, is replaced by the model's own forecast.

    R: ``rsample::sliding_period``

    >>> from formulacv import cv_lm, load_data, rolling
    >>> cv = cv_lm("invest ~ value", load_data("grunfeld"), folds=rolling("year", initial=14, horizon=3))
    >>> cv.by_fold["n_train"].tolist()
    [154, 187]
    """
    return Rolling(
        INDEX_TIME if time is None else snapshot(time),
        check_count("initial", initial) if isinstance(initial, Real) else initial,
        check_count("horizon", horizon),
        check_count("gap", gap, 0),
        None if window is None else check_count("window", window),
    )


def share_of(n: int, fraction: float) -> int:
    """That share of `n` rows, as R's floor gives it: 0.7 of 180 is 125, for the product falls short."""
    return int(fraction * n)


def check_repeats(repeats: int) -> int:
    if check_count("repeats", repeats) > MAX_REPEATS:
        raise LimitError(f"repeats={repeats:,} is past the limit of {MAX_REPEATS:,}; a few dozen are usual.")
    return int(repeats)


def _check_room(n: int, repeats: int) -> None:
    check_fits(n * repeats, f"a set of {repeats:,} repeats of {n:,} rows", "Use fewer repeats.")


def _phrase_for(lead: str, value: object, unnamed: str, named: str = "{}") -> str:
    """A phrase for the description: `lead`, then the column's name, or `unnamed` for a vector."""
    return "" if value is None else lead + (named.format(value) if isinstance(value, str) else unnamed)


def _repeats_and_seed(repeats: int, stream: RRandom) -> str:
    return (f", {repeats} repeats" if repeats > 1 else "") + f", seed {stream.seed}"
