"""The plugins that hold a call's data on the scheduler and the workers, until the call or its client ends."""

import contextlib
import threading
import time
from functools import partial
from typing import Any

import cloudpickle
from distributed import Scheduler, SchedulerPlugin, Worker, WorkerPlugin, get_worker

from ..parallel.executor import BatchProducer
from ..version import __version__
from .transfer import PICKLE_PROTOCOL, add_handlers, download


class DataWorkerPlugin(WorkerPlugin):
    """Downloads the data for its worker's first task, and runs ranges of replicates on it."""

    def __init__(self, name: str, grows_trees: bool, n_jobs: int | None) -> None:
        self.name, self.grows_trees, self.n_jobs, self.version = name, grows_trees, n_jobs, __version__
        self.producer: BatchProducer[Any] | None = None

    def setup(self, worker: Worker) -> None:
        self.lock = threading.Lock()

    def _load(self, worker: Worker) -> BatchProducer[Any]:
        if self.name not in worker.plugins:  # Dask cannot cancel a task that was waiting for the lock.
            raise RuntimeError("the call has ended")
        if self.producer is None:
            if self.version != __version__:
                raise RuntimeError(f"a worker has fastbag {__version__}, but the client has {self.version}")
            n_threads = worker.state.nthreads if self.grows_trees else 1
            self.producer = download(worker, self.name)(min(n_threads, self.n_jobs or n_threads))
        return self.producer

    def run(self, worker: Worker, start: int, stop: int) -> tuple[list[Any], float]:
        """Tasks that grow trees take turns with all the worker's threads, to share one copy of the rank codes."""
        with contextlib.ExitStack() as turn:
            turn.enter_context(self.lock)
            producer = self._load(worker)
            if not self.grows_trees:
                turn.close()
            began = time.perf_counter()
            return list(producer.batches(start, stop)), time.perf_counter() - began


def run_range(name: str, start: int, stop: int) -> tuple[bytes, float]:
    """The task that Dask runs. It returns the pickled batches, and the seconds that they took."""
    worker = get_worker()
    if name not in worker.plugins:
        raise RuntimeError("this worker no longer has the data: the call was abandoned")
    batches, seconds = worker.plugins[name].run(worker, start, stop)
    return cloudpickle.dumps(batches, PICKLE_PROTOCOL), seconds


class DataSchedulerPlugin(SchedulerPlugin):
    """Holds the pickled data and registers the worker plugin. It removes both if the client disconnects."""

    def __init__(self, worker_plugin: DataWorkerPlugin, client_id: str) -> None:
        self.name, self.worker_plugin, self.client_id = worker_plugin.name, worker_plugin, client_id
        self.data = bytearray()

    async def start(self, scheduler: Scheduler) -> None:
        add_handlers(scheduler)
        pickled = cloudpickle.dumps(self.worker_plugin)
        register = partial(scheduler.register_worker_plugin, None, pickled, self.name, idempotent=False)
        try:
            await register()
        except OSError:  # A worker died meanwhile, and the scheduler has dropped it by now.
            await register()
        if self.client_id not in scheduler.clients:  # It disconnected meanwhile.
            self.remove_client(scheduler, self.client_id)

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        if client == self.client_id:
            scheduler.loop.add_callback(self._unregister, scheduler)

    async def _unregister(self, scheduler: Scheduler) -> None:
        with contextlib.suppress(OSError, ValueError):  # A worker died, or the client got this far itself.
            scheduler.remove_plugin(self.name)
            await scheduler.unregister_worker_plugin(None, self.name)
