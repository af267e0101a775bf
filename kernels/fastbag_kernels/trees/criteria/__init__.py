"""What makes a split good. Each criterion is a NamedTuple of scratch with the methods of `Criterion`.

The search sees four columns at once, one in each lane of a vector, and so does a criterion.
"""

from typing import Any, Protocol

from ...compiler.dtypes import Array
from ...compiler.simd import Vector
from ..bag import Bag


class Summary(Protocol):
    """What a criterion knows of a node. It may add fields of its own."""

    @property
    def start(self) -> int: ...
    @property
    def stop(self) -> int: ...
    @property
    def weight(self) -> float: ...
    @property
    def is_pure(self) -> bool: ...
    @property
    def impurity(self) -> float:
        """Times the weight."""

    @property
    def tolerance(self) -> float:
        """Gains this close differ only by rounding, and count as equal."""


class Criterion(Protocol):
    """A gain is the fall in weight times impurity. It may be anything for a split with an empty side."""

    def summarise(self, bag: Bag, start: int, stop: int) -> Summary:
        """Look at a node's rows. The other methods then apply to this node."""

    def leaf_value(self, node: Any, items: Array, n_items: int) -> tuple[float, int]:
        """The value of the node as a leaf, and the number of items in use after it."""

    def ceiling(self, node: Any, bag: Bag) -> float:
        """A gain that no split exceeds. The search stops on reaching it."""

    def gains_at(self, node: Any, bag: Bag, codes: Array, cuts: Vector) -> tuple[Vector, Vector]:
        """The left weight and the gain of 4 cuts in each column, given the rows' codes in `codes`."""

    def count_buckets(self, node: Any) -> int:
        """How many buckets a histogram of the node should have at most."""

    def fill_buckets(self, node: Any, bag: Bag, slots: Array, n_buckets: int) -> Any:
        """Add each row to its four slots, `4 * bucket + lane`. Returns a scan's state before bucket 0."""

    def pass_bucket(self, node: Any, state: Any, bucket: int) -> tuple[Any, Vector, Vector, Vector]:
        """Move a bucket left. Returns the state, left weight, gain, and a bound on the gains inside it."""

    def begin(self, node: Any) -> Any:
        """The state of a sweep along one column, with no row on the left."""

    def resume(self, node: Any, state: Any, lane: int, bucket: int) -> Any:
        """The state of a sweep along one column from the start of `bucket`, given a finished scan's."""

    def pass_row(self, node: Any, bag: Bag, state: Any, position: int) -> tuple[Any, float, float]:
        """Move one row left in a sweep. Returns the state, left weight and gain."""

    def count_channels(self, node: Any) -> int:
        """How many responses, such as classes or outputs, there are to order categories by."""

    def rows_of(self, node: Any, channel: int) -> tuple[int, int]:
        """The range of the node's rows that add to a channel."""

    def amount(self, node: Any, bag: Bag, channel: int, row: int) -> float:
        """What one of them adds: its weight times its response."""
