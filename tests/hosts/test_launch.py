"""Every item is done once, in ranges of the size asked for, and no error is lost."""

import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numba
import numpy as np
import pytest
from numba.core.caching import NullCache

from fastbag.parallel import threads
from fastbag.parallel.background import is_main_thread
from fastbag.parallel.launch import ThreadedTask, launch
from fastbag_kernels.compiler import kernel
from fastbag_kernels.compiler.cache import KERNELS
from fastbag_kernels.compiler.frames import FRAME_WORDS


class Job(NamedTuple):
    visits: np.ndarray
    lengths: np.ndarray
    bad_item: int = -1


def unsaved_kernel(function):
    compiled = kernel(function)
    KERNELS.remove(compiled)
    compiled._cache = NullCache()  # The cache would not notice an edit to this file.
    return compiled


@unsaved_kernel
def visit(job, start, stop):
    for item in range(start, stop):
        if item == job.bad_item:
            raise KeyError
        job.visits[item] += 1
        job.lengths[item] = stop - start


@pytest.fixture(autouse=True, params=["executor", "prange"])
def _threads(request, monkeypatch):
    is_prange = request.param == "prange"
    threads.prepare()
    numba.get_num_threads()  # Starts any layer that fastbag would not.
    monkeypatch.setattr(threads, "_is_prange_safe", lambda: is_prange and is_main_thread())


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_a_grain_is_honoured(n_jobs):
    job = Job(*np.zeros((2, 6000), np.int64))
    launch(visit, lambda: job, 6000, 1000, n_jobs=n_jobs, grain=100)
    assert (job.visits == 1).all()
    assert (job.lengths == 100).all()


def test_a_lone_worker_otherwise_takes_all_at_once():
    job = Job(*np.zeros((2, 6000), np.int64))
    launch(visit, lambda: job, 6000, 1000, n_jobs=1)
    assert (job.lengths == 6000).all()


def test_a_process_that_cannot_start_threads_still_does_every_item(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    job = Job(*np.zeros((2, 30), np.int64))
    launch(visit, lambda: job, 30, 1e9, n_jobs=3)
    assert (job.visits == 1).all()


def test_many_launches_from_many_threads():
    def run(n_items):
        job = Job(*np.zeros((2, n_items), np.int64))
        threaded = ThreadedTask(visit, lambda: job, 3)
        for n_runs in range(1, 200):
            threaded.run(0, n_items, 7)
            assert (job.visits == n_runs).all()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(run, [10, 50_000, 300, 50_000]))


@pytest.mark.parametrize("bad_item", [0, 77_777, 199_999])
def test_an_error_on_any_thread_is_raised(bad_item):
    job = Job(*np.zeros((2, 200_000), np.int64), bad_item)
    with pytest.raises(KeyError):
        ThreadedTask(visit, lambda: job, 3).run(0, 200_000, 10)


class Mixed(NamedTuple):
    flag: bool
    nothing: None
    nested: tuple
    small: np.float32
    out: np.ndarray


@unsaved_kernel
def copy_fields(job, start, stop):
    (word, pair), empty, matrix = job.nested
    for item in range(start, stop):
        row = job.out[item]
        row[0], row[1], row[2], row[3], row[4] = job.flag, word >> 60, pair[1], job.small, matrix[1, 0]
        row[5] = len(empty) + (job.nothing is None)


@pytest.mark.parametrize("n_workers", [1, 3])
def test_every_kind_of_field_reaches_the_task(n_workers):
    nested = (np.uint64(2**63), (np.int8(1), np.int8(-2))), (), np.arange(12).reshape(3, 4)[::2, 1:]
    job = Mixed(True, None, nested, np.float32(0.5), np.zeros((20, 6)))
    ThreadedTask(copy_fields, lambda: job, n_workers).run(0, 20)
    assert (job.out == [1, 8, -2, 0.5, 9, 1]).all()


def test_a_job_that_cannot_be_put_in_a_frame_is_refused():
    def idle(job, start, stop):
        pass

    with pytest.raises(TypeError, match="does not fit"):
        unsaved_kernel(idle)((np.zeros(1),) * (FRAME_WORDS // 7 + 1), 0, 0)
    with pytest.raises(TypeError, match="cannot hold"):
        unsaved_kernel(idle)((1, np.zeros(1, [("field", "i8")])[0]), 0, 0)
    with pytest.raises(TypeError, match="is not a kernel"):
        ThreadedTask(numba.njit(idle), tuple, 2)
