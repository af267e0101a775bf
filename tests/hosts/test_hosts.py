"""fastbag neither kills, hangs nor reconfigures the program that it runs in."""

import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the scenarios fork, and read /proc")

SCENARIOS = Path(__file__).with_name("scenarios.py")


@pytest.mark.parametrize("layer", ["omp", "workqueue"])
@pytest.mark.parametrize(
    "name", ["threads", "processes", "joblib_workers", "inside_prange", "settings", "at_exit", "ctrl_c"]
)
def test_on_each_threading_layer(python, name, layer):
    python(SCENARIOS, name, NUMBA_THREADING_LAYER=layer)


@pytest.mark.parametrize("layer", ["omp", "workqueue"])
def test_out_of_memory(python, layer):
    # Without these, the allocator keeps address space in hand and the cap does not bite.
    tight = {"MALLOC_ARENA_MAX": 1, "MALLOC_MMAP_THRESHOLD_": 2**16}
    python(SCENARIOS, "out_of_memory", NUMBA_THREADING_LAYER=layer, **tight)


@pytest.mark.parametrize(
    "name", ["fork_while_compiling", "ctrl_c_in_one_long_tree", "leaks", "mapped_inputs"]
)
def test_on_the_default_layer(python, name):
    python(SCENARIOS, name)


def test_importing_compiles_nothing_and_imports_nothing_optional(python):
    program = """
import sys, threading, numba
from numba.core import event
with event.install_recorder("numba:run_pass") as compiling:
    import fastbag
assert not compiling.buffer
assert threading.active_count() == 1 and not numba.np.ufunc.parallel._is_initialized
print(*sys.modules)
"""
    optional = {
        "dask",
        "distributed",
        "joblib",
        "matplotlib",
        "pandas",
        "polars",
        "pyarrow",
        "sklearn",
        "treelite",
    }
    assert not {*optional, "scipy.sparse", "scipy.stats", "tqdm"} & set(python("-c", program).split())


def test_sizes_past_the_limits_are_refused_at_once(python):
    python(SCENARIOS.with_name("past_limits.py"))
