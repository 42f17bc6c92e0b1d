"""Four numbers that a kernel adds and multiplies as one.

A pass over the rows spends its time finding each row's levels. With the processor's vector instructions,
which Numba does not use for so short a loop, four columns cost little more than one.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, extending, types
from numba.core import cgutils
from numba.extending import models, register_model

# Numba hides an intrinsic's first argument from its callers, which its own type hints do not say.
intrinsic: Any = extending.intrinsic

LANES = 4
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _Lanes(types.Type):
    pass


_LANES = _Lanes("Lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Where a row starts, in a C-ordered array with `LANES` columns."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    row = context.cast(builder, args[1], signature.args[1], types.intp)
    start = builder.gep(data, [builder.mul(row, cgutils.intp_t(LANES))])
    return builder.bitcast(start, _VECTOR.as_pointer())


@intrinsic
def zeros(_: Any) -> Any:
    return _LANES(), lambda *_: ir.Constant(_VECTOR, [0.0] * LANES)


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=8)

    return (_LANES(array, row), code) if array.layout == "C" else None


@intrinsic
def store(_: Any, array: Any, row: Any, value: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=8)

    return (types.void(array, row, value), code) if array.layout == "C" else None


@intrinsic
def plus(_: Any, start: Any, factor: Any, value: Any) -> Any:
    """`start + factor * value`, where `factor` is one number."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        factors = ir.Constant(_VECTOR, ir.Undefined)
        for lane in range(LANES):
            factors = builder.insert_element(factors, args[1], cgutils.int32_t(lane))
        return builder.fadd(args[0], builder.fmul(factors, args[2], flags=["contract"]), flags=["contract"])

    return _LANES(start, types.float64, value), code


if config.DISABLE_JIT:  # type: ignore[attr-defined]
    # Kernels then run as plain Python, which cannot call an intrinsic.

    def zeros() -> Any:
        return np.zeros(LANES)

    def load(array: Any, row: int) -> Any:
        return array[row].copy()

    def store(array: Any, row: int, value: Any) -> None:
        array[row] = value

    def plus(start: Any, factor: float, value: Any) -> Any:
        return start + factor * value
