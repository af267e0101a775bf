"""The labels of a table's columns, and the one rule by which an argument refers to a column."""

import functools
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .categories import Category, as_category, load_categories, plain_label, save_categories, write_category
from .parameters import check_integer, is_integer

MAX_FEATURES = 2**30
MOST_NAMED = 10  # Columns in one error.


@dataclass(frozen=True)
class Header:
    """An array has neither `names` nor `labels`, and a frame has one or the other."""

    n_features: int
    names: tuple[str, ...] | None = None  # As in scikit-learn, labels are names only if all are text.
    labels: tuple[Category, ...] | None = field(default=None, kw_only=True)

    @staticmethod
    def of(labels: Sequence[Hashable]) -> "Header":
        types = set(map(type, labels))
        given: tuple[Any, ...] = tuple(labels)
        if types == {str}:
            return Header(len(given), given)
        if types and all(issubclass(kind, str) for kind in types):
            return Header(len(given), tuple(map(str, given)))
        return Header(len(given), labels=given if types == {int} else tuple(map(_as_label, given)))

    @property
    def _listed(self) -> tuple[Category, ...] | None:
        return self.names or self.labels

    @functools.cached_property
    def is_labelled(self) -> bool:
        """The labels 0, 1, 2 and so on, which pandas gives by default, are only positions."""
        return self._listed is not None and self._listed != tuple(range(self.n_features))

    def name_of(self, feature: int) -> str | int:
        """What an error calls it."""
        label = feature if self._listed is None else self._listed[feature]
        return label if isinstance(label, str | int) else write_category(label)

    def list_names(self) -> tuple[str, ...]:
        """What results call the features."""
        if not self.is_labelled:
            return tuple(f"x{feature}" for feature in range(self.n_features))
        return self.names or tuple(str(self.name_of(feature)) for feature in range(self.n_features))

    @functools.cached_property
    def _position_of(self) -> dict[Category, int]:
        shown: dict[Category, int] = {name: feature for feature, name in enumerate(self.list_names())}
        return shown | {label: feature for feature, label in enumerate(self._listed or ())}

    @functools.cached_property
    def _has_integer_labels(self) -> bool:
        return self.is_labelled and int in set(map(type, self.labels or ()))

    def find_feature(self, argument: str, feature: object) -> int:
        """The position of the column with this label, or with this name in results.

        An integer is a position, unless the frame has integers among its labels.
        """
        if is_integer(feature) and not self._has_integer_labels:
            return check_integer(f"a position in {argument}", feature, high=self.n_features - 1)
        is_possible = isinstance(feature, str) or (self.labels is not None and isinstance(feature, Hashable))
        if not is_possible or isinstance(feature, bool | np.bool_):
            raise TypeError(f"{argument} takes the names or positions of columns, got {feature!r}")
        label = _as_label(feature)
        if label not in self._position_of:
            rule = (
                ". Its labels include integers, so an integer is not a position"
                if is_integer(feature)
                else ""
            )
            raise ValueError(
                f"{argument} has {write_category(label)}, but X has no column of that name{rule}"
            )
        return self._position_of[label]

    def refer_to(self, feature: int) -> str | int:
        """What `find_feature` takes for the column at this position."""
        return self.name_of(feature) if self._has_integer_labels else feature

    def list_references(self, given: object) -> list[object]:
        """The columns that an argument lists. One column, whose label may be a tuple, stands for a list of one."""
        if isinstance(given, set | frozenset):
            return sorted(given, key=repr)
        if isinstance(given, str | bytes) or not np.iterable(given):
            return [given]
        is_label = isinstance(given, tuple) and _as_label(given) in self._position_of
        return [given] if is_label else list(given)

    def require_match(self, given: "Header", model: str) -> None:
        """Labels must agree where both have them. Otherwise columns are matched by position."""
        found, wanted = given._listed, self._listed
        if found is not None and wanted is not None and found != wanted:
            refusal = f"X must have the columns that {model} was fitted on"
            if set(found) == set(wanted):
                remedy = ". X[model.feature_names_in_] restores the order" if self.names else ""
                raise ValueError(f"{refusal}: {_contrast_orders(found, wanted)}{remedy}")
            if given.is_labelled and self.is_labelled:
                raise ValueError(f"{refusal}: {_contrast_sets(found, wanted)}")
        if given.n_features != self.n_features:
            raise ValueError(
                f"X has {given.n_features} features, but {model} is expecting {self.n_features} features as input"
            )

    def to_state(self) -> dict[str, Any]:
        """As strict JSON can hold it."""
        state = {"n_features": self.n_features, "names": None if self.names is None else list(self.names)}
        return state if self.labels is None else state | {"labels": save_categories(self.labels)}

    @staticmethod
    def read_state(state: dict[str, Any]) -> "Header":
        """Raises KeyError, TypeError or ValueError for what `to_state` cannot have given."""
        n_features = check_integer("n_features", state["n_features"], low=1, high=MAX_FEATURES)
        names, labels = state["names"], state.get("labels")
        if names is not None and (type(names) is not list or list(map(type, names)) != [str] * n_features):
            raise ValueError("there must be one name for each feature")
        if labels is None:
            return Header(n_features, None if names is None else tuple(names))
        if names is not None or len(labels) != n_features:
            raise ValueError("there must be one label for each feature")
        return Header(n_features, labels=load_categories(labels))


def _as_label(label: object) -> Category:
    """The parts of a label with several levels lose NumPy's types, which would show in its text."""
    return as_category(tuple(map(plain_label, label)) if isinstance(label, tuple) else label)


def _contrast_sets(found: tuple[Category, ...], wanted: tuple[Category, ...]) -> str:
    in_found, in_wanted = set(found), set(wanted)
    faults = {
        "it lacks": [label for label in wanted if label not in in_found],
        "it adds": [label for label in found if label not in in_wanted],
    }
    return "; ".join(f"{fault} {_write_labels(labels)}" for fault, labels in faults.items() if labels)


def _contrast_orders(found: tuple[Category, ...], wanted: tuple[Category, ...]) -> str:
    moved = [(one, other) for one, other in zip(found, wanted, strict=False) if one != other]
    return f"it has {_write_labels(one for one, _ in moved)} in place of {_write_labels(other for _, other in moved)}"


def _write_labels(labels: Iterable[Category]) -> str:
    written = list(map(write_category, labels))
    n_more = len(written) - MOST_NAMED
    return ", ".join(written[:MOST_NAMED]) + (f" and {n_more} more" if n_more > 0 else "")
