"""Files that the first release wrote must go on giving what they gave then. Never write them again."""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastbag as fb
from tests import specimens

FOLDER = Path(__file__).parent / "format-1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def observe(model, rows):
    seen = {"outputs": specimens.outputs(model, rows), "importances": model.feature_importances_}
    if hasattr(model, "inbag_counts"):
        seen["counts"] = model.inbag_counts()[-1, : len(rows)]
    if hasattr(model, "oob_curve_"):
        seen["curve"] = model.oob_curve_
    if getattr(model, "quantiles", False):
        seen["quantiles"] = model.predict_quantiles(rows, [0.1, 0.9])
    return seen


@pytest.mark.parametrize("name", EXPECTED)
def test_a_saved_model_gives_what_it_gave(name):
    model, expected = fb.load(FOLDER / f"{name}.fastbag"), EXPECTED[name]
    seen = observe(model, specimens.rows(name)[:12])
    assert seen.keys() == expected.keys()
    assert_array_equal(seen["outputs"], expected["outputs"])
    for key, values in expected.items():
        assert_allclose(seen[key], values, 1e-12, err_msg=key)
    # If fits have come to learn something more, the loader must supply it for older files.
    assert all(hasattr(model, attribute) for attribute in vars(specimens.fit(name)))
