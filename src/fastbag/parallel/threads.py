"""Threads that are safe in any host: Numba's if the host runs them anyway, and otherwise a pool of our own.

fastbag never starts Numba's threads. Under GNU OpenMP, that alone ends any forked child that enters a `prange`.
"""

import _thread
import contextlib
import multiprocessing
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

import numba
import numpy as np
from numba.np.ufunc import parallel as numba_threads

from fastbag_kernels.compiler.dtypes import Ints
from fastbag_kernels.drivers import parallel, relay

Result = TypeVar("Result")


class _Helper:
    """A thread of the pool. It sleeps until its bell rings, and then serves its desk."""

    def __init__(self) -> None:
        self.desk, self.bell = np.zeros(relay.DESK_WORDS, np.int64), threading.Lock()
        self.address, self.is_started = self.desk.ctypes.data, False
        # Compile now: the thread could not report an error, and would fall asleep while its leader compiled.
        relay.serve(self.desk, 0)
        relay.lead(self.desk[:0], self.desk[None], self.desk, 0, 0)

    def ring(self) -> None:
        if not self.is_started:
            # `threading` does not list this thread, so a host that joins all threads does not wait for it.
            with contextlib.suppress(RuntimeError):  # The process is out of threads, or is shutting down.
                _thread.start_new_thread(self._serve, ())
                self.is_started = True
        if self.bell.locked():
            self.bell.release()

    def _serve(self) -> None:
        while self.bell.acquire():
            relay.serve(self.desk, relay.PATIENCE)


_idle: list[_Helper] = []
_at_work: dict[object, int] = {}  # The threads of each launch in progress.
if os.name == "posix":
    os.register_at_fork(after_in_child=_idle.clear)
    os.register_at_fork(after_in_child=_at_work.clear)
# Numba's threads may have been inherited through a fork, if they are older than this import.
_owner_of_threads = None if numba_threads._is_initialized else os.getpid()


def count_threads() -> int:
    """How many threads Numba allows this caller. Asking Numba itself would start them."""
    return numba.get_num_threads() if numba_threads._is_initialized else numba.config.NUMBA_NUM_THREADS


def _is_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def _may_use_prange() -> bool:
    """The host's threads spin after each of its loops, so ours would have to fight them for the cores."""
    return (
        numba_threads._is_initialized
        and _owner_of_threads == os.getpid()
        and multiprocessing.parent_process() is None
        and _is_main_thread()
        # The workqueue layer aborts if two threads launch at once.
        and (numba.threading_layer() != "workqueue" or threading.active_count() == 1)
    )


def _hire() -> _Helper:
    try:
        return _idle.pop()
    except IndexError:
        return _Helper()


def spread(frames: Ints, start: int, stop: int, grain: int) -> int:
    """`parallel.work` on a range, with a thread for each frame as far as other launches leave any free."""
    cursor, launch = np.array([start], np.int64), object()
    helpers: list[_Helper] = []
    try:
        _at_work[launch] = len(frames)  # Before counting, so that two launches cannot take the same threads.
        n_free = numba.config.NUMBA_NUM_THREADS + len(frames) - sum(list(_at_work.values()))
        _at_work[launch] = n_threads = max(min(len(frames), n_free), 1)
        if n_threads > 1 and _may_use_prange():
            failures = np.empty(n_threads, np.int64)
            parallel.spread(frames[:n_threads], cursor, stop, grain, failures)
            return max(failures.tolist())
        helpers = [_hire() for _ in range(n_threads - 1)]
        desks_at = np.array([helper.address for helper in helpers], np.int64)
        for helper in helpers:
            helper.ring()
        return relay.lead(desks_at, frames, cursor, stop, grain)
    finally:
        _idle.extend(helpers)
        _at_work.pop(launch, None)


def aside(call: Callable[[], Result]) -> Result:
    """Make a long call on another thread, so that this one can hear Ctrl-C and walk away from it.

    The call goes on until told to stop, and keeps alive what it refers to. It must change nothing that outlives it.
    """
    future: Future[Result] = Future()

    def settle() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    if not _is_main_thread():
        return call()
    try:
        threading.Thread(target=settle, name="fastbag", daemon=True).start()
    except RuntimeError:  # The process is out of threads, or is shutting down.
        return call()
    while not wait([future], timeout=0.1).done:  # The signal may be delivered to another thread.
        pass
    return future.result()
