"""Calls that run on a background thread, because Python raises Ctrl-C only on the main one."""

import atexit
import contextvars
import inspect
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future, wait
from types import FrameType
from typing import TypeVar

from fastbag_kernels.compiler.kernels import compiler_lock
from fastbag_kernels.compiler.memory import require_memory

Result = TypeVar("Result")

BYTES_TO_START_A_THREAD = 2**20  # `Thread.start` never returns if the new thread runs out of memory.


def is_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def calling_packages(frame: FrameType | None) -> list[str]:
    """The package of each function on a stack, innermost first. An import shows as `importlib`."""
    names = (each.f_globals.get("__name__") for each, _ in traceback.walk_stack(frame))
    return [str(name).partition(".")[0] for name in names]


def _may_hold_a_lock() -> bool:
    """Whether this thread is compiling or importing. To compile a user's function, Numba imports its module."""
    return compiler_lock.is_locked() or "importlib" in calling_packages(inspect.currentframe())


def _wait_until_gone(thread: threading.Thread) -> None:
    """`join` returns a moment before the thread is gone, and until then TBB could not prepare for a fork."""
    thread.join()
    if thread.native_id != threading.get_native_id():  # Under gevent it was a greenlet on this thread.
        while os.path.exists(f"/proc/self/task/{thread.native_id}"):
            time.sleep(0)


@atexit.register
def _wait_for_compiler() -> None:
    """A call that Ctrl-C left behind may be compiling, and LLVM must not be running while the process exits."""
    with compiler_lock:
        pass


def call_in_background(call: Callable[[], Result]) -> Result:
    """`call()`, with the main thread free to raise `KeyboardInterrupt`. The call then goes on without it."""
    if sys.is_finalizing() or _may_hold_a_lock():
        return call()
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    require_memory(BYTES_TO_START_A_THREAD)
    thread = threading.Thread(None, contextvars.copy_context().run, "fastbag", [run], daemon=True)
    try:
        thread.start()
    except RuntimeError:  # The process is out of threads, or is shutting down.
        return call()
    while not wait([future], timeout=0.1).done:  # The signal may be delivered to another thread.
        pass
    _wait_until_gone(thread)
    return future.result()
