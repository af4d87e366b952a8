"""Vectors of float32 for numba kernels, where LLVM would not keep sums in registers by itself.

A vector's width is a constant power of two; LLVM splits it over the registers of any processor.
Vectors take `+`, `-` and `*`. Offsets count elements of a C-contiguous array, and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 16 if "+avx512f" in _FEATURES else 8
"""The floats in one register of the processor that numba compiles for."""


class Vector(types.Type):
    """numba's type for a vector of `width` floats."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.llvm = ir.VectorType(ir.FloatType(), width)
        super().__init__(name=f"Vector{width}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def _is_floats(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any, vector: Vector) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    offset = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [offset]), vector.llvm.as_pointer())


def _repeat(builder: Any, scalar: Any, vector: Vector) -> Any:
    first = builder.insert_element(vector.llvm(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.width)(None))


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, width: Any) -> Any:
    """Read a vector of `width` floats from the array."""
    if not (_is_floats(array) and isinstance(width, types.IntegerLiteral)):
        return None
    vector = Vector(width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, arguments, vector), align=4)

    return vector(array, offset, width), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector into the array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _pointer(context, builder, signature, arguments, vector), align=4)

    return (types.void(array, offset, vector), generate) if _is_floats(array) else None


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, width: Any) -> Any:
    """Return a vector with the value in every lane."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    vector = Vector(width.literal_value)
    return vector(types.float32, width), lambda _c, builder, _s, arguments: _repeat(builder, arguments[0], vector)


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    """Return the larger of two vectors in each lane."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return left(left, right), generate


@intrinsic
def largest(_: Any, vector: Any) -> Any:
    """Return the largest lane."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        shape = ir.FunctionType(ir.FloatType(), [vector.llvm])
        reduce = cgutils.get_or_insert_function(builder.module, shape, f"llvm.vector.reduce.fmax.v{vector.width}f32")
        return builder.call(reduce, arguments, fastmath=("nnan",))

    return types.float32(vector), generate


@intrinsic
def lanes_above(_: Any, vector: Any, threshold: Any) -> Any:
    """Return a bit for each lane that exceeds the threshold. The vector has at most 32 lanes."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        above = builder.fcmp_ordered(">", arguments[0], _repeat(builder, arguments[1], vector))
        return builder.zext(builder.bitcast(above, ir.IntType(vector.width)), ir.IntType(64))

    return types.int64(vector, types.float32), generate


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """Return the position of the lowest set bit."""
    return bits(bits), lambda _c, builder, _s, arguments: builder.cttz(arguments[0], ir.IntType(1)(1))


def _define(symbol: Callable[[Any, Any], Any], instruction: str) -> None:
    """Make a Python operator compile to an LLVM instruction on two vectors."""

    @type_callable(symbol)
    def _result(_context: Any) -> Any:
        return lambda left, right: left if isinstance(left, Vector) and left == right else None

    @lower_builtin(symbol, Vector, Vector)
    def _generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=("contract",))


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
