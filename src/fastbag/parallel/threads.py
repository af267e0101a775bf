"""Runs workers in a `prange` loop where that is safe, and otherwise on a `ThreadPoolExecutor`."""

import collections
import contextlib
import contextvars
import inspect
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import FrameType
from typing import TypeVar

import numpy as np

from fastbag_kernels.compiler import threading_layer
from fastbag_kernels.compiler.dtypes import Ints
from fastbag_kernels.compiler.memory import require_memory
from fastbag_kernels.drivers import parallel

from .background import BYTES_TO_START_A_THREAD, call_in_background, is_main_thread
from .limits import count_cpus, default_threads

Result = TypeVar("Result")

# On a background thread, `numba.get_num_threads()` of the main thread that waits for it. Otherwise 0.
_threads_of_main = contextvars.ContextVar("threads_of_main", default=0)
_running: dict[object, int] = {}  # The number of threads of each launch in progress.
# Threads that are older than this import may have been started before a fork.
_may_be_inherited = threading_layer.current_layer() is not None


def _reset_after_fork() -> None:
    global _may_be_inherited
    _may_be_inherited = threading_layer.current_layer() is not None
    _running.clear()


if os.name == "posix":
    os.register_at_fork(after_in_child=_reset_after_fork)


def most_threads() -> int:
    """How many threads Numba allows this caller."""
    return _threads_of_main.get() or threading_layer.get_num_threads()


def prepare() -> None:
    """Start Numba's threads if the caller could use them."""
    if is_main_thread():
        threading_layer.start_threads()


def _call(call: Callable[[], Result], callers: FrameType | None) -> Result:
    """Jobs hold bare addresses. `callers` keeps that memory alive if Ctrl-C ends the wait for this thread."""
    return call()


def run_in_background(call: Callable[[], Result]) -> Result:
    """`call()` on a thread that stands in for the main one, which waits where Ctrl-C can reach it."""
    if not is_main_thread():
        return call()
    context = contextvars.copy_context()
    context.run(_threads_of_main.set, most_threads())
    return context.run(call_in_background, partial(_call, call, inspect.currentframe()))


def _is_prange_safe() -> bool:
    layer = threading_layer.current_layer()
    if layer is None or _may_be_inherited:
        return False
    if layer == "workqueue":  # It aborts if two threads launch at once.
        return is_main_thread() and threading.active_count() == 1
    if layer == "omp":  # It starts a set of threads for each caller, and ends the process if it cannot.
        return is_main_thread()
    # While another thread that has used TBB is alive, a fork prints a warning and leaves the child no workers.
    return is_main_thread() or _threads_of_main.get() > 0


def _run_in_prange(frames: Ints, cursor: Ints, stop: int, grain: int, failures: Ints) -> None:
    n_threads = threading_layer.get_num_threads()
    try:
        if (
            threading_layer.current_layer() == "tbb"
        ):  # It wakes all that it may, and warns if they exceed the CPUs.
            threading_layer.set_num_threads(min(len(frames), count_cpus()))
        parallel.run_in_prange(frames, cursor, stop, grain, failures)
    finally:
        threading_layer.set_num_threads(n_threads)


def _run_together(workers: Sequence[Callable[[], None]], is_work_left: Callable[[], bool]) -> None:
    """The threads end with the launch, so none is left to hang a fork or a host that joins its threads."""
    with ThreadPoolExecutor(len(workers), "fastbag") as executor:
        with contextlib.suppress(RuntimeError):  # The process is out of threads, or is shutting down.
            for worker in workers[1:]:
                if is_work_left():
                    require_memory(BYTES_TO_START_A_THREAD)
                    executor.submit(contextvars.copy_context().run, _call, worker, inspect.currentframe())
        workers[0]()


def _run_in_executor(frames: Ints, cursor: Ints, stop: int, grain: int, failures: Ints) -> None:
    workers = [
        partial(parallel.run_worker, frames, k, cursor, stop, grain, failures) for k in range(len(frames))
    ]
    _run_together(workers, lambda: bool(cursor[0] < stop))


def run_calls(call: Callable[[int], None], items: Sequence[int], n_threads: int) -> None:
    """`call(item)` for each of some increasing items. If any raises, the first of them decides the error."""
    pending = collections.deque(items)
    errors: dict[int, Exception] = {}

    def work() -> None:
        try:
            while True:
                item = pending.popleft()
                try:
                    call(item)
                except Exception as error:
                    errors[item] = error
                    return
        except IndexError:  # None is left.
            return
        finally:
            pending.clear()  # After an error or Ctrl-C, the other threads start no more.

    _run_together([work] * n_threads, lambda: bool(pending))
    if errors:
        raise errors[min(errors)]


def run_workers(frames: Ints, start: int, stop: int, grain: int) -> int:
    """Do a range with a thread for each frame, as far as other launches leave any free.

    Returns the start of a range that raised, or `NO_FAILURE`.
    """
    cursor, launch = np.array([start], np.int64), object()
    try:
        _running[launch] = len(frames)  # Before counting, so that two launches cannot take the same threads.
        n_free = max(default_threads(), len(frames)) + len(frames) - sum(list(_running.values()))
        _running[launch] = n_threads = max(min(len(frames), n_free), 1)
        failures = np.array([parallel.NO_FAILURE] * n_threads, np.int64)
        run = _run_in_prange if n_threads > 1 and _is_prange_safe() else _run_in_executor
        run(frames[:n_threads], cursor, stop, grain, failures)
        return max(failures.tolist())
    finally:
        _running.pop(launch, None)
