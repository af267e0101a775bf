"""The `cv` argument of `tune`, and a candidate's error on the splits that it names."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Floats, Ints

from ..ensembles.judging import Judge
from ..estimators.resampled import ResampledModel
from ..estimators.trees import SingleTree
from ..evaluation.folds import assign_folds
from ..evaluation.held_out import score_held_out
from ..foreign.conventions import clone, is_pairwise
from ..foreign.fitted import ALL_ROWS, Member
from ..foreign.table import ForeignTable
from ..inputs.columns import held_out
from ..inputs.labels import as_labels
from ..inputs.parameters import check_integer, is_integer
from ..inputs.rows import as_array, check_length
from ..metrics.losses import Loss, Metric
from ..metrics.targets import Targets
from ..parallel.processes import ProcessExecutor
from ..sampling.design import Design
from .fits import fit_rows, level_to_predict

FORMS = "cv must be a number of folds, a splitter such as TimeSeriesSplit(), or a list of (train, test) pairs"


class Split(NamedTuple):
    train: Ints
    test: Ints


def list_splits(
    cv: Any, X: Any, targets: Targets, groups: ArrayLike | None, strata: ArrayLike | None
) -> list[Split]:
    """They are listed once, so that a splitter which shuffles gives every candidate the same."""
    pairs: Iterable[Any]
    if is_integer(cv):
        pairs = _neighbouring_folds(cv, targets, groups, strata)
    elif isinstance(cv, str | bytes | bytearray | type) or not (hasattr(cv, "split") or np.iterable(cv)):
        raise TypeError(f"{FORMS}, got {cv!r}")
    elif hasattr(cv, "split"):
        pairs = cv.split(X, targets.y, *([] if groups is None else [groups]))
    else:
        pairs = cv
    if not (splits := [_read_split(pair, k, len(targets)) for k, pair in enumerate(pairs)]):
        raise ValueError("cv holds no split. A generator can be used only once, so make a list of it")
    return splits


def _neighbouring_folds(
    n_folds: int, targets: Targets, groups: ArrayLike | None, strata: ArrayLike | None
) -> Iterator[tuple[Any, Any]]:
    """Classes are spread over the folds by default, since rows that are sorted by class are common."""
    if strata is None and groups is None and targets.classes is not None:
        strata = targets.codes
    design = Design(len(targets), groups=groups, strata=strata, random_state=0)
    folds = assign_folds(check_integer("cv", n_folds, low=2, high=design.units.n_units), design, False)
    return ((folds != fold, folds == fold) for fold in range(n_folds))


def _read_split(pair: Any, position: int, n_rows: int) -> Split:
    if not np.iterable(pair) or len(parts := list(pair)) != 2:
        raise TypeError(f"{FORMS}, but its entry {position} is no pair")
    train, test = (
        _read_rows(f"the {side} rows of split {position} of cv", rows, n_rows)
        for side, rows in zip(("training", "test"), parts, strict=True)
    )
    if len(shared := test[np.isin(test, train)]):
        raise ValueError(
            f"split {position} of cv has row {shared[0]} among both its training and its test rows"
        )
    return Split(train, test)


def _read_rows(name: str, given: Any, n_rows: int) -> Ints:
    rows = as_array(name, given)
    if rows.dtype.kind == "b" and rows.shape == (n_rows,):
        rows = np.flatnonzero(rows)
    if not rows.size:
        raise ValueError(f"{name} are empty")
    if rows.ndim != 1 or rows.dtype.kind not in "iu":
        raise TypeError(f"{name} must be a list of positions, or of {n_rows} booleans")
    if rows.min() < 0 or rows.max() >= n_rows:
        raise ValueError(f"{name} must be positions from 0 to {n_rows - 1}, got {rows.min()} to {rows.max()}")
    return rows.astype(np.int64)


class SplitScorer:
    """Fits copies of a model on each split's training rows, and scores them on its test rows."""

    def __init__(
        self,
        splits: list[Split],
        X: Any,
        targets: Targets,
        judge: Judge,
        design: dict[str, Any],
        n_jobs: int | None,
        n_candidates: int,
    ) -> None:
        """`design` has an entry a row under each keyword of an ensemble's `fit`, or None."""
        self.splits, self.scored, self.metric = splits, judge.weigh(targets), judge.metric
        design = {name: as_labels(name, values) for name, values in design.items() if values is not None}
        for name, values in design.items():
            check_length(name, values, len(targets))
        self.arguments = ForeignTable(X), targets, self.scored, self.metric, design
        self.executor = ProcessExecutor(n_jobs, n_candidates * len(splits), len(splits))

    def errors(self, model: Any) -> Floats:
        """On each split; NaN where the metric is undefined."""
        calls = [(model, split, *self.arguments) for split in self.splits]
        if isinstance(model, ResampledModel | SingleTree):  # They use threads of their own.
            return np.array([_score_split(*call) for call in calls])
        return np.array(list(self.executor.map(_score_split, calls)))

    def overall(self, errors: Floats) -> float:
        """As in `cross_validate_error`: the mean of the test rows' losses, or that of the splits' scores."""
        if not (is_defined := ~np.isnan(errors)).any():
            return np.nan
        weights, is_loss = self.scored.weights, isinstance(self.metric, Loss)
        shares = np.array([weights[split.test].sum() if is_loss else 1.0 for split in self.splits])
        return float(np.average(errors[is_defined], weights=shares[is_defined]))


def _score_split(
    model: Any,
    split: Split,
    table: ForeignTable,
    targets: Targets,
    scored: Targets,
    metric: Metric,
    design: dict[str, Any],
) -> float:
    columns, classes = split.train if is_pairwise(model) else None, targets.classes
    own = {name: values[split.train] for name, values in design.items()}
    fitted = fit_rows(clone(model), table.take(split.train, columns), targets[split.train], **own)
    if (level := level_to_predict(fitted, metric)) is not None:
        with held_out():
            quantiles = fitted.predict_quantiles(table.take(split.test), level)
        return score_held_out(metric, scored, split.test, quantiles[:, None])
    member = Member(fitted, ALL_ROWS, columns, classes, 1 if classes is None else len(classes))
    return score_held_out(metric, scored, split.test, member.outputs(table, split.test, metric.response))
