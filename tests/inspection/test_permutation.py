"""Out-of-bag permutation importance."""

import itertools

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier

import fastbag as fb
from fastbag_kernels.drivers.permutation import shuffle_out_of_bag
from tests import specimens
from tests.specimens import LABELS, X, Y

CLASS_WEIGHTS = {
    "forest_classes": {"low": 2, "mid": 1, "top": 1},
    "forest_balanced": pd.Series({"low": 30, "mid": 40, "top": 30}) / pd.Series(LABELS).value_counts(),
}


def soft_losses(shares, classes, y, loss):
    shares, is_true = shares.reshape(-1, len(y), len(classes)), y[:, None] == classes
    if loss == "log":
        return -np.log((shares * is_true).sum(axis=2).clip(2.0**-52))
    return ((shares - is_true) ** 2).sum(axis=2) / (2 if len(classes) == 2 else 1)


def naive_importances(model, X, y, weights=None, *, loss=None, sets=None, is_net=False):
    """Every out-of-bag row is predicted again for every set of features."""
    X, y, rises = pd.DataFrame(X), np.asarray(y).reshape(len(X), -1), []
    sets = sets or [[column] for column in X]
    for b, (member, counts) in enumerate(zip(model.estimators_, model.inbag_counts(), strict=True)):
        order = np.zeros(len(X) + 1, np.int64)
        is_out = (counts == 0) & (weights is None or weights > 0)
        rows = order[: shuffle_out_of_bag(order, is_out.view(np.uint8), model.seed_, b)]
        assert sorted(rows) == list(np.flatnonzero(is_out))
        tables = [X.iloc[rows].reset_index(drop=True) for _ in range(len(sets) + 1)]
        for columns, table in zip(sets, tables[1:], strict=True):
            table[columns] = X[columns].iloc[np.roll(rows, -1)].reset_index(drop=True)
        stacked = pd.concat(tables)
        predicted = member.predict(stacked).reshape(len(tables), len(rows), -1)
        if not hasattr(model, "classes_"):
            losses = (abs(predicted - y[rows]) ** (1 if loss == "absolute" else 2)).mean(axis=2)
        elif loss == "zero_one":
            losses = (predicted != y[rows]).any(axis=2)
        else:
            shares, classes = member.predict_proba(stacked), member.classes_
            shares, classes = (shares, classes) if isinstance(shares, list) else ([shares], [classes])
            outputs = zip(shares, classes, y[rows].T, strict=True)
            losses = np.mean([soft_losses(*output, loss) for output in outputs], axis=0)
        if is_net:  # Of a classifier with one output.
            shares, classes = member.predict_proba(stacked), member.classes_
            for label in y[rows, 0]:
                losses = losses - soft_losses(shares, classes, np.full(len(rows), label), loss) / len(rows)
        means = np.average(losses, 1, None if weights is None else weights[rows])
        rises.append(means[1:] - means[0])
    return np.transpose(rises)


def rises_at_splits(model, X, y, weights=None):
    """At each split, every out-of-bag row is given the child of every other in turn."""
    y, weights = np.asarray(y).reshape(len(X), -1), np.ones(len(X)) if weights is None else weights
    perfect, scales = y, np.ones(y.shape[1])
    if hasattr(model, "classes_"):
        classes = model.classes_ if y.shape[1] > 1 else [model.classes_]
        perfect = np.hstack([column[:, None] == own for column, own in zip(y.T, classes, strict=True)])
        scales = np.concatenate([[1 / 2 if len(own) == 2 else 1] * len(own) for own in classes])
    rises = np.zeros((model.n_features_in_, len(model)))
    owners = [name.partition(" (")[0] for name in model.encoded_names_]
    for b, (member, counts) in enumerate(zip(model, model.inbag_counts(), strict=True)):
        tree, own = member.tree_, weights * (counts == 0)
        means = tree.value[:, np.arange(tree.max_n_classes) < tree.n_classes[:, None]]
        is_reached = member.decision_path(X).toarray() > 0
        for node in np.flatnonzero(tree.feature >= 0)[::-1]:
            children = [tree.children_left[node], tree.children_right[node]]
            means[node] = np.average(means[children], 0, tree.weighted_n_node_samples[children])
            if len(rows := np.flatnonzero(is_reached[:, node] & (own > 0))):
                predicted = means[np.where(is_reached[rows, children[0]], *children)]
                losses = (perfect[rows, None] - predicted) ** 2 @ scales / y.shape[1]
                rise = np.average(losses, 1, own[rows]) - losses.diagonal()
                rises[owners.index(owners[tree.feature[node]]), b] += rise @ own[rows] / own.sum()
    return rises


@pytest.mark.slow
@pytest.mark.parametrize("name", [k for k in specimens.RECIPES if k.startswith(("forest", "bagging_"))])
def test_it_equals_predicting_every_shuffled_row(name):
    model, arguments = specimens.fitted(name), specimens.RECIPES[name][1]
    result = model.oob_permutation_importance(*arguments[:2])
    plain = model.oob_permutation_importance(
        *arguments[:2], loss="brier" if hasattr(model, "classes_") else "squared"
    )
    assert_allclose(plain.importances, naive_importances(model, *arguments), atol=1e-12)
    if name in CLASS_WEIGHTS:  # Each class has its weight over all the members' out-of-bag rows together.
        rows = pd.Series((model.inbag_counts() == 0).mean(axis=0))
        weights = pd.Series(LABELS).map(CLASS_WEIGHTS[name]) / rows.groupby(LABELS).transform("mean")
        arguments = *arguments[:2], weights.to_numpy() * (arguments[2] if arguments[2:] else 1)
    expected = rises_at_splits(model, *arguments)
    assert_allclose(result.importances, expected, atol=1e-12)
    assert_allclose(result.importances_mean, expected.mean(axis=1), atol=1e-12)
    assert_allclose(result.standard_error, pd.DataFrame(expected).sem(axis=1), atol=1e-12)


@pytest.mark.parametrize(
    ("name", "loss"),
    [
        *itertools.product(
            ["forest_classes", "forest_class_outputs", "bagging_classes"], ["zero_one", "log"]
        ),
        *itertools.product(["forest_quantiles", "forest_outputs"], ["absolute"]),
    ],
)
def test_other_losses(name, loss):
    model, arguments = specimens.fitted(name), specimens.RECIPES[name][1]
    result = model.oob_permutation_importance(*arguments[:2], loss=loss)
    assert_allclose(result.importances, naive_importances(model, *arguments, loss=loss), atol=1e-12)


def test_scores_and_functions_as_the_loss():
    for name in "forest_categories", "forest_outputs":
        model, arguments = specimens.fitted(name), specimens.RECIPES[name][1]
        own = model.oob_permutation_importance(*arguments, loss=lambda y, predicted: abs(y - predicted))
        assert_allclose(own.importances, naive_importances(model, *arguments, loss="absolute"), atol=1e-12)
    model = specimens.fitted("forest_classes")
    falls = model.oob_permutation_importance(specimens.GAPS, LABELS, loss="accuracy").importances
    assert_allclose(falls, naive_importances(model, specimens.GAPS, LABELS, loss="zero_one"), atol=1e-12)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_matrix])
def test_foreign_learners_get_the_same_shuffles(form):
    model = fb.BaggingClassifier(KNeighborsClassifier(algorithm="brute"), 3, random_state=0)
    result = model.fit(form(X), LABELS).oob_permutation_importance(form(X), LABELS)
    assert_allclose(result.importances, naive_importances(model, X, LABELS, is_net=True))


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["absolute", lambda y, predicted: abs(y - predicted)])
@pytest.mark.parametrize(
    "sets",
    [
        [["shop", "size"], ["day"]],
        [["colour"]],
        [["size", "shop"], ["shop", "colour"], ["size"], ["size", "shop", "colour", "day"], ["day"]],
    ],
)
def test_sets_of_columns_are_shuffled_together(sets, loss):
    model, data = specimens.fitted("forest_categories"), (specimens.FRAME, specimens.SALES)
    result = model.oob_permutation_importance(*data, loss=loss, features=sets)
    assert_allclose(
        result.importances, naive_importances(model, *data, loss="absolute", sets=sets), atol=1e-12
    )
    assert result.feature_names == tuple(" + ".join(own) for own in sets)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_matrix])
@pytest.mark.parametrize("learner", [None, KNeighborsClassifier(algorithm="brute")])
def test_sets_with_any_learner_and_table(learner, form):
    model, sets = fb.BaggingClassifier(learner, 3, random_state=0).fit(form(X), LABELS), [[2, 1], [0, 1], [3]]
    result = model.oob_permutation_importance(form(X), LABELS, features=sets, loss="brier")
    assert_allclose(result.importances, naive_importances(model, X, LABELS, sets=sets), atol=1e-12)


def test_the_forms_of_features():
    model, data = specimens.fitted("forest_categories"), (specimens.FRAME, specimens.SALES)
    each = model.oob_permutation_importance(*data).importances
    for features, names, rows in [
        ("shop", ("shop",), [1]),
        (3, ("day",), [3]),
        (specimens.FRAME.columns[:2], ("size", "shop"), [0, 1]),
        (np.array([2, 0]), ("colour", "size"), [2, 0]),
        ({"when": "day", 7: [1, "shop"]}, ("when", "7"), [3, 1]),
    ]:
        result = model.oob_permutation_importance(*data, features=features)
        assert result.feature_names == names
        assert_array_equal(result.importances, each[rows])
    for features, message in [
        (["price"], "'price', but X has no column"),
        ([4], "at most 3"),
        ([-1], "at least 0"),
        ([], "empty"),
        ({"none": []}, "empty"),
        ([True, False], "names or positions"),
        ([[[0]]], "names or positions"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            model.oob_permutation_importance(*data, features=features)


def test_copies_of_a_column_hide_each_other_unless_they_are_shuffled_together():
    rows = X[:, [0, 0, 3]]
    model = fb.RandomForestRegressor(30, random_state=0).fit(rows, X[:, 0])
    result = model.oob_permutation_importance(rows, X[:, 0], features={"one": 0, "$both$": [0, 1]})
    assert result.importances_mean[1] == pytest.approx(2 * X[:, 0].var(), rel=0.06)
    assert result.importances_mean[0] < 0.7 * result.importances_mean[1]
    ax = fb.plot.permutation_importance(result, ax=Figure().subplots())
    assert [label.get_text() for label in ax.get_yticklabels()] == [r"\$both\$", "one"]


def test_a_linear_term_costs_twice_its_variance():
    slopes = np.array([2, 1, 0.5, 0])
    model = fb.BaggingRegressor(LinearRegression(), 40, random_state=0).fit(X, X @ slopes)
    result = model.oob_permutation_importance(X, X @ slopes, loss="squared")
    assert_allclose(result.importances_mean, 2 * slopes**2 * X.var(0), 0.06, 1e-9)
    net = model.oob_permutation_importance(X, X @ slopes)  # The columns are a little correlated.
    assert (
        abs(net.importances_mean - 2 * slopes * (np.cov(X.T) @ slopes)) < 4 * net.standard_error + 1e-9
    ).all()


def test_threads_and_sparseness_change_nothing_but_the_seed_does():
    model = fb.RandomForestRegressor(60, random_state=0, n_jobs=1).fit(X, Y)
    first = model.oob_permutation_importance(X, Y, loss="squared")
    other = model.oob_permutation_importance(X, Y, loss="squared", random_state=1)
    default = model.oob_permutation_importance(X, Y)
    assert 0 < np.abs((other.importances_mean - first.importances_mean) / first.standard_error).max() < 4
    assert first.ranking[-1] == 3
    for rows in X, sparse.csr_matrix(X):
        model.set_params(n_jobs=3).fit(rows, Y)
        for loss, expected in ("squared", first), (None, default):
            again = model.oob_permutation_importance(rows, Y, loss=loss)
            assert_array_equal(again.importances, expected.importances)
            assert_array_equal(again.sampling_error, expected.sampling_error)


def test_other_rows_and_designs_without_out_of_bag_rows_are_refused():
    model = fb.RandomForestRegressor(5).fit(X, Y)
    for rows, y, name in (X[::-1], Y, "X"), (X[:9], Y[:9], "X"), (X, -Y, "y"):
        with pytest.raises(ValueError, match=f"{name} differs"):
            model.oob_permutation_importance(rows, y)
    with pytest.raises(ValueError, match="needs rows that are out of bag"):
        specimens.fitted("bagging").oob_permutation_importance(X, Y)
    with pytest.raises(ValueError, match="needs two members"):
        fb.RandomForestRegressor(1).fit(X, Y).oob_permutation_importance(X, Y)


def test_the_kernel_and_the_jackknife_find_the_same_sampling_error():
    groups = np.arange(len(X)) // 30  # Eight, so that each is a fold in both.
    model = fb.RandomForestRegressor(20, max_depth=3, random_state=0).fit(X, Y, groups=groups)
    compiled = model.oob_permutation_importance(X, Y, loss="absolute")
    own = model.oob_permutation_importance(X, Y, loss=lambda y, predicted: abs(y - predicted))
    assert_allclose(own.sampling_error, compiled.sampling_error)


@pytest.mark.parametrize("share", [0.05, 0.5])
def test_correlated_noise_stays_behind_a_weak_signal(share):
    rng = np.random.default_rng(0)
    signal, noise = rng.normal(size=(3000, 2)), rng.normal(size=(3000, 1)) + 0.2 * rng.normal(size=(3000, 6))
    score = signal @ [1.5, 0.6] + rng.logistic(size=3000)
    rows, y = np.c_[signal, noise], score > np.quantile(score, 1 - share)
    model = fb.RandomForestClassifier(60, random_state=0).fit(rows, y)
    result = model.oob_permutation_importance(rows, y)
    assert result.ranking[:2].tolist() == [0, 1]
    assert result.is_significant[0]
    assert not result.is_significant[2:].any()
    assert model.oob_permutation_importance(rows, y, loss="brier").ranking[1] > 1


def test_nothing_is_marked_among_many_useless_features():
    rng = np.random.default_rng(0)
    rows, y = rng.normal(size=(100, 500)), np.arange(100) % 2
    result = fb.RandomForestClassifier(300, random_state=0).fit(rows, y).oob_permutation_importance(rows, y)
    assert "significant" not in repr(result)
    ax = fb.plot.permutation_importance(result, 500, ax=Figure().subplots())
    assert len(np.unique(ax.collections[-1].get_facecolors(), axis=0)) == 1


@pytest.mark.parametrize("size", [1, 10])
def test_the_sampling_error_is_the_spread_over_data_sets(size):
    """Rows come in groups of that size, which share their useless features and most of their target."""
    rng, groups, ratios = np.random.default_rng(0), np.arange(400) // size, []
    for seed in range(12):
        rows, y = (
            rng.normal(size=(400, 10))[groups],
            rng.normal(size=400)[groups] + 0.3 * rng.normal(size=400),
        )
        model = fb.RandomForestRegressor(150, max_depth=3, max_features=2, random_state=seed)
        result = model.fit(rows, y, groups=groups).oob_permutation_importance(rows, y)
        ratios.append([result.importances_mean, result.sampling_error, result.standard_error])
    spread, sampling_error, standard_error = np.sqrt(np.mean(np.square(ratios), axis=(0, 2)))
    assert sampling_error == pytest.approx(spread, rel=0.25)
    assert standard_error < spread / 2
