"""fastbag's ensembles are fitted on counts, and give what copies fitted on repeated rows give."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import fastbag as fb
from fastbag.foreign.learner import ForeignFitter
from tests.specimens import FRAME, GAPS, GROUPS, LABELS, SALES, WEIGHTS, X, Y


def as_foreign(model):
    """A subclass with a `fit` of its own is cloned and given rows, like any learner."""

    class Subclass(type(model)):
        def fit(self, X, y, sample_weight=None):
            return super().fit(X, y, sample_weight)

    return Subclass(**model.get_params(deep=False))


def figures(model, rows, y, **keywords):
    error = fb.prediction_error(model, rows, y, n_resamples=8, random_state=1, **keywords)
    folds = fb.cross_validate_error(model, rows, y, folds=3, random_state=1, **keywords)
    return error.apparent, error.loo_bootstrap, error.optimism, folds.error


@pytest.mark.parametrize(
    ("model", "rows", "y", "keywords"),
    [
        (fb.RandomForestRegressor(6, min_samples_leaf=0.03), GAPS, Y, {"sample_weight": WEIGHTS}),
        (fb.RandomForestRegressor(6, random_state=3), sparse.csr_array(X * (X > 0)), Y, {"groups": GROUPS}),
        (fb.RandomForestClassifier(6, class_weight="balanced"), X, Y > 1, {"loss": "auc"}),
        (fb.RandomForestClassifier(7, scheme=fb.Balanced(), voting="hard"), X, LABELS, {"loss": "brier"}),
        (fb.BaggingRegressor(fb.StumpRegressor(), 6, max_features=2), X, Y, {}),
        (fb.BaggingClassifier(max_samples=0.5), X, LABELS, {}),
    ],
)
def test_counts_equal_repeated_rows(model, rows, y, keywords, monkeypatch):
    expected = figures(as_foreign(model), rows, y, **keywords)
    monkeypatch.delattr(ForeignFitter, "fit")
    assert_allclose(figures(model, rows, y, **keywords), expected, rtol=1e-12)


def test_the_apparent_error_on_a_frame_is_that_of_the_fitted_model():
    model = fb.RandomForestRegressor(10, random_state=0)
    expected = np.mean((model.fit(FRAME, SALES).predict(FRAME) - SALES) ** 2)
    assert fb.prediction_error(model, FRAME, SALES, n_resamples=8).apparent == pytest.approx(expected)
