import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fastbag as fb
from tests.survival.definitions import concordance, make_table

X, Y = make_table(0, 60, n_times=10)
RISK = X[:, 0].round(1)
OPTIONS = {"n_resamples": 40, "method": "percentile", "random_state": 0}


def test_scikit_survivals_value():
    """One pair ties in risk, one in time with both events, and one in time with one censored."""
    event, time, risk = [1, 1, 0, 1, 0, 1], [1, 1, 1, 2, 3, 4], [3, 1, 2, 2, 2, 0]
    assert fb.bootstrap((event * 5, time * 5, risk * 5), "c_index", **OPTIONS).estimate == 0.65


@pytest.mark.parametrize("design", [{}, {"groups": np.arange(60) // 3}, {"scheme": fb.Bayesian()}], ids=str)
def test_replicates_weigh_each_pair_by_both_rows(design):
    weights = np.random.default_rng(0).random(len(Y))
    result = fb.bootstrap((Y, RISK), "c_index", sample_weight=weights, **design, **OPTIONS)
    expected = [concordance(Y, RISK, bag * weights) for bag in fb.counts(60, 40, random_state=0, **design)]
    np.testing.assert_allclose(result.bootstrap_distribution, expected)
    assert result.estimate == pytest.approx(concordance(Y, RISK, weights))


def test_every_form_of_the_data():
    event, time = Y.T
    records, frame = (
        np.rec.fromarrays([event == 1, time]),
        pd.DataFrame({"e": event == 1, "t": time, "r": RISK}),
    )
    for data in (records, RISK), (event, time, RISK), (frame[["e", "t"]], frame["r"]), frame:
        assert fb.bootstrap(data, "c_index", **OPTIONS).estimate == pytest.approx(concordance(Y, RISK))
    both = fb.bootstrap((Y, pd.DataFrame({"up": RISK, "down": -RISK})), fb.metric("c_index"), **OPTIONS)
    assert list(both.names) == ["up", "down"]
    assert both.estimate.sum() == pytest.approx(1)
    with pytest.raises(ValueError, match="other order"):
        fb.bootstrap((time, event, RISK), "c_index")


def test_segments_gaps_and_contrasts():
    by = np.arange(60) % 2
    result = fb.bootstrap((Y, X[:, 2]), "c_index", by=by, nan_policy="omit", **OPTIONS)
    parts = [(by == k) & ~np.isnan(X[:, 2]) for k in range(2)]
    np.testing.assert_allclose(result.estimate, [concordance(Y[rows], X[rows, 2]) for rows in parts])
    contrast = fb.compare((Y, RISK), (Y, X[:, 1]), "c_index", paired=True, **OPTIONS)
    assert contrast.estimate == pytest.approx(concordance(Y, RISK) - concordance(Y, X[:, 1]))


def test_bca_has_the_jackknifes_acceleration():
    result = fb.bootstrap((Y, RISK), "c_index", n_resamples=500, method="bca", random_state=0)
    expected = stats.bootstrap(
        (np.arange(60),),
        lambda rows: concordance(Y[rows], RISK[rows]),
        n_resamples=0,
        bootstrap_result=result,
        vectorized=False,
    )
    np.testing.assert_allclose(result.confidence_interval, expected.confidence_interval)
