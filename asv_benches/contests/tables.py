"""What each form of X costs beside a plain array: other types and orders, data frames and sparse matrices."""

import functools

import numpy as np

import fastbag as fb

from ..contest import Contest
from ..forest_peers import fill_gaps, import_onedal, require_onedal
from ..real_tables import HELD_OUT, TUNED
from ..workloads import friedman

N_ROWS, N_TREES, N_SINGLE_ROWS = 100_000, 30, 50
FORMS = {
    "float32": lambda X: X.astype(np.float32),
    "Fortran order": np.asfortranarray,
    "every other column": lambda X: X.repeat(2, axis=1)[:, ::2],
    "int16": lambda X: X.astype(np.int16),
    "objects": lambda X: X.astype(object),
    "lists": np.ndarray.tolist,
}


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
    import pandas as pd
    import polars as pl
    import pyarrow as pa

    return {"pandas": pd.DataFrame.copy, "Polars": pl.from_pandas, "Arrow": pa.table}[library](frame)


def fitting(is_mixed, library, threads):
    frame, X, y, categorical = table(is_mixed)
    settings = {"categorical_features": categorical, "random_state": 0, "n_jobs": threads, "progress": False}
    forest = fb.RandomForestClassifier(N_TREES, date_parts=False, **settings)  # The array has none.
    return functools.partial(forest.fit, as_library(frame, library) if library else X, y)


def predicting(is_mixed, library, threads):
    frame, X, _, _ = table(is_mixed)
    forest = fitted(is_mixed, library is not None).set_params(n_jobs=threads)
    return functools.partial(forest.predict, as_library(frame, library) if library else X)


def row_by_row(is_mixed, library, threads):
    call = predicting(is_mixed, library, threads)
    rows = [call.args[0][row : row + 1] for row in range(N_SINGLE_ROWS)]
    return lambda: list(map(call.func, rows))


def frame_contest(family, call, is_mixed, library, *measure):
    name = f"{library}, 100k x 20, {N_TREES} trees, {'mixed types' if is_mixed else 'floats'}"
    forms = {"fastbag": library, "from an array": None}
    return Contest(
        family, name, {k: functools.partial(call, is_mixed, v) for k, v in forms.items()}, *measure
    )


def form_contest(name):
    """The values are whole, so that every form holds the same."""

    def fit_and_predict(is_own, form, threads):
        X, y = friedman(10_000)
        rows, forest = form(np.floor(1000 * X)), forest_for(is_own, y, 10, threads, max_features=1 / 3)
        return lambda: forest.fit(rows, y).predict(rows)

    entrants = {
        "fastbag": functools.partial(fit_and_predict, True, FORMS[name]),
        "from an array": functools.partial(fit_and_predict, True, np.asarray),
        "scikit-learn": functools.partial(fit_and_predict, False, FORMS[name]),
    }
    return Contest("fit and predict, other forms of X", f"{name}, 10k x 20, 10 trees", entrants, "ms", 1)


def forest_for(is_own, y, n_trees, threads, **settings):
    from sklearn import ensemble

    library, quiet = (fb, {"progress": False}) if is_own else (ensemble, {})
    kind = library.RandomForestClassifier if y.dtype.kind == "i" else library.RandomForestRegressor
    return kind(n_trees, n_jobs=threads, random_state=0, **settings, **quiet)


def documents(n_rows, n_words):
    """Counts of 60 words a document, by Zipf's law, with four topics that each favour words of their own."""
    from scipy import sparse

    rng = np.random.default_rng(0)
    y, chances = rng.integers(4, size=n_rows), 1 / np.arange(10, n_words + 10)
    words = rng.choice(n_words, (n_rows, 60), p=chances / chances.sum())
    words = np.where(rng.random(words.shape) < 0.25, words // 4 * 4 + y[:, None], words)
    places = np.arange(n_rows, dtype=np.int32).repeat(60), words.ravel().astype(np.int32)
    return sparse.csr_array((np.ones(words.size), places), shape=(n_rows, n_words)), y


def hashed_documents(n_rows, n_columns):
    """The same over 30,000 words, each of which is given a column at random."""
    from scipy import sparse

    X, y = documents(n_rows, 30_000)
    columns = np.random.default_rng(1).integers(n_columns, size=30_000, dtype=np.int32)
    X = sparse.csr_array((X.data, columns[X.indices], X.indptr), shape=(n_rows, n_columns))
    X.sum_duplicates()
    return X, y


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
        X, y = data()
        forest = forest_for(is_own, y, n_trees, threads, **settings)
        return functools.partial(forest.fit, X[:split], y[:split])

    def predicting(is_own, threads):
        return functools.partial(fitting(is_own, threads)().predict, data()[0][split:])

    def error(forest):
        predicted, y = forest.predict(data()[0][split:]), data()[1][split:]
        return float(np.mean(predicted != y if y.dtype.kind == "i" else (predicted - y) ** 2))

    def entrants(call):
        return {"fastbag": functools.partial(call, True), "scikit-learn": functools.partial(call, False)}

    yield Contest("fit, sparse", name, entrants(fitting), "ms a tree", n_trees, error)
    n_visits = n_trees * (n_rows - split)
    yield Contest("predict, sparse", name, entrants(predicting), "ns a row and tree", n_visits)


REAL_TREES = 100
REAL_TABLES = {name: (TUNED | HELD_OUT)[name] for name in ("ames", "hotels", "stops", "churn", "storms")} | {
    name: table for name, table in HELD_OUT.items() if " " not in table.targets
}
ROW_FORMS = {
    "pandas": lambda frame, row: frame[row : row + 1],
    "Polars": lambda frame, row: as_library(frame[row : row + 1], "Polars"),
    "dict": lambda frame, row: frame[row : row + 1].to_dict("records")[0],
}


@functools.lru_cache(maxsize=4)
def real_forest(name, library, threads):
    """A default forest's `predict`, and the test rows as it takes them. Only fastbag's can be the raw frame."""
    frame, codes, y, is_training = REAL_TABLES[name].split()
    X = frame if library == "frame" else np.ascontiguousarray(codes)
    forest = forest_for(library in ("frame", "codes"), y, REAL_TREES, threads)
    if library == "~oneDAL":
        X = fill_gaps(X)
        forest = getattr(import_onedal(), type(forest).__name__)(REAL_TREES, n_jobs=threads, random_state=0)
    forest.fit(X[is_training], y[is_training])
    if library == "~oneDAL":
        require_onedal(forest)
    return forest.predict, X[~is_training]


def real_predictor(name, library, threads):
    if library != "Treelite":
        return real_forest(name, library, threads)
    import treelite

    predict, rows = real_forest(name, "scikit-learn", threads)
    model = treelite.sklearn.import_model(predict.__self__)
    return functools.partial(treelite.gtil.predict, model, nthread=threads), rows


def real_contests(name):
    def batch(library, threads):
        return functools.partial(*real_predictor(name, library, threads))

    def single_rows(library, form, threads):
        predict, X = real_predictor(name, library, threads)
        rows = [form(X, row) for row in range(N_SINGLE_ROWS)]
        return lambda: list(map(predict, rows))

    peers = {peer: functools.partial(batch, peer) for peer in ("scikit-learn", "~oneDAL", "Treelite")}
    for form in "frame", "codes":
        entrants = {"fastbag": functools.partial(batch, form), **peers}
        yield Contest(f"predict a real table, from its {form}", name, entrants, "ms", 1)
    for label, form in ROW_FORMS.items():
        entrants = {
            "fastbag": functools.partial(single_rows, "frame", form),
            "Treelite": functools.partial(
                single_rows, "Treelite", ROW_FORMS["pandas"]
            ),  # From an array of codes.
        }
        yield Contest(
            "predict one row of a real table", f"{name}, {label}", entrants, "µs a row", N_SINGLE_ROWS
        )


FRAME_JOBS = [
    ("fit, from a data frame", fitting, "ms", 1),
    ("predict, from a data frame", predicting, "ms", 1),
    ("predict one row, from a data frame", row_by_row, "µs a row", N_SINGLE_ROWS),
]

CONTESTS = [
    *map(form_contest, FORMS),
    *(
        frame_contest(family, call, is_mixed, library, *measure)
        for is_mixed in (False, True)
        for family, call, *measure in FRAME_JOBS
        for library in ("pandas", "Polars", "Arrow")
    ),
    *(contest for name in REAL_TABLES for contest in real_contests(name)),
    *sparse_contests("words 12k x 30k", documents, 12_500, 30_000, 20),
    *sparse_contests("words 6k x 1M, hashed", hashed_documents, 6250, 2**20, 10),
    *sparse_contests("values 12k x 400, 5% filled", measurements, 12_500, 400, 4, max_features=1 / 3),
]
