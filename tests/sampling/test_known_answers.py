"""Every design's stream is a promise."""

import hashlib

import numba
import numpy as np
import pytest

import fastbag as fb
from fastbag.sampling.design import Design
from fastbag_kernels.sampling.streams import COUNTS, below, open_stream

ROWS = np.arange(500)
DIGESTS = [
    ({"groups": ROWS * 7 % 45, "strata": ROWS * 7 % 45 % 2}, "744c63820a5a3fc1"),
    ({"draw_weight": ROWS % 7 + 2000 * (ROWS == 3)}, "7601930568d13d0b"),
    ({"draw_weight": ROWS % 7, "scheme": fb.Multinomial(50)}, "769ca9f97df3d210"),
    ({"scheme": fb.Subsample(0.3)}, "799dac2fea560562"),
    ({"scheme": fb.Subsample(9)}, "911447b9cc62050a"),
    ({"scheme": fb.Subsample(0.3), "draw_weight": ROWS % 7}, "4ab0fe214602be3a"),
    ({"scheme": fb.Poisson()}, "aa1f8cbe652ae3f2"),
    ({"scheme": fb.Bayesian()}, "1fc6aaeab365ccb5"),
    ({"scheme": fb.Blocks(7)}, "723b182237828bd4"),
    ({"scheme": fb.Blocks(7, "moving")}, "08833eb4091cd1f0"),
    ({"scheme": fb.Blocks(7, "stationary")}, "5f7482c1158e8879"),
    ({"frequency": ROWS % 4}, "b66894ae9d5bc664"),
    ({"frequency": ROWS**3 % 10**6 * (ROWS % 3) + ROWS % 5, "strata": ROWS % 2}, "ad11b912c03c4fe0"),
    ({"frequency": ROWS**2, "scheme": fb.Subsample(0.3)}, "b1dd9047cbc95271"),
    ({"frequency": ROWS**2, "scheme": fb.Poisson()}, "c8fc6a4122611eb9"),
    ({"frequency": ROWS**2, "scheme": fb.Bayesian()}, "44b9a1514979258b"),
]


def digest(array):
    return hashlib.sha256(array.astype("<f8").tobytes()).hexdigest()[:16]


@pytest.mark.parametrize(("keywords", "expected"), DIGESTS)
def test_known_answers(keywords, expected):
    assert digest(fb.counts(500, 40, start=5, random_state=2027, **keywords)) == expected


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [({"strata": ROWS % 3}, "d2e6b235f6f95907"), ({"scheme": fb.Multinomial(6.0)}, "d9f73362fcb914f7")],
)
def test_known_orders(keywords, expected):
    assert digest(fb.indices(500, 40, random_state=2027, **keywords)) == expected


@pytest.mark.parametrize("n", [2, 16, 17, 256, 257, 4097])
def test_weighted_subsamples_follow_the_running_total_of_the_weights_left(n):
    """One draw at a time, by a plain search, from the stream that the sampler uses."""
    weights, size = 1.0 + np.arange(n) % 5, -(-n // 2)
    design = Design(n, scheme=fb.Subsample(size), draw_weight=weights, random_state=4)
    drawn = fb.counts(n, 6, scheme=fb.Subsample(size), draw_weight=weights, random_state=4)
    for replicate, counts in enumerate(drawn):
        left = design.sampler.integer_weights.copy()
        take_by_search(left, size, 4, replicate)
        np.testing.assert_array_equal(counts, left == 0)


@numba.njit
def take_by_search(left, size, seed, replicate):
    stream = open_stream(seed, replicate, COUNTS)
    for _ in range(size):
        point, stream = below(stream, left.sum())
        unit = 0
        while point >= left[unit]:
            point, unit = point - left[unit], unit + 1
        left[unit] = 0


def float_results():
    """For `tests/hosts/test_other_builds.py`."""
    x = np.sqrt(ROWS % 97 + 0.1)
    result = fb.bootstrap(x, ["mean", "std"], scheme=fb.Bayesian(), n_resamples=50, random_state=0)
    tallied = fb.counts(500, 40, frequency=ROWS**3, random_state=0)
    table = np.sqrt(ROWS[:, None] * np.arange(1, 11) % 89)
    fitted = fb.bootstrap((table, x), "ols", groups=ROWS % 70, n_resamples=50, random_state=0)
    return digest(
        np.concatenate(
            [
                result.bootstrap_distribution.ravel(),
                *result.confidence_interval,
                *tallied,
                *fitted.bootstrap_distribution,
            ]
        )
    )
