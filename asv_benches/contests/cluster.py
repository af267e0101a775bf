"""Short jobs on a Dask cluster on this machine, with a worker for each thread, where its overhead shows."""

import contextlib
import multiprocessing.util
from functools import cache, partial

import numpy as np

import fastbag as fb

from ..contest import Contest
from ..workloads import friedman

N_TREES, N_ROWS, N_RESAMPLES = 16, 1_000_000, 200


@cache
def client_of(n_workers):
    """It stays until the process ends, so these contests come last."""
    from ..studies.cluster import workers

    stack = contextlib.ExitStack()
    multiprocessing.util.Finalize(None, stack.close, exitpriority=100)
    return stack.enter_context(workers(n_workers))


def own_fit(client):
    import fastbag.dask

    forest = fb.RandomForestRegressor(N_TREES, random_state=0, progress=False)
    return partial(fastbag.dask.fit, client, forest, *friedman(10_000))


def their_fit(client):
    import joblib
    from sklearn.ensemble import RandomForestRegressor

    forest, data = RandomForestRegressor(N_TREES, random_state=0, n_jobs=-1), friedman(10_000)

    def call():
        with joblib.parallel_config("dask", client=client):
            return forest.fit(*data)

    return call


def chunked():
    import dask.array as da

    return da.random.default_rng(0).lognormal(size=N_ROWS, chunks=N_ROWS // 4).persist()


def own_bootstrap(client):
    import fastbag.dask

    options = {"n_resamples": N_RESAMPLES, "method": "percentile", "random_state": 0, "progress": False}
    return partial(fastbag.dask.bootstrap, client, chunked(), "mean", **options)


def resampled_means(chunk):
    rng = np.random.default_rng()
    return np.array([[rng.choice(chunk, len(chunk)).mean() for _ in range(N_RESAMPLES)]])


def their_bootstrap(client):
    """What a user would write. It is approximate, since every chunk keeps its size."""
    means = chunked().map_blocks(resampled_means, new_axis=1, chunks=(1, N_RESAMPLES), dtype=float)
    return lambda: np.quantile(means.compute().mean(axis=0), [0.025, 0.975])


def contest(name, jobs):
    entrants = {who: lambda threads, job=job: job(client_of(threads)) for who, job in jobs.items()}
    return Contest("on a Dask cluster", name, entrants, "ms", 1)


CONTESTS = [
    contest(f"fit {N_TREES} trees, friedman 10k x 20", {"fastbag": own_fit, "scikit-learn": their_fit}),
    contest(
        f"mean of a Dask array, n = {N_ROWS:,}, {N_RESAMPLES} resamples",
        {"fastbag": own_bootstrap, "~NumPy on each chunk": their_bootstrap},
    ),
]
