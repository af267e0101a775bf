"""The one `prange` loop. It calls tasks by address, so that it is compiled once for them all."""

import functools
from typing import Any

from llvmlite import ir
from numba import prange
from numba.core import cgutils, types
from numba.extending import intrinsic

from ..compiler import kernel
from ..compiler.dtypes import Ints
from ..compiler.machine import fetch_and_add

FRAME_WORDS = 512
NO_FAILURE = -1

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


@kernel
def work(frame: Ints, cursor: Ints, stop: int, grain: int) -> int:
    """Claim and run `grain` items at a time until none is left. Returns the start of a range that raised."""
    while True:
        start = fetch_and_add(cursor, grain)
        if start >= stop:
            return NO_FAILURE
        if task_raises(frame, start, min(start + grain, stop)):
            return start


@functools.partial(kernel, parallel=True)
def spread(frames: Ints, cursor: Ints, stop: int, grain: int, failures: Ints) -> None:
    """Put one thread to `work` on each frame."""
    for worker in prange(len(frames)):
        failures[worker] = work(frames[worker], cursor, stop, grain)
