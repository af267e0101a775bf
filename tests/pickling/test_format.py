"""Today's pickles of results."""

import copy
import dataclasses
import pickle
import warnings

import joblib
import pytest
from numpy.testing import assert_allclose, assert_equal

import fastbag as fb
from fastbag.pickling import format
from tests.pickling import specimens
from tests.pickling.reading import list_own_globals


@pytest.mark.slow
@pytest.mark.parametrize("name", specimens.RECIPES)
def test_a_pickle_names_no_module_and_gives_the_same_answers(name):
    with warnings.catch_warnings(action="ignore"):
        result = specimens.RECIPES[name]()
    pickled = pickle.dumps(result)
    assert list_own_globals(pickled) == {("fastbag", "_unpickle")}
    loaded = pickle.loads(pickled)
    assert type(loaded) is type(result)
    assert repr(loaded) == repr(result)
    found, expected = specimens.observe(loaded), specimens.observe(result)
    if name.startswith(
        ("function", "applied")
    ):  # What must call the user's function is refused, or becomes BC.
        del found["applied"]
        assert {"percentile", "basic", "p-value", "frame", "band"} <= found.keys()
        expected = {question: expected[question] for question in found}
    if name == "many cells":  # They are drawn from tables until they are pickled.
        assert_allclose(*(list(each.pop("studentized").values()) for each in (found, expected)), rtol=0.05)
    assert_equal(found, expected)


def test_a_result_keeps_the_positive_class_of_an_ordered_type():
    loaded = pickle.loads(pickle.dumps(specimens.RECIPES["ordered labels"]()))
    flags = specimens.bootstrap((specimens.IS_HIGH, specimens.SCORE), "auc")
    assert loaded.interval(method="BCa") == flags.interval(method="BCa")


def test_the_replicates_are_stored_once():
    result = fb.bootstrap(specimens.Y, "mean", random_state=0)
    assert len(pickle.dumps(result)) < 1.1 * result.bootstrap_distribution.nbytes


def test_a_result_opens_although_this_release_refuses_its_call():
    result = specimens.RECIPES["list"]()
    unpickle, (number, name, fields) = format._reduce(result)
    fields["replicates"]["call"].statistics[0] = "midhinge", {}
    loaded = unpickle(number, name, fields)
    assert_equal(loaded.interval(0.8), result.interval(0.8))
    with pytest.raises(ValueError, match="must run the statistic on the data again"):
        loaded.interval(method="BCa")


def test_every_public_result_and_scheme_has_a_format():
    public = {getattr(fb, name) for name in fb.__all__}
    results = {kind for kind in public if dataclasses.is_dataclass(kind) and not hasattr(kind, "fit")}
    assert fb.Tuning in results
    assert results <= {kind.type for kind in format.KINDS.values()}


@pytest.mark.parametrize(
    "arguments",
    [
        (format.FORMAT + 1, "PruningPath", {"ccp_alphas": [], "impurities": []}),
        (format.FORMAT, "Forecast", {}),
        (format.FORMAT, "PruningPath", {"ccp_alphas": [], "impurities": [], "sizes": []}),
    ],
)
def test_a_result_from_a_newer_release_is_refused(arguments):
    with pytest.raises(fb.ModelFileError, match=r"Cannot load the pickled .*upgrade fastbag"):
        fb._unpickle(*arguments)


def test_a_result_that_lacks_a_figure_is_refused():
    with pytest.raises(fb.ModelFileError, match=r"damaged.*impurities"):
        fb._unpickle(format.FORMAT, "PruningPath", {"ccp_alphas": []})


def test_a_deep_copy_shares_no_array():
    result = specimens.RECIPES["folds"]()
    assert copy.copy(result).fold_errors is result.fold_errors
    assert copy.deepcopy(result).fold_errors is not result.fold_errors


def test_a_shallow_copy_keeps_the_users_function():
    result = specimens.RECIPES["function of two"]()
    assert_equal(copy.copy(result).interval(method="BCa"), result.interval(method="BCa"))


def test_a_result_works_when_joblib_maps_its_arrays(tmp_path):
    result = specimens.RECIPES["segments"]()
    joblib.dump(result, tmp_path / "result")
    assert_equal(joblib.load(tmp_path / "result", mmap_mode="r").interval(0.8), result.interval(0.8))
