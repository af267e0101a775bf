"""Sorts eight columns of a matrix at once, with Batcher's odd-even merge sort.

A sorting network is a fixed list of pairs of rows to put in order. Each pair takes one minimum and one maximum
of two vectors, so there is no branch and nothing moves between lanes.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...compiler import simd, subroutine
from ...compiler.dtypes import Array, int64, uint64
from ...compiler.simd import Vector

WIDTH = 8  # The columns that are sorted together.
BLOCK = 8  # Two blocks of rows fit in the registers.
MAX_ROWS = 128
_LAST = 2**32 - 1  # The key that fills up a block.


def _merges(n_rows: int, run: int) -> Iterator[tuple[int, int]]:
    """The pairs that merge sorted runs of `run` rows, two by two."""
    distance = run
    while distance:
        for first in range(distance % run, n_rows - distance, 2 * distance):
            for row in range(first, min(first + distance, n_rows - distance)):
                if row // (2 * run) == (row + distance) // (2 * run):
                    yield row, row + distance
        distance //= 2


def _network(n_rows: int) -> list[tuple[int, int]]:
    return [pair for level in range((n_rows - 1).bit_length()) for pair in _merges(n_rows, 2**level)]


_sort_four = simd.network(_network(4))
_sort_block = simd.network(_network(BLOCK))
_merge_blocks = simd.network(list(_merges(2 * BLOCK, BLOCK)))

# A network also sorts blocks that are each in order, if it merges two wherever it would compare two rows.
_NETWORKS = [_network(n_blocks) for n_blocks in range(MAX_ROWS // BLOCK + 1)]
_PAIRS = np.array([pair for network in _NETWORKS for pair in network], np.uint8)
_STARTS = np.cumsum([0, *map(len, _NETWORKS)])


class BatchShape(NamedTuple):
    size: int  # The rows of keys.
    step: int  # The distance between two rows.


@subroutine
def shape_batch(size: int, n_lanes: int) -> BatchShape:
    """The step is an odd number of vectors, so that a lane spreads over the cache. It leaves a spare one."""
    return BatchShape(size, (n_lanes + 2 * WIDTH - 1 >> 3 | 1) * WIDTH)


@subroutine
def _load_four(keys: Array, first: int, step: int) -> tuple[Vector, ...]:
    return (
        simd.load(keys, first, WIDTH),
        simd.load(keys, first + step, WIDTH),
        simd.load(keys, first + 2 * step, WIDTH),
        simd.load(keys, first + 3 * step, WIDTH),
    )


@subroutine
def _load_block(keys: Array, first: int, step: int) -> tuple[Vector, ...]:
    return _load_four(keys, first, step) + _load_four(keys, first + 4 * step, step)


@subroutine
def _store_four(keys: Array, first: int, step: int, rows: tuple[Vector, ...]) -> None:
    simd.store(keys, first, rows[0])
    simd.store(keys, first + step, rows[1])
    simd.store(keys, first + 2 * step, rows[2])
    simd.store(keys, first + 3 * step, rows[3])


@subroutine
def _store_block(keys: Array, first: int, step: int, rows: tuple[Vector, ...]) -> None:
    _store_four(keys, first, step, rows[:4])
    _store_four(keys, first + 4 * step, step, rows[4:])


@subroutine
def sort_columns(keys: Array, first: int, step: int, n_rows: int) -> None:
    """Sort the uint32 in the columns from `first`, whose rows are `step` apart. Overwrites the last block's rest."""
    n_blocks = (n_rows + BLOCK - 1) // BLOCK
    for row in range(n_rows, 4 if n_rows <= 4 else BLOCK * n_blocks):
        simd.store(keys, first + row * step, simd.splat(_LAST, WIDTH))
    if n_rows <= 4:
        _store_four(keys, first, step, _sort_four(_load_four(keys, first, step)))
        return
    for block in range(n_blocks):
        start = first + block * BLOCK * step
        _store_block(keys, start, step, _sort_block(_load_block(keys, start, step)))
    for pair in range(_STARTS[uint64(n_blocks)], _STARTS[uint64(n_blocks + 1)]):
        low = first + int64(_PAIRS[uint64(pair), 0]) * BLOCK * step
        high = first + int64(_PAIRS[uint64(pair), 1]) * BLOCK * step
        rows = _merge_blocks(_load_block(keys, low, step) + _load_block(keys, high, step))
        _store_block(keys, low, step, rows[:BLOCK])
        _store_block(keys, high, step, rows[BLOCK:])
