"""The X of a regression as numbers: dummies for its categorical columns, and then codes for those to absorb."""

from collections.abc import Collection, Hashable, Sequence

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats

from ...inputs.categories import BLANK, normalised
from ...inputs.cells import NUMBERS, Cells, read_array
from ...inputs.frames import open_frame, open_series
from ...inputs.frames.pandas import PandasSource
from ...inputs.frames.source import FrameSource
from ...inputs.labels import encode_labels, list_labels, with_levels
from ...inputs.rows import as_floats, find_missing
from .columns import DataColumn
from .layout import write_label

MOST_CATEGORIES, MOST_DUMMY_VALUES = 1000, 2**28

NamedCells = dict[Hashable, Cells]


def encode_regressors(
    tables: Sequence[DataColumn], absorbed: Sequence[Hashable], named: Collection[str]
) -> Sequence[DataColumn]:
    """The arms' `tables` get the same dummies. The columns that keywords have `named` count only if absorbed."""
    if not absorbed and all(table.source is None and table.values.dtype.kind in "biuf" for table in tables):
        return tables
    by_arm = [_read_cells(table, absorbed, named) for table in tables]
    if any(cells.keys() != by_arm[0].keys() for cells in by_arm):
        raise ValueError(f"X must have the same columns in both arms, got {list(map(list, by_arm))}")
    names: list[Hashable] = []
    blocks = []
    for key in [*(key for key in by_arm[0] if key not in absorbed), *absorbed]:
        name = key if tables[0].series_names and key is not None else f"x{key or 0}"
        cells, title = [of_arm[key] for of_arm in by_arm], f"column {key!r} of {tables[0].name}"
        if key in absorbed:
            found, block = [name], [codes[None] for codes in _encode(title, cells)[1]]
        elif any(each.is_categorical for each in cells):
            labels, block = _make_dummies(title, cells)
            found = [f"{name}[{write_label(label)}]" for label in labels]
        else:
            found, block = [name], [_as_numbers(title, each)[None] for each in cells]
        names += found
        blocks.append(block)
    return [
        table._replace(
            values=np.concatenate(parts, dtype=float), series_names=names, source=None, is_unread=False
        )
        for table, parts in zip(tables, zip(*blocks, strict=True), strict=True)
    ]


def _read_cells(table: DataColumn, absorbed: Sequence[Hashable], named: Collection[str]) -> NamedCells:
    """By the columns' labels, or by their positions if X is an array."""
    cells: NamedCells
    source = open_frame(table.name, table.source) or open_series(table.name, table.source)
    if source is None:
        if table.values.ndim > 2:
            raise ValueError(f"{table.name} must be a matrix or a vector, got {table.values.ndim} dimensions")
        cells = {k: read_array(values, k in absorbed) for k, values in enumerate(np.atleast_2d(table.values))}
    else:
        kept = [
            (k, key) for k, key in enumerate(table.series_names or ()) if key in absorbed or key not in named
        ]
        cells = {key: _read_column(source, k, key in absorbed) for k, key in kept}
    for key in absorbed:
        if key not in cells:
            raise ValueError(f"absorb has {key!r}, but the columns of {table.name} are {list(cells)[:20]}")
    if not cells:
        raise ValueError(f"{table.name} has no columns but those that keywords name")
    return cells


def _read_column(source: FrameSource, position: int, is_absorbed: bool) -> Cells:
    """The order of pandas' categories chooses the reference even if the type is unordered, as in statsmodels."""
    cells = source.cells(position, is_absorbed)
    categories = (
        getattr(source.series(position).dtype, "categories", None)
        if cells.is_declared and isinstance(source, PandasSource)
        else None
    )
    return cells if categories is None or is_absorbed else cells._replace(levels=list(categories))


def _as_numbers(title: str, cells: Cells) -> Floats:
    if cells.kind != NUMBERS:
        raise ValueError(f"{title} holds {cells.kind}. Make it numbers or a categorical type, or absorb it")
    return cells.spread(as_floats(title, cells.values))


def _encode(title: str, by_arm: Sequence[Cells]) -> tuple[list[Hashable], list[Floats]]:
    """The labels of all the arms, and each row's position among them, or NaN."""
    values = np.concatenate([cells.values for cells in by_arm])
    is_present = ~find_missing(values)
    if values.dtype == object:
        is_present &= np.array(
            [normalised(value) != BLANK if isinstance(value, str) else True for value in values], bool
        )
    present, numbers = with_levels(values[is_present], by_arm[0].levels), np.full(len(values), np.nan)
    labels, numbers[is_present] = encode_labels(title, present, len(present))
    parts = np.split(numbers, np.cumsum([len(cells.values) for cells in by_arm[:-1]], dtype=int))
    return list_labels(labels), [cells.spread(part) for cells, part in zip(by_arm, parts, strict=True)]


def _make_dummies(title: str, by_arm: Sequence[Cells]) -> tuple[list[Hashable], list[Floats]]:
    """One for each label but the first. A lone label's is a constant."""
    labels, codes = _encode(title, by_arm)
    most = min(MOST_CATEGORIES, MOST_DUMMY_VALUES // sum(map(len, codes)))
    if not labels:
        raise ValueError(f"{title} holds only missing values")
    if len(labels) > most:
        raise ValueError(
            f"{title} has {len(labels):,} categories, and at most {most:,} can have dummies here. Leave it out, "
            "or name it in fastbag.ols(absorb=...)"
        )
    first = int(len(labels) > 1)
    numbers = np.arange(first, len(labels))[:, None]
    return labels[first:], [np.where(np.isnan(of_arm), np.nan, of_arm == numbers) for of_arm in codes]
