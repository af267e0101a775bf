"""An ensemble as a sequence of members: `len`, indexing, iteration and slices."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn import clone
from sklearn.ensemble import StackingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

import fastbag as fb
from tests import specimens
from tests.specimens import GROUPS, LABELS, X, Y

ENSEMBLES = [name for name in specimens.RECIPES if name.startswith(("forest", "bagging"))]
KEYS = slice(2), slice(1, None), slice(None, None, -2), [3, 0, 1]


def test_members_are_those_of_estimators():
    model = specimens.fitted("forest_classes")
    assert len(model) == 12
    assert list(model) == model.estimators_ == list(reversed(model))[::-1]
    assert model[np.int32(3)] is model[-9] is model.estimators_[3]
    assert len(model[np.arange(12) % 3 == 0]) == 4
    for key, error in (
        (12, IndexError),
        ([0, 12], IndexError),
        ([True], IndexError),
        (slice(3, 3), ValueError),
        ([], ValueError),
    ):
        with pytest.raises(error):
            model[key]
    for key in "a", 1.0, True, None, (0, 1), [0.5], [[0]]:
        with pytest.raises(TypeError, match="members are chosen by"):
            model[key]


@pytest.mark.slow
@pytest.mark.parametrize("key", KEYS, ids=str)
@pytest.mark.parametrize("name", ENSEMBLES)
def test_a_slice_shares_its_members_and_their_bags(name, key, tmp_path):
    model, rows = specimens.fitted(name), specimens.rows(name)
    part, positions = model[key], np.arange(len(model))[key]
    assert all(
        own is model._state.members.trees[b]
        for own, b in zip(part._state.members.trees, positions, strict=True)
    )
    outputs = np.array([specimens.outputs(model[b], rows) for b in positions])
    if getattr(model, "voting", None) == "hard":
        outputs = outputs.argmax(axis=2)[..., None] == np.arange(3)
    part.save(tmp_path / "part")
    for each in part, fb.load(tmp_path / "part"), pickle.loads(pickle.dumps(part)):
        assert type(each) is type(model)
        assert len(each) == each.n_estimators == each.n_estimators_ == len(positions)
        assert_allclose(specimens.outputs(each, rows), outputs.mean(axis=0), atol=1e-14)
        assert_array_equal(each.inbag_counts(), model.inbag_counts()[key])
        assert_equal(each.estimators_samples_, [model.estimators_samples_[b] for b in positions])
        if name.startswith("bagging"):
            assert_array_equal(each.estimators_features_, model.estimators_features_[key])
        assert not [
            name for name in dir(each) if name.startswith("oob_") and name[-1] == "_" and hasattr(each, name)
        ]


@pytest.mark.filterwarnings("ignore::fastbag.FewMembersWarning", "ignore::fastbag.CoverageWarning")
@pytest.mark.parametrize("keywords", [{"groups": GROUPS}, {"counts": fb.counts(len(X), 12, random_state=3)}])
def test_the_first_members_are_a_smaller_fit(keywords):
    def fit(model):
        given = {
            name: value[: model.n_estimators] if name == "counts" else value
            for name, value in keywords.items()
        }
        return model.fit(X, Y, **given)

    def observe(model):
        importances = model.oob_permutation_importance(X, Y).importances
        quantiles = [find(X, 0.3, calibrate=False) for find in (model.predict_quantiles, model.oob_quantiles)]
        return model.seed_, model.record_, model.predict_std(X[:5]), importances, quantiles

    whole = fit(fb.RandomForestRegressor(12, max_depth=4, oob_score=True, quantiles=True, random_state=0))
    part = whole[:7]
    smaller = fit(clone(part))
    assert_equal(observe(part), observe(smaller))
    with pytest.raises(AttributeError, match="until its members have voted again"):
        _ = part.oob_score_
    assert_array_equal(fit(part.set_params(warm_start=True)).oob_prediction_, smaller.oob_prediction_)
    assert_array_equal(part.predict_quantiles(X, 0.3), smaller.predict_quantiles(X, 0.3))
    assert_array_equal(fit(part.set_params(n_estimators=12)).oob_curve_, whole.oob_curve_)
    assert whole[:].oob_score_ == whole.oob_score_
    assert (len(whole), whole.warm_start) == (12, False)


@pytest.mark.filterwarnings("ignore::fastbag.FewMembersWarning", "ignore::fastbag.CoverageWarning")
def test_other_members_give_what_a_fit_on_their_bags_gives():
    """A declared stump depends on nothing but its bag."""
    model = fb.BaggingRegressor(fb.StumpRegressor(0, 0.2), 20, quantiles=True, random_state=0).fit(X, Y)
    part = model[3:][::-2]
    same = clone(part).set_params(oob_score=True).fit(X, Y, counts=model.inbag_counts()[3:][::-2])
    assert_array_equal(*(each.predict_quantiles(X, [0.2, 0.7], calibrate=False) for each in (part, same)))
    assert_array_equal(*(each.oob_quantiles(X, 0.2, calibrate=False) for each in (part, same)))
    assert_equal(*(each.oob_permutation_importance(X, Y).importances for each in (part, same)))
    assert part.record_["members"] == [[0, b] for b in range(19, 2, -2)]
    assert part.record_["fits"] == [model.record_]
    assert not hasattr(part, "seed_")

    part.set_params(warm_start=True, oob_score=True).fit(X, Y)
    assert_array_equal(part.oob_curve_, same.oob_curve_)
    assert_array_equal(part.inbag_counts(), same.inbag_counts())
    with pytest.raises(ValueError, match="was sliced or merged"):
        part.set_params(n_estimators=30).fit(X, Y)
    assert part.set_params(warm_start=False).fit(X, Y).seed_ == 0


@pytest.mark.filterwarnings("ignore::fastbag.FewMembersWarning")
def test_standard_errors_pair_each_member_with_its_own_bag():
    model = fb.BaggingRegressor(Ridge(), 40, random_state=0).fit(X[:20], Y[:20])
    assert_allclose(model[::-1].predict_std(X), model.predict_std(X))
    assert_allclose(
        model[5:9].predict(X), np.mean([member.predict(X) for member in list(model)[5:9]], axis=0)
    )
    with pytest.raises(ValueError, match="no member is repeated"):
        model[[0, 1, 2, 3, 3]].predict_std(X)
    model[:5].set_params(estimator__alpha=9)
    assert model.estimator.alpha == 1


def test_a_model_without_members_says_so():
    model = fb.RandomForestRegressor(12, keep_members=False, random_state=0).fit(X, Y)
    assert len(model) == 12
    for call in list, lambda model: model[0], lambda model: model[:], lambda model: fb.merge([model, model]):
        with pytest.raises(ValueError, match="keep_members=False"):
            call(model)
    for call in len, list, lambda model: model[0]:
        with pytest.raises(fb.NotFittedError):
            call(clone(model))


def test_other_libraries_still_take_a_model_as_one_object():
    unfitted, fitted = fb.RandomForestRegressor(3), specimens.fitted("forest_quantiles")
    assert unfitted
    assert np.array([unfitted, fitted, fitted[:2]]).tolist()[:2] == [unfitted, fitted]
    assert (np.ndim(fitted), np.array([fitted, fitted], object).shape) == (0, (2,))
    assert "RandomForestRegressor" in repr(pd.Series([unfitted]))
    search = GridSearchCV(Pipeline([("model", unfitted)]), {"model": [unfitted, fitted]}, cv=2).fit(X, Y)
    assert search.cv_results_["param_model"].shape == (2,)
    assert StackingRegressor([("forest", unfitted)], cv=2).fit(X, Y).score(X, Y) > 0.5
    with pytest.raises(TypeError, match="must be a list of values"):
        fb.tune(fb.BaggingRegressor(), {"estimator": fitted}, X, Y)


class Coded(fb.RandomForestClassifier):
    def fit(self, X, y):
        labels, codes = np.unique(y, return_inverse=True)
        super().fit(X, codes)
        self.classes_, self.oob_score_ = labels, 0.5
        return self


def test_a_subclass_keeps_its_labels_but_not_its_scores():
    model = Coded(4, random_state=0).fit(X, LABELS)
    assert (model[1:].predict(X) == LABELS).mean() > 0.8
    assert not hasattr(model[1:], "oob_score_")
    assert_array_equal(fb.merge([model[:1], model[1:]]).predict(X), model.predict(X))
    with pytest.raises(ValueError, match="attribute classes_"):
        fb.merge([model, Coded(2).fit(X, np.char.upper(LABELS))])
    with pytest.raises(TypeError, match="subclass"):
        fb.merge([model, specimens.fitted("bagging_classes")])
