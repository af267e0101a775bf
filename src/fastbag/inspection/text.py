"""A tree as indented rules."""

import datetime
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..ensembles.state import ModelState
from ..inputs.cells import DATES, DURATIONS, INSTANTS, NUMBERS, TIMES
from ..inputs.columns import Column
from ..inputs.features import NUMERIC
from ..inputs.parameters import check_flag, check_integer
from ..inputs.targets import list_classes
from .structure import TreeStructure, describe_tree


def write_rules(
    state: ModelState,
    feature_names: Sequence[str] | None,
    class_names: Sequence[str] | None,
    max_depth: int | None,
    decimals: int | None,
    show_weights: bool,
) -> str:
    tree, schema = describe_tree(state, 0), state.schema
    deepest = tree.max_depth if max_depth is None else check_integer("max_depth", max_depth)
    places = None if decimals is None else f".{check_integer('decimals', decimals, high=400)}f"
    show_weights = check_flag("show_weights", show_weights)
    names = _chosen("feature_names", feature_names, schema.n_features) or schema.names
    classes: list[Any] = [] if state.classes is None else list_classes(state.classes)
    if class_names is not None:
        if len(classes) != 1:
            raise ValueError("class_names needs a classifier with one output")
        classes = [_chosen("class_names", class_names, len(classes[0]))]

    lines, pending = [], [(0, 0, "")]
    while pending:
        node, depth, rule = pending.pop()
        if rule:
            lines.append("|   " * (depth - 1) + f"|--- {rule}")
        feature = int(tree.feature[node])
        if feature < 0:
            outcome = _outcome(tree, node, classes, places or ".6g", show_weights)
            lines.append("|   " * depth + f"|--- {outcome}")
        elif depth > deepest:
            lines.append("|   " * depth + "|--- truncated branch")
        else:
            name = f"feature_{feature}" if names is None else _printable(names[feature])
            left, right = _rules(tree, node, schema.columns.get(feature, NUMERIC), places or ".12g")
            pending.append((tree.children_right[node], depth + 1, f"{name} {right}"))
            pending.append((tree.children_left[node], depth + 1, f"{name} {left}"))
    return "\n".join(lines)


def _chosen(argument: str, names: Sequence[str] | None, size: int) -> list[str] | None:
    if names is None:
        return None
    if isinstance(names, str) or not np.iterable(names) or len(listed := list(names)) != size:
        raise ValueError(f"{argument} must list {size} names, got {names!r}")
    return listed


def _printable(name: object) -> str:
    """Users' text, which must not start a line of its own or steer the terminal."""
    return str(name) if str(name).isprintable() else repr(str(name))


def _outcome(tree: TreeStructure, node: int, classes: list[Any], style: str, show_weights: bool) -> str:
    def listed(numbers: Any) -> str:
        return f"[{', '.join(format(number, style) for number in numbers)}]"

    value, weight = tree.value[node], tree.weighted_n_node_samples[node]
    if not classes:
        return f"weight: {weight:{style}} " * show_weights + f"value: {listed(value[:, 0])}"
    return ", ".join(
        f"weights: {listed(weight * shares[: len(labels)])} " * show_weights
        + f"class: {_printable(labels[shares.argmax()])}"
        for labels, shares in zip(classes, value, strict=True)
    )


def _rules(tree: TreeStructure, node: int, column: Column, style: str) -> list[str]:
    """The conditions for going left and right. An empty one is for a side that has only missing values."""
    threshold = float(tree.threshold[node])
    if column.categories:
        codes = np.arange(len(column.categories))
        lefts = codes[codes <= threshold] if column.is_ordered else tree.left_categories[node]
        sides = lefts, np.setdiff1d(codes, lefts)
        texts = [", ".join(_category(column.categories[k], column) for k in side) for side in sides]
        rules = [text and f"in {{{text}}}" for text in texts]
    elif np.isinf(threshold):
        rules = ["is present", ""] if threshold > 0 else ["", "is present"]
    else:
        text = format(threshold, style) if column.kind == NUMBERS else _time(threshold, column)
        rules = [f"<= {text}", f">  {text}"]
    side = 0 if tree.missing_go_to_left[node] else 1
    rules[side] = f"{rules[side]} or missing" if rules[side] else "is missing"
    return rules


def _category(category: Any, column: Column) -> str:
    if isinstance(category, tuple):
        return _printable(category[0])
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
