"""Where each label lies in what a user's function first returned, so that later values can be put in that order."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats

from ...tables import is_frame, library_of, series_names_of
from .pandas_blocks import has_row_numbers
from .returned_values import read_outputs

Labels = Sequence[Any] | None  # Along one axis.


class Layout(NamedTuple):
    """Labels such as those of `value_counts` come in any order, and a resample may lack some."""

    outputs: Floats
    axes: list[Labels]  # The leading ones.
    places: list[dict[Any, int]]  # Of each axis' labels. It is empty if they cannot be matched.
    parts: dict[Any, "Layout"]  # Those items of a dict, list or tuple that have labels of their own.
    may_number_rows: bool  # Whether its first labels are a pandas index of integers that has no name.

    def names(self, n_axes: int) -> Labels:
        """The labels of the last of the outputs' axes."""
        last = self.axes[n_axes - 1] if 0 < n_axes <= len(self.axes) else None
        return None if _are_positions(last) else last

    def arrange(self, values: Any) -> Floats:
        axes = _list_axes(values)
        if self.parts and (items := _list_items(values)):
            values = [self.parts[key].arrange(item) if key in self.parts else item for key, item in items]
        return self._match(read_outputs(values), axes)

    def _match(self, outputs: Floats, axes: list[Labels]) -> Floats:
        for axis, (found, first, place) in enumerate(zip(axes, self.axes, self.places, strict=False)):
            if found is None or not place or (_are_positions(found) and _are_positions(first)):
                continue
            places = [place[label] if label in place else place.get(_as_key(label), -1) for label in found]
            if places == list(range(len(place))) or not _find_places(found):
                continue
            if -1 in places:
                raise ValueError(
                    f"the function returned the label {found[places.index(-1)]!r}, which is not among those that it "
                    "first returned. To match outputs by position, return an array. For a label that some segments "
                    "or arms lack, make it a category"
                )
            matched = np.full((len(place), *np.delete(outputs.shape, axis)), np.nan)
            matched[places] = np.moveaxis(outputs, axis, 0)
            outputs = np.moveaxis(matched, 0, axis)
        return outputs

    def has_numbers(self) -> bool:
        return self.may_number_rows or any(part.has_numbers() for part in self.parts.values())

    def without_row_numbers(self, moved: "Layout | None") -> "Layout":
        """`moved` is from the same rows in other places. That changes the numbers of rows, but no other label."""
        if moved is None:
            return self
        own = self._replace(
            parts={key: part.without_row_numbers(moved.parts.get(key)) for key, part in self.parts.items()}
        )
        if self.may_number_rows and moved.may_number_rows and self._has_other_labels(moved):
            return own._replace(axes=[None, *self.axes[1:]], places=[{}, *self.places[1:]])
        return own

    def _has_other_labels(self, moved: "Layout") -> bool:
        """Whether it has new labels, or has the same ones on other values."""
        if self.places[0].keys() != moved.places[0].keys():
            return True
        return self._equals(moved.outputs) and not self._equals(self._match(moved.outputs, moved.axes[:1]))

    def _equals(self, outputs: Floats) -> bool:
        return outputs.shape == self.outputs.shape and np.allclose(outputs, self.outputs, 1e-9, 0, True)


def find_layout(values: Any) -> Layout | None:
    """None if the values have no labels."""
    axes = _list_axes(values)
    parts = {key: part for key, item in _list_items(values) if (part := find_layout(item))}
    if not (axes or parts):
        return None
    places = [_find_places(labels or ()) for labels in axes]
    may_number_rows = library_of(values) == "pandas" and has_row_numbers(values)
    return Layout(read_outputs(values).copy(), axes, places, parts, may_number_rows)


def _list_axes(values: Any) -> list[Labels]:
    if isinstance(values, dict):
        return [list(values)]
    if (library := library_of(values)) is None:
        return [list(values._fields)] if hasattr(values, "_fields") else []
    if library == "pandas":
        return list(map(_list_labels, getattr(values, "axes", ())))
    return [None, series_names_of(values)] if is_frame(values) else []


def _list_labels(index: Any) -> Sequence[Any]:
    is_range = hasattr(index, "step") and index.name is None
    return range(index.start, index.stop, index.step) if is_range else list(index)


def _list_items(values: Any) -> list[tuple[Any, Any]]:
    if isinstance(values, dict):
        return list(values.items())
    return list(enumerate(values)) if isinstance(values, list | tuple) else []


def _are_positions(labels: Labels) -> bool:
    """pandas' default index labels nothing: its rows move up when one is absent."""
    return isinstance(labels, range) and labels == range(len(labels))


def _find_places(labels: Sequence[Any]) -> dict[Any, int]:
    places = {_as_key(label): k for k, label in enumerate(labels)}
    return places if len(places) == len(labels) else {}


def _as_key(label: Any) -> Any:
    """A dict finds NaN only if it is the same object."""
    if isinstance(label, tuple):
        return tuple(map(_as_key, label))
    return ... if isinstance(label, float | np.floating) and label != label else label
