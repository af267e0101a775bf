"""Tiny, tied and lopsided samples under every design, against NumPy and SciPy on the repeated rows."""

import warnings

import numpy as np
from hypothesis import given, reject, settings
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


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(problems(), st.sampled_from([0, 0.1, 0.25, 0.49, 0.5, 1]))
def test_any_small_problem(problem, share):
    x, weight, design = problem
    y, cut = np.arange(len(x)) % 2 == 0, min(share, 0.49)
    cases = [
        ((x,), "std", np.std),
        ((x,), fb.quantile(share), lambda x: np.quantile(x, share)),
        ((x,), fb.trimmed_mean(cut), lambda x: stats.trim_mean(x, cut)),
        ((y, x), "auc", auc),
    ]
    with warnings.catch_warnings(action="ignore"):
        for data, statistic, oracle in cases:
            try:
                result = fb.bootstrap(data, statistic, n_resamples=9, sample_weight=weight, **design)
            except ValueError:
                if statistic == "auc":
                    continue
                reject()
            copies = fb.counts(len(x), 9, **design) * (1 if weight is None else weight)
            expected = [oracle(*(c.repeat(k) for c in data)) if k.any() else np.nan for k in copies]
            # A spread below 1e-7 of the resample's distance from the middle of the data is rounding.
            error = np.abs(x).max() * (1e-7 if statistic == "std" else 1e-14)
            np.testing.assert_allclose(result.bootstrap_distribution, expected, rtol=1e-12, atol=error)
            low, high = result.confidence_interval
            assert np.isfinite([low, high, result.standard_error, *result.monte_carlo_error]).all()
            assert low <= high
