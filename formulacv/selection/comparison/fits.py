"""Lets fits stand in a comparison, on the data, weights and variables that they were made with."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from formulacv.contract.estimate import Estimate
from formulacv.contract.model import Model
from formulacv.errors import ArgumentError
from formulacv.formula.storage import to_python
from formulacv.formula.table import Table
from formulacv.formula.values import Value
from formulacv.inputs import Column, Data
from formulacv.sample.gather import as_table
from formulacv.sample.sample import Sample


class SharedRows(NamedTuple):
    """The data of a comparison, and which of its rows to use, with what weights."""

    table: Table
    weights: Column | None
    subset: Column | None
    # A sample whose rows are the only ones to use, as when the fits are to a training part.
    within: Sample | None = None


def as_candidate(fit: Estimate) -> Model:
    """The model that a fit stands for, with the caller's constants, such as a degree, as they were then."""
    constants = {}
    if fit.sample.has_rows:
        table = fit.sample.table
        constants = {
            key: to_python(value) for key, value in table.outside.items() if len(value) != len(table)
        }
    return fit.candidate().given(constants)


def shared_rows(
    fits: Sequence[Estimate], data: Data | None, weights: Column | None, subset: Column | None
) -> SharedRows:
    """The rows on which to compare these fits. The last three arguments are the comparison's own, or None."""
    samples = [fit.sample for fit in fits]
    table = _shared_table(fits, data)
    weights = _shared_argument("weights", weights, samples, on_own_data=data is None)
    subset = _shared_argument("subset", subset, samples, on_own_data=data is None)
    pinned = [sample for sample in samples if sample.pinned and data is None]
    for sample in pinned[1:]:
        pinned[0].check_same_rows(sample)
    return SharedRows(table, weights, subset, pinned[0] if pinned else None)


def _shared_argument(
    name: str, given: Column | None, samples: Sequence[Sample], on_own_data: bool
) -> Column | None:
    """The "weights" or "subset" that the fits share. If they have none, it is the comparison's own."""
    written = [sample.given[("weights", "subset").index(name)] for sample in samples]
    first, *others = (_resolved(sample, name, own) for sample, own in zip(samples, written))
    if given is not None and first is not None:
        others.append(_resolved(samples[0].capturing(name, given), name, given))
    if not all(_same(first, other) for other in others):
        raise ArgumentError(
            f"the candidates differ in their {name}, so their errors would not measure one thing. "
            f"Estimate them all with the same {name}=."
        )
    if first is None:
        return given
    # On the fits' own data a vector is safe, whatever the caller's variables have become.
    return first if on_own_data and _is_captured(samples[0], written[0]) else written[0]


def _is_captured(sample: Sample, given: object) -> bool:
    """Whether an expression names any of the caller's variables."""
    return isinstance(given, str) and any(key in given for key in sample.table.outside)


def _resolved(sample: Sample, name: str, given: Column | None) -> Any:
    """An argument as a vector for the whole table, so that a column's name equals the column."""
    if given is None or not sample.has_rows:
        return given
    return sample.argument(name, given)


def _same(first: object, second: object) -> bool:
    """Whether two arguments, each a vector, an expression or None, are equal."""
    if isinstance(first, str | None) or isinstance(second, str | None):
        return isinstance(first, str | None) and isinstance(second, str | None) and first == second
    return first is second or to_python(cast(Value, first)).equals(to_python(cast(Value, second)))


def _shared_table(fits: Sequence[Estimate], data: Data | None) -> Table:
    """The data with every column and every vector of the caller's that any of the fits uses."""
    if data is None and not all(fit.sample.has_rows for fit in fits):
        raise ArgumentError("a fit does not keep its Dask DataFrame for a comparison; pass it as data.")
    tables = [fit.sample.table for fit in fits if fit.sample.has_rows]
    table = as_table(data).bare() if data is not None else tables[0].bare()
    added: dict[str, pd.Series] = {}
    for fit, own in zip(fits, tables) if data is None else ():
        if not own.index.equals(table.index):
            raise ArgumentError(
                "the fits were made on different rows; pass data= to say which to compare them on."
            )
        used = (name for part in fit.candidate().formulas for side in part.sides for name in side.names())
        for name in dict.fromkeys(name for name in used if name in own):
            column = table.series(name) if name in table else added.setdefault(name, own.series(name))
            _check_agree(name, column.equals(own.series(name)))
    table = Table(table.whole().assign(**added)) if added else table
    for own in tables:
        for key, function in own.functions.items():
            _check_agree(key, table.functions.setdefault(key, function) == function)
        vectors = {key: value for key, value in own.outside.items() if len(value) == len(own)}
        for key, value in vectors.items() if len(own) == len(table) and own.index.equals(table.index) else ():
            _check_agree(key, _same(table.outside.setdefault(key, value), value))
        table.of_fits |= own.of_fits
    indexes = {own.indexed_by for own in tables if own.indexed_by}
    _check_agree("the index", len(indexes) < 2)
    return table.with_index(next(iter(indexes), None))


def _check_agree(name: str, agree: bool | np.bool_) -> None:
    if not agree:
        raise ArgumentError(
            f"the fits mean different things by {name}. Put what each one needs in one data frame, under "
            "names of its own, and fit them on that."
        )
