"""Intervals for replicates that the caller has computed."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fastbag as fb

from_replicates = fb.BootstrapResult.from_replicates
X = np.random.default_rng(0).lognormal(size=(40, 2))
DRAWN = fb.bootstrap(X, "std", n_resamples=999, method="BCa", random_state=0)
JACKKNIFE = np.transpose([np.delete(X, row, axis=0).std(axis=0) for row in range(len(X))])
OWN = from_replicates(X.std(axis=0), DRAWN.bootstrap_distribution, jackknife=JACKKNIFE, names=["a", "b"])


@pytest.mark.parametrize("method", ["percentile", "basic", "BCa"])
def test_scipys_intervals(method):
    theirs = stats.bootstrap((X[:, 0],), np.std, n_resamples=999, method=method, confidence_level=0.9)
    keywords = {"jackknife": list(JACKKNIFE[0]), "method": method, "confidence_level": 0.9}
    ours = from_replicates(X[:, 0].std(), theirs.bootstrap_distribution, **keywords)
    assert_allclose(ours.confidence_interval, theirs.confidence_interval)
    assert_allclose(ours.standard_error, theirs.standard_error)


@pytest.mark.parametrize("method", ["percentile", "normal", "BC", "expanded", "BCa", "widened BCa"])
def test_the_same_as_from_the_data_also_once_pickled(method):
    for result in OWN, pickle.loads(pickle.dumps(OWN)):
        assert_allclose(result.interval(method=method), DRAWN.interval(method=method))
        assert_allclose(result.p_value(1, method=method), DRAWN.p_value(1, method=method))


def test_the_default_is_that_of_bootstrap_and_names_are_shown():
    expected = fb.bootstrap(X, "std", n_resamples=999, random_state=0)
    assert (OWN.method, OWN.names) == (expected.method, ("a", "b"))
    assert_allclose(OWN.confidence_interval, expected.confidence_interval)
    assert "seed" not in repr(OWN)
    lone = from_replicates(DRAWN.estimate[0], DRAWN.bootstrap_distribution[0], names="spread")
    assert (lone.method, lone.names) == ("BC", ("spread",))
    assert_allclose(lone.apply(np.log).confidence_interval, np.log(lone.confidence_interval), 1e-4)


def test_the_replicates_are_copied_and_undefined_ones_are_left_out():
    values = np.append(np.arange(101.0), np.nan)
    with pytest.warns(fb.UndefinedReplicatesWarning, match="1 of 102"):
        result = from_replicates(50, values, method="percentile")
    values[:] = 0
    assert_allclose(result.interval(0.5), (25, 75))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"estimate": [1, np.nan]}, "estimate must hold finite"),
        ({"replicates": DRAWN.bootstrap_distribution.T}, r"estimate's shape \(2,\) and then"),
        ({"jackknife": JACKKNIFE[:, :1]}, "at least 2"),
        ({"jackknife": JACKKNIFE * np.inf}, "jackknife must hold finite"),
        ({"names": "a"}, "2 entries"),
        ({"method": "BCa"}, "your own replicates"),
        ({"method": "studentized", "jackknife": JACKKNIFE}, "your own replicates"),
    ],
)
def test_refusals(keywords, message):
    with pytest.raises(ValueError, match=message):
        from_replicates(**{"estimate": DRAWN.estimate, "replicates": DRAWN.bootstrap_distribution} | keywords)
