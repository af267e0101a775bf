"""Tables in which a row stands for many observations, or for none."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Array, Ints

from ..inputs.labels import as_labels
from ..inputs.parameters import MAX_DRAWS, MAX_ROWS, RandomState, check_integer
from ..inputs.rows import check_counts, check_length, check_weights
from .design import Design
from .schemes import Scheme
from .units import MAX_OBSERVATIONS


def check_frequency(frequency: ArrayLike, n_rows: int) -> Ints:
    """Whole numbers, none negative and not all zero."""
    array = check_weights("frequency", frequency, n_rows)
    if (is_fraction := array != np.floor(array)).any():
        row = is_fraction.argmax()
        raise ValueError(
            f"frequency must hold whole numbers of observations, got {array[row]:g} in row {row}. "
            "Pass survey weights, and other fractions, as sample_weight"
        )
    if array.max() > MAX_OBSERVATIONS or array.sum() > MAX_OBSERVATIONS:
        raise ValueError(f"frequency must total at most {MAX_OBSERVATIONS:,}")
    return array.astype(np.int64)


def keep_rows(by_row: dict[str, Any], kept: Array) -> dict[str, Any]:
    """The keywords with one entry a row, for the rows where `kept` holds."""
    return {name: _keep(name, value, kept) for name, value in by_row.items() if value is not None}


def _keep(name: str, value: Any, kept: Array) -> Array:
    if name == "counts":
        return check_counts(value, len(kept))[:, kept]
    array = value if isinstance(value, np.ndarray) else as_labels(name, value)
    check_length(name, array, len(kept))
    return array[kept]


class FrequencyDesign(Design):
    """Fills in, for each row of a table, the total count of the observations that it stands for.

    Its units are those of the rows that stand for any.
    """

    def __init__(
        self,
        n_rows: int,
        frequency: ArrayLike,
        by_row: dict[str, Any],
        scheme: Scheme | None,
        seed: RandomState,
    ) -> None:
        frequency = check_frequency(frequency, check_integer("n", n_rows, low=1, high=MAX_ROWS))
        self.kept = frequency > 0
        by_row, frequency = keep_rows(by_row, self.kept), frequency[self.kept]
        super().__init__(len(frequency), scheme=scheme, frequency=frequency, random_state=seed, **by_row)
        if self.units.copies is not None and self.units.shares is not None:
            raise ValueError(
                "frequency cannot be combined with draw_weight, except under groups. To draw with replacement, "
                "pass their product as draw_weight, and the number of draws as scheme=Multinomial(size)"
            )
        self.n_rows = len(self.kept)
        # A draw of a group is a draw of each of its observations.
        self.multiples = np.ones(1, np.int64) if self.groups is None else frequency

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return super().dtype if self.is_fractional or self.fits(MAX_DRAWS) else np.dtype(np.int64)

    def fits(self, largest: int) -> bool:
        return super().fits(largest // int(self.multiples.max()))

    def fill(self, out: Array, start: int, n_jobs: int | None, progress: bool | None = False) -> None:
        drawn = out if self.kept.all() else np.empty((len(out), self.units.n_rows), out.dtype)
        super().fill(drawn, start, n_jobs, progress)
        if self.groups is not None:
            drawn *= self.multiples.astype(out.dtype)
        if drawn is not out:
            out[:] = 0
            out[:, self.kept] = drawn
