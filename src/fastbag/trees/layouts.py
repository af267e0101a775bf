"""Lays out the codes as the two fast builders take them."""

from typing import TypeVar

import numpy as np

from fastbag_kernels.compiler.dtypes import Array
from fastbag_kernels.compiler.memory import scratch
from fastbag_kernels.drivers.ranks import IS_ZERO, ROWS_LAID_OUT, CopyJob, copy_codes
from fastbag_kernels.trees.classification.codes import CHUNK, FEATURE, MAX_CODE, MAX_WIDTH, ByteCodes
from fastbag_kernels.trees.classification.entries import MAX_BYTES, UNIT_BITS
from fastbag_kernels.trees.coding.codes import NO_MODE, Columns
from fastbag_kernels.trees.regression.codes import CHUNK as ROW_CHUNK
from fastbag_kernels.trees.regression.codes import NO_MISSING, RowCodes
from fastbag_kernels.trees.regression.sweeps import MAX_CODE as MAX_ROW_CODE

from ..parallel.launch import launch
from .orders import RankLayout

Layout = TypeVar("Layout", ByteCodes, RowCodes)


def lay_out_rows(columns: Columns, layout: RankLayout, n_jobs: int | None) -> RowCodes | None:
    """None if a code would be too long."""
    (codes, n_rows, n_columns, _), highest = columns.codes, columns.highest
    if highest.max() > MAX_ROW_CODE:
        return None
    places, n_chunks = highest.argsort(kind="stable").argsort().astype(np.int32), -(-n_columns // ROW_CHUNK)
    width, numbers, no_shifts = n_chunks * ROW_CHUNK, np.arange(n_columns), np.zeros(n_columns, np.int64)
    values, by_column = scratch((n_rows + 1) * width, codes.dtype), np.empty(n_rows * n_columns, codes.dtype)
    _copy(columns, (numbers, no_shifts, places), width, values, n_jobs)
    _copy(columns, (numbers, no_shifts, places * np.int64(n_rows)), 1, by_column, n_jobs)
    values[n_rows * width :][places] = columns.modes.clip(0)

    n_features, features = len(columns.second_columns), np.empty(n_columns, np.int32)
    features[places], gapped = columns.features, columns.features[n_features:]
    missing, by_feature = np.full(width, NO_MISSING, np.int32), places[:n_features].repeat(2)
    missing[places[gapped]], missing[places[n_features:]] = highest[gapped], 0
    by_feature[2 * gapped + 1] = places[n_features:]
    spans = np.column_stack([places[layout.spans[:, 0]], layout.spans[:, 1]])
    return RowCodes(values, values, by_column, n_chunks, n_rows, by_feature, features, missing, spans)


def lay_out_bytes(columns: Columns, layout: RankLayout, n_jobs: int | None) -> ByteCodes | None:
    """None if a code, a row or the table would be too long."""
    (_, n_rows, n_columns, _), highest = columns.codes, columns.highest
    wide, narrow = np.flatnonzero(highest > 255), np.flatnonzero(highest <= 255)
    n_features, first_narrow, first_flag = len(columns.second_columns), 2 * len(wide), n_columns + len(wide)
    n_bytes = first_flag + n_columns - n_features
    width_bits = max((n_bytes - 1).bit_length(), UNIT_BITS)
    if highest.max() > MAX_CODE or n_bytes > MAX_WIDTH or n_rows << width_bits > MAX_BYTES:
        return None
    sources = np.concatenate([wide.repeat(2), narrow, np.arange(n_features, n_columns)])
    shifts, values = np.zeros(n_bytes, np.int64), scratch((n_rows << width_bits) + CHUNK, np.uint8)
    shifts[1:first_narrow:2], shifts[first_flag:] = 8, IS_ZERO
    _copy(columns, (sources, shifts, np.arange(n_bytes)), 1 << width_bits, values, n_jobs)

    offsets = np.empty(n_columns, np.int64)
    offsets[wide], offsets[narrow] = np.arange(0, first_narrow, 2), np.arange(first_narrow, first_flag)
    by_feature, gapped = np.zeros(n_features, FEATURE), columns.features[n_features:]
    by_feature["first"] = offsets[:n_features]
    by_feature["second"][gapped] = offsets[n_features:]
    by_feature["flag"][gapped] = np.arange(first_flag, n_bytes)
    by_feature["has_flag"][gapped] = True
    features, modes = np.zeros(MAX_WIDTH, np.int32), np.full(MAX_WIDTH, NO_MODE, np.int32)
    features[offsets], modes[offsets] = columns.features, columns.modes
    spans = np.column_stack([offsets[layout.spans[:, 0]], layout.spans[:, 1]])
    sets = _as_set(offsets[wide], n_bytes), _as_set(np.arange(n_bytes), n_bytes)
    return ByteCodes(values, values, width_bits, first_narrow, by_feature, features, modes, spans, *sets)


def _copy(
    columns: Columns, fields: tuple[Array, Array, Array], step: int, out: Array, n_jobs: int | None
) -> None:
    job = CopyJob(columns.codes, np.column_stack(fields), step, out)
    launch(
        copy_codes, lambda: job, columns.codes.n_rows, len(job.fields), n_jobs=n_jobs, grain=4 * ROWS_LAID_OUT
    )


def _as_set(offsets: Array, n_bytes: int) -> Array:
    are_in = np.zeros(-(-n_bytes // CHUNK) * CHUNK, bool)
    are_in[offsets] = True
    return np.packbits(are_in, bitorder="little").view(np.uint32)


def with_room_for_ranks(codes: Layout) -> Layout:
    """The codes for one thread, whose trees each write their own ranks of categories."""
    if not len(codes.spans):
        return codes
    own = scratch(len(codes.values), codes.values.dtype, zeros=False)
    own[:] = codes.originals
    return codes._replace(values=own)
