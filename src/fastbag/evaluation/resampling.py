"""`prediction_error`: an examiner marks resamples, here or on a cluster, and a verdict merges the marks."""

from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from ..ensembles.classes import choose_strata
from ..estimators.ensemble import MAX_MEMBERS
from ..inputs.parameters import RandomState, check_integer
from ..inputs.rows import check_alignment
from ..metrics.losses import LossArgument
from ..parallel.executor import LOCAL, claim_executor
from ..sampling.design import Design
from ..sampling.schemes import Scheme
from .accumulator import ErrorAccumulator
from .fitting import outputs_of_whole_fit, read_problem
from .result import PredictionError
from .scoring import ResampleScorer


def prediction_error(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    loss: LossArgument = None,
    response: str = "predict",
    n_resamples: int = 200,
    scheme: Scheme | None = None,
    groups: ArrayLike | None = None,
    strata: ArrayLike | None = None,
    draw_weight: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> PredictionError:
    """How well `estimator`, fitted on X and y, will predict new rows. Report the result's `estimate`.

    Parameters
    ----------
    estimator : object with `fit` and `predict`
        It is not changed. fastbag's trees and stumps run in the kernels.
    loss : str or callable, optional
        "squared" (the default) or "absolute" for a regressor; "zero_one" (the default), "log" or "brier" for
        a classifier. "auc", "average_precision", "accuracy", "f1" and "r2" score a whole sample. A function
        of `(y_true, y_pred)` returns a loss for each row, or one score. scikit-learn's metrics and scorers
        get the predictions that they ask for.
    response : "predict" or "predict_proba"
        What your own function gets as `y_pred`. Of two probabilities, it gets the second.
    scheme, groups, strata, draw_weight, sample_weight, counts
        The design, and the rows' weights in fits and losses. `counts` replaces `n_resamples`.

    Examples
    --------
    >>> import fastbag as fb
    >>> X, y = [[x] for x in range(20)], [0] * 10 + [1] * 10
    >>> e = prediction_error(fb.StumpClassifier(), X, y, random_state=0)
    >>> e.apparent, e.no_information, e.point632plus < 0.05
    (0.0, 0.5, True)
    """
    executor = claim_executor()
    training, targets, metric = read_problem(estimator, X, y, sample_weight, loss, response)
    check_alignment(X, groups=groups, strata=strata, draw_weight=draw_weight)
    design = Design(
        len(targets),
        scheme=scheme,
        groups=groups,
        strata=choose_strata(strata, scheme, training),
        draw_weight=draw_weight,
        counts=counts,
        random_state=random_state,
    )
    design.require_out_of_bag("prediction_error")
    n_resamples = check_integer("n_resamples", n_resamples, low=1, high=MAX_MEMBERS)
    n_resamples = n_resamples if design.given is None else len(design.given)
    make = partial(ResampleScorer.of, estimator, training, targets, metric, design, n_resamples)
    scorer = make(n_jobs)
    outputs = outputs_of_whole_fit(estimator, scorer.learner, training, metric.response, n_jobs)
    accumulator = ErrorAccumulator(targets, metric, design, outputs, n_jobs)
    batches = executor.open((lambda _: scorer) if executor is LOCAL else make, n_jobs, progress, "resample")
    for scored in batches(0, n_resamples):
        accumulator.add(scored)
    return accumulator.result()
