"""What is done with a fitted forest: permutation importance, quantiles, standard errors, loading and export."""

import functools
import pickle
import tempfile
from dataclasses import replace
from operator import itemgetter
from pathlib import Path

import numpy as np

import fastbag as fb

from ..contest import Contest
from ..forest_peers import like_scikit_learn
from ..workloads import Workload, classes, friedman

FRIEDMAN = Workload("friedman 10k x 20", friedman, 12_500, 20, 1 / 3)
BINARY = Workload("binary 10k x 20", classes(20), 12_500, 20, "sqrt")
MANY_CLASSES = Workload("20 classes, 10k x 20", classes(20, 20), 12_500, 20, "sqrt")
QUANTILES = [
    replace(FRIEDMAN, name=f"{FRIEDMAN.name}, leaves of {k}", n_trees=50, settings={"min_samples_leaf": k})
    for k in (1, 10)
]
LEVELS = [0.05, 0.5, 0.95]
OUT_OF_BAG = 0.368


own_forest = functools.partial(like_scikit_learn, fb, progress=False)


def scikit_learns(workload, threads):
    from sklearn import ensemble

    return like_scikit_learn(ensemble, workload, threads)


def own_importance(workload, threads):
    """With a loss named, it shuffles among all the rows, as the peer does."""
    model = own_forest(workload, threads)
    loss = "brier" if hasattr(model, "classes_") else "squared"
    return functools.partial(model.oob_permutation_importance, *workload.split()[:2], loss=loss)


def their_importance(workload, threads):
    """On as many rows as a tree leaves out, so that each tree predicts as many."""
    from sklearn.inspection import permutation_importance

    X, y = (part[: round(OUT_OF_BAG * len(part))] for part in workload.split()[:2])
    return functools.partial(permutation_importance, scikit_learns(workload, threads), X, y, n_repeats=1)


def importance_contest(workload):
    entrants = {"fastbag": own_importance, "scikit-learn": their_importance}
    n_predictions = OUT_OF_BAG * workload.n_rows * 0.8 * workload.n_trees * 21
    return contest("permutation importance", workload, entrants, "ns a row and tree", n_predictions)


def own_quantiles(workload, threads):
    model = own_forest(workload, threads, quantiles=True)
    return lambda: model.predict_quantiles(workload.split()[2], LEVELS)


def their_quantile_forest(workload, threads, most_in_leaf=None):
    """By default with all of each leaf's rows, as the method is defined. Its own default is to keep one."""
    from quantile_forest import RandomForestQuantileRegressor

    settings = {"max_features": workload.n_tried, "n_jobs": threads, "random_state": 0, **workload.settings}
    model = RandomForestQuantileRegressor(workload.n_trees, max_samples_leaf=most_in_leaf, **settings)
    return model.fit(*workload.split()[:2])


def their_quantiles(workload, threads):
    model = their_quantile_forest(workload, threads)
    return lambda: model.predict(workload.split()[2], LEVELS, weighted_leaves=True)


def pinball_loss(workload, quantiles):
    residuals = workload.split()[3][:, None] - quantiles
    return float(np.mean(residuals * (LEVELS - 1.0 * (residuals < 0))))


def quantile_contests(workload):
    entrants = {"fastbag": own_quantiles, "quantile-forest": their_quantiles}
    with_fits = {
        name: lambda workload, threads, fit=fit: lambda: fit(workload, threads)()
        for name, fit in entrants.items()
    }
    error, n_visits = functools.partial(pinball_loss, workload), workload.n_trees * workload.n_rows // 5
    yield contest("predict quantiles", workload, entrants, "ns a row and tree", n_visits, error)
    yield contest("fit and predict quantiles", workload, with_fits, "ms a tree", workload.n_trees, error)


def standard_errors(workload, threads):
    return functools.partial(own_forest(workload, threads).predict_std, workload.split()[2])


def plain_predictions(workload, threads):
    return functools.partial(own_forest(workload, threads).predict, workload.split()[2])


def loading(fit, save, load, workload, threads):
    folder, model = tempfile.TemporaryDirectory(), fit(workload, threads)
    save(model, Path(folder.name, "model"))
    n_nodes = sum(each.tree_.node_count for each in model.estimators_)
    size = Path(folder.name, "model").stat().st_size / n_nodes
    return lambda: (load(Path(folder.name, "model")), size)


def dump(model, path):
    path.write_bytes(pickle.dumps(model, protocol=5))


def unpickle(path):
    with path.open("rb") as file:
        return pickle.load(file)


def loading_contest(workload):
    """In place of an error, it reports the file's bytes a node."""
    entrants = {
        "fastbag": functools.partial(loading, own_forest, lambda model, path: model.save(path), fb.load),
        "scikit-learn": functools.partial(loading, scikit_learns, dump, unpickle),
    }
    return contest("load, and bytes a node", workload, entrants, "µs a tree", workload.n_trees, itemgetter(1))


def importing_to_treelite(workload, threads):
    from treelite.sklearn import import_model

    return functools.partial(import_model, scikit_learns(workload, threads))


def treelite_contest(workload):
    entrants = {
        "fastbag": lambda workload, threads: own_forest(workload, threads).to_treelite,
        "Treelite's importer": importing_to_treelite,
    }
    return contest("export to Treelite", workload, entrants, "µs a tree", workload.n_trees)


def converting_to_onnx(workload, threads):
    from skl2onnx import to_onnx

    row = workload.split()[0][:1].astype(np.float32)
    return functools.partial(to_onnx, scikit_learns(workload, threads), row)


def onnx_contest(workload):
    entrants = {
        "fastbag": lambda workload, threads: own_forest(workload, threads).to_onnx,
        "skl2onnx": converting_to_onnx,
    }
    return contest("export to ONNX", workload, entrants, "ms a tree", workload.n_trees)


def contest(family, workload, entrants, *measures):
    bound = {name: functools.partial(entrant, workload) for name, entrant in entrants.items()}
    return Contest(family, workload.name, bound, *measures)


CONTESTS = [
    *map(importance_contest, (FRIEDMAN, BINARY)),
    *(each for workload in QUANTILES for each in quantile_contests(workload)),
    contest(
        "standard errors",
        replace(FRIEDMAN, name=f"{FRIEDMAN.name}, 400 trees", n_trees=400),
        {"fastbag": standard_errors, "predict alone": plain_predictions},
        "ns a row and tree",
        400 * FRIEDMAN.n_rows // 5,
    ),
    *(loading_contest(replace(workload, n_trees=100)) for workload in (FRIEDMAN, BINARY, MANY_CLASSES)),
    *map(treelite_contest, (FRIEDMAN, BINARY, MANY_CLASSES)),
    *(onnx_contest(replace(workload, n_trees=5)) for workload in (FRIEDMAN, BINARY, MANY_CLASSES)),
]
