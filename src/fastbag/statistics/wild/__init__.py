"""The wild bootstrap of least squares."""
