"""From Python 3.14, an annotation may name something that is imported only under `TYPE_CHECKING`."""

import sys

import numpy as np
import pytest

import fastbag as fb

pytestmark = pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated at once")

X = np.arange(40.0)[:, None]
Y = X[:, 0] % 7
PROGRAM = """
def mean(values: Absent) -> Absent:
    return values.mean(axis=0)

def first(counts: Absent, x: Absent):
    return counts[0] + x[0]

def absolute(y_true: Absent, y_pred: Absent):
    return abs(y_true - y_pred)

class Constant:
    def fit(self, X: Absent, y: Absent, sample_weight: Absent = None):
        self.value_ = 3.0
        return self

    def predict(self, X: Absent):
        return np.full(len(X), self.value_)

class Forest(fb.RandomForestRegressor):
    def __init__(self, n_estimators: Absent = 3):
        super().__init__(n_estimators)
"""


@pytest.fixture
def users():
    names = {"fb": fb, "np": np, "__name__": "__main__"}
    exec(PROGRAM, names)
    return names


def test_a_statistic(users):
    assert fb.bootstrap(Y, users["mean"], n_resamples=999).estimate == Y.mean()


def test_a_statistic_of_a_frame(users):
    import pandas as pd

    assert fb.bootstrap(pd.DataFrame({"y": Y}), users["mean"], n_resamples=999).estimate == Y.mean()


def test_a_function_for_numba(users):
    assert fb.bootstrap(Y, fb.weighted(users["first"]), method="percentile").estimate == 1


def test_a_learner_and_a_loss(users):
    error = fb.prediction_error(users["Constant"](), X, Y, loss=users["absolute"], sample_weight=np.ones(40))
    assert error.apparent == pytest.approx(np.abs(Y - 3).mean())


def test_a_subclass(users):
    assert users["Forest"]().fit(X, Y).get_params() == {"n_estimators": 3}
