import gc
import json
import os
from pathlib import Path

import numpy as np
import pytest

# More threads than most CI machines have cores, so that thread counts differ everywhere.
os.environ.setdefault("NUMBA_NUM_THREADS", "3")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

# Each of two workers starts on half of the tests, and takes from the end of the other's when it runs out. These
# folders come first, so the longest tests start first, and one worker compiles most kinds of tree.
FIRST_FOLDERS = "hosts", "dask", "sampling", "statistics", "metrics"


def pytest_addoption(parser):
    default = Path(__file__).parents[2] / "shared" / "data"
    parser.addoption("--data", type=Path, default=default, help="folder of the real data sets")
    parser.addoption("--seed", type=int, default=0, help="seed of the calls that a test leaves unseeded")


def pytest_itemcollected(item):
    if item.path.parent.name in ("dask", "hosts"):  # They start clusters and processes.
        item.add_marker(pytest.mark.slow)
    if item.get_closest_marker("long") and not os.environ.get("FASTBAG_LONG"):
        item.add_marker(pytest.mark.skip(reason="set FASTBAG_LONG=1"))


def pytest_collection_modifyitems(items):
    places = {folder: place for place, folder in enumerate(FIRST_FOLDERS)}
    items.sort(key=lambda item: places.get(item.path.parent.name, len(places)))


def pytest_collection_finish():
    """The modules and the tests stay to the end, so the garbage collector need not scan them again."""
    gc.freeze()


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
