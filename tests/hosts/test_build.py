"""The build hook, on a project whose warm-up is a stand-in. `.ci/package` builds the real one."""

import shutil
import zipfile
from pathlib import Path

import pytest
from hatchling import build

from hatch_build import pin_installed_compiler

ROOT = Path(__file__).parents[2]
WARM_UP = """
import os, pathlib

def warm_up_main_parts():
    folder = pathlib.Path(os.environ["NUMBA_CACHE_DIR"], "fastbag-install", "release")
    {}
    folder.mkdir(parents=True)
    (folder / "kernel-1").touch()
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    for folder in "src/fastbag", "kernels/fastbag_kernels/precompiled/old":
        (tmp_path / folder).mkdir(parents=True)
    for name in "pyproject.toml", "hatch_build.py", "README.md", "src/fastbag/version.py":
        shutil.copy(ROOT / name, tmp_path / name)
    for name in "src/fastbag/__init__.py", "kernels/fastbag_kernels/precompiled/old/kernel-0":
        (tmp_path / name).touch()
    (tmp_path / "src/fastbag/warmup.py").write_text(WARM_UP.format("pass"))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def precompiled_in_wheel(project):
    with zipfile.ZipFile(project / build.build_wheel(str(project))) as wheel:
        assert not wheel.filename.endswith("any.whl")
        assert "fastbag/warmup.py" in wheel.namelist()
        return [name for name in wheel.namelist() if "precompiled" in name]


def test_a_wheel_holds_only_what_its_own_build_compiled(project):
    assert precompiled_in_wheel(project) == ["fastbag_kernels/precompiled/release/kernel-1"]


def test_a_wheel_is_built_even_if_the_compiler_crashes(project, capfd):
    (project / "src/fastbag/warmup.py").write_text(WARM_UP.format("os._exit(9)"))
    assert precompiled_in_wheel(project) == []
    assert "could not be compiled" in capfd.readouterr().err


def test_an_editable_install_replaces_the_kernels_in_the_checkout(project):
    build.build_editable(str(project))
    assert list(project.rglob("kernel-*")) == [
        project / "kernels/fastbag_kernels/precompiled/release/kernel-1"
    ]


@pytest.mark.parametrize(
    ("numba", "is_pinned"), [("0.62.0", True), ("0.60.0", False), ("0.62.0+local", False), (None, False)]
)
def test_the_build_uses_the_numba_that_the_install_will_keep(tmp_path, numba, is_pinned):
    for name, version in {"numba": numba, "llvmlite": "0.45.0"}.items():
        if version:
            (folder := tmp_path / f"{name}-{version}.dist-info").mkdir()
            (folder / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    pins = pin_installed_compiler(["numpy", "numba>=0.61"], str(tmp_path))
    assert pins == ["numba==0.62.0", "llvmlite==0.45.0"] * is_pinned
