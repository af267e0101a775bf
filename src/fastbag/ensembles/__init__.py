"""Bagging and random forests: counts, then a member fitted on each row of them, then their votes."""
