"""`export_graphviz` and `plot.tree`."""

import html
import io
import itertools
import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from sklearn import tree as theirs

import fastbag as fb
from tests import specimens
from tests.specimens import FRAME, LABELS, SALES, X, Y

STRING = r'"(?:[^"\\\n]|\\.)*"'
ODD = ['say "no"', "C:\\new\\N\\", "<b>&lt;</b> & co", r"$\nonsense{ to $5", "two\nlines", '"] ; 9 [label="']


def read_dot(text):
    """Each node's lines as Graphviz shows them, and the edges. Any other statement must be a setting."""
    labels, edges = {}, []
    for line in text.splitlines()[4:-1]:
        if node := re.fullmatch(
            rf'(\d+) \[label=({STRING}(?: \+ {STRING})*), fillcolor="#[0-9a-f]{{6}}"\] ;', line
        ):
            joined = "".join(part[1:-1] for part in re.findall(STRING, node[2]))
            shown = re.sub(r"\\(.)", lambda escape: {"n": "\n", "\\": "\\", '"': '"'}[escape[1]], joined)
            labels[int(node[1])] = html.unescape(shown).split("\n")
        else:
            edges.append(
                tuple(map(int, re.fullmatch(r'(\d+) -> (\d+)( \[label=" \w+ "\])? ;', line).groups()[:2]))
            )
    return labels, edges


def draw(model, **keywords):
    canvas = FigureCanvasAgg(Figure(figsize=(12, 6)))
    ax = fb.plot.tree(model, ax=canvas.figure.add_subplot(), **keywords)
    canvas.draw()
    return ax


def boxes_of(ax):
    return [text for text in ax.texts if text.get_bbox_patch()]


@pytest.mark.parametrize("keywords", [{}, {"proportion": True}, {"label": "none", "impurity": False}])
def test_the_numbers_are_scikit_learns(keywords):
    def numbers(label):
        return [float(each) for each in re.findall(r"-?\d+\.?\d*", label)]

    for name, y in ("DecisionTreeRegressor", Y), ("DecisionTreeClassifier", Y > 0):
        ours, other = (getattr(library, name)(max_depth=2).fit(X, y) for library in (fb, theirs))
        options = {"precision": 2, "feature_names": list("abcd"), **keywords}
        labels, _ = read_dot(fb.export_graphviz(ours, **options))
        expected = re.findall(r'^\d+ \[label="(.*)"', theirs.export_graphviz(other, **options), re.M)
        assert sorted(numbers(" ".join(lines)) for lines in labels.values()) == sorted(map(numbers, expected))


@pytest.mark.slow
@pytest.mark.parametrize("name", specimens.RECIPES)
def test_both_pictures_show_the_tree_in_the_words_of_export_text(name):
    model = specimens.fitted(name)
    model = model[0] if hasattr(model, "estimators_") else model
    tree, options = model.tree_, {"max_depth": None, "max_categories": None, "precision": 0, "filled": True}
    labels, edges = read_dot(fb.export_graphviz(model, **options))
    splits = np.flatnonzero(tree.children_left >= 0)
    assert sorted(edges) == [
        (k, side[k]) for k in splits for side in (tree.children_left, tree.children_right)
    ]
    rules = fb.export_text(model, decimals=0)
    for node in splits:
        rule = re.split(r" (?:gini|\w+_error) = ", " ".join(labels[node]))[0]
        assert f"|--- {rule}\n" in rules
    options["max_depth"] = 1
    shown = read_dot(fb.export_graphviz(model, **options))[0]
    assert [text.get_text().split("\n") for text in boxes_of(draw(model, **options))] == list(shown.values())


def test_users_text_stays_text():
    for name in ODD:
        model = fb.StumpClassifier().fit(pd.DataFrame({name: ODD}), [name] * 3 + ["z"] * 3)
        labels, edges = read_dot(fb.export_graphviz(model, fontname=name.replace("\n", "")))
        shown = name if name.isprintable() else repr(name)
        assert len(edges) == 2
        assert labels[0][0].startswith(f"{shown} in {{")
        assert labels[0][-1] == f"class = {shown}"
        lefts = [model.categories_[0][k] for k in model.tree_.left_categories[0]]
        assert "{" + ", ".join(map(repr, lefts)) + "}" in " ".join(labels[0])
        assert boxes_of(draw(model))[0].get_text().split("\n") == labels[0]


def test_long_sets_are_cut_short_or_turned_round():
    codes = np.arange(6000)
    rows = pd.DataFrame({"code": [f"c{k:04}" for k in codes]})
    even = fb.StumpRegressor().fit(rows, codes % 2)
    assert "and 2,998 more}" in " ".join(read_dot(fb.export_graphviz(even, max_categories=2))[0][0])
    whole = fb.export_graphviz(even, max_categories=None)
    assert max(map(len, re.findall(STRING, whole))) < 16_384
    assert " ".join(read_dot(whole)[0][0]).count("'c") == 3000
    rare = fb.StumpRegressor().fit(rows, codes == 7)
    assert read_dot(fb.export_graphviz(rare))[0][0][0] == "code not in {'c0007'} or missing"
    gaps = fb.StumpRegressor().fit(rows.mask(rows == "c0008"), np.isin(codes, [7, 8]))
    assert read_dot(fb.export_graphviz(gaps))[0][0][0] == "code not in {'c0007'} and present"


def test_dates_and_thresholds_keep_their_meaning():
    for values, rule in [
        (pd.to_datetime(["2024-01-01", "2024-01-03"]), "x <= 2024-01-02 00:00:00"),
        ([0, 1e-7], "x <= 5e-08"),
        ([1.7e9, 1.7e9 + 1], "x <= 1700000000.5"),
    ]:
        assert rule in fb.export_graphviz(fb.StumpRegressor().fit(pd.DataFrame({"x": values}), [0, 1]))


@pytest.mark.parametrize(
    "edges",
    [
        pd.Index([0, 5, 10]),
        pd.Index([-np.inf, 0.25, 1e20]),
        pd.date_range("2020", periods=3, tz="Europe/Paris"),
        pd.to_timedelta([0, 1, 30], "h"),
    ],
)
@pytest.mark.parametrize("closed", ["right", "left", "both", "neither"])
def test_bins_read_as_pandas_prints_them(edges, closed, tmp_path):
    bins = pd.IntervalIndex.from_breaks(edges, closed)
    frame = pd.DataFrame({"bin": pd.Categorical.from_codes([0, 1, -1], bins, ordered=True)})
    fb.DecisionTreeRegressor().fit(frame, [0, 1, 1]).save(tmp_path / "model")
    model, names = fb.load(tmp_path / "model"), list(map(str, bins))
    assert fb.export_text(model).startswith(f"|--- bin in {{{names[0]}}}\n")
    assert f"{{{names[0]}}}" in " ".join(read_dot(fb.export_graphviz(model))[0][0])
    assert model.partial_dependence(frame, "bin").grid_values[0].tolist() == names
    for given in [names[1], None, names[0]], [bins[1], None, bins[0]]:
        result = model.partial_dependence(frame, "bin", custom_values={"bin": given})
        assert result.average.tolist() == [[1, 1, 0]]


def test_many_classes_show_only_the_largest():
    y = np.repeat(list("abcdefghijk"), range(1, 12))
    labels, _ = read_dot(
        fb.export_graphviz(fb.DecisionTreeClassifier(max_depth=0).fit(np.zeros((66, 1)), y), filled=True)
    )
    assert "value = {k: 11, j: 10, i: 9, and 8 more}" in " ".join(labels[0])


@pytest.mark.slow
def test_boxes_stay_apart_and_inside_a_new_figure():
    plt.switch_backend("agg")
    ax = fb.plot.tree(fb.DecisionTreeRegressor(random_state=0).fit(FRAME, SALES), rounded=True, node_ids=True)
    ax.figure.canvas.draw()
    frames = [text.get_bbox_patch().get_window_extent() for text in boxes_of(ax)]
    plt.close(ax.figure)
    assert 20 < sum(text.get_text() != "(...)" for text in boxes_of(ax)) <= 40
    assert not any(a.overlaps(b) for a, b in itertools.combinations(frames, 2))
    assert all(ax.figure.bbox.contains(*corner) for frame in frames for corner in frame.corners())
    assert frames[1].x1 < frames[2].x0
    assert 8 < ax.texts[0].get_fontsize() < 10


def test_trees_of_any_depth():
    x = np.arange(1200.0)
    chain = fb.DecisionTreeClassifier().fit(x[:, None], x % 2)
    assert chain.get_depth() > 1000
    assert len(read_dot(fb.export_graphviz(chain))[0]) == chain.tree_.node_count
    leaf = fb.DecisionTreeRegressor(max_depth=0).fit(X, Y)
    assert len(draw(leaf, filled=True, fontsize=7).texts) == 1


def test_files_and_bad_arguments(tmp_path):
    model, opened = fb.StumpClassifier().fit(pd.DataFrame({"größe": X[:, 0]}), LABELS), io.StringIO()
    options = {"rotate": True, "leaves_parallel": True, "class_names": False}
    assert fb.export_graphviz(model, tmp_path / "tree.dot", **options) is fb.export_graphviz(
        model, opened, **options
    )
    assert (
        (tmp_path / "tree.dot").read_text("utf-8")
        == opened.getvalue()
        == fb.export_graphviz(model, **options)
    )
    assert ["rankdir=LR" in opened.getvalue(), "{rank=same ; 1; 2}" in opened.getvalue()] == [True, True]
    assert "class =" not in opened.getvalue()
    bad = {
        "max_depth": "all",
        "label": True,
        "filled": "yes",
        "precision": -1,
        "max_categories": 0,
        "class_names": ["a"],
    }
    for call in fb.export_graphviz, draw:
        for name, value in bad.items():
            with pytest.raises((TypeError, ValueError), match=name):
                call(model, **{name: value})
        with pytest.raises(TypeError, match=r"forest\[0\]"):
            call(specimens.fitted("bagging"))
        with pytest.raises(fb.NotFittedError):
            call(fb.StumpRegressor())
