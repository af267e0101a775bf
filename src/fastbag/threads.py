"""Threads that are safe in any host: Numba's where they cannot kill it, and Python's elsewhere."""

import contextlib
import contextvars
import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from typing import Any, TypeVar

import numba
from numba.np.ufunc import parallel as numba_threads

Result = TypeVar("Result")

# GNU OpenMP kills a process that inherited its threads. Threads older than this import may be inherited.
_owner_of_threads = None if numba_threads._is_initialized else os.getpid()
# OpenMP's threads spin after each loop, which takes cores from any other process that works for this one.
may_spin = contextvars.ContextVar("may_spin", default=True)
_at_work: dict[object, int] = {}  # The threads of each launch in progress.
if os.name == "posix":
    os.register_at_fork(after_in_child=_at_work.clear)


def count_threads() -> int:
    """How many threads Numba allows this caller. Asking Numba itself would start them."""
    return numba.get_num_threads() if numba_threads._is_initialized else numba.config.NUMBA_NUM_THREADS


def threading_layer() -> str:
    """The name of Numba's threading layer. The first look starts its threads."""
    if not numba_threads._is_initialized:
        is_unset = multiprocessing.get_start_method(allow_none=True) is None
        numba.get_num_threads()
        if is_unset:  # Numba has just fixed the start method, which is the host's to choose.
            multiprocessing.set_start_method(None, force=True)
    return numba.threading_layer()


def is_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def prange_is_safe() -> bool:
    return (
        _owner_of_threads == os.getpid()
        and multiprocessing.parent_process() is None
        and is_main_thread()
        # The workqueue layer aborts if two threads launch at once.
        and (threading_layer() != "workqueue" or threading.active_count() == 1)
    )


@contextlib.contextmanager
def share_of_threads(n_wanted: int) -> Iterator[int]:
    """As many as other launches leave free, and at least the caller's own."""
    launch = object()
    try:
        _at_work[launch] = n_wanted  # Before counting, so that two launches cannot take the same threads.
        n_taken = sum(list(_at_work.values())) - n_wanted
        _at_work[launch] = max(min(n_wanted, numba.config.NUMBA_NUM_THREADS - n_taken), 1)
        yield _at_work[launch]
    finally:
        _at_work.pop(launch, None)


def _settle(future: Future[Result], call: Callable[[], Result]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)


def _start(future: Future[Result], call: Callable[[], Result]) -> bool:
    try:
        threading.Thread(target=_settle, args=(future, call), name="fastbag", daemon=True).start()
    except RuntimeError:  # The process is at its limit of threads or memory, or is shutting down.
        return False
    return True


def _outlast(futures: Sequence[Future[Any]]) -> None:
    try:
        wait([future for future in futures if not future.cancel()])
    except BaseException:  # Ctrl-C must not free memory that a thread still writes to.
        _outlast(futures)
        raise


def together(calls: Sequence[Callable[[], Result]]) -> list[Result]:
    """Make the first call here and the others on threads. Any not begun when the first returns is dropped."""
    futures: list[Future[Result]] = [Future() for _ in calls[1:]]
    try:
        for future, call in zip(futures, calls[1:], strict=True):
            _start(future, call)
        own = calls[0]()
    finally:
        _outlast(futures)
    return [own, *(future.result() for future in futures if not future.cancelled())]


def aside(call: Callable[[], Result]) -> Result:
    """Make a long call on another thread, so that this one can hear Ctrl-C and walk away from it.

    The call then runs to its end, and keeps alive all that it refers to. It must change nothing that outlives it.
    """
    future: Future[Result] = Future()
    if not (is_main_thread() and _start(future, call)):
        return call()
    while not wait([future], timeout=0.1).done:  # The signal may be delivered to another thread.
        pass
    return future.result()
