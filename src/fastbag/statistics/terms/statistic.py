"""What every kind of statistic provides."""

from collections.abc import Hashable, Sequence

from ..data.columns import DataColumn, broadcast_series
from ..data.layout import UNLIMITED, ValueRange
from ..data.samples import Arguments
from .term import Term

# Terms, and the shape of all their outputs together.
BoundTerms = tuple[list[Term], tuple[int, ...]]


class Statistic:
    name: str
    n_columns: int | None = None  # Where known.
    is_paired = False
    is_built_in = False
    is_curve = False
    is_regression = False  # Of (X, y). Some of its coefficients may have no estimate.
    absorbed: tuple[Hashable, ...] = ()  # The columns of X that hold fixed effects.
    # Whether it gets frames and series as they are, and not as arrays. If None: only where it fails on arrays.
    takes_frames: bool | None = False
    skips_missing = False  # As `np.nanmean` does.
    limits: ValueRange = UNLIMITED

    def is_by_series(self, columns: list[DataColumn]) -> bool:
        """Whether it is taken of each series of these paired columns alone, and not of whole rows."""
        return False

    def bind(self, arguments: Arguments) -> BoundTerms:
        raise NotImplementedError

    def for_parts(self, arms: Sequence[Arguments]) -> "Statistic":
        """The same statistic, with anything decided that all arms and segments must agree on."""
        return self

    def name_outputs(self, columns: list[DataColumn], terms: list[Term]) -> Sequence[Hashable] | None:
        """Labels for the last axis of the outputs that `bind` gave: the terms' own, or those of the series."""
        if terms[0].output_names is not None or not self.is_by_series(columns):
            return terms[0].output_names
        return next((c.series_names for c in columns if c.values.ndim > 1 and c.series_names), None)

    def name_positive(self, columns: list[DataColumn]) -> Hashable:
        """The positive class, if it has one and a reader of its figures needs to be told which."""
        return None

    def __repr__(self) -> str:
        return self.name


def are_by_series(statistics: Sequence[Statistic], columns: list[DataColumn]) -> bool:
    if not all(each.is_by_series(columns) for each in statistics):
        return False
    broadcast_series(columns)  # Raises if the series do not match.
    return True
