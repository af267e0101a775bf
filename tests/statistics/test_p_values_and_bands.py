"""Tests that invert an interval, and bands that hold for all the outputs at once."""

import numpy as np
import pytest
from scipy import stats

import fastbag as fb
from tests.statistics.small_designs import DESIGNS, NOISE, X, run

METHODS = "percentile", "expanded", "basic", "normal", "BC", "BCa", "studentized"


def methods_for(design):
    scheme = DESIGNS[design].get("scheme")
    refused = {"studentized"} if scheme else set()
    return [m for m in METHODS if m not in refused | ({"BCa"} if isinstance(scheme, fb.Blocks) else set())]


@pytest.mark.parametrize("design", DESIGNS)
def test_the_p_value_crosses_one_less_the_level_at_each_end(design):
    result = run(X[:, :2], "mean", **DESIGNS[design])
    for method in None, *methods_for(design):
        for joint in False, True:
            for alternative, ends in ("two-sided", (0, 1)), ("greater", (0,)), ("less", (1,)):
                interval = result.interval(0.9, method, alternative, simultaneous=joint)
                for end in ends:
                    below, above = (
                        result.p_value(interval[end] + step, alternative, method, simultaneous=joint)
                        for step in (-1e-7, 1e-7)
                    )
                    outside, inside = (above, below) if end else (below, above)
                    assert ((outside < 0.1) & (inside > 0.1)).all(), (method, joint, alternative)


def test_p_values_agree_with_students_test_and_are_never_zero():
    groups = np.arange(60) // 6
    result = run(NOISE, "mean", groups=groups, n_resamples=19999)
    expected = stats.ttest_1samp(NOISE.reshape(10, 6).mean(axis=1), 0.2).pvalue
    assert result.p_value(0.2, method="normal") == pytest.approx(expected, rel=0.06)
    assert result.p_value(1e6) == 2 / 20000
    assert result.p_value(1e6, "greater") == 1
    ratio = fb.compare(X[:, 0], X[:, 1], "mean", contrast="ratio", random_state=0)
    assert ratio.p_value() == ratio.p_value(1) > ratio.p_value(0)


def test_p_values_of_bad_input():
    constant = run(np.full(9, 3), "mean")
    assert constant.p_value(3) == 1
    with pytest.warns(RuntimeWarning, match="no width"):
        constant.p_value(2)
    for null in np.nan, [1, 2], "zero":
        with pytest.raises(ValueError, match="null must"):
            constant.p_value(null)


@pytest.mark.parametrize("n_outputs", [5, 400])
def test_a_band_for_independent_outputs_is_sidaks(n_outputs):
    result = run(np.random.default_rng(1).normal(size=(400, n_outputs)), "mean", n_resamples=1999)
    low, high = result.interval(simultaneous=True)
    expected = stats.norm.ppf((1 + 0.95 ** (1 / n_outputs)) / 2)
    assert np.mean((high - low) / 2 / result.standard_error) == pytest.approx(expected, rel=0.04)


def test_a_band_for_one_output_or_its_copies_is_the_interval():
    table = np.column_stack([NOISE, -2 * NOISE, np.full(60, 2)])
    one, copies = run(NOISE, "mean"), run(table, "mean", method="BCa")
    assert one.interval(simultaneous=True) == one.confidence_interval
    np.testing.assert_allclose(copies.interval(simultaneous=True), copies.interval(0.9519), 1e-3)
    by_default = run(table, "mean")
    np.testing.assert_allclose(
        by_default.interval(simultaneous=True), by_default.interval(method="symmetric"), 0.02
    )


def test_the_default_null_goes_through_a_function_or_must_be_given():
    fit = run((X[:, :1], NOISE), "ols")
    np.testing.assert_allclose(fit.apply(np.exp).p_value(), fit.p_value(), 0.005)
    ratio = fb.compare(X[:, 0], X[:, 1], "mean", contrast="ratio", random_state=0)
    assert ratio.apply(lambda r: 100 * (r - 1)).p_value() == pytest.approx(ratio.p_value(), 0.02)
    auc = run((NOISE > 0, X[:, 0]), "auc")
    for result in auc, auc.apply(np.log), run(NOISE, "var"), fit.apply(lambda b: b[0] / b[1]):
        with pytest.raises(ValueError, match="pass null"):
            result.p_value()
        assert "p_value" not in result.to_frame()
        assert 0 < result.p_value(0.5) <= 1


@pytest.mark.parametrize("statistic", ["mean", "var"])
def test_a_null_that_no_replicate_can_reach_has_no_p_value(statistic):
    spread = run(NOISE, statistic, by=np.arange(60) % 5).apply(np.ptp)
    with pytest.raises(ValueError, match="pass null"):
        spread.p_value()
    with pytest.raises(ValueError, match="no replicate can reach"):
        spread.p_value(0)


def test_a_frame_has_the_p_values_and_the_band():
    result = fb.compare(X[:, :2], X[::-1, 1:3], "mean", n_resamples=999, random_state=0)
    for joint in False, True:
        frame = result.to_frame(simultaneous=joint)
        np.testing.assert_array_equal(frame[["low", "high"]].T, result.interval(simultaneous=joint))
        np.testing.assert_array_equal(frame["p_value"], result.p_value(simultaneous=joint))
    mean = run(NOISE, "mean")
    assert "p_value" not in mean.to_frame()
    assert mean.to_frame("polars", null=0.1)["p_value"].item() == mean.p_value(0.1)
