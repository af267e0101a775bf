"""A column as its distinct values and each row's position among them."""

from collections.abc import Callable, Hashable
from typing import NamedTuple, Protocol, Self, TypeVar

import numpy as np

from fastbag_kernels.compiler.dtypes import Array

SLICE_ROWS = 2**20  # That are hashed in one call, during which Ctrl-C waits.


class Sliceable(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice, /) -> Self: ...


Rows = TypeVar("Rows", bound=Sliceable)


class Factorised(NamedTuple):
    distinct: list[Hashable]
    codes: Array  # Each row's position in `distinct`, or -1 for a gap.

    def select(self, kept: list[int]) -> "Factorised":
        """With all values but `kept` as gaps."""
        if len(kept) == len(self.distinct):
            return self
        renumbered = np.full(len(self.distinct) + 1, -1)
        renumbered[kept] = np.arange(len(kept))
        return Factorised([self.distinct[code] for code in kept], renumbered[self.codes])

    def without_unused(self) -> "Factorised":
        is_used = np.zeros(len(self.distinct) + 1, bool)
        is_used[self.codes] = True
        return self.select(np.flatnonzero(is_used[:-1]).tolist())


class UnhashableError(TypeError):
    def __init__(self, cause: object) -> None:
        super().__init__(f"a cell of the argument must be a string, a number or a time: {cause}")


def factorise_objects(values: list[Hashable]) -> Factorised:
    """In order of appearance. None and NaN are values like any other."""
    try:
        code_of = {value: code for code, value in enumerate(dict.fromkeys(values))}
    except TypeError as error:
        raise UnhashableError(error) from None
    return Factorised(list(code_of), np.fromiter(map(code_of.__getitem__, values), np.intp, len(values)))


def factorise_in_slices(factorise: Callable[[Rows], Factorised], column: Rows) -> Factorised:
    """What `factorise` gives, with a chance for Ctrl-C between the slices of a long column."""
    if len(column) <= SLICE_ROWS:
        return factorise(column)
    code_of: dict[Hashable, int] = {}
    parts = []
    for first in range(0, len(column), SLICE_ROWS):
        distinct, codes = factorise(column[first : first + SLICE_ROWS])
        renumbered = [code_of.setdefault(value, len(code_of)) for value in distinct]
        parts.append(np.array([*renumbered, -1])[codes])
    return Factorised(list(code_of), np.concatenate(parts))
