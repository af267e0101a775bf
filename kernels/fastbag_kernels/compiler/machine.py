"""Scalar instructions that Numba does not expose."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

__all__ = [
    "array_at",
    "choose",
    "fetch_and_add",
    "leading_zeros",
    "local",
    "multiply_wide",
    "ones_in",
    "prefetch",
    "tail",
    "trailing_zeros",
    "unlikely",
]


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
        return _array(context, builder, result, *operands[:2])

    return result(types.int64, types.int64, dtype), emit


@intrinsic
def tail(typing: Any, array: Any, first: Any) -> Any:
    """`array[first:]` of a contiguous 1-d array, without the dozen instructions that clip `first` to its length."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        whole = context.make_array(array)(context, builder, operands[0])
        address, length = builder.gep(whole.data, [operands[1]]), builder.sub(whole.nitems, operands[1])
        return _array(context, builder, array, address, length)

    return array(array, types.int64), emit


@intrinsic(prefer_literal=True)
def local(typing: Any, length: Any) -> Any:
    """A constant number of int64 on the stack. They live in registers if every index is a constant."""
    result = types.int64[::1]

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        room = cgutils.alloca_once(builder, ir.IntType(64), length.literal_value)
        return _array(context, builder, result, room, cgutils.intp_t(length.literal_value))

    return result(length), emit


def _array(context: Any, builder: Any, kind: Any, address: Any, length: Any) -> Any:
    array = context.make_array(kind)(context, builder)
    size = cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    cast = builder.inttoptr if isinstance(address.type, ir.IntType) else builder.bitcast
    return populate_array(array, cast(address, array.data.type), [length], [size], size, None)._getvalue()


@intrinsic
def ones_in(typing: Any, word: Any) -> Any:
    """How many bits are set."""
    return word(word), lambda context, builder, signature, operands: builder.ctpop(*operands)


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start fetching a flat position of a contiguous array into cache. It may be out of bounds."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        data = context.make_array(array)(context, builder, operands[0]).data
        address = builder.bitcast(builder.gep(data, [operands[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type] + 3 * [cgutils.int32_t])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])  # To read, to keep, as data.

    return types.none(array, types.int64), emit


@intrinsic
def choose(typing: Any, condition: Any, yes: Any, no: Any) -> Any:
    """`yes if condition else no` for integers, which LLVM must not turn into a branch."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        choice = builder.select(*operands)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return types.int64(types.boolean, types.int64, types.int64), emit


@intrinsic
def unlikely(typing: Any, condition: Any) -> Any:
    """`condition`, with the code that it guards kept out of the way."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        kind = ir.FunctionType(cgutils.bool_t, 2 * [cgutils.bool_t])
        expect = cgutils.get_or_insert_function(builder.module, kind, "llvm.expect.i1")
        return builder.call(expect, [operands[0], cgutils.false_bit])

    return types.boolean(types.boolean), emit
