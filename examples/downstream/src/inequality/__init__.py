"""The Gini coefficient with an interval. The statistic is this package's own, and fastbag does the rest."""

import numba
import numpy as np

import fastbag as fb


@numba.njit(cache=True)
def _gini(incomes, counts):
    """Of sorted incomes, each taken `counts` times."""
    n_people = total = area = 0.0
    for row in range(len(incomes)):
        earned = counts[row] * incomes[row]
        area += counts[row] * (total + earned / 2)
        n_people += counts[row]
        total += earned
    return 1 - 2 * area / (n_people * total)


@numba.njit(cache=True, parallel=True)
def _resample(replicates, incomes, sampler):
    for replicate in numba.prange(len(replicates)):
        counts = np.empty(sampler.n, np.int32)
        fb.jit.draw_counts(counts, sampler, replicate)
        replicates[replicate] = _gini(incomes, counts)


def gini(incomes, *, households=None, n_resamples=9999, random_state=None):
    """A `fastbag.BootstrapResult` for the Gini coefficient. The members of a household are drawn together."""
    order = np.argsort(incomes)
    incomes = np.asarray(incomes, float)[order]
    households = np.arange(len(incomes)) if households is None else np.asarray(households)[order]

    replicates = np.empty(n_resamples)
    _resample(replicates, incomes, fb.jit.sampler(len(incomes), groups=households, random_state=random_state))

    estimate = _gini(incomes, np.ones(len(incomes), np.int32))
    jackknife = [_gini(incomes, (households != each).astype(np.int32)) for each in np.unique(households)]
    return fb.BootstrapResult.from_replicates(estimate, replicates, jackknife=jackknife, names="gini")
