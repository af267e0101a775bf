"""`compare_baselines`: whether a model predicts later rows better than simple ones do."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Array, Floats

from ..docstrings import documented
from ..ensembles.judging import Judge
from ..estimators.resampled import ResampledModel
from ..estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor, SingleTree
from ..evaluation.problem import LEARNER
from ..evaluation.result import RESULT
from ..foreign.conventions import check_learner
from ..foreign.fitted import voting_response
from ..foreign.table import ForeignTable
from ..inputs.labels import encode_labels, list_labels
from ..inputs.parameters import RandomState, check_level, resolve_seed
from ..inputs.rows import check_alignment
from ..metrics.choosing import LOSS
from ..metrics.losses import Loss, LossArgument
from ..metrics.targets import Targets
from ..sampling.block_length import FEWEST_TO_CHOOSE
from ..sampling.schemes import Blocks, Scheme
from ..statistics.calls import compare
from ..tables import format_table
from .fits import fit_whole, outputs_of, read_judged, seeded

# With 5 rows, a 95% interval holds the true difference only four times in five.
FEWEST_UNITS, FEWEST_BLOCKS = 10, 5


class Contrast(NamedTuple):
    """The model against one baseline on one slice. A negative `difference` favours the model."""

    slice: Any  # None for all the rows.
    n_rows: int
    baseline: str
    error: float
    baseline_error: float
    difference: float
    low: float  # NaN if the slice is too small for an interval that holds.
    high: float

    @property
    def verdict(self) -> str:
        """Whether the model is "better" or "worse" by the interval; or else "unclear", or "too few rows"."""
        if math.isnan(self.low):
            return "too few rows"
        return "better" if self.high < 0 else "worse" if self.low > 0 else "unclear"


@documented(RESULT)
@dataclass(frozen=True, repr=False)
class BaselineComparison:
    """The result of `compare_baselines`: a model's loss beside that of each baseline.

    Attributes
    ----------
    {loss}
    contrasts : tuple of named tuples
        The model against each baseline on all the rows, and then on each slice. ``pandas.DataFrame`` takes it.
        Each has the ``slice``, which is None for all the rows, its ``n_rows``, the name of the ``baseline``, the
        model's ``error``, the ``baseline_error``, and their ``difference``, which is negative where the model is
        better. ``low`` and ``high`` are the ends of its interval, or NaN if the slice is too small for one.
        ``verdict`` is "better", "worse", "unclear" or "too few rows".
    confidence_level : float
        The level of the intervals.
    {seed}

    Examples
    --------
    >>> import numpy as np
    >>> import fastbag as fb
    >>> X = np.random.default_rng(0).uniform(size=(200, 2))
    >>> y = np.sin(6 * X[:, 0]) + X[:, 1]
    >>> forest = fb.RandomForestRegressor(20)
    >>> result = fb.compare_baselines(forest, X[:150], y[:150], X[150:], y[150:], random_state=0)
    >>> list(result.errors)
    ['model', 'mean', 'tree']
    """

    loss: str
    contrasts: tuple[Contrast, ...]
    confidence_level: float
    seed: int

    @property
    def errors(self) -> dict[str, float]:
        """The model's error and each baseline's on all the future rows, by name."""
        overall = [contrast for contrast in self.contrasts if contrast.slice is None]
        return {"model": overall[0].error} | {each.baseline: each.baseline_error for each in overall}

    def __repr__(self) -> str:
        header = "slice", "rows", "baseline", "model's", "baseline's", "difference", "low", "high", ""
        rows = [("all" if c.slice is None else str(c.slice), *c[1:], c.verdict) for c in self.contrasts]
        title = f"BaselineComparison: {self.loss}, {100 * self.confidence_level:g}% paired intervals, seed {self.seed}"
        return f"{title}\n{format_table([header, *rows])}"


def _small_tree(targets: Targets, judge: Judge, n_jobs: int | None) -> SingleTree:
    """It weighs the classes as the loss does."""
    settings: dict[str, Any] = {"max_depth": 3, "min_samples_leaf": 5, "n_jobs": n_jobs}
    if targets.classes is None:
        return DecisionTreeRegressor(**settings)
    if judge.factors is not None:
        factors = judge.list_factors(len(targets.classes))
        settings["class_weight"] = dict(zip(list_labels(targets.classes), factors.tolist(), strict=True))
    return DecisionTreeClassifier(**settings)


def _constant(targets: Targets, metric: Loss) -> tuple[str, Floats]:
    """The name and the outputs of the best guess that ignores X."""
    if targets.classes is not None:
        return "majority", targets.class_shares()
    if metric.is_quadratic:
        return "mean", np.array([targets.mean(targets.values)])
    order = targets.values.argsort()
    cumulative = targets.weights[order].cumsum()
    middle = [cumulative.searchsorted(cumulative[-1] / 2, side) for side in ("left", "right")]
    return "median", targets.values[order[middle]].mean(keepdims=True)


@documented(LEARNER, LOSS)
def compare_baselines(
    estimator: Any,
    X: Any,
    y: Any,
    X_future: Any,
    y_future: Any,
    *,
    slices: ArrayLike | None = None,
    loss: LossArgument = None,
    response: str = "predict",
    tree: Any = None,
    groups: ArrayLike | None = None,
    strata: ArrayLike | None = None,
    draw_weight: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    future_groups: ArrayLike | None = None,
    future_weight: ArrayLike | None = None,
    scheme: Scheme | None = None,
    n_resamples: int = 9999,
    confidence_level: float = 0.95,
    random_state: RandomState = None,
    n_jobs: int | None = None,
) -> BaselineComparison:
    """Find whether a model predicts later rows better than a constant and one small tree do.

    All three are fitted on X and y, and tested on the same future rows. The constant is the share of each class,
    or the mean of y under the squared error, or else its median. The loss must be one that each row has, so scores
    such as AUC are refused. The default loss is that of `tune`. Where it weighs the classes, so do the baselines.

    ``groups``, ``strata``, ``draw_weight`` and ``sample_weight`` describe the training rows, and bear on the fits.
    The intervals come from `compare`, which resamples the future rows by ``scheme`` and ``future_groups``.

    Parameters
    ----------
    {estimator, X, y}
    X_future : array-like, data frame or sparse matrix of shape (n_future_rows, n_features)
        The features of later rows, which no fit sees.
    y_future : array-like of shape (n_future_rows,)
        The targets of those rows.
    slices : array-like of shape (n_future_rows,), optional
        A label for each future row. The comparison is repeated within each label that has any weight.
    {loss, response}
    tree : estimator, optional
        The second baseline. The default is a tree of depth 3 with at least 5 rows in each leaf.
    {groups, strata, draw_weight, sample_weight}
    future_groups : array-like of shape (n_future_rows,), optional
        A label for each future row. The intervals resample whole groups.
    future_weight : array-like of shape (n_future_rows,), optional
        Each future row's weight in the errors.
    {scheme}
    n_resamples : int, default=9999
        The number of resamples of the future rows, for each interval.
    confidence_level : float, default=0.95
        The level of the intervals.
    {random_state, n_jobs}

    Returns
    -------
    BaselineComparison
        The difference from each baseline, with its interval, on all the future rows and on each slice.

    Raises
    ------
    ValueError
        If the data or an argument is invalid, or if the loss scores a whole sample or does not suit the task.
    TypeError
        If the estimator lacks ``fit``, ``predict`` or the method that the loss needs.

    Examples
    --------
    >>> import numpy as np
    >>> import fastbag as fb
    >>> X = np.random.default_rng(0).uniform(size=(200, 2))
    >>> y = np.sin(6 * X[:, 0]) + X[:, 1]
    >>> forest = fb.RandomForestRegressor(20)
    >>> result = fb.compare_baselines(forest, X[:150], y[:150], X[150:], y[150:], random_state=0)
    >>> [(each.baseline, each.verdict) for each in result.contrasts]
    [('mean', 'better'), ('tree', 'better')]
    """
    check_learner(estimator)
    confidence_level = check_level("confidence_level", confidence_level)
    targets, judge = read_judged(estimator, X, y, sample_weight, loss, response, strata, groups)
    if not isinstance(metric := judge.metric, Loss):
        raise ValueError(f"loss must give a loss for each row. For {metric.name!r}, use fastbag.compare")
    tree = _small_tree(targets, judge, n_jobs) if tree is None else tree
    check_learner(tree, "tree")
    check_alignment(
        X_future, y_future=y_future, slices=slices, future_groups=future_groups, future_weight=future_weight
    )
    table, seed = ForeignTable(X_future), resolve_seed(random_state)
    future = judge.weigh(Targets.read("y_future", y_future, table.n_rows, targets.classes, future_weight))
    units = None if future_groups is None else encode_labels("future_groups", future_groups, len(future))[1]
    parts: list[tuple[Any, Array]] = [(None, np.arange(len(future)))]
    if slices is not None:
        labels, codes = encode_labels("slices", slices, len(future))
        members = np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum()[:-1])
        parts += zip(labels if labels.dtype.kind in "mM" else labels.tolist(), members, strict=True)
        parts = [(label, rows) for label, rows in parts if future.weights[rows].any()]

    def losses_of(learner: Any) -> Floats:
        model = seeded(learner, seed, overrides=False)
        if isinstance(model, ResampledModel) and n_jobs is not None:
            model.set_params(n_jobs=n_jobs)
        fit_whole(model, X, targets, groups=groups, strata=strata, draw_weight=draw_weight)
        method = voting_response(hard=not metric.is_soft)
        return metric.of_rows(future, outputs_of(model, table, targets.classes, method))

    name, guess = _constant(judge.weigh(targets), metric)
    baselines = {name: metric.of_rows(future, np.tile(guess, (len(future), 1))), "tree": losses_of(tree)}
    own, contrasts = losses_of(estimator), []
    length = scheme.length if isinstance(scheme, Blocks) else 0
    fewest_units = FEWEST_TO_CHOOSE if length == "auto" else max(FEWEST_UNITS, FEWEST_BLOCKS * length)
    options: dict[str, Any] = {
        "scheme": scheme,
        "n_resamples": n_resamples,
        "confidence_level": confidence_level,
        "random_state": seed,
        "n_jobs": n_jobs,
    }
    for label, rows in parts:
        part, part_groups = future[rows], None if units is None else units[rows]
        n_units = len(np.unique((rows if part_groups is None else part_groups)[part.weights > 0]))
        options |= {"groups": part_groups, "sample_weight": part.sample_weight}
        for name, theirs in baselines.items():
            interval = math.nan, math.nan
            if n_units >= fewest_units:
                interval = compare(
                    own[rows], theirs[rows], "mean", paired=True, **options
                ).confidence_interval
            errors = part.mean(own[rows]), part.mean(theirs[rows])
            difference = errors[0] - errors[1]
            contrasts.append(Contrast(label, len(rows), name, *errors, difference, *map(float, interval)))
    return BaselineComparison(metric.name, tuple(contrasts), confidence_level, seed)
