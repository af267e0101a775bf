"""`python -m fastbag`."""

import os

import numba
import pytest

import fastbag as fb
from fastbag_kernels.compiler.cache import cache_folders

IS_LONG = bool(os.environ.get("FASTBAG_LONG"))

USE = """
import numpy as np, fastbag as fb
from fastbag_kernels.compiler.cache import KERNELS
X = np.random.default_rng(0).normal(size=(20_000, 3))
{}
missed = [(kernel, kernel.stats.cache_misses) for kernel in KERNELS if kernel.stats.cache_misses]
assert not missed, missed
"""


def test_description(python):
    lines = python("-m", "fastbag", NUMBA_THREADING_LAYER="workqueue", NUMBA_NUM_THREADS=5).splitlines()
    rows = {line[:17].strip(): line[17:] for line in reversed(lines)}
    assert (rows["fastbag"], rows["numba"]) == (fb.__version__, numba.__version__)
    assert (rows["threading layer"], rows["threads"]) == ("workqueue", "5")
    assert rows["cache"].startswith(str(cache_folders()[0]))


def test_one_core_warms_up_for_many(python, tmp_path):
    python(
        "-m",
        "fastbag",
        "warmup",
        "--only",
        "errors",
        "threads",
        NUMBA_NUM_THREADS=1,
        NUMBA_CACHE_DIR=tmp_path,
    )
    python("-c", USE.format("fb.counts(20_000, 200)"), NUMBA_NUM_THREADS=3, NUMBA_CACHE_DIR=tmp_path)


@pytest.mark.skipif(not IS_LONG, reason="takes minutes: set FASTBAG_LONG=1")
def test_warmup_compiles_every_kernel(python, tmp_path):
    python("-m", "fastbag", "warmup", NUMBA_CACHE_DIR=tmp_path, timeout=3600)
    calls = """
fb.RandomForestClassifier(30, oob_score=True).fit(X, X[:, 0] > X[:, 1]).predict_proba(X)
fb.BaggingRegressor(fb.StumpRegressor()).fit(np.asfortranarray(X, np.float32), X[:, 0]).predict(X)
fb.prediction_error(fb.DecisionTreeRegressor(max_depth=3), X, X[:, 0])
fb.bootstrap(X, ["std", fb.trimmed_mean(0.1)], strata=X[:, 0] > 0)
"""
    used = python(
        "-c", USE.format(calls) + "print(*(kernel.__name__ for kernel in KERNELS))", NUMBA_CACHE_DIR=tmp_path
    )
    saved = {path.name.partition("-")[0] for path in tmp_path.glob("fastbag-*/*/*")}
    assert set(used.split()) - saved == {
        "write_function_values",
        "write_function_vectors",
    }  # Users' own code.
