"""Replicates that are infinite, undefined, too few, off centre or piled on a bound."""

import numpy as np
import pytest

import fastbag as fb

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(2, 60))
GAPPED = np.where(RNG.random((60, 3)) < 0.25, np.nan, RNG.normal(size=(60, 3)))
GAPPED[np.isnan(GAPPED).all(axis=1)] = 0


def draw(data, statistic, **keywords):
    return fb.bootstrap(data, statistic, **{"n_resamples": 50, "random_state": 0, **keywords})


@pytest.mark.parametrize("method", ["BCa", "BC", "percentile", "expanded", "normal"])
@pytest.mark.parametrize("sign", [1, -1])
def test_infinite_replicates_take_their_place_in_the_order(method, sign):
    data = sign * (1 + X**2), np.arange(60) < 2
    result = draw(data, "ratio", n_resamples=2000, method=method)
    assert 0.1 < np.isinf(result.bootstrap_distribution).mean() < 0.16
    assert (result.n_undefined, result.standard_error) == (0, np.inf)
    near, far = result.confidence_interval[::sign]
    assert far == sign * np.inf
    assert np.isfinite(near) or method == "normal"


@pytest.mark.parametrize("statistic", ["mean", "sum", fb.trimmed_mean(0), np.average, lambda x: x.mean()])
@pytest.mark.parametrize("length", [6, 7])
def test_moving_blocks_are_centred_on_their_own_expectation(statistic, length):
    x = np.append(50, X[:29])
    result = draw(x, statistic, scheme=fb.Blocks(length, "moving"), n_resamples=5000, method="normal")
    values, error = result.bootstrap_distribution, result.standard_error
    assert result.estimate - values.mean() > error
    assert abs(result.bias) < 0.05 * error if not callable(statistic) else np.isnan(result.bias)
    assert np.mean(result.confidence_interval) == pytest.approx(result.estimate, abs=0.05 * error)
    expected = result.estimate - (np.quantile(values, [0.975, 0.025]) - values.mean())
    np.testing.assert_allclose(result.interval(method="basic"), expected, atol=0.05 * error)


def test_too_few_resamples_for_the_level():
    with pytest.warns(RuntimeWarning, match="99.99% interval needs at least 19,999 resamples") as caught:
        result = draw(X, "mean", n_resamples=999, confidence_level=0.9999)
    assert caught[0].filename == __file__
    with pytest.warns(RuntimeWarning, match="at least 1,999 "):
        result.interval(0.999)
    result.interval(0.998), result.interval(method="normal")
    assert "at least 39 resamples" in repr(draw(X, "mean", n_resamples=20))


@pytest.mark.parametrize("is_grouped", [False, True])
def test_only_the_coefficients_that_a_resample_cannot_tell_are_undefined(is_grouped):
    groups = np.arange(60) // 5
    dummies = groups[:, None] == np.arange(1, 12) if is_grouped else np.arange(60) < 2
    features, keywords = (
        np.column_stack([np.ones(60), dummies, 2000 + X]),
        {"groups": groups if is_grouped else None},
    )
    with pytest.warns(fb.UndefinedReplicatesWarning, match="of the .* outputs"):
        result = draw((features, Y), "ols", n_resamples=200, **keywords)
    for rows, found in zip(
        fb.indices(60, 200, random_state=0, **keywords), result.bootstrap_distribution.T, strict=True
    ):
        inverse = np.linalg.pinv(features[rows], rcond=1e-11)
        is_estimable = abs((inverse @ features[rows]).diagonal() - 1) < 1e-6
        np.testing.assert_allclose(
            found, np.where(is_estimable, inverse @ Y[rows], np.nan), rtol=1e-6, atol=1e-7
        )
    assert result.n_undefined[-1] == 0 < result.n_undefined[1]


@pytest.mark.parametrize("sign", [1, -1])
def test_an_estimate_on_its_bound_gets_the_percentile_interval(sign):
    result = draw(X - X.mean() - 0.02, lambda x, axis: sign * np.maximum(x.mean(axis), 0), n_resamples=999)
    assert result.estimate == 0
    assert result.interval(method="BCa") == result.interval(method="percentile") != (0, 0)
    assert result.confidence_interval == result.interval(method="expanded")


def test_the_warning_advises_strata_only_for_a_statistic_that_ignores_the_classes_shares():
    y = np.arange(60) < 2
    with pytest.warns(fb.UndefinedReplicatesWarning, match="more such rows") as caught:
        draw((y, X), "average_precision")
    assert "strata=" not in str(caught[0].message)
