"""The random thresholds of extremely randomised trees (Geurts, Ernst and Wehenkel 2006)."""

import numpy as np

from ...compiler import simd, subroutine
from ...compiler.simd import Vector
from ...sampling.streams import GOLDEN, Word, mix


@subroutine
def draw_thresholds(key: Word, features: Vector, lowest: Vector, highest: Vector) -> tuple[Vector, Vector]:
    """For each feature, a threshold that is uniform in its range, and 1.0 if missing values go left.

    They depend only on the node's key and the feature, so every search draws the same. Beside a single value,
    missing values go right.
    """
    words = mix((simd.convert(features, np.uint64) + 2) * GOLDEN + key)  # The children's keys take -1 and 1.
    shares = simd.reinterpret(words >> 12 | 1023 << 52, np.float64) - 1.0
    thresholds = simd.maximum(lowest * (1.0 - shares) + highest * shares, lowest)
    missing_go_left = simd.where((words & 1 > 0) & (lowest < highest), 1.0, 0.0)
    return simd.where(thresholds < highest, thresholds, lowest), missing_go_left
