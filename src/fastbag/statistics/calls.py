"""`bootstrap` and `compare`."""

import textwrap
from typing import Any, Literal

from ..docstrings import documented, entries
from ..inputs.parameters import RandomState, check_choice, check_flag, check_integer
from ..inputs.rows import as_floats
from ..metrics.choosing import list_names
from ..parallel.executor import Executor, pop_executor
from ..sampling.schemes import Bayesian, Scheme, Wild
from .builtin.lookup import Statistics
from .data.keywords import ByRow, as_in_scipy, check_count, gather_by_row, seed_from
from .functions.callables import PythonFunction, refuse_unpaired
from .functions.statistic import CallOptions
from .intervals.block_length import refuse_dependent_rows
from .intervals.defaults import refuse_fixed_classes
from .intervals.options import DEFAULT, IntervalOptions, check_interval
from .intervals.replicates import Replicates
from .plan.plan import CONTRASTS, Plan, make_plan
from .prepare import prepare, read_data
from .result import NO_SEED, BootstrapResult, make_result
from .wild.replicates import WildReplicates

NanPolicy = Literal["raise", "omit", "propagate"]

_METRICS = textwrap.fill(
    f"{list_names(False)}, {list_names(True)}, {list_names(False, True)}.", 100, subsequent_indent=" " * 8
)

BOOTSTRAP = entries(f"""
    statistic : str, callable, or a list of them
        What to estimate. A list of statistics shares one set of draws. One array takes "mean", "sum", "var", "std"
        or "median", NumPy's function of that name, `quantile` or `trimmed_mean`. A pair of arrays takes "ratio"
        (of their sums), "pearson", "spearman", or "ols" or "logistic" on ``(X, y)``. The pair ``(y_true, y_pred)``
        takes any metric that other calls take as a ``loss``:
        {_METRICS}
        Of two classes, the positive one is the greater, in their type's order if it has one. For other text,
        precision, recall, specificity and F1 need a ``pos_label``. `metric` gives a name such options, and
        scikit-learn's functions for these metrics are as fast as the names. You can also pass `weighted`,
        or any function of the resampled arrays or data frame. If that has a ``weights`` or ``sample_weight``
        parameter, it gets the rows' weights there. With ``n_jobs``, a slow function runs in several processes.
    n_resamples : int, default=9999
        The number of resamples.
    confidence_level : float, default=0.95
        The share of such intervals that should hold the true value.
    method : str, optional
        How to find the interval: "percentile", "expanded", "centred", "basic", "normal", "BC", "BCa", "widened BCa",
        "studentized" or "restricted". For the statistics that have them, also "widened studentized", "symmetric",
        "pooled", "Fieller", "Wilson", "order" or "jackknife". By default, each output gets the one that covers for
        its statistic, design and size, and the result names it. That is "BCa" for a large sample without a long
        tail. An end that the data cannot support is infinite. With ``groups`` or ``strata``, every method widens
        the interval where the groups are few or the strata are small.
    alternative : {{"two-sided", "less", "greater"}}, default="two-sided"
        "less" gives only an upper bound, and "greater" only a lower one.
    axis : int, default=0
        The axis of the rows. The statistic is taken of each series along it, on the same draws.
    by : array-like of shape (n_rows,), data frame, str or list of str, optional
        The labels of each row. The statistic is taken of each segment of rows with equal labels, and the segments are
        the first axis of the outputs, in sorted order. All the rows are resampled together, so a segment's size
        varies between resamples unless you pass the same labels as ``strata``.
    draw_weight : None
        It is refused, because it gives no valid interval. Use ``sample_weight`` or ``frequency``.
    nan_policy : {{"raise", "omit", "propagate"}}, default="raise"
        Whether to refuse missing values, to leave out each series' own, or to hand them to your function.
        NumPy's functions such as ``np.nanmean`` take them under any policy.
    as_frame : bool, optional
        Whether your function gets frames and series as they are, or NumPy arrays as in SciPy. By default it gets
        arrays, unless it takes no ``axis`` and either a parameter is annotated as a frame or a series, a frame has
        a column that is not numbers or that a keyword names, or it raises an error on arrays.
    vectorized : bool, optional
        Whether your function takes an ``axis`` argument, and so many resamples at once. By default, its
        signature says.
    batch : int, optional
        How many resamples a vectorized function gets at once. The default is as many as fit in about 1 MiB.
    rng : int, SeedSequence, BitGenerator, Generator or RandomState, optional
        SciPy's name for ``random_state``. Pass only one of the two.
    """)


@documented(BOOTSTRAP)
def bootstrap(
    data: Any,
    statistic: Statistics,
    *,
    n_resamples: int = 9999,
    confidence_level: float = 0.95,
    method: str | None = None,
    alternative: str = "two-sided",
    paired: bool | None = None,
    axis: int = 0,
    by: Any = None,
    scheme: Scheme | None = None,
    groups: Any = None,
    strata: Any = None,
    draw_weight: Any = None,
    sample_weight: Any = None,
    frequency: Any = None,
    counts: Any = None,
    nan_policy: NanPolicy = "raise",
    as_frame: bool | None = None,
    vectorized: bool | None = None,
    batch: int | None = None,
    bootstrap_result: Any = None,
    random_state: RandomState = None,
    rng: RandomState = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> BootstrapResult:
    """Find the standard error, bias and confidence interval of a statistic by resampling.

    It accepts what ``scipy.stats.bootstrap`` accepts, and means the same by it, except that its default
    method is not always BCa. For independent samples, each
    keyword that has an entry for each row takes a tuple, with an array or None for each sample. If the data
    has a frame, such a keyword may be the name of one of its columns.

    Parameters
    ----------
    data : array-like, or tuple of array-likes
        One sample, or several. The samples in a tuple are resampled independently, unless they are paired.
    {statistic, n_resamples, confidence_level, method, alternative}
    paired : bool, optional
        Whether the samples' rows belong together, and so are drawn together. A named statistic of two arrays is
        always paired. If this is not given, a function that reads the samples' rows side by side is refused.
    {axis, by, scheme, groups, strata, draw_weight, sample_weight, frequency, counts, nan_policy}
    {as_frame, vectorized, batch}
    bootstrap_result : BootstrapResult, optional
        An earlier result on the same data. It is continued, with its seed, by ``n_resamples`` more resamples.
    {random_state, rng, n_jobs, progress}

    Returns
    -------
    BootstrapResult
        The estimate, its standard error, bias and interval, and the statistic of every resample.

    Raises
    ------
    ValueError
        If the data has missing values or fewer than two rows, if the statistic is undefined on it, if an argument
        is out of range, or if the design gives no valid interval by ``method``.
    TypeError
        If an argument has the wrong type, or the statistic does not return real numbers.

    Warns
    -----
    UndefinedReplicatesWarning
        If the statistic is NaN on some resamples, or a segment has no interval.
    RuntimeWarning
        If there are too few resamples for a confidence level above 0.95.

    See Also
    --------
    compare : The difference or ratio of a statistic between two samples.

    Examples
    --------
    >>> import fastbag as fb
    >>> hours = [3, 5, 7, 18, 43, 85, 91, 98, 100, 130, 230, 487]
    >>> result = fb.bootstrap(hours, "mean", random_state=0)
    >>> print(f"{result.estimate:.0f} ± {result.standard_error:.0f}")
    108 ± 38
    """
    executor = pop_executor()
    by_row = gather_by_row(groups, strata, draw_weight, sample_weight, frequency, counts, by)
    call_options = check_call_options(vectorized, as_frame, batch, axis, by_row, scheme)
    is_paired = paired is not None and check_flag("paired", paired)
    seed = seed_from(random_state, rng)
    if isinstance(bootstrap_result, BootstrapResult) and bootstrap_result.seed != NO_SEED:
        seed = bootstrap_result.seed
    read = read_data({"data": data}, statistic, by_row, call_options, is_paired)
    plan = make_plan(prepare(read, None, scheme, seed, nan_policy, n_jobs))
    if paired is None and len(plan.samples) > 1 and not by_row:
        for term in plan.terms:
            if isinstance(term, PythonFunction):
                refuse_unpaired(term)
    options = check_interval(plan.resampling, confidence_level, method, alternative)
    return _run(plan, options, n_resamples, bootstrap_result, n_jobs, progress, executor)


@documented(BOOTSTRAP)
def compare(
    a: Any,
    b: Any,
    statistic: Statistics,
    *,
    contrast: Literal["difference", "ratio"] = "difference",
    paired: bool | None = None,
    n_resamples: int = 9999,
    confidence_level: float = 0.95,
    method: str | None = None,
    alternative: str = "two-sided",
    axis: int = 0,
    by: Any = None,
    scheme: Scheme | None = None,
    groups: Any = None,
    strata: Any = None,
    draw_weight: Any = None,
    sample_weight: Any = None,
    frequency: Any = None,
    counts: Any = None,
    nan_policy: NanPolicy = "raise",
    as_frame: bool | None = None,
    vectorized: bool | None = None,
    batch: int | None = None,
    random_state: RandomState = None,
    rng: RandomState = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> BootstrapResult:
    """Find the difference or ratio of a statistic between two samples, with its confidence interval.

    The two samples are called arms, as in an A/B test. For independent arms, each keyword that has an entry for
    each row takes a pair, such as ``groups=(of_a, of_b)``, or the name of a column that both arms have.

    Parameters
    ----------
    a, b : array-like, or tuple of array-likes
        The arms. A tuple holds arrays whose rows belong together, such as ``(y_true, y_score)``.
    {statistic}
    contrast : {"difference", "ratio"}, default="difference"
        Whether the statistic of ``b`` is subtracted from that of ``a``, or divides it.
    paired : bool, optional
        Whether the arms have the same rows, which are then drawn together. Otherwise each is resampled by itself. By
        default they are paired only if they are tuples with the same first array, as two models' targets are.
    {n_resamples, confidence_level, method, alternative, axis, by, scheme, groups, strata, draw_weight, sample_weight}
    {frequency, counts, nan_policy, as_frame, vectorized, batch, random_state, rng, n_jobs, progress}

    Returns
    -------
    BootstrapResult
        The contrast, its standard error, bias and interval, and its value on every resample.

    Raises
    ------
    ValueError
        If paired arms differ in length, or for any of the reasons that `bootstrap` gives.
    TypeError
        If an argument has the wrong type, or the statistic does not return real numbers.

    Warns
    -----
    UndefinedReplicatesWarning
        If the contrast is NaN on some resamples.

    Examples
    --------
    >>> import fastbag as fb
    >>> result = fb.compare([4, 6, 8, 10], [1, 2, 4, 5], "mean", paired=True, random_state=0)
    >>> float(result.estimate), bool(result.confidence_interval.low > 0)
    (4.0, True)
    """
    executor = pop_executor()
    check_choice("contrast", contrast, CONTRASTS)
    by_row = gather_by_row(groups, strata, draw_weight, sample_weight, frequency, counts, by)
    call_options = check_call_options(vectorized, as_frame, batch, axis, by_row, scheme)
    is_paired = None if paired is None else check_flag("paired", paired)
    read = read_data({"a": a, "b": b}, statistic, by_row, call_options, is_paired)
    plan = make_plan(prepare(read, contrast, scheme, seed_from(random_state, rng), nan_policy, n_jobs))
    options = check_interval(plan.resampling, confidence_level, method, alternative)
    return _run(plan, options, n_resamples, None, n_jobs, progress, executor)


def check_call_options(
    vectorized: bool | None,
    as_frame: bool | None,
    batch: int | None,
    axis: int,
    by_row: ByRow,
    scheme: Scheme | None,
) -> CallOptions:
    vectorized = None if vectorized is None else as_in_scipy(check_flag, "vectorized", vectorized)
    as_frame = None if as_frame is None else check_flag("as_frame", as_frame)
    if vectorized and as_frame:
        raise ValueError(
            "a function of frames takes one resample at a time: pass as_frame or vectorized, not both"
        )
    axis = as_in_scipy(check_integer, "axis", axis, low=-64, high=64)
    batch = None if batch is None else check_count("batch", batch, 1)
    has_weights = "sample_weight" in by_row or "frequency" in by_row or isinstance(scheme, Bayesian)
    return CallOptions(vectorized, as_frame, batch, axis, has_weights)


def _run(
    plan: Plan,
    options: IntervalOptions,
    n_resamples: int,
    earlier: object,
    n_jobs: int | None,
    progress: bool | None,
    executor: Executor,
) -> BootstrapResult:
    """Draw `n_resamples` replicates, after those of an `earlier` result if there is one."""
    design = plan.samples[0].design
    n_resamples, n_earlier = check_count("n_resamples", n_resamples, int(earlier is None)), 0
    if earlier is not None:
        if design.given is not None:
            raise ValueError("bootstrap_result cannot be continued with counts: pass all the counts at once")
        drawn = as_floats("bootstrap_result", getattr(earlier, "bootstrap_distribution", None))
        if drawn.ndim == 0 or drawn.shape[:-1] != plan.layout.shape:
            raise ValueError(
                f"bootstrap_result must have a bootstrap_distribution with outputs {plan.layout.shape}"
            )
        n_earlier = drawn.shape[-1]
    total = n_earlier + n_resamples if design.given is None else len(design.given)
    kind = WildReplicates if isinstance(plan.resampling.scheme, Wild) else Replicates
    replicates = kind.allocate(plan, total, n_jobs, progress)
    if n_earlier:
        replicates.values[:, :n_earlier] = drawn.reshape(-1, n_earlier)
    if options.method == DEFAULT:
        refuse_fixed_classes(plan)
        refuse_dependent_rows(plan)
    options = replicates.settle(options)
    executor.fill(replicates, n_earlier, options.method)
    return make_result(replicates, options, design.seed)
