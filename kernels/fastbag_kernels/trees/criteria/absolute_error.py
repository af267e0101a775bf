"""Absolute error, whose leaves hold weighted medians.

Put a node's rows in order of their targets. For each gap between neighbours, let the excess of a set of rows be
its weight below the gap minus its weight above. The set's error about its median is the sum over the gaps of
width * (weight - |excess|) / 2. So a split gains the sum of width * (|left excess| + |right excess| - |excess|) / 2.

A sweep instead keeps each child's median as rows move, which takes a step or two for each row.

Neither subtracts one error from another. A target beyond both children's medians adds nothing to a gain, so even
the largest outlier leaves it exact.
"""

from typing import Any, NamedTuple

import numpy as np

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Array, Floats, Int32s, Ints, int64, uint64
from ...compiler.machine import leading_zeros, trailing_zeros
from ...compiler.simd import Vector
from ..bag import Bag
from ..cuts import Cuts
from ..nodes import write_outputs
from ..sorting import LOW_HALF, Sorter

TIE = 2.0**-44  # An excess below this share of the node's weight is rounding, and counts as zero.
FAR = (
    2.0**8
)  # A distance that is this many times another would add more rounding error than a tolerance allows.

# A row of the node, in order of one output's targets.
SORTED_ROW = np.dtype(
    [
        ("target", "f8"),
        ("weight", "f8"),
        ("excess", "f8"),  # That of the node, at the gap above this row.
        ("row", "i4"),  # Its position in the node.
    ],
    align=True,
)
# A child in a sweep, for one output. Its median lies at or just above `place`, which need not be one of its rows.
CHILD = np.dtype(
    [
        ("place", "i8"),
        ("excess", "f8"),
        ("gain", "f8"),  # Its error about the node's median, less that about its own.
        (
            "furthest",
            "f8",
        ),  # The largest distance between the two medians since `gain` was last found afresh.
    ]
)


class MedianSummary(NamedTuple):
    start: int
    stop: int
    weight: float
    is_pure: bool
    impurity: float
    tolerance: float


class AbsoluteError(NamedTuple):
    """All arrays have a row for each output. It has no histograms, so it needs a `SweepSearch`."""

    targets: Floats  # Of the training rows.
    ranks: Int32s  # Their order, in which no two are equal.
    unit: float
    rows: Array  # SORTED_ROW.
    places: Int32s  # For each row of the node, its place in `rows`.
    members: Ints  # For the left and the right child in a sweep, a bit for each place.
    children: Array  # CHILD, for the left and the right.
    middles: Ints  # The place of the node's lower median.
    medians: Floats
    words: Ints
    sorter: Sorter

    @classmethod
    def allocate(cls, targets: Floats, ranks: Int32s, unit: float) -> "AbsoluteError":
        n_outputs, n_rows = targets.shape
        return cls(
            targets,
            ranks,
            unit,
            np.empty(targets.shape, SORTED_ROW),
            np.empty(targets.shape, np.int32),
            scratch(n_outputs * 2 * (n_rows // 64 + 1), np.int64).reshape(n_outputs, 2, -1),
            scratch(n_outputs * 2, CHILD).reshape(n_outputs, 2),
            scratch(n_outputs, np.int64),
            scratch(n_outputs),
            scratch(n_rows, np.int64, zeros=False),
            Sorter.allocate(n_rows),
        )

    @subroutine
    def summarise(self, bag: Bag, start: int, stop: int) -> MedianSummary:
        n_rows, weight, impurity, spread = stop - start, 0.0, 0.0, 0.0
        for i in range(n_rows):
            weight += bag.weights[uint64(start + i)]
        for output in range(len(self.rows)):
            rows = self.rows[output]
            self._sort(bag, start, n_rows, output)
            excess, n_below, n_to_half = -weight, 0, 0
            for place in range(n_rows):
                rows[place]["excess"] = excess = excess + 2 * rows[place]["weight"]
                n_below, n_to_half = n_below + (excess < -TIE * weight), n_to_half + (excess <= TIE * weight)
            low, high = rows[min(n_below, n_rows - 1)], rows[min(n_to_half, n_rows - 1)]
            error = 0.0
            for place in range(n_rows):
                error += rows[place]["weight"] * abs(rows[place]["target"] - low["target"])
            self.middles[output] = min(n_below, n_rows - 1)
            self.medians[output], impurity = (low["target"] + high["target"]) / 2, impurity + error
            spread += _spread(rows[:n_rows])
        # An outlier adds to the impurity but not to the rounding error. The second term is that of an excess.
        tolerance = 2.0**-42 * min(impurity, FAR * weight * spread) + 2.0**-48 * weight * spread
        return MedianSummary(start, stop, weight, spread == 0, impurity, tolerance)

    @subroutine
    def _sort(self, bag: Bag, start: int, n_rows: int, output: int) -> None:
        words, ranks, rows = self.words[:n_rows], self.ranks[output], self.rows[output]
        for i in range(n_rows):
            words[i] = int64(ranks[bag.rows[uint64(start + i)]]) << 32 | i
        self.sorter.sort(words, 64 - leading_zeros(len(ranks)))
        for place in range(n_rows):
            row, i = rows[place], words[place] & LOW_HALF
            row["target"] = self.targets[output, bag.rows[uint64(start + i)]]
            row["weight"], row["row"], self.places[output, uint64(i)] = (
                bag.weights[uint64(start + i)],
                i,
                place,
            )

    @subroutine
    def leaf_value(self, node: MedianSummary, items: Array, n_items: int) -> tuple[float, int]:
        if len(self.medians) == 1:
            return self.medians[0] * self.unit, n_items
        return write_outputs(self.medians, self.unit, items, n_items)

    @subroutine
    def max_gain(self, node: MedianSummary, bag: Bag) -> float:
        return node.impurity

    @subroutine
    def gains_at(self, node: MedianSummary, bag: Bag, cuts: Cuts) -> tuple[Any, Vector, Vector]:
        """The state is how far each child's median lies above the node's. It costs nothing if unused."""
        weight = gains = left_median = right_median = cuts.zeros()
        for i in range(node.stop - node.start):
            weight = simd.exact_multiply_add(cuts.goes_left(i), bag.weights[uint64(node.start + i)], weight)
        for output in range(len(self.rows)):
            rows, left = self.rows[output], 0.0 - weight
            for place in range(node.stop - node.start - 1):
                row = rows[place]
                left = simd.exact_multiply_add(cuts.goes_left(row["row"]), 2 * row["weight"], left)
                right, width = row["excess"] - left, rows[place + 1]["target"] - row["target"]
                # The term of the sum is the smaller excess if their signs differ, and otherwise exactly zero.
                gains += simd.where(left * right < 0.0, simd.minimum(abs(left), abs(right)), 0.0) * width
                own = _share_below_median(cuts.zeros() + row["excess"], TIE * node.weight)
                left_median += (_share_below_median(left, TIE * node.weight) - own) * width
                right_median += (_share_below_median(right, TIE * node.weight) - own) * width
        return (left_median, right_median), weight, gains

    @subroutine
    def child_values(self, node: MedianSummary, state: Any) -> tuple[Vector, Vector]:
        return (self.medians[0] + state[0]) * self.unit, (self.medians[0] + state[1]) * self.unit

    @subroutine
    def start_sweep(self, node: MedianSummary) -> float:
        """The state is the left child's weight."""
        n_words, n_over = (node.stop - node.start) >> 6, node.stop - node.start & 63
        for output in range(len(self.rows)):
            members, left, right = self.members[output], self.children[output, 0], self.children[output, 1]
            for word in range(n_words + 1):
                members[0, word], members[1, word] = 0, -1 if word < n_words else (1 << n_over) - 1
            left["place"] = right["place"] = middle = self.middles[output]
            left["gain"] = right["gain"] = left["furthest"] = right["furthest"] = 0.0
            left["excess"], right["excess"] = 0.0, self.rows[output, uint64(middle)]["excess"]
        return 0.0

    @subroutine
    def move_row_left(
        self, node: MedianSummary, bag: Bag, state: float, position: int
    ) -> tuple[float, float, float]:
        weight, gain = bag.weights[uint64(node.start + position)], 0.0
        for output in range(len(self.rows)):
            rows, place = (
                self.rows[output][: node.stop - node.start],
                int64(self.places[output, uint64(position)]),
            )
            members, children, middle = self.members[output], self.children[output], self.middles[output]
            gain += _toggle(rows, middle, members[0], children[0], place, weight)
            gain += _toggle(rows, middle, members[1], children[1], place, -weight)
        return state + weight, state + weight, gain

    @subroutine
    def swept_values(self, node: MedianSummary, state: float) -> tuple[float, float]:
        rows, tie = self.rows[0][: node.stop - node.start], TIE * node.weight
        left = _median(rows, self.members[0, 0], self.children[0, 0], tie)
        return left * self.unit, _median(rows, self.members[0, 1], self.children[0, 1], tie) * self.unit

    @subroutine
    def count_channels(self, node: MedianSummary) -> int:
        return len(self.rows)

    @subroutine
    def rows_of(self, node: MedianSummary, channel: int) -> tuple[int, int]:
        return 0, node.stop - node.start

    @subroutine
    def amount(self, node: MedianSummary, bag: Bag, channel: int, row: int) -> float:
        """Categories are ordered by how much of their weight is above the node's median, which no outlier sways."""
        own = self.rows[channel, uint64(self.places[channel, uint64(row)])]
        return own["weight"] * np.sign(own["target"] - self.medians[channel])


@subroutine
def _spread(rows: Array) -> float:
    """The range of the middle half of the targets, or of as many more as it takes for two to differ."""
    n_outside = len(rows) // 4
    while n_outside and rows[n_outside]["target"] == rows[len(rows) - 1 - n_outside]["target"]:
        n_outside //= 2
    return rows[len(rows) - 1 - n_outside]["target"] - rows[n_outside]["target"]


@subroutine
def _share_below_median(excess: Vector, tie: float) -> Vector:
    """The share of a gap that lies below the median."""
    return simd.where(excess < -tie, 1.0, simd.where(excess <= tie, 0.5, 0.0))


@subroutine
def _next_member(members: Ints, place: int, n_places: int) -> int:
    """The first member above `place`, or `n_places` if there is none."""
    word = place >> 6
    bits = members[uint64(word)] & -2 << (place & 63)
    while bits == 0:
        word += 1
        if word << 6 >= n_places:
            return n_places
        bits = members[uint64(word)]
    return (word << 6) + trailing_zeros(bits)


@subroutine
def _last_member(members: Ints, place: int) -> int:
    """The last member at or below `place`, or -1 if there is none."""
    word, bits = place >> 6, 0
    if place >= 0:
        bits = members[uint64(word)] & ~(-2 << (place & 63))
    while bits == 0:
        word -= 1
        if word < 0:
            return -1
        bits = members[uint64(word)]
    return (word << 6) + 63 - leading_zeros(bits)


@subroutine
def _toggle(rows: Array, middle: int, members: Ints, child: Any, place: int, weight: float) -> float:
    """Add a row to a child, or take it out with a negative weight. Returns the child's new gain."""
    members[uint64(place >> 6)] ^= 1 << (place & 63)
    at, target = child["place"], rows[uint64(child["place"])]["target"]
    median = rows[uint64(middle)]["target"]
    between = min(max(rows[uint64(place)]["target"], min(target, median)), max(target, median))
    gain = child["gain"] + weight * (abs(between - median) - abs(between - target))
    excess = child["excess"] + (weight if place <= at else -weight)
    if excess < 0:
        while excess < 0:
            following = _next_member(members, at, len(rows))
            if following == len(rows):
                break
            at, row = following, rows[uint64(following)]
            gain, target = gain - excess * (row["target"] - target), row["target"]
            excess += 2 * row["weight"]
    else:
        last = _last_member(members, at)
        while last >= 0:
            at, row = last, rows[uint64(last)]
            gain, target = gain + excess * (target - row["target"]), row["target"]
            if excess <= 2 * row["weight"]:
                break
            last = _last_member(members, at - 1)
            excess -= 2 * row["weight"] if last >= 0 else 0.0
    furthest = max(child["furthest"], abs(target - median))
    if furthest > FAR * abs(target - median):
        gain, furthest = _gain_afresh(rows, middle, members, at, excess), abs(target - median)
    child["place"], child["excess"], child["gain"], child["furthest"] = at, excess, gain, furthest
    return gain


@subroutine
def _gain_afresh(rows: Array, middle: int, members: Ints, at: int, excess: float) -> float:
    """A child's gain, from its rows between the two medians."""
    median = rows[uint64(middle)]["target"]
    gain = excess * (median - rows[uint64(at)]["target"])
    if rows[uint64(at)]["target"] != median:
        for place in range(min(at, middle) + 1, max(at, middle) + 1):
            is_member, row = members[uint64(place >> 6)] >> (place & 63) & 1, rows[uint64(place)]
            gain += 2 * is_member * row["weight"] * abs(row["target"] - median)
    return gain


@subroutine
def _median(rows: Array, members: Ints, child: Any, tie: float) -> float:
    """Where a gap divides the child's weight in halves, its middle."""
    low = high = max(_last_member(members, child["place"]), 0)
    if child["excess"] <= tie:
        high = min(_next_member(members, low, len(rows)), len(rows) - 1)
    elif child["excess"] - 2 * rows[uint64(low)]["weight"] >= -tie:
        low = max(_last_member(members, low - 1), 0)
    return (rows[uint64(low)]["target"] + rows[uint64(high)]["target"]) / 2
