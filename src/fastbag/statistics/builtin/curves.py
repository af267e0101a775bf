"""ROC, precision-recall and calibration curves, as statistics with an output for each point."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Array, Floats

from ...docstrings import documented, entries
from ...inputs.parameters import check_choice, check_integer
from ...inputs.rows import as_floats
from ...metrics.choosing import metric, with_options
from ...metrics.losses import Metric
from ..data.columns import DataColumn
from ..data.samples import Arguments, Sample
from ..terms.statistic import BoundTerms, Statistic
from ..terms.term import Term
from .curve_terms import CalibrationCurve, Curve, PrecisionRecall, Roc
from .metrics import MetricStatistic

MOST_POINTS = 10_000

CURVES = entries("""
    pos_label : hashable, optional
        The positive class. All the others are negative, and a score is that of this class. By default, it is the
        greater of two labels, in their type's order if it has one.
    statistic
        An object to pass as the ``statistic`` of `bootstrap` or `compare`, with the data ``(y_true, y_score)``. The
        result has an output for each point of its ``grid``.
    """)


@documented(CURVES)
def roc_curve(*, fpr: ArrayLike | None = None, pos_label: Hashable = None) -> Statistic:
    """Make the ROC curve a statistic, so that `bootstrap` gives it a confidence band.

    Its outputs are the true positive rates at fixed false positive rates. The curve is straight across tied scores.

    Parameters
    ----------
    fpr : float or array-like, optional
        The false positive rates, rising from 0 to 1 at most. The default is 0.01, 0.02 and so on to 0.99.
    {pos_label}

    Returns
    -------
    {statistic}

    Raises
    ------
    ValueError
        If the rates are out of range or out of order.

    Examples
    --------
    >>> import fastbag as fb
    >>> y_true, y_score = [0, 0, 1, 0, 1, 1] * 10, [1, 2, 3, 4, 5, 6] * 10
    >>> fb.bootstrap((y_true, y_score), fb.roc_curve(fpr=[0.1, 0.5]), random_state=0).estimate.round(2)
    array([0.67, 1.  ])
    """
    grid = _check_grid("fpr", fpr)
    return _as_statistic(Roc, pos_label, {"fpr": grid}, grid=grid)


@documented(CURVES)
def precision_recall_curve(*, recall: ArrayLike | None = None, pos_label: Hashable = None) -> Statistic:
    """Make the precision-recall curve a statistic, so that `bootstrap` gives it a confidence band.

    Each output is the precision at the highest threshold that reaches a fixed recall. These are the steps whose
    area is the average precision.

    Parameters
    ----------
    recall : float or array-like, optional
        The recalls, rising from 0 to 1 at most. The default is 0.01, 0.02 and so on to 0.99.
    {pos_label}

    Returns
    -------
    {statistic}

    Raises
    ------
    ValueError
        If the recalls are out of range or out of order.

    Examples
    --------
    >>> import fastbag as fb
    >>> y_true, y_score = [0, 0, 1, 0, 1, 1] * 10, [1, 2, 3, 4, 5, 6] * 10
    >>> curve = fb.precision_recall_curve(recall=[0.5, 0.9])
    >>> fb.bootstrap((y_true, y_score), curve, random_state=0).estimate
    array([1.  , 0.75])
    """
    grid = _check_grid("recall", recall)
    return _as_statistic(PrecisionRecall, pos_label, {"recall": grid}, grid=grid)


@documented(CURVES)
def calibration_curve(
    *, n_bins: int = 10, strategy: Literal["quantile", "uniform"] = "quantile", pos_label: Hashable = None
) -> Statistic:
    """Make the calibration curve a statistic, so that `bootstrap` gives it a confidence band.

    The predicted probabilities are put in bins, which are the same in every resample. Each output is the share of
    positives in a bin, and the result's ``grid`` is the bin's mean prediction. Bins with no rows are left out.

    Parameters
    ----------
    n_bins : int, default 10
        The number of bins.
    strategy : {"quantile", "uniform"}, default "quantile"
        Whether the bins hold equal numbers of rows, or have equal widths.
    {pos_label}

    Returns
    -------
    {statistic}

    Raises
    ------
    ValueError
        If an argument is out of range.
    TypeError
        If ``n_bins`` is not an integer.

    Examples
    --------
    >>> import fastbag as fb
    >>> y_true, risk = [0, 0, 0, 1, 0, 1, 1, 1] * 10, ([0.2] * 4 + [0.9] * 4) * 10
    >>> result = fb.bootstrap((y_true, risk), fb.calibration_curve(), random_state=0)
    >>> result.grid.round(2), result.estimate
    (array([0.2, 0.9]), array([0.25, 0.75]))
    """
    n_bins = check_integer("n_bins", n_bins, low=1, high=MOST_POINTS)
    strategy = check_choice("strategy", strategy, ("quantile", "uniform"))
    bins = {"n_bins": n_bins, "strategy": strategy}
    return _as_statistic(CalibrationCurve, pos_label, bins, **bins)


class _CurveStatistic(MetricStatistic):
    is_curve = True

    def bind(self, arguments: Arguments) -> BoundTerms:
        """Several columns of scores give a curve each."""
        terms, shape = super().bind(arguments)
        if len({term.shape for term in terms}) > 1:
            raise ValueError(
                f"{self.name} has more bins with rows for some scores than for others. Lower n_bins"
            )
        return terms, shape if shape is terms[0].shape else (*shape, *terms[0].shape)

    def name_outputs(self, columns: list[DataColumn], terms: list[Term]) -> Sequence[Hashable] | None:
        """The grid, unless each of several curves has its own."""
        is_alone = len(terms) == 1 and isinstance(terms[0], Curve)
        return terms[0].output_names if is_alone or self.name != CalibrationCurve.name else None


def _as_statistic(kind: type[Curve], pos_label: Hashable, given: dict[str, Any], **options: Any) -> Statistic:
    """A curve reads its labels and scores as the AUC does. `given` has the other keywords of its function."""
    reader = replace(with_options(metric("auc", pos_label=pos_label)), name=kind.name, takes_average=False)
    reader = replace(reader, ignores_prevalence=kind is Roc)
    return _CurveStatistic(
        kind.name,
        partial(_make_curve, reader, kind=partial(kind, **options)),
        n_columns=2,
        n_labels=1,
        limits=(0, 1),
        takes_ranks=kind is not CalibrationCurve,
        recipe=(kind.name, given | {"pos_label": pos_label}),
        metric=reader,
    )


def _make_curve(reader: Metric, sample: Sample, y: Array, scores: Array, *, kind: partial[Curve]) -> Curve:
    return kind(sample, *reader.read_arrays(y, scores))


def _check_grid(name: str, given: ArrayLike | None) -> Floats:
    grid = np.arange(1, 100) / 100 if given is None else np.array(as_floats(name, given), ndmin=1)
    if grid.ndim > 1 or not 0 < len(grid) <= MOST_POINTS:
        raise ValueError(f"{name} must hold from 1 to {MOST_POINTS:,} numbers, got shape {grid.shape}")
    if not (grid[0] >= 0 and grid[-1] <= 1 and (grid[1:] > grid[:-1]).all()):
        raise ValueError(f"{name} must rise from 0 to 1 at most, with no repeats, got {grid}")
    return grid
