"""`tune`: choosing settings by their error out of bag, or on given splits."""

import itertools
import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Array, Floats

from ..docstrings import documented
from ..ensembles.judging import Judge, weigh_classes
from ..estimators.resampled import ResampledModel
from ..evaluation.held_out import score_held_out
from ..evaluation.problem import LEARNER
from ..evaluation.resampling import prediction_error
from ..evaluation.result import FRAME, RESULT
from ..foreign.conventions import clone, configure
from ..inputs.parameters import RandomState, check_integer, is_integer, resolve_seed
from ..inputs.rows import check_alignment
from ..metrics.choosing import LOSS
from ..metrics.losses import Loss, LossArgument, Metric
from ..metrics.targets import Targets
from ..parallel.launch import rounds
from ..sampling.schemes import Scheme, Subsample
from ..sampling.units import Labels
from ..tables import format_table, library_of, make_frame
from .fits import error_out_of_bag, fit_whole, level_to_predict, read_judged, seeded
from .splits import SplitScorer, list_splits

Grid = Mapping[str, Iterable[Any]] | Sequence[Mapping[str, Iterable[Any]]]

MOST_SHOWN = 10
# Parameters that are counts if they are integers, and otherwise shares. Each has the least count that it takes.
COUNTS_OR_SHARES = {"min_samples_leaf": 1, "min_samples_split": 2, "max_features": 1, "max_samples": 1}


@documented(RESULT)
@dataclass(frozen=True, repr=False, eq=False)
class Tuning:
    """The result of `tune`: every candidate's error, and the best candidate, fitted.

    Attributes
    ----------
    {loss}
    candidates : tuple of dict
        The settings of each candidate.
    errors : ndarray of shape (n_candidates,)
        Each candidate's loss or score out of bag, or over the splits of `cv`.
    ranking : tuple of int
        Positions in ``candidates``, with the best first.
    best_estimator : estimator
        A copy of the estimator with the best settings, fitted on all the rows.
    {seed}
    fold_errors : ndarray of shape (n_candidates, n_splits) or None
        With `cv`, each candidate's loss or score on each split. It is NaN where that is undefined.

    Examples
    --------
    >>> import numpy as np
    >>> import fastbag as fb
    >>> X = np.random.default_rng(0).uniform(size=(200, 2))
    >>> y = np.sin(6 * X[:, 0]) + X[:, 1]
    >>> result = fb.tune(fb.RandomForestRegressor(30), {"max_depth": [1, 8]}, X, y, random_state=0)
    >>> [result.describe(k) for k in result.ranking]
    ['max_depth=8', 'max_depth=1']
    """

    loss: str
    candidates: tuple[dict[str, Any], ...]
    errors: Floats
    ranking: tuple[int, ...]
    best_estimator: Any
    seed: int
    fold_errors: Floats | None = None
    _library: str | None = None

    @property
    def best_params(self) -> dict[str, Any]:
        """The settings of the best candidate."""
        return self.candidates[self.ranking[0]]

    @property
    def best_error(self) -> float:
        """The error of the best candidate. It is a little too good, because it was chosen for being the best."""
        return float(self.errors[self.ranking[0]])

    @property
    def at_edge(self) -> tuple[str, ...]:
        """The parameters whose best value is the lowest or highest number that was tried, and could go further."""
        return tuple(
            name
            for name, best in self.best_params.items()
            if _is_at_edge(name, best, [each[name] for each in self.candidates if name in each])
        )

    @property
    def _source(self) -> str:
        """Where the errors were measured."""
        if self.fold_errors is None:
            return "out of bag"
        n_splits = self.fold_errors.shape[1]
        return f"on {n_splits:,} split{'s' * (n_splits > 1)}"

    def describe(self, candidate: int) -> str:
        """Write one candidate's settings as text.

        Parameters
        ----------
        candidate : int
            A position in ``candidates``.

        Returns
        -------
        str
            The settings, such as ``"max_depth=3, max_features=2"``.

        Raises
        ------
        ValueError
            If there is no candidate at that position.
        """
        settings = self.candidates[check_integer("candidate", candidate, high=len(self.candidates) - 1)]
        return ", ".join(f"{name}={value!r}" for name, value in settings.items())

    @documented(FRAME)
    def to_frame(self, library: str | None = None) -> Any:
        """Make a data frame with a row for each candidate, in their order.

        Parameters
        ----------
        {library}

        Returns
        -------
        data frame
            It has a column for each parameter, which holds text unless the values are all numbers. Then come
            ``error``, ``rank``, which is 1 for the best, and with `cv` the errors ``split_0``, ``split_1`` and so
            on. The position in ``candidates`` is the index in pandas, and the first column in other libraries.

        Raises
        ------
        {ImportError, ValueError}
        """
        labels = {"candidate": list(range(len(self.candidates)))}
        figures = {"error": self.errors, "rank": np.argsort(self.ranking) + 1}
        if self.fold_errors is not None:
            figures |= {f"split_{k}": errors for k, errors in enumerate(self.fold_errors.T)}
        settings = {
            f"param_{name}" if name in figures or name in labels else name: _list_values(
                name, self.candidates
            )
            for name in dict.fromkeys(itertools.chain(*self.candidates))
        }
        return make_frame(labels, settings | figures, library, self._library)

    def __repr__(self) -> str:
        rows = [(self.errors[k], self.describe(k)) for k in self.ranking[:MOST_SHOWN]]
        title = f"Tuning: {self.loss} {self._source}, {len(self.candidates):,} candidates, seed {self.seed}"
        lines = [title, format_table(rows)]
        if len(rows) < len(self.candidates):
            lines.append(f"  and {len(self.candidates) - len(rows):,} more, which to_frame() lists")
        if self.at_edge:
            edges = ", ".join(f"{name}={self.best_params[name]!r}" for name in self.at_edge)
            lines.append(f"The best candidate is at the edge of the grid, so try values beyond {edges}.")
        return "\n".join(lines)


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _is_at_edge(name: str, best: Any, tried: list[Any]) -> bool:
    """Nothing goes below 0, and no share above 1. None stands for no limit, which is above every number."""
    if not _is_number(best):
        return False
    fewest = COUNTS_OR_SHARES.get(name.rpartition("__")[2])
    values = [each for each in tried if _is_number(each)]
    if fewest is not None:
        values = [each for each in values if is_integer(each) == is_integer(best)]
    if min(values) == max(values):
        return False
    if best == min(values):
        return bool(best != 0 and not (is_integer(best) and best == fewest))
    is_whole_share = fewest is not None and not is_integer(best) and best == 1
    return bool(best == max(values) and not is_whole_share and all(each is not None for each in tried))


def _list_values(name: str, candidates: Sequence[dict[str, Any]]) -> Array | list[str | None]:
    """One parameter as a column that any library can hold, with a gap where a candidate does not set it."""
    if all(_is_number(each.get(name, np.nan)) for each in candidates):
        return np.array([each.get(name, np.nan) for each in candidates])
    return [str(each[name]) if name in each else None for each in candidates]


def _list_candidates(grid: Grid) -> list[dict[str, Any]]:
    candidates: list[dict[str, Any]] = []
    for part in grid if isinstance(grid, list | tuple) else [grid]:
        if not isinstance(part, Mapping):
            raise TypeError(f"grid must be a dict of lists, or a list of such dicts, got {part!r}")
        for name, values in part.items():
            if isinstance(values, str) or hasattr(values, "fit") or not isinstance(values, Iterable):
                raise TypeError(f"grid[{name!r}] must be a list of values, got {values!r}")
        if "random_state" in part:
            raise ValueError("grid cannot vary random_state: candidates share their bags. See seed_stability")
        candidates += (dict(zip(part, values, strict=True)) for values in itertools.product(*part.values()))
    if not candidates:
        raise ValueError("grid holds no candidate")
    return candidates


def _judge_candidates(
    given: Judge, models: list[Any], scheme: Scheme | None, strata: Labels, groups: Labels
) -> Judge:
    """All need the same loss. It has their class weights if they agree on those, and otherwise the given ones."""
    schemes = (model.scheme if isinstance(model, ResampledModel) else scheme for model in models)
    weigh = partial(weigh_classes, training=given.training, strata=strata, groups=groups)
    asked = (weigh(model, scheme=own) for model, own in zip(models, schemes, strict=True))
    first = next(asked)
    agree = all(np.allclose(1 if first is None else first, 1 if each is None else each) for each in asked)
    return replace(given, factors=first) if agree else given


@dataclass(frozen=True)
class _ClassWeightedLoss(Loss):
    """For `prediction_error`, whose ``sample_weight`` would also change the fits."""

    unweighted: Loss
    factors: Floats

    def of_members(self, targets: Targets, outputs: Floats, n_jobs: int | None) -> Floats:
        return self.unweighted.of_members(targets, outputs, n_jobs) * self.factors[targets.codes]


def _as_argument(judge: Judge, targets: Targets) -> Metric:
    """The default loss, as `prediction_error` takes it."""
    if judge.factors is None or targets.classes is None:
        return judge.metric
    loss, factors = cast(Loss, judge.metric), judge.list_factors(len(targets.classes))
    shared = {each.name: getattr(loss, each.name) for each in fields(Loss)}
    return _ClassWeightedLoss(**shared, unweighted=loss, factors=factors)


def _score_out_of_bag(model: Any, X: object, targets: Targets, metric: Metric) -> float:
    if (level := level_to_predict(model, metric)) is None:
        return error_out_of_bag(model, targets, metric)
    rows = np.flatnonzero(model.oob_votes_)
    return score_held_out(metric, targets, rows, model.oob_quantiles(X, level)[rows, None])


@documented(LEARNER, LOSS)
def tune(
    estimator: Any,
    grid: Grid,
    X: Any,
    y: Any,
    *,
    loss: LossArgument = None,
    cv: Any = None,
    response: str = "predict",
    n_resamples: int = 50,
    scheme: Scheme | None = None,
    groups: ArrayLike | None = None,
    strata: ArrayLike | None = None,
    draw_weight: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Tuning:
    """Choose an estimator's settings by their error out of bag, trying every candidate on the same resamples.

    One of fastbag's ensembles is scored by its own out-of-bag predictions, so each candidate is fitted only once.
    Its ``random_state``, ``scheme`` and ``n_jobs`` hold unless they are given here. Any other learner is scored by
    its leave-one-out bootstrap error, as `prediction_error` finds it.

    Out-of-bag error misleads where neighbouring rows are alike, as in a series. Pass `cv` to fit every candidate
    on the training rows of each split, and score it on the test rows.

    By default, a regressor is measured by its squared error, and a classifier by its Brier score, or by its error
    rate if it has no probabilities. That loss weighs the classes as ``class_weight`` or `Balanced` asks the
    candidates to, or if they differ, as it asks ``estimator`` to. A ``loss`` that you pass is never so weighted.
    Losses are minimised, and scores such as "auc" are maximised. The first of equal candidates wins. The
    "pinball" loss judges an ensemble with ``quantiles=True`` by its quantiles, and any other learner by `predict`.

    Parameters
    ----------
    {estimator}
    grid : dict of lists, or list of such dicts
        The values to try for each parameter. Every combination within a dict is a candidate. A name such as
        ``estimator__max_depth`` reaches the parameter of an inner estimator.
    {X, y, loss}
    cv : int, splitter or iterable of (train, test) pairs, optional
        The splits to use in place of out-of-bag rows. A number gives that many folds of neighbouring rows, which
        keep `groups` whole and spread `strata` evenly. With neither, they spread a classifier's classes. A
        splitter, such as scikit-learn's ``TimeSeriesSplit()``, is passed X, y and `groups`. A pair holds two lists
        of positions, or two masks. A loss is averaged over all the test rows, and a score over the splits.
    {response}
    n_resamples : int, default=50
        The number of resamples for a learner that is not one of fastbag's ensembles, if there is no `cv`.
    {scheme, groups, strata, draw_weight, sample_weight, counts, random_state, n_jobs, progress}

    Returns
    -------
    Tuning
        Every candidate's error, and the best candidate, fitted on all the rows.

    Raises
    ------
    ValueError
        If the data is invalid. If the grid is empty, varies ``random_state`` or names an unknown parameter. If the
        loss is undefined for every candidate. If a split is empty, or tests on a row that it trains on.
    TypeError
        If the grid is not made of lists, `cv` is of another kind, or the estimator lacks a method that is needed.

    Examples
    --------
    >>> import numpy as np
    >>> import fastbag as fb
    >>> X = np.random.default_rng(0).uniform(size=(200, 2))
    >>> y = np.sin(6 * X[:, 0]) + X[:, 1]
    >>> fb.tune(fb.RandomForestRegressor(30), {"max_depth": [1, 8]}, X, y, random_state=0).best_params
    {'max_depth': 8}
    """
    candidates = _list_candidates(grid)
    check_alignment(X, groups=groups, strata=strata, draw_weight=draw_weight)
    targets, judge = read_judged(estimator, X, y, sample_weight, loss, response, strata, groups)
    is_ensemble = isinstance(estimator, ResampledModel)
    if cv is not None and counts is not None:
        raise ValueError("counts cannot go with cv, since each split has other rows to draw from")
    if cv is not None and not is_ensemble and not (scheme is None and draw_weight is None):
        raise ValueError(
            "with cv, scheme and draw_weight would do nothing, since only an ensemble draws rows"
        )
    if is_ensemble and random_state is None:
        random_state = clone(estimator).random_state  # A generator is copied, and so not advanced.
    seed = resolve_seed(random_state)
    design = {"groups": groups, "strata": strata, "draw_weight": draw_weight, "counts": counts}
    shared: dict[str, Any] = {"scheme": scheme, "n_jobs": n_jobs, "random_state": seed, "progress": False}
    given = {name: value for name, value in shared.items() if value is not None}
    common = given | ({"oob_score": True} if cv is None else {}) if is_ensemble else {}
    models = [
        configure(clone(estimator), common | {name: clone(value) for name, value in params.items()})
        for params in candidates
    ]

    if (
        is_ensemble
        and cv is None
        and counts is None
        and Subsample(1.0) in (each._resolve_scheme() for each in models)
    ):
        raise ValueError(
            "tune needs rows that are out of bag, but every member gets all. Set bootstrap=True, or pass cv"
        )

    if loss is None:
        judge = _judge_candidates(judge, models, scheme, strata, groups)
    metric, scored = judge.metric, judge.weigh(targets)
    errors, best, scorer, fold_errors = np.full(len(models), np.nan), None, None, []
    if cv is not None:
        splits = list_splits(cv, X, targets, groups, strata)
        scorer = SplitScorer(splits, X, targets, judge, design, n_jobs, len(models))
    for k, _ in rounds(0, len(models), 1, progress, "candidate"):
        model, models[k] = models[k], None
        if scorer is not None:
            fold_errors.append(scorer.errors(model if is_ensemble else seeded(model, seed, overrides=False)))
            errors[k] = scorer.overall(fold_errors[-1])
        elif is_ensemble:
            errors[k] = _score_out_of_bag(fit_whole(model, X, targets, **design), X, scored, metric)
        else:
            options = {
                "loss": _as_argument(judge, targets) if loss is None else loss,
                "response": response,
                "n_resamples": n_resamples,
                **design,
                **shared,
            }
            errors[k] = prediction_error(model, X, y, sample_weight=sample_weight, **options).loo_bootstrap
        ranking = np.argsort(metric.as_loss(errors), kind="stable")
        best = model if ranking[0] == k else best
    if np.isnan(errors).all():
        remedy = "raise n_estimators" if cv is None else "use larger test sets"
        raise ValueError(f"loss {metric.name!r} is undefined for every candidate: {remedy}")
    if not is_ensemble:
        best = fit_whole(seeded(best, seed, overrides=False), X, targets)
    elif cv is not None:
        best = fit_whole(best, X, targets, **design)
    by_split = None if cv is None else np.array(fold_errors)
    return Tuning(
        metric.name, tuple(candidates), errors, tuple(ranking.tolist()), best, seed, by_split, library_of(X)
    )
