"""Python functions of data frames, in this process and in several."""

import os
import threading
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import fastbag as fb
from fastbag.parallel import processes
from fastbag.statistics.plan import workers

rng = np.random.default_rng(0)
USER = rng.integers(12, size=90)
X, Y = rng.normal(size=(2, 90)) + USER
TABLE = {"user": [f"u{k}" for k in USER], "x": X, "y": Y}
FRAME = pd.DataFrame(TABLE)


def run(data, statistic, **keywords):
    return fb.bootstrap(data, statistic, **{"n_resamples": 49, "random_state": 0} | keywords)


def assert_same(one, other):
    for figure in "estimate", "bootstrap_distribution":
        np.testing.assert_allclose(getattr(one, figure), getattr(other, figure), 1e-9)
    np.testing.assert_allclose(one.confidence_interval, other.interval(method=one.method), 1e-9)


@pytest.mark.parametrize(
    "keywords",
    [{}, {"strata": USER % 2}, {"frequency": USER % 3}, {"scheme": fb.Blocks(5)}, {"by": USER % 2}],
)
@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_function_of_columns_gets_the_kind_of_frame_that_was_passed(make, keywords):
    frame, seen = make(TABLE), set()

    def ratio(drawn):
        seen.add(type(drawn))
        return np.asarray(drawn["x"]).sum() / np.asarray(drawn["y"]).sum()

    assert_same(
        run(frame, ratio, **keywords), run((X, Y), lambda x, y: x.sum() / y.sum(), paired=True, **keywords)
    )
    assert seen == {type(frame)}


def test_a_function_that_works_on_arrays_still_gets_each_column():
    numbers = FRAME[["x", "y"]]
    for function in (lambda x: np.mean(x)), (lambda x: x.std()), (lambda x, axis: np.max(x, axis)):
        assert_same(run(numbers, function), run(numbers.to_numpy(), function))
    assert_same(
        run(numbers, lambda x, y: (x * y).std(), paired=True),
        run((X, Y), lambda x, y: (x * y).std(), paired=True),
    )

    def overall(frame: pd.DataFrame):
        return np.mean(frame)

    assert run(numbers, overall).estimate == pytest.approx(numbers.to_numpy().mean())


def test_a_frame_with_text_is_given_as_it_is_and_so_is_what_comes_with_it():
    assert_same(run(FRAME, lambda d: d.x.median()), run(X, "median"))
    assert_same(run((FRAME, Y), lambda d, y: d.x.corr(pd.Series(y)), paired=True), run((X, Y), "pearson"))
    assert run(FRAME, lambda d: d[["y", "x"]].median()).names == ("y", "x")
    assert run(pl.DataFrame(TABLE), lambda d: d.select(pl.col("x", "y").mean())).names == ("x", "y")
    assert run(pa.table(TABLE), lambda d: pc.mean(d["x"])).estimate == pytest.approx(X.mean())
    difference = fb.compare(FRAME[:40], FRAME[40:], lambda d: d.x.mean(), n_resamples=49, random_state=0)
    assert_same(difference, fb.compare(X[:40], X[40:], "mean", n_resamples=49, random_state=0))


@pytest.mark.parametrize("scheme", [None, fb.Poisson()])
@pytest.mark.parametrize("kind", ["text", "category", "polars", "series"])
def test_a_group_drawn_twice_is_two_groups(kind, scheme):
    data, function = {
        "text": (FRAME, lambda d: d.groupby("user").x.sum().mean()),
        "category": (
            FRAME.astype({"user": "category"}),
            lambda d: d.groupby("user", observed=True).x.sum().mean(),
        ),
        "polars": (pl.DataFrame(TABLE), lambda d: d.group_by("user").agg(pl.sum("x"))["x"].mean()),
        "series": ((FRAME.x, FRAME.user), lambda x, user: x.groupby(user).sum().mean()),
    }[kind]
    result = run(data, function, groups=TABLE["user"], scheme=scheme, paired=True)
    totals = FRAME.groupby("user", sort=False).x.sum().to_numpy()
    assert_same(result, run(totals, "mean", groups=range(12), scheme=scheme))


def test_weights_gaps_and_the_index():
    weighted = run(FRAME, lambda d, weights: np.average(d["x"], weights=weights), sample_weight=USER + 1)
    assert_same(weighted, run(X, "mean", sample_weight=USER + 1))
    gaps = FRAME.assign(y=FRAME.y.where(USER > 2))
    assert run(gaps, lambda d: d["x"].mean(), nan_policy="omit").estimate == pytest.approx(X[USER > 2].mean())
    assert_same(run(gaps, lambda d: d["x"].mean(), nan_policy="propagate"), run(X, "mean"))
    assert run(FRAME, lambda d: d.index.is_unique).bootstrap_distribution.all()
    assert_same(run(FRAME.set_index("x"), lambda d: d.index.to_numpy().mean()), run(X, "mean"))


def test_a_function_may_change_its_frame_and_its_errors_reach_the_caller():
    frame = FRAME.copy()
    assert_same(run(frame, lambda d: d.pop("x").mean()), run(X, "mean"))
    pd.testing.assert_frame_equal(frame, FRAME)
    with pytest.raises(AttributeError, match="'DataFrame' object has no attribute 'z'"):
        run(FRAME, lambda d: d.z.mean())
    with pytest.raises(TypeError, match="real numbers"):
        run(FRAME, lambda d: None)


@pytest.mark.slow
def test_workers_give_the_same_bits(monkeypatch):
    monkeypatch.setattr(workers, "SECONDS_TO_JUDGE", 1e-9)
    monkeypatch.setattr(processes, "SECONDS_WORTH_REQUESTED_WORKERS", 0)

    def statistic(d):
        return d.groupby("user").x.mean().std(), os.getpid()

    alone, shared = (
        run(FRAME, statistic, groups=FRAME.user, n_jobs=n).bootstrap_distribution for n in (None, 2)
    )
    assert np.array_equal(alone[0], shared[0])
    assert set(alone[1]) == {os.getpid()}
    assert len(set(shared[1])) > 1 or fb.parallel.threads.most_threads() == 1
    lock = threading.Lock()
    assert_same(run(FRAME, lambda d: d.x.mean() + lock.locked(), n_jobs=2), run(X, "mean"))


def test_outputs_are_matched_by_their_labels():
    def shares(d):
        return d["user"].value_counts(normalize=True)

    with pytest.warns(fb.UndefinedReplicatesWarning):
        result = run(FRAME[:40], shares)
    expected = run(pd.get_dummies(FRAME.user[:40])[list(result.names)], "mean").bootstrap_distribution
    np.testing.assert_allclose(result.bootstrap_distribution, np.where(expected > 1e-9, expected, np.nan))
    a, b = (pd.DataFrame({"user": list(text * 30)}) for text in ("aab", "abb"))
    difference = fb.compare(a, b, shares, n_resamples=49, random_state=0)
    assert dict(zip(difference.names, difference.estimate * 3, strict=True)) == pytest.approx(
        {"a": 1, "b": -1}
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::fastbag.UndefinedReplicatesWarning")
@pytest.mark.parametrize(
    ("make", "means"),
    [
        (pd.DataFrame, lambda d: d.groupby("user")[["x", "y"]].mean().sort_values("x")),
        (pd.DataFrame, lambda d: d.groupby("user", as_index=False, sort=False)[["x", "y"]].mean()),
        (pl.DataFrame, lambda d: d.group_by("user").agg(pl.col("x", "y").mean())),
        (
            pa.table,
            lambda d: (
                d.group_by("user")
                .aggregate([("x", "mean"), ("y", "mean")])
                .rename_columns({"x_mean": "x", "y_mean": "y"})
            ),
        ),
    ],
)
def test_the_rows_of_a_returned_frame_are_matched_by_their_labels(make, means):
    result = run(make(TABLE), means)
    found = dict(zip(result.names, result.bootstrap_distribution, strict=True))
    counts = fb.counts(len(X), result.n_resamples, random_state=result.seed)
    assert len(found) == 2 * FRAME.user.nunique()
    for user in FRAME.user.unique():
        own = counts * (FRAME.user == user).to_numpy()
        with np.errstate(invalid="ignore"):
            for name, values in ("x", X), ("y", Y):
                np.testing.assert_allclose(
                    found[f"{user}, {name}"], own @ values / own.sum(axis=1), atol=1e-12
                )


def test_correlations_stay_a_matrix_and_repeated_labels_are_refused():
    np.testing.assert_allclose(run(FRAME, lambda d: d[["x", "y"]].corr()).estimate, np.corrcoef(X, Y))
    with pytest.raises(ValueError, match="same label"):
        run(FRAME, lambda d: d[["user", "x"]])


def test_labels_that_change_are_refused():
    with pytest.raises(ValueError, match="not among those that it first returned"):
        run(FRAME, lambda d: d.groupby("user")["x"].mean().nlargest(2))


@pytest.mark.parametrize("count", [Counter, lambda x: pd.Series(x).value_counts()])
def test_the_labels_from_a_function_of_arrays_are_matched_too(count):
    values = np.arange(len(X)) % 3
    result = run(values, count)
    counts = fb.counts(len(X), result.n_resamples, random_state=result.seed)
    for name, found in zip(result.names, result.bootstrap_distribution, strict=True):
        np.testing.assert_array_equal(found, counts @ (values == float(name)))
    difference = fb.compare(np.r_[values, 0], np.r_[2, values], count, n_resamples=49, random_state=0)
    assert difference.estimate[np.argsort(difference.names)].tolist() == [1, 0, -1]


def test_a_missing_label_is_matched_as_any_other_is():
    def count(d):
        return d["x"].gt(0).astype(float).where(d["y"] > 5).value_counts(dropna=False)

    result = run(FRAME, count)
    counts = fb.counts(len(X), result.n_resamples, random_state=result.seed)
    np.testing.assert_array_equal(result.bootstrap_distribution[result.names.index("nan")], counts @ (Y <= 5))


def test_booleans_label_the_rows_of_a_frame_but_are_figures_in_a_single_row():
    frame = pl.DataFrame({"high": Y > 5, "x": X})
    result = run(frame, lambda d: d.group_by("high").agg(pl.col("x").mean()))
    assert dict(zip(result.names, result.estimate, strict=True)) == pytest.approx(
        {"False": X[Y <= 5].mean(), "True": X[Y > 5].mean()}
    )
    assert run(frame, lambda d: d.select(pl.col("high").any(), pl.col("x").max())).estimate.tolist() == [
        1,
        X.max(),
    ]


@pytest.mark.parametrize("columns", ["x", ["high", "x"]])
def test_outputs_that_have_no_labels_must_keep_their_order(columns):
    frame = pl.DataFrame({"high": np.arange(len(X)) % 3, "x": X})

    def means(d):
        return d.group_by("high", maintain_order=True).agg(pl.col("x").mean())

    with pytest.raises(ValueError, match="order that changes"):
        run(frame, lambda d: means(d)[columns])
    result = run(frame, lambda d: means(d).sort("high")["x"])
    np.testing.assert_allclose(result.estimate, X.reshape(-1, 3).mean(axis=0))
    assert run(frame, lambda d: d["x"].head(2)).estimate.tolist() == X[:2].tolist()


def test_a_resampled_frame_keeps_every_type_of_column():
    days = pd.to_datetime(USER, unit="D")
    frame = FRAME.assign(
        row=range(90), day=days, zoned=days.tz_localize("UTC"), maybe=pd.array(USER, "Int64"), z=-X
    )
    frame = (
        frame.astype({"user": "category"}).assign(text=FRAME.user, again=days)[::-1].reset_index(drop=True)
    )

    def is_faithful(d):
        return d.equals(frame.take(89 - d["row"]).reset_index(drop=True))

    assert run(frame, is_faithful, n_resamples=5).bootstrap_distribution.all()


def test_a_resampled_frame_keeps_its_text():
    text = pd.Series(["cut", "", "é" * 16, "x" * 33, "long" * 900, *TABLE["user"][5:]])
    columns = {"row": range(-1, 89), "text": text, "other": text.astype("string"), "empty": ""}
    frame = pd.DataFrame({**columns, "gaps": text.where(USER > 2), "objects": text.astype(object)})

    for data in frame[1:], pd.concat([frame[1:40], frame[40:]]):

        def is_faithful(d, data=data):
            return d.equals(data.take(d["row"]))

        assert run(data, is_faithful, n_resamples=9, nan_policy="propagate").bootstrap_distribution.all()


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_gaps_are_found_in_a_frame_that_is_never_made_an_array(make):
    frame = make({**TABLE, "user": [*TABLE["user"][:-1], None], "y": np.where(np.arange(90) == 3, np.nan, Y)})
    with pytest.raises(ValueError, match=r"missing value .* row 3"):
        run(frame, lambda d: len(d["x"]))
    assert run(frame, lambda d: len(d["x"]), nan_policy="omit").estimate == 88


def test_relabelled_frames_share_nothing_with_the_data_or_with_each_other():
    frame, seen = pd.DataFrame({"user": USER, "x": X, "flag": Y > 5, "twice": 2 * USER}), []

    def keep(drawn: pd.DataFrame):
        seen.append((drawn, drawn.copy()))
        drawn.index.name = drawn.columns.name = "changed"
        return drawn.groupby("user")["x"].mean().mean()

    run(frame, keep, groups=USER, n_resamples=9, method="percentile")
    assert frame["user"].tolist() == USER.tolist()
    for drawn, copy in seen:
        assert copy.index.name is copy.columns.name is None
        assert drawn.equals(copy)
        assert drawn["user"].nunique() == 12
        assert (drawn.groupby("user")["twice"].nunique() == 1).all()


def test_a_gap_in_a_frame_of_mixed_types_is_found():
    frame = FRAME.assign(day=pd.to_datetime(["2020"] * 7 + [None] + ["2021"] * 82))
    with pytest.raises(ValueError, match=r"missing value .* row 7"):
        run(frame, lambda drawn: drawn["x"].mean())
    assert run(frame, lambda drawn: len(drawn["x"]), nan_policy="omit").estimate == 89


def test_the_gaps_in_an_arrow_dictionary_are_missing_values():
    table = pa.table({"size": pa.array([1.5, None, 2.5] * 9).dictionary_encode(), "x": np.ones(27)})
    with pytest.raises(ValueError, match=r"missing value .* row 1"):
        run(table, "mean")
    assert run(table.select(["size"]), "mean", nan_policy="omit").estimate == 2
