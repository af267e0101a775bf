import collections
import itertools
import math
import pickle

import numba
import numpy as np
import pytest
from scipy import stats

import fastbag as fb
from fastbag.sampling.design import Design
from tests.frequencies import assert_frequencies

STRATA = np.arange(12) % 3 == 0
GROUPS = np.array([0, 1, 1, 0, 2, 3, 4, 2, 5, 4, 5, 5])
DESIGNS = {
    "strata": {"strata": STRATA},
    "groups": {"groups": GROUPS},
    "even groups": {"groups": np.arange(12) % 4},
    "everything": {"groups": GROUPS, "strata": STRATA, "draw_weight": GROUPS + 1},
    "small": {"scheme": fb.Multinomial(6), "strata": STRATA},
    "subsample": {"scheme": fb.Subsample(0.5), "groups": GROUPS, "strata": STRATA},
    "successive": {"scheme": fb.Subsample(5), "draw_weight": GROUPS},
    "poisson": {"scheme": fb.Poisson(), "draw_weight": GROUPS},
    "circular": {"scheme": fb.Blocks(5)},
    "moving": {"scheme": fb.Blocks(3, "moving"), "strata": STRATA},
    "stationary": {"scheme": fb.Blocks(2.5, "stationary"), "groups": GROUPS},
}


def assert_distribution(drawn, chances):
    """Whole vectors against a dictionary of their exact chances."""
    seen = collections.Counter(map(tuple, drawn.tolist()))
    assert set(seen) <= {vector for vector, chance in chances.items() if chance > 0}
    assert_frequencies([seen[vector] for vector in chances], len(drawn) * np.array(list(chances.values())))


@pytest.mark.parametrize("keywords", DESIGNS.values(), ids=DESIGNS)
def test_every_way_to_draw_agrees(keywords):
    keywords = {**keywords, "random_state": 3}
    whole = fb.counts(12, 20_000, n_jobs=1, **keywords)
    design = Design(12, **keywords)
    names = "scheme", "groups", "strata", "draw_weight"
    rebuilt = Design(12, random_state=design.seed, **{name: getattr(design, name) for name in names})
    pickle.loads(pickle.dumps(rebuilt)).fill(filled := np.empty_like(whole), 0, n_jobs=2)
    np.testing.assert_array_equal(filled, whole)
    batches = list(fb.iter_counts(12, 50, batch_size=7, **keywords))
    np.testing.assert_array_equal(np.vstack(batches), whole[:50])
    listed = [np.bincount(rows, minlength=12) for rows in fb.indices(12, 50, start=9, **keywords)]
    np.testing.assert_array_equal(listed, whole[9:59])
    assert design.inclusion_probability() == pytest.approx((whole > 0).mean(), abs=0.004)


def test_groups_are_drawn_whole_whatever_their_labels():
    by_group = fb.counts(6, 100, random_state=0)
    for labels in GROUPS, 50 - GROUPS, [f"user {-g}" for g in GROUPS], [(g % 2, g) for g in GROUPS]:
        np.testing.assert_array_equal(fb.counts(12, 100, groups=labels, random_state=0), by_group[:, GROUPS])


@pytest.mark.parametrize("draw_weight", [None, np.arange(1, 101)])
def test_a_small_stratum_keeps_its_size(draw_weight):
    rare = np.arange(100) % 25 == 7
    drawn = fb.counts(100, 500, strata=rare, draw_weight=draw_weight, random_state=0)
    assert set(drawn[:, rare].sum(axis=1)) == {4}
    assert set(drawn.sum(axis=1)) == {100}
    assert (rare[fb.indices(100, 5, strata=rare, draw_weight=draw_weight, random_state=0)] == rare).all()


def test_strata_are_independent_multinomials():
    halves = {(2, 0): 0.25, (1, 1): 0.5, (0, 2): 0.25}
    chances = {(a[0], b[0], a[1], b[1]): halves[a] * halves[b] for a in halves for b in halves}
    assert_distribution(fb.counts(4, 20_000, strata=list("abab"), random_state=0), chances)


@pytest.mark.parametrize(("size", "expected"), [(50, [48, 2]), (0.1, [10, 1]), (5, [4, 1]), (100, [96, 4])])
def test_strata_share_a_size(size, expected):
    drawn = fb.counts(100, 1, scheme=fb.Subsample(size), strata=np.arange(100) >= 96)[0]
    assert [drawn[:96].sum(), drawn[96:].sum()] == expected


def test_weighted_vectors_are_multinomial():
    weights = np.array([3, 0, 1, 0.5])
    vectors = [v for v in itertools.product(range(5), repeat=4) if sum(v) == 4]
    chances = dict(zip(vectors, stats.multinomial.pmf(vectors, 4, weights / weights.sum()), strict=True))
    assert_distribution(fb.counts(4, 50_000, draw_weight=weights * 1e307, random_state=0), chances)


@pytest.mark.parametrize("scheme", [fb.Multinomial(), fb.Poisson()])
def test_weighted_marginals_from_tiny_to_heavy(scheme):
    weights = np.resize([0, 0.01, 0.4, 1, 3], 403)
    weights[[5, 402]] = 12, 70
    drawn = fb.counts(403, 40_000, scheme=scheme, draw_weight=weights, random_state=1)
    assert not drawn[:, weights == 0].any()
    assert (drawn.sum(axis=1) == 403).all() == (scheme == fb.Multinomial())
    for weight in set(weights) - {0}:
        chance, counts = weight / weights.sum(), drawn[:, weights == weight].ravel()
        law = stats.poisson(403 * chance) if scheme == fb.Poisson() else stats.binom(403, chance)
        assert_frequencies(np.bincount(counts, minlength=200), len(counts) * law.pmf(np.arange(200)))


def test_poisson_counts_are_independent():
    drawn = fb.counts(37, 50_000, scheme=fb.Poisson(), random_state=0)
    for counts, mean in (drawn.ravel(), 1), (drawn.sum(axis=1), 37):
        expected = len(counts) * stats.poisson.pmf(np.arange(120), mean)
        assert_frequencies(np.bincount(counts, minlength=120), expected)


@pytest.mark.parametrize(("size", "weights"), [(2, [1] * 5), (4, [1] * 5), (3, [5, 0, 1, 2, 0.5])])
def test_subsamples_match_enumeration(size, weights):
    chances = collections.defaultdict(float)
    for order in itertools.permutations(range(5), size):
        left = sum(weights) - np.cumsum([0, *(weights[row] for row in order[:-1])])
        chances[tuple(int(row in order) for row in range(5))] += np.prod(np.take(weights, order) / left)
    drawn = fb.counts(5, 30_000, scheme=fb.Subsample(size), draw_weight=weights, random_state=0)
    assert_distribution(drawn, chances)


@pytest.mark.parametrize("size", [40, 150, 203])
def test_large_subsamples_are_hypergeometric(size):
    drawn = fb.counts(203, 30_000, scheme=fb.Subsample(size), random_state=0)
    assert (drawn.sum(axis=1) == size).all()
    assert drawn.max() == 1
    for part in drawn[:, -11:], drawn[:, ::16], drawn[:, :100]:
        expected = len(drawn) * stats.hypergeom.pmf(np.arange(101), 203, size, part.shape[1])
        seen = np.bincount(part.sum(axis=1), minlength=101)
        assert_frequencies(seen, expected) if size < 203 else np.testing.assert_allclose(seen, expected)


def test_bayesian_weights_are_dirichlet():
    strata = np.arange(13) >= 7
    drawn = fb.counts(13, 20_000, scheme=fb.Bayesian(), strata=strata, random_state=0)
    np.testing.assert_allclose(drawn[:, strata].sum(axis=1), 6, rtol=1e-14)
    for rows in [0], [6], [1, 2, 5]:
        law = stats.beta(len(rows), 7 - len(rows))
        assert stats.kstest(drawn[:, rows].sum(axis=1) / 7, law.cdf).pvalue > 1e-3


@pytest.mark.parametrize(("kind", "n_starts"), [("circular", 7), ("moving", 5)])
def test_fixed_blocks_match_enumeration(kind, n_starts):
    starts = itertools.product(range(n_starts), repeat=3)
    chances = {tuple((np.add.outer(s, range(3)) % 7).ravel()[:7]): n_starts**-3 for s in starts}
    assert_distribution(fb.indices(7, 30_000, scheme=fb.Blocks(3, kind), random_state=0), chances)


@pytest.mark.parametrize("length", [1, 2.5])
def test_stationary_blocks_are_a_markov_chain(length):
    def chance(rows):
        steps = ((b == (a + 1) % 4) * (1 - 1 / length) + 1 / length / 4 for a, b in itertools.pairwise(rows))
        return math.prod(steps) / 4

    drawn = fb.indices(4, 50_000, scheme=fb.Blocks(length, "stationary"), random_state=0)
    assert_distribution(drawn, {rows: chance(rows) for rows in itertools.product(range(4), repeat=4)})


def test_a_row_is_out_of_bag_only_with_its_group():
    design = Design(4, groups=[0, 0, 1, 1], counts=[[2, 0, 0, 0]])
    assert design.out_of_bag(design.given).tolist() == [[False, False, True, True]]
    assert design.inclusion_probability() == 0.5
    design.require_out_of_bag("oob_score")


@pytest.mark.parametrize(
    ("keywords", "reason"),
    [
        ({"scheme": fb.Bayesian()}, "every row a weight"),
        ({"scheme": fb.Subsample(1.0)}, "draws every row"),
        ({"scheme": fb.Blocks(4)}, "draws every row"),
        ({"groups": [1] * 4}, "draws every group"),
        ({"counts": [[1, 0, 1, 0]], "groups": [0, 0, 1, 1]}, "no group out"),
    ],
)
def test_designs_with_nothing_out_of_bag(keywords, reason):
    with pytest.raises(ValueError, match=f"oob_score needs .*{reason}"):
        Design(4, **keywords).require_out_of_bag("oob_score")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"groups": [0, 0, 1, 1], "strata": [0, 1, 1, 1]}, "cannot span strata.* row 1"),
        ({"groups": [0, 0, 1, 1], "draw_weight": [1, 1, 1, 2]}, "draw_weight must be equal.* row 3"),
        ({"strata": [0, 1, 0, 1], "draw_weight": [1, 0, 1, 0]}, "zero throughout the stratum of row 1"),
        ({"groups": [0, 1]}, "groups must have one entry"),
        ({"draw_weight": [1, -1, 1, 1]}, "negative"),
        ({"scheme": fb.Poisson(), "strata": [0, 0, 1, 1]}, "keep a stratum's size"),
        ({"scheme": fb.Bayesian(), "draw_weight": [1, 2, 3, 4]}, "draws none"),
        ({"scheme": fb.Blocks(2), "draw_weight": [1, 2, 3, 4]}, "neighbours"),
        ({"scheme": fb.Blocks(5)}, "length must be at most"),
        ({"scheme": fb.Subsample(3), "groups": [0, 0, 1, 1]}, "at most the 2 groups"),
        ({"scheme": fb.Subsample(3), "draw_weight": [1, 1, 0, 0]}, "too few rows"),
        ({"scheme": fb.Multinomial(1), "strata": [0, 0, 1, 1]}, "number of strata"),
        ({"scheme": fb.Multinomial(300), "draw_weight": [99, 1, 1, 1], "dtype": np.uint8}, "too narrow"),
    ],
)
def test_meaningless_designs(keywords, message):
    with pytest.raises(ValueError, match=message):
        fb.counts(4, 1, **keywords)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fb.Subsample(1.5), "size"),
        (lambda: fb.Blocks(2.5), "length"),
        (lambda: fb.Blocks(2, "square"), "kind"),
        (lambda: fb.indices(4, 1, scheme=fb.Bayesian()), "no row numbers"),
        (lambda: fb.counts(4, 1, scheme=fb.Bayesian(), dtype=np.int32), "float64"),
    ],
)
def test_bad_schemes(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@numba.njit(parallel=True)
def draw_in_parallel(out, sampler):
    for replicate in numba.prange(len(out)):
        fb.jit.draw_counts(out[replicate], sampler, replicate)


@pytest.mark.parametrize("keywords", [DESIGNS["everything"], DESIGNS["stationary"]])
def test_any_design_in_a_users_parallel_loop(keywords):
    out = np.empty((50, 12), np.int32)
    draw_in_parallel(out, fb.jit.sampler(12, random_state=5, **keywords))
    np.testing.assert_array_equal(out, fb.counts(12, 50, random_state=5, **keywords))


def test_a_users_buffer_is_checked():
    sampler = fb.jit.sampler(12, scheme=fb.Bayesian())
    with pytest.raises(ValueError, match="one entry for each"):
        fb.jit.draw_counts(np.empty(11, np.int32), sampler, 0)
    with pytest.raises(TypeError, match="floats"):
        fb.jit.draw_counts(np.empty(12, np.int32), sampler, 0)
