"""Tasks that turn a table into rank codes."""

from typing import NamedTuple

from ..compiler import kernel, subroutine
from ..compiler.dtypes import Array, Floats, Int32s, Ints, int64, uint64
from ..trees.coding.codes import Codes, Columns
from ..trees.coding.ranks import READ_TOGETHER, Ranker, find_mode
from ..trees.table import Table, count_categories

ROWS_LAID_OUT = 256


class RanksJob(NamedTuple):
    table: Table
    ranker: Ranker
    ranks: Array  # One row for each feature.
    highest: Ints
    has_missing: Array
    modes: Int32s


@kernel
def rank_features(job: RanksJob, start: int, stop: int) -> None:
    ranker = job.ranker
    for first in range(start, stop, READ_TOGETHER):
        last = min(first + READ_TOGETHER, stop)
        ranker.read(job.table, first, last)
        for feature in range(first, last):
            _rank_feature(job, feature, ranker.values[feature - first])


@subroutine
def _rank_feature(job: RanksJob, feature: int, values: Floats) -> None:
    ranks, n_categories = job.ranks[feature], count_categories(job.table.n_categories, feature)
    if n_categories:  # A category is its own code, whichever others there are.
        for row in range(len(values)):
            ranks[row] = int64(values[row] if values[row] == values[row] else 1.0 * n_categories)
        job.highest[feature], job.has_missing[feature] = n_categories, False
    else:
        job.highest[feature], job.has_missing[feature] = job.ranker.rank(values, ranks)
    job.modes[feature] = find_mode(ranks)


class LayoutJob(NamedTuple):
    ranks: Array  # One row for each feature.
    columns: Columns


@kernel
def lay_out_codes(job: LayoutJob, start: int, stop: int) -> None:
    """Write a range of rows, in blocks that stay in cache until each of their columns has been written."""
    codes, n_features = job.columns.codes, len(job.ranks)
    by_column = codes.layout(codes.n_rows)[0]  # Where that copy starts, or 0 if there is none.
    for first in range(start, stop, ROWS_LAID_OUT):
        rows = range(uint64(first), uint64(min(first + ROWS_LAID_OUT, stop)))
        for column in range(codes.n_columns):
            feature, is_second = job.columns.features[column], column >= n_features
            ranks, highest = job.ranks[feature], job.columns.highest[feature]
            if is_second:
                for row in rows:
                    job.columns.missing[uint64(column - n_features), row] = ranks[row] == highest
            for row in rows:
                code = (ranks[row] + 1) * (ranks[row] != highest) if is_second else ranks[row]
                codes.values[row * uint64(codes.n_columns) + uint64(column)] = code
                if by_column:
                    codes.values[uint64(by_column + column * codes.n_rows) + row] = code


IS_ZERO = -1  # In place of a shift, this flags the rows whose code is 0.


class CopyJob(NamedTuple):
    codes: Codes
    fields: Ints  # For each value to write of a row: its column, the bits to shift it by, and its place.
    step: int  # From one row's places to the next's.
    out: Array


@kernel
def copy_codes(job: CopyJob, start: int, stop: int) -> None:
    """Write a range of rows in another layout."""
    for first in range(start, stop, ROWS_LAID_OUT):
        for k in range(len(job.fields)):
            column, shift, place = job.fields[k, 0], job.fields[k, 1], job.fields[k, 2]
            for row in range(first, min(first + ROWS_LAID_OUT, stop)):
                code = job.codes.at(row, column)
                job.out[uint64(row * job.step + place)] = (
                    int64(code == 0) if shift == IS_ZERO else code >> shift
                )
