"""The passes of `kernels.py`, for effects that multiply a covariate. An empty covariate stands for ones."""

import numpy as np

from formulacv.jit import inner, kernel
from formulacv.solvers.absorb.lanes import LANES, load, plus, store, zeros
from formulacv.solvers.arrays import Floats, Unsigned

# Rows are taken in runs that stay in the cache while each effect has its turn.
_RUN = 2048


@inner
def _value(covariate: Floats, row: int) -> float:
    return covariate[row] if len(covariate) else 1.0


@kernel
def add_up(
    codes: tuple[Unsigned, ...], covariates: tuple[Floats, ...], weights: Floats, x: Floats, sums: Floats
) -> float:
    """Add each level's weighted sum of `x` times its covariate to `sums`. Returns `x`'s sum of squares."""
    squares = 0.0
    for start in range(0, len(x), _RUN):
        run = slice(start, start + _RUN)
        values = x[run]
        own_weights = weights[run]
        for row in range(len(values)):
            squares += own_weights[row] * values[row] * values[row]
        for effect in range(len(codes)):
            levels = codes[effect][run]
            covariate = covariates[effect][run]
            for row in range(len(values)):
                sums[levels[row]] += own_weights[row] * values[row] * _value(covariate, row)
    return squares


@kernel
def take_off(
    codes: tuple[Unsigned, ...], covariates: tuple[Floats, ...], weights: Floats, x: Floats, effects: Floats
) -> float:
    """Subtract each row's effects times their covariates from `x`. Returns the sum of squares left."""
    squares = 0.0
    for start in range(0, len(x), _RUN):
        run = slice(start, start + _RUN)
        values = x[run]
        own_weights = weights[run]
        for effect in range(len(codes)):
            levels = codes[effect][run]
            covariate = covariates[effect][run]
            for row in range(len(values)):
                values[row] -= effects[levels[row]] * _value(covariate, row)
        for row in range(len(values)):
            squares += own_weights[row] * values[row] * values[row]
    return squares


@kernel
def eliminate(
    starts: Unsigned,
    first: int,
    last: int,
    lead_covariates: tuple[Floats, ...],
    totals: Floats,
    codes: tuple[Unsigned, ...],
    covariates: tuple[Floats, ...],
    weights: Floats,
    sums: Floats,
    others: Floats,
    leading: Floats,
    out: Floats,
) -> None:
    """As `kernels.eliminate`, for the leading factor's levels from `first` up to `last`.

    That factor's covariates are orthogonal within each level, and `totals` has their sums of squares.
    """
    groups = len(starts) - 1
    fitted = np.empty((_RUN, LANES))
    while first < last:
        # A run is made of whole levels.
        stop = first + 1
        while stop < last and starts[stop + 1] - starts[first] <= _RUN:
            stop += 1
        run = slice(starts[first], starts[stop])
        own_weights = weights[run]
        size = len(own_weights)
        if size > len(fitted):
            fitted = np.empty((size, LANES))
        fitted[:size] = 0
        for effect in range(len(codes)):
            levels = codes[effect][run]
            covariate = covariates[effect][run]
            for row in range(size):
                store(fitted, row, plus(load(fitted, row), _value(covariate, row), load(others, levels[row])))
        for effect in range(len(lead_covariates)):
            covariate = lead_covariates[effect][run]
            for group in range(first, stop):
                level = effect * groups + group
                low = np.uint32(starts[group] - starts[first])
                high = np.uint32(starts[group + 1] - starts[first])
                value = load(sums, level) if len(sums) else zeros()
                for row in range(low, high):
                    value = plus(value, -own_weights[row] * _value(covariate, row), load(fitted, row))
                value = plus(zeros(), 1 / totals[level] if totals[level] else 0.0, value)
                if len(leading):
                    store(leading, level, value)
                for row in range(low, high):
                    store(fitted, row, plus(load(fitted, row), _value(covariate, row), value))
        for effect in range(len(codes) if len(out) else 0):
            levels = codes[effect][run]
            covariate = covariates[effect][run]
            for row in range(size):
                weight = own_weights[row] * _value(covariate, row)
                store(out, levels[row], plus(load(out, levels[row]), weight, load(fitted, row)))
        first = stop
