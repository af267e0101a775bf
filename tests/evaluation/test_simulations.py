"""The study of error estimates, in brief."""

import numpy as np
import pandas as pd
import pytest

import fastbag as fb
from asv_benches.studies import error_estimates as study


def name(case):
    return f"{case.design}, {case.learner}, {case.loss}"


@pytest.mark.parametrize("case", [study.LEARNERS[k] for k in (1, 2, 5, 7, 10, 11)], ids=name)
def test_the_estimate_is_no_better_than_chance_on_noise(case):
    if hasattr(case.model, "n_estimators"):
        case = case._replace(model=type(case.model)(10, random_state=0, n_jobs=1))
    true_error, biases = study.biases(case, 0.0, n_trials=8, n_resamples=10)
    if case.loss == "r2":
        assert true_error + biases["estimate"] < 0.02
    else:
        assert abs(biases["estimate"]) < 0.05 < abs(biases["point632"])


def test_the_estimate_of_a_learner_that_memorises_is_not_too_good_on_signal():
    _, biases = study.biases(study.LEARNERS[6], study.SIGNAL, n_trials=40)
    assert biases["point632plus"] < -0.025 < biases["estimate"] < 0.025


@pytest.mark.parametrize("case", [study.DESIGNS[k] for k in (1, 5, 7, 10, 14)], ids=name)
def test_the_standard_error_of_prediction_error(case):
    coverage, _, ratio = study.standard_errors(case, by_folds=False, n_trials=50)
    assert coverage > 0.85
    assert 0.8 < ratio < (2 if case.loss == "auc" else 1.5)


def test_the_standard_error_of_cross_validation_is_right_for_a_stable_learner():
    _, coverage, ratio = study.standard_errors(study.DESIGNS[0], by_folds=True, n_trials=200)
    assert (coverage, ratio) == (pytest.approx(0.94, abs=0.05), pytest.approx(1, abs=0.2))


def test_bias_variance_matches_new_training_sets():
    assert study.variance_ratios(study.VARIANCE_CASES[1], n_trials=20) == pytest.approx([1, 1, 1], abs=0.25)


@pytest.mark.parametrize("case", [study.BASELINE_CASES[k] for k in (0, 4)], ids=name)
def test_the_intervals_of_compare_baselines(case):
    assert 0.88 < study.baseline_coverage(case, n_trials=60) < 0.995


def test_a_slice_of_few_rows_gets_no_interval():
    X, y = study.sample(study.SMALL, np.random.default_rng(0), 100)
    slices = np.digitize(np.arange(100), [9, 19])
    found = fb.compare_baselines(study.Line(), X, y, X, y, slices=slices, random_state=0).contrasts
    assert {each.slice for each in found if each.verdict == "too few rows"} == {0}


@pytest.mark.parametrize("settings", [{"scheme": fb.Balanced()}, {"class_weight": "balanced"}], ids=str)
def test_bias_variance_draws_members_as_the_ensemble_does(settings):
    X, y = study.sample(study.CLASSES._replace(threshold=1.1), np.random.default_rng(0), 400)
    model = fb.RandomForestClassifier(40, min_samples_leaf=3, random_state=0, **settings)
    parts = fb.bias_variance(
        model, X[:200], y[:200], X[200:], y[200:], counts=np.ones((2, 200)), random_state=0
    )
    members = [member.predict_proba(X[200:])[:, 1] for member in model.fit(X[:200], y[:200]).estimators_]
    assert parts.member_variance == pytest.approx(np.var(members, axis=0, ddof=1).mean(), rel=0.12)


@pytest.mark.parametrize("call", [fb.prediction_error, fb.cross_validate_error])
def test_groups_in_another_order_are_refused(call):
    frame = pd.DataFrame(np.eye(20))
    with pytest.raises(ValueError, match="groups has the index labels of X in another order"):
        call(fb.StumpRegressor(), frame, np.arange(20), groups=pd.Series(np.arange(20) // 2)[::-1])
