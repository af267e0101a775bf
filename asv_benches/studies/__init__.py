"""Simulations where the truth is known. Each runs as a module and prints its tables."""
