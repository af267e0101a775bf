"""Every call here is past a limit, and must be refused with 200 MB of memory to spare and 1 s of processor time."""

import resource
import sys
import time

import numpy as np
from scipy import sparse

import fastbag as fb

X, Y = np.arange(20.0).reshape(10, 2), np.arange(10.0)
LONG = np.broadcast_to(np.float32(0), 2**30 + 1)
TALL, WIDE = LONG[:, None], np.broadcast_to(LONG, (10, len(LONG)))
TREE, FOREST = fb.DecisionTreeRegressor(), fb.RandomForestRegressor(2).fit(X[:, :1], Y)
ROWS = "1,073,741,824"
IDS = np.arange(2**20 + 1)
BROAD = np.tile(X, 10_000)
FOREST.proximity(X[:, :1])  # Importing SciPy's matrices and compiling are not what is timed.

CALLS = [
    (ROWS, lambda: fb.counts(2**30 + 1, 1)),
    (ROWS, lambda: fb.indices(2**30 + 1, 1)),
    (ROWS, lambda: fb.iter_counts(2**30 + 1, 1)),
    (ROWS, lambda: fb.bootstrap(LONG, "mean")),
    (ROWS, lambda: fb.bootstrap(range(2**30 + 1), "mean")),
    (ROWS, lambda: fb.compare(Y, LONG, "median")),
    (ROWS, lambda: TREE.fit(TALL, LONG)),
    (ROWS, lambda: TREE.fit(WIDE, Y)),
    (ROWS, lambda: TREE.fit(sparse.csr_array((10, 2**30 + 1)), Y)),
    (ROWS, lambda: FOREST.predict(TALL)),
    (ROWS, lambda: fb.prediction_error(TREE, TALL, LONG)),
    (ROWS, lambda: fb.cross_validate_error(TREE, TALL, LONG)),
    ("1,048,576", lambda: fb.RandomForestClassifier().fit(IDS[:, None], IDS)),
    ("2,147,483,647", lambda: fb.counts(10, 1, scheme=fb.Multinomial(2**31))),
    ("2,147,483,647", lambda: TREE.fit(X, Y, counts=[2**30] * 10)),
    ("100,000,000", lambda: fb.RandomForestRegressor(10**8 + 1).fit(X, Y)),
    ("100,000,000", lambda: fb.prediction_error(TREE, X, Y, n_resamples=10**8 + 1)),
    ("2,147,483,648", lambda: fb.bootstrap(Y, "mean", n_resamples=2**31 + 1)),
    ("1,073,741,824", lambda: fb.bootstrap(X, "mean", n_resamples=2**30 + 1)),
    ("2,147,483,648", lambda: fb.StumpRegressor().fit(BROAD, Y).shap_interaction_values(BROAD)),
    (ROWS, lambda: FOREST.proximity(IDS[:50_000, None])),
    (ROWS, lambda: FOREST.proximity(IDS[:, None], n_neighbors=2000)),
    ("4,611,686,018,427,387,904", lambda: fb.iter_counts(10, 2**62 + 1)),
]

with open("/proc/self/statm") as sizes:
    resource.setrlimit(
        resource.RLIMIT_AS, (int(sizes.read().split()[0]) * resource.getpagesize() + 200 * 10**6, -1)
    )
faults = []
for number, (limit, call) in enumerate(CALLS):
    began, outcome = time.process_time(), None
    try:
        call()
    except (MemoryError, ValueError) as error:
        outcome = error
    seconds = time.process_time() - began
    if not (isinstance(outcome, ValueError) and limit in str(outcome) and seconds < 1):
        faults.append(f"call {number}: {outcome!r} after {seconds:.1f} s")
sys.exit("\n".join(faults) or None)
