"""The axes of a result's outputs, their labels, and the one name that those make for each output."""

import itertools
import math
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array

from ...inputs.decoding import write_values

SEGMENT, STATISTIC, OUTPUT = "segment", "statistic", "name"
FIGURES = "estimate", "standard_error", "bias", "low", "high", "p_value"

ValueRange = tuple[float, float]
UNLIMITED = -math.inf, math.inf


class Axis(NamedTuple):
    title: str | tuple[str, ...]  # Of its column in a frame, or of one for each part of its labels.
    labels: Sequence[Hashable]  # A range, if it has none but positions.


class OutputLayout(NamedTuple):
    """The axes are the segments, a list's statistics and one statistic's own, as far as a call has those.

    A figure of each output is held in a vector, in the order of `estimate.ravel()`.
    """

    axes: tuple[Axis, ...]
    statistics: tuple[str, ...]  # Their names. They have as many outputs each.
    limits: tuple[ValueRange, ...]  # The values that each of them can take.
    contrast: str | None = None  # Between two arms: "difference" or "ratio".
    has_segment_axis: bool = False
    has_curves: bool = False  # Whether all the outputs are points of curves.
    library: str | None = None  # That of the data, if it came as frames or series.
    # The distinct ones of the statistics, unless they go without saying.
    positive_classes: tuple[Hashable, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple([len(axis.labels) for axis in self.axes])

    @property
    def n_segments(self) -> int:
        return len(self.axes[0].labels) if self.has_segment_axis else 1

    def join(self, blocks: Sequence[Array]) -> Array:
        """All the outputs, from those of each term in turn. A term gives each of its outputs for every segment."""
        if not self.has_segment_axis:
            return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
        others = blocks[0].shape[1:]
        by_segment = [block.reshape(-1, self.n_segments, *others).swapaxes(0, 1) for block in blocks]
        joined = by_segment[0] if len(blocks) == 1 else np.concatenate(by_segment, axis=1)
        return joined.reshape(-1, *others)

    def by_statistic(self, values: Array) -> Array:
        """A view of a vector, with an axis for the statistics and two for each one's outputs."""
        return values.reshape(self.n_segments, len(self.statistics), -1).swapaxes(0, 1)

    def list_names(self) -> Iterator[str]:
        """Each output's labels, and then its positions on the other axes, as in "north, mean[2]"."""
        has_labels = [not isinstance(axis.labels, range) for axis in self.axes]
        is_named = (self.axes and all(has_labels)) or any(axis.title == STATISTIC for axis in self.axes)
        for place in itertools.product(*(axis.labels for axis in self.axes)):
            labels = [write_label(label) for label in itertools.compress(place, has_labels)]
            if not is_named:
                labels.append(self.statistics[0])
            positions = [each for each, is_label in zip(place, has_labels, strict=True) if not is_label]
            yield ", ".join(labels) + (str(positions) if positions else "")

    def describe_positives(self) -> str:
        """For the end of a heading."""
        listed = " or ".join(map(repr, self.positive_classes))
        return f", positive class {listed}" if listed else ""

    def list_labels_by_axis(self) -> dict[str, Sequence[Hashable]]:
        """For each axis, the label of every output."""
        if not self.axes:
            return {STATISTIC: [self.statistics[0]]}
        places = zip(*itertools.product(*(axis.labels for axis in self.axes)), strict=True)
        columns: dict[str, Sequence[Hashable]] = {}
        for axis, labels in zip(self.axes, places, strict=True):
            if isinstance(axis.title, str):
                columns[axis.title] = list(labels)
            else:
                columns.update(zip(axis.title, map(list, zip(*labels, strict=True)), strict=True))
        return columns


def label_last_axis(shape: tuple[int, ...], labels: Sequence[Hashable] | None) -> list[Axis]:
    """The axes of one statistic's outputs. `labels` serve if there is one for each place on the last."""
    axes = [Axis(f"axis_{k}", range(size)) for k, size in enumerate(shape)]
    if shape and labels is not None and len(labels) == shape[-1]:
        axes[-1] = Axis(OUTPUT, list(labels))
    return axes


def write_label(label: Hashable) -> str:
    if isinstance(label, np.datetime64 | np.timedelta64):
        return write_values(np.array([label]))[0]
    return ", ".join(map(write_label, label)) if isinstance(label, tuple) else str(label)
