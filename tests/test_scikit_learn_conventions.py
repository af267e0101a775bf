"""What users of scikit-learn do without thinking."""

import copy
import dataclasses
import operator
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import fastbag as fb
from tests import specimens
from tests.specimens import FRAME, LABELS, SALES, X, Y


def test_numpys_global_seed_repeats_a_call():
    def results(seed):
        np.random.seed(seed)  # noqa: NPY002
        forests = [fb.RandomForestRegressor(3).fit(X, Y) for _ in range(2)]
        return [*(forest.predict(X).sum() for forest in forests), fb.bootstrap(Y, "mean").standard_error]

    assert results(0) == results(0)
    assert len({*results(0), *results(1)}) == 6


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
@pytest.mark.parametrize(("start", "n_distinct"), [("", 3), ("np.random.seed(0)", 1)])
def test_forked_workers_differ_unless_the_program_has_seeded(start, n_distinct):
    script = f"""
import os
import numpy as np
from fastbag.inputs.parameters import resolve_seed
{start}
resolve_seed(None)
for _ in range(3):
    if not os.fork():
        print(resolve_seed(None), flush=True)
        os._exit(0)
    os.wait()
"""
    seeds = subprocess.check_output([sys.executable, "-c", script]).split()
    assert (len(seeds), len(set(seeds))) == (3, n_distinct)


@pytest.mark.parametrize(
    "edit",
    [
        lambda model: setattr(model, "estimators_", model.estimators_[:2]),
        lambda model: operator.iadd(model.estimators_, model.estimators_[:2]),
        lambda model: operator.setitem(model.estimators_, 0, model.estimators_[1]),
        lambda model: operator.delitem(model.estimators_, slice(2)),
        lambda model: model.estimators_.pop(),
        lambda model: model.estimators_[0].fit(X, -Y),
        lambda model: setattr(model.estimators_[0], "tree_", model.estimators_[1].tree_),
        lambda model: model.estimators_[0].tree_.value.fill(0),
    ],
)
def test_an_edit_that_would_be_ignored_raises(edit):
    model = fb.RandomForestRegressor(4, random_state=0).fit(X, Y)
    with pytest.raises(
        (AttributeError, TypeError, ValueError), match=r"cannot be changed|its ensemble|setter|read-only"
    ):
        edit(model)
    assert_allclose(np.mean([member.predict(X) for member in model.estimators_], axis=0), model.predict(X))


def test_copies_of_members_are_ordinary():
    members = copy.deepcopy(specimens.fitted("forest_outputs").estimators_)
    assert members.pop().fit(X, Y).n_outputs_ == 1
    assert copy.copy(specimens.fitted("forest_outputs").estimators_[0]).fit(X, Y).n_outputs_ == 1


class Shifted(fb.RandomForestRegressor):
    def __init__(self, shift=0.0, **settings):
        super().__init__(**settings)
        self.shift = shift

    def fit(self, X, y):
        self.centre_ = y.mean()
        return super().fit(X, y - self.centre_)

    def predict(self, X):
        return super().predict(X) + self.centre_ + self.shift


class Narrow(Shifted):
    def __init__(self, shift, n_estimators=100):
        super().__init__(shift, n_estimators=n_estimators, random_state=0)


@pytest.mark.parametrize("model", [Shifted(3.0, n_estimators=4), Narrow(3.0, 4)])
def test_a_subclass_keeps_its_parameters_and_attributes(model):
    assert clone(model).get_params().items() >= {"shift": 3.0, "n_estimators": 4}.items()
    assert "shift=3.0" in repr(model)
    search = GridSearchCV(model, {"shift": [5.0, 0.0], "n_estimators": [3]}, cv=2).fit(X, Y)
    best = pickle.loads(pickle.dumps(search.best_estimator_))
    assert (best.shift, best.centre_, len(best.estimators_)) == (0, Y.mean(), 3)
    assert_array_equal(best.predict(X), search.predict(X))


@pytest.mark.parametrize("name", specimens.RECIPES)
def test_a_fitted_model_is_its_parameters_and_one_state(name):
    model = specimens.fit(name)
    assert model.feature_importances_.any()
    assert vars(model).keys() == {*model.get_params(deep=False), "_state"}
    with pytest.raises(dataclasses.FrozenInstanceError):
        model._state.seed = 0


class Coded(fb.RandomForestClassifier):
    def fit(self, X, y):
        self.n_features_in_ = -1  # As scikit-learn's `validate_data` sets it.
        labels, codes = np.unique(y, return_inverse=True)
        super().fit(X, codes).classes_ = labels
        return self


def test_a_subclass_may_set_fitted_attributes():
    model = pickle.loads(pickle.dumps(Coded(5, random_state=0).fit(X, LABELS)))
    assert_array_equal(
        model.predict(X), fb.RandomForestClassifier(5, random_state=0).fit(X, LABELS).predict(X)
    )
    assert model.n_features_in_ == X.shape[1]


def test_the_tags_that_older_versions_read():
    assert [model._estimator_type for model in (fb.StumpClassifier(), fb.BaggingRegressor())] == [
        "classifier",
        "regressor",
    ]


def test_one_weight_serves_all_rows():
    model = fb.RandomForestClassifier(3, random_state=0)
    expected = model.fit(X, LABELS, np.full(len(X), 2.5)).predict_proba(X)
    assert_array_equal(model.fit(X, LABELS, 2.5).predict_proba(X), expected)


def test_scikit_learn_never_shows_a_threshold_for_categories():
    member = fb.RandomForestRegressor(1, random_state=0).fit(FRAME, SALES).estimators_[0]
    with pytest.raises(ValueError, match="splits by category"):
        tree.export_graphviz(member)
    for export in tree.export_text, tree.plot_tree:  # These take only scikit-learn's own trees.
        with pytest.raises(ValueError, match="must be an instance of"):
            export(member)
    assert "<=" in tree.export_graphviz(fb.StumpRegressor().fit(X, Y))
    assert np.isnan(member.tree_.threshold[next(iter(member.tree_.left_categories))])


def peak_bytes(call):
    call()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", [fb.DecisionTreeRegressor, fb.RandomForestRegressor])
def test_the_structure_of_a_tree_on_many_categories_is_small(kind):
    codes = np.arange(40_000)[:, None] // 2
    model = kind(categorical_features=[0], **({"n_estimators": 1} if "Forest" in kind.__name__ else {}))
    model.fit(codes, np.random.default_rng(0).normal(size=40_000))
    member = getattr(model, "estimators_", [model])[0]
    assert peak_bytes(lambda: copy.copy(member).tree_) < 400 * member.tree_.node_count


def test_labels_among_many_classes_need_no_table_of_probabilities():
    x = np.arange(50_000.0)[:, None]
    forest = fb.RandomForestClassifier(2, min_samples_leaf=3, random_state=0).fit(x[::10], x[::10, 0] // 50)
    assert peak_bytes(lambda: forest.predict(x)) < 50_000 * 1000 * 8 / 8
    assert peak_bytes(lambda: forest.predict_members(x)) < 50_000 * 100
    assert_array_equal(forest.predict(x)[::97], forest.predict_proba(x[::97]).argmax(axis=1))
    assert_array_equal(forest.predict_members(x), [member.predict(x) for member in forest.estimators_])


class Doubled(fb.DecisionTreeRegressor):
    def fit(self, X, y):
        return super().fit(X, 2 * y)


def test_bagging_calls_the_methods_of_a_subclass_of_a_tree():
    own, plain = (
        fb.BaggingRegressor(kind(max_depth=2), 3, random_state=0)
        for kind in (Doubled, fb.DecisionTreeRegressor)
    )
    assert_allclose(own.fit(X, Y).predict(X), 2 * plain.fit(X, Y).predict(X))
