"""The example of a package that depends on fastbag installs, is right, and keeps its compiled code."""

import json
import os
from pathlib import Path

import numpy as np

import fastbag as fb

PACKAGE = Path(__file__).parents[2] / "examples" / "downstream"
INCOMES, HOUSEHOLDS = np.arange(1.0, 61) ** 2, np.arange(60) % 20
PROGRAM = f"""
import inequality, json
result = inequality.gini({INCOMES.tolist()}, households={HOUSEHOLDS.tolist()}, n_resamples=200, random_state=0)
print(json.dumps([result.bootstrap_distribution.tolist(), bool(inequality._resample.stats.cache_hits)]))
"""


def gini(incomes):
    return np.abs(incomes - incomes[:, None]).mean() / (2 * incomes.mean())


def test_it_is_compiled_once_and_draws_fastbags_resamples(python, tmp_path):
    offline = "--no-index", "--no-deps", "--no-build-isolation"
    python("-m", "pip", "install", *offline, "--target", tmp_path / "site", PACKAGE)
    paths = os.pathsep.join([str(tmp_path / "site"), os.environ.get("PYTHONPATH", "")])
    counts = fb.counts(60, 200, groups=HOUSEHOLDS, random_state=0)
    for is_second_run in False, True:
        replicates, is_loaded = json.loads(python("-c", PROGRAM, PYTHONPATH=paths))
        np.testing.assert_allclose(replicates, [gini(INCOMES.repeat(each)) for each in counts])
        assert is_loaded == is_second_run
