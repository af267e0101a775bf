"""Regions of the feature space that are drawn as often as training rows fall in them, from the trees alone."""

from typing import NamedTuple

from ..compiler import kernel
from ..compiler.dtypes import Array, Floats, int64
from ..trees.nodes import Trees


class Boxes(NamedTuple):
    """One row a box, and a column a feature. A box holds the values above `lows`, up to `highs`."""

    lows: Floats
    highs: Floats
    is_numeric: Array  # For each feature. A split by category narrows nothing.


@kernel
def narrow_boxes(trees: Trees, member: int, weights: Floats, uniforms: Floats, boxes: Boxes) -> None:
    """Narrow each box to a leaf that it meets. Where it spans a split, the `weights` of the nodes choose a side."""
    nodes, (lows, highs, is_numeric) = trees.get(member).nodes, boxes
    for box in range(len(uniforms)):
        position, uniform = 0, uniforms[box]
        while nodes[position]["child"] >= 0:
            feature, threshold = int64(nodes[position]["feature"]), nodes[position]["value"]
            left = int64(nodes[position]["child"]) | 1
            if is_numeric[feature] and not lows[box, feature] < threshold < highs[box, feature]:
                position = left + (threshold <= lows[box, feature])
                continue
            share = weights[left] / max(weights[position], 1e-300)
            if uniform < share:
                position, uniform = left, uniform / share
                highs[box, feature] = threshold
            else:
                position, uniform = left + 1, (uniform - share) / max(1 - share, 1e-300)
                lows[box, feature] = threshold
