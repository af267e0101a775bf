"""The tasks that find SHAP values: for blocks of rows, for rows one by one, and against background rows."""

from typing import NamedTuple

from ..compiler import kernel, subroutine
from ..compiler.dtypes import Array, Floats, Int32s, Ints, uint64
from ..inspection.background_shap import MOST_PARTNERS, BackgroundShap
from ..inspection.shap import LANES, MOST_OUTPUTS, Block, Quadrature, TreeShap
from ..inspection.single_row_shap import SingleRowShap
from ..trees.nodes import Trees


class Rules(NamedTuple):
    """Rules of quadrature, with a padded row for each."""

    points: Floats
    weights: Floats
    sizes: Ints
    chosen: Ints  # For each tree, its rule.

    @subroutine
    def get(self, member: int) -> Quadrature:
        rule = self.chosen[member]
        return Quadrature(self.points[rule], self.weights[rule], self.sizes[rule])


class ShapJob(NamedTuple):
    trees: Trees
    starts: Ints  # Where each tree's part of `branches` starts.
    branches: Array
    rules: Rules
    hard: bool
    rows: Floats
    hidden: Floats  # As in a `Block`, with the padding.
    block_size: int  # A multiple of LANES.
    first_output: int  # Those before it are not explained.
    values: Floats  # By row, feature and output.
    walk: TreeShap
    # Scratch for a `Block`.
    columns: Floats
    sums: Floats


@subroutine
def _load_block(job: ShapJob, rows: Floats, hidden: Floats, first_output: int) -> Block:
    n_outputs = min(job.values.shape[2] - first_output, MOST_OUTPUTS)
    n_rows = len(rows) + LANES - 1 & -LANES
    for row in range(n_rows):
        own = rows[min(row, len(rows) - 1)]
        for column in range(len(own)):
            job.columns[uint64(column * n_rows + row)] = own[column]
    for cell in range(rows.shape[1] * n_outputs * n_rows):
        job.sums[cell] = 0.0
    return Block(job.columns, hidden, job.sums, n_rows, first_output, n_outputs)


@subroutine
def _store_block(block: Block, n_trees: int, values: Floats) -> None:
    for row in range(len(values)):
        for feature in range(values.shape[1]):
            for output in range(block.n_outputs):
                total = block.values[uint64((feature * block.n_outputs + output) * block.n_rows + row)]
                values[row, feature, uint64(block.first_output + output)] = total / n_trees


@kernel
def explain_blocks(job: ShapJob, start: int, stop: int) -> None:
    trees, size = job.trees, job.block_size
    for first in range(start * size, stop * size, size):
        for first_output in range(job.first_output, job.values.shape[2], MOST_OUTPUTS):
            block = _load_block(job, job.rows[first : first + size], job.hidden[first:], first_output)
            for member in range(len(trees.entries)):
                branches, rule = job.branches[job.starts[member] :], job.rules.get(member)
                job.walk.add_tree(trees.get(member), trees.leaf_kind, job.hard, branches, rule, block)
            _store_block(block, len(trees.entries), job.values[first : first + size])


class SingleRowJob(NamedTuple):
    trees: Trees
    starts: Ints  # Where each tree's part of `branches` and of `orders` starts.
    branches: Array
    orders: Int32s
    rules: Rules
    rows: Floats
    values: Floats  # Zeros, by row and feature.
    passes: SingleRowShap


@kernel
def explain_single_rows(job: SingleRowJob, start: int, stop: int) -> None:
    n_trees = len(job.trees.entries)
    for row in range(start, stop):
        values = job.values[row]
        for member in range(n_trees):
            first, end = job.starts[member], job.starts[member + 1]
            tree, rule, order = job.trees.get(member), job.rules.get(member), job.orders[first : end - 1]
            job.passes.send_down(tree, job.branches[first:], order, rule, job.rows[row])
            following = job.trees.get(min(member + 1, n_trees - 1))
            job.passes.send_up(tree, job.branches[first:], order, rule, values, following)
        for feature in range(len(values)):
            values[feature] /= n_trees


class BackgroundJob(NamedTuple):
    trees: Trees
    hard: bool
    rows: Floats
    block_size: int
    background: Floats
    values: Floats  # Zeros, by row, feature and output. They become sums over the trees and the background.
    walk: BackgroundShap


@kernel
def explain_against_background(job: BackgroundJob, start: int, stop: int) -> None:
    trees, size = job.trees, job.block_size
    for first in range(start * size, stop * size, size):
        for partner in range(0, len(job.background), MOST_PARTNERS):
            job.walk.load(job.rows[first : first + size], job.background[partner : partner + MOST_PARTNERS])
            for member in range(len(trees.entries)):
                job.walk.add_tree(
                    trees.get(member), trees.leaf_kind, job.hard, job.values[first : first + size]
                )
