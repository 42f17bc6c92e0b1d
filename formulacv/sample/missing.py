"""R's `na.action`: what becomes of the rows that have a missing value."""

from dataclasses import replace

import numpy as np

from formulacv.errors import ArgumentError, DataError, check_choice
from formulacv.formula.values import Logical
from formulacv.inputs import Column
from formulacv.resampling.resamples import Integers
from formulacv.sample.arguments import subset_rows
from formulacv.sample.sample import Sample


def with_na_action(sample: Sample, na_action: str, subset: Column | None) -> Sample:
    """A sample whose incomplete rows were dropped, as "na.omit", "na.exclude" or "na.fail" would have it."""
    action = na_action.replace("_", ".") if isinstance(na_action, str) else na_action
    if check_choice("na_action", action, ["na.omit", "na.exclude", "na.fail"]) == "na.omit":
        return sample
    if action == "na.exclude" and not sample.has_rows:
        raise ArgumentError("with a Dask DataFrame, use predict(data), which is NaN for an incomplete row.")
    if not sample.dropped:
        return sample
    if action == "na.fail":
        raise DataError(
            f"na_action is 'na.fail', and there are missing values in {sample.dropped:,} of the rows. "
            "Fill them in, or leave na_action out to drop those rows."
        )
    return replace(sample, padded_to=_before_dropping(sample, subset))


def _before_dropping(sample: Sample, subset: Column | None) -> Integers:
    """The rows of the subset. As in R, one whose condition is missing counts as an incomplete row."""
    every = np.arange(len(sample.frame))
    if subset is None:
        return every
    condition = Sample(sample.frame).argument("subset", subset)
    if isinstance(condition, Logical):
        return np.flatnonzero(condition.values != 0)
    return every[subset_rows(condition, subset, len(every))[0]]
