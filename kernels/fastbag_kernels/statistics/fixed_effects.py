"""Products with the dummies of fixed effects, which are never formed."""

from ..compiler import kernel
from ..compiler.dtypes import Floats, Int32s, uint64


@kernel
def absorb_effects(
    residuals: Floats, sums: Floats, values: Floats, effects: Floats, levels: Int32s, weights: Floats
) -> None:
    """Set `residuals` to `values` less each row's `effects`, and `sums` to their weighted sum in each level.

    `levels` has a row for each row of the data, with its level in each set. No two sets share a number.
    """
    for level in range(len(sums)):
        sums[level] = 0
    for row in range(len(values)):
        residual = values[row]
        for k in range(levels.shape[1]):
            residual -= effects[uint64(levels[row, k])]
        residuals[row] = residual
        for k in range(levels.shape[1]):
            sums[uint64(levels[row, k])] += weights[row] * residual
