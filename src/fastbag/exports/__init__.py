"""Handing a model to other libraries."""
