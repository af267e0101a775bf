"""Path-dependent TreeSHAP for a block of rows, in one pass over a tree.

Let each feature of a row be known with probability t. A split sends the row its own way if the feature is known,
and otherwise both ways in proportion to the training weight. A feature's Shapley value is the derivative of the
expected prediction by that feature's probability, integrated over t from 0 to 1 (Owen, 1972). The integrand is a
polynomial, so it is evaluated at Gauss-Legendre points.

Take a split whose first child has the share r of its weight. Earlier splits on the same feature let through the
share z of the weight, and either let the row through or do not. Then, with f = t + (1 - t) z,

    surprise = (1 if the row goes to the first child, else 0) - r, or 0 if the row was not let through,
    chance of the first child = r + surprise t / f,
    derivative = surprise z / f² × chance of reaching the split × (first child's mean - second child's mean).

Chances of reaching go down the tree, and means come up. They are probabilities and weighted means of leaves, so
no error is amplified at any depth. Rows lie in the lanes of vectors, and never affect one another.
"""

from typing import NamedTuple

import numpy as np

from ..compiler import scratch, simd, subroutine
from ..compiler.dtypes import Array, Floats, Ints, int64, uint64
from ..compiler.machine import choose, trailing_zeros
from ..compiler.simd import Vector
from ..trees.nodes import Tree, child_pair, is_leaf, left_child, missing_goes_left, sibling
from ..voting.votes import add_vote
from .sides import Encoding, goes_right

LANES = 8
MOST_OUTPUTS = 64  # In one pass: a bit of a word for each.

# One for each split on the way to the current node, from level 1. Level 0 stands for no split.
LEVEL = np.dtype(
    [
        ("share", "<f8"),
        ("cover", "<f8"),  # The z of a later split on the same feature.
        ("feature", "<i8"),
        ("earlier", "<i8"),  # The level of the last split on the same feature.
        ("second", "<i8"),  # The position of the second child, or 0 once that is being visited.
    ],
    align=True,
)


class Quadrature(NamedTuple):
    """Points between 0 and 1, and their weights. Points of no weight pad them to whole vectors."""

    points: Floats
    weights: Floats
    size: int

    @subroutine
    def factors(self, point: int, cover: float) -> tuple[Vector, Vector]:
        """For a vector of points, t / f, and z / f² times the point's weight."""
        t = simd.load(self.points, point, LANES)
        inverse = 1.0 / (t + (1.0 - t) * cover)
        return t * inverse, simd.load(self.weights, point, LANES) * cover * inverse * inverse


class Block(NamedTuple):
    """Some rows, and the outputs that are being explained."""

    columns: Floats  # By encoded column and row.
    hidden: (
        Floats  # For each row, a feature that is never known, or -1. Its splits never let the row through.
    )
    values: Floats  # By feature, output and row.
    n_rows: int  # A multiple of LANES.
    first_output: int
    n_outputs: int


class _Subtrees(NamedTuple):
    """A stack of the subtrees whose parents are not finished. Larger children go first, so it stays short.

    A subtree has means only for the outputs that some leaf of it votes for, which near the leaves are few classes.
    """

    means: Floats  # A vector of zeros, and then a slot for each subtree and output.
    outputs: Ints  # For each subtree, a bit for each output that it has.
    is_split: Ints  # For each subtree, -1 for a split and 0 for a leaf.
    slot_size: int  # One vector for a leaf's vote, and then a split's mean for each row and point.
    n_slots: int  # For each subtree.

    @subroutine
    def slot(self, subtree: int, output: int) -> int:
        return LANES + (subtree * self.n_slots + output) * self.slot_size

    @subroutine
    def locate(self, subtree: int, output: int) -> tuple[int, int]:
        """Where some means start, and a mask for offsets from there. It is 0 if one vector serves for all."""
        has_output = -(self.outputs[uint64(subtree)] >> output & 1)
        varies = self.is_split[uint64(subtree)] & has_output
        return self.slot(subtree, output) + (LANES & varies) & has_output, varies


class _LeafVotes(NamedTuple):
    """Takes the place of `Totals`, to put a leaf on the stack."""

    subtrees: _Subtrees
    first_output: int
    n_outputs: int

    @subroutine
    def add(self, subtree: int, output: int, amount: float) -> None:
        own = output - self.first_output
        is_wanted = uint64(own) < uint64(self.n_outputs)
        slot = self.subtrees.slot(subtree, choose(is_wanted, own, self.n_outputs))  # Or the spare slot.
        simd.store(self.subtrees.means, slot, simd.splat(amount, LANES))
        self.subtrees.outputs[uint64(subtree)] |= int64(is_wanted) << (own & MOST_OUTPUTS - 1)


class TreeShap(NamedTuple):
    encoding: Encoding
    last_levels: Ints  # For each feature, the level of the last split on it.
    levels: Array
    # By level and row.
    is_through: Floats  # 1 if the splits on this level's feature let the row through, and otherwise 0.
    surprises: Floats
    # By level and point, the two `Quadrature.factors`.
    gains: Floats
    slopes: Floats
    # By level, vector of rows, point and lane.
    reaches: Floats
    subtrees: _Subtrees

    @classmethod
    def allocate(
        cls, encoding: Encoding, depth: int, n_nodes: int, n_rows: int, n_points: int, n_outputs: int
    ) -> "TreeShap":
        """The sizes are the largest that will come."""
        n_levels, n_subtrees, n_cells = depth + 2, n_nodes.bit_length() + 1, n_rows * n_points
        levels, is_through = np.zeros(n_levels, LEVEL), scratch(n_levels * n_rows)
        levels["cover"][0] = is_through[:n_rows] = 1.0
        n_slots, slot_size = min(n_outputs, MOST_OUTPUTS) + 1, LANES + n_cells
        means = scratch(LANES + n_subtrees * n_slots * slot_size)
        outputs, is_split = scratch(n_subtrees, np.int64), scratch(n_subtrees, np.int64)
        return cls(
            encoding,
            last_levels=scratch(len(encoding.owners), np.int64),
            levels=levels,
            is_through=is_through,
            surprises=scratch(n_levels * n_rows),
            gains=scratch(n_levels * (n_points + LANES)),
            slopes=scratch(n_levels * (n_points + LANES)),
            reaches=scratch(n_levels * n_cells),
            subtrees=_Subtrees(means, outputs, is_split, slot_size, n_slots),
        )

    @subroutine
    def add_tree(
        self, tree: Tree, leaf_kind: int, hard: bool, branches: Array, rule: Quadrature, block: Block
    ) -> None:
        """Add a tree's Shapley values to the block's."""
        subtrees, n_cells = self.subtrees, block.n_rows * rule.size
        for cell in range(n_cells, 2 * n_cells, LANES):
            simd.store(self.reaches, cell, simd.splat(1.0, LANES))
        position, level, top = 0, 0, -1
        while True:
            if not is_leaf(tree.nodes[uint64(position)]):
                level += 1
                position = self._open_split(level, tree, position, branches, rule, block)
                if not is_leaf(tree.nodes[uint64(position)]):
                    self._reach_first(level, rule, block)
                continue
            top += 1
            subtrees.outputs[uint64(top)] = subtrees.is_split[uint64(top)] = 0
            add_vote(
                tree,
                position,
                leaf_kind,
                hard,
                _LeafVotes(subtrees, block.first_output, block.n_outputs),
                top,
            )
            while level and not self.levels[uint64(level)]["second"]:
                top -= 1
                self._close_split(level, top, rule, block)
                level -= 1
            if level == 0:
                return
            split = self.levels[uint64(level)]
            position, split["second"] = split["second"], 0
            if not is_leaf(tree.nodes[uint64(position)]):
                self._reach_second(level, rule, block)

    @subroutine
    def _open_split(
        self, level: int, tree: Tree, position: int, branches: Array, rule: Quadrature, block: Block
    ) -> int:
        """Fill in a level. Returns the position of the first child."""
        node, split = tree.nodes[uint64(position)], self.levels[uint64(level)]
        branch, column = branches[child_pair(node)], int64(node["feature"])
        feature = int64(self.encoding.owners[uint64(column)])
        n_categories = self.encoding.n_categories[uint64(column)]
        share, is_right_first = branch["share"], int64(branch["is_right_first"])
        earlier, first = self.last_levels[uint64(feature)], left_child(node) + is_right_first
        cover, self.last_levels[uint64(feature)] = self.levels[uint64(earlier)]["cover"], level
        split["share"], split["cover"], split["feature"] = share, cover * share, feature
        split["earlier"], split["second"] = earlier, sibling(first)

        for point in range(0, rule.size, LANES):
            gains, slopes = rule.factors(point, cover)
            simd.store(self.gains, level * len(rule.points) + point, gains)
            simd.store(self.slopes, level * len(rule.points) + point, slopes)

        n_rows, threshold = block.n_rows, node["value"]
        if_left, if_right = 1.0 - is_right_first, 1.0 * is_right_first
        if_missing = 1.0 * (is_right_first ^ missing_goes_left(node))
        for row in range(n_rows if n_categories else 0):
            x = block.columns[uint64(column * n_rows + row)]
            is_right = goes_right(tree, position, n_categories, x)
            self.surprises[uint64(level * n_rows + row)] = is_right == is_right_first
        for row in range(0, n_rows, LANES):
            if n_categories:
                goes_first = simd.load(self.surprises, level * n_rows + row, LANES)
            else:
                xs = simd.load(block.columns, column * n_rows + row, LANES)
                goes_first = simd.where(xs <= threshold, if_left, simd.where(xs == xs, if_right, if_missing))
            was_through = simd.load(self.is_through, earlier * n_rows + row, LANES)
            was_through = simd.where(simd.load(block.hidden, row, LANES) == feature, 0.0, was_through)
            simd.store(self.is_through, level * n_rows + row, was_through * goes_first)
            simd.store(self.surprises, level * n_rows + row, was_through * (goes_first - share))
        return first

    @subroutine
    def _reach_first(self, level: int, rule: Quadrature, block: Block) -> None:
        share, n_cells = self.levels[uint64(level)]["share"], block.n_rows * rule.size
        cell, first_point = level * n_cells, level * len(rule.points)
        for row in range(0, block.n_rows, LANES):
            surprise = simd.load(self.surprises, level * block.n_rows + row, LANES)
            for point in range(first_point, first_point + rule.size):
                chance = share + surprise * self.gains[uint64(point)]
                simd.store(self.reaches, cell + n_cells, chance * simd.load(self.reaches, cell, LANES))
                cell += LANES

    @subroutine
    def _reach_second(self, level: int, rule: Quadrature, block: Block) -> None:
        """The second child gets what the first did not. Since it is a split, so was the first."""
        split, n_rows, n_cells = self.levels[uint64(level)], block.n_rows, block.n_rows * rule.size
        split["cover"] = self.levels[uint64(split["earlier"])]["cover"] * (1.0 - split["share"])
        _complement(self.is_through, split["earlier"] * n_rows, level * n_rows, n_rows)
        _complement(self.reaches, level * n_cells, (level + 1) * n_cells, n_cells)

    @subroutine
    def _close_split(self, level: int, top: int, rule: Quadrature, block: Block) -> None:
        """Credit the split's feature, and replace its children, at `top` and above, by the split."""
        split, subtrees, n_rows = self.levels[uint64(level)], self.subtrees, block.n_rows
        share, feature, means = split["share"], split["feature"], subtrees.means
        first_cell, first_point = level * n_rows * rule.size, level * len(rule.points)
        remaining = outputs = subtrees.outputs[uint64(top)] | subtrees.outputs[uint64(top + 1)]
        while remaining:
            output, remaining = trailing_zeros(remaining), remaining & remaining - 1
            first, first_varies = subtrees.locate(top, output)
            second, second_varies = subtrees.locate(top + 1, output)
            own, place, cell = (
                subtrees.slot(top, output) + LANES,
                (feature * block.n_outputs + output) * n_rows,
                0,
            )
            for row in range(0, n_rows, LANES):
                surprise, integral = (
                    simd.load(self.surprises, level * n_rows + row, LANES),
                    simd.splat(0.0, LANES),
                )
                for point in range(first_point, first_point + rule.size):
                    mean = simd.load(means, second + (cell & second_varies), LANES)
                    difference = simd.load(means, first + (cell & first_varies), LANES) - mean
                    reach = simd.load(self.reaches, first_cell + cell, LANES)
                    integral += self.slopes[uint64(point)] * reach * difference
                    chance = share + surprise * self.gains[uint64(point)]
                    simd.store(means, own + cell, mean + chance * difference)
                    cell += LANES
                value = simd.load(block.values, place + row, LANES)
                simd.store(block.values, place + row, value + surprise * integral)
        subtrees.outputs[uint64(top)], subtrees.is_split[uint64(top)] = outputs, -1
        self.last_levels[uint64(feature)] = split["earlier"]


@subroutine
def _complement(array: Floats, whole: int, part: int, size: int) -> None:
    """Replace the `size` items from `part` by what they leave of those from `whole`."""
    for i in range(0, size, LANES):
        simd.store(array, part + i, simd.load(array, whole + i, LANES) - simd.load(array, part + i, LANES))
