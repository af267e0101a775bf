"""What can be computed from a fitted tree: statistics of its nodes, decision paths and permuted paths."""
