"""Files and pickles in each format must go on giving what they gave then. Never write them again."""

import json
import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastbag as fb
from tests import specimens

HERE = Path(__file__).parent
STORED = sorted([*HERE.glob("format-*/*.fastbag"), *HERE.glob("format-*/*.pickle")])


def observe(model, rows):
    seen = {"outputs": specimens.outputs(model, rows), "importances": model.feature_importances_}
    if hasattr(model, "inbag_counts"):
        seen["counts"] = model.inbag_counts()[-1, : len(rows)]
    if hasattr(model, "oob_curve_"):
        seen["curve"] = model.oob_curve_
    if getattr(model, "quantiles", False):
        seen["quantiles"] = model.predict_quantiles(rows, [0.1, 0.9])
    return seen


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_saved_model_gives_what_it_gave(path):
    model = fb.load(path) if path.suffix == ".fastbag" else pickle.loads(path.read_bytes())
    name = path.stem
    expected = json.loads(path.with_name("expected.json").read_text())[name]
    seen = observe(model, specimens.rows(name)[:12])
    assert seen.keys() == expected.keys()
    assert_array_equal(seen["outputs"], expected["outputs"])
    for key, values in expected.items():
        assert_allclose(seen[key], values, 1e-12, err_msg=key)
    # If fits have come to learn something more, the loader must supply it for older files.
    assert all(hasattr(model, attribute) for attribute in vars(specimens.fit(name)))


def test_a_model_of_format_1_reads_labels_as_it_did():
    model, rows = fb.load(HERE / "format-1" / "forest_categories.fastbag"), specimens.FRAME
    expected = model.predict(rows.assign(colour=None))
    for colours in rows["colour"].str.upper(), " " + rows["colour"]:
        assert_array_equal(model.predict(rows.assign(colour=colours)), expected)
