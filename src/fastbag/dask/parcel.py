"""A call's data: how it reaches each worker once, is used there, and leaves with the call or its client."""

import contextlib
import pickle
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import cloudpickle
from distributed import SchedulerPlugin, WorkerPlugin, get_worker

from ..parallel.executor import Source
from ..version import __version__


def _pack(value: Any) -> bytes:
    """Unlike Dask's own serialisers, this gives back arrays that are aligned, and as writable as they were."""
    return cloudpickle.dumps(value, protocol=5)


class Parcel(WorkerPlugin):
    """Unlike scattered data, a plugin reaches workers that join or restart, and is never evicted."""

    def __init__(self, make: Callable[[int], Source[Any]], grows_trees: bool, n_jobs: int | None) -> None:
        self.packed, self.grows_trees, self.n_jobs = _pack(make), grows_trees, n_jobs
        self.version, self.source = __version__, None

    def setup(self, worker: Any) -> None:
        self.lock, self.n_threads = threading.Lock(), worker.state.nthreads

    def _open(self) -> Source[Any]:
        if self.source is None:
            if self.version != __version__:
                raise RuntimeError(f"a worker has fastbag {__version__}, but the client has {self.version}")
            n_jobs = min(self.n_threads, self.n_jobs or self.n_threads) if self.grows_trees else 1
            self.source, self.packed = pickle.loads(self.packed)(n_jobs), b""
        return self.source

    def run(self, start: int, stop: int) -> tuple[list[Any], float]:
        """Trees take turns with all the worker's threads, and so share one copy of the rank codes."""
        with self.lock:
            source = self._open()
        with self.lock if self.grows_trees else contextlib.nullcontext():
            began = time.perf_counter()
            return list(source.batches(start, stop)), time.perf_counter() - began


def run_range(name: str, start: int, stop: int) -> tuple[bytes, float]:
    parcel = get_worker().plugins.get(name)
    if not isinstance(parcel, Parcel):
        raise RuntimeError("this worker no longer has the data: the call was abandoned")
    parts, seconds = parcel.run(start, stop)
    return _pack(parts), seconds


class Courier(SchedulerPlugin):
    """Delivers a parcel, and takes it back if the client goes away without doing so."""

    def __init__(self, name: str, parcel: Parcel, client_id: str) -> None:
        self.name, self.parcel, self.client_id = name, parcel, client_id

    async def start(self, scheduler: Any) -> None:
        packed = _pack(self.parcel)
        del self.parcel  # The scheduler keeps the packed copy.
        deliver = partial(scheduler.register_worker_plugin, None, packed, self.name, idempotent=False)
        try:
            await deliver()
        except OSError:  # A worker died meanwhile, and the scheduler has dropped it by now.
            await deliver()
        if self.client_id not in scheduler.clients:  # It went during the delivery.
            self.remove_client(scheduler, self.client_id)

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self.client_id:
            scheduler.loop.add_callback(self._take_back, scheduler)

    async def _take_back(self, scheduler: Any) -> None:
        with contextlib.suppress(OSError, ValueError):  # A worker died, or the client got this far itself.
            scheduler.remove_plugin(self.name)
            await scheduler.unregister_worker_plugin(None, self.name)
