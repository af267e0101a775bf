"""Out-of-bag quantiles, the permutation importance of sets of columns and at splits, and the selection of features."""

import functools
from dataclasses import replace

import numpy as np

from ..contest import Contest
from ..studies import selection
from .models import (
    FRIEDMAN,
    LEVELS,
    OUT_OF_BAG,
    QUANTILES,
    contest,
    own_forest,
    own_importance,
    their_quantile_forest,
)


def own_quantiles(workload, threads):
    model = own_forest(workload, threads, quantiles=True)
    return functools.partial(model.oob_quantiles, workload.split()[0], LEVELS)


def their_quantiles(workload, threads, most_in_leaf=None):
    model, X = their_quantile_forest(workload, threads, most_in_leaf), workload.split()[0]
    return functools.partial(model.predict, X, LEVELS, weighted_leaves=True, oob_score=True)


def pinball_loss(workload, quantiles):
    residuals = workload.split()[1][:, None] - quantiles
    return float(np.nanmean(residuals * (LEVELS - 1.0 * (residuals < 0))))


def quantile_contest(workload):
    entrants = {
        "fastbag": own_quantiles,
        "quantile-forest": their_quantiles,
        "~quantile-forest, one row a leaf": functools.partial(their_quantiles, most_in_leaf=1),
    }
    n_visits = OUT_OF_BAG * workload.n_trees * workload.n_rows * 0.8
    error = functools.partial(pinball_loss, workload)
    return contest("out-of-bag quantiles", workload, entrants, "ns a row and tree", n_visits, error)


def importance_of_sets(workload, threads):
    sets = np.arange(workload.split()[0].shape[1]).reshape(-1, 4)
    return functools.partial(own_importance(workload, threads), features=sets)


def importance_at_splits(workload, threads):
    return functools.partial(own_importance(workload, threads), loss=None)


def selecting(method, threads):
    """On one thread."""
    return functools.partial(method, *selection.clusters(np.random.default_rng(0))[:2])


CONTESTS = [
    *map(quantile_contest, QUANTILES),
    contest(
        "permutation importance of sets",
        replace(FRIEDMAN, name=f"{FRIEDMAN.name}, 5 sets of 4"),
        {"fastbag": importance_of_sets, "each column alone": own_importance},
        "ms a tree",
        FRIEDMAN.n_trees,
    ),
    contest(
        "permutation importance at splits",
        FRIEDMAN,
        {"fastbag": importance_at_splits, "among all the rows": own_importance},
        "ms a tree",
        FRIEDMAN.n_trees,
    ),
    Contest(
        "select features",
        "clusters 400 x 100",
        {
            "fastbag": functools.partial(selecting, selection.select),
            "BorutaPy": functools.partial(selecting, selection.select_by_boruta),
        },
        "s",
        1,
    ),
]
