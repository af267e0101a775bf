"""`by`: a segment's replicates are those of its rows' counts, for every statistic and design."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import signal, stats

import fastbag as fb
from fastbag.statistics.segments import fits, passes
from simulations.coverage import mean_of_counts

rng = np.random.default_rng(0)
N = 243
X, Z = rng.lognormal(size=(2, N))
Y, BY, WEIGHT = X + Z > 2.5, rng.integers(3, size=N), rng.uniform(1, 3, N)
DESIGNS = {
    "rows": {},
    "spanning groups": {"groups": rng.integers(60, size=N)},
    "strata": {"strata": np.arange(N) % 4},
    "own strata": {"strata": BY},
    "frequency": {"frequency": np.arange(N) % 4},
    "subsample": {"scheme": fb.Subsample(0.5)},
    "poisson": {"scheme": fb.Poisson()},
    "moving": {"scheme": fb.Blocks(4, "moving")},
}


def auc(y, x):
    return stats.mannwhitneyu(x[y], x[~y]).statistic / y.sum() / (~y).sum()


STATISTICS = {
    "mean": ((X,), "mean", np.mean),
    "std": ((X,), "std", np.std),
    "quantile": ((X.round(1),), fb.quantile(0.9), lambda x: np.quantile(x, 0.9)),
    "trimmed": ((X,), fb.trimmed_mean(0.2), lambda x: stats.trim_mean(x, 0.2)),
    "pearson": ((X, Z), "pearson", lambda x, z: np.corrcoef(x, z)[0, 1]),
    "r2": ((X, Z), "r2", lambda x, z: 1 - np.mean((x - z) ** 2) / x.var()),
    "accuracy": ((Y, X > 1), "accuracy", lambda y, x: np.mean(y == x)),
    "auc": ((Y, X), "auc", auc),
    "spearman": ((X.round(1), Z), "spearman", lambda x, z: stats.spearmanr(x, z).statistic),
    "mcc": ((Y, X > 1), "mcc", lambda y, x: np.corrcoef(y, x)[0, 1]),
    "ols": ((X, Z), "ols", lambda x, z: np.polyfit(x, z, 1)[::-1]),
    "compiled": ((X,), fb.weighted(mean_of_counts), np.mean),
    "python": ((X,), lambda x: np.ptp(x), np.ptp),
    "vectorised": ((X,), lambda x, axis: np.ptp(x, axis), np.ptp),
}


def run(data, statistic, **keywords):
    return fb.bootstrap(data, statistic, **{"n_resamples": 199, "random_state": 0, "by": BY} | keywords)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("name", STATISTICS)
def test_replicates_are_the_statistic_of_each_segments_counts(name, design):
    (data, statistic, oracle), keywords = STATISTICS[name], DESIGNS[design]
    counts = fb.counts(N, 37, random_state=0, **keywords)
    given = None if design in ("moving", "poisson") else counts
    result = run(data, statistic, n_resamples=37, confidence_level=0.8, counts=given, **keywords)
    if design == "poisson":  # Drawn as if the rows were sorted by segment.
        counts = counts[:, BY.argsort(kind="stable").argsort()]
    population = keywords.get("frequency", np.ones(N, int))
    found = np.concatenate([result.bootstrap_distribution[..., [0, 17, 36]], result.estimate[..., None]], -1)
    for segment in range(3):
        rows = [np.arange(N).repeat(own * (segment == BY)) for own in (*counts[[0, 17, 36]], population)]
        expected = [oracle(*(column[own] for column in data)) for own in rows]
        np.testing.assert_allclose(found[segment], np.transpose(expected), 1e-9, 1e-12)
    assert np.all(result.confidence_interval.low < result.confidence_interval.high)


@pytest.mark.parametrize("design", DESIGNS)
def test_the_segments_share_one_resample_of_the_design(design):
    """Where a column is constant in each stratum, its sum over the segments varies only if the size does."""
    keywords = DESIGNS[design]
    groups, strata = keywords.get("groups", np.arange(N)), keywords.get("strata", np.zeros(N))
    x = (1 + strata) / np.bincount(groups)[groups]
    sums = run(np.column_stack([x, X]), "sum", n_resamples=1999, **keywords).bootstrap_distribution.sum(
        axis=0
    )
    whole = run(np.column_stack([x, X]), "sum", by=None, n_resamples=1999, **keywords).bootstrap_distribution
    np.testing.assert_allclose(sums.mean(axis=1), whole.mean(axis=1), 0.01)
    np.testing.assert_allclose(sums.std(axis=1), whole.std(axis=1), 0.08, 1e-9)


@pytest.mark.parametrize("design", ["rows", "spanning groups", "strata", "frequency", "weights", "bayesian"])
@pytest.mark.parametrize("name", ["mean", "std", "quantile", "trimmed", "auc", "ols"])
def test_the_estimate_and_the_acceleration_are_those_of_the_segment_alone(name, design):
    data, statistic, _ = STATISTICS[name]
    others = {"weights": {"sample_weight": WEIGHT}, "bayesian": {"scheme": fb.Bayesian()}}
    keywords = (DESIGNS | others)[design]
    result, rows = run(data, statistic, **keywords), BY == 1
    own = {key: value if key == "scheme" else value[rows] for key, value in keywords.items()}
    alone = run([column[rows] for column in data], statistic, by=None, **own)
    np.testing.assert_allclose(result.estimate[1], alone.estimate, 1e-10)
    np.testing.assert_allclose(result.acceleration[1], alone.acceleration, 1e-6, 1e-9)


@pytest.mark.parametrize("keywords", [{}, {"strata": np.arange(240) % 30}, {"scheme": fb.Bayesian()}])
def test_small_segments_get_students_interval(keywords):
    x = np.random.default_rng(1).normal(size=(8, 30))
    with warnings.catch_warnings(action="ignore", category=fb.UndefinedReplicatesWarning):
        result = run(x.ravel(), "mean", by=np.arange(240) % 30, n_resamples=3999, method="normal", **keywords)
    low, high = result.confidence_interval
    assert np.mean(result.standard_error / stats.sem(x)) == pytest.approx(1, abs=0.03)
    np.testing.assert_allclose((high - low) / 2, stats.t.ppf(0.975, 7) * result.standard_error)


def test_outputs_have_the_segments_first_and_named():
    levels = pd.Categorical.from_codes(BY, ["low", "middle", "high", "unused"])
    frame = pd.DataFrame({"x": X, "z": np.where(Y & (X > 3), np.nan, Z), "level": levels})
    result = run(frame[["x", "z"]], ["mean", "median"], by=frame.level, nan_policy="omit")
    expected = frame.groupby("level", observed=True).agg(["mean", "median"]).to_numpy().reshape(3, 2, 2)
    np.testing.assert_allclose(result.estimate, expected.swapaxes(1, 2))
    assert result.segments == ("low", "middle", "high")
    assert result.names[5] == "middle, mean, z"
    table = result.to_frame()
    assert table.index.names == ["level", "statistic", "name"]
    assert table.loc[("high", "median", "x"), "low"] == result.confidence_interval.low[2, 1, 0]
    np.testing.assert_allclose(result.bootstrap_distribution.mean(axis=-1), result.estimate, 0.1)
    assert np.all(result.p_value(result.estimate) > 0.3)
    assert result.apply(np.log).names[5] == "middle, log(mean), z"
    polars = run(pl.Series(X), "mean", by=pl.Series("id", BY)).to_frame()
    assert polars["id"].to_list() == [0, 1, 2]
    assert run((frame[["x"]], Y), "ols").names[:3] == ("0, intercept", "0, x", "1, intercept")


def test_segments_far_apart_keep_their_precision():
    scales, origins = np.array([1e-9, 1, 1e160])[BY], np.array([0, 1e6, 0])[BY]
    plain, moved = (
        run(X, ["std", fb.trimmed_mean(0.1)]),
        run(X * scales + origins, ["std", fb.trimmed_mean(0.1)]),
    )
    np.testing.assert_allclose(moved.standard_error / [[1e-9], [1], [1e160]], plain.standard_error, 1e-7)


@pytest.mark.parametrize("name", ["mean", "quantile", "auc", "compiled", "python"])
def test_a_segment_of_one_row_is_named_and_has_no_interval(name):
    data, statistic, _ = STATISTICS[name]
    by = np.array(["many"] * (N - 1) + ["alone"])
    with pytest.warns(fb.UndefinedReplicatesWarning, match=r"No interval for 1 of the 2 outputs \('alone'\)"):
        result = run(data, statistic, by=by)
    assert result.n_undefined.tolist() == [199, 0]
    assert "No interval" in repr(result)
    for figure in result.standard_error, *result.interval(simultaneous=True), result.p_value(0.5):
        assert np.isnan(figure).tolist() == [True, False]


def test_a_regressor_that_is_constant_in_each_segment_leaves_the_other_slope():
    with pytest.warns(fb.UndefinedReplicatesWarning, match="'0, x1', '1, intercept', '1, x1'.*combination"):
        result = run((np.column_stack([X, BY]), Z), "ols")
    np.testing.assert_allclose(result.estimate[:, 1], run((X, Z), "ols").estimate[:, 1])


def test_other_segments_without_an_interval():
    with pytest.warns(fb.UndefinedReplicatesWarning, match=r"No interval.*\('0'\)"):
        assert np.isnan(run((Y & (BY > 0), X), "auc").estimate[0])
    with pytest.warns(fb.UndefinedReplicatesWarning, match=r"No interval.*\('0, intercept', '0, x0'\)"):
        run((X * (BY > 0) + 1, Z), "ols")
    with pytest.warns(fb.UndefinedReplicatesWarning, match=r"No interval.*\('0'\)"):
        run(X, "mean", groups=np.arange(N) * (BY > 0))
    with pytest.warns(fb.UndefinedReplicatesWarning, match=r"No interval.*\('True'\)"):
        run(X, "mean", by=np.arange(N) < 12, scheme=fb.Blocks(10, "moving"), method="percentile")
    with pytest.warns(fb.UndefinedReplicatesWarning, match=r"undefined, and left out.*\('True'\).*strata="):
        rough = run(X, fb.weighted(mean_of_counts), by=np.arange(N) < 2)
    assert rough.n_undefined[1] == (fb.counts(N, 199, random_state=0)[:, -2:].sum(axis=1) == 0).sum()


def test_bad_segments_are_refused():
    with pytest.raises(ValueError, match="no segment has an interval"):
        run(X, "mean", by=np.arange(N))
    with pytest.raises(ValueError, match="no segment has an interval"):
        run(X, np.ptp, by=np.arange(N))
    with pytest.raises(ValueError, match="by must have one entry for each"):
        run(X, "mean", by=BY[1:])
    with pytest.raises(ValueError, match="by contains a missing label"):
        run(X, "mean", by=np.where(Y, np.nan, BY))
    with pytest.raises(ValueError, match="by has the index labels of data in another order"):
        run(pd.Series(X), "mean", by=pd.Series(BY)[::-1])
    with pytest.raises(ValueError, match="one shape for every segment"):
        run(BY, lambda x: np.ones(x[0] + 1))


@pytest.mark.slow
@pytest.mark.parametrize("statistic", ["mean", "median", lambda x: x.mean()])
@pytest.mark.parametrize("paired", [False, True])
def test_compare_matches_segments_by_label(statistic, paired):
    other = BY if paired else (BY[::-1] + 1)
    with warnings.catch_warnings(action="ignore", category=fb.UndefinedReplicatesWarning):
        by = BY if paired else (BY, other)
        result = fb.compare(X, Z, statistic, by=by, paired=paired, n_resamples=999, random_state=0)
    alone = fb.compare(X[BY == 1], Z[other == 1], statistic, paired=paired, n_resamples=1999, random_state=0)
    assert result.estimate[1] == pytest.approx(alone.estimate)
    assert result.acceleration[1] == pytest.approx(alone.acceleration)
    assert result.standard_error[1] == pytest.approx(alone.standard_error, rel=0.12)
    assert np.isnan(result.estimate).tolist() == ([False] * 3 if paired else [True, False, False, True])


def test_a_difference_between_segments_allows_for_shared_groups_and_for_few_rows():
    users, period = np.arange(80) // 2, np.arange(80) % 2
    x = 10 * X[users] + Z[:80]
    change = run(x, "mean", by=period, groups=users, n_resamples=1999).apply(np.diff)
    assert change.standard_error[0] == pytest.approx(stats.sem(x[1::2] - x[::2]), rel=0.06)
    by = np.minimum(np.arange(N) // 12, 2)
    few = run(X, "mean", by=by, strata=by, method="normal", n_resamples=1999).apply(lambda m: m[0] - m[1])
    welch = stats.ttest_ind(X[:12], X[12:24], equal_var=False).confidence_interval()
    assert np.ptp(few.confidence_interval) == pytest.approx(np.ptp(welch), rel=0.05)


@pytest.mark.parametrize("statistic", [["mean", "median"], "ols"])
def test_threads_continuing_and_pickling_change_nothing(statistic):
    x = np.random.default_rng(0).normal(size=(2, 4000))
    data, by = tuple(x) if statistic == "ols" else x[0], np.arange(4000) % 70
    whole = run(data, statistic, by=by, n_jobs=1, n_resamples=301)
    continued = run(
        data, statistic, by=by, n_jobs=2, bootstrap_result=run(data, statistic, by=by, n_resamples=102)
    )
    assert np.array_equal(whole.bootstrap_distribution, continued.bootstrap_distribution)
    assert np.array_equal(pickle.loads(pickle.dumps(whole)).interval(0.9), whole.interval(0.9))


def find_delta_errors(influences, counts, strata):
    """For each row of counts, from each row's influence in that resample."""
    variances = 0
    for is_member in np.equal.outer(np.unique(strata), strata):
        means = (counts * influences)[:, is_member].sum(axis=1) / counts[:, is_member].sum(axis=1)
        variances += (counts * (influences - means[:, None]) ** 2)[:, is_member].sum(axis=1)
    return np.sqrt(variances)


def influence_on_sum(weights):
    return weights @ X, np.broadcast_to(X, weights.shape)


def influence_on_mean(weights):
    means = weights @ X / weights.sum(axis=1)
    return means, (X - means[:, None]) / weights.sum(axis=1)[:, None]


def influence_on_slope(weights):
    x, z = (values - (weights @ values / weights.sum(axis=1))[:, None] for values in (X, Z))
    squares = (weights * x * x).sum(axis=1)
    slopes = (weights * x * z).sum(axis=1) / squares
    return slopes, x * (z - slopes[:, None] * x) / squares[:, None]


@pytest.mark.parametrize("strata", [np.zeros(N), np.arange(N) % 4, BY], ids=["one", "across", "the segments"])
@pytest.mark.parametrize(
    ("statistic", "influence", "limit"),
    [
        ("sum", influence_on_sum, 0),
        ("mean", influence_on_mean, 0),
        ("ols", influence_on_slope, 2**30),
        ("ols", influence_on_slope, -(2**30)),
    ],
    ids=["sum", "mean", "ols in one pass", "ols of each alone"],
)
def test_studentized_intervals_by_segment_take_the_delta_method(
    statistic, influence, limit, strata, monkeypatch
):
    monkeypatch.setattr(fits, "MOST_PRODUCTS_TO_FIT", limit)
    drawn, is_inside = fb.counts(N, 99, strata=strata, random_state=0), BY == 1
    counts = np.vstack([np.ones(N), drawn])
    values, influences = influence(counts * is_inside)
    errors = find_delta_errors(influences * is_inside, counts, strata)
    expected = values[0] - errors[0] * np.quantile((values[1:] - values[0]) / errors[1:], [0.975, 0.025])
    result = run(
        (X, Z) if statistic == "ols" else X, statistic, counts=drawn, strata=strata, method="studentized"
    )
    np.testing.assert_allclose(np.reshape(result.confidence_interval, (2, 3, -1))[:, 1, -1], expected, 1e-7)


def test_studentized_errors_by_segment_keep_their_digits_when_strata_lie_far_apart():
    strata = BY * 2 + Y
    options = {"strata": strata, "method": "studentized", "n_resamples": 99}
    near, far = run(X, "mean", **options), run(X + 1e7 * Y, "mean", **options)
    np.testing.assert_allclose(
        far.confidence_interval - far.estimate, near.confidence_interval - near.estimate, 1e-5
    )


def test_studentized_ratios_of_fits_by_segment_are_those_of_fits_bound_alone(monkeypatch):
    regressors = np.c_[X, np.arange(N) % 40 == 0]  # Some resamples lack the second.
    arms, found = [(regressors, Z), (regressors, Z + X)], []
    options = {"contrast": "ratio", "paired": True, "by": BY, "method": "studentized", "random_state": 0}
    for limit in 2**30, -(2**30):
        monkeypatch.setattr(fits, "MOST_PRODUCTS_TO_FIT", limit)
        with pytest.warns(fb.UndefinedReplicatesWarning):
            result = fb.compare(*arms, "ols", n_resamples=99, **options)
        found.append(np.array(result.confidence_interval)[..., 1])
    np.testing.assert_allclose(*found, 1e-7)


@pytest.mark.parametrize("as_frame", [False, True])
def test_a_function_may_return_labels_that_other_segments_lack(as_frame):
    answers = pd.Series(np.array(["no", "yes", "maybe", "never"])[BY + (Z > 1)])
    with pytest.warns(fb.UndefinedReplicatesWarning, match="No interval for 6 of the 12"):
        result = run(answers, lambda x: pd.Series(x).value_counts(), as_frame=as_frame, n_resamples=39)
    expected = answers.groupby(BY).value_counts()
    assert result.to_frame()["estimate"].dropna().to_dict() == expected.to_dict()


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_a_frame_of_labels_makes_a_segment_of_each_combination(make):
    keys = {"kind": np.where(Y, "high", "low").tolist(), "low": BY}
    result = run(X, "mean", by=make(keys))
    expected = pd.Series(X).groupby([pd.Series(own) for own in keys.values()]).mean()
    np.testing.assert_allclose(result.estimate, expected)
    assert result.segments == tuple(expected.index)
    assert result.names[1] == "high, 1"
    assert result.to_frame("polars").columns[:2] == ["kind", "segment_1"]


def test_a_segment_of_one_row_may_be_a_stratum():
    by = np.minimum(np.arange(N), 1)
    with pytest.warns(fb.UndefinedReplicatesWarning, match="No interval for 1 of the 2"):
        result = run(X, "mean", by=by, strata=by)
    assert result.estimate[0] == X[0]
    assert result.apply(lambda means: means[1]).standard_error == result.standard_error[1]
    with pytest.raises(ValueError, match="the stratum 0 holds a single row"):
        run(X, "mean", strata=by)


@pytest.mark.parametrize("design", ["rows", "spanning groups", "frequency", "weights"])
@pytest.mark.parametrize("name", ["auc", "average_precision", "ols"])
def test_one_pass_gives_what_each_segment_gives_alone(name, design, monkeypatch):
    """With ties, a constant in X, a rare dummy, and segments that have one class or too few rows."""
    by, rows = np.where(np.arange(N) < 6, 3 + (np.arange(N) < 1), BY), np.arange(N)
    data = (Y | (rows < 6), X.round(1))
    if name == "ols":
        data = np.column_stack([X * 10.0 ** (3 * by) + 1e3 * by, np.full(N, 2.0), rows % 20 == 7]), Z
    keywords, figures = (DESIGNS | {"weights": {"sample_weight": WEIGHT * (rows % 9 > 0)}})[design], []
    for limit in 2**30, -(2**30):
        monkeypatch.setattr(passes, "MOST_PAIRS_TO_RANK", limit)
        monkeypatch.setattr(fits, "MOST_PRODUCTS_TO_FIT", limit)
        with pytest.warns(fb.UndefinedReplicatesWarning):
            result = run(data, name, by=by, n_resamples=83, **keywords)
        figures.append([result.estimate, result.bootstrap_distribution, result.confidence_interval])
    for one, other in zip(*figures, strict=True):
        np.testing.assert_allclose(one, other, 1e-7)


def assert_like_separate_calls(data, statistic, by, tolerance=0.15, **keywords):
    result = run(data, statistic, by=by, n_resamples=1499, **keywords)
    for segment in 0, 1:
        rows = by == segment
        own = {key: value if key == "scheme" else value[rows] for key, value in keywords.items()}
        alone = run([column[rows] for column in data], statistic, by=None, n_resamples=1499, **own)
        np.testing.assert_allclose(result.estimate[segment], alone.estimate, 1e-9)
        np.testing.assert_allclose(result.standard_error[segment], alone.standard_error, tolerance)
        widths = np.ptp(result.confidence_interval, axis=0)[segment]
        np.testing.assert_allclose(widths, np.ptp(alone.confidence_interval, axis=0), tolerance)


PAIR, SCORE = rng.integers(2, size=1200), rng.normal(size=1200)
OUTCOME = SCORE + (1 + PAIR) * rng.normal(size=1200)
LEVELS = np.minimum(np.digitize([OUTCOME, SCORE], [-0.5, 0.5]), 1 + PAIR)  # One segment lacks a class.


@pytest.mark.parametrize(
    ("data", "statistic", "keywords"),
    [
        ((OUTCOME > 0, SCORE > 0), "mcc", {}),
        (np.where([OUTCOME > 0, SCORE > 0], "yes", "no"), fb.metric("f1", pos_label="yes"), {"strata": PAIR}),
        (LEVELS, fb.metric("f1", average="macro"), {}),
        ((SCORE, OUTCOME > 0), "logistic", {}),
        ((SCORE, OUTCOME), "spearman", {}),
        ((OUTCOME > 0, SCORE), fb.roc_curve(fpr=[0.2, 0.5]), {}),
        ((OUTCOME > 0, SCORE), fb.precision_recall_curve(recall=[0.4, 0.7]), {}),
        ((OUTCOME > 0, stats.norm.cdf(SCORE)), fb.calibration_curve(n_bins=3), {}),
        ((SCORE, OUTCOME), "ols", {"scheme": fb.Wild()}),
        ((SCORE, OUTCOME), "ols", {"scheme": fb.Wild(), "groups": np.arange(1200) % 50}),
    ],
    ids=["mcc", "f1", "macro", "logistic", "spearman", "roc", "recall", "calibration", "wild", "wild groups"],
)
def test_segments_get_the_intervals_of_separate_calls(data, statistic, keywords):
    assert_like_separate_calls(tuple(data), statistic, PAIR, **keywords)


@pytest.mark.parametrize("statistic", ["mean", fb.weighted(mean_of_counts)], ids=["one pass", "each alone"])
def test_automatic_blocks_span_the_other_segments_of_a_panel(statistic):
    panel = signal.lfilter([1], [1, -0.7], np.random.default_rng(0).normal(size=(120, 30)), axis=0)
    assert_like_separate_calls((panel.ravel(),), statistic, np.arange(3600) % 30, 0.25, scheme=fb.Blocks())


def test_automatic_blocks_follow_each_segments_influences():
    noise = np.random.default_rng(0).normal(size=(2, 2400))
    returns = noise[0] * np.exp(signal.lfilter([0.2], [1, -0.95], noise[1]))
    halves = np.arange(2400) // 1200
    assert_like_separate_calls((returns,), "std", halves, 0.25, scheme=fb.Blocks(), strata=halves)


def test_a_rare_segment_does_not_set_the_length_of_blocks():
    rows = np.arange(1200)
    x = np.where(rows % 40 == 0, np.sin(rows / 150), SCORE)
    assert run(x, "mean", by=rows % 40 == 0, scheme=fb.Blocks()).block_length < 10
