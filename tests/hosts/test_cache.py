"""The cache of compiled kernels, on a copy of the package with two tiny kernels added."""

import compileall
import contextlib
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fastbag_kernels
from fastbag_kernels.compiler import target

CALLEE = "from .compiler import subroutine\n\n@subroutine\ndef step(x):\n    return x + {}\n"
CALLER = "from .compiler import kernel\nfrom .callee import step\n\n@kernel\ndef first(x):\n    return step(x[0])\n"
LOAD = "import sys; sys.modules['scipy'] = None\n"  # Numba would import it, for a quarter of the time.
LOAD += "import numpy as np\nfrom fastbag_kernels.caller import first\n"
CALL = "print(first(np.full(2, 40, {!r})), 'loaded' if first.stats.cache_hits else 'compiled')\n"
# Permissions bind the superuser only once it has given up its right to override them.
BOUND = ["setpriv", "--bounding-set=-dac_override"] if os.name == "posix" and os.geteuid() == 0 else []


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "fastbag_kernels"
    compiled_code = shutil.ignore_patterns("__pycache__", "precompiled")
    shutil.copytree(Path(fastbag_kernels.__file__).parent, folder, ignore=compiled_code)
    (folder / "callee.py").write_text(CALLEE.format(1))
    (folder / "caller.py").write_text(CALLER)
    return folder


@pytest.fixture
def call(python, package, tmp_path):
    def run(dtype="int64", after_import="", launcher=(), **settings):
        program = LOAD + after_import + CALL.format(dtype)
        home = {"HOME": tmp_path / "home", "XDG_CACHE_HOME": None, "NUMBA_CACHE_DIR": None}
        return python("-B", "-c", program, launcher=launcher, **home | settings).strip()

    return run


def test_an_upgrade_over_a_warm_cache(call, package):
    upgrade = f"open({str(package / 'callee.py')!r}, 'w').write({CALLEE.format(2)!r})\n"
    assert call("uint8") == "41 compiled"
    assert call(after_import=upgrade) == "41 compiled"  # By a process that was already running.
    assert len(list(package.rglob("first-*"))) == 1
    assert call() == "42 compiled"
    assert len(list(package.rglob("first-*"))) == 1


def test_an_upgrade_of_an_install_with_no_sources(call, package):
    for step in 1, 2:
        (package / "callee.py").write_text(CALLEE.format(step))
        compileall.compile_dir(package, quiet=1, legacy=True, force=True)
        for source in package.rglob("*.py"):
            source.unlink()
        assert [call(), call()] == [f"{40 + step} compiled", f"{40 + step} loaded"]


def test_an_upgrade_of_an_archive(python, package, tmp_path):
    folder = tmp_path / "unpacked"
    folder.mkdir()
    package = package.rename(folder / package.name)
    for step in 1, 2:
        (package / "callee.py").write_text(CALLEE.format(step))
        archive = shutil.make_archive(tmp_path / "kernels", "zip", folder)
        printed = python(
            "-c", LOAD + CALL.format("int64"), PYTHONPATH=archive, NUMBA_CACHE_DIR=tmp_path / "cache"
        )
        assert printed.strip() == f"{40 + step} compiled"
        assert len(list(tmp_path.rglob("first-*"))) == 1


@contextlib.contextmanager
def read_only(folder):
    modes = {path: path.stat().st_mode for path in [folder, *folder.rglob("*")]}
    for path, mode in modes.items():
        path.chmod(mode & ~0o222)
    yield
    for path, mode in modes.items():
        path.chmod(mode)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's permissions")
def test_a_read_only_install_and_home(call, tmp_path):
    with read_only(tmp_path):
        assert call(launcher=BOUND) == "41 compiled"
    assert not list(tmp_path.rglob("first-*"))
    assert call() == "41 compiled"
    with read_only(tmp_path):
        assert call(launcher=BOUND) == "41 loaded"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems keep caches elsewhere")
def test_home_serves_if_the_package_cannot_and_a_damaged_file_is_replaced(call, package, tmp_path):
    (package / "__pycache__").touch()
    assert call() == "41 compiled"
    [file] = (tmp_path / "home").rglob("first-*")
    whole = file.read_bytes()
    file.write_bytes(whole[:-100])
    assert call() == "41 compiled"
    assert call() == "41 loaded"


def test_processes_fill_one_empty_cache_at_once(call, python, tmp_path):
    dtypes = ["int64", "float64", "float64", "uint8"]
    lined_up = """
import os, time
os.mkdir(f"ready-{os.getpid()}")
while sum(name.startswith("ready") for name in os.listdir()) < 4:
    time.sleep(0.005)
"""
    with ThreadPoolExecutor(4) as pool:
        assert {float(line.split()[0]) for line in pool.map(lambda d: call(d, lined_up), dtypes)} == {41}
    others = "assert [first(np.full(2, 7, d)) for d in ('float64', 'uint8')] == [8, 8]\n"
    assert call(after_import=others + "assert not first.stats.cache_misses\n") == "41 loaded"


@pytest.fixture
def precompiled(call, package):
    assert call() == "41 compiled"
    [file] = (package / "__pycache__" / "compiled").rename(package / "precompiled").rglob("first-*")
    return file


def test_precompiled_kernels_load_wherever_the_cache_is_and_outlast_an_edit(
    call, package, precompiled, tmp_path
):
    assert call() == call(NUMBA_CACHE_DIR=tmp_path / "cache") == "41 loaded"
    assert list(tmp_path.rglob("first-*")) == [precompiled]
    (package / "callee.py").write_text(CALLEE.format(2))
    assert call() == "42 compiled"
    assert precompiled.exists()


def test_precompiled_kernels_are_ignored_under_other_versions_or_another_processor(call, precompiled):
    for change in (
        "import numba; numba.__version__ += '.1'\n",
        "import fastbag_kernels.compiler.cache as cache; cache.llvm_version_info = [99]\n",
        "import sys; sys.implementation.cache_tag += 'x'\n",
    ):
        assert call(after_import=change) == "41 compiled", change
    assert call(NUMBA_CPU_NAME="generic") == "41 compiled"


@pytest.mark.skipif(not target.runnable_levels(), reason="needs AVX2")
def test_a_build_serves_any_processor_of_its_level(call, package):
    features = target.features_of_level("x86-64-v3")
    assert call(NUMBA_CPU_FEATURES=features) == "41 compiled"
    (package / "__pycache__" / "compiled").rename(package / "precompiled")
    assert call(NUMBA_CPU_NAME="haswell") == "41 loaded"
    assert call(NUMBA_CPU_FEATURES=features.replace("+bmi2", "-bmi2")) == "41 compiled"


def test_a_process_that_compiles_says_so_once(call):
    two_kernels = "import sys; sys.stderr = sys.stdout; first(np.zeros(1))\n"
    notice, result = call(after_import=two_kernels).splitlines()
    assert notice.startswith("fastbag is compiling")
    assert result == "41 compiled"
    assert call(after_import=two_kernels) == "41 loaded"


@pytest.mark.parametrize(
    "damage", ["sys.stderr = None", "sys.stderr.close()", "sys.stderr = open(os.devnull)"]
)
def test_compiling_needs_no_stderr(call, damage):
    assert call(after_import=f"import os, sys; {damage}\n") == "41 compiled"


@pytest.mark.parametrize("is_enabled", [True, False])
def test_compiling_leaves_the_garbage_collector_as_it_was(call, is_enabled):
    check = f"import gc; {is_enabled} or gc.disable(); first(np.zeros(1)); print(gc.isenabled())\n"
    assert call(after_import=check).split()[0] == str(is_enabled)
