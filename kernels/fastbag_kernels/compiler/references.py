"""Records that compiled code receives by reference, since Numba cannot pass nested tuples into `prange`."""

from collections.abc import Callable
from typing import Any

from numba.core import types
from numba.experimental import structref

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
