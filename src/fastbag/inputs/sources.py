"""X in the form that it came in, from which a `Schema` reads all the numbers at once or a column at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array

from .cells import Cells, read_array
from .factorising import Factorised
from .headers import Header
from .rows import as_array, as_floats
from .sparse import sparse_table_of

_FLOATS = np.dtype(np.float64), np.dtype(np.float32)


class Source:
    shape: tuple[int, ...]
    _header: Header | None = None

    @property
    def header(self) -> Header:
        return self._header or Header(self.shape[1])

    def numbers(self) -> Array | None:
        """All of X as a contiguous matrix of floats, or None if it must be read a column at a time."""
        return None

    def cells(self, feature: int, is_categorical: bool) -> Cells:
        raise NotImplementedError

    def lists(self, timed: Sequence[int]) -> Sequence[Any] | None:
        """For few rows: each feature's cells as Python objects, or None where those would lose anything.

        `timed` lists the features that should hold times.
        """
        return None

    def labels(self, feature: int) -> Factorised | None:
        """A column whose type is for labels, unclassified and perhaps with unused values. None for any other."""
        return None


def is_matrix(X: Any) -> bool:
    """Whether kernels can read X where it lies: as contiguous float32 or float64."""
    return type(X) is np.ndarray and X.dtype in _FLOATS and (flags := X.flags).forc and flags.aligned


def as_matrix(array: Array) -> Array:
    return array if is_matrix(array) else as_floats("X", array)


class ArraySource(Source):
    def __init__(self, X: object) -> None:
        self.array = X if isinstance(X, np.ma.MaskedArray) else as_array("X", X)
        if self.array.dtype.kind in "US" and not isinstance(X, np.ndarray):
            self.array = np.array(X, object)  # Numbers beside text stay numbers.
        self.shape = self.array.shape

    def numbers(self) -> Array | None:
        return as_matrix(self.array) if self.array.dtype.kind in "biufc" else None

    def cells(self, feature: int, is_categorical: bool) -> Cells:
        return read_array(self.array[:, feature], is_categorical)

    def lists(self, timed: Sequence[int]) -> Sequence[Any] | None:
        return self.array.T.tolist() if self.array.dtype.kind in "biufOU" else None


class SparseSource(Source):
    def __init__(self, matrix: Any, header: Header | None = None) -> None:
        self.matrix, self.shape, self._header = matrix, matrix.shape, header

    def table(self) -> Any:
        """A `SparseTable`, which can stand wherever a `Table` is asked for."""
        return sparse_table_of(self.matrix)
