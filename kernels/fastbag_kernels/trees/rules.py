"""The limits on splitting a node."""

from typing import NamedTuple


class Rules(NamedTuple):
    """scikit-learn's parameters, resolved to numbers. A row that is drawn twice counts as two samples."""

    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    n_features: int  # How many features a tree may use.
    max_features: int  # How many of them a node tries.
    min_weight_fraction_leaf: float = 0.0  # A share of the root's weight.
    min_impurity_decrease: float = 0.0  # In the criterion's own units, for each unit of the root's weight.
    ccp_alpha: float = 0.0  # In the same units.
    max_leaf_nodes: int = 0  # 0 means no limit.
