"""How a column's cells become the numbers that trees split on, the same way in `fit` and afterwards."""

import contextlib
import contextvars
import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats

from .categories import (
    BLANK,
    Category,
    as_category,
    family_of,
    load_categories,
    normalised,
    save_categories,
    sort_labels,
    spell_bin,
    write_category,
)
from .cells import DATES, FEW_CATEGORIES, FEW_ROWS, INSTANTS, KINDS, LABELS, NUMBERS, Cells, classify
from .factorising import Factorised
from .text import read_dates, without_blanks

ROWS_FOR_COMMON = 5  # A category with this many has repeated itself.
ROWS_FOR_MISMATCH = 10  # This many, all with the same new category, are not taken for chance.
FLAGS = "is_ordered", "is_normalised", "is_exhaustive"

_is_held_out = contextvars.ContextVar("is_held_out", default=False)


@contextlib.contextmanager
def held_out(is_held_out: bool = True) -> Iterator[None]:
    """Meanwhile X is rows kept from the fit's own table, so its categories may all be new, but not misspelled."""
    token = _is_held_out.set(is_held_out or _is_held_out.get())
    try:
        yield
    finally:
        _is_held_out.reset(token)


@dataclass(frozen=True)
class Column:
    """Numbers stay as they are, times become seconds since `origin`, and a category becomes its position."""

    kind: str = NUMBERS
    origin: int = 0  # In seconds since 1970.
    categories: tuple[Category, ...] | None = None
    is_ordered: bool = False  # Whether trees split the positions as numbers.
    is_normalised: bool = field(default=False, compare=False)  # Whether its text is stripped, and in NFC.
    is_exhaustive: bool = field(default=False, compare=False)  # Few and common, so that new ones are rare.
    zone: str | None = field(default=None, compare=False, kw_only=True)  # Kept only in its date parts.

    @classmethod
    def learn(cls, cells: Cells, is_categorical: bool) -> "Column":
        """Unordered categories are those that occur, sorted, so neither the library nor its levels matter."""
        if not len(cells.values):
            return cls(LABELS, categories=())
        if not is_categorical:
            return cls() if cells.kind == LABELS else cls(cells.kind, _origin(cells.values), zone=cells.zone)
        origin, is_ordered = _origin(cells.values), cells.levels is not None
        if cells.levels is None:
            categories = sort_labels(set(_categories_in(cells, origin, True)[0]) - {BLANK})
        else:
            listed, places = _categories_in(classify(Factorised(cells.levels, np.arange(0))), origin, True)
            categories = [each for each in dict.fromkeys(listed[k] for k in places.tolist()) if each != BLANK]
        n_rows = len(cells.values) if cells.codes is None else np.count_nonzero(cells.codes >= 0)
        is_exhaustive = len(categories) <= min(FEW_CATEGORIES, int(n_rows) // ROWS_FOR_COMMON)
        return cls(cells.kind, origin, tuple(categories), is_ordered, True, is_exhaustive)

    def encode(self, cells: Cells) -> Array:
        """A number for each row, or NaN for a gap or an unseen category."""
        if cells.kind == LABELS and self.kind in (DATES, INSTANTS):
            cells = read_dates(cells)
        if self.categories == () or (cells.kind != self.kind and cells.is_empty()):
            return cells.spread(np.full(len(cells.values), np.nan))
        if self.categories is not None:
            return cells.spread(self._positions(cells))
        if cells.kind == self.kind:
            return cells.spread(_as_numbers(cells.values, self.origin))
        if (cells.kind, self.kind) != (LABELS, NUMBERS):
            raise self._mismatch(cells)
        try:
            cells = without_blanks(cells)
            return cells.spread(cells.values.astype(np.float64))
        except (TypeError, ValueError) as error:
            advice = "To split on its values, fit with it among categorical_features"
            raise ValueError(f"it must hold numbers ({error}). {advice}") from None

    def _positions(self, cells: Cells) -> Floats:
        # Labels may be a mixture of numbers and text, of which new rows show only one.
        if cells.kind != self.kind and {cells.kind, self.kind} != {LABELS, NUMBERS}:
            raise self._mismatch(cells)
        distinct, codes = _categories_in(cells, self.origin, self.is_normalised)
        is_any_known = any(each in self.position_of for each in distinct)
        if distinct and not is_any_known and self.families.isdisjoint(map(family_of, distinct)):
            if cells.kind != self.kind:
                raise self._mismatch(cells)
            raise ValueError(self._contrast(distinct[0]))
        positions = np.array([self.position_of.get(each, np.nan) for each in distinct] + [np.nan])
        if self.is_exhaustive and not (_is_held_out.get() or is_any_known):
            self._refuse_unseen(distinct, cells.spread(codes))
        return positions[codes]

    def _refuse_unseen(self, distinct: list[Category], codes: Floats) -> None:
        """One new category in a few rows is news. More, with none that is known, means another spelling."""
        is_present = np.array([each != BLANK for each in distinct] + [False])
        unseen = list(dict.fromkeys(each for each in distinct if each != BLANK))
        if len(unseen) > 1 or is_present[codes[codes == codes].astype(int)].sum() >= ROWS_FOR_MISMATCH:
            raise ValueError(
                f"{self._contrast(unseen[0])}. Spell them as in the fit; or if they are all new, make them "
                "missing, or leave the column out of the model"
            )

    def _contrast(self, unseen: Category) -> str:
        known = self.categories or ()
        listed = ", ".join(map(write_category, known[:FEW_CATEGORIES]))
        if len(known) > FEW_CATEGORIES:
            listed += ", ..."
        return f"none of its values, such as {write_category(unseen)}, is among the categories of the fit: {listed}"

    def _mismatch(self, cells: Cells) -> ValueError:
        return ValueError(f"it holds {cells.kind}, but in fit it held {self.kind}")

    @functools.cached_property
    def position_of(self) -> dict[Category, int]:
        positions = {category: position for position, category in enumerate(self.categories or ())}
        return {other: k for each, k in positions.items() for other in spell_bin(each)} | positions

    @functools.cached_property
    def families(self) -> set[int]:
        return set(map(family_of, self.categories or ()))

    def to_state(self) -> dict[str, Any]:
        categories = None if self.categories is None else save_categories(self.categories)
        flags = {name: getattr(self, name) for name in FLAGS}
        return {"kind": self.kind, "origin": self.origin, "categories": categories, **flags}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Column":
        kind, origin, categories = state["kind"], state["origin"], state["categories"]
        if kind not in KINDS or type(origin) is not int or abs(origin) >= 2**62:
            raise ValueError("a column has an unknown kind or origin")
        if categories is None and kind != LABELS:
            return cls(kind, origin)
        categories = load_categories(categories)
        if len(set(categories)) < len(categories):
            raise ValueError("a column lists a category twice")
        flags = (state.get(name) is True for name in FLAGS)  # Format 1 has none.
        return cls(kind, origin, categories, *flags)


def _categories_in(cells: Cells, origin: int, is_normalised: bool) -> tuple[list[Category], Array]:
    """The categories, with few repeats, and for each of `cells.values` its position among them or after them all."""
    values = cells.values
    if values.dtype.kind == "O":
        categories = list(map(as_category, values.tolist()))
        return list(map(normalised, categories)) if is_normalised else categories, np.arange(len(values))
    values = _as_numbers(values, origin)
    distinct = np.unique(values) if len(values) > FEW_ROWS else np.sort(values)  # Repeats do no harm.
    distinct = distinct[distinct == distinct]
    return list(map(as_category, distinct.tolist())), distinct.searchsorted(values)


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
