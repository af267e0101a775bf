"""`predict_std`."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LinearRegression

import fastbag as fb
from fastbag.ensembles import chunks
from fastbag.uncertainty import bags, jackknife, reference, shrinkage
from tests.learners import Disguised
from tests.specimens import FRAME, GAPS, GROUPS, LABELS, SALES, WEIGHTS, X, Y

few_members = pytest.mark.filterwarnings("ignore::fastbag.FewMembersWarning")


def naive_ratios(counts, predictions):
    """From the U-centred matrix of products itself."""
    n_members, n_units = counts.shape
    terms = (counts == 0) / fb.oob_probability(n_units)
    products = terms @ terms.T * (n_units - 1) / n_units
    np.fill_diagonal(products, 0)
    margins = products.sum(axis=0) / (n_members - 2)
    products += margins.sum() / (n_members - 1) - margins - margins[:, None]
    np.fill_diagonal(products, 0)
    variances = np.einsum("br,bc,cr->r", predictions, products, predictions) / (n_members * (n_members - 3))
    return variances / predictions.var(axis=0, ddof=1)


@few_members
@pytest.mark.parametrize(("n_members", "groups"), [(61, None), (300, None), (41, GROUPS), (100, GROUPS)])
def test_it_equals_the_formula_on_the_counts(n_members, groups, monkeypatch):
    monkeypatch.setattr(bags, "PANEL_CELLS", 1)
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 17 * n_members)
    model = fb.RandomForestRegressor(n_members, random_state=0).fit(X, Y, groups=groups)
    counts, rows = model.inbag_counts()[:, :: 1 if groups is None else 3], X[:40] / 2
    errors, predictions = model.predict_std(rows), model.predict_members(rows)
    ratios, spreads = jackknife._estimate(jackknife._summarise(model._state, 1).bags, predictions, 1)
    assert_allclose(ratios, naive_ratios(counts, predictions))
    assert_allclose(spreads, predictions.std(axis=0, ddof=1))
    for same in np.asfortranarray(rows), sparse.csr_matrix(rows):
        assert_array_equal(model.predict_std(same), errors)
    assert model.fit(X, Y, groups=groups).predict_std(rows[20:21]) == errors[20]


@pytest.mark.slow
def test_many_members_leave_the_jackknife_after_bootstrap_itself():
    model = fb.BaggingRegressor(Disguised(fb.StumpRegressor(0, 0.0)), 3000, random_state=0).fit(
        X[:20], Y[:20]
    )
    predictions = model.predict_members(X[:1])[:, 0]
    shifts = [predictions[count == 0].mean() - predictions.mean() for count in model.inbag_counts().T]
    assert model.predict_std(X[:1]) == pytest.approx(np.sqrt(19 * np.mean(np.square(shifts))), rel=0.03)


def test_reference_rows_lie_where_the_training_rows_do():
    rng = np.random.default_rng(0)
    points = rng.exponential(size=(2000, 1)) + rng.normal(0, 0.1, (2000, 2))
    model = fb.RandomForestRegressor(20, max_features=1, random_state=0).fit(points, points.sum(axis=1))
    (table,) = reference.reference_rows(model._state.members, model._read(model._state, points), 2000)
    made_up, levels = table.values.reshape(-1, 2), [0.1, 0.5, 0.9]
    assert_allclose(np.quantile(made_up, levels, 0), np.quantile(points, levels, 0), rtol=0.15, atol=0.06)
    assert np.corrcoef(made_up.T)[0, 1] > 0.8


def test_screening_keeps_the_rows_that_respect_a_close_tie():
    rng = np.random.default_rng(0)
    points = rng.random((1000, 1)) + rng.normal(0, 0.003, (1000, 4))
    model = fb.RandomForestRegressor(50, random_state=0).fit(points, points.sum(axis=1))
    arguments = model._state.members, model._read(model._state, points), 300
    (plain,), (screened,) = reference.reference_rows(*arguments), reference.screened_rows(*arguments, 1)
    assert screened.n_rows == 300
    gaps = [np.ptp(table.values.reshape(-1, 4), axis=1).mean() for table in (plain, screened)]
    assert gaps[1] < 0.6 * gaps[0]


@pytest.mark.parametrize(("table", "y"), [(FRAME, SALES), (GAPS, Y), (X, np.c_[Y, 1e6 * X[:, 3]])])
def test_categories_gaps_and_several_outputs(table, y):
    model = fb.RandomForestRegressor(150, random_state=0).fit(table, y)
    shares = model.predict_std(table) / model.predict_members(table).std(axis=0)
    assert ((shares > 0.15) & (shares < 1.6)).all()


def test_a_quiet_row_of_a_regression_stays_quiet():
    pooled, spreads = shrinkage.Pooled(0.3, 0.0, np.array([100.0]), 0.0), np.array([[0.0], [1.0], [200.0]])
    assert_array_equal(shrinkage.raise_spreads(spreads, pooled, are_shares=False), [[0], [1.3], [200]])


@pytest.mark.parametrize(
    "scheme",
    [
        None,
        fb.Multinomial(0.3),
        fb.Multinomial(3.0),
        fb.Subsample(0.95),
        fb.Subsample(0.6),
        fb.Poisson(),
        fb.Bayesian(),
    ],
    ids=str,
)
def test_the_mean_has_its_usual_standard_error_under_every_scheme(scheme):
    model = fb.RandomForestRegressor(2000, max_depth=0, scheme=scheme, random_state=0).fit(X, Y)
    assert_allclose(model.predict_std(X[:1]), Y.std() / len(Y) ** 0.5, 0.05)


def test_groups_strata_and_chances_change_the_error_of_the_mean():
    model, y = fb.RandomForestRegressor(8000, max_depth=0, random_state=0), Y[GROUPS]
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


@few_members
@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_a_classifier_has_an_error_for_each_probability(voting):
    model = fb.RandomForestClassifier(60, max_depth=2, voting=voting, random_state=0).fit(X, LABELS)
    shares = np.array([member.predict_proba(X) for member in model.estimators_])
    votes = shares if voting == "soft" else 1.0 * (shares.argmax(axis=2)[..., None] == np.arange(3))
    errors, spreads = model.predict_std(X), votes.std(axis=0, ddof=1)
    assert (errors > 0).all()  # Even where the trees all agree.
    is_wide = spreads > np.sqrt((spreads**2).mean(axis=0)) * 1.2
    assert is_wide.any()
    assert_allclose(
        errors[is_wide] / spreads[is_wide] / shrinkage.SKEW_ALLOWANCE,
        np.sqrt(jackknife._summarise(model._state, 1).pooled[voting == "hard"].ratio + 1 / 60),
        0.15,
    )


@few_members
@pytest.mark.parametrize("n_members", [4, 5, 30, 500])
def test_errors_are_finite_and_follow_the_unit_of_y(n_members):
    model = fb.RandomForestRegressor(n_members, random_state=0)
    errors = model.fit(X, Y).predict_std(X)
    assert_array_equal(errors > 0, np.ptp(model.predict_members(X), axis=0) > 0)
    assert_array_equal(model.set_params(n_jobs=1).predict_std(X), errors)
    for unit in 2.0**-800, 2.0**800:
        assert_allclose(model.fit(X, Y * unit).predict_std(X) / unit, errors)
    assert_array_equal(model.fit(X, np.full(len(X), 0.1)).predict_std(X), 0)


@pytest.mark.slow
def test_the_counts_are_never_held_and_too_few_members_are_reported():
    x = np.linspace(0, 1, 100_000)[:, None]
    model = fb.RandomForestRegressor(200, max_depth=0, random_state=0).fit(x, x[:, 0])
    for depth in 0, None:  # Compiles.
        fb.RandomForestRegressor(100, max_depth=depth).fit(X, Y).predict_std(X[:5])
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
        ({"scheme": fb.Bayesian()}, "cannot use Bayesian"),
        ({"max_samples": 720}, "over twice the rows"),
    ],
)
def test_designs_that_it_has_no_meaning_for_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        fb.RandomForestRegressor(**{"n_estimators": 7, **settings}).fit(X, Y).predict_std(X)
