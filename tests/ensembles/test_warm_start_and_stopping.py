"""Warm starts, stopping by the out-of-bag curve, dropping members, and the record of a fit."""

import datetime
import json
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.tree import ExtraTreeClassifier

import fastbag as fb
from fastbag.ensembles import builder
from fastbag.trees import learner
from tests import specimens

pytestmark = pytest.mark.filterwarnings("ignore::fastbag.CoverageWarning")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 4))
Y = np.digitize(X[:, 0] + X[:, 1] ** 2 + RNG.normal(0, 0.5, 300), [0, 1, 2])
WEIGHTS, GROUPS = RNG.uniform(0.5, 2, 300), np.arange(300) // 2
MODELS = [
    fb.RandomForestRegressor(max_features=2),
    fb.RandomForestClassifier(max_depth=4),
    fb.BaggingRegressor(max_features=3, bootstrap_features=True),
    fb.BaggingClassifier(ExtraTreeClassifier(), voting="hard"),
]


def assert_same_results(actual, expected):
    names = [name for name in dir(expected) if name.startswith("oob_") and name.endswith("_")]
    assert len(names) == 6
    for name in names:
        assert_array_equal(getattr(actual, name), getattr(expected, name))
    assert_array_equal(actual.inbag_counts(), expected.inbag_counts())


@pytest.mark.parametrize("scores_at_first", [True, False])
@pytest.mark.parametrize("model", MODELS)
def test_ten_and_ten_are_twenty(model, scores_at_first):
    warm = clone(model).set_params(n_estimators=10, warm_start=True, oob_score=scores_at_first)
    warm = pickle.loads(pickle.dumps(warm.fit(X, Y, WEIGHTS, groups=GROUPS)))
    warm.set_params(n_estimators=20, oob_score=True).fit(X, Y, WEIGHTS, groups=GROUPS)
    whole = clone(model).set_params(n_estimators=20, oob_score=True, random_state=warm.seed_)
    whole.fit(X, Y, WEIGHTS, groups=GROUPS)
    assert_same_results(warm, whole)
    assert_array_equal(specimens.outputs(warm, X), specimens.outputs(whole, X))
    assert_same_results(warm.fit(X, Y, WEIGHTS, groups=GROUPS), whole)


def test_a_warm_start_keeps_the_old_members_and_takes_more_given_counts():
    counts = fb.counts(300, 6, random_state=0)
    model = fb.RandomForestRegressor(warm_start=True, random_state=RNG).fit(X, Y, counts=counts[:2])
    first = model._state.members.trees[0]
    assert model.fit(np.asfortranarray(X), list(Y), counts=counts).n_estimators_ == 6
    assert model._state.members.trees[0] is first
    with pytest.raises(ValueError, match="changed: counts"):
        model.fit(X, Y, counts=counts[::-1])


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        ({"X": np.where(X[7, 2] == X, 0, X)}, {}, "changed: X"),
        ({"X": X[::-1]}, {}, "changed: X"),
        ({"X": X[1:], "y": Y[1:]}, {}, "changed: n_rows"),
        ({"y": Y + 1}, {}, "changed: y"),
        ({"sample_weight": WEIGHTS}, {}, "changed: sample_weight"),
        ({"groups": GROUPS}, {}, "groups"),
        ({"strata": Y}, {}, "changed: strata"),
        ({"draw_weight": WEIGHTS}, {}, "changed: draw_weight"),
        ({}, {"max_samples": 0.5}, "max_samples"),
        ({}, {"max_features": 1}, "changed: max_features"),
        ({}, {"random_state": 1}, "changed: random_state"),
        ({}, {"n_estimators": 2}, "at least the 3 already"),
    ],
)
@pytest.mark.parametrize("model", MODELS[1::2])
def test_a_warm_start_refuses_another_fit(model, arguments, settings, message):
    model = clone(model).set_params(n_estimators=3, warm_start=True, oob_score=True, random_state=0).fit(X, Y)
    votes = model.oob_votes_.copy()
    with pytest.raises(ValueError, match=message):
        model.set_params(**{"n_estimators": 5, **settings}).fit(**{"X": X, "y": Y, **arguments})
    assert_array_equal(model.oob_votes_, votes)


def test_a_failed_warm_start_loses_nothing():
    model = fb.RandomForestRegressor(5, warm_start=True, oob_score=True, random_state=0).fit(X, Y)
    with pytest.raises(ZeroDivisionError):
        model.set_params(n_estimators=9, oob_score=lambda *_: 1 / 0).fit(X, Y)
    assert_same_results(model.set_params(oob_score=True).fit(X, Y), clone(model).fit(X, Y))


@pytest.mark.parametrize("model", MODELS[:3])
def test_auto_stops_where_more_members_gain_little(model, monkeypatch):
    auto = clone(model).set_params(n_estimators="auto", random_state=0).fit(X, Y)
    fixed = clone(auto).set_params(n_estimators=auto.n_estimators_, oob_score=True).fit(X, Y)
    assert_same_results(auto, fixed)
    assert 50 <= auto.n_estimators_ <= 600
    assert auto.oob_error_ == pytest.approx(
        fixed.set_params(n_estimators=2000).fit(X, Y).oob_error_, rel=0.15
    )
    monkeypatch.setattr(learner, "BATCH_BYTES", 7 * 4 * 300)
    assert_same_results(clone(auto).set_params(n_jobs=1).fit(X, Y), auto)


def test_auto_ignores_units_and_stops_on_a_perfect_fit():
    forest = fb.RandomForestRegressor("auto", random_state=0)
    assert forest.fit(X, Y).n_estimators_ == forest.fit(X, Y * 2.0**-40).n_estimators_
    assert forest.fit(X, 0 * Y).n_estimators_ == 50


def test_auto_says_when_it_gives_up(monkeypatch):
    monkeypatch.setattr(builder, "CHECKPOINTS", (6, 8))
    with pytest.warns(UserWarning, match="not flat after 8"):
        fb.RandomForestRegressor("auto", random_state=0).fit(X, Y)


@pytest.mark.parametrize("model", MODELS)
def test_dropped_members_vote_alike(model):
    kept = clone(model).set_params(n_estimators=12, oob_score=True, random_state=0).fit(X, Y)
    dropped = clone(kept).set_params(n_estimators=5, keep_members=False, warm_start=True).fit(X, Y)
    assert_same_results(dropped.set_params(n_estimators=12).fit(X, Y), kept)
    with pytest.raises(ValueError, match="keep_members=False"):
        dropped.predict(X)


def test_memory_does_not_grow_with_dropped_members():
    def peak(n_estimators):
        tracemalloc.start()
        fb.RandomForestRegressor(n_estimators, keep_members=False, n_jobs=1).fit(X, Y)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(1)
    assert peak(3000) < 1.1 * peak(600)


@pytest.mark.parametrize("settings", [{"n_estimators": "auto"}, {"keep_members": False}])
def test_what_needs_rows_out_of_bag(settings):
    with pytest.raises(ValueError, match=f"{next(iter(settings))}.* needs rows"):
        fb.RandomForestRegressor(bootstrap=False, **settings).fit(X, Y)


def test_the_record_is_json_and_repeats_the_fit():
    frame = pd.DataFrame(X, columns=list("dcba"))
    notes = {"cutoff": datetime.date(2024, 6, 30), "limit": np.float32("inf")}
    model = fb.RandomForestRegressor(np.int64(4), max_depth=3, scheme=fb.Subsample(0.5), notes=notes)
    record = json.loads(json.dumps(model.fit(frame, Y, groups=GROUPS).record_, allow_nan=False))
    assert record == model.record_
    assert record["notes"] == {"cutoff": "2024-06-30", "limit": "inf"}
    assert record["data"]["features"] == list("dcba")
    assert (record["design"]["unit"], record["design"]["n_units"]) == ("group", 150)
    assert record["versions"]["fastbag"] == fb.__version__

    scheme = record["settings"]["scheme"]
    settings = {**record["settings"], "scheme": getattr(fb, scheme.pop("class"))(**scheme)}
    again = getattr(fb, record["model"])(**{**settings, "random_state": record["seed"]})
    assert_array_equal(again.fit(X, Y, groups=GROUPS).predict(X), model.predict(X))
    assert again.record_["data"]["X"] == record["data"]["X"]
