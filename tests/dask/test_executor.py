"""Results from a cluster equal local ones bit for bit."""

import dataclasses
import os
import signal
import subprocess
import sys
import threading
import time
import types

import cloudpickle
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import fastbag as fb
import fastbag.dask
from fastbag.dask.plugins import DataSchedulerPlugin, DataWorkerPlugin

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 4))
Y = X[:, 0] * X[:, 1] + RNG.normal(size=300)
GROUPS = np.arange(300) // 3

MODELS = {
    "forest": lambda: fb.RandomForestRegressor(40, max_features=2),
    "auto": lambda: fb.RandomForestRegressor("auto", max_depth=2),
    "features": lambda: fb.BaggingRegressor(n_estimators=30, max_features=2),
    "foreign": lambda: fb.BaggingRegressor(Ridge(), 20),
}


def assert_same_fit(remote, local):
    assert remote.record_ == local.record_
    np.testing.assert_array_equal(remote.predict_members(X), local.predict_members(X))
    np.testing.assert_array_equal(remote.oob_prediction_, local.oob_prediction_)
    np.testing.assert_array_equal(remote.oob_curve_, local.oob_curve_)


def assert_same_fields(remote, local):
    for field in dataclasses.fields(local):
        if not field.name.startswith("_"):
            np.testing.assert_equal(getattr(remote, field.name), getattr(local, field.name), field.name)


def leftover_plugins(client):
    """Whatever calls have left on the workers and the scheduler."""
    on_workers = client.run(lambda dask_worker: list(dask_worker.plugins)).values()
    scheduler = client.cluster.scheduler
    places = *on_workers, list(scheduler.plugins), list(scheduler.worker_plugins)
    return [name for names in places for name in names if "fastbag" in name]


def wait_for_no_plugins(client):
    for _ in range(600):
        if not leftover_plugins(client):
            return
        time.sleep(0.1)
    assert not leftover_plugins(client)


@pytest.mark.parametrize("name", MODELS)
def test_fit(client, name):
    remote, local = (MODELS[name]().set_params(oob_score=True, random_state=1) for _ in range(2))
    assert fastbag.dask.fit(client, remote, X, Y, groups=GROUPS) is remote
    assert_same_fit(remote, local.fit(X, Y, groups=GROUPS))
    assert not leftover_plugins(client)


def test_warm_start(client):
    remote = fb.RandomForestRegressor(20, oob_score=True, warm_start=True, random_state=2).fit(X, Y)
    fastbag.dask.fit(client, remote.set_params(n_estimators=45), X, Y)
    assert_same_fit(remote, fb.RandomForestRegressor(**remote.get_params()).fit(X, Y))


@pytest.mark.parametrize(
    ("statistic", "keywords"),
    [
        (["mean", "var"], {"groups": GROUPS}),
        ("std", {"method": "studentized"}),
        (lambda x, axis: np.ptp(x, axis=axis), {"method": "basic"}),
    ],
)
def test_bootstrap(client, statistic, keywords):
    keywords = {"n_resamples": 501, "random_state": 3, **keywords}
    local = fb.bootstrap(Y, statistic, **keywords)
    assert_same_fields(fastbag.dask.bootstrap(client, Y, statistic, **keywords), local)
    keywords["bootstrap_result"] = local
    more = fastbag.dask.bootstrap(client, Y, statistic, **keywords)
    assert_same_fields(more, fb.bootstrap(Y, statistic, **keywords))


def test_a_cluster_that_serialises_no_messages(inproc_client):
    remote = fastbag.dask.bootstrap(inproc_client, Y, "mean", random_state=4)
    assert_same_fields(remote, fb.bootstrap(Y, "mean", random_state=4))


def test_compare(client):
    arguments = Y[:100], Y[100:], "mean"
    remote = fastbag.dask.compare(client, *arguments, random_state=4)
    assert_same_fields(remote, fb.compare(*arguments, random_state=4))


@pytest.mark.parametrize(
    "estimator",
    [fb.DecisionTreeRegressor(max_depth=3), fb.RandomForestRegressor(3, random_state=0)],
    ids=repr,
)
def test_prediction_error(client, estimator):
    remote = fastbag.dask.prediction_error(client, estimator, X, Y, n_resamples=30, random_state=5)
    assert_same_fields(remote, fb.prediction_error(estimator, X, Y, n_resamples=30, random_state=5))


def test_prediction_error_by_several_losses(client):
    losses = ["brier", "calibration_slope", fb.metric("recall", threshold=0.4)]
    arguments, options = (
        (fb.StumpClassifier(), X, np.median(Y) < Y),
        {"loss": losses, "n_resamples": 30, "random_state": 5},
    )
    remote = fastbag.dask.prediction_error(client, *arguments, **options)
    for pair in zip(remote.results, fb.prediction_error(*arguments, **options).results, strict=True):
        assert_same_fields(*pair)


class SpyRegressor:
    """Predicts the mean. Notes where its data arrives, and may kill the first worker that fits a late member."""

    def __init__(self, folder, is_fatal=False):
        self.folder, self.is_fatal = folder, is_fatal

    def __deepcopy__(self, memo):
        return SpyRegressor(self.folder, self.is_fatal)

    def __setstate__(self, state):
        vars(self).update(state)
        if "mean" not in state:
            (self.folder / f"arrival-{os.getpid()}-{os.urandom(4).hex()}").touch()

    def fit(self, X, y):
        self.mean = y.mean()
        (self.folder / f"fit-{os.getpid()}-{os.urandom(4).hex()}").touch()
        if self.is_fatal and len(list(self.folder.glob("fit-*"))) > 20:
            try:
                (self.folder / "killed").touch(exist_ok=False)
            except FileExistsError:
                return self
            os.kill(os.getpid(), signal.SIGKILL)
        return self

    def predict(self, X):
        return np.full(len(X), self.mean)


@pytest.fixture
def spy(tmp_path):
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    yield SpyRegressor(tmp_path)
    cloudpickle.unregister_pickle_by_value(sys.modules[__name__])


def test_workers_do_the_work_on_data_sent_once(client, spy):
    fastbag.dask.fit(client, fb.BaggingRegressor(spy, 100), X, Y)
    arrivals, fits = ([int(p.name.split("-")[1]) for p in spy.folder.glob(k)] for k in ("arr*", "fit*"))
    assert sorted(arrivals) == sorted(set(fits)) == sorted(client.run(os.getpid).values())
    assert len(fits) == 100


def test_a_worker_is_killed(client, spy):
    spy.is_fatal = True
    remote = fb.BaggingRegressor(spy, 100, oob_score=True, random_state=6)
    fastbag.dask.fit(client, remote, X, Y)
    assert (spy.folder / "killed").exists()
    assert_same_fit(remote, fb.BaggingRegressor(spy, 100, oob_score=True, random_state=6).fit(X, Y))
    client.wait_for_workers(2, timeout=300)


KILLED_CLIENT = """
import os, signal, sys, distributed, fastbag as fb, fastbag.dask
class Killer:
    def __init__(self):
        self.client, self.note = os.getpid(), sys.argv[2]
    def __setstate__(self, state):
        vars(self).update(state)
        if os.getpid() != self.client and not os.path.exists(self.note):
            open(self.note, "w").close()
            os.kill(self.client, signal.SIGKILL)
    def fit(self, X, y): pass
    def predict(self, X): pass
fastbag.dask.fit(distributed.Client(sys.argv[1], timeout=300), fb.BaggingRegressor(Killer()), [[0], [1]], [0, 1])
"""


def test_a_killed_client_leaves_nothing_behind(client, tmp_path):
    """A worker kills it on loading the data."""
    command = [sys.executable, "-c", KILLED_CLIENT, client.scheduler.address, tmp_path / "killed"]
    assert subprocess.run(command, timeout=600, check=False).returncode == -signal.SIGKILL
    wait_for_no_plugins(client)


def test_plugins_are_removed_if_their_client_left_during_registration(client):
    plugin = DataSchedulerPlugin(DataWorkerPlugin("fastbag-late", False, 1), "gone")
    client.register_plugin(plugin, name=plugin.name)
    wait_for_no_plugins(client)


def test_an_error_on_a_worker_leaves_nothing_behind(client):
    model = fb.RandomForestRegressor(max_depth=-1)
    with pytest.raises(ValueError, match="max_depth"):
        fastbag.dask.fit(client, model, X, Y)
    assert not hasattr(model, "seed_")
    assert not leftover_plugins(client)


def test_data_that_cannot_be_pickled_leaves_nothing_behind(client):
    lock = threading.Lock()
    with pytest.raises(TypeError, match="cannot pickle"):
        fastbag.dask.bootstrap(client, Y, lambda x: x.mean() + lock.locked())
    assert not leftover_plugins(client)


def test_a_task_that_gets_its_turn_after_the_call_does_no_work():
    plugin, worker = DataWorkerPlugin("fastbag-ended", True, None), types.SimpleNamespace(plugins={})
    plugin.setup(worker)
    with pytest.raises(RuntimeError, match="has ended"):
        plugin.run(worker, 0, 1)


def test_bad_arguments(client):
    with pytest.raises(TypeError, match="client must be"):
        fastbag.dask.fit(None, fb.RandomForestRegressor(), X, Y)
    with pytest.raises(TypeError, match="model must be"):
        fastbag.dask.fit(client, Ridge(), X, Y)
    with pytest.raises(TypeError, match="X is a Dask collection"):
        fastbag.dask.fit(client, fb.RandomForestRegressor(), da.from_array(X), Y)


def test_segments_and_functions_of_frames_equal_the_local_results(client):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=200), "user": np.arange(200) // 4})
    keywords = {"by": np.arange(200) % 3, "groups": frame.user, "n_resamples": 59, "random_state": 0}
    for data, statistic in (frame.x, ["mean", "median"]), (frame, lambda d: d.x.sum() / d.user.nunique()):
        local, remote = (
            fb.bootstrap(data, statistic, **keywords),
            fastbag.dask.bootstrap(client, data, statistic, **keywords),
        )
        assert np.array_equal(local.bootstrap_distribution, remote.bootstrap_distribution)
        assert local.to_frame().equals(remote.to_frame())
