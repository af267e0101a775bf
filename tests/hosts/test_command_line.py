"""`python -m fastbag`."""

import numba

import fastbag as fb
from fastbag.__main__ import _describe_folder
from fastbag_kernels.compiler.cache import cache_folders, list_setups

USE = """
import fastbag as fb
from fastbag_kernels.compiler.cache import KERNELS
fb.counts(20_000, 200)
missed = [(kernel, kernel.stats.cache_misses) for kernel in KERNELS if kernel.stats.cache_misses]
assert not missed, missed
"""


def test_description(python):
    lines = python("-m", "fastbag", NUMBA_THREADING_LAYER="workqueue", NUMBA_NUM_THREADS=5).splitlines()
    rows = {line[:17].strip(): line[17:] for line in reversed(lines)}
    assert (rows["fastbag"], rows["numba"]) == (fb.__version__, numba.__version__)
    assert (rows["threading layer"], rows["threads"]) == ("workqueue", "5")
    assert rows["cache"].startswith(str(cache_folders()[0]))


def test_kernels_that_cannot_be_loaded_are_told_apart(tmp_path):
    for name in f"first-{list_setups()[-1]}-0", "first-other-0", "second-other-0":
        (tmp_path / name).touch()
    assert "(1 kernels, and 2 for another processor" in _describe_folder(tmp_path)


def test_one_core_warms_up_for_many(python, tmp_path):
    settings = {"NUMBA_CACHE_DIR": tmp_path, "NUMBA_OPT": 1}  # Nothing is precompiled at this level.
    python("-m", "fastbag", "warmup", "--only", "errors", "threads", NUMBA_NUM_THREADS=1, **settings)
    assert list(tmp_path.rglob("run_in_prange-*"))
    python("-c", USE, NUMBA_NUM_THREADS=3, **settings)
