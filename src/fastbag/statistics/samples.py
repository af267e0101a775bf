"""From the data and the keywords that have one entry a row, to samples that are resampled apart."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats

from ..inputs.labels import as_labels
from ..inputs.parameters import MAX_ROWS, RandomState, check_choice, check_integer
from ..inputs.rows import as_array, as_floats, check_counts, check_length, check_weights, find_missing
from ..sampling.design import Design
from ..sampling.schemes import Scheme, Subsample

NAN_POLICIES = "raise", "omit", "propagate"


class Column(NamedTuple):
    """One array of the data, with the rows along its last axis, and the name that errors call it by."""

    name: str
    values: Array


class Sample:
    """Rows that are drawn together."""

    # The rows that set the origin and units of features. Samples that share them have sums that can be added.
    reference = slice(None)

    def __init__(self, design: Design, columns: list[Column], weight: Floats | None) -> None:
        self.design, self.units, self.columns, self.weight = design, design.units, columns, weight
        # The weight of every resample, where that is known without drawing it.
        is_fixed = design.keeps_size and design.groups is None and weight is None
        self.fixed_total = float(design.size) if is_fixed else None
        self.fraction = design.size / design.units.n_units
        # The counts at which a statistic is its estimate.
        self.population = np.ones(self.units.n_units) if self.units.shares is None else self.units.shares


def _is_array_like(value: Any) -> bool:
    return isinstance(value, (list, tuple, range)) or len(getattr(value, "shape", ())) > 0


def read_columns(name: str, data: Any, axis: int, n_wanted: int | None) -> list[Column]:
    """The arrays of `data`, which is one or a sequence of them. The statistic takes `n_wanted`, if known."""
    check_integer("axis", axis, low=-64, high=64)
    if not (isinstance(data, (list, tuple)) and data and _is_array_like(data[0])):
        data = _as_values(name, data)
        # SciPy reads a bare matrix as one sample a row. Follow it where the statistic takes that many.
        if data.ndim > 1 and len(data) == n_wanted:
            data = list(data)
        elif data.ndim == 2 and data.shape[1] == n_wanted != 1:
            data = list(data.T)
        else:
            return [_as_column(name, data, axis)]
    columns = []
    for k, part in enumerate(data):
        own = name if len(data) == 1 else f"{name}[{k}]"
        columns.append(_as_column(own, _as_values(own, part), axis))
    return columns


def _check_rows(name: str, n_rows: int) -> None:
    if n_rows > MAX_ROWS:
        raise ValueError(f"{name} has {n_rows:,} rows, and the limit is {MAX_ROWS:,}")


def _as_values(name: str, values: Any) -> Array:
    if isinstance(values, range):
        _check_rows(name, len(values))
    return as_floats(name, values) if isinstance(values, np.ma.MaskedArray) else as_array(name, values)


def _as_column(name: str, array: Array, axis: int) -> Column:
    if array.ndim == 0:
        raise TypeError(f"{name} must be an array or a tuple of arrays, got {array.item()!r}")
    if array.size == 0:
        raise ValueError(f"{name} is empty: it has shape {array.shape}")
    if array.ndim == 1:
        return Column(name, array)
    if not -array.ndim <= axis < array.ndim:
        raise ValueError(f"axis {axis} is out of range for {name}, which has shape {array.shape}")
    return Column(name, np.moveaxis(array, axis, -1))


def make_samples(
    parts: Sequence[list[Column]], by_row: dict[str, Any], scheme: Scheme | None, seed: int, nan_policy: str
) -> list[Sample]:
    """One sample for each list of paired columns. `by_row` holds the keywords with one entry a row."""
    check_choice("nan_policy", nan_policy, NAN_POLICIES)
    given = {name: _share(name, value, parts) for name, value in by_row.items()}
    samples = []
    for k, columns in enumerate(parts):
        keywords = {name: values[k] for name, values in given.items() if values[k] is not None}
        own_seed = np.random.SeedSequence([seed, k]) if k else seed
        samples.append(_make_sample(columns, keywords, nan_policy, scheme, own_seed))
    if "counts" in given and len({None if c is None else len(c) for c in given["counts"]}) > 1:
        raise ValueError("counts must hold the same number of resamples for every sample")
    return samples


def _share(name: str, value: Any, parts: Sequence[list[Column]]) -> Sequence[Any]:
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
    columns: list[Column], by_row: dict[str, Any], nan_policy: str, scheme: Scheme | None, seed: RandomState
) -> Sample:
    name, n_rows = columns[0].name, columns[0].values.shape[-1]
    for column in columns[1:]:
        if (length := column.values.shape[-1]) != n_rows:
            found = f"{name} has {n_rows}, {column.name} has {length} rows"
            raise ValueError(f"paired samples must have the same length, but {found}")
    _check_rows(name, n_rows)
    if nan_policy != "propagate" and (kept := _complete_rows(columns, nan_policy)) is not None:
        columns = [Column(column.name, column.values[..., kept]) for column in columns]
        by_row = {keyword: _keep(keyword, value, kept) for keyword, value in by_row.items()}
        n_rows, name = int(kept.sum()), f"{name}, without its missing values,"
    if n_rows < 2:
        raise ValueError(f"{name} must have at least 2 rows, got {n_rows}")
    weight = by_row.pop("sample_weight", None)
    if weight is not None:
        weight = check_weights("sample_weight", weight, n_rows).copy()
    design = Design(n_rows, scheme=scheme, random_state=seed, **by_row)
    _check_design(design)
    return Sample(design, columns, weight)


def _complete_rows(columns: list[Column], nan_policy: str) -> Array | None:
    """Which rows have no missing value, or None if all do."""
    kept = None
    for column in columns:
        if np.count_nonzero(cells := find_missing(column.values)):
            missing = np.asarray(cells.reshape(-1, cells.shape[-1]).any(axis=0))
            if nan_policy == "raise":
                raise ValueError(
                    f"{column.name} contains a missing value (NaN), first in row {missing.argmax()}. "
                    'Pass nan_policy="omit" to drop such rows'
                )
            kept = ~missing if kept is None else kept & ~missing
    return kept


def _keep(name: str, value: Any, kept: Array) -> Array:
    if name == "counts":
        return check_counts(value, len(kept))[:, kept]
    array = value if isinstance(value, np.ndarray) else as_labels(name, value)
    check_length(name, array, len(kept))
    return array[kept]


def _check_design(design: Design) -> None:
    if design.units.n_units < 2:
        raise ValueError("groups must hold at least 2 groups: every resample of one is the same")
    if design.units.n_units == len(design.sizes):
        raise ValueError("strata leave nothing to resample: each holds a single row or group")
    if isinstance(design.scheme, Subsample):
        if design.is_full_size:
            raise ValueError(f"{design.scheme} draws everything, so every resample is the same")
        if design.units.shares is not None:
            raise ValueError(
                "Subsample with draw_weight gives no interval: without replacement, rows are not included "
                "in proportion to their weights. Use Multinomial(size)"
            )
