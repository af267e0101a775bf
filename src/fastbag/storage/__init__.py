"""Keeping a model: as versioned plain data, in a file or a pickle."""
