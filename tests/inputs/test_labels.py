import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastbag as fb
from fastbag.inputs import cells
from fastbag.inputs import labels as label_module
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
    for module in cells, label_module:
        monkeypatch.setattr(module, "SLICE_ROWS", 3)
    np.testing.assert_array_equal(model.fit(frame, y).encode(frame), expected)
    np.testing.assert_array_equal(model.predict(frame), y)
