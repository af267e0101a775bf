"""Files and pickles in each format must go on giving what they gave then. Never write them again."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn import clone

import fastbag as fb
from tests import specimens

HERE = Path(__file__).parent
STORED = sorted([*HERE.glob("format-*/*.fastbag"), *HERE.glob("format-*/*.pickle")])


def observe(model, rows):
    seen = {"outputs": specimens.outputs(model, rows), "importances": model.feature_importances_}
    if hasattr(model, "estimators_samples_"):
        seen["counts"] = model.inbag_counts()[-1, : len(rows)]
    if hasattr(model, "oob_curve_"):
        seen["curve"] = model.oob_curve_
    if getattr(model, "quantiles", False):
        seen["quantiles"] = model.predict_quantiles(rows, [0.1, 0.9])
    if hasattr(model, "predict_survival_function"):
        seen["survival"] = model.predict_survival_function(rows, [0.5, 1, 4])
    if "choices" in getattr(model, "record_", {}):
        seen["steps"] = [choice["step"] for choice in model.record_["choices"]]
        seen["out of bag"] = [model.oob_error_, model.oob_score_]
    return seen


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_saved_model_gives_what_it_gave(path):
    model = fb.load(path) if path.suffix == ".fastbag" else pickle.loads(path.read_bytes())
    name = path.stem
    expected = json.loads(path.with_name("expected.json").read_text())[name]
    seen = observe(model, specimens.rows(name.partition("-")[0])[:12])
    assert seen.keys() == expected.keys()
    assert_array_equal(seen["outputs"], expected["outputs"])
    for key, values in expected.items():
        assert_allclose(seen[key], values, 1e-12, err_msg=key)
    assert vars(model).keys() <= {*model.get_params(deep=False), "_state"}


@pytest.mark.parametrize("path", sorted(HERE.glob("format-1/*.fastbag")), ids=lambda path: path.name)
def test_a_model_of_format_1_has_the_attributes_that_it_had(path, tmp_path):
    fb.load(path).save(tmp_path / "again")
    expected = json.loads(path.with_name("attributes.json").read_text())[path.stem]
    assert "seed_" in expected
    for model in fb.load(path), fb.load(tmp_path / "again"):
        for name, value in expected.items():
            found = getattr(model, name)
            assert_equal(found[:12] if isinstance(found, np.ndarray) else found, value, name)


LABELLED = pd.DataFrame({2: [0.0, 1, 2, 3], ("v", "max"): 1.0})


def test_classes_that_differed_only_in_blanks_stay_apart():
    model = fb.load(HERE / "format-4/labels/blanks.fastbag")
    assert model.predict(LABELLED).tolist() == ["a", "a ", "", "b"]


def test_the_labels_of_columns_and_the_order_of_classes():
    model = fb.load(HERE / "format-5/labels/ordered.fastbag")
    assert model.predict(LABELLED).tolist() == ["low", "low", "high", "high"]
    dependence = model.partial_dependence(LABELLED, 2)
    assert (dependence.output_names, dependence.average.tolist()) == (("high",), [[0, 0, 1, 1]])
    with pytest.raises(ValueError, match="in place of"):
        model.predict(LABELLED.iloc[:, ::-1])


def test_the_parts_of_a_date_with_a_zone():
    """It was fitted to give 1 on Saturdays in Tokyo, which begin at 15:00 on Fridays in UTC."""
    model = fb.load(HERE / "format-6/dates/zoned.fastbag")
    times = pd.to_datetime(["2025-03-07 14:00", "2025-03-07 16:00", "2025-03-08 16:00"], utc=True)
    assert model.predict(pd.DataFrame({"placed": times})).tolist() == [0, 1, 0]


@pytest.mark.parametrize("folder", ["format-1", "format-2", "format-3"])
def test_pickles_of_foreign_learners_members_and_distillations(folder):
    stored = pickle.loads((HERE / folder / "others.pkl").read_bytes())
    assert {"foreign", "member", "distillation"} <= stored.keys()
    for model, expected in stored.values():
        assert_array_equal(model.predict(specimens.X[:12]), expected)
        assert_array_equal(pickle.loads(pickle.dumps(model)).predict(specimens.X[:12]), expected)
    foreign = stored["foreign"][0].set_params(n_estimators=15)
    whole = clone(foreign).fit(specimens.X, specimens.Y)
    assert_array_equal(
        foreign.set_params(warm_start=True).fit(specimens.X, specimens.Y).oob_curve_, whole.oob_curve_
    )
    assert foreign.owner == "sales"


@pytest.mark.slow
def test_a_pickle_of_format_1_opens_before_fastbag_is_imported():
    code = "import pickle, sys; print(type(pickle.load(open(sys.argv[1], 'rb'))).__name__)"
    path = HERE / "format-1" / "forest_classes.pickle"
    assert (
        subprocess.check_output([sys.executable, "-c", code, path], text=True) == "RandomForestClassifier\n"
    )


@pytest.mark.parametrize("name", ["forest_quantiles", "forest_outputs", "bagging"])
def test_a_warm_start_goes_on_from_format_1(name):
    _, arguments, keywords = specimens.RECIPES[name]
    model = fb.load(HERE / "format-1" / f"{name}.fastbag").set_params(n_estimators=16, warm_start=True)
    whole = specimens.fit(name, n_estimators=16)
    found, expected = observe(model.fit(*arguments, **keywords), specimens.X), observe(whole, specimens.X)
    assert found.keys() == expected.keys()
    for key, value in expected.items():
        if np.asarray(value).dtype.kind == "f":  # The stored trees summed their leaves in another order.
            np.testing.assert_allclose(found[key], value, rtol=1e-13, atol=1e-15)
        else:
            assert_equal(found[key], value)


def test_models_of_older_formats_can_be_sliced_and_merged():
    first, second = (fb.load(HERE / f"format-{number}" / "forest_quantiles.fastbag") for number in (1, 2))
    merged, whole = fb.merge([first[:5], second[5:]]), specimens.fitted("forest_quantiles")
    assert_array_equal(
        merged.predict(specimens.X),
        np.mean([*first.predict_members(specimens.X)[:5], *second.predict_members(specimens.X)[5:]], axis=0),
    )
    assert_array_equal(merged.inbag_counts(), whole.inbag_counts())


def test_a_model_of_format_1_reads_labels_as_it_did():
    model, rows = fb.load(HERE / "format-1" / "forest_categories.fastbag"), specimens.FRAME
    expected = model.predict(rows.assign(colour=None))
    for colours in rows["colour"].str.upper(), " " + rows["colour"]:
        assert_array_equal(model.predict(rows.assign(colour=colours)), expected)
