"""Time and memory at the usual size and at ten times it: `python -m asv_benches.studies.scale [JOB [SIZE ...]]`."""

import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import fastbag as fb


def table(n_rows):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(n_rows, 20))
    return X, np.sin(3 * X[:, 0] * X[:, 1]) + X[:, 2] + rng.normal(0, 0.1, n_rows)


def forest(n_rows):
    X, y = table(n_rows)
    return lambda: fb.RandomForestRegressor(2, max_features=1 / 3, min_samples_leaf=5, n_jobs=1).fit(X, y)


def error(n_rows):
    X, y = table(n_rows)
    return lambda: fb.prediction_error(fb.StumpRegressor(), X, y, n_resamples=10, n_jobs=1)


def interval(n_rows):
    y = table(n_rows)[1]
    return lambda: fb.bootstrap(y, ["mean", "median"], n_resamples=500, n_jobs=1)


def streamed(n_resamples):
    return lambda: sum(len(batch) for batch in fb.iter_counts(20, n_resamples, n_jobs=1))


def stored(n_resamples):
    return lambda: fb.bootstrap(np.arange(20.0), "mean", n_resamples=n_resamples, n_jobs=1)


SIZES = {forest: 250_000, error: 250_000, interval: 250_000, streamed: 10_000_000, stored: 10_000_000}


def resident(field):
    """Linux only."""
    return int(Path("/proc/self/status").read_text().split(field)[1].split()[0]) / 1000


def reset_peak():
    Path("/proc/self/clear_refs").write_text("5")


def measure(job, size):
    job(70_000)()  # Loads the kernels.
    call = job(size)
    reset_peak()
    before, began = resident("VmRSS:"), time.process_time()
    call()
    return f"{size:,}: {time.process_time() - began:.2f} s, {resident('VmHWM:') - before:.0f} MB"


if __name__ == "__main__":
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for job, usual in SIZES.items():
            if sys.argv[1:2] in ([], [job.__name__]):
                sizes = list(map(int, sys.argv[2:])) or [usual, 10 * usual]
                print(job.__name__, *pool.map(partial(measure, job), sizes), sep="; ", flush=True)
