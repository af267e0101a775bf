"""fastbag neither kills, hangs nor reconfigures the program that it runs in."""

import importlib.metadata
import os
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the scenarios fork, and read /proc")

SCENARIOS = Path(__file__).with_name("scenarios.py")
# Without these, the allocator keeps address space in hand and a cap on memory does not bite.
TIGHT = {"MALLOC_ARENA_MAX": 1, "MALLOC_MMAP_THRESHOLD_": 2**16}
HAS_TBB = any(importlib.metadata.distributions(name="tbb"))
needs_tbb = pytest.mark.skipif(not HAS_TBB, reason="TBB has no wheel for this platform")


def run_in_turn(python, setup, names, **settings):
    """Scenarios share a process, since starting one takes longer than most of them do.

    `setup` runs again before each, and so checks that the one before has left the threads as they were. Those
    that leave a thread behind come last.
    """
    steps = [step for name in names.split() for step in (*setup.split(), name)]
    python(SCENARIOS, *steps, **settings, **(TIGHT if names == "out_of_memory" else {}))


@pytest.mark.parametrize("setup", [pytest.param("in_prange", marks=needs_tbb), "without_tbb in_executor"])
@pytest.mark.parametrize(
    "names",
    [
        "leaks threads join_all_threads fork_while_compiling mapped_inputs processes at_exit",
        "ctrl_c_in_one_long_tree ctrl_c",
        "start_method joblib_workers exit_during_a_long_call",
        "out_of_memory",
    ],
)
def test_in_a_host_that_leaves_numba_alone(python, names, setup):
    run_in_turn(python, setup, names)


@pytest.mark.parametrize("layer", ["omp", "workqueue"])
@pytest.mark.parametrize(
    "names",
    ["long_call_in_executor threads processes at_exit", "settings ctrl_c", "inside_prange", "out_of_memory"],
)
def test_in_a_host_with_parallel_loops(python, names, layer):
    run_in_turn(python, "use_numba", names, NUMBA_THREADING_LAYER=layer)


@needs_tbb
def test_in_a_host_with_parallel_loops_on_tbb(python):
    """fastbag starts TBB, whose wheel Numba alone cannot find. So the other scenarios are those of any host."""
    run_in_turn(python, "in_prange", "settings inside_prange", NUMBA_THREADING_LAYER="tbb")


@needs_tbb
def test_the_default_is_prange_on_tbb_even_for_long_calls(python):
    python(SCENARIOS, "on_tbb")


@pytest.mark.parametrize(
    ("setup", "settings"),
    [
        pytest.param("in_prange", {}, marks=needs_tbb),
        ("without_tbb in_executor", {}),
        ("in_executor", {"NUMBA_THREADING_LAYER": "omp"}),
        ("in_executor", {"NUMBA_THREADING_LAYER_PRIORITY": "omp tbb workqueue"}),
        ("in_prange", {"NUMBA_THREADING_LAYER": "workqueue"}),
        ("without_tbb in_prange", {"NUMBA_THREADING_LAYER": "forksafe"}),
    ],
)
def test_a_forked_child_may_start_parallel_loops(python, setup, settings):
    assert python(SCENARIOS, *setup.split(), "prange_in_a_fork", **settings) == ""


@pytest.mark.parametrize("name", ["fork_during_first_fit_on_a_frame", "fork_during_a_cached_property"])
def test_a_forked_child_inherits_no_held_lock(python, name):
    python(SCENARIOS, name)


def test_an_interrupted_call_keeps_its_memory(python):
    python(SCENARIOS, "memory_outlives_ctrl_c")


def test_ctrl_c_in_the_first_compile(python, tmp_path):
    python(SCENARIOS, "ctrl_c_in_the_first_compile", NUMBA_CACHE_DIR=tmp_path)


def test_compiling_leaves_signal_handlers_as_they_were(python):
    python(SCENARIOS, "signal_handlers")


def test_a_module_may_compile_its_own_function_as_it_is_imported(python, tmp_path):
    """Numba imports that module again, which another thread could not do."""
    (tmp_path / "study.py").write_text("""
import fastbag as fb
from fastbag.parallel.launch import interruptibly

def total(counts, x):
    return counts[0] * x[0] + counts[1] * x[1]

result = interruptibly(lambda: fb.bootstrap([1.0, 2.0], fb.weighted(total), method="percentile"), 1e10)
""")
    assert python("-c", "import study; print(study.result.estimate)", timeout=300) == "3.0\n"


def test_under_gevent(python):
    program = f"""
from gevent import monkey
monkey.patch_all()
import gevent, runpy, sys
globals().update(runpy.run_path({str(SCENARIOS)!r}))
sys.unraisablehook = print  # An error in a fork's handlers is only reported.
expected = work(1)
assert work() == interruptibly(work, 1e10) == gevent.get_hub().threadpool.apply(work) == expected
assert [each.get() for each in [gevent.spawn(work), gevent.spawn(work)]] == [expected] * 2
fb.counts(10, 2, progress=True)
_in_a_fork(lambda: check(expected))
"""
    assert python("-c", program, timeout=300) == ""


def test_a_profiler_may_ask_numba_for_debugging_information(python, tmp_path):
    program = """
import fastbag as fb, numba, numpy as np
from fastbag_kernels.compiler import cache
cache.PRECOMPILED = cache.cache_folders()[0]  # Which is empty.
counts = np.zeros(10, np.int32)
numba.njit(lambda out: fb.jit.fill_counts(out, 0, 0))(counts)
assert (counts == fb.counts(10, 1, random_state=0)).all()
"""
    python("-c", program, NUMBA_ENABLE_PROFILING=1, NUMBA_CACHE_DIR=tmp_path)


@pytest.mark.skipif(sys.platform == "linux" and len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_limits_on_threads(python):
    python(SCENARIOS, "thread_limits", NUMBA_NUM_THREADS=None, OMP_NUM_THREADS=1)


def test_without_the_compiler_the_error_names_the_variable(python):
    program = """
import fastbag as fb, pytest
y = [1.0, 2.0, 4.0]
for call in (
    lambda: fb.counts(3, 2),
    lambda: fb.jit.sampler(3),
    lambda: fb.bootstrap(y, "median"),
    lambda: fb.RandomForestRegressor(2).fit([[0], [1], [2]], y),
):
    pytest.raises(RuntimeError, call).match("NUMBA_DISABLE_JIT")
"""
    python("-c", program, NUMBA_DISABLE_JIT=1)


def test_importing_compiles_nothing_and_imports_nothing_optional(python):
    program = """
import sys, threading, numba
from numba.core import event
with event.install_recorder("numba:compile") as compiling:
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
        "onnx",
        "pandas",
        "polars",
        "pyarrow",
        "sklearn",
        "treelite",
    }
    assert not {*optional, "scipy.sparse", "scipy.stats", "tqdm"} & set(python("-c", program).split())


def test_sizes_past_the_limits_are_refused_at_once(python):
    python(SCENARIOS.with_name("past_limits.py"))
