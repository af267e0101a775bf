"""Polars' frames and series."""

from collections.abc import Hashable, Sequence

import numpy as np

from fastbag_kernels.compiler.dtypes import Array

from ..cells import DATES, DURATIONS, INSTANTS, TICKS_A_SECOND, TIMES, Ticks
from ..factorising import Factorised, factorise_objects
from ..rows import is_too_wide
from ..sources import as_matrix
from .source import FrameSource, Native

LISTED_ROWS = 3000  # Python looks up this many labels before Polars has got ready to.


class PolarsSource(FrameSource):
    def series(self, feature: int) -> Native:
        return self.frame.to_series(feature)

    def numbers(self) -> Array | None:
        dtypes = {type(dtype): dtype for dtype in self.frame.dtypes}.values()
        return as_matrix(self.frame.to_numpy()) if all(map(_fits_numpy, dtypes)) else None

    def lists(self, timed: Sequence[int]) -> Sequence[Sequence[Hashable]]:
        frame, clocks = self.frame.clone() if timed else self.frame, {}
        for feature in timed:
            series = frame.to_series(feature)
            if clock := _clock_of(series):
                frame.replace_column(feature, series.to_physical())
                clocks[feature] = clock
        lists: list[Native] = list(zip(*frame.rows(), strict=True))
        for feature, (kind, unit) in clocks.items():
            a_second = TICKS_A_SECOND[unit]
            lists[feature] = [n if n is None else Ticks(kind, n, a_second) for n in lists[feature]]
        return lists

    def _numbers_in(self, feature: int) -> Array | None:
        series = self.series(feature)
        return series.to_numpy() if _fits_numpy(series.dtype) else None

    def _is_text(self, feature: int) -> bool:
        return _type_of(self.series(feature)) in ("String", "Object")

    def _is_declared(self, feature: int) -> bool:
        return _type_of(self.series(feature)) in ("Categorical", "Enum")

    def _list_levels(self, feature: int) -> list[Hashable] | None:
        return list_levels(self.series(feature))

    def _factorise(self, feature: int) -> Factorised:
        import polars as pl

        series = self.series(feature)
        if len(series) <= LISTED_ROWS or _type_of(series) == "Object":
            return factorise_objects(series.to_list())
        if series.null_count() == len(series):
            return Factorised([], np.full(len(series), -1))
        present = series.unique(maintain_order=True).drop_nulls()
        if _type_of(series) == "String":
            codes = series.cast(pl.Enum(present)).to_physical().cast(pl.Int64).fill_null(-1)
        else:
            codes = series.replace_strict(present, np.arange(len(present)), default=-1)
        return Factorised(present.to_list(), codes.to_numpy())


def as_frame(series: Native) -> Native:
    return series.to_frame()


def list_levels(series: Native) -> list[Hashable] | None:
    return series.dtype.categories.to_list() if _type_of(series) == "Enum" else None


def _type_of(series: Native) -> str:
    return type(getattr(series, "dtype", None)).__name__


def _clock_of(series: Native) -> tuple[str, str] | None:
    """The kind of time that a series holds as a number of ticks, and their unit."""
    match _type_of(series):
        case "Datetime":
            return DATES if series.dtype.time_zone is None else INSTANTS, series.dtype.time_unit
        case "Duration":
            return DURATIONS, series.dtype.time_unit
        case "Time":
            return TIMES, "ns"
    return None


def _fits_numpy(dtype: Native) -> bool:
    return bool(dtype.is_float() or (dtype.is_integer() and not is_too_wide(dtype)))
