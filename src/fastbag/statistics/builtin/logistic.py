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
from .equations import Equations
from .least_squares import MOST_PRODUCTS, ROWS_FOR_BASIS, LeastSquares, Regressors
from .regression import Regression
from .statistic import spans_flags

MOST_COEFFICIENTS = 2000
USUAL_REACH = 10  # In median distances from the centre of a column.
_LEAST_CHANCE = 1e-12


@dataclass(frozen=True, repr=False)
class LogisticStatistic(Regression):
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
    """`separated` is the size of an output in a resample that gives it no finite best value."""

    def __init__(
        self, sample: Sample, model: LogisticModel, shape: tuple[int, ...] = (), separated: float = np.nan
    ) -> None:
        self.separated = separated
        self.sample, self.samples, self.model, self.shape = sample, [sample.whole], model, shape
        self.width, self.item_ns, weight = model.rows.transform.shape[1], model.fit_ns, sample.weight
        self.weights = np.ones(sample.units.n_rows) if weight is None else weight / weight.max()
        self.fitted, self.solver = model.fit_once(sample.population, sample.units.numbers, self.weights)
        if np.isfinite(self.fitted[~np.isnan(model.rows.transform[0])]).all():
            model.start = self.solver.coefficients

    def estimate(self) -> Floats:
        return self.fitted

    def add_stages(self, pipeline: Pipeline, interim: Floats) -> None:
        job = self.model.job(pipeline.tile(self.sample), self.sample.units.numbers, self.weights, interim)
        pipeline.add(write_logistic_fits, job._replace(separated=self.separated))

    def as_equations(self) -> Equations | None:
        """Those of the weighted least squares that is its last Newton step. None if they are too large."""
        rows, n_rows = self.model.rows, self.sample.units.n_rows
        if len(rows.columns) ** 2 * self.sample.units.n_units > MOST_PRODUCTS // 4:
            return None
        misses = np.nan_to_num(abs(self.solver.residuals / self.solver.weights)[:n_rows])
        misses = misses.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
        sample = self.sample.reweighted(misses * (1 - misses))
        step = LeastSquares(
            sample, rows.columns[1:, :n_rows], rows.signs[:n_rows] / (1 - misses)
        ).as_equations()
        return step._replace(
            contrasts=rows.transform.T @ step.contrasts,
            rests_on_one_unit=np.zeros(self.width, bool),
            is_linear=False,
        )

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
    p, n_rows = sum(map(len, regressors.blocks)), len(y)
    if p > MOST_COEFFICIENTS:
        raise ValueError(f'"logistic" takes at most {MOST_COEFFICIENTS:,} coefficients, got {p:,}')
    weights = _discount_outliers(sample, np.concatenate(regressors.blocks[:-1]))
    regressors, basis, places = regressors.without_redundant(sample, weights.nonzero()[0], weights)
    x, p = np.concatenate(regressors.blocks[:-1]), len(basis.scales) - 1
    columns = new_columns(p, n_rows)
    columns[0, :n_rows] = 1
    np.subtract(x, basis.centres[1:p, None], out=columns[1:, :n_rows])
    columns[:, (weights == 0).nonzero()[0]] = 0
    change_basis(columns, n_rows, basis.scales, basis.shares)
    sizes = np.sqrt([(weights * column[:n_rows] ** 2).sum() / weights.sum() for column in columns])[:, None]
    columns /= sizes
    transform = regressors.transform(basis)[:p, :p] / sizes
    transform = np.ascontiguousarray(np.where(places < 0, np.nan, transform[:, places]))
    return LogisticTerm(sample, LogisticModel(columns, transform, is_positive), places.shape, np.inf)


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
