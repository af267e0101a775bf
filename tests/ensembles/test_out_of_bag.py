import random

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets, metrics
from sklearn.model_selection import train_test_split

import fastbag as fb
from tests import naive

pytestmark = pytest.mark.filterwarnings("ignore::fastbag.CoverageWarning")


@pytest.mark.parametrize(
    ("n_classes", "voting"), [(0, None), (2, "soft"), (2, "hard"), (5, "soft"), (5, "hard")]
)
def test_every_attribute_against_single_trees_on_the_same_counts(n_classes, voting):
    rng = np.random.default_rng(n_classes)
    X, y = naive.random_problem(rng, 1100, n_classes)
    X, weights = np.column_stack([X, rng.normal(size=len(X))]), rng.uniform(0.5, 3, len(X))
    kind = fb.DecisionTreeClassifier if n_classes else fb.DecisionTreeRegressor
    tree = kind(max_depth=2, min_samples_leaf=100)  # Large leaves, so that no tie depends on the seed.
    model = fb.BaggingClassifier(voting=voting) if n_classes else fb.BaggingRegressor()
    model.set_params(estimator=tree, n_estimators=7, oob_score=True, random_state=1).fit(X, y, weights)
    counts = fb.counts(len(X), 7, random_state=1)
    assert_array_equal(model.inbag_counts(), counts)

    sums, all_sums, votes, curve = 0, 0, 0, []
    for bag, own in zip(counts, model.predict_members(X), strict=True):
        tree.fit(X, y, weights, counts=bag)
        assert_allclose(own, tree.predict(X))
        outputs = tree.predict_proba(X) if n_classes else tree.predict(X)[:, None]
        outputs = np.eye(outputs.shape[1])[outputs.argmax(axis=1)] if voting == "hard" else outputs
        sums, all_sums, votes = sums + outputs * (bag == 0)[:, None], all_sums + outputs, votes + (bag == 0)
        seen = votes > 0
        means = sums[seen] / votes[seen, None]
        predicted = model.classes_[means.argmax(axis=1)] if n_classes else means[:, 0]
        losses = predicted != y[seen] if n_classes else (predicted - y[seen]) ** 2
        curve.append(np.average(losses, weights=weights[seen]))

    actual = model.oob_decision_function_ if n_classes else model.oob_prediction_[:, None]
    assert_allclose(actual[seen], means)
    assert np.isnan(actual[~seen]).all()
    assert_array_equal(model.oob_votes_, votes)
    assert_allclose(model.oob_curve_, curve)
    assert (model.oob_error_, model.oob_coverage_) == pytest.approx((curve[-1], seen.mean()))
    score = metrics.accuracy_score if n_classes else metrics.r2_score
    assert model.oob_score_ == pytest.approx(score(y[seen], predicted, sample_weight=weights[seen]))
    assert_allclose(model.predict_proba(X) if n_classes else model.predict(X)[:, None], all_sums / 7)
    assert model.score(X, y, weights) == pytest.approx(score(y, model.predict(X), sample_weight=weights))
    by_metric = model.set_params(oob_score=metrics.mean_absolute_error).fit(X, y, weights).oob_score_
    assert by_metric == pytest.approx(np.average(abs(predicted - y[seen]), weights=weights[seen]))


def test_error_against_the_number_of_trees():
    X, y = datasets.make_regression(600, 12, n_informative=8, noise=12, random_state=0)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, random_state=0)
    tree = fb.DecisionTreeRegressor(random_state=0).fit(X, y)
    bagged = fb.BaggingRegressor(n_estimators=400, oob_score=True, random_state=0).fit(X, y)
    assert metrics.mean_squared_error(y_test, tree.predict(X_test)) == pytest.approx(23_800, rel=0.12)
    assert metrics.mean_squared_error(y_test, bagged.predict(X_test)) == pytest.approx(9200, rel=0.04)
    assert bagged.oob_error_ == pytest.approx(10_350, rel=0.04)
    assert_allclose(bagged.oob_curve_[100:], bagged.oob_error_, rtol=0.07)


def test_shipments():
    backlog, hours = np.array([[8, 11, 15, 19, 23, 27, 31, 36], [3, 4, 4, 5, 7, 8, 9, 11]])
    rng = random.Random(47)
    counts = [np.bincount([rng.randrange(8) for _ in range(8)], minlength=8) for _ in range(160)]
    model = fb.BaggingRegressor(fb.StumpRegressor(0, 21), oob_score=metrics.mean_absolute_error)
    model.fit(backlog[:, None], hours, counts=counts)
    assert model.oob_score_ == pytest.approx(1.1875971775513539, rel=1e-14)
    assert list(model.oob_votes_) == [55, 57, 62, 49, 55, 59, 51, 61]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "breast_cancer",
        "diamonds",
        "glass",
        "ionosphere",
        "letter",
        "ozone",
        "shuttle",
        "sleepstudy",
        "soybean",
    ],
)
def test_error_agrees_with_ranger(name, data_folder, reference):
    ranger = reference["ranger_oob"]["results"][name]
    table = pd.read_csv(data_folder / ranger["file"])
    for column, labels in ranger.get("label_codes_from_zero", {}).items():
        table[column] = table[column].map(labels.index)
    X, y = table.iloc[:, :-1], table.iloc[:, -1]
    is_regression = ranger["task"] == "regression"
    forest = fb.RandomForestRegressor() if is_regression else fb.RandomForestClassifier(voting="hard")
    forest.set_params(n_estimators=ranger["num_trees"], max_features=ranger["mtry"], oob_score=True)
    errors = [forest.set_params(random_state=seed).fit(X.fillna(X.median()), y).oob_error_ for seed in (0, 1)]
    assert np.mean(errors) == pytest.approx(ranger["mean"], abs=ranger["tolerance"])


def test_rows_without_a_vote_are_nan_and_reported():
    with pytest.warns(fb.CoverageWarning, match="% of the rows have.*n_estimators"):
        forest = fb.RandomForestRegressor(1, oob_score=True, random_state=0).fit(np.eye(30), [100] * 30)
    assert_array_equal(forest.oob_prediction_, np.where(forest.inbag_counts()[0] == 0, 100, np.nan))
    assert forest.oob_error_ == 0


def test_a_class_without_votes_is_reported():
    counts = 1 - np.eye(99, 100, dtype=int)
    with pytest.warns(fb.CoverageWarning, match="class rare"):
        fb.BaggingClassifier(oob_score=True).fit(np.eye(100), ["usual"] * 99 + ["rare"], counts=counts)


@pytest.mark.parametrize("balance", ["sample_weight", "strata"])
def test_random_labels_score_chance(balance):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(4000, 5)), rng.random(4000) < 0.1
    forest = fb.RandomForestClassifier(oob_score=True, random_state=0)
    forest.fit(X, y, **{balance: y if balance == "strata" else np.where(y, 9, 1)})
    seen = forest.oob_votes_ > 0
    assert metrics.roc_auc_score(y[seen], forest.oob_decision_function_[seen, 1]) == pytest.approx(
        0.5, abs=0.06
    )


@pytest.mark.parametrize("scheme", [fb.Subsample(0.5), fb.Poisson(), fb.Blocks(10), fb.Multinomial(0.3)])
def test_every_design_draws_as_counts_does_and_leaks_nothing(scheme):
    X, y = np.hsplit(np.random.default_rng(0).normal(size=(1000, 4)), [3])
    forest = fb.RandomForestRegressor(40, scheme=scheme, oob_score=True, random_state=3).fit(X, y[:, 0])
    assert_array_equal(
        forest.oob_votes_, (fb.counts(1000, 40, scheme=scheme, random_state=3) == 0).sum(axis=0)
    )
    assert forest.oob_score_ < 0.02


def test_bayesian_weights_act_as_sample_weights_and_leave_no_row_out():
    X, y = np.arange(20.0)[:, None], np.arange(20.0) ** 2
    forest = fb.RandomForestRegressor(5, max_depth=0, scheme=fb.Bayesian(), random_state=0).fit(X, y, y + 1)
    weights = fb.counts(20, 5, scheme=fb.Bayesian(), random_state=0) * (y + 1)
    assert_allclose(forest.predict_members(X)[:, 0], weights @ y / weights.sum(axis=1))
    with pytest.raises(ValueError, match="Bayesian"):
        forest.set_params(oob_score=True).fit(X, y)


def test_a_row_is_out_only_with_its_group():
    model = fb.BaggingRegressor(oob_score=True).fit(
        np.eye(4), range(4), groups=[0, 0, 1, 1], counts=[[2, 0, 0, 0]]
    )
    assert list(model.oob_votes_) == [0, 0, 1, 1]


def test_repeated_measurements_need_groups():
    rng = np.random.default_rng(0)
    subjects = np.repeat(np.arange(60), 20)
    X, y = rng.normal(size=(60, 5))[subjects] + rng.normal(0, 0.01, (1200, 5)), rng.normal(size=60)[subjects]
    forest = fb.RandomForestRegressor(oob_score=True, random_state=0)
    assert forest.fit(X, y).oob_score_ > 0.9
    assert forest.fit(X, y, groups=subjects).oob_score_ <= 0


def test_error_is_weighted():
    model = fb.BaggingRegressor(oob_score=True).fit(np.eye(3), [0, 1, 0], [3, 1, 1], counts=[[0, 0, 3]])
    assert model.oob_error_ == 0.25
