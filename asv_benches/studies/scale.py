"""Time and memory at the usual size and at ten times it: `python -m asv_benches.studies.scale [JOB [SIZE ...]]`.

The job `ties` gives instead the depth and time of one tree on repeated targets and on weights that are far apart.
"""

import itertools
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


def tied_problems(n_rows, classifies):
    """By name, X, y and the weights. The targets are noise, which gives the most ties."""
    rng = np.random.default_rng(0)
    X, amounts = rng.normal(size=(n_rows, 5)), rng.exponential(size=n_rows)
    y = np.minimum(amounts.astype(int), 3) if classifies else amounts
    pairs = np.arange(n_rows)[:, None] // 2
    return {
        "plain": (X, y, None),
        "70% zeros": (X, y * (rng.random(n_rows) < 0.3), None),
        "ratings": (X, rng.integers(1, 6, n_rows), None),
        "no gain": (pairs, np.arange(n_rows) % 2 + 1, np.full(n_rows, 0.7)),
        "random weights": (X, y, 10 ** rng.uniform(-20, 0, n_rows)),
        "decaying weights": (X[X[:, 0].argsort()], y, np.logspace(-20, 0, n_rows)),
        "one heavy row": (X, y, np.r_[1, np.full(n_rows - 1, 1e-20)]),
    }


def ties(n_rows):
    """Print a row for each criterion and splitter."""
    print(f"{n_rows:,} rows", *tied_problems(3, False), sep=" | ")
    criteria = dict.fromkeys(["squared_error", "absolute_error", "poisson"], fb.DecisionTreeRegressor)
    criteria |= dict.fromkeys(["gini", "entropy"], fb.DecisionTreeClassifier)
    for (criterion, kind), splitter in itertools.product(criteria.items(), ["best", "random"]):
        tree, cells = kind(criterion=criterion, splitter=splitter, n_jobs=1, random_state=0), []
        for X, y, weights in tied_problems(n_rows, kind is fb.DecisionTreeClassifier).values():
            tree.set_params(max_depth=1).fit(X, y).set_params(max_depth=None)  # Loads the kernels.
            began = time.process_time()
            cells.append(f"{tree.fit(X, y, weights).get_depth()} ({time.process_time() - began:.2f} s)")
        print(f"{criterion}, {splitter}", *cells, sep=" | ", flush=True)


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
    if sys.argv[1:2] in ([], ["ties"]):
        for size in list(map(int, sys.argv[2:])) or [20_000, 200_000]:
            ties(size)
