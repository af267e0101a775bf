"""What a function is given, and keywords that name a frame's columns."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastbag as fb

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(2, 60))
USER, ARM = np.arange(60) // 3, np.arange(60) // 3 % 2
NUMBERS = {"x": X, "y": Y}
MAKERS = pd.DataFrame, pl.DataFrame, pa.table


class Orders(pd.DataFrame):
    @property
    def _constructor(self):
        return Orders


def run(data, statistic, **keywords):
    return fb.bootstrap(data, statistic, **{"n_resamples": 39, "random_state": 0} | keywords)


def list_types(data, annotation=None, **keywords):
    """Those of everything that a function is called on, which it could take as frames or as arrays."""
    seen = set()

    def note(d):
        seen.add(type(d))
        return len(d)

    if annotation is not None:
        note.__annotations__["d"] = annotation
    run(data, note, **keywords)
    return seen


@pytest.mark.parametrize("names", [("p", "q"), ("a", "b")])
def test_the_names_of_columns_change_nothing(names):
    frame = pd.DataFrame(dict(zip(names, (range(11), range(100, 111)), strict=True)))
    assert_allclose(run(frame, lambda x: np.quantile(x, q=0.9)).estimate, [9, 109])
    assert_allclose(run(frame, lambda x: np.quantile(x, q=0.9), as_frame=True).estimate, 107.9)


@pytest.mark.parametrize("make", MAKERS)
def test_the_type_of_the_data_the_signature_and_the_keyword_decide(make):
    numbers, table = make(NUMBERS | {"flag": X > 0, "arm": ARM}), make(NUMBERS | {"text": ARM.astype(str)})
    frames, arrays = {type(numbers)}, {np.ndarray}
    assert list_types(numbers) == list_types(table, as_frame=False) == arrays
    assert list_types(table) == list_types(numbers, as_frame=True) == list_types(numbers, by="arm") == frames
    for annotation in type(numbers), "pd.DataFrame", pl.DataFrame | pa.Table:
        assert list_types(numbers, annotation) == frames
    for annotation in np.ndarray, "pd.DataFrame | np.ndarray":
        assert list_types(numbers, annotation) == arrays
    assert list_types(numbers["x"]) == arrays
    assert (
        list_types(numbers["x"], pd.Series) == list_types(numbers["x"], as_frame=True) == {type(numbers["x"])}
    )


@pytest.mark.parametrize("keywords", [{}, {"by": ARM}, {"nan_policy": "omit"}])
def test_a_function_that_fails_on_arrays_gets_what_the_keyword_would_give_it(keywords):
    frame = pd.DataFrame(NUMBERS)
    if "nan_policy" in keywords:
        frame.loc[::7, "y"] = np.nan
    for data, function in (frame, lambda d: d["x"].mean()), (frame.y, lambda s: s.median()):
        found, expected = (run(data, function, as_frame=as_frame, **keywords) for as_frame in (None, True))
        assert_array_equal(found.bootstrap_distribution, expected.bootstrap_distribution)
        with pytest.raises((AttributeError, IndexError)):
            run(data, function, as_frame=False, **keywords)


def test_a_function_that_fails_on_both_shows_both_errors():
    with pytest.raises(KeyError, match=r"(?s)'z'.*On arrays it raised IndexError"):
        run(pd.DataFrame(NUMBERS), lambda d: d["z"].mean())


def test_a_subclass_of_a_frame_is_a_frame():
    orders = Orders(NUMBERS)
    assert list_types(orders, pd.DataFrame) == list_types(orders, Orders) == {Orders}
    assert run(orders, "mean").names == ("x", "y")


def test_a_function_that_takes_axis_gets_frames_only_if_asked():
    frame = pd.DataFrame(NUMBERS)
    assert_allclose(run(frame, np.std).estimate, [X.std(), Y.std()])
    assert_allclose(run(frame, pd.DataFrame.std, as_frame=True).estimate, frame.std())
    assert run(frame, np.mean, as_frame=True).estimate == np.mean(frame)


def test_the_columns_of_a_frame_may_be_given_as_series():
    result = run(pd.DataFrame(NUMBERS), lambda x, y: x.corr(y), paired=True, as_frame=True)
    assert_allclose(result.bootstrap_distribution, run((X, Y), "pearson").bootstrap_distribution)


@pytest.mark.parametrize(
    ("data", "keywords", "message"),
    [
        (X, {"as_frame": True}, "needs a pandas, Polars or PyArrow"),
        (pd.DataFrame(NUMBERS), {"as_frame": True, "vectorized": True}, "not both"),
        (pd.DataFrame(NUMBERS), {"as_frame": "yes"}, "as_frame"),
        (pd.DataFrame(NUMBERS), {"by": "arm"}, r"by='arm' must name a column .* \['x', 'y'\]"),
        (X, {"groups": "user"}, "a sample has no frame"),
    ],
)
def test_refusals_say_what_to_pass(data, keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        run(data, lambda d: d["x"].mean(), **keywords)


@pytest.mark.parametrize("index", [range(1985, 2045), RNG.permutation(60), pd.RangeIndex(60, name="day")])
@pytest.mark.parametrize("keywords", [{}, {"groups": USER}, {"by": ARM}])
def test_an_index_goes_with_its_rows(index, keywords):
    frame = pd.DataFrame({"x": X}, index=index)

    def slope(d: pd.DataFrame):
        return np.polyfit(d.index, d["x"], 1)[0]

    found, expected = run(frame, slope, **keywords), run((np.array(index), X), "ols", **keywords)
    assert_allclose(found.bootstrap_distribution, expected.bootstrap_distribution[..., 1, :], atol=1e-12)
    assert "by" in keywords or found.estimate == slope(frame)


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize(
    ("statistic", "columns"), [("mean", "x"), ("pearson", "xy"), (lambda x, axis: x.max(axis), "xy")]
)
def test_a_keyword_may_name_a_column(make, statistic, columns):
    by_row = {"by": ARM, "groups": USER, "strata": USER // 10, "frequency": 1 + USER % 3}
    values = {name: NUMBERS[name] for name in columns}
    named = run(make(by_row | values), statistic, **{keyword: keyword for keyword in by_row})
    given = run(make(values), statistic, **by_row)
    assert_array_equal(named.bootstrap_distribution, given.bootstrap_distribution)
    assert named.names == given.names


@pytest.mark.parametrize("make", MAKERS)
def test_names_in_a_regression_in_two_arms_and_in_a_list(make):
    frame = make({"x": X, "user": USER, "arm": ARM, "late": USER > 9})
    fit = run((make({"x": X, "user": USER, "w": 1 + ARM}), Y), "ols", groups="user", sample_weight="w")
    assert fit.names == ("intercept", "x")
    assert_array_equal(
        fit.standard_error, run((X, Y), "ols", groups=USER, sample_weight=1 + ARM).standard_error
    )
    report = run(frame, "mean", by=["arm", "late"], groups="user", strata=ARM + 2 * (USER > 9))
    assert_allclose(report.estimate[:, 0], pd.Series(X).groupby([ARM, USER > 9]).mean())
    arms = make({"x": X, "user": USER}), make({"x": Y, "user": USER // 2})
    expected = fb.compare(X, Y, "mean", groups=(USER, USER // 2), random_state=0)
    for groups in "user", ("user", "user"):
        assert (
            fb.compare(*arms, "mean", groups=groups, random_state=0).standard_error == expected.standard_error
        )


def test_labels_that_are_also_names_of_columns_stay_labels():
    result = run(pd.DataFrame(NUMBERS), "mean", by=["x", "y"] * 30)
    assert_allclose(result.estimate, [[X[::2].mean(), Y[::2].mean()], [X[1::2].mean(), Y[1::2].mean()]])


def test_frames_that_came_through_arrow_may_hold_text_gaps_and_lists():
    kinds = pl.Series(["a", None, "c"] * 20, dtype=pl.Categorical)
    table = pl.DataFrame({"text": ARM.astype(str), "kind": kinds, "x": X})
    table.write_parquet(stored := io.BytesIO())
    lists = table.with_columns(kind=pl.Series([[1] * (1 + k % 3) for k in range(60)]))
    from_parquet = pd.read_parquet(io.BytesIO(stored.getvalue()), dtype_backend="pyarrow")
    expected = run(X, "mean", groups=USER).bootstrap_distribution
    for frame in pa.table(table), from_parquet, lists, lists.to_pandas(), lists.to_arrow():
        found = run(frame, lambda d: np.asarray(d["x"]).mean(), groups=USER, nan_policy="propagate")
        assert_allclose(found.bootstrap_distribution, expected)
    for frame in lists, lists.to_pandas(), lists.to_arrow():
        found = run((frame["kind"], frame["x"]), lambda _, x: x.mean(), groups=USER, paired=True)
        assert_allclose(found.bootstrap_distribution, expected)


@pytest.mark.parametrize(
    "function",
    [
        lambda d: d.loc[d["x"].idxmax(), "y"],
        lambda d: d.loc[d["x"].nlargest(5).index, "y"].sum(),
        lambda d: (d["y"] - d["x"].sort_values()).sum(),
        lambda d: d.assign(z=d[d["x"] > 0]["y"])["z"].mean(),
    ],
)
def test_the_row_numbers_that_a_filter_leaves_do_not_break_alignment(function):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["x", "y"]).query("y > -1")
    options = {"n_resamples": 19, "method": "percentile", "random_state": 0, "as_frame": True}
    found, expected = (fb.bootstrap(d, function, **options) for d in (frame, frame.reset_index(drop=True)))
    assert found.estimate == function(frame)
    np.testing.assert_array_equal(found.bootstrap_distribution, expected.bootstrap_distribution)


@pytest.mark.parametrize(
    "function",
    [
        lambda d: np.polyfit(d.index, d["x"], 1)[0],  # Its estimate is the same with years counted from 0.
        lambda d: np.mean(d.index),  # And this one with the years in any order.
        lambda d: d["x"][d.index < 2000].max(),  # And this one without the filter.
    ],
)
def test_years_that_a_function_reads_go_with_their_rows(function):
    frame = pd.DataFrame({"x": np.r_[9, np.random.default_rng(0).normal(size=39)]}, range(1985, 2025))
    options = {"n_resamples": 19, "method": "percentile", "random_state": 0, "as_frame": True}
    found, expected = (fb.bootstrap(d, function, **options) for d in (frame, frame.rename_axis("year")))
    np.testing.assert_array_equal(found.bootstrap_distribution, expected.bootstrap_distribution)
