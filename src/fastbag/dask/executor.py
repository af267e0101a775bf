"""Submits ranges of replicates to a Dask cluster, and yields their results in order."""

import contextlib
import pickle
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.utils import parse_timedelta
from distributed import Client, Future

from fastbag_kernels.compiler.dtypes import Floats

from ..parallel.executor import BatchProducer, Executor, T_co, current_executor
from ..parallel.launch import check_jobs
from ..parallel.progress import Progress
from ..statistics.intervals.means import Means
from ..statistics.intervals.replicates import Replicates
from ..statistics.intervals.studentized import studentize
from ..statistics.plan.plan import PlanInputs, make_plan
from .plugins import DataSchedulerPlugin, DataWorkerPlugin, run_range
from .transfer import upload

TASK_SECONDS = 1.0  # A task costs the scheduler several milliseconds.
TASK_BYTES = 2**24
SHORTEST_TASK = 1 / 16  # Of the usual size.
MAX_GROWTH = 64  # Of a task's size over that of the last one timed.
# For each task that can run. Results are taken in order, and no worker should wait for that.
MIN_PENDING, MAX_PENDING = 3, 32


def check_client(client: Any) -> Client:
    if not isinstance(client, Client) or client.asynchronous:
        raise TypeError(f"client must be a synchronous dask.distributed.Client, got {client!r}")
    return client


class _PendingRange(NamedTuple):
    size: int
    future: Future


class _BootstrapProducer:
    """Gives a bootstrap's outputs and, if wanted, what `studentize` gives and the t values of its means."""

    batch_size = 1

    def __init__(self, inputs: PlanInputs, is_studentized: bool, has_means: bool, n_jobs: int | None) -> None:
        self.plan, self.is_studentized, self.n_jobs = make_plan(inputs), is_studentized, n_jobs
        self.means = Means(self.plan) if has_means else None

    def batches(
        self, start: int, stop: int
    ) -> Iterator[tuple[Floats, tuple[Floats, Floats] | None, Floats | None]]:
        values, t_values = np.empty((len(self.plan.estimate), stop - start)), None
        if self.means is None:
            self.plan.fill(values, start, self.n_jobs)
        else:
            t_values = np.empty_like(values)
            self.means.fill(t_values, values, start, self.n_jobs, False)
        pivots = studentize(self.plan, start, stop, self.n_jobs, False) if self.is_studentized else None
        yield values, pivots, t_values


class DaskExecutor(Executor):
    """Runs the replicates of one call on a client's workers.

    A slot is a place where one task can run: a thread, or a whole worker if the tasks grow trees.
    """

    def __init__(self, client: Client, grows_trees: bool, cleanup: contextlib.ExitStack) -> None:
        self.client, self.grows_trees, self.cleanup = client, grows_trees, cleanup
        self.name = f"fastbag-{uuid.uuid4().hex}"
        self.pending: deque[_PendingRange] = deque()
        self.task_size = 1.0  # In replicates.
        self.task_seconds: float | None = None  # Unknown until tasks have grown to their full size.

    def open(
        self,
        make: Callable[[int | None], BatchProducer[T_co]],
        n_jobs: int | None,
        progress: bool | None,
        unit: str,
    ) -> Callable[[int, int], Iterator[T_co]]:
        worker_plugin = DataWorkerPlugin(
            self.name, self.grows_trees, n_jobs if check_jobs(n_jobs) > 0 else None
        )
        self.cleanup.callback(self._close)
        self.client.register_plugin(DataSchedulerPlugin(worker_plugin, self.client.id), name=self.name)
        upload(self.client, self.name, make)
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
                n_slots, step = (len(threads), max(threads)) if self.grows_trees else (sum(threads), 1)
                n_wanted = self._count_wanted_tasks(n_slots, sum(threads))
                while start < stop and len(self.pending) < n_wanted:
                    # Tasks shrink toward the end, so that workers finish together.
                    share = max((stop - start) / (2 * sum(threads)), SHORTEST_TASK * self.task_size)
                    last = min(start + step * max(int(min(self.task_size, share) // step), 1), stop)
                    # Without a timeout, the scheduler starts tasks in the order of their submission.
                    future = self.client.submit(run_range, self.name, start, last, pure=False, fifo_timeout=0)
                    self.pending.append(_PendingRange(last - start, future))
                    start = last
                for _ in range(min(n_slots, len(self.pending))):
                    pickled, seconds = self.pending[0].future.result()
                    size = self.pending.popleft().size
                    growth = min(TASK_SECONDS / max(seconds, 1e-6), TASK_BYTES / len(pickled), MAX_GROWTH)
                    self.task_size = size * growth
                    self.task_seconds = seconds * max(growth, 1 / size) if growth < MAX_GROWTH else None
                    yield from pickle.loads(pickled)
                    bar.advance(size)

    def _count_wanted_tasks(self, n_slots: int, n_threads: int) -> int:
        """Enough tasks to keep the workers busy, and to make an adaptive cluster double if they are the limit.

        Dask asks for a thread for each target duration of the work that it can see, but not for more threads
        than there are tasks.
        """
        is_client_behind = 2 * sum(task.future.done() for task in self.pending) > len(self.pending)
        if not self.task_seconds or is_client_behind:
            return MIN_PENDING * n_slots
        target_seconds = parse_timedelta(dask.config.get("distributed.adaptive.target-duration"))
        per_slot = min(max(int(2 * target_seconds / self.task_seconds), MIN_PENDING), MAX_PENDING)
        return max(per_slot * n_slots, 2 * n_threads)

    def fill(self, replicates: Replicates, start: int, method: str) -> None:
        values, is_studentized = replicates.values, method == "studentized"
        has_means = replicates.means is not None and replicates.inputs is not None
        make = partial(_BootstrapProducer, replicates.require_plan(method).inputs, is_studentized, has_means)
        batches = self.open(make, replicates.n_jobs, replicates.progress, "resample")
        pivots = np.empty_like(values) if is_studentized or has_means else values[:0]
        first = 0 if len(pivots) else start  # Earlier replicates need their pivots too.
        for outputs, studentized, t_values in batches(first, values.shape[1]):
            last = first + outputs.shape[1]
            values[:, max(first, start) : last] = outputs[:, max(start - first, 0) :]
            if studentized is not None:
                pivots[:, first:last] = studentized[0]
                replicates.pivots = pivots, studentized[1]
            if t_values is not None:
                pivots[:, first:last] = t_values
                replicates.t_values, replicates.means = pivots, None
            first = last


@contextlib.contextmanager
def on_cluster(client: Client, *, grows_trees: bool) -> Iterator[None]:
    """Make the cluster the executor of the public call that is made within."""
    with contextlib.ExitStack() as cleanup:
        token = current_executor.set(DaskExecutor(check_client(client), grows_trees, cleanup))
        cleanup.callback(current_executor.reset, token)
        yield
