"""The features whose splits gain more than chance would, judged from the trees alone.

A notebook's summary has no rows to test them on. Plain gains would put a label of many categories first.
"""

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats
from fastbag_kernels.trees.nodes import children_left, leaf_mask

from ..ensembles.stages import first_stage
from ..ensembles.state import EnsembleState, ModelState
from ..inputs.decoding import count_categories
from .structure import node_impurities, node_statistics

MOST_TREES = 32
# Under pure noise, a split's gain in weight times impurity is about so many times one row's impurity: 2 ln m for the
# best of m cuts, and this much for each category that could be sorted by its mean. A bag's repeats double both.
GAIN_A_CATEGORY = 0.7
REPEATS = 2
SMALLEST_CHILD, SMALLEST_SHARE = (
    20,
    1 / 8,
)  # Of rows, whichever is less. One outlier can decide a smaller child.


def share_gains_beyond_chance(state: ModelState) -> Floats:
    """For each feature, as a share of the root's impurity, averaged over the first trees."""
    state = first_stage(state) if isinstance(state, EnsembleState) else state
    n_trees = min(len(state.trees("the summary")), MOST_TREES)
    with np.errstate(all="ignore"):  # The root may be pure, and an impurity may be out of range.
        shares = np.nan_to_num([_share_gains(state, member) for member in range(n_trees)], posinf=0)
    return state.schema.sum_by_owner(shares.mean(axis=0))


def _share_gains(state: ModelState, member: int) -> Floats:
    forest, schema = state.trees("the summary"), state.schema
    statistics, unit = node_statistics(forest, member, False)
    impurity, nodes = node_impurities(state, member, statistics, unit), forest.trees[member].nodes
    n_rows = _count_rows(state, statistics.weights[0], len(nodes))
    rows, variances = n_rows * statistics.weights / statistics.weights[0], impurity / impurity[0]

    splits, amounts = np.flatnonzero(~leaf_mask(nodes)), rows * variances
    lefts, features = children_left(nodes)[splits], nodes["feature"][splits]
    gains = amounts[splits] - amounts[lefts] - amounts[lefts + 1]
    n_sorted = np.minimum(count_categories(schema)[features], rows[splits])
    by_chance = GAIN_A_CATEGORY * n_sorted + 2 * np.log(rows[splits] * schema.n_encoded)
    excess = gains - REPEATS * by_chance * np.maximum(variances[splits], 1)
    is_large = np.minimum(rows[lefts], rows[lefts + 1]) >= min(SMALLEST_CHILD, SMALLEST_SHARE * n_rows)
    return np.bincount(features, np.where(is_large & (excess > 0), excess, 0), schema.n_encoded) / n_rows


def _count_rows(state: ModelState, weight: float, n_nodes: int) -> float:
    """In a tree's bag. A lone tree with weights has kept no count, but has at least one for each leaf."""
    if not state.is_weighted:
        return weight
    return state.record["data"]["n_rows"] if isinstance(state, EnsembleState) else n_nodes // 2 + 1
