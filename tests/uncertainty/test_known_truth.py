"""The calibration study, in brief."""

import pytest

from asv_benches.studies import calibration as study


def name(case):
    return f"{case.design}, {case.learner}"


@pytest.mark.parametrize("case", [study.CASES[k] for k in (0, 4, 5, 8, 11, 13, 15)], ids=name)
def test_standard_errors_cover_the_mean_prediction_with_100_members(case):
    ratio, coverage = study.standard_errors(case, n_members=100, n_trials=30)
    assert 0.9 < ratio < 1.3
    assert 0.92 < coverage < 0.98


def test_standard_errors_that_ignore_groups_do_not():
    assert study.standard_errors(study.CASES[9], n_members=100, n_trials=10)[1] < 0.85


@pytest.mark.parametrize("case", [study.QUANTILE_CASES[k] for k in (1, 6, 9)], ids=name)
def test_quantiles_cover_new_responses(case):
    assert study.quantiles(case, n_members=100, n_trials=3)[:3] == pytest.approx([0.5, 0.8, 0.9], abs=0.08)
