"""Runs a compiled task over a range of items: on which threads, in what pieces, with what progress bar."""

import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np
from numba.np.ufunc import parallel as numba_threads

from fastbag_kernels.drivers import parallel

from .inputs.parameters import check_integer

Task = Callable[[Any, int, int], None]

# Work is estimated in nanoseconds of one thread. Only its order of magnitude matters.
WORTH_A_THREAD = 200_000
GRAIN = 50_000
ROUND = 100_000_000  # Python hears Ctrl-C between rounds.
SECONDS_BEFORE_PROGRESS = 2.0

# GNU OpenMP kills a process that inherited its threads. Threads older than this import may be inherited.
_owner_of_threads = None if numba_threads._is_initialized else os.getpid()


def _numba_threads() -> int:
    """How many threads Numba has for this caller. The first look starts them."""
    unset = not numba_threads._is_initialized and multiprocessing.get_start_method(allow_none=True) is None
    n_threads = numba.get_num_threads()
    if unset:  # Numba has just fixed the start method, which is the host's to choose.
        multiprocessing.set_start_method(None, force=True)
    return n_threads


def _prange_is_safe() -> bool:
    return (
        _owner_of_threads == os.getpid()
        and multiprocessing.parent_process() is None
        and threading.current_thread() is threading.main_thread()
        # The workqueue layer aborts if two threads launch at once.
        and (numba.threading_layer() != "workqueue" or threading.active_count() == 1)
    )


def count_workers(n_jobs: int | None, n_items: int, item_ns: float) -> int:
    """The threads to use: what `n_jobs` allows, if the work is worth them. -2 is all but one, and so on."""
    n_jobs = -1 if n_jobs is None else check_integer("n_jobs", n_jobs, low=-sys.maxsize)
    if n_jobs == 0:
        raise ValueError("n_jobs must not be 0: use 1 for one thread, or None for all")
    useful = min(n_items, int(n_items * item_ns // WORTH_A_THREAD))
    if useful <= 1 or n_jobs == 1:
        return 1
    available = _numba_threads()
    return max(1, min(useful, available, n_jobs if n_jobs > 0 else available + 1 + n_jobs))


class Team:
    """Threads for one task, each with a job of its own from `make_job`, reusable for many ranges."""

    def __init__(self, task: Any, make_job: Callable[[], Any], n_workers: int) -> None:
        self.task = task
        self.jobs = [make_job() for _ in range(n_workers)]
        if n_workers > 1:
            self.task(self.jobs[0], 0, 0)  # Compiles the task, or loads it.
            compiled = self.task.overloads[numba.typeof(self.jobs[0]), numba.int64, numba.int64]
            address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
            self.frames = np.empty((n_workers, parallel.FRAME_WORDS), np.int64)
            for frame, job in zip(self.frames, self.jobs, strict=True):
                parallel.bind(frame, address, job)

    def run(self, start: int, stop: int, grain: int = 1) -> None:
        """Do items `start` to `stop`. A free thread takes the next `grain` of them."""
        if len(self.jobs) == 1 or stop - start <= grain:
            self.task(self.jobs[0], start, stop)
            return
        cursor = np.array([start], np.int64)
        failures = np.empty(len(self.frames), np.int64)
        if _prange_is_safe():
            parallel.spread(self.frames, cursor, stop, grain, failures)
        else:
            with ThreadPoolExecutor(len(self.frames)) as pool:
                failures[:] = list(pool.map(lambda f: parallel.work(f, cursor, stop, grain), self.frames))
        if (failed := int(failures.max())) != parallel.NO_FAILURE:
            # An exception cannot leave a parallel loop, so raise it again from this thread.
            self.task(self.jobs[0], failed, min(failed + grain, stop))
            raise RuntimeError(f"item {failed} failed on a worker thread, but not when it was repeated")


def rounds(start: int, stop: int, step: int, progress: bool | None, unit: str) -> Iterator[tuple[int, int]]:
    """Ranges of `step` items from `start` to `stop`, counted on a progress bar."""
    delay = 0.0 if progress else SECONDS_BEFORE_PROGRESS
    began, bar = time.monotonic(), None
    try:
        for first in range(start, stop, step):
            if bar is None and time.monotonic() - began >= delay and _wants_bar(progress):
                from tqdm import tqdm  # Takes longer to import than most calls take to run.

                bar = tqdm(total=stop - start, initial=first - start, unit=unit, leave=bool(progress))
            last = min(first + step, stop)
            yield first, last
            if bar is not None:
                bar.update(last - first)
    finally:
        if bar is not None:
            bar.close()


def _wants_bar(progress: bool | None) -> bool:
    if progress is None:
        return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return progress


def launch(
    task: Task,
    make_job: Callable[[], Any],
    n_items: int,
    item_ns: float,
    *,
    n_jobs: int | None,
    progress: bool | None = False,
    unit: str = "resample",
    grain: int = 1,
) -> None:
    """Do items 0 to `n_items`, each of which takes about `item_ns`, and which run best `grain` together."""
    item_ns = max(item_ns, 1.0)
    n_workers = count_workers(n_jobs, n_items, item_ns)
    if n_workers == 1 and n_items * item_ns < GRAIN and not progress:
        task(make_job(), 0, n_items)
        return
    is_asked = grain > 1
    grain = max(int(min(grain, 4 * ROUND // item_ns)), int(GRAIN // item_ns), 1)
    n_turns = max(-(-n_items // (n_workers * grain)), 1)
    grain = max(-(-n_items // (n_workers * n_turns)), 1)  # Equal shares.
    # A lone worker is handed a whole round at once, so there a grain that the task asked for ends the round.
    n_grains = 1 if is_asked and n_workers == 1 else max(int(ROUND // (grain * item_ns)), 1)
    team = Team(task, make_job, n_workers)
    for start, stop in rounds(0, n_items, n_workers * grain * n_grains, progress, unit):
        team.run(start, stop, grain)
