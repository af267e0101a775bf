"""The values of a feature at which partial dependence is found."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats

from ..inputs.cells import DATES, DURATIONS, INSTANTS, NUMBERS, TIMES, read_array
from ..inputs.columns import Column, held_out
from ..inputs.decoding import choose_unit, decode
from ..inputs.features import Schema
from ..inputs.parameters import check_integer, check_real
from ..inputs.rows import find_missing

CUNNANE = 0.4  # The plotting position of scikit-learn's percentiles.


class Axis(NamedTuple):
    feature: int
    column: Column
    points: Floats  # As the column encodes them.
    values: Array  # As the user knows them.


class GridSettings(NamedTuple):
    features: list[int]
    resolution: int
    percentiles: Floats
    custom_values: dict[int, Any]

    @classmethod
    def read(
        cls, schema: Schema, features: Any, resolution: Any, percentiles: Any, custom_values: Any
    ) -> "GridSettings":
        chosen = [schema.find_feature("features", feature) for feature in schema.list_references(features)]
        if len(chosen) not in (1, 2) or len(set(chosen)) < len(chosen):
            raise ValueError(
                f"features must be one feature or two different ones, got {features!r}. For a curve of each of "
                "several features, call partial_dependence once for each"
            )
        if not np.iterable(percentiles) or len(ends := list(percentiles)) != 2:
            raise ValueError(f"percentiles must be two numbers, got {percentiles!r}")
        low, high = (check_real("percentiles", end, low=0, high=1) for end in ends)
        if low >= high:
            raise ValueError(f"percentiles must be in rising order, got {percentiles!r}")
        if not isinstance(custom_values, Mapping | None):
            raise TypeError(f"custom_values must map features to their values, got {custom_values!r}")
        custom = {
            schema.find_feature("custom_values", key): own for key, own in (custom_values or {}).items()
        }
        return cls(chosen, check_integer("grid_resolution", resolution, low=2), np.array([low, high]), custom)

    def make_axis(self, feature: int, name: str | int, column: Column, numbers: Floats) -> Axis:
        """`numbers` are the feature's values in X."""
        if feature in self.custom_values:
            try:
                return Axis(feature, column, *_read_values(column, self.custom_values[feature]))
            except (TypeError, ValueError) as error:
                raise type(error)(f"custom_values for column {name!r}: {error}") from None
        numbers = np.sort(numbers[~np.isnan(numbers)])
        if not len(numbers):
            raise ValueError(f"Column {name!r} of X has only missing or unseen values, so pass custom_values")
        points = np.unique(numbers)
        if column.categories is None and len(points) >= self.resolution:
            ranks = len(numbers) * self.percentiles + (CUNNANE + self.percentiles * (1 - CUNNANE - CUNNANE))
            below = np.floor(ranks.clip(1, len(numbers) - 1)).astype(np.intp)
            part = (ranks - below).clip(0, 1)
            ends = (1 - part) * numbers[below - 1] + part * numbers[below]
            is_constant = numbers[below[0] - 1] == numbers[below[1]]
            low, high = points[[0, -1]] if is_constant else ends
            points = np.linspace(low, high, self.resolution)
            if column.kind != NUMBERS:  # Times are whole ticks.
                times = decode(column, points, choose_unit(column, numbers))
                return Axis(feature, column, *_read_values(column, times))
        return Axis(feature, column, points, decode(column, points))


def _read_values(column: Column, given: Any) -> tuple[Floats, Array]:
    """The points, and the values as an array."""
    if isinstance(given, str) or not np.iterable(given):
        raise TypeError(f"it must be a list of values, got {given!r}")
    values = np.array(given) if isinstance(given, np.ndarray) else np.fromiter(given, object)
    if values.ndim != 1 or not len(values):
        raise ValueError(f"it must be a flat list of one value or more, got shape {values.shape}")
    cells = read_array(values, column.categories is not None)
    if (cells.kind, column.kind) in ((DATES, INSTANTS), (DURATIONS, TIMES)):
        cells = cells._replace(kind=column.kind)  # NumPy has neither zones nor times of day.
    with held_out():
        points = np.asarray(column.encode(cells), np.float64)
    is_missing = np.isnan(points)
    if (is_unseen := is_missing & ~find_missing(values)).any():
        raise ValueError(f"{values[is_unseen].tolist()[0]!r} is not among the column's values")
    if np.isinf(points).any():
        raise ValueError("it must not hold infinity")
    if column.categories is not None and is_missing.any():
        return points, values.astype(object)
    known = decode(column, points[~is_missing])
    values = np.full(len(points), None, known.dtype) if is_missing.any() else np.empty_like(known)
    values[~is_missing] = known
    return points, values
