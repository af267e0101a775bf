"""Twins of the table and the split search for sparse matrices, whose cost follows the non-zeros."""
