"""Many series, and many statistics, are summed together. Each must come out as it does alone."""

import numpy as np
import pytest

import fastbag as fb
from fastbag.statistics.builtin import statistic as statistics
from fastbag.statistics.builtin.lookup import look_up_all

N = 1101  # More than one chunk of rows.
_rng = np.random.default_rng(0)
TABLE = _rng.lognormal(size=(N, 13)) * 10.0 ** np.arange(-6, 7) + np.arange(13) ** 5
OTHER = TABLE * _rng.lognormal(size=TABLE.shape)
GAPPED = np.where(_rng.random(TABLE.shape) < 0.1, np.nan, TABLE)
DESIGNS = {
    "plain": {},
    "groups": {"groups": _rng.integers(40, size=N)},
    "weights in strata": {"sample_weight": _rng.integers(3, size=N), "strata": np.arange(N) % 3},
    "frequency": {"frequency": _rng.integers(400, size=N)},
    "bayesian": {"scheme": fb.Bayesian()},
    "blocks": {"scheme": fb.Blocks(5, "moving")},
    "subsample": {"scheme": fb.Subsample(0.3)},
}


def draw(data, statistic, n_resamples=21, **keywords):
    return fb.bootstrap(data, statistic, n_resamples=n_resamples, random_state=3, **keywords)


def assert_stacks(whole, parts):
    for name in "estimate", "bootstrap_distribution", "standard_error":
        np.testing.assert_array_equal(getattr(whole, name), [getattr(part, name) for part in parts])
    ends = [part.confidence_interval for part in parts]
    np.testing.assert_array_equal(np.transpose(whole.confidence_interval), ends)


@pytest.mark.parametrize("n_resamples", [1, 5, 12, 203])
def test_means_are_the_product_of_the_counts_and_the_table(n_resamples):
    expected = fb.counts(N, n_resamples, random_state=3) @ TABLE / N
    np.testing.assert_allclose(
        draw(TABLE, "mean", n_resamples).bootstrap_distribution, expected.T, rtol=1e-13
    )


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("statistic", ["mean", "sum", "std", "ratio", "pearson", "median"])
def test_a_column_has_the_same_bits_alone(statistic, design):
    tables = (TABLE, OTHER) if statistic in ("ratio", "pearson") else (TABLE,)
    alone = [draw([table[:, j] for table in tables], statistic, **DESIGNS[design]) for j in range(13)]
    assert_stacks(draw(tables, statistic, **DESIGNS[design]), alone)


@pytest.mark.parametrize("design", ["plain", "groups"])
@pytest.mark.parametrize("statistic", ["mean", "var"])
def test_studentized_columns(statistic, design):
    keywords = {"method": "studentized", **DESIGNS[design]}
    assert_stacks(draw(TABLE, statistic, **keywords), [draw(x, statistic, **keywords) for x in TABLE.T])


def test_a_statistic_has_the_same_bits_in_a_list():
    listed = ["std", fb.trimmed_mean(0.1), "mean", *map(fb.quantile, [0.1, 0.5, 0.9]), "var"]
    assert_stacks(draw(TABLE[:, 6], listed), [draw(TABLE[:, 6], each) for each in listed])


def test_columns_with_gaps():
    counts, is_present = fb.counts(N, 21, random_state=3), ~np.isnan(GAPPED)
    expected = counts @ np.nan_to_num(GAPPED) / (counts @ is_present)
    np.testing.assert_allclose(draw(GAPPED, np.nanmean).bootstrap_distribution, expected.T, rtol=1e-13)


@pytest.mark.parametrize("other", [OTHER, OTHER[:300], GAPPED], ids=["alike", "shorter", "gapped"])
def test_arms_whose_columns_are_batched_differently(other, monkeypatch):
    monkeypatch.setattr(statistics, "VALUES_A_TERM", 2**13)
    counts = fb.counts(N, 9, random_state=0), fb.counts(len(other), 9, random_state=1)
    result = fb.compare(TABLE, other, "mean", counts=counts, nan_policy="omit")
    expected = counts[0] @ TABLE / N - counts[1] @ np.nan_to_num(other) / (counts[1] @ ~np.isnan(other))
    scale = TABLE.mean(axis=0)
    np.testing.assert_allclose(result.bootstrap_distribution.T / scale, expected / scale, atol=1e-13)


def test_threads_and_ranges_do_not_matter():
    whole, first = draw(TABLE, "std", 2001, n_jobs=1), draw(TABLE, "std", 3)
    continued = draw(TABLE, "std", 1998, n_jobs=2, bootstrap_result=first)
    np.testing.assert_array_equal(continued.bootstrap_distribution, whole.bootstrap_distribution)


def test_chunks_with_and_without_gaps_have_sums_that_add_up():
    chunks = pytest.importorskip("fastbag.dask.chunks")
    tables = TABLE, GAPPED
    parts = [[table.T, np.ones(N)] for table in tables]
    summary = chunks.merge_summaries(*map(chunks.summarise_chunk, parts))
    chunked = chunks.ChunkedStatistic(look_up_all("var"), ["data"], True, *summary, 0)
    totals = sum(chunked.totals(rows, k) for k, rows in enumerate(parts))
    found = chunks.outputs_from(chunked.plan(), totals[:, None], 2 * N)[:, 0]
    np.testing.assert_allclose(found, np.nanvar(np.vstack(tables), axis=0), rtol=1e-10)
