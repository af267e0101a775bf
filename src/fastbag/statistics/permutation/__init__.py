"""Permutation tests."""
