"""Labels for the copies of a group, so that a function that is given them sees two draws as two groups."""

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints
from fastbag_kernels.statistics.copies import number_copies

from ...inputs.rows import as_array
from ...sampling.units import Units
from ..data.samples import Arguments


class GroupLabels:
    """`positions` are those of the function's arguments that hold the labels."""

    def __init__(self, units: Units, positions: list[int], labels: Array) -> None:
        self.units, self.positions = units, positions
        self.first_rows = units.members[units.member_bounds[:-1]]
        self.of_unit = labels[self.first_rows]

    def swapped(self) -> Array:
        """For each row, the label of another group."""
        return self.units.of_rows(np.roll(self.of_unit, 1))

    @staticmethod
    def are_only_names(swapped: Floats, estimate: Floats) -> bool:
        """Whether swapping them left the estimate alone. A year that is also a regressor must stay as it is."""
        return swapped.shape == estimate.shape and np.allclose(swapped, estimate, 1e-6, 0, equal_nan=True)

    def of_resample(self, rows: Ints) -> Array:
        """A group's first copy keeps its label. Others take those of groups that were not drawn, and then new ones."""
        units = self.units
        counts = np.bincount(rows, minlength=units.n_rows)[self.first_rows]
        n_extra = np.maximum(counts - 1, 0)
        spare = self.of_unit[counts == 0]
        if (n_new := n_extra.sum() - len(spare)) > 0:
            spare = np.concatenate([spare, self.invent(self.of_unit, n_new)])
        places, first_spare = np.empty(len(rows), np.int64), len(counts) + n_extra.cumsum() - n_extra
        n_seen = np.zeros(units.n_rows, np.int64)
        number_copies(places, np.ascontiguousarray(rows, np.int64), units.numbers, first_spare, n_seen)
        return np.concatenate([self.of_unit, spare]).take(places)

    @staticmethod
    def invent(labels: Array, n: int) -> Array:
        if isinstance(labels[0], int | float | np.number | np.bool_ | np.datetime64):
            return labels.max() + np.arange(1, n + 1)
        return np.array([f"another group {k}" for k in range(n)], object)


def holds_labels(series: object, labels: Array) -> bool:
    """A column of lists has no array, or one that cannot be compared."""
    try:
        return np.array_equal(as_array("data", series), labels)
    except (TypeError, ValueError):
        return False


def find_group_labels(arguments: Arguments) -> GroupLabels | None:
    """The labels, if they are among a function's paired arguments, beside other data."""
    sample = arguments[0][0]
    if sample.group_labels is None or len(arguments) < 2 or sample is not arguments[-1][0]:
        return None
    labels = sample.group_labels
    positions = [k for k, (_, column) in enumerate(arguments) if holds_labels(column.values, labels)]
    if not 0 < len(positions) < len(arguments):
        return None
    return GroupLabels(sample.units, positions, arguments[positions[0]][1].values)
