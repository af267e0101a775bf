"""Sixty rows, a design of each kind for them, and a seeded bootstrap."""

import numpy as np

import fastbag as fb

rng = np.random.default_rng(0)
X, NOISE = rng.lognormal(size=(60, 3)), rng.normal(size=60)
DESIGNS = {
    "rows": {},
    "few groups": {"groups": np.arange(60) // 10},
    "many groups": {"groups": np.arange(60) // 3},
    "strata": {"strata": np.arange(60) % 4},
    "weights": {"sample_weight": X[:, 2]},
    "frequency": {"frequency": np.arange(60) % 3},
    "subsample": {"scheme": fb.Subsample(0.5)},
    "bayesian": {"scheme": fb.Bayesian()},
    "moving": {"scheme": fb.Blocks(5, "moving")},
}


def run(data, statistic, **keywords):
    return fb.bootstrap(data, statistic, **{"n_resamples": 999, "random_state": 0} | keywords)
