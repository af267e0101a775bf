"""The interval about an estimate. `test_simulations.py` measures its coverage."""

import numpy as np
import pytest
from scipy import stats
from sklearn.naive_bayes import GaussianNB

import fastbag as fb

N = 120
RNG = np.random.default_rng(0)
X = RNG.normal(size=(N, 3))
Y = 1 * (X[:, 0] + RNG.normal(size=N) > 0.3)


def test_without_overfitting_the_interval_is_that_of_a_mean():
    y = np.random.default_rng(1).normal(size=2000)
    for level, z in (0.95, 1.96), (0.5, 0.674):
        e = fb.prediction_error(
            fb.DecisionTreeRegressor(max_depth=0),
            y[:, None],
            y,
            n_resamples=1000,
            confidence_level=level,
            random_state=0,
        )
        assert np.ptp(e.confidence_interval) / 2 == pytest.approx(z * np.std(y**2) / np.sqrt(2000), rel=0.07)


def test_an_interval_stays_within_limits_and_one_without_width_is_remarked_on():
    x, y = np.r_[:30, 100:130][:, None], np.arange(60) >= 30
    e = fb.prediction_error(fb.StumpClassifier(), x, y, random_state=0)
    assert e.confidence_interval == pytest.approx(stats.binomtest(0, 60).proportion_ci())
    assert "no width" not in " ".join(repr(e).split())
    e = fb.prediction_error(fb.StumpClassifier(), x, y, loss="accuracy", groups=x[:, 0] // 2, random_state=0)
    assert e.confidence_interval == pytest.approx(stats.binomtest(30, 30).proportion_ci())
    e = fb.prediction_error(fb.StumpClassifier(), x, y, loss="auc", random_state=0)
    assert e.confidence_interval == (1, 1)
    assert "no width" in " ".join(repr(e).split())
    y[0] = True
    low, high = fb.prediction_error(
        fb.StumpClassifier(), x, y, loss="accuracy", random_state=0
    ).confidence_interval
    assert 0.8 < low < 59 / 60 < high < 1


def test_one_resample_rules_nothing_out():
    e = fb.prediction_error(GaussianNB(), X, Y, n_resamples=1, random_state=0)
    assert e.confidence_interval == (0, 1)
    assert "rules nothing out" in " ".join(repr(e).split())
