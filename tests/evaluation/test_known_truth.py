"""The study of error estimates, in brief."""

import pytest

from asv_benches.studies import error_estimates as study


def name(case):
    return f"{case.design}, {case.learner}, {case.loss}"


@pytest.mark.parametrize("case", [study.LEARNERS[k] for k in (1, 2, 5, 7, 10, 11)], ids=name)
def test_the_estimate_is_no_better_than_chance_on_noise(case):
    if hasattr(case.model, "n_estimators"):
        case = case._replace(model=type(case.model)(10, random_state=0, n_jobs=1))
    truth, biases = study.biases(case, 0.0, n_trials=8, n_resamples=10)
    if case.loss == "r2":
        assert truth + biases["estimate"] < 0.02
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
