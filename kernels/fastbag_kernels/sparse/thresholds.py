"""Limits the sparse search to one random threshold in each feature. Given None, it may cut anywhere."""

from typing import NamedTuple

from ..compiler import scratch, simd, subroutine
from ..compiler.dtypes import Floats, Ints, uint64
from ..sampling.streams import Word
from ..trees.search.splits import SplitRule
from ..trees.search.thresholds import draw_thresholds
from .entries import SparseColumns


class SparseThresholds(NamedTuple):
    drawn: Floats  # For each column, its last threshold.

    @classmethod
    def allocate(cls, columns: SparseColumns) -> "SparseThresholds":
        return cls(scratch(len(columns.features)))


@subroutine
def may_cut_anywhere(thresholds: SparseThresholds | None) -> bool:
    return thresholds is None


@subroutine
def allowed_codes(
    thresholds: SparseThresholds | None,
    columns: SparseColumns,
    column: int,
    words: Ints,
    n_rows: int,
    key: Word,
) -> tuple[int, int]:
    """The lowest and highest code at which a column may be cut, given its entries in the node, in order."""
    if thresholds is None:
        return 0, columns.last
    low, high = (columns.zero, columns.zero) if len(words) < n_rows else (columns.last, 0)
    has_missing = False
    for i in range(len(words)):
        code = words[i] >> 32
        if columns.is_missing(column, 0, code):
            has_missing = True
        else:
            low, high = min(low, code), max(high, code)
    feature, values = columns.features[uint64(column)], columns.values
    drawn, missing_go_left = draw_thresholds(
        key, simd.splat(feature, 2), simd.splat(values[uint64(low)], 2), simd.splat(values[uint64(high)], 2)
    )
    if (has_missing and missing_go_left[0] > 0) != (column != feature):  # The feature's other column is cut.
        return columns.last, -1
    thresholds.drawn[uint64(column)] = drawn[0]
    while low < high:
        middle = (low + high + 1) >> 1
        low, high = (middle, high) if values[uint64(middle)] <= drawn[0] else (low, middle - 1)
    return low, low


@subroutine
def with_threshold(thresholds: SparseThresholds | None, column: int, rule: SplitRule) -> SplitRule:
    if thresholds is None:
        return rule
    return SplitRule(True, thresholds.drawn[uint64(column)], rule.has_missing_side, rule.missing_go_left)
