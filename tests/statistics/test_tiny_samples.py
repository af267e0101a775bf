"""Tiny, tied and lopsided samples under every design, against NumPy and SciPy on the repeated rows."""

import re
import warnings
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import fastbag as fb

SCHEMES = [
    None,
    fb.Poisson(),
    fb.Subsample(0.5),
    fb.Multinomial(2.0),
    fb.Blocks(2),
    fb.Blocks(1.5, "stationary"),
]
# Why a tiny table, or its design, may be refused whatever the statistic.
REFUSALS = re.compile(
    "at least 2 (rows|groups)|holds a single|draws everything|length must be at most|cannot be combined with"
    "|at least one weight must be positive"
)


@st.composite
def problems(draw):
    n = draw(st.integers(2, 14))

    def column(values):
        return st.lists(st.sampled_from(values), min_size=n, max_size=n).map(np.array)

    groups = draw(st.none() | column(range(6)))
    units = np.arange(n) if groups is None else groups
    design = {
        "scheme": draw(st.sampled_from(SCHEMES)),
        "groups": groups,
        "strata": draw(st.sampled_from([None, units % 2])),
        "frequency": draw(st.none() | column([0, 1, 2, 40])),
        "random_state": draw(st.integers(0, 99)),
    }
    return draw(column([-3.0, 0.0, 0.1, 1.0, 1e6])), draw(st.none() | column([0, 1, 2, 5])), design


def auc(y, scores):
    return np.mean(np.sign(scores[y][:, None] - scores[~y])) / 2 + 0.5


def check_problem(x, weight, design, share):
    """Returns the positions of the statistics whose replicates were compared."""
    y, cut = np.arange(len(x)) % 2 == 0, min(share, 0.49)
    cases = [
        ((x,), "std", np.std),
        ((x,), fb.quantile(share), lambda x: np.quantile(x, share)),
        ((x,), fb.trimmed_mean(cut), lambda x: stats.trim_mean(x, cut)),
        ((y, x), "auc", auc),
    ]
    options = {"n_resamples": 9, "sample_weight": weight, **design}
    try:
        fb.bootstrap(x, "mean", **options)
    except ValueError as error:
        if REFUSALS.search(str(error)):
            return []
        raise
    weight = np.ones(len(x), int) if weight is None else weight
    whole = weight if design["frequency"] is None else weight * design["frequency"]
    copies, compared = [whole, *fb.counts(len(x), 9, **design) * weight], []
    for position, (data, statistic, oracle) in enumerate(cases):
        estimate, *expected = (oracle(*(c.repeat(k) for c in data)) if k.any() else np.nan for k in copies)
        if np.isnan(estimate) or np.isnan(expected).all():
            with pytest.raises(ValueError, match="undefined"):
                fb.bootstrap(data, statistic, **options)
            continue
        result = fb.bootstrap(data, statistic, **options)
        # A spread below 1e-7 of the resample's distance from the middle of the data is rounding.
        error = np.abs(x).max() * (1e-7 if statistic == "std" else 1e-14)
        np.testing.assert_allclose(result.bootstrap_distribution, expected, rtol=1e-12, atol=error)
        low, high = result.confidence_interval
        assert np.isfinite([result.standard_error, *result.monte_carlo_error]).all()
        if position != 1:  # So few rows may not bound a quantile.
            assert np.isfinite([low, high]).all()
        assert low <= high
        compared.append(position)
    return compared


@pytest.mark.slow
def test_any_small_problem():
    n_compared = Counter()

    @settings(max_examples=250, derandomize=True, deadline=None, database=None)
    @given(problems(), st.sampled_from([0, 0.1, 0.25, 0.49, 0.5, 1]))
    def check(problem, share):
        with warnings.catch_warnings(action="ignore"):
            n_compared.update(check_problem(*problem, share))

    check()
    assert min(n_compared[position] for position in range(4)) >= 80
