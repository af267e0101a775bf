"""A pass over a column of data that takes NumPy over twice as long."""

from ..compiler import kernel
from ..compiler.dtypes import Array, Ints


@kernel
def narrow(low_bytes: Array, values: Ints) -> int:
    """Write each value's lowest byte, and return the bits that any value has."""
    bits = 0
    for row in range(len(values)):
        low_bytes[row] = value = values[row]
        bits |= value
    return bits
