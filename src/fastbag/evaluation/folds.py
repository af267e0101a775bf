"""`cross_validate_error`. A fold is a bag whose counts are 0 and 1."""

import math
import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Floats, Int32s, Ints

from ..docstrings import documented
from ..inputs.labels import encode_labels
from ..inputs.parameters import RandomState, check_choice, check_flag, check_integer
from ..inputs.rows import check_alignment
from ..metrics.choosing import LOSS
from ..metrics.losses import Loss, LossArgument
from ..parallel.launch import rounds
from ..sampling.design import Design
from ..sampling.schemes import Subsample
from ..statistics.result import UndefinedReplicatesWarning
from .held_out import FoldLosses, FoldScores
from .learners import Predictor, make_learner
from .problem import LEARNER, read_problem
from .result import RESULT

Folds = int | str | ArrayLike


@documented(RESULT)
@dataclass(frozen=True, repr=False, eq=False)
class CrossValidation:
    """The result of `cross_validate_error`: a learner's loss on rows that were held out.

    Attributes
    ----------
    {loss}
    error : float
        The weighted mean of the rows' losses. For a score such as AUC, it is the mean of the folds' scores.
    standard_error : float
        The standard error of ``error``. It comes from the rows, the groups or, for a score, the folds, and from
        how much the error changes between repeats.
    fold_errors : ndarray of shape (n_folds,)
        The loss on each fold. It is NaN where a score is undefined or a fold has no weight.
    folds : ndarray of shape (n_rows,) or None
        The fold that holds each row out. It is None if ``counts`` were given.
    {seed}

    Examples
    --------
    >>> import fastbag as fb
    >>> X, y = [[x] for x in range(6)], [0, 0, 1, 1, 2, 2]
    >>> cv = fb.cross_validate_error(fb.DecisionTreeRegressor(max_depth=0), X, y, folds=3, shuffle=False)
    >>> cv.folds.tolist(), cv.fold_errors.tolist()
    ([0, 0, 1, 1, 2, 2], [2.25, 0.0, 2.25])
    """

    loss: str
    error: float
    standard_error: float
    fold_errors: Floats
    folds: Int32s | None
    seed: int

    def __repr__(self) -> str:
        n_undefined = np.isnan(self.fold_errors).sum()
        undefined = f" ({n_undefined:,} undefined)" if n_undefined else ""
        return (
            f"CrossValidation: {self.loss} {self.error:.4g} ± {self.standard_error:.2g}, "
            f"{len(self.fold_errors):,} folds{undefined}, seed {self.seed}"
        )


def assign_folds(folds: Folds, design: Design, shuffle: bool, repeat: int = 0) -> Int32s:
    """Each row's fold. Groups stay whole, and each stratum is spread evenly."""
    units = design.units
    if isinstance(folds, str):
        check_choice("folds", folds, ("loo",))
        fold_of_row = units.numbers if design.groups is not None else np.arange(design.n_rows)
    elif isinstance(folds, list | tuple) or np.ndim(folds):
        fold_of_row = encode_labels("folds", folds, design.n_rows)[1]
        units.of_units("folds", fold_of_row, "a group is held out whole")
    else:
        n_folds = check_integer("folds", folds, low=2, high=units.n_units)
        fold_of_row = units.of_rows(_assign_units(n_folds, design, shuffle, repeat))
    if not fold_of_row.any():
        raise ValueError("folds must split the rows, or groups, into at least 2 parts")
    return fold_of_row.astype(np.int32)


def _assign_units(n_folds: int, design: Design, shuffle: bool, repeat: int) -> Ints:
    """Units are numbered stratum by stratum, so folds that take them in turn get even shares of each."""
    units = design.units
    strata = units.of_strata(np.arange(len(units.stratum_sizes)))
    in_turn = np.arange(units.n_units) % n_folds
    if not shuffle:
        return in_turn[np.lexsort([in_turn, strata])]
    shuffling = Design(units.n_units, scheme=Subsample(1.0), random_state=design.seed)
    shuffled = shuffling.list_rows(repeat, repeat + 1, 1)[0]
    by_stratum = shuffled[strata[shuffled].argsort(kind="stable")]
    fold_of_unit = np.empty_like(in_turn)
    fold_of_unit[by_stratum] = in_turn
    return fold_of_unit


@documented(LEARNER, LOSS)
def cross_validate_error(
    estimator: Predictor,
    X: object,
    y: object,
    *,
    folds: Folds = 10,
    loss: LossArgument = None,
    response: str = "predict",
    shuffle: bool = True,
    n_repeats: int = 5,
    groups: ArrayLike | None = None,
    strata: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> CrossValidation:
    """Estimate how well a model will predict new rows, by cross-validation.

    The rows are split into folds. The estimator is fitted once without each fold, and tested on that fold. By
    default, a regressor is measured by its squared error and a classifier by its error rate.

    Parameters
    ----------
    {estimator, X, y}
    folds : int, "loo" or array-like of shape (n_rows,), default=10
        The number of folds, or "loo" for a fold for each row or group, or a label for each row's fold.
    {loss, response}
    shuffle : bool, default=True
        Whether rows are assigned to folds at random. If not, each fold is a run of neighbouring rows.
    n_repeats : int, default=5
        How often to draw random folds. The first give the error, and the others serve only its standard error. With
        one, that is about a quarter too small for a learner that changes much with its rows.
    groups : array-like of shape (n_rows,), optional
        A label for each row. The rows of a group are held out together.
    strata : array-like of shape (n_rows,), optional
        A label for each row. Each stratum is spread evenly over the folds.
    {sample_weight}
    counts : array-like of shape (n_fits, n_rows), optional
        How often each fit sees each row, in place of ``folds``. A fit is tested on the rows whose count is 0.
    {random_state, n_jobs, progress}

    Returns
    -------
    CrossValidation
        The error, its standard error, and the error on each fold.

    Raises
    ------
    ValueError
        If the data or an argument is invalid, if the folds split a group, or if the loss does not suit the task or
        is undefined on every fold.
    TypeError
        If the estimator lacks ``fit``, ``predict`` or the method that the loss needs.
    MemberError
        If another library's estimator fails on a fold.

    Warns
    -----
    UndefinedReplicatesWarning
        If a score is defined on only one fold, so that it has no standard error.

    See Also
    --------
    prediction_error : The same losses, by the bootstrap.

    Examples
    --------
    >>> import fastbag as fb
    >>> mean = fb.DecisionTreeRegressor(max_depth=0)
    >>> fb.cross_validate_error(mean, [[0], [1], [2]], [0, 0, 3], folds="loo").error
    4.5
    """
    training, targets, metric = read_problem(estimator, X, y, sample_weight, loss, response)
    check_alignment(X, groups=groups, strata=strata, folds=folds)
    design = Design(len(targets), groups=groups, strata=strata, counts=counts, random_state=random_state)
    n_repeats = check_integer("n_repeats", n_repeats, low=1)
    if design.given is None:
        fold_of_row = assign_folds(folds, design, check_flag("shuffle", shuffle))
        n_folds = int(fold_of_row.max()) + 1
        is_random = shuffle and isinstance(folds, int | np.integer) and n_folds < design.units.n_units
    else:
        design.require_out_of_bag("cross_validate_error")
        fold_of_row, n_folds, is_random = None, len(design.given), False
    kind = partial(FoldLosses, metric) if isinstance(metric, Loss) else partial(FoldScores, metric)
    repeats = [kind(targets) for _ in range(n_repeats if is_random else 1)]
    learner = make_learner(estimator, training, design.seed, n_folds * len(repeats), n_jobs)
    for repeat, scores in enumerate(repeats):
        assigned = assign_folds(folds, design, True, repeat) if repeat else fold_of_row
        for start, stop in rounds(0, n_folds, learner.batch_size, progress, "fold"):
            if design.given is None:
                bags = np.array(assigned != np.arange(start, stop)[:, None], np.int32)
            else:
                bags = design.given[start:stop]
            rows = [np.flatnonzero(mask) for mask in design.out_of_bag(bags)]
            scores.add(rows, learner.predict_rows(repeat * n_folds + start, bags, rows, metric.response))

    scores = repeats[0]
    fold_errors = np.array(scores.by_fold)
    if np.isnan(fold_errors).all():
        cause = f". That happens when {metric.undefined}" if metric.undefined else ""
        raise ValueError(
            f"loss {metric.name!r} is undefined in every fold: use fewer folds, or strata=y{cause}"
        )
    figures = [each.summarise(design) for each in repeats if not np.isnan(each.by_fold).all()]
    error, standard_error = figures[0][0], _add_repeats(figures)
    if isinstance(scores, FoldScores) and np.count_nonzero(~np.isnan(fold_errors)) == 1:
        cause = f"loss {metric.name!r} is defined in only one fold, so standard_error is NaN"
        warnings.warn(f"{cause}. Use larger folds, or strata=y", UndefinedReplicatesWarning, stacklevel=2)
    return CrossValidation(metric.name, error, standard_error, fold_errors, fold_of_row, design.seed)


def _add_repeats(figures: list[tuple[float, float]]) -> float:
    """The standard error of the first repeat, from each one's error and standard error.

    The variance between repeats counts twice. It is the luck of these folds, and it stands for the learner's
    instability, which all the folds share and so cannot show.
    """
    usable = [each for each in figures if math.isfinite(sum(each))]
    if len(usable) < 2 or not math.isfinite(sum(figures[0])):
        return figures[0][1]
    errors, within = np.transpose(usable)
    between = math.hypot(*(errors - errors.mean())) * math.sqrt(2 / (len(usable) - 1))
    return math.hypot(math.hypot(*within) / math.sqrt(len(usable)), between)
