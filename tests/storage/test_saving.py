"""Files and pickles give back the whole model."""

import copy
import datetime
import decimal
import json
import os
import pickle
import uuid

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_array_equal, assert_equal
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score

import fastbag as fb
from tests import specimens
from tests.specimens import FRAME, SALES, X, Y

ENSEMBLES = [name for name in specimens.RECIPES if name.startswith(("forest", "bagging"))]


class Subclass(fb.StumpRegressor):
    pass


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.fastbag"


def through_file(model, path):
    model.save(path)
    return fb.load(path)


def through_pickle(model, path):
    return pickle.loads(pickle.dumps(model))


def through_memory_map(model, path):
    joblib.dump(model, path)
    return joblib.load(path, mmap_mode="r")


ROUTES = through_file, through_pickle, through_memory_map


def public(model):
    """The parameters and the fitted attributes."""
    names = [name for name in dir(model) if name[0] != "_" and name[-1] == "_" and hasattr(model, name)]
    shown = model.get_params(deep=False) | {name: getattr(model, name) for name in names}
    assert "seed_" in shown
    return {
        name: repr(value) if name.startswith(("estimator", "tree_")) else value
        for name, value in shown.items()
    }


@pytest.mark.slow
@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", specimens.RECIPES)
def test_a_model_comes_back_whole(name, route, path):
    model, rows = specimens.fitted(name), specimens.rows(name)
    loaded = route(model, path)
    assert type(loaded) is type(model)
    assert_equal(public(loaded), public(model))
    assert_array_equal(specimens.outputs(loaded, rows), specimens.outputs(model, rows))
    assert_array_equal(loaded.predict(rows), model.predict(rows), strict=True)
    assert_array_equal(loaded.feature_importances_, model.feature_importances_)
    assert vars(loaded).keys() == {*model.get_params(deep=False), "_state"}


@pytest.mark.slow
@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", ENSEMBLES)
def test_a_loaded_ensemble_has_its_bags_and_grows_on(name, route, path):
    _, arguments, keywords = specimens.RECIPES[name]
    loaded, whole = route(specimens.fitted(name), path), specimens.fit(name, n_estimators=16, warm_start=True)
    assert_array_equal(loaded.inbag_counts(), specimens.fitted(name).inbag_counts())
    loaded.set_params(n_estimators=16, warm_start=True).fit(*arguments, **keywords)
    assert_equal(public(loaded), public(whole))
    assert_array_equal(specimens.outputs(loaded, arguments[0]), specimens.outputs(whole, arguments[0]))
    if getattr(whole, "quantiles", False):
        assert_array_equal(loaded.predict_quantiles(X, [0.2, 0.7]), whole.predict_quantiles(X, [0.2, 0.7]))


def test_given_counts_dropped_members_single_members_and_unfitted_models(path):
    counts = fb.counts(len(X), 20, random_state=0)
    dropped = fb.RandomForestRegressor(keep_members=False).fit(X, Y, counts=counts)
    assert_array_equal(through_file(dropped, path).inbag_counts(), counts)
    assert_array_equal(through_file(dropped, path).oob_prediction_, dropped.oob_prediction_)
    member = specimens.fitted("forest_categories").estimators_[3]
    assert_array_equal(through_file(member, path).predict(FRAME), member.predict(FRAME))
    unfitted = fb.BaggingRegressor(fb.StumpRegressor(1), scheme=fb.Blocks(2.5, "stationary"))
    assert repr(through_file(unfitted, path)) == repr(unfitted)


VALUES = [
    *(None, True, 2**80, -0.0, float("inf"), float("nan"), "\ud800 é", b"\0", (1, [2]), {3}, range(1, 9, 2)),
    *({"array": 0}, {1: "a", (2,): "b"}, decimal.Decimal("1.10"), uuid.UUID(int=7)),
    datetime.timedelta(-1, 2, 3),
    *(datetime.date(2024, 6, 30), datetime.datetime(2024, 6, 30, 1, tzinfo=datetime.UTC), datetime.time(1)),
    *(np.float32(0.1), np.str_("a"), np.datetime64("2024-06"), np.bool_(True)),
    *(np.eye(3)[:, ::2].T, np.empty((0, 2))),
    *(np.array(["a", "bc"]), np.array([b"a"]), np.array([1, "1"], object), np.array(["a"], "T"), np.array(5)),
]


@pytest.mark.parametrize("route", ROUTES[:2])
def test_a_new_attribute_of_any_plain_kind_is_kept(route, path):
    model = copy.copy(specimens.fitted("stump"))
    model.later_ = VALUES
    assert repr(route(model, path).later_) == repr(VALUES)


@pytest.mark.parametrize(
    "labels", [[(1, "a"), (2, "b")], [datetime.date(2020, 1, 1), datetime.date.max], [1, "1"]]
)
def test_labels_of_any_plain_type(labels, path):
    loaded = through_file(fb.StumpClassifier().fit([[0], [1]], labels), path)
    assert loaded.predict([[0], [1]]).tolist() == labels


DAYS = pd.date_range("2024-03-30", periods=2)


@pytest.mark.parametrize(
    "labels",
    [
        DAYS,
        DAYS.tz_localize("Europe/Paris"),
        DAYS - DAYS[0],
        DAYS.to_period("D"),
        pd.interval_range(0, 2),
        pd.interval_range(DAYS[0], periods=2),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_pandas_values_as_classes_categories_and_notes(labels, path):
    values = np.fromiter([*labels] * 10, object)
    frame = pd.DataFrame({"kind": pd.Categorical(values)})
    model = fb.RandomForestClassifier(5, notes={"cutoff": labels[0]}, random_state=0)
    loaded = through_file(model.fit(frame, values, strata=values), path)
    assert list(loaded.predict(frame)) == list(values)
    assert loaded.notes == {"cutoff": labels[0]}


def test_a_timestamp_keeps_its_nanoseconds(path):
    note = pd.Timestamp("2024-06-30 01:02:03.000000007")
    assert through_file(fb.RandomForestRegressor(notes=note), path).notes == note


def test_generators_column_indexes_and_routing_requests(path):
    columns = FRAME.columns[1:3]
    model = fb.RandomForestRegressor(2, random_state=np.random.default_rng(0), categorical_features=columns)
    with sklearn.config_context(enable_metadata_routing=True):
        loaded = through_file(model.set_fit_request(groups=True).fit(FRAME, SALES), path)
        assert sklearn.clone(loaded).get_metadata_routing().fit.requests["groups"]
    assert_array_equal(sklearn.clone(loaded).fit(FRAME, SALES).predict(FRAME), model.predict(FRAME))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (fb.BaggingRegressor(Ridge(), 2), "estimator holds an object of type sklearn.*Ridge. Pickle"),
        (fb.RandomForestRegressor(20, oob_score=r2_score, random_state=0), r"set_params\(oob_score=True\)"),
        (fb.RandomForestRegressor(2, notes=[slice(1)]), "notes holds"),
        (Subclass(), "code of Subclass"),
    ],
)
def test_code_is_refused_by_save_and_kept_by_pickle(model, message, path):
    with pytest.raises(TypeError, match=message):
        model.fit(X, Y).save(path)
    assert not list(path.parent.iterdir())
    assert_array_equal(through_pickle(model, path).predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("step", "error"), [("fsync", OSError), ("replace", OSError), ("fsync", KeyboardInterrupt)]
)
def test_a_failed_save_leaves_the_old_file_and_nothing_else(step, error, path, monkeypatch):
    def fail(*arguments):
        raise error

    specimens.fitted("stump").save(path)
    before = path.read_bytes()
    monkeypatch.setattr(os, step, fail)
    with pytest.raises(error):
        specimens.fitted("tree").save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_saving_keeps_links_and_permissions_and_names_a_bad_path(path):
    model, link = specimens.fitted("stump"), path.with_name("latest")
    path.touch(0o600)
    link.symlink_to(path)
    model.save(str(link))
    assert link.is_symlink()
    assert (path.stat().st_mode & 0o777, type(fb.load(path))) == (0o600, fb.StumpRegressor)
    with pytest.raises(ValueError, match="regular file"):
        model.save(path.parent)
    with pytest.raises(FileNotFoundError, match="no folder"):
        model.save(path.with_name("absent") / "model")


def test_a_read_only_file_is_refused_and_stays(path):
    path.write_bytes(b"earlier")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        specimens.fitted("stump").save(path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (b"earlier", [path])


@pytest.mark.skipif(os.name != "posix" or os.getuid(), reason="only root can make another user's file")
@pytest.mark.parametrize("may_give_away", [True, False])
def test_another_users_file_stays_theirs(may_give_away, path, monkeypatch):
    def refuse(*arguments):
        raise PermissionError

    path.write_bytes(b"earlier" * 10**4)
    path.chmod(0o664)
    os.chown(path, 1234, 5678)
    if not may_give_away:
        monkeypatch.setattr(os, "chown", refuse)
    specimens.fitted("stump").save(path)
    assert (path.stat().st_uid, path.stat().st_gid, path.stat().st_mode & 0o777) == (1234, 5678, 0o664)
    assert (type(fb.load(path)), list(path.parent.iterdir())) == (fb.StumpRegressor, [path])


@pytest.mark.parametrize("n_classes", [None, 2, 100])
def test_a_node_takes_under_20_bytes(n_classes, path):
    rng = np.random.default_rng(0)
    rows, y = rng.normal(size=(2000, 3)), rng.integers(n_classes or 10**6, size=2000)
    model = (fb.RandomForestClassifier if n_classes else fb.RandomForestRegressor)(10).fit(rows, y)
    model.save(path)
    n_nodes = sum(tree.tree_.node_count for tree in model.estimators_)
    assert max(path.stat().st_size, len(pickle.dumps(model))) < 19 * n_nodes
    assert json.dumps(fb.load(path).record_) == json.dumps(model.record_)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in specimens.RECIPES if name.startswith("forest")])
def test_the_checks_pass_whatever_a_fit_can_give(name):
    (model, (rows, y, *_), _), rng = specimens.RECIPES[name], np.random.default_rng(0)
    for seed in range(40):
        limits = [{"max_depth": seed % 4}, {"max_depth": None}, {"max_leaf_nodes": 9}, {"ccp_alpha": 0.01}]
        model = sklearn.clone(model).set_params(oob_score=False, random_state=seed, **limits[seed % 7 % 4])
        weights = 10 ** rng.uniform(-seed, seed, len(X)) * (rng.random(len(X)) < 0.9)
        model.fit(rows, y, weights)
        assert_array_equal(specimens.outputs(copy.copy(model), rows), specimens.outputs(model, rows))


def test_the_checks_pass_shares_that_rounding_has_moved():
    rng = np.random.default_rng(0)
    for seed in range(200):
        model = fb.RandomForestClassifier(10, max_depth=seed % 3, random_state=seed)
        model.fit(X, Y > 0, 10 ** rng.uniform(-40, 40, len(X)))
        assert_array_equal(copy.copy(model).predict_proba(X), model.predict_proba(X))
