"""What follows from a fitted tree: its inner nodes, its paths, and what it owes to each feature."""
