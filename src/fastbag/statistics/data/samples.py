"""From the data and the keywords that have one entry a row, to samples that are resampled apart."""

import copy
import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Int32s, Ints

from ...inputs.labels import as_labels
from ...inputs.parameters import MAX_ROWS, RandomState, check_choice, check_integer
from ...inputs.rows import as_array, as_floats, as_native, check_index, check_weights, find_missing, index_of
from ...sampling.design import Design
from ...sampling.frequencies import check_frequency, keep_rows
from ...sampling.schemes import Scheme
from ...tables import is_frame, library_of, series_names_of
from .arguments import as_in_scipy
from .missing import NAN_POLICIES, find_gaps, in_any_series, split_gaps
from .names import Axis
from .requirements import check_design
from .segments import Cells, divide_design, encode_segments

ANY_NUMBER = -1  # Of samples that a statistic takes.


class DataColumn(NamedTuple):
    """One array of the data, with the rows along its last axis, and the name that errors call it by."""

    name: str
    values: Array
    labels: Any = None  # Of the rows, if it came from pandas.
    series_names: Sequence[Any] | None = None  # Those of a frame's columns, or a series' own.
    library: str | None = None  # Of the frame or series that it came from.
    source: Any = None  # That frame or series, if a Python function may want it.
    is_unread: bool = False  # Whether `values` has only the shape of that frame.

    def with_values(self) -> "DataColumn":
        return (
            self._replace(values=as_array(self.name, self.source).T, is_unread=False)
            if self.is_unread
            else self
        )

    def find_missing(self) -> Array:
        if self.is_unread or (
            self.values.dtype == object and self.library == "pandas" and self.source is not None
        ):
            return _find_missing_by_column(self.source)
        return find_missing(self.values)

    def take(self, rows: Array) -> "DataColumn":
        """`rows` holds their numbers, or a mask."""
        source = self.source
        if source is not None:
            source = take_rows(source, rows.nonzero()[0] if rows.dtype == bool else rows)
        return self._replace(values=self.values[..., rows], labels=None, source=source)


def _find_missing_by_column(frame: Any) -> Array:
    """A frame of mixed types still knows each column's."""
    if library_of(frame) == "pandas":
        return np.asarray(frame.isna()).T
    if library_of(frame) == "polars":
        return np.array(
            [(own.fill_nan(None) if own.dtype.is_float() else own).is_null().to_numpy() for own in frame]
        )
    return np.array([np.asarray(own.is_null(nan_is_null=True)) for own in frame.columns])


def take_rows(data: Any, rows: Array) -> Any:
    """Of an array, or of a frame or series of any library."""
    if library_of(data) == "polars":
        return data[
            sys.modules["polars"].Series(rows.astype(np.uint32))
        ]  # It would check and cast any other.
    return data[rows] if isinstance(data, np.ndarray) else data.take(rows)


# Whether the statistics of these paired columns are taken of each series alone.
IsBySeries = Callable[[list[DataColumn]], bool]
# From the rows' design, columns, weights and segments: a design for fewer rows that can stand for all, and those.
Merge = Callable[[Design, list[DataColumn], Floats | None, Int32s | None], tuple[Design, Ints] | None]


class Sample:
    """Rows that are drawn together.

    Attributes
    ----------
    repeats : the observations in each row of a group, or None. Without groups, a row's count includes them.
    weight : what multiplies a row's count, which is `sample_weight` times `repeats`, or None
    population : the counts of the units at which a statistic is its estimate
    fixed_total : the weight of every resample, where that is known without drawing it
    missing : the cells that each series leaves out, or None
    segments : where the segments of `by` meet the units, or None
    """

    # The rows that set the origin and units of features. Samples that share them have sums that can be added.
    reference = slice(None)
    missing: Array | None = None
    group_labels: Any = None
    segments: Cells | None = None
    _whole: "Sample | None" = None

    def __init__(self, design: Design, columns: list[DataColumn], weight: Floats | None) -> None:
        units = design.units
        self.design, self.units, self.columns = design, units, columns
        self.repeats = units.frequency if units.copies is None else None
        self._weigh(weight)
        self.fraction = design.size / units.n_copies

    @functools.cached_property
    def population(self) -> Floats:
        """Neither a pickle nor a copy keeps it."""
        units = self.units
        return np.ones(units.n_units) if units.copies is None else units.copies.astype(float)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "population"}

    def _weigh(self, weight: Floats | None) -> None:
        self.sample_weight = self.weight = weight
        if self.repeats is not None:
            self.weight = self.repeats.astype(float) if weight is None else self.repeats * weight
        is_fixed = weight is None and self.design.groups is None and self.design.keeps_size
        self.fixed_total = float(self.design.size) if is_fixed else None

    @property
    def whole(self) -> "Sample":
        """The sample whose draws this one shares: itself, unless it came from `without`."""
        return self._whole or self

    @property
    def is_chunk(self) -> bool:
        """Whether its sums are added to other samples'. Only the reference rows may then decide their form."""
        return self.reference != slice(None)

    def without(self, rows: Array) -> "Sample":
        """The same draws, with no weight on the rows where `rows` holds."""
        part = copy.copy(self)
        part._whole = self.whole
        part._weigh(np.where(rows, 0.0, 1.0 if self.sample_weight is None else self.sample_weight))
        return part

    @property
    def cells(self) -> Cells:
        assert self.segments is not None
        return self.segments

    @property
    def is_by_cell(self) -> bool:
        return self.units is self.segments

    def by_cell(self) -> "Sample":
        """The same draws, with features for each cell, and with an origin and units for them in each segment."""
        part = copy.copy(self)
        part._whole, part.units, part.fixed_total = self.whole, self.cells, None
        return part

    def complete_rows(self) -> Array:
        return np.ones(self.units.n_rows, bool) if self.missing is None else ~in_any_series(self.missing)

    def row_weights(self) -> Floats:
        """Each row's weight in the estimate."""
        copies = self.units.of_rows(self.population)
        return copies if self.weight is None else copies * self.weight


# Columns, each with the sample that it is drawn with.
Arguments = Sequence[tuple[Sample, DataColumn]]


def broadcast_series(columns: Sequence[DataColumn]) -> tuple[int, ...]:
    """The shape that the columns share apart from their rows."""
    shapes = {column.values.shape[:-1] for column in columns}
    try:
        return shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    except ValueError as error:
        listed = ", ".join(f"{column.name} has {column.values.shape[:-1]}" for column in columns)
        raise ValueError(f"the samples' shapes, apart from axis, do not broadcast: {listed}") from error


def _is_array_like(value: Any) -> bool:
    is_sequence = isinstance(value, (list, tuple, range)) or hasattr(
        value, "null_count"
    )  # Arrow's have no shape.
    return is_sequence or len(getattr(value, "shape", ())) > 0


def read_columns(
    name: str, data: Any, axis: int, n_wanted: int | None, wants_frames: Callable[[Sequence[Any]], bool]
) -> list[DataColumn]:
    """The arrays of `data`, which is one or a sequence of them. The statistic takes `n_wanted`, if known."""
    as_in_scipy(check_integer, "axis", axis, low=-64, high=64)
    if (
        is_frame(data)
        and data.shape[0] > 1
        and (axis, n_wanted) == (0, 1)
        and wants_frames(series_names_of(data) or ())
    ):
        # One array of a frame of mixed types would need a Python object for each cell.
        return [_as_column(name, np.broadcast_to(False, data.shape), axis, data)._replace(is_unread=True)]
    if not (isinstance(data, (list, tuple)) and data and _is_array_like(data[0])):
        source, data = data, _as_values(name, data)
        # SciPy reads a bare matrix as one sample a row. Follow it where the statistic takes that many.
        if data.ndim > 1 and n_wanted in (len(data), ANY_NUMBER):
            data = list(data)
        elif data.ndim == 2 and data.shape[1] == n_wanted != 1:
            names, library = series_names_of(source) or [None] * len(data.T), library_of(source)
            return [
                _as_column(f"{name}[{k}]", part, axis, None)._replace(series_names=[own], library=library)
                for k, (part, own) in enumerate(zip(data.T, names, strict=True))
            ]
        else:
            return [_as_column(name, data, axis, source)]
    columns = []
    for k, part in enumerate(data):
        own = name if len(data) == 1 else f"{name}[{k}]"
        columns.append(_as_column(own, _as_values(own, part), axis, part))
    return columns


def _check_rows(name: str, n_rows: int) -> None:
    if n_rows > MAX_ROWS:
        raise ValueError(f"{name} has {n_rows:,} rows, and the limit is {MAX_ROWS:,}")


def _as_values(name: str, values: Any) -> Array:
    if isinstance(values, range):
        _check_rows(name, len(values))
    if library_of(values) is not None:
        return as_labels(name, values)
    return as_floats(name, values) if isinstance(values, np.ma.MaskedArray) else as_array(name, values)


def _as_column(name: str, array: Array, axis: int, source: Any) -> DataColumn:
    if array.ndim == 0:
        raise TypeError(f"{name} must be an array or a tuple of arrays, got {array.item()!r}")
    if array.size == 0:
        raise ValueError(f"{name} is empty: it has shape {array.shape}")
    if array.ndim == 1 and source is array:
        return DataColumn(name, array)
    if array.ndim > 1 and not -array.ndim <= axis < array.ndim:
        raise ValueError(f"axis {axis} is out of range for {name}, which has shape {array.shape}")
    values, library = array if array.ndim == 1 else np.moveaxis(array, axis, -1), library_of(source)
    if axis % array.ndim or source is array:
        return DataColumn(name, values, library=library)
    return DataColumn(
        name, values, index_of(source), series_names_of(source), library, library and as_native(source)
    )


def make_samples(
    parts: Sequence[list[DataColumn]],
    by_row: dict[str, Any],
    scheme: Scheme | None,
    seed: int,
    nan_policy: str,
    is_by_series: IsBySeries,
    merge: Merge,
) -> list[Sample]:
    """One sample for each list of paired columns. `by_row` holds the keywords with one entry a row."""
    check_choice("nan_policy", nan_policy, NAN_POLICIES)
    given = {name: _share(name, value, parts) for name, value in by_row.items()}
    samples, segments = [], None
    if "by" in given:
        segments = encode_segments(given["by"], [columns[0].values.shape[-1] for columns in parts])
    for k, columns in enumerate(parts):
        keywords = {name: values[k] for name, values in given.items() if values[k] is not None}
        own_seed = np.random.SeedSequence([seed, k]) if k else seed
        own_segments = segments and (segments[0], segments[1][k])
        samples.append(
            _make_sample(columns, keywords, own_segments, nan_policy, is_by_series, merge, scheme, own_seed)
        )
    if "counts" in given and len({None if c is None else len(c) for c in given["counts"]}) > 1:
        raise ValueError("counts must hold the same number of resamples for every sample")
    return samples


def _share(name: str, value: Any, parts: Sequence[list[DataColumn]]) -> Sequence[Any]:
    """A keyword's value for each sample."""
    if len(parts) > 1:
        if not (isinstance(value, list | tuple) and len(value) == len(parts)):
            raise ValueError(
                f"{name} must be a tuple with an entry, or None, for each of the {len(parts)} independent "
                "samples. If their rows belong together, pass paired=True"
            )
        return value
    n_dimensions = 2 if name == "counts" else 1
    is_repeated = isinstance(value, tuple) and 0 < len(value) < parts[0][0].values.shape[-1]
    if is_repeated and np.ndim(value[0]) == n_dimensions:
        if not all(np.array_equal(value[0], other) for other in value[1:]):
            raise ValueError(f"{name} must be the same for paired samples, whose rows are drawn together")
        return value[:1]
    return [value]


def _make_sample(
    columns: list[DataColumn],
    by_row: dict[str, Any],
    segments: tuple[Axis, Int32s] | None,
    nan_policy: str,
    is_by_series: IsBySeries,
    merge: Merge,
    scheme: Scheme | None,
    seed: RandomState,
) -> Sample:
    name, n_rows = columns[0].name, columns[0].values.shape[-1]
    for column in columns[1:]:
        if (length := column.values.shape[-1]) != n_rows:
            found = f"{name} has {n_rows}, {column.name} has {length} rows"
            raise ValueError(f"paired samples must have the same length, but {found}")
    _check_rows(name, n_rows)
    if (labels := columns[0].labels) is not None:
        others = {column.name: column.labels for column in columns[1:]}
        others |= {key: index_of(by_row[key]) for key in by_row.keys() - {"counts"}}
        for other, index in others.items():
            check_index(other, index, name, labels)
    if segments is not None:
        by_row["by"] = segments[1]
    if "frequency" in by_row:
        if "groups" in by_row and "counts" in by_row:
            raise ValueError(
                "counts cannot be combined with both frequency and groups: pass frequency as sample_weight"
            )
        by_row["frequency"] = frequency = check_frequency(by_row["frequency"], n_rows)
        if not frequency.all():
            columns, by_row = _select(columns, by_row, frequency > 0)
    missing = None
    if nan_policy != "propagate" and (
        gaps := find_gaps([(c.name, c.find_missing()) for c in columns], nan_policy)
    ):
        kept, missing = split_gaps(gaps, is_by_series(columns))
        columns, by_row = _select(columns, by_row, kept)
        name = f"{name}, without its missing values,"
    n_rows = columns[0].values.shape[-1]
    if (n_observations := by_row["frequency"].sum() if "frequency" in by_row else n_rows) < 2:
        raise ValueError(f"{name} must have at least 2 rows, got {n_observations}")
    weight, segment_of_row = by_row.pop("sample_weight", None), by_row.pop("by", None)
    if weight is not None:
        weight = check_weights("sample_weight", weight, n_rows).copy()
    design = Design(n_rows, scheme=scheme, random_state=seed, **by_row)
    if missing is None and (merged := merge(design, columns, weight, segment_of_row)):
        design, rows = merged
        columns = [column.take(rows) for column in columns]
        weight, segment_of_row = (None if own is None else own[rows] for own in (weight, segment_of_row))
    cells = None if segments is None else divide_design(design, segments[0], segment_of_row)
    check_design(design, cells is not None and "strata" in by_row and cells.find_lone_strata())
    sample = Sample(design, columns, weight)
    sample.missing, sample.segments = missing, cells
    if "groups" in by_row:
        sample.group_labels = as_labels("groups", by_row["groups"])
    if missing is not None:
        require_values(sample, missing)
    return sample


def _select(
    columns: list[DataColumn], by_row: dict[str, Any], kept: Array
) -> tuple[list[DataColumn], dict[str, Any]]:
    return [column.take(kept) for column in columns], keep_rows(by_row, kept)


def require_values(sample: Sample, missing: Array) -> None:
    """Refuse a series that its `missing` cells leave with nothing to resample."""
    frequency = 1 if sample.units.frequency is None else sample.units.frequency
    n_present = (~missing * (sample.row_weights() > 0) * frequency).sum(axis=-1)
    if n_present.min() < 2:
        place = [int(k) for k in np.unravel_index(n_present.argmin(), n_present.shape)]
        raise ValueError(
            f"{f'column {place} of ' * bool(place)}the data, without its missing values, must have at least 2 rows, "
            f"got {n_present.min()}"
        )
