"""Calls to tasks by address. A frame is an array that holds a compiled task and its job, whatever their types.

Its first word is the address of a thunk, which calls the task. Each number or pointer in the job has a word after it.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import callconv, cgutils, lowering, types
from numba.core.callwrapper import PyCallWrapper
from numba.extending import intrinsic

from .dtypes import Ints

FRAME_WORDS = 1024

# What a task's entry takes. Given `_WRITE_FRAME` as `stop`, it only writes a frame at the address `start`.
ENTRY_ARGUMENTS = types.pyobject, types.int64, types.int64
_WRITE_FRAME = -(2**62)

_WORD = ir.IntType(64)
# From a place for an exception, a frame, `start` and `stop`, to Numba's status code.
_THUNK = ir.FunctionType(
    callconv.errcode_t, [callconv.excinfo_ptr_t.as_pointer(), _WORD.as_pointer(), _WORD, _WORD]
)


def is_task(descriptor: Any) -> bool:
    return tuple(descriptor.argtypes[1:]) == ENTRY_ARGUMENTS[1:] and descriptor.restype == types.none


def _word(builder: Any, frame: Any, position: int, kind: Any) -> Any:
    return builder.bitcast(builder.gep(frame, [_WORD(position)]), kind.as_pointer())


def _define_thunk(task: Any) -> Any:
    thunk = ir.Function(task.module, _THUNK, f"{task.name}.thunk")
    thunk.linkage = "internal"
    builder = ir.IRBuilder(thunk.append_basic_block())
    exception, frame, start, stop = thunk.args
    result, _, *fields, _, _ = task.function_type.args
    job = [builder.load(_word(builder, frame, k, kind)) for k, kind in enumerate(fields, 1)]
    builder.ret(
        builder.call(task, [builder.alloca(result.pointee), exception, *job, start, stop], attrs=["noinline"])
    )
    return thunk


def _members(python: Any, kind: Any, value: Any) -> Iterator[tuple[Any, Any]]:
    """The type and the object of everything in nested tuples."""
    if isinstance(kind, types.BaseTuple):
        for k, member in enumerate(kind):
            yield from _members(python, member, python.tuple_getitem(value, k))
    else:
        yield kind, value


def _unbox_job(context: Any, python: Any, kind: Any, job: Any, frame: Any) -> Any:
    """Returns whether that failed. Numba's code for this would check again what the dispatcher has just typed."""
    builder, position, has_failed = python.builder, 1, cgutils.false_bit
    for member, value in _members(python, kind, job):
        packer = context.get_arg_packer([member])
        if isinstance(
            member, types.Array
        ):  # This writes the array's fields, a word each, and takes no reference.
            python.numba_array_adaptor(value, _word(builder, frame, position, cgutils.int8_t))
        else:
            native = python.to_native_value(member, value)
            if native.cleanup or any(context.get_abi_sizeof(each) > 8 for each in packer.argument_types):
                raise TypeError(f"a job cannot hold a {member}")
            for k, field in enumerate(packer.as_arguments(builder, [native.value]), position):
                builder.store(field, _word(builder, frame, k, field.type))
            has_failed = builder.or_(has_failed, native.is_error)
        position += len(packer.argument_types)
    if position > FRAME_WORDS:
        raise TypeError(f"{kind} does not fit in a frame")
    return has_failed


def define_entry(context: Any, task: Any, job_type: Any) -> Any:
    """What Python calls, with the GIL, in place of `task`. One reader of the job serves direct calls and threads."""
    convention, thunk = context.call_conv, _define_thunk(task)
    entry = ir.Function(
        task.module, convention.get_function_type(types.none, ENTRY_ARGUMENTS), f"{task.name}.entry"
    )
    entry.linkage = "internal"
    builder = ir.IRBuilder(entry.append_basic_block())
    # A frame outlives the call that writes it, so it must hold no counted reference.
    python = context.subtarget(enable_nrt=False).get_python_api(builder)
    _, exception, job, start, stop = entry.args

    only_writes = builder.icmp_signed("==", stop, _WORD(_WRITE_FRAME))
    on_stack = builder.alloca(_WORD, FRAME_WORDS)
    frame = builder.select(only_writes, builder.inttoptr(start, on_stack.type), on_stack)
    builder.store(builder.ptrtoint(thunk, _WORD), frame)
    with builder.if_then(_unbox_job(context, python, job_type, job, frame)):
        convention.return_exc(builder)
    with builder.if_then(only_writes):
        convention.return_native_none(builder)
    thread = python.save_thread()
    code = builder.call(thunk, [exception, frame, start, stop], attrs=["noinline"])
    python.restore_thread(thread)
    builder.ret(code)
    return entry


class TaskLower(lowering.Lower):
    """Gives a task its entry, in place of Numba's wrapper."""

    def create_cpython_wrapper(self, release_gil: bool = False) -> None:
        if not is_task(self.fndesc):
            return super().create_cpython_wrapper(release_gil)
        module, descriptor = self.context.create_module("wrapper"), copy.copy(self.fndesc)
        task = ir.Function(module, self.function.function_type, self.function.name)
        entry = define_entry(self.context, task, descriptor.argtypes[0])
        descriptor.argtypes = ENTRY_ARGUMENTS
        PyCallWrapper(
            self.context, module, entry, descriptor, self.env, self.call_helper, release_gil=False
        ).build()
        self.library.add_ir_module(module)


@intrinsic
def task_raises(typing: Any, frame: Any, start: Any, stop: Any) -> Any:
    """Run the task in `frame` on a range, and say whether it raised."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        data = context.make_array(frame)(context, builder, operands[0]).data
        thunk = builder.inttoptr(builder.load(data), _THUNK.as_pointer())
        exception = cgutils.alloca_once(builder, callconv.excinfo_ptr_t)
        code = builder.call(thunk, [exception, data, *operands[1:]])
        return context.call_conv._get_return_status(builder, code, builder.load(exception)).is_error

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
