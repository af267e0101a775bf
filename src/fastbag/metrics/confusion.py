"""The scores of a confusion table.

Their formulas take classes along the first axis, and any number of tables along a second. They work on complex
numbers too, which is how a studentized interval finds its gradient. Where one divides 0 by 0, it is NaN.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints

from .labels import POSITIVE
from .scores import AtCounts, Score, bind_sums
from .targets import Targets


class Confusion(NamedTuple):
    """The weight of each class's true positives, false negatives and false positives."""

    hits: Array
    misses: Array
    false_alarms: Array
    is_real: Array  # Whether the class is among the data's true labels, and not only among its predictions.

    @property
    def actual(self) -> Array:
        return self.hits + self.misses

    @property
    def predicted(self) -> Array:
        return self.hits + self.false_alarms

    @property
    def is_present(self) -> Array:
        return (self.actual + self.false_alarms).real > 0


class TableSums(NamedTuple):
    """The sums behind a table, which are its hits, misses and false alarms in turn.

    Of two classes, the false alarms of each are the misses of the other, so they have no sums of their own.
    """

    is_real: Array

    @classmethod
    def of(cls, y: Array, predicted: Array) -> "TableSums":
        """From the positions of the classes, or from whether each is the positive one."""
        return cls(np.bincount(y, minlength=max(int(predicted.max()) + 1, 2)) > 0)

    @property
    def n_sums(self) -> int:
        return 4 if len(self.is_real) == 2 else 3 * len(self.is_real)

    def list_entries(self, y: Array, predicted: Array) -> tuple[Ints, Ints]:
        """Pairs of a row and a sum that it adds to."""
        n_classes, is_wrong, rows = len(self.is_real), y != predicted, np.arange(len(y))
        sums = y + n_classes * is_wrong
        if n_classes == 2:
            return rows, sums
        return np.append(rows, rows[is_wrong]), np.append(sums, predicted[is_wrong] + 2 * n_classes)

    def table(self, sums: Array) -> Confusion:
        n = len(self.is_real)
        hits, misses, is_real = sums[:n], sums[n : 2 * n], self.is_real.reshape(n, *[1] * (sums.ndim - 1))
        return Confusion(hits, misses, misses[::-1] if n == 2 else sums[2 * n :], is_real)


def _total(values: Array) -> Array:
    """Over the classes, in order. For a single table, `sum` would take another order."""
    return values.sum(axis=0) if values.size > len(values) else values.cumsum(axis=0)[-1]


def precision(table: Confusion) -> tuple[Array, Array]:
    return table.hits, table.predicted


def recall(table: Confusion) -> tuple[Array, Array]:
    return table.hits, table.actual


def f1(table: Confusion) -> tuple[Array, Array]:
    return 2 * table.hits, table.actual + table.predicted


def specificity(table: Confusion) -> tuple[Array, Array]:
    if len(table.hits) == 2:
        return table.hits[::-1], table.actual[::-1]
    negatives = _total(table.actual) - table.actual
    return negatives - table.false_alarms, negatives


def balanced_accuracy(table: Confusion) -> Array:
    is_counted = table.is_real & table.is_present
    n_counted = is_counted.sum(axis=0)
    recalls = np.where(is_counted, table.hits / table.actual, 0)
    return np.where(n_counted > 1, _total(recalls) / n_counted, np.nan)


def _beyond_chance(table: Confusion) -> tuple[Array, Array, Array, Array, Array]:
    """The hits less those of chance, times the total weight; then each margin, and its complement."""
    actual, predicted = table.actual, table.predicted
    if len(actual) == 2:  # Nothing cancels in this form, and it is several times faster.
        excess = 2 * (table.hits[0] * table.hits[1] - table.misses[0] * table.misses[1])
        return excess, actual, actual[::-1], predicted, predicted[::-1]
    not_actual, not_predicted = _total(actual) - actual, _total(predicted) - predicted
    return (
        _total(table.hits * not_actual - actual * table.false_alarms),
        actual,
        not_actual,
        predicted,
        not_predicted,
    )


def _total_of_products(one: Array, other: Array) -> Array:
    return one[0] * other[0] + one[1] * other[1] if len(one) == 2 else _total(one * other)


def matthews_correlation(table: Confusion) -> Array:
    excess, actual, not_actual, predicted, not_predicted = _beyond_chance(table)
    spread = np.sqrt(_total_of_products(actual, not_actual) * _total_of_products(predicted, not_predicted))
    return np.where(spread == 0, np.nan, excess / spread)


def cohens_kappa(table: Confusion) -> Array:
    excess, actual, _, _, not_predicted = _beyond_chance(table)
    return excess / _total_of_products(actual, not_predicted)


class ConfusionScore(Score):
    def of_table(self, table: Confusion) -> Array:
        raise NotImplementedError

    def _bind(self, targets: Targets, y: Array, predicted: Array) -> AtCounts:
        layout = TableSums.of(y, predicted)
        rows, sums = layout.list_entries(y, predicted)
        weights = targets.weights[rows]
        return lambda counts: float(
            self.of_table(layout.table(np.bincount(sums, counts[rows] * weights, layout.n_sums)))
        )

    @np.errstate(all="ignore")
    def _pair_at_random(self, targets: Targets, outputs: Floats) -> float:
        labels = self.read_outputs(targets, outputs)
        is_real, weights = TableSums.of(*labels).is_real, targets.weights / targets.weights.sum()
        actual, predicted = (np.bincount(each, weights, len(is_real)) for each in labels)
        hits = actual * predicted
        return float(self.of_table(Confusion(hits, actual - hits, predicted - hits, is_real)))


@dataclass(frozen=True)
class TableScore(ConfusionScore):
    """A score that treats all classes alike."""

    formula: Callable[[Confusion], Array]

    def of_table(self, table: Confusion) -> Array:
        return self.formula(table)


@dataclass(frozen=True)
class ClassScore(ConfusionScore):
    """A ratio for each class, whose two parts `formula` gives. It is that of the positive class, or an average."""

    formula: Callable[[Confusion], tuple[Array, Array]]
    _: KW_ONLY
    is_binary: bool = True
    needs_order: bool = True
    takes_average: bool = True
    zero_division: float = math.nan  # The value of 0 / 0.

    def of_table(self, table: Confusion) -> Array:
        part, whole = self.formula(table)
        if self.average is None:
            return self.divide(part[POSITIVE], whole[POSITIVE])
        weights = table.actual if self.average == "weighted" else 1.0 * table.is_present
        if self.average == "micro":
            return self.divide(_total(weights * part), _total(weights * whole))
        return _total(np.where(weights == 0, 0, weights * self.divide(part, whole))) / _total(weights)

    def parts_by_row(self, is_positive: Array, is_flagged: Array) -> tuple[Floats, Floats]:
        """What each row adds to the two parts of the positive class's ratio. Two sums are faster than a table."""
        parts, wholes = _parts_by_cell(self.formula)
        cells = (is_positive + np.uint8(2) * is_flagged).astype(np.intp)
        return parts.take(cells), wholes.take(cells)

    def _bind(self, targets: Targets, y: Array, predicted: Array) -> AtCounts:
        if self.average is not None:
            return super()._bind(targets, y, predicted)
        return bind_sums(self.divide, targets, self.parts_by_row(y, predicted))

    def divide(self, part: Array, whole: Array) -> Array:
        return (
            part / whole
            if math.isnan(self.zero_division)
            else np.where(whole == 0, self.zero_division, part / whole)
        )


@functools.cache
def _parts_by_cell(formula: Callable[[Confusion], tuple[Array, Array]]) -> tuple[Floats, Floats]:
    """For a true negative, a false negative, a false positive and a true positive."""
    y, predicted = np.array([[0, 1, 0, 1], [0, 0, 1, 1]])
    layout = TableSums.of(y, predicted)
    part, whole = formula(layout.table(np.eye(layout.n_sums)[:, layout.list_entries(y, predicted)[1]]))
    return part[POSITIVE], whole[POSITIVE]
