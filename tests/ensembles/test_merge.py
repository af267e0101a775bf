"""`merge`."""

import functools
import itertools
import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import SVR

import fastbag as fb
from fastbag.inputs.columns import held_out
from tests import specimens
from tests.specimens import FRAME, GROUPS, LABELS, SALES, X, Y


def forest(rows=X, y=Y, seed=0, kind=fb.RandomForestRegressor, **settings):
    return kind(3, random_state=seed, **settings).fit(rows, y)


def mean_of(models, rows, classes=None):
    """Each model's own outputs, weighted by its size. A class that it lacks has a probability of 0."""

    def outputs(model):
        if classes is None:
            return model.predict(rows)
        shares = pd.DataFrame(model.predict_proba(rows), columns=model.classes_)
        return shares.reindex(columns=classes, fill_value=0.0)

    with held_out():
        return np.average(list(map(outputs, models)), 0, list(map(len, models)))


def copies_of(model, tmp_path):
    model.save(tmp_path / "merged")
    return model, fb.load(tmp_path / "merged"), pickle.loads(pickle.dumps(model))


@pytest.mark.filterwarnings("ignore::fastbag.CoverageWarning", "ignore::fastbag.FewMembersWarning")
def test_fits_that_differ_only_in_their_seeds_keep_their_bags(tmp_path):
    blank = fb.BaggingRegressor(fb.StumpRegressor(0, 0.2), quantiles=True)
    models = [
        clone(blank).set_params(n_estimators=4 + k, random_state=k).fit(X, Y, groups=GROUPS)
        for k in (2, 0, 1)
    ]
    counts = np.vstack([model.inbag_counts() for model in models])
    same = clone(blank).set_params(oob_score=True, random_state=2).fit(X, Y, groups=GROUPS, counts=counts)
    for merged in copies_of(fb.merge(iter(models)), tmp_path):
        assert_allclose(merged.predict(X), mean_of(models, X))
        assert_array_equal(merged.inbag_counts(), counts)
        assert_array_equal(merged[6:10].inbag_counts(), counts[6:10])
        assert_array_equal(*(each.oob_quantiles(X, [0.2, 0.7], calibrate=False) for each in (merged, same)))
        assert_equal(*(each.oob_permutation_importance(X, Y).importances for each in (merged, same)))
        assert_allclose(merged.predict_std(X), merged[::-1].predict_std(X), 0.2)
        assert [tree.seed_ for tree in merged] == [2] * 6 + [0] * 4 + [1] * 5
        assert json.loads(json.dumps(merged.record_))["fits"] == [model.record_ for model in models]
        assert not hasattr(merged, "oob_score_")
        merged.set_params(warm_start=True, oob_score=True).fit(X, Y, groups=GROUPS)
        assert_array_equal(merged.oob_prediction_, same.oob_prediction_)


def test_drawn_columns_follow_their_members():
    models = [fb.BaggingRegressor(Ridge(), 3, max_features=2, random_state=k).fit(X, Y) for k in range(2)]
    merged = pickle.loads(pickle.dumps(fb.merge(models)))
    assert_array_equal(merged.estimators_features_, np.vstack([each.estimators_features_ for each in models]))
    assert_allclose(merged.predict(X), mean_of(models, X))


def test_the_pieces_of_one_fit_make_that_fit():
    model = specimens.fitted("forest_quantiles")
    merged = fb.merge([model[:5], model[5:]])
    assert (merged.record_, merged.seed_) == (model.record_, model.seed_)
    assert_array_equal(merged.oob_quantiles(X, 0.4), model.oob_quantiles(X, 0.4))


@pytest.mark.parametrize(
    "change",
    [{}, {"rows": X[:99], "y": Y[:99], "seed": 1}, {"y": -Y, "seed": 1}, {"max_depth": 2, "seed": 1}],
)
def test_other_merged_models_predict_but_have_no_bags(change, tmp_path):
    models = [forest(quantiles=True), forest(quantiles=True, **change)]
    assert all(
        ours is theirs
        for ours, theirs in zip(
            fb.merge(models)._state.members.trees[3:], models[1]._state.members.trees, strict=True
        )
    )
    for merged in copies_of(fb.merge(models), tmp_path):
        assert_allclose(merged.predict(X), mean_of(models, X))
        assert merged[5].max_depth == change.get("max_depth")
        first, second, both, last = (
            each.predict_quantiles(X, [0.2, 0.9, 1], calibrate=False)
            for each in (*models, merged, merged[3:])
        )
        assert_array_equal(last, second)
        assert_array_equal(both[:, -1], np.maximum(first, second)[:, -1])
        assert not any(hasattr(merged, name) for name in ("oob_score_", "estimators_samples_", "seed_"))
        for call in (
            merged.inbag_counts,
            functools.partial(merged.predict_std, X),
            functools.partial(merged.oob_quantiles, X, 0.5),
            functools.partial(merged.oob_permutation_importance, X, Y),
            functools.partial(merged.set_params(warm_start=True).fit, X, Y),
        ):
            with pytest.raises(ValueError, match="needs the members' bags"):
                call()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_categories_and_classes_are_united(seed, tmp_path):
    """The lists of categories end on each side of 64, where the trees change how they store a split."""
    rng = np.random.default_rng(seed)

    def table(n_rows, is_whole=False):
        sizes = [150] * 3 if is_whole else rng.choice([2, 20, 64, 100], 3) // (1 + 4 * (seed % 3 == 0)) + 1
        codes = [rng.choice(rng.permutation(150 if is_whole else 2 * size)[:size], n_rows) for size in sizes]
        rows = pd.DataFrame({name: [f"c{k}" for k in own] for name, own in zip("abc", codes, strict=True)})
        rows = rows.mask(rng.random(rows.shape) < 0.05).assign(x=rng.random(n_rows))
        return rows, sum(codes) + rng.integers(2, size=n_rows)

    def fit(n_classes):
        rows, score = table(500)
        if seed % 2:
            return forest(rows, score % 7, seed)
        y = rng.permutation(list("pqrs"))[score % n_classes]
        return forest(rows, y, seed, fb.RandomForestClassifier, min_samples_leaf=3)

    models, rows = list(map(fit, rng.permutation([1, 2, 2, 3]))), table(2000, True)[0]
    for merged in (
        *copies_of(fb.merge(models), tmp_path),
        functools.reduce(lambda *pair: fb.merge(pair), models),
    ):
        expected = mean_of(models, rows, getattr(merged, "classes_", None)).reshape(len(rows), -1)
        assert_allclose(specimens.outputs(merged, rows), expected, atol=1e-14)
        with held_out():
            assert_allclose(specimens.outputs(merged, rows[:3]), expected[:3], atol=1e-14)
            assert_array_equal(merged.apply(rows), np.hstack([model.apply(rows) for model in models]))
            assert_array_equal(merged[9:].predict_members(rows), models[3].predict_members(rows))
        assert merged.categories_[0] == tuple(sorted({c for model in models for c in model.categories_[0]}))
        assert_allclose(merged[9].tree_.impurity, models[3][0].tree_.impurity, atol=1e-12)


def test_several_outputs_and_hard_votes_with_other_classes():
    y, is_low = pd.DataFrame({"level": LABELS, "sign": X[:, 3] > 0}), LABELS == "low"
    models = [
        forest(FRAME[rows], y[rows], 0, fb.RandomForestClassifier, max_depth=3) for rows in (~is_low, is_low)
    ]
    (high, high_signs), (low, low_signs) = (model.predict_proba(FRAME) for model in models)
    levels, signs = fb.merge(models).predict_proba(FRAME)
    assert_allclose(levels, np.hstack([low, high]) / 2)
    assert_allclose(signs, (high_signs + low_signs) / 2)
    for learner in fb.DecisionTreeClassifier(max_depth=2), LogisticRegression():
        blank = fb.BaggingClassifier(learner, 3, voting="hard", random_state=0)
        models = [clone(blank).fit(X[label != LABELS], LABELS[label != LABELS]) for label in ("low", "top")]
        assert_allclose(fb.merge(models).predict_proba(X), mean_of(models, X, ["low", "mid", "top"]))


def test_a_model_whose_classes_were_united_merges_with_one_that_saw_them_all():
    models = [forest(X, y, 0, fb.RandomForestClassifier, max_depth=2) for y in (Y > 99, Y > -99, Y > 0)]
    for pair in itertools.permutations([fb.merge(models[:2]), models[2]]):
        assert_allclose(fb.merge(pair).predict_proba(X), mean_of(models, X, [False, True]))


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_monotonic_trees_keep_their_inner_nodes_among_more_classes(criterion):
    settings = {"criterion": criterion, "monotonic_cst": [1, 0, 0, -1]}
    models = [forest(X, first + (Y > 0), 0, fb.RandomForestClassifier, **settings) for first in (0, 1)]
    merged = fb.merge(models)
    assert_allclose(merged.predict_proba(X), mean_of(models, X, [0, 1, 2]))
    assert_allclose(merged[3].tree_.value[:, 0], np.pad(models[1][0].tree_.value[:, 0], [(0, 0), (1, 0)]))
    assert_allclose(merged[3].feature_importances_, models[1][0].feature_importances_)


def test_a_column_that_is_empty_in_some_rows_takes_its_type_from_the_others():
    for gap in None, np.nan:
        models = [forest(FRAME.assign(colour=gap, day=gap), SALES), forest(FRAME, SALES)]
        expected = (models[0].predict(FRAME.assign(colour=gap, day=gap)) + models[1].predict(FRAME)) / 2
        assert_allclose(fb.merge(models).predict(FRAME), expected)


def test_forests_and_bagged_trees_can_be_mixed(tmp_path):
    models = [forest(), fb.BaggingRegressor(fb.StumpRegressor(), 2).fit(X, Y)]
    for merged in copies_of(fb.merge(models), tmp_path):
        assert [type(member) for member in merged[2:4]] == [fb.DecisionTreeRegressor, fb.StumpRegressor]
        assert_allclose(merged.predict(X), mean_of(models, X))


def test_what_cannot_be_merged_is_refused_by_name():
    def classifier(y, **settings):
        return forest(X, y, 0, fb.RandomForestClassifier, **settings)

    def ordered(*levels):
        return forest(FRAME.assign(colour=pd.Categorical(FRAME["colour"], levels, ordered=True)), SALES)

    def on_pairs(rows):
        return fb.BaggingRegressor(SVR(kernel="precomputed"), 2).fit(rows @ rows.T, Y[:20])

    plain, named = forest(), forest(FRAME, SALES)
    precise = FRAME.assign(day=FRAME["day"].astype("M8[ns]") + pd.Timedelta(1))
    for models, message in [
        ([], "at least one"),
        (plain, "takes a list"),
        ([plain, plain[0]], r"model\[3:4\]"),
        ([plain, clone(plain)], "not fitted"),
        ([plain, classifier(LABELS)], "regressors with classifiers"),
        ([plain, forest(X[:, :3])], "model 0 has 4 features and model 1 has 3"),
        ([plain, named], "with names"),
        ([named, forest(FRAME.iloc[:, ::-1])], "column 0 is 'size' in model 0 and 'day' in model 1"),
        ([named, forest(FRAME.iloc[:, :3])], "only one has 'day'"),
        ([named, forest(FRAME.assign(shop=Y))], "column 'shop'"),
        ([named, forest(precise)], "column 'day'.*nanoseconds"),
        ([ordered("red", "green", "blue"), ordered("blue", "red", "green")], "column 'colour'"),
        ([plain, forest(y=np.c_[Y, Y])], "y had 1 and 2 columns"),
        ([plain, forest(y=abs(Y), criterion="poisson")], "criterion"),
        ([plain, fb.BaggingRegressor(Ridge(), 2).fit(X, Y)], "another library"),
        ([classifier(LABELS), classifier(Y > 0)], "cannot match the classes"),
        ([classifier(LABELS), classifier(LABELS, voting="hard")], "voting"),
        ([on_pairs(X[:20]), on_pairs(X[20:40])], "matrix of pairs"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            fb.merge(models)
    with pytest.raises(ValueError, match="as each part of a merged model must be"):
        fb.merge([forest(quantiles=True), plain]).predict_quantiles(X, 0.5)


@pytest.mark.parametrize("names", [["a", "b"], [1, 2]])
def test_outputs_in_another_order_are_refused(names, tmp_path):
    y = pd.DataFrame(np.c_[Y, -Y], columns=names)
    unnamed, named, swapped = (forest(X, each, k) for k, each in enumerate([y.to_numpy(), y, y[names[::-1]]]))
    assert_allclose(fb.merge([named, forest(y=y, seed=3)])[:3].predict(X), named.predict(X))
    for first in copies_of(fb.merge([unnamed, named]), tmp_path):
        with pytest.raises(
            ValueError, match=re.escape(f"columns {names} in one and {names[::-1]} in another")
        ):
            fb.merge([first, swapped])


def test_constraints_are_shown_only_if_they_hold(tmp_path):
    rising = [1, 0, 0, 0]
    constrained = forest(monotonic_cst=rising)
    bagged = fb.BaggingRegressor(fb.DecisionTreeRegressor(monotonic_cst=rising), 2).fit(X, Y)
    assert fb.merge([constrained, bagged]).monotonic_cst == rising
    for other in forest(), forest(monotonic_cst=[-1, 0, 0, 0]):
        for merged in copies_of(fb.merge([constrained, other]), tmp_path):
            assert (merged.monotonic_cst, merged.estimator_.monotonic_cst) == (None, None)
            assert [tree.monotonic_cst for tree in merged[2:4]] == [rising, other.monotonic_cst]
        assert fb.merge([bagged, other]).estimator.monotonic_cst is None
    assert constrained.monotonic_cst == bagged.estimator.monotonic_cst == rising
    classifiers = [forest(X, k + (Y > 0), 0, fb.RandomForestClassifier, monotonic_cst=rising) for k in (0, 1)]
    assert fb.merge(classifiers).monotonic_cst is None
