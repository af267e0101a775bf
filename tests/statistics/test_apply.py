"""Functions of a result's outputs."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import fastbag as fb
from tests.statistics.small_designs import DESIGNS, NOISE, X, run

COLUMNS = dict(zip("abc", X.T, strict=True))


@pytest.mark.parametrize("design", DESIGNS)
def test_apply_equals_the_statistic_that_includes_the_function(design):
    default = run(
        (X[:, 0], X[:, 1]), lambda x, y, weights=None: x.sum() / y.sum(), paired=True, **DESIGNS[design]
    )
    whole = run((X[:, 0], X[:, 1]), "ratio", method=default.method, **DESIGNS[design])
    sums = run(X[:, :2], "sum", **DESIGNS[design])
    for vectorized in False, True:
        applied = sums.apply(lambda outputs: outputs[0] / outputs[1], vectorized=vectorized)
        assert applied.method == whole.method
        for figure in "estimate", "standard_error", "bias", "confidence_interval", "bootstrap_distribution":
            np.testing.assert_allclose(getattr(applied, figure), getattr(whole, figure), 1e-7)


def test_apply_to_two_arms_to_mixed_statistics_and_twice():
    groups = np.arange(60) // 5, np.arange(60) // 12
    both = fb.compare(X[:, 0], X[:, 1], ["mean", "var"], groups=groups, random_state=0)
    applied = both.apply(lambda outputs: {"minus": -outputs[0]}).apply(np.negative)
    np.testing.assert_allclose(
        np.ravel(applied.confidence_interval), np.array(both.confidence_interval)[:, 0]
    )
    assert applied.names == ("minus",)
    x = np.random.default_rng(0).lognormal(size=500)
    mixed = run(x, ["mean", lambda x: x.std()]).apply(lambda outputs: outputs[1] / outputs[0])
    assert mixed.acceleration == pytest.approx(run(x, lambda x: x.std() / x.mean()).acceleration)
    studentized = run(x, "mean", n_resamples=199).apply(np.log).interval(method="studentized")
    assert studentized.low < np.log(x.mean()) < studentized.high


def test_apply_keeps_the_source_and_survives_pickling():
    result = run(pd.DataFrame(COLUMNS), lambda x, axis: x.std(axis), groups=np.arange(60) // 4)
    before = result.bootstrap_distribution.copy()
    applied = result.apply(lambda outputs: outputs.sort() or outputs[0])
    assert np.array_equal(result.bootstrap_distribution, before)
    assert pickle.loads(pickle.dumps(applied)).p_value(1) == applied.p_value(1)
    without_function = pickle.loads(pickle.dumps(result)).apply(np.log)
    assert (without_function.method, without_function.names) == ("BC", ("a", "b", "c"))
    np.testing.assert_allclose(without_function.standard_error, result.apply(np.log).standard_error)


def test_apply_names_what_goes_wrong():
    result = run(NOISE - NOISE.mean() + 0.1, "mean")
    with pytest.warns(fb.UndefinedReplicatesWarning):
        assert result.apply(np.log).n_undefined == (result.bootstrap_distribution < 0).sum()
    with pytest.raises(ValueError, match="undefined on the data"):
        result.apply(lambda mean: np.log(-mean))
    with pytest.raises(ValueError, match="same shape"):
        result.apply(lambda mean: [mean] * (1 + (mean > 0)))
    with pytest.raises(TypeError, match="real numbers"):
        result.apply(str)


@pytest.mark.parametrize("function", [np.exp, lambda means: means - means[0]], ids=["elementwise", "of all"])
def test_apply_takes_memory_in_proportion_to_the_segments(function, monkeypatch):
    monkeypatch.setattr("fastbag.statistics.intervals.corrections.NUDGED_AT_ONCE", 2**14)
    by = np.arange(6000) // 4
    x = np.random.default_rng(0).normal(size=6000)
    result = run(x, "mean", by=by, strata=by, n_resamples=39, method="percentile")
    tracemalloc.start()
    result.apply(function, vectorized=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * result.bootstrap_distribution.nbytes  # A square of the segments is 38 times that.


@pytest.mark.parametrize("statistic", ["mean", lambda x: x.mean()], ids=["one pass", "each alone"])
def test_an_elementwise_function_of_segments_equals_the_statistic_that_includes_it(statistic):
    keywords = {"by": np.arange(60) % 3, "n_resamples": 99, "method": "BCa"}
    applied, whole = (
        run(NOISE, statistic, **keywords).apply(np.exp),
        run(NOISE, lambda x: np.exp(x.mean()), **keywords),
    )
    assert applied.segments == (0, 1, 2)
    for figure in "standard_error", "acceleration", "confidence_interval":
        np.testing.assert_allclose(getattr(applied, figure), getattr(whole, figure), 1e-7)
