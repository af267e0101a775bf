"""The table, split search and traversal for sparse matrices. Their cost follows the number of non-zeros."""
