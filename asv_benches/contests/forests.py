"""Fitting forests, gathering their out-of-bag results, and predicting with them."""

import functools

from ..contest import Contest
from ..forest_peers import LIBRARIES, fastbag
from ..workloads import WORKLOADS


def fitting(workload, fit, threads):
    workload.split()
    return functools.partial(fit, workload, threads)


def predicting(workload, fit, threads):
    return functools.partial(fit(workload, threads), workload.split()[2])


def fit_contest(family, workload, libraries=LIBRARIES):
    entrants = {name: functools.partial(fitting, workload, fit) for name, fit in libraries.items()}
    return Contest(family, workload.name, entrants, "ms a tree", workload.n_trees, workload.error)


def predict_contest(workload):
    entrants = {name: functools.partial(predicting, workload, fit) for name, fit in LIBRARIES.items()}
    n_visits = workload.n_trees * (workload.n_rows - workload.n_rows * 4 // 5)
    return Contest("predict", workload.name, entrants, "ns a row and tree", n_visits)


WITH_AND_WITHOUT = {"fastbag": functools.partial(fastbag, oob_score=True), "without OOB": fastbag}

CONTESTS = [
    *(fit_contest("fit", workload) for workload in WORKLOADS),
    *(fit_contest("fit with OOB", workload, WITH_AND_WITHOUT) for workload in WORKLOADS),
    *map(predict_contest, WORKLOADS),
]
