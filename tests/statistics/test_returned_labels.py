"""Outputs are matched by their labels on any axis, and never by the numbers of rows."""

from collections import namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastbag as fb

pytestmark = pytest.mark.filterwarnings("ignore::fastbag.UndefinedReplicatesWarning")

KEY = np.arange(60) % 3
X = np.random.default_rng(0).normal(size=60) + 10 * KEY
FRAME = pd.DataFrame({"key": KEY, "x": X})
COUNTS = fb.counts(60, 29, random_state=0)
SIZES = np.array([COUNTS @ (k == KEY) for k in range(3)])
MEANS = np.array([COUNTS @ (X * (k == KEY)) for k in range(3)]) / SIZES


def run(data, statistic, **keywords):
    keywords = {"n_resamples": 29, "random_state": 0, "method": "percentile"} | keywords
    return fb.bootstrap(data, statistic, **keywords)


def replicates(data, statistic, **keywords):
    return run(data, statistic, **keywords).bootstrap_distribution


@pytest.mark.parametrize("values", [X[:5], np.sort(X[:5]), KEY[:5] + 0.0])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: pd.Series(x).sort_values(),
        lambda x: pd.Series(x).nsmallest(2),
        lambda x: pd.DataFrame({"x": x}).nlargest(2, "x"),
        lambda x: [pd.Series(x).nlargest(2), pd.Series(x).nsmallest(2)],
    ],
)
def test_the_numbers_of_rows_are_not_labels(values, function):
    result = run(values, function)
    assert_array_equal(result.bootstrap_distribution, replicates(values, lambda x: np.array(function(x))))
    assert all("<lambda>" in name for name in result.names)


@pytest.mark.parametrize("index", [np.arange(12), np.arange(1, 13), np.arange(36, 0, -3)])
@pytest.mark.parametrize(
    "design",
    [
        {},
        {"by": np.arange(12) // 6, "strata": np.arange(12) // 6},
        {"groups": np.arange(12) // 2, "frequency": 1 + np.arange(12) % 2},
    ],
)
def test_the_largest_rows_of_a_frame_are_matched_by_rank(index, design):
    values = np.r_[np.ones(6), X[:6]]  # Nothing tells row numbers from labels in the first segment.
    found = replicates(pd.DataFrame({"x": values}, index), lambda d: d["x"].nlargest(2), **design)
    assert_array_equal(found, replicates(values, lambda x: np.sort(x)[::-1][:2], **design))


def test_row_numbers_are_refused_if_the_figures_depend_on_the_order_of_the_rows():
    for function in (
        lambda x: pd.Series(x).cumsum().sort_values(),
        lambda x: pd.Series(x).cumsum().nlargest(2),
    ):
        with pytest.raises(ValueError, match=r"[Rr]eturn an array"):
            run(X[:9] - X.mean(), function)


def test_labels_whose_counts_tie_stay_labels():
    assert run(np.tile([5, 7], 9), lambda x: pd.Series(x).value_counts()).names == ("5", "7")


def test_integer_labels_that_one_arm_lacks_are_refused():
    with pytest.raises(ValueError, match="label 3"):
        fb.compare(KEY, KEY + 1, lambda x: pd.Series(x).value_counts(), n_resamples=9)


def test_a_default_index_does_not_hide_an_absent_group():
    frame = FRAME.assign(key=np.r_[-1, KEY[1:]])
    with pytest.raises(ValueError, match="same shape"):
        run(frame, lambda d: d.groupby("key", as_index=False)["x"].mean()["x"])


def test_the_greatest_integer_label_may_be_absent():
    values = np.repeat([0, 1, 2], [40, 19, 1])
    found = replicates(values, lambda x: pd.Series(x).value_counts())
    assert_array_equal(np.nan_to_num(found), [COUNTS @ (values == k) for k in range(3)])


@pytest.mark.parametrize("has_gaps", [False, True])
def test_each_column_keeps_the_order_of_its_own_labels(has_gaps):
    table = np.c_[KEY, 7 - KEY].astype(float)
    table[-1, 1] = np.nan if has_gaps else table[-1, 1]
    found = replicates(table, lambda x: pd.Series(x).value_counts(), nan_policy="omit")
    assert_array_equal(found[:, 0], SIZES)
    assert_array_equal(found[:, 1], [COUNTS @ (table[:, 1] == label) for label in (7, 6, 5)])


@pytest.mark.parametrize("name", ["key", None])
def test_the_rows_of_a_matrix_are_matched(name):
    def means(key, x):
        return pd.DataFrame({"x": x}).groupby(pd.Index(key, name=name), sort=False).mean()

    assert_allclose(replicates((KEY, X), means, paired=True)[:, 0], MEANS)


def test_labels_inside_a_tuple_are_matched():
    found = replicates(FRAME, lambda d: (d["key"].value_counts(), d.groupby("key", sort=False)["x"].mean()))
    assert_allclose(found, [SIZES, MEANS])


def test_the_keys_of_a_dict_of_vectors_belong_to_the_first_axis():
    result = run(FRAME, lambda d: {k: [len(g), g["x"].mean(), k] for k, g in d.groupby("key", sort=False)})
    assert_allclose(result.bootstrap_distribution[:, :2], np.stack([SIZES, MEANS], axis=1))
    assert result.names[1] == "<lambda>[0, 1]"


def test_the_fields_of_a_named_tuple_do_not_name_columns():
    ends = namedtuple("ends", "low high")
    result = run(FRAME, lambda x, axis: ends(x.min(axis), x.max(axis)))
    assert dict(zip(result.names, result.estimate.ravel(), strict=True))["x, <lambda>[0]"] == X.min()


def test_apply_matches_and_names_labels_too():
    result = run(np.c_[X, X[::-1]], "mean")
    ranked = result.apply(lambda b: pd.Series(b + np.array([0, 1e-9]), ["a", "b"]).sort_values())
    assert ranked.names == ("a", "b")
    assert_allclose(ranked.bootstrap_distribution, result.bootstrap_distribution)
    assert result.apply(lambda b: {"b": b, "twice": 2 * b}).names[1].endswith("[0, 1]")
    assert result.apply(lambda b: {"a": b[0], "b": b[1]}, vectorized=True).names == ("a", "b")


def test_a_label_that_is_na_is_matched():
    frame = pd.DataFrame({"key": pd.array(np.where(KEY == 2, None, KEY), "Int64")})
    found = replicates(frame, lambda d: d["key"].value_counts(dropna=False), nan_policy="propagate")
    assert_array_equal(found, SIZES)


def test_none_in_a_dict_is_undefined():
    found = replicates(pl.DataFrame(FRAME), lambda d: {"top": d.filter(pl.col("x") == X.max())["x"].mean()})
    assert_allclose(found[0], np.where(COUNTS[:, X.argmax()], X.max(), np.nan))


def test_an_arrow_table_of_one_row_names_its_outputs():
    result = run(pa.table(FRAME), lambda d: d.group_by([]).aggregate([("x", "mean"), ("key", "sum")]))
    assert result.names == ("x_mean", "key_sum")
    assert_allclose(result.bootstrap_distribution, [COUNTS @ X / 60, COUNTS @ KEY])


@pytest.mark.parametrize(
    ("data", "function"),
    [
        (FRAME, lambda d: d.groupby("key", as_index=False, sort=False)["x"].mean()),
        (FRAME, lambda d: d.groupby("key", sort=False)["x"].mean().to_numpy()),
        (KEY, lambda key: pl.DataFrame({"key": key}).group_by("key", maintain_order=True).len()),
    ],
)
def test_unlabelled_outputs_that_change_places_are_refused(data, function):
    with pytest.raises(ValueError, match="order that changes"):
        run(data, function)


def test_a_function_may_need_each_group_in_order():
    def steps(d):
        gaps = d.groupby("key")["x"].diff()
        assert gaps.min() > 0
        return pd.Series([gaps.count(), gaps.sum()])

    frame = FRAME.sort_values("x", ignore_index=True)
    ranges = np.ptp(X.reshape(-1, 3), axis=0)
    result = run(frame, steps, groups=frame["key"])
    assert_allclose(result.estimate, [57, ranges.sum()])
