"""Chooses the trees that `TwoClassBuilder` grows, and lays out their codes for it."""

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Int32s
from fastbag_kernels.compiler.memory import scratch
from fastbag_kernels.sparse.entries import SparseColumns
from fastbag_kernels.trees.coding.codes import NO_MODE, Columns
from fastbag_kernels.trees.two_classes.codes import CHUNK, FEATURE, MAX_CODE, MAX_WIDTH, ByteCodes
from fastbag_kernels.trees.two_classes.entries import MAX_BYTES, UNIT_BITS

from .orders import RankLayout
from .screening import MANY_FEATURES
from .settings import TreeSettings

N_SAMPLED, LEAST_MODE = 64, 8  # A mode is a code that this many of the sampled rows share.


def suits_two_class_builder(settings: TreeSettings) -> bool:
    """Whether a tree takes the best cuts by the Gini index, limited only in its depth and its nodes' sizes."""
    rules = settings.rules
    if settings.criterion != "gini" or settings.is_random:
        return False
    if settings.directions is not None or settings.threshold is not None or rules.min_weight_fraction_leaf:
        return False
    # The screen is faster if every node tries many features.
    return not settings.needs_gains and not (settings.tries_all and rules.n_features >= MANY_FEATURES)


def lay_out_bytes(columns: Columns | SparseColumns, layout: RankLayout) -> ByteCodes | None:
    """None for a sparse table, or if a code, a row or the table would be too long."""
    if isinstance(columns, SparseColumns):
        return None
    codes, n_features = columns.codes.by_row(), len(columns.second_columns)
    n_rows, n_columns = codes.shape
    if codes.dtype != np.uint16 or n_columns > MAX_WIDTH:
        return None
    highest = codes.max(axis=0)
    wide, narrow = np.flatnonzero(highest > 255), np.flatnonzero(highest <= 255)
    first_narrow, first_flag = 2 * len(wide), n_columns + len(wide)
    n_bytes = first_flag + len(columns.missing)
    width_bits = max((n_bytes - 1).bit_length(), UNIT_BITS)
    if highest.max() > MAX_CODE or n_bytes > MAX_WIDTH or n_rows << width_bits > MAX_BYTES:
        return None

    values = scratch((n_rows << width_bits) + CHUNK, np.uint8)
    rows = values[:-CHUNK].reshape(n_rows, -1)
    rows.view(np.uint16)[:, : len(wide)] = codes.take(wide, axis=1)
    rows[:, first_narrow:first_flag] = codes.take(narrow, axis=1)
    rows[:, first_flag:n_bytes] = columns.missing.T

    offsets = np.empty(n_columns, np.int64)
    offsets[wide], offsets[narrow] = np.arange(0, first_narrow, 2), np.arange(first_narrow, first_flag)
    by_feature, gapped = np.zeros(n_features, FEATURE), columns.features[n_features:]
    by_feature["first"] = offsets[:n_features]
    by_feature["second"][gapped] = offsets[n_features:]
    by_feature["flag"][gapped] = np.arange(first_flag, n_bytes)
    by_feature["has_flag"][gapped] = True
    features, modes = np.zeros(MAX_WIDTH, np.int32), np.full(MAX_WIDTH, NO_MODE, np.int32)
    features[offsets], modes[offsets] = columns.features, _find_modes(codes)
    spans = np.column_stack([offsets[layout.spans[:, 0]], layout.spans[:, 1]])
    sets = _as_set(offsets[wide], n_bytes), _as_set(np.arange(n_bytes), n_bytes)
    return ByteCodes(values, values, width_bits, first_narrow, by_feature, features, modes, spans, *sets)


def _find_modes(codes: Array) -> Int32s:
    sample = codes[:: len(codes) // N_SAMPLED + 1]
    n_shared = (sample[:, None] == sample).sum(axis=0)
    commonest = np.take_along_axis(sample, n_shared.argmax(axis=0)[None], axis=0)[0].astype(np.int32)
    return np.where(n_shared.max(axis=0) >= LEAST_MODE, commonest, NO_MODE)


def _as_set(offsets: Array, n_bytes: int) -> Array:
    are_in = np.zeros(-(-n_bytes // CHUNK) * CHUNK, bool)
    are_in[offsets] = True
    return np.packbits(are_in, bitorder="little").view(np.uint32)


def with_room_for_ranks(codes: ByteCodes) -> ByteCodes:
    """The codes for one thread, whose trees each write their own ranks of categories."""
    if not len(codes.spans):
        return codes
    own = scratch(len(codes.values), np.uint8, zeros=False)
    own[:] = codes.originals
    return codes._replace(values=own)
