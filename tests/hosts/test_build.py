"""The build hook, on a project whose warm-up is a stand-in. `.ci/package` builds the real one."""

import shutil
import tomllib
import zipfile
from pathlib import Path

import pytest
from hatchling import build
from packaging import tags, utils
from packaging.requirements import Requirement

from hatch_build import pin_installed_numba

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
        [tag] = utils.parse_wheel_filename(Path(wheel.filename).name)[-1]
        assert tag in tags.sys_tags()
        assert not tag.platform.startswith(("any", "linux"))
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
    ("versions", "pins"),
    [
        (["0.62.0"], ["numba==0.62.0"]),
        (["0.61.2", "0.62.0"], ["numba==0.61.2"]),
        (["0.60.0"], []),
        (["0.62.0+local"], []),
        ([], []),
    ],
)
def test_the_build_uses_the_numba_that_the_install_will_keep(tmp_path, versions, pins):
    for version in versions:
        (folder := tmp_path / version / f"numba-{version}.dist-info").mkdir(parents=True)
        (folder / "METADATA").write_text(f"Name: numba\nVersion: {version}\n")
    requirements = ["numpy", "numba>=0.61", "numba<0.61; sys_platform == 'another'"]
    assert pin_installed_numba(requirements, [str(tmp_path / version) for version in versions]) == pins


def test_the_requirements_accept_anacondas_tbb_and_any_later_numba():
    """Anaconda's tbb4py calls itself TBB 0.2, and pip cannot uninstall it."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    linux = {"sys_platform": "linux", "platform_machine": "x86_64"}
    requirements = map(Requirement, project["dependencies"])
    allowed = {
        each.name: each.specifier for each in requirements if not each.marker or each.marker.evaluate(linux)
    }
    assert "0.2" in allowed["tbb"]
    assert "1.0" in allowed["numba"]
