"""Numba's contexts for typing and lowering, made to remember what they have looked up.

Numba tries every overload again for each `+` and each index. The host's functions still use Numba's own contexts.
"""

import functools
from typing import Any

from numba.core import cpu, types, typing
from numba.core.registry import cpu_target


@functools.cache
def _call_type(function: Any, arguments: tuple[Any, ...]) -> Any:
    return types.Function.get_call_type(function, cpu_target.typing_context, arguments, {})


class _MemoisedFunction(types.Function):
    def get_call_type(self, context: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
        if keywords:
            return super().get_call_type(context, arguments, keywords)
        return _call_type(self, tuple(arguments))


@functools.cache
def _memoised(function: Any) -> Any:
    return _MemoisedFunction(function.templates)


@functools.cache
def _attribute_type(owner: Any, name: str) -> Any:
    return cpu_target.typing_context.resolve_getattr(owner, name)


@functools.cache
def _size_of(kind: Any) -> int:
    return cpu_target.target_context.get_abi_sizeof(kind)


class _TypingContext(typing.Context):
    def __init__(self) -> None:
        self.__dict__ = cpu_target.typing_context.__dict__

    def _lookup_global(self, value: Any) -> Any:
        found = super()._lookup_global(value)
        return _memoised(found) if type(found) is types.Function else found

    def resolve_getattr(self, owner: Any, name: str) -> Any:
        return _attribute_type(owner, name)


class _TargetContext(cpu.CPUContext):
    def get_abi_sizeof(self, kind: Any) -> int:
        return _size_of(kind)

    def get_function(self, function: Any, signature: Any, _firstcall: bool = True) -> Any:
        """Numba asks each array for an `__array__`, and reloads all its registries when there is none."""
        if function == "__array__" and type(signature.args[0]) is types.Array:
            raise NotImplementedError
        return super().get_function(function, signature, _firstcall)


_typing_context = functools.cache(_TypingContext)


def memoise_contexts(state: Any) -> None:
    """For one function's compilation, whose target context is its own copy."""
    state.targetctx.__class__ = _TargetContext
    state.typingctx = state.targetctx.typing_context = _typing_context()
