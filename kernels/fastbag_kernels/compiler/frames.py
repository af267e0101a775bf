"""Calls to tasks by address. A frame is an array that holds a compiled task and its job, whatever their types."""

from typing import Any

import numba
from llvmlite import ir
from numba._dispatcher import compute_fingerprint
from numba.core import cgutils, types
from numba.extending import intrinsic

from .cache import KERNELS
from .dtypes import Ints
from .kernels import kernel

FRAME_WORDS = 512

_addresses: dict[tuple[Any, Any], int] = {}
_WORD = ir.IntType(64)
_THUNK = ir.FunctionType(ir.IntType(1), [_WORD.as_pointer(), _WORD, _WORD])


@intrinsic
def _write_frame(typing: Any, frame: Any, address: Any, job: Any) -> Any:
    """Lay out a thunk's address, the task's address and the job. The thunk unpacks the other two."""
    argument_types = job, types.int64, types.int64

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        layout = ir.LiteralStructType([_WORD, _WORD, operands[2].type])
        if context.get_abi_sizeof(layout) > 8 * FRAME_WORDS:
            raise TypeError(f"{job} does not fit in a frame")

        thunk = ir.Function(builder.module, _THUNK, builder.module.get_unique_name("thunk"))
        thunk.linkage = "internal"
        body = ir.IRBuilder(thunk.append_basic_block())
        stored = body.load(body.bitcast(thunk.args[0], layout.as_pointer()), align=8)
        task_type = context.call_conv.get_function_type(types.none, argument_types)
        task = body.inttoptr(body.extract_value(stored, 1), task_type.as_pointer())
        arguments = body.extract_value(stored, 2), *thunk.args[1:]
        status, _ = context.call_conv.call_function(body, task, types.none, argument_types, arguments)
        body.ret(status.is_error)

        data = context.make_array(frame)(context, builder, operands[0]).data
        contents = cgutils.make_anonymous_struct(builder, [builder.ptrtoint(thunk, _WORD), *operands[1:]])
        builder.store(contents, builder.bitcast(data, layout.as_pointer()), align=8)

    return types.none(frame, address, job), emit


@intrinsic
def task_raises(typing: Any, frame: Any, start: Any, stop: Any) -> Any:
    """Run the task in `frame` on a range, and say whether it raised."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        data = context.make_array(frame)(context, builder, operands[0]).data
        thunk = builder.inttoptr(builder.load(data), _THUNK.as_pointer())
        return builder.call(thunk, [data, *operands[1:]])

    return types.boolean(frame, types.int64, types.int64), emit


@kernel
def bind(frame: Ints, address: int, job: Any) -> None:
    """Store the compiled task at `address` with one worker's job. The caller keeps the job alive."""
    _write_frame(frame, address, job)


def address_of(task: Any, job: Any) -> int:
    """The address of the machine code of `task` for jobs of this type."""
    try:
        key = task, compute_fingerprint(job)  # What Numba dispatches on: far quicker than `typeof`.
    except NotImplementedError:  # The job holds a user's function.
        key = task, numba.typeof(job)
    if key not in _addresses:
        task(job, 0, 0)  # Compiles the task, or loads it.
        compiled = task.overloads[numba.typeof(job), types.int64, types.int64]
        _addresses[key] = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    return _addresses[key]


def compile_bindings() -> None:
    """Compile `bind` for the job of every task that has been compiled so far."""
    for compiled in KERNELS:
        for job, *others in compiled.signatures:
            if isinstance(job, types.BaseNamedTuple) and others == [types.int64] * 2:
                bind.compile((types.int64[::1], types.int64, job))  # type: ignore[attr-defined]
