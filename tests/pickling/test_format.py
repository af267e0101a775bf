"""Today's pickles of results."""

import copy
import dataclasses
import pickle
import warnings

import pytest
from numpy.testing import assert_equal

import fastbag as fb
from fastbag.pickling import format
from tests.pickling import specimens
from tests.pickling.reading import list_own_globals


@pytest.mark.parametrize("name", specimens.OTHERS)
def test_a_pickle_names_no_module_and_gives_the_same_answers(name):
    with warnings.catch_warnings(action="ignore"):
        result = specimens.RECIPES[name]()
    pickled = pickle.dumps(result)
    assert list_own_globals(pickled) == {("fastbag", "_unpickle")}
    loaded = pickle.loads(pickled)
    assert type(loaded) is type(result)
    assert repr(loaded) == repr(result)
    assert_equal(specimens.observe(loaded), specimens.observe(result))


def test_every_public_result_and_scheme_has_a_format():
    public = {getattr(fb, name) for name in fb.__all__} - {fb.BootstrapResult}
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
