"""Sends a call's data to each worker once, has them run ranges of replicates, and hands those back in order."""

import contextlib
import pickle
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from distributed import Client, Future, WorkerPlugin, get_worker

from fastbag_kernels.compiler.dtypes import Floats

from ..launch import Progress, count_workers
from ..statistics.plan import Plan
from ..statistics.result import Evidence
from ..statistics.studentized import studentize
from ..venue import Part, Source, Venue, offered
from ..version import __version__

TASK_SECONDS = 1.0  # A task costs the scheduler several milliseconds.
SHORTEST_TASK = 1 / 16  # Of the usual size.
TASK_BYTES = 2**24
TASKS_AHEAD = 3  # For each task that can run: results are taken in order, and no worker should wait for that.


def check_client(client: Any) -> Client:
    if not isinstance(client, Client) or client.asynchronous:
        raise TypeError(f"client must be a synchronous dask.distributed.Client, got {client!r}")
    return client


def _pack(value: Any) -> bytes:
    """Unlike Dask's own serialisers, this gives back arrays that are aligned, and as writable as they were."""
    return cloudpickle.dumps(value, protocol=5)


class Parcel(WorkerPlugin):
    """A call's data. Unlike scattered data, a plugin reaches workers that join or restart, and is never evicted."""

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


def _run_range(name: str, start: int, stop: int) -> tuple[bytes, float]:
    parcel = get_worker().plugins.get(name)
    if not isinstance(parcel, Parcel):
        raise RuntimeError("this worker no longer has the data: the call was abandoned")
    parts, seconds = parcel.run(start, stop)
    return _pack(parts), seconds


class _Task(NamedTuple):
    size: int
    future: Future


class _Replicates(NamedTuple):
    """A bootstrap as a source: the outputs and, if wanted, what `studentize` gives."""

    plan: Plan
    is_studentized: bool
    n_jobs: int | None
    batch_size: int = 1

    def batches(self, start: int, stop: int) -> Iterator[tuple[Floats, tuple[Floats, Floats] | None]]:
        values = np.empty((len(self.plan.estimate), stop - start))
        self.plan.fill(values, start, self.n_jobs)
        yield values, studentize(self.plan, start, stop, self.n_jobs, False) if self.is_studentized else None


class Cluster(Venue):
    """The venue of one call."""

    def __init__(self, client: Client, grows_trees: bool, cleanup: contextlib.ExitStack) -> None:
        self.client, self.grows_trees, self.cleanup = client, grows_trees, cleanup
        self.name = f"fastbag-{uuid.uuid4().hex}"
        self.pending: deque[_Task] = deque()
        self.size = 1.0  # Of the next task, in replicates.

    def open(
        self, make: Callable[[int | None], Source[Part]], n_jobs: int | None, progress: bool | None, unit: str
    ) -> Callable[[int, int], Iterator[Part]]:
        count_workers(n_jobs, 0, 0)  # Checks it.
        parcel = Parcel(make, self.grows_trees, n_jobs if n_jobs and n_jobs > 0 else None)
        self.cleanup.callback(self._close)
        try:
            self.client.register_plugin(parcel, name=self.name)
        except OSError:  # A worker died meanwhile, and the scheduler has dropped it by now.
            self.client.register_plugin(parcel, name=self.name)
        return partial(self._batches, progress=progress, unit=unit)

    def _close(self) -> None:
        if self.client.status == "running":
            self.client.cancel([task.future for task in self.pending])
            with contextlib.suppress(OSError, ValueError):  # A worker died, or nothing was registered.
                self.client.unregister_worker_plugin(self.name)

    def _batches(self, start: int, stop: int, progress: bool | None, unit: str) -> Iterator[Any]:
        """Only a few tasks exist at a time, so the client's memory does not grow with their number."""
        with contextlib.closing(Progress(stop - start, progress, unit)) as bar:
            while start < stop or self.pending:
                threads = list(self.client.nthreads().values()) or [1]
                n_lanes, least = (len(threads), max(threads)) if self.grows_trees else (sum(threads), 1)
                while start < stop and len(self.pending) < TASKS_AHEAD * n_lanes:
                    # Tasks shrink toward the end, so that workers finish together.
                    size = min(self.size, max((stop - start) / (2 * n_lanes), SHORTEST_TASK * self.size))
                    last = min(start + least * max(int(size // least), 1), stop)
                    future = self.client.submit(_run_range, self.name, start, last, pure=False)
                    self.pending.append(_Task(last - start, future))
                    start = last
                for _ in range(min(n_lanes, len(self.pending))):
                    packed, seconds = self.pending[0].future.result()
                    done = self.pending.popleft().size
                    self.size = done * min(TASK_SECONDS / max(seconds, 1e-6), TASK_BYTES / len(packed), 64)
                    yield from pickle.loads(packed)
                    bar.advance(done)

    def fill(self, evidence: Evidence, start: int, method: str) -> None:
        values, is_studentized = evidence.values, method == "studentized"
        make = partial(_Replicates, evidence.plan, is_studentized)
        batches = self.open(make, evidence.n_jobs, evidence.progress, "resample")
        pivots = np.empty_like(values) if is_studentized else values[:0]
        first = 0 if is_studentized else start  # Earlier replicates need their pivots too.
        for outputs, studentized in batches(first, values.shape[1]):
            last = first + outputs.shape[1]
            values[:, max(first, start) : last] = outputs[:, max(start - first, 0) :]
            if studentized is not None:
                pivots[:, first:last] = studentized[0]
                evidence.pivots = pivots, studentized[1]
            first = last


@contextlib.contextmanager
def on_cluster(client: Client, *, grows_trees: bool) -> Iterator[None]:
    """Offer the cluster to the public call that is made within."""
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(offered.reset, offered.set(Cluster(check_client(client), grows_trees, cleanup)))
        yield
