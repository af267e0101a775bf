"""Results that earlier releases pickled must go on saying what they said then. Never write these files again."""

import lzma
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastbag.pickling import former_names
from tests.pickling import specimens
from tests.pickling.reading import list_own_globals

STORED = {
    (path.name.partition(".")[0], name): entry
    for path in sorted(Path(__file__).parent.glob("stored/*.xz"))
    for name, entry in pickle.loads(lzma.decompress(path.read_bytes())).items()
}
NOT_REPEATED = {
    # A new studentized interval draws again, and these now draw in another way.
    **{
        name: ["studentized"]
        for name in ("merged rows", "segments", "segments by day", "segments of fits", "arms by segment")
    },
    # `bootstrap` has stopped taking these weights, so the statistic cannot run again.
    "draw weights": [".acceleration", "BCa", "studentized"],
}


def assert_says(found, expected, path=""):
    """A later release may have more to say. It may also add in another order."""
    if isinstance(expected, dict):
        for key, item in expected.items():
            assert key in found, f"{path} lacks {key}"
            assert_says(found[key], item, f"{path} {key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), path
        for k, item in enumerate(expected):
            assert_says(found[k], item, f"{path} {k}")
    elif np.asarray(expected).dtype.kind == "f":
        assert np.shape(found) == np.shape(expected), path
        assert_allclose(found, expected, rtol=1e-9, atol=1e-12, err_msg=path)
    else:
        assert_array_equal(found, expected, path, strict=isinstance(expected, np.ndarray))


def list_promises(release, name, answers):
    """Those of the release's answers that today's must repeat."""
    answers = dict(answers)
    if release == "5c7e814" and ".names" in answers:
        answers[".statistics"] = answers.pop(".names")
    if name == "many cells":  # They are drawn from tables until they are pickled.
        del answers["studentized"]
    if release in ("5c7e814", "352dc5f"):
        for question in NOT_REPEATED.get(name, ()):
            del answers[question]
    return answers


@pytest.mark.parametrize(("release", "name"), STORED)
def test_a_stored_result_says_what_it_said(release, name):
    pickled, answers = STORED[release, name]
    result, expected = pickle.loads(pickled), list_promises(release, name, answers)
    again = pickle.loads(pickle.dumps(result))
    assert repr(again) == repr(result)
    assert_says(specimens.observe(result), expected, "as stored")
    assert_says(specimens.observe(again), expected, "pickled again")


def test_every_former_name_is_tried_by_a_stored_result():
    """Otherwise a change to one of those classes could break users' pickles unnoticed. Models have their own tests."""
    tried = set().union(*(list_own_globals(pickled) for pickled, _ in STORED.values()))
    by_module = former_names.NAMES | former_names.DASK_NAMES
    listed = {(path, name) for path, names in by_module.items() for name in names.split()}
    assert tried - listed <= {("fastbag", "_unpickle")}
    assert {name for _, name in listed - tried} <= former_names.SUCCESSORS.keys()


def test_the_first_pickles_of_a_tree_refuse_what_needs_its_model():
    tree = pickle.loads(STORED["5c7e814", "structure"][0])
    with pytest.raises(ValueError, match="Take it from its model again"):
        tree.apply(specimens.X)


def test_the_first_pickles_of_a_score_claim_no_interval_and_no_rating():
    text = repr(pickle.loads(STORED["5c7e814", "score"][0]))
    assert text.splitlines()[-1].startswith("Use optimism-corrected")
    assert "interval" not in text


@pytest.mark.slow
def test_stored_results_open_before_fastbag_is_imported():
    code = "import pickle, sys; print(type(pickle.load(sys.stdin.buffer)).__name__)"
    pickled, _ = STORED["5c7e814", "error"]
    assert subprocess.check_output([sys.executable, "-c", code], input=pickled).strip() == b"PredictionError"
