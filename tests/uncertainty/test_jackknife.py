"""`predict_std`."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LinearRegression

import fastbag as fb
from fastbag.uncertainty import chunks, jackknife
from tests.specimens import GROUPS, LABELS, WEIGHTS, X, Y

few_members = pytest.mark.filterwarnings("ignore::fastbag.FewMembersWarning")


def naive_errors(counts, predictions):
    """From the U-centred matrix of products itself, and a fine grid for the posterior."""
    (n_members, n_units), products = counts.shape, 1.0 * counts @ counts.T
    np.fill_diagonal(products, 0)
    margins = products.sum(axis=0) / (n_members - 2)
    products += margins.sum() / (n_members - 1) - margins - margins[:, None]
    np.fill_diagonal(products, 0)
    variances = np.einsum("br,bc,cr->r", predictions, products, predictions) / (n_members * (n_members - 3))
    ceilings = predictions.var(axis=0, ddof=1) * counts.var(axis=0, ddof=1).sum() / (n_units - 1)
    noises = ceilings * np.sqrt(2 * (n_units - 1) / (n_members * (n_members - 3)))
    roots = np.linspace(1e-4, 6 - 1e-4, 30_000)[:, None] * np.sqrt(ceilings + noises)
    posterior = np.exp(-0.5 * ((roots**2 - variances) / noises) ** 2)
    return np.minimum(np.average(roots, 0, posterior), np.sqrt(ceilings))


@few_members
@pytest.mark.parametrize(("n_members", "groups"), [(61, None), (300, None), (41, GROUPS), (100, GROUPS)])
def test_it_equals_the_formula_on_the_counts(n_members, groups, monkeypatch):
    monkeypatch.setattr(jackknife, "PANEL_CELLS", 1)
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 17 * n_members)
    model = fb.RandomForestRegressor(n_members, random_state=0).fit(X, Y, groups=groups)
    counts, rows = model.inbag_counts()[:, :: 1 if groups is None else 3], X[:40] / 2
    errors = model.predict_std(rows)
    assert_allclose(errors, naive_errors(counts, model.predict_members(rows)), 1e-3)
    for same in np.asfortranarray(rows), sparse.csr_matrix(rows):
        assert_array_equal(model.predict_std(same), errors)
    assert model.predict_std(rows[20:21]) == errors[20]


@pytest.mark.parametrize(
    "scheme", [None, fb.Multinomial(0.3), fb.Subsample(0.6), fb.Poisson(), fb.Bayesian()], ids=str
)
def test_the_mean_has_its_usual_standard_error_under_every_scheme(scheme):
    model = fb.RandomForestRegressor(2000, max_depth=0, scheme=scheme, random_state=0).fit(X, Y)
    assert_allclose(model.predict_std(X[:1]), Y.std() / len(Y) ** 0.5, 0.05)


def test_groups_strata_and_chances_change_the_error_of_the_mean():
    model, y = fb.RandomForestRegressor(2000, max_depth=0, random_state=0), Y[GROUPS]
    assert_allclose(model.fit(X, y, groups=GROUPS).predict_std(X[:1]), y.std() / 80**0.5, 0.05)
    within = np.sqrt(np.mean([Y[label == LABELS].var() for label in LABELS]) / len(Y))
    assert_allclose(model.fit(X, Y, strata=LABELS).predict_std(X[:1]), within, 0.05)
    weighted = np.linalg.norm(WEIGHTS * (Y - np.average(Y, weights=WEIGHTS))) / WEIGHTS.sum()
    assert_allclose(model.fit(X, Y, draw_weight=WEIGHTS).predict_std(X[:1]), weighted, 0.05)


def test_a_bagged_line_has_the_sandwich_standard_error():
    model = fb.BaggingRegressor(LinearRegression(), 600, random_state=0).fit(X, Y)
    design = np.c_[np.ones(len(X)), X]
    hat = design @ np.linalg.pinv(design)
    assert_allclose(model.predict_std(X[:5]), np.linalg.norm(hat[:5] * (Y - hat @ Y), axis=1), 0.12)


@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_a_classifier_has_an_error_for_each_probability(voting):
    model = fb.RandomForestClassifier(60, max_depth=2, voting=voting, random_state=0).fit(X, LABELS)
    shares = np.array([member.predict_proba(X[:9]) for member in model.estimators_])
    votes = shares[..., 1] if voting == "soft" else 1.0 * (shares.argmax(axis=2) == 1)
    errors, is_split = model.predict_std(X[:9])[:, 1], np.ptp(votes, axis=0) > 0
    assert_allclose(errors[is_split], naive_errors(model.inbag_counts(), votes[:, is_split]), 1e-3)
    assert_array_equal(errors > 0, is_split)


@few_members
@pytest.mark.parametrize("n_members", [4, 5, 30, 500])
def test_errors_are_finite_and_follow_the_unit_of_y(n_members):
    model = fb.RandomForestRegressor(n_members, random_state=0)
    errors = model.fit(X, Y).predict_std(X)
    assert (errors >= 0).all()
    assert_array_equal(model.set_params(n_jobs=1).predict_std(X), errors)
    for unit in 2.0**-800, 2.0**800:
        assert_allclose(model.fit(X, Y * unit).predict_std(X) / unit, errors)
    assert_array_equal(model.fit(X, np.full(len(X), 0.1)).predict_std(X), 0)


def test_the_counts_are_never_held_and_too_few_members_are_reported():
    x = np.linspace(0, 1, 100_000)[:, None]
    model = fb.RandomForestRegressor(200, max_depth=0, random_state=0).fit(x, x[:, 0])
    fb.RandomForestRegressor(50).fit(X, Y).predict_std(X)  # Compiles.
    tracemalloc.start()
    with pytest.warns(fb.FewMembersWarning, match=r"Raise n_estimators to 9\d\d"):
        model.predict_std(x[:5])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * len(x)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_estimators": 3}, "at least 4"),
        ({"bootstrap": False}, "all are the same"),
        ({"scheme": fb.Blocks(4)}, "as groups"),
    ],
)
def test_designs_that_it_has_no_meaning_for_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        fb.RandomForestRegressor(**{"n_estimators": 7, **settings}).fit(X, Y).predict_std(X)
