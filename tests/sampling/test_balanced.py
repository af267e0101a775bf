import numpy as np
import pytest
from scipy import stats

import fastbag as fb

STRATA = np.random.default_rng(0).permutation(np.repeat(["common", "rare", "middle"], [70, 5, 15]))


def draws_by_stratum(counts):
    return {label: set(counts[:, label == STRATA].sum(axis=1).tolist()) for label in set(STRATA.tolist())}


@pytest.mark.parametrize(("size", "expected"), [(None, 5), (12, 12), (30, 30), (2.0, 10), (0.01, 1)])
def test_every_stratum_gets_the_same_draws(size, expected):
    counts = fb.counts(90, 50, scheme=fb.Balanced(size), strata=STRATA, random_state=0)
    assert draws_by_stratum(counts) == {"common": {expected}, "rare": {expected}, "middle": {expected}}


def test_a_mapping_gives_each_stratum_its_own_draws():
    scheme = fb.Balanced({"rare": 9, "middle": 2, "common": 20, "absent from this fold": 3})
    counts = fb.counts(90, 50, scheme=scheme, strata=STRATA, random_state=0)
    assert draws_by_stratum(counts) == {"common": {20}, "rare": {9}, "middle": {2}}


def test_counts_within_a_stratum_are_binomial():
    counts = fb.counts(90, 20_000, scheme=fb.Balanced(), strata=STRATA, random_state=1)
    observed = np.bincount(counts[:, np.flatnonzero(STRATA == "middle")[0]].clip(max=3))
    chances = np.append(stats.binom.pmf([0, 1, 2], 5, 1 / 15), stats.binom.sf(2, 5, 1 / 15))
    assert stats.chisquare(observed, 20_000 * chances).pvalue > 0.001


@pytest.mark.parametrize("size", [None, 30])
def test_indices_hold_the_same_draws(size):
    design = {"scheme": fb.Balanced(size), "strata": STRATA, "random_state": 0}
    listed = [np.bincount(rows, minlength=90) for rows in fb.indices(90, 5, **design)]
    assert np.array_equal(listed, fb.counts(90, 5, **design))


def test_groups_are_counted_in_place_of_rows():
    groups = np.arange(30) // 3
    counts = fb.counts(30, 20, scheme=fb.Balanced(), groups=groups, strata=groups < 2, random_state=0)
    assert set(counts[:, :6].sum(axis=1)) == set(counts[:, 6:].sum(axis=1)) == {6}


def test_a_count_that_could_overflow_is_refused():
    with pytest.raises(ValueError, match="too narrow"):
        fb.counts(1000, 1, scheme=fb.Balanced(500), strata=np.arange(1000) < 2, dtype=np.uint8)


def test_errors_name_the_cause():
    with pytest.raises(ValueError, match="pass strata="):
        fb.counts(90, 1, scheme=fb.Balanced())
    with pytest.raises(ValueError, match="no entry for the stratum 'middle'"):
        fb.counts(90, 1, scheme=fb.Balanced({"common": 1, "rare": 1}), strata=STRATA)
    with pytest.raises(ValueError, match=r"size\['rare'\] must be at least 1"):
        fb.Balanced({"rare": 0})
    with pytest.raises(ValueError, match="draws from all strata"):
        fb.counts(90, 1, scheme=fb.Balanced(2**30), strata=STRATA)
