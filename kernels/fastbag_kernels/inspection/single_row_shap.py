"""The sums of `shap.py` for one row, in the same order, where a leaf's vote is its value.

With one row, a walk spends most of its time finding its way. This makes two passes over a list of the splits
instead, with no branch that the processor cannot foresee, and with the points in the lanes of vectors.
"""

from typing import Any, NamedTuple

from ..compiler import scratch, simd, subroutine
from ..compiler.dtypes import Array, Floats, Int32s, int64, uint64
from ..compiler.machine import prefetch
from ..compiler.simd import Vector
from ..trees.nodes import Tree, child_pair, is_leaf, leaf_sign, left_child, sibling
from .covers import first_child
from .shap import LANES, Quadrature
from .sides import Encoding, goes_right


class SingleRowShap(NamedTuple):
    encoding: Encoding
    # For each node, of the splits on its parent's feature: the share that they let through, and whether the row is.
    covers: Floats
    is_through: Floats
    surprises: Floats  # For each split.
    factors: Floats  # For each split and vector of points, the first child's chances and then the integral's weights.
    stack: Floats  # By split and point: chances of reaching on the way down, and means on the way up.

    @classmethod
    def allocate(cls, encoding: Encoding, depth: int, n_nodes: int, n_points: int) -> "SingleRowShap":
        """The sizes are the largest that will come. `n_points` includes the padding."""
        n_stacked = (depth + 3) * n_points
        # One allocation serves all, since five would take a quarter of the time of a small call.
        block = scratch(n_stacked + (n_points + 3) * n_nodes, zeros=False)
        stack, by_node = block[:n_stacked], block[n_stacked:].reshape(-1, n_nodes)
        stack[:], by_node[-3:, 0] = 0.0, 1.0
        return cls(encoding, by_node[-3], by_node[-2], by_node[-1], by_node[:-3].ravel(), stack)

    @subroutine
    def send_down(self, tree: Tree, branches: Array, order: Int32s, rule: Quadrature, row: Floats) -> None:
        width, top = len(rule.points), 0
        for point in range(0, rule.size, LANES):
            simd.store(self.stack, point, simd.splat(1.0, LANES))
        for i in range(len(order) - 1, -1, -1):
            position = int64(order[uint64(i)])
            node = tree.nodes[uint64(position)]
            branch, first, column = branches[child_pair(node)], first_child(node, branches), node["feature"]
            share, earlier, second = branch["share"], uint64(branch["earlier"]), sibling(first)
            is_right = goes_right(tree, position, self.encoding.n_categories[column], row[column])
            goes_first = 1.0 * (left_child(node) + is_right == first)
            cover, was_through = self.covers[earlier], self.is_through[earlier]
            self.covers[uint64(first)], self.covers[uint64(second)] = cover * share, cover * (1.0 - share)
            self.is_through[uint64(first)] = was_through * goes_first
            self.is_through[uint64(second)] = was_through * (1.0 - goes_first)
            self.surprises[uint64(i)] = surprise = was_through * (goes_first - share)
            for point in range(0, rule.size, LANES):
                gains, slopes = rule.factors(point, cover)
                chance, reach = share + surprise * gains, simd.load(self.stack, top + point, LANES)
                simd.store(self.factors, 2 * (i * width + point), chance)
                simd.store(self.factors, 2 * (i * width + point) + LANES, slopes * reach)
                simd.store(self.stack, top + point, chance * reach)
                simd.store(self.stack, top + width + point, reach - chance * reach)
            # The first child is a leaf only if the second is too.
            top += width * (1 - is_leaf(tree.nodes[uint64(first)]) - is_leaf(tree.nodes[uint64(second)]))

    @subroutine
    def send_up(
        self, tree: Tree, branches: Array, order: Int32s, rule: Quadrature, values: Floats, following: Tree
    ) -> None:
        """Add the tree's Shapley values to `values`, and meanwhile fetch the following tree into cache."""
        width, top = len(rule.points), -len(rule.points)
        for i in range(len(order)):
            prefetch(following.nodes, 2 * i)
            prefetch(branches, len(order) + i)
            node = tree.nodes[uint64(order[i])]
            position, integral = first_child(node, branches), 0.0
            first, second = tree.nodes[uint64(position)], tree.nodes[uint64(sibling(position))]
            top += width * (is_leaf(first) + is_leaf(second) - 1)
            for point in range(0, rule.size, LANES):
                mean = self._mean(second, top + width + point)
                difference, place = self._mean(first, top + point) - mean, 2 * (i * width + point)
                simd.store(self.stack, top + point, mean + simd.load(self.factors, place, LANES) * difference)
                terms = simd.load(self.factors, place + LANES, LANES) * difference
                for lane in range(LANES):
                    integral += terms[lane]
            values[self.encoding.owners[node["feature"]]] += self.surprises[i] * integral

    @subroutine
    def _mean(self, node: Any, place: int) -> Vector:
        is_stacked = simd.splat(leaf_sign(node), LANES) >= 0
        return simd.where(is_stacked, simd.load(self.stack, place, LANES), node["value"])
