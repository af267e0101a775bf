"""What every kind of statistic provides."""

import math
from collections.abc import Sequence
from typing import Any

from ..data.samples import Arguments, DataColumn, broadcast_series
from .term import Term

# Terms, and the shape of all their outputs together.
BoundTerms = tuple[list[Term], tuple[int, ...]]

ValueRange = tuple[float, float]
UNLIMITED = -math.inf, math.inf


class Statistic:
    name: str
    n_columns: int | None = None  # Where known.
    is_paired = False
    is_built_in = False
    skips_missing = False  # As `np.nanmean` does.
    limits: ValueRange = UNLIMITED

    def is_by_series(self, columns: list[DataColumn]) -> bool:
        """Whether it is taken of each series of these paired columns alone, and not of whole rows."""
        return False

    def wants_frames(self, names: Sequence[Any]) -> bool:
        """Whether it asks for whole frames whose columns have these names."""
        return False

    def bind(self, arguments: Arguments) -> BoundTerms:
        raise NotImplementedError

    def for_parts(self, arms: Sequence[Arguments]) -> "Statistic":
        """The same statistic, with anything settled that all arms and segments must agree on."""
        return self

    def name_outputs(self, columns: list[DataColumn], terms: list[Term]) -> Sequence[Any] | None:
        """Labels for the last axis of the outputs that `bind` gave: the terms' own, or those of the series."""
        if terms[0].output_names is not None or not self.is_by_series(columns):
            return terms[0].output_names
        return next((c.series_names for c in columns if c.values.ndim > 1 and c.series_names), None)

    def __repr__(self) -> str:
        return self.name


def are_by_series(statistics: list[Statistic], columns: list[DataColumn]) -> bool:
    if not all(each.is_by_series(columns) for each in statistics):
        return False
    broadcast_series(columns)  # Raises if the series do not match.
    return True
