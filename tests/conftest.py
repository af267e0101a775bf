import json
import os
from pathlib import Path

import numpy as np
import pytest

# More threads than most CI machines have cores, so that thread counts differ everywhere.
os.environ.setdefault("NUMBA_NUM_THREADS", "3")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")


def pytest_addoption(parser):
    default = Path(__file__).parents[2] / "shared" / "data"
    parser.addoption("--data", type=Path, default=default, help="folder of the real data sets")
    parser.addoption("--seed", type=int, default=0, help="seed of the calls that a test leaves unseeded")


def pytest_itemcollected(item):
    if item.path.parent.name in ("dask", "hosts"):  # They start clusters and processes.
        item.add_marker(pytest.mark.slow)


def seed_global_state(config):
    """fastbag, scikit-learn, SciPy and pandas all draw from NumPy's global state when they are given no seed."""
    np.random.seed(config.getoption("--seed"))  # noqa: NPY002


def pytest_collectstart(collector):
    seed_global_state(collector.config)


def pytest_fixture_setup(request):
    seed_global_state(request.config)


def pytest_runtest_call(item):
    seed_global_state(item.config)


@pytest.fixture(scope="session")
def data_folder(request):
    folder = request.config.getoption("--data")
    if not folder.is_dir():
        pytest.skip("the real data sets are absent; pass --data")
    return folder


@pytest.fixture(scope="session")
def reference(data_folder):
    """Figures from R's boot, ranger and ipred."""
    return json.loads((data_folder / "reference.json").read_text())
