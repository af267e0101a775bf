"""The labels along each axis of a result's outputs, and the one name that they make for each output."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...inputs.decoding import write_values

SEGMENT, STATISTIC, OUTPUT = "segment", "statistic", "name"
FIGURES = "estimate", "standard_error", "bias", "low", "high"


class Axis(NamedTuple):
    title: str | tuple[str, ...]  # Of its column in a frame, or of one for each part of its labels.
    labels: Sequence[Any]  # A range, if it has none but positions.


def label_last_axis(shape: tuple[int, ...], labels: Sequence[Any] | None) -> list[Axis]:
    """The axes of one statistic's outputs. `labels` serve if there is one for each place on the last."""
    axes = [Axis(f"axis_{k}", range(size)) for k, size in enumerate(shape)]
    if shape and labels is not None and len(labels) == shape[-1]:
        axes[-1] = Axis(OUTPUT, list(labels))
    return axes


def list_names(statistic: str, axes: Sequence[Axis]) -> Iterator[str]:
    """Each output's labels, and then its positions on the other axes, as in "north, mean[2]"."""
    has_labels = [not isinstance(axis.labels, range) for axis in axes]
    needs_statistic = not (axes and all(has_labels)) and STATISTIC not in [axis.title for axis in axes]
    for place in itertools.product(*(axis.labels for axis in axes)):
        labels = [*map(write_label, itertools.compress(place, has_labels)), *[statistic] * needs_statistic]
        positions = [each for each, is_label in zip(place, has_labels, strict=True) if not is_label]
        yield ", ".join(labels) + (str(positions) if positions else "")


def write_label(label: Any) -> str:
    if isinstance(label, np.datetime64 | np.timedelta64):
        return write_values(np.array([label]))[0]
    return ", ".join(map(write_label, label)) if isinstance(label, tuple) else str(label)


def list_labels_by_axis(statistic: str, axes: Sequence[Axis]) -> dict[str, Sequence[Any]]:
    """For each axis, the label of every output."""
    if not axes:
        return {STATISTIC: [statistic]}
    places = zip(*itertools.product(*(axis.labels for axis in axes)), strict=True)
    columns: dict[str, Sequence[Any]] = {}
    for axis, own in zip(axes, places, strict=True):
        if isinstance(axis.title, str):
            columns[axis.title] = list(own)
        else:
            columns.update(zip(axis.title, map(list, zip(*own, strict=True)), strict=True))
    return columns
