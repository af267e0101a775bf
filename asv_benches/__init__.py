"""Benchmarks. One table of contests serves the asv suite and the race against peers."""
