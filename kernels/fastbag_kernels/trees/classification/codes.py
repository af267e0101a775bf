"""The codes of a table as bytes, row by row, and the sets of columns that vary in a node.

A column is known by its offset in a row. Those with more than 256 codes come first, and take two bytes each. A
feature with missing values has a second column, as in `Columns`, and one more byte that flags its missing values.
A set has a bit for each byte of a row. A feature's second column is worth trying if its flag varies.
"""

from typing import NamedTuple

import numpy as np

from ...compiler import simd, subroutine
from ...compiler.dtypes import Array, Int32s, Ints, int64, uint64
from ...compiler.machine import tail
from ...compiler.simd import Vector
from ...sampling.streams import Word
from ..lanes import LANES
from ..search.features import FeatureSampler
from .entries import start_of

MAX_WIDTH = 256  # The bytes of a row.
MAX_CODE = 2**16 - 2
CHUNK = 32  # The bytes that are compared at once, and the bits in one word of a set.
SET_WORDS = MAX_WIDTH // CHUNK
_RANKED_TOGETHER = 256  # Entries whose rows stay in the cache while all their columns get ranks.

FEATURE = np.dtype([("first", "u1"), ("second", "u1"), ("flag", "u1"), ("has_flag", "u1")], align=True)


@subroutine
def _contains(columns: Array, column: int) -> int:
    """1 if a set has this column, and otherwise 0."""
    return int64(columns[uint64(column) // uint64(CHUNK)]) >> (column & CHUNK - 1) & 1


@subroutine
def _two_bytes(values: Array, first: int) -> int:
    return simd.reinterpret(simd.load(values, first, 2), np.uint16)[0]


@subroutine
def _append_bytes(out: Array, stop: int, word: int) -> None:
    simd.store(out, stop, simd.reinterpret(simd.splat(word, 1), np.uint8))


class ByteCodes(NamedTuple):
    values: Array  # With the ranks of the tree at hand in place of categories.
    originals: Array  # The same array, if no column has ranks.
    width_bits: int  # A row takes 2 to this power.
    first_narrow: int  # The first column that has one byte.
    by_feature: Array  # FEATURE.
    features: Int32s  # For each column.
    modes: Int32s  # For each column, a code that many rows share, or NO_MODE.
    spans: Ints  # For each column that has ranks: its offset, and where they start.
    wide_set: Array  # The columns that have two bytes.
    used_set: Array  # All the bytes that hold anything.

    @subroutine
    def row_of(self, entry: int) -> int:
        return start_of(entry) >> self.width_bits

    @subroutine
    def apply_ranks(self, entries: Int32s, n_entries: int, ranks: Int32s) -> None:
        for first in range(0, n_entries, _RANKED_TOGETHER):
            for span in range(len(self.spans)):
                column, own_ranks = self.spans[span, 0], tail(ranks, self.spans[span, 1])
                for i in range(first, min(first + _RANKED_TOGETHER, n_entries)):
                    place = start_of(entries[uint64(i)]) + column
                    if column < self.first_narrow:
                        rank = own_ranks[_two_bytes(self.originals, place)]
                        self.values[uint64(place)], self.values[uint64(place + 1)] = rank, rank >> 8
                    else:
                        self.values[uint64(place)] = own_ranks[self.originals[uint64(place)]]

    @subroutine
    def read_four(self, entry: int, columns: tuple[int, int, int, int]) -> Vector:
        """Two bytes from each of four columns, which `masks` turns into codes."""
        start = start_of(entry)
        a = _two_bytes(tail(self.values, columns[0]), start)
        b = _two_bytes(tail(self.values, columns[1]), start)
        c = _two_bytes(tail(self.values, columns[2]), start)
        d = _two_bytes(tail(self.values, columns[3]), start)
        return simd.lanes((a, b, c, d))

    @subroutine
    def masks(self, columns: Vector) -> Vector:
        are_wide = simd.convert(columns, np.int32) < self.first_narrow
        return simd.where(are_wide, simd.splat(np.uint16(0xFFFF), LANES), 0xFF)

    @subroutine
    def find_varying(self, entries: Int32s, n_entries: int, varying: Array) -> None:
        """Fill the set of the columns and flags that differ among some entries."""
        for word in range(len(self.used_set)):
            values = tail(self.values, CHUNK * word)
            first = simd.load(values, start_of(entries[0]), CHUNK)
            differing = simd.splat(np.uint8(0), CHUNK)
            for i in range(1, n_entries):
                differing |= simd.load(values, start_of(entries[uint64(i)]), CHUNK) ^ first
            bits = simd.bits(differing != 0) & self.used_set[word]
            varying[word] = bits | bits >> 1 & self.wide_set[word]

    @subroutine
    def is_empty(self, columns: Array) -> bool:
        found = 0
        for word in range(len(self.used_set)):
            found |= columns[word]
        return found == 0

    @subroutine
    def rule_out(self, column: int, lowest: int, highest: int, varying: Array) -> None:
        """Given a column's range, take it out of a set if it is constant, or its flag if no value is missing."""
        own = self.by_feature[uint64(self.features[uint64(column)])]
        is_second = column != own["first"]
        bit = int64(own["flag"] if is_second else own["first"])
        is_useless = (lowest == highest) | (is_second & (lowest > 0))
        varying[uint64(bit // CHUNK)] &= ~(int64(is_useless) << (bit & CHUNK - 1))

    @subroutine
    def draw_columns(
        self,
        sampler: FeatureSampler,
        features: Array,
        key: Word,
        n_wanted: int,
        varying: Array,
        out: Array,
        start: int,
    ) -> int:
        """Draw `n_wanted` features, or as many more as it takes, and list their columns that vary.

        The list is in `out` from `start`, and its end is returned. The columns are first collected in a register,
        since each load would otherwise wait for the place of the last store.
        """
        n_drawn, stop, collected, n_bits = 0, start, 0, 0
        while n_drawn < n_wanted or (stop + n_bits == start and n_drawn < len(features)):
            key, feature = sampler.draw(features, key, n_drawn)
            n_drawn += 1
            own = self.by_feature[uint64(feature)]
            both = int64(own["first"]) | int64(own["second"]) << 8
            has_missing = _contains(varying, own["flag"]) & own["has_flag"]
            n_new_bits = 8 * _contains(varying, own["first"]) << has_missing
            collected |= (both & (1 << n_new_bits) - 1) << n_bits
            n_bits += n_new_bits
            if n_bits > 48:
                _append_bytes(out, stop, collected)
                stop, collected, n_bits = stop + (n_bits >> 3), 0, 0
        _append_bytes(out, stop, collected)
        sampler.undo(n_drawn)
        return stop + (n_bits >> 3)

    @subroutine
    def describe(self, column: int, varying: Array) -> tuple[int, bool, bool]:
        """A column's feature, whether any of its values is missing in the node, and whether those come first."""
        feature = self.features[uint64(column)]
        own = self.by_feature[uint64(feature)]
        return feature, _contains(varying, own["flag"]) & own["has_flag"] > 0, column != own["first"]
