"""Turns a column of groups, strata or times into numbers from 0."""

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from formulacv.errors import ArgumentError, DataError
from formulacv.resampling.folds import Rows


def codes(name: str, values: object, *, sort: bool = True) -> Rows:
    """Number the distinct values from 0: in sorted order, or by first appearance."""
    return _factorized(name, values, sort)[0]


def units_of(name: str, values: object, *, sort: bool = False) -> Rows:
    """Number each row's group from 0. Two spellings of one name are refused, as a split could part them."""
    numbers, labels = _factorized(name, values, sort)
    if infer_dtype(labels) == "string" and not getattr(values, "attrs", {}).get("as_written"):
        plain = labels.str.casefold().str.replace(r"\s+", "", regex=True)
        if plain.has_duplicates:
            first, second, *_ = labels[plain == plain[plain.duplicated()][0]]
            raise DataError(
                f"{name} has both {first!r} and {second!r}, which differ only by spaces or letter case. Give "
                "them one spelling; or, if they are different groups, write the column as factor(name)."
            )
    return numbers


def strata_of(values: object, unit: Rows | None) -> Rows:
    """The stratum of each row, or of each group if `unit` gives the rows' groups."""
    stratum, labels = _factorized("strata", values, True)
    if unit is not None:
        by_row = stratum
        stratum = stratum[np.unique(unit, return_index=True)[1]]
        if (stratum[unit] != by_row).any():
            raise ArgumentError(
                "with group=, each group must lie in one stratum; leave out strata= or group=."
            )
    # Dealing strata of one row in turn would give the same folds for every seed.
    if 2 * np.count_nonzero(np.bincount(stratum) == 1) <= len(stratum):
        return stratum
    if infer_dtype(labels) == "string":
        raise DataError("most strata have only one member, so they cannot be spread; use coarser ones.")
    return np.searchsorted(np.quantile(stratum, [0.25, 0.5, 0.75]), stratum)


def periods_of(values: object) -> Rows:
    """Each row's period, in time order."""
    series = pd.Series(values)
    (numbers, labels) = _factorized("time", values, True)
    if infer_dtype(labels) != "string":
        return numbers
    # Categories that are not simply alphabetical were put in order by someone.
    chosen = isinstance(series.dtype, pd.CategoricalDtype) and not getattr(values, "attrs", {}).get("text")
    if chosen and (series.cat.ordered or not labels.str.casefold().is_monotonic_increasing):
        return numbers
    # Other text sorts into time order only if the year leads and every field is padded: 2020-03, 2020Q1.
    padded = labels.str.replace(r"\d", "0", regex=True).nunique() == 1
    if not (padded and labels.str.match(r"(?i)(1[5-9]|2[01])\d\d(?!.*[ap]\.?m)").all()):
        raise DataError(
            f"time is text such as {series.iloc[0]!r}, which does not sort into time order; "
            "convert it with pd.to_datetime or pd.to_numeric, or make it an ordered categorical."
        )
    return numbers


def _factorized(name: str, values: object, sort: bool) -> tuple[Rows, pd.Index]:
    """Each row's number among the distinct values, and those values. Missing ones are refused."""
    series = pd.Series(values)
    if (
        sort
        and series.dtype == np.int64
        and len(series)
        and int(series.max()) - int(series.min()) < len(series)
    ):
        # Whole numbers that lie close, such as years, need no hash table.
        low = series.min()
        steps = series.to_numpy() - low
        seen = np.bincount(steps) > 0
        return steps if seen.all() else (seen.cumsum() - 1)[steps], pd.Index(np.flatnonzero(seen) + low)
    numbers, distinct = pd.factorize(series, sort=sort)
    missing = int((numbers < 0).sum())
    if missing or (series.dtype.kind == "f" and np.isinf(distinct).any()):
        fault = f"is missing for {missing}" if missing else "is infinite for some"
        raise DataError(f"{name} {fault} of the rows in use; fill those values in, or drop those rows.")
    return numbers, distinct.categories[distinct.codes] if distinct.dtype == "category" else distinct
