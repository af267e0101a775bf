"""Numbers the distinct words of a column, such as the addresses of its objects."""

from .compiler import kernel
from .compiler.dtypes import Int32s, Ints, uint64

_GOLDEN_RATIO = 0x9E3779B97F4A7C15


@kernel
def factorise_words(words: Ints, slots: Int32s, first_rows: Ints, codes: Ints) -> int:
    """Number words in order of appearance. Returns how many there are, or -1 if `first_rows` is too short.

    `slots` is a hash table of codes plus one. It starts as zeros, and its size is a larger power of two.
    """
    n_distinct, mask = 0, uint64(len(slots) - 1)
    for row in range(len(words)):
        slot = uint64(words[row]) * uint64(_GOLDEN_RATIO) >> uint64(40) & mask
        while slots[slot] and words[uint64(first_rows[uint64(slots[slot] - 1)])] != words[row]:
            slot = slot + uint64(1) & mask
        if not slots[slot]:
            if n_distinct == len(first_rows):
                return -1
            first_rows[n_distinct], slots[slot] = row, n_distinct + 1
            n_distinct += 1
        codes[row] = slots[slot] - 1
    return n_distinct
