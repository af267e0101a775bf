"""Tasks, and the parallel loop that runs them.

A task is a serial kernel `task(job, start, stop)` that does a range of numbered items. Its `job` is a
NamedTuple of inputs, outputs and one thread's scratch.
"""
