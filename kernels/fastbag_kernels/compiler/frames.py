"""Calls to tasks by address. A frame is an array that holds a compiled task and its job, whatever their types."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from .dtypes import Ints

FRAME_WORDS = 512

# As `stop`, has a task that Python calls write its frame at the address `start`, and do nothing else.
_WRITE_FRAME = -(2**62)
_WORD = ir.IntType(64)
_THUNK = ir.FunctionType(ir.IntType(1), [_WORD.as_pointer(), _WORD, _WORD])


def is_task(descriptor: Any) -> bool:
    return tuple(descriptor.argtypes[1:]) == (types.int64, types.int64) and descriptor.restype == types.none


def _define_thunk(context: Any, task: Any, layout: Any) -> Any:
    """A function of a frame and a range, which calls `task` and returns whether it raised."""
    thunk = ir.Function(task.module, _THUNK, f"{task.name}.thunk")
    thunk.linkage = "internal"
    builder = ir.IRBuilder(thunk.append_basic_block())
    frame, *bounds = thunk.args
    result, error = (builder.alloca(each.type.pointee) for each in task.args[:2])
    _, *job = (builder.load(field, align=1) for field in _fields(builder, frame, layout))
    code = builder.call(task, [result, error, *job, *bounds], attrs=["noinline"])
    builder.ret(context.call_conv._get_return_status(builder, code, builder.load(error)).is_error)
    return thunk


def _fields(builder: Any, frame: Any, layout: list[Any]) -> list[Any]:
    """Pointers to a word of the frame for each type."""
    return [builder.bitcast(builder.gep(frame, [_WORD(k)]), kind.as_pointer()) for k, kind in enumerate(layout)]


def define_entry(context: Any, task: Any) -> Any:
    """What Python calls in place of `task`. Writing frames here saves compiling a second reader of the job."""
    entry = ir.Function(task.module, task.function_type, f"{task.name}.entry")
    entry.linkage = "internal"
    _, _, *job, start, stop = entry.args  # Numba passes each number and pointer in the job separately.
    layout = [_THUNK.as_pointer(), *(field.type for field in job)]
    if len(layout) > FRAME_WORDS or any(context.get_abi_sizeof(kind) > 8 for kind in set(layout)):
        raise TypeError(f"the job of {task.name} does not fit in a frame")

    builder = ir.IRBuilder(entry.append_basic_block())
    with builder.if_then(builder.icmp_signed("==", stop, _WORD(_WRITE_FRAME))):
        fields = _fields(builder, builder.inttoptr(start, _WORD.as_pointer()), layout)
        for value, field in zip([_define_thunk(context, task, layout), *job], fields, strict=True):
            builder.store(value, field, align=1)
        context.call_conv.return_native_none(builder)
    builder.ret(builder.call(task, entry.args, attrs=["noinline"]))
    return entry


@intrinsic
def task_raises(typing: Any, frame: Any, start: Any, stop: Any) -> Any:
    """Run the task in `frame` on a range, and say whether it raised."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        data = context.make_array(frame)(context, builder, operands[0]).data
        thunk = builder.inttoptr(builder.load(data), _THUNK.as_pointer())
        return builder.call(thunk, [data, *operands[1:]])

    return types.boolean(frame, types.int64, types.int64), emit


def make_frames(task: Callable[[Any, int, int], None], jobs: Sequence[Any]) -> Ints:
    """A frame for each job. The caller keeps the jobs alive."""
    frames = np.zeros((len(jobs), FRAME_WORDS), np.int64)
    first = frames.ctypes.data
    for k, job in enumerate(jobs):
        task(job, first + k * frames.strides[0], _WRITE_FRAME)
    if not frames[0, 0]:
        raise TypeError(f"{task} is not a kernel that takes a job and a range and returns nothing")
    return frames
