"""What kernels do with the vectors of `vectors.py`, beyond arithmetic: make, move, rearrange and reduce them."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing import templates
from numba.extending import intrinsic, lower_builtin

from .vectors import Vector as Vector
from .vectors import VectorType, alike, cast, extreme, first_vector, indices, instruction
from .vectors import maximum as maximum
from .vectors import minimum as minimum


def _call_llvm(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    vector = operands[0].type
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


def _pointer(context: Any, builder: Any, signature: Any, operands: Any, vector: VectorType) -> Any:
    """Where `vector` lies in the array `operands[0]`, counting `operands[1]` items from its start."""
    array = context.make_array(signature.args[0])(context, builder, operands[0])
    first = context.cast(builder, operands[1], signature.args[1], types.intp)
    if context.enable_boundscheck:
        for index in first, builder.add(first, first.type(vector.width - 1)):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.bitcast(builder.gep(array.data, [first]), context.get_value_type(vector).as_pointer())


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, first: Any, width: Any) -> Any:
    """`width` items of a contiguous array, from flat position `first`."""
    if not (array.is_contig and isinstance(width, types.IntegerLiteral)):
        return None
    vector = VectorType(array.dtype, width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, operands, vector), align=1)

    return vector(array, first, width), emit


@intrinsic
def gather(typing: Any, array: Any, places: Any) -> Any:
    """The items of a 1-d array at a vector of unsigned places. One load a lane beats the instruction for it."""
    vector = VectorType(array.dtype, places.width)

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        get = context.get_function(operator.getitem, array.dtype(array, places.dtype))
        result = context.get_value_type(vector)(None)
        for lane in map(cgutils.int32_t, range(places.width)):
            item = get(builder, (operands[0], builder.extract_element(operands[1], lane)))
            result = builder.insert_element(result, item, lane)
        return result

    return vector(array, places), emit


@intrinsic
def store(typing: Any, array: Any, first: Any, vector: Any) -> Any:
    """Write `vector`, cast to the array's type, from flat position `first`. The array may be strided."""
    stored = VectorType(array.dtype, vector.width)

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        value = cast(context, builder, operands[2], vector, stored)
        if array.is_contig:
            builder.store(value, _pointer(context, builder, signature, operands, stored), align=1)
            return
        put = context.get_function(operator.setitem, types.none(array, first, array.dtype))
        for lane in map(operands[1].type, range(vector.width)):
            put(builder, (operands[0], builder.add(operands[1], lane), builder.extract_element(value, lane)))

    return types.none(array, first, vector), emit


@intrinsic(prefer_literal=True)
def splat(typing: Any, scalar: Any, width: Any) -> Any:
    """`scalar` in each of `width` lanes."""
    vector = VectorType(types.unliteral(scalar), width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return cast(context, builder, operands[0], scalar, vector)

    return vector(scalar, width), emit


@intrinsic
def lanes(typing: Any, scalars: Any) -> Any:
    """A tuple of scalars of one type, as a vector."""
    vector = VectorType(scalars.dtype, scalars.count)

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        result = context.get_value_type(vector)(None)
        for lane, scalar in enumerate(cgutils.unpack_tuple(builder, operands[0])):
            result = builder.insert_element(result, scalar, cgutils.int32_t(lane))
        return result

    return vector(scalars), emit


@intrinsic
def convert(typing: Any, vector: Any, dtype: Any) -> Any:
    """The same values in lanes of type `dtype`."""
    result = VectorType(dtype.instance_type, vector.width)

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return cast(context, builder, operands[0], vector, result)

    return result(vector, dtype), emit


@intrinsic
def reinterpret(typing: Any, vector: Any, dtype: Any) -> Any:
    """The same bits in lanes of type `dtype`."""
    lane = dtype.instance_type
    result = VectorType(lane, vector.width * vector.dtype.bitwidth // lane.bitwidth)

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return builder.bitcast(operands[0], context.get_value_type(result))

    return result(vector, dtype), emit


@intrinsic
def where(typing: Any, mask: Any, yes: Any, no: Any) -> Any:
    """`yes` in the lanes where `mask` holds, `no` in the others."""
    result = first_vector(yes, no) or VectorType(types.unliteral(yes), mask.width)

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        choices = zip(operands[1:], (yes, no), strict=True)
        return builder.select(operands[0], *(cast(context, builder, *typed, result) for typed in choices))

    return result(mask, yes, no), emit


@templates.infer_global(abs)
class _Magnitude(templates.AbstractTemplate):
    """`abs` of a vector of floats."""

    def generic(self, operands: Any, keywords: Any) -> Any:
        return operands[0](*operands) if isinstance(operands[0], VectorType) else None


@lower_builtin(abs, VectorType)
def _magnitude(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
    return _call_llvm(builder, "fabs", operands[0].type, *operands)


@intrinsic
def sqrt(typing: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return _call_llvm(builder, "sqrt", operands[0].type, *operands)

    return vector(vector), emit


@intrinsic
def exact_multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, fused where the processor can. The product must be exact, or the bits would vary."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        vectors = alike(context, builder, signature.args, operands)
        return _call_llvm(builder, "fmuladd", vectors[0].type, *vectors)

    return first_vector(a, b, c)(a, b, c), emit


@intrinsic
def bits(typing: Any, mask: Any) -> Any:
    """An integer whose bit i says whether `mask` holds in lane i."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return builder.zext(builder.bitcast(operands[0], ir.IntType(mask.width)), ir.IntType(64))

    return types.int64(mask), emit


@intrinsic(prefer_literal=True)
def shuffle(typing: Any, a: Any, b: Any, picks: Any) -> Any:
    """The lanes numbered in the constant tuple `picks`, counting through `a` and then `b`."""
    chosen = [pick.literal_value for pick in picks]

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return builder.shuffle_vector(operands[0], operands[1], indices(chosen))

    return VectorType(a.dtype, len(chosen))(a, b, picks), emit


@intrinsic
def permute(typing: Any, vector: Any, picks: Any) -> Any:
    """The lanes numbered in `picks`. Both are eight int32."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        if "+avx2" in context.codegen().magic_tuple()[2]:  # LLVM does not find this instruction itself.
            kind = ir.FunctionType(operands[0].type, [operand.type for operand in operands])
            return builder.call(
                cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx2.permd"), operands
            )
        result = operands[0]
        for lane in map(cgutils.int32_t, range(vector.width)):
            picked = builder.extract_element(operands[0], builder.extract_element(operands[1], lane))
            result = builder.insert_element(result, picked, lane)
        return result

    return vector(vector, picks), emit


def network(pairs: list[tuple[int, int]]) -> Any:
    """A function of a tuple of vectors, which takes each of `pairs` in turn and puts the smaller lanes first."""

    @intrinsic
    def apply(typing: Any, vectors: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
            rows, dtype = cgutils.unpack_tuple(builder, operands[0]), vectors.dtype.dtype
            for i, j in pairs:
                rows[i], rows[j] = (extreme(symbol)(builder, dtype, rows[i], rows[j]) for symbol in "<>")
            return context.make_tuple(builder, vectors, rows)

        return vectors(vectors), emit

    return apply


def _reduction(combine: Callable[..., Any]) -> Any:
    @intrinsic
    def reduce(typing: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
            value = operands[0]
            while (half := value.type.count // 2) > 0:
                low, high = (
                    builder.shuffle_vector(value, value, indices(range(i, i + half))) for i in (0, half)
                )
                value = combine(builder, vector.dtype, low, high)
            return builder.extract_element(value, cgutils.int32_t(0))

        return vector.dtype(vector), emit

    return reduce


# Over all lanes, by repeated halving: a fixed order.
total = _reduction(instruction("fadd", "add", "add"))
union = _reduction(instruction("", "or_", "or_"))
smallest = _reduction(extreme("<"))
largest = _reduction(extreme(">"))
