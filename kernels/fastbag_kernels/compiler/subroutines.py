"""The decorator for the steps of a kernel: functions, and methods of a NamedTuple."""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import compiler, cpu_options, types
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import intrinsic, lower_builtin

from .kernels import Function
from .pipeline import KernelCompiler

# Most loops here are short. Unrolling adds a second loop for the remainder, and so a mispredicted exit.
_KEEP_ROLLED = "llvm.loop.unroll.runtime.disable"

_typings: dict[Callable[..., Any], Any] = {}


@intrinsic
def unroll(typing: Any) -> Any:
    """As the last statement of a subroutine's loop of constant length, has it unrolled whatever its size."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        builder.block.loop_wish = "llvm.loop.unroll.full"

    return types.none(), emit


class _LinkOnlyLibrary(JITCodeLibrary):
    """LLVM code that is optimised and assembled only as part of the kernel that calls it.

    Numba would do both again at each level of calls, which makes compiling several times slower.
    """

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            earlier = set()
            for block in function.blocks:
                earlier.add(block)
                if earlier.intersection(o for o in block.terminator.operands if isinstance(o, ir.Block)):
                    wish = getattr(block, "loop_wish", _KEEP_ROLLED)
                    loop = ir.MDValue(module, [], name=str(len(module.metadata)))
                    loop.operands = loop, module.add_metadata([ir.MetaDataString(module, wish)])
                    block.terminator.set_metadata("llvm.loop", loop)
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@functools.cache
def _compile(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.forceinline = True
    flags.nrt = False
    flags.error_model = "numpy"
    flags.fastmath = cpu_options.FastMathOptions(False)  # Or a user's caller would pass on its own.
    context = cpu_target.target_context
    library = _LinkOnlyLibrary(context.codegen(), function.__qualname__)
    result = compiler.compile_extra(
        cpu_target.typing_context, context, function, arguments, None, flags, {}, library, KernelCompiler
    )
    result.fndesc.typemap = result.fndesc.calltypes = None  # Lets the function's IR be freed.
    return result._replace(type_annotation=None, call_helper=None, metadata=None)


def subroutine(function: Function) -> Function:
    """Let compiled code call `function`, with positional arguments. Every call is inlined.

    It may read, write and slice arrays, but not create or return them.
    """

    class Typing(templates.AbstractTemplate):
        key = function
        this = None  # Numba sets this to the type of `self` in a method.

        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            arguments = tuple(map(types.unliteral, arguments))
            result = _compile(function, arguments if self.this is None else (self.this, *arguments))
            return templates.signature(result.signature.return_type, *arguments, recvr=self.this)

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = _compile(function, signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, arguments)

    templates.infer_global(function, types.Function(Typing))
    _typings[function] = Typing
    return function


@templates.infer_getattr
class _Methods(templates.AttributeTemplate):
    key = types.BaseNamedTuple

    def generic_resolve(self, owner: Any, name: str) -> Any:
        method: Any = getattr(owner.instance_class, name, None)
        return types.BoundFunction(_typings[method], owner) if method in _typings else None
