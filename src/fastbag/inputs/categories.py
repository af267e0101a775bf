"""The rules for all labels, in X or anywhere else: which are the same, how they sort and how they are written."""

import decimal
import itertools
import math
import numbers
import re
import unicodedata
from collections.abc import Collection, Hashable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

# A label as JSON can hold it. What is neither text nor a finite number is its `repr`, in a tuple.
Category = str | int | float | tuple[str]
Label = TypeVar("Label", bound=Hashable)

NUMBER_TYPES = numbers.Real, decimal.Decimal, np.bool_
BLANK = ""  # What `normalised` leaves of a label that is missing.

_INTERVAL = re.compile(r"Interval\((.+), (.+), closed='(right|left|both|neither)'\)")
_BRACKETS = {"right": ("(", "]"), "left": ("[", ")"), "both": ("[", "]"), "neither": ("(", ")")}


def normalised(label: Label) -> Label | str:
    """Labels are the same if they differ only in the blanks around them, or in how Unicode composes an accent."""
    return unicodedata.normalize("NFC", label.strip()) if isinstance(label, str) else label


def family_of(label: Hashable) -> int:
    return 1 if isinstance(label, str) else 0 if isinstance(label, NUMBER_TYPES) else 2


def sort_labels(labels: Collection[Label]) -> list[Label]:
    """Numbers come before text, and text before the rest. Labels that cannot be compared keep their order."""
    comparable: Collection[Any] = labels
    try:
        return sorted(comparable)
    except TypeError:
        families = [[label for label in labels if family_of(label) == family] for family in range(3)]
        if sum(map(bool, families)) == 1:
            return list(labels)
        return [label for family in families for label in sort_labels(family)]


def locate_labels(labels: Iterable[Hashable], known: Collection[Hashable]) -> list[int]:
    """The position of each label among the `known` ones, or -1."""
    exact = {label: position for position, label in enumerate(known)}
    alike = {normalised(label): position for label, position in exact.items()}
    return [exact[label] if label in exact else alike.get(normalised(label), -1) for label in labels]


def plain_label(label: Hashable) -> Hashable:
    """Python's own form of one of NumPy's scalars, which prints as the user would write it."""
    return label.item() if isinstance(label, np.number | np.bool_ | np.str_) else label


def as_category(value: object) -> Category:
    if isinstance(value, str):
        return str.__str__(value)  # Plain text, even for a member of an enumeration.
    number: Any = value
    if isinstance(value, NUMBER_TYPES) and abs(number) < math.inf:
        return int(number) if int(number) == number else float(number)
    return (repr(value),)


def save_categories(categories: Iterable[Category]) -> list[object]:
    return [list(each) if isinstance(each, tuple) else each for each in categories]


def load_categories(saved: object) -> tuple[Category, ...]:
    if type(saved) is not list or not all(map(_is_saved_category, saved)):
        raise ValueError("the categories or labels of columns must be a list of text and numbers")
    return tuple(tuple(each) if type(each) is list else each for each in saved)


def _is_saved_category(value: object) -> bool:
    return type(value) in (str, int, float) or (type(value) is list and list(map(type, value)) == [str])


def write_category(category: Category) -> str:
    """Its `repr`, except that a bin from `pandas.cut` is written as pandas prints it, such as (0, 5]."""
    if not isinstance(category, tuple):
        return repr(category)
    if not (match := _INTERVAL.fullmatch(category[0])):
        return category[0]
    low, high = (end.removeprefix("Timedelta('").removesuffix("')") for end in match.group(1, 2))
    opening, closing = _BRACKETS[match[3]]
    return f"{opening}{low}, {high}{closing}"


def spell_bin(category: Category) -> Iterator[Category]:
    """A bin's equals, each also as text. pandas makes floats of whole ends if the column has a gap."""
    if isinstance(category, tuple) and (match := _INTERVAL.fullmatch(category[0])):
        for low, high in itertools.product(*map(_spell_end, match.group(1, 2))):
            yield (other := (f"Interval({low}, {high}, closed={match[3]!r})",))
            yield write_category(other)


def _spell_end(end: str) -> tuple[str, ...]:
    whole = end.removesuffix(".0")
    return (whole, f"{whole}.0") if whole.removeprefix("-").isdigit() else (end,)
