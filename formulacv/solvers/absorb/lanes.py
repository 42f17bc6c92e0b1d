"""Four numbers that a kernel adds and multiplies as one.

A pass over the rows spends its time finding each row's levels. With the processor's vector instructions,
which Numba does not use for so short a loop, four columns cost little more than one.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, extending, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.core.typing.context import BaseContext as TypingContext
from numba.extending import models, register_model

from formulacv.solvers.arrays import Floats

# Numba hides an intrinsic's first argument from its callers, which its own type hints do not say.
intrinsic: Any = extending.intrinsic

# An intrinsic is given its arguments' types. It returns its signature, and a function that writes its code.
Definition = tuple[Signature, Callable[..., ir.Value | None]]

LANES = 4
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _Lanes(types.Type):
    pass


_LANES = _Lanes("Lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    """Where a row starts, in a C-ordered array with `LANES` columns."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    row = context.cast(builder, args[1], signature.args[1], types.intp)
    start = builder.gep(data, [builder.mul(row, cgutils.intp_t(LANES))])
    return builder.bitcast(start, _VECTOR.as_pointer())


@intrinsic
def zeros(_: TypingContext) -> Definition:
    """A vector of zeros."""
    return _LANES(), lambda *_: ir.Constant(_VECTOR, [0.0] * LANES)


@intrinsic
def load(_: TypingContext, array: types.Array, row: types.Integer) -> Definition | None:
    """A row of an array with `LANES` columns, as a vector."""

    def code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        return builder.load(_address(context, builder, signature, args), align=8)

    return (_LANES(array, row), code) if array.layout == "C" else None


@intrinsic
def store(_: TypingContext, array: types.Array, row: types.Integer, value: _Lanes) -> Definition | None:
    """Write a vector to a row of an array with `LANES` columns."""

    def code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=8)

    return (types.void(array, row, value), code) if array.layout == "C" else None


@intrinsic
def plus(_: TypingContext, start: _Lanes, factor: types.Number, value: _Lanes) -> Definition:
    """`start + factor * value`, where `factor` is one number."""

    def code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        factors = ir.Constant(_VECTOR, ir.Undefined)
        for lane in range(LANES):
            factors = builder.insert_element(factors, args[1], cgutils.int32_t(lane))
        return builder.fadd(args[0], builder.fmul(factors, args[2], flags=["contract"]), flags=["contract"])

    return _LANES(start, types.float64, value), code


if config.DISABLE_JIT:  # type: ignore[attr-defined]
    # Kernels then run as plain Python, which cannot call an intrinsic.

    def zeros() -> Floats:
        return np.zeros(LANES)

    def load(array: Floats, row: int) -> Floats:
        return array[row].copy()

    def store(array: Floats, row: int, value: Floats) -> None:
        array[row] = value

    def plus(start: Floats, factor: float, value: Floats) -> Floats:
        return start + factor * value
