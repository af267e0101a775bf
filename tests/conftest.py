import json
import os
from pathlib import Path

import pytest

# More threads than most CI machines have cores, so that thread counts differ everywhere.
os.environ.setdefault("NUMBA_NUM_THREADS", "3")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")


def pytest_addoption(parser):
    default = Path(__file__).parents[2] / "shared" / "data"
    parser.addoption("--data", type=Path, default=default, help="folder of the real data sets")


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
