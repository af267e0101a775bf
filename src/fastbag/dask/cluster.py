"""Has the workers run ranges of replicates, and hands those back in order."""

import contextlib
import pickle
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from distributed import Client, Future

from fastbag_kernels.compiler.dtypes import Floats

from ..parallel.executor import Executor, Part, Source, offered
from ..parallel.launch import check_jobs
from ..parallel.progress import Progress
from ..statistics.plan import Plan
from ..statistics.result import Evidence
from ..statistics.studentized import studentize
from .parcel import Courier, Parcel, run_range

TASK_SECONDS = 1.0  # A task costs the scheduler several milliseconds.
SHORTEST_TASK = 1 / 16  # Of the usual size.
TASK_BYTES = 2**24
TASKS_AHEAD = 3  # For each task that can run: results are taken in order, and no worker should wait for that.


def check_client(client: Any) -> Client:
    if not isinstance(client, Client) or client.asynchronous:
        raise TypeError(f"client must be a synchronous dask.distributed.Client, got {client!r}")
    return client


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


class Cluster(Executor):
    """The venue of one call."""

    def __init__(self, client: Client, grows_trees: bool, cleanup: contextlib.ExitStack) -> None:
        self.client, self.grows_trees, self.cleanup = client, grows_trees, cleanup
        self.name = f"fastbag-{uuid.uuid4().hex}"
        self.pending: deque[_Task] = deque()
        self.size = 1.0  # Of the next task, in replicates.

    def open(
        self, make: Callable[[int | None], Source[Part]], n_jobs: int | None, progress: bool | None, unit: str
    ) -> Callable[[int, int], Iterator[Part]]:
        parcel = Parcel(make, self.grows_trees, n_jobs if check_jobs(n_jobs) > 0 else None)
        self.cleanup.callback(self._close)
        self.client.register_plugin(Courier(self.name, parcel, self.client.id), name=self.name)
        return partial(self._batches, progress=progress, unit=unit)

    def _close(self) -> None:
        if self.client.status == "running":
            self.client.cancel([task.future for task in self.pending])
            with contextlib.suppress(OSError, ValueError):  # A worker died, or nothing was registered.
                self.client.unregister_worker_plugin(self.name)
            with contextlib.suppress(ValueError):
                self.client.unregister_scheduler_plugin(self.name)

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
                    future = self.client.submit(run_range, self.name, start, last, pure=False)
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
