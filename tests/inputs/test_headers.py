"""Columns whose labels are not text, and the rule by which arguments refer to columns."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import Ridge

import fastbag as fb

RNG = np.random.default_rng(0)
VALUES = RNG.integers(6, size=(90, 3)).astype(float)
Y = VALUES[:, 0] % 3 + RNG.normal(size=90) / 10
NAMED = pd.DataFrame(VALUES, columns=["a", "b", "c"])

LABELS = {
    "from one": [1, 2, 3],
    "shuffled": [2, 0, 1],
    "years": np.array([2019, 2020, 2021]),
    "two levels": pd.MultiIndex.from_tuples([("v", "mean"), ("v", "max"), ("w", "")]),
    "numbered levels": pd.MultiIndex.from_arrays([["v", "v", "w"], [1, 2, 1]]),
    "mixed": [1, "b", 0.5],
    "dates": pd.date_range("2024-01-01", periods=3),
    "bins": pd.interval_range(0, 3),
}


@pytest.fixture(params=LABELS.values(), ids=LABELS)
def X(request):
    return pd.DataFrame(VALUES, columns=request.param)


def forest(**settings):
    return fb.RandomForestRegressor(8, random_state=0, **settings)


@pytest.mark.slow
def test_every_argument_finds_a_column_by_its_label(X):
    def results(X):
        first, second, _ = X.columns
        model = forest(categorical_features=[first], monotonic_cst={second: 1}).fit(X, Y)
        return (
            model.predict(X),
            model.partial_dependence(X, first).average,
            model.partial_dependence(X, [first, second], custom_values={second: [1, 4]}).average,
            model.oob_permutation_importance(X, Y, features=first).importances_mean,
            model.oob_permutation_importance(X, Y, features=[second, [first, second]]).importances_mean,
            model.distill(X).tree.predict(X),
            fb.StumpRegressor(feature=second).fit(X, Y).predict(X),
        )

    for found, expected in zip(results(X), results(NAMED), strict=True):
        assert_array_equal(found, expected)


def test_another_librarys_learner(X):
    def results(X):
        model = fb.BaggingRegressor(Ridge(), 3, max_features=2, random_state=0).fit(X, Y)
        first = X.columns[0]
        return (
            model.predict(X),
            model.partial_dependence(X, first).average,
            model.partial_dependence(X, first, custom_values={first: [0.5]}).average,
            model.oob_permutation_importance(X, Y, features=first).importances_mean,
        )

    for found, expected in zip(results(X), results(NAMED), strict=True):
        np.testing.assert_allclose(found, expected)


def test_other_columns_are_refused_also_after_saving(X, tmp_path):
    own = forest().fit(X, Y)
    own.save(tmp_path / "model")
    foreign = pickle.loads(pickle.dumps(fb.BaggingRegressor(Ridge(), 2).fit(X, Y)))
    for model in own, fb.load(tmp_path / "model"), foreign:
        assert_array_equal(model.predict(X), model.predict(VALUES))
        assert not hasattr(model, "feature_names_in_")
        with pytest.raises(ValueError, match="in place of"):
            model.predict(X.iloc[:, ::-1])
        with pytest.raises(ValueError, match="it lacks"):
            model.predict(NAMED)
    with pytest.raises(ValueError, match="same columns"):
        fb.merge([own, forest().fit(X.iloc[:, ::-1], Y)])


def test_an_integer_is_no_position_beside_integer_labels():
    X = pd.DataFrame(VALUES, columns=[1, 2, 3])
    with pytest.raises(ValueError, match=r"has 0, .* an integer is not a position"):
        forest(categorical_features=[0]).fit(X, Y)
    assert forest().fit(X, Y).oob_permutation_importance(X, Y).feature_names == ("1", "2", "3")


def test_the_labels_that_pandas_gives_by_default_are_positions():
    X = pd.DataFrame(VALUES)
    model = forest().fit(X, Y)
    assert_array_equal(model.predict(NAMED), forest().fit(NAMED, Y).predict(X))
    assert model.partial_dependence(X, 1).feature_names == ("x1",)
    with pytest.raises(ValueError, match="it has 2, 0 in place of 0, 2"):
        model.predict(X.iloc[:, ::-1])


def test_an_aggregated_frame_with_text_and_times():
    rows = pd.DataFrame({"key": np.arange(180) // 2, "v": RNG.normal(size=180), "t": list("xyz") * 60})
    rows["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rows["key"] % 7, "D")
    X = rows.groupby("key").agg({"v": ["mean", "max"], "t": "first", "day": "min"})
    flat = X.set_axis(list("abcd"), axis=1)
    model = forest().fit(X, X[[("v", "mean"), ("v", "max")]])
    expected = forest().fit(flat, flat[["a", "b"]]).predict(flat)
    assert_array_equal(model.predict(X), expected)
    assert_array_equal(model.predict(X[:2]), expected[:2])


@pytest.mark.parametrize("choice", [["user"], [0], [True, False, False, False]])
def test_choosing_one_column_leaves_the_text_in_the_others_as_it_was(choice):
    X = pd.DataFrame({"user": (np.arange(90) % 30).astype(str), "town": ["x", "y", "z"] * 30})
    X = X.assign(code=["01", "1"] * 45, size=["1.5", "2.5"] * 45)
    with pytest.raises(ValueError, match="name it in categorical_features"):
        forest().fit(X, Y)
    expected = forest().fit(X.astype({"user": "category"}), Y)
    assert_array_equal(forest(categorical_features=choice).fit(X, Y).encode(X), expected.encode(X))
