"""Out-of-bag permutation importance."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier

import fastbag as fb
from fastbag_kernels.drivers.permutation import form_ring
from tests import specimens
from tests.specimens import LABELS, X, Y


def naive_importances(model, X, y, weights=None):
    """Every out-of-bag row is predicted again for every feature."""
    X, y, rises = pd.DataFrame(X), np.asarray(y).reshape(len(X), -1), []
    for b, (member, counts) in enumerate(zip(model.estimators_, model.inbag_counts(), strict=True)):
        ring = np.zeros(len(X) + 1, np.int64)
        rows = ring[: form_ring(ring, (counts == 0).view(np.uint8), model.seed_, b)]
        assert sorted(rows) == list(np.flatnonzero(counts == 0))
        tables = [X.iloc[rows].reset_index(drop=True) for _ in range(X.shape[1] + 1)]
        for column, table in zip(X, tables[1:], strict=True):
            table[column] = X[column].iloc[np.roll(rows, -1)].reset_index(drop=True)
        predicted = member.predict(pd.concat(tables)).reshape(len(tables), len(rows), -1)
        if hasattr(model, "classes_"):
            losses = (predicted != y[rows]).any(axis=2)
        else:
            losses = ((predicted - y[rows]) ** 2).mean(axis=2)
        means = np.average(losses, 1, None if weights is None else weights[rows])
        rises.append(means[1:] - means[0])
    return np.transpose(rises)


@pytest.mark.parametrize("name", [k for k in specimens.RECIPES if k.startswith(("forest", "bagging_"))])
def test_it_equals_predicting_every_shuffled_row(name):
    model, arguments = specimens.fitted(name), specimens.RECIPES[name][1]
    result, expected = model.oob_permutation_importance(*arguments[:2]), naive_importances(model, *arguments)
    assert_allclose(result.importances, expected, atol=1e-12)
    assert_allclose(result.importances_mean, expected.mean(axis=1), atol=1e-12)
    assert_allclose(result.standard_error, pd.DataFrame(expected).sem(axis=1), atol=1e-12)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_matrix])
def test_foreign_learners_get_the_same_shuffles(form):
    model = fb.BaggingClassifier(KNeighborsClassifier(algorithm="brute"), 3, random_state=0)
    result = model.fit(form(X), LABELS).oob_permutation_importance(form(X), LABELS)
    assert_allclose(result.importances, naive_importances(model, X, LABELS))


def test_a_linear_term_costs_twice_its_variance():
    slopes = np.array([2, 1, 0.5, 0])
    model = fb.BaggingRegressor(LinearRegression(), 40, random_state=0).fit(X, X @ slopes)
    result = model.oob_permutation_importance(X, X @ slopes)
    assert_allclose(result.importances_mean, 2 * slopes**2 * X.var(0), 0.06, 1e-9)


def test_threads_and_sparseness_change_nothing_but_the_seed_does():
    model = fb.RandomForestRegressor(60, random_state=0, n_jobs=1).fit(X, Y)
    first = model.oob_permutation_importance(X, Y)
    other = model.oob_permutation_importance(X, Y, random_state=1)
    assert 0 < np.abs((other.importances_mean - first.importances_mean) / first.standard_error).max() < 4
    assert first.ranking[-1] == 3
    for rows in X, sparse.csr_matrix(X):
        again = model.set_params(n_jobs=3).fit(rows, Y).oob_permutation_importance(rows, Y)
        assert_array_equal(again.importances, first.importances)


def test_other_rows_and_designs_without_out_of_bag_rows_are_refused():
    model = fb.RandomForestRegressor(5).fit(X, Y)
    for rows, y, name in (X[::-1], Y, "X"), (X[:9], Y[:9], "X"), (X, -Y, "y"):
        with pytest.raises(ValueError, match=f"{name} differs"):
            model.oob_permutation_importance(rows, y)
    with pytest.raises(ValueError, match="needs rows that are out of bag"):
        specimens.fitted("bagging").oob_permutation_importance(X, Y)
    with pytest.raises(ValueError, match="needs two members"):
        fb.RandomForestRegressor(1).fit(X, Y).oob_permutation_importance(X, Y)
