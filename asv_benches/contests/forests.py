"""Fitting forests, gathering their out-of-bag results, and predicting with them."""

import functools

from ..contest import Contest
from ..forest_peers import LIBRARIES, fastbag
from ..workloads import OPTIONS, OTHER_KINDS, WORKLOADS

# Peers take minutes to fit, so prediction uses the models that the fitting contests left.
fitted = {}


def fitting(workload, fit, threads):
    def call():
        fitted[workload, fit] = fit(workload, threads)
        return fitted[workload, fit]

    if any(kept is not workload for kept, _ in fitted):
        fitted.clear()
    workload.split()
    return call


def predicting(workload, fit, threads):
    return functools.partial(fitted.pop((workload, fit), None) or fit(workload, threads), workload.split()[2])


def fit_contest(family, workload, libraries=LIBRARIES):
    entrants = {name: functools.partial(fitting, workload, fit) for name, fit in libraries.items()}
    return Contest(family, workload.name, entrants, "ms a tree", workload.n_trees, workload.error)


def predict_contest(workload):
    entrants = {name: functools.partial(predicting, workload, fit) for name, fit in LIBRARIES.items()}
    n_visits = workload.n_trees * (workload.n_rows - workload.n_rows * 4 // 5)
    return Contest("predict", workload.name, entrants, "ns a row and tree", n_visits)


AGAINST_SCIKIT_LEARN = {name: LIBRARIES[name] for name in ("fastbag", "scikit-learn")}
AGAINST_APPROXIMATE = AGAINST_SCIKIT_LEARN | {name: LIBRARIES[name] for name in ("~oneDAL", "~fastforest")}
WITH_AND_WITHOUT = {"fastbag": functools.partial(fastbag, oob_score=True), "without OOB": fastbag}

CONTESTS = [
    contest
    for workload in WORKLOADS
    for contest in (
        fit_contest("fit", workload),
        predict_contest(workload),
        fit_contest("fit with OOB", workload, WITH_AND_WITHOUT),
    )
]
CONTESTS += [
    fit_contest("fit, other kinds of data", workload, AGAINST_APPROXIMATE) for workload in OTHER_KINDS
]
CONTESTS += [fit_contest("fit with options", workload, AGAINST_SCIKIT_LEARN) for workload in OPTIONS]
