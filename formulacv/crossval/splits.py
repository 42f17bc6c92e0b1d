"""Turns the `folds=` argument into drawn folds."""

from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from formulacv.errors import ArgumentError
from formulacv.resampling.folds import Folds, from_ids, from_splits, leave_one_out
from formulacv.resampling.schemes import Lookup, Scheme, codes, kfold
from formulacv.resampling.stream import RRandom, as_stream

if TYPE_CHECKING:
    from formulacv.crossval.task import Task


def draw_folds(folds: Any, n: int, seed: int | RRandom, lookup: Lookup, y: Any = None) -> Folds:
    """Folds for `n` rows, from a count, "loo", a scheme, a splitter, a column, ids or (train, test) pairs.

    `lookup(name, value)` gives a column or vector on those rows; for a formula it is `Sample.vector`.
    """
    stream = as_stream(seed)
    if isinstance(folds, Real):
        folds = kfold(folds)  # type: ignore[arg-type]
    if isinstance(folds, Scheme):
        return folds.deal(n, stream, lookup)
    if isinstance(folds, str) and folds.lower() in ("loo", "loocv"):
        return leave_one_out(n)
    if hasattr(folds, "get_n_splits"):
        try:
            pairs = [
                (np.asarray(train), np.asarray(test)) for train, test in folds.split(np.zeros((n, 1)), y)
            ]
        except ValueError as error:
            raise ArgumentError(
                f"{type(folds).__name__} could not split the {n} rows: {error} "
                "For groups or strata, use kfold(k, group=, strata=)."
            ) from error
        return from_splits(n, pairs, f"{len(pairs)} splits from {type(folds).__name__}")
    if not isinstance(folds, str) and not hasattr(folds, "__len__"):
        raise ArgumentError(
            "folds must be a number, 'loo', a scheme such as kfold(5), a column's name, fold ids or a "
            f"scikit-learn splitter; got {folds!r}."
        )
    if isinstance(folds, list | tuple) and folds and all(_is_pair(split) for split in folds):
        pairs = [(np.asarray(train), np.asarray(test)) for train, test in folds]
        return from_splits(n, pairs, f"{len(pairs)} given splits")
    return from_ids(codes("the fold id", lookup("folds", folds)))


def _is_pair(split: Any) -> bool:
    return isinstance(split, list | tuple) and len(split) == 2 and all(np.ndim(rows) == 1 for rows in split)


def inner_folds(folds: Any, task: "Task") -> Folds:
    """A self-tuning candidate's folds, drawn afresh from the comparison's seed."""
    try:
        return draw_folds(folds, len(task.sample), task.stream.copy(), task.sample.vector, task.y)
    except ArgumentError as error:
        raise ArgumentError(f"in its own tuning, which the candidate's folds= sets: {error}") from None


def check_inner_folds(folds: Any) -> Any:
    """Folds that a candidate draws inside each training set, which fixed ids or a splitter's cannot be."""
    if isinstance(folds, Real):
        return kfold(folds)  # type: ignore[arg-type]
    if not isinstance(folds, Scheme | str):
        raise ArgumentError(
            f"a candidate's own folds must be a number, 'loo', a column or a scheme; got {folds!r}."
        )
    return folds
