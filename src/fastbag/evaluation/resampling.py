"""`prediction_error`: resamples are scored, here or on a cluster, and their scores are merged in order."""

from collections.abc import Mapping
from functools import partial
from typing import overload

from numpy.typing import ArrayLike

from ..docstrings import documented
from ..ensembles.bags import choose_strata
from ..ensembles.settings import MAX_MEMBERS
from ..inputs.parameters import RandomState, check_integer, check_level
from ..inputs.rows import check_alignment
from ..metrics.choosing import LOSS, name_as_given
from ..metrics.losses import LossArgument, Metric
from ..parallel.executor import LOCAL, pop_executor
from ..sampling.design import Design
from ..sampling.schemes import Scheme
from ..tables import library_of
from .accumulator import ErrorAccumulator
from .learners import Predictor
from .problem import LEARNER, read_losses
from .report import ValidationReport
from .result import PredictionError
from .scoring import ResampleScorer

Losses = list[LossArgument] | list[str] | tuple[LossArgument, ...] | Mapping[str, LossArgument]


@overload
def prediction_error(
    estimator: Predictor, X: object, y: object, *, loss: LossArgument = None, **keywords: object
) -> PredictionError: ...
@overload
def prediction_error(
    estimator: Predictor, X: object, y: object, *, loss: Losses, **keywords: object
) -> ValidationReport: ...
@documented(LEARNER, LOSS)  # type: ignore[misc]  # The overloads leave out the keywords that they share.
def prediction_error(
    estimator: Predictor,
    X: object,
    y: object,
    *,
    loss: LossArgument | Losses = None,
    response: str = "predict",
    n_resamples: int = 200,
    confidence_level: float = 0.95,
    scheme: Scheme | None = None,
    groups: ArrayLike | None = None,
    strata: ArrayLike | None = None,
    draw_weight: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> PredictionError | ValidationReport:
    """Estimate how well a model fitted on X and y will predict new rows, by the bootstrap.

    The estimator is fitted on each resample, and tested on the rows that the resample leaves out. One pass gives
    the leave-one-out bootstrap, .632, .632+ and optimism-corrected figures. Report the result's ``estimate``,
    which is the one that suits the learner. By default, a regressor is measured by its squared error and a
    classifier by its error rate. To measure several losses on the same fits, pass a list of them as ``loss``, or a
    dict that names them.

    Parameters
    ----------
    {estimator, X, y, loss, response}
    n_resamples : int, default=200
        The number of resamples, each of which costs one fit.
    confidence_level : float, default=0.95
        The share of such intervals that should hold the model's true loss.
    {scheme, groups, strata, draw_weight, sample_weight, counts, random_state, n_jobs, progress}

    Returns
    -------
    PredictionError or ValidationReport
        The estimates, with an interval and notes on what weakens them. Several losses give a report, which holds
        such a result for each.

    Raises
    ------
    ValueError
        If the data or an argument is invalid, if the loss does not suit the task or is undefined on every
        resample, or if the design leaves no row out.
    TypeError
        If the estimator lacks ``fit``, ``predict`` or the method that the loss needs.
    MemberError
        If another library's estimator fails on a resample.

    Warns
    -----
    UndefinedReplicatesWarning
        If a score is defined on only one resample, so that it has no standard error.

    See Also
    --------
    cross_validate_error : The same losses, by cross-validation.

    Examples
    --------
    >>> import fastbag as fb
    >>> X, y = [[x] for x in range(20)], [0] * 10 + [1] * 10
    >>> e = fb.prediction_error(fb.StumpClassifier(), X, y, random_state=0)
    >>> e.apparent, e.no_information, e.estimate < 0.1
    (0.0, 0.5, True)
    """
    executor = pop_executor()
    confidence_level = check_level("confidence_level", confidence_level)
    training, targets, metrics = read_losses(estimator, X, y, sample_weight, _list_losses(loss), response)
    names = _name_losses(loss, metrics)
    check_alignment(X, groups=groups, strata=strata, draw_weight=draw_weight)
    design = Design(
        len(targets),
        scheme=scheme,
        groups=groups,
        strata=choose_strata(strata, scheme, training),
        draw_weight=draw_weight,
        counts=counts,
        random_state=random_state,
        training=training,
    )
    design.require_out_of_bag("prediction_error")
    n_resamples = check_integer("n_resamples", n_resamples, low=1, high=MAX_MEMBERS)
    n_resamples = n_resamples if design.given is None else len(design.given)
    make_scorer = partial(ResampleScorer, estimator, training, metrics, design, n_resamples)
    scorer = make_scorer(n_jobs)
    outputs = scorer.learner.predict_apparent(scorer.responses)
    accumulators = [
        ErrorAccumulator(targets, metric, design, outputs[metric.response], n_jobs) for metric in metrics
    ]
    # A cluster makes a scorer on each worker.
    batches = executor.open(
        (lambda _: scorer) if executor is LOCAL else make_scorer, n_jobs, progress, "resample"
    )
    for batch in batches(0, n_resamples):
        for accumulator, scored in zip(accumulators, batch, strict=True):
            accumulator.add(scored)
    library = library_of(X)
    finish = partial(ErrorAccumulator.result, confidence_level=confidence_level, library=library)
    results = tuple(map(finish, accumulators))  # A generator's frame would shift the warnings' stacklevel.
    if isinstance(loss, list | tuple | Mapping):
        return ValidationReport(names, results, library)
    return results[0]


def _list_losses(loss: LossArgument | Losses) -> list[LossArgument]:
    if not isinstance(loss, list | tuple | Mapping):
        return [loss]
    if not loss:
        raise ValueError("loss must hold at least one loss")
    return list(loss.values() if isinstance(loss, Mapping) else loss)


def _name_losses(loss: LossArgument | Losses, metrics: list[Metric]) -> tuple[str, ...]:
    if isinstance(loss, Mapping):
        names = [str(name) for name in loss]
    else:
        names = [
            name_as_given(given) or metric.name
            for given, metric in zip(_list_losses(loss), metrics, strict=True)
        ]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"loss holds {name!r} twice. To give losses names of your own, pass a dict")
    return tuple(names)
