"""Checks that tasks get their jobs. `frames.py` copies Numba's calling convention, so a change could be silent."""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from .dtypes import Ints
from .frames import make_frames, task_raises


def _copy_job(job: Any, start: int, stop: int) -> None:
    out, (first, second), share, flag = job
    if start > stop:
        raise ValueError
    out[start, 0], out[start, 1], out[start, 2], out[start, 3], out[start, 4] = (
        first,
        second,
        share,
        flag,
        stop,
    )


def _call_frame(frame: Ints, start: int, stop: int) -> bool:
    return task_raises(frame, start, stop)


def _is_job_copied(compile_function: Callable[[Any], Any]) -> bool:
    task, raises = compile_function(_copy_job), compile_function(_call_frame)
    out = np.zeros((2, 10))[:, ::2]
    job = out, (-3, 2**40), np.float32(0.5), True
    task(job, 0, 7)
    [frame] = make_frames(task, [job])
    statuses = raises(frame, 1, 8), raises(frame, 1, 0)
    return statuses == (False, True) and out.tolist() == [[-3, 2**40, 0.5, 1, 7], [-3, 2**40, 0.5, 1, 8]]


@functools.cache
def check_calling_convention(compile_function: Callable[[Any], Any]) -> None:
    """Run a task directly and through a frame. Only a success is remembered."""
    message = (
        f"fastbag cannot run on Numba {numba.__version__}, which calls compiled functions in a way that it does "
        "not know. Upgrade fastbag, or install an older Numba"
    )
    try:
        is_copied = _is_job_copied(compile_function)
    except MemoryError:
        raise
    except Exception as error:
        raise RuntimeError(message) from error
    if not is_copied:
        raise RuntimeError(message)
