import contextlib

import dask
import pytest
from distributed import Client, LocalCluster


@contextlib.contextmanager
def _start_cluster(**options):
    """A client of a new cluster on loopback, whose scheduler is in this process."""
    options = {"protocol": "tcp://", "memory_limit": None, "silence_logs": 50, **options}
    http = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(dashboard_address=None, scheduler_kwargs=http, **options) as cluster,
        Client(cluster, set_as_default=False, timeout=300) as client,
    ):
        yield client


@pytest.fixture(scope="package")
def client():
    """Two worker processes, with two threads each."""
    with _start_cluster(n_workers=2, threads_per_worker=2) as client:
        yield client


@pytest.fixture
def inproc_client(monkeypatch):
    """Its messages are passed as objects, and never serialised."""
    monkeypatch.setattr("distributed.comm.inproc.get_ip", lambda: "127.0.0.1")
    with _start_cluster(n_workers=1, threads_per_worker=1, processes=False, protocol="inproc://") as client:
        yield client


@pytest.fixture
def client_without_workers(n_threads):
    """Its workers will be in this process. Dask's durations are a quarter of the usual."""
    durations = {"adaptive.target-duration": "1250ms", "scheduler.unknown-task-duration": "125ms"}
    with (
        dask.config.set({f"distributed.{name}": value for name, value in durations.items()}),
        _start_cluster(n_workers=0, threads_per_worker=n_threads, processes=False) as client,
    ):
        yield client
