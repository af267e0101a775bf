"""How the dense search uses a `Screen`. Each function also takes None, for a criterion that has none."""

from typing import Any, NamedTuple

import numpy as np

from ...compiler import subroutine
from ...compiler.dtypes import Array, Int32s, int64, uint64
from ...compiler.simd import Vector
from ...sampling.streams import Word
from ..bag import Bag, TreeSample
from ..coding.codes import Codes, Columns
from ..criteria import NodeSummary
from ..cuts import ChosenCut
from ..lanes import NO_GAIN
from ..monotonic import Constraints
from .features import FeatureSampler
from .screen import MAX_WEIGHT, MIN_IMPURITY, MIN_ROWS, Screen
from .splits import Split

NOT_SCREENED = np.float32(-1)


class Screened(NamedTuple):
    """What is left to do after the screen."""

    threshold: Any  # That a column's upper bound must reach, or NOT_SCREENED.
    n_candidates: int  # The most columns that are to be searched.
    split: Split  # The best, if that is certain. Its gain may then be unknown, and given as the impurity.


@subroutine
def keep_candidates(screen: Screen | None, columns: Array, start: int, stop: int, threshold: float) -> int:
    if screen is None:
        return stop
    return stop if threshold == NOT_SCREENED else screen.keep_candidates(columns, start, stop, threshold)


@subroutine
def gather_codes(
    screen: Screen | None,
    is_screened: bool,
    codes: Codes,
    rows: Array,
    n_rows: int,
    drawn: Array,
    starts: Int32s | None,
    ranks: Int32s,
    out: Int32s,
) -> tuple[Vector, Vector]:
    if screen is not None:  # noqa: SIM102 - Numba prunes only a test that stands alone.
        if is_screened:
            return screen.gather(n_rows, drawn, out)
    return codes.gather(rows, n_rows, drawn, starts, ranks, out)


@subroutine
def screen_node(
    screen: Screen | None,
    sampler: FeatureSampler,
    criterion: Any,
    node: NodeSummary,
    bag: Bag,
    columns: Columns,
    sample: TreeSample,
    min_weight: float,
    constraints: Constraints | None,
    key: Word,
) -> Screened:
    n_rows, unknown = node.stop - node.start, Split(NO_GAIN, 0, 0)
    unscreened = Screened(NOT_SCREENED, len(sampler.columns), unknown)
    if screen is None:
        return unscreened
    if len(sample.weights) or not MIN_ROWS <= n_rows <= screen.max_rows or node.weight > MAX_WEIGHT:
        return unscreened
    if node.impurity < MIN_IMPURITY:
        return unscreened
    start, rows = node.start - bag.half_of(node.start), bag.rows[uint64(node.start) :]
    if start >= screen.copied_until[0]:
        screen.copy_subtree(rows, n_rows, columns.codes, sample.ranks)
        screen.copied_until[0] = start + n_rows
    screen.bound_gains(node, criterion.moments, rows, min_weight)
    if constraints is not None:
        screen.doubt_columns(constraints.directions)

    threshold = screen.threshold(node)
    n_candidates, lane = screen.count_candidates(threshold)
    if n_candidates == 0 or not screen.leaves_one_partition(n_rows, threshold, n_candidates, lane):
        return Screened(threshold, n_candidates, unknown)
    n_drawn, n_columns, sampler.columns[0] = 0, int64(n_candidates == 1), screen.order[uint64(lane)]
    while n_columns == 0:  # Of equal columns, the first to be drawn wins.
        key, stop = sampler.next(columns, sample.features, key, start, n_drawn, 0)
        n_drawn, n_columns = n_drawn + 1, screen.keep_candidates(sampler.columns, 0, stop, threshold)
    sampler.undo(n_drawn)
    gain, cut = node.impurity, screen.copy_column(n_rows, sampler.column(0), bag)
    if constraints is not None:  # Clipped leaves do not tell their splits' gains.
        gain = criterion.gains_at(node, bag, ChosenCut(bag.codes, cut))[2][0]
    return Screened(threshold, 0, Split(gain, 0, cut))


@subroutine
def reset_screen(screen: Screen | None) -> None:
    if screen is not None:
        screen.copied_until[0] = 0
