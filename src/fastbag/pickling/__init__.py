"""Pickles of results: today's format, and the layouts that earlier releases left. Importing it registers both."""

from . import earlier
from .format import _unpickle

__all__ = ["_unpickle", "earlier"]
