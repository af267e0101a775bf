"""A typing context that remembers its answers. Numba tries every overload again for each `+` and each index."""

import functools
from typing import Any

from numba.core import types, typing
from numba.core.registry import cpu_target


class _MemoisedFunction(types.Function):
    def get_call_type(self, context: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
        if keywords:
            return super().get_call_type(context, arguments, keywords)
        return _call_type(self, tuple(arguments))


@functools.cache
def _call_type(function: Any, arguments: tuple[Any, ...]) -> Any:
    return types.Function.get_call_type(function, cpu_target.typing_context, arguments, {})


@functools.cache
def _memoised(function: Any) -> Any:
    return _MemoisedFunction(function.templates)


class _MemoisedContext(typing.Context):
    """Shares all its state with Numba's own context, which the host's functions go on using."""

    def __init__(self) -> None:
        self.__dict__ = cpu_target.typing_context.__dict__
        
    def _lookup_global(self, value: Any) -> Any:
        found = super()._lookup_global(value)
        return _memoised(found) if type(found) is types.Function else found

    @functools.cache  # noqa: B019 (There is one instance, which lasts as long as the process.)
    def resolve_getattr(self, owner: Any, name: str) -> Any:
        return super().resolve_getattr(owner, name)


typing_context = functools.cache(_MemoisedContext)
