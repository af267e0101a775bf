"""The public models: their parameters, their docstrings, and thin methods."""
