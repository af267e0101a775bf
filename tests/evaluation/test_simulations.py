"""Estimates of error against a known truth, over many data sets.

The rules were chosen on seeds below 2,000. These tests use others, which `--seed` changes, and each bound lies
over three standard errors of its simulation from the right value.
"""

import numpy as np
import pytest
from scipy import special
from sklearn.neighbors import KNeighborsRegressor

import fastbag as fb
from simulations import error_estimates as study
from simulations.validation import Logistic

pytestmark = pytest.mark.slow

FULL_TREE = fb.DecisionTreeClassifier(random_state=0)


@pytest.fixture
def seeds(request):
    first = 10_000 * (1 + request.config.getoption("--seed"))
    return range(first, first + 10_000)


def forest(**settings):
    return fb.RandomForestClassifier(10, random_state=0, n_jobs=1, **settings)


def chances_of(X, strength):
    return special.expit(strength * X[:, :4].sum(axis=1) / 2)


def true_loss(loss, predicted, chances):
    """Its expectation over the labels of new rows, whose `chances` are known."""
    if loss == "zero_one":
        return np.where(predicted > 0.5, 1 - chances, chances).mean()
    if loss == "brier":
        return (chances * (1 - predicted) ** 2 + (1 - chances) * predicted**2).mean()
    assert loss == "calibration_slope"
    Z, fit = np.c_[special.logit(predicted.clip(1e-9, 1 - 1e-9)), np.ones(len(chances))], np.zeros(2)
    for _ in range(6):
        fitted = special.expit(Z @ fit)
        fit += np.linalg.solve((Z.T * fitted * (1 - fitted)) @ Z, Z.T @ (chances - fitted))
    return fit[0]


def simulate(model, shape, loss, strength, seeds, **options):
    """For each seed, the result on a new training set, and the true loss of the model that is fitted on it."""
    results, truths = [], []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        X, X_new = rng.normal(size=shape), rng.normal(size=(1000, shape[1]))
        y = rng.random(len(X)) < chances_of(X, strength)
        results.append(fb.prediction_error(model, X, y, loss=loss, random_state=seed, n_jobs=1, **options))
        model.fit(X, y)
        truths.append(true_loss(loss, model.predict_proba(X_new)[:, 1], chances_of(X_new, strength)))
    return results, np.array(truths)


def mean_of(name, results):
    return np.mean([getattr(result, name) for result in results])


@pytest.mark.parametrize(
    ("model", "loss", "share", "chance", "tolerance"),
    [
        (FULL_TREE, "zero_one", 0.5, 0.5, 0.04),
        (FULL_TREE, "auc", 0.5, 0.5, 0.04),
        (forest(), "auc", 0.5, 0.5, 0.045),
        (forest(), "average_precision", 0.15, 0.15, 0.03),
    ],
)
def test_the_estimate_on_noise_is_chance_where_632_is_far_better(
    model, loss, share, chance, tolerance, seeds
):
    y, results = np.arange(140) < 140 * share, []
    for seed in seeds[:40]:
        X = np.random.default_rng(seed).normal(size=(len(y), 4))
        results.append(fb.prediction_error(model, X, y, loss=loss, n_resamples=10, random_state=seed))
    assert mean_of("estimate", results) == pytest.approx(chance, abs=tolerance)
    assert abs(mean_of("point632", results) - chance) > 0.15


def test_no_skill_is_claimed_for_a_regression_that_memorises_noise(seeds):
    """No model can have an R² above 0 on noise."""
    case = study.Case("neighbours", KNeighborsRegressor(20, weights="distance"), "r2")
    results = []
    for seed in seeds[:10]:
        X, y = study.sample(case, np.random.default_rng(seed), 100, signal=0)
        results.append(fb.prediction_error(case.model, X, y, loss="r2", n_resamples=10, random_state=seed))
    assert mean_of("estimate", results) < 0 < mean_of("point632plus", results)


def test_the_estimate_of_a_learner_that_memorises_is_not_too_good_on_signal(seeds):
    results, truths = simulate(FULL_TREE, (200, 5), "zero_one", 3, seeds[:100], n_resamples=20)
    assert mean_of("point632plus", results) < truths.mean() - 0.025
    assert -0.005 < mean_of("estimate", results) - truths.mean() < 0.03


def count_misses(model, shape, loss, n_resamples, seeds):
    """The shares of 80% intervals that lie above the truth, and below it."""
    results, truths = simulate(model, shape, loss, 2, seeds, n_resamples=n_resamples, confidence_level=0.8)
    lows, highs = np.transpose([result.confidence_interval for result in results])
    return np.mean(truths < lows), np.mean(truths > highs)


def test_the_interval_of_a_stable_learner_is_neither_too_narrow_nor_too_wide(seeds):
    assert 0.1 < sum(count_misses(Logistic(), (300, 5), "brier", 16, seeds[:200])) < 0.27


def test_the_interval_of_a_tree_allows_for_a_blend_that_is_too_good(seeds):
    """About .632+ alone, a quarter of them would lie below the truth."""
    tree = fb.DecisionTreeClassifier(max_depth=4, random_state=0)
    assert max(count_misses(tree, (1000, 6), "zero_one", 30, seeds[:150])) < 0.175


def test_the_interval_of_a_forests_slope_allows_for_its_fits_on_fewer_rows(seeds):
    """About Err1 alone, a fifth of them would lie below the truth."""
    misses = count_misses(forest(min_samples_leaf=10), (400, 6), "calibration_slope", 10, seeds[:80])
    assert max(misses) <= 0.1


def test_the_interval_of_a_slope_allows_for_the_bias_of_its_estimate(seeds):
    """At a level near 0, only that allowance is left of the interval."""
    options = {"n_resamples": 15, "confidence_level": 0.001}
    results, truths = simulate(Logistic(), (250, 25), "calibration_slope", 1.5, seeds[:120], **options)
    highs = np.array([result.confidence_interval.high for result in results])
    estimate = mean_of("estimate", results)
    bias = truths.mean() - estimate
    assert bias / 3 < highs.mean() - estimate < 2 * bias


def name(case):
    return f"{case.design}, {case.learner}, {case.loss}"


# `test_prediction_error.py` has the designs that the delta method serves. These err on the safe side.
@pytest.mark.parametrize(
    ("case", "ratio"), [(5, 1.64), (10, 1.25), (14, 1.2)], ids=["auc", "draw_weight", "blocks"]
)
def test_the_standard_error_from_the_spread_of_resamples_is_as_the_manual_says(case, ratio, seeds):
    *_, found = study.standard_errors(study.DESIGNS[case], False, seeds[:100], n_resamples=30)
    assert found == pytest.approx(ratio, rel=0.27)


def test_the_standard_error_of_cross_validation_is_right_for_a_stable_learner(seeds):
    _, coverage, ratio = study.standard_errors(study.DESIGNS[0], True, seeds[:250])
    assert 0.885 < coverage < 0.99
    assert ratio == pytest.approx(1, abs=0.17)


def test_bias_variance_matches_new_training_sets(seeds):
    assert study.variance_ratios(study.VARIANCE_CASES[1], seeds[:40]) == pytest.approx([1, 1, 1], abs=0.25)


@pytest.mark.parametrize("case", [study.BASELINE_CASES[k] for k in (0, 4)], ids=name)
def test_the_intervals_of_compare_baselines(case, seeds):
    assert 0.89 < study.baseline_coverage(case, seeds[:150]) < 0.995
