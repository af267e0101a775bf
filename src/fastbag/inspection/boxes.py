"""A tree as boxes of text, which Graphviz and Matplotlib both draw."""

import colorsys
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats

from ..docstrings import entries
from ..ensembles.state import ModelState
from ..inputs.parameters import check_choice, check_flag, check_integer
from .structure import TreeStructure
from .text import Wording, printable

OMITTED = "(...)"  # In place of a node that is too deep.
WHITE, GREY = "#ffffff", "#e6e6e6"
LIST_WIDTH, LONGEST_LINE = 28, 80  # In characters.
MOST_BOXES = 40  # Under max_depth="auto".
MOST_CLASSES = 8  # With more, a box lists only its largest.
GOLDEN = 0.381966  # Of a turn. Hues this far apart stay distinct for many classes.

BOXES = entries("""
    decision_tree : tree or stump
        One of fastbag's, such as ``forest[0]``.
    feature_names : sequence of str, optional
        By default, the columns' own names.
    class_names : sequence of str or bool, optional
        By default, the classes themselves. False leaves out each node's class.
    label : {"all", "root", "none"}, default "all"
        Which nodes say what their numbers are.
    filled : bool, default False
        Whether to colour each node by its class and how pure it is, or by its value.
    impurity : bool, default True
        Whether each node shows its impurity.
    node_ids : bool, default False
        Whether each node shows its number in `tree_`.
    proportion : bool, default False
        Whether to show shares of the rows and of the classes, in place of totals.
    rounded : bool, default False
        Whether the boxes have round corners.
    precision : int, optional
        Places after the point. By default, numbers have 4 digits and thresholds 6, or all before the point.
    max_categories : int or None, default 10
        The most categories that a rule lists. None lists them all.
    NotFittedError
        If the tree has not been fitted.
    TypeError
        If `decision_tree` is not one tree, or an argument has the wrong type.
    ValueError
        If a list of names has the wrong length, or an argument is out of range.
    """)


class Box(NamedTuple):
    node: int
    parent: int  # Its position in the list of boxes, or -1 for the root.
    depth: int
    lines: list[str]
    colour: str


@dataclass(frozen=True)
class BoxStyle:
    """The arguments that `BOXES` describes, as the user gave them."""

    max_depth: int | str | None
    feature_names: Sequence[str] | None
    class_names: Sequence[str] | bool | None
    label: str
    filled: bool
    impurity: bool
    node_ids: bool
    proportion: bool
    precision: int | None
    max_categories: int | None

    def __post_init__(self) -> None:
        check_choice("label", self.label, ("all", "root", "none"))
        for name in "filled", "impurity", "node_ids", "proportion":
            check_flag(name, getattr(self, name))
        if self.precision is not None:
            check_integer("precision", self.precision, high=400)
        if self.max_categories is not None:
            check_integer("max_categories", self.max_categories, low=1)


def list_boxes(state: ModelState, style: BoxStyle) -> list[Box]:
    """Level by level, and from left to right. Rows for which a box's rule holds go to its first child."""
    names = style.class_names
    wording = Wording(state, style.feature_names, None if isinstance(names, bool) else names)
    tree, criterion = wording.tree, state.trees("tree_").criterion
    criterion = "variance of risk" if state.is_survival else criterion
    deepest = _choose_depth(tree, style.max_depth)
    colours = _colours(tree, bool(wording.classes)) if style.filled else None
    boxes, pending = [], [(0, -1, 0)]
    for position, (node, parent, depth) in enumerate(pending):
        if depth > deepest:
            boxes.append(Box(node, parent, depth, [OMITTED], GREY))
            continue
        colour = WHITE if colours is None else "#" + bytes(colours[node]).hex()
        boxes.append(Box(node, parent, depth, _describe(wording, node, criterion, style), colour))
        if (left := int(tree.children_left[node])) >= 0:
            pending += (left, position, depth + 1), (int(tree.children_right[node]), position, depth + 1)
    return boxes


def _choose_depth(tree: TreeStructure, max_depth: int | str | None) -> int:
    if not isinstance(max_depth, str):
        return tree.max_depth if max_depth is None else check_integer("max_depth", max_depth)
    check_choice("max_depth", max_depth, ("auto",))
    depth, level, n_boxes = -1, np.zeros(1, np.int64), 0
    while len(level) and (n_boxes := n_boxes + len(level)) <= MOST_BOXES:
        splits = level[tree.children_left[level] >= 0]
        depth, level = depth + 1, np.concatenate([tree.children_left[splits], tree.children_right[splits]])
    return depth


def _describe(wording: Wording, node: int, criterion: str, style: BoxStyle) -> list[str]:
    tree, lines = wording.tree, []
    is_labelled = style.label == "all" or (style.label == "root" and node == 0)

    def write(value: float, digits: int = 4) -> str:
        return _number(value, style.precision, digits)

    if style.node_ids:
        lines.append("node " * is_labelled + f"#{node}")
    if tree.feature[node] >= 0:
        lines += wording.short_rule(node, lambda value: write(value, 6), style.max_categories, _wrap).split(
            "\n"
        )
    facts = [(criterion, write(tree.impurity[node]))] if style.impurity else []
    weight, whole = tree.weighted_n_node_samples[[node, 0]]
    size = f"{weight / whole:.1%}" if style.proportion else write(weight)
    facts.append(("weight" if tree.is_weighted else "samples", size))
    if wording.classes:
        for labels, shares in zip(wording.classes, tree.value[node], strict=True):
            amounts = shares[: len(labels)] * (1 if style.proportion else weight)
            texts, brackets = list(map(write, amounts)), "[]"
            if len(labels) > MOST_CLASSES:
                largest = np.argsort(-amounts, kind="stable")[: np.count_nonzero(amounts)]
                texts, brackets = [f"{printable(labels[k])}: {texts[k]}" for k in largest[:3]], "{}"
                texts += [f"and {len(largest) - 3:,} more"] * (len(largest) > 3)
            facts.append(("value", _wrap(texts).join(brackets)))
        if style.class_names is not False:
            facts.append(("class", _wrap(wording.likeliest(node))))
    else:
        texts = list(map(write, tree.value[node, :, 0]))
        facts.append(("value", texts[0] if len(texts) == 1 else f"[{_wrap(texts)}]"))
    for name, text in facts:
        lines += (f"{name} = " * is_labelled + text).split("\n")
    return [part for line in lines for part in _break_line(line)]


def _number(value: float, places: int | None, digits: int) -> str:
    """By default, with so many digits. A large number keeps its whole part, and a threshold a place more."""
    if places is None and not 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    text = f"{value:.{int(digits > 4) if places is None else places}f}"
    return text.rstrip("0").removesuffix(".") if "." in text else text


def _wrap(items: Sequence[str]) -> str:
    """A list that starts new lines only between its items."""
    lines: list[str] = []
    for item in items:
        if lines and len(lines[-1]) + len(item) <= LIST_WIDTH:
            lines[-1] += f", {item}"
        else:
            lines.append(item)
    return ",\n".join(lines)


def _break_line(line: str) -> list[str]:
    return [line] if len(line) <= LONGEST_LINE else textwrap.wrap(line, LONGEST_LINE, break_on_hyphens=False)


def _colours(tree: TreeStructure, classifies: bool) -> Floats:
    """Red, green and blue bytes for each node, by the first output. All are light enough for black text."""
    values = tree.value[:, 0, : tree.n_classes[0]]
    if classifies:
        ordered = np.sort(np.pad(values, [(0, 0), (1, 0)]), axis=1)
        hues, strengths = values.argmax(axis=1), (ordered[:, -1] - ordered[:, -2]) / (1 - ordered[:, -2])
    else:
        halves = values[:, 0] / 2  # Whose differences cannot overflow.
        hues, strengths = np.zeros(len(halves), np.int64), (halves - halves.min()) / (np.ptp(halves) or 1)
    turns = [0.07, 0.57, *(0.57 - 0.25 + GOLDEN * k for k in range(values.shape[1] - 2))]
    palette = np.array([colorsys.hls_to_rgb(turn % 1, 0.65, 0.75) for turn in turns])
    return np.rint(255 * (1 - strengths[:, None] * (1 - palette[hues]))).astype(np.uint8)
