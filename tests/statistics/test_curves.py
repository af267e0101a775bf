"""ROC, precision-recall and calibration curves, against scikit-learn's, and their bands and plots."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats
from sklearn import calibration, metrics

import fastbag as fb

N = 200
_rng = np.random.default_rng(0)
Y = np.arange(N) % 2
RISK = 1 / (1 + np.exp(1 - 2 * Y - 1.5 * _rng.normal(size=N)))
GRID = np.arange(101) / 100
DESIGNS = {
    "rows": {},
    "groups": {"groups": np.arange(N) % 37},
    "strata": {"strata": Y},
    "frequency": {"frequency": np.arange(N) % 3 * 200 + 1},
    "bayesian": {"scheme": fb.Bayesian()},
    "blocks": {"scheme": fb.Blocks(5, "moving")},
}


def roc(scores, weights):
    return np.interp(GRID, *metrics.roc_curve(Y, scores, sample_weight=weights)[:2])


def precisions(scores, weights):
    precision, recall, _ = metrics.precision_recall_curve(Y, scores, sample_weight=weights)
    return [precision[recall >= max(level - 1e-12, 1e-12)][-1] for level in GRID]


def observed(scores, weights):
    bins = np.searchsorted([0.25, 0.5, 0.75], scores)
    return np.bincount(bins, weights * Y) / np.bincount(bins, weights)


@pytest.mark.parametrize(
    ("statistic", "oracle"),
    [
        (fb.roc_curve(fpr=GRID), roc),
        (fb.precision_recall_curve(recall=GRID), precisions),
        (fb.calibration_curve(n_bins=4, strategy="uniform"), observed),
    ],
    ids=["roc", "precision_recall", "calibration"],
)
@pytest.mark.parametrize("scores", [RISK, RISK.round(1)], ids=["distinct", "tied"])
@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
@pytest.mark.parametrize("weight", [None, np.arange(N) % 5 / 4], ids=["unweighted", "weighted"])
def test_replicates_are_scikit_learns(statistic, oracle, scores, design, weight):
    method = "BC" if "strata" in design else None
    result = fb.bootstrap(
        (Y, scores), statistic, n_resamples=3, method=method, random_state=0, sample_weight=weight, **design
    )
    weights = fb.counts(N, 3, random_state=0, **design) * (1 if weight is None else weight)
    expected = [oracle(scores, own) for own in weights]
    np.testing.assert_allclose(result.bootstrap_distribution.T, expected, atol=1e-10)
    assert np.min(result.confidence_interval) >= 0
    assert np.max(result.confidence_interval) <= 1


@pytest.mark.parametrize("strategy", ["quantile", "uniform"])
@pytest.mark.parametrize("scores", [RISK, RISK.round(1) / 2], ids=["distinct", "empty bins"])
def test_the_bins_are_scikit_learns(strategy, scores):
    options = {"n_bins": 8, "strategy": strategy}
    result = fb.bootstrap((Y, scores), fb.calibration_curve(**options), n_resamples=9, random_state=0)
    np.testing.assert_allclose(
        [result.estimate, result.grid], calibration.calibration_curve(Y, scores, **options)
    )


def test_rows_that_all_agree_still_leave_a_band():
    scores = np.arange(N) / N / 2 + Y / 2
    result = fb.bootstrap((Y, scores), fb.roc_curve(fpr=[0.01, 0.5, 1]), random_state=0)
    wilson = stats.binomtest(100, 100).proportion_ci(method="wilson").low
    np.testing.assert_allclose(result.confidence_interval, [[0, wilson, 1], [1, 1, 1]])
    assert result.degenerate.tolist() == [False, False, True]
    assert result.p_value([0.5, wilson, 1])[1] == pytest.approx(0.05)
    assert result.interval(simultaneous=True).low[1] <= wilson
    result = fb.bootstrap((Y, scores), fb.calibration_curve(n_bins=2), random_state=0)
    np.testing.assert_allclose(result.confidence_interval, [[0, wilson], [1 - wilson, 1]])


def test_two_curves_that_never_differ_still_leave_a_band():
    result = fb.compare((Y, RISK), (Y, RISK**2), fb.roc_curve(fpr=0.3), paired=True)
    reach = stats.binomtest(0, 100).proportion_ci(method="wilson").high
    np.testing.assert_allclose(result.confidence_interval, [[-reach], [reach]])


def test_each_segment_has_its_own_curve():
    by, curve = np.arange(N) // 2 % 2, fb.calibration_curve(n_bins=3)
    counts = fb.counts(N, 99, random_state=0)
    result = fb.bootstrap((Y, RISK + Y * (1 - RISK) * 0.9), curve, by=by, counts=counts)
    for k in 0, 1:
        data = Y[by == k], (RISK + Y * (1 - RISK) * 0.9)[by == k]
        alone = fb.bootstrap(data, curve, counts=counts[:, by == k])
        np.testing.assert_allclose(result.grid[k], alone.grid)
        np.testing.assert_allclose(result.bootstrap_distribution[k], alone.bootstrap_distribution)
        assert (
            result.confidence_interval.low[k, 2] == alone.confidence_interval.low[2] < alone.estimate[2] == 1
        )
    assert len(fb.plot.curve(result, ax=Figure().subplots()).collections) == 4


def test_several_models_and_their_difference():
    curve, other, options = (
        fb.roc_curve(fpr=[0.2, 0.6]),
        RISK.round(1),
        {"n_resamples": 99, "random_state": 0},
    )
    both = fb.bootstrap((Y, np.column_stack([RISK, other])), curve, **options)
    alone = fb.bootstrap((np.array(["no", "yes"])[Y], np.column_stack([1 - other, other])), curve, **options)
    difference = fb.compare((Y, RISK), (Y, other), curve, paired=True, **options)
    assert both.grid.tolist() == [[0.2, 0.6]] * 2
    assert np.array_equal(np.array(both.confidence_interval)[:, 1], alone.confidence_interval)
    assert np.array_equal(difference.bootstrap_distribution, np.subtract(*both.bootstrap_distribution))
    assert alone.to_frame().index.tolist() == difference.grid.tolist() == [0.2, 0.6]
    named = fb.bootstrap((Y, pd.DataFrame({"old": other, "new": RISK})), curve, **options)
    assert named.names == ("old, 0.2", "old, 0.6", "new, 0.2", "new, 0.6")
    assert alone.apply(np.log).grid is None


@pytest.mark.parametrize("statistic", [fb.roc_curve(), fb.precision_recall_curve()], ids=str)
def test_a_resample_without_positives_is_counted(statistic):
    with pytest.warns(fb.UndefinedReplicatesWarning):
        result = fb.bootstrap((np.arange(N) < 2, RISK), statistic, n_resamples=99, random_state=0)
    assert (result.n_undefined == (~fb.counts(N, 99, random_state=0)[:, :2].any(axis=1)).sum()).all()
    assert np.isfinite(result.interval(simultaneous=True)).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fb.roc_curve(fpr=[0.5, 0.1]), "fpr must rise"),
        (lambda: fb.roc_curve(fpr=[np.nan]), "fpr must rise"),
        (lambda: fb.precision_recall_curve(recall=[]), "recall must hold from 1"),
        (lambda: fb.calibration_curve(n_bins=0), "n_bins"),
        (lambda: fb.bootstrap((RISK, Y), fb.roc_curve()), "in that order"),
        (lambda: fb.bootstrap((0 * Y, RISK), fb.roc_curve()), "undefined on the data"),
        (lambda: fb.bootstrap((Y, 2 * RISK), fb.calibration_curve()), "needs probabilities"),
        (lambda: fb.bootstrap((Y, np.column_stack([RISK, Y])), fb.calibration_curve()), "more bins"),
        (lambda: fb.compare((Y, RISK), (Y, RISK**2), fb.calibration_curve()), "bins of its own"),
        (lambda: fb.plot.curve(fb.bootstrap(RISK, "mean")), "one kind of curve"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    "statistic", [fb.roc_curve(), fb.precision_recall_curve(), fb.calibration_curve()], ids=str
)
def test_the_plot_shows_the_curve_and_both_bands(statistic):
    result = fb.bootstrap((Y, RISK), statistic, n_resamples=999, random_state=0)
    ax = fb.plot.curve(result, label="_$model", ax=Figure().subplots())
    assert np.array_equal(ax.lines[0].get_xydata().T, [result.grid, result.estimate])
    for band, ends in zip(
        ax.collections, (result.interval(), result.interval(simultaneous=True)), strict=True
    ):
        heights = np.concatenate([path.vertices[:, 1] for path in band.get_paths()])
        assert set(heights) == set(np.ravel(ends))
    assert [text.get_text().strip() for text in ax.get_legend().get_texts()][:2] == [
        "_\\$model",
        "95% at each point",
    ]


@pytest.mark.parametrize("curve", [fb.roc_curve, fb.precision_recall_curve, fb.calibration_curve])
def test_pos_label_chooses_the_class_and_its_column(curve):
    def replicates(y, scores, by=None, **options):
        result = fb.bootstrap((y, scores), curve(**options), by=by, n_resamples=39, random_state=0)
        return result.bootstrap_distribution

    two, three = np.array(["well", "ill"])[Y], np.where(Y, "ill", np.where(RISK > 0.2, "well", "cured"))
    named = pd.DataFrame({"well": 1 - RISK, "ill": RISK})
    for by in None, np.arange(N) // 100:
        expected = replicates(Y, RISK, by)
        for data in (two, RISK), (three, RISK), (two, np.c_[RISK, 1 - RISK]), (two, named):
            np.testing.assert_array_equal(replicates(*data, by, pos_label="ill"), expected)
    with pytest.raises(ValueError, match="'sick' is not a class"):
        replicates(two, RISK, pos_label="sick")
    with pytest.raises(ValueError, match=f"give fastbag.{curve.__name__} a pos_label"):
        replicates(three, RISK)


def test_the_legend_names_segments_as_the_result_does():
    rows = np.arange(80)
    by = pd.DataFrame({"site": "north", "day": pd.to_datetime(rows // 40, unit="D")})
    result = fb.bootstrap((rows % 2, rows % 7), fb.roc_curve(), by=by, n_resamples=99, random_state=0)
    legend = fb.plot.curve(result, ax=Figure().add_subplot()).get_legend()
    assert [text.get_text() for text in legend.get_texts()[:2]] == ["north, 1970-01-01", "north, 1970-01-02"]


def test_strata_of_one_class_suit_only_a_roc_curve():
    assert fb.bootstrap((Y, RISK), fb.roc_curve(), strata=Y, n_resamples=99).method == "BC"
    for curve in fb.precision_recall_curve(), fb.calibration_curve():
        with pytest.raises(ValueError, match="strata fix the share of each class"):
            fb.bootstrap((Y, RISK), curve, strata=Y)
