"""Survival forests and Harrell's C, against scikit-survival."""

import functools
import importlib

import numpy as np

import fastbag as fb

from ..contest import Contest

N_TREES, N_RESAMPLES = 10, 20


def cohort(n_rows):
    """Ten features, of which three set the hazard. All the times differ, and about a third are censored."""
    rng = np.random.default_rng(0)
    X = rng.random((n_rows, 10))
    lifetime, end = rng.exponential(np.exp(2 * X[:, 0] + X[:, 1] * X[:, 2])), rng.exponential(8, n_rows)
    return X, np.rec.fromarrays([lifetime <= end, np.minimum(lifetime, end)], names="event,time")


def fitting(library, n_rows, threads):
    model = importlib.import_module(library).RandomSurvivalForest(N_TREES, n_jobs=threads, random_state=0)
    return functools.partial(model.fit, *cohort(n_rows))


def own_interval(threads):
    X, y = cohort(5000)
    options = {"n_resamples": N_RESAMPLES, "method": "normal", "n_jobs": threads}
    return functools.partial(fb.bootstrap, (y, -X[:, 0]), "c_index", **options)


def their_interval(threads):
    from sksurv.metrics import concordance_index_censored

    (X, y), resamples = cohort(5000), fb.indices(5000, N_RESAMPLES)
    return lambda: [
        concordance_index_censored(y.event[rows], y.time[rows], -X[rows, 0]) for rows in resamples
    ]


CONTESTS = [
    Contest(
        "survival forest",
        "2,000 rows with distinct times",
        {
            "fastbag": functools.partial(fitting, "fastbag", 2000),
            "scikit-survival": functools.partial(fitting, "sksurv.ensemble", 2000),
        },
        "ms a tree",
        N_TREES,
    ),
    Contest(
        "bootstrap of Harrell's C",
        "5,000 rows",
        {"fastbag": own_interval, "scikit-survival": their_interval},
        "ms a resample",
        N_RESAMPLES,
    ),
]
