"""Designs that the data itself shows to be wrong."""

from collections.abc import Sequence

import numpy as np

from ...inputs.labels import encode_labels
from .columns import DataColumn
from .samples import Sample


def share_targets(a: Sequence[DataColumn], b: Sequence[DataColumn]) -> bool:
    """Whether two arms of several arrays start with the same one, as `(y, one_score)` and `(y, another)` do."""
    if min(len(a), len(b)) < 2 or a[0].is_unread or a[0].values.shape != b[0].values.shape:
        return False
    one, other = a[0].values, b[0].values
    is_missing = a[0].find_missing()
    if not np.array_equal(is_missing, b[0].find_missing()) or is_missing.all():
        return False
    return np.array_equal(one[~is_missing], other[~is_missing])


def is_stratified_by(sample: Sample, y: DataColumn) -> bool:
    """Whether the strata fix the share of every label in `y`, and `y` has several."""
    strata = sample.units.strata
    if strata is None or y.values.ndim > 1 or sample.missing is not None:
        return False
    labels, codes = encode_labels(y.name, y.values, y.n_rows)
    code_of_stratum = np.zeros(len(sample.units.stratum_sizes), codes.dtype)
    code_of_stratum[strata] = codes
    return len(labels) > 1 and np.array_equal(code_of_stratum[strata], codes)


def _find_timed_column(columns: Sequence[DataColumn]) -> DataColumn | None:
    """The first that has a pandas index, if that holds times."""
    column = next((each for each in columns if each.labels is not None), None)
    if column is None or len(column.labels) != column.n_rows:
        return None
    is_timed = column.labels.dtype.kind in "mM" or column.labels.inferred_type in ("period", "date")
    return column if is_timed else None


def is_in_time_order(columns: Sequence[DataColumn]) -> bool:
    column = _find_timed_column(columns)
    return column is not None and (
        column.labels.is_monotonic_increasing or column.labels.is_monotonic_decreasing
    )


def check_time_order(sample: Sample) -> None:
    """Blocks take neighbouring rows, or groups, for neighbours in time. Each stratum is a series of its own."""
    if (column := _find_timed_column(sample.columns)) is None:
        return
    units = sample.units
    first_rows = units.members[units.member_bounds[:-1]]
    times = column.labels.factorize(sort=True)[0][first_rows]
    series = units.of_strata(np.arange(len(units.stratum_sizes)))
    if sample.segment_of_row is not None:  # Segments may follow one another, each in its own order.
        series = series + len(units.stratum_sizes) * sample.segment_of_row[first_rows].astype(np.int64)
    order = series.argsort(kind="stable")
    steps = np.diff(times[order])[np.diff(series[order]) == 0]
    if (steps < 0).any() and (steps > 0).any():
        raise ValueError(
            f"Blocks needs the rows in time order, but the index of {column.name} is not. Pass "
            f"{column.name}.sort_index(). If it holds several series, pass their labels as strata=, and if the "
            "order is right as it is, drop the index"
        )
