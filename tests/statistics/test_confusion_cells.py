"""Metrics on labels draw the cells of the confusion table, and must give what drawing the rows gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import metrics

import fastbag as fb
from fastbag.statistics.builtin.confusion import _CellDesign
from fastbag_kernels.drivers import stages
from fastbag_kernels.sampling.binomial_tables import TableSampler

N = 6000
RNG = np.random.default_rng(0)
Y = 1 * (RNG.random(N) < 0.3)
SCORES, OTHERS = Y + RNG.normal(size=N), Y + RNG.normal(size=N)
GUESSES, STRATA = 1 * (SCORES > 0.5), RNG.choice(["x", "y"], N)
NAMES = ["mcc", "precision", "accuracy"]


def n_rows_drawn(result):
    return result._replicates.plan.samples[0].units.n_rows


def assert_alike(merged, by_rows):
    """4,000 resamples leave a standard error uncertain by 1.1%."""
    assert n_rows_drawn(merged) <= 32 < N == n_rows_drawn(by_rows)
    estimate, error, low, high = (
        np.ravel(each)[: merged.estimate.size]
        for each in (by_rows.estimate, by_rows.standard_error, *by_rows.confidence_interval)
    )
    assert_allclose(merged.estimate, estimate, rtol=1e-12)
    assert_allclose(merged.standard_error, error, rtol=0.06)
    assert (abs(np.subtract(merged.confidence_interval, [low, high])) < 0.3 * error).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    "design",
    [
        {},
        {"method": "studentized"},
        {"strata": Y, "method": "BCa"},
        {"strata": STRATA, "sample_weight": 1.0 + 3 * (OTHERS > 0)},
        {"frequency": np.where(np.arange(N) < 100, 30, 1)},
        {"scheme": fb.Subsample(0.5)},
        {"scheme": fb.Poisson()},
        {"scheme": fb.Bayesian()},
    ],
    ids=lambda design: " ".join(design),
)
def test_cells_give_the_distribution_of_rows(design):
    """The mean squared error keeps the rows apart."""
    merged, by_rows = (
        fb.bootstrap((Y, GUESSES), NAMES + more, n_resamples=4000, random_state=0, **design)
        for more in ([], ["mse"])
    )
    assert_alike(merged, by_rows)


def test_paired_arms_and_thresholds_share_their_cells():
    statistics = [fb.metric("f1", threshold=0.5), fb.metric("recall", threshold=0.2)]
    merged, by_rows = (
        fb.compare((Y, SCORES), (Y, OTHERS), statistics + more, paired=True, n_resamples=4000, random_state=0)
        for more in ([], ["mse"])
    )
    assert_alike(merged, by_rows)
    assert merged.estimate[0] == pytest.approx(
        metrics.f1_score(Y, GUESSES) - metrics.f1_score(Y, OTHERS >= 0.5)
    )


def test_the_replicates_are_the_table_of_frequencies_whatever_the_labels():
    cells, first, frequency = np.unique(np.c_[Y, GUESSES], axis=0, return_index=True, return_counts=True)
    order = first.argsort()
    table = fb.bootstrap(tuple(cells[order].T), "mcc", frequency=frequency[order], random_state=0)
    for labels in [0, 1], [False, True], [-1, 1], [2.0, 5.0], [7, 10**12], ["no", "yes"], [0, 2], [-128, 127]:
        found = fb.bootstrap((np.take(labels, Y), np.take(labels, GUESSES)), "mcc", random_state=0)
        assert_array_equal(found.bootstrap_distribution, table.bootstrap_distribution)


def test_the_predictions_of_several_models_on_many_classes():
    y = np.arange(40 * N) % 6
    guesses = np.where(RNG.random((2, len(y))) < 0.7, y, RNG.integers(6, size=(2, len(y))))
    result = fb.bootstrap((y, guesses.T), "kappa", n_resamples=99, random_state=0)
    assert n_rows_drawn(result) == 6**3
    assert_allclose(result.estimate, [metrics.cohen_kappa_score(y, each) for each in guesses])


@pytest.mark.parametrize("design", [{"groups": np.arange(N) // 3}, {"scheme": fb.Blocks(10)}])
def test_designs_that_tell_rows_apart_keep_them(design):
    counts = fb.counts(N, 3, random_state=0, **design)
    expected = [metrics.matthews_corrcoef(Y, GUESSES, sample_weight=each) for each in counts]
    for options in {"n_resamples": 3, "random_state": 0, **design}, {"counts": counts}:
        assert_allclose(fb.bootstrap((Y, GUESSES), "mcc", **options).bootstrap_distribution, expected)


def test_merging_hides_no_bad_value():
    is_last = np.arange(N) == N - 1
    with pytest.raises(ValueError, match="infinity, first in row 5999"):
        fb.bootstrap((Y, np.where(is_last, np.inf, SCORES)), fb.metric("f1", threshold=0))
    with pytest.raises(ValueError, match="fractions"):
        fb.bootstrap((Y, np.where(is_last, 0.5, GUESSES)), "f1")


def test_segments_divide_the_cells():
    merged, by_rows = (
        fb.bootstrap((Y, GUESSES), ["mcc", *more], by=STRATA, n_resamples=4000, random_state=0)
        for more in ([], ["mse"])
    )
    assert (n_rows_drawn(merged), merged.segments) == (8, ("x", "y"))
    assert_allclose(
        merged.estimate[:, 0], [metrics.matthews_corrcoef(Y[s == STRATA], GUESSES[s == STRATA]) for s in "xy"]
    )
    assert_allclose(merged.standard_error[:, 0], by_rows.standard_error[:, 0], rtol=0.06)


@pytest.mark.parametrize("other", [1, 256, -1, 2**40])
def test_labels_that_share_their_lowest_byte_and_cells_that_appear_late(other, monkeypatch):
    monkeypatch.setattr("fastbag.statistics.builtin.confusion.ROWS_IN_CACHE", 100)
    y, guess = np.arange(1000) > 400, np.arange(1000) % 450 > 250
    result = fb.bootstrap((y * other, guess * other), "mcc", n_resamples=99, random_state=0)
    table = fb.bootstrap(
        ([0, 0, 1, 1], [0, 1, 1, 0]), "mcc", frequency=[251, 150, 248, 351], n_resamples=99, random_state=0
    )
    np.testing.assert_allclose(result.bootstrap_distribution, table.bootstrap_distribution)


@pytest.mark.parametrize(
    ("most", "design"),
    [(3, {}), (40, {"strata": np.arange(600) // 200}), (900, {}), (40, {"scheme": fb.Multinomial(3)})],
)
def test_tables_draw_a_multinomial(most, design):
    copies = np.random.default_rng(0).integers(1, most + 1, 600)
    cells = _CellDesign(600, frequency=copies, random_state=0, **design)
    assert isinstance(cells.sampler, TableSampler)
    counts = np.empty((4000, 600))
    stages.draw_tile(stages.DrawJob(cells.sampler, cells.new_scratch(), 0, 600, counts), 0, len(counts))
    assert (np.add.reduceat(counts, cells.units.bounds[:-1], axis=1) == cells.sizes).all()
    size, total = cells.sizes[0], cells.units.stratum_totals[0]
    # Two cells, and the total of a hundred, which shows their covariance.
    for chosen in [copies[:200].argmin()], [copies[:200].argmax()], np.arange(100):
        levels = stats.binom(size, copies[chosen].sum() / total).cdf(
            counts[:, chosen].sum(axis=1) - [[1], [0]]
        )
        assert stats.kstest(np.random.default_rng(0).uniform(*levels), "uniform").pvalue > 1e-4


def test_each_table_holds_its_poisson_distribution():
    copies = np.arange(1, 101) ** 2 % 997
    sampler = _CellDesign(100, frequency=copies, random_state=0, scheme=fb.Multinomial(40_000)).sampler
    kept = sampler.kept / 2**62
    chances = kept + np.bincount(sampler.alias, 1 - kept, len(kept))
    assert_allclose(chances[:100] / 100, copies / copies.sum(), rtol=1e-11)
    for mean, (first, n_slots, zero) in zip(copies * 39_600 / copies.sum(), sampler.tables, strict=True):
        slots, poisson = np.arange(first, first + n_slots), stats.poisson(mean)
        assert_allclose(chances[slots] / n_slots, poisson.pmf(slots - zero), rtol=1e-10, atol=1e-17)
        assert poisson.cdf(slots[0] - zero - 1) + poisson.sf(slots[-1] - zero) < 1e-20


@pytest.mark.parametrize("is_stratified", [False, True])
def test_many_small_segments_draw_their_cells_from_tables(is_stratified):
    by = np.arange(N) % 60
    options = {"by": by, "strata": by if is_stratified else None, "n_resamples": 4000, "random_state": 0}
    merged, shared, by_rows = (
        fb.bootstrap((Y, GUESSES), ["accuracy", *more], n_jobs=n_jobs, **options)
        for more, n_jobs in [([], 1), ([], 2), (["mse"], 1)]
    )
    assert isinstance(merged._replicates.plan.samples[0].design.sampler, TableSampler)
    assert_array_equal(merged.bootstrap_distribution, shared.bootstrap_distribution)
    assert_allclose(merged.estimate[:, 0], by_rows.estimate[:, 0], rtol=1e-12)
    assert_allclose(merged.standard_error[:, 0], by_rows.standard_error[:, 0], rtol=0.08)


def test_many_classes_have_the_jackknife_of_few(monkeypatch):
    y, guess = np.random.default_rng(0).integers(6, size=(2, 300))
    dense = fb.bootstrap((y, guess), "mcc", groups=np.arange(300) // 2, n_resamples=99, random_state=0)
    monkeypatch.setattr("fastbag.statistics.builtin.metrics.MOST_DENSE_SUMS", 0)
    scattered = fb.bootstrap((y, guess), "mcc", groups=np.arange(300) // 2, n_resamples=99, random_state=0)
    assert_allclose(scattered._replicates.acceleration, dense._replicates.acceleration, rtol=1e-7)
