"""What the frames of all libraries share."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array

from ..cells import DATES, DURATIONS, INSTANTS, NUMBERS, TIMES, Cells, classify, read_labels
from ..factorising import Factorised
from ..headers import Header
from ..sources import Source
from ..zones import name_zone

# A library's own object. None of the libraries need be installed, so their types cannot be named.
Native = Any


class FrameSource(Source):
    def __init__(self, name: str, frame: Native, labels: Sequence[Hashable]) -> None:
        if len(set(labels)) < len(labels):
            raise ValueError(f"{name} has several columns named {Counter(labels).most_common(1)[0][0]!r}")
        self.frame, self.shape = frame, frame.shape
        self.keys, self._header = labels, Header.of(labels)

    def series(self, feature: int) -> Native:
        raise NotImplementedError

    def _numbers_in(self, feature: int) -> Array | None:
        """Its values, with NaN for gaps, if they are plain numbers."""
        raise NotImplementedError

    def _is_text(self, feature: int) -> bool:
        """Whether its type is for text, or for Python's objects."""
        raise NotImplementedError

    def _is_declared(self, feature: int) -> bool:
        """Whether its type is a categorical one."""
        raise NotImplementedError

    def _list_levels(self, feature: int) -> list[Hashable] | None:
        raise NotImplementedError

    def _factorise(self, feature: int) -> Factorised:
        """Of a categorical type, it may list values that no row has."""
        raise NotImplementedError

    def labels(self, feature: int) -> Factorised | None:
        return self._factorise(feature) if self._is_text(feature) or self._is_declared(feature) else None

    def cells(self, feature: int, is_categorical: bool) -> Cells:
        if self._is_declared(feature):
            cells = classify(self._factorise(feature).without_unused())
            return cells._replace(is_categorical=True, is_declared=True, levels=self._list_levels(feature))
        if not is_categorical and (numbers := self._numbers_in(feature)) is not None:
            return Cells(NUMBERS, numbers)
        if not self._is_text(feature) and (measured := _read_measurements(self.series(feature))) is not None:
            return measured
        return read_labels(self._factorise(feature))


def _read_measurements(native: Native) -> Cells | None:
    """A series of floats, flags or times. Integers are left out, so that they stay exact even beside a gap."""
    import narwhals.stable.v2 as nw

    series = nw.from_native(native, series_only=True)
    dtype = series.dtype
    if dtype.is_float():
        return Cells(NUMBERS, series.to_numpy())
    if dtype == nw.Boolean and not series.null_count():
        return Cells(NUMBERS, series.to_numpy().astype(bool, copy=False))
    if dtype == nw.Datetime:
        own = getattr(getattr(native, "dtype", None), "tz", None)  # pandas has an object, and not a name.
        kind = DATES if dtype.time_zone is None else INSTANTS
        return Cells(kind, series.to_numpy(), zone=name_zone(own or dtype.time_zone))
    if dtype == nw.Duration:
        return Cells(DURATIONS, series.to_numpy())
    if dtype == nw.Time:
        if not series.implementation.is_polars():  # Arrow has several units, which narwhals does not tell.
            series = nw.new_series("", series.to_arrow().cast("time64[ns]"), backend="pyarrow")
        return Cells(TIMES, series.cast(nw.Int64).to_numpy().astype("m8[ns]"))
    if not dtype.is_nested():
        return None
    if series.null_count() < len(series):
        raise TypeError(f"it has type {dtype}, with several values a row")
    return classify(Factorised([], np.full(len(series), -1)))
