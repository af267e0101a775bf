"""Estimating prediction error, and bagging learners that are not fastbag's."""

import functools
import multiprocessing.util
import os
import time

import fastbag as fb

from ..contest import Contest
from ..workloads import classes, friedman

N_MEMBERS = 50


def bundled(name):
    from sklearn import datasets

    return getattr(datasets, f"load_{name}")(return_X_y=True)


DATA = {
    "wine": functools.partial(bundled, "wine"),
    "breast cancer": functools.partial(bundled, "breast_cancer"),
    "diabetes": functools.partial(bundled, "diabetes"),
    "binary 5k x 20": lambda: classes(20)(5000),
    "friedman 20k x 20": lambda: friedman(20_000),
}


def tree_for(library, y):
    return library.DecisionTreeClassifier() if y.dtype.kind == "i" else library.DecisionTreeRegressor()


def point632plus_contest(data, n_resamples):
    def fastbag(threads):
        X, y = DATA[data]()
        options = {"n_resamples": n_resamples, "random_state": 0, "n_jobs": threads}
        return lambda: fb.prediction_error(tree_for(fb, y), X, y, **options).point632plus

    def mlxtend(threads):
        from mlxtend.evaluate import bootstrap_point632_score
        from sklearn import tree

        X, y = DATA[data]()
        options = {"n_splits": n_resamples, "method": ".632+", "random_seed": 0}
        return lambda: 1 - bootstrap_point632_score(tree_for(tree, y), X, y, **options).mean()

    entrants = {"fastbag": fastbag, "mlxtend": mlxtend}
    name = f"{data}, {n_resamples} resamples"
    return Contest(".632+ of a tree", name, entrants, "ms a resample", n_resamples, float)


def folds_contest(data):
    def fastbag(threads):
        X, y = DATA[data]()
        return lambda: (
            fb.cross_validate_error(tree_for(fb, y), X, y, n_repeats=1, random_state=0, n_jobs=threads).error
        )

    def scikit_learn(threads):
        from sklearn import model_selection, tree

        X, y = DATA[data]()
        folds, classifies = model_selection.KFold(10, shuffle=True, random_state=0), y.dtype.kind == "i"
        scoring = "accuracy" if classifies else "neg_mean_squared_error"
        options = {"cv": folds, "n_jobs": threads, "scoring": scoring}
        scores = functools.partial(model_selection.cross_val_score, tree_for(tree, y), X, y, **options)
        return on_workers(threads, lambda: classifies - scores().mean())

    entrants = {"fastbag": fastbag, "scikit-learn": scikit_learn}
    return Contest("10 folds of a tree", data, entrants, "ms a fold", 10, float)


def foreign(name):
    from sklearn import discriminant_analysis, linear_model, neighbors, pipeline, preprocessing, tree

    scaler = preprocessing.StandardScaler()
    return {
        "neighbours": neighbors.KNeighborsClassifier(),
        "LDA": discriminant_analysis.LinearDiscriminantAnalysis(),
        "scaled logistic": pipeline.make_pipeline(scaler, linear_model.LogisticRegression()),
        "ridge": linear_model.Ridge(),
        "scikit-learn's tree": tree.DecisionTreeClassifier(),
    }[name]


def _import_libraries():
    import sklearn.ensemble  # noqa: F401

    foreign("ridge")
    time.sleep(0.2)  # So that no worker takes two turns.
    return os.getpid()


def _stop_workers():
    from joblib.externals.loky import get_reusable_executor

    get_reusable_executor(reuse=True).shutdown()


def on_workers(threads, call):
    """`call`, with joblib's processes started and held to one BLAS thread each, so that `threads` run in all."""
    import joblib

    def limited(function):
        with joblib.parallel_config("loky", inner_max_num_threads=1):
            return function()

    def greet():
        return joblib.Parallel(threads)(joblib.delayed(_import_libraries)() for _ in range(threads))

    # A child process that ends would wait five minutes for idle workers.
    multiprocessing.util.Finalize(None, _stop_workers, exitpriority=100)
    ready = set()
    while len(ready) < threads > 1:
        ready.update(limited(greet))
    return functools.partial(limited, call)


def learner_alone(name, data, method, threads):
    """The learner's own share of the job: fitting and predicting on one thread, with each bag ready made."""
    X, y = DATA[data]()
    counts = fb.counts(len(y), N_MEMBERS, random_state=0)
    bags = [(foreign(name), X.repeat(bag, 0), y.repeat(bag)) for bag in counts]
    method = method if y.dtype.kind == "i" else "predict"
    return lambda: [getattr(model.fit(*bag), method)(X) for model, *bag in bags]


def bagging_contest(name, data):
    def bagging(library, threads):
        X, y = DATA[data]()
        kind = library.BaggingClassifier if y.dtype.kind == "i" else library.BaggingRegressor
        model = kind(foreign(name), N_MEMBERS, random_state=0, n_jobs=threads)
        return on_workers(threads, lambda: model.fit(X, y).predict(X))

    def scikit_learn(threads):
        from sklearn import ensemble

        return bagging(ensemble, threads)

    entrants = {
        "fastbag": functools.partial(bagging, fb),
        "scikit-learn": scikit_learn,
        "the learner alone": functools.partial(learner_alone, name, data, "predict_proba"),
    }
    return Contest("bag a foreign learner", f"{name}, {data}", entrants, "ms a member", N_MEMBERS)


def foreign_error_contest(name, data):
    def fastbag(threads):
        (X, y), model = DATA[data](), foreign(name)
        # With the fit on all rows, this makes as many fits as the learner alone does.
        options = {"n_resamples": N_MEMBERS - 1, "random_state": 0, "n_jobs": threads}
        return on_workers(threads, lambda: fb.prediction_error(model, X, y, **options))

    entrants = {
        "fastbag": fastbag,
        "the learner alone": functools.partial(learner_alone, name, data, "predict"),
    }
    return Contest(".632+ of a foreign learner", f"{name}, {data}", entrants, "ms a fit", N_MEMBERS)


FOREIGN = [
    ("neighbours", "wine"),
    ("LDA", "breast cancer"),
    ("scikit-learn's tree", "breast cancer"),
    ("scaled logistic", "binary 5k x 20"),
    ("ridge", "friedman 20k x 20"),
]

CONTESTS = [
    point632plus_contest("wine", 200),
    point632plus_contest("breast cancer", 50),
    *map(folds_contest, ["breast cancer", "diabetes", "binary 5k x 20"]),
    *(bagging_contest(*pair) for pair in FOREIGN),
    *(foreign_error_contest(*pair) for pair in FOREIGN),
]
