"""Each library's forest, with the same settings. `fit(workload, threads)` returns its `predict`."""

import logging

import numpy as np

import fastbag as fb

from .contest import Unavailable


def like_scikit_learn(library, workload, threads, **more):
    kind = library.RandomForestClassifier if workload.classifies else library.RandomForestRegressor
    settings = {"max_features": workload.n_tried, "n_jobs": threads, "random_state": 0, **workload.settings}
    X, y = workload.split()[:2]
    weights = np.random.default_rng(0).uniform(1, 3, len(X)) if workload.is_weighted else None
    return kind(workload.n_trees, **settings, **more).fit(X, y, weights)


def fastbag(workload, threads, **more):
    if workload.categorical:
        more["categorical_features"] = workload.categorical
    return like_scikit_learn(fb, workload, threads, progress=False, **more).predict


def scikit_learn(workload, threads):
    from sklearn import ensemble

    return like_scikit_learn(ensemble, workload, threads).predict


def import_onedal():
    from sklearnex import ensemble

    logging.getLogger("sklearnex").setLevel(logging.ERROR)
    return ensemble


def require_onedal(model):
    if not hasattr(model, "_onedal_estimator"):
        raise Unavailable("oneDAL handed the fit to scikit-learn")


def fill_gaps(X):
    """With each column's median, for oneDAL."""
    return np.where(np.isnan(X), np.nanmedian(X, axis=0), X)


def onedal(workload, threads, exact=True):
    model = like_scikit_learn(import_onedal(), workload, threads, max_bins=workload.n_rows if exact else 256)
    require_onedal(model)
    return model.predict


def named_columns(X):
    return {f"x{feature}": values for feature, values in enumerate(X.T)}


def fit_ydf(workload, threads):
    import ydf

    X, y = workload.split()[:2]
    learner = ydf.RandomForestLearner(
        label="y",
        task=ydf.Task.CLASSIFICATION if workload.classifies else ydf.Task.REGRESSION,
        num_trees=workload.n_trees,
        num_candidate_attributes=workload.n_tried,
        max_depth=workload.settings.get("max_depth", -2) + 1,  # It counts the root as depth 1.
        min_examples=workload.settings.get("min_samples_leaf", 1),
        compute_oob_performances=False,
        num_threads=threads,
    )
    return learner.train({**named_columns(X), "y": y}, verbose=0)


def ydf(workload, threads):
    model = fit_ydf(workload, threads)

    def predict(X):
        outputs = model.predict(named_columns(X), num_threads=threads)
        if not workload.classifies:
            return outputs
        winners = outputs.argmax(axis=1) if outputs.ndim == 2 else (outputs > 0.5).astype(int)
        return np.array(model.label_classes(), int)[winners]

    return predict


def biosphere(workload, threads):
    import biosphere

    X, y = workload.split()[:2]
    if workload.classifies and y.max() > 1:
        raise Unavailable("biosphere has no classifier")
    settings = {"max_depth": 10_000, "max_features": workload.n_tried, **workload.settings}
    model = biosphere.RandomForest(n_estimators=workload.n_trees, n_jobs=threads, **settings)
    model.fit(X, y.astype(float))
    return (lambda X: model.predict(X) > 0.5) if workload.classifies else model.predict


def fastforest(workload, threads):
    import fastforest

    if "max_depth" in workload.settings:
        raise Unavailable("fastforest has no limit on depth")
    X, y = workload.split()[:2]
    kind = fastforest.FastForestClassifier if workload.classifies else fastforest.FastForest
    return (
        kind(n_trees=workload.n_trees, max_features=workload.n_tried / X.shape[1], seed=0).fit(X, y).predict
    )


LIBRARIES = {
    "fastbag": fastbag,
    "scikit-learn": scikit_learn,
    "oneDAL": onedal,
    "YDF": ydf,
    "biosphere": biosphere,
    "~oneDAL": lambda workload, threads: onedal(workload, threads, exact=False),
    "~fastforest": fastforest,
}
