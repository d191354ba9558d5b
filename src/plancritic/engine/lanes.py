"""A vector of fp32 numbers that compiled loops keep in registers. It is read and written in any precision.

NumPy has no bf16 and Numba no fp16, so `array` passes those as their bits: bf16 as uint16, and fp16 as int16.
"""

import operator
from functools import cache
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model
from torch import Tensor

_BITS = {torch.bfloat16: torch.uint16, torch.float16: torch.int16}
_FLOAT, _HALF, _WORD, _SHORT = ir.FloatType(), ir.HalfType(), ir.IntType(32), ir.IntType(16)
_CACHE_LINE = 64  # bytes
_define: Any = intrinsic


def array(tensor: Tensor) -> np.ndarray:
    return (tensor.view(bits) if (bits := _BITS.get(tensor.dtype)) else tensor).numpy()


@cache
def lanes(count: int) -> tuple[tuple[()], ...]:
    """Stands for a vector's length. A tuple's length is part of its type, and so a constant to the compiler."""
    return ((),) * count


class _Vector(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Vector({count})")

    def of(self, element: Any) -> Any:
        return ir.VectorType(element, self.count)


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, kind.of(_FLOAT))


def _sized(size: Any) -> _Vector:
    return _Vector(len(size))


def _place(context: Any, builder: Any, signature: Any, arguments: Any, vector: _Vector) -> Any:
    """Where a vector begins in a contiguous array. Indices that are left off the end are zero."""
    kind, given = signature.args[:2]
    parts = zip(cgutils.unpack_tuple(builder, arguments[1]), given, strict=True)
    index = [context.cast(builder, value, own, types.intp) for value, own in parts]
    index += [cgutils.intp_t(0)] * (kind.ndim - len(index))
    first = cgutils.get_item_pointer(
        context, builder, kind, context.make_array(kind)(context, builder, arguments[0]), index
    )
    return builder.bitcast(first, vector.of(context.get_data_type(kind.dtype)).as_pointer())


@_define
def load(_: Any, source: Any, index: Any, size: Any) -> Any:
    vector = _sized(size)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = builder.load(_place(context, builder, signature, arguments, vector), align=1)
        if source.dtype == numba.uint16:
            words = vector.of(_WORD)
            return builder.bitcast(builder.shl(builder.zext(value, words), words(16)), vector.of(_FLOAT))
        if source.dtype == numba.int16:
            return builder.fpext(builder.bitcast(value, vector.of(_HALF)), vector.of(_FLOAT))
        return value

    return (vector(source, index, size), emit) if source.layout == "C" else None


@_define
def save(_: Any, target: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        value, words, shorts = arguments[2], vector.of(_WORD), vector.of(_SHORT)
        if target.dtype == numba.uint16:
            rounded = builder.add(builder.bitcast(value, words), words(0x8000))
            value = builder.trunc(builder.lshr(rounded, words(16)), shorts)
        elif target.dtype == numba.int16:
            value = builder.bitcast(builder.fptrunc(value, vector.of(_HALF)), shorts)
        builder.store(value, _place(context, builder, signature, arguments, vector), align=1)

    return (types.none(target, index, vector), emit) if target.layout == "C" else None


@_define
def prefetch(_: Any, source: Any, index: Any, size: Any) -> Any:
    """Ask memory now for a vector that will be loaded soon."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        first = builder.bitcast(_place(context, builder, signature, arguments, _sized(size)), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _WORD, _WORD, _WORD])
        ask = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for offset in range(0, _sized(size).count * source.dtype.bitwidth // 8, _CACHE_LINE):
            builder.call(ask, [builder.gep(first, [_WORD(offset)]), _WORD(0), _WORD(3), _WORD(1)])

    return types.none(source, index, size), emit


def filled(builder: Any, number: Any, vector: _Vector) -> Any:
    first = builder.insert_element(vector.of(_FLOAT)(None), number, _WORD(0))
    return builder.shuffle_vector(first, first, vector.of(_WORD)(None))


@_define
def zeros(_: Any, size: Any) -> Any:
    return _sized(size)(size), lambda *_: _sized(size).of(_FLOAT)(None)


@_define
def total(_: Any, vector: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_FLOAT, [_FLOAT, vector.of(_FLOAT)])
        add = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{vector.count}f32")
        return builder.call(add, [_FLOAT(-0.0), *arguments], fastmath=("reassoc",))

    return numba.float32(vector), emit


def _teach(operations: list[Any], instruction: str) -> None:
    """A vector on the left; a vector or a number on the right."""

    @_define
    def apply(_: Any, vector: Any, other: Any) -> Any:
        def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            right = arguments[1] if other == vector else filled(builder, arguments[1], vector)
            return getattr(builder, instruction)(arguments[0], right, flags=("contract",))

        return vector(vector, vector if other == vector else numba.float32), emit

    for operation in operations:
        overload(operation)(lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, _Vector) else None)


_teach([operator.add, operator.iadd], "fadd")
_teach([operator.mul], "fmul")
