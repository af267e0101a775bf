"""What a `prange` loop does, on threads that fastbag started: one thread leads, and the others serve it.

Each serving thread watches a desk, a few words of memory through which work is handed over without the GIL.
"""

import sys
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from ..compiler import kernel
from ..compiler.dtypes import Ints
from ..compiler.machine import array_at
from .parallel import FRAME_WORDS, work

DESK_WORDS = 16
STATE, FRAME_AT, CURSOR_AT, STOP, GRAIN, FAILURE = range(6)
FREE, POSTED, TAKEN, DONE = range(4)
# Looks at a desk before a thread sleeps: about a millisecond. Waking takes as long as a small job.
PATIENCE = 2000
NAP_MICROSECONDS = 50


@intrinsic
def _advance(typing: Any, desk: Any, old: Any, new: Any) -> Any:
    """Atomically move the desk from state `old` to `new`, if it is in `old`. Earlier writes go with it."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        state = context.make_array(desk)(context, builder, operands[0]).data
        return builder.extract_value(builder.cmpxchg(state, *operands[1:], "acq_rel", "acquire"), 1)

    return types.boolean(desk, types.int64, types.int64), emit


def _call_system(builder: Any, name: str, *arguments: int) -> None:
    kind = ir.FunctionType(ir.VoidType(), len(arguments) * [cgutils.int32_t])
    builder.call(
        cgutils.get_or_insert_function(builder.module, kind, name), list(map(cgutils.int32_t, arguments))
    )


@intrinsic
def _give_way(typing: Any) -> Any:
    """Let any thread that waits for this core have it."""
    name = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
    return types.none(), lambda context, builder, *_: _call_system(builder, name)


@intrinsic
def _nap(typing: Any) -> Any:
    name, length = ("Sleep", 1) if sys.platform == "win32" else ("usleep", NAP_MICROSECONDS)
    return types.none(), lambda context, builder, *_: _call_system(builder, name, length)


@kernel
def serve(desk: Ints, patience: int) -> None:
    """Do the work that is posted on `desk`, until none has come for `patience` looks."""
    n_looks = 0
    while n_looks < patience:
        if _advance(desk, POSTED, TAKEN):
            frame = array_at(desk[FRAME_AT], FRAME_WORDS, desk.dtype)
            desk[FAILURE] = work(frame, array_at(desk[CURSOR_AT], 1, desk.dtype), desk[STOP], desk[GRAIN])
            _advance(desk, TAKEN, DONE)
            n_looks = 0
        n_looks += 1
        _give_way()


@kernel
def lead(desks_at: Ints, frames: Ints, cursor: Ints, stop: int, grain: int) -> int:
    """`work` on the first frame, with one more frame posted on each desk. Returns as `work` does.

    No other thread uses the frames after this returns, so Ctrl-C cannot free memory from under one.
    """
    for helper in range(len(desks_at)):
        desk = array_at(desks_at[helper], DESK_WORDS, cursor.dtype)
        desk[FRAME_AT], desk[CURSOR_AT] = frames[helper + 1].ctypes.data, cursor.ctypes.data
        desk[STOP], desk[GRAIN] = stop, grain
        _advance(desk, FREE, POSTED)
    failure, n_looks = work(frames[0], cursor, stop, grain), 0
    for helper in range(len(desks_at)):
        desk = array_at(desks_at[helper], DESK_WORDS, cursor.dtype)
        if _advance(desk, POSTED, FREE):  # It never came, and is not waited for.
            continue
        while not _advance(desk, DONE, FREE):
            n_looks += 1
            if n_looks < PATIENCE:
                _give_way()
            else:
                _nap()
        failure = max(failure, desk[FAILURE])
    return failure
