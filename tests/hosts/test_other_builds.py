"""A processor with no vector extensions gives the same bits as this one, and so does Numba's stock pipeline."""

import os
from pathlib import Path

import numba
import pytest

from fastbag_kernels.compiler import frames
from fastbag_kernels.compiler.convention import check_calling_convention
from fastbag_kernels.compiler.pipeline import KernelCompiler
from tests.ensembles import test_reproducibility as forests
from tests.sampling import test_known_answers as draws

IMPORTS = """
from tests.ensembles import test_reproducibility as forests
from tests.sampling import test_known_answers as draws
"""
UNTESTED_NUMBA = """
import numba, sys
numba.__version__ = "0.99.0"
sys.modules["fastbag_kernels.compiler.shortcuts"] = None  # Which makes its import fail.
"""
COUNTS = "draws.digest(draws.fb.counts(20_000, 200, random_state=0))"  # Enough for threads.
EVERYTHING = "forests.digest() + draws.float_results()"


def compare(python, expression, preamble="", **settings):
    paths = os.pathsep.join([str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")])
    printed = python("-c", f"{preamble}{IMPORTS}print({expression})", PYTHONPATH=paths, **settings)
    assert printed.strip() == eval(expression, {"forests": forests, "draws": draws})


def test_a_generic_processor_on_the_kernels_that_the_fuzz_has_compiled(python, plain_build):
    compare(python, "forests.digest(is_brief=True) + draws.float_results()", **plain_build)


@pytest.mark.long
def test_a_generic_processor_on_optimised_kernels(python):
    compare(python, EVERYTHING, NUMBA_CPU_NAME="generic")


@pytest.mark.parametrize(
    "expression", [COUNTS, pytest.param(EVERYTHING, marks=pytest.mark.long)], ids=["counts", "everything"]
)
def test_the_stock_pipeline(python, expression):
    compare(python, expression, UNTESTED_NUMBA)


def test_a_change_in_the_calling_convention_is_noticed(monkeypatch):
    members = frames._members

    def reversed_pairs(python, kind, value):
        found = list(members(python, kind, value))
        return found[::-1] if isinstance(kind, numba.types.UniTuple) else found

    monkeypatch.setattr(frames, "_members", reversed_pairs)
    with pytest.raises(RuntimeError, match="cannot run on Numba") as raised:
        check_calling_convention(numba.njit(pipeline_class=KernelCompiler, _nrt=False))
    assert raised.value.__cause__ is None  # The values were wrong, and nothing else.
