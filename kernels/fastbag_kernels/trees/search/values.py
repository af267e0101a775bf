"""The features' own values, which the random search reads in place of rank codes."""

from typing import NamedTuple

import numpy as np

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Array, Floats, Int32s, int64, uint64
from ...compiler.simd import Vector
from ..bag import Bag
from ..coding.codes import Codes
from ..lanes import LANES, lane_indices

WIDTH = 8  # The features that are tried at once.
# A table of no more values is quick to read row by row, and cheap to copy for each thread.
SMALL_TABLE = 2**21


@subroutine
def lane_numbers() -> Vector:
    return simd.convert(simd.lanes((0, 1, 2, 3, 4, 5, 6, 7)), np.uint32)


@subroutine
def _load_four(values: Floats, places: Array | Vector, first: int, step: int, offset: int) -> Vector:
    """The values at `offset + step * place`, for four of `places`. A vector of addresses would be slower."""
    a = values[uint64(offset + step * int64(places[uint64(first)]))]
    b = values[uint64(offset + step * int64(places[uint64(first + 1)]))]
    c = values[uint64(offset + step * int64(places[uint64(first + 2)]))]
    d = values[uint64(offset + step * int64(places[uint64(first + 3)]))]
    return simd.lanes((a, b, c, d))


@subroutine
def _with_ranks(values: Vector, starts: Vector, ranks: Int32s) -> Vector:
    """In each lane whose start is above 0, a category's rank takes its place."""
    places = starts + simd.convert(simd.where(starts > 0, values, 0.0), np.int32)
    return simd.where(
        starts > 0, simd.convert(simd.gather(ranks, simd.reinterpret(places, np.uint32)), np.float64), values
    )


class FeatureValues(NamedTuple):
    """Reads a node's values, with each category's rank in the tree in place of the category."""

    values: Codes  # In a small table they are the thread's own copy, which has the ranks already.
    lacks_ranks: bool
    starts: Int32s  # Where each feature starts in `TreeSample.ranks`, or 0 if its values need no ranks.
    are_categorical: Array
    tile: Floats

    @classmethod
    def allocate(cls, values: Codes, starts: Int32s, are_categorical: Array) -> "FeatureValues":
        lacks_ranks = bool(starts.any())
        if lacks_ranks and values.n_rows * values.n_columns <= SMALL_TABLE:
            own = scratch(len(values.values), zeros=False)
            own[:] = values.values
            values, lacks_ranks = values._replace(values=own), False
        return cls(values, lacks_ranks, starts, are_categorical, scratch(WIDTH * values.n_rows, zeros=False))

    @subroutine
    def write_ranks(self, categories: Codes, ranks: Int32s) -> None:
        for feature in range(0 if self.lacks_ranks else len(self.starts)):
            start = self.starts[feature]
            for row in range(categories.n_rows if start else 0):
                rank = ranks[uint64(start + categories.at(row, feature))]
                self.values.values[uint64(row * categories.n_columns + feature)] = rank

    @subroutine
    def gather(
        self, features: Vector, n_lanes: int, in_order: bool, ranks: Int32s, rows: Array
    ) -> tuple[Vector, Vector, Vector]:
        """Fill the tile. Returns each lane's lowest and highest value, and whether none is missing."""
        (first, step, feature_step), values = self.values.layout(len(rows)), self.values.values
        places, starts = (
            simd.convert(features, np.uint64) * feature_step + first,
            simd.splat(np.int32(0), WIDTH),
        )
        if self.lacks_ranks:
            starts = simd.where(lane_numbers() < n_lanes, simd.gather(self.starts, features), 0)
        needs_ranks, is_contiguous = simd.bits(starts > 0) != 0, in_order and feature_step == 1
        lowest, highest = simd.splat(np.inf, WIDTH), simd.splat(-np.inf, WIDTH)
        complete = -1  # Bits, since a mask would have each comparison wait for the last.
        for i in range(len(rows)):
            offset = int64(rows[i]) * step
            if is_contiguous:
                row = simd.load(values, offset + int64(places[0]), WIDTH)
            elif n_lanes <= LANES:
                half = _load_four(values, places, 0, 1, offset)
                row = simd.shuffle(half, half, (0, 1, 2, 3, 0, 1, 2, 3))
            else:
                half = _load_four(values, places, 0, 1, offset)
                row = simd.shuffle(half, _load_four(values, places, 4, 1, offset), (0, 1, 2, 3, 4, 5, 6, 7))
            if needs_ranks:
                row = _with_ranks(row, starts, ranks)
            simd.store(self.tile, WIDTH * i, row)
            lowest, highest = simd.minimum(row, lowest), simd.maximum(row, highest)
            complete &= simd.bits(row == row)
        return lowest, highest, simd.splat(np.uint32(complete), WIDTH) >> lane_numbers() & 1 > 0

    @subroutine
    def write_codes(
        self,
        feature: int,
        threshold: float,
        missing_go_left: float,
        ranks: Int32s,
        bag: Bag,
        start: int,
        stop: int,
    ) -> bool:
        """A category's code is its rank, and a number's is 1 if it goes right. Returns whether any is missing."""
        first, step, feature_step = self.values.layout(stop - start)
        is_categorical = self.are_categorical[uint64(feature)]
        first_rank, missing = self.starts[uint64(feature)] * self.lacks_ranks, 0
        for i in range(start, stop, LANES):
            four = _load_four(self.values.values, bag.rows, i, step, first + feature * feature_step)
            if first_rank:
                four = _with_ranks(four, simd.splat(np.int32(first_rank), LANES), ranks)
            sides = simd.where(four == four, simd.where(four > threshold, 1.0, 0.0), 1.0 - missing_go_left)
            simd.store(bag.codes, i - start, four if is_categorical else sides)
            missing |= simd.bits(lane_indices() < stop - i) & ~simd.bits(four == four)
        return missing != 0
