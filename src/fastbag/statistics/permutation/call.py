"""`permutation_test`."""

import contextlib
import inspect
import itertools
import math
import warnings
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats

from ...docstrings import documented
from ...inputs.parameters import RandomState, check_choice
from ...inputs.rows import as_array
from ...parallel.launch import rounds
from ..builtin.causes import explain_undefined
from ..builtin.lookup import Statistics, look_up_all
from ..calls import BOOTSTRAP, NanPolicy, check_call_options
from ..data.columns import list_arrays
from ..data.keywords import ByRow, check_count, gather_by_row, seed_from
from ..data.layout import Axis, OutputLayout
from ..data.missing import NAN_POLICIES
from ..functions.statistic import CallOptions, PythonStatistic
from ..intervals.options import ALTERNATIVES
from ..intervals.replicates import allocate_values
from ..plan import workers
from ..plan.plan import Plan, make_plan, require_defined
from ..prepare import Data, read_data
from ..result import UndefinedReplicatesWarning
from ..terms.statistic import Statistic, are_by_series
from .plans import Test, observe, with_batches_first
from .pooling import Table, drop_gaps, encode_keywords, pool_independent, pool_paired
from .result import PermutationTestResult

PERMUTATION_TYPES = "independent", "samples", "pairings"


@documented(BOOTSTRAP)
def permutation_test(
    data: Any,
    statistic: Statistics,
    *,
    permutation_type: Literal["independent", "samples", "pairings"] = "independent",
    n_resamples: float = 9999,
    alternative: str = "two-sided",
    axis: int = 0,
    by: Any = None,
    groups: Any = None,
    strata: Any = None,
    nan_policy: NanPolicy = "raise",
    vectorized: bool | None = None,
    batch: int | None = None,
    random_state: RandomState = None,
    rng: RandomState = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> PermutationTestResult:
    """Test whether samples differ, or are associated, by permuting their rows.

    If the null hypothesis is true, it rejects no more often than its level, whatever the sizes and the shape of
    the samples. It accepts what ``scipy.stats.permutation_test`` accepts, and means the same by it. For
    independent samples, ``by``, ``groups`` and ``strata`` each take a tuple with an array for each sample, or
    the name of a column that all of them have.

    Parameters
    ----------
    data : tuple of array-likes
        The samples. For a built-in statistic of a pair of arrays, a sample is itself a tuple, such as
        ``(y_true, y_score)``. Under "pairings", that one pair is the data.
    statistic : str, callable, or a list of either
        Any name or built-in statistic that `bootstrap` takes. Of two samples it means the first one's less the
        second's. Or a function that takes an array for each sample.
    permutation_type : {"independent", "samples", "pairings"}, default="independent"
        "independent" deals the rows out among the samples again, and tests that those come from one distribution.
        "samples" does so within each set of paired rows, or flips the signs of a lone sample. "pairings" shuffles
        each sample, and tests that they are independent of each other.
    n_resamples : int or inf, default=9999
        The number of random permutations. If there are no more distinct ones than this, each is taken once, and
        the test is exact.
    alternative : {"two-sided", "less", "greater"}, default="two-sided"
        Which values of the statistic count against the null hypothesis.
    {axis}
    by : array-like of shape (n_rows,), data frame, str or list of str, optional
        The labels of each row. Each segment of rows with equal labels is tested alone. One that lacks rows in
        some sample gets NaN.
    groups : array-like of shape (n_rows,), optional
        A label for each row. Whole groups are permuted. Those of independent samples are distinct, even where
        their labels are equal.
    strata : array-like of shape (n_rows,), optional
        A label for each row. Rows or groups are permuted only within their stratum.
    {nan_policy, vectorized, batch, random_state, rng, n_jobs, progress}

    Returns
    -------
    PermutationTestResult
        The statistic, its p-value, and its value on every permutation.

    Raises
    ------
    ValueError
        If there are too few samples or rows, if the data has missing values, if the statistic is undefined on
        it, or if an argument is out of range.
    TypeError
        If an argument has the wrong type, or the statistic does not return real numbers.

    Warns
    -----
    UndefinedReplicatesWarning
        If the statistic is NaN on some permutations, or an output has no p-value.

    See Also
    --------
    compare : A confidence interval for the difference.

    Examples
    --------
    >>> import fastbag as fb
    >>> treated, control = [94, 197, 16, 38, 99, 141, 23], [52, 104, 146, 10, 51, 30, 40, 27, 46]
    >>> result = fb.permutation_test((treated, control), "mean", n_resamples=20_000, alternative="greater")
    >>> print(f"{result.statistic:.1f}, p = {result.pvalue:.3f}")
    30.6, p = 0.141
    """
    kind = check_choice("permutation_type", str(permutation_type).lower(), PERMUTATION_TYPES)
    alternative = check_choice("alternative", str(alternative).lower(), ALTERNATIVES)
    if n_resamples != math.inf:
        n_resamples = check_count("n_resamples", n_resamples, 1)
    by_row = gather_by_row(groups, strata, None, None, None, None, by)
    options = check_call_options(vectorized, False, batch, axis, by_row, None)
    seed = seed_from(random_state, rng)
    read, n_samples = _read(data, statistic, kind, by_row, options)
    test = Test(read.statistics, read.is_list, n_samples, n_resamples, seed)
    table = _pool(read, kind, n_samples, check_choice("nan_policy", nan_policy, NAN_POLICIES))
    for each in test.statistics:
        if isinstance(each, PythonStatistic) and each.is_vectorised:
            each.function = with_batches_first(each.function, max(c.values.ndim for c in table.columns))
    if read.segments is not None:
        return _test_segments(test, table, read.segments, alternative, n_jobs, progress)
    if not _has_enough_rows(test, table):
        raise ValueError("each sample in data must have at least 2 rows")
    plan, observed, p_values, null, is_exact = _run(test, table, alternative, n_jobs, progress)
    if np.isnan(observed).all():
        require_defined(observed, plan.layout, plan.resampling)
    _warn_of_undefined(plan.layout, p_values, [null])
    shape = plan.layout.shape
    figures = observed.reshape(shape)[()], p_values.reshape(shape)[()], null.T.reshape(-1, *shape)
    return PermutationTestResult(*figures, is_exact, alternative, seed, plan.layout)


def _read(
    data: object, statistic: Statistics, kind: str, by_row: ByRow, options: CallOptions
) -> tuple[Data, int]:
    """With the number of samples."""
    statistics, samples = look_up_all(statistic, options), list_arrays(data)
    are_functions = {isinstance(each, PythonStatistic) for each in statistics}
    if len(are_functions) > 1:
        raise ValueError(
            "a built-in statistic is taken of each sample, and a function of all of them, so a list cannot mix them"
        )
    ranks = (
        {as_array("data", sample).ndim for sample in samples}
        if options.axis > 0 and True in are_functions
        else ()
    )
    if len(ranks) > 1:  # SciPy counts the axes after broadcasting.
        options = options._replace(axis=options.axis - max(ranks))
    is_paired = kind != "independent"
    if True in are_functions or kind == "pairings" or len(samples) == 1:
        read = read_data({"data": data}, statistic, by_row, options, is_paired)
        n_samples = sum(map(len, read.columns)) if True in are_functions else 1
    elif len(samples) == 2:
        read = read_data(
            {"data[0]": samples[0], "data[1]": samples[1]}, statistic, by_row, options, is_paired
        )
        n_samples = 2
    else:
        raise ValueError(
            f'"{statistics[0].name}" compares two samples, got {len(samples)}. Pass a function of all'
        )
    if n_samples == 1 and not is_paired:
        raise ValueError(
            'data must be a tuple of at least two samples. To flip the signs of one, pass permutation_type="samples"'
        )
    for each in statistics:
        _check_signature(each, n_samples)
    if False in are_functions and kind != "pairings":
        _check_arms(read, statistics[0].name, statistics[0].n_columns)
    return read, n_samples


def _check_signature(statistic: Statistic, n_samples: int) -> None:
    if not (isinstance(statistic, PythonStatistic) and statistic.n_columns):
        return
    try:
        inspect.signature(statistic.function).bind(
            *range(n_samples), **{"axis": -1} if statistic.is_vectorised else {}
        )
    except TypeError as error:
        raise TypeError(
            f"statistic must take an array for each of the {n_samples} samples, as lambda a, b: f(a) - f(b) does "
            f"for two, but {statistic.name} cannot: {error}"
        ) from None


def _check_arms(read: Data, name: str, n_columns: int | None) -> None:
    if n_columns == 2 and set(read.arm_sizes) != {2}:
        raise ValueError(
            f'"{name}" takes a pair of arrays, so each sample must be such a pair. To test whether two arrays are '
            'associated, pass permutation_type="pairings"'
        )
    if len(set(read.arm_sizes)) > 1:
        raise ValueError(f"both samples must have the same number of arrays, got {read.arm_sizes}")


def _pool(read: Data, kind: str, n_samples: int, nan_policy: str) -> Table:
    if nan_policy == "raise" and all(each.skips_missing for each in read.statistics):
        nan_policy = "propagate"
    tables = []
    for columns, by_row in zip(read.columns, read.by_row, strict=True):
        is_by_series = nan_policy == "omit" and kind != "pairings" and are_by_series(read.statistics, columns)
        tables.append(drop_gaps(columns, by_row, nan_policy, is_by_series))
    if kind == "independent":
        return pool_independent(tables)
    return pool_paired(tables[0], n_samples) if kind == "samples" else encode_keywords(tables[0])


def _has_enough_rows(test: Test, table: Table) -> bool:
    """A built-in statistic takes an arm of one row, such as one treated state. SciPy's rule holds for functions."""
    if "arm" not in table.by_row:
        return table.n_rows > 1
    return bool(np.bincount(table.by_row["arm"], minlength=test.n_samples).min() > test.takes_functions)


class _Outcome(NamedTuple):
    plan: Plan
    observed: Floats
    p_values: Floats
    null: Floats  # A row for each output.
    is_exact: bool


def _run(test: Test, table: Table, alternative: str, n_jobs: int | None, progress: bool | None) -> _Outcome:
    inputs, permutations = test.prepare(table)
    plan = make_plan(inputs)
    null = allocate_values(math.prod(plan.layout.shape), permutations.n_resamples)
    workers.fill(plan, null, 0, n_jobs, progress)
    observed, tolerances = observe(plan, null)
    counts = []
    if alternative != "greater":
        counts.append((null <= (observed + tolerances)[:, None]).sum(axis=1))
    if alternative != "less":
        counts.append((null >= (observed - tolerances)[:, None]).sum(axis=1))
    n_added = not permutations.is_exact  # The data is as likely as any random permutation.
    tails = (np.min(counts, axis=0) + n_added) / np.maximum((null == null).sum(axis=1) + n_added, 1)
    p_values = np.where(np.isnan(observed), np.nan, np.minimum(len(counts) * tails, 1))
    return _Outcome(plan, observed, p_values, null, permutations.is_exact)


def _warn_of_undefined(
    layout: OutputLayout, p_values: Floats, nulls: Iterable[Floats], stacklevel: int = 3
) -> None:
    if np.isnan(p_values).any():
        first = next(itertools.compress(layout.list_names(), np.isnan(p_values)))
        message = (
            f"No p-value for {np.isnan(p_values).sum():,} of the outputs, such as {first!r}. Each needs rows in every "
            "sample, and the statistic must be defined on them."
        )
    elif n_undefined := max(np.isnan(null).sum(axis=1).max() for null in nulls):
        message = (
            f"The statistic is undefined on up to {n_undefined:,} permutations. The p-value leaves those out."
        )
    else:
        return
    warnings.warn(
        message + explain_undefined(layout.statistics), UndefinedReplicatesWarning, stacklevel=stacklevel
    )


def _test_segments(
    test: Test, table: Table, segments: Axis, alternative: str, n_jobs: int | None, progress: bool | None
) -> PermutationTestResult:
    n_segments, excused = len(segments.labels), () if test.takes_functions else (ValueError,)
    whole = make_plan(test._replace(n_resamples=1).prepare(table)[0])  # This checks all the data.
    test = test._replace(statistics=[each.for_parts(whole.inputs.arms) for each in test.statistics])
    layout = whole.layout._replace(axes=(segments, *whole.layout.axes), has_segment_axis=True)
    observed, p_values = np.full((2, n_segments, len(whole.estimate)), np.nan)
    nulls, are_exact = {}, np.zeros(observed.shape, bool)
    for (k, _), part in zip(
        rounds(0, n_segments, 1, progress, "segment"), table.list_segments(n_segments), strict=True
    ):
        if not _has_enough_rows(test, part):
            continue
        with contextlib.suppress(*excused):  # A fit may have no solution in a segment.
            _, observed[k], p_values[k], nulls[k], are_exact[k] = _run(test, part, alternative, n_jobs, False)
    if not nulls:
        raise ValueError(
            "no segment has a test: each needs rows in every sample, and a statistic that is defined"
        )
    null = np.full((*observed.shape, max(each.shape[1] for each in nulls.values())), np.nan)
    for k, values in nulls.items():
        null[k, :, : values.shape[1]] = values
    _warn_of_undefined(layout, p_values.ravel(), nulls.values(), stacklevel=4)
    shape = layout.shape
    figures = observed.reshape(shape), p_values.reshape(shape), np.moveaxis(null.reshape(*shape, -1), -1, 0)
    return PermutationTestResult(*figures, are_exact.reshape(shape), alternative, test.seed, layout)
