"""Scalar instructions that Numba does not expose."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

__all__ = ["array_at", "fetch_and_add", "leading_zeros", "multiply_wide", "trailing_zeros"]


@intrinsic
def multiply_wide(typing: Any, a: Any, b: Any) -> Any:
    """The high and low words of the 128-bit product."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        wide, word = ir.IntType(128), ir.IntType(64)
        product = builder.mul(*(builder.zext(operand, wide) for operand in operands))
        halves = [builder.trunc(builder.lshr(product, wide(shift)), word) for shift in (64, 0)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(types.uint64, 2)(types.uint64, types.uint64), emit


@intrinsic
def fetch_and_add(typing: Any, counter: Any, step: Any) -> Any:
    """Add `step` to `counter[0]` atomically, and return the value that it had."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        array = context.make_array(counter)(context, builder, operands[0])
        return builder.atomic_rmw("add", array.data, operands[1], "monotonic")

    return counter.dtype(counter, counter.dtype), emit


@intrinsic
def array_at(typing: Any, address: Any, length: Any, dtype: Any) -> Any:
    """The `length` items of `dtype` at `address`, as an array. The caller keeps their owner alive."""
    result = types.Array(dtype.dtype, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        array = context.make_array(result)(context, builder)
        size = cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(result.dtype)))
        data = builder.inttoptr(operands[0], array.data.type)
        return populate_array(array, data, [operands[1]], [size], size, None)._getvalue()

    return result(types.int64, types.int64, dtype), emit
