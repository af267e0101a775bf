"""What data frames cost beside arrays, and forests on sparse matrices."""

import functools

import numpy as np

import fastbag as fb

from ..contest import Contest
from ..workloads import friedman

N_ROWS, N_TREES = 100_000, 30


@functools.lru_cache(maxsize=1)
def table(is_mixed):
    """A pandas frame, the array of the numbers that it stands for, y, and the categorical features."""
    import pandas as pd

    X, y = friedman(N_ROWS)
    frame, y = pd.DataFrame(X).add_prefix("x"), y > np.median(y)
    if not is_mixed:
        return frame, X, y, None
    X[:, 4:10] = np.floor(X[:, 4:10] * [8, 30, 12, 2, 1000, 1e6])
    names, codes = np.array([f"level {k:02}" for k in range(30)]), X.astype(int).T
    frame["x4"], frame["x5"], frame["x6"] = names[codes[4]], names[codes[5]], pd.Categorical(names[codes[6]])
    frame["x7"], frame["x8"], frame["x9"] = codes[7] > 0, codes[8], codes[9].astype("M8[s]")
    return frame, X, y, [4, 5, 6]


@functools.lru_cache(maxsize=2)
def fitted(is_mixed, is_frame):
    return fitting(is_mixed, "pandas" if is_frame else None, None)()


def as_library(frame, library):
    import polars as pl
    import pyarrow as pa

    return {"pandas": frame.copy, "Polars": lambda: pl.from_pandas(frame), "Arrow": lambda: pa.table(frame)}[
        library
    ]()


def fitting(is_mixed, library, threads):
    frame, X, y, categorical = table(is_mixed)
    forest = fb.RandomForestClassifier(
        N_TREES, categorical_features=categorical, n_jobs=threads, progress=False
    )
    return functools.partial(
        forest.set_params(random_state=0).fit, as_library(frame, library) if library else X, y
    )


def predicting(is_mixed, library, threads):
    frame, X, _, _ = table(is_mixed)
    forest = fitted(is_mixed, library is not None)
    return functools.partial(
        forest.set_params(n_jobs=threads).predict, as_library(frame, library) if library else X
    )


def documents(n_rows, n_words):
    """Counts of 60 words a document, by Zipf's law, with four topics that each favour words of their own."""
    from scipy import sparse

    rng = np.random.default_rng(0)
    y, chances = rng.integers(4, size=n_rows), 1 / np.arange(10, n_words + 10)
    words = rng.choice(n_words, (n_rows, 60), p=chances / chances.sum())
    words = np.where(rng.random(words.shape) < 0.25, words // 4 * 4 + y[:, None], words)
    places = np.arange(n_rows, dtype=np.int32).repeat(60), words.ravel().astype(np.int32)
    return sparse.csr_array((np.ones(words.size), places), shape=(n_rows, n_words)), y


def measurements(n_rows, n_features):
    """Signed values in a twentieth of the cells."""
    from scipy import sparse

    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.normal(size=(n_rows, n_features)) * (rng.random((n_rows, n_features)) < 0.05))
    return X, X[:, :40].sum(axis=1) + 0.3 * rng.normal(size=n_rows)


def sparse_contests(name, make, n_rows, n_features, n_trees, **settings):
    split = n_rows * 4 // 5
    data = functools.cache(lambda: make(n_rows, n_features))

    def fitting(is_own, threads):
        from sklearn import ensemble

        (X, y), library = data(), fb if is_own else ensemble
        kind = library.RandomForestClassifier if y.dtype.kind == "i" else library.RandomForestRegressor
        forest = kind(
            n_trees, n_jobs=threads, random_state=0, **settings, **({"progress": False} if is_own else {})
        )
        return functools.partial(forest.fit, X[:split], y[:split])

    def predicting(is_own, threads):
        return functools.partial(fitting(is_own, threads)().predict, data()[0][split:])

    def error(forest):
        predicted, y = forest.predict(data()[0][split:]), data()[1][split:]
        return float(np.mean(predicted != y if y.dtype.kind == "i" else (predicted - y) ** 2))

    def entrants(call):
        return {"fastbag": functools.partial(call, True), "scikit-learn": functools.partial(call, False)}

    yield Contest("fit, sparse", name, entrants(fitting), "ms a tree", n_trees, error)
    yield Contest(
        "predict, sparse", name, entrants(predicting), "ns a row and tree", n_trees * (n_rows - split)
    )


CONTESTS = [
    *(
        Contest(
            f"{verb}, from a data frame",
            f"{library}, 100k x 20, {N_TREES} trees, {'mixed types' if is_mixed else 'floats'}",
            {
                "fastbag": functools.partial(call, is_mixed, library),
                "from an array": functools.partial(call, is_mixed, None),
            },
            "ms",
            1,
        )
        for is_mixed in (False, True)
        for verb, call in (("fit", fitting), ("predict", predicting))
        for library in ("pandas", "Polars", "Arrow")
    ),
    *sparse_contests("words 12k x 30k", documents, 12_500, 30_000, 20),
    *sparse_contests("values 12k x 400, 5% filled", measurements, 12_500, 400, 4, max_features=1 / 3),
]
