"""The automatic length of blocks: the rule against arch's, and the series that each call gives it."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import fastbag as fb


def series(n, correlation, seed=0):
    return lfilter([1], [1, -correlation], np.random.default_rng(seed).normal(size=n))


N = 1000
SLOW, NOISE = series(N, 0.7), series(N, 0, seed=1)
LENGTH = fb.block_length(SLOW)
# The stationary and circular lengths that optimal_block_length gives in arch 9.0.
ARCH = {
    (11, 0.5): (4.0, 4.0),
    (40, 0.9): (7.19, 8.231),
    (200, 0): (1.017, 1.164),
    (200, -0.6): (5.595, 6.405),
    (1000, 0.3): (6.986, 7.997),
    (1000, 0.99): (54.641, 62.548),
    (100000, 0.8): (135.116, 154.669),
}


def chosen(data, statistic="mean", **keywords):
    return fb.bootstrap(data, statistic, scheme=fb.Blocks(), n_resamples=9, **keywords).block_length


@pytest.mark.parametrize(("n", "correlation"), ARCH)
def test_the_length_is_archs(n, correlation):
    stationary, circular = ARCH[n, correlation]
    assert fb.block_length(series(n, correlation), "stationary") == pytest.approx(
        max(stationary, 1), abs=0.051
    )
    assert fb.block_length(series(n, correlation)) == math.ceil(circular)


@pytest.mark.parametrize("kind", ["circular", "moving", "stationary"])
def test_auto_is_the_result_at_the_recorded_length(kind):
    length = 2 * fb.block_length(SLOW, kind)
    auto, given = (
        fb.bootstrap(SLOW, "mean", scheme=fb.Blocks(each, kind), n_resamples=99, random_state=0)
        for each in ("auto", length)
    )
    assert auto.block_length == length
    assert repr(auto) == repr(given)
    assert f"blocks of {length}" in repr(auto)
    assert np.array_equal(auto.bootstrap_distribution, given.bootstrap_distribution)


def test_longer_blocks_stay_within_a_third_of_the_series():
    x = series(40, 0.9)
    assert (fb.block_length(x), chosen(x)) == (9, 13)


def test_segments_count_their_blocks_at_the_chosen_length():
    options = {"by": np.arange(N) // 500, "n_resamples": 99, "random_state": 0}
    auto = fb.bootstrap(SLOW, "mean", scheme=fb.Blocks(), **options)
    assert repr(auto) == repr(fb.bootstrap(SLOW, "mean", scheme=fb.Blocks(auto.block_length), **options))


def test_origin_units_and_other_columns_do_not_matter():
    assert {fb.block_length(x) for x in (SLOW + 1e9, SLOW * 1e300, SLOW * 1e-300, SLOW.tolist())} == {LENGTH}
    assert chosen(np.column_stack([NOISE, SLOW, np.full(N, 0.1)])) == 2 * LENGTH
    assert fb.block_length(np.full(N, 0.1)) == 1


def test_the_statistics_influence_decides():
    returns = NOISE * np.exp(series(N, 0.9) / 4)
    assert (
        chosen(returns, "var") >= 2 * fb.block_length((returns - returns.mean()) ** 2) > 3 * chosen(returns)
    )
    assert chosen(returns, lambda x: x.var()) == chosen(returns, "var")
    assert chosen(SLOW, "median") == 2 * fb.block_length(np.median(SLOW) < SLOW)
    assert chosen((SLOW, 5 * SLOW + NOISE), "ols") < 10
    assert chosen((NOISE + 3 * SLOW, 2 * NOISE + 3 * SLOW), "mse") == fb.block_length(NOISE**2)
    assert chosen((SLOW + 2 * (100 + NOISE), 100 + NOISE), "ratio") == pytest.approx(2 * LENGTH, abs=2)
    assert fb.compare(SLOW + NOISE, SLOW, "mean", paired=True, scheme=fb.Blocks()).block_length < 10
    assert fb.compare(NOISE, SLOW, "mean", scheme=fb.Blocks()).block_length == 2 * LENGTH
    assert fb.compare(NOISE[:12], SLOW, "mean", scheme=fb.Blocks()).block_length == 6


def test_a_function_also_goes_by_the_columns():
    assert chosen(SLOW, lambda x: x.max()) == 2 * LENGTH
    labels = np.array(["dry", "wet"])[(SLOW > 0).astype(int)]
    assert chosen(labels, lambda x: np.mean(x == "wet")) == 2 * fb.block_length(SLOW > 0)
    assert chosen(np.where(np.arange(N) % 99, SLOW, np.nan), np.nanmax) == pytest.approx(2 * LENGTH, abs=4)


def test_dates_and_labels_in_a_frame_are_ignored():
    frame = pd.DataFrame({"day": pd.date_range("2020", periods=N), "row": range(N), "x": SLOW})
    assert chosen(frame.assign(weekday=frame["day"].dt.day_name()), lambda d: d["x"].mean()) == 2 * LENGTH


def test_groups_are_periods_and_strata_are_series():
    assert chosen(np.tile(SLOW, 3), groups=np.tile(np.arange(N), 3)) == 2 * LENGTH
    strata = np.arange(N) % 4
    assert chosen(NOISE + 100 * strata, strata=strata) < 10
    assert chosen(NOISE + 100 * strata, by=strata) == chosen(NOISE, by=strata) < 4 * 14  # Every fourth row.
    assert chosen(SLOW.reshape(4, -1).T.ravel(), strata=strata) == pytest.approx(2 * LENGTH, rel=0.25)


def test_models_choose_from_their_targets(tmp_path):
    X = NOISE[:, None]
    model = fb.RandomForestRegressor(2, max_depth=1, scheme=fb.Blocks(), random_state=0).fit(X, SLOW)
    model.save(tmp_path / "model")
    for each in model, fb.load(tmp_path / "model"):
        assert each.scheme == fb.Blocks("auto")
        assert each.record_["design"]["scheme"]["length"] == LENGTH
        assert np.array_equal(each.inbag_counts(), fb.counts(N, 2, scheme=fb.Blocks(LENGTH), random_state=0))
    model = fb.RandomForestClassifier(2, max_depth=1, scheme=fb.Blocks()).fit(X, SLOW > 0)
    assert model.record_["design"]["scheme"]["length"] == fb.block_length(SLOW > 0)
    auto, given = (
        fb.prediction_error(fb.StumpRegressor(), X, SLOW, scheme=scheme, n_resamples=20, random_state=0)
        for scheme in (fb.Blocks(), fb.Blocks(LENGTH))
    )
    assert (auto.block_length, auto.estimate) == (LENGTH, given.estimate)


def test_diagnostics_take_it():
    data = fb.StumpRegressor(), NOISE[:, None], SLOW, NOISE[:, None], SLOW
    auto, given = (
        fb.bias_variance(*data, scheme=scheme, n_resamples=3, n_members=2, random_state=0)
        for scheme in (fb.Blocks(), fb.Blocks(LENGTH))
    )
    assert repr(auto) == repr(given)
    contrast = fb.compare_baselines(*data, scheme=fb.Blocks(), n_resamples=99, random_state=0).contrasts[0]
    assert contrast.low < contrast.difference < contrast.high


def test_a_trend_is_reported():
    with pytest.warns(RuntimeWarning, match="still correlated far apart"):
        chosen(NOISE.cumsum())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fb.Blocks("best"), "a number or 'auto'"),
        (lambda: fb.counts(N, 2, scheme=fb.Blocks()), "this call has none"),
        (lambda: fb.indices(N, 2, scheme=fb.Blocks()), "this call has none"),
        (lambda: fb.jit.sampler(N, scheme=fb.Blocks()), "this call has none"),
        (lambda: chosen(SLOW[:10]), "at least 11 rows"),
        (lambda: chosen(SLOW, groups=np.arange(N) // 100), "at least 11 groups"),
        (lambda: chosen(SLOW, frequency=np.full(N, 2)), "Blocks cannot be combined with frequency"),
        (lambda: fb.block_length([np.nan, *SLOW]), "series"),
        (lambda: fb.block_length(np.ones((20, 2, 2))), "series must be a vector"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
