import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="package")
def client():
    """Two worker processes on loopback, with two threads each."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": None, "silence_logs": 50}
    http = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=2, scheduler_kwargs=http, **options) as cluster,
        Client(cluster, set_as_default=False, timeout=300) as client,
    ):
        yield client
