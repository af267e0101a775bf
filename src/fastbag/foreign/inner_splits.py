"""Keeps the copies of a row on one side of any split that a learner makes of its own rows.

Where a `cv` is applied to the whole bag, its folds are made of the distinct rows, and each copy follows its row.
Any other split is out of reach, so such a learner is given each row once.
"""

import contextlib
import copy
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Ints

from .conventions import inner_learners, is_fastbags, own_parameters

MOST_ROWS_WITHOUT_STOPPING = 10_000  # Under histogram boosting's `early_stopping="auto"`.
_FRACTIONS = "validation_fraction", "validation_split", "eval_fraction"
_SWITCHES = "cv", "early_stopping", "n_iter_no_change"
# These hand all their rows, in order, to the learners inside them.
_CONTAINERS = {
    *("Pipeline", "ColumnTransformer", "FeatureUnion", "TransformedTargetRegressor", "SelectFromModel"),
    *("VotingClassifier", "VotingRegressor", "MultiOutputRegressor", "OneVsRestClassifier"),
}


class Splitter(NamedTuple):
    """A learner that splits the rows that it is given."""

    learner: Any
    sees_whole_bag: bool

    @property
    def takes_folds(self) -> bool:
        """Whether a list of folds of the bag can replace its `cv`, and mean the same."""
        learner = self.learner
        if not (self.sees_whole_bag and _is_scikit_learns(learner) and _has_cv(learner)):
            return False
        is_leave_one_out = learner.cv is None and hasattr(learner, "store_cv_results")  # As RidgeCV.
        takes_only_a_number = _is_target_encoder(learner) and not isinstance(learner.random_state, str)
        return not (
            is_leave_one_out
            or takes_only_a_number
            or isinstance(learner.cv, float)
            or _searches_splits(learner)
        )


def find_splitters(learner: Any, n_rows: float, sees_whole_bag: bool = True) -> Iterator[Splitter]:
    """At any depth, for a bag of `n_rows`."""
    if _has_cv(learner) or _holds_rows_out(learner, n_rows) or _searches_splits(learner):
        yield Splitter(learner, sees_whole_bag)
    sees_whole_bag &= _is_scikit_learns(learner) and type(learner).__name__ in _CONTAINERS
    for inner in inner_learners(learner):
        yield from find_splitters(inner, n_rows, sees_whole_bag)


def _is_scikit_learns(learner: Any) -> bool:
    return any(
        kind.__module__.startswith("sklearn.") and "fit" in vars(kind) for kind in type(learner).__mro__
    )


def _is_target_encoder(learner: Any) -> bool:
    """It shuffles its folds. From scikit-learn 1.9, a splitter as its `cv` replaces its `random_state`."""
    return _is_scikit_learns(learner) and type(learner).__name__ == "TargetEncoder"


def _has_cv(learner: Any) -> bool:
    return not isinstance(own_parameters(learner).get("cv", "absent"), str)  # "prefit" splits nothing.


def _holds_rows_out(learner: Any, n_rows: float) -> bool:
    settings = own_parameters(learner)
    if is_fastbags(learner):
        sizes_itself = getattr(learner, "_tunes_itself", False) or settings.get("n_estimators") == "auto"
        return sizes_itself or settings.get("shrinkage") == "auto"
    if not any(settings.get(name) for name in _FRACTIONS):
        return False
    stops = settings.get("early_stopping", settings.get("n_iter_no_change", True))
    return n_rows > MOST_ROWS_WITHOUT_STOPPING if stops == "auto" else bool(stops)


def _searches_splits(learner: Any) -> bool:
    """Whether it is a search that can switch a split on in its candidates."""
    grid = getattr(learner, "param_grid", getattr(learner, "param_distributions", []))
    grids = [grid] if isinstance(grid, Mapping) else grid
    return any(name.rpartition("__")[2] in _SWITCHES for each in grids for name in each)


def needs_distinct_rows(splitters: list[Splitter]) -> bool:
    return not all(each.takes_folds for each in splitters)


@contextlib.contextmanager
def copies_together(
    splitters: list[Splitter], rows: Ints, y: Array, classifies: bool, seed: int
) -> Iterator[None]:
    """Meanwhile the splitters are set for `rows`, which rise and have the targets `y`."""
    given = [dict(vars(each.learner)) for each in splitters]
    for (learner, sees_whole_bag), settings in zip(splitters, given, strict=True):
        if settings.get("early_stopping") == "auto":  # The bag decided, and its distinct rows are fewer.
            learner.early_stopping = True
        if "cv" not in settings:
            continue
        if _is_target_encoder(learner) and isinstance(learner.random_state, str):
            from sklearn.model_selection import check_cv

            learner.cv = check_cv(learner.cv, y, classifier=classifies, shuffle=bool(learner.shuffle))
        if getattr(learner.cv, "random_state", 0) is None:  # Or NumPy's global state would shuffle.
            learner.cv = copy.copy(learner.cv)
            learner.cv.random_state = seed
        if sees_whole_bag and (folds := _folds(learner.cv, rows, y, classifies)) is not None:
            learner.cv = [tuple(np.flatnonzero(np.isin(rows, side)) for side in fold) for fold in folds]
    yield
    for each, settings in zip(splitters, given, strict=True):
        vars(each.learner).update({name: settings[name] for name in _SWITCHES if name in settings})


def _folds(cv: Any, rows: Ints, y: Array, classifies: bool) -> list[tuple[Ints, ...]] | None:
    """The two sides of each split as rows of the whole data, or None if `cv` suits `rows` as it is."""
    if hasattr(cv, "test_fold"):  # A `PredefinedSplit`, which like a list of folds numbers the whole data.
        return list(cv.split())
    if isinstance(cv, list | tuple):
        sides = ([np.asarray(side) for side in fold] for fold in cv)
        return [tuple(np.flatnonzero(s) if s.dtype == bool else s for s in fold) for fold in sides]
    distinct, firsts = np.unique(rows, return_index=True)
    if len(distinct) == len(rows):
        return None
    from sklearn.model_selection import check_cv

    splits = check_cv(cv, y[firsts], classifier=classifies).split(distinct[:, None], y[firsts])
    return [(distinct[train], distinct[test]) for train, test in splits]
