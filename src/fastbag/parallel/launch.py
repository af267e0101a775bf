"""Runs a compiled task over a range of items: on how many threads, and in what pieces."""

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

from fastbag_kernels.compiler.frames import make_frames
from fastbag_kernels.drivers.parallel import NO_FAILURE

from ..inputs.parameters import check_integer
from . import threads
from .limits import default_threads
from .progress import Progress

Task = Callable[[Any, int, int], None]
Result = TypeVar("Result")

# Work is estimated in nanoseconds of one thread. Only its order of magnitude matters.
WORTH_A_THREAD = 200_000
GRAIN = 50_000
WORTH_A_CALL = 50_000  # A shorter call of a Python function holds the GIL for most of its time.
ROUND = 100_000_000  # Python checks for Ctrl-C between rounds.
# On data far larger than the processor's caches, an estimate can be ten times too low.
LAUNCH_ROUND, LONGEST_WAIT = ROUND // 4, ROUND // 3


def check_jobs(n_jobs: int | None) -> int:
    """-1 and None are all threads, -2 is all but one, and so on."""
    n_jobs = -1 if n_jobs is None else check_integer("n_jobs", n_jobs, low=-sys.maxsize)
    if n_jobs == 0:
        raise ValueError("n_jobs must not be 0: use 1 for one thread, or None for all")
    return n_jobs


def count_workers(n_jobs: int | None, n_items: int, item_ns: float) -> int:
    """The threads to use: what `n_jobs` allows, if the work is worth them."""
    n_jobs = check_jobs(n_jobs)
    useful = min(n_items, int(n_items * item_ns // WORTH_A_THREAD))
    if useful <= 1 or n_jobs == 1:
        return 1
    wanted = n_jobs if n_jobs > 0 else min(default_threads(), threads.most_threads()) + 1 + n_jobs
    return max(1, min(useful, wanted, threads.most_threads()))


def interruptibly(call: Callable[[], Result], ns: float) -> Result:
    """`call()`, which takes about `ns` and cannot be cut into rounds.

    A long call runs on a background thread. After Ctrl-C it goes on there until it ends or is told to stop,
    and keeps its callers' variables alive. It must change nothing that outlives it.
    """
    return threads.run_in_background(call) if ns > LONGEST_WAIT else call()


class ThreadedTask:
    """Threads for one task, each with a job of its own from `make_job`, reusable for many ranges."""

    def __init__(self, task: Any, make_job: Callable[[], Any], n_workers: int) -> None:
        self.task = task
        self.jobs = [make_job() for _ in range(n_workers)]
        if n_workers > 1:
            threads.prepare()
            self.frames = make_frames(task, self.jobs)

    def run(self, start: int, stop: int, grain: int | None = None) -> None:
        """Do items `start` to `stop`. A free thread takes the next `grain`: by default one, or all if it is alone."""
        is_alone = len(self.jobs) == 1
        grain = grain or (max(stop - start, 1) if is_alone else 1)
        if is_alone or stop - start <= grain:
            for first in range(start, stop, grain):
                self.task(self.jobs[0], first, min(first + grain, stop))
            return
        failed = threads.run_workers(self.frames, start, stop, grain)
        if failed != NO_FAILURE:
            # An exception cannot leave a parallel loop, so raise it again from this thread.
            self.task(self.jobs[0], failed, min(failed + grain, stop))
            raise MemoryError(f"item {failed} failed beside other threads, but not alone: lower n_jobs")


def count_callers(n_jobs: int | None, n_items: int, item_ns: float) -> int:
    """`count_workers` for threads of Python's, which must first be started."""
    return count_workers(n_jobs, n_items, item_ns / 4)


def launch_calls(
    call: Callable[[int], None], items: Sequence[int], item_ns: float, n_jobs: int | None
) -> None:
    """`call(item)` for each item, where that is Python which leaves the GIL free for most of `item_ns`."""
    if item_ns < WORTH_A_CALL:
        for item in items:
            call(item)
    else:
        threads.run_calls(call, items, count_callers(n_jobs, len(items), item_ns))


def rounds(start: int, stop: int, step: int, progress: bool | None, unit: str) -> Iterator[tuple[int, int]]:
    """Ranges of `step` items from `start` to `stop`, counted on a progress bar."""
    bar = Progress(stop - start, progress, unit)
    try:
        for first in range(start, stop, step):
            last = min(first + step, stop)
            yield first, last
            bar.advance(last - first)
    finally:
        bar.close()


def launch(
    task: Task,
    make_job: Callable[[], Any],
    n_items: int,
    item_ns: float,
    *,
    n_jobs: int | None,
    progress: bool | None = False,
    unit: str = "resample",
    grain: int | None = None,
) -> None:
    """Do items 0 to `n_items`, each of which takes about `item_ns`, and which run best `grain` together."""
    item_ns = max(item_ns, 1.0)
    n_workers = count_workers(n_jobs, n_items, item_ns)
    if n_workers == 1 and n_items * item_ns < GRAIN and not progress:
        task(make_job(), 0, n_items)
        return
    if grain is None:
        grain = int(LAUNCH_ROUND // item_ns) if n_workers == 1 else 1
    grain = max(int(min(grain, 4 * ROUND // item_ns)), int(GRAIN // item_ns), 1)
    n_chunks = max(-(-n_items // (n_workers * grain)), 1)
    grain = max(-(-n_items // (n_workers * n_chunks)), 1)  # The same number of chunks for each worker.
    n_grains = max(int(LAUNCH_ROUND // (grain * item_ns)), 1)
    threaded = ThreadedTask(task, make_job, n_workers)
    for start, stop in rounds(0, n_items, n_workers * grain * n_grains, progress, unit):
        interruptibly(partial(threaded.run, start, stop, grain), grain * item_ns)
