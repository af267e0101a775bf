"""Every item is done once, in ranges of the size asked for, and no error is lost."""

import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numba
import numpy as np
import pytest

from fastbag.parallel import threads
from fastbag.parallel.launch import ThreadedTask, launch
from fastbag_kernels.compiler.background import is_main_thread


class Job(NamedTuple):
    visits: np.ndarray
    lengths: np.ndarray
    bad_item: int = -1


@numba.njit(nogil=True, _nrt=False)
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
