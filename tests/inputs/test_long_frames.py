"""Long frames have their columns read on several threads, and their objects numbered by address."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import fastbag as fb
from fastbag.inputs.frames import open_frame

N_ROWS = 20_000
LIBRARIES = {
    "pandas": lambda frame: frame,
    "objects": lambda frame: frame.astype({"few": object, "many": object}),
    "Polars": pl.from_pandas,
    "Arrow": pa.table,
}


def make_frame():
    """A frame, and the numbers that it stands for."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers([3, 900], size=(N_ROWS, 2)), rng.normal(size=(N_ROWS, 6))])
    frame = pd.DataFrame(X, columns=["few", "many", *"abcdef"])
    for name in "few", "many":
        frame[name] = [f"level {code:03.0f}" for code in frame[name]]
    frame.loc[::7, "many"] = None
    X[::7, 1] = np.nan
    return frame, X


@pytest.mark.parametrize("library", LIBRARIES)
def test_threads_read_the_same_numbers(library):
    frame, X = make_frame()
    given = LIBRARIES[library](frame)
    models = [fb.DecisionTreeRegressor(max_depth=2, n_jobs=n_jobs).fit(given, X[:, 2]) for n_jobs in (1, 2)]
    for model in models:
        assert list(model._state.schema.columns) == [0, 1]
        assert_array_equal(model.encode(given), X)


def test_the_first_bad_column_is_named():
    frame, X = make_frame()
    model = fb.DecisionTreeRegressor(max_depth=2, n_jobs=2).fit(frame, X[:, 2])
    slow_to_fail = [*map(str, range(N_ROWS - 1)), "word"]
    with pytest.raises(ValueError, match="Column 'a' of X"):
        model.predict(frame.assign(a=slow_to_fail, b=pd.Timestamp(0)))


@pytest.mark.parametrize("n_objects", [1, 40, 313, 314, 315, 1000])
def test_equal_objects_get_one_code_however_many_share_an_address(n_objects):
    objects = np.array([f"level {k % 30}" for k in range(n_objects)], object)
    cells = objects[np.arange(1000) % n_objects][::-1]
    distinct, codes = open_frame("X", pd.DataFrame({"a": pd.Series(cells, dtype=object)})).labels(0)
    assert len(distinct) == min(n_objects, 30)
    assert [distinct[code] for code in codes] == cells.tolist()
