"""SHAP values against their definition, and against the shap package."""

import itertools
import math
import sys
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge

import fastbag as fb
from fastbag.inspection import shap as own_shap
from tests import specimens
from tests.specimens import FRAME, GAPS, LABELS, SALES, X, Y

with warnings.catch_warnings(action="ignore"):  # SHAP's own use of Matplotlib.
    shap = pytest.importorskip("shap")


def expectation(tree, votes, row, known, node=0):
    """Algorithm 1 of Lundberg, Erion and Lee (2018)."""
    left, right, feature = tree.children_left[node], tree.children_right[node], tree.feature[node]
    if left < 0:
        return votes[node]
    if feature not in known:
        weights = tree.weighted_n_node_samples[[left, right]]
        means = [expectation(tree, votes, row, known, child) for child in (left, right)]
        return np.average(means, 0, weights if weights.any() else None)
    if np.isnan(x := row[feature]):
        goes_left = tree.missing_go_to_left[node]
    else:
        goes_left = (
            x in tree.left_categories[node] if node in tree.left_categories else x <= tree.threshold[node]
        )
    return expectation(tree, votes, row, known, left if goes_left else right)


def list_sets(model):
    """Each set of features, with its encoded columns. The parts of a date are named after it."""
    names = [name.partition(" (")[0] for name in model.encoded_names_]
    for size in range(model.n_features_in_ + 1):
        for features in itertools.combinations(range(model.n_features_in_), size):
            yield frozenset(features), np.flatnonzero(np.isin(names, [names[k] for k in features]))


def path_game(model, row):
    """The expected prediction for each set of known features."""
    sets, games = dict(list_sets(model)), []
    for member in getattr(model, "estimators_", [model]):
        tree = member.tree_
        votes = tree.value[:, np.arange(tree.max_n_classes) < tree.n_classes[:, None]]
        if getattr(model, "voting", None) == "hard":
            votes = np.eye(votes.shape[1])[votes.argmax(axis=1)]
        games.append([expectation(tree, votes, row, set(known)) for known in sets.values()])
    return dict(zip(sets, np.mean(games, axis=0), strict=True))


def background_game(model, row, background):
    """The mean prediction when the features outside each set come from the background."""
    worth = {}
    for features, known in list_sets(model):
        mixed = background.copy()
        mixed[:, known] = row[known]
        worth[features] = model.predict_encoded(mixed).reshape(len(mixed), -1).mean(axis=0)
    return worth


def shapley_values(worth):
    n = max(map(len, worth))
    return np.array(
        [
            sum((worth[s | {i}] - worth[s]) / (n * math.comb(n - 1, len(s))) for s in worth if i not in s)
            for i in range(n)
        ]
    )


def shapley_interactions(worth):
    """Equations 3 to 6 of Lundberg, Erion and Lee (2018)."""
    values = shapley_values(worth)
    n, pairs = len(values), np.zeros((len(values), *values.shape))
    for (i, j), s in itertools.product(itertools.permutations(range(n), 2), worth):
        if not s & {i, j}:
            change = worth[s | {i, j}] - worth[s | {i}] - worth[s | {j}] + worth[s]
            pairs[i, j] += change / (2 * (n - 1) * math.comb(n - 2, len(s)))
    pairs[range(n), range(n)] = values - pairs.sum(axis=1)
    return pairs


def assert_adds_up(model, rows, atol=1e-12):
    """And that a few rows, which have a kernel of their own, get the same bits as many."""
    values = model.shap_values(rows)
    for start in 0, len(values) - 3:
        assert_array_equal(model.shap_values(rows[start : start + 3]), values[start : start + 3])
    totals = values.sum(axis=1) + model.expected_value_
    assert_allclose(totals.reshape(rows.shape[0], -1), specimens.outputs(model, rows), rtol=0, atol=atol)

    outputs, some = specimens.outputs(model, rows), rows[:9]
    totals = model.shap_values(some, rows).sum(axis=1).reshape(outputs[:9].shape)
    assert_allclose(totals, outputs[:9] - outputs.mean(axis=0), rtol=0, atol=atol)


@pytest.mark.slow
@pytest.mark.parametrize("name", specimens.RECIPES)
def test_equals_brute_force(name):
    model, rows = specimens.fitted(name), specimens.rows(name)
    rows = (
        rows.assign(shop=np.roll(rows["shop"].replace("s03", "new"), 1))
        if isinstance(rows, pd.DataFrame)
        else GAPS
    )
    values, encoded = model.shap_values(rows), model.encode(rows)
    for row in 0, 77, np.isnan(encoded).sum(axis=1).argmax():
        worth, alone = path_game(model, encoded[row]), rows[row : row + 1]
        assert_allclose(values[row].reshape(4, -1), shapley_values(worth), atol=1e-13)
        assert_allclose(model.expected_value_, worth[frozenset()], atol=1e-13)
        assert_allclose(
            model.shap_interaction_values(alone).reshape(4, 4, -1), shapley_interactions(worth), atol=1e-13
        )
        expected = shapley_values(background_game(model, encoded[row], encoded[:200]))
        assert_allclose(model.shap_values(alone, rows[:200]).reshape(4, -1), expected, atol=1e-13)
    assert_adds_up(model, rows)


@pytest.mark.parametrize(
    "model",
    [
        fb.DecisionTreeRegressor(max_depth=0),
        fb.StumpRegressor(0, 99.0),  # One side has no rows.
        fb.DecisionTreeRegressor(random_state=0),
    ],
)
def test_lone_trees_with_categories(model):
    rows = FRAME.assign(size=FRAME["size"].fillna(0))
    model.fit(rows, SALES)
    rows.loc[0, "size"] = 100
    assert_allclose(
        model.shap_values(rows[:1])[0],
        shapley_values(path_game(model, model.encode(rows)[0]))[:, 0],
        atol=1e-13,
    )
    assert_adds_up(model, rows)


@pytest.mark.parametrize("kind", ["values", "outputs", "two classes", "classes", "70 classes", "subsets"])
def test_equals_the_shap_package(kind):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(300, 12))
    y = rows[:, :6].sum(axis=1) + rng.normal(size=300)
    rows[rng.random(rows.shape) < 0.05] = np.nan
    model, y = {
        "values": (fb.RandomForestRegressor(3), y),
        "outputs": (fb.RandomForestRegressor(3), np.c_[y, y > 0]),
        "two classes": (fb.RandomForestClassifier(3, min_samples_leaf=2), y > 0),
        "classes": (fb.RandomForestClassifier(3, min_samples_leaf=2), y.round().clip(-2, 2)),
        "70 classes": (fb.RandomForestClassifier(2, max_depth=7), y.argsort().argsort() % 70),
        "subsets": (fb.BaggingRegressor(None, 3, max_features=7, bootstrap_features=True), y),
    }[kind]
    explainer = shap.TreeExplainer(model.set_params(random_state=0).fit(rows, y).to_shap())
    expected = explainer.shap_values(rows[:70])
    assert_allclose(model.shap_values(rows[:70]), expected, atol=1e-11, strict=True)
    assert_allclose(model.expected_value_, explainer.expected_value, atol=1e-12)
    assert_adds_up(model, rows[:9])
    if kind != "70 classes":  # SHAP is slow with so many.
        expected = explainer.shap_interaction_values(rows[:3])
        assert_allclose(model.shap_interaction_values(rows[:3]), expected, atol=1e-11, strict=True)
    explainer = shap.TreeExplainer(model.to_shap(rows), rows[:70])  # It has only single precision.
    assert_allclose(
        model.shap_values(rows[60:80], rows[:70]), explainer.shap_values(rows[60:80]), atol=1e-5, strict=True
    )


def test_a_date_and_its_parts_are_one_feature():
    days = pd.date_range("2023-01-01", periods=len(X), freq="4D")
    rows = pd.DataFrame({"a": X[:, 0], "day": days, "b": X[:, 1]})
    y = (days.day_of_week > 4) * (days.month > 6) * (2 + X[:, 0]) + X[:, 1]
    model = fb.RandomForestRegressor(3, max_depth=5, random_state=0).fit(rows, y)
    encoded = model.encode(rows)
    assert len(set(model[0].tree_.feature) - {-2, 0, 2}) > 1
    worth = path_game(model, encoded[0])
    assert_allclose(model.shap_values(rows)[0], shapley_values(worth)[:, 0], atol=1e-13)
    assert_allclose(
        model.shap_interaction_values(rows[:1])[0], shapley_interactions(worth)[..., 0], atol=1e-13
    )
    expected = shapley_values(background_game(model, encoded[0], encoded))
    assert_allclose(model.shap_values(rows[:1], rows)[0], expected[:, 0], atol=1e-13)
    assert_adds_up(model, rows)


@pytest.mark.parametrize("depth", [16, 17, 65, 150])
def test_a_leaf_that_needs_every_feature_shares_its_vote_equally(depth):
    """The row must give the first features and the background the rest, so only the order of the two sets counts."""
    rows = np.eye(depth + 1, depth)
    model = fb.DecisionTreeRegressor().fit(rows, np.arange(depth + 1) == depth)
    assert model.get_depth() == depth
    for a in depth, depth - 2, 1:
        background = 1.0 * (np.arange(depth) < a)
        expected = np.where(background, 1 / a, -1 / max(depth - a, 1)) / math.comb(depth, a)
        assert_allclose(model.shap_values([1 - background], [background])[0], expected, rtol=1e-12)
    pairs = model.shap_interaction_values(rows[-1:])
    assert_allclose(pairs.sum(axis=1), model.shap_values(rows[-1:]), atol=1e-14)
    assert np.count_nonzero(pairs) == depth**2


def test_rows_on_thresholds_go_left():
    model = specimens.fitted("tree")
    assert_adds_up(model, np.repeat(model.tree_.threshold[:, None], 4, axis=1).clip(-9, 9))


@pytest.mark.parametrize("depth", [100, 400])
def test_a_chain_on_as_many_features_as_it_is_deep(depth, monkeypatch):
    rng = np.random.default_rng(depth)
    rows, y = np.eye(depth + 1, depth), np.append(rng.uniform(1, 2, depth), -depth)
    model = fb.DecisionTreeRegressor(random_state=0).fit(rows, y)
    assert model.get_depth() == depth
    rows = np.concatenate([rows[-3:], rng.random((5, depth)) < 0.02, np.ones((1, depth))])
    assert_adds_up(model, rows, 1e-10)

    # The rule with half as many points as features is exact, whatever the bound on shorter ones says.
    values, choose_rules = model.shap_values(rows), own_shap._choose_rules
    monkeypatch.setattr(own_shap, "_choose_rules", lambda n_distinct: choose_rules(n_distinct**2 // 90 + 1))
    assert_allclose(model.fit(np.eye(depth + 1, depth), y).shap_values(rows), values, atol=1e-10)


def test_a_chain_thousands_deep():
    rows = np.arange(3000.0)[:, None]
    model = fb.DecisionTreeClassifier().fit(rows, np.arange(3000) % 2)
    assert model.get_depth() == 2999
    assert_adds_up(model, rows[::100])


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_extreme_targets_and_weights(scale):
    model = fb.RandomForestRegressor(3, random_state=0).fit(X, Y * scale, np.exp(8 * X[:, 3]) / scale)
    assert_adds_up(model, X, scale * 1e-12)


def test_the_bits_depend_on_neither_threads_nor_other_rows_nor_saving(tmp_path):
    model = fb.RandomForestRegressor(30, random_state=0, n_jobs=1).fit(FRAME, SALES)
    values = model.shap_values(FRAME)
    model.save(tmp_path / "model")
    loaded = fb.load(tmp_path / "model").set_params(n_jobs=3)
    assert_array_equal(loaded.shap_values(FRAME), values)
    assert_array_equal(loaded.shap_values(FRAME[9:10]), values[9:10])
    assert loaded.expected_value_ == model.expected_value_
    for call, rest in ("shap_values", [FRAME[:140]]), ("shap_interaction_values", []):
        values = getattr(model, call)(FRAME[:70], *rest)
        assert_array_equal(getattr(loaded, call)(FRAME[:70], *rest), values)
        assert_array_equal(getattr(loaded, call)(FRAME[9:10], *rest), values[9:10])


def test_every_form_of_rows_gives_the_same():
    rows = X * (X > 0.5)
    model = fb.RandomForestClassifier(4, random_state=0).fit(sparse.csr_array(rows), LABELS)
    values = model.shap_values(rows)
    forms = sparse.csc_array, np.asfortranarray, np.float32, np.ndarray.tolist, pd.DataFrame, pl.DataFrame
    for form in forms:
        assert_array_equal(model.shap_values(form(rows)), values)
        assert_array_equal(model.shap_values(rows[:5], form(rows)), model.shap_values(rows[:5], rows))


@pytest.mark.parametrize("background", [FRAME[:0], FRAME.drop(columns="shop"), 100])
def test_an_error_in_the_background_names_it(background):
    with pytest.raises((ValueError, TypeError), match=r"^background must be rows"):
        specimens.fitted("forest_categories").shap_values(FRAME, background)


@pytest.mark.parametrize("name", ["forest_categories", "forest_balanced"])
def test_an_explanation_starts_from_the_mean_prediction_for_the_background(name):
    model, rows = specimens.fitted(name), specimens.rows(name)
    explanation = model.explain(rows[:5], rows[5:30])
    assert_array_equal(explanation.values, model.shap_values(rows[:5], rows[5:30]))
    totals = explanation.base_values + explanation.values.sum(axis=1)
    assert_allclose(totals.reshape(5, -1), specimens.outputs(model, rows[:5]), atol=1e-13)


def test_a_change_of_voting_is_seen():
    model = specimens.fit("forest_classes")
    assert_adds_up(model, GAPS)
    assert_adds_up(model.set_params(voting="soft"), GAPS)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (fb.BaggingRegressor(Ridge(), 2), "fastbag's own trees"),
        (fb.RandomForestRegressor(30, oob_score=True, keep_members=False, random_state=0), "keep_members"),
    ],
)
def test_a_model_without_trees_says_so(model, message):
    assert not hasattr(model, "expected_value_")
    assert not hasattr(model.fit(X, Y), "expected_value_")
    for call in model.shap_values, model.shap_interaction_values, model.explain, model.proximity:
        with pytest.raises(ValueError, match=message):
            call(X)


def test_explain_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "shap", None)
    with pytest.raises(ImportError, match=r"fastbag\[shap\]"):
        specimens.fitted("tree").explain(X)


def test_explain_names_features_categories_dates_and_classes():
    model, rows = specimens.fitted("forest_balanced"), specimens.rows("forest_balanced")
    explanation = model.explain(rows)
    assert_array_equal(explanation.values, model.shap_values(rows))
    assert_array_equal(explanation[:, "shop", "top"].values, explanation.values[:, 1, 2])
    assert_array_equal(explanation.base_values[5], model.expected_value_)
    assert_array_equal(explanation.data[:, :3], model.encode(rows)[:, :3])
    days = FRAME["day"].dt
    assert_allclose(
        explanation.data[:, 3], days.year + (days.day_of_year - 1) / (365 + days.is_leap_year), 1e-12
    )
    shown = [list(map(str, column)) for column in explanation.display_data.T[1:]]
    assert shown == [
        list(FRAME["shop"]),
        list(FRAME["colour"].fillna("missing")),
        list(FRAME["day"].astype(str)),
    ]


@pytest.mark.filterwarnings("ignore")  # SHAP's own.
def test_shaps_plots_take_an_explanation():
    plt.switch_backend("agg")
    explanation = specimens.fitted("forest_categories").explain(FRAME)
    shap.plots.waterfall(explanation[0], show=False)
    labels = [label.get_text() for label in plt.gcf().axes[0].get_yticklabels()]
    assert f"{FRAME['shop'][0]} = shop" in labels
    assert f"{FRAME['day'][0].date()} = day" in labels
    plt.close("all")
    ax = shap.plots.scatter(explanation[:, "colour"], show=False)
    assert {"red", "green", "blue"} <= {label.get_text() for label in ax.get_xticklabels()}
    plt.close("all")
    assert len(shap.plots.beeswarm(explanation, show=False).get_yticklabels()) == 4
    plt.close("all")


@pytest.mark.filterwarnings("ignore")  # SHAP's own.
def test_shaps_bar_plot_shows_whole_names_and_true_durations():
    plt.switch_backend("agg")
    frame = pd.DataFrame({"band": ["5-100", "none"], "wait": pd.to_timedelta([90, 7], "s").as_unit("ns")})
    explanation = fb.DecisionTreeRegressor().fit(frame, [0, 1]).explain(frame)
    assert set(explanation.display_data[:, 0]) == set(frame["band"])
    labels = {label.get_text() for label in shap.plots.bar(explanation[0], show=False).get_yticklabels()}
    plt.close("all")
    assert labels >= {"5-100\N{ZERO WIDTH SPACE} = band", "90 = wait"}
