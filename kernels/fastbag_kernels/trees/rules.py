"""When a node may be split, and how."""

from typing import NamedTuple


class Rules(NamedTuple):
    max_depth: int
    min_copies_to_split: int
    min_copies_in_leaf: int
    n_features: int  # That a tree may use.
    max_features: int  # That a node tries.
    min_share_in_leaf: float = 0.0  # Of the root's weight.
    min_gain: float = 0.0  # For each unit of the root's weight, as is `cost_of_split`.
    cost_of_split: float = 0.0  # In cost-complexity pruning.
    max_leaves: int = 0  # Or 0 for any number.
