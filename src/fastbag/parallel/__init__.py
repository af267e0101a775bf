"""Runs ranges of work: on threads, in worker processes or on a cluster, with progress and Ctrl-C."""

from . import forks

forks.register_handlers()
