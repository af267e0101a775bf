"""A processor with no vector extensions gives the same bits as this one."""

import os
from pathlib import Path

import pytest

from tests.ensembles.test_reproducibility import digest
from tests.sampling.test_known_answers import float_results

PROGRAM = """
from tests.ensembles.test_reproducibility import digest
from tests.sampling.test_known_answers import float_results
print(digest(is_brief={}), float_results())
"""


def compare(python, is_brief, build):
    paths = os.pathsep.join([str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")])
    printed = python("-c", PROGRAM.format(is_brief), PYTHONPATH=paths, **build)
    assert printed.split() == [digest(is_brief=is_brief), float_results()]


def test_on_the_kernels_that_the_fuzz_has_compiled(python, plain_build):
    compare(python, True, plain_build)


@pytest.mark.long
def test_on_optimised_kernels(python):
    compare(python, False, {"NUMBA_CPU_NAME": "generic"})
