"""fastbag neither kills, hangs nor reconfigures the program that it runs in."""

import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the scenarios fork, and read /proc")

SCENARIOS = Path(__file__).with_name("scenarios.py")
# Without these, the allocator keeps address space in hand and a cap on memory does not bite.
TIGHT = {"MALLOC_ARENA_MAX": 1, "MALLOC_MMAP_THRESHOLD_": 2**16}
ON_ANY_THREADS = "threads", "processes", "at_exit", "ctrl_c", "out_of_memory"


@pytest.mark.parametrize(
    "name",
    [
        *ON_ANY_THREADS,
        "joblib_workers",
        "join_all_threads",
        "fork_while_compiling",
        "ctrl_c_in_one_long_tree",
        "leaks",
        "mapped_inputs",
    ],
)
def test_in_a_host_that_leaves_numba_alone(python, name):
    python(SCENARIOS, name, **(TIGHT if name == "out_of_memory" else {}))


@pytest.mark.parametrize("layer", ["omp", "workqueue"])
@pytest.mark.parametrize("name", [*ON_ANY_THREADS, "inside_prange", "settings"])
def test_in_a_host_with_parallel_loops(python, name, layer):
    tight = TIGHT if name == "out_of_memory" else {}
    python(SCENARIOS, "use_numba", name, NUMBA_THREADING_LAYER=layer, **tight)


@pytest.mark.parametrize("layer", ["omp", "workqueue"])
def test_a_forked_child_may_start_parallel_loops(python, layer):
    python(SCENARIOS, "prange_in_a_fork", NUMBA_THREADING_LAYER=layer)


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
