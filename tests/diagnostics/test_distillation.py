import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.tree import DecisionTreeRegressor

import fastbag as fb

RNG = np.random.default_rng(0)
X = RNG.normal(size=(800, 4)).astype(np.float32).astype(float)
Y = X[:, 0] + X[:, 1] * X[:, 2] / 2 + RNG.normal(size=800)
RARE = np.where(Y > 2.2, "bad", "good")
THREE = np.array(["low", "mid", "top"])[np.digitize(Y, [-0.5, 0.5])]


def held_rows(result):
    return fb.counts(len(X), 1, scheme=fb.Subsample(0.25), random_state=result.seed)[0] > 0


def test_fidelity_is_measured_on_rows_that_the_tree_did_not_see():
    frame = pd.DataFrame(X, columns=list("abcd"))
    forest = fb.RandomForestRegressor(20, random_state=0).fit(frame, Y)
    r = forest.distill(frame, max_depth=None, min_samples_leaf=2)
    held = held_rows(r)
    assert r.fidelity == pytest.approx(metrics.r2_score(forest.predict(frame[held]), r.predict(frame[held])))
    assert 0.3 < r.fidelity < r.tree.score(frame[~held], forest.predict(frame[~held]))
    assert (r.n_held_out, r.n_leaves, r.agreement) == (200, r.tree.get_n_leaves(), None)
    assert forest.distill(frame, max_depth=2).n_leaves <= 4 < r.n_ensemble_leaves
    assert "fidelity" in repr(r)


@pytest.mark.parametrize("y", [RARE, THREE, np.c_[RARE, THREE]])
def test_a_classifier_is_imitated_by_its_probabilities(y, tmp_path):
    def shares(model):
        found = model.predict_proba(X)
        return np.hstack(found) if y.ndim > 1 else found

    forest = fb.RandomForestClassifier(20, min_samples_leaf=40, random_state=0).fit(X, y)
    r = forest.distill(X, max_depth=3, min_samples_leaf=10)
    held, wanted = held_rows(r), shares(forest)
    peer = DecisionTreeRegressor(max_depth=3, min_samples_leaf=10, random_state=0).fit(
        X[~held], wanted[~held]
    )
    assert_allclose(shares(r.tree), peer.predict(X), atol=1e-12)
    r2 = metrics.r2_score(wanted[held], peer.predict(X[held]), multioutput="variance_weighted")
    assert r.fidelity == pytest.approx(r2)
    assert r.fidelity > 0.7
    agrees = (r.predict(X) == forest.predict(X)).reshape(len(X), -1).all(axis=1)
    assert r.agreement == agrees[held].mean()

    nodes = r.tree.tree_
    assert_allclose(nodes.impurity, 1 - (nodes.value**2).sum(axis=2).mean(axis=1), atol=1e-6)
    r.tree.save(tmp_path / "tree.fastbag")
    assert_array_equal(shares(fb.load(tmp_path / "tree.fastbag")), shares(r.tree))


def test_a_leaf_of_several_classes_votes_for_its_likeliest():
    tree = fb.RandomForestClassifier(10, random_state=0).fit(X, THREE).distill(X).tree
    members = tree._fitted().members
    voted = members.majorities(tree._read(tree._fitted(), X), 1)[0]
    assert_array_equal(voted, tree.predict_proba(X).argmax(axis=1))


@pytest.mark.parametrize("levels", [["bad", "good"], ["good", "bad"]])
def test_a_constraint_keeps_its_direction(levels):
    y = pd.Categorical(np.where(Y > 0.5, levels[1], levels[0]), levels, ordered=True)
    forest = fb.RandomForestClassifier(10, monotonic_cst=[1, 0, 0, 0], random_state=0).fit(X, y)
    r = forest.distill(X, max_depth=4)
    wanted, found = (each.partial_dependence(X, 0).average[0] for each in (forest, r.tree))
    assert (np.diff(found) * (wanted[-1] - wanted[0]) >= -1e-12).all()
    assert_allclose(found, wanted, atol=0.15)
    assert r.tree.tree_.value[0, 0] == pytest.approx(forest.predict_proba(X).mean(axis=0), abs=0.02)
    assert_allclose(r.tree.tree_.impurity, 1 - (r.tree.tree_.value[:, 0] ** 2).sum(axis=1), atol=1e-6)


def test_one_class_and_settings_that_cannot_apply():
    forest = fb.RandomForestClassifier(3).fit(X, ["only"] * len(X))
    assert forest.distill(X).tree.predict_proba(X[:1]).tolist() == [[1.0]]
    with pytest.raises(ValueError, match="takes no criterion or class_weight"):
        forest.distill(X, criterion="entropy")
