"""Merges the rows that metrics on labels cannot tell apart, so that a resample costs only its table's cells."""

import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints
from fastbag_kernels.sampling.binomial_tables import TableSampler, tabulate
from fastbag_kernels.sampling.sampler import Sampler
from fastbag_kernels.statistics.columns import narrow

from ...inputs.labels import encode_labels
from ...inputs.rows import read_only
from ...sampling.design import Design
from ...sampling.schemes import Multinomial
from ..data.columns import DataColumn
from ..data.samples import Sample
from ..terms.statistic import Statistic
from .metrics import MetricStatistic

# A cell's count costs about as much as this many rows do: as a variate, and as a look-up in a table.
ROWS_A_CELL, ROWS_A_LOOK_UP = 64, 3
LOOK_UPS_A_BINOMIAL = 8
FEWEST_FOR_TABLES, MOST_SLOTS = 64, 2**21
FEW_CELLS = 16  # That are found faster by a pass for each.
ROWS_IN_CACHE = 2**18

Codes = tuple[Array, int]  # A code for each row, and a number that all are below.


class _CellDesign(Design):
    """It draws many cells from tables, where that is faster than a binomial for each."""

    @property
    def _shortfalls(self) -> Floats:
        """Of the Poisson counts, in each stratum. One start in forty overshoots, and is drawn again."""
        return np.minimum(2 * np.sqrt(self.sizes), self.sizes)

    def _list_tables(self) -> tuple[Floats, Ints, Ints, Ints]:
        """Each table's mean, lowest count and length; and each cell's table. Other counts have a chance below 1e-20."""
        rates = (self.sizes - self._shortfalls) / self.units.stratum_totals
        means, table_of_unit = np.unique(self.units.of_strata(rates) * self.units.copies, return_inverse=True)
        reach = 9.5 * np.sqrt(means)
        lowest, highest = np.array([np.maximum(means - reach, 0), means + reach + 18], np.int64)
        return means, lowest, highest - lowest, table_of_unit

    def suits_tables(self) -> bool:
        n_binomials = self.units.n_units - len(self.sizes)
        return (
            isinstance(self.scheme, Multinomial)
            and n_binomials >= FEWEST_FOR_TABLES
            and self._shortfalls.sum() <= LOOK_UPS_A_BINOMIAL * n_binomials
            and self._list_tables()[2].sum() <= MOST_SLOTS
        )

    @functools.cached_property
    def sampler(self) -> Sampler:
        if not self.suits_tables():
            return super().sampler
        units, (means, lowest, n_slots, table_of_unit) = self.units, self._list_tables()
        ends = units.n_units + n_slots.cumsum()
        firsts, kept, shares = ends - n_slots, np.empty(ends[-1], np.int64), np.empty(ends[-1])
        tables = np.column_stack([firsts, n_slots, firsts - lowest])[table_of_unit]
        sampler = TableSampler(
            self.seed, units.bounds, self.sizes, tables, kept, np.empty_like(kept, np.int32)
        )
        shares[: units.n_units] = units.copies
        tabulate(sampler, np.append(units.bounds, ends), means, lowest, shares, np.empty_like(sampler.alias))
        return sampler


def merge_rows(statistics: Sequence[Statistic], sample: Sample) -> Sample:
    """A row for each cell, with its `frequency`. The sample stays as it is if that would be wrong or no faster."""
    design, units, columns, weight = sample.design, sample.units, sample.columns, sample.sample_weight
    metrics = [
        each.metric for each in statistics if isinstance(each, MetricStatistic) and each.is_on_labels(columns)
    ]
    if len(metrics) < len(statistics) or units.n_rows < 2 * ROWS_A_CELL or sample.rules.draws_blocks:
        return sample
    if any(each is not None for each in (design.groups, design.given, sample.missing)):
        return sample
    most_cells = units.n_rows // ROWS_A_LOOK_UP
    cells: Codes = np.empty(0, np.uint8), 1
    others = (
        (codes, int(codes.max()) + 1) for codes in (units.strata, sample.segment_of_row) if codes is not None
    )
    for codes in itertools.chain(others, _list_codes(columns, weight, {each.threshold for each in metrics})):
        if codes is None:
            return sample
        cells = _combine(cells, codes, most_cells)
        if cells[1] > max(most_cells, 256):
            return sample
    rows, frequency = _count(*cells, units.frequency)
    strata = None
    if units.strata is not None and units.stratum_labels is not None:
        strata = units.stratum_labels[units.strata[rows]]
    merged = _CellDesign(
        len(rows), scheme=design.scheme, strata=strata, frequency=frequency, random_state=design.seed
    )
    if len(rows) * ROWS_A_CELL > units.n_rows and not merged.suits_tables():
        return sample
    table = Sample(
        merged, [column.take(rows) for column in columns], None if weight is None else weight[rows]
    )
    table.segment_of_row = None if sample.segment_of_row is None else sample.segment_of_row[rows]
    return table


def _list_codes(
    columns: list[DataColumn], weight: Floats | None, thresholds: set[float | None]
) -> Iterator[Codes | None]:
    """All in the data that can tell rows apart. None stands for values that a metric will refuse."""
    if weight is not None:
        yield _encode("sample_weight", weight)
    for k, column in enumerate(columns):
        for series in column.values.reshape(-1, column.values.shape[-1]):
            if k % 2 == 0 or None in thresholds:
                yield _encode(column.name, series)
            elif series.dtype.kind in "biuf" and np.isfinite(series).all():
                yield from (((series >= each).view(np.uint8), 2) for each in thresholds)
            else:
                yield None


def _encode(name: str, values: Array) -> Codes:
    if values.dtype == np.int64 and values.flags.c_contiguous and values.flags.aligned:
        low_bytes = np.empty(len(values), np.uint8)
        bits = narrow(low_bytes, read_only(values))
        if 0 <= bits < 128:
            return low_bytes, bits + 1
    elif values.dtype.kind in "biu":
        bits = int(np.bitwise_or.reduce(values))
        if 0 <= bits < 128:
            return values.astype(np.uint8), bits + 1
    if values.dtype.kind in "if":
        low, high = values.min().item(), values.max().item()
        if -128 <= low <= high < 128:
            small = values.astype(np.int8)
            if np.array_equal(small, values):
                return (small - np.int8(low)).view(np.uint8), int(high - low) + 1
    labels, codes = encode_labels(name, values, len(values))
    return codes, len(labels)


def _combine(one: Codes, other: Codes, most_codes: int) -> Codes:
    """Beyond `most_codes`, only the pairs that occur get one."""
    if one[1] == 1:
        return other
    if one[1] * other[1] < 256:
        return one[0] * np.uint8(other[1]) + other[0], one[1] * other[1]
    codes, n_codes = one[0] * np.int64(other[1]) + other[0], one[1] * other[1]
    return (codes, n_codes) if n_codes <= most_codes else _encode("the cells", codes)


def _count(codes: Array, n_codes: int, frequency: Ints | None) -> tuple[Ints, Ints]:
    """Each cell's first row and its observations, in order of appearance, so that labels' values never matter."""
    if n_codes <= FEW_CELLS and frequency is None:
        rows, sizes = np.zeros((2, n_codes), np.int64)
        for first in range(0, len(codes), ROWS_IN_CACHE):
            for code in range(n_codes):
                mask = codes[first : first + ROWS_IN_CACHE] == code
                if not sizes[code]:
                    rows[code] = first + mask.argmax()
                sizes[code] += np.count_nonzero(mask)
    else:
        codes = codes.astype(np.intp, copy=False)
        rows, sizes = np.full(n_codes, len(codes)), np.bincount(codes, frequency, n_codes).astype(np.int64)
        np.minimum.at(rows, codes, np.arange(len(codes)))
    rows, sizes = rows[sizes > 0], sizes[sizes > 0]
    order = rows.argsort()
    return rows[order], sizes[order]
