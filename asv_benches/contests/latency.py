"""Costs beside throughput: one row, a new process, and peak memory."""

import functools
import os
import subprocess
import sys
import tempfile

from .. import forest_peers
from ..contest import Contest
from ..workloads import WORKLOADS

N_ROWS = 200
BINARY = next(workload for workload in WORKLOADS if workload.name == "binary 25k x 20")


def row_by_row(fit, threads):
    predict, rows = fit(BINARY, threads), BINARY.split()[2][:N_ROWS, None]
    return lambda: [predict(row) for row in rows]


def treelite(workload, threads):
    import treelite

    model = treelite.sklearn.import_model(forest_peers.scikit_learn(workload, threads).__self__)
    return functools.partial(treelite.gtil.predict, model, nthread=threads)


ONE_ROW = {
    **{name: forest_peers.LIBRARIES[name] for name in ("fastbag", "scikit-learn", "~oneDAL")},
    "Treelite": treelite,
}

SMALL_FOREST = """
import numpy as np
from {module} import RandomForestClassifier
X = np.random.default_rng(0).normal(size=(1000, 10))
RandomForestClassifier(n_jobs={threads}).fit(X, (X[:, 0] + X[:, 1] * X[:, 2]).round().clip(-1, 1)).predict(X)
"""

FOREST_ON_A_FRAME = """
import numpy as np
import pandas as pd
from {module} import RandomForestClassifier
rng = np.random.default_rng(0)
X = pd.DataFrame(dict(kind=rng.choice(["a", "b", "c", None], 5000), size=rng.normal(size=5000)))
y = (X["kind"] == "a") ^ (X["size"] > rng.normal(size=5000))
RandomForestClassifier(oob_score=True, n_jobs={threads}).fit(X, y).predict(X)
"""

FULL_TREES = """
import numpy as np
from {module} import RandomForestRegressor

def megabytes(field):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith(field)) / 1024

X = np.random.default_rng(0).random((100_000, 10))
y = np.sin(9 * X).sum(axis=1)
RandomForestRegressor(2, max_depth=1, n_jobs={threads}).fit(X[:66_000], y[:66_000])
open("/proc/self/clear_refs", "w").write("5")  # Resets the peak.
before = megabytes("VmRSS")
RandomForestRegressor(20, max_features=3, n_jobs={threads}).fit(X, y)
print(megabytes("VmHWM") - before)
"""

WITHOUT_PRECOMPILED = """
from fastbag_kernels.compiler import cache
cache.PRECOMPILED = cache.cache_folders()[0]
"""


def in_new_process(script, module="fastbag", is_cold=False):
    def run(threads):
        with tempfile.TemporaryDirectory() as empty:
            # An installed package has its bytecode, so a checkout must be free to keep its own.
            environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
            program = script.format(module=module, threads=threads)
            if is_cold:
                environment["NUMBA_CACHE_DIR"] = empty
                program = WITHOUT_PRECOMPILED + program
            command = [sys.executable, "-c", program]
            return float(subprocess.check_output(command, env=environment) or 0)

    return lambda threads: functools.partial(run, threads)


def against_scikit_learn(script):
    return {"fastbag": in_new_process(script), "scikit-learn": in_new_process(script, "sklearn.ensemble")}


FIRST_CALLS = {
    "fit and predict a small forest": SMALL_FOREST,
    "fit with OOB and predict on a frame": FOREST_ON_A_FRAME,
    "counts": "import {module} as fb; fb.counts(100, 100)",
    "bootstrap of a mean": "import {module} as fb; fb.bootstrap(list(range(100)), 'mean')",
}

CONTESTS = [
    Contest(
        "predict one row",
        f"{BINARY.name}, {BINARY.n_trees} trees",
        {name: functools.partial(row_by_row, fit) for name, fit in ONE_ROW.items()},
        "µs a row",
        N_ROWS,
    ),
    Contest("new process", "fit and predict a small forest", against_scikit_learn(SMALL_FOREST), "s", 1),
    *(
        Contest("new process, empty cache", name, {"fastbag": in_new_process(script, is_cold=True)}, "s", 1)
        for name, script in FIRST_CALLS.items()
    ),
    Contest("peak memory of a fit", "20 full trees on 100k x 10", against_scikit_learn(FULL_TREES), "MB", 1),
]
