"""`compare_baselines`: whether a model earns its cost on later rows."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Array, Floats

from ..estimators.ensemble import Ensemble
from ..estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor
from ..evaluation.fitting import read_problem
from ..foreign.conventions import check_learner, classifies
from ..foreign.table import ForeignTable
from ..inputs.labels import encode_labels
from ..inputs.parameters import RandomState, resolve_seed
from ..inputs.rows import check_alignment
from ..metrics.losses import Loss, LossArgument
from ..metrics.targets import Targets
from ..sampling.schemes import Blocks, Scheme
from ..statistics.calls import compare
from ..tables import format_table
from .fits import fit_whole, outputs_of, seeded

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
        if math.isnan(self.low):
            return "too few rows"
        return "better" if self.high < 0 else "worse" if self.low > 0 else "unclear"


@dataclass(frozen=True, repr=False)
class BaselineComparison:
    """`contrasts` holds each baseline on all the rows, then on each slice. `pandas.DataFrame` takes it."""

    loss: str
    contrasts: tuple[Contrast, ...]
    confidence_level: float
    seed: int

    @property
    def errors(self) -> dict[str, float]:
        """On all the rows: the model's error and each baseline's."""
        overall = [contrast for contrast in self.contrasts if contrast.slice is None]
        return {"model": overall[0].error} | {each.baseline: each.baseline_error for each in overall}

    def __repr__(self) -> str:
        header = "slice", "rows", "baseline", "model's", "baseline's", "difference", "low", "high", ""
        rows = [("all" if c.slice is None else str(c.slice), *c[1:], c.verdict) for c in self.contrasts]
        title = f"BaselineComparison: {self.loss}, {100 * self.confidence_level:g}% paired intervals, seed {self.seed}"
        return f"{title}\n{format_table([header, *rows])}"


def _constant(targets: Targets) -> tuple[str, Floats]:
    """The name and the outputs of the best guess that ignores X."""
    if targets.classes is not None:
        return "majority", targets.class_shares()
    order = targets.values.argsort()
    cumulative = targets.weights[order].cumsum()
    middle = [cumulative.searchsorted(cumulative[-1] / 2, side) for side in ("left", "right")]
    return "median", targets.values[order[middle]].mean(keepdims=True)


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
    """Fit `estimator`, a constant and one small tree on X and y, and compare them on the same later rows.

    Parameters
    ----------
    slices : one label for each future row, optional
        The comparison is repeated within each.
    loss : str or callable, optional
        A loss for each row, as in `prediction_error`. For a regressor the default is "absolute", by which
        the median is the best constant. A classifier's constant is the training share of each class.
    tree : object with `fit` and `predict`, optional
        By default a tree of depth 3 with at least 5 rows a leaf.
    groups, strata, draw_weight, sample_weight
        For the fits, with one entry a training row.
    future_groups, future_weight, scheme, n_resamples, confidence_level
        For the intervals, which `compare` finds by resampling the future rows.
    """
    check_learner(estimator)
    loss = "absolute" if loss is None and not classifies(estimator) else loss
    _, targets, metric = read_problem(estimator, X, y, sample_weight, loss, response)
    if not isinstance(metric, Loss):
        raise ValueError(f"loss must give a loss for each row. For {metric.name!r}, use fastbag.compare")
    if tree is None:
        kind = DecisionTreeRegressor if targets.classes is None else DecisionTreeClassifier
        tree = kind(max_depth=3, min_samples_leaf=5, n_jobs=n_jobs)
    check_learner(tree, "tree")
    check_alignment(
        X_future, y_future=y_future, slices=slices, future_groups=future_groups, future_weight=future_weight
    )
    table, seed = ForeignTable(X_future), resolve_seed(random_state)
    future = Targets.read("y_future", y_future, table.n_rows, targets.classes, future_weight)
    units = None if future_groups is None else encode_labels("future_groups", future_groups, len(future))[1]
    parts: list[tuple[Any, Array]] = [(None, np.arange(len(future)))]
    if slices is not None:
        labels, codes = encode_labels("slices", slices, len(future))
        members = np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum()[:-1])
        parts += zip(labels if labels.dtype.kind in "mM" else labels.tolist(), members, strict=True)

    def losses_of(learner: Any) -> Floats:
        model = seeded(learner, seed, overrides=False)
        if isinstance(model, Ensemble) and n_jobs is not None:
            model.set_params(n_jobs=n_jobs)
        fit_whole(model, X, targets, groups=groups, strata=strata, draw_weight=draw_weight)
        return metric.of_rows(future, outputs_of(model, table, targets.classes, not metric.is_soft))

    name, guess = _constant(targets)
    baselines = {name: metric.of_rows(future, np.tile(guess, (len(future), 1))), "tree": losses_of(tree)}
    own, contrasts = losses_of(estimator), []
    for label, rows in parts:
        part, part_groups = future[rows], None if units is None else units[rows]
        n_units = len(np.unique((rows if part_groups is None else part_groups)[part.weights > 0]))
        for name, theirs in baselines.items():
            interval = math.nan, math.nan
            if n_units >= max(
                FEWEST_UNITS, FEWEST_BLOCKS * scheme.length if isinstance(scheme, Blocks) else 0
            ):
                interval = compare(
                    own[rows],
                    theirs[rows],
                    "mean",
                    paired=True,
                    groups=part_groups,
                    sample_weight=part.sample_weight,
                    scheme=scheme,
                    n_resamples=n_resamples,
                    confidence_level=confidence_level,
                    method="expanded"
                    if units is None and scheme is None
                    else None,  # Slices are often small.
                    random_state=seed,
                    n_jobs=n_jobs,
                ).confidence_interval
            errors = part.mean(own[rows]), part.mean(theirs[rows])
            difference = errors[0] - errors[1]
            contrasts.append(Contrast(label, len(rows), name, *errors, difference, *map(float, interval)))
    return BaselineComparison(metric.name, tuple(contrasts), confidence_level, seed)
