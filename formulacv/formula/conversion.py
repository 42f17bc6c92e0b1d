"""Gives a column of new data the type that it had in the fit."""

from dataclasses import replace

import numpy as np

from formulacv.errors import DataError, listed
from formulacv.formula.functions.factors import recoded
from formulacv.formula.functions.operators import read
from formulacv.formula.functions.strings import as_character
from formulacv.formula.times import as_type_of, is_time, same_clock
from formulacv.formula.values import Factor, LongIntegers, Times, Value, missing


def converted(old: Value, new: Value) -> Value:
    """`new` in the type of `old`, as when text becomes levels or dates."""
    if isinstance(old, Factor) and not old.text:
        found = recoded(old.levels, old.levels, old.ordered, False, new)
        new_levels = found.levels[len(old.levels) :]
        if old.ordered and new_levels and found.counts()[len(old.levels) :].any():
            raise DataError(f"the fit never saw the levels {listed(new_levels)}, so their order is unknown.")
        return found
    if isinstance(old, Factor) and isinstance(new, Factor):
        if set(old.levels).issuperset(new.levels):
            return replace(old, codes=new.codes_in(old.levels))
        return new if new.text else as_character(new)
    was = _kind(old)
    now = _kind(new)
    if was == "dates" and missing(new).all():
        return as_type_of(old, np.full(len(new), "NaT", "M8[s]"))
    if was == "dates" and (now == "dates" or isinstance(new, Factor)):
        if isinstance(new, Times) and getattr(old, "zone", None) is None and not same_clock(new):
            raise DataError("it had no time zone in the fit; remove this one with .dt.tz_localize(None).")
        return as_type_of(old, new)
    if was and now and was != now and not missing(new).all():
        raise DataError(f"it was {was} in the fit, but is {now} here; convert it.")
    if was == "numbers" and isinstance(new, Factor):
        values = read(new)
        unread = missing(values) & ~missing(new)
        if unread.any():
            raise DataError(f"it was numbers in the fit, but holds {new.labels()[unread][0]!r} here.")
        return values
    return new


def _kind(value: Value) -> str | None:
    if is_time(value):
        return "dates"
    if isinstance(value, np.ndarray) and value.dtype.kind == "m":
        return "durations"
    return "numbers" if isinstance(value, np.ndarray | LongIntegers) else None
