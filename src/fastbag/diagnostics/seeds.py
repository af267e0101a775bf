"""`seed_stability`: how much a result depends on the seed."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Floats

from ..docstrings import documented
from ..estimators.resampled import ResampledModel
from ..evaluation.problem import LEARNER
from ..evaluation.result import RESULT
from ..foreign.table import ForeignTable
from ..inputs.parameters import check_integer
from ..inputs.rows import check_alignment
from ..metrics.choosing import LOSS
from ..metrics.losses import LossArgument
from ..metrics.targets import Targets
from ..parallel.launch import rounds
from ..tables import format_table
from .fits import TEST_ROWS, error_out_of_bag, fit_whole, outputs_of, outputs_out_of_bag, read_judged, seeded


@documented(RESULT)
@dataclass(frozen=True, repr=False, eq=False)
class SeedStability:
    """The result of `seed_stability`: how the error and the predictions vary from seed to seed.

    Attributes
    ----------
    {loss}
    seeds : tuple of int
        The seeds, one for each fit.
    errors : ndarray of shape (n_seeds,)
        The loss of each fit.
    prediction_std : ndarray of shape (n_rows,)
        For each row that was scored, the standard deviation of its prediction over the seeds. For a classifier, it
        is the largest among those of its probabilities. It is NaN if fewer than two fits had the row out of bag.
    disagreement : float or None
        The share of the rows whose predicted class depends on the seed. It is None for a regressor.
    is_out_of_bag : bool
        Whether the fits were scored out of bag, and not on test rows.

    Examples
    --------
    >>> import numpy as np
    >>> import fastbag as fb
    >>> X = np.random.default_rng(0).uniform(size=(200, 2))
    >>> y = np.sin(6 * X[:, 0]) + X[:, 1]
    >>> result = fb.seed_stability(fb.RandomForestRegressor(30), X, y, [4, 5, 6])
    >>> result.seeds, result.errors.shape, result.is_out_of_bag
    ((4, 5, 6), (3,), True)
    """

    loss: str
    seeds: tuple[int, ...]
    errors: Floats
    prediction_std: Floats
    disagreement: float | None
    is_out_of_bag: bool

    @property
    def mean(self) -> float:
        """The mean of the errors over the seeds."""
        return float(self.errors.mean())

    @property
    def std(self) -> float:
        """The sample standard deviation of the errors over the seeds."""
        return float(self.errors.std(ddof=1))

    def __repr__(self) -> str:
        rows = [
            ("mean", self.mean),
            ("its std. over seeds", self.std),
            ("lowest", self.errors.min()),
            ("highest", self.errors.max()),
            ("mean std. of a prediction", float(np.ma.masked_invalid(self.prediction_std).mean())),
            *([] if self.disagreement is None else [("rows that change class", self.disagreement)]),
        ]
        where = "out of bag" if self.is_out_of_bag else "on the test rows"
        return f"SeedStability: {self.loss} {where}, {len(self.seeds):,} seeds\n{format_table(rows)}"


@documented(LEARNER, LOSS, TEST_ROWS)
def seed_stability(
    estimator: Any,
    X: Any,
    y: Any,
    seeds: Iterable[int] | int = 10,
    *,
    X_test: Any = None,
    y_test: Any = None,
    loss: LossArgument = None,
    response: str = "predict",
    groups: ArrayLike | None = None,
    strata: ArrayLike | None = None,
    draw_weight: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> SeedStability:
    """Fit a model once for each of several seeds, and measure how much the results differ.

    Pass ``X_test`` and ``y_test`` to score the fits on test rows. Without them, the estimator must be one of
    fastbag's ensembles, and is scored out of bag. The default loss is that of `tune`.

    Parameters
    ----------
    {estimator, X, y}
    seeds : int or iterable of int, default=10
        The seeds, which must be at least two and all different. A number ``n`` means ``range(n)``.
    {X_test, y_test, loss, response, groups, strata, draw_weight, sample_weight, n_jobs, progress}

    Returns
    -------
    SeedStability
        The error under each seed, and the spread of each row's prediction.

    Raises
    ------
    ValueError
        If the data or the seeds are invalid, if test rows are needed but not given, or if the loss does not suit
        the task or is undefined under some seed.
    TypeError
        If the estimator lacks ``fit``, ``predict`` or the method that the loss needs.

    Examples
    --------
    >>> import numpy as np
    >>> import fastbag as fb
    >>> X = np.random.default_rng(0).uniform(size=(200, 2))
    >>> y = np.sin(6 * X[:, 0]) + X[:, 1]
    >>> result = fb.seed_stability(fb.RandomForestRegressor(30), X, y, 3)
    >>> result.std < result.mean / 4
    True
    """
    listed: Any = seeds if np.iterable(seeds) else range(check_integer("seeds", seeds))
    seeds = tuple(check_integer("each of seeds", seed, high=2**63 - 1) for seed in listed)
    if len(set(seeds)) < max(len(seeds), 2):
        raise ValueError(f"seeds must hold at least 2 seeds, all different, got {list(seeds)}")
    targets, judge = read_judged(estimator, X, y, sample_weight, loss, response, strata, groups)
    if (X_test is None) != (y_test is None) or (X_test is None and not isinstance(estimator, ResampledModel)):
        raise ValueError("pass both X_test and y_test, or neither and one of fastbag's ensembles")
    check_alignment(X_test, y_test=y_test)
    table = None if X_test is None else ForeignTable(X_test)
    scored = (
        targets
        if table is None
        else Targets.read("y_test", y_test, table.n_rows, targets.classes, is_survival=targets.is_survival)
    )
    scored, metric = judge.weigh(scored), judge.metric

    errors, outputs = np.empty(len(seeds)), []
    for k, _ in rounds(0, len(seeds), 1, progress, "seed"):
        model = seeded(estimator, seeds[k])
        if isinstance(model, ResampledModel):
            model.set_params(oob_score=table is None, progress=False)
            model.n_jobs = model.n_jobs if n_jobs is None else n_jobs
        fit_whole(model, X, targets, groups=groups, strata=strata, draw_weight=draw_weight)
        if table is None:
            outputs.append(outputs_out_of_bag(model))
            errors[k] = error_out_of_bag(model, scored, metric)
        else:
            method = metric.response if metric.is_soft else "predict_proba"
            outputs.append(outputs_of(model, table, targets.classes, method))
            errors[k] = metric.overall(scored, outputs[-1])
        if np.isnan(errors[k]):
            cause = "Look for a constant y, a single class, or no row out of bag"
            raise ValueError(f"loss {metric.name!r} is undefined under seed {seeds[k]}. {cause}")

    stack, disagreement = np.ma.masked_invalid(outputs), None
    if targets.classes is not None:
        decisions = np.ma.array(stack.argmax(axis=2), mask=np.ma.getmaskarray(stack)[..., 0])
        disagreement = float((decisions.min(axis=0) < decisions.max(axis=0)).mean())
    spread = np.ma.filled(stack.std(axis=0, ddof=1).max(axis=1), np.nan)
    return SeedStability(metric.name, seeds, errors, spread, disagreement, table is None)
