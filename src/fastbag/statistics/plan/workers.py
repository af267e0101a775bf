"""Shares the resamples of a slow Python function among processes, which threads cannot speed up."""

import math
import pickle
import time

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats

from ...parallel.launch import WORTH_A_THREAD, count_workers
from ...parallel.processes import ProcessExecutor, workers_pay
from ...parallel.progress import Progress
from .plan import Plan, PlanInputs, make_plan

SECONDS_TO_JUDGE = 0.05
TASK_SECONDS = 4.0  # Each task is sent the data, and works out the estimate again.


def fill(plan: Plan, out: Floats, start: int, n_jobs: int | None, progress: bool | None) -> None:
    """As `plan.fill` does. Workers start only if `n_jobs` asks for them, and the first resamples prove slow."""
    n_items, n_done, seconds = out.shape[1], 0, 0.0
    in_python = [term for term in plan.terms if term.runs_in_python]
    # A matrix product's last bits may depend on the batch that a vectorised function gets.
    may_share = n_jobs not in (None, 1) and in_python and all(term.is_one_at_a_time for term in in_python)
    n_workers = count_workers(n_jobs, n_items, WORTH_A_THREAD) if may_share else 1
    if n_workers == 1:
        return plan.fill(out, start, n_jobs, progress)
    size = 1
    while n_done < n_items and seconds < SECONDS_TO_JUDGE:
        size, began = min(n_done + 1, n_items - n_done), time.perf_counter()
        plan.fill(out[:, n_done : n_done + size], start + n_done, n_jobs)
        n_done, seconds = n_done + size, time.perf_counter() - began
    seconds_left = seconds / size * (n_items - n_done)
    if workers_pay(seconds_left, n_jobs):
        n_tasks = min(n_workers * math.ceil(seconds_left / (n_workers * TASK_SECONDS)), n_items - n_done)
        ends = np.linspace(start + n_done, start + n_items, n_tasks + 1).round().astype(int).tolist()
        calls = zip([plan.inputs] * n_tasks, ends, ends[1:], strict=False)
        bar = Progress(n_items - n_done, progress, "resample")
        try:
            for values in ProcessExecutor(n_jobs, n_tasks, 1).map(_fill_range, calls):
                out[:, n_done : n_done + values.shape[1]] = values
                n_done += values.shape[1]
                bar.advance(values.shape[1])
        except pickle.PicklingError:  # The function holds something that cannot leave this process.
            pass
        finally:
            bar.close()
    if n_done < n_items:
        plan.fill(out[:, n_done:], start + n_done, n_jobs, progress)


def _fill_range(inputs: PlanInputs, start: int, stop: int) -> Floats:
    plan = make_plan(inputs)
    values = np.empty((len(plan.estimate), stop - start))
    plan.fill(values, start, 1)
    return values
