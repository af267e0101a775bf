"""Whether counts of outcomes fit their law."""

import numpy as np
from scipy import stats


def assert_frequencies(seen, expected):
    """A chi-squared test, with rare cells merged."""
    cells = np.where(expected >= 10, np.arange(len(expected)), expected.argmax())
    seen, expected = np.bincount(cells, seen), np.bincount(cells, expected)
    assert stats.chisquare(seen[expected > 0], expected[expected > 0]).pvalue > 1e-3
