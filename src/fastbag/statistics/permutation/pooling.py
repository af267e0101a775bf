"""The samples of a test as one table, in which each row knows its arm, group, stratum and segment."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array

from ...inputs.labels import encode_labels, levels_of, list_labels, with_levels
from ...inputs.rows import as_floats
from ...sampling.frequencies import keep_rows
from ...sampling.units import stable_order
from ..data.columns import DataColumn, broadcast_series
from ..data.keywords import ByRow
from ..data.missing import find_gaps, split_gaps


class Table(NamedTuple):
    columns: list[DataColumn]
    by_row: ByRow  # Once pooled: the codes of "arm", and of any "groups", "strata" and "by".
    missing: Array | None = None  # The values that each series leaves out.

    @property
    def n_rows(self) -> int:
        return self.columns[0].n_rows

    def take(self, rows: Array) -> "Table":
        by_row = {name: codes[rows] for name, codes in self.by_row.items()}
        missing = None if self.missing is None else self.missing[..., rows]
        return Table([column.take(rows) for column in self.columns], by_row, missing)

    def list_segments(self, n_segments: int) -> Iterator["Table"]:
        ends = np.bincount(self.by_row["by"], minlength=n_segments).cumsum()
        return map(self.take, np.split(stable_order(self.by_row["by"]), ends[:-1]))


def drop_gaps(columns: list[DataColumn], by_row: ByRow, nan_policy: str, is_by_series: bool) -> Table:
    gaps = find_gaps(columns, nan_policy)
    if not gaps:
        return Table(columns, by_row)
    kept, missing = split_gaps(gaps, is_by_series)
    if not kept.any():
        raise ValueError(f"{columns[0].name} has no rows without a missing value")
    return Table([column.take(kept) for column in columns], keep_rows(by_row, kept), missing)


def pool_independent(arms: Sequence[Table]) -> Table:
    """A stratum is the same one in every arm, and a group belongs to one arm."""
    by_row = {"arm": np.arange(len(arms), dtype=np.int32).repeat([arm.n_rows for arm in arms])}
    if any("groups" in arm.by_row for arm in arms):
        groups = [_encode(arm, "groups")[1] for arm in arms]
        by_row["groups"] = np.concatenate(groups).astype(np.int64) * len(arms) + by_row["arm"]
    if any("strata" in arm.by_row for arm in arms):
        by_row["strata"] = _pool_strata(arms)
    if "by" in arms[0].by_row:
        by_row["by"] = np.concatenate([arm.by_row["by"] for arm in arms])
    columns = list(map(_join, zip(*(arm.columns for arm in arms), strict=True)))
    missing = None
    if any(arm.missing is not None for arm in arms):
        masks = [np.zeros(arm.n_rows, bool) if arm.missing is None else arm.missing for arm in arms]
        missing = _join([DataColumn("the missing values", mask) for mask in masks]).values
    return Table(columns, by_row, missing)


def pool_paired(table: Table, n_arms: int) -> Table:
    """Each row, or group, becomes a stratum with a unit in every arm. A lone arm is paired with its negative."""
    columns, width = table.columns, len(table.columns) // n_arms
    arms = [columns[first : first + width] for first in range(0, len(columns), width)]
    if n_arms == 1:
        arms.append(list(map(_negate, columns)))
    pairs = _encode(table, "groups")[1]
    by_row = {
        name: pairs if name == "groups" else codes for name, codes in table.by_row.items() if name != "strata"
    }
    pooled = pool_independent([Table(arm, by_row, table.missing) for arm in arms])
    return pooled._replace(by_row=pooled.by_row | {"strata": np.tile(pairs, len(arms))})


def encode_keywords(table: Table) -> Table:
    """For a table whose samples stay side by side."""
    return table._replace(
        by_row={
            name: codes if name == "by" else _encode(table, name)[1] for name, codes in table.by_row.items()
        }
    )


def _encode(table: Table, keyword: str) -> tuple[Array, Array]:
    """Without the keyword, each row has a label of its own."""
    if keyword not in table.by_row:
        return np.arange(table.n_rows), np.arange(table.n_rows)
    return encode_labels(keyword, table.by_row[keyword], table.n_rows)


def _pool_strata(arms: Sequence[Table]) -> Array:
    if not all("strata" in arm.by_row for arm in arms):
        raise ValueError("strata must have labels for every sample")
    encoded = [_encode(arm, "strata") for arm in arms]
    labels = [label for found, _ in encoded for label in list_labels(found)]
    numbers = encode_labels("strata", labels, len(labels))[1]
    firsts = np.cumsum([0, *(len(found) for found, _ in encoded)])
    return np.concatenate(
        [numbers[first + codes] for first, (_, codes) in zip(firsts, encoded, strict=False)]
    )


def _join(columns: Sequence[DataColumn]) -> DataColumn:
    first, shape = columns[0], broadcast_series(columns)
    parts = [np.broadcast_to(c.values, (*shape, c.n_rows)) if shape else c.values for c in columns]
    values = with_levels(np.concatenate(parts, axis=-1), levels_of(first.values))
    names = first.series_names if all(c.series_names == first.series_names for c in columns) else None
    return DataColumn("data", values, None, names, first.library)


def _negate(column: DataColumn) -> DataColumn:
    values = column.values
    return column._replace(values=-(values if values.dtype.kind in "if" else as_floats(column.name, values)))
