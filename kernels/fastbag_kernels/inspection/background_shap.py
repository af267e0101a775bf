"""SHAP values against background rows, for a block of rows and up to 128 of those, in one pass over a tree.

Mix a row with a background row, by taking each feature from one or the other. A row *fails* a feature if some
split on it, on the way to a leaf, sends the row the other way. Some mixture reaches the leaf unless both rows fail
the same feature, and the two are then *partners* there. If the background row fails a features and the row fails
b, the one mixture that matters takes the first from the row and the second from the background, so

    each of the a features gains the leaf's vote times (a - 1)! b! / (a + b)!,
    each of the b features loses the leaf's vote times (b - 1)! a! / (a + b)!.

Failures and partners are bits, which go down the tree with the rows in the lanes of vectors. Few pairs are partners
at any leaf, so those are taken one by one. Each feature on the way has a *slot*, which makes what a pair adds to
all of them one vector.
"""

from typing import NamedTuple

import numpy as np

from ..compiler import scratch, simd, subroutine
from ..compiler.dtypes import Array, Floats, Ints, int64, uint64
from ..compiler.machine import choose, trailing_zeros
from ..compiler.simd import Vector
from ..trees.nodes import SECOND_CLASS, Tree, is_leaf, left_child, missing_goes_left
from ..voting.votes import add_vote
from .shap import LANES
from .sides import Encoding, goes_right

WORD = 64  # Bits.
MOST_PARTNERS = 2 * WORD
SLOT_LANES = 16
_SLOT_BITS = tuple(1 << slot for slot in range(SLOT_LANES))

# The words that a node has for each row: a bit for each background row, a count, and a bit for each slot.
PARTNERS, N_FAILED, FAILED = 0, 2, 3

# One for each split on the way to the current node, from level 1. Level 0 stands for no split.
LEVEL = np.dtype(
    [
        ("position", "<i8"),
        ("slot", "<i8"),
        ("n_slots", "<i8"),  # Those in use below the split.
        ("side", "<i8"),  # The child that is being visited: 0 for the left and 1 for the right.
    ],
    align=True,
)


def shapley_weights(n_slots: int) -> Floats:
    """At [a, b], (a - 1)! b! / (a + b)!, or 0 if a is."""
    a, b = np.arange(1.0, n_slots + 1)[:, None], np.arange(1.0, n_slots + 1)
    weights = np.zeros((n_slots + 1, n_slots + 1))
    weights[1:] = np.cumprod(np.hstack([1 / a, b / (a + b)]), axis=1)
    return weights


def _round_up(size: int, step: int) -> int:
    return -(-size // step) * step


class _LeafVotes(NamedTuple):
    """Takes the place of `Totals`, to add a leaf's votes to the sums of the rows that are listed."""

    listed: Ints
    credits: Floats
    sums: Floats
    first_output: int
    n_slots: int

    @subroutine
    def add(self, n_listed: int, output: int, amount: float) -> None:
        if output < self.first_output:
            return
        for vector in range(-(-self.n_slots // SLOT_LANES)):
            sums, credits = self.sums[output - self.first_output, vector], self.credits[vector]
            for i in range(n_listed):
                place = self.listed[uint64(i)] * SLOT_LANES
                credit = simd.load(credits, i * SLOT_LANES, SLOT_LANES)
                simd.store(sums, place, simd.load(sums, place, SLOT_LANES) + amount * credit)


class BackgroundShap(NamedTuple):
    """Where an array has all the rows, the first MOST_PARTNERS of them are those of the background."""

    encoding: Encoding
    weights: Floats  # The `shapley_weights`.
    first_output: int  # Those before it are not explained.
    n_used: int  # Of all the rows, a multiple of LANES. The rest pad them to a multiple of WORD.
    columns: Floats  # By encoded column, for all the rows.
    levels: Array
    sides: Ints  # By level, for all the rows: -1 if it goes right, and otherwise 0.
    states: Ints  # By level, for the child that is being visited: its PARTNERS and so on, for all the rows.
    listed: Ints  # The rows that have partners in a node.
    credits: Floats  # By vector of slots, listed row and lane, for a vote of 1.
    # A pass leaves these as it found them.
    slots: Ints  # For each feature, its slot or -1.
    sums: Floats  # By output, vector of slots, row and lane: what the slot's feature is still owed.

    @classmethod
    def allocate(
        cls, encoding: Encoding, weights: Floats, outputs: range, depth: int, n_rows: int
    ) -> "BackgroundShap":
        """The sizes are the largest that will come."""
        n_slots, n_all = max(len(weights) - 1, 1), MOST_PARTNERS + _round_up(n_rows, WORD)
        n_vectors, n_words = -(-n_slots // SLOT_LANES), FAILED + -(-n_slots // WORD)
        by_row = n_rows, SLOT_LANES
        return cls(
            encoding,
            weights,
            outputs.start,
            n_used=MOST_PARTNERS + _round_up(n_rows, LANES),
            columns=scratch(len(encoding.owners) * n_all).reshape(-1, n_all),
            levels=np.zeros(depth + 1, LEVEL),
            sides=scratch((depth + 1) * n_all, np.int64).reshape(-1, n_all),
            states=scratch((depth + 1) * n_words * n_all, np.int64).reshape(-1, n_words, n_all),
            listed=scratch(n_rows, np.int64),
            credits=scratch(n_rows * SLOT_LANES * n_vectors).reshape(-1, *by_row),
            slots=np.full(len(encoding.owners), -1),
            sums=scratch(n_rows * SLOT_LANES * n_vectors * len(outputs)).reshape(-1, n_vectors, *by_row),
        )

    @subroutine
    def load(self, rows: Floats, background: Floats) -> None:
        for column in range(len(self.columns)):
            for row in range(len(background)):
                self.columns[column, row] = background[row, column]
            for row in range(len(rows)):
                self.columns[column, MOST_PARTNERS + row] = rows[row, column]
        for word in range(2):
            n_partners = len(background) - word * WORD
            everyone = (1 << max(n_partners, 0)) - 1 if n_partners < WORD else -1
            for row in range(self.n_used - MOST_PARTNERS):
                self.states[0, PARTNERS + word, MOST_PARTNERS + row] = everyone if row < len(rows) else 0

    @subroutine
    def add_tree(self, tree: Tree, leaf_kind: int, hard: bool, values: Floats) -> None:
        """Add to `values`, by row, feature and output, a tree's Shapley values against each background row."""
        level, position = 0, 0
        while True:
            node = tree.nodes[uint64(position)]
            is_idle = is_leaf(node) and leaf_kind == SECOND_CLASS and node["value"] == 0
            is_reached = not is_idle and (level == 0 or self._enter_child(level))
            if is_reached and not is_leaf(node):
                level += 1
                self._open_split(level, tree, position)
                position = left_child(node)
                continue
            if is_reached:
                n_listed, n_slots = self._list_rows(level), self.levels[uint64(level)]["n_slots"]
                self._weigh_partners(self.states[level], n_listed, n_slots)
                votes = _LeafVotes(self.listed, self.credits, self.sums, self.first_output, n_slots)
                add_vote(tree, position, leaf_kind, hard, votes, n_listed)
            while self.levels[uint64(level)]["side"]:
                self._close_split(level, tree, values)
                level -= 1
            if level == 0:
                return
            split = self.levels[uint64(level)]
            position, split["side"] = left_child(tree.nodes[uint64(split["position"])]) + 1, 1

    @subroutine
    def _open_split(self, level: int, tree: Tree, position: int) -> None:
        """Give the split's feature a slot, and find which way every row goes."""
        node, split = tree.nodes[uint64(position)], self.levels[uint64(level)]
        feature = uint64(self.encoding.owners[node["feature"]])
        n_slots = self.levels[uint64(level - 1)]["n_slots"]
        self.slots[feature] = slot = self.slots[feature] if self.slots[feature] >= 0 else n_slots
        split["position"] = position
        split["slot"] = slot
        split["n_slots"] = max(n_slots, slot + 1)
        split["side"] = 0
        column, sides, threshold = self.columns[node["feature"]], self.sides[uint64(level)], node["value"]
        n_categories = self.encoding.n_categories[node["feature"]]
        if_missing = int64(missing_goes_left(node)) - 1
        if n_categories:
            for row in range(self.n_used):
                sides[row] = -int64(goes_right(tree, position, n_categories, column[row]))
            return
        for row in range(0, self.n_used, LANES):
            xs = simd.load(column, row, LANES)
            simd.store(sides, row, simd.where(xs <= threshold, 0, simd.where(xs == xs, -1, if_missing)))

    @subroutine
    def _enter_child(self, level: int) -> bool:
        """Fill in the states of a split's child. Returns whether any row has a partner there."""
        split, n_all = self.levels[uint64(level)], self.columns.shape[1]
        above = self.states[uint64(level - 1)]
        own = self.states[uint64(level)]
        sides = self.sides[uint64(level)]
        word, bit, side = FAILED + (split["slot"] >> 6), int64(1) << (split["slot"] & 63), -split["side"]
        for other in range(FAILED, len(own)):
            for row in range(0, self.n_used if other != word else 0, LANES):
                simd.store(own, other * n_all + row, simd.load(above, other * n_all + row, LANES))
        low_failed, high_failed, any_partners = 0, 0, simd.splat(0, LANES)
        for row in range(0, WORD, LANES):
            low_failed |= simd.bits(_fail(above, own, sides, side, word, bit, row)) << row
            high_failed |= simd.bits(_fail(above, own, sides, side, word, bit, WORD + row)) << row
        for row in range(MOST_PARTNERS, self.n_used, LANES):
            fails = _fail(above, own, sides, side, word, bit, row)
            for place, failed in (row, low_failed), (n_all + row, high_failed):
                partners = simd.load(above, PARTNERS * n_all + place, LANES) & simd.where(fails, ~failed, -1)
                simd.store(own, PARTNERS * n_all + place, partners)
                any_partners |= partners
        return simd.bits(any_partners != 0) != 0

    @subroutine
    def _list_rows(self, level: int) -> int:
        n_listed = 0
        low = self.states[uint64(level), PARTNERS]
        high = self.states[uint64(level), PARTNERS + 1]
        for first in range(MOST_PARTNERS, self.n_used, WORD):
            mask = simd.bits(simd.load(low, first, WORD) | simd.load(high, first, WORD) != 0)
            while mask:
                self.listed[uint64(n_listed)] = first - MOST_PARTNERS + trailing_zeros(mask)
                n_listed, mask = n_listed + 1, mask & mask - 1
        return n_listed

    @subroutine
    def _weigh_partners(self, state: Ints, n_listed: int, n_slots: int) -> None:
        """Find the credits of the rows in a leaf."""
        for slot in range(0, n_slots, SLOT_LANES):
            failed, bits = state[FAILED + slot // WORD], simd.lanes(_SLOT_BITS) << slot % WORD
            credits = self.credits[slot // SLOT_LANES]
            for i in range(n_listed):
                row = uint64(MOST_PARTNERS + self.listed[uint64(i)])
                gains = simd.splat(0.0, SLOT_LANES)
                loss = 0.0
                low, high, b = state[PARTNERS, row], state[PARTNERS + 1, row], uint64(state[N_FAILED, row])
                while low | high:
                    partner = uint64(choose(low != 0, trailing_zeros(low), WORD + trailing_zeros(high)))
                    low, high = low & low - 1, high & high - (low == 0)
                    a = uint64(state[N_FAILED, partner])
                    gains += simd.where(bits & failed[partner] != 0, self.weights[a, b], 0.0)
                    loss += self.weights[b, a]
                simd.store(credits, i * SLOT_LANES, simd.where(bits & failed[row] != 0, -loss, gains))

    @subroutine
    def _close_split(self, level: int, tree: Tree, values: Floats) -> None:
        """If the split was the first on its feature, credit the feature and free the slot."""
        split = self.levels[uint64(level)]
        if split["n_slots"] == self.levels[uint64(level - 1)]["n_slots"]:
            return
        feature = uint64(self.encoding.owners[tree.nodes[uint64(split["position"])]["feature"]])
        self.slots[feature] = -1
        n_listed, lane = self._list_rows(level - 1), uint64(split["slot"] % SLOT_LANES)
        for output in range(len(self.sums)):
            sums = self.sums[output, split["slot"] // SLOT_LANES]
            for i in range(n_listed):
                row = uint64(self.listed[uint64(i)])
                values[row, feature, uint64(self.first_output + output)] += sums[row, lane]
                sums[row, lane] = 0.0


@subroutine
def _fail(above: Ints, own: Ints, sides: Ints, side: int, word: int, bit: int, row: int) -> Vector:
    """Set a slot's bit for the rows of a vector that go the other way. Returns the mask of those that have it."""
    n_all, strays = above.shape[1], simd.load(sides, row, LANES) ^ side
    before = simd.load(above, word * n_all + row, LANES)
    after, n_failed = before | strays & bit, simd.load(above, N_FAILED * n_all + row, LANES)
    simd.store(own, word * n_all + row, after)
    simd.store(own, N_FAILED * n_all + row, simd.where(after == before, n_failed, n_failed + 1))
    return after & bit != 0
