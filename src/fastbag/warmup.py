"""Small calls that between them compile every kernel, for each type of input that has code of its own."""

import importlib.util
import os
import tempfile
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

import fastbag as fb
from fastbag_kernels.compiler.dtypes import Array
from fastbag_kernels.compiler.frames import FRAME_WORDS
from fastbag_kernels.compiler.target import features_for_build
from fastbag_kernels.compiler.threading_layer import start_threads
from fastbag_kernels.drivers import growth, parallel, stages
from fastbag_kernels.factorising import factorise_words
from fastbag_kernels.trees.nodes import MEAN, Trees
from fastbag_kernels.trees.traversal.in_place import N_INTERLEAVED

from .parallel.limits import count_cpus
from .statistics.builtin.lookup import look_up_all
from .trees.coding import FEWEST_ROWS_FOR_SPARSE
from .trees.growers import DEPTH_FOR_MERGING

N_ROWS = 64
MANY_VALUES = 2**16 + 1  # Needs wide rank codes.

_HAS_SCIPY = importlib.util.find_spec("scipy") is not None
_ROWS = np.arange(N_ROWS)
_X = np.column_stack([np.sin(_ROWS), _ROWS % 3])
_Y = np.cos(_ROWS) + 1


def _designs() -> Iterator[dict[str, Any]]:
    for scheme in fb.Multinomial(), fb.Subsample(0.5), fb.Poisson(), fb.Bayesian(), fb.Blocks(4):
        yield {"scheme": scheme}
    yield {"scheme": fb.Blocks(4, "stationary")}
    yield {"draw_weight": _Y}
    yield {"draw_weight": _Y, "scheme": fb.Subsample(0.5)}


def _tables() -> Iterator[dict[str, Any]]:
    """Designs with frequencies: small ones, and ones whose counts need more than a byte or an int32."""
    for scheme in fb.Multinomial(), fb.Subsample(0.5), fb.Poisson(), fb.Bayesian():
        for each in 5, 2**32:
            yield {"scheme": scheme, "frequency": np.full(N_ROWS, each)}
    for first in 1, 2, 3 * N_ROWS + 1:  # Few enough to be drawn singly.
        yield {"frequency": np.where(_ROWS, 1, first)}


def _sampling() -> None:
    for design in _designs():
        counts = fb.counts(N_ROWS, 2, **design)
        fb.jit.draw_counts(counts[0], fb.jit.sampler(N_ROWS, **design), 0)
        if counts.dtype.kind == "i":
            fb.indices(N_ROWS, 2, **design)
    for design in _tables():
        fb.counts(N_ROWS, 2, **design)
    fb.indices(N_ROWS, 2, groups=_ROWS // 2)
    fb.indices(N_ROWS, 2, scheme=fb.Multinomial(2))
    fb.jit.fill_counts(np.empty(N_ROWS, np.int32), 0, 0)
    rows = _ROWS.copy()
    fb.jit.fill_indices(rows, N_ROWS, 0, 0)
    fb.jit.choose(rows, N_ROWS, 0, 0)
    fb.jit.resample(rows, _Y, 0, 0)
    for dtype in np.int32, np.int64, np.float64:
        fb.jit.shuffle(rows.astype(dtype), 0, 0)


def _statistics() -> None:
    _permutations()
    fb.bootstrap((_X, _Y), "ols", n_resamples=16, scheme=fb.Wild())
    fb.bootstrap((_X, _Y), fb.ols(absorb=1), groups=_X[:, 1], n_resamples=16)
    rows = np.arange(160)  # Small segments, of which two share a group.
    shared: dict[str, Any] = {"by": rows // 10, "groups": rows % 159, "scheme": fb.Wild("webb")}
    fb.bootstrap((np.cos(rows), np.sin(rows)), "ols", n_resamples=16, **shared)
    counts = fb.counts(N_ROWS, 16)
    others: list[dict[str, Any]] = [
        {"counts": counts},
        {"counts": 256 * counts},
        {"counts": counts, "frequency": np.full(N_ROWS, 2)},
        {"counts": 256 * counts, "frequency": np.full(N_ROWS, 2)},
        {"scheme": fb.Multinomial(256 * N_ROWS)},
        {"scheme": fb.Blocks(4, "moving")},
        {"groups": _ROWS // 2},
    ]
    for design in *_designs(), *_tables(), *others:
        if "draw_weight" in design:  # It gives no interval.
            continue
        fb.bootstrap(_Y, ["mean", "median"], n_resamples=16, **design)
        fb.bootstrap((_Y > 1, _Y[::-1]), "auc", n_resamples=16, **design)
        fb.bootstrap((_X, _Y), "ols", n_resamples=16, **design)
        fb.bootstrap((_X[:, 0], _Y), "spearman", n_resamples=16, **design)
        fb.bootstrap((_ROWS % 2, _ROWS, _Y), "c_index", n_resamples=16, **design)
        fb.bootstrap((_Y > 1, _Y[::-1]), fb.roc_curve(fpr=0.5), n_resamples=16, **design)
        fb.bootstrap((_X, _Y > 1), "logistic", n_resamples=16, **design)
        fb.bootstrap((_ROWS % 40, _ROWS % 39), "mcc", n_resamples=16, **design)
        if design.get("scheme", fb.Multinomial()) == fb.Multinomial():
            fb.bootstrap(_Y, ["mean", "median"], n_resamples=16, method="studentized", **design)
            fb.bootstrap((_X, _Y), "ols", n_resamples=16, method="studentized", **design)
    for scheme in fb.Multinomial(), fb.Bayesian():  # Counts as bytes, and as floats.
        by_segment = partial(fb.bootstrap, by=_ROWS % 2, scheme=scheme, n_resamples=16)
        by_segment(_Y, ["mean", "median"]).interval(method="BCa")
        by_segment((_X, _Y), "ols", method="BCa")
        by_segment((_Y > 1, _Y[::-1]), "auc", method="BCa")
        by_segment((_X[:, 0], _Y), "spearman").p_value()
    fb.bootstrap((_X, _Y), "ols", by=_ROWS % 2, n_resamples=16, method="studentized")
    fb.bootstrap((np.tile(_ROWS % 2, 4), np.tile(_ROWS % 2, 4)), "accuracy", n_resamples=16)
    for n_copies in 4, 150:  # Cells that are drawn from tables, with counts as bytes and as floats.
        y, guess = np.divmod(np.arange(144).repeat(n_copies), 12)
        fb.bootstrap((y, guess), "accuracy", by=y % 2, n_resamples=16, method="studentized")
    fb.bootstrap((_Y, _ROWS // 2), lambda y, _: y.mean(), paired=True, groups=_ROWS // 2, n_resamples=16)


def _permutations() -> None:
    fb.permutation_test((_Y, _Y), "mean", n_resamples=16)
    fb.permutation_test((_Y, _Y), lambda a, _: a.mean(), n_resamples=16)
    fb.permutation_test((_Y, _Y), "pearson", permutation_type="pairings", n_resamples=16)


def _tasks(rows: Array) -> Iterator[tuple[Any, dict[str, Any], Array]]:
    """One for each criterion, the commonest first."""
    yield fb.RandomForestRegressor, {}, np.cos(rows)
    yield fb.RandomForestClassifier, {}, rows % 3
    yield fb.RandomForestClassifier, {"criterion": "entropy"}, rows % 3
    yield fb.RandomForestRegressor, {"criterion": "poisson"}, rows % 3
    yield fb.RandomForestRegressor, {}, np.column_stack([rows, -rows])


def _grow(n_rows: int, form: Callable[[Array], Any] = np.asarray, **options: Any) -> None:
    rows = np.arange(n_rows)
    for dtype in np.float64, np.float32:
        X = form(np.column_stack([rows, rows % 3]).astype(dtype))
        for forest, settings, y in _tasks(rows):
            forest(2, max_leaf_nodes=4, oob_score=True, **settings, **options).fit(X, y)
        _predict(X, np.cos(rows), options)
        _inspect(X, np.cos(rows), options)


def _predict(X: Any, y: Array, options: dict[str, Any]) -> None:
    """A lone leaf is traversed in place, and a forest in float32. Few rows have a loop of their own."""
    for n_trees, depth in (1, 0), (20, 2):
        model = fb.RandomForestRegressor(n_trees, max_depth=depth, oob_score=True, **options).fit(X, y)
        for rows in X[: N_INTERLEAVED - 1], X:
            model.predict(rows)
            model.apply(rows)


def _inspect(X: Any, y: Array, options: dict[str, Any]) -> None:
    y = y.round()  # Ties, which a quantile forest merges.
    model = fb.RandomForestRegressor(20, max_depth=2, quantiles=True, **options).fit(X, y)
    for features, loss in product([None, [[0, 1]]], [None, "squared"]):
        model.oob_permutation_importance(X, y, features=features, loss=loss)
    model.shap_values(X[:1])
    model.shap_values(X[:8])
    model.shap_values(X[:1], X[:1])
    model.partial_dependence(X[:8], 0)
    model.predict_std(X[:2])
    model.predict_quantiles(X[:2], 0.5)
    tree = fb.DecisionTreeRegressor(max_depth=2, **options).fit(X, y)
    fb.export_text(tree)
    tree.cost_complexity_pruning_path(X, y)
    if _HAS_SCIPY:
        tree.decision_path(X[:2])
        for n_neighbors in None, 1:
            tree.proximity(X[:2], n_neighbors=n_neighbors)
    if importlib.util.find_spec("onnx"):
        fb.DecisionTreeRegressor(categorical_features=[0]).fit([[0], [1]], [0, 1]).to_onnx()
    if importlib.util.find_spec("treelite"):
        tree.to_treelite(sparse=False)
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model"))
        _ = fb.load(path).feature_importances_


def _forests() -> None:
    for n_rows in N_ROWS, MANY_VALUES:
        _grow(n_rows)
    fb.RandomForestClassifier(1).fit(_X, _Y > 1)
    _self_tuning()
    _duplicates()


def _duplicates() -> None:
    """With codes of each width."""
    rows = np.arange(2 * MANY_VALUES)
    for column in rows % 3, rows // 2:
        fb.RandomForestRegressor(1, max_depth=DEPTH_FOR_MERGING).fit(column[:, None] / 2, column)


def _categories() -> None:
    _frames()
    _dates()
    for n_rows in N_ROWS, MANY_VALUES:
        _grow(n_rows, categorical_features=[1])
        rows = np.arange(n_rows)
        X = np.c_[rows, rows % 3]
        for forest, settings, y in _tasks(rows):  # A lone tree orders categories in its own way.
            tree = forest(1, categorical_features=[1], max_depth=1, **settings).fit(X, y).estimator_
            fb.export_text(tree.set_params(max_features=None).fit(X, y))


def _sparse() -> None:
    _grow(FEWEST_ROWS_FOR_SPARSE, lambda X: X * (X[:, :1] < 8))  # Mostly zero, and so searched as sparse.
    if _HAS_SCIPY:  # Without it, there are no sparse matrices to be given.
        _grow(N_ROWS, importlib.import_module("scipy.sparse").csr_array)


def _options() -> None:
    """Random thresholds, absolute error and monotonic constraints, with each other and with each search."""
    for n_rows in N_ROWS, MANY_VALUES, FEWEST_ROWS_FOR_SPARSE:
        rows, is_sparse = np.arange(n_rows), n_rows == FEWEST_ROWS_FOR_SPARSE
        X = np.c_[rows, rows % 3] * (rows[:, None] < (8 if is_sparse else n_rows))
        tasks = [*_tasks(rows), (fb.RandomForestRegressor, {"criterion": "absolute_error"}, rows)]
        for (forest, settings, y), categorical in product(tasks, [None] if is_sparse else [None, [1]]):
            takes_constraints = forest is fb.RandomForestRegressor and y.ndim == 1
            for constraints in [None, [1, 0]][: 1 + takes_constraints]:
                model = forest(1, max_depth=1, monotonic_cst=constraints, categorical_features=categorical)
                tree = model.set_params(**settings).fit(X, y).estimator_
                for splitter in "best", "random":
                    tree.set_params(splitter=splitter).fit(X, y)


def _survival() -> None:
    for n_rows in N_ROWS, MANY_VALUES, FEWEST_ROWS_FOR_SPARSE:
        rows, is_sparse = np.arange(n_rows), n_rows == FEWEST_ROWS_FOR_SPARSE
        X, y = np.c_[rows, rows % 3] * (rows[:, None] < (8 if is_sparse else n_rows)), np.c_[rows % 2, rows]
        for categorical in [None] if is_sparse else [None, [1]]:
            forest = fb.RandomSurvivalForest(1, max_depth=1, oob_score=True, categorical_features=categorical)
            forest.fit(X, y).estimator_.fit(X, y).predict_survival_function(X[:1], 1)


class _Mean:
    def fit(self, X: Array, y: Array) -> None:
        self.mean = y.mean()

    def predict(self, X: Array) -> Array:
        return np.full(len(X), self.mean)


def _errors() -> None:
    fb.BaggingRegressor(_Mean(), 2, oob_score=True).fit(_X, _Y).oob_permutation_importance(_X, _Y)
    fb.prediction_error(_Mean(), _X, _Y, n_resamples=4)


def _dask() -> None:
    """What a worker does with a chunk of a Dask array. The other calls use the local kernels."""
    if importlib.util.find_spec("distributed"):
        from .dask.chunks import ChunkedStatistic, summarise_chunk

        rows = [_Y, np.ones(N_ROWS)]
        ChunkedStatistic(look_up_all("mean"), ["data"], False, *summarise_chunk(rows), 0).resampled_sums(
            rows, 0, 0, 1
        )


def _threads() -> None:
    """Called directly, with nothing to do: a machine with one core would never come to them."""
    blank = np.zeros((1, 8), np.int64)
    growth.join_parts(growth.TreeBatch(blank, Trees(blank, MEAN)), 0, (0, 0), np.zeros(1, np.int32))
    frames, cursor = np.empty((0, FRAME_WORDS), np.int64), np.zeros(1, np.int64)
    stages.run_pipeline(stages.PipelineJob(frames, 1, cursor), 0, 0)
    start_threads()
    parallel.run_worker(frames, 0, cursor, 0, 1, cursor)
    parallel.run_in_prange(frames, cursor, 0, 1, cursor)


def _main_forests(forest: Any, dtype: type, n_rows: int) -> None:
    """A frame comes to the kernels as an array does, with its text as categories."""
    rows = np.arange(n_rows)
    X: Array = np.column_stack([rows, rows % 3]).astype(dtype)
    for categorical, n_values, (n_trees, depth) in product([None, [1]], [2, 3], [(1, 0), (20, 2)]):
        model = forest(n_trees, max_depth=depth, oob_score=True, categorical_features=categorical)
        model.fit(X, rows % n_values, None if depth else rows)  # Weights take another builder.
        for some in X[: N_INTERLEAVED - 1], X:
            model.predict(some)
        _ = model.feature_importances_


def _main_statistics() -> None:
    fb.counts(N_ROWS, 2)
    fb.indices(N_ROWS, 2)
    fb.indices(N_ROWS, 2, scheme=fb.Multinomial(2))
    designs: list[dict[str, Any]] = [{}, {"groups": _ROWS // 2}, {"strata": _ROWS % 2}]
    for design in designs:
        fb.bootstrap(_Y, ["mean", "std", "median"], n_resamples=16, **design)
        fb.bootstrap((_Y > 1, _Y[::-1]), "auc", n_resamples=16, **design)
        fb.bootstrap((_Y > 1, _Y > 0.5), "accuracy", n_resamples=16, **design)
        fb.bootstrap((_X, _Y), "ols", n_resamples=16, **design)
    _threads()


def _frames() -> None:
    """Only a pandas frame would reach this, and pandas is optional."""
    addresses = np.frombuffer(_ROWS.tobytes(), np.int64)
    factorise_words(addresses, np.zeros(2 * N_ROWS, np.int32), _ROWS.copy(), _ROWS.copy())


def _dates() -> None:
    fb.RandomForestRegressor(1).fit({"day": _ROWS.astype("M8[D]")}, _Y)


def _self_tuning() -> None:
    fb.AutoForestClassifier(categorical_features=[1]).fit(_X, _Y > 1)


def _main_inspection() -> None:
    for categorical in None, [1]:
        model = fb.RandomForestRegressor(20, max_depth=2, categorical_features=categorical).fit(_X, _Y)
        model.oob_permutation_importance(_X, _Y)
        with tempfile.TemporaryDirectory() as folder:
            model.save(path := Path(folder, "model"))
            fb.load(path)


def _main_criteria() -> None:
    for forest, settings, y in _tasks(_ROWS):
        forest(1, max_leaf_nodes=2, **settings).fit(_X, y)
    fb.RandomForestClassifier(1, class_weight="balanced").fit(_X, _ROWS % 3 > 0)


def _main_options() -> None:
    fb.ExtraTreesRegressor(1).fit(_X, _Y)
    fb.ExtraTreesClassifier(1).fit(_X, _ROWS % 3)
    fb.RandomForestRegressor(1, monotonic_cst=[1, 0]).fit(_X, _Y)
    fb.RandomForestRegressor(1, criterion="absolute_error").fit(_X, _Y)
    fb.RandomSurvivalForest(1, categorical_features=[1]).fit(_X, np.c_[_ROWS % 2, _ROWS])


def _main_sparse() -> None:
    rows = np.arange(FEWEST_ROWS_FOR_SPARSE)
    X = np.c_[rows, rows % 3] * (rows[:, None] < 8) / 2
    fb.RandomForestRegressor(1).fit(X, rows)
    fb.RandomForestClassifier(1).fit(X, rows % 3)


# What a build compiles. Processes take these in order, and each loads what the others have saved by then.
MAIN_PARTS: list[Callable[[], None]] = [
    partial(_main_forests, fb.RandomForestRegressor, np.float64, N_ROWS),
    _main_statistics,
    partial(_main_forests, fb.RandomForestClassifier, np.float32, N_ROWS),
    partial(_main_forests, fb.RandomForestRegressor, np.float64, MANY_VALUES),
    partial(_main_forests, fb.RandomForestClassifier, np.float64, MANY_VALUES),
    _main_options,
    _main_criteria,
    _main_sparse,
    _main_inspection,
    _self_tuning,
    _duplicates,
    _frames,
    _dates,
]

PARTS = {
    part.__name__[1:]: part
    for part in (
        _sampling,
        _statistics,
        _forests,
        _categories,
        _sparse,
        _options,
        _survival,
        _errors,
        _dask,
        _threads,
    )
}


def warm_up(part: Callable[[], None]) -> None:
    with warnings.catch_warnings(action="ignore"):
        part()


def warm_up_main_parts() -> None:
    """Numba compiles on one thread, so the parts are shared among processes. Their code serves other machines too."""
    if features := features_for_build():
        os.environ["NUMBA_CPU_FEATURES"] = features
    with ProcessPoolExecutor(min(count_cpus(), len(MAIN_PARTS)), get_context("spawn")) as pool:
        list(pool.map(warm_up, MAIN_PARTS))
