"""The checksum of a saved model. zlib's CRC would take longer than all the rest of loading."""

from ..compiler import kernel
from ..compiler.dtypes import Words, uint64
from ..sampling.streams import GOLDEN, Word, mix


@kernel
def sum_words(words: Words, first: int) -> Word:
    """The part of the checksum for `words`, which follow `first` others. A change to one word always shows."""
    total = uint64(0)
    for i in range(len(words)):
        total += mix(words[i] + GOLDEN * uint64(first + i + 1))
    return total
