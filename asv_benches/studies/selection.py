"""The power and false discoveries of `select_features`: python -m asv_benches.studies.selection [rates | boruta]

The relevant columns of each table come first. Its rule was chosen on other tables.
"""

import sys
import time

import numpy as np

import fastbag as fb

SEEDS, RACED_SEEDS = range(100, 120), range(1)


def chain(rng, shape, correlation, axis=1):
    """Normal values, each correlated with the one before it along an axis."""
    values = np.moveaxis(rng.normal(size=shape), axis, 0)
    for k in range(1, len(values)):
        values[k] = correlation * values[k - 1] + np.sqrt(1 - correlation**2) * values[k]
    return np.moveaxis(values, 0, axis)


def clusters(rng):
    from sklearn.datasets import make_classification

    seed = int(rng.integers(2**31))
    X, y = make_classification(400, 100, n_informative=5, n_redundant=5, shuffle=False, random_state=seed)
    return X, y > 0, 10


def linear(rng):
    signal = rng.normal(size=(300, 8))
    y = signal @ np.linspace(0.3, 1, 8) + rng.normal(size=300)
    return np.c_[signal, chain(rng, (300, 30), 0.9)], y, 8


def wide(rng):
    y = np.arange(120) % 2 == 0
    signal = rng.normal(size=(120, 30)) + y[:, None] * np.linspace(0.3, 1.1, 30)
    return np.c_[signal, chain(rng, (120, 570), 0.8)], y, 30


def rare(rng):
    signal, noise = rng.normal(size=(1500, 5)), rng.normal(size=(1500, 1)) + 0.3 * rng.normal(size=(1500, 25))
    return np.c_[signal, noise], signal @ np.linspace(0.4, 1.2, 5) + rng.logistic(size=1500) > 4, 5


def cancer(rng):
    """Real columns, beside those of two other sets of rows."""
    from sklearn.datasets import load_breast_cancer

    X, y = load_breast_cancer(return_X_y=True)
    rows = rng.permutation(len(y))[:540].reshape(3, -1)
    return np.hstack(X[rows]), y[rows[0]] > 0, 30


def grouped(rng):
    groups = np.arange(50).repeat(rng.integers(1, 15, 50))
    X = rng.normal(size=(50, 20))[groups] + 0.3 * rng.normal(size=(len(groups), 20))
    return X, X[:, :2].sum(axis=1) + rng.normal(size=50)[groups], 2, {"groups": groups}


def series(rng):
    X = chain(rng, (500, 21), 0.9, axis=0)
    return X[:, :20], X[:, :2].sum(axis=1) + X[:, 20], 2, {"scheme": fb.Blocks(25)}


TABLES = clusters, linear, wide, rare, cancer


def select(X, y, design=None):
    forest = fb.RandomForestClassifier if y.dtype == bool else fb.RandomForestRegressor
    return fb.select_features(forest(), X, y, random_state=0, n_jobs=1, **design or {}).support


def select_by_boruta(X, y):
    """With the settings that its documentation recommends."""
    from boruta import BorutaPy
    from sklearn import ensemble

    forest = ensemble.RandomForestClassifier if y.dtype == bool else ensemble.RandomForestRegressor
    return BorutaPy(forest(max_depth=5), n_estimators="auto", random_state=0).fit(X, y).support_


def score(support, n_relevant):
    """The share of the relevant columns that were found, and the share of false discoveries."""
    return support[:n_relevant].mean(), support[n_relevant:].sum() / max(support.sum(), 1)


def measure_rates(make, seed):
    X, y, n_relevant, *design = make(np.random.default_rng(seed))
    return *score(select(X, y, *design), n_relevant), select(X[:, n_relevant:], y, *design).any()


def race(make, seed):
    X, y, n_relevant = make(np.random.default_rng(seed))
    select(X[:, :2], y)  # Loads the kernels.
    figures = []
    for method in select, select_by_boruta:
        start = time.process_time()
        figures += *score(method(X, y), n_relevant), time.process_time() - start
    return figures


if __name__ == "__main__":
    is_race = sys.argv[1:] == ["boruta"]
    for make in TABLES if is_race else (*TABLES, grouped, series):
        found = [
            (race if is_race else measure_rates)(make, seed) for seed in (RACED_SEEDS if is_race else SEEDS)
        ]
        print(
            f"| {make.__name__} | {' | '.join(f'{mean:.2f}' for mean in np.mean(found, axis=0))} |",
            flush=True,
        )
