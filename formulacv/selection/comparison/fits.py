"""Lets fits stand in a comparison, on the data, weights and variables that they were made with."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from formulacv.contract.estimate import Estimate
from formulacv.contract.model import Model
from formulacv.errors import ArgumentError
from formulacv.formula.storage import to_python
from formulacv.formula.table import Table
from formulacv.formula.values import Value
from formulacv.sample.gather import as_table
from formulacv.sample.sample import Sample


def as_candidate(fit: Estimate) -> Model:
    """The model that a fit stands for, with the caller's constants, such as a degree, as they were then."""
    table = fit.sample.table if fit.sample.has_rows else None
    constants = (
        {key: to_python(value) for key, value in table.outside.items() if len(value) != len(table)}
        if table
        else {}
    )
    return fit.candidate().given(constants)


def shared_rows(fits: Sequence[Estimate], data: Any, weights: Any, subset: Any) -> dict[str, Any]:
    """The arguments of `gather` for these fits, of which the last three may have been given already."""
    samples = [fit.sample for fit in fits]
    found = {"data": _shared_table(fits, data)}
    for at, (name, given) in enumerate([("weights", weights), ("subset", subset)]):
        first, *others = (_resolved(sample, name, sample.given[at]) for sample in samples)
        if given is not None and first is not None:
            others.append(_resolved(samples[0].capturing(name, given), name, given))
        if not all(_same(first, other) for other in others):
            raise ArgumentError(
                f"the candidates differ in their {name}, so their errors would not measure one thing. "
                f"Estimate them all with the same {name}=."
            )
        # On the fits' own data a vector is safe, whatever the caller's variables have become.
        own = samples[0].given[at]
        found[name] = (
            given
            if first is None
            else first
            if data is None and own is not None and _is_captured(samples[0], own)
            else own
        )
    chosen = [sample for sample in samples if sample.pinned and data is None]
    for sample in chosen[1:]:
        chosen[0].check_same_rows(sample)
    return found | {"within": chosen[0] if chosen else None}


def _is_captured(sample: Sample, given: Any) -> bool:
    """Whether an expression names any of the caller's variables."""
    return isinstance(given, str) and any(key in given for key in sample.table.outside)


def _resolved(sample: Sample, name: str, given: Any) -> Any:
    """An argument as a vector for the whole table, so that a column's name equals the column."""
    if given is None or not sample.has_rows:
        return given
    return sample.argument(name, given)


def _same(a: Any, b: Any) -> bool:
    if a is None or b is None or isinstance(a, str) or isinstance(b, str):
        return bool(a is b or (isinstance(a, str) and isinstance(b, str) and a == b))
    return a is b or to_python(a).equals(to_python(b))


def _shared_table(fits: Sequence[Estimate], data: Any) -> Table:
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
        vectors: dict[str, Value] = {key: one for key, one in own.outside.items() if len(one) == len(own)}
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
