import os
import subprocess
import sys

import pytest


@pytest.fixture
def python(tmp_path):
    """Runs Python with arguments and extra environment in an empty folder, and returns what it printed."""

    def run(*arguments, launcher=(), timeout=900, **environment):
        done = subprocess.run(
            [*launcher, sys.executable, "-X", "faulthandler", *map(str, arguments)],
            env={name: str(value) for name, value in (os.environ | environment).items() if value is not None},
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=timeout,
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def plain_build():
    """Settings for kernels with bounds checks, and with no optimiser or vector extensions.

    The tests that need any of those all take these, and so compile each kernel once between them.
    """
    return {"NUMBA_BOUNDSCHECK": 1, "NUMBA_OPT": 0, "NUMBA_CPU_NAME": "generic"}
