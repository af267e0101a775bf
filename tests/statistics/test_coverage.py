"""The cases of the coverage study, on other data than its own, for a 90% interval.

One case has too few data sets to show a small error, so each family of cases is also judged as a whole. That
detects intervals that are a tenth too narrow or too wide.
"""

import math
import zlib
from dataclasses import replace

import numpy as np
import pytest

from simulations.coverage import CASES, study

pytestmark = pytest.mark.slow

LEVEL, N_DATASETS = 0.9, 200
# From 199 resamples, a quantile leaves 1 point too much beyond the two ends. Small samples may lose one more.
LOWEST, HIGHEST = 0.88, 0.905
# Where the manual says that an interval falls short, with the coverage to expect.
EXCEPTIONS = {"25 lognormal": 0.87, "jackknife=False": 0.82}
# Where the data says little, and the interval errs on the wide side.
WIDE = "4% positives", "Maximum"
FAMILIES = {
    "wild and curves": ("Wild", "curve"),
    "segments and functions": ("by=", "apply"),
    "bands and tests": ("simultaneous", "p_value"),
    "series": ("Blocks",),
    "other schemes": ("Multinomial", "Subsample", "Poisson", "Bayesian"),
    "designs and arms": ("groups", "strata", "weight", "frequency", "compare"),
    "rows": ("rows",),
}


def title(case):
    return f"{case.design}: {case.data}"


def exception_for(case):
    return next((share for text, share in EXCEPTIONS.items() if text in title(case)), None)


def is_wide(case):
    return not case.is_wrong and any(text in case.data for text in WIDE)


def list_family(name):
    def family_of(case):
        return next(name for name, words in FAMILIES.items() if any(word in case.design for word in words))

    ordinary = (case for case in CASES if not (case.is_wrong or is_wide(case) or exception_for(case)))
    return [case for case in ordinary if family_of(case) == name]


def measure(case, level=LEVEL, n_datasets=N_DATASETS, **options):
    """Each case has data of its own, so that their errors are independent."""
    rng = np.random.default_rng(zlib.crc32(title(case).encode()))
    options = {"n_resamples": 199, "methods": ()} | options
    return study(replace(case, simulate=lambda _: case.simulate(rng)), level, n_datasets, **options)


def is_consistent(share, n_datasets, lowest=LOWEST, highest=HIGHEST, n_errors=3):
    """Whether a true coverage between those two could give this share."""
    low, high = (n_errors * math.sqrt(p * (1 - p) / n_datasets) for p in (lowest, highest))
    return lowest - low < share < highest + high


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_of_designs_covers_and_has_the_right_errors(family):
    outcomes = {title(case): measure(case) for case in list_family(family)}
    shares = {name: outcome.default for name, outcome in outcomes.items()}
    assert [name for name, share in shares.items() if not is_consistent(share, N_DATASETS)] == []
    assert [name for name, outcome in outcomes.items() if not 0.7 < outcome.error_ratio < 1.4] == []
    assert is_consistent(np.mean(list(shares.values())), N_DATASETS * len(shares))
    assert np.median([outcome.error_ratio for outcome in outcomes.values()]) == pytest.approx(1, abs=0.07)


@pytest.mark.parametrize("level", [0.861, 0.93], ids=["a tenth too narrow", "a tenth too wide"])
def test_the_check_of_a_family_can_fail(level):
    outcomes = [measure(case, level) for case in list_family("other schemes")]
    share = np.mean([outcome.default for outcome in outcomes])
    assert not is_consistent(share, N_DATASETS * len(outcomes))


@pytest.mark.parametrize("case", list(filter(exception_for, CASES)), ids=title)
def test_the_known_exceptions_are_no_worse_than_the_manual_says(case):
    outcome = measure(case)
    assert is_consistent(outcome.default, N_DATASETS, lowest=exception_for(case))


@pytest.mark.parametrize("case", list(filter(is_wide, CASES)), ids=title)
def test_an_interval_from_little_data_covers(case):
    assert is_consistent(measure(case).default, N_DATASETS, highest=0.999)


@pytest.mark.parametrize("case", [case for case in CASES if case.is_wrong], ids=title)
def test_the_wrong_design_does_not_cover(case):
    outcome = measure(case)
    assert outcome.default < 0.72


@pytest.mark.parametrize("data", ["30 strata of 2", "7 clusters of 25", "8 clusters of 25"])
def test_few_units_cover_by_every_method(data):
    case = next(case for case in CASES if data in case.data)
    methods = "percentile", "expanded", "basic", "normal", "BC", "BCa", "studentized"
    coverage = measure(case, 0.95, 600, n_resamples=299, methods=methods).coverage
    assert len(coverage) == 7
    assert min(coverage.values()) >= 0.92
