"""How a column's cells become the numbers that trees split on, the same way in `fit` and afterwards."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats

from .cells import FEW_ROWS, KINDS, LABELS, NUMBER_TYPES, NUMBERS, Cells

# A category as JSON can hold it. What is neither text nor a finite number is its `repr`, in a tuple.
Category = str | int | float | tuple[str]


@dataclass(frozen=True)
class Column:
    """Numbers stay as they are, times become seconds since `origin`, and a category becomes its position."""

    kind: str = NUMBERS
    origin: int = 0  # In seconds since 1970.
    categories: tuple[Category, ...] | None = None

    @classmethod
    def learn(cls, cells: Cells, is_categorical: bool) -> "Column":
        """Categories are those that occur, sorted, so neither the library nor its order of levels matters."""
        if not len(cells.values):
            return cls(LABELS, categories=())
        if not is_categorical:
            return cls() if cells.kind == LABELS else cls(cells.kind, _origin(cells.values))
        origin = _origin(cells.values)
        distinct = set(_categories_in(cells, origin)[0])
        return cls(cells.kind, origin, tuple(sorted(distinct, key=lambda each: (_family(each), each))))

    def encode(self, cells: Cells) -> Array:
        """A number for each row, or NaN for a gap or an unseen category."""
        if self.categories == () or (cells.kind != self.kind and cells.is_empty()):
            return cells.spread(np.full(len(cells.values), np.nan))
        if self.categories is not None:
            return cells.spread(self._positions(cells))
        if cells.kind == self.kind:
            return cells.spread(_as_numbers(cells.values, self.origin))
        if (cells.kind, self.kind) != (LABELS, NUMBERS):
            raise self._mismatch(cells)
        try:
            return cells.spread(cells.values.astype(np.float64))
        except (TypeError, ValueError) as error:
            advice = "To split on its values, fit with it among categorical_features"
            raise ValueError(f"it must hold numbers ({error}). {advice}") from None

    def _positions(self, cells: Cells) -> Floats:
        # Labels may be a mixture of numbers and text, of which new rows show only one.
        if cells.kind != self.kind and {cells.kind, self.kind} != {LABELS, NUMBERS}:
            raise self._mismatch(cells)
        distinct, codes = _categories_in(cells, self.origin)
        if distinct and self._families.isdisjoint(map(_family, distinct)):
            raise self._mismatch(cells)
        positions = np.array([self._position_of.get(each, np.nan) for each in distinct] + [np.nan])
        return positions[codes]

    def _mismatch(self, cells: Cells) -> ValueError:
        return ValueError(f"it holds {cells.kind}, but in fit it held {self.kind}")

    @functools.cached_property
    def _position_of(self) -> dict[Category, int]:
        return {category: position for position, category in enumerate(self.categories or ())}

    @functools.cached_property
    def _families(self) -> set[int]:
        return set(map(_family, self.categories or ()))

    def to_state(self) -> dict[str, Any]:
        listed = [list(each) if isinstance(each, tuple) else each for each in self.categories or ()]
        categories = None if self.categories is None else listed
        return {"kind": self.kind, "origin": self.origin, "categories": categories}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Column":
        kind, origin, categories = state["kind"], state["origin"], state["categories"]
        if kind not in KINDS or type(origin) is not int or abs(origin) >= 2**62:
            raise ValueError("a column has an unknown kind or origin")
        if categories is None and kind != LABELS:
            return cls(kind, origin)
        if type(categories) is not list or not all(map(_is_saved_category, categories)):
            raise ValueError("a column's categories must be a list of text and numbers")
        categories = tuple(tuple(each) if type(each) is list else each for each in categories)
        if len(set(categories)) < len(categories):
            raise ValueError("a column lists a category twice")
        return cls(kind, origin, categories)


def _is_saved_category(value: Any) -> bool:
    return type(value) in (str, int, float) or (type(value) is list and list(map(type, value)) == [str])


def _family(category: Category) -> int:
    return 1 if isinstance(category, str) else 2 if isinstance(category, tuple) else 0


def _categories_in(cells: Cells, origin: int) -> tuple[list[Category], Array]:
    """The distinct categories, and for each of `cells.values` its position among them or after them all."""
    values = cells.values
    if values.dtype.kind == "O":
        return list(map(_as_category, values.tolist())), np.arange(len(values))
    values = _as_numbers(values, origin)
    distinct = np.unique(values) if len(values) > FEW_ROWS else np.sort(values)  # Repeats do no harm.
    distinct = distinct[distinct == distinct]
    return list(map(_as_category, distinct.tolist())), distinct.searchsorted(values)


def _as_category(value: Any) -> Category:
    if isinstance(value, str):
        return str.__str__(value)  # Plain text, even for a member of an enumeration.
    number: Any = value
    if isinstance(value, NUMBER_TYPES) and abs(number) < math.inf:
        return int(number) if int(number) == number else float(number)
    return (repr(value),)


def _split_seconds(times: Array) -> tuple[Array, Floats]:
    """Whole seconds and the rest, which come out the same whatever unit the times were in."""
    whole = times.astype(f"{times.dtype.kind}8[s]")
    if np.can_cast(times.dtype, whole.dtype):
        times = whole
    return whole.view(np.int64), (times - whole) / np.timedelta64(1, "s")


def _origin(values: Array) -> int:
    """1970, unless times have nanoseconds, which a double counting from there would round away."""
    if values.dtype.kind not in "mM" or np.can_cast(values.dtype, f"{values.dtype.kind}8[us]"):
        return 0
    present = values[values == values]
    if (present == present.astype(f"{values.dtype.kind}8[us]")).all():
        return 0
    return int(np.median(_split_seconds(present)[0]))


def _as_numbers(values: Array, origin: int) -> Array:
    if values.dtype.kind in "mM":
        whole, rest = _split_seconds(values)
        return (whole - origin) + rest
    return values.astype(np.float64) if values.dtype.kind == "O" else values
