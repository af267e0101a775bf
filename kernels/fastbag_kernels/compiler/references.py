"""Records that compiled code receives by reference, since Numba cannot pass nested tuples into `prange`."""

from collections.abc import Callable
from typing import Any

from numba.core import types
from numba.experimental import structref
from numba.extending import intrinsic

Reference: Any = structref.StructRefProxy


@structref.register
class _ReferenceType(types.StructRef):
    pass


def with_fields(*names: str) -> Callable[[Any], Any]:
    """Let kernels make, read and return a subclass of `Reference`. A second would need a type of its own."""

    def define(proxy: Any) -> Any:
        structref.define_proxy(proxy, _ReferenceType, names)
        return proxy

    return define


@intrinsic(prefer_literal=True)
def borrow(typing: Any, reference: Any, name: Any) -> Any:
    """A field, for a subroutine. It takes no counted reference, for which threads would wait on one another."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        access = structref._Utils(context.subtarget(enable_nrt=True), builder, reference)
        return getattr(access.get_data_struct(operands[0]), name.literal_value)

    return reference.field_dict[name.literal_value](reference, name), emit
