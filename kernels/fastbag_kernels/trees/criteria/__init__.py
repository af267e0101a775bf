"""The criteria that measure a split. Each is a NamedTuple of scratch arrays with the methods of `Criterion`.

The search looks at four columns at once, one in each lane of a vector, and so does a criterion. A scan moves
whole histogram buckets to the left child, in four columns. A sweep moves single rows, in one column.
"""

from typing import Any, Protocol

from ...compiler.dtypes import Array
from ...compiler.simd import Vector
from ..bag import Bag
from ..cuts import Cuts


class NodeSummary(Protocol):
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
        """The node's impurity times its weight."""

    @property
    def tolerance(self) -> float:
        """Gains this close differ only by rounding, and count as equal."""


class Criterion(Protocol):
    """A gain is the decrease in weight times impurity. It is undefined for a split with an empty child."""

    def summarise(self, bag: Bag, start: int, stop: int) -> NodeSummary:
        """Look at a node's rows. The other methods then apply to this node."""

    def leaf_value(self, node: Any, items: Array, n_items: int) -> tuple[float, int]:
        """The value of the node as a leaf, and the number of items in use after it."""

    def max_gain(self, node: Any, bag: Bag) -> float:
        """An upper bound on the gain of any split. The search stops if it reaches this."""

    def gains_at(self, node: Any, bag: Bag, cuts: Cuts) -> tuple[Any, Vector, Vector]:
        """The state, left weight and gain of each cut."""

    def start_sweep(self, node: Any) -> Any:
        """The state of a sweep along one column, with no row on the left."""

    def move_row_left(self, node: Any, bag: Bag, state: Any, position: int) -> tuple[Any, float, float]:
        """Move one row left in a sweep. Returns the state, left weight and gain."""

    def count_channels(self, node: Any) -> int:
        """How many responses, such as classes or outputs, there are to order categories by."""

    def rows_of(self, node: Any, channel: int) -> tuple[int, int]:
        """The range of the node's rows that add to a channel."""

    def amount(self, node: Any, bag: Bag, channel: int, row: int) -> float:
        """What one of those rows adds to the channel: its weight times its response."""


class HistogramCriterion(Criterion, Protocol):
    """What a `BucketSearch` needs as well."""

    def count_buckets(self, node: Any) -> int:
        """How many buckets a histogram of the node should have at most."""

    def fill_buckets(self, node: Any, bag: Bag, slots: Array, n_buckets: int) -> Any:
        """Add each row to its four slots, `4 * bucket + lane`. Returns a scan's state before bucket 0."""

    def move_bucket_left(self, node: Any, state: Any, bucket: int) -> tuple[Any, Vector, Vector, Vector]:
        """Move a bucket left. Returns the state, left weight, gain, and a bound on the gains inside it."""

    def resume_sweep(self, node: Any, state: Any, lane: int, bucket: int) -> Any:
        """The state of a sweep along one column from the start of `bucket`, given a finished scan's."""


class ConstrainedCriterion(Criterion, Protocol):
    """What monotonic constraints need as well."""

    def child_values(self, node: Any, state: Any) -> tuple[Any, Any]:
        """The children's values of the last output, from the state of cuts or of a scan.

        The right child's is found by subtraction, so it means nothing unless `have_known_values` holds.
        """

    def swept_values(self, node: Any, state: Any) -> tuple[float, float]:
        """The same, from the state of a sweep."""
