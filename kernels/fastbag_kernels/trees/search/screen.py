"""Rules out most of a node's columns before the exact search, sixteen columns at a time.

Residuals are rounded to integers, so their sums are off by less than one unit a row. That bounds each column's
best gain from above and below. Only columns whose upper bound reaches the best lower bound need the exact
search, and if just one cut does, it is the answer. The screen therefore never changes a split.

It serves squared error, and so also the Gini index of two classes, where a node tries every feature and its
rows are weighted only by their counts.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Array, Floats, Int32s, Ints, int64, uint64
from ...compiler.machine import leading_zeros, ones_in, trailing_zeros
from ...compiler.simd import Vector
from ..bag import Bag
from ..coding.codes import Codes
from ..lanes import LANES, WIDE, slot, slots_of

MIN_ROWS = 3  # Every column that varies splits two rows equally well.
MIN_IMPURITY = 2.0**-900  # Below this, squares of residuals may have vanished.
MAX_WEIGHT = 2**24  # Up to here, float32 holds a weight exactly.
MAX_PACKED_WEIGHT = 2**10 - 1  # More would leave too few bits for the residuals.
MAX_BUCKETS, MIN_BUCKETS, ROWS_PER_BUCKET = 256, 16, 2
# Trying every cut on every row is cheaper than a histogram up to this many cuts, or in a node of this many rows.
MAX_DIRECT_CUTS, MAX_DIRECT_ROWS = 24, 64
CHUNK_ROWS = 64
# Bounds are on S² / (W (T - W)), with S in the integers' units. This one stands for no allowed cut.
NO_CUT = -1.0

_BUCKET_SIZE = 4 * WIDE
_SCALE = 2.0**30  # No sum of residuals or of squares exceeds this by more than its rounding.
_CONVERSION_ERROR = 128  # Of such a sum to float32.
_ROUNDING = 2.0**-18  # Covers the few float32 operations behind a bound.
_CELLS = np.array([LANES * (lane % LANES * LANES + lane // LANES) for lane in range(WIDE)], np.int32)


class ScreenedNode(NamedTuple):
    n_rows: int
    weight_mask: int  # The low bits of a packed row, which hold its weight.
    weight: Any  # These are float32.
    error: Any  # The most by which a sum of residuals is off.
    min_left: Any
    max_left: Any


class BestCuts(NamedTuple):
    """The cut with the highest upper bound so far, in each of sixteen columns."""

    bound: Vector
    cut: Vector
    weight: Vector
    residual: Vector  # In magnitude.
    rival: Vector  # The highest bound of any cut that divides the rows differently.

    @subroutine
    def update(
        self, node: ScreenedNode, cut: Vector, weight: Vector, residual: Vector, scale: Vector
    ) -> "BestCuts":
        """`scale` is 1 / (W (T - W))."""
        size = abs(residual)
        is_allowed = (weight >= node.min_left) & (weight <= node.max_left) & (weight != self.weight)
        bound = simd.where(is_allowed, (size + node.error) * (size + node.error) * scale, NO_CUT)
        is_better = bound > self.bound
        return BestCuts(
            simd.maximum(bound, self.bound),
            simd.where(is_better, cut, self.cut),
            simd.where(is_better, weight, self.weight),
            simd.where(is_better, size, self.residual),
            simd.maximum(simd.minimum(bound, self.bound), self.rival),
        )

    @subroutine
    def try_cut(self, node: ScreenedNode, cut: Vector, sums: Vector) -> "BestCuts":
        """From sums of packed rows."""
        weight = _floats(sums & node.weight_mask)
        return self.update(node, cut, weight, _floats(sums), 1.0 / (weight * (node.weight - weight)))


@subroutine
def _floats(vector: Vector) -> Vector:
    return simd.convert(vector, np.float32)


@subroutine
def _no_cuts() -> BestCuts:
    zeros = simd.splat(np.float32(0), WIDE)
    return BestCuts(zeros + NO_CUT, simd.splat(np.int32(0), WIDE), zeros, zeros, zeros + NO_CUT)


@subroutine
def _by_field(a: Vector, b: Vector, c: Vector, d: Vector) -> tuple[Vector, Vector, Vector, Vector]:
    """The four fields of sixteen cells that lie as `_CELLS` says, which needs only the cheapest shuffles."""
    ab_low = simd.shuffle(a, b, (0, 16, 1, 17, 4, 20, 5, 21, 8, 24, 9, 25, 12, 28, 13, 29))
    cd_low = simd.shuffle(c, d, (0, 16, 1, 17, 4, 20, 5, 21, 8, 24, 9, 25, 12, 28, 13, 29))
    ab_high = simd.shuffle(a, b, (2, 18, 3, 19, 6, 22, 7, 23, 10, 26, 11, 27, 14, 30, 15, 31))
    cd_high = simd.shuffle(c, d, (2, 18, 3, 19, 6, 22, 7, 23, 10, 26, 11, 27, 14, 30, 15, 31))
    return (
        simd.shuffle(ab_low, cd_low, (0, 1, 16, 17, 4, 5, 20, 21, 8, 9, 24, 25, 12, 13, 28, 29)),
        simd.shuffle(ab_low, cd_low, (2, 3, 18, 19, 6, 7, 22, 23, 10, 11, 26, 27, 14, 15, 30, 31)),
        simd.shuffle(ab_high, cd_high, (0, 1, 16, 17, 4, 5, 20, 21, 8, 9, 24, 25, 12, 13, 28, 29)),
        simd.shuffle(ab_high, cd_high, (2, 3, 18, 19, 6, 7, 22, 23, 10, 11, 26, 27, 14, 15, 30, 31)),
    )


@subroutine
def _add_to_cells(histogram: Int32s, word: int, moments: Vector) -> None:
    for lane in range(LANES):
        place = int64(slot(word, lane))
        simd.store(histogram, place, simd.load(histogram, place, 4) + moments)


class Screen(NamedTuple):
    """One thread's scratch. A lane is a column's place in `order`."""

    max_rows: int  # Of a node that is screened.
    order: Int32s  # The columns, with those of few values together. Padded to whole vectors.
    lanes: Int32s  # For each column.
    spans: Ints  # For each column of categories: its number, and where its ranks start and stop.
    # For each lane, a lowest code above which it can be ignored: a second column says nothing new without gaps.
    max_lowest: Int32s
    codes: Int32s  # A copy of the rows of one subtree, lane by lane, with their categories' ranks applied.
    copied_until: Ints  # One number: the end of that subtree's rows.
    place_of_row: Int32s  # In `codes`.
    places: Int32s  # The same for each row of the node.
    moments: Int32s  # For each row of the node: w, wr, |wr| and wr².
    packed: Int32s  # For each row of the node: wr, with its low bits replaced by w.
    slots: Array
    histogram: Int32s  # Sums of the moments by bucket and lane. Zero between uses.
    upper: Array  # For each lane, bounds on the best gain.
    lower: Array
    rivals: Array  # For each lane, as in `BestCuts`.
    cuts: Int32s

    @classmethod
    def allocate(cls, n_rows: int, max_rows: int, order: Ints, n_features: int, spans: Ints) -> "Screen":
        n_lanes = -(-len(order) // WIDE) * WIDE
        max_lowest = np.full(n_lanes, -1, np.int32)
        max_lowest[: len(order)] = np.where(order < n_features, 2**31 - 1, 0)
        return cls(
            max_rows,
            np.resize(order, n_lanes).astype(np.int32),
            order.argsort().astype(np.int32),
            spans,
            max_lowest,
            scratch(max_rows * n_lanes, np.int32, zeros=False),
            scratch(1, np.int64),
            scratch(n_rows, np.int32, zeros=False),
            scratch(max_rows + LANES, np.int32),
            scratch(4 * max_rows, np.int32, zeros=False),
            scratch(max_rows, np.int32, zeros=False),
            scratch(WIDE * (CHUNK_ROWS + 1), np.uint16),
            scratch(_BUCKET_SIZE * (min(max(max_rows, MIN_BUCKETS), MAX_BUCKETS) + 2), np.int32),
            scratch(n_lanes, np.float32),
            scratch(n_lanes, np.float32),
            scratch(n_lanes, np.float32),
            scratch(n_lanes, np.int32),
        )

    @subroutine
    def copy_subtree(self, rows: Array, n_rows: int, codes: Codes, ranks: Int32s) -> None:
        n_lanes = len(self.order)
        for i in range(n_rows):
            row = int64(rows[i])
            self.place_of_row[uint64(row)] = i * n_lanes
            source, target = codes.values[uint64(row * codes.n_columns) :], self.codes[uint64(i * n_lanes) :]
            for lane in range(0, n_lanes, WIDE):
                simd.store(
                    target,
                    lane,
                    simd.gather(source, simd.reinterpret(simd.load(self.order, lane, WIDE), np.uint32)),
                )
            for k in range(len(self.spans)):
                column = uint64(self.spans[k, 0])
                target[uint64(self.lanes[column])] = ranks[uint64(self.spans[k, 1] + source[column])]

    @subroutine
    def bound_gains(self, summary: Any, moments: Floats, rows: Array, min_weight: float) -> None:
        """Fill `upper`, `lower`, `rivals` and `cuts`, for a node in the subtree that was copied."""
        n_rows, weight = summary.stop - summary.start, summary.weight
        unit = _SCALE / math.sqrt(
            weight * summary.impurity
        )  # By Cauchy and Schwarz, the root exceeds Σ |wr|.
        units, round_up = (
            simd.lanes((1.0, unit, unit, _SCALE / summary.impurity)),
            simd.lanes((0.0, 0.0, 1.0, 1.0)),
        )
        is_light, mask = weight <= MAX_PACKED_WEIGHT, (1 << 64 - leading_zeros(int64(weight))) - 1
        for i in range(n_rows):
            row = simd.convert(simd.load(moments, 4 * i, 4) * units + round_up, np.int32)
            self.places[i], self.packed[i] = self.place_of_row[rows[i]], row[1] & ~mask | row[0]
            simd.store(self.moments, 4 * i, row)
        simd.store(self.places, n_rows, simd.splat(self.places[0], LANES))
        min_left, max_left = np.float32(np.ceil(min_weight)), np.float32(np.floor(weight - min_weight))
        error = np.float32((n_rows + 1) * (1 + is_light * (mask + 1)) + _CONVERSION_ERROR)
        node = ScreenedNode(n_rows, mask, np.float32(weight), error, min_left, max_left)

        for first in range(0, len(self.order), WIDE):
            codes = self.codes[uint64(first) :]
            lowest = highest = self._row(codes, 0)
            for i in range(1, n_rows):
                lowest, highest = (
                    simd.minimum(lowest, self._row(codes, i)),
                    simd.maximum(highest, self._row(codes, i)),
                )
            spans = simd.where(lowest <= simd.load(self.max_lowest, first, WIDE), highest - lowest, 0)
            n_cuts = int64(simd.largest(spans))
            if n_cuts == 0 or (is_light and (n_cuts <= MAX_DIRECT_CUTS or n_rows <= MAX_DIRECT_ROWS)):
                best = self._try_cuts(node, codes, lowest, min(n_cuts, n_rows))
            else:
                best = self._scan_buckets(node, codes, lowest, highest, spans)
            least = simd.maximum(best.residual - node.error, 0.0)
            lower = least * least / (best.weight * (node.weight - best.weight))
            simd.store(self.upper, first, simd.where(spans > 0, simd.maximum(best.bound, best.rival), NO_CUT))
            simd.store(self.lower, first, simd.where((spans > 0) & (best.bound > NO_CUT), lower, 0.0))
            simd.store(self.rivals, first, simd.where(spans > 0, best.rival, NO_CUT))
            simd.store(self.cuts, first, best.cut)

    @subroutine
    def _row(self, codes: Int32s, i: int) -> Vector:
        return simd.load(codes, int64(self.places[uint64(i)]), WIDE)

    @subroutine
    def _try_cuts(self, node: ScreenedNode, codes: Int32s, lowest: Vector, n_cuts: int) -> BestCuts:
        """Compare every row with every cut, four at a time. They are the codes from `lowest`, or the rows' own."""
        best = _no_cuts()
        for first in range(0, n_cuts, 4):
            a, b, c, d = lowest + first, lowest + (first + 1), lowest + (first + 2), lowest + (first + 3)
            if n_cuts == node.n_rows:
                a, b = self._row(codes, first), self._row(codes, first + 1)
                c, d = self._row(codes, first + 2), self._row(codes, first + 3)
            to_a = to_b = to_c = to_d = simd.splat(np.int32(0), WIDE)
            for i in range(node.n_rows):
                row, packed = self._row(codes, i), self.packed[uint64(i)]
                to_a, to_b = (
                    simd.where(row <= a, to_a + packed, to_a),
                    simd.where(row <= b, to_b + packed, to_b),
                )
                to_c, to_d = (
                    simd.where(row <= c, to_c + packed, to_c),
                    simd.where(row <= d, to_d + packed, to_d),
                )
            best = (
                best.try_cut(node, a, to_a)
                .try_cut(node, b, to_b)
                .try_cut(node, c, to_c)
                .try_cut(node, d, to_d)
            )
        return best

    @subroutine
    def _scan_buckets(
        self, node: ScreenedNode, codes: Int32s, lowest: Vector, highest: Vector, spans: Vector
    ) -> BestCuts:
        """Try the cuts between buckets, and bound those inside them as `SquaredError.move_bucket_left` does.

        The lowest and the highest code, which are often a zero or a gap in most rows, have buckets of their own.
        """
        n_bits = 63 - leading_zeros(min(max(node.n_rows // ROWS_PER_BUCKET, MIN_BUCKETS), MAX_BUCKETS))
        shifts = simd.maximum(
            (simd.reinterpret(_floats(spans - 1), np.int32) >> 23 & 255) - (126 + n_bits), 0
        )
        shifts = simd.where(spans > 0, shifts, 0)
        origin, last = lowest - (1 << shifts) + 1, simd.where(spans > 0, highest, lowest)
        n_buckets = int64(simd.largest(simd.where(spans > 0, highest - 1 - origin >> shifts, 0))) + 1
        self._fill_buckets(node.n_rows, codes, origin, shifts, last, n_buckets)

        best, cuts, zeros = _no_cuts(), lowest, simd.splat(np.int32(0), WIDE)
        weights, residuals, inside = zeros, zeros, _floats(zeros) + NO_CUT
        last_weight = last_residual = last_scale = left_gain = _floats(zeros)
        square_unit = np.float32(_SCALE) / node.weight
        for bucket in range(n_buckets):
            place, cells = _BUCKET_SIZE * bucket, self.histogram
            a, b = simd.load(cells, place, WIDE), simd.load(cells, place + WIDE, WIDE)
            c, d = simd.load(cells, place + 2 * WIDE, WIDE), simd.load(cells, place + 3 * WIDE, WIDE)
            simd.store(cells, place, simd.splat(np.int32(0), _BUCKET_SIZE))
            added, added_residuals, sizes, squares = _by_field(a, b, c, d)
            weights, residuals = weights + added, residuals + added_residuals
            weight, residual = _floats(weights), _floats(residuals)
            scale = 1.0 / (weight * (node.weight - weight))
            best = best.update(node, simd.minimum(cuts, highest - 1), weight, residual, scale)

            shared = (abs(residual) + node.error) * (abs(residual) + node.error) * scale
            by_squares = (left_gain + _floats(squares) * square_unit + shared * weight) * (
                np.float32(1) / node.weight
            )
            furthest = (abs(residual + last_residual) + _floats(sizes)) * 0.5 + node.error
            bound = simd.minimum(furthest * furthest * simd.maximum(scale, last_scale), by_squares)
            may_be_cut = (
                (added > 1) & (last_weight > 0.0) & (weight > node.min_left) & (last_weight < node.max_left)
            )
            inside = simd.where(may_be_cut, simd.maximum(bound, inside), inside)
            last_weight, last_residual, last_scale, left_gain = (
                weight,
                residual,
                scale,
                shared * (node.weight - weight),
            )
            cuts += 1 << shifts
        simd.store(self.histogram, _BUCKET_SIZE * n_buckets, simd.splat(np.int32(0), _BUCKET_SIZE))
        rival = simd.where(shifts > 0, simd.maximum(best.rival, inside), best.rival)
        return BestCuts(best.bound, best.cut, best.weight, best.residual, rival)

    @subroutine
    def _fill_buckets(
        self, n_rows: int, codes: Int32s, origin: Vector, shifts: Vector, last: Vector, n_buckets: int
    ) -> None:
        """Codes from `last` up go in the bucket after the others."""
        for first in range(0, n_rows, CHUNK_ROWS):
            n_in_chunk = min(n_rows - first, CHUNK_ROWS)
            for i in range(n_in_chunk):
                row = self._row(codes, first + i)
                buckets = simd.where(row < last, row - origin >> shifts, n_buckets)
                simd.store(self.slots, WIDE * i, buckets * _BUCKET_SIZE + simd.load(_CELLS, 0, WIDE))
            a, b, c, d = self._slots(0), self._slots(1), self._slots(2), self._slots(3)
            for i in range(n_in_chunk):
                words, moments = (a, b, c, d), simd.load(self.moments, 4 * (first + i), 4)
                a, b, c, d = (
                    self._slots(4 * i + 4),
                    self._slots(4 * i + 5),
                    self._slots(4 * i + 6),
                    self._slots(4 * i + 7),
                )
                _add_to_cells(self.histogram, words[0], moments)
                _add_to_cells(self.histogram, words[1], moments)
                _add_to_cells(self.histogram, words[2], moments)
                _add_to_cells(self.histogram, words[3], moments)

    @subroutine
    def _slots(self, word: int) -> int:
        return slots_of(self.slots, word)

    @subroutine
    def doubt_columns(self, directions: Floats) -> None:
        """A constrained column's best cut may be forbidden, so it rules out no other and cannot win unsearched."""
        for column in range(len(directions)):
            if directions[column] != 0:
                lane = uint64(self.lanes[column])
                self.lower[lane], self.rivals[lane] = 0.0, self.upper[lane]

    @subroutine
    def threshold(self, summary: Any) -> Any:
        """The upper bound that a cut needs, as a float32, if it may be the best or tie with that."""
        lower = simd.load(self.lower, 0, WIDE)
        for first in range(WIDE, len(self.order), WIDE):
            lower = simd.maximum(lower, simd.load(self.lower, first, WIDE))
        tolerance = summary.tolerance / summary.impurity * (_SCALE / summary.weight) ** 2
        return np.float32(max(simd.largest(lower) * (1 - _ROUNDING) - 4 * tolerance, 0.0))

    @subroutine
    def count_candidates(self, threshold: float) -> tuple[int, int]:
        """The number of columns that reach `threshold`, and the lane of one."""
        n_candidates, lane = 0, 0
        for first in range(0, len(self.order), WIDE):
            reached = simd.bits(simd.load(self.upper, first, WIDE) >= threshold)
            n_candidates += ones_in(reached)
            lane = first + trailing_zeros(reached) if reached else lane
        return n_candidates, lane

    @subroutine
    def leaves_one_partition(self, n_rows: int, threshold: float, n_candidates: int, lane: int) -> bool:
        """Whether all the cuts that reach `threshold` divide the rows as that of `lane` does."""
        cut, faults = self.cuts[uint64(lane)], 0
        for first in range(0, len(self.order), WIDE):
            faults |= simd.bits(simd.load(self.rivals, first, WIDE) >= threshold)
            reached = simd.bits(simd.load(self.upper, first, WIDE) >= threshold)
            if reached and n_candidates > 1 and not faults:
                cuts, codes, ever, always = (
                    simd.load(self.cuts, first, WIDE),
                    self.codes[uint64(first) :],
                    0,
                    -1,
                )
                for i in range(n_rows):
                    differs = simd.bits(self._row(codes, i) <= cuts) ^ -int64(
                        self.codes[uint64(self.places[i] + lane)] <= cut
                    )
                    ever, always = ever | differs, always & differs
                faults |= reached & ever & ~always
        return faults == 0

    @subroutine
    def keep_candidates(self, columns: Array, start: int, stop: int, threshold: float) -> int:
        """Of the `columns` from `start` to `stop`, move those that reach `threshold` forward. Returns their end."""
        for i in range(start, stop):
            columns[uint64(start)] = column = columns[uint64(i)]
            start += self.upper[uint64(self.lanes[column])] >= threshold
        return start

    @subroutine
    def gather(self, n_rows: int, columns: Array, out: Int32s) -> tuple[Vector, Vector]:
        """As `Codes.gather`, from the copy, which is in cache and has its ranks applied."""
        lanes = simd.reinterpret(simd.gather(self.lanes, simd.load(columns, 0, LANES)), np.uint32)
        lowest = highest = simd.gather(self.codes[uint64(self.places[0]) :], lanes)
        for i in range(n_rows):
            four = simd.gather(self.codes[uint64(self.places[i]) :], lanes)
            simd.store(out, LANES * i, four)
            lowest, highest = simd.minimum(lowest, four), simd.maximum(highest, four)
        return lowest, highest

    @subroutine
    def copy_column(self, n_rows: int, column: int, bag: Bag) -> int:
        """Put a column in `bag.codes`, and return its best cut."""
        lane = self.lanes[uint64(column)]
        for i in range(n_rows):
            bag.codes[i] = self.codes[uint64(self.places[i] + lane)]
        return int64(self.cuts[uint64(lane)])
