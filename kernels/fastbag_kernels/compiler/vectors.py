"""Vectors with a fixed number of lanes, so that results do not depend on the processor's own width.

Arithmetic, comparisons and bit operations work lane by lane, and wrap around in the lanes' own type. A
scalar beside a vector is cast to that type. `vector[i]` reads a lane.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing import templates
from numba.extending import lower_builtin, models, register_model

Vector = Any


class VectorType(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"{dtype}x{width}")


@register_model(VectorType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.width))


def indices(lanes: Any) -> Any:
    return ir.Constant(ir.VectorType(cgutils.int32_t, len(lanes)), list(lanes))


def cast(context: Any, builder: Any, value: Any, source: Any, target: VectorType) -> Any:
    """`value`, a scalar or a vector of type `source`, as a vector of type `target`."""
    result = context.get_value_type(target)
    if not isinstance(source, VectorType):
        lane = context.cast(builder, value, source, target.dtype)
        first = builder.insert_element(result(None), lane, cgutils.int32_t(0))
        return builder.shuffle_vector(first, first, indices([0] * target.width))
    old, new = source.dtype, target.dtype
    if isinstance(old, types.Float):
        if isinstance(new, types.Float):
            return (builder.fpext if new.bitwidth > old.bitwidth else builder.fptrunc)(value, result)
        return builder.fptosi(value, result)
    signed = getattr(old, "signed", False)
    if isinstance(new, types.Float):
        return (builder.sitofp if signed else builder.uitofp)(value, result)
    if result.element.width < value.type.element.width:
        return builder.trunc(value, result)
    return (builder.sext if signed else builder.zext)(value, result)


def first_vector(*operands: Any) -> Any:
    return next((operand for operand in operands if isinstance(operand, VectorType)), None)


def alike(context: Any, builder: Any, operand_types: Any, operands: Any) -> list[Any]:
    """The operands, each as a vector of the type of the first vector among them."""
    vector = first_vector(*operand_types)
    return [cast(context, builder, *typed, vector) for typed in zip(operands, operand_types, strict=True)]


def _choose(dtype: Any, for_floats: Any, for_signed: Any, for_unsigned: Any) -> Any:
    if isinstance(dtype, types.Float):
        return for_floats
    return for_signed if getattr(dtype, "signed", False) else for_unsigned


def _define(function: Any, emit: Callable[..., Any], *, compares: bool = False) -> None:
    """Give a binary `function` its meaning on vectors: `emit(builder, dtype, a, b)`."""

    @templates.infer_global(function)
    class Typing(templates.AbstractTemplate):
        def generic(self, operands: Any, keywords: Any) -> Any:
            vector = first_vector(*operands)
            if vector is None or len(operands) != 2:
                return None
            return (VectorType(types.boolean, vector.width) if compares else vector)(*operands)

    @lower_builtin(function, VectorType, VectorType)
    @lower_builtin(function, VectorType, types.Number)
    @lower_builtin(function, types.Number, VectorType)
    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        dtype = first_vector(*signature.args).dtype
        return emit(builder, dtype, *alike(context, builder, signature.args, operands))


def instruction(*names: str) -> Callable[..., Any]:
    return lambda builder, dtype, a, b: getattr(builder, _choose(dtype, *names))(a, b)


def _comparison(symbol: str) -> Callable[..., Any]:
    names = "fcmp_ordered", "icmp_signed", "icmp_unsigned"
    return lambda builder, dtype, a, b: getattr(builder, _choose(dtype, *names))(symbol, a, b)


def extreme(symbol: str) -> Callable[..., Any]:
    return lambda builder, dtype, a, b: builder.select(_comparison(symbol)(builder, dtype, a, b), a, b)


for _name, _instructions in {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "truediv": ("fdiv", "", ""),
    "and": ("", "and_", "and_"),
    "or": ("", "or_", "or_"),
    "xor": ("", "xor", "xor"),
    "lshift": ("", "shl", "shl"),
    "rshift": ("", "ashr", "lshr"),
}.items():
    _define(getattr(operator, f"__{_name}__"), instruction(*_instructions))
    _define(getattr(operator, f"__i{_name}__"), instruction(*_instructions))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define(getattr(operator, _name), _comparison(_symbol), compares=True)


def minimum(a: Vector, b: Vector) -> Vector:
    """The smaller in each lane; `b` where either is NaN."""


def maximum(a: Vector, b: Vector) -> Vector:
    """The larger in each lane; `b` where either is NaN."""


_define(minimum, extreme("<"))
_define(maximum, extreme(">"))


@templates.infer_global(operator.getitem)
class _Lane(templates.AbstractTemplate):
    def generic(self, operands: Any, keywords: Any) -> Any:
        return operands[0].dtype(*operands) if isinstance(operands[0], VectorType) else None


@lower_builtin(operator.getitem, VectorType, types.Integer)
def _lane(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
    return builder.extract_element(*operands)
