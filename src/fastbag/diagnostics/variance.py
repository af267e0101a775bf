"""What averaging can and cannot remove from the error."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Array, Floats

from ..docstrings import documented
from ..ensembles.bags import choose_strata, design_features, draw_by_class_weight, draw_counts, draw_features
from ..ensembles.nested import draw_from_bag
from ..ensembles.settings import MAX_MEMBERS
from ..estimators.bagging import BaggingClassifier, BaggingRegressor
from ..estimators.ensemble import Ensemble
from ..evaluation.folds import assign_folds
from ..evaluation.learners import Learner, make_learner, make_learner_of_members
from ..evaluation.problem import LEARNER
from ..evaluation.result import RESULT
from ..foreign.conventions import check_learner, classifies, clone, predicts_survival
from ..foreign.fitted import voting_response
from ..inputs.parameters import RandomState, check_integer
from ..inputs.rows import as_floats, check_alignment
from ..metrics.targets import Targets
from ..parallel.launch import rounds
from ..sampling.design import Design
from ..sampling.schemes import Balanced, Multinomial, Scheme, Subsample
from ..tables import format_table
from .fits import TEST_ROWS

DEFAULT_MEMBERS = 20
FEWEST_TO_QUARTER = 20  # Rows or groups in each stratum.


def variance_of_average(rho: ArrayLike, variance: ArrayLike, n_estimators: ArrayLike) -> Any:
    """Find the variance of the average of an ensemble's members.

    It is ``rho * variance + (1 - rho) * variance / n_estimators``. More members shrink only the second part, so the
    first is a floor. The three arguments broadcast against each other.

    Parameters
    ----------
    rho : float or array-like
        The correlation between any two members.
    variance : float or array-like
        The variance of one member.
    n_estimators : float or array-like
        The number of members. Infinity gives the floor.

    Returns
    -------
    float or ndarray
        The variance of the average.

    Raises
    ------
    ValueError
        If the arguments do not broadcast, if ``n_estimators`` is below 1, if ``variance`` is negative or not
        finite, or if no such members can have the correlation ``rho``.

    Examples
    --------
    >>> import fastbag as fb
    >>> round(fb.variance_of_average(0.45, 1, 400), 6)
    0.451375
    """
    rho, variance = as_floats("rho", rho), as_floats("variance", variance)
    size = as_floats("n_estimators", n_estimators)
    try:
        np.broadcast(rho, variance, size)
    except ValueError:
        shapes = rho.shape, variance.shape, size.shape
        raise ValueError(f"rho, variance and n_estimators must broadcast, got shapes {shapes}") from None
    if not (size >= 1).all():
        raise ValueError(f"n_estimators must be at least 1, got {size.min():g}")
    if not ((variance >= 0) & np.isfinite(variance)).all():
        raise ValueError("variance must be finite and not negative")
    if not ((rho <= 1) & (rho >= -1 / np.maximum(size - 1, 1))).all():
        raise ValueError("rho must be at most 1, and at least -1 / (n_estimators - 1)")
    result = rho * variance + (1 - rho) * variance / size
    return result if result.ndim else float(result)


@documented(RESULT)
@dataclass(frozen=True, repr=False)
class BiasVariance:
    """The result of `bias_variance`: the squared error on the test rows, in parts.

    For a classifier, the squared error is the Brier score.

    Attributes
    ----------
    error : float
        The mean error over training sets, which is ``bias_squared + variance``.
    bias_squared : float
        The error of the mean prediction. It includes the noise in the test targets.
    variance : float
        The variance of the estimator's prediction from one training set to another.
    member_variance : float
        The variance of one bagged member's prediction.
    rho : float
        The correlation between the predictions of two members.
    floor : float
        The variance that no number of members removes, which is ``rho * member_variance``.
    n_resamples : int
        The number of training sets.
    n_members : int
        The number of members that were fitted on each.
    {seed}

    Examples
    --------
    >>> import numpy as np
    >>> import fastbag as fb
    >>> X = np.random.default_rng(0).uniform(size=(200, 2))
    >>> y = np.sin(6 * X[:, 0]) + X[:, 1]
    >>> parts = fb.bias_variance(fb.StumpRegressor(), X[:150], y[:150], X[150:], y[150:], random_state=0)
    >>> parts.bias_squared > parts.variance
    True
    """

    error: float
    bias_squared: float
    variance: float
    member_variance: float
    rho: float
    floor: float
    n_resamples: int
    n_members: int
    seed: int

    def __repr__(self) -> str:
        rows = [
            ("error", self.error),
            ("bias² and noise", self.bias_squared),
            ("variance", self.variance),
            ("variance of a member", self.member_variance),
            ("correlation of members", self.rho),
            ("floor of the variance", self.floor),
        ]
        title = f"BiasVariance: {self.n_resamples:,} training sets of {self.n_members:,} members, seed {self.seed}"
        return f"{title}\n{format_table(rows)}"


class RunningVariance:
    """Welford's running mean and sum of squares, of arrays."""

    def __init__(self) -> None:
        self.n = 0
        self.mean: Any = 0.0
        self.squares: Any = 0.0

    def add(self, values: Floats) -> None:
        self.n += 1
        step = values - self.mean
        self.mean = self.mean + step / self.n
        self.squares = self.squares + step * (values - self.mean)

    @property
    def variance(self) -> Floats:
        return self.squares / (self.n - 1)


def _bags_of_bag(design: Design, bag: Array, start: int, stop: int) -> Array:
    """Counts of the original rows in resamples of `bag`, in which each copy of a group is a group of its own."""
    rows = np.arange(len(bag)).repeat(bag)
    firsts = (bag.cumsum() - bag)[bag > 0]
    copies = np.arange(len(rows)) - firsts.repeat(bag[bag > 0])
    inner = Design(
        len(rows),
        scheme=design.scheme,
        groups=None if design.groups is None else design.groups[rows] + copies * len(bag),
        strata=None if design.strata is None else design.strata[rows],
        draw_weight=None if design.draw_weight is None else design.draw_weight[rows],
        random_state=np.random.SeedSequence([design.seed, 1]),
    )
    return draw_from_bag(inner, bag, start, stop, 1)


@documented(LEARNER, TEST_ROWS)
def bias_variance(
    estimator: Any,
    X: Any,
    y: Any,
    X_test: Any,
    y_test: Any,
    *,
    n_resamples: int = 50,
    n_members: int | None = None,
    scheme: Scheme | None = None,
    groups: ArrayLike | None = None,
    strata: ArrayLike | None = None,
    draw_weight: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> BiasVariance:
    """Split a model's test error into squared bias and variance, and find how much of it bagging can remove.

    Resamples of X and y stand in for new training sets. On each of them, members are fitted on further resamples,
    which shows how much the members vary and how strongly they are correlated. The variances of a fastbag ensemble
    are extrapolated from disjoint halves and quarters of the rows, unless you say how to resample.

    Parameters
    ----------
    {estimator, X, y, X_test, y_test}
    n_resamples : int, default=50
        The number of training sets, which must be at least 2.
    n_members : int, optional
        The number of members to fit on each training set. The default is a fastbag ensemble's own
        ``n_estimators``, or 20 bagged copies of any other learner.
    {scheme, groups, strata, draw_weight, sample_weight, counts, random_state, n_jobs, progress}

    Returns
    -------
    BiasVariance
        The parts of the error, and the correlation between members.

    Raises
    ------
    ValueError
        If the data or an argument is invalid, or the scheme is `Bayesian`, whose resamples cannot be resampled.
    TypeError
        If the estimator lacks ``fit`` or ``predict``.
    MemberError
        If another library's estimator fails on a resample.

    Examples
    --------
    >>> import numpy as np
    >>> import fastbag as fb
    >>> X = np.random.default_rng(0).uniform(size=(200, 2))
    >>> y = np.sin(6 * X[:, 0]) + X[:, 1]
    >>> tree = fb.DecisionTreeRegressor()
    >>> parts = fb.bias_variance(tree, X[:150], y[:150], X[150:], y[150:], random_state=0)
    >>> parts.floor < parts.variance / 2
    True
    """
    check_learner(estimator)
    if predicts_survival(estimator):
        raise TypeError("bias_variance divides a squared error, which censored times do not have")
    is_ensemble = isinstance(estimator, Ensemble)
    kind = BaggingClassifier if classifies(estimator) else BaggingRegressor
    model: Any = clone(estimator) if is_ensemble else kind(estimator, DEFAULT_MEMBERS)
    model.n_jobs = n_jobs = model.n_jobs if n_jobs is None else n_jobs
    n_members = model.n_estimators if n_members is None else n_members
    n_members = check_integer("n_members", n_members, low=2, high=MAX_MEMBERS)
    training = model._read_training(X, y, sample_weight)
    table = training.schema.read(X_test, type(estimator).__name__)
    targets = Targets.read("y_test", y_test, table.n_rows, Targets.of(training).classes)
    check_alignment(X, groups=groups, strata=strata, draw_weight=draw_weight)
    check_alignment(X_test, y_test=y_test)
    outer = Design(
        training.table.n_rows,
        scheme=scheme,
        groups=groups,
        strata=strata,
        draw_weight=draw_weight,
        counts=counts,
        random_state=random_state,
        training=training,
    )
    if outer.is_fractional:
        raise ValueError("bias_variance resamples each resample, so its scheme cannot be Bayesian()")
    n_resamples = n_resamples if outer.given is None else len(outer.given)
    n_resamples = check_integer("n_resamples", n_resamples, low=2)
    stride = n_members + 1  # The last replicate of each stride is the learner alone.
    n_splits = -(-n_resamples // 4)  # Each is into two halves and four quarters.
    settings = model._resolve(training)
    if settings.chooses_shrinkage:
        raise ValueError("bias_variance needs a number as shrinkage, such as the shrinkage_ of one fit")
    hard = settings.hard
    own_strata = choose_strata(strata, settings.scheme, training)
    inner = Design(
        outer.n_rows,
        scheme=settings.scheme,
        groups=groups,
        strata=own_strata,
        random_state=outer.seed,
        training=training,
    )
    training, inner = draw_by_class_weight(settings.class_weight, training, inner)
    bagged = make_learner_of_members(
        settings.tree or settings.estimator,
        training,
        outer.seed,
        (n_resamples + 6 * n_splits) * stride,
        n_jobs,
    )
    single = None if is_ensemble else make_learner(estimator, training, outer.seed, n_resamples, n_jobs)
    columns = design_features(settings.feature_scheme, training, outer.seed)

    def outputs(learner: Learner, start: int, bags: Array) -> Any:
        features = draw_features(columns, start, start + len(bags))
        response = voting_response(hard)
        for batch in learner.predict(start, bags, table, [response], features):
            run = batch[response]
            votes = 1.0 * (run.argmax(2)[..., None] == np.arange(run.shape[2])) if hard else run
            yield from targets.widen(votes)

    def fit_members(number: int, bag: Array) -> RunningVariance:
        members = RunningVariance()
        for start, stop in rounds(number * stride, number * stride + n_members, bagged.batch_size, False, ""):
            for own in outputs(bagged, start, _bags_of_bag(inner, bag, start, stop)):
                members.add(own)
        return members

    between, alone, within = RunningVariance(), RunningVariance(), 0.0
    for resample, _ in rounds(0, n_resamples, 1, progress, "training set"):
        bag = draw_counts(outer, resample, resample + 1, 1)
        members = fit_members(resample, bag[0])
        between.add(members.mean)
        within += _per_row(members.variance) / n_resamples
        if single is not None:
            (own,) = outputs(single, resample * stride + n_members, bag)
            alone.add(own)

    whole = between if is_ensemble else alone
    variance, of_average = _per_row(whole.variance), _per_row(between.variance)
    error = _per_row((whole.mean - targets.as_outputs()) ** 2) + variance * (1 - 1 / n_resamples)
    if is_ensemble and all(each is None for each in (scheme, draw_weight, counts)) and _can_quarter(inner):
        variance, within = _extrapolate(fit_members, inner, n_resamples, n_splits, progress)
        of_average = variance = max(variance, within / n_members)
    variance, floor = min(variance, error), max(of_average - within / n_members, 0.0)
    rho = floor / (floor + within) if floor + within else 1.0
    parts = error, error - variance, variance, floor + within, rho, floor
    return BiasVariance(*parts, n_resamples, n_members, outer.seed)


def _can_quarter(inner: Design) -> bool:
    """Whether members draw from a quarter of the rows as they do from all."""
    scheme = inner.scheme
    is_relative = isinstance(scheme, Multinomial | Subsample | Balanced) and isinstance(
        scheme.size, float | None
    )
    return is_relative and inner.units.stratum_sizes.min() >= FEWEST_TO_QUARTER


def _extrapolate(
    fit_members: Callable[[int, Array], RunningVariance],
    inner: Design,
    first: int,
    n_splits: int,
    progress: bool | None,
) -> tuple[float, float]:
    """The variance of the ensemble, and that of its members about it, as powers of the number of rows.

    Resamples share their rows, and so understate both. Disjoint halves and quarters are independent training sets.
    """
    variances, numbers = np.zeros((2, 2)), itertools.count(first)
    for split, _ in rounds(0, n_splits, 1, progress, "split"):
        quarters = assign_folds(4, inner, True, split)
        for of_size, n_parts in zip(variances, (2, 4), strict=True):
            between = RunningVariance()
            for part in range(n_parts):
                members = fit_members(next(numbers), (quarters % n_parts == part).astype(np.int32))
                between.add(members.mean)
                of_size[1] += _per_row(members.variance) / n_parts
            of_size[0] += _per_row(between.variance)
    of_halves, of_quarters = variances / n_splits
    factors = np.clip(of_halves / np.where(of_quarters > 0, of_quarters, 1), 0.5, 1)
    variance, within = (of_halves * factors).tolist()
    return variance, within


def _per_row(squares: Floats) -> float:
    """With two classes both shares hold the same error, which counts once."""
    return math.fsum(squares.sum(axis=1)) / len(squares) / (2 if squares.shape[1] == 2 else 1)
