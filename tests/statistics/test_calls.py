"""The forms of data and of statistic that `bootstrap` and `compare` take, and those that they refuse."""

import numba
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

import fastbag as fb

X, Y = np.random.default_rng(0).lognormal(size=(2, 30))
TABLE = np.random.default_rng(1).normal(size=(30, 2, 3))
GROUPS = np.arange(30) % 7


def draw(data, statistic, **keywords):
    return fb.bootstrap(data, statistic, **{"n_resamples": 50, "random_state": 0, **keywords})


def assert_same(one, other):
    for name in "estimate", "bootstrap_distribution", "confidence_interval", "standard_error":
        np.testing.assert_allclose(getattr(one, name), getattr(other, name), rtol=1e-10, atol=1e-13)


def assert_same_by_bca(one, other):
    """For statistics whose default methods differ, since only one is known to be made of sums."""
    np.testing.assert_allclose(
        one.interval(method="BCa"), other.interval(method="BCa"), rtol=1e-10, atol=1e-13
    )
    for name in "estimate", "bootstrap_distribution", "standard_error":
        np.testing.assert_allclose(getattr(one, name), getattr(other, name), rtol=1e-10, atol=1e-13)


@pytest.mark.parametrize(
    "form",
    [
        list,
        tuple,
        pd.Series,
        pl.Series,
        lambda x: (x,),
        lambda x: [list(x)],
        lambda x: x[None],
        lambda x: x.astype(np.uint8),
        lambda x: x.astype(">f4"),
        lambda x: x.astype(object),
        lambda x: np.repeat(x, 2)[::2],
        lambda x: np.broadcast_to(x, x.shape),
        lambda x: pd.Series(x, dtype="Int64"),
    ],
)
def test_data_in_any_form(form):
    x = np.round(10 * X)
    assert_same(draw(form(x), ["std", "median"]), draw(x, ["std", "median"]))


@pytest.mark.parametrize("pair", [np.array([X, Y]), pd.DataFrame({"x": X, "y": Y}), pl.DataFrame([X, Y])])
def test_a_pair_as_one_table(pair):
    assert_same(draw(pair, "pearson"), draw((X, Y), "pearson"))


@pytest.mark.parametrize("statistic", ["median", lambda x, axis: np.median(x, axis), lambda x: np.median(x)])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_columns_share_their_draws(statistic, axis):
    result = draw(np.moveaxis(TABLE, 0, axis), statistic, axis=axis)
    alone = draw(TABLE[:, 1, 2], "median")
    assert result.bootstrap_distribution.shape == (2, 3, 50)
    np.testing.assert_allclose(result.bootstrap_distribution[1, 2], alone.bootstrap_distribution)
    np.testing.assert_allclose(np.array(result.confidence_interval)[:, 1, 2], alone.confidence_interval)


@pytest.mark.parametrize("scheme", [None, fb.Blocks(4)])
def test_statistics_share_their_draws(scheme):
    statistics = ["mean", fb.quantile(0.9), np.var, lambda x: x.max()]
    together = draw(X, statistics, scheme=scheme)
    assert together.names == ("mean", "quantile(0.9)", "var", "<lambda>")
    for values, statistic in zip(together.bootstrap_distribution, statistics, strict=True):
        np.testing.assert_array_equal(values, draw(X, statistic, scheme=scheme).bootstrap_distribution)


@numba.njit
def ratio_of_sums(counts, x, y):
    above = below = 0.0
    for row in range(len(counts)):
        above, below = above + counts[row] * x[row], below + counts[row] * y[row]
    return above / below


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"groups": GROUPS, "sample_weight": Y},
        {"frequency": 9 * GROUPS},
        {"frequency": GROUPS + 1, "groups": GROUPS},
    ],
)
def test_a_compiled_function(keywords):
    assert_same_by_bca(
        draw((X, Y), fb.weighted(ratio_of_sums), **keywords), draw((X, Y), "ratio", **keywords)
    )


def test_a_compiled_function_of_a_matrix_that_allocates_and_raises():
    @fb.weighted
    def column_sums(counts, table):
        if counts[0] > 5:
            raise KeyError("too many")
        sums = np.zeros(table.shape[1])
        for row in range(len(counts)):
            for column in range(len(sums)):
                sums[column] += counts[row] * table[row, column]
        return sums

    assert_same_by_bca(draw(TABLE[:, 0], column_sums), draw(TABLE[:, 0], "sum"))
    with pytest.raises(KeyError, match="too many"):
        draw(TABLE[:, 0], column_sums, n_resamples=100_000, n_jobs=3)


@pytest.mark.parametrize("function", [lambda x: x.std(), lambda x, axis: x.std(axis)])
@pytest.mark.parametrize(
    "design", [{}, {"groups": GROUPS}, {"strata": GROUPS}, {"scheme": fb.Poisson()}, {"scheme": fb.Blocks(3)}]
)
def test_a_python_function(function, design):
    assert_same(draw(X, function, batch=7, **design), draw(X, "std", **design))


def test_a_python_function_gets_bounded_batches_and_blocks_in_order():
    seen = []

    def first(x, axis):
        seen.append(x)
        return x[..., 0]

    draw(np.arange(30), first, batch=20, scheme=fb.Blocks(5), method="expanded")
    assert [x.shape for x in seen] == [(30,), (20, 30), (20, 30), (10, 30)]
    expected = fb.indices(30, 50, scheme=fb.Blocks(5), random_state=0)
    np.testing.assert_array_equal(np.vstack(seen[1:]), expected)


def test_a_python_function_may_return_one_buffer_each_time():
    buffer = np.empty(2)

    def extremes(x):
        buffer[:] = x.min(), x.max()
        return buffer

    assert_same(draw(X, extremes), draw(X, [fb.quantile(0), fb.quantile(1)]))


def test_a_python_function_of_a_matrix_and_a_vector():
    def fit(features, y):
        return np.linalg.lstsq(np.column_stack([np.ones(len(y)), features]), y)[0]

    assert_same(*(draw((TABLE[:, 0], Y), each, paired=True, method="BCa") for each in (fit, "ols")))


@pytest.mark.parametrize(
    ("data", "statistic", "keywords"),
    [
        ((X,), np.mean, {"batch": 100, "method": "bca", "n_resamples": 3e3}),
        ((X, Y[:20]), lambda x, y, axis=-1: x.mean(axis) / y.mean(axis), {"method": "Basic"}),
        ([X, Y], lambda x, y: np.corrcoef(x, y)[0, 1], {"paired": True, "vectorized": False}),
        (np.array([X, Y]), lambda x, y: x.mean() - y.mean(), {"method": "percentile"}),
        ((TABLE.T,), lambda x, axis: (x.mean(axis), x.std(axis)), {"axis": -1, "vectorized": True}),
        ((TABLE[:, 0],), lambda x: (x.mean(), x.std()), {"n_resamples": 1000, "method": "basic"}),
    ],
)
def test_programs_written_for_scipy(data, statistic, keywords):
    keywords = {"n_resamples": 3000, "rng": np.random.default_rng(0), **keywords}
    ours = fb.bootstrap(data, statistic, **{"method": "BCa"} | keywords)
    if isinstance(data, tuple) and data[0].ndim == 3:  # SciPy wants an array.
        statistic = lambda x, axis, f=statistic: np.array(f(x, axis))  # noqa: E731
    theirs = stats.bootstrap(data, statistic, **keywords)
    assert ours.bootstrap_distribution.shape == theirs.bootstrap_distribution.shape
    np.testing.assert_allclose(ours.standard_error, theirs.standard_error, rtol=0.12)
    gaps = np.subtract(ours.confidence_interval, theirs.confidence_interval)
    assert (np.abs(gaps) < 6 * np.array(ours.monte_carlo_error)).all()


def test_a_result_is_repeated_by_its_seed_and_continued_as_one_larger_run():
    first = fb.bootstrap(X, "mean", n_resamples=33)
    continued = fb.bootstrap(X, "mean", n_resamples=67, bootstrap_result=first)
    whole = fb.bootstrap(X, "mean", n_resamples=100, random_state=first.seed)
    np.testing.assert_array_equal(continued.bootstrap_distribution, whole.bootstrap_distribution)
    again = fb.bootstrap(X, "mean", n_resamples=0, bootstrap_result=whole, confidence_level=0.8)
    assert again.confidence_interval == whole.interval(0.8)


def test_omitting_rows_drops_them_from_every_array():
    x, y, kept = X.copy(), pd.Series(Y, dtype="Float64"), ~np.isin(np.arange(30), [3, 8])
    x[3], y[8] = np.nan, None
    labels = [None if row == 3 else str(group) for row, group in enumerate(GROUPS)]
    omitted = draw((x, y), "pearson", groups=labels, sample_weight=x, nan_policy="omit")
    assert_same(omitted, draw((X[kept], Y[kept]), "pearson", groups=GROUPS[kept], sample_weight=X[kept]))
    assert_same(draw(np.ma.array(X, mask=~kept), "mean", nan_policy="omit"), draw(X[kept], "mean"))
    assert draw(x, np.nanmax, nan_policy="propagate").estimate == np.nanmax(x)


@pytest.mark.parametrize(("contrast", "combine"), [("difference", np.subtract), ("ratio", np.divide)])
@pytest.mark.parametrize("paired", [False, True])
def test_compare_is_the_bootstrap_of_the_contrast(contrast, combine, paired):
    groups = GROUPS, GROUPS if paired else None
    keywords = {"paired": paired, "groups": groups, "n_resamples": 200, "rng": 0}
    expected = fb.bootstrap((X, Y), lambda a, b: combine(a.mean(), b.mean()), **keywords)
    for statistic in "mean", lambda x: x.mean():
        assert_same_by_bca(fb.compare(X, Y, statistic, contrast=contrast, **keywords), expected)


def test_independent_arms_have_draws_of_their_own():
    result = fb.compare(X, X, "mean", random_state=0)
    assert result.standard_error == pytest.approx(X.std() * np.sqrt(2 / 30), rel=0.03)
    assert fb.compare(X, X, "mean", paired=True).degenerate


def test_two_models_on_one_test_set():
    y, keywords = X * Y > 1, {"paired": True, "n_resamples": 40, "random_state": 0}
    expected = fb.bootstrap((y, X, Y), lambda y, a, b: roc_auc_score(y, a) - roc_auc_score(y, b), **keywords)
    assert_same_by_bca(fb.compare((y, X), (y, Y), "auc", **keywords), expected)


@pytest.mark.parametrize("keyword", ["n_resamples", "batch", "axis", "vectorized", "confidence_level"])
@pytest.mark.parametrize("kind", [TypeError, ValueError])
def test_a_wrong_type_is_also_caught_as_scipys_error(keyword, kind):
    with pytest.raises(kind, match=keyword):
        draw(X, "mean", **{keyword: "many"})


@pytest.mark.parametrize(
    ("data", "statistic", "keywords", "message"),
    [
        ([1, np.nan, 2], "mean", {}, "data contains a missing value .* row 1.*nan_policy"),
        ([1, np.nan, 2], "mean", {"nan_policy": "propagate"}, "missing value"),
        ([1, np.nan], "mean", {"nan_policy": "omit"}, "without its missing values, must have at least 2"),
        ([1, np.inf], "median", {}, "infinity"),
        ([], "mean", {}, "data is empty"),
        ((X, []), np.subtract, {}, r"data\[1\] is empty"),
        (3.0, "mean", {}, "must be an array"),
        (["a", "b"], "mean", {}, "must hold numbers"),
        ((X, Y[:5]), "pearson", {}, r"same length, but data\[0\] has 30, data\[1\] has 5"),
        ((X, Y), "mean", {}, "one sample"),
        (X, "pearson", {}, "a pair"),
        (X, "mode", {}, "statistic must be one of"),
        (X, None, {}, "statistic must be a name"),
        (X, lambda x: None, {}, "must return real numbers"),
        (X, np.unique, {"vectorized": False}, "same shape"),
        (X, lambda x: x[0], {"sample_weight": Y}, "takes weights"),
        (X, lambda x: x[0], {"scheme": fb.Bayesian()}, "takes weights"),
        (X, lambda x: x[0], {"frequency": GROUPS * 10**9}, "takes weights"),
        ((X, Y), lambda a, b, weights=None: 0, {"sample_weight": (Y, X)}, "use fastbag.compare"),
        (X, "mean", {"draw_weight": Y}, "no valid interval.*sample_weight=.*frequency="),
        (X, "mean", {"frequency": Y}, "whole numbers.*sample_weight"),
        (X, "mean", {"frequency": np.arange(30) == 4}, "at least 2 rows, got 1"),
        (
            X,
            "mean",
            {"frequency": GROUPS, "scheme": fb.Blocks(3)},
            "Blocks cannot be combined with frequency",
        ),
        (X, "mean", {"frequency": GROUPS, "groups": GROUPS, "counts": [GROUPS]}, "both frequency and groups"),
        (X, "mean", {"scheme": fb.Balanced(), "strata": GROUPS}, "Balanced gives no valid interval"),
        (X, "mean", {"strata": ["north"] * 29 + ["south"]}, "stratum 'south' holds a single row"),
        (X, "mean", {"groups": GROUPS, "strata": GROUPS // 2}, "stratum 3 holds a single group"),
        (X, "mean", {"scheme": fb.Blocks(30)}, "every resample is the same"),
        (X, "mean", {"scheme": fb.Blocks(16, "moving")}, "at most half of the 30 rows in the series"),
        (
            X,
            "mean",
            {"scheme": fb.Subsample(0.8), "strata": np.arange(30) < 2},
            "everything in the stratum True",
        ),
        ((TABLE[:, 0], Y), lambda a, b, axis: 0, {}, "do not broadcast with their rows on axis 0"),
        (np.column_stack([X, np.nan * X]), "mean", {"nan_policy": "omit"}, r"column \[1\] of the data"),
        (X, lambda x: 1 if len(set(x)) == 30 else np.nan, {}, "every resample"),
        ((X, 0 * X), "pearson", {}, "pearson is undefined on the data"),
        ((np.ones(30), X), "auc", {}, "undefined on the data"),
        ((X, X > 1), "auc", {}, "in that order"),
        ((X > 1, X), "brier", {}, "probabilities"),
        ((X > 1, X), "accuracy", {}, "compares labels"),
        ((np.column_stack([0 * X + 1, 0 * X + 2]), Y), "ols", {}, "combination"),
        ((X, Y), ["ols", "ratio"], {}, "one shape"),
        ((TABLE[:, 0], TABLE[:, :, 0]), "ratio", {}, "broadcast"),
        (TABLE, "mean", {"axis": 3}, "axis 3"),
        (X, "mean", {"n_resamples": 0}, "n_resamples must be at least 1"),
        (X, "mean", {"n_resamples": 10**12}, "n_resamples must be at most"),
        (X, "mean", {"confidence_level": 95}, "confidence_level"),
        (X, "mean", {"method": "abc"}, "method must be one of"),
        (X, "mean", {"alternative": "both"}, "alternative"),
        (X, "mean", {"nan_policy": np.zeros(2)}, "nan_policy must be one of"),
        (X, "mean", {"rng": 1}, "two names"),
        (X, "mean", {"method": "BCa", "scheme": fb.Blocks(3)}, "jackknife"),
        (X, "mean", {"method": "studentized", "scheme": fb.Blocks(3)}, "independent draws"),
        (X, "mean", {"scheme": fb.Subsample(1.0)}, "draws everything"),
        (X, "mean", {"groups": np.zeros(30)}, "at least 2 groups"),
        (X, "mean", {"strata": X}, "nothing to resample"),
        (X, "mean", {"counts": [np.arange(30)], "groups": GROUPS}, "counts must be equal within each group"),
        ((X, Y), lambda a, b: 0, {"groups": GROUPS}, "for each of the 2 independent samples"),
        ((X, Y), "ratio", {"groups": (GROUPS, -GROUPS)}, "the same for paired"),
        ((X, Y[:9]), lambda a, b: 0, {"scheme": fb.Multinomial(5)}, "same share"),
    ],
)
def test_bad_input(data, statistic, keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        draw(data, statistic, **keywords)
