"""What a Dask cluster gains and costs: `python -m asv_benches.studies.cluster STUDY`.

The studies are `speed [JOB]`, `costs`, `memory` and `delivery [WORKERS [GB]]`.
."""

import contextlib
import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from distributed import Client, LocalCluster

import fastbag as fb
import fastbag.dask
from fastbag.dask import executor

from .scale import reset_peak, resident

RNG = np.random.default_rng(0)
X = RNG.uniform(size=(20_000, 20))
Y = np.sin(3 * X[:, 0] * X[:, 1]) + X[:, 2] + RNG.normal(0, 0.1, len(X))
SECONDS = 25


def fit(client, size):
    model = fb.RandomForestRegressor(size, min_samples_leaf=5, oob_score=True, random_state=0, progress=False)
    return fastbag.dask.fit(client, model, X, Y)


def bootstrap(client, size):
    return fastbag.dask.bootstrap(client, Y, "mean", n_resamples=size, random_state=0, progress=False)


def prediction_error(client, size):
    tree = fb.DecisionTreeRegressor(min_samples_leaf=5)
    return fastbag.dask.prediction_error(client, tree, X, Y, n_resamples=size, random_state=0, progress=False)


JOBS = {"fit": (fit, 50), "bootstrap": (bootstrap, 50_000), "prediction_error": (prediction_error, 50)}


@contextlib.contextmanager
def workers(n_workers):
    http = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": http, "silence_logs": 50}
    with LocalCluster(n_workers=n_workers, threads_per_worker=1, **options) as local, Client(local) as client:
        yield client


def timed(call, *arguments):
    began = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - began


def speed(name="fit"):
    job, size = JOBS[name]
    with workers(1) as client:
        job(client, size)
        size = round(8 * size * SECONDS / timed(job, client, 8 * size))
        one = timed(job, client, size)
    with workers(2) as client:
        job(client, JOBS[name][1])
        two = timed(job, client, size)
    print(f"{name}, {size:,} replicates: one worker {one:.1f} s, two {two:.1f} s, {one / two:.2f}x")


def costs():
    def stump_of(X, y):
        return fastbag.dask.fit(client, fb.BaggingRegressor(fb.StumpRegressor(0, 0.5), 2), X, y)

    with workers(2) as client:
        print(
            f"first call in new workers: {timed(fit, client, 40):.2f} s, then {timed(fit, client, 40):.2f} s"
        )
        stump_of(X[:10], Y[:10])
        print(f"call: {1000 * min(timed(stump_of, X[:10], Y[:10]) for _ in range(5)):.0f} ms")
        large = np.tile(X, (10, 10)), np.tile(Y, 10)
        print(f"data: {large[0].nbytes / 1e6 / timed(stump_of, *large):.0f} MB/s to both workers")
        executor.TASK_SECONDS = 0
        print(f"task: {timed(bootstrap, client, 500) / 500 * 1000:.1f} ms")
    for name, keywords in ("fit", {}), ("fit and vote", {"oob_score": True}), ("two threads", {"n_jobs": 2}):
        model = fb.RandomForestRegressor(40, min_samples_leaf=5, n_jobs=1).set_params(**keywords)
        print(f"{name}, locally: {min(timed(model.fit, X, Y) for _ in range(3)) / 40 * 1000:.1f} ms a tree")


def _client_alone(address):
    executor.TASK_SECONDS = 0
    with Client(address) as client:
        bootstrap(client, 1000)  # Fills Dask's log of its last thousand messages.
        for n_tasks in 300, 3000, 6000:
            reset_peak()
            bootstrap(client, n_tasks)
            print(f"{n_tasks:,} tasks: peak {resident('VmHWM:'):.1f} MB", flush=True)


def _run_apart(client, function, *arguments):
    """Call `function(address, ...)` in a process apart from the scheduler's, which is this one."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(function, client.scheduler.address, *arguments).result()


def memory():
    """The client's peak resident memory, with one replicate a task."""
    with workers(1) as client:
        _run_apart(client, _client_alone)


def _send(address, n_workers, gigabytes):
    class Idle:
        """Takes long enough for every worker to get a task."""

        def fit(self, X, y):
            time.sleep(1)
            return self

        def predict(self, X):
            return np.zeros(len(X))

    X = np.ones((round(gigabytes * 1e9 / 8000), 1000))
    model = fb.BaggingRegressor(Idle(), 2 * n_workers, max_samples=10)
    with Client(address) as client:
        seconds = timed(fastbag.dask.fit, client, model, X, X[:, 0])
    print(f"{seconds:.1f} s; the client peaks at {resident('VmHWM:'):,.0f} MB", flush=True)


def delivery(n_workers=8, gigabytes=1):
    """Peak resident memory while large data reaches every worker."""
    with workers(int(n_workers)) as client:
        reset_peak()
        before = resident("VmHWM:")
        _run_apart(client, _send, int(n_workers), float(gigabytes))
        print(f"the scheduler grows by {resident('VmHWM:') - before:,.0f} MB")
        print(
            "the workers peak at", *(f"{peak:,.0f}" for peak in client.run(resident, "VmHWM:").values()), "MB"
        )


if __name__ == "__main__":
    {"speed": speed, "costs": costs, "memory": memory, "delivery": delivery}[sys.argv[1]](*sys.argv[2:])
