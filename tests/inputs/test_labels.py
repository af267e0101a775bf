import io
import unicodedata
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import fastbag as fb
from fastbag.inputs import factorising
from fastbag.inputs.labels import encode_labels


@pytest.mark.parametrize(
    "values",
    [
        np.array([127, -128, 0] * 30, np.int8),
        np.array([2**64 - 1, 2**64 - 3, 2**64 - 1], np.uint64),
        np.array([10**15, -5, 7]),
        np.array([True, False, True]),
        np.array([0.5, -0.0, 0.0], np.float32),
        np.array(["pear", "fig", "pear"]),
        np.array(["2020-01-02", "2019-05-05", "2020-01-02"], "M8[D]"),
        ["b", "a", "b"],
        [2, 0.5, 2.0],
        pd.Series(["b", "a", "b"]),
        pd.Series(["b", "a", "b"], dtype="category"),
        pl.Series(["b", "a", "b"]),
        pl.Series([3, 1, 3]),
    ],
)
def test_labels_are_numpys(values):
    labels, codes = encode_labels("y", values, len(values))
    expected_labels, expected_codes = np.unique(np.asarray(values), return_inverse=True)
    np.testing.assert_array_equal(labels, expected_labels, strict=True)
    np.testing.assert_array_equal(codes, expected_codes.astype(np.int32), strict=True)


@pytest.mark.parametrize("values", [[1, "1", 1], [(1, 2), (1, 3), (1, 2)], [2**63 + 1, 2**63, -1, 2**63 + 1]])
def test_labels_that_numpy_would_merge_or_split(values):
    labels, codes = encode_labels("y", values, len(values))
    assert labels[codes].tolist() == values
    assert len(labels) == len(set(values))


@pytest.mark.parametrize(
    "values",
    [
        ["a", None],
        ["a", " "],
        ["a", np.nan],
        [1.0, np.nan],
        pd.Series([1, None], dtype="Int64"),
        pd.Series(["a", None], dtype="string"),
        pl.Series(["a", None]),
        pa.chunked_array([pa.array(["a", None]).dictionary_encode()]),
        np.array(["2020", "NaT"], "M8[D]"),
        np.ma.array([1, 2], mask=[0, 1]),
    ],
)
def test_missing_labels(values):
    with pytest.raises(ValueError, match=r"y contains a missing label .* row 1"):
        encode_labels("y", values, 2)


def test_long_columns_are_hashed_in_slices(monkeypatch):
    words = np.random.default_rng(0).choice(np.array(["b", "a", "d", "c", None]), 500)
    frame, y = pd.DataFrame({"word": words}), np.where(words == "a", "yes", "no")
    model = fb.DecisionTreeClassifier(random_state=0)
    expected = model.fit(frame, y).encode(frame)
    monkeypatch.setattr(factorising, "SLICE_ROWS", 3)
    np.testing.assert_array_equal(model.fit(frame, y).encode(frame), expected)
    np.testing.assert_array_equal(model.predict(frame), y)


RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 2))
CLEAN = RNG.choice(["Café", "C1", "C2", "D"], 120)
MESSY = [
    [label, f"{label} ", f"\t{label}", unicodedata.normalize("NFD", label)][row % 4]
    for row, label in enumerate(CLEAN.tolist())
]


def forest(**settings):
    return fb.RandomForestClassifier(5, random_state=0, **settings)


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pd.Categorical, pl.Series, pa.array])
def test_blanks_and_accents_make_no_new_label(container):
    labels, codes = encode_labels("groups", container(MESSY), 120)
    assert labels.tolist() == sorted(set(CLEAN))
    np.testing.assert_array_equal(labels[codes], CLEAN)


@pytest.mark.parametrize("keyword", ["groups", "strata", "by"])
def test_designs_read_labels_as_x_does(keyword):
    messy, clean = (
        fb.bootstrap(X[:, 0], "mean", n_resamples=199, method="normal", random_state=0, **{keyword: labels})
        for labels in (MESSY, CLEAN)
    )
    assert messy.names == clean.names
    np.testing.assert_array_equal(messy.bootstrap_distribution, clean.bootstrap_distribution)


def test_a_statistic_may_not_tell_the_spellings_of_a_group_apart():
    def run(statistic, labels):
        options = {"n_resamples": 30, "method": "normal", "random_state": 0}
        return fb.bootstrap(
            (X[:, 0], labels), statistic, paired=True, groups=labels, **options
        ).standard_error

    assert run(lambda x, labels: x.mean(), MESSY) == run(lambda x, labels: x.mean(), CLEAN)
    with pytest.raises(ValueError, match="spell each in one way"):
        run(lambda x, labels: pd.Series(x).groupby(labels).mean().mean(), MESSY)


def test_classes_are_matched_by_the_same_rule():
    settings = {"class_weight": {"C1 ": 3}, "scheme": fb.Balanced({f" {label}": 9 for label in set(CLEAN)})}
    np.testing.assert_array_equal(forest().fit(X, MESSY).predict(X), forest().fit(X, CLEAN).predict(X))
    for name, value in settings.items():
        clean = {"C1": 3} if name == "class_weight" else fb.Balanced(9)
        expected = forest(**{name: clean}).fit(X, CLEAN).predict_proba(X)
        np.testing.assert_array_equal(forest(**{name: value}).fit(X, MESSY).predict_proba(X), expected)
    model = forest().fit(X, CLEAN)
    assert model.score(X, MESSY) == model.score(X, CLEAN) < 1
    for statistic in "accuracy", fb.metric("recall", pos_label=" C1"):
        result = fb.bootstrap((MESSY, model.predict(X)), statistic, random_state=0)
        assert result.estimate == fb.bootstrap((CLEAN, model.predict(X)), statistic, random_state=0).estimate


def test_a_class_with_one_spelling_keeps_it():
    y = np.where(X[:, 0] > 0, " >50K", " <=50K")
    np.testing.assert_array_equal(fb.StumpClassifier().fit(X, y).predict(X), y)


def test_numbers_sort_before_text_whatever_the_order_of_the_rows():
    for values in ["b", 2, "a", 1], [1, "a", 2, "b"]:
        assert encode_labels("y", values, 4)[0].tolist() == [1, 2, "a", "b"]


@pytest.mark.parametrize(
    "y",
    [
        np.rec.fromarrays([X[:, 0] > 0, np.arange(120)], names="event,time"),
        list(zip(X[:, 0] > 0, X[:, 1], strict=True)),
        np.array([1, *X[1:, 0]], object),
        [Decimal(value) for value in X[:, 0]],
    ],
)
def test_measurements_are_no_classes(y):
    with pytest.raises(ValueError, match=r"structured array|y is continuous"):
        forest().fit(X, y)


def test_a_categorical_array_in_a_dict_keeps_its_type():
    levels = pd.Categorical([3, 1, 2, 3], [3, 2, 1], ordered=True)
    for column in levels, pa.array(levels):
        assert fb.StumpRegressor().fit({"a": column}, X[:4, 0]).encode({"a": column}).ravel().tolist() == [
            0,
            2,
            1,
            0,
        ]


def from_polars(frame):
    """The forms in which Polars' text and categories reach other libraries."""
    frame.write_parquet(file := io.BytesIO())
    table = pa.table(frame)
    chunked = pa.concat_tables([table[:50], pa.table(frame[50:])])
    return table, chunked, pd.read_parquet(io.BytesIO(file.getvalue()), dtype_backend="pyarrow")


def test_text_and_categories_that_came_from_polars():
    gapped = [None if label == "D" else label for label in CLEAN.tolist()]
    frame = pl.DataFrame({"x": X[:, 0], "text": CLEAN, "kind": pl.Series(gapped, dtype=pl.Categorical)})
    frame = frame.with_columns(level=pl.Series(gapped, dtype=pl.Enum(["C2", "C1", "Café"])))
    expected = forest().fit(frame.drop("level"), CLEAN).predict_proba(frame.drop("level"))
    learner = make_pipeline(FunctionTransformer(lambda rows: np.c_[rows["x"]]), LogisticRegression())
    for table in from_polars(frame):
        unordered = table.drop(columns=["level"])
        model = forest().fit(unordered, table["text"], groups=table["text"])
        assert model.classes_.tolist() == sorted(set(CLEAN))
        np.testing.assert_array_equal(forest().fit(unordered, CLEAN).predict_proba(unordered), expected)
        assert np.isnan(forest().fit(table, CLEAN).encode(table)[CLEAN == "D", 2:]).all()
        assert len(fb.BaggingClassifier(learner, 2, n_jobs=1).fit(table, CLEAN).predict(table)) == 120
