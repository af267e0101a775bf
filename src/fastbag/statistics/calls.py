"""`bootstrap` and `compare`."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats

from ..inputs.parameters import RandomState, check_choice, check_flag, check_integer
from ..inputs.rows import as_floats
from ..parallel.executor import Executor, claim_executor
from ..sampling.schemes import Bayesian, Scheme
from .arguments import as_in_scipy, check_count, seed_from
from .callables import PythonFunction
from .compiled import Arguments, broadcast_series
from .interval_options import check_interval
from .missing import NAN_POLICIES
from .pairing import refuse_unpaired
from .plan import BootstrapPlan
from .requirements import NO_DRAW_WEIGHT
from .result import BootstrapResult, Replicates, make_result
from .samples import DataColumn, Sample, make_samples, read_columns
from .signatures import CallOptions
from .statistic import Statistic, look_up
from .terms import Term

OneStatistic = str | Statistic | Callable[..., Any]
Statistics = OneStatistic | Sequence[OneStatistic]
NanPolicy = Literal["raise", "omit", "propagate"]

MAX_STORED = 2**31  # Replicates, of all outputs together, that a result may hold: 16 GiB.
_CONTRASTS = {"difference": (operator.sub, "difference in {}"), "ratio": (operator.truediv, "ratio of {}")}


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
    scheme: Scheme | None = None,
    groups: Any = None,
    strata: Any = None,
    draw_weight: Any = None,
    sample_weight: Any = None,
    frequency: Any = None,
    counts: Any = None,
    nan_policy: NanPolicy = "raise",
    vectorized: bool | None = None,
    batch: int | None = None,
    bootstrap_result: Any = None,
    random_state: RandomState = None,
    rng: RandomState = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> BootstrapResult:
    """The standard error, bias and confidence interval of a statistic, by resampling.

    Parameters
    ----------
    data : array, or tuple of arrays
        A tuple holds independent samples, unless they are `paired`. If `paired` is not given, a function that
        reads their rows side by side is refused.
    statistic : str, callable, or a list of them, which share one set of draws
        "mean", "sum", "var", "std", "median" or NumPy's function of that name; `quantile(q)`;
        `trimmed_mean(p)`. Always paired: "ratio" (of sums), "pearson", "ols" on `(X, y)`, and on
        `(y_true, y_score)` "auc", "average_precision", "accuracy", "f1", "mse", "mae", "r2", "brier" and
        "log_loss". Or `weighted(f)`, or any function of the resampled arrays. One with a `weights` or
        `sample_weight` parameter gets the rows' weights there.
    method : {"percentile", "expanded", "basic", "normal", "BC", "BCa", "studentized"}, optional
        By default BCa; but expanded under `Blocks`, percentile under `Bayesian`, and basic for resamples of other
        sizes. Under `groups` or `strata`, each allows for few units.
    alternative : {"two-sided", "less", "greater"}
        "less" gives only an upper bound, and "greater" only a lower one.
    axis : int
        The axis of the rows. The statistic is taken of each series along it, on the same draws.
    scheme, groups, strata, counts
        The design. Independent samples take a tuple of each keyword that has one entry a row. `counts`
        replaces `n_resamples`.
    sample_weight : array, optional
        Each row's weight in the statistic, such as a survey weight. It does not change what is drawn.
    frequency : array of whole numbers, optional
        How many observations each row stands for. It means the expanded table, and costs only these rows.
    draw_weight
        Refused, because it gives no valid interval. Use `sample_weight` or `frequency`.
    nan_policy : {"raise", "omit", "propagate"}
        Refuse missing values, leave each series' own out, or hand them to your own function. NumPy's `nan`
        functions take them under any policy.
    vectorized, batch
        Whether a Python function takes `axis` (by default, as its signature says), and how many resamples
        it gets at once.
    bootstrap_result : BootstrapResult, optional
        An earlier result on the same data, which `n_resamples` more continue, with its seed.
    random_state, rng
        Two names for the seed.

    Examples
    --------
    >>> result = bootstrap([3, 5, 7, 18, 43, 85, 91, 98, 100, 130, 230, 487], "mean", random_state=0)
    >>> print(f"{result.estimate:.0f} ± {result.standard_error:.0f}")
    108 ± 38
    """
    executor = claim_executor()
    by_row = _by_row(groups, strata, draw_weight, sample_weight, frequency, counts)
    statistics = look_up_all(statistic, vectorized, batch, axis, _has_weights(by_row, scheme))
    columns = read_columns("data", data, axis, statistics[0].n_columns)
    is_paired = (paired is not None and check_flag("paired", paired)) or any(
        each.is_paired for each in statistics
    )
    seed = seed_from(random_state, rng)
    if isinstance(bootstrap_result, BootstrapResult):
        seed = bootstrap_result.seed
    samples = _make_samples(
        [columns] if is_paired else [[c] for c in columns], statistics, by_row, scheme, seed, nan_policy
    )
    arms = [[(sample, column) for sample in samples for column in sample.columns]]
    plan, shape, names = make_plan(statistic, statistics, samples, arms, None)
    if paired is None and len(samples) > 1 and not by_row:
        for term in plan.terms:
            if isinstance(term, PythonFunction):
                refuse_unpaired(term)
    interval = confidence_level, method, alternative
    return _run(plan, shape, names, interval, n_resamples, bootstrap_result, n_jobs, progress, executor)


def compare(
    a: Any,
    b: Any,
    statistic: Statistics,
    *,
    contrast: Literal["difference", "ratio"] = "difference",
    paired: bool = False,
    n_resamples: int = 9999,
    confidence_level: float = 0.95,
    method: str | None = None,
    alternative: str = "two-sided",
    axis: int = 0,
    scheme: Scheme | None = None,
    groups: Any = None,
    strata: Any = None,
    draw_weight: Any = None,
    sample_weight: Any = None,
    frequency: Any = None,
    counts: Any = None,
    nan_policy: NanPolicy = "raise",
    vectorized: bool | None = None,
    batch: int | None = None,
    random_state: RandomState = None,
    rng: RandomState = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> BootstrapResult:
    """The statistic of arm `a` less, or divided by, that of arm `b`, with its interval.

    Each arm is an array, or a tuple of arrays whose rows belong together, such as `(y_true, y_score)`.
    Independent arms are resampled apart, and take `groups=(of_a, of_b)` and likewise for each keyword with
    one entry a row. `paired` arms share their rows and their draws. Other parameters are `bootstrap`'s.

    Examples
    --------
    >>> float(compare([4, 6, 8, 10], [1, 2, 4, 5], "mean", paired=True, random_state=0).estimate)
    4.0
    """
    executor = claim_executor()
    check_choice("contrast", contrast, _CONTRASTS)
    by_row = _by_row(groups, strata, draw_weight, sample_weight, frequency, counts)
    statistics = look_up_all(statistic, vectorized, batch, axis, _has_weights(by_row, scheme))
    of_a = read_columns("a", a, axis, statistics[0].n_columns)
    of_b = read_columns("b", b, axis, statistics[0].n_columns)
    parts = [of_a + of_b] if check_flag("paired", paired) else [of_a, of_b]
    samples = _make_samples(parts, statistics, by_row, scheme, seed_from(random_state, rng), nan_policy)
    arguments = [(sample, column) for sample in samples for column in sample.columns]
    arms = [arguments[: len(of_a)], arguments[len(of_a) :]]
    plan, shape, names = make_plan(statistic, statistics, samples, arms, contrast)
    interval = confidence_level, method, alternative
    return _run(plan, shape, names, interval, n_resamples, None, n_jobs, progress, executor)


def _by_row(groups: Any, strata: Any, draw_weight: Any, *others: Any) -> dict[str, Any]:
    """Those that are given of the keywords with one entry a row."""
    if draw_weight is not None:
        raise ValueError(NO_DRAW_WEIGHT)
    names = "groups", "strata", "sample_weight", "frequency", "counts"
    return {
        name: value for name, value in zip(names, (groups, strata, *others), strict=True) if value is not None
    }


def _has_weights(by_row: dict[str, Any], scheme: Scheme | None) -> bool:
    return "sample_weight" in by_row or "frequency" in by_row or isinstance(scheme, Bayesian)


def _make_samples(
    parts: Sequence[list[DataColumn]],
    statistics: list[Statistic],
    by_row: dict[str, Any],
    scheme: Scheme | None,
    seed: int,
    nan_policy: str,
) -> list[Sample]:
    if statistics[0].skips_missing and all(each.skips_missing for each in statistics):
        nan_policy = "omit" if check_choice("nan_policy", nan_policy, NAN_POLICIES) == "omit" else "propagate"
    return make_samples(parts, by_row, scheme, seed, nan_policy, partial(are_by_series, statistics))


def are_by_series(statistics: list[Statistic], columns: list[DataColumn]) -> bool:
    if not all(each.is_by_series(columns) for each in statistics):
        return False
    broadcast_series(columns)  # Raises if the series do not match.
    return True


def look_up_all(
    statistic: Any,
    vectorized: bool | None = None,
    batch: int | None = None,
    axis: int = 0,
    has_weights: bool = False,
) -> list[Statistic]:
    vectorized = None if vectorized is None else as_in_scipy(check_flag, "vectorized", vectorized)
    options = CallOptions(
        vectorized, None if batch is None else check_count("batch", batch, 1), axis, has_weights
    )
    listed = statistic if isinstance(statistic, (list, tuple)) and statistic else [statistic]
    return [look_up(each, options) for each in listed]


@np.errstate(all="ignore")
def make_plan(
    asked: Any,
    statistics: list[Statistic],
    samples: list[Sample],
    arms: Sequence[Arguments],
    contrast: str | None,
) -> tuple[BootstrapPlan, tuple[int, ...], tuple[str, ...]]:
    """The plan, the shape of its outputs, and the statistics' names."""
    combine, title = (None, "{}") if contrast is None else _CONTRASTS[contrast]
    names: tuple[str, ...] = ()
    entries: list[Sequence[Term]] = []
    shapes: set[tuple[int, ...]] = set()
    for statistic in statistics:
        terms_by_arm, shapes_by_arm = zip(*map(statistic.bind, arms), strict=True)
        shapes.update(shapes_by_arm)
        if len(shapes) > 1:
            raise ValueError(f"every statistic and arm must give one shape, got {sorted(shapes)}")
        entries += zip(*terms_by_arm, strict=True)
        names += (title.format(statistic.name),)
    plan = BootstrapPlan(samples, entries, combine, [statistic.limits for statistic in statistics])
    shape = shapes.pop()
    return plan, (len(names), *shape) if isinstance(asked, (list, tuple)) else shape, names


def require_defined(estimate: Floats, names: tuple[str, ...]) -> None:
    if np.count_nonzero(defined := np.isfinite(estimate)) < len(defined):
        k, position = divmod(int(defined.argmin()), len(defined) // len(names))
        raise ValueError(
            f"{names[k]} is undefined on the data itself: it is {estimate[defined.argmin()]}"
            + f" in output {position}" * (len(defined) > len(names))
            + ". Look for a constant column, a single class or a zero denominator"
        )


def allocate_values(plan: BootstrapPlan, n_resamples: int) -> Floats:
    n_outputs = len(plan.estimate)
    check_integer("n_resamples", n_resamples, low=1, high=MAX_STORED // n_outputs)
    return np.empty((n_outputs, n_resamples))


def _run(
    plan: BootstrapPlan,
    shape: tuple[int, ...],
    names: tuple[str, ...],
    interval: tuple[float, str | None, str],
    n_resamples: int,
    earlier: Any,
    n_jobs: int | None,
    progress: bool | None,
    executor: Executor,
) -> BootstrapResult:
    require_defined(plan.estimate, names)
    options, design, n_outputs = check_interval(plan, *interval), plan.samples[0].design, len(plan.estimate)
    n_resamples, n_earlier = check_count("n_resamples", n_resamples, int(earlier is None)), 0
    if earlier is not None:
        if design.given is not None:
            raise ValueError("bootstrap_result cannot be continued with counts: pass all the counts at once")
        earlier = as_floats("bootstrap_result", getattr(earlier, "bootstrap_distribution", None))
        if earlier.ndim == 0 or earlier.shape[:-1] != shape:
            raise ValueError(f"bootstrap_result must have a bootstrap_distribution with outputs {shape}")
        n_earlier = earlier.shape[-1]
    total = n_earlier + n_resamples if design.given is None else len(design.given)
    values = allocate_values(plan, total)
    if n_earlier:
        values[:, :n_earlier] = earlier.reshape(n_outputs, -1)
    replicates = Replicates(plan, values, n_jobs, progress)
    executor.fill(replicates, n_earlier, options.method)
    return make_result(replicates, options, shape, names, design.seed)
