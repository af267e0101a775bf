"""The bootstrap of Dask arrays. They are never gathered: each chunk gives sums, and the sums are added."""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import Client

from fastbag_kernels.compiler.dtypes import Floats

from ..inputs.parameters import RandomState, check_choice
from ..parallel.launch import check_jobs, rounds
from ..statistics.builtin.lookup import Statistics, look_up_all
from ..statistics.data.columns import DataColumn
from ..statistics.data.keywords import NO_DRAW_WEIGHT, check_count, seed_from
from ..statistics.intervals.nulls import find_nulls
from ..statistics.intervals.options import check_interval
from ..statistics.intervals.replicates import Replicates, allocate_values
from ..statistics.plan.plan import require_defined
from ..statistics.result import BootstrapResult, make_result
from ..statistics.terms.statistic import are_by_series
from .chunks import (
    NOT_SUMS,
    ChunkedStatistic,
    merge_summaries,
    outputs_from,
    read_rows,
    summarise_chunk,
    sums_of,
)

SPLIT_EVERY = 8
SUMS_PER_PASS = 2**20  # What a chunk gives in one pass over the data: 8 MiB.


def is_collection(data: Any) -> bool:
    parts = data if isinstance(data, list | tuple) else [data]
    return any(map(dask.is_dask_collection, parts[:8]))


def _delayed(function: Callable[..., Any], *arguments: Any) -> Any:
    return dask.delayed(function, pure=False)(*arguments)


def _tree_reduce(client: Client, merge: Callable[..., Any], parts: Sequence[Any]) -> Any:
    """The tree has a fixed shape, so that the bits do not depend on the workers."""
    while len(parts) > 1:
        parts = [
            _delayed(merge, *parts[first : first + SPLIT_EVERY])
            for first in range(0, len(parts), SPLIT_EVERY)
        ]
    return client.compute(parts[0], sync=True)


def _add(*parts: Floats) -> Floats:
    return reduce(operator.add, parts)


def _as_arrays(columns: dict[str, Any], sample_weight: Any) -> dict[str, Any]:
    """The columns and then the weights, all with the first Dask array's chunks of rows."""
    given = columns if sample_weight is None else {**columns, "sample_weight": sample_weight}
    for name, values in given.items():
        if dask.is_dask_collection(values) and not isinstance(values, da.Array):
            raise TypeError(f"{name} must be a Dask array: use its to_dask_array(lengths=True)")
    first_name = next(name for name in columns if isinstance(given[name], da.Array))
    arrays = {name: da.asanyarray(values) for name, values in given.items()}
    for name, array in arrays.items():
        if array.ndim == 0 or (name == "sample_weight" and array.ndim > 1):
            raise ValueError(f"{name} must have one entry a row, got shape {array.shape}")
        if np.isnan(array.shape).any():
            raise ValueError(f"{name} has chunks of unknown size: call its compute_chunk_sizes() first")
        if len(array) != len(arrays[first_name]):
            raise ValueError(f"{name} has {len(array)} rows, but {first_name} has {len(arrays[first_name])}")
    chunk_sizes = arrays[first_name].chunks[0]
    arrays.setdefault("sample_weight", da.ones(sum(chunk_sizes), chunks=(chunk_sizes,)))
    return {name: array.rechunk((chunk_sizes, *array.shape[1:])) for name, array in arrays.items()}


def bootstrap(
    client: Client,
    data: Any,
    statistic: Statistics,
    *,
    n_resamples: int = 9999,
    confidence_level: float = 0.95,
    method: str | None = None,
    alternative: str = "two-sided",
    paired: bool = False,
    sample_weight: Any = None,
    nan_policy: str = "raise",
    random_state: RandomState = None,
    rng: RandomState = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **others: Any,
) -> BootstrapResult:
    """Reads the chunks four times: for reference rows, totals, replicates and the jackknife."""
    if others.get("draw_weight") is not None:
        raise ValueError(NO_DRAW_WEIGHT)
    if refused := [
        name for name, value in others.items() if value is not None and (name, value) != ("axis", 0)
    ]:
        raise TypeError(f"{', '.join(refused)} cannot be used when data is a Dask array")
    statistics, seed = look_up_all(statistic), seed_from(random_state, rng)
    if not all(each.is_built_in for each in statistics):
        raise ValueError(NOT_SUMS)
    n_resamples = check_count("n_resamples", n_resamples, 1)
    check_jobs(n_jobs)  # Otherwise unused: a task has one thread.
    parts = data if isinstance(data, list | tuple) else [data]
    columns = {f"data[{k}]" if len(parts) > 1 else "data": part for k, part in enumerate(parts)}
    check_choice("nan_policy", nan_policy, ("raise", "omit"))
    if all(each.skips_missing for each in statistics):
        nan_policy = "omit"
    arrays = _as_arrays(columns, sample_weight)
    lazy_columns = [DataColumn(name, da.moveaxis(arrays[name], 0, -1)) for name in columns]
    is_by_series = nan_policy == "omit" and are_by_series(statistics, lazy_columns)
    read = partial(read_rows, list(arrays), nan_policy, is_by_series)
    chunks = [
        _delayed(read, *blocks)
        for blocks in zip(*(a.to_delayed().ravel() for a in arrays.values()), strict=True)
    ]

    sizes, reference = _tree_reduce(
        client, merge_summaries, [_delayed(summarise_chunk, rows) for rows in chunks]
    )
    if (n_rows := int(sizes.sum())) < 2 or not len(reference[-1]):
        raise ValueError(f"data must have at least 2 rows, and some with a positive weight; it has {n_rows}")
    chunked = ChunkedStatistic(
        statistics, list(columns), sample_weight is not None or is_by_series, sizes, reference, seed
    )
    plan = chunked.plan()
    if not isinstance(statistic, list | tuple):
        plan = plan._replace(layout=plan.layout._replace(axes=plan.layout.axes[1:]))
    width = sum(term.width for term in sums_of(plan))
    options = check_interval(plan.resampling, confidence_level, method, alternative)
    replicates = Replicates(
        plan.layout, plan.resampling, plan.estimate, allocate_values(len(plan.estimate), n_resamples)
    )
    if options.method in ("studentized", "expanded", "centred"):
        replicates.require_plan(options.method)
    shared = dask.delayed(chunked, traverse=False, pure=False)

    def sum_over_chunks(function: Callable[..., Floats], *arguments: Any) -> Floats:
        return _tree_reduce(
            client, _add, [_delayed(function, shared, rows, k, *arguments) for k, rows in enumerate(chunks)]
        )

    totals = sum_over_chunks(ChunkedStatistic.totals)
    replicates.estimate = outputs_from(plan, totals[:, None], n_rows)[:, 0]
    require_defined(replicates.estimate, plan.layout, plan.resampling)
    options, replicates.nulls = replicates.settle(options), find_nulls(plan)
    for start, stop in rounds(0, n_resamples, max(SUMS_PER_PASS // width, 1024), progress, "resample"):
        sums = sum_over_chunks(ChunkedStatistic.resampled_sums, start, stop)
        if (sums[-1] != n_rows).any():
            raise RuntimeError("the workers split the draws differently: give them one version of NumPy")
        replicates.values[:, start:stop] = outputs_from(plan, sums[:-1], n_rows)
    errors = replicates.summarise()["standard_error"]
    scale = np.where(errors > 0, errors, 1.0)
    *powers, size = sum_over_chunks(ChunkedStatistic.influences, totals, scale)
    if ((size > 1e50) | ((size > 0) & (size < 1e-50))).any():  # Their cubes may be out of range.
        *powers, _ = sum_over_chunks(
            ChunkedStatistic.influences, totals, np.where(size > 0, scale * size, scale)
        )
    replicates.acceleration = _accelerations(*powers)
    return make_result(replicates, options, seed)


@np.errstate(all="ignore")
def _accelerations(count: Floats, first: Floats, second: Floats, third: Floats) -> Floats:
    mean = first / count
    squares, cubes = second - mean * first, third - 3 * mean * second + 2 * mean**2 * first
    return np.where(squares > 0, cubes / squares**1.5 / 6, 0)
