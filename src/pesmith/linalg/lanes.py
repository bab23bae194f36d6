"""Sixteen numbers that Numba holds in vector registers.

Loops over sparse indices are beyond the compiler's vectoriser. Written on `Lanes`, they work on sixteen points at
once, in whatever vector instructions the processor has. Arrays are read as flat lists of rows of `WIDTH`.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, njit, types
from numba.extending import models, overload, register_model

from pesmith.arrays import Array

WIDTH = 16

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INDEX = ir.IntType(32)

intrinsic: Any = extending.intrinsic  # its stubs do not know that the first argument goes
compiled: Any = njit(cache=True, nogil=True, error_model="numpy")


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = Lanes()


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    row = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [builder.mul(row, row.type(WIDTH))]), _VECTOR.as_pointer())


def _spread(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(None), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, WIDTH)(None))


def _is_flat(array: Any) -> bool:
    return isinstance(array, types.Array) and array.layout == "C" and array.dtype == types.float64


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return (_LANES(array, row), write) if _is_flat(array) else None


@intrinsic
def store(_: Any, array: Any, row: Any, value: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return (types.void(array, row, _LANES), write) if _is_flat(array) else None


@intrinsic
def add(_: Any, array: Any, row: Any, value: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.store(builder.fadd(builder.load(address, align=8), arguments[2], flags=["contract"]), address, align=8)

    return (types.void(array, row, _LANES), write) if _is_flat(array) else None


@intrinsic
def zero(_: Any) -> Any:
    return _LANES(), lambda *_: _VECTOR(None)


def _define(symbol: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*(_spread(builder, v) for v in arguments), flags=["contract"])

        return _LANES(*(kind if kind == _LANES else types.float64 for kind in (a, b))), write

    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if _LANES in (a, b) else None)


for _symbol, _instruction in ((operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul")):
    _define(_symbol, _instruction)


@compiled
def rows_of(count: int) -> Array:
    """(count, WIDTH) zeros that start on a cache line."""
    buffer = np.zeros(count * WIDTH + 8)
    skip = -np.intp(buffer.ctypes.data) % 64 // 8
    return buffer[skip : skip + count * WIDTH].reshape(count, WIDTH)


def in_lanes(points: Array) -> Array:
    """(n, m) as (blocks, m, WIDTH), with zeros after the last point."""
    n, m = points.shape
    blocks = -(-n // WIDTH)
    out = rows_of(blocks * m).reshape(blocks, m, WIDTH)
    out.transpose(0, 2, 1)[np.arange(n) // WIDTH, np.arange(n) % WIDTH] = points
    return out
