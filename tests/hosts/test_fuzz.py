"""Every public call survives odd and bad input, and finds its kernels compiled by `warmup`."""

import importlib
import pkgutil
import runpy
from pathlib import Path

import pytest

import fastbag as fb
import fastbag_kernels
from fastbag_kernels.compiler.cache import KERNELS

FUZZ = Path(__file__).with_name("fuzz")
CHECKED = {"NUMBA_BOUNDSCHECK": 1, "TQDM_DISABLE": 1, "timeout": 7200}
AROUND_USERS_CODE = {"write_function_values", "write_function_vectors"}


def test_no_call_crashes_hangs_or_reads_out_of_bounds(python, plain_build):
    python(FUZZ, 60, "narrow", **CHECKED | plain_build)  # Most of the time goes into compiling.


@pytest.mark.parametrize(("sizes", "is_fault"), [([], True), ([0] * 9 + [5], True), ([0, 5], False)])
def test_a_call_that_seldom_succeeds_is_a_fault(sizes, is_fault):
    outcomes = runpy.run_path(str(FUZZ / "outcomes.py"))
    for n in sizes:
        outcomes["attempt"]("oob_probability", lambda n=n: fb.oob_probability(n))
    outcomes["check_success_rates"]("formulas", ["oob_probability"])
    assert list(outcomes["FAULTS"]) == ["oob_probability seldom succeeds in formulas"] * is_fault


@pytest.mark.long
def test_at_length_on_the_kernels_that_warmup_compiles(python, tmp_path):
    python("-m", "fastbag", "warmup", NUMBA_CACHE_DIR=tmp_path, **CHECKED)
    for module in pkgutil.walk_packages(fastbag_kernels.__path__, "fastbag_kernels."):
        importlib.import_module(module.name)
    saved = {path.name.partition("-")[0] for path in tmp_path.glob("fastbag-*/*/*")}
    assert {kernel.__name__ for kernel in KERNELS} - saved == AROUND_USERS_CODE

    report = python(FUZZ, 3000, "wide", NUMBA_CACHE_DIR=tmp_path, **CHECKED)
    print(report)
    late = [line for line in report.splitlines() if line.startswith("COMPILED")]
    # A user's own function, and counts in a type of the user's choice.
    assert not [line for line in late if "CPUDispatcher" not in line and "CountsJob" not in line]
