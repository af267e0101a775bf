"""Where a call's ranges of replicates run: in this process, or on the cluster that `fastbag.dask` offers it."""

import contextvars
from collections.abc import Callable, Iterator
from typing import Any, Protocol, TypeVar

from .launch import rounds

Part = TypeVar("Part", covariant=True)


class Source(Protocol[Part]):
    """Gives the results of any range of replicates, in order, whatever it gave before."""

    @property
    def batch_size(self) -> int: ...
    def batches(self, start: int, stop: int) -> Iterator[Part]: ...


class Executor:
    """This process."""

    def open(
        self, make: Callable[[int | None], Source[Part]], n_jobs: int | None, progress: bool | None, unit: str
    ) -> Callable[[int, int], Iterator[Part]]:
        """The `batches` of the source `make(n_jobs)`, on a progress bar. `make` can be pickled."""
        source = make(n_jobs)

        def batches(start: int, stop: int) -> Iterator[Part]:
            for first, last in rounds(start, stop, source.batch_size, progress, unit):
                yield from source.batches(first, last)

        return batches

    def fill(self, evidence: Any, start: int, method: str) -> None:
        """Draw the replicates of a bootstrap's evidence from `start` on, for an interval by `method`."""
        evidence.plan.fill(evidence.values[:, start:], start, evidence.n_jobs, evidence.progress)


LOCAL = Executor()
offered = contextvars.ContextVar("offered", default=LOCAL)


def claim_executor() -> Executor:
    """A public call does this first, so that any calls made by the user's own code within it stay here."""
    if (executor := offered.get()) is not LOCAL:
        offered.set(LOCAL)
    return executor
