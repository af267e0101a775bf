"""The words for a tree's rules, and a tree as indented rules."""

import datetime
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Ints

from ..ensembles.state import ModelState
from ..inputs.categories import write_category
from ..inputs.cells import DATES, DURATIONS, INSTANTS, NUMBERS, TIMES
from ..inputs.columns import Column
from ..inputs.date_parts import DatePart
from ..inputs.features import NUMERIC
from ..inputs.parameters import check_flag, check_integer
from ..inputs.targets import list_classes
from .date_rules import write_part_rules
from .structure import describe_tree

WriteNumber = Callable[[float], str]
Join = Callable[[Sequence[str]], str]


class Wording:
    """The nodes of a lone tree, in the names and values of the user's own table."""

    def __init__(
        self, state: ModelState, feature_names: Sequence[str] | None, class_names: Sequence[str] | None
    ) -> None:
        self.tree, self.schema = describe_tree(state, 0), state.schema
        own_names = self.schema.list_names() if self.schema.is_labelled else None
        self.names = _chosen("feature_names", feature_names, self.schema.n_features) or own_names
        self.classes: list[Any] = [] if state.classes is None else list_classes(state.classes)
        if class_names is not None:
            if len(self.classes) != 1:
                raise ValueError("class_names needs a classifier with one output")
            self.classes = [_chosen("class_names", class_names, len(self.classes[0]))]

    def likeliest(self, node: int) -> list[str]:
        """The class of each output."""
        outputs = zip(self.classes, self.tree.value[node], strict=True)
        return [printable(labels[shares.argmax()]) for labels, shares in outputs]

    def rules(
        self, node: int, write: WriteNumber, most: int | None = None, join: Join = ", ".join
    ) -> list[str]:
        """The conditions for going left and right, each of which lists at most `most` categories."""
        threshold, column = float(self.tree.threshold[node]), self._column(node)
        part = self._part(node)
        if column.categories:
            rules = [
                f"in {_write_set(side, column, most, join)}" * bool(len(side)) for side in self._sides(node)
            ]
        elif np.isinf(threshold):
            rules = ["is present", ""] if threshold > 0 else ["", "is present"]
        elif part is not None:
            rules = write_part_rules(part, threshold)
        else:
            text = write(threshold) if column.kind == NUMBERS else _time(threshold, column)
            rules = [f"<= {text}", f">  {text}"]
        side = 0 if self.tree.missing_go_to_left[node] else 1
        rules[side] = f"{rules[side]} or missing" if rules[side] else "is missing"
        return [f"{self._name(node)} {rule}" for rule in rules]

    def short_rule(self, node: int, write: WriteNumber, most: int | None, join: Join) -> str:
        """The condition for going left. If it has too many categories to list, it may list the others."""
        if (column := self._column(node)).categories and most is not None:
            lefts, rights = self._sides(node)
            if len(lefts) > max(most, len(rights)):
                if not (len(rights) or self.tree.missing_go_to_left[node]):
                    return f"{self._name(node)} is present"
                gaps = "or missing" if self.tree.missing_go_to_left[node] else "and present"
                return f"{self._name(node)} not in {_write_set(rights, column, most, join)} {gaps}"
        return self.rules(node, write, most, join)[0]

    def _name(self, node: int) -> str:
        feature = int(self.schema.owners[self.tree.feature[node]])
        return f"feature_{feature}" if self.names is None else printable(self.names[feature])

    def _part(self, node: int) -> DatePart | None:
        place = int(self.tree.feature[node]) - self.schema.n_features
        return self.schema.parts[place] if place >= 0 else None

    def _column(self, node: int) -> Column:
        return self.schema.columns.get(int(self.tree.feature[node]), NUMERIC)

    def _sides(self, node: int) -> tuple[Ints, Ints]:
        """The positions of the categories that go left, and of those that go right."""
        column = self._column(node)
        codes = np.arange(len(column.categories or ()))
        lefts = (
            codes[codes <= self.tree.threshold[node]]
            if column.is_ordered
            else self.tree.left_categories[node]
        )
        return lefts, np.delete(codes, lefts)


def write_rules(
    state: ModelState,
    feature_names: Sequence[str] | None,
    class_names: Sequence[str] | None,
    max_depth: int | None,
    decimals: int | None,
    show_weights: bool,
) -> str:
    wording = Wording(state, feature_names, class_names)
    tree = wording.tree
    deepest = tree.max_depth if max_depth is None else check_integer("max_depth", max_depth)
    places = None if decimals is None else f".{check_integer('decimals', decimals, high=400)}f"
    show_weights = check_flag("show_weights", show_weights)

    lines, pending = [], [(0, 0, "")]
    while pending:
        node, depth, rule = pending.pop()
        if rule:
            lines.append("|   " * (depth - 1) + f"|--- {rule}")
        if tree.feature[node] < 0:
            lines.append("|   " * depth + f"|--- {_outcome(wording, node, places or '.6g', show_weights)}")
        elif depth > deepest:
            lines.append("|   " * depth + "|--- truncated branch")
        else:
            left, right = wording.rules(node, lambda threshold: format(threshold, places or ".12g"))
            pending.append((tree.children_right[node], depth + 1, right))
            pending.append((tree.children_left[node], depth + 1, left))
    return "\n".join(lines)


def _chosen(argument: str, names: Sequence[str] | None, size: int) -> list[str] | None:
    if names is None:
        return None
    if isinstance(names, str) or not np.iterable(names) or len(listed := list(names)) != size:
        raise ValueError(f"{argument} must list {size} names, got {names!r}")
    return listed


def printable(name: object) -> str:
    """Users' text, which must not start a line of its own or steer the terminal."""
    return str(name) if str(name).isprintable() else repr(str(name))


def _outcome(wording: Wording, node: int, style: str, show_weights: bool) -> str:
    def listed(numbers: Any) -> str:
        return f"[{', '.join(format(number, style) for number in numbers)}]"

    value, weight = wording.tree.value[node], wording.tree.weighted_n_node_samples[node]
    if not wording.classes:
        return f"weight: {weight:{style}} " * show_weights + f"value: {listed(value[:, 0])}"
    return ", ".join(
        f"weights: {listed(weight * shares[: len(labels)])} " * show_weights + f"class: {likeliest}"
        for labels, shares, likeliest in zip(wording.classes, value, wording.likeliest(node), strict=True)
    )


def _write_set(codes: Ints, column: Column, most: int | None, join: Join) -> str:
    items = [_category((column.categories or ())[k], column) for k in codes[:most]]
    if len(codes) > len(items):
        items.append(f"and {len(codes) - len(items):,} more")
    return f"{{{join(items)}}}"


def _category(category: Any, column: Column) -> str:
    if isinstance(category, tuple):
        return printable(write_category(category))
    return _time(category, column) if column.kind in (DATES, INSTANTS, DURATIONS, TIMES) else repr(category)


def _time(seconds: float, column: Column) -> str:
    try:
        span = datetime.timedelta(seconds=column.origin) + datetime.timedelta(seconds=seconds)
        if column.kind in (DURATIONS, TIMES):
            return str(span)
        zone = datetime.UTC if column.kind == INSTANTS else None
        return str(datetime.datetime(1970, 1, 1, tzinfo=zone) + span)
    except OverflowError:
        return f"{column.origin + seconds:.12g} s"
