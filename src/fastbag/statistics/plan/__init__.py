"""A bootstrap that is ready to run, and the layout of its outputs."""
