"""Draws boxes in the feature space about as often as training rows fall in them, using only the trees."""

from typing import NamedTuple

from ..compiler import kernel, subroutine
from ..compiler.dtypes import Floats, Int32s, int64
from ..trees.nodes import Tree, Trees, is_in_set, is_leaf, left_child, missing_goes_left


class Boxes(NamedTuple):
    """One row for each box, and a column for each feature. A box holds the values above `lows`, up to `highs`."""

    lows: Floats
    highs: Floats  # For a categorical feature, the box's one category.
    n_categories: Int32s  # For each feature, or 0 if it is numeric.


@subroutine
def _category_on_side(tree: Tree, position: int, n_categories: int, first: int, goes_left: bool) -> int:
    """The next category, from `first` on, that the split at `position` sends that way."""
    missing_go_left = missing_goes_left(tree.nodes[position])
    for step in range(n_categories):
        category = (first + step) % n_categories
        if (is_in_set(tree, position, n_categories, category) != missing_go_left) == goes_left:
            return category
    return first


@kernel
def narrow_boxes(trees: Trees, member: int, weights: Floats, levels: Floats, boxes: Boxes) -> None:
    """Send each box down a tree whose nodes have these `weights`, and narrow it on the way.

    `levels` holds a uniform number for each box and feature, and is overwritten. A box goes left where its
    level is below the left child's share of the weight. Reusing the levels for every tree keeps a box on a
    value that many rows share, whereas new random numbers would sooner or later move it off.
    """
    tree, (lows, highs, n_categories) = trees.get(member), boxes
    for box in range(len(levels)):
        position = 0
        while not is_leaf(tree.nodes[position]) and weights[position] > 0:
            feature, threshold = int64(tree.nodes[position]["feature"]), tree.nodes[position]["value"]
            left = left_child(tree.nodes[position])
            share, level = weights[left] / weights[position], levels[box, feature]
            goes_left = level < share
            if n_categories[feature] > 0:
                size, category = int64(n_categories[feature]), int64(highs[box, feature])
                highs[box, feature] = _category_on_side(tree, position, size, category, goes_left)
            elif not lows[box, feature] < threshold < highs[box, feature]:
                goes_left = threshold > lows[box, feature]
            elif goes_left:
                highs[box, feature] = threshold
            else:
                lows[box, feature] = threshold
            level = level / max(share, 1e-9) if goes_left else (level - share) / max(1 - share, 1e-9)
            levels[box, feature], position = min(max(level, 0.0), 1.0), left + (not goes_left)
