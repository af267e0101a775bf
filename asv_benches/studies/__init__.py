"""Benchmarks that are not races: growth with the size of the data, Dask clusters, and raw tables."""
