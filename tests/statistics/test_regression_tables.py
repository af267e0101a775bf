"""Regression on tables with categories, redundant columns and fixed effects, against explicit dummies."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastbag as fb
from fastbag.dask.chunks import ChunkedStatistic, summarise_chunk
from fastbag.statistics.builtin import fixed_effects

N = 240
RNG = np.random.default_rng(0)
STATE, YEAR, KIND = RNG.integers(20, size=N), RNG.integers(6, size=N), RNG.choice(list("cab"), N)
X, Z = RNG.normal(size=(2, N)) + STATE / 5 + YEAR
Y = X + np.sin(STATE) + YEAR + (KIND == "b") + RNG.normal(size=N)
WEIGHTS = RNG.integers(1, 4, N)
PANEL = pd.DataFrame({"x": X, "state": STATE, "z": Z, "year": YEAR})
TWO_WAY = fb.ols(absorb=["state", "year"])

pytestmark = pytest.mark.filterwarnings("ignore::fastbag.UndefinedReplicatesWarning")


def run(x, statistic="ols", y=Y, **keywords):
    return fb.bootstrap((x, y), statistic, **{"n_resamples": 40, "random_state": 0} | keywords)


def dummies(labels):
    return labels[:, None] == np.unique(labels)


def solve(*columns, y=Y, weights=1):
    roots = np.sqrt(weights * np.ones(len(y)))
    return np.linalg.lstsq(np.column_stack(columns) * roots[:, None], y * roots)[0]


@pytest.fixture
def no_hidden_dummies(monkeypatch):
    monkeypatch.setattr(fixed_effects, "MOST_HIDDEN_PRODUCTS", 0)


@pytest.mark.parametrize(
    "make",
    [
        pd.DataFrame,
        lambda columns: pd.DataFrame(columns).astype({"kind": "category"}),
        pl.DataFrame,
        lambda columns: pl.DataFrame(columns, schema_overrides={"kind": pl.Categorical}),
        pa.table,
    ],
)
@pytest.mark.parametrize(("statistic", "y"), [("ols", Y), ("logistic", np.median(Y) < Y)])
def test_text_becomes_named_dummies(make, statistic, y):
    padded = [f"{kind} " if row % 7 == 0 else kind for row, kind in enumerate(KIND.tolist())]
    result = run(make({"kind": padded, "x": X}), statistic, y)
    assert result.names == ("intercept", "kind[b]", "kind[c]", "x")
    expected = run(np.c_[dummies(KIND)[:, 1:], X], statistic, y)
    assert_array_equal(result.bootstrap_distribution, expected.bootstrap_distribution)


def test_categories_of_numbers_are_not_read_as_numbers():
    result = run(pd.DataFrame({"x": X, "year": pd.Categorical(YEAR, [3, 0, 1, 2, 4, 5, 9])}))
    assert result.names[1:4] == ("x", "year[0]", "year[1]")
    assert_allclose(result.estimate, solve(np.ones(N), X, np.delete(dummies(YEAR), 3, axis=1)))


def test_text_alone_and_with_gaps():
    expected = solve(np.ones(N - 2), dummies(KIND)[2:, 1:], y=Y[2:])
    for kinds in pd.Series([None, "", *KIND[2:]]), [None, " ", *KIND[2:].tolist()]:
        assert_allclose(run(kinds, nan_policy="omit").estimate, expected)
        with pytest.raises(ValueError, match="missing value"):
            run(kinds)


def test_arms_and_segments_share_their_dummies():
    table, has_c = pd.DataFrame({"kind": KIND}), np.arange(N) < 100
    is_other = ~has_c & (KIND != "c")
    fits = [solve(np.ones(N), dummies(KIND)[:, 1:], weights=rows) for rows in (has_c, is_other)]
    fits[1][2] = np.nan
    result = fb.compare((table[has_c], Y[has_c]), (table[is_other], Y[is_other]), "ols", n_resamples=40)
    assert_allclose(result.estimate, fits[0] - fits[1])
    rows = has_c | is_other
    assert_allclose(run(table[rows], y=Y[rows], by=is_other[rows]).estimate, fits)


@pytest.mark.parametrize(
    ("statistic", "y", "keywords"),
    [("ols", Y, {}), ("ols", Y, {"scheme": fb.Wild(), "groups": STATE}), ("logistic", np.median(Y) < Y, {})],
)
def test_redundant_columns_are_named_and_the_others_keep_their_figures(statistic, y, keywords):
    table = pd.get_dummies(pd.DataFrame({"x": X, "never": 0, "kind": KIND})).assign(z=Z)
    with pytest.warns(fb.UndefinedReplicatesWarning, match="No estimate.*'intercept', 'never', 'kind_a'"):
        result = run(table, statistic, y, **keywords)
    expected = run(table[["x", "kind_b", "kind_c", "z"]], statistic, y, **keywords)
    assert_array_equal(np.isnan(result.estimate), [1, 0, 1, 1, 1, 1, 0])
    assert_allclose(result.to_frame().loc[["x", "z"]], expected.to_frame().loc[["x", "z"]], atol=1e-9)


def test_a_constant_is_named_as_the_intercept():
    assert run(pd.DataFrame({"x": X, "treated": True})).names == ("x", "intercept")
    assert run(pd.DataFrame({"const": 1, "x": X})).names == ("const", "x")
    result = run(pd.DataFrame({"x": X, "twice": 2 * X, "z": Z, "treated": 1}))
    assert_allclose(result.estimate, [np.nan, np.nan, *solve(X, Z, np.ones(N))[1:]])


@pytest.mark.parametrize("weighting", [{}, {"sample_weight": WEIGHTS}, {"frequency": WEIGHTS}])
@pytest.mark.parametrize("scheme", [None, fb.Wild(), fb.Wild("webb", jackknife=True)])
def test_absorbing_gives_the_figures_of_dummies(scheme, weighting):
    result = run(PANEL, TWO_WAY, groups="state", scheme=scheme, **weighting)
    expected = run(
        np.c_[X, Z, dummies(STATE)[:, 1:], dummies(YEAR)[:, 1:]], groups=STATE, scheme=scheme, **weighting
    )
    assert result.names == ("x", "z")
    assert_allclose(result.bootstrap_distribution, expected.bootstrap_distribution[1:3], rtol=1e-7)
    assert_allclose(result.confidence_interval, np.array(expected.confidence_interval)[:, 1:3], rtol=1e-5)
    assert_allclose(pickle.loads(pickle.dumps(result)).interval(0.8), result.interval(0.8))


@pytest.mark.usefixtures("no_hidden_dummies")
@pytest.mark.parametrize("unit", [1, 1e-150, 1e150])
def test_crossed_sets_that_few_rows_link(unit):
    """Each worker joins a firm to the next, so that taking out means in turn would need many thousands of steps."""
    worker, firm = np.arange(N) // 4, (np.arange(N) + 2) // 4
    weights = WEIGHTS * (np.arange(N) % 17 > 0)
    x = np.c_[firm, X * unit, worker, 0.1 * firm + 0.3 * worker, YEAR]
    result = run(x, fb.ols(absorb=[0, 2, 4]), sample_weight=weights)
    expected = solve(X, dummies(worker), dummies(firm), dummies(YEAR), weights=weights)[0]
    assert result.names == ("x1", "x3")
    assert_allclose(result.estimate, [expected / unit, np.nan], rtol=1e-10)


@pytest.mark.parametrize("scheme", [None, fb.Wild()])
def test_errors_allow_for_the_absorbed_levels(scheme):
    """With two rows in each level, the fit is that of their differences."""
    result = run(np.c_[X, np.arange(N) // 2], fb.ols(absorb=1), scheme=scheme, n_resamples=4000)
    x, y = X[1::2] - X[::2], Y[1::2] - Y[::2]
    slope = x @ y / (x @ x)
    assert_allclose(result.estimate, slope)
    assert_allclose(result.standard_error, np.linalg.norm(x * (y - slope * x)) / (x @ x), rtol=0.05)


def test_each_segment_absorbs_its_own_effects():
    half = np.arange(N) % 2
    expected = [solve(X, Z, dummies(STATE), dummies(YEAR), weights=half == k)[:2] for k in (0, 1)]
    assert_allclose(run(PANEL, TWO_WAY, groups="state", by=half).estimate, expected)


def test_chunks_of_a_dask_array_cannot_absorb():
    rows = [np.array([X, STATE]), Y, np.ones(N)]
    with pytest.raises(ValueError, match="absorb needs all the rows"):
        ChunkedStatistic([fb.ols(absorb=1)], ["X", "y"], False, *summarise_chunk(rows), 0).plan()


@pytest.mark.parametrize("most_hidden", [0, 2**17])
def test_one_treated_state_has_no_interval(most_hidden, monkeypatch):
    monkeypatch.setattr(fixed_effects, "MOST_HIDDEN_PRODUCTS", most_hidden)
    table = PANEL.assign(x=(STATE == 3) & (YEAR > 2))
    with pytest.warns(fb.UndefinedReplicatesWarning, match=r"No interval.*\('x'\).*permutation_test"):
        result = run(table, TWO_WAY, groups="state")
    assert_array_equal(np.isinf(result.confidence_interval), [[True, False]] * 2)
    assert result.p_value()[0] == pytest.approx(1)
    with pytest.raises(ValueError, match="permutation_test"):
        run(table.drop(columns="z"), TWO_WAY, groups="state", scheme=fb.Wild())


@pytest.mark.parametrize(
    ("x", "statistic", "message"),
    [
        (PANEL, fb.ols(absorb="county"), "absorb has 'county'"),
        (PANEL, fb.ols(absorb=1), "absorb has 1"),
        (PANEL[["state", "year"]], TWO_WAY, "a column that is not absorbed"),
        (PANEL, [TWO_WAY, "ols"], "same columns"),
        (PANEL.assign(day=pd.Timestamp("2020-01-01")), "ols", "column 'day' of data.0. holds dates"),
        (pd.DataFrame({"user": np.arange(2000).astype(str)}), "ols", "'user'.*2,000 categories.*absorb"),
    ],
)
def test_errors(x, statistic, message):
    with pytest.raises(ValueError, match=message):
        run(x, statistic, np.resize(Y, len(x)))
