"""Samples: the sets of rows that are resampled apart from each other."""

import copy
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Int32s

from ...inputs.labels import as_labels
from ...inputs.parameters import RandomState
from ...inputs.rows import check_index, check_weights, index_of
from ...sampling.design import Design
from ...sampling.frequencies import check_frequency, keep_rows
from ...sampling.schemes import Scheme
from .columns import DataColumn, check_rows
from .keywords import ByRow
from .layout import Axis
from .missing import find_gaps, in_any_series, split_gaps
from .schemes import rules_for
from .segments import Subunits


class Sample:
    """Rows that are drawn together.

    Attributes
    ----------
    repeats : the observations in each row of a group, or None. Without groups, a row's count includes them.
    weight : what multiplies a row's count, which is `sample_weight` times `repeats`, or None
    population : the counts of the units at which a statistic is its estimate
    fraction : the size of a resample, as a share of the sample's
    fixed_total : the weight of every resample, where that is known without drawing it
    missing : the values that each series leaves out, or None
    """

    # The rows that set the origin and units of summands. Samples that share them have sums that can be added.
    reference = slice(None)
    missing: Array | None = None
    group_labels: Array | None = None
    segment_of_row: Int32s | None = None
    is_in_time_order = False  # Whether an index of times says so.
    subunits: Subunits  # Only with `by`.
    n_jobs: int | None = 1  # For sorting its rows.
    _whole: "Sample | None" = None

    def __init__(self, design: Design, columns: list[DataColumn], weight: Floats | None) -> None:
        self.design, self.units, self.columns = design, design.units, columns
        self.rules = rules_for(design.scheme)
        self.repeats = self.units.frequency if self.units.copies is None else None
        self.fraction = design.size / self.units.n_copies
        self._weigh(weight)

    @functools.cached_property
    def population(self) -> Floats:
        """Neither a pickle nor a copy keeps it."""
        units = self.units
        return np.ones(units.n_units) if units.copies is None else units.copies.astype(float)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "population"}

    def _weigh(self, weight: Floats | None) -> None:
        self.sample_weight = self.weight = weight
        if self.repeats is not None:
            self.weight = self.repeats.astype(float) if weight is None else self.repeats * weight
        is_fixed = weight is None and self.design.groups is None and self.design.keeps_size
        self.fixed_total = float(self.design.size) if is_fixed else None

    @property
    def whole(self) -> "Sample":
        """The sample whose draws this one shares: itself, unless it was made from another."""
        return self._whole or self

    @property
    def is_chunk(self) -> bool:
        """Whether its sums are added to other samples'. Only the reference rows may then decide their form."""
        return self.reference != slice(None)

    @property
    def takes_matrices(self) -> bool:
        """Whether one term may hold many of its series."""
        return not self.is_chunk

    def without(self, rows: Array) -> Self:
        """The same draws, with no weight on the rows where `rows` holds."""
        return self.reweighted(1.0 - rows)

    def reweighted(self, factors: Floats) -> Self:
        part = copy.copy(self)
        part._whole = self.whole
        part._weigh(factors if self.sample_weight is None else factors * self.sample_weight)
        return part

    def divide(self, segments: Axis, segment_of_row: Int32s) -> None:
        """Before it draws. It will draw as if its rows were sorted by segment, unless their order matters."""
        if not self.rules.draws_blocks:
            self.units = self.design.units = self.units.sorted_by(segment_of_row)
            vars(self).pop("population", None)
        self.subunits = Subunits(self.design, segments, segment_of_row)

    def complete_rows(self) -> Array:
        return np.ones(self.units.n_rows, bool) if self.missing is None else ~in_any_series(self.missing)

    def row_weights(self) -> Floats:
        """Each row's weight in the estimate."""
        copies = self.units.of_rows(self.population)
        return copies if self.weight is None else copies * self.weight

    def find_centre(self, x: Floats) -> Floats:
        """A value amid the others, which no outlier moves. Those of several series are a column."""
        if self.units.frequency is not None:  # Most rows may be far from most observations.
            ends = self.row_weights().cumsum()
            few = x[..., ends.searchsorted(np.arange(0.5, 15) / 15 * ends[-1])]
        elif self.weight is not None:
            rows = np.flatnonzero(self.weight[self.reference] > 0)
            few = x[..., rows[:: len(rows) // 16 + 1]]
        else:
            few = x[..., self.reference]
            few = few[..., :: few.shape[-1] // 16 + 1].copy()
        few.sort()
        middle = few.shape[-1] // 2
        return few[middle] if x.ndim == 1 else few[:, middle, None]

    def find_scale(self, deviations: Floats) -> Floats:
        """That of `find_scale`, in the shape of `find_centre`."""
        scale = find_scale(deviations[..., self.reference])
        return scale if deviations.ndim == 1 else scale[:, None]

    def for_rows(self, constant: Floats) -> Floats:
        """A centre or a scale, in a form that broadcasts with the rows."""
        return constant


# Columns, each with the sample that it is drawn with.
Arguments = Sequence[tuple[Sample, DataColumn]]


def find_scale(x: Floats) -> Any:
    """For each series, a power of two in units of which its squares neither overflow nor vanish."""
    if x.ndim == 1:
        return math.ldexp(0.5, math.frexp(np.abs(x).max())[1])
    return np.ldexp(0.5, np.frexp(np.abs(x).max(axis=1))[1])


def check_pairing(columns: Sequence[DataColumn], by_row: ByRow) -> None:
    """Refuse columns and keywords whose rows cannot belong together."""
    first = columns[0]
    for column in columns[1:]:
        if column.n_rows != first.n_rows:
            found = f"{first.name} has {first.n_rows}, {column.name} has {column.n_rows} rows"
            raise ValueError(f"paired samples must have the same length, but {found}")
    check_rows(first.name, first.n_rows)
    if first.labels is not None:
        others = {column.name: column.labels for column in columns[1:]}
        others |= {keyword: index_of(value) for keyword, value in by_row.items() if keyword != "counts"}
        for name, index in others.items():
            check_index(name, index, first.name, first.labels)


def make_sample(
    columns: list[DataColumn],
    by_row: ByRow,
    scheme: Scheme | None,
    seed: RandomState,
    nan_policy: str,
    is_by_series: Callable[[list[DataColumn]], bool],
) -> Sample:
    """From paired columns. `by`, if it is among the keywords, holds the number of each row's segment."""
    name, by_row = columns[0].name, dict(by_row)
    if "frequency" in by_row:
        if "groups" in by_row and "counts" in by_row:
            raise ValueError(
                "counts cannot be combined with both frequency and groups: pass frequency as sample_weight"
            )
        by_row["frequency"] = frequency = check_frequency(by_row["frequency"], columns[0].n_rows)
        if not frequency.all():
            columns, by_row = _select(columns, by_row, frequency > 0)
    missing = None
    if gaps := find_gaps(columns, nan_policy):
        kept, missing = split_gaps(gaps, is_by_series(columns))
        columns, by_row = _select(columns, by_row, kept)
        name = f"{name}, without its missing values,"
    n_rows = columns[0].n_rows
    n_observations = by_row["frequency"].sum() if "frequency" in by_row else n_rows
    if n_observations < 2:
        raise ValueError(f"{name} must have at least 2 rows, got {n_observations}")

    weight, segment_of_row = by_row.pop("sample_weight", None), by_row.pop("by", None)
    if weight is not None:
        weight = check_weights("sample_weight", weight, n_rows).copy()
    sample = Sample(Design(n_rows, scheme=scheme, random_state=seed, **by_row), columns, weight)
    sample.missing, sample.segment_of_row = missing, segment_of_row
    if "groups" in by_row:
        sample.group_labels = as_labels("groups", by_row["groups"])
    if missing is not None:
        require_values(sample, missing)
    return sample


def _select(columns: list[DataColumn], by_row: ByRow, kept: Array) -> tuple[list[DataColumn], ByRow]:
    return [column.take(kept) for column in columns], keep_rows(by_row, kept)


def require_values(sample: Sample, missing: Array) -> None:
    """Refuse a series that its `missing` values leave with nothing to resample."""
    frequency = 1 if sample.units.frequency is None else sample.units.frequency
    n_present = (~missing * (sample.row_weights() > 0) * frequency).sum(axis=-1)
    if n_present.min() < 2:
        place = [int(k) for k in np.unravel_index(n_present.argmin(), n_present.shape)]
        series = f"column {place} of the data" if place else "the data"
        raise ValueError(
            f"{series}, without its missing values, must have at least 2 rows, got {n_present.min()}"
        )
