"""The one `prange` loop. It calls tasks by address, so that it is compiled once for them all."""

import functools

from numba import prange

from ..compiler import kernel
from ..compiler.dtypes import Ints, int64
from ..compiler.frames import task_raises
from ..compiler.machine import fetch_and_add

NO_FAILURE = -1


@kernel
def run_worker(frames: Ints, worker: int, cursor: Ints, stop: int, grain: int, failures: Ints) -> None:
    """Run one frame on the next `grain` items after the shared `cursor`, until none is left.

    If the task raises, the start of that range goes in `failures`, since an exception cannot leave `prange`.
    """
    while True:
        start = fetch_and_add(cursor, grain)
        if start >= stop:
            return
        if task_raises(frames[worker], start, min(start + grain, stop)):
            failures[worker] = start
            return


@functools.partial(kernel, parallel=True)
def run_in_prange(frames: Ints, cursor: Ints, stop: int, grain: int, failures: Ints) -> None:
    for worker in prange(len(frames)):
        run_worker(frames, int64(worker), cursor, stop, grain, failures)
