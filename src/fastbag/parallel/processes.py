"""Runs Python calls in order, through joblib where that pays."""

import contextlib
import importlib.util
import itertools
import multiprocessing
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from .launch import WORTH_A_THREAD, count_workers

Result = TypeVar("Result")

# A new process takes a second or two to import a learner's library. A caller who passes `n_jobs` expects that.
SECONDS_WORTH_WORKERS, SECONDS_WORTH_REQUESTED_WORKERS = 5.0, 1.0
SECONDS_TO_JUDGE = 0.5  # Long enough that a slow first call does not decide.


def workers_pay(seconds_left: float, n_jobs: int | None) -> bool:
    """Whether to start processes for work that this one would need `seconds_left` to finish."""
    if n_jobs is None:
        # A child is a worker already, and as it ends it would wait minutes for idle ones.
        is_worth_it = seconds_left > SECONDS_WORTH_WORKERS and multiprocessing.parent_process() is None
    else:
        is_worth_it = seconds_left > SECONDS_WORTH_REQUESTED_WORKERS
    return is_worth_it and importlib.util.find_spec("joblib") is not None


def _can_start_processes() -> bool:
    """joblib flushes both streams to start a process, and a windowed program or a daemon may have neither."""
    gevent = sys.modules.get("gevent.monkey")
    if gevent and gevent.is_module_patched("os"):  # joblib would wait for ever for its workers at exit.
        return False
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    except (AttributeError, OSError, ValueError):
        return False
    return True


@contextlib.contextmanager
def _keeping_start_method() -> Iterator[None]:
    """joblib fixes the default start method, after which the host's `set_start_method` would raise."""
    method = multiprocessing.get_start_method(allow_none=True)
    try:
        yield
    finally:
        multiprocessing.set_start_method(method, force=True)


class ProcessExecutor:
    """Does `n_calls` calls in all. With `n_jobs=None` it starts workers once the job proves long.

    A worker gets up to `most_at_once` calls together, so that the data which they share travels once.
    """

    def __init__(self, n_jobs: int | None, n_calls: int, most_at_once: int) -> None:
        self.n_workers = count_workers(n_jobs, n_calls, WORTH_A_THREAD)
        self.n_calls, self.most_at_once, self.is_explicit = n_calls, most_at_once, n_jobs is not None
        self.n_done, self.seconds = 0, 0.0

    def _wants_workers(self) -> bool:
        if self.n_workers == 1 or self.is_explicit:
            return self.n_workers > 1
        if self.n_done < 2 or self.seconds <= SECONDS_TO_JUDGE:
            return False
        return workers_pay(self.seconds * (self.n_calls / self.n_done - 1), None)

    def map(self, function: Callable[..., Result], calls: Iterable[tuple[Any, ...]]) -> Iterator[Result]:
        calls = iter(calls)
        while not (self._wants_workers() and _can_start_processes()):
            if (arguments := next(calls, None)) is None:
                return
            began = time.perf_counter()
            result = function(*arguments)
            self.n_done, self.seconds = self.n_done + 1, self.seconds + time.perf_counter() - began
            yield result
        try:
            import joblib
        except ImportError as error:
            raise ImportError("n_jobs needs joblib here: pip install 'fastbag[joblib]'") from error
        # scikit-learn's settings belong to one thread, so workers do not inherit them.
        config = sklearn.get_config() if (sklearn := sys.modules.get("sklearn")) else None
        while taken := list(itertools.islice(calls, self.n_workers * self.most_at_once)):
            size = -(-len(taken) // self.n_workers)
            batches = (taken[k : k + size] for k in range(0, len(taken), size))
            jobs = (joblib.delayed(_run)(function, batch, config) for batch in batches)
            with _keeping_start_method():
                results = joblib.Parallel(self.n_workers)(jobs)
            yield from itertools.chain.from_iterable(results)


def _run(
    function: Callable[..., Result], calls: list[tuple[Any, ...]], config: dict[str, Any] | None
) -> list[Result]:
    with importlib.import_module("sklearn").config_context(**config) if config else contextlib.nullcontext():
        return list(itertools.starmap(function, calls))
