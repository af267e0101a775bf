"""What a benchmark is: one job, and each library's way to do it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

# Given a number of threads, makes the data and imports the library, then returns the call to time.
Entrant = Callable[[int], Callable[[], Any]]


@dataclass(frozen=True)
class Contest:
    family: str  # Contests of one family share a table, a unit and a geometric mean.
    name: str
    entrants: Mapping[str, Entrant]  # "fastbag" and its peers. A name starting with ~ is approximate.
    unit: str  # Such as "ms a tree": starts with s, ms, µs or ns. Or MB, which the call measures and returns.
    n_units: float  # How many trees, draws or rows one call does.
    error: Callable[[Any], float] | None = None  # Test error, from what the timed call returns.


class Unavailable(Exception):
    """The entrant cannot run here, for want of a data set, say."""
