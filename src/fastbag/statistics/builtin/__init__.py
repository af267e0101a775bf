"""The statistics that run in the kernels."""
