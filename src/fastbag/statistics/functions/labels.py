"""What a user's function returns: its numbers, and the labels by which they are matched between resamples."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats

from ...inputs.rows import as_floats
from ...tables import is_frame, library_of, series_names_of
from ..terms.term import as_outputs

AxisLabels = Sequence[Hashable] | None


class UnknownLabelError(ValueError):
    """A function returned a label that is not among its first."""


class OutputLabels(NamedTuple):
    """Those that a function first returned. Later ones may come in any order, as from `value_counts`, or be absent."""

    axes: list[AxisLabels]  # The leading ones.
    places: list[dict[Hashable, int]]  # Of each axis' labels. It is empty if they cannot be matched.
    # Those items of a dict, list or tuple that have labels of their own.
    parts: dict[Hashable, "OutputLabels"]
    # The figures beside a pandas index of unnamed integers, which may be labels or the numbers of rows.
    numbered: Floats | None = None

    def names(self, n_axes: int) -> AxisLabels:
        """The labels of the last of the outputs' axes."""
        last = self.axes[n_axes - 1] if 0 < n_axes <= len(self.axes) else None
        return None if _are_positions(last) else last

    def joined(self, other: "OutputLabels") -> "OutputLabels":
        """With the other's labels after these, on each axis whose labels can be matched."""
        if self.numbered is not None and other.axes[:1] == [
            None
        ]:  # Only the other showed them to be row numbers.
            return other
        axes = list(self.axes)
        for axis, (place, labels) in enumerate(zip(self.places, other.axes, strict=False)):
            new = [label for label in labels or () if _as_key(label) not in place]
            if place and new:
                axes[axis] = [*(axes[axis] or ()), *new]
        parts = other.parts | self.parts
        parts |= {
            key: part.joined(other.parts[key]) for key, part in self.parts.items() if key in other.parts
        }
        return self._replace(axes=axes, places=[_find_places(labels or ()) for labels in axes], parts=parts)

    def may_number_rows(self) -> bool:
        return self.numbered is not None or any(part.may_number_rows() for part in self.parts.values())

    def without_row_numbers(self, moved: "OutputLabels | None") -> "OutputLabels":
        """`moved` is from the same rows in other places. Row numbers change with that, while the figures stay."""
        if moved is None:
            return self
        parts = {key: part.without_row_numbers(moved.parts.get(key)) for key, part in self.parts.items()}
        if self._is_renumbered_in(moved):
            return OutputLabels([None, *self.axes[1:]], [{}, *self.places[1:]], parts)
        return self._replace(parts=parts)

    def _is_renumbered_in(self, moved: "OutputLabels") -> bool:
        if self.numbered is None or moved.numbered is None or not are_close(moved.numbered, self.numbered):
            return False
        if self.places[0].keys() != moved.places[0].keys():
            return True
        # Labels whose figures tie may merely have changed places.
        places = [moved.places[0][label] for label in self.places[0]]
        return bool(places) and not are_close(moved.numbered[places], self.numbered)

    def refuse_row_numbers(self, values: Any, n_rows: int) -> None:
        """Matching the sorted values of a pandas object by the numbers of their rows would undo the sort."""
        for key, item in _list_items(values):
            if key in self.parts:
                self.parts[key].refuse_row_numbers(item, n_rows)
        if self.numbered is None or not _is_numbered(values) or len(values) != n_rows:
            return
        if not _are_positions(_list_labels(values.index)):
            raise ValueError(
                "statistic returned a value for each row, with integers for an index, which cannot be matched "
                "between resamples. Return an array, or name the index with rename_axis() if it holds labels"
            )

    def arrange(self, values: object) -> Floats:
        """The numbers in `values`, in the order of these labels."""
        axes, items = _list_axes(values), _list_items(values)
        if self.parts and items:
            values = [self.parts[key].arrange(item) if key in self.parts else item for key, item in items]
        outputs = read_outputs(values)
        for axis, (found, first, place) in enumerate(zip(axes, self.axes, self.places, strict=False)):
            if found is None or not place or (_are_positions(found) and _are_positions(first)):
                continue
            places = [place[label] if label in place else place.get(_as_key(label), -1) for label in found]
            if places == list(range(len(place))) or not _find_places(found):
                continue
            if -1 in places:
                raise UnknownLabelError(
                    f"the function returned the label {found[places.index(-1)]!r}, which is not among those that it "
                    "first returned. To match outputs by position, return an array. For a label that one arm lacks, "
                    "make it a category"
                )
            matched = np.full((len(place), *np.delete(outputs.shape, axis)), np.nan)
            matched[places] = np.moveaxis(outputs, axis, 0)
            outputs = np.moveaxis(matched, 0, axis)
        return outputs


def find_labels(values: object) -> OutputLabels | None:
    """None if the values have no labels."""
    axes = _list_axes(values)
    parts = {key: part for key, item in _list_items(values) if (part := find_labels(item))}
    if not (axes or parts):
        return None
    numbered = read_outputs(values).copy() if _is_numbered(values) else None
    return OutputLabels(axes, [_find_places(labels or ()) for labels in axes], parts, numbered)


def are_close(found: Floats, expected: Floats) -> bool:
    """Whether they differ by no more than the rounding of sums in another order."""
    slack = 1e-12 * abs(expected).max(initial=0, where=np.isfinite(expected))
    return found.shape == expected.shape and np.allclose(found, expected, 1e-9, slack, equal_nan=True)


def _is_numbered(values: Any) -> bool:
    return library_of(values) == "pandas" and hasattr(values, "axes") and is_unnamed_integers(values.index)


def is_unnamed_integers(index: Any) -> bool:
    return index.names == [None] and index.dtype.kind in "iu"


def _list_axes(values: Any) -> list[AxisLabels]:
    if isinstance(values, dict):
        return [list(values)]
    if (library := library_of(values)) is None:
        return [list(values._fields)] if hasattr(values, "_fields") else []
    if library == "pandas":
        return list(map(_list_labels, getattr(values, "axes", ())))
    return [None, series_names_of(values)] if is_frame(values) else []


def _list_labels(index: Any) -> Sequence[Hashable]:
    is_range = hasattr(index, "step") and index.name is None
    return range(index.start, index.stop, index.step) if is_range else list(index)


def _list_items(values: object) -> list[tuple[Hashable, object]]:
    if isinstance(values, dict):
        return list(values.items())
    return list(enumerate(values)) if isinstance(values, list | tuple) else []


def _are_positions(labels: AxisLabels) -> bool:
    """pandas' default index labels nothing: its rows move up when one is absent."""
    return isinstance(labels, range) and labels == range(len(labels))


def _find_places(labels: Sequence[Hashable]) -> dict[Hashable, int]:
    places = {_as_key(label): k for k, label in enumerate(labels)}
    return places if len(places) == len(labels) else {}


def _as_key(label: Hashable) -> Hashable:
    """A dict finds NaN only if it is the same object."""
    if isinstance(label, tuple):
        return tuple(map(_as_key, label))
    return ... if isinstance(label, float | np.floating) and label != label else label


def read_outputs(values: object) -> Floats:
    return as_outputs(as_floats("statistic", values) if library_of(values) else values)


def simplify(values: Any) -> Any:
    """Frames give None or NA for an undefined value, and Polars gives a frame of one row for several values."""
    values = values.as_py() if hasattr(values, "as_py") else values
    if values is None or type(values).__name__ == "NAType":
        return np.nan
    if isinstance(values, dict):
        return {key: simplify(item) for key, item in values.items()}
    if type(values) in (list, tuple):
        return list(map(simplify, values))
    if is_frame(values) and values.shape[0] == 1:
        names, outputs = series_names_of(values) or (), read_outputs(values)[0]
        return dict(zip(names, outputs, strict=True)) if len(set(names)) == len(names) else outputs
    return values


def find_keys(values: Any) -> list[Hashable] | None:
    """The columns that label a frame's rows, or none if its index does. None if nothing does, or it is no frame.

    A frame whose rows are labelled as its columns are, such as one of correlations, is a plain matrix.
    """
    if not is_frame(values):
        return None
    if library_of(values) == "pandas" and not is_unnamed_integers(values.index):
        return None if values.index.equals(values.columns) else []
    import narwhals.stable.v2 as nw

    schema, keys, has_figures = nw.from_native(values).schema, [], values.shape[0] == 1
    for name, kind in schema.items():
        if kind.is_numeric() or kind in (nw.Unknown, nw.Object) or (kind == nw.Boolean and has_figures):
            has_figures = True
        else:  # Booleans are labels only ahead of the figures, in a frame of several rows.
            keys.append(name)
    return keys if 0 < len(keys) < len(schema) else None


def list_figures(frame: Any, keys: list[Hashable]) -> dict[Hashable, float]:
    """Each figure, by the labels of its row and of its column, unless there is only one column of figures."""
    if keys:
        import narwhals.stable.v2 as nw

        whole = nw.from_native(frame).sort(keys)  # Polars gives groups in any order.
        rows, frame = whole.select(keys).rows(), whole.drop(keys).to_native()
        names = [name for name in whole.columns if name not in keys]
    else:
        rows, names = [row if isinstance(row, tuple) else (row,) for row in frame.index], list(frame.columns)
    labels = [(*row, name) if len(names) > 1 else row for row in rows for name in names]
    if len(set(labels)) < len(labels):
        raise ValueError("statistic returned a frame in which two rows or two columns have the same label")
    figures = zip(labels, as_floats("statistic", frame).ravel().tolist(), strict=True)
    return {label[0] if len(label) == 1 else label: value for label, value in figures}
