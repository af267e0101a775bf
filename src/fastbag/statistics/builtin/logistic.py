"""Logistic regression on each resample, which starts from the fit on the data."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.drivers.metrics import write_logistic_fits
from fastbag_kernels.statistics.least_squares import change_basis

from ...metrics.labels import are_flags, choose_positive, find_classes, flag_positive_rows
from ...metrics.logistic import LogisticModel, new_columns
from ..data.columns import DataColumn
from ..data.samples import Sample
from ..terms.pipeline import Pipeline
from ..terms.term import Term
from .basis import find_basis
from .least_squares import ROWS_FOR_BASIS, Regressors
from .statistic import BuiltIn, spans_flags

MOST_COEFFICIENTS = 2000
USUAL_REACH = 10  # In median distances from the centre of a column.


@dataclass(frozen=True, repr=False)
class LogisticStatistic(BuiltIn):
    def _convert(self, columns: list[DataColumn]) -> list[Array]:
        """Its labels come last."""
        return [*super()._convert(columns[:1]), columns[1].values]

    def name_positive(self, columns: list[DataColumn]) -> Hashable:
        """The class whose odds it models, if a reader of the figures needs to be told it."""
        if spans_flags(columns[-1].values):
            return None
        classes = find_classes([columns[-1].values])
        if len(classes) != 2 or are_flags(classes):
            return None
        return choose_positive(self.name, classes, needs_order=False)


class LogisticTerm(Term):
    def __init__(self, sample: Sample, model: LogisticModel, shape: tuple[int, ...] = ()) -> None:
        self.sample, self.samples, self.model, self.shape = sample, [sample.whole], model, shape
        self.width, self.item_ns, weight = model.rows.transform.shape[1], model.fit_ns, sample.weight
        self.weights = np.ones(sample.units.n_rows) if weight is None else weight / weight.max()
        self.fitted, self.solver = model.fit_once(sample.population, sample.units.numbers, self.weights)
        if np.isfinite(self.fitted).all():
            model.start = self.solver.coefficients

    def estimate(self) -> Floats:
        return self.fitted

    def add_stages(self, pipeline: Pipeline, interim: Floats) -> None:
        job = self.model.job(pipeline.tile(self.sample), self.sample.units.numbers, self.weights, interim)
        pipeline.add(write_logistic_fits, job)

    def leave_units_out(self) -> Floats:
        """By one Newton step from the fit, with its Hessian. That is the infinitesimal jackknife."""
        units, rows, factors = self.sample.units, self.model.rows, self.solver.factors
        directions = rows.transform.copy()  # Becomes the inverse of the Hessian times the transform.
        for j in range(len(factors)):
            directions[j + 1 :] -= factors[j + 1 :, j, None] * directions[j]
        directions *= factors.diagonal()[:, None]
        for j in reversed(range(len(factors))):
            directions[:j] -= factors[j, :j, None] * directions[j]
        residuals, steps = self.solver.residuals[: units.n_rows], np.zeros((self.width, units.n_units))
        for direction, column in zip(directions, rows.columns, strict=True):
            steps += direction[:, None] * units.total(residuals * column[: units.n_rows])
        return self.fitted[:, None] - steps / self.sample.population


def logistic(sample: Sample, x: Floats, y: Array) -> Term:
    """The intercept and then a slope for each row of `x`. A constant row stands for the intercept."""
    is_positive = flag_positive_rows("logistic", y, "(X, y)")
    regressors = Regressors.of(x, 1.0 * is_positive)
    x = np.concatenate(regressors.blocks[:-1]) if len(regressors.blocks) > 2 else regressors.blocks[0]
    p, n_rows = len(x) + 1, len(y)
    if p > MOST_COEFFICIENTS:
        raise ValueError(f'"logistic" takes at most {MOST_COEFFICIENTS:,} coefficients, got {p:,}')
    weights = _discount_outliers(sample, x)
    rows, blocks = weights.nonzero()[0], [x, regressors.blocks[-1]]
    if (basis := find_basis(sample, blocks, rows, weights)) is None:
        raise ValueError('"logistic" is undefined on the data: a column of X is a combination of the others')
    columns = new_columns(p, n_rows)
    columns[0, :n_rows] = 1
    np.subtract(x, basis.centres[1:p, None], out=columns[1:, :n_rows])
    columns[:, (weights == 0).nonzero()[0]] = 0
    change_basis(columns, n_rows, basis.scales, basis.shares)
    sizes = np.sqrt([(weights * column[:n_rows] ** 2).sum() / weights.sum() for column in columns])[:, None]
    columns /= sizes
    transform = regressors.transform(basis)[:p, :p] / sizes
    return LogisticTerm(sample, LogisticModel(columns, transform, is_positive), (p,))


def _discount_outliers(sample: Sample, x: Floats) -> Floats:
    """Weights for the basis. A row far out has next to no curvature in a fit, so it must not set the scale."""
    weights, distances = sample.row_weights(), np.ones(x.shape[1])
    rows = weights.nonzero()[0]
    for values, centre in zip(x, sample.find_centre(x)[:, 0], strict=True):
        deviations = np.abs(values - centre)
        few = deviations[rows[:: len(rows) // ROWS_FOR_BASIS + 1]]
        if len(few := np.sort(few[few > 0])):
            np.maximum(distances, deviations / (USUAL_REACH * few[len(few) // 2]), out=distances)
    return weights / weights.max() / np.minimum(distances, 1e100) ** 2
