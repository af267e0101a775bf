"""`permutation_test`, against SciPy's and against permutations that are listed by hand."""

import collections
import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import roc_auc_score

import fastbag as fb

RNG = np.random.default_rng(0)
A, B, C = RNG.normal(size=5), RNG.normal(1, size=6), RNG.normal(size=3)
ALTERNATIVES = "two-sided", "less", "greater"


def difference(function):
    return lambda a, b, axis: function(a, axis=axis) - function(b, axis=axis)


def assert_same_test(found, expected):
    assert_allclose(found.statistic, expected.statistic, atol=1e-12)
    assert_allclose(found.pvalue, expected.pvalue)
    nulls = (np.sort(each.null_distribution, axis=0) for each in (found, expected))
    assert_allclose(*nulls, atol=1e-12)


@pytest.mark.parametrize("alternative", ALTERNATIVES)
@pytest.mark.parametrize(("kind", "b"), [("independent", B), ("samples", B[:5])])
@pytest.mark.parametrize(
    ("statistic", "function"),
    [
        *((name, getattr(np, name)) for name in ("mean", "sum", "std", "median")),
        (fb.quantile(0.8), lambda x, axis: np.quantile(x, 0.8, axis=axis)),
        (fb.trimmed_mean(0.2), lambda x, axis: stats.trim_mean(x, 0.2, axis=axis)),
    ],
)
def test_built_in_statistics_give_scipys_exact_test(statistic, function, kind, b, alternative):
    keywords = {"permutation_type": kind, "alternative": alternative}
    a, b = np.round(4 * A) / 4, np.round(4 * b) / 4
    found = fb.permutation_test((a, b), statistic, **keywords)
    expected = stats.permutation_test(
        (a, b), lambda *x, axis: difference(function)(*x, axis).round(13), **keywords
    )
    assert found.is_exact
    assert_same_test(found, expected)


def weigh(*samples, axis):
    """Any row in another sample changes it."""
    return sum(np.sum(x ** (k + 1), axis=axis) for k, x in enumerate(samples))


def multiply(*samples, axis):
    return np.sum(np.prod(samples, axis=0) * np.arange(samples[0].shape[-1]), axis=axis)


@pytest.mark.parametrize("vectorized", [True, False])
@pytest.mark.parametrize(
    ("data", "function", "keywords"),
    [
        ((A[:3], B[:2], C), weigh, {}),
        ((A[:3], RNG.normal(size=(2, 1, 4)), RNG.normal(size=(1, 3, 2))), weigh, {"axis": 2}),
        ((A,), multiply, {"permutation_type": "samples"}),
        ((A[:3], B[:3], C), weigh, {"permutation_type": "samples"}),
        ((A,), multiply, {"permutation_type": "pairings"}),
        ((A[:3], C), multiply, {"permutation_type": "pairings"}),
    ],
)
def test_functions_give_scipys_exact_test(data, function, keywords, vectorized):
    statistic = function if vectorized else lambda *samples: function(*samples, axis=-1)
    assert_same_test(
        fb.permutation_test(data, statistic, n_resamples=np.inf, **keywords),
        stats.permutation_test(data, function, n_resamples=np.inf, **keywords),
    )


def test_a_function_may_hold_a_matrix_of_its_own():
    x, y = RNG.normal(size=(2, 3, 4))
    keywords = {"statistic": lambda x, axis: (x * y).sum(axis), "permutation_type": "pairings", "axis": 1}
    assert_same_test(fb.permutation_test((x,), **keywords), stats.permutation_test((x,), **keywords))


@pytest.mark.parametrize(
    ("name", "x", "function"),
    [
        ("pearson", A, lambda x, y: np.corrcoef(x, y)[0, 1]),
        ("spearman", A.round(), lambda x, y: np.corrcoef(stats.rankdata(x), stats.rankdata(y))[0, 1]),
        ("auc", A[:4] > 0, roc_auc_score),
    ],
)
def test_a_built_in_association(name, x, function):
    y, kind = B[: len(x)], {"permutation_type": "pairings"}
    found = fb.permutation_test((x, y), name, **kind)
    assert_same_test(found, stats.permutation_test((y,), lambda y: np.round(function(x, y), 13), **kind))


@pytest.mark.parametrize("statistic", ["mean", difference(np.mean)])
def test_whole_groups_move_within_their_strata(statistic):
    groups = np.repeat(np.arange(7), [1, 2, 3, 1, 2, 2, 1])
    strata, x = np.array(list("nsnsnss"))[groups], RNG.normal(size=12)
    is_first = groups < 3
    expected = []
    for north, south in itertools.product(itertools.combinations([0, 2, 4], 2), [1, 3, 5, 6]):
        is_chosen = np.isin(groups, [*north, south])
        expected.append(x[is_chosen].mean() - x[~is_chosen].mean())
    data, of_groups, of_strata = ((each[is_first], each[~is_first]) for each in (x, groups % 4, strata))
    found = fb.permutation_test(data, statistic, groups=of_groups, strata=of_strata)
    assert_allclose(np.sort(found.null_distribution), np.sort(expected))
    assert found.statistic == pytest.approx(data[0].mean() - data[1].mean())


@pytest.mark.parametrize("statistic", ["mean", lambda a, b: np.mean(a - b)])
def test_paired_groups_change_sides_together(statistic):
    groups, (a, b) = np.array([0, 1, 0, 2, 1, 0]), RNG.normal(size=(2, 6))
    expected = [np.mean(np.array(signs)[groups] * (a - b)) for signs in itertools.product([1, -1], repeat=3)]
    found = fb.permutation_test((a, b), statistic, permutation_type="samples", groups=groups)
    assert_allclose(np.sort(found.null_distribution), np.sort(expected))


def test_pairings_move_groups_of_one_size():
    groups, (x, y) = np.tile([0, 1, 2], 2), RNG.normal(size=(2, 6))
    orders = itertools.permutations(range(3))
    expected = [np.corrcoef(x, y.reshape(2, 3)[:, order].ravel())[0, 1] for order in orders]
    found = fb.permutation_test((x, y), "pearson", permutation_type="pairings", groups=groups)
    assert_allclose(np.sort(found.null_distribution), np.sort(expected))


@pytest.mark.parametrize(
    ("sizes", "kind", "n_ways"),
    [((2, 4), "independent", 15), ((2, 2, 2), "independent", 90), ((4, 4), "samples", 16)]
    + [((n,), "pairings", n_ways) for n, n_ways in [(4, 24), (5, 120)]],
)
def test_random_permutations_are_uniform(sizes, kind, n_ways):
    """A large sample in a stratum of its own makes them too many to list."""
    starts = np.cumsum([0, *sizes])
    data = [np.append(first + np.arange(n), np.zeros(20)) for first, n in zip(starts, sizes, strict=False)]
    strata = [np.arange(len(x)) >= n for x, n in zip(data, sizes, strict=True)]

    def describe(*samples, axis):
        rows = [
            x[..., :n] if kind == "pairings" else np.sort(x[..., :n])
            for x, n in zip(samples, sizes, strict=True)
        ]
        return np.concatenate(rows, axis=-1) @ 8.0 ** np.arange(sum(sizes))

    strata = strata if kind == "independent" else strata[0]
    result = fb.permutation_test(data, describe, permutation_type=kind, strata=strata, random_state=0)
    counts = list(collections.Counter(result.null_distribution).values())
    assert len(counts) == n_ways
    assert stats.chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize(
    ("n_a", "n_b", "kind"), [(20, 44, "independent"), (150, 70, "independent"), (99, 99, "samples")]
)
def test_built_in_statistics_and_functions_share_their_permutations(n_a, n_b, kind):
    a, b = RNG.lognormal(size=n_a), RNG.lognormal(size=n_b)
    keywords = {"permutation_type": kind, "random_state": 1, "n_resamples": 2999}
    found = fb.permutation_test((a, b), ["mean", "median"], n_jobs=2, **keywords)
    expected = fb.permutation_test((a, b), [difference(np.mean), difference(np.median)], batch=77, **keywords)
    assert_allclose(found.null_distribution, expected.null_distribution, atol=1e-12)
    variance = np.var([*a, *b], ddof=1) * (1 / n_a + 1 / n_b) if n_a != n_b else np.mean((a - b) ** 2) / n_a
    assert found.null_distribution[:, 0].var() == pytest.approx(variance, rel=0.1)


def test_the_data_counts_as_one_random_permutation():
    result = fb.permutation_test(
        (np.arange(20) + 99, np.arange(20)), "mean", n_resamples=99, alternative="greater"
    )
    assert (result.pvalue, result.is_exact) == (0.01, False)


@pytest.mark.parametrize(("origin", "unit"), [(0, 0.1), (1e6, 0.1), (0, 1e-200)])
def test_ties_survive_rounding(origin, unit):
    """The rates are equal, so the statistic is 0 but for its rounding."""
    a, b = np.array([1, 1, 0, 0, 0, 0]), np.array([1, 1, 1, 0, 0, 0, 0, 0, 0])
    for alternative in "less", "greater":
        found = fb.permutation_test(
            (origin + unit * (a + 3), origin + unit * (b + 3)), "mean", alternative=alternative
        )
        assert found.pvalue == pytest.approx(stats.fisher_exact([[2, 4], [3, 6]], alternative).pvalue)


def test_each_segment_is_tested_alone():
    a = pd.DataFrame({"spend": [*A, *C, 1.0], "shop": list("xxxxxyyyz")})
    b = pd.DataFrame({"spend": [*A[:2], *B], "shop": list("yyxxxxxx")})
    with pytest.warns(fb.UndefinedReplicatesWarning, match="No p-value for 1 .*'z, spend'"):
        result = fb.permutation_test((a, b), "mean", by="shop")
    alone = [fb.permutation_test(data, "mean") for data in ((A, B), (C, A[:2]))]
    assert result.segments == ("x", "y", "z")
    assert_array_equal(result.to_frame()["p_value"], [alone[0].pvalue, alone[1].pvalue, np.nan])
    assert_array_equal(np.isfinite(result.null_distribution).sum(axis=0).ravel(), [462, 10, 0])
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_one_treated_state():
    """The difference in the slopes of two periods is the difference in differences."""
    y = RNG.normal(size=(50, 6))
    y[0, 3:] += 9
    post, state = np.tile(np.arange(6) >= 3, (50, 1)), np.arange(50).repeat(6)
    arms = [(post[part].ravel(), y[part].ravel()) for part in (slice(1), slice(1, None))]
    result = fb.permutation_test(arms, "ols", groups=(state[:6], state[6:]))
    changes = y[:, 3:].mean(axis=1) - y[:, :3].mean(axis=1)
    assert result.statistic[1] == pytest.approx(changes[0] - changes[1:].mean())
    assert result.pvalue[1] == fb.permutation_test((changes[:1], changes[1:]), "mean").pvalue == 2 / 50


def test_missing_values():
    a, b = np.column_stack([A, A]), np.column_stack([B, B])
    a[0, 0] = a[1] = np.nan
    with pytest.raises(ValueError, match=r"data\[0\] contains a missing value"):
        fb.permutation_test((a, b), "mean")
    result = fb.permutation_test((a, b), "mean", nan_policy="omit")
    assert_allclose(result.statistic, np.nanmean(a, axis=0) - B.mean())
    assert result.pvalue[1] == fb.permutation_test((np.delete(A, 1), B), "mean").pvalue
    paired = fb.permutation_test((a[:, 0], B[:5]), "mean", permutation_type="samples", nan_policy="omit")
    assert_same_test(paired, fb.permutation_test((A[2:], B[2:5]), "mean", permutation_type="samples"))


def test_undefined_permutations_are_not_counted_as_less_extreme():
    def statistic(a, b):
        return a.sum() if a.sum() > 5 else np.nan

    with pytest.warns(fb.UndefinedReplicatesWarning, match="up to 4 permutations"):
        assert fb.permutation_test(([3, 4], [1, 2]), statistic, alternative="greater").pvalue == 1 / 2


@pytest.mark.parametrize(
    ("data", "statistic", "keywords", "message"),
    [
        (A, "mean", {}, "at least two samples"),
        ((A, [0]), difference(np.mean), {}, "at least 2 rows"),
        ((A, B, C), "mean", {}, "compares two samples"),
        ((A, A), "pearson", {}, 'permutation_type="pairings"'),
        ((A, B), ["mean", weigh], {}, "cannot mix"),
        ((A, B), "mean", {"permutation_type": "samples"}, "same length"),
        ((A, B), "mean", {"permutation_type": "ekki"}, "permutation_type must be"),
        ((A, B), "mean", {"strata": (A > 0, None)}, "labels for every sample"),
        ((A, B), "mean", {"n_resamples": 10.5}, "n_resamples"),
        ((range(99), range(99)), "mean", {"n_resamples": np.inf}, "finite n_resamples"),
        ((A, A), "pearson", {"permutation_type": "pairings", "groups": A > 0}, "same number of rows"),
        ((A, 0 * A), "pearson", {"permutation_type": "pairings"}, "undefined on the data"),
    ],
)
def test_errors(data, statistic, keywords, message):
    with pytest.raises(ValueError, match=message):
        fb.permutation_test(data, statistic, **keywords)
