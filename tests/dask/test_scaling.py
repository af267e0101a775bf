"""Large data and adaptive clusters, scaled down."""

import time
import tracemalloc

import cloudpickle
import numpy as np
import pytest
from distributed import get_worker
from distributed.protocol.utils import msgpack_opts

import fastbag as fb
import fastbag.dask
from fastbag.dask import executor
from fastbag.parallel.executor import pop_executor


@pytest.fixture(scope="module")
def large_table():
    """80 MB of features, and a target."""
    X = np.random.default_rng(0).normal(size=(10_000, 1000))
    return X, X[:, 0] + X[:, -1]


def stumps():
    return fb.BaggingRegressor(fb.StumpRegressor(999, 0.0), 8, random_state=0)


def test_the_scheduler_holds_less_than_twice_the_data(client, large_table):
    """The peak is that of this process, so it counts the client's copies too."""
    X, y = large_table
    tracemalloc.start()
    try:
        fastbag.dask.fit(client, stumps(), X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert X.nbytes < peak < 2 * X.nbytes


@pytest.mark.parametrize("statistic", ["mean", "std", "median"])
def test_a_bootstrap_sends_less_than_twice_its_data(client, statistic, monkeypatch):
    x, sizes, upload = np.random.default_rng(0).normal(size=50_000), [], executor.upload

    def measure_upload(client, name, make):
        sizes.append(len(cloudpickle.dumps(make)))
        upload(client, name, make)

    monkeypatch.setattr(executor, "upload", measure_upload)
    fastbag.dask.bootstrap(client, x, statistic, n_resamples=99, method="percentile")
    assert x.nbytes < sizes[0] < 2 * x.nbytes


def test_data_larger_than_a_message(client, large_table, monkeypatch):
    """A string of bytes in Dask's messages holds less than 4 GiB, and here a quarter of the data."""
    X, y = large_table
    monkeypatch.setitem(msgpack_opts, "max_bin_len", X.nbytes // 4)
    remote = fastbag.dask.fit(client, stumps(), X, y)
    np.testing.assert_array_equal(remote.predict_members(X), stumps().fit(X, y).predict_members(X))


@pytest.mark.parametrize(("grows_trees", "n_threads"), [(False, 2), (True, 12)])
def test_an_adaptive_cluster_scales_up_from_no_workers(
    client_without_workers, grows_trees, n_threads, monkeypatch
):
    client, seen = client_without_workers, set()
    monkeypatch.setattr("fastbag.dask.executor.TASK_SECONDS", 0.25)

    class Sleeper:
        def __init__(self, n_jobs):
            self.n_jobs = n_jobs

        def batches(self, start, stop):
            time.sleep(0.02 * (stop - start) / self.n_jobs)
            yield get_worker().address

    with executor.on_cluster(client, grows_trees=grows_trees):
        client.cluster.adapt(minimum=0, maximum=3, interval="100ms")
        for address in pop_executor().open(Sleeper, None, False, "resample")(0, 3000 * n_threads):
            seen.add(address)
            if len(seen) == 3:
                break
    assert len(seen) == 3
